//! Files that users may have kept. Those under `tests/stored/` are never edited: every later build must open them.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::Folder;

/// Copies one directory of them into the folder, and lists their names.
fn fetch(folder: &Folder, stored: &str) -> String {
    let stored = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored").join(stored)).unwrap();
    let mut names = Vec::new();
    for entry in stored.map(Result::unwrap) {
        names.push(entry.file_name().into_string().unwrap());
        fs::copy(entry.path(), folder.0.path().join(entry.file_name())).unwrap();
    }
    names.sort();
    names.join(" ")
}

#[test]
fn results_of_format_1_open_whole() {
    let folder = Folder::new();
    let report = folder.audit(&fetch(&folder, "format-1/strict"));
    assert_eq!((&report.json["not_run"], &report.json["problems"]), (&json!([]), &json!([])));
    assert_eq!(report.claim("no-allow-after-failed-commit")["exercised"], 116_315);
    let lengths =
        ["models", "fuzz_targets", "planted_bugs", "proofs"].map(|list| report.json[list].as_array().unwrap().len());
    assert_eq!(lengths, [11, 8, 3, 1]);
    assert_eq!(report.ran.code, 0);
    assert_eq!(report.claim("commit-only-adds-its-line")["status"], "not-run");
    assert!(report.claims().iter().all(|claim| claim["abstained"].is_null() && claim["excused"].is_null()));
    report.assert_says("Abstained and excused cases were not measured in");

    let report = folder.audit(&fetch(&folder, "format-1/live-first"));
    assert!(report.page.contains("class=\"dot marked\"") && report.page.contains("Missing shard 2/2"));
}

#[test]
fn scenarios_of_format_1_end_as_they_did() {
    let folder = Folder::new();
    let replayed = folder.run(&format!("replay --json {}", fetch(&folder, "format-1/scenarios"))).json();
    let ending = |run: &serde_json::Value| {
        json!([run["name"], run["prompts"], run["violations"][0]["invariant"], run["mismatches"]])
    };
    let broken = "no-allow-after-failed-commit";
    assert_eq!(
        replayed["scenarios"].as_array().unwrap().iter().map(ending).collect::<Vec<_>>(),
        [json!(["imported", 3, broken, []]), json!(["recorded", 1, null, []]), json!(["shrunk", 1, broken, []])]
    );
}

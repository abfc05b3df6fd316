//! Results of builds that have fewer, or more, switches, invariants and faults than this one.

use serde_json::{Value, json};

use crate::Folder;

fn rows(result: &mut Value) -> &mut Vec<Value> {
    result["invariants"].as_array_mut().unwrap()
}

#[test]
fn a_missing_switch_has_its_strict_value() {
    let folder = Folder::new();
    let mut result = folder.ample_search();
    let strict = result["semantics"].clone();
    result["semantics"].as_object_mut().unwrap().remove("append").unwrap();
    let report = folder.audit_of(&result, "ample.json");
    assert_eq!((report.headline(), &report.json["semantics"]), (("PASSED", 0), &strict));
}

#[test]
fn an_invariant_that_a_result_does_not_list_was_not_run() {
    let folder = Folder::new();
    let mut result = folder.ample_search();
    rows(&mut result).retain(|row| row["name"] != "deny-is-final");
    let report = folder.audit_of(&result, "");
    let claim = report.claim("deny-is-final");
    assert_eq!((report.headline(), &claim["status"]), (("INCOMPLETE", 0), &json!("not-run")));
    assert!(claim["layers"]["search"].is_null());
    report.assert_says("Not run in edited.json: deny-is-final.");

    rows(&mut result).clear();
    assert_eq!(folder.audit_of(&result, "").headline(), ("FAILED", 1));
}

#[test]
fn what_a_later_build_adds_is_mentioned_and_its_violation_stands() {
    let folder = Folder::new();
    let mut result = folder.ample_search();
    let matrix = folder.audit("ample.json").json["matrix"].take();
    rows(&mut result).push(json!({ "name": "later-claim", "exercised": 5, "abstained": 0, "excused": 1 }));
    result["excuses"] =
        json!([{ "invariant": "later-claim", "cause": "later-cause", "rule": "R", "file": "f", "count": 1 }]);
    result["semantics"]["later-switch"] = "on".into();
    result["census"]["calls"]["later-op"] = json!({ "made": 3 });
    result["census"]["calls"]["read"]["later-fault"] = 3.into();
    result["census"]["failed_commit"]["later-case"] = 3.into();
    let report = folder.audit_of(&result, "");
    assert_eq!(
        (report.ran.code, &report.json["matrix"], &report.json["semantics"]),
        (0, &matrix, &result["semantics"])
    );
    for name in
        ["invariant later-claim", "strict and later-switch=on", "later-op", "later-fault", "later-case", "later-cause"]
    {
        report.assert_says(name);
    }

    // Two values of a switch are two semantics, known or not.
    for (switch, value) in [("later-switch", "off"), ("commit", "later-value")] {
        let mut other = result.clone();
        other["semantics"][switch] = value.into();
        folder.write("other.json", other.to_string());
        let ran = folder.run("audit ample.json edited.json other.json");
        assert!(ran.code == 2 && ran.err.contains("audit each semantics apart"), "{ran:?}");
    }

    result["violations"] = json!([{ "invariant": "later-claim", "message": "it broke", "seed": 0 }]);
    let report = folder.audit_of(&result, "");
    assert_eq!(report.headline(), ("FAILED", 1));
    report.assert_says("later-claim, which this build does not know, was violated: it broke");
    assert!(report.json["problems"][0]["command"].as_str().unwrap().ends_with("--set 'later-switch=on'"));
}

#[test]
fn a_scenario_of_a_later_build_refutes_a_claim_only_under_the_audited_value_of_a_new_switch() {
    let folder = Folder::new();
    let mut search = folder.ample_search();
    search["semantics"]["later-switch"] = "safe".into();
    folder.write("ample.json", search.to_string());
    folder.write("story.toml", "format = 1\nsteps = [{ start = {} }]");
    let mut replayed = folder.keep("story.json", "replay story.toml");
    replayed["scenarios"][0]["violations"] =
        json!([{ "invariant": "later-claim", "expected": true, "message": "it broke" }]);
    for (value, code) in [("unsafe", 0), ("safe", 1)] {
        replayed["scenarios"][0]["semantics"]["later-switch"] = value.into();
        let report = folder.audit_of(&replayed, "ample.json");
        assert_eq!((report.ran.code, &report.json["proofs"][0]["invariants"]), (code, &json!(["later-claim"])));
    }
}

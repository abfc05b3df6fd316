//! How many runs broke a claim.

use serde_json::{Value, json};

use crate::{Folder, Report};

const CLAIM: &str = "no-allow-after-failed-commit";

fn search(folder: &Folder, name: &str, flags: &str) -> (Value, u64) {
    let result = folder.keep(name, &format!("explore --set commit=live-first {flags}"));
    let found = result["violations"].as_array().unwrap().iter().find(|found| found["invariant"] == CLAIM);
    let runs = found.unwrap()["runs"].as_u64().unwrap();
    (result, runs)
}

#[track_caller]
fn assert_counts(report: &Report, count: u64, exact: bool) {
    assert_eq!(report.claim(CLAIM)["violating_runs"], json!({ "count": count, "exact": exact }));
    let label = format!("violated in {}{count} run", if exact { "" } else { "at least " });
    assert!(report.row(CLAIM).contains(&label) && report.unfolded().contains(&label), "{}", report.ran.out);
}

#[test]
fn searches_add_up_unless_they_may_share_runs() {
    let folder = Folder::new();
    let (_, first) = search(&folder, "first.json", "--seeds 40");
    let (_, second) = search(&folder, "second.json", "--first-seed 40 --seeds 40");
    let (_, across) = search(&folder, "across.json", "--first-seed 10 --seeds 39");
    assert!(first > 1);
    assert_counts(&folder.audit("first.json first.json"), first, true);
    assert_counts(&folder.audit("first.json second.json"), first + second, true);
    let report = folder.audit("first.json across.json");
    assert_counts(&report, first.max(across), false);
    assert_eq!(report.claim("blame-is-exact")["violating_runs"], json!({ "count": 0, "exact": true }));
}

#[test]
fn a_result_that_does_not_say_stands_for_at_least_one_run() {
    let folder = Folder::new();
    let (mut result, _) = search(&folder, "found.json", "--seeds 40");
    for found in result["violations"].as_array_mut().unwrap() {
        found.as_object_mut().unwrap().remove("runs");
    }
    assert_counts(&folder.audit_of(&result, ""), 1, false);
}

#[test]
fn a_scenario_is_one_run_and_its_history_may_be_the_same() {
    let folder = Folder::new();
    folder.keep("story.json", "replay builtin:net_allow_unwritable --history story.jsonl");
    folder.keep("history.json", "verify story.jsonl");
    assert_counts(&folder.audit("story.json story.json --semantics codex"), 1, true);
    assert_counts(&folder.audit("history.json history.json"), 1, true);
    assert_counts(&folder.audit("story.json history.json --semantics codex"), 1, false);
}

//! The split of failed commits and the fault matrix, on stories whose counts are known.

use serde_json::json;

use crate::Folder;

const EVERY_CASE: &str = r#"
format = 1
turn.policy = "untrusted"
steps = [
  { start = { id = "other" } },
  { start = { id = "main" } },
  { request = { id = "owner", host = "a.example" } },
  { request = { id = "waiter", host = "a.example" } },
  { request = { id = "second-waiter", host = "a.example" } },
  { fault = { op = "write", after = 3, error = "ENOSPC" } },
  { answer = { to = "owner", with = "allow-always" } },
  { request = { id = "later", host = "a.example" } },
  { answer = { to = "later", with = "deny" } },
  { request = { id = "elsewhere", host = "a.example", session = "other" } },
  { answer = { to = "elsewhere", with = "deny" } },
  { restart = {} },
  { request = { id = "restarted", host = "a.example" } },
  { answer = { to = "restarted", with = "allow-once" } },
  { power-loss = {} },
  { start = {} },
  { request = { id = "rebooted", host = "a.example" } },
  { answer = { to = "rebooted", with = "deny" } },

  { request = { id = "doubtful", host = "b.example" } },
  { fault = { op = "rename", takes-effect = true } },
  { answer = { to = "doubtful", with = "allow-always" } },
  { restart = {} },
  { request = { id = "loaded", host = "b.example" } },
  { expect = { allowed = "loaded" } },

  # Once the rule is saved after all, a request can no longer test the claim.
  { request = { id = "retried", host = "a.example" } },
  { answer = { to = "retried", with = "allow-always" } },
  { request = { id = "uncounted", host = "a.example" } },

  { command = { id = "command", run = "make" } },
  { fault = { op = "open", error = "EACCES" } },
  { answer = { to = "command", with = "allow-always" } },

  { request = { id = "crashed", host = "c.example" } },
  { hold = { op = "rename" } },
  { answer = { to = "crashed", with = "deny-always" } },
  { restart = {} },
  { request = { id = "cut-off", host = "d.example" } },
  { lock = {} },
  { fault = { op = "create-dir", delay = "1s" } },
  { answer = { to = "cut-off", with = "deny-always" } },
  { advance = "1s" },
  { power-loss = {} },
]"#;

#[test]
fn each_request_and_each_fault_lands_in_its_own_cell() {
    let folder = Folder::new();
    folder.write("story.toml", EVERY_CASE);
    assert_eq!(folder.keep("story.json", "replay story.toml")["ok"], true);
    let report = folder.audit("story.json");
    let split = json!({
        "owner": 3, "waiter": 2, "later-request": 1, "other-session": 1, "restart": 2, "power-loss": 1,
        "doubtful-rule-loaded": 1, "command-ran-once": 1,
    });
    assert_eq!(report.json["failed_commit"], split);
    assert_eq!(report.claim("no-allow-after-failed-commit")["exercised"], 10);

    let mut faults = Vec::new();
    for (op, row) in report.json["matrix"].as_object().unwrap() {
        let met = row.as_object().unwrap().iter().filter(|(fate, count)| *fate != "made" && **count != 0);
        faults.extend(met.map(|(fate, count)| format!("{op} {fate} {count}")));
    }
    faults.sort();
    let expected = "create-dir delayed 1, lock lock-held 1, open eacces 1, rename failed-afterwards 1, \
        stat power-loss 1, sync crash 1, write enospc 1, write short-write 1";
    assert_eq!(faults.join(", "), expected);
    assert_eq!(
        (&report.json["matrix"]["write"]["eio"], report.json["matrix"]["read"].get("short-write")),
        (&json!(0), None)
    );
    assert!(report.page.contains("combinations of an operation and a fault"));
}

#[test]
fn only_runs_under_the_audited_semantics_count_and_expected_violations_stand_apart() {
    let folder = Folder::new();
    folder.keep("strict.json", "replay builtin:net_allow_unwritable_strict");
    folder.keep(
        "mixed.json",
        "replay builtin:net_allow_unwritable_strict builtin:net_allow_unwritable builtin:cache_patches",
    );
    let (alone, mixed) = (folder.audit("strict.json"), folder.audit("mixed.json strict.json"));
    assert_eq!((mixed.exercised(), &mixed.json["matrix"]), (alone.exercised(), &alone.json["matrix"]));
    assert_eq!(mixed.claim("no-allow-after-failed-commit")["status"], "held");
    assert_eq!(mixed.json["proofs"].as_array().unwrap().len(), 1);
    assert_eq!(
        (&mixed.json["scenarios_counted"], &mixed.json["scenarios_under_other_semantics"]),
        (&json!(1), &json!(1))
    );
    // Under its own semantics, the same story refutes the claim.
    let codex = folder.audit("mixed.json --semantics codex");
    assert_eq!(codex.claim("no-allow-after-failed-commit")["status"], "violated");
}

#[test]
fn a_check_that_did_not_fail_where_it_had_to_fails_the_audit() {
    let folder = Folder::new();
    folder.write(
        "story.toml",
        "format = 1\nsemantics = 'codex'\nviolations = ['deny-is-final']\nsteps = [{ start = {} }]",
    );
    folder.keep("story.json", "replay story.toml builtin:net_allow_unwritable_strict");
    let message = folder.audit("story.json").json["problems"][0]["message"].to_string();
    assert!(message.contains("expected a violation of deny-is-final"), "{message}");
}

#[test]
fn a_scenario_that_fails_under_other_semantics_fails_the_audit() {
    let folder = Folder::new();
    let story = include_str!("../../../scenarios/recorded/net_allow_unwritable.toml");
    folder.write("story.toml", story.replace("\nviolations =", "\n#"));
    folder.keep("story.json", "replay story.toml builtin:net_allow_unwritable_strict");
    let message = folder.audit("story.json").json["problems"][0]["message"].to_string();
    assert!(message.contains("the scenario story: r1 was allowed"), "{message}");
}

#[test]
fn another_seed_adds_no_scenario_and_every_built_in_one_has_its_own_name() {
    let folder = Folder::new();
    let all = folder.keep("0.json", "replay")["scenarios"].take();
    let names: std::collections::BTreeSet<_> = all.as_array().unwrap().iter().map(|run| run["name"].as_str()).collect();
    assert_eq!(names.len(), all.as_array().unwrap().len());
    folder.keep("7.json", "replay builtin:concurrency builtin:exhaustive --seed 7");
    assert_eq!(
        folder.audit("0.json 7.json").json["scenarios_counted"],
        folder.audit("0.json").json["scenarios_counted"]
    );
}

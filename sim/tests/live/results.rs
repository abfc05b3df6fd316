//! What a live run reports, and how an audit takes it.

use serde_json::{Value, json};

use crate::{Folder, has_a_rig, targets};

const ALLOWED_ONCE: &str = r#"
  { request = { id = "a", host = "a.example" } },
  { answer = { to = "a", with = "allow-once" } },"#;

fn messages(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|one| one["message"].as_str().unwrap()).collect()
}

#[test]
fn every_kind_of_expectation_can_fail() {
    let wrong = [
        r#"denied = "a""#,
        r#"pending = "a""#,
        r#"unsandboxed = "x""#,
        r#"allowed = "x""#,
        r#"denied = "x", why = "something else""#,
        r#"open = "a""#,
        r#"review = { of = "a" }"#,
        r#"review = { of = "y", proposed = ["other"] }"#,
        "prompts = 5",
        r#"rejected = "c""#,
        r#"cancelled = "c""#,
        r#"running = "c""#,
        r#"turn = "ended""#,
        r#"not-started = { error = "*" }"#,
        r#"warnings = ["*"]"#,
        r#"commit = { of = "a", ended = "committed" }"#,
        r#"file = "other""#,
        "no-file = true",
    ];
    let expectations: String = wrong.iter().map(|one| format!("{{ expect = {{ {one} }} }},\n")).collect();
    let text = format!(
        r#"steps = [
          {{ write = {{ text = 'prefix_rule(["wipe"], decision="forbidden")' }} }},
          {{ call = {{ id = "c" }} }}, {ALLOWED_ONCE}
          {{ finish = {{ call = "c" }} }},
          {{ command = {{ id = "x", run = "wipe" }} }},
          {{ command = {{ id = "y", run = "make", escalated = true }} }},
          {expectations}]"#
    );
    for target in targets() {
        let (code, result) = Folder::new().replay(&target, &text);
        assert_eq!((code, messages(&result["mismatches"]).len()), (1, wrong.len()), "{result:#}");
    }
}

#[test]
fn what_an_outsider_cannot_see_is_listed_and_fails_nothing() {
    let text =
        format!(r#"violations = ["blame-is-exact"]{}steps = [{ALLOWED_ONCE} {{ expect = {{ waiter = "a" }} }}]"#, '\n');
    for target in targets() {
        let (code, result) = Folder::new().replay(&target, &text);
        let unseen =
            ["`waiter`: the target does not say", "the violation of blame-is-exact: an outsider cannot see it"];
        assert_eq!((code, messages(&result["not_checked"])), (0, unseen.to_vec()), "{result:#}");
        assert_eq!(result["target"]["sha256"].as_str().unwrap().len(), 64);
        assert_eq!(result["model_differences"], json!([]));
    }
}

#[test]
fn a_skipped_scenario_has_not_passed() {
    if !has_a_rig() {
        return;
    }
    let folder = Folder::new();
    // The first is known before the run, and the second only in it.
    for (step, why) in
        [("{ refresh = {} }", "no message of the app-server"), ("{ end-turn = {} }", "no prompt is open")]
    {
        let (code, result) =
            folder.replay("self", &format!(r#"steps = [{{ request = {{ id = "a", host = "a.example" }} }}, {step}]"#));
        assert!(code == 1 && result["ok"] == false && result["skipped"].as_str().unwrap().contains(why), "{result:#}");
    }
    let ran = folder.run(&["replay", "story.toml", "builtin:net_allow_unwritable_strict", "--target", "self"]);
    assert!(ran.code == 0 && ran.out.contains("1 passed, 0 failed, 1 skipped"), "{}", ran.out);

    // What has gone wrong before the step is not hidden by it.
    let text = r#"steps = [{ request = { id = "a", host = "a.example" } }, { expect = { allowed = "a" } }, { end-turn = {} }]"#;
    let (code, result) = folder.replay("self", text);
    assert!(code == 1 && result["skipped"].is_null() && result["mismatches"][0].is_object(), "{result:#}");
}

#[test]
fn an_origin_that_cannot_be_reached_is_no_refusal() {
    for (target, protocol) in targets().iter().flat_map(|it| ["http", "https", "socks5_tcp"].map(|kind| (it, kind))) {
        let text = format!(
            r#"network = {{ allow = ["a.example"], local-binding = true }}
            steps = [
              {{ dns = {{ host = "a.example", addresses = [] }} }},
              {{ request = {{ id = "a", host = "a.example", protocol = "{protocol}" }} }},
              {{ expect = {{ denied = "a" }} }},
            ]"#
        );
        let (_, result) = Folder::new().replay(target, &text);
        assert!(result["skipped"].as_str().is_some_and(|why| why.contains("cannot reach the origin")), "{result:#}");
    }
}

#[test]
fn what_is_unmet_after_a_scheduled_race_is_no_pass() {
    let text = r#"steps = [
      { race = { steps = [{ request = { id = "a", host = "a.example" } }, { request = { id = "b", host = "b.example" } }], schedule = ["b", "a"] } },
      { expect = { prompts = 99 } },
    ]"#;
    for target in targets() {
        let (code, result) = Folder::new().replay(&target, text);
        assert!(code == 1 && result["skipped"].as_str().is_some_and(|why| why.contains("schedule")), "{result:#}");
    }
}

#[test]
fn an_unmet_expectation_fails_the_audit() {
    if !has_a_rig() {
        return;
    }
    let folder = Folder::new();
    folder.write(
        "story.toml",
        &format!(r#"format = 1{}steps = [{ALLOWED_ONCE} {{ expect = {{ denied = "a" }} }}]"#, '\n'),
    );
    folder.write("result.json", &folder.run(&["replay", "story.toml", "--target", "self", "--json"]).out);
    let audit = folder.run(&["audit", "result.json", "--json"]).json();
    assert!(messages(&audit["problems"]).iter().any(|it| it.contains("expected a to be denied")), "{audit:#}");
}

#[test]
fn an_audit_keeps_live_counts_apart_from_simulated_ones() {
    if !has_a_rig() {
        return;
    }
    let folder = Folder::new();
    let exercised =
        |claims: &Value| claims.as_array().unwrap().iter().map(|it| it["exercised"].clone()).collect::<Vec<_>>();
    let live = folder.run(&["explore", "--target", "self", "--seeds", "6", "--json"]);
    let simulated = folder.run(&["explore", "--seeds", "6", "--json"]);
    folder.write("live.json", &live.out);
    folder.write("simulated.json", &simulated.out);

    let audit = folder.run(&["audit", "--json", "live.json", "simulated.json"]).json();
    assert_eq!(exercised(&audit["engines"][0]["invariants"]), exercised(&simulated.json()["invariants"]));
    assert_eq!(exercised(&audit["engines"][1]["invariants"]), exercised(&live.json()["invariants"]));
    assert_eq!(audit["engines"][1]["target"], live.json()["target"]);

    let alone = folder.run(&["audit", "--json", "live.json"]).json();
    assert_eq!((alone["engines"].as_array().unwrap().len(), &alone["target"]), (1, &live.json()["target"]));
    let status =
        |name| alone["invariants"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()["status"].clone();
    assert_eq!([status("allow-has-consent"), status("memory-matches-disk")], ["held", "not-observable"]);
}

#[test]
fn an_audit_of_skipped_scenarios_does_not_pass() {
    if !has_a_rig() {
        return;
    }
    let folder = Folder::new();
    folder.write("story.toml", "format = 1\nsteps = [{ refresh = {} }]");
    folder.write("result.json", &folder.run(&["replay", "story.toml", "--target", "self", "--json"]).out);
    let ran = folder.run(&["audit", "result.json"]);
    assert!(ran.code == 1 && ran.out.contains("Skipped on permitsim"), "{}{}", ran.out, ran.err);
}

//! A recording is judged on what it shows: the real transcripts, each with one thing in it gone wrong.

use std::fs;

use serde_json::{Value, json};

use crate::common::{permitsim, run};
use crate::server::{HOST, Server, host_rule, prefix_rule, recording};
use crate::{Recording, Story};

const ACCEPT: &str = r#""decision":"accept""#;
const NONE: [&str; 0] = [];

impl Recording {
    /// Edits the lines of the first transcript.
    fn edit(mut self, edit: impl FnOnce(&mut Vec<String>)) -> Self {
        let mut lines = self.transcripts[0].split_inclusive('\n').map(String::from).collect();
        edit(&mut lines);
        self.transcripts[0] = lines.concat();
        self
    }

    fn insert_after(self, text: &str, method: &str, mut params: Value) -> Self {
        let line = self.line_with(text);
        let in_thread = self.transcripts[0].lines().find(|line| line.contains("threadId")).unwrap();
        params["threadId"] = serde_json::from_str::<Value>(in_thread).unwrap()["msg"]["params"]["threadId"].take();
        let message = json!({"dir": "out", "t_ms": 0, "msg": {"method": method, "params": params}});
        self.edit(|lines| lines.insert(line, format!("{message}\n")))
    }

    fn answered(self, decision: impl Into<Value>) -> Self {
        self.replace(ACCEPT, &format!(r#""decision":{}"#, decision.into()))
    }

    #[track_caller]
    fn observed(&self) -> Vec<String> {
        self.import().observed()
    }
}

impl Story {
    /// Each observed violation, as its invariant and the lines that it cites. Those of `t1.jsonl` are bare numbers.
    #[track_caller]
    fn observed(&self) -> Vec<String> {
        let (replay, outcome) = (self.replay(&[]), self.outcome());
        let mut described = Vec::new();
        for found in outcome["violations"].as_array().unwrap().iter().filter(|found| found["evidence"] == "observed") {
            let seen: Vec<_> = found["seen"].as_array().unwrap().iter().map(|line| line.as_str().unwrap()).collect();
            let shown = format!("{} (observed at {})", found["message"].as_str().unwrap(), seen.join(", "));
            assert!(replay.code == 1 && replay.out.contains(&shown), "{shown}\n{}", replay.out);
            described.push(format!(
                "{} {}",
                found["invariant"].as_str().unwrap(),
                seen.join(" ").replace("t1.jsonl:", "")
            ));
        }
        described
    }

    fn rewrite(self, edit: impl FnOnce(String) -> String) -> Self {
        fs::write(self.dir.path().join("story.toml"), edit(self.text())).unwrap();
        self
    }
}

fn notice(role: &str, text: &str) -> Value {
    json!({"item": {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}})
}

fn fetch(server: &mut Server, decision: impl Into<Value>) {
    server.begin("fetch");
    let prompt = server.ask_host("https", HOST, 443);
    server.answer(prompt, decision);
}

#[test]
fn a_refused_command_patch_or_request_that_went_ahead() {
    for refusal in ["decline", "cancel", "no-such-decision"] {
        for (name, seen) in
            [("command-decisions", "7 8 10"), ("patch-session", "31 32 34"), ("net-once-decline-cancel", "6 7 10")]
        {
            let story = Recording::named(name).answered(refusal).import();
            assert_eq!(story.observed(), [format!("allow-has-consent {seen}")], "{name} {refusal}");
            assert_eq!(story.outcome()["violations"][0]["recording_only"], true);
        }
    }
}

#[test]
fn a_command_or_patch_that_ran_with_its_prompt_unanswered() {
    for (name, prompt) in [("command-decisions", 7), ("patch-session", 31)] {
        // After the prompt come its answer, its resolution, and the call's end.
        let changed =
            |edit: fn(&mut Vec<String>, usize)| Recording::named(name).edit(|lines| edit(lines, prompt)).observed();
        let ran = |after| [format!("allow-has-consent {prompt} {}", prompt + after)];
        assert_eq!(changed(|lines, answer| drop(lines.remove(answer))), ran(2), "withdrawn");
        assert_eq!(changed(|lines, answer| drop(lines.drain(answer..answer + 2))), ran(1), "left open");
        assert_eq!(changed(|lines, answer| lines.swap(answer, answer + 1)), ran(3), "answered once withdrawn");
        assert_eq!(
            changed(|lines, answer| lines[answer..answer + 3].rotate_right(1)),
            ran(1),
            "answered once it had run"
        );
    }
    let mut server = Server::new();
    server.ask_command("serve", json!({}));
    server.begin("serve");
    assert_eq!(recording([server]).observed(), ["allow-has-consent 6 7"]);
}

#[test]
fn a_forbidden_command_that_ran_under_the_starting_rules() {
    let whole = Recording::named("command-decisions");
    let echo = whole.line_with("echo hi");
    for rules in
        ["prefix_rule(['echo'], 'forbidden')", "\u{feff}for name in ['echo']:\r\n  prefix_rule([name], 'forbidden')"]
    {
        assert_eq!(whole.clone().rules(rules).observed(), [format!("forbidden-never-runs {echo}")], "{rules}");
    }
    // It was put to the user, but did not run.
    assert_eq!(whole.clone().rules("prefix_rule(['make'], 'forbidden')").observed(), NONE);
    assert_eq!(whole.clone().rules("prefix_rule(['cargo'], 'forbidden')").observed()[0], "forbidden-never-runs 7 8 10");
    assert_eq!(Recording { rules: None, ..whole }.observed(), NONE);
}

#[test]
fn the_starting_rules_are_not_assumed_after_a_restart_unless_a_step_says_so() {
    let mut second = Server::new();
    second.succeed("mytool wipe");
    let forbidden = "prefix_rule(['mytool'], 'forbidden')";
    let story = recording([Server::new(), second]).rules(forbidden).import();
    assert_eq!(story.observed(), NONE);
    let write = format!("{{ crash = {{}} }}, {{ write = {{ path = 'rules/more.rules', text = {forbidden:?} }} }},");
    let story = story.rewrite(|text| text.replace("{ crash = {} },", &write));
    assert_eq!(story.observed(), ["forbidden-never-runs t2.jsonl:5"]);
}

#[test]
fn a_host_that_was_reached_after_deny_always() {
    let deny = format!(r#""decision":{}"#, host_rule(HOST, "deny"));
    let in_session = Recording::named("net-once-decline-cancel").replace(r#""decision":"decline""#, &deny);
    assert_eq!(in_session.observed(), ["deny-is-final 28 51 52 55"]);

    let until_denied = in_session.edit(|lines| lines.truncate(34));
    let mut restarted = until_denied.clone();
    restarted
        .transcripts
        .push(Recording::named("net-once-decline-cancel").edit(|lines| lines.truncate(13)).transcripts.remove(0));
    assert_eq!(restarted.observed(), ["deny-is-final 28 t2.jsonl:6 t2.jsonl:7 t2.jsonl:10"]);

    // The user took the rule out; the server died before it could save it; it said that it could not.
    let revoked = restarted.import().rewrite(|text| text.replace("{ crash = {} },", "{ crash = {} }, { write = {} },"));
    assert_eq!(revoked.observed(), NONE);
    let mut server = Server::new();
    server.ask_host("http", HOST, 80);
    server.answer(0, host_rule(HOST, "deny"));
    let mut killed = recording([server]);
    killed.transcripts.push(restarted.transcripts[1].clone());
    assert_eq!(killed.observed(), NONE);
    let warning =
        json!({"message": "Failed to apply network policy amendment: failed to open policy file (os error 21)"});
    assert_eq!(restarted.insert_after(&deny, "warning", warning).observed(), NONE);
}

#[test]
fn an_allow_after_a_failed_save_counts_once_even_after_a_divergence() {
    let unwritable = Recording::named("net-allow-unwritable");
    for rules in ["", "prefix_rule(['curl'], 'prompt')"] {
        let story = unwritable.clone().rules(rules).import();
        assert_eq!(story.outcome()["first_divergence"].is_null(), rules.is_empty());
        assert_eq!(story.observed(), ["no-allow-after-failed-commit 8 9 11 12"]);
        assert_eq!(story.outcome()["violations"].to_string().matches("no-allow-after-failed-commit").count(), 1);
    }

    let warning = json!({"message": "Failed to apply execpolicy amendment: failed to open policy file (os error 21)"});
    let unsaved = Recording::named("command-amendment").insert_after("serverRequest/resolved", "warning", warning);
    // Only of the very same command is it known that no other rule allows it.
    assert_eq!(unsaved.observed(), NONE);
    let mut again = unsaved;
    again.transcripts[0] = again.transcripts[0].replace("-p cli", "-p core");
    assert!(matches!(&again.observed()[..], [found] if found.starts_with("no-allow-after-failed-commit")));
}

#[test]
fn a_saved_rule_that_was_not_proposed() {
    let told = |recording: Recording, role, text| {
        recording.insert_after("serverRequest/resolved", "rawResponseItem/completed", notice(role, text))
    };
    let prefix = "Approved command prefix saved:\n- [\"python3\"]";
    let other = Recording::named("command-decisions").answered(prefix_rule(&["python3"]));
    let story = told(other.clone(), "developer", prefix).import();
    assert_eq!(story.observed(), ["saved-rule-was-proposed 7 8 10"]);
    assert_eq!(story.outcome()["violations"].as_array().unwrap().len(), 1);
    assert_eq!(told(other, "assistant", prefix).observed(), NONE);

    let host = "Allowed network rule saved in execpolicy (allowlist): other.invalid";
    let other = Recording::named("net-once-decline-cancel").answered(host_rule("other.invalid", "allow"));
    assert_eq!(
        told(other, "developer", host).observed(),
        ["saved-rule-was-proposed 6 7 9", "allow-has-consent 6 7 9 11"]
    );

    let saved = "Approved command prefix saved:\n- [\"cargo\", \"test\"]";
    let story = told(Recording::named("command-amendment"), "developer", saved).import();
    story.holds(2);
    assert!(story.text().contains(r#"commit = { of = "c1", ended = "committed" }"#));
}

#[test]
fn a_second_prompt_for_a_key_that_is_open() {
    let twice = Recording::named("net-once-decline-cancel").edit(|lines| {
        lines.insert(6, lines[5].replacen(r#""id":0"#, r#""id":99"#, 1));
    });
    assert_eq!(twice.observed(), ["one-prompt-per-key 6 7"]);

    // Both are put down to one command, but their keys differ.
    let mut server = Server::new();
    server.begin("fetch");
    server.ask_host("http", HOST, 80);
    server.ask_host("http", HOST, 80);
    assert_eq!(recording([server]).replace("network#local#", "network#remote#").observed(), NONE);
}

#[test]
fn what_a_transcript_does_not_show_accuses_nobody() {
    // A rule, a hook or a writable folder that no line names.
    let mut server = Server::new();
    server.raw(json!({"cmd": "make", "sandbox_permissions": "require_escalated"}), "Process exited with code 0");
    server.patch("item/completed", "outside", json!([{"path": "/etc/a"}]));
    assert_eq!(recording([server]).observed(), NONE);

    // The server may have taken the answer before the interrupt.
    let mut server = Server::new();
    let prompt = server.ask_command("make", json!({}));
    server.send("in", json!({"id": 9, "method": "turn/interrupt", "params": {"threadId": "a"}}));
    server.answer(prompt, "accept");
    server.succeed("make");
    assert_eq!(recording([server]).observed(), NONE);

    // The process was running before its prompt, which is about something inside it.
    let mut server = Server::new();
    server.begin("make");
    let prompt = server.ask_command("make", json!({}));
    server.answer(prompt, "decline");
    server.fail("make", 2, "refused");
    assert_eq!(recording([server]).observed(), NONE);

    // A refused request can make its command fail of its own accord.
    let mut server = Server::new();
    fetch(&mut server, "decline");
    server.fail("fetch", 56, "403");
    assert_eq!(recording([server]).observed(), NONE);

    // The command that made the request shows itself late, or never.
    let mut server = Server::new();
    fetch(&mut server, "decline");
    server.succeed("fetch");
    server.fail("late", -1, "rejected by user");
    assert_eq!(recording([server]).observed(), NONE);
    for has_ended in [false, true] {
        let mut server = Server::new();
        fetch(&mut server, "cancel");
        server.succeed("fetch");
        has_ended.then(|| server.end_turn("interrupted"));
        assert_eq!(recording([server]).observed(), NONE);
    }
}

#[test]
fn only_cited_outcomes_under_the_scenarios_own_semantics_are_the_recording() {
    let story = Recording::named("command-decisions").answered("decline").import();
    let what_if = story.replay(&["--semantics", "strict", "--json"]).json();
    assert_eq!(what_if["scenarios"][0]["violations"], json!([]));

    let story = story.rewrite(|text| text.replace("format = 1", "format = 1\nviolations = ['allow-has-consent']"));
    let outcome = story.outcome();
    assert_eq!(outcome["violations"][0]["expected"], true);
    assert!(!outcome["mismatches"].to_string().contains("but it held"));

    let story = story.rewrite(|text| text.replace(r#", seen = ["t1.jsonl:8", "t1.jsonl:10"]"#, ""));
    assert_eq!(story.observed(), NONE);
}

#[test]
fn a_scenario_of_the_first_release_is_judged_too() {
    let stored = include_str!("../stored/format-1/scenarios/imported.toml");
    let story = recording([Server::new()]).import().rewrite(|_| stored.to_owned());
    assert_eq!(story.agrees(3), ["no-allow-after-failed-commit observed", "memory-matches-disk modelled"]);
    let story = story
        .rewrite(|text| text.replace(r#"with = "allow-always", host = "api.example.invalid""#, r#"with = "deny""#));
    assert!(matches!(&story.observed()[..], [found] if found.starts_with("allow-has-consent transcript-1.jsonl:8")));
}

#[test]
fn the_audit_blames_the_recording_and_counts_none_of_it_for_our_engine() {
    let story = Recording::named("command-decisions").answered("decline").import();
    let replayed = story.replay(&["--json"]);
    fs::write(story.dir.path().join("replay.json"), &replayed.out).unwrap();
    let ran = run(permitsim(&story.dir).args(["audit", "replay.json", "--out", "report"]));
    assert!(ran.code == 1 && ran.out.contains("1 of 19 claims violated (the recording, not our engine)"), "{ran:?}");
    let read = |name| fs::read_to_string(story.dir.path().join("report").join(name)).unwrap();
    let audit: Value = serde_json::from_str(&read("audit.json")).unwrap();
    let claim = |report: &Value| {
        report["invariants"].as_array().unwrap().iter().find(|it| it["name"] == "allow-has-consent").cloned()
    };
    let [merged, ours, recorded] =
        [&audit, &audit["engines"][0], &audit["engines"][1]].map(|report| claim(report).unwrap());
    assert_eq!([&merged["status"], &ours["status"], &recorded["status"]], ["violated", "held", "violated"]);
    assert!(merged["violations"][0]["message"].as_str().unwrap().starts_with("in the recording, c1 was allowed"));
    // Our engine allowed c2, c3, c6 and c7. The recording has c1 besides.
    assert_eq!(ours["exercised"], 4);
    assert_eq!(audit["engines"][1]["invariants"].as_array().unwrap().len(), 1);
    assert!(read("junit.xml").contains(r#"<failure type="violated" message="in the recording"#));
}

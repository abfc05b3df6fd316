//! What the protocol allows beyond the recorded transcripts.

use serde_json::json;

use crate::server::{HOST, Server, host_rule, prefix_rule, recording};

const FORBIDDEN: &str = r#"prefix_rule(pattern=["mytool", "wipe"], decision="forbidden", justification="never wipe")"#;
const NOT_SAVED: &str = "Failed to apply network policy amendment: failed to update rules file /h/rules/default.rules";

fn blocked(why: &str) -> String {
    format!("Network access to \"{HOST}\" was blocked: {why}.")
}

#[test]
fn threads_keep_their_own_approvals_and_a_loaded_thread_is_not_started_twice() {
    let mut server = Server::new();
    for (method, thread) in [("thread/resume", "a"), ("thread/fork", "b")] {
        server.open(method, thread, json!({}));
        server.turn(json!({}));
        server.begin("fetch");
        let prompt = server.ask_host("https", HOST, 443);
        server.answer(prompt, "acceptForSession");
        server.succeed("fetch");
    }
    server.thread = "a";
    let prompt = server.ask_command("make", json!({}));
    server.answer(prompt, "accept");
    server.succeed("make");
    let story = recording([server]).import();
    story.holds(3);
    assert_eq!(story.steps("start").len(), 2);
    assert!(story.steps("command")[2].contains(r#"session = "t1""#));
}

#[test]
fn a_turn_overrides_the_policy_and_the_sandbox_from_then_on() {
    let mut server = Server::new();
    server.turn(json!({"approvalPolicy": "untrusted", "sandboxPolicy": {"type": "dangerFullAccess"}}));
    server.next_turn();
    let prompt = server.ask_command("ls", json!({}));
    server.answer(prompt, "accept");
    server.succeed("ls");
    server.turn(
        json!({"approvalPolicy": {"granular": {"rules": true, "sandbox_approval": false, "skill_approval": true}}}),
    );
    server.succeed("true");
    let story = recording([server]).replace("skill_approval", "newer").import();
    story.holds(1);
    assert!(story.steps("command")[0].ends_with("# inferred: not escalated"));
    assert!(story.steps("turn")[1].contains(r#"policy = "granular:rules", profile = "danger-full-access""#));
}

#[test]
fn a_change_of_a_threads_settings_holds_from_its_next_turn() {
    let mut server = Server::new();
    server.notify("thread/settings/updated", json!({"threadSettings": {"approvalPolicy": "untrusted"}}));
    server.succeed("true");
    server.next_turn();
    let prompt = server.ask_command("ls", json!({}));
    server.answer(prompt, "accept");
    let story = recording([server]).import();
    story.holds(1);
    assert_eq!(story.steps("turn"), [r#"  { turn = { policy = "untrusted" } },"#]);
}

#[test]
fn a_prompt_that_a_rule_or_a_forced_rm_explains_is_not_escalated() {
    let mut server = Server::new();
    let reason = "`/bin/bash -lc 'npm install'` requires approval by policy";
    let prompt = server.ask_command("npm install", json!({"reason": reason, "proposedExecpolicyAmendment": null}));
    server.answer(prompt, "decline");
    server.decline("npm install");
    let prompt = server.ask_command("rm -f x", json!({}));
    server.answer(prompt, "decline");
    let prompt = server.ask_command("make", json!({"reason": "May I build?"}));
    server.answer(prompt, "decline");
    let story = recording([server]).rules("prefix_rule(['npm', 'install'], decision='prompt')").import();
    story.holds(3);
    let escalated: Vec<_> = story.steps("command").iter().map(|step| step.contains("escalated = true")).collect();
    assert_eq!(escalated, [false, false, true]);
}

#[test]
fn raw_events_show_the_calls_that_a_rule_refused() {
    let mut server = Server::new();
    let rejection = format!("Rejected({:?})", "`/bin/bash -lc 'mytool wipe'` rejected: never wipe");
    server.raw(
        json!({"cmd": "mytool wipe"}),
        &format!("exec_command failed: CreateProcess {{ message: {rejection:?} }}"),
    );
    // A command's own output cannot pass for Codex's words, and a script is judged only if it is plain.
    server.raw(json!({"cmd": "mytool wipe 2>&1"}), "Process exited with code 0\nOutput:\nexec_command failed");
    let recording = recording([server]);
    let story = recording.clone().rules(FORBIDDEN).import();
    story.holds(0);
    assert!(story.text().contains(r#"denied = ["c1"], why = "`/bin/bash -lc 'mytool wipe'` rejected: never wipe""#));
    recording.import().diverges("expected c1 to be denied", recording.line_with("Rejected"));
}

#[test]
fn a_retry_outside_the_sandbox_is_a_request_of_its_own() {
    let mut server = Server::new();
    server.turn(json!({"approvalPolicy": {"granular": {"sandbox_approval": true, "rules": true}}}));
    let fields = json!({"reason": "command failed; retry without sandbox?", "proposedExecpolicyAmendment": ["make"]});
    let prompt = server.ask_command("make", fields);
    server.answer(prompt, "accept");
    server.succeed("make");
    let story = recording([server]).import();
    story.holds(1);
    assert_eq!(story.steps("sandbox-denial").len(), 1);
}

#[test]
fn a_patch_needs_no_approval_inside_the_workspace_and_a_move_touches_two_files() {
    let mut server = Server::new();
    server.patch("item/completed", "inside", json!([{"path": "/project/a"}]));
    let moved = json!([{"path": "/project/a", "kind": {"type": "update", "move_path": "/etc/b"}}]);
    server.patch("item/started", "move", moved.clone());
    let prompt = server.ask("item/fileChange/requestApproval", json!({"itemId": "move"}));
    server.answer(prompt, "acceptForSession");
    server.patch("item/completed", "move", moved);
    server.patch("item/completed", "again", json!([{"path": "/etc/b"}]));
    let story = recording([server]).import();
    story.holds(1);
    let preapproved: Vec<_> =
        story.steps("patch").iter().map(|step| step.contains("# inferred: preapproved")).collect();
    assert_eq!(preapproved, [true, false, false]);
}

#[test]
fn an_interrupt_closes_its_turns_prompts_and_answers_to_them_are_late() {
    let mut server = Server::new();
    let (host, command) = (server.ask_host("http", HOST, 80), server.ask_command("make", json!({})));
    server.send("in", json!({"id": 9, "method": "turn/interrupt", "params": {"threadId": "a"}}));
    server.resolve(host);
    server.end_turn("interrupted");
    server.answer(host, host_rule(HOST, "allow"));
    server.answer(command, prefix_rule(&["make"]));
    server.turn(json!({}));
    server.ask_host("http", HOST, 80);
    server.ask_command("make", json!({}));
    let story = recording([server]).import();
    story.holds(4);
    assert!(story.steps("answer").iter().all(|answer| answer.contains("late = true")));
}

#[test]
fn owners_follow_the_endings_and_not_the_order() {
    let mut server = Server::new();
    ["first", "second", "third"].into_iter().for_each(|script| server.begin(script));
    let [a, b, c] = [1, 2, 3].map(|port| server.ask_host("socks5-tcp", HOST, port));
    server.answer(a, host_rule(HOST, "deny"));
    server.answer(b, "acceptForSession");
    server.resolve(c);
    server.fail("first", -1, "Network request disconnected after 5 ms, before approval could complete");
    server.fail(
        "second",
        -1,
        &blocked("domain is explicitly denied by policy and cannot be approved from this prompt"),
    );
    server.fail("third", -1, "rejected by user");
    let story = recording([server]).import();
    story.holds(3);
    let requests = story.steps("request");
    assert!(["c3", "c2", "c1"].iter().zip(&requests).all(|(call, step)| step.contains(call)), "{requests:#?}");
}

#[test]
fn a_refusal_closes_the_other_prompts_of_its_call() {
    let mut server = Server::new();
    server.begin("fetch");
    let [a, b] = [80, 81].map(|port| server.ask_host("http", HOST, port));
    server.answer(a, "no-such-decision");
    server.answer(b, "accept");
    server.fail("fetch", -1, "approval request failed");
    recording([server]).import().holds(2);
}

#[test]
fn a_background_process_is_not_blamed_for_a_command_with_no_item() {
    let mut server = Server::new();
    server.begin("serve");
    server.next_turn();
    let prompt = server.ask_host("http", HOST, 80);
    server.answer(prompt, "decline");
    server.notify("thread/tokenUsage/updated", json!({}));
    server.succeed("ls");
    server.next_turn();
    let prompt = server.ask_host("http", "::1", 80);
    server.answer(prompt, "accept");
    server.succeed("serve");
    let story = recording([server]).import();
    story.holds(2);
    assert!(story.steps("request")[0].contains("a command that has no item"));
    assert!(story.steps("request")[1].contains(r#"call = "c1""#));
}

#[test]
fn a_call_may_end_over_what_no_prompt_shows() {
    let mut server = Server::new();
    let mut fetch = |host, decision: Option<&str>, code, last_line: &str| {
        server.begin("fetch");
        let prompt = server.ask_host("https", host, 443);
        decision.into_iter().for_each(|decision| server.answer(prompt, decision));
        server.fail("fetch", code, last_line);
        server.notify("thread/tokenUsage/updated", json!({}));
    };
    fetch("other.invalid", Some("accept"), -1, &blocked("domain is explicitly denied by policy"));
    fetch(HOST, Some("accept"), -1, &blocked("local/private network addresses are blocked by the sandbox policy"));
    // Only what the process printed.
    fetch("other.invalid", Some("accept"), 1, "rejected by user");
    fetch("other.invalid", None, 28, "timed out");
    fetch("other.invalid", None, -1, "network approval was cancelled before a decision was returned");
    let story = recording([server]).import();
    story.holds(5);
    assert_eq!([story.steps("dns").len(), story.steps("withdraw").len(), story.steps("drop").len()], [1, 1, 1]);
}

#[test]
fn an_amendment_for_another_host_is_no_fault() {
    let mut server = Server::new();
    server.begin("fetch");
    let prompt = server.ask_host("http", HOST, 80);
    server.answer(prompt, host_rule("other.invalid", "allow"));
    server.warn(&format!(
        "Failed to apply network policy amendment: network policy amendment host 'other.invalid' does not match approved host '{HOST}'"
    ));
    server.fail("fetch", -1, &format!("Network access to \"http://{HOST}:80\" was blocked by policy."));
    let story = recording([server]).import();
    story.holds(1);
    assert_eq!(story.steps("fault"), [""; 0]);
}

#[test]
fn each_file_error_becomes_a_fault_that_fires_once() {
    for (words, fault) in [
        (
            "failed to create policy directory /h/rules: Permission denied (os error 13)",
            r#""create-dir", error = "EACCES""#,
        ),
        ("failed to lock policy file /h: Input/output error (os error 5)", r#""lock", error = "EIO" } },"#),
        ("failed to write to policy file /h: No space left on device (os error 28)", r#""write", error = "ENOSPC""#),
        (
            "failed to open policy file /h: Read-only file system (os error 30)",
            r#""open", error = "EIO" } }, # inferred"#,
        ),
    ] {
        let mut server = Server::new();
        for (host, is_saved) in [(HOST, false), ("other.invalid", true)] {
            server.begin("fetch");
            let prompt = server.ask_host("http", host, 80);
            server.answer(prompt, host_rule(host, "allow"));
            (!is_saved).then(|| server.warn(&format!("{NOT_SAVED}: {words}")));
            server.succeed("fetch");
        }
        let story = recording([server]).import();
        assert_eq!(story.agrees(2), ["no-allow-after-failed-commit observed", "memory-matches-disk modelled"]);
        assert!(story.steps("fault").concat().contains(fault), "{}", story.text());
    }
}

#[test]
fn an_allow_is_not_observed_if_its_owner_may_be_a_command_that_did_not_succeed() {
    let mut server = Server::new();
    server.begin("first");
    server.begin("second");
    let prompt = server.ask_host("http", HOST, 80);
    server.answer(prompt, host_rule(HOST, "allow"));
    server.warn(&format!("{NOT_SAVED}: failed to open policy file /h: Is a directory (os error 21)"));
    server.succeed("second");
    assert_eq!(
        recording([server]).import().agrees(1),
        ["no-allow-after-failed-commit modelled", "memory-matches-disk modelled"]
    );
}

#[test]
fn a_full_disk_tears_the_line_that_the_next_start_trips_over() {
    let mut first = Server::new();
    let prompt = first.ask_command("cargo test", json!({}));
    first.answer(prompt, prefix_rule(&["cargo", "test"]));
    first.warn("Failed to apply execpolicy amendment: failed to update rules file /h: failed to write to policy file /h: No space left on device (os error 28)");
    first.succeed("cargo test");
    let mut second = Server::default();
    second.open("thread/resume", "a", json!({}));
    second.warn_of_damage(r#"prefix_rule(pattern=["car"#);
    second.succeed("mytool wipe");
    let story = recording([first, second]).rules(FORBIDDEN).import();
    assert_eq!(story.agrees(1), ["crash-never-loosens observed", "forbidden-never-runs observed"]);
    assert!(story.steps("fault")[0].contains("after = 26 } }, # inferred"), "{}", story.text());
    assert_eq!(story.replay(&["--semantics", "strict"]).code, 0);
}

#[test]
fn damage_from_outside_is_inferred_from_the_line_that_the_warning_quotes() {
    let mut server = Server::new();
    server.warn_of_damage("network_rule(host=\"oth");
    server.succeed("ls");
    for thread in ["b", "c"] {
        server.open("thread/start", thread, json!({}));
    }
    let story = recording([server]).rules(FORBIDDEN).import();
    assert_eq!(story.agrees(0), ["crash-never-loosens observed"; 2]);
    assert_eq!(story.steps("append").len(), 1);
}

#[test]
fn a_thread_that_cannot_load_its_rules_does_not_start() {
    let mut server = Server::default();
    server.send("in", json!({"id": "x", "method": "thread/start"}));
    let message = "Fatal error: failed to load rules: failed to read rules file /h: Permission denied (os error 13)";
    server.send("out", json!({"id": "x", "error": {"code": -32603, "message": message}}));
    let story = recording([server]).rules(FORBIDDEN).import();
    story.holds(0);
    assert!(story.text().contains("not-started"));
}

#[test]
fn an_unproposed_rule_is_modelled_since_no_line_shows_the_file() {
    let mut server = Server::new();
    let prompt = server.ask_command("make", json!({}));
    server.answer(prompt, prefix_rule(&["python3"]));
    server.succeed("make");
    assert_eq!(recording([server]).import().agrees(1), ["saved-rule-was-proposed modelled"]);
}

#[test]
fn prompts_that_cannot_be_imported_are_named() {
    let mut server = Server::new();
    let prompt = server.ask("item/commandExecution/requestApproval", json!({"itemId": "x", "kind": "writeStdin"}));
    server.answer(prompt, "accept");
    let story = recording([server]).import();
    story.holds(0);
    assert!(story.import.err.contains("t1.jsonl:5: prompts about input for a running process"), "{}", story.import.err);
}

#[test]
fn a_commands_text_stays_text() {
    let script = "echo '\"\"\"\r\n]\n# \u{1b}[2J' \\";
    let mut server = Server::new();
    server.succeed(script);
    let story = recording([server]).import();
    story.holds(0);
    let file: toml::Table = story.text().parse().unwrap();
    assert_eq!(file["steps"][2]["command"]["run"].as_str(), Some(script));
    assert!(!story.text().contains('\u{1b}'));
}

//! Transcripts of the real Codex, as they are and with one thing changed.

use crate::Recording;

#[test]
fn seven_recordings_replay_with_their_prompts_and_break_nothing() {
    for (name, prompts) in [
        ("command-decisions", 4),
        ("command-amendment", 2),
        ("patch-session", 4),
        ("net-once-decline-cancel", 7),
        ("net-concurrent", 7),
        ("net-allow-amendment", 3),
        ("net-requester-disconnect", 4),
    ] {
        Recording::named(name).import().holds(prompts);
    }
}

#[test]
fn an_allow_after_a_failed_commit_is_observed_on_the_lines_that_show_it() {
    let recording = Recording::named("net-allow-unwritable");
    let story = recording.import();
    assert_eq!(story.agrees(3), ["no-allow-after-failed-commit observed", "memory-matches-disk modelled"]);
    assert_eq!(story.steps("fault"), [r#"  { fault = { op = "open", error = "EISDIR" } },"#]);

    let lines = ["requestApproval", r#""result":{"decision""#, "Failed to apply", r#""exitCode":0"#];
    let seen = lines.map(|text| format!("t1.jsonl:{}", recording.line_with(text)));
    assert_eq!(story.outcome()["violations"][0]["seen"], serde_json::json!(seen));
    assert!(story.replay(&[]).out.contains(&format!("(observed at {})", seen.join(", "))));
    assert_eq!(story.replay(&["--semantics", "strict"]).code, 0);
}

#[test]
fn the_manual_quotes_what_is_written_and_printed() {
    let story = Recording::named("net-allow-unwritable").import();
    let whole = story.text() + &story.replay(&[]).out;
    let (_, page) = include_str!("../../../docs/recording.md").split_once("## Recording Codex").unwrap();
    let blocks = page.split("```").filter_map(|block| block.strip_prefix("text\n").or(block.strip_prefix("toml\n")));
    let quoted: Vec<_> = blocks.flat_map(str::lines).flat_map(|line| line.split("...")).map(str::trim).collect();
    assert!(quoted.len() > 10);
    quoted.iter().for_each(|piece| assert!(whole.contains(piece), "{piece}\nis not in\n{whole}"));
}

#[test]
fn it_is_only_modelled_if_no_line_shows_the_allow() {
    let whole = Recording::named("net-allow-unwritable");
    let kept = whole.transcripts[0].split_inclusive('\n').take(whole.line_with("Failed to apply")).collect();
    let story = Recording { transcripts: vec![kept], ..whole.clone() }.import();
    assert_eq!(story.agrees(1), ["no-allow-after-failed-commit modelled", "memory-matches-disk modelled"]);
    let text = story.replay(&[]).out;
    assert!(text.contains("(modelled: no recorded line confirms it)") && !text.contains("observed"), "{text}");

    // What would have happened under other semantics was never recorded.
    let what_if = whole.import().replay(&["--set", "append=atomic", "--json"]).json();
    assert_eq!(what_if["scenarios"][0]["violations"][0]["evidence"], "modelled");
}

#[test]
fn a_violation_that_only_the_replay_finds_after_a_divergence_is_modelled() {
    let recording = Recording::named("torn-rules").replace(r#""decision":"decline""#, r#""decision":"accept""#);
    let story = recording.import();
    let outcome = story.outcome();
    assert!(outcome["first_divergence"].is_object());
    let starts = outcome["violations"].as_array().unwrap().iter().filter(|it| it["invariant"] == "crash-never-loosens");
    assert_eq!(starts.map(|found| &found["evidence"]).collect::<Vec<_>>(), ["observed", "modelled"]);
}

#[test]
fn torn_rules_loosen_every_start() {
    let story = Recording::named("torn-rules").import();
    let mut found = story.agrees(3);
    found.sort();
    assert_eq!(found[..2], ["crash-never-loosens observed"; 2]);
    assert_eq!(found[2..], ["forbidden-never-runs observed"; 2]);
    assert_eq!(story.steps("append"), [""; 0]);
}

#[test]
fn inferred_inputs_are_marked_and_recorded_ones_are_not() {
    let commands = Recording::named("command-decisions").import().steps("command");
    assert!(commands[0].ends_with("# inferred: escalated") && commands[0].contains("escalated = true"));
    // No prompt, but an approval for the session explains that.
    assert!(commands[2].ends_with("# inferred: escalated"), "{}", commands[2]);
    assert!(commands.last().unwrap().ends_with("# inferred: not escalated"));

    let mut recording = Recording::named("command-amendment");
    let command = recording.import().steps("command").remove(0);
    assert!(command.contains(r#"escalated = true, prefix-rule = ["cargo", "test"]"#) && !command.contains('#'));

    for text in &mut recording.transcripts {
        *text = text.split_inclusive('\n').filter(|line| !line.contains("rawResponseItem")).collect();
    }
    let story = recording.import();
    story.holds(2);
    assert_eq!(story.steps("command")[0], format!("{command} # inferred: escalated; prefix_rule, from the proposal"));
}

#[test]
fn one_prompt_is_one_request_whatever_the_commands_say() {
    let story = Recording::named("net-concurrent").import();
    let requests = story.steps("request");
    assert_eq!(requests.len(), 7);
    assert!(requests.iter().all(|request| request.contains("# inferred: owner")));
    assert!(story.import.out.contains("needed no prompt is invisible") && story.text().contains("invisible"));
}

#[test]
fn a_prompt_that_our_engine_would_not_show_diverges() {
    let recording = Recording::named("command-decisions").rules("prefix_rule(['make'])");
    let line = recording.line_with(r#""proposedExecpolicyAmendment":["make"]"#);
    recording.import().diverges("expected an open review of c5, but there is none", line);

    let recording = Recording::named("net-once-decline-cancel")
        .replace(r#""decision":"accept""#, r#""decision":"acceptForSession""#);
    recording.import().diverges("expected an open review of r2", recording.line_with(r#"requestApproval","id":1"#));
}

#[test]
fn a_prompt_that_only_our_engine_would_show_diverges() {
    let amendment = r#"{"decision":{"acceptWithExecpolicyAmendment":{"execpolicy_amendment":["cargo","test"]}}}"#;
    let recording = Recording::named("command-amendment").replace(amendment, r#"{"decision":"accept"}"#);
    let line = recording.line_with("-lc 'cargo test -p cli'");
    recording.import().diverges("expected c2 to be allowed, but it is pending", line);

    let recording = Recording::named("patch-session").replace("acceptForSession", "accept");
    let line = recording.line_with(r#""id":"call-2""#) + 1;
    recording.import().diverges("expected p2 to be allowed, but it is pending", line);
}

#[test]
fn a_call_that_ends_otherwise_than_its_answer_implies_diverges() {
    let recording = Recording::named("net-once-decline-cancel");
    let declined = recording.clone().replace(r#""decision":"accept""#, r#""decision":"decline""#);
    declined.import().diverges("expected call c1 to have succeeded", declined.line_with("ORIGIN-OK"));
    let accepted = recording.replace(r#""decision":"decline""#, r#""decision":"accept""#);
    accepted.import().diverges("expected call c3 to be rejected", accepted.line_with("rejected by user"));
}

#[test]
fn starting_rules_that_contradict_the_warnings_diverge() {
    let torn = Recording::named("torn-rules");
    torn.clone().rules("").import().diverges("expected the warnings", torn.line_with("Error parsing rules"));
    let sound = Recording::named("patch-session");
    sound.clone().rules("prefix_rule(").import().diverges("expected the warnings", sound.line_with(r#""thread":"#));
}

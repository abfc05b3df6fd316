//! `permitsim replay`, as a user runs it.

mod common;

use std::fs;
use std::path::Path;

use common::{Ran, permitsim, run};
use serde_json::Value;

impl Ran {
    fn scenarios(&self) -> Vec<Value> {
        self.json()["scenarios"].as_array().unwrap().clone()
    }
}

fn replay_in(dir: &Path, args: &[&str]) -> Ran {
    run(permitsim(dir).arg("replay").args(args))
}

fn replay(args: &[&str]) -> Ran {
    replay_in(tempfile::tempdir().unwrap().path(), args)
}

fn replay_file(content: impl AsRef<[u8]>, args: &[&str]) -> Ran {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("s.toml"), content).unwrap();
    replay_in(dir.path(), &[&["s.toml"], args].concat())
}

/// A scenario whose steps start on line 3.
fn with_steps(steps: &str) -> String {
    format!("format = 1\nsteps = [\n{steps}\n]\n")
}

const ASK: &str = r#"{ request = { id = "a", host = "a.example" } },"#;

#[test]
fn the_built_in_scenarios_pass_and_two_processes_agree() {
    let [first, second] = [(); 2].map(|()| replay(&["--json", "--seeds", "25"]));
    let failed: Vec<_> = first.scenarios().into_iter().filter(|scenario| scenario["ok"] != true).collect();
    assert_eq!((first.code, failed), (0, vec![]));
    assert!(first.scenarios().len() >= 60);
    assert_eq!(first.out, second.out);
}

#[test]
fn the_unwritable_file_lets_the_request_through_under_codex_only() {
    let recorded = replay(&["builtin:net_allow_unwritable"]);
    assert_eq!(recorded.code, 0);
    assert!(recorded.out.contains("VIOLATION (expected) of no-allow-after-failed-commit: r1 was allowed"));
    assert!(recorded.out.contains("repeat with: permitsim replay builtin:net_allow_unwritable --seed 0"));

    let what_if = replay(&["builtin:net_allow_unwritable", "--semantics", "strict", "--json"]);
    let scenario = &what_if.scenarios()[0];
    assert_eq!((what_if.code, &scenario["violations"]), (0, &Value::Array(vec![])));
    assert!(scenario["differences"][0]["message"].as_str().unwrap().starts_with("expected r1 to be allowed"));

    let twin = replay(&["builtin:net_allow_unwritable_strict", "--set", "commit=live-first", "--json"]);
    assert_eq!(twin.code, 1);
    assert_eq!(twin.scenarios()[0]["violations"][0]["invariant"], "no-allow-after-failed-commit");
}

#[test]
fn no_story_breaks_an_invariant_under_strict() {
    let ran = replay(&["--semantics", "strict", "--seeds", "5"]);
    assert_eq!(ran.code, 0, "{}", ran.out);
    assert!(!ran.out.contains("violates"));
}

#[test]
fn every_kind_of_expectation_can_fail() {
    let story = r#"{ call = { id = "d" } }, { cancel = "d" }, { finish = { call = "d" } },
        { request = { id = "n", host = "" } },
        { call = { id = "e" } }, { request = { id = "b", host = "b.example", call = "e" } },"#;
    let review = |field: &str| format!(r#"review = {{ of = "b", {field} }}"#);
    let lists =
        ["allowed", "denied", "sandboxed", "unsandboxed", "waiter", "queued"].map(|key| format!(r#"{key} = "b""#));
    let texts = ["id", "reason", "tool", "hook-input", "hook-run-id", "session-scope", "always-scope"]
        .map(|key| review(&format!(r#"{key} = "x""#)));
    let shown = [r#"by = "hook""#, "offered = []", r#"proposed = ["x"]"#].map(review);
    let others = [
        r#"pending = "n""#,
        r#"owner = "n""#,
        r#"denied = "n", reason = "denied""#,
        r#"denied = "n", why = "x""#,
        "prompts = 9",
        "open = []",
        r#"review = { of = "n" }"#,
        r#"running = "d""#,
        r#"cancelled = "e""#,
        r#"succeeded = "d""#,
        r#"rejected = "e""#,
        r#"rejected = "d", text = "x""#,
        r#"not-started = { error = "*" }"#,
        r#"turn = "ended""#,
        r#"warnings = ["*"]"#,
        r#"notices = ["*"]"#,
        r#"commit = { of = "b", ended = "failed" }"#,
        r#"file = """#,
    ];
    let later = [
        r#"{ write = {} }, { expect = { no-file = true } },"#,
        r#"{ crash = {} }, { expect = { started = "main" } },"#,
    ];
    let wrong = lists.into_iter().chain(texts).chain(shown).chain(others.map(String::from));
    let steps: Vec<_> =
        wrong.map(|fields| format!("{{ expect = {{ {fields} }} }},")).chain(later.map(String::from)).collect();
    let ran = replay_file(with_steps(&format!("{story}\n{}", steps.join("\n"))), &["--json"]);
    let scenario = &ran.scenarios()[0];
    let lines: Vec<_> = scenario["mismatches"].as_array().unwrap().iter().map(|one| one["line"].clone()).collect();
    assert_eq!((ran.code, lines), (1, (6..6 + steps.len()).map(Value::from).collect()));
}

#[test]
fn a_story_that_does_not_happen_fails() {
    for (scenario, message) in [
        (with_steps(r#"{ fault = { op = "sync" } }"#), "this fault never fired"),
        (with_steps(r#"{ hold = { op = "sync" } }"#), "this hold never fired"),
        (with_steps(&format!(r#"{ASK} {{ drop = "a" }}, {{ drop = "a" }}"#)), "the request has ended"),
        (
            with_steps(&format!(r#"{ASK} {{ race = [{{ answer = {{ to = "a", with = "pass" }} }}] }}"#)),
            "only a hook can pass",
        ),
        (format!("violations = ['deny-is-final']\n{}", with_steps(ASK)), "expected a violation of deny-is-final"),
    ] {
        let ran = replay_file(scenario, &[]);
        assert!(ran.code == 1 && ran.out.contains(message), "{}", ran.out);
    }
}

#[test]
fn seeds_find_the_interleaving_and_its_schedule_repeats_it() {
    const STEPS: &str = r#"[{ answer = { to = "a", with = "allow-once" } }, { drop = "a" }]"#;
    let story = |race: &str| with_steps(&format!(r#"{ASK} {{ race = {race} }}, {{ expect = {{ allowed = "a" }} }}"#));
    let found = |seed: u32| replay_file(story(STEPS), &["--seed", &seed.to_string()]);
    let lucky = (0..200).find(|seed| found(*seed).code == 0).expect("the answer can win");
    let ran = replay_file(story(STEPS), &["--seed", &lucky.to_string(), "--seeds", "50", "--json"]);
    assert!(ran.code == 1 && ran.scenarios()[0]["seed"] != lucky);

    let timeline = found(lucky).out;
    let schedule = timeline.lines().find_map(|line| line.split_once("is over; ")).unwrap().1;
    assert_eq!(replay_file(story(&format!("{{ steps = {STEPS}, {schedule} }}")), &["--seeds", "50"]).code, 0);
}

#[test]
fn a_wrong_scenario_says_where_and_what_next() {
    for (scenario, message) in [
        (with_steps("{ requets = {} }"), r#"s.toml:3:3: unknown step "requets"; did you mean "request"?"#),
        (
            with_steps(r#"{ call = { id = "c", toool = "" } }"#),
            r#"s.toml:3:22: unknown field "toool"; did you mean "tool"?"#,
        ),
        (
            with_steps(&format!("{ASK}\n{{ drop = \"e\" }}")),
            r#"s.toml:4:10: no request is named "e"; this scenario has "a""#,
        ),
        (with_steps(&format!("{ASK}\n{ASK}")), r#"s.toml:4:20: there is already a request named "a""#),
        (
            with_steps(&format!(r#"{ASK} {{ race = {{ schedule = ["comit:a*2"], steps = [{{ drop = "a" }}] }} }}"#)),
            r#""comit:a", which names no step of the race and no task; did you mean "commit:a"?"#,
        ),
        (with_steps("{ expect = {} }"), "s.toml:3:1: this expects nothing"),
        (with_steps(r#"{ advance = "soon" }"#), r#"write it like "100ms""#),
        (
            format!("semantics = 'codx'\n{}", with_steps(ASK)),
            r#"s.toml:1:13: unknown semantics "codx"; did you mean "codex"?"#,
        ),
        ("format = 2\nsteps = [{ new = 1 }]".to_owned(), "s.toml:1:10: format 2 is newer than this permitsim"),
        ("format = 1\nsteps = [".to_owned(), "not valid TOML"),
        (with_steps(ASK).replace('\n', "\r"), "LF or CRLF"),
        (with_steps(ASK).replacen("= ", "=\u{a0}", 1), "s.toml:1:9: not valid TOML: this is a no-break space"),
        (with_steps(&format!("\u{a0}{ASK}")), "s.toml:3:2: not valid TOML: this is a no-break"),
        (with_steps("{ drop = “a” }"), "s.toml:3:10: not valid TOML: this is a curly quote"),
        (format!("```toml\n{}```\n", with_steps(ASK)), "Markdown code fence"),
        (with_steps(ASK).replace('1', "'1'"), "s.toml:1:10: no such format; write `format = 1`, with no quotes"),
        ("\n".to_owned(), "s.toml:1:1: the file is empty"),
        (format!("format = 1\nsteps = {}", "[".repeat(100_000)), "s.toml:2:"),
        (with_steps(&"{ start = {} },\n".repeat(100_001)), "s.toml:100003:1: this is past the limit of 100000 steps"),
        ("#".repeat((64 << 20) + 1), "larger than the limit of 64 MiB"),
    ] {
        let ran = replay_file(scenario, &[]);
        assert!(ran.code == 2 && ran.err.contains(message), "wanted {message}, got {}", ran.err);
    }
    assert!(replay_file(b"format = 1\n# \xff", &[]).err.contains("s.toml:2:3: this is not UTF-8"));
    for (path, message) in [("absent.toml", "check the path"), (".", "no scenarios"), ("builtin:net_nevr", "net_never")]
    {
        let ran = replay(&[path]);
        assert!(ran.code == 2 && ran.err.contains(message), "{}", ran.err);
    }
}

#[test]
fn a_bom_and_crlf_change_nothing() {
    let clean = include_str!("../scenarios/recorded/torn_rules.toml");
    let saved = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let (clean, saved) = (replay_file(clean, &[]), replay_file(saved, &[]));
    assert_eq!((saved.code, saved.out), (0, clean.out));
}

#[test]
fn a_scenarios_text_cannot_steer_the_terminal() {
    let ran = replay_file(with_steps(r#"{ request = { id = "\u001b[2J\nok", host = "a\u0007.example" } }"#), &[]);
    assert!(ran.code == 0 && !ran.out.contains(['\u{1b}', '\u{7}']) && !ran.out.contains("\nok "), "{}", ran.out);
}

#[test]
fn a_value_that_would_be_ignored_or_would_make_the_world_lie_is_refused() {
    for (settings, step, advice) in [
        ("turn.profiles.remtoe = 'read-only'", "start = {}", "add it to `environments`"),
        ("", "turn = { profiles.remtoe = 'read-only' }", "add it to `environments`"),
        ("proxy-connections = 1", "start = {}", "needs a proxy"),
        ("", "write = { mode = 600 }", "write it in octal"),
        ("", "append-late = 'a'", "whole lines"),
        ("", "fault = { op = 'recheck', error = 'ENOENT' }", "use a `remove` step"),
        ("", "command = { id = 'a', run = 'ls', truth.segments = [[]] }", "has no words"),
        (
            "net = 'turmoil'",
            "request = { id = 'a', host = 'a', peers.first-address-only = true }",
            "add an `origin-flaw`",
        ),
    ] {
        let text = format!("format = 1\n{settings}\nsteps = [{{ {step} }}]");
        let error = permitsim::Scenario::parse("a.toml", &text).unwrap_err().to_string();
        assert!(error.contains(advice), "{error}");
    }
}

#[test]
fn millions_of_blank_lines_are_refused() {
    let ran = replay_file(with_steps(&"\n".repeat(3_000_000)), &[]);
    assert!(ran.code == 2 && ran.err.contains("past the limit of 3000000 lines"), "{}", ran.err);
}

#[test]
fn a_rule_among_hundreds_that_are_added_in_a_row_is_known_to_the_checker() {
    let added: String =
        (0..200).map(|n| format!("{{ append = {{ text = \"prefix_rule(['p{n}'], 'forbidden')\\n\" }} }},\n")).collect();
    let steps = format!("{added}{{ command = {{ id = 'a', run = 'p199 > f', spells = [['p199']] }} }},");
    let ran = replay_file(with_steps(&steps), &["--semantics", "codex"]);
    assert!(ran.code == 1 && ran.out.contains("VIOLATION of forbidden-never-runs"), "{}", ran.out);
    assert_eq!(replay_file(with_steps(&steps), &[]).code, 0);
}

#[test]
fn a_timeline_shows_a_folder_where_it_decides() {
    let timeline = |steps: &str| replay_file(with_steps(steps), &[]).out;
    let make = r#"{ command = { id = "a", argv = ["make"], cwd = "one" } },"#;
    assert!(timeline(make).contains("asks to run `make`\n"));
    let both = timeline(&format!(r#"{make} {{ patch = {{ id = "b", paths = ["f"] }} }},"#));
    assert!(both.contains("`make` in /project/one\n") && both.contains("[\"f\"] in /project\n"), "{both}");
    let relative = timeline(&make.replace("make", "./make"));
    assert!(relative.contains("`./make` in /project/one\n"), "{relative}");
}

#[test]
fn a_prompt_that_nobody_answered_is_not_put_down_to_the_user() {
    let ask = r#"{ command = { id = "a", run = "make", escalated = true } },"#;
    let lost = format!(r#"{ask} {{ answer = {{ to = "a", with = "lost" }} }},"#);
    let (interrupted, closed) = (format!("{ask} {{ interrupt = {{}} }},"), format!("{ask} {{ close = {{}} }},"));
    let withdrawn = [
        (&*lost, "DENIED: the prompt was lost"),
        (&interrupted, "DENIED: the turn was interrupted"),
        (&closed, "DENIED: the session was closed"),
    ];
    for (steps, why) in [(ask, "DENIED: nobody answered")].into_iter().chain(withdrawn) {
        let out = replay_file(with_steps(steps), &[]).out;
        assert!(out.contains(why) && !out.contains("rejected by user"), "{out}");
    }
    // Under other semantics a prompt may open that the scenario has no answer for.
    let what_if = run(permitsim("/").args(["replay", "builtin:allow_write_fails", "--semantics", "strict"])).out;
    assert!(
        what_if.contains("answers r2: no (nobody answered)") && what_if.contains("rejected: nobody answered"),
        "{what_if}"
    );
    for (steps, _) in withdrawn {
        assert!(replay_file(with_steps(steps), &["--semantics", "codex"]).out.contains("DENIED: rejected by user"));
    }
}

#[test]
fn one_byte_is_singular() {
    for fault in [r#"op = "write", after = 1"#, r#"op = "write", error = "ENOSPC", after = 1"#] {
        let out = replay_file(with_steps(&format!("{{ fault = {{ {fault} }} }},")), &[]).out;
        assert!(out.contains(" after 1 byte\n"), "{out}");
    }
}

#[test]
fn a_profile_is_called_proxied_and_a_stored_scenario_may_still_expect_managed() {
    let story = include_str!("../../scenarios/gates/only_a_managed_profile_asks.toml");
    for (why, code) in [("not a managed one", 0), ("not a proxied one", 0), ("not another one", 1)] {
        let ran = replay_file(story.replace("not a managed one", why), &[]);
        assert!(ran.code == code && ran.out.contains("DENIED: the permission profile is not a proxied one"), "{ran:?}");
    }
}

//! `permitsim verify`. What the checker finds in a history is tested in checker/tests.

mod common;

use std::fs;
use std::process::Command;

use common::{Ran, has, permitsim, run};
use serde_json::{Value, json};
use tempfile::TempDir;

const MANUAL: &str = include_str!("../../docs/histories.md");
const START: &str = r#"{"event": "start", "session": "s", "rules": ""}"#;

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn write(&self, name: &str, content: &str) -> &Self {
        fs::write(self.0.path().join(name), content).unwrap();
        self
    }

    fn run(&self, line: &str) -> Ran {
        run(permitsim(&self.0).args(line.split(' ')))
    }
}

fn history(engine: &str, events: &[&dyn ToString]) -> String {
    let lines = events.iter().map(|event| event.to_string() + "\n");
    format!("{}\n{}", json!({"format": 1, "engine": engine}), lines.collect::<String>())
}

/// A request that is decided with no prompt.
fn unasked(id: &str, allowed: bool) -> String {
    let request = json!({"event": "request", "session": "s", "id": id, "host": "a.example"});
    format!("{request}\n{}", json!({"event": "verdict", "id": id, "allowed": allowed}))
}

fn claim<'a>(result: &'a Value, name: &str) -> &'a Value {
    result["invariants"].as_array().unwrap().iter().find(|claim| claim["name"] == name).unwrap()
}

#[test]
fn the_example_engine_passes_and_its_bug_is_caught() {
    if !has("python3") {
        return;
    }
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/logging_engine.py");
    let folder = Folder::new();
    folder.write("sound.jsonl", &run(Command::new("python3").arg(script)).out);
    folder.write("bug.jsonl", &run(Command::new("python3").args([script, "--bug"])).out);

    let sound = folder.run("verify sound.jsonl --json");
    assert_eq!((sound.code, &claim(&sound.json(), "no-allow-after-failed-commit")["status"]), (0, &json!("held")));
    let bug = folder.run("verify bug.jsonl --json");
    let first = &bug.json()["violations"][0];
    assert_eq!(
        (bug.code, &first["invariant"], &first["line"]),
        (1, &json!("no-allow-after-failed-commit"), &json!(18))
    );

    let quoted = MANUAL.split_once("$ permitsim verify bug.jsonl\n").unwrap().1.split_once("```").unwrap().0;
    assert_eq!(folder.run("verify bug.jsonl").out, quoted);

    folder.write("sound.json", &sound.out).write("bug.json", &bug.out);
    let audit = folder.run("audit sound.json --require histories");
    // One short story leaves claims untested, which fails an audit.
    let untested = "FAILED: 6 of 19 claims not exercised, 8 not observable";
    assert!(audit.code == 1 && audit.out.contains(untested) && audit.out.contains("logging-engine"), "{audit:?}");
    let audit = folder.run("audit sound.json bug.json");
    assert!(audit.code == 1 && audit.out.contains("bug.jsonl:18"), "{audit:?}");
}

#[test]
fn the_manuals_history_holds() {
    let text = MANUAL.split_once("```json\n").unwrap().1.split_once("```").unwrap().0;
    let ran = Folder::new().write("a", text).run("verify a");
    assert!(ran.code == 0 && ran.out.contains("NO VIOLATION"), "{ran:?}");
}

#[test]
fn several_files_are_merged_and_each_engine_has_its_own_verdict() {
    let folder = Folder::new();
    folder.write("a", &history("one", &[&START, &unasked("a", false)]));
    folder.write("b", &history("two", &[&START, &unasked("a", true), &unasked("b", true), &r#"{"event": "end"}"#]));
    let ran = folder.run("verify a b --json");
    let result = ran.json();
    assert_eq!((ran.code, &result["ok"]), (1, &json!(false)));
    assert_eq!(
        claim(&result, "allow-has-consent"),
        &json!({"name": "allow-has-consent", "status": "violated", "exercised": 2, "abstained": 0, "excused": 0})
    );
    assert_eq!((&result["violations"][1]["file"], &result["violations"][1]["line"]), (&json!("b"), &json!(6)));
    assert_ne!(result["histories"][0]["digest"], result["histories"][1]["digest"]);

    let out = folder.run("verify a b").out;
    for said in ["NOTHING TESTED: of 19 claims", "a: cut short", "b:4: violation of allow-has-consent", "FAILED"] {
        assert_eq!(out.matches(said).count(), 1, "{said}:\n{out}");
    }
    let from_stdin =
        run(permitsim("/").args(["verify", "-", "--json"]).stdin(fs::File::open(folder.0.path().join("b")).unwrap()));
    assert_eq!(from_stdin.json()["histories"][0]["digest"], result["histories"][1]["digest"]);
}

#[test]
fn a_bad_file_exits_2_with_its_line_and_no_result() {
    let folder = Folder::new();
    folder.write("good", &history("e", &[&START])).write("bad", &history("e", &[&START, &r#"{"event": "en"#]));
    let cases =
        [("good bad", "bad:3: "), ("bad --json", "bad:3: "), ("absent", "absent"), (".", "directory"), ("- -", "once")];
    for (files, said) in cases {
        let ran = folder.run(&format!("verify {files}"));
        assert!(ran.code == 2 && ran.out.is_empty() && ran.err.contains(said), "{files}: {ran:?}");
    }
}

#[test]
fn a_historys_text_cannot_steer_the_terminal_or_forge_a_line() {
    let (folder, forged) = (Folder::new(), "\u{1b}[2J\nFORGED\u{202e}");
    folder.write("a", &history(forged, &[&START, &unasked(forged, true)]));
    folder.write("b", &history("e", &[&START, &json!({"event": "turn", "policy": forged})]));
    for file in ["a", "b"] {
        let Ran { out, err, .. } = folder.run(&format!("verify {file}"));
        let all = out + &err;
        assert!(
            all.contains("\\nFORGED") && !all.contains("\nFORGED") && !all.contains(['\u{1b}', '\u{202e}']),
            "{all}"
        );
    }
}

#[test]
fn starlark_is_taken_on_trust_and_excuses_are_printed_and_audited() {
    let start = |rules: &str| json!({"event": "start", "session": "s", "rules": rules});
    let events: [&dyn ToString; 6] = [
        &start("[prefix_rule([tool], 'forbidden') for tool in ['dd']]"),
        &json!({"event": "command", "id": "a", "argv": ["dd"]}),
        &json!({"event": "verdict", "id": "a", "allowed": true}),
        &json!({"event": "edit", "rules": ""}),
        &json!({"event": "crash"}),
        &start(""),
    ];
    let folder = Folder::new();
    let out = folder.write("a", &history("e", &events)).run("verify a").out;
    for said in ["a:4: violation of forbidden-never-runs", "taken on trust 1 time", "a:7: excused from crash-never"] {
        assert!(out.contains(said), "{said}:\n{out}");
    }
    let audit = folder.write("v.json", &folder.run("verify a --json").out).run("audit v.json");
    assert!(audit.code == 1 && audit.out.contains("somebody else removed it"), "{audit:?}");
}

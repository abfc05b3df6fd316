//! `check`, through the binary: Codex's recorded answers, files as people save them, and files that would never finish.

mod common;

use std::fs;

use common::{Ran, permitsim, run};
use serde::Deserialize;
use serde_json::{Value, json};

const FORBID_RM: &str = "prefix_rule(\n    pattern=[\"rm\"],\n    decision=\"forbidden\",\n)\n";
/// The same rule, in a form that only Starlark reads.
const FORBID_RM_IN_A_LOOP: &str = "for name in [\"rm\"]:\n    prefix_rule([name], \"forbidden\")\n";

/// Saves `files` as `0.rules`, `1.rules` and so on, and checks `arguments` against them.
fn check(files: &[impl AsRef<[u8]>], arguments: &[&str]) -> Ran {
    let dir = tempfile::tempdir().unwrap();
    let mut command = permitsim("/");
    command.env("HOME", "/home/user").arg("check");
    for (number, content) in files.iter().enumerate() {
        let path = dir.path().join(format!("{number}.rules"));
        fs::write(&path, content).unwrap();
        command.arg("-r").arg(path);
    }
    run(command.args(arguments))
}

/// Asserts that the file is refused with one line, in which `place` follows its name and `cause` appears.
#[track_caller]
fn assert_refused(content: impl AsRef<[u8]>, place: &str, cause: &str) {
    let Ran { code, out, err: message } = check(&[content], &["rm"]);
    assert_eq!((code, &*out), (1, ""), "{message}");
    assert!(message.contains(&format!("0.rules:{place}")) && message.contains(cause), "{message}");
    assert!(message.lines().count() == 1 && message.len() < 1000, "{message}");
}

/// A row of `recorded/check.jsonl`, recorded from `codex execpolicy check` of Codex CLI 0.177.3.
#[derive(Deserialize)]
struct Recorded {
    name: String,
    rules_text: Vec<String>,
    resolve_host_executables: bool,
    command: Vec<String>,
    ok: bool,
    output: Option<Value>,
}

#[test]
fn answers_are_those_recorded_from_codex() {
    let rows: Vec<Recorded> =
        include_str!("recorded/check.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(rows.len(), 143);
    for row in rows {
        let flag = row.resolve_host_executables.then_some("--resolve-host-executables");
        let arguments: Vec<_> = flag.into_iter().chain(["--"]).chain(row.command.iter().map(String::as_str)).collect();
        let output = check(&row.rules_text, &arguments);
        let context = format!("{} {:?}: {}", row.name, row.command, output.err);
        assert_eq!(output.code, i32::from(!row.ok), "{context}");
        assert_eq!(serde_json::from_str(&output.out).ok(), row.output, "{context}");
    }
}

#[test]
fn the_strictest_match_of_all_files_decides() {
    let files = ["prefix_rule(['rm', 'x'])", FORBID_RM, "prefix_rule(['rm'], 'prompt')"];
    let answer = check(&files, &["rm", "x"]).json();
    let decisions: Vec<_> = (0..4).map(|place| &answer["matchedRules"][place]["prefixRuleMatch"]["decision"]).collect();
    assert_eq!(json!(decisions), json!(["allow", "forbidden", "prompt", null]));
    assert_eq!(answer["decision"], "forbidden");
}

#[test]
fn the_output_has_codexs_field_order_and_layout() {
    let rules = [r#"prefix_rule(["git"], justification="x")"#];
    let compact = r#"{"matchedRules":[{"prefixRuleMatch":{"matchedPrefix":["git"],"decision":"allow","resolvedProgram":"/usr/bin/git","justification":"x"}}],"decision":"allow"}"#;
    let output = check(&rules, &["--resolve-host-executables", "/usr/bin/git", "--version"]);
    assert_eq!(output.out, format!("{compact}\n"));
    assert_eq!(check(&rules, &["--pretty", "ls"]).out, "{\n  \"matchedRules\": []\n}\n");
}

#[test]
fn line_ends_and_blank_lines_do_not_matter() {
    let matched = json!([{"prefixRuleMatch": {"matchedPrefix": ["rm"], "decision": "forbidden"}}]);
    for clean in [FORBID_RM, FORBID_RM_IN_A_LOOP] {
        let saved = [
            clean.replace('\n', "\r\n"),
            clean.replace('\n', "  \n\n"),
            clean.trim_end().to_owned(),
            format!("\n# a\ttitle, é\r\n\n{clean}\n\n"),
        ];
        for content in saved {
            let answer = check(&[&content], &["rm", "x"]).json();
            assert_eq!(answer, json!({"matchedRules": matched, "decision": "forbidden"}), "{content:?}");
        }
    }
}

#[test]
fn what_an_editor_added_is_named_with_its_cure() {
    for clean in [FORBID_RM, FORBID_RM_IN_A_LOOP] {
        assert_refused(format!("\u{feff}{clean}"), "1:1:", "byte order mark (BOM): save it as UTF-8 without");
        assert_refused(clean.replace("    ", "\t"), "2:1:", "replace them with spaces");
        assert_refused(clean.replace("    ", "\u{a0}"), "2:1:", "no-break space");
        assert_refused(clean.replace("\"rm\"", "“rm”"), "", "curly quote");
        assert_refused(clean.replace('\n', "\r"), "1:", "LF or CRLF");
        assert_refused(format!("# Mine\n{clean}").replace('\n', "\r"), "1:7:", "LF or CRLF");
        let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        assert_refused(utf16(&format!("\u{feff}{clean}")), "", "save it as UTF-8");
        assert_refused(utf16(clean), "1:", "UTF-16");
        assert_refused([b"\n# caf\xe9\n", clean.as_bytes()].concat(), "", "line 2 is not valid UTF-8");
    }
}

#[test]
fn another_language_is_refused_at_its_first_bad_line() {
    for (content, line) in [
        ("# Rules\nrules:\n  - pattern: [rm]\n    decision: forbidden\n", "2:"),
        ("version: 1\nrules: []\n", "1:"),
        ("---\nversion: 1\n", "1:"),
        ("# Rules\n\n[[rule]]\npattern = [\"rm\"]\n", "3:"),
        ("title = \"mine\"\n[rule]\npattern = [\"rm\"]\nwhen = { tty = true }\n", "2:"),
        ("# Rules\n\nNever run `rm`.\n", "3:"),
        ("# Rules\n\n```python\nprefix_rule([\"rm\"])\n```\n", "3:"),
    ] {
        assert_refused(content, line, "not YAML, TOML or prose");
    }
}

#[test]
fn a_torn_line_points_to_repair() {
    assert_refused(format!("{FORBID_RM}prefix_rule(pattern=[\"car"), "5:22:", "permitsim rules repair");
}

#[test]
fn runaway_evaluation_is_stopped() {
    assert_refused("for a in range(1000000000):\n    for b in range(1000000000):\n        pass\n", "", "runaway loop");
    assert_refused("def again():\n    again()\nagain()\n", "2:", "runaway recursion");
}

#[test]
fn time_spent_inside_one_builtin_is_stopped() {
    assert_refused(
        "a = [0] * 100000\nb = [a] * 100000\nc = [a[:]] * 100000\n[b] * 999 == [c] * 999\n",
        "",
        "runaway loop",
    );
}

#[test]
fn deep_nesting_is_an_error_and_no_crash() {
    let (open, close) = ("[".repeat(100_000), "]".repeat(100_000));
    assert_refused(format!("prefix_rule(pattern={open}{close})\n"), "", "nest too deeply");
    assert_refused(format!("x = 1{}\n", "+1".repeat(100_000)), "", "nest too deeply");
}

#[test]
fn huge_values_are_an_error_and_no_crash() {
    assert_refused("x = \"a\" * 1000000000\n", "", "MiB of memory");
    assert_refused("x = list(range(1000000000))\n", "", "MiB of memory");
    assert_refused("x = [0] * 1000000000\n", "", "MiB of memory");
}

#[test]
fn a_small_file_cannot_multiply_into_a_huge_policy() {
    let programs = "'a',".repeat(10_000);
    assert_refused(format!("prefix_rule([[{programs}], [{programs}]])"), "1:1:", "8000000 words");
    assert_refused(format!("prefix_rule([[{programs}]], justification='{}')", "j".repeat(20_000)), "1:1:", "128 MiB");
}

#[test]
fn a_file_that_cannot_be_read_exits_1() {
    for (path, cause) in
        [("/no/such.rules", "/no/such.rules: cannot read it"), ("/dev/zero", "larger than the limit of 64 MiB")]
    {
        let output = check(&[FORBID_RM], &["-r", path, "rm"]);
        assert_eq!((output.code, &*output.out), (1, ""));
        assert!(output.err.contains(cause), "{path}");
    }
}

#[test]
fn a_caseless_rule_that_is_spelled_as_the_command_keeps_its_place_among_the_matches() {
    let dir = tempfile::tempdir().unwrap();
    let rule = |program, name, caseless| {
        format!("prefix_rule(['{program}'], justification='{name}', canonical_matching={caseless})\n")
    };
    std::fs::write(
        dir.path().join("a.rules"),
        rule("GIT", "last", "True") + &rule("git", "first", "True") + &rule("git", "second", "False"),
    )
    .unwrap();
    let ran = common::run(common::permitsim(&dir).args(["check", "-r", "a.rules", "git"]));
    let places = ["first", "second", "last"].map(|name| ran.out.find(name).unwrap());
    assert!(places.is_sorted(), "{}", ran.out);
}

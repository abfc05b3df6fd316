//! What `rules lint` finds in one file. `rules.rs` has how it finds the files, and its exit status.

mod common;

use common::{Ran, permitsim, run};
use serde_json::{Value, json};

fn lint(text: &str, flags: &str) -> Ran {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("a.rules"), text).unwrap();
    run(permitsim(&dir).args(["rules", "lint", "-r", "a.rules"]).args(flags.split_whitespace()))
}

/// Each as `LINE KIND`.
fn findings(text: &str, flags: &str) -> Vec<String> {
    let describe = |found: &Value| format!("{} {}", found["line"], found["kind"].as_str().unwrap());
    lint(text, &format!("--json {flags}")).json()["findings"].as_array().unwrap().iter().map(describe).collect()
}

#[test]
fn each_kind_of_warning_has_its_cases_and_spares_their_neighbours() {
    let cases = [
        (r#"prefix_rule(["docker ps"])"#, "dead"),
        (r#"prefix_rule(["/opt/My Tools/fmt"])"#, ""),
        (r#"prefix_rule(["LC_ALL=C", "sort"])"#, "dead"),
        (r#"prefix_rule(["cat", "*"])"#, "dead"),
        (r#"prefix_rule(["make", "&&", "make", "test"])"#, "dead"),
        (r#"prefix_rule(["pwsh", "-Command", "cargo build"])"#, "dead"),
        (r#"prefix_rule(["grep", "-c", "main"])"#, ""),
        (r#"prefix_rule(["node", ["--version", "-e"]])"#, "banned"),
        (r#"prefix_rule(["sudo"], "prompt")"#, ""),
        (r#"prefix_rule(["/usr/bin/python3"])"#, "over-wide"),
        (r#"prefix_rule(["rm", "-rf"])"#, "over-wide"),
        (r#"prefix_rule(["xargs"])"#, "over-wide"),
        (r#"prefix_rule(["python3.12"])"#, "over-wide"),
        (r#"prefix_rule(["python3.12", "build.py"])"#, "redundant"),
        (r#"prefix_rule(["/usr/bin/env", "bash"])"#, "over-wide"),
        (r#"prefix_rule(["env", "-i"])"#, "over-wide"),
        (r#"prefix_rule(["timeout", "60"])"#, "over-wide"),
        (r#"prefix_rule(["nice", "-n", "5", "python3"])"#, "over-wide"),
        (r#"prefix_rule(["timeout", "5", "make"])"#, "over-wide"),
        (r#"prefix_rule(["timeout", "9", "ls"])"#, ""),
        (r#"prefix_rule(["bash", ["-lc", "-c"]], decision="prompt")"#, ""),
        (r#"prefix_rule(["zsh", ["-lc", "-c"], "ls -l"])"#, "dead"),
        (r#"prefix_rule(["bash", "build.sh"])"#, ""),
        (r#"network_rule("bücher.example", "https", "deny")"#, "dead"),
        (r#"prefix_rule(["git", ["push", "pull"]], "prompt")"#, ""),
        (r#"prefix_rule(["git", "push", "origin"])"#, "shadowed"),
        (r#"prefix_rule(["git", "push", "-f"], "forbidden")"#, ""),
        (r#"prefix_rule(["git", ["pull", "log"]])"#, ""),
        (r#"prefix_rule(["git", ["log", "pull"]])"#, "redundant"),
        (r#"prefix_rule(["GH", "pr"], canonical_matching=True)"#, ""),
        (r#"prefix_rule(["gh", "pr"])"#, "redundant"),
        (r#"network_rule("a.example", "https", "prompt")"#, "dead"),
        (r#"network_rule("me@a.example", "https", "deny")"#, "dead"),
        (r#"network_rule("b.example", "http", "deny")"#, ""),
        (r#"network_rule("b.example", "https", "allow")"#, "looser-in-codex"),
        (r#"network_rule("::1", "https", "allow")"#, ""),
        (r#"network_rule("::1", "http", "allow")"#, ""),
        (r#"network_rule("[::1]", "http", "allow")"#, "redundant"),
        (r#"host_executable("gh", ["/bin/gh"])"#, "dead"),
        (r#"host_executable("gh", ["/usr/bin/gh"])"#, ""),
    ];
    let flagged = (1..).zip(cases).filter(|(_, (_, kind))| !kind.is_empty());
    let expected: Vec<_> = flagged.map(|(line, (_, kind))| format!("{line} {kind}")).collect();
    assert_eq!(findings(&cases.map(|(call, _)| call).join("\n"), ""), expected);
}

#[test]
fn what_is_looser_in_codex_is_said_under_either_semantics() {
    for (rules, under_strict, under_codex) in [
        (
            "network_rule('a.example', 'https', 'deny')\nnetwork_rule('a.example', 'http', 'allow')",
            "2 looser-in-codex",
            "1 dead,2 looser-in-codex",
        ),
        (
            "network_rule('a.example', 'http', 'allow')\nnetwork_rule('a.example', 'https', 'deny')",
            "1 shadowed",
            "1 shadowed",
        ),
        (
            "prefix_rule(['git'], 'forbidden')\nprefix_rule(['/usr/bin/git', 'status'])",
            "2 shadowed,2 looser-in-codex",
            "2 looser-in-codex",
        ),
        (
            "prefix_rule(['ff', 'a'], 'forbidden')\nprefix_rule(['/bin/ff'], 'prompt')",
            "2 looser-in-codex",
            "2 looser-in-codex",
        ),
        ("prefix_rule(['ff'], 'prompt')\nhost_executable('ff', ['/bin/ff'])", "1 looser-in-codex", "1 looser-in-codex"),
        ("prefix_rule(['ff'], 'forbidden')\nprefix_rule(['nice', 'ff'])", "2 looser-in-codex", "2 looser-in-codex"),
        ("prefix_rule(['ff'])\nhost_executable('ff', ['/bin/ff'])", "", ""),
    ] {
        assert_eq!(
            ["", "--semantics codex"].map(|flags| findings(rules, flags).join(",")),
            [under_strict, under_codex],
            "{rules}"
        );
    }
}

#[test]
fn an_open_rule_gets_an_example_and_a_task_gets_a_note() {
    let report = lint("prefix_rule(['uv', 'run'])\nprefix_rule(['cargo', 'test'])", "--json").json();
    assert_eq!((&report["findings"][0]["example"], &report["warnings"]), (&json!(["uv", "run", "id"]), &json!(1)));
    let notes = report["notes"].to_string();
    assert!(
        notes.contains("the project's own code") && notes.contains("a.rules:2") && notes.contains("no proof"),
        "{notes}"
    );
    // An option that executes can be moved past a rule that names it.
    assert_eq!(findings("prefix_rule(['find'])\nprefix_rule(['find', '-exec'], 'forbidden')", ""), ["1 over-wide"]);
    assert_eq!(findings("prefix_rule(['go'])\nprefix_rule(['go', ['run', 'generate']], 'prompt')", ""), [""; 0]);
}

#[test]
fn a_call_with_alternatives_has_each_finding_once() {
    let rules =
        "prefix_rule([['python3', 'node', 'ruby']])\nprefix_rule([['a', 'b'], '*'])\nprefix_rule(['a'], 'prompt')";
    assert_eq!(findings(rules, ""), ["1 banned", "2 dead", "2 shadowed"]);
    let page = lint(rules, "").out;
    assert!(page.contains("The same goes for `node`, `ruby`") && page.contains("for `a`, the stricter rule"), "{page}");
}

#[test]
fn advice_for_powershell_does_not_make_the_rule_stop_matching() {
    let page = lint("prefix_rule(['pwsh', '-Command', 'cargo build'])", "").out;
    assert!(page.contains("keep the rule") && !page.contains(r#"["cargo", "build"]"#), "{page}");
}

#[test]
fn every_mistake_of_a_file_is_shown_and_none_that_follows_from_another() {
    let literal = "prefix_rule(['a'], 'alow')\nprefix_rule(['b']\nprefix_rule(['c'])\nprefix_rule(\npattern=[],\n)\nprefx_rule(['d'])";
    assert_eq!(findings(literal, ""), ["1 unloadable", "2 unloadable", "4 unloadable", "7 unloadable"]);
    let program =
        "X = ['a']\nprefix_rule(X, 'alow')\nprefix_rule(X)\nprefix_rule(X, 'deny')\nY = 1 + 'a'\nprefix_rule([Y])";
    assert_eq!(findings(program, ""), ["2 unloadable", "4 unloadable", "5 unloadable"]);
}

#[test]
fn a_credential_is_flagged_and_never_printed() {
    let rules = "prefix_rule(['curl', '-H', 'Authorization: Bearer hunter2'])\nprefix_rule(['TOKEN=hunter2', 'a'])\n\
                 prefix_rule(['find', '--password', 'hunter2'])";
    assert_eq!(findings(rules, ""), ["1 credential", "2 dead", "2 credential", "3 over-wide", "3 credential"]);
    assert!(["", "--json"].iter().all(|flags| !lint(rules, flags).out.contains("hunter2")));
}

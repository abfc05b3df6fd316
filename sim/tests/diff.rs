//! `rules diff`, through the binary. Its completeness is a property test beside the code.

mod common;

use std::fs;

use common::{Ran, permitsim, run};
use serde_json::{Value, json};

fn diff(old: &str, new: &str, flags: &str) -> Ran {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("old.rules"), old).unwrap();
    fs::write(dir.path().join("new.rules"), new).unwrap();
    run(permitsim(&dir).args(["rules", "diff", "old.rules", "new.rules"]).args(flags.split_whitespace()))
}

/// Each witness, as `WHAT: BEFORE to AFTER`.
fn witnesses(list: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let what = |entry: &Value| match entry["argv"].as_array() {
        Some(words) => words.iter().map(text).collect::<Vec<_>>().join(" "),
        None => text(&entry["url"]),
    };
    list.as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{}: {} to {}", what(it), text(&it["before"]), text(&it["after"])))
        .collect()
}

#[test]
fn each_change_has_a_witness_and_its_lines_and_only_a_loosening_fails() {
    let old = "prefix_rule(['git', ['push', 'pull', 'tag']], 'forbidden')\nprefix_rule(['ls'])";
    let new = "prefix_rule(['git'], 'prompt')\nprefix_rule(['git', 'tag'], 'forbidden')\nprefix_rule(['ls'])";
    let ran = diff(old, new, "--json");
    assert_eq!(witnesses(&ran.json()["loosened"]), ["git pull: forbidden to prompt", "git push: forbidden to prompt"]);
    assert_eq!(witnesses(&ran.json()["tightened"]), ["git: none to prompt"]);
    let first = &ran.json()["loosened"][0];
    assert_eq!(
        [&first["lines_before"], &first["lines_after"]],
        [&json!([{"file": "old.rules", "line": 1}]), &json!([{"file": "new.rules", "line": 1}])]
    );
    assert_eq!(
        [ran.code, diff("", old, "").code, diff("prefix_rule(['ls'])", old, "").code, diff(old, old, "").code],
        [1, 1, 0, 0]
    );
    let page = diff(old, new, "").out;
    assert!(
        page.starts_with(
            "looser    git pull\n  also    [\"git\", [\"pull\", \"push\"]]\n  before  forbidden, by old.rules:1\n"
        ),
        "{page}"
    );
}

#[test]
fn an_executable_entry_loosens_a_restriction_in_codex_alone() {
    let old = "prefix_rule(['git', 'push'], 'forbidden')\n";
    let new = format!("{old}host_executable('git', ['/usr/bin/git'])");
    let loosened = diff(old, &new, "--json --semantics codex").json()["loosened"].take();
    assert_eq!(witnesses(&loosened), ["/elsewhere/git push: forbidden to none"]);
    assert_eq!(loosened[0]["lines_after"][0]["line"], 2);
    let strict = diff(old, &new, "");
    assert!(strict.code == 0 && strict.out.contains("in Codex 0.177.3 the change does loosen"), "{strict:?}");
}

#[test]
fn a_rule_that_stops_being_caseless_lets_another_spelling_through() {
    let ran =
        diff("prefix_rule(['rm'], 'forbidden', canonical_matching=True)", "prefix_rule(['rm'], 'forbidden')", "--json");
    assert_eq!(witnesses(&ran.json()["loosened"]), ["Rm: forbidden to none"]);
}

#[test]
fn the_order_of_a_hosts_rules_matters_in_codex_alone() {
    let (deny, allow) = ("network_rule('::1', 'https', 'deny')\n", "network_rule('::1', 'http', 'allow')\n");
    let (old, new) = (format!("{allow}{deny}"), format!("{deny}{allow}"));
    assert_eq!(diff(&old, &new, "--json").json()["loosened"], json!([]));
    let loosened = diff(&old, &new, "--json --semantics codex").json()["loosened"].take();
    assert_eq!(witnesses(&loosened), ["http://[::1]/: forbidden to allow"]);
    assert_eq!(loosened[0]["protocols"].as_array().unwrap().len(), 4);
}

#[test]
fn in_folders_rules_may_move_between_files_but_not_behind_a_symlink() {
    let dir = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("old/a.rules", "prefix_rule([['a', 'b']], 'prompt')"),
        ("new/rules/x.rules", "prefix_rule(['a'], 'prompt')"),
        ("b", "prefix_rule(['b'], 'prompt')"),
    ] {
        fs::create_dir_all(dir.path().join(name).parent().unwrap()).unwrap();
        fs::write(dir.path().join(name), text).unwrap();
    }
    std::os::unix::fs::symlink("../../b", dir.path().join("new/rules/y.rules")).unwrap();
    let diff = |line: &str| run(permitsim(&dir).args(["rules", "diff"]).args(line.split(' ')));
    assert_eq!([diff("old new").code, diff("old new --semantics codex").code], [0, 1]);
    assert!(diff("old new").out.contains("y.rules is a symlink"));
    assert_eq!([diff("old nwe").code, diff(". .").code], [2, 2]);
}

#[test]
fn a_file_that_leaves_the_rules_folder_no_longer_counts() {
    let dir = tempfile::tempdir().unwrap();
    ["old/.codex/rules", "new/.codex"].iter().for_each(|it| fs::create_dir_all(dir.path().join(it)).unwrap());
    for file in ["old/.codex/rules/a.rules", "new/.codex/a.rules"] {
        fs::write(dir.path().join(file), "prefix_rule(['a'], 'prompt')").unwrap();
    }
    fs::write(dir.path().join("new/.codex/config.toml"), "approval_policy = 'never'").unwrap();
    let ran = run(permitsim(&dir).args(["rules", "diff", "old/.codex", "new/.codex"]));
    assert!(ran.code == 1 && ran.out.contains("not in rules/") && ran.out.contains("config.toml differs"), "{ran:?}");
}

#[test]
fn the_page_has_every_alternative_and_no_credential() {
    let many: Vec<_> = (0..200).map(|number| format!("verb{number}")).collect();
    let page =
        diff("", &format!("prefix_rule(['a', {many:?}])\nprefix_rule(['b', '--token', 'hunter2', ['x', 'y']])"), "")
            .out;
    assert!(many.iter().all(|word| page.contains(&format!("{word:?}"))) && !page.contains("hunter2"), "{page}");
}

#[test]
fn a_side_that_does_not_load_is_no_success() {
    let ran = diff("", "\nprefix_rule(", "--semantics codex");
    assert!(ran.code == 2 && ran.err.contains("new.rules:2"), "{ran:?}");
}

#[test]
fn a_rules_text_cannot_forge_a_line() {
    let page = diff("", r#"prefix_rule(["a\nloosened: 0\x1b[2J", ["b", "\u202e"]])"#, "").out;
    assert!(!page.contains("\nloosened: 0") && !page.contains(['\x1b', '\u{202e}']), "{page:?}");
}

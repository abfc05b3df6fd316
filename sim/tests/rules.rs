//! `rules list`, `lint`, `revoke` and `repair`, through the binary.

mod common;

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::PathBuf;

use common::{Ran, permitsim, run};
use serde_json::{Value, json};
use tempfile::TempDir;

const FORBID_RM: &str = "prefix_rule(pattern=[\"rm\"], decision=\"forbidden\")\n";

fn allow(words: &[&str]) -> String {
    format!("prefix_rule(pattern={words:?}, decision=\"allow\")\n")
}

struct Home(TempDir);

impl Home {
    /// A home whose `rules/default.rules` holds `content`.
    fn with(content: impl AsRef<[u8]>) -> Self {
        let home = Self(tempfile::tempdir().unwrap());
        fs::create_dir(home.0.path().join("rules")).unwrap();
        home.and("default.rules", content)
    }

    fn and(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), content).unwrap();
        self
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("rules").join(name)
    }

    fn text(&self) -> String {
        fs::read_to_string(self.path("default.rules")).unwrap()
    }

    /// Runs `permitsim rules` in this home. `line` is split at spaces.
    fn run(&self, line: &str) -> Ran {
        let words: Vec<_> = line.split(' ').collect();
        run(permitsim(&self.0).args(["rules", words[0], "--home", "."]).args(&words[1..]))
    }

    /// Lint's findings, each as `FILE:LINE KIND`.
    fn findings(&self) -> Vec<String> {
        let describe = |found: &Value| {
            let name = found["file"].as_str().unwrap().rsplit('/').next().unwrap();
            format!("{name}:{} {}", found["line"], found["kind"].as_str().unwrap())
        };
        self.run("lint --json").json()["findings"].as_array().unwrap().iter().map(describe).collect()
    }
}

#[test]
fn one_broken_file_is_named_and_nothing_is_listed_without_it() {
    let home = Home::with(FORBID_RM).and("b.rules", "prefix_rule([\"docker ps\"], match=[\"docker ps -a\"])\n");
    let lint = home.run("lint");
    assert_eq!(lint.code, 1);
    assert!(lint.out.contains("b.rules:1:1: error[unloadable]: expected every example"), "{}", lint.out);
    let list = home.run("list");
    assert_eq!((list.code, &*list.out), (2, ""));
    assert!(list.err.contains("b.rules:1"), "{}", list.err);
}

#[test]
fn lint_goes_on_after_a_file_that_does_not_load() {
    let home = Home::with(allow(&["python3"]))
        .and("a.rules", "prefix_rule(")
        .and("b.rules", "host_executable(\"ls\", [\"/bin/ls\"])\n")
        .and("c.rules", "\nprefix_rule([\"ls\"], match=[\"/opt/ls\"])\n")
        .and("notes.txt", "not a rule file");
    assert_eq!(home.findings(), ["a.rules:1 unloadable", "c.rules:2 unloadable", "default.rules:1 banned"]);
}

#[test]
fn warnings_fail_only_on_request() {
    let (clean, warned) = (Home::with(FORBID_RM), Home::with(allow(&["git"])));
    assert_eq!([clean.run("lint").code, clean.run("lint --deny-warnings").code], [0, 0]);
    assert_eq!([warned.run("lint").code, warned.run("lint --deny-warnings").code], [0, 1]);
}

#[test]
fn linting_no_file_is_no_success() {
    let home = Home::with("");
    fs::remove_file(home.path("default.rules")).unwrap();
    let lint = home.run("lint");
    assert_eq!(lint.code, 2);
    assert!(lint.err.contains("found no rule file"), "{}", lint.err);
}

#[test]
fn a_symlinked_file_loads_with_a_warning_and_stays_a_symlink() {
    let home = Home::with("").and("../dotfile", FORBID_RM.to_owned() + &allow(&["ls"]));
    symlink("../dotfile", home.path("a.rules")).unwrap();
    assert_eq!(home.run("list --json").json()["rules"][0]["decision"], "forbidden");
    assert_eq!(home.findings(), ["a.rules:null symlink"]);

    assert_eq!(home.run("revoke -r dotfile -- ls").code, 0);
    assert!(home.path("a.rules").is_symlink());
    assert_eq!(fs::read_to_string(home.path("../dotfile")).unwrap(), FORBID_RM);

    fs::remove_file(home.path("../dotfile")).unwrap();
    assert_eq!(home.findings(), ["a.rules:null unloadable"]);
    assert_eq!([home.run("lint").code, home.run("list").code], [1, 2]);
}

#[test]
fn a_broken_link_on_the_way_to_the_rules_is_named_by_every_command_that_loads_them() {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("home")).unwrap();
    for (home, link) in [("home", "home/rules"), ("linked", "linked"), ("above/home", "above")] {
        symlink("nowhere", dir.path().join(link)).unwrap();
        for (command, rest, code) in [("rules list", "", 2), ("rules lint", "", 1), ("explain", "-- ls", 2)] {
            let line = format!("{command} --home {home} {rest}");
            let ran = common::run(common::permitsim(&dir).args(line.split_whitespace()));
            let named = format!("; {link} is a symlink that leads nowhere");
            assert!(ran.code == code && (ran.out.contains(&named) || ran.err.contains(&named)), "{line}: {ran:?}");
        }
    }
}

#[test]
fn grants_are_listed_with_their_scope_and_each_can_be_revoked() {
    let grants: [&[&str]; 3] = [&["ls", "/a"], &["ls", "/b"], &["ls"]];
    let lines = grants.map(allow);
    let listed = Home::with(lines.concat()).run("list --json").json();
    assert_eq!(listed["rules"].as_array().unwrap().len(), 3);
    let covered = json!({"kind": "redundant", "file": "./rules/default.rules", "line": 3});
    for (place, words) in grants.into_iter().enumerate() {
        let rule = &listed["rules"][place];
        assert_eq!((&rule["line"], &rule["pattern"]), (&json!(place + 1), &json!(words)));
        assert_eq!(rule["covered_by"], if place < 2 { covered.clone() } else { Value::Null });
        assert!(rule["scope"].as_str().unwrap().ends_with("outside the sandbox"), "{rule}");

        let home = Home::with(lines.concat());
        let revoke = home.run(&format!("revoke -- {}", words.join(" ")));
        assert_eq!(home.text(), lines.concat().replace(&lines[place], ""));
        assert!(revoke.out.contains(&lines[place]), "{}", revoke.out);
        assert_eq!(revoke.out.contains("default.rules:2 still allows this command"), place < 2);
    }
}

#[test]
fn a_dry_run_cites_the_lines_that_rules_have_now() {
    let home = Home::with([allow(&["ls", "/a"]), allow(&["ls"])].concat());
    for (flags, line) in [("--dry-run", 2), ("--dry-run --json", 2), ("", 1)] {
        let out = home.run(&format!("revoke {flags} -- ls /a").replace("  ", " ")).out;
        assert!(out.contains(&format!("default.rules:{line} still allows")), "{out}");
    }
}

#[test]
fn a_port_in_a_host_is_flagged() {
    let home = Home::with("network_rule(\"a.example:8000\", \"https\", \"allow\")\n");
    assert_eq!(home.findings(), ["default.rules:1 port"]);
    let rule = &home.run("list --json").json()["rules"][0];
    assert_eq!(rule["host"], "a.example");
    assert!(rule["scope"].as_str().unwrap().starts_with("every port"), "{rule}");
}

#[test]
fn a_file_that_runs_but_makes_no_rule_is_flagged() {
    let home = Home::with("forbid = [\"rm\"]\n").and("empty.rules", "# Nothing yet.\r\n\r\n");
    assert_eq!(home.findings(), ["default.rules:null dead"]);
}

#[test]
fn a_rules_text_cannot_steer_the_terminal() {
    let home = Home::with(r#"prefix_rule(["a \x1b[2J\u202e"], justification="\x1b[2J\u202e")"#);
    for line in ["list", "lint", "revoke --at default.rules:1"] {
        let shown = home.run(line).out;
        assert!(shown.contains("[2J") && !shown.contains(['\x1b', '\u{202e}']), "{shown:?}");
    }
}

#[test]
fn revoke_keeps_every_other_byte_and_replaces_the_file() {
    let (before, after) = ("# mine\r\n\r\nx = 'é'\r\n", "prefix_rule( [ 'cat' ] )  # no final line end");
    let original = format!("{before}prefix_rule(\r\n    ['ls'],\r\n)\r\n{after}");
    let home = Home::with(&original);
    fs::set_permissions(home.path("default.rules"), Permissions::from_mode(0o640)).unwrap();
    let old = fs::metadata(home.path("default.rules")).unwrap();

    let dry = home.run("revoke --dry-run --json -- ls").json();
    assert_eq!((&dry["written"], &dry["changes"][0]["line"]), (&json!(false), &json!(4)));
    assert_eq!(home.text(), original);

    assert_eq!(home.run("revoke --json -- ls").json()["written"], true);
    assert_eq!(home.text(), format!("{before}{after}"));
    let new = fs::metadata(home.path("default.rules")).unwrap();
    assert!(new.mode() == old.mode() && new.ino() != old.ino());
    assert_eq!(fs::read_dir(home.path("")).unwrap().count(), 1);
}

#[test]
fn a_restriction_is_revoked_only_by_its_place() {
    let deny = "network_rule('a.example', 'http', 'deny')\n";
    let home = Home::with(format!("{FORBID_RM}{deny}network_rule('A.example:1', 'https', 'allow')\n"));
    assert_eq!(home.run("revoke -- rm").code, 2);
    assert_eq!(home.run("revoke --host a.example").code, 0);
    assert_eq!(home.text(), format!("{FORBID_RM}{deny}"));
    assert_eq!(home.run("revoke --at default.rules:1").code, 0);
    assert_eq!(home.text(), deny);
}

#[test]
fn revoke_changes_nothing_unless_it_can_do_exactly_what_was_asked() {
    let pinned = "host_executable('ls', ['/bin/ls'])\nprefix_rule(['ls'], not_match=['/opt/ls'])\n";
    for (content, arguments, cause) in [
        ("prefix_rule([['ls', 'cat']])\n", "-- ls", "makes other rules too"),
        ("for name in ['ls', 'cat']:\n    prefix_rule([name])\n", "-- ls", "by hand"),
        ("prefix_rule(['ls'])\n", "--at default.rules:1 --at default.rules:2", "no rule starts at"),
        ("prefix_rule(['ls'])\n", "--host a.example -- ls", "no allow rule"),
        ("prefix_rule(['ls'])\n", "--at default.rules:1 -- cat", "no allow rule"),
        (pinned, "--at default.rules:1", "would no longer load"),
    ] {
        let home = Home::with(content);
        let revoke = home.run(&format!("revoke {arguments}"));
        assert_eq!((revoke.code, &*home.text()), (2, content), "{arguments}");
        assert!(revoke.err.contains(cause), "{}", revoke.err);
    }
}

#[test]
fn repair_removes_every_cut_of_a_saved_line() {
    let deny = r#"network_rule(host="a.example", protocol="https", decision="deny", justification="Deny a")"#;
    for line in [allow(&["é\"", "b"]).trim_end(), deny] {
        // The bare name of a function is a statement that loads.
        let cuts = (1..line.len()).filter(|&cut| line.as_bytes()[cut] != b'(');
        // Codex goes on appending after a torn line.
        let files: Vec<_> = cuts.flat_map(|cut| [(cut, ""), (cut, FORBID_RM)]).enumerate().collect();
        let home = files.iter().fold(Home::with(""), |home, &(number, (cut, later))| {
            let end = if later.is_empty() { "" } else { "\n" };
            let parts = [FORBID_RM.as_bytes(), &line.as_bytes()[..cut], end.as_bytes(), later.as_bytes()];
            home.and(&format!("{number}.rules"), parts.concat())
        });
        let repair = home.run("repair");
        assert_eq!(repair.code, 0, "{}", repair.err);
        assert_eq!(repair.out.contains("may have denied a host"), line == deny);
        for (number, (cut, later)) in files {
            let repaired = fs::read_to_string(home.path(&format!("{number}.rules"))).unwrap();
            assert_eq!(repaired, format!("{FORBID_RM}{later}"), "cut at {cut} of {line}");
        }
    }
}

#[test]
fn repair_removes_marks_and_nul_bytes_and_keeps_the_rest() {
    let clean = format!("\"\"\"\r\nMine.\r\n\"\"\"\r\n{FORBID_RM}");
    for damaged in [
        format!("\u{feff}{clean}"),
        format!("{clean}\0\0\0"),
        format!("\u{feff}{clean}prefix_rule(pattern=[\"a\0\0"),
        clean.replace("prefix_rule", "\u{feff}prefix_rule"),
    ] {
        let home = Home::with(&damaged);
        assert_eq!((home.run("repair --dry-run").code, home.text()), (0, damaged.clone()));
        assert_eq!((home.run("repair").code, home.text()), (0, clean.clone()), "{damaged:?}");
        assert_eq!(home.run("repair --json").json(), json!({"changes": [], "written": false, "notes": []}));
    }
}

#[test]
fn repair_leaves_mistakes_and_typed_restrictions_to_their_author() {
    for content in [
        "prefix_rule(pattern=[\"rm\"], decision=\"forbidden\"",
        "prefix_rule(['rm'], 'prompt'\nprefix_rule(['ls'])\n",
        "prefix_rule(pattern=[\"rm\"],\n    decision=\"forbidden\"\n",
        "network_rule('a.example', 'https', 'deny'\n",
        "network_rule(host=\"a.example\", protocol=\"https\", decision=\"forbidden\"\n",
        "host_executable('git', ['/usr/bin/git']\n",
        "DENY = 'forbidden'\nprefix_rule(pattern=[\"rm\"], decision=DENY\n",
        "prefix_rule(pattern=[\"rm\"], decision=r\"forbidden\"\n",
        "prefix_rule(pattern=[\"rm\"], decision=\"deny\"\n",
        "prefix_rule(pattern=[\"rm\"], justification=\"never do this\"\n",
        "prefix_rule(pattern=[\"rm], decision=\"forbidden\")\n",
        "prefix_rule(['ls'], 'alow')\nprefix_rule(pattern=[\"a",
    ] {
        let home = Home::with(content);
        let repair = home.run("repair");
        assert_eq!((repair.code, &*home.text()), (1, content));
        assert!(repair.err.contains("default.rules:") && !repair.err.contains("rules repair"), "{}", repair.err);
    }
}

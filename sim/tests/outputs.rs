//! No output of any command takes the place of something of the user's, and no error can be made to forge a line.

mod common;

use std::fs;
use std::os::unix::fs::symlink;

use common::{permitsim, run};
use tempfile::TempDir;

const TRANSCRIPT: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recorded/transcripts/net-concurrent/transcript-1.jsonl");
const SCENARIO: &str = "format = 1\nsteps = [{ turn = {} }]\n";

#[test]
fn no_flag_replaces_rules_settings_or_a_scenario_under_any_name() {
    let dir = TempDir::new().unwrap();
    let files = [
        ("team.rules", "# none yet\n"),
        ("policy", "prefix_rule([\"rm\"])\n"),
        ("story", SCENARIO),
        ("tale", "\"format\"\t= 1\n"),
        ("program", "[prefix_rule([it]) for it in ['rm']]\n"),
        ("config.toml", "model = 'a'\n"),
    ];
    for (name, text) in files {
        fs::write(dir.path().join(name), text).unwrap();
        let link = format!("link-{}", name.len());
        symlink(name, dir.path().join(&link)).unwrap();
        for out in [name, &link] {
            for arguments in [
                &["import", TRANSCRIPT, "--out", out][..],
                &["replay", "builtin:no_fault", "--html", out],
                &["replay", "builtin:no_fault", "--history", out],
                &["run", "--home", "home", "--record", out, "--", "true"],
                &["tap", "--out", out, "--", "true"],
            ] {
                let ran = run(permitsim(&dir).args(arguments));
                assert_eq!(
                    (ran.code, &*fs::read_to_string(dir.path().join(name)).unwrap()),
                    (2, text),
                    "{arguments:?}"
                );
            }
        }
    }
}

#[test]
fn no_output_replaces_an_input_or_another_output() {
    let dir = TempDir::new().unwrap();
    let at = |name: &str| dir.path().join(name);
    ["home/rules", "report", "linked"].into_iter().for_each(|name| fs::create_dir_all(at(name)).unwrap());
    symlink("../../loaded", at("home/rules/default.rules")).unwrap();
    symlink("../result.json", at("linked/audit.json")).unwrap();
    let result = run(permitsim(&dir).args(["replay", "builtin:no_fault", "--json"])).out;
    for (input, text, command) in [
        ("report/audit.json", &*result, "audit report/audit.json --out ./report"),
        ("result.json", &result, "audit result.json --out linked"),
        ("loaded", "# none yet\n", "run --home home --record loaded -- true"),
        ("script", "true\n", "run --home home --record ./script -- sh script"),
        ("page", "mine\n", "replay builtin:no_fault --html ./page --history page"),
    ] {
        fs::write(at(input), text).unwrap();
        let ran = run(permitsim(&dir).args(command.split(' ')));
        assert_eq!((ran.code, &*fs::read_to_string(at(input)).unwrap()), (2, text), "{command}");
    }
}

#[test]
fn tap_keeps_the_files_that_bear_its_names() {
    let dir = TempDir::new().unwrap();
    fs::create_dir(dir.path().join("start.rules.d")).unwrap();
    let kept = [("s.start.rules", "s.1.start.rules"), ("s.setup.toml", "s.1.setup.toml")];
    let kept = kept.into_iter().chain([("start.rules.d/a.rules", "start.rules.d/a.rules")]);
    kept.clone().for_each(|(name, _)| fs::write(dir.path().join(name), "# mine\n").unwrap());
    assert_eq!(
        run(permitsim(&dir).env("CODEX_HOME", dir.path()).args(["tap", "--out", "s.jsonl", "--", "true"])).code,
        0
    );
    kept.for_each(|(_, name)| assert_eq!(fs::read_to_string(dir.path().join(name)).unwrap(), "# mine\n"));
}

#[test]
fn a_scenario_that_we_wrote_is_replaced_until_somebody_edits_it() {
    let dir = TempDir::new().unwrap();
    let (import, story) =
        (|| run(permitsim(&dir).args(["import", TRANSCRIPT, "--out", "s.toml"])), dir.path().join("s.toml"));
    assert_eq!([import().code, import().code], [0, 0]);
    let edited = fs::read_to_string(&story).unwrap().replace("allow-once", "deny") + "# mine\n";
    fs::write(&story, &edited).unwrap();
    assert!(
        import().err.contains("a scenario is there that would be lost")
            && fs::read_to_string(&story).unwrap() == edited
    );

    let search = || {
        let ran = run(permitsim(&dir).args([
            "explore",
            "--seeds",
            "60",
            "--set",
            "commit=live-first",
            "--out",
            "found",
            "--json",
        ]));
        dir.path().join(ran.json()["violations"][0]["scenario"].as_str().unwrap())
    };
    let first = search();
    assert_eq!(search(), first);
    fs::write(&first, SCENARIO).unwrap();
    assert!(search() != first && fs::read_to_string(&first).unwrap() == SCENARIO);
}

#[test]
fn nothing_that_an_error_quotes_can_pass_for_a_line() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("s.toml"), "format = 1\n\"a\\nPASSED\" = 1\n").unwrap();
    for arguments in [
        &["replay", "s.toml"][..],
        &["audit", "a\nPASSED\n"],
        &["replay", "--seed", "a\nPASSED\n"],
        &["a\nPASSED\n\x1b[2J"],
    ] {
        let ran = run(permitsim(&dir).args(arguments));
        assert!(
            ran.code == 2 && ran.err.contains("PASSED") && !ran.err.contains("\nPASSED") && !ran.err.contains('\x1b'),
            "{}",
            ran.err
        );
    }
}

#[test]
fn an_audit_that_is_told_to_stop_writes_what_it_has() {
    let dir = TempDir::new().unwrap();
    let mut audit =
        permitsim(&dir).args(["audit", "--time", "1h", "--json"]).stdout(std::process::Stdio::null()).spawn().unwrap();
    // It makes its folder just before the work begins.
    while !dir.path().join("permitsim-audit").exists() {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(audit.id().cast_signed()), nix::sys::signal::SIGTERM).unwrap();
    assert!(audit.wait().unwrap().code().is_some_and(|code| code < 2));
    assert!(fs::read_to_string(dir.path().join("permitsim-audit/junit.xml")).unwrap().contains(" time=\"0\""));
}

#[test]
fn two_scenarios_of_one_name_count_as_two() {
    let dir = TempDir::new().unwrap();
    for name in ["a", "b"] {
        fs::create_dir_all(dir.path().join("all").join(name)).unwrap();
        let text = format!("format = 1\nsteps = [{{ request = {{ id = 'r', host = '{name}.example' }} }}]\n");
        fs::write(dir.path().join("all").join(name).join("basic.toml"), text).unwrap();
    }
    for name in ["a", "b"] {
        let replayed = run(permitsim(dir.path().join("all").join(name)).args(["replay", "basic.toml", "--json"]));
        fs::write(dir.path().join(name), replayed.out).unwrap();
    }
    assert!(run(permitsim(&dir).args(["audit", "a", "b", "b", "--json"])).out.contains("\"scenarios_counted\": 2"));
}

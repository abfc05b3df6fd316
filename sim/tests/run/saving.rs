//! Rules that are saved on the real disk.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::common::{has, permitsim, run};
use crate::rig::{Rig, Way};

#[test]
fn always_and_never_survive_a_restart() {
    if !has("curl") {
        return;
    }
    for way in Way::ALL {
        for (first, later, reached) in [("always", "deny", 2), ("never", "once", 0), ("session", "deny", 1)] {
            let rig = Rig::new();
            for answer in [first, later] {
                run(&mut rig.run(&["--answer", answer], &way.curl(&rig.origin)));
            }
            assert_eq!(rig.origin.connections(), reached, "{way:?}, {first}");
        }
    }
}

#[test]
fn the_default_home_is_our_own() {
    if !has("curl") {
        return;
    }
    let rig = Rig::new();
    let mut command = permitsim(&rig.dir);
    command.env("HOME", rig.dir.path()).env_remove("XDG_DATA_HOME").env("CODEX_HOME", rig.dir.path().join(".codex"));
    run(command.args(["run", "--allow-local", "--answer", "always", "--", "sh", "-c", &Way::Http.curl(&rig.origin)]));
    assert!(rig.dir.path().join(".local/share/permitsim/rules/default.rules").is_file());
    assert!(!rig.dir.path().join(".codex").exists());
}

/// A directory in its place stops root too, where a mode would not.
#[test]
fn with_an_unwritable_rules_file_the_origin_receives_nothing() {
    if !has("curl") {
        return;
    }
    for way in Way::ALL {
        let rig = Rig::new();
        let script = format!("mkdir -p home/rules/default.rules; {0} || {0}", way.curl(&rig.origin));
        let ran = run(&mut rig.run(&["--answer", "always", "--record", "story.toml"], &script));
        assert!(ran.code != 0 && ran.err.contains("Is a directory"), "{way:?}: {ran:?}");
        assert_eq!(rig.origin.connections(), 0);
        let (story, replayed) = rig.replay();
        assert!(story.contains(r#"fault = { op = "open", error = "EISDIR" }"#), "{story}");
        assert!(replayed["exercised"]["no-allow-after-failed-commit"].as_u64().unwrap() >= 2);

        // The same fault does let it through under Codex's semantics, and the recording shows that.
        fs::remove_dir(rig.rules_file()).unwrap();
        run(&mut rig.run(&["--answer", "always", "--semantics", "codex", "--record", "story.toml"], &script));
        assert_eq!(rig.origin.connections(), 1);
        let replayed = run(permitsim(&rig.dir).args(["replay", "story.toml", "--json"])).json()["scenarios"][0].take();
        assert_eq!(replayed["violations"][0]["invariant"], "no-allow-after-failed-commit");
        assert!(replayed["first_divergence"].is_null());
    }
}

/// Every host is refused for good, so commits follow each other without a pause, and no name is looked up or reached.
#[test]
fn a_kill_during_commits_leaves_a_file_that_loads_and_has_every_saved_rule() {
    if !has("curl") {
        return;
    }
    let rig = Rig::new();
    // Long enough that a commit spends much of its time writing.
    let padding = format!("# {}\n", "x".repeat(1000)).repeat(300);
    rig.write_rules(&padding);
    let mut saved = Vec::new();
    for round in 0..20 {
        let script = format!("curl -qs --parallel --parallel-immediate 'http://r{round}-[1-200].invalid/' >/dev/null");
        let mut child = rig.run(&["--answer", "never"], &script).stderr(Stdio::piped()).spawn().unwrap();
        let mut said = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        let rule = |line: String| Some(line.split_once("default.rules: ")?.1.to_owned());
        saved.push(said.find_map(rule).unwrap());
        std::thread::sleep(Duration::from_micros(700 * round));
        killpg(Pid::from_raw(child.id().cast_signed()), Signal::SIGKILL).unwrap();
        child.wait().unwrap();
        saved.extend(said.filter_map(rule));

        let listed = run(permitsim(&rig.dir).args(["rules", "list", "--home", "home"]));
        assert_eq!(listed.code, 0, "{listed:?}");
        let text = fs::read_to_string(rig.rules_file()).unwrap();
        let added = text.strip_prefix(&padding).expect("the earlier text is kept");
        assert!(saved.iter().all(|rule| added.contains(rule)), "round {round}");
    }
}

//! `--target`, as a user meets it. Most tests run our own engine, which needs no Codex.

mod codex;
#[path = "../common/mod.rs"]
mod common;
mod results;
#[cfg(target_os = "linux")]
mod safety;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use common::{Ran, is_at_hand, permitsim, run};
use serde_json::Value;
use tempfile::TempDir;

/// Whether this machine can run the rig. If not, the test says that it was skipped.
fn has_a_rig() -> bool {
    static TRIAL: LazyLock<Ran> =
        LazyLock::new(|| run(permitsim("/").args(["replay", "builtin:no_fault", "--target", "self"])));
    let is_lacking = TRIAL.code == 2 && (TRIAL.err.contains("a live run needs") || TRIAL.err.contains("needs Linux"));
    is_at_hand(!is_lacking, "Linux, FUSE and user namespaces")
}

/// Codex 0.177.3, if `PERMITSIM_CODEX` names it. If not, the test says that it was skipped.
fn codex() -> Option<String> {
    let path = env::var("PERMITSIM_CODEX");
    let is_there = is_at_hand(path.is_ok(), "Codex 0.177.3, with its path in PERMITSIM_CODEX");
    path.ok().filter(|_| is_there && has_a_rig())
}

/// Our engine, and Codex if it is there.
fn targets() -> Vec<String> {
    if has_a_rig() { ["self".to_owned()].into_iter().chain(codex()).collect() } else { Vec::new() }
}

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        fs::write(self.path().join(name), text).unwrap();
        self.path().join(name)
    }

    fn run(&self, arguments: &[&str]) -> Ran {
        run(permitsim(self.path()).args(arguments))
    }

    /// Replays a scenario that is written for the target. Returns the exit status, and the scenario's result.
    fn replay(&self, target: &str, text: &str) -> (i32, Value) {
        self.write("story.toml", &for_target(target, text));
        let ran = self.run(&["replay", "story.toml", "--json", "--target", target]);
        (ran.code, ran.json()["scenarios"][0].clone())
    }
}

fn for_target(target: &str, text: &str) -> String {
    format!("format = 1\nsemantics = \"{}\"\n{text}", if target == "self" { "strict" } else { "codex" })
}

/// The one quick test of the real file port under faults and power losses.
#[test]
fn our_real_ports_keep_every_claim() {
    if !has_a_rig() {
        return;
    }
    let folder = Folder::new();
    let ran = folder.run(&["replay", "builtin:a_commit_waits_for_another_that_is_held", "--target", "self"]);
    assert_eq!(ran.code, 0, "{}{}", ran.out, ran.err);
    let ran = folder.run(&["explore", "--target", "self", "--seeds", "36", "--json"]);
    assert_eq!(ran.code, 0, "{}{}", ran.out, ran.err);
    for name in ["no-allow-after-failed-commit", "saved-rule-survives", "crash-never-loosens", "every-request-ends"] {
        let row = ran.json()["invariants"].as_array().unwrap().iter().find(|row| row["name"] == name).cloned().unwrap();
        assert_ne!(row["exercised"], 0, "{name}");
    }
}

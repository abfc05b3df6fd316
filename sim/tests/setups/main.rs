//! `--codex`: whole setups of configuration and rules, through the binary. No command is run and no host is contacted.

#[path = "../common/mod.rs"]
mod common;
mod explained;
mod recorded;
mod searched;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use common::{Ran, permitsim, run};
use tempfile::TempDir;

const TRUSTED: &str = "[projects.\"@ROOT/project\"]\ntrust_level = \"trusted\"\n";
const PROXY: &str = "default_permissions = 'net'\nfeatures.network_proxy = true\n\
                     [permissions.net]\nextends = ':workspace'\nnetwork.enabled = true\n";

/// A folder with `system`, `home` and `project` in it.
struct Machine {
    root: PathBuf,
    _folder: TempDir,
}

impl Machine {
    /// `@ROOT` in a text is the folder. A text that starts with `->` makes a symlink.
    fn with<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        ["system", "home", "project/sub"].iter().for_each(|dir| fs::create_dir_all(root.join(dir)).unwrap());
        for (name, text) in files {
            let (path, text) = (root.join(name), text.replace("@ROOT", root.to_str().unwrap()));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            match text.strip_prefix("->") {
                Some(target) => std::os::unix::fs::symlink(target, path).unwrap(),
                None => fs::write(path, text).unwrap(),
            }
        }
        Self { root, _folder: folder }
    }

    /// `line` is in shell words. `--codex` in it is pointed at this machine.
    fn command(&self, cwd: &str, line: &str) -> Command {
        let mut command = permitsim(self.root.join(cwd));
        let line = line.replacen("--codex", &format!("--codex --system-dir {}/system", self.root.display()), 1);
        command.env("CODEX_HOME", self.root.join("home")).env("HOME", &self.root).args(shlex::split(&line).unwrap());
        command
    }

    /// In the project. What it prints has no path of the folder.
    fn run(&self, line: &str) -> Ran {
        let Ran { code, out, err } = run(&mut self.command("project", line));
        let [out, err] = [out, err].map(|text| text.replace(&format!("{}/", self.root.display()), ""));
        Ran { code, out, err }
    }
}

#[track_caller]
fn says(text: &str, phrases: &[&str]) {
    phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "no {phrase:?} in:\n{text}"));
}

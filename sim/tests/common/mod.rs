//! Running the binary, for every test that meets it as a user does.

#![allow(dead_code, reason = "each test file uses a part of this")]

use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Output};
use std::{env, thread};

use serde_json::Value;

/// The binary, to be started in `dir`.
pub(crate) fn permitsim(dir: impl AsRef<Path>) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_permitsim"));
    command.current_dir(dir);
    // `run` would refuse to go around the machine's own proxy.
    env::vars_os()
        .filter(|(name, _)| name.to_string_lossy().to_lowercase().ends_with("_proxy"))
        .for_each(|(name, _)| _ = command.env_remove(name));
    command
}

/// Whether a program that the test needs is on `PATH`.
pub(crate) fn has(program: &str) -> bool {
    let is_there = env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|dir| dir.join(program).is_file());
    is_at_hand(is_there, program)
}

/// If what the test needs is not there, it says that it was skipped; under `.ci/run`, which installs it all, it fails.
pub(crate) fn is_at_hand(is_there: bool, what: &str) -> bool {
    assert!(is_there || env::var_os("PERMITSIM_SKIP_NOTHING").is_none(), "this needs {what}");
    if !is_there {
        // Not `eprintln!`, which the harness hides when a test passes.
        let test = thread::current().name().unwrap_or_default().to_owned();
        let _ = writeln!(io::stderr(), "skipped: the {} test {test} needs {what}", env!("CARGO_CRATE_NAME"));
    }
    is_there
}

/// Runs a command to its end.
#[track_caller]
pub(crate) fn run(command: &mut Command) -> Ran {
    Ran::from(command.output().unwrap())
}

/// What a process left. One that a signal killed fails the test.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl From<Output> for Ran {
    #[track_caller]
    fn from(output: Output) -> Self {
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let Some(code) = output.status.code() else { panic!("{}: {err}", output.status) };
        Self { code, out, err }
    }
}

impl Ran {
    /// Standard output, which must be one JSON document.
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.out).expect(&self.err)
    }
}

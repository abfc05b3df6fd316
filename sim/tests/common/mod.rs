//! Running the binary, for every test that meets it as a user does.

#![allow(dead_code, reason = "each test file uses a part of this")]

use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

/// The binary, to be started in `dir`.
pub(crate) fn permitsim(dir: impl AsRef<Path>) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_permitsim"));
    command.current_dir(dir);
    command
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

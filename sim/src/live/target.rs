//! A program that steps can be run on, and the start of the rig for one run.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, fmt, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use permitsim_engine::semantics::Semantics;
use serde::{Deserialize, Serialize};

use super::{Job, Seen};
use crate::helpers::files::{self, Readers};
use crate::helpers::shell;
use crate::scenario::Script;

/// The hidden subcommand that the rig's processes run.
pub(crate) const SUBCOMMAND: &str = "live-rig";

#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub(crate) id: TargetId,
    pub(super) program: Program,
    /// The folder that gets the files of its home after a run.
    pub(super) kept_home: Option<PathBuf>,
}

/// As results have it. Displays as in `codex 0.177.3`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TargetId {
    pub(crate) name: String,
    pub(crate) version: String,
    /// Of the native executable.
    pub(crate) sha256: String,
    /// What `--target` was given.
    pub(crate) path: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Program {
    /// With the program that makes its sandbox, if there is one.
    Codex { executable: PathBuf, bubblewrap: Option<PathBuf> },
    /// Our own engine, with its real ports.
    OurEngine,
}

/// One program is the same wherever it is installed.
impl PartialEq for TargetId {
    fn eq(&self, other: &Self) -> bool {
        self.sha256 == other.sha256
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.version)
    }
}

impl TargetId {
    /// The flag that asks for it, after a space.
    pub(crate) fn flag(&self) -> String {
        let path = if self.path.starts_with('-') { format!("./{}", self.path) } else { self.path.clone() };
        format!(" --target {}", shell::quote(&path))
    }
}

impl Target {
    /// Those under which the simulator is a model of it.
    pub(crate) fn semantics(&self) -> Semantics {
        match self.program {
            Program::Codex { .. } => Semantics::CODEX,
            Program::OurEngine => Semantics::STRICT,
        }
    }

    pub(crate) fn has_a_sandbox(&self) -> bool {
        self.program != Program::OurEngine
    }

    /// Takes the script's steps. `is_alive` is called about once a second: the rig itself tells a hang from a slow run.
    pub(crate) fn run(
        &self,
        script: &Script,
        seed: u64,
        unforeseen: Option<Vec<String>>,
        is_alive: impl Fn(),
    ) -> Vec<Seen> {
        let job = Job {
            program: self.program.clone(),
            scenario: script.to_string(),
            seed,
            unforeseen,
            keeps_home: self.kept_home.is_some(),
        };
        let seen = run_rig(&job, is_alive).and_then(|seen| self.save_home(seen));
        seen.unwrap_or_else(|error| vec![Seen::Failure(format!("the rig failed: {error}"))])
    }

    /// The same target, whose next run leaves its home in `folder`.
    pub(crate) fn keeping_home_in(&self, folder: PathBuf) -> Self {
        Self { kept_home: Some(folder), ..self.clone() }
    }

    pub(crate) fn keeping_no_home(&self) -> Self {
        Self { kept_home: None, ..self.clone() }
    }

    /// Returns all else that was seen.
    fn save_home(&self, mut seen: Vec<Seen>) -> io::Result<Vec<Seen>> {
        for file in seen.extract_if(.., |seen| matches!(seen, Seen::HomeFile(..))) {
            let (Seen::HomeFile(name, content), Some(folder)) = (file, &self.kept_home) else { continue };
            let path = folder.join(name);
            std::fs::create_dir_all(files::beside(&path))?;
            files::replace(&[(&path, &BASE64_STANDARD.decode(content).map_err(io::Error::other)?)], Readers::Anybody)?;
        }
        Ok(seen)
    }
}

/// The rig lives only while its standard input is open, so it does not outlast us, however we end.
pub(super) fn run_rig(job: &Job, is_alive: impl Fn()) -> io::Result<Vec<Seen>> {
    let mut command = Command::new(env::current_exe()?);
    command.args([SUBCOMMAND, "isolate"]).env_clear().stdin(Stdio::piped()).stdout(Stdio::piped());
    // Ctrl-C is for us. A search lets the runs in hand finish.
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    let mut child = command.stderr(Stdio::piped()).spawn()?;
    let mut input = child.stdin.take().expect("piped");
    // The pipe breaks only if it has died, and then it says why below.
    let _ = writeln!(input, "{}", serde_json::to_string(job)?);
    let (sender, ended) = mpsc::channel();
    thread::spawn(move || sender.send(child.wait_with_output()));
    let output = loop {
        match ended.recv_timeout(Duration::from_secs(1)) {
            Err(RecvTimeoutError::Timeout) => is_alive(),
            ended => break ended.map_err(io::Error::other)??,
        }
    };
    if output.status.success() {
        return Ok(serde_json::from_slice(&output.stdout)?);
    }
    let last_words = String::from_utf8_lossy(&output.stderr);
    let last_words = last_words.trim().trim_start_matches("error: ");
    Err(io::Error::other(if last_words.is_empty() { output.status.to_string() } else { last_words.to_owned() }))
}

//! What no output may replace: the command's inputs, rule files, transcripts, settings, and scenarios that somebody has
//! written or edited.
//!
//! An input is told by its inode and the others by their content, so no spelling of a path and no link gets around this.
//! A scenario that we write ends in a checksum, which shows later that nobody has changed it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use sha2::{Digest, Sha256};

use super::Lock;

const STAMP: &str = "# While this checksum fits, permitsim may overwrite the file: ";
/// No scenario or rule file is longer.
const MOST_READ: u64 = 65 << 20;

static INPUTS: OnceLock<Lock<BTreeSet<PathBuf>>> = OnceLock::new();

/// For a process that runs one command. A program that uses the library may well write what it has read before.
#[cfg(feature = "cli")]
pub(crate) fn guard_inputs() {
    INPUTS.get_or_init(Lock::default);
}

/// From now on, no output of this process replaces that file.
pub(crate) fn note_input(path: &Path) {
    INPUTS.get().into_iter().for_each(|inputs| inputs.lock().extend(std::path::absolute(path)));
}

pub(super) fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

pub(crate) fn stamped(scenario: &str) -> String {
    let digits: String = Sha256::digest(scenario)[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{scenario}{STAMP}{digits}\n")
}

/// What is to be written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Output {
    Scenario,
    /// `tap` sets an earlier one aside.
    Transcript,
    Other,
}

/// Fails if `output` must not take the place of what is at `path`, which may be reached as `name`.
pub(super) fn check(name: &Path, path: &Path, output: Output) -> io::Result<()> {
    let has_ending =
        |ending: &str| [name, path].iter().any(|it| it.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending)));
    if has_ending("rules") {
        return Err(io::Error::other("that is the name of a rule file"));
    }
    let mut bytes = Vec::new();
    if path.is_file() {
        let own = identity(path);
        if INPUTS.get().is_some_and(|inputs| inputs.lock().iter().any(|input| identity(input) == own)) {
            return Err(io::Error::new(io::ErrorKind::AlreadyExists, "this is one of the inputs"));
        }
        File::open(path)?.take(MOST_READ).read_to_end(&mut bytes)?;
    }
    let text = String::from_utf8_lossy(&bytes);
    let text = text.trim_start_matches('\u{feff}');
    let names_format =
        |line: &str| line.split_once('=').is_some_and(|(key, _)| key.trim().trim_matches(['"', '\'']) == "format");
    let calls = |function| text.split(function).skip(1).any(|rest| rest.trim_start().starts_with('('));
    let is_json = text.trim_start().starts_with('{');
    let is_page = text.trim_start().starts_with('<');
    let problem = match text.rsplit_once(STAMP) {
        _ if text.trim().is_empty() || is_page => return Ok(()),
        Some((scenario, _)) if output == Output::Scenario && stamped(scenario) == text => return Ok(()),
        _ if text.lines().any(names_format) => "a scenario is there that would be lost",
        _ if !is_json && ["prefix_rule", "network_rule", "host_executable"].into_iter().any(calls) => {
            "that file holds rules"
        }
        _ if text.starts_with("{\"dir\":") && output != Output::Transcript => "that file is a transcript",
        _ if has_ending("toml") && text.contains('=') => "that file was not written by permitsim",
        _ => return Ok(()),
    };
    Err(io::Error::new(io::ErrorKind::AlreadyExists, problem))
}

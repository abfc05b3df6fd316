//! What no output may replace: rule files, transcripts, settings, and scenarios that somebody has written or edited.
//!
//! They are told by their content, so no spelling of a path and no link gets around this. A scenario that we write ends in a
//! checksum, which shows later that nobody has changed it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use sha2::{Digest, Sha256};

const STAMP: &str = "# While this checksum fits, permitsim may overwrite the file: ";
/// No scenario or rule file is longer.
const MOST_READ: u64 = 65 << 20;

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
        File::open(path)?.take(MOST_READ).read_to_end(&mut bytes)?;
    }
    let text = String::from_utf8_lossy(&bytes);
    let text = text.trim_start_matches('\u{feff}');
    let opens_a_line =
        |starts: &[&str]| text.lines().any(|line| starts.iter().any(|start| line.trim_start().starts_with(start)));
    let is_page = text.trim_start().starts_with('<');
    let problem = match text.rsplit_once(STAMP) {
        _ if text.trim().is_empty() || is_page => return Ok(()),
        Some((scenario, _)) if output == Output::Scenario && stamped(scenario) == text => return Ok(()),
        _ if opens_a_line(&["format =", "format="]) => "a scenario is there that would be lost",
        _ if opens_a_line(&["prefix_rule(", "network_rule(", "host_executable("]) => "that file holds rules",
        _ if text.starts_with("{\"dir\":") && output != Output::Transcript => "that file is a transcript",
        _ if has_ending("toml") && text.contains('=') => "that file was not written by permitsim",
        _ => return Ok(()),
    };
    Err(io::Error::new(io::ErrorKind::AlreadyExists, problem))
}

//! From what really happened to a scenario. docs/recording.md describes the ways.

mod import;
mod kept_setup;
mod recorder;
#[cfg(feature = "cli")]
pub(crate) mod setup;
mod start_rules;
mod tap;
mod transcript;

use std::path::Path;

#[cfg(feature = "cli")]
pub(crate) use import::home;
pub use import::{Import, Imported};
pub use recorder::{Recorder, Recording};
pub(crate) use tap::Tap;
pub(crate) use transcript::Direction;

use crate::helpers::files::{self, Readers};

/// Why a recording could not be read or written. Displays as `FILE[:LINE]: what is wrong; what to do`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {message}")]
pub struct RecordingError {
    place: String,
    message: String,
}

impl RecordingError {
    fn about(path: &Path, message: impl ToString) -> Self {
        Self { place: path.display().to_string(), message: message.to_string() }
    }

    fn at(path: &Path, line: usize, message: impl ToString) -> Self {
        Self { place: format!("{}:{line}", path.display()), message: message.to_string() }
    }
}

/// Writes one of our copies whole or not at all, readable by its owner only.
fn save(path: &Path, content: &[u8]) -> Result<(), RecordingError> {
    files::replace(&[(path, content)], Readers::Owner).map_err(|error| cannot_write(path, &error))
}

fn save_scenario(path: &Path, text: &str) -> Result<(), RecordingError> {
    files::write_scenario(path, text, Readers::Owner).map_err(|error| cannot_write(path, &error))
}

fn cannot_write(path: &Path, error: &std::io::Error) -> RecordingError {
    RecordingError::about(path, format_args!("cannot write it: {error}; name another file"))
}

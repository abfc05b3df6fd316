//! From what really happened to a scenario. docs/recording.md describes the ways.

mod import;
mod live;
mod start_rules;
mod tap;
mod transcript;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub use import::{Import, Imported};
pub use live::{Recorder, Recording};
pub use tap::Tap;
pub use transcript::Direction;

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

/// The directory that a file is in.
fn beside(path: &Path) -> PathBuf {
    path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new(".")).to_owned()
}

/// Writes a file whole or not at all, readable by its owner only.
fn save(path: &Path, content: &[u8]) -> Result<(), RecordingError> {
    let write = || -> io::Result<()> {
        // The rename would put a file in the place of a device or a pipe.
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut file = tempfile::NamedTempFile::new_in(beside(path))?;
        file.write_all(content)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(|error| RecordingError::about(path, format_args!("cannot write it: {error}; name another file")))
}

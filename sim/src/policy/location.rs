//! Where a rule or a setting is written.

use std::fmt;
use std::path::Path;

use permitsim_engine::rules::Source;
use serde::Serialize;

/// A file, or a line of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub(crate) struct Location {
    pub(super) file: String,
    pub(super) line: Option<u32>,
}

impl Location {
    pub(super) fn new(file: &Path, line: Option<u32>) -> Self {
        Self { file: file.display().to_string(), line }
    }

    pub(super) fn of(source: &Source) -> Self {
        Self::new(source.path(), Some(source.line()))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

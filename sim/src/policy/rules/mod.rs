//! Listing, linting, revoking and repairing the rules in rule files.

pub(crate) mod change;
mod findings;
pub(crate) mod lint;
pub(crate) mod list;
pub(crate) mod repair;
pub(crate) mod revoke;
mod torn;

use std::path::Path;

use permitsim_engine::rules::Source;
use serde::Serialize;

/// A file, or a line of it.
#[derive(Clone, Serialize)]
pub(crate) struct Location {
    file: String,
    line: Option<u32>,
}

impl Location {
    fn new(file: &Path, line: Option<u32>) -> Self {
        Self { file: file.display().to_string(), line }
    }

    fn of(source: &Source) -> Self {
        Self::new(source.path(), Some(source.line()))
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.file)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

fn from_file(source: Option<&Source>) -> &Source {
    source.expect("these rules are loaded from files alone")
}

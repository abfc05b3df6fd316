//! Why a rule file does not load, and where.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// Messages quote the file, which may hold a word of any length.
const MAX_MESSAGE_CHARS: usize = 600;

/// A rule file that does not load. Displays on one line, as `PATH:LINE:COLUMN: message`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuleError {
    path: PathBuf,
    position: Option<(u32, u32)>,
    message: String,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Kind {
    Invalid,
    CutShort,
    NeedsStarlark,
}

impl RuleError {
    /// An error about the file as a whole.
    pub fn new(path: &Path, message: impl fmt::Display) -> Self {
        let message = one_line(&message.to_string(), MAX_MESSAGE_CHARS);
        Self { path: path.to_owned(), position: None, message, kind: Kind::Invalid }
    }

    /// The same error, at the byte `offset` of the file's `text`.
    pub(super) fn at(self, text: &str, offset: usize) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        let line = memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1;
        let column = before.chars().rev().take_while(|&character| character != '\n').count() + 1;
        Self { position: Some((line as u32, column as u32)), ..self }
    }

    pub(super) fn on_line(self, line: u32) -> Self {
        Self { position: Some((line, 1)), ..self }
    }

    pub(super) fn of_kind(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The line, from 1.
    pub fn line(&self) -> Option<u32> {
        self.position.map(|(line, _)| line)
    }

    /// The column in characters, from 1.
    pub fn column(&self) -> Option<u32> {
        self.position.map(|(_, column)| column)
    }

    /// What is wrong, without the place.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Whether the literal parser gave up on a file that full Starlark may well accept.
    pub fn needs_starlark(&self) -> bool {
        self.kind == Kind::NeedsStarlark
    }

    /// Whether a literal call ends too early, as when a write was interrupted.
    pub fn is_cut_short(&self) -> bool {
        self.kind == Kind::CutShort
    }
}

/// Text from a file, made fit for a message: control characters are escaped, and it is cut after `limit` characters.
pub(super) fn one_line(text: &str, limit: usize) -> String {
    let mut line = String::new();
    for (count, character) in text.chars().enumerate() {
        if count == limit {
            line.push('…');
            break;
        } else if character.is_control() {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}

impl fmt::Display for RuleError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)?;
        if let Some((line, column)) = self.position {
            write!(f, ":{line}:{column}")?;
        }
        write!(f, ": {}", self.message)
    }
}

impl std::error::Error for RuleError {}

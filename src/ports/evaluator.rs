//! Turning a rule file's text into rules.

use std::path::Path;

use super::BoxFuture;
use crate::rules::{RuleError, RuleFile};

/// Evaluates rule files. It is a port because full Starlark can only be bounded in another process.
pub trait RuleEvaluator: Send + Sync {
    /// Evaluates `text`. `path` only names the file in rules and errors: nothing is read from it.
    ///
    /// Once it has answered for a file with what [`RuleFile::parse_literal`] gave, a session's later commits ask only
    /// about the lines that have been added to that file.
    fn evaluate<'a>(&'a self, path: &'a Path, text: &'a str) -> BoxFuture<'a, Result<RuleFile, RuleError>>;
}

//! How a commit ends, and why one did not succeed.

use std::io;
use std::path::{Path, PathBuf};

use super::changes::ChangedLines;
use crate::rules::{AmendmentError, RuleError};

/// How an attempt to change a rule file ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum CommitOutcome {
    /// Every step succeeded.
    #[strum(to_string = "committed")]
    Committed,
    /// It stopped before the commit point.
    #[strum(to_string = "failed")]
    Failed,
    /// It stopped at the commit point or after it. The change is wholly there or wholly absent.
    #[strum(to_string = "in doubt")]
    InDoubt,
}

/// Why a rule file was not changed, or may not have been.
#[derive(Debug, thiserror::Error)]
#[error("failed to update rules file {}: {cause}", path.display())]
pub struct SaveError {
    pub(super) path: PathBuf,
    pub(super) cause: Cause,
}

impl SaveError {
    /// Whether the change is certainly absent, or in doubt.
    pub fn outcome(&self) -> CommitOutcome {
        if matches!(self.cause, Cause::InDoubt { .. }) { CommitOutcome::InDoubt } else { CommitOutcome::Failed }
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error(transparent)]
    Rule(#[from] AmendmentError),
    #[error(transparent)]
    Io(#[from] Failed),
    #[error("it would not load afterwards: {0}")]
    WouldNotLoad(#[from] RuleError),
    #[error("the file's own code would keep the new line from reading back as that rule")]
    WouldNotReadBack,
    #[error("it changed after it was read; try again")]
    Changed,
    #[error("somebody else keeps changing it; try again when they have finished")]
    KeepsChanging,
    #[error("two edits that were made meanwhile cannot be combined")]
    Conflict,
    #[error("{cause}; {change} may or may not be in the file now{at_risk}")]
    InDoubt { cause: Box<Cause>, change: String, at_risk: ChangedLines },
}

#[derive(Debug, thiserror::Error)]
#[error("failed to {action} {}: {error}", path.display())]
pub(super) struct Failed {
    action: &'static str,
    path: PathBuf,
    error: io::Error,
}

pub(super) fn failed_to<'a>(action: &'static str, path: &'a Path) -> impl FnOnce(io::Error) -> Failed + 'a {
    move |error| Failed { action, path: path.to_owned(), error }
}

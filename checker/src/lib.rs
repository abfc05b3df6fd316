//! Judges the history of an AI agent's approval engine: its requests, prompts, answers, saved rules and verdicts.
//!
//! It reads a history and nothing else, and shares no code with any engine. It has its own readers of hosts, domain
//! patterns, rule files and settings, so a mistake on either side shows as a disagreement.
//!
//! ```
//! use permitsim_checker::{Invariant, verify};
//!
//! let history = r#"{"format": 1, "engine": "my-engine 1.2"}
//! {"event": "start", "session": "s", "rules": ""}
//! {"event": "request", "session": "s", "id": "a", "host": "a.example"}
//! {"event": "prompt", "id": "a"}
//! {"event": "answer", "id": "a", "with": "allow-always"}
//! {"event": "save", "id": "a", "outcome": "failed"}
//! {"event": "verdict", "id": "a", "allowed": true}"#;
//! let report = verify(history.as_bytes())?;
//! assert_eq!(report.violations[0].invariant, Invariant::NoAllowAfterFailedCommit);
//! assert_eq!(report.violations[0].line, 7);
//! # Ok::<(), permitsim_checker::HistoryError>(())
//! ```

// No check may pass over a kind of event without naming it.
#![deny(clippy::wildcard_enum_match_arm)]

#[allow(missing_docs, reason = "what it shows is no API")]
mod checker;
mod claims;
mod config;
mod file;
#[doc(hidden)]
#[allow(missing_docs, reason = "it is no API, and most of it is described by its names")]
pub mod history;
mod invariants;
mod ledger;
mod matching;
mod model;
#[doc(hidden)]
#[allow(clippy::wildcard_enum_match_arm, reason = "it sees no events")]
pub mod read;
mod report;
#[allow(missing_docs, reason = "what it shows is no API")]
mod shape;
mod table;

pub use claims::Invariant;
pub use file::{HistoryError, verify};
pub use report::{Counts, Excuse, ExcusedCase, OutsideCause, Report, Status, Verdict, Violation};

/// What permitsim's simulator needs besides. Like `history` and `read`, it is no part of the API.
#[doc(hidden)]
pub mod internal {
    pub use crate::checker::{Checker, CommitStatus, Finding};
    pub use crate::file::{HistoryWriter, Verifier};
    pub use crate::invariants::{FailedCommitCase, FailedCommitCounts};
    pub use crate::ledger::ONLY_FILE;
    pub use crate::shape::{Shape, basename, shape};
}

//! What the checker says of a history.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::Invariant;
use crate::read::Semantics;

/// How the cases in which an invariant's premise held were dealt with. Each is counted as exactly one of the three.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// It was judged, and it could have failed.
    pub exercised: u64,
    /// The checker could not tell.
    #[serde(default)]
    pub abstained: u64,
    /// The claim broke for a stated outside cause.
    #[serde(default)]
    pub excused: u64,
}

impl Counts {
    /// These counts.
    pub fn new(exercised: u64, abstained: u64, excused: u64) -> Self {
        Self { exercised, abstained, excused }
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.exercised = self.exercised.saturating_add(other.exercised);
        self.abstained = self.abstained.saturating_add(other.abstained);
        self.excused = self.excused.saturating_add(other.excused);
    }
}

/// What is known of one invariant. Displays as it serializes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Status {
    /// It was exercised, and never broken.
    Held,
    /// It was broken.
    Violated,
    /// Nothing put it to the test.
    NotExercised,
    /// The history lacks the kinds of event that it needs.
    NotObservable,
}

/// A case in which a claim broke for an outside cause. It covers one rule in one file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Excuse {
    /// The claim.
    pub invariant: Invariant,
    /// The rule, in words.
    pub rule: String,
    /// The file that it was in.
    pub file: String,
    /// What somebody else did.
    pub cause: OutsideCause,
}

/// Why a change to a rule file is not held against the engine. Displays as the end of a sentence about the rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum OutsideCause {
    /// An edit took the rule out.
    #[strum(to_string = "somebody else removed it")]
    Removed,
    /// An edit that took no lock came just before a commit's rename, and the commit could not carry it over.
    #[strum(to_string = "somebody else's edit came just before a commit's rename, and could not be carried over")]
    RenameWindow,
}

impl std::fmt::Display for Excuse {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the rule {} in {}: {}", self.rule, self.file, self.cause)
    }
}

/// What one history shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// As its header names it.
    pub engine: String,
    /// What its header says of them.
    #[doc(hidden)]
    pub semantics: Option<Semantics>,
    /// How many events it has.
    pub events: u64,
    /// A hash of its lines, by which one build knows a history that it is given twice.
    #[doc(hidden)]
    pub digest: u64,
    /// Whether it has an `end`. One that is cut short cannot show that a request hangs.
    pub ended: bool,
    /// How many of its rule files need Starlark, and were taken as somebody else had evaluated them.
    pub evaluated_on_trust: u64,
    /// Every invariant, in the order of [`Invariant::ALL`].
    pub invariants: Vec<Verdict>,
    /// In the order of their lines. Only the first [`Report::MOST_LISTED`] of each invariant are here.
    pub violations: Vec<Violation>,
    /// The same for the excuses.
    pub excuses: Vec<ExcusedCase>,
    /// How many more violations there were.
    pub violations_not_listed: u64,
}

impl Report {
    /// How many violations, and how many excuses, are listed for one invariant.
    pub const MOST_LISTED: usize = 1000;

    /// Whether no invariant was violated.
    pub fn ok(&self) -> bool {
        self.violations.is_empty()
    }
}

/// What is known of one invariant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// Which.
    pub name: Invariant,
    /// Whether it held.
    pub status: Status,
    /// How hard it was tested.
    #[serde(flatten)]
    pub counts: Counts,
}

impl Verdict {
    /// What is known from two histories together.
    pub fn merge(&mut self, other: &Self) {
        let from_the_strongest = [Status::Violated, Status::Held, Status::NotExercised];
        let status = from_the_strongest.into_iter().find(|status| [self.status, other.status].contains(status));
        self.status = status.unwrap_or(Status::NotObservable);
        self.counts += other.counts;
    }
}

/// A broken invariant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Violation {
    /// Which.
    pub invariant: Invariant,
    /// What happened.
    pub message: String,
    /// The line of the history at which that became certain.
    pub line: u64,
}

/// An excuse, and where it was given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ExcusedCase {
    /// What was excused, and why.
    #[serde(flatten)]
    pub excuse: Excuse,
    /// The line of the history.
    pub line: u64,
}

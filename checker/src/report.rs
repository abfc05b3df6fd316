//! What the checker says of a history.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::Invariant;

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

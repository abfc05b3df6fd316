//! What a result counted: the cases of each invariant, its excuses, and the faults that it met.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::AddAssign;

use permitsim_checker::internal::FailedCommitCase;
use permitsim_checker::{Invariant, OutsideCause, Status};
use serde::{Deserialize, Serialize};

use super::Name;
use crate::scenario::Op;
use crate::simulator::coverage::{FaultCoverage, FaultKind};

/// `None` is a count that was not measured, as in the results of release 0.1.0. It is not a zero.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct CaseCounts {
    pub(crate) exercised: u64,
    pub(crate) abstained: Option<u64>,
    pub(crate) excused: Option<u64>,
}

impl AddAssign for CaseCounts {
    fn add_assign(&mut self, other: Self) {
        let sum = |one: Option<u64>, other| one.into_iter().chain(other).reduce(u64::saturating_add);
        self.exercised = self.exercised.saturating_add(other.exercised);
        self.abstained = sum(self.abstained, other.abstained);
        self.excused = sum(self.excused, other.excused);
    }
}

#[derive(Clone, Deserialize)]
pub(crate) struct InvariantRow {
    pub(crate) name: Name<Invariant>,
    /// Only `verify` writes one.
    pub(crate) status: Option<Status>,
    #[serde(flatten)]
    pub(crate) counts: CaseCounts,
}

/// One excuse, or with a `count` the example of several.
#[derive(Clone, Deserialize)]
pub(crate) struct Excuse {
    pub(crate) invariant: Name<Invariant>,
    pub(crate) cause: Name<OutsideCause>,
    pub(crate) rule: String,
    pub(crate) file: String,
    pub(crate) count: Option<u64>,
    pub(crate) seed: Option<u64>,
    pub(crate) line: Option<u64>,
    pub(crate) history: Option<String>,
}

/// A result's `census`.
#[derive(Deserialize)]
#[serde(try_from = "WrittenFaults")]
pub(crate) struct Faults {
    pub(crate) known: FaultCoverage,
    /// The operations, faults and cases that this build has no place for.
    pub(super) unknown: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
struct WrittenFaults {
    calls: BTreeMap<Name<Op>, BTreeMap<Name<FaultKind>, u64>>,
    failed_commit: BTreeMap<Name<FailedCommitCase>, u64>,
}

impl TryFrom<WrittenFaults> for Faults {
    type Error = serde_json::Error;

    fn try_from(mut written: WrittenFaults) -> serde_json::Result<Self> {
        fn set_aside<T: Copy + Ord, V>(map: &mut BTreeMap<Name<T>, V>, what: &str, unknown: &mut BTreeSet<String>) {
            unknown.extend(map.keys().filter_map(Name::unknown).map(|name| format!("the {what} {name}")));
            map.retain(|name, _| name.known().is_some());
        }
        let mut unknown = BTreeSet::new();
        written.calls.values_mut().for_each(|row| set_aside(row, "fault", &mut unknown));
        set_aside(&mut written.calls, "operation", &mut unknown);
        set_aside(&mut written.failed_commit, "kind of request after a failed commit", &mut unknown);
        Ok(Self { known: serde_json::from_value(serde_json::to_value(written)?)?, unknown })
    }
}

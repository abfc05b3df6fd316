//! How many runs broke a claim. A run that two results may share counts once, so the count is never too high.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::AddAssign;

use indicatif::HumanCount;
use serde::Serialize;

/// Displays as in `1 run` and `at least 1,200 runs`.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct RunCount {
    count: u64,
    /// If not, there may have been more.
    exact: bool,
}

impl AddAssign for RunCount {
    fn add_assign(&mut self, other: Self) {
        *self = Self { count: self.count.saturating_add(other.count), exact: self.exact && other.exact };
    }
}

impl fmt::Display for RunCount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (bound, plural) = (if self.exact { "" } else { "at least " }, if self.count == 1 { "" } else { "s" });
        write!(f, "{bound}{} run{plural}", HumanCount(self.count))
    }
}

/// The runs in which a violation was seen.
pub(super) enum SeenIn {
    /// With what tells this run from others.
    Scenario(String),
    /// With its digest.
    History(String),
    /// With its name. Loom stops at the first interleaving that fails.
    LoomModel(String),
    /// Only searches of one `series` can share runs. `runs` is `None` if the result does not say.
    Search { series: String, overlap: Overlap, runs: Option<u64> },
}

/// Which of a search's runs another search has too, and is counted for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Overlap {
    None,
    Unknown,
    All,
}

#[derive(Default)]
pub(crate) struct ViolatingRuns {
    single: BTreeSet<String>,
    histories: BTreeSet<String>,
    /// By series: the sum of the counted searches, and the most of any other.
    searches: BTreeMap<String, (u64, u64)>,
    may_be_more: bool,
}

impl ViolatingRuns {
    pub(super) fn add(&mut self, seen: SeenIn) {
        match seen {
            SeenIn::Scenario(run) => _ = self.single.insert(run),
            SeenIn::History(digest) => _ = self.histories.insert(digest),
            SeenIn::LoomModel(name) => {
                self.single.insert(name);
                self.may_be_more = true;
            }
            SeenIn::Search { series, overlap, runs } => {
                let runs = runs.filter(|runs| *runs > 0);
                self.may_be_more |= runs.is_none() || overlap == Overlap::Unknown;
                let (counted, uncounted) = self.searches.entry(series).or_default();
                match overlap {
                    Overlap::None => *counted = counted.saturating_add(runs.unwrap_or(1)),
                    Overlap::Unknown | Overlap::All => *uncounted = runs.unwrap_or(1).max(*uncounted),
                }
            }
        }
    }

    pub(crate) fn count(&self) -> RunCount {
        let searched = self.searches.values().map(|(counted, uncounted)| *counted.max(uncounted));
        let (runs, histories) =
            (searched.fold(self.single.len() as u64, u64::saturating_add), self.histories.len() as u64);
        let lacks_some = self.searches.values().any(|(counted, uncounted)| uncounted > counted);
        // A history of the simulator may be of a run that another result has.
        RunCount { count: runs.max(histories), exact: !self.may_be_more && !lacks_some && runs.min(histories) == 0 }
    }
}

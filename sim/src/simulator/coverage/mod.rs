//! Which faults a run met, so that an audit can show what was never tried. It judges nothing.

mod split;

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
pub(crate) use split::Split;
use strum::VariantArray;

use crate::scenario::{Errno, Op};
use crate::simulator::history::{Actor, Entry, Observation, PortResult};
use crate::simulator::ledger::Ledger;

/// What can befall a port call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, VariantArray)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum FaultKind {
    /// Every call that ended, well or not.
    Made,
    Eio,
    Enospc,
    Eacces,
    Eisdir,
    ShortWrite,
    FailedAfterwards,
    Delayed,
    LockHeld,
    /// It was the last call of a commit or a load that this cut short.
    Crash,
    PowerLoss,
}

impl FaultKind {
    pub(crate) fn can_befall(self, op: Op) -> bool {
        match self {
            Self::Made | Self::Eio | Self::Enospc | Self::Eacces | Self::Eisdir | Self::Delayed => true,
            Self::ShortWrite => op == Op::Write,
            Self::FailedAfterwards => op.can_fail_afterwards(),
            Self::LockHeld => op == Op::Lock,
            // Nothing follows the clearing up, and a crash is put down to the last call that was no recheck.
            Self::Crash | Self::PowerLoss => !matches!(op, Op::Lookup | Op::Remove | Op::Recheck),
        }
    }

    fn of(result: PortResult) -> Option<Self> {
        Some(match result {
            PortResult::Failed(code) => match Errno::ALL.iter().find(|errno| errno.code() == code)? {
                Errno::Eio => Self::Eio,
                Errno::Enospc => Self::Enospc,
                Errno::Eacces => Self::Eacces,
                Errno::Eisdir => Self::Eisdir,
            },
            PortResult::Short { .. } => Self::ShortWrite,
            PortResult::DoneButFailed(_) => Self::FailedAfterwards,
            _ => return None,
        })
    }
}

/// How a request stands to a commit that went wrong. The first six divide up the premise of
/// `no-allow-after-failed-commit`; the last two are its edges, and are among those.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, VariantArray)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Case {
    Owner,
    Waiter,
    LaterRequest,
    OtherSession,
    Restart,
    PowerLoss,
    DoubtfulRuleLoaded,
    CommandRanOnce,
}

pub(crate) type Cases = [u64; Case::VARIANTS.len()];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Named", into = "Named")]
pub(crate) struct FaultCoverage {
    calls: [[u64; FaultKind::VARIANTS.len()]; Op::ALL.len()],
    cases: Cases,
}

impl FaultCoverage {
    pub(crate) fn calls(&self, op: Op, fate: FaultKind) -> u64 {
        self.calls[op as usize][fate as usize]
    }

    pub(crate) fn case(&self, case: Case) -> u64 {
        self.cases[case as usize]
    }

    fn cell(&mut self, op: Op, fate: FaultKind) -> &mut u64 {
        &mut self.calls[op as usize][fate as usize]
    }
}

impl AddAssign<&Self> for FaultCoverage {
    fn add_assign(&mut self, other: &Self) {
        let totals = self.calls.as_flattened_mut().iter_mut().zip(other.calls.as_flattened());
        totals.for_each(|(total, count)| *total = total.saturating_add(*count));
        self.cases.iter_mut().zip(other.cases).for_each(|(total, count)| *total = total.saturating_add(count));
    }
}

/// As result files have it. What is left out is 0.
#[derive(Serialize, Deserialize)]
struct Named {
    calls: BTreeMap<Op, BTreeMap<FaultKind, u64>>,
    failed_commit: BTreeMap<Case, u64>,
}

impl From<FaultCoverage> for Named {
    fn from(census: FaultCoverage) -> Self {
        fn named<K: Copy + Ord>(names: &[K], counts: &[u64]) -> BTreeMap<K, u64> {
            names.iter().copied().zip(counts.iter().copied()).filter(|(_, count)| *count > 0).collect()
        }
        let rows = Op::ALL.iter().zip(&census.calls).map(|(op, counts)| (*op, named(FaultKind::VARIANTS, counts)));
        Self {
            calls: rows.filter(|(_, row)| !row.is_empty()).collect(),
            failed_commit: named(Case::VARIANTS, &census.cases),
        }
    }
}

impl From<Named> for FaultCoverage {
    fn from(named: Named) -> Self {
        let mut census = Self::default();
        for (op, row) in named.calls {
            row.into_iter().for_each(|(fate, count)| *census.cell(op, fate) = count);
        }
        named.failed_commit.into_iter().for_each(|(case, count)| census.cases[case as usize] = count);
        census
    }
}

/// Takes the census of one run.
#[derive(Default)]
pub(crate) struct Counter {
    census: FaultCoverage,
    /// The latest call of each commit and load that is under way.
    under_way: Vec<(Actor, Op)>,
    /// Those of the ones that have just died. A power loss kills every process before it is seen itself.
    cut_short: Vec<Op>,
}

impl Counter {
    pub(crate) fn observe(&mut self, entry: &Entry, ledger: &Ledger) {
        match entry.what {
            Observation::Port { op, result, .. } => {
                *self.census.cell(op, FaultKind::Made) += 1;
                FaultKind::of(result).into_iter().for_each(|fate| *self.census.cell(op, fate) += 1);
                if !matches!(op, Op::Lookup | Op::Recheck) {
                    let actor = entry.actor.request().map_or(entry.actor, Actor::Commit);
                    self.end(actor);
                    self.under_way.push((actor, op));
                }
            }
            Observation::Parked { op, delay: Some(_), .. } => *self.census.cell(op, FaultKind::Delayed) += 1,
            Observation::Contended { .. } => *self.census.cell(Op::Lock, FaultKind::LockHeld) += 1,
            Observation::Started { session } | Observation::NotStarted { session, .. } => {
                _ = self.end(Actor::Start(session))
            }
            Observation::Crashed { session } => {
                for actor in ledger.just_judged.iter().copied().map(Actor::Commit).chain([Actor::Start(session)]) {
                    let last_call = self.end(actor);
                    self.cut_short.extend(last_call);
                }
                return;
            }
            _ => {}
        }
        ledger.just_judged.iter().for_each(|request| _ = self.end(Actor::Commit(*request)));
        if !self.cut_short.is_empty() {
            let fate =
                if let Observation::PowerLost { .. } = entry.what { FaultKind::PowerLoss } else { FaultKind::Crash };
            self.cut_short.drain(..).for_each(|op| *self.census.cell(op, fate) += 1);
        }
    }

    fn end(&mut self, actor: Actor) -> Option<Op> {
        let place = self.under_way.iter().rposition(|(other, _)| *other == actor)?;
        Some(self.under_way.swap_remove(place).1)
    }

    pub(crate) fn finish(self, cases: Cases) -> FaultCoverage {
        FaultCoverage { cases, ..self.census }
    }
}

//! Which faults a run met, so that an audit can show what was never tried. It judges nothing.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use permitsim_checker::history::{Actor, Entry, Event, Op, PortResult, RequestEvent, SessionEvent, WorldEvent};
use permitsim_checker::internal::{FailedCommitCase, FailedCommitCounts};
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::scenario::Errno;
use crate::simulator::state::RunState;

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
            PortResult::Failed(code) => match Errno::FAILURES.iter().find(|errno| errno.code() == code)? {
                Errno::Eio => Self::Eio,
                Errno::Enospc => Self::Enospc,
                Errno::Eacces => Self::Eacces,
                Errno::Eisdir => Self::Eisdir,
                Errno::Eintr | Errno::Enoent => return None,
            },
            PortResult::Short { .. } => Self::ShortWrite,
            PortResult::DoneButFailed(_) => Self::FailedAfterwards,
            _ => return None,
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "NamedCounts", into = "NamedCounts")]
pub(crate) struct FaultCoverage {
    calls: [[u64; FaultKind::VARIANTS.len()]; Op::ALL.len()],
    cases: FailedCommitCounts,
}

impl FaultCoverage {
    pub(crate) fn calls(&self, op: Op, fate: FaultKind) -> u64 {
        self.calls[op as usize][fate as usize]
    }

    pub(crate) fn case(&self, case: FailedCommitCase) -> u64 {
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
struct NamedCounts {
    calls: BTreeMap<Op, BTreeMap<FaultKind, u64>>,
    failed_commit: BTreeMap<FailedCommitCase, u64>,
}

impl From<FaultCoverage> for NamedCounts {
    fn from(coverage: FaultCoverage) -> Self {
        fn named<K: Copy + Ord>(names: &[K], counts: &[u64]) -> BTreeMap<K, u64> {
            names.iter().copied().zip(counts.iter().copied()).filter(|(_, count)| *count > 0).collect()
        }
        let rows = Op::ALL.iter().zip(&coverage.calls).map(|(op, counts)| (*op, named(FaultKind::VARIANTS, counts)));
        Self {
            calls: rows.filter(|(_, row)| !row.is_empty()).collect(),
            failed_commit: named(FailedCommitCase::VARIANTS, &coverage.cases),
        }
    }
}

impl From<NamedCounts> for FaultCoverage {
    fn from(named: NamedCounts) -> Self {
        let mut coverage = Self::default();
        for (op, row) in named.calls {
            row.into_iter().for_each(|(fate, count)| *coverage.cell(op, fate) = count);
        }
        named.failed_commit.into_iter().for_each(|(case, count)| coverage.cases[case as usize] = count);
        coverage
    }
}

/// Counts the faults of one run.
#[derive(Default)]
pub(crate) struct FaultCounter {
    coverage: FaultCoverage,
    /// The latest call of each commit and load that is under way.
    under_way: Vec<(Actor, Op)>,
    /// Those of the ones that have just died. A power loss kills every process before it is seen itself.
    cut_short: Vec<Op>,
}

impl FaultCounter {
    pub(crate) fn observe(&mut self, entry: &Entry, state: &RunState) {
        match entry.event {
            Event::World(WorldEvent::Port { op, result, .. }) => {
                *self.coverage.cell(op, FaultKind::Made) += 1;
                FaultKind::of(result).into_iter().for_each(|fate| *self.coverage.cell(op, fate) += 1);
                if !matches!(op, Op::Lookup | Op::Recheck) {
                    self.end(entry.actor);
                    self.under_way.push((entry.actor, op));
                }
            }
            Event::World(WorldEvent::Parked { op, delay: Some(_), .. }) => {
                *self.coverage.cell(op, FaultKind::Delayed) += 1;
            }
            Event::World(WorldEvent::Contended { .. }) => *self.coverage.cell(Op::Lock, FaultKind::LockHeld) += 1,
            Event::Session(session, SessionEvent::Start { .. }) => self.end(Actor::Start(session)),
            Event::Request(request, RequestEvent::CommitEnded) => self.end(Actor::Commit(request)),
            // A commit that has no task of its own ends with its request.
            Event::Request(request, RequestEvent::Verdict(_) | RequestEvent::Drop { .. }) => {
                self.end(Actor::Request(request));
            }
            Event::Session(session, SessionEvent::Crash) => {
                let has_died = |actor: Actor| {
                    actor.request().map_or(actor == Actor::Start(session), |it| state.requests[it].session == session)
                };
                let dead = self.under_way.extract_if(.., |(actor, _)| has_died(*actor));
                return self.cut_short.extend(dead.map(|(_, op)| op));
            }
            _ => {}
        }
        if !self.cut_short.is_empty() {
            let is_power_loss = matches!(entry.event, Event::World(WorldEvent::PowerLoss { .. }));
            let fate = if is_power_loss { FaultKind::PowerLoss } else { FaultKind::Crash };
            self.cut_short.drain(..).for_each(|op| *self.coverage.cell(op, fate) += 1);
        }
    }

    fn end(&mut self, actor: Actor) {
        self.under_way.retain(|(other, _)| *other != actor);
    }

    pub(crate) fn finish(self, cases: FailedCommitCounts) -> FaultCoverage {
        FaultCoverage { cases, ..self.coverage }
    }
}

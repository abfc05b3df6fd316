//! The sum of many runs. It does not depend on their order, or on which thread made which.

use std::collections::{BTreeMap, BTreeSet};

use permitsim_checker::{Counts, Invariant};

use crate::replay::ExcuseCounter;
use crate::simulator::coverage::FaultCoverage;
use crate::simulator::run::Record;

/// How many runs of each kind of failure are kept to be shrunk: one alone may stop at a poor local minimum.
const RUNS_KEPT: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum FailureKind {
    Violation(Invariant),
    /// A panic, or tasks that never come to rest.
    Aborted,
    /// A poll that never returned.
    Hung,
    NotDeterministic,
    /// An expectation of the scenario was not met.
    Mismatch,
}

/// The runs that had one kind of failure.
pub(super) struct FailedRuns<R> {
    pub(super) count: u64,
    /// The least of them, and what happened.
    pub(super) least: BTreeMap<R, String>,
}

/// `R` says which run.
pub(super) struct Totals<R> {
    pub(super) runs: u64,
    pub(super) rechecked: u64,
    pub(super) steps: u64,
    pub(super) events: u64,
    pub(super) digest: u64,
    pub(super) counts: [Counts; Invariant::ALL.len()],
    pub(super) excuses: ExcuseCounter<R>,
    pub(super) evaluated_on_trust: u64,
    pub(super) fault_coverage: FaultCoverage,
    pub(super) failed: BTreeMap<FailureKind, FailedRuns<R>>,
    pub(super) differences: BTreeSet<String>,
}

impl<R> Default for Totals<R> {
    fn default() -> Self {
        let (runs, rechecked, steps, events, digest, evaluated_on_trust) = Default::default();
        let (counts, excuses, fault_coverage, failed, differences) = Default::default();
        Self {
            runs,
            rechecked,
            steps,
            events,
            digest,
            counts,
            excuses,
            evaluated_on_trust,
            fault_coverage,
            failed,
            differences,
        }
    }
}

impl<R: Ord + Clone> Totals<R> {
    pub(super) fn of_run(id: &R, record: Record) -> Self {
        let mut totals = Self {
            runs: 1,
            steps: record.steps,
            events: record.events,
            digest: record.trace_hash,
            counts: record.counts,
            evaluated_on_trust: record.evaluated_on_trust,
            fault_coverage: record.fault_coverage,
            differences: record.differences.into_iter().collect(),
            ..Self::default()
        };
        totals.excuses.add_run(id, record.excuses.into_iter().map(|(_, excuse)| excuse));
        let broken = record.violations.into_iter().map(|(invariant, _, how)| (FailureKind::Violation(invariant), how));
        let unmet = record.mismatches.into_iter().map(|(_, how)| (FailureKind::Mismatch, how));
        for (kind, how) in broken.chain(unmet).chain(record.failure.map(|how| (FailureKind::Aborted, how))) {
            if !totals.failed.contains_key(&kind) {
                totals.add_failed(kind, 1, [(id.clone(), how)]);
            }
        }
        totals
    }

    pub(super) fn add_failed(&mut self, kind: FailureKind, count: u64, runs: impl IntoIterator<Item = (R, String)>) {
        let failed = self.failed.entry(kind).or_insert(FailedRuns { count: 0, least: BTreeMap::new() });
        failed.count += count;
        failed.least.extend(runs);
        while failed.least.len() > RUNS_KEPT {
            failed.least.pop_last();
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.runs += other.runs;
        self.rechecked += other.rechecked;
        self.steps += other.steps;
        self.events += other.events;
        self.digest = self.digest.wrapping_add(other.digest);
        self.counts.iter_mut().zip(other.counts).for_each(|(total, counts)| *total += counts);
        self.excuses.merge(other.excuses);
        self.evaluated_on_trust += other.evaluated_on_trust;
        self.fault_coverage += &other.fault_coverage;
        self.differences.extend(other.differences);
        for (kind, FailedRuns { count, least }) in other.failed {
            self.add_failed(kind, count, least);
        }
    }
}

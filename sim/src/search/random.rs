//! Random search: each seed makes a workload and a scheduler, and nothing else goes into its run.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use permitsim_engine::ports::RuleEvaluator;
use permitsim_engine::rules::StarlarkEvaluator;
use permitsim_engine::semantics::Semantics;

use super::scheduler::Scheduler;
use super::space::{NextRun, SearchSpace};
use super::workload::{Sizes, Workload};
use super::{Exploration, Explore, OwnPolicy, SeedRange};
use crate::helpers::watchdog::Heartbeat;
use crate::scenario::{Net, Script};
use crate::simulator::run::{Detail, Record, Run, Setup};
use crate::simulator::world::Seeded;

pub(super) struct Random {
    seeds: Seeds,
    semantics: Semantics,
    net: Net,
    policy: Option<Arc<OwnPolicy>>,
}

impl Random {
    pub(super) fn new(seeds: Range<u64>, explore: &Explore) -> Self {
        Self {
            seeds: Seeds::new(seeds),
            semantics: explore.semantics,
            net: explore.net,
            policy: explore.policy.clone(),
        }
    }
}

impl SearchSpace for Random {
    type RunId = u64;
    type ThreadState = Arc<dyn RuleEvaluator>;

    fn thread_state(&self) -> Self::ThreadState {
        self.evaluator()
    }

    fn next_run(&self) -> NextRun<u64> {
        self.seeds.next()
    }

    fn run(
        &self,
        seed: &u64,
        evaluator: &Self::ThreadState,
        heartbeat: &Arc<Heartbeat>,
        detail: Detail,
    ) -> (Record, Arc<Script>) {
        let mut dice = Seeded::new(*seed);
        let chooser = Box::new(Scheduler::new(Seeded::new(dice.bits())));
        let (workload, script) = Workload::new(dice, self.net, *seed, self.policy.as_deref(), Sizes::SometimesLarge);
        let setup = Setup {
            semantics: self.semantics,
            evaluator: evaluator.clone(),
            chooser,
            heartbeat: heartbeat.clone(),
            detail,
        };
        let mut record = Run::perform(&script, setup, |run| workload.drive(run));
        // A workload expects nothing: a hold that catches no call is no finding.
        record.mismatches.clear();
        (record, Arc::new(script))
    }

    fn is_rechecked(seed: &u64) -> bool {
        seed.is_multiple_of(20)
    }

    fn seed(seed: &u64) -> u64 {
        *seed
    }

    /// The grammar writes no loops, and a user's files have kept to the limits once. So Starlark can run in this process.
    fn evaluator(&self) -> Arc<dyn RuleEvaluator> {
        Arc::new(StarlarkEvaluator)
    }

    fn describe(&self, result: &mut Exploration) {
        self.seeds.describe(result);
    }
}

/// The seeds of a search, as its threads take them.
pub(super) struct Seeds {
    all: Range<u64>,
    next: AtomicU64,
}

impl Seeds {
    pub(super) fn new(all: Range<u64>) -> Self {
        Self { next: AtomicU64::new(all.start), all }
    }

    pub(super) fn next(&self) -> NextRun<u64> {
        let next = |seed| (seed < self.all.end).then(|| seed + 1);
        self.next.fetch_update(Ordering::Relaxed, Ordering::Relaxed, next).map_or(NextRun::Done, NextRun::Run)
    }

    pub(super) fn describe(&self, result: &mut Exploration) {
        // Seeds are handed out in order and each is finished, unless its run hangs.
        let (first, end) = (self.all.start, self.next.load(Ordering::Relaxed));
        let mut hung: Vec<_> =
            result.failures.iter().filter(|failure| failure.hung).map(|failure| failure.seed).collect();
        hung.sort_unstable();
        let starts = [first].into_iter().chain(hung.iter().map(|seed| seed + 1));
        let ranges = starts.zip(hung.iter().chain([&end])).filter(|(start, end)| start < *end);
        result.seeds = ranges.map(|(first, end)| SeedRange { first, last: end - 1 }).collect();
        result.complete = end >= self.all.end && hung.is_empty();
    }
}

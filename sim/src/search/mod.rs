//! Finding violations unaided: at random over generated workloads, or exhaustively over one scenario.

mod enumerator;
mod exhaustive;
#[doc(hidden)]
pub mod fuzzing;
mod pool;
mod random;
mod result;
mod scheduler;
mod shrink;
mod summary;
mod workload;

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

pub use enumerator::Bounds;
use permitsim_engine::ports::RuleEvaluator;
use permitsim_engine::rules::StarlarkEvaluator;
use permitsim_engine::semantics::Semantics;
pub use result::{Coverage, Exploration, Failure, Finding, SeedRange};
pub(crate) use result::{Origin, Shard};

use crate::scenario::{Net, Scenario};

/// A search.
///
/// ```
/// use permitsim::{Explore, Invariant};
///
/// let found = Explore::seeds(0..50).semantics("codex".parse()?).run();
/// assert!(found.violations.iter().any(|finding| finding.invariant == Invariant::CrashNeverLoosens));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Explore {
    space: Space,
    semantics: Semantics,
    net: Net,
    jobs: NonZeroUsize,
    time: Option<Duration>,
    interrupt: Arc<AtomicBool>,
    evaluator: Arc<dyn RuleEvaluator>,
}

#[derive(Clone)]
enum Space {
    Seeds(Range<u64>),
    Within(Scenario, Bounds),
}

impl Explore {
    /// One generated workload for each seed, under strict semantics.
    pub fn seeds(seeds: Range<u64>) -> Self {
        Self::new(Space::Seeds(seeds), Semantics::STRICT)
    }

    /// Every schedule, fault, cancellation and crash of a scenario within the bounds, under its own semantics.
    pub fn exhaustive(scenario: &Scenario, bounds: Bounds) -> Self {
        Self::new(Space::Within(scenario.clone(), bounds), scenario.semantics())
    }

    fn new(space: Space, semantics: Semantics) -> Self {
        let jobs = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        Self {
            space,
            semantics,
            net: Net::Direct,
            jobs,
            time: None,
            interrupt: Arc::default(),
            evaluator: Arc::new(StarlarkEvaluator),
        }
    }

    /// Runs under these semantics.
    pub fn semantics(self, semantics: Semantics) -> Self {
        Self { semantics, ..self }
    }

    /// Runs the generated workloads on this tier. An exhaustive search keeps to its scenario's.
    pub fn net(self, net: Net) -> Self {
        Self { net, ..self }
    }

    /// How many threads search; by default, one for each core. The result does not depend on it.
    pub fn jobs(self, jobs: NonZeroUsize) -> Self {
        Self { jobs, ..self }
    }

    /// Begins no run after this long.
    pub fn time(self, time: Duration) -> Self {
        Self { time: Some(time), ..self }
    }

    /// Begins no run once this flag is set.
    pub fn interrupt(self, interrupt: Arc<AtomicBool>) -> Self {
        Self { interrupt, ..self }
    }

    /// What reads a scenario's rule files. See [`Replay::evaluator`](crate::replay::Replay::evaluator).
    pub fn evaluator(self, evaluator: Arc<dyn RuleEvaluator>) -> Self {
        Self { evaluator, ..self }
    }

    /// Searches, then shrinks what it found.
    pub fn run(self) -> Exploration {
        self.run_with_progress(|_| ())
    }

    /// The same, and tells `progress` the number of runs so far about ten times a second.
    pub fn run_with_progress(self, progress: impl FnMut(u64)) -> Exploration {
        match &self.space {
            Space::Seeds(seeds) => self.conduct(random::Random::new(seeds.clone(), self.semantics, self.net), progress),
            Space::Within(scenario, bounds) => {
                self.conduct(exhaustive::Exhaustive::new(scenario, *bounds, &self), progress)
            }
        }
    }

    fn conduct<S: pool::Search>(&self, search: S, progress: impl FnMut(u64)) -> Exploration {
        let search = Arc::new(search);
        let tally = pool::work_through(&search, self, progress);
        Exploration::new(self, &search, tally)
    }
}

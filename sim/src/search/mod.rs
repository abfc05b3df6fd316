//! Finding violations unaided: at random over generated workloads, or exhaustively over one scenario.

mod ending;
mod enumerator;
mod exhaustive;
mod findings;
mod fingerprint;
mod frontier;
#[doc(hidden)]
pub mod fuzzing;
mod grammar;
mod live;
mod not_modelled;
mod own_policy;
mod pool;
mod random;
mod result;
mod save;
mod scheduler;
mod shrink;
mod simplify;
mod space;
mod summary;
mod totals;
mod workload;

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

pub use enumerator::Bounds;
pub use frontier::Covered;
pub(crate) use not_modelled::{HELD_IN_THE_MODEL, not_modelled};
pub(crate) use own_policy::{OwnPolicy, PolicyId};
use permitsim_engine::ports::RuleEvaluator;
use permitsim_engine::rules::StarlarkEvaluator;
use permitsim_engine::semantics::Semantics;
pub(crate) use result::{Confirmed, ScenarioId, Shard};
pub use result::{Coverage, Exploration, Failure, Finding, Outcomes, SeedRange};

use crate::helpers::parallel;
use crate::live::Target;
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
    kind: SearchKind,
    semantics: Semantics,
    net: Net,
    jobs: NonZeroUsize,
    time: Option<Duration>,
    interrupt: Arc<AtomicBool>,
    evaluator: Arc<dyn RuleEvaluator>,
    policy: Option<Arc<OwnPolicy>>,
    reduction: Reduction,
}

/// Which branches an exhaustive search may leave out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// Those that it has entered from an equivalent state.
    #[default]
    EquivalentStates,
    /// It makes every run within the bounds.
    None,
}

#[derive(Clone)]
enum SearchKind {
    Random(Range<u64>),
    Exhaustive(Scenario, Bounds),
    Live(Target, Range<u64>),
}

impl Explore {
    /// One generated workload for each seed, under strict semantics.
    pub fn seeds(seeds: Range<u64>) -> Self {
        Self::new(SearchKind::Random(seeds), Semantics::STRICT)
    }

    /// Every schedule, fault, cancellation and crash of a scenario within the bounds, under its own semantics.
    pub fn exhaustive(scenario: &Scenario, bounds: Bounds) -> Self {
        Self::new(SearchKind::Exhaustive(scenario.clone(), bounds), scenario.semantics())
    }

    /// One generated story for each seed, on a real program.
    pub(crate) fn live(target: &Target, seeds: Range<u64>) -> Self {
        Self::new(SearchKind::Live(target.clone(), seeds), target.semantics()).jobs(parallel::three_jobs_to_two_cores())
    }

    fn new(kind: SearchKind, semantics: Semantics) -> Self {
        Self {
            kind,
            semantics,
            net: Net::Direct,
            jobs: parallel::one_job_a_core(),
            time: None,
            interrupt: Arc::default(),
            evaluator: Arc::new(StarlarkEvaluator),
            policy: None,
            reduction: Reduction::default(),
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

    /// Which branches it may leave out, if it is exhaustive.
    pub fn reduction(self, reduction: Reduction) -> Self {
        Self { reduction, ..self }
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

    /// Starts each generated story from a user's rules and settings.
    pub(crate) fn policy(self, policy: Option<Arc<OwnPolicy>>) -> Self {
        Self { policy, ..self }
    }

    /// Searches, then shrinks what it found.
    pub fn run(self) -> Exploration {
        self.run_with_progress(|_| ())
    }

    /// The same, and tells `progress` the number of runs so far about ten times a second.
    pub fn run_with_progress(self, progress: impl FnMut(u64)) -> Exploration {
        match &self.kind {
            SearchKind::Random(seeds) => self.search(random::Random::new(seeds.clone(), &self), progress),
            SearchKind::Exhaustive(scenario, bounds) => {
                self.search(exhaustive::Exhaustive::new(scenario, *bounds, &self), progress)
            }
            SearchKind::Live(target, seeds) => live::search(&self, target, seeds.clone(), progress),
        }
    }

    fn search<S: space::SearchSpace>(&self, space: S, progress: impl FnMut(u64)) -> Exploration {
        let space = Arc::new(space);
        let totals = pool::run_all(&space, self, progress);
        Exploration::new(self, &space, totals)
    }
}

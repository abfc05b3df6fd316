//! A search on a real program: each seed makes a story, which runs live and in the simulator.

mod shrink;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use permitsim_checker::Invariant;
use permitsim_engine::ports::RuleEvaluator;
use permitsim_engine::rules::StarlarkEvaluator;
use serde::Serialize;

use super::random::Seeds;
use super::space::{NextRun, SearchSpace};
use super::totals::FailureKind;
use super::workload::stories::Opening;
use super::{Exploration, Explore, OwnPolicy, pool};
use crate::helpers::watchdog::Heartbeat;
use crate::helpers::{Lock, parallel};
use crate::live::{Target, TargetId};
use crate::replay::live::{LiveSetup, ModelDifference, for_the_simulator, not_observable};
use crate::scenario::Script;
use crate::simulator::run::{Detail, Record, Run, Setup};
use crate::simulator::world::Seeded;

/// Of a search's time, the part that is kept for shrinking and confirming. They get at least the first of these, and with
/// no limit on the search the second.
const SHARE_FOR_SHRINKING: u32 = 5;
const TIME_FOR_SHRINKING: (Duration, Duration) = (Duration::from_secs(20), Duration::from_secs(180));
/// Of the stories that differ from our model in no listed way, and of those that do in one.
const MOST_DIFFERENCES: usize = 50;
const MOST_STORIES: usize = 1000;

/// What an [`Exploration`] has besides, if it was live.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct LiveExploration {
    pub(crate) target: TargetId,
    pub(crate) not_observable: Vec<Invariant>,
    /// How many stories ended early, at a step that could not be done live.
    pub(crate) stories_cut_short: u64,
    pub(crate) stories_with_listed_differences: u64,
    pub(crate) stories_with_other_differences: u64,
    /// The first of each story.
    pub(crate) model_differences: Vec<StoryDifference>,
    /// By seed, the first of those that ran to their end and as our model does, each as a scenario.
    #[serde(skip)]
    pub(crate) stories: BTreeMap<u64, String>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct StoryDifference {
    pub(crate) seed: u64,
    #[serde(flatten)]
    pub(crate) difference: ModelDifference,
    /// The steps that were taken, as a scenario.
    text: String,
}

struct LiveSearch {
    target: Target,
    seeds: Seeds,
    policy: Option<Arc<OwnPolicy>>,
    so_far: Lock<SoFar>,
}

#[derive(Default)]
struct SoFar {
    cut_short: u64,
    differences: Vec<StoryDifference>,
    failures: shrink::Failures,
    stories: BTreeMap<u64, String>,
}

pub(super) fn search(explore: &Explore, target: &Target, seeds: Range<u64>, progress: impl FnMut(u64)) -> Exploration {
    let (least, unlimited) = TIME_FOR_SHRINKING;
    let kept = explore.time.map(|time| time / SHARE_FOR_SHRINKING);
    let shorter = Explore { time: explore.time.zip(kept).map(|(time, kept)| time - kept), ..explore.clone() };
    let (seeds, policy) = (Seeds::new(seeds), explore.policy.clone());
    let space = Arc::new(LiveSearch { target: target.clone(), seeds, policy, so_far: Lock::default() });
    let mut totals = pool::run_all(&space, &shorter, progress);

    let SoFar { cut_short, mut differences, failures, stories } = std::mem::take(&mut *space.so_far.lock());
    let deadline = Instant::now() + kept.map_or(unlimited, |kept| kept.max(least));
    totals.failed.retain(|kind, _| *kind == FailureKind::Hung);
    let failed: Vec<_> = failures.0.into_iter().collect();
    // All at once: each has the same deadline.
    let shrunk =
        parallel::map(&failed, explore.jobs.saturating_add(failed.len()), |&((kind, novelty), ref stories)| {
            let (setup, interrupt) = (space.setup(&Arc::default()), &explore.interrupt);
            (kind, shrink::LiveShrinker { kind, novelty, setup, deadline, interrupt }.failure(stories))
        });
    let mut result = Exploration::new(explore, &space, totals);
    shrunk.into_iter().for_each(|(kind, failure)| result.add_failure(kind, failure));

    differences.sort_by_key(|it| it.seed);
    let (listed, others): (Vec<_>, Vec<_>) = differences.into_iter().partition(|it| it.difference.listed_as.is_some());
    result.not_modelled.clear();
    result.live = Some(LiveExploration {
        target: target.id.clone(),
        not_observable: not_observable(),
        stories_cut_short: cut_short,
        stories,
        stories_with_listed_differences: listed.len() as u64,
        stories_with_other_differences: others.len() as u64,
        model_differences: [others, listed].into_iter().flat_map(|it| it.into_iter().take(MOST_DIFFERENCES)).collect(),
    });
    result
}

impl LiveSearch {
    fn setup(&self, heartbeat: &Arc<Heartbeat>) -> LiveSetup {
        LiveSetup { target: self.target.clone(), evaluator: self.evaluator(), heartbeat: heartbeat.clone() }
    }

    fn story(&self, seed: u64, heartbeat: &Arc<Heartbeat>) -> Script {
        let ((opening, mut script), semantics) = (Opening::new(seed, self.policy.as_deref()), self.target.semantics());
        script.name_semantics(semantics);
        let (chooser, heartbeat) = (Box::new(Seeded::new(seed)), heartbeat.clone());
        let setup = Setup { semantics, evaluator: self.evaluator(), chooser, heartbeat, detail: Detail::Findings };
        let (modelled, mut steps) = (for_the_simulator(&script, Vec::new()), Vec::new());
        let record = Run::perform(&modelled, setup, |run| {
            modelled.steps.iter().for_each(|step| run.step(step));
            steps = opening.tell(run, &script);
        });
        assert!(!steps.is_empty(), "seed {seed} makes no story: {:?}", record.failure);
        // As in a file, each step has an offset of its own.
        steps.iter_mut().enumerate().for_each(|(place, step)| step.offset = place);
        Script { steps, ..script }
    }
}

impl SearchSpace for LiveSearch {
    type RunId = u64;
    type ThreadState = ();

    fn thread_state(&self) {}

    fn next_run(&self) -> NextRun<u64> {
        self.seeds.next()
    }

    fn run(&self, &seed: &u64, (): &(), heartbeat: &Arc<Heartbeat>, _: Detail) -> (Record, Arc<Script>) {
        let script = self.story(seed, heartbeat);
        let mut run = self.setup(heartbeat).run_and_compare(&script, seed, None);
        // A story expects nothing.
        run.record.mismatches.clear();
        let taken = Script { steps: run.record.transcript.clone(), ..script };
        let so_far = &mut *self.so_far.lock();
        so_far.cut_short += u64::from(run.skipped.is_some());
        so_far.failures.add(seed, &taken, &run);
        if run.skipped.is_none() && run.model_differences.is_empty() && so_far.stories.len() < MOST_STORIES {
            so_far.stories.insert(seed, taken.to_string());
        }
        let difference = run.model_differences.into_iter().next();
        so_far.differences.extend(difference.map(|difference| StoryDifference {
            seed,
            difference,
            text: taken.to_string(),
        }));
        (run.record, Arc::new(taken))
    }

    /// A real program does not repeat event for event.
    fn is_rechecked(_: &u64) -> bool {
        false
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

//! What an audit runs when it is given no results. They pass through JSON, so that they are read like any others.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use permitsim_engine::ports::RuleEvaluator;
use permitsim_engine::semantics::Semantics;
use serde::Serialize;

use super::Results;
use crate::helpers::parallel;
use crate::live::Target;
use crate::replay::{Replay, ReplayDocument};
use crate::scenario::{Net, Scenario};
use crate::search::{Bounds, Explore, OwnPolicy};

const SEEDS: u64 = 20_000;
const LIVE_SEEDS: u64 = 120;
const SEEDS_ON_TURMOIL: u64 = 1_000;
/// A search that makes no run fails.
const LEAST_TIME: Duration = Duration::from_millis(500);

/// The work is fixed, so that a report repeats. `time` only cuts it short, as on a slow machine or a debug build.
pub(crate) fn perform(
    semantics: Semantics,
    policy: Option<Arc<OwnPolicy>>,
    evaluator: &Arc<dyn RuleEvaluator>,
    time: Duration,
    stop: &Arc<AtomicBool>,
    mut progress: impl FnMut(&str, u64),
) -> anyhow::Result<Vec<Results>> {
    let began = Instant::now();
    let replay = |scenario| Replay::new(scenario).evaluator(evaluator.clone()).run();
    let outcomes: Vec<_> = Scenario::builtin().iter().map(replay).collect();
    let mut all = vec![read_back("the built-in scenarios", &ReplayDocument::of(&outcomes))?];

    let mut searches = vec![
        ("the search".to_owned(), Explore::seeds(0..SEEDS).policy(policy.clone())),
        ("the search on turmoil".to_owned(), Explore::seeds(0..SEEDS_ON_TURMOIL).net(Net::Turmoil).policy(policy)),
    ];
    for scenario in Scenario::read_all("builtin:exhaustive".as_ref())? {
        searches.push((
            format!("the exhaustive search of {}", scenario.name()),
            Explore::exhaustive(&scenario, Bounds::default()),
        ));
    }
    for (name, explore) in searches.into_iter().take_while(|_| !stop.load(Ordering::Relaxed)) {
        let share = time.saturating_sub(began.elapsed()) / 2;
        let explore = explore
            .interrupt(stop.clone())
            .semantics(semantics)
            .evaluator(evaluator.clone())
            .time(share.max(LEAST_TIME));
        all.push(read_back(&name, &explore.run_with_progress(|runs| progress(&name, runs)))?);
    }
    Ok(all)
}

/// The same on a real program: the built-in scenarios that were written for it, and then generated stories.
pub(crate) fn perform_live(
    target: &Target,
    policy: Option<Arc<OwnPolicy>>,
    evaluator: &Arc<dyn RuleEvaluator>,
    time: Duration,
    stop: &Arc<AtomicBool>,
    progress: impl Fn(&str, u64) + Sync,
) -> anyhow::Result<Vec<Results>> {
    let (began, done) = (Instant::now(), AtomicU64::new(0));
    let mut scenarios = Scenario::builtin();
    scenarios.retain(|scenario| scenario.semantics() == target.semantics());
    let outcomes = parallel::map(&scenarios, parallel::three_jobs_to_two_cores(), |scenario| {
        progress("the built-in scenarios", done.fetch_add(1, Ordering::Relaxed));
        (!stop.load(Ordering::Relaxed))
            .then(|| Replay::new(scenario).target(target.clone()).evaluator(evaluator.clone()).run())
    });
    let outcomes: Vec<_> = outcomes.into_iter().flatten().collect();
    let replayed = read_back("the built-in scenarios", &ReplayDocument::of(&outcomes))?;
    if stop.load(Ordering::Relaxed) {
        return Ok(vec![replayed]);
    }
    let explore =
        Explore::live(target, 0..LIVE_SEEDS).policy(policy).time(time.saturating_sub(began.elapsed()).max(LEAST_TIME));
    let found = explore.interrupt(stop.clone()).run_with_progress(|runs| progress("the search", runs));
    Ok(vec![replayed, read_back("the search", &found)?])
}

fn read_back(name: &str, result: &impl Serialize) -> anyhow::Result<Results> {
    Results::parse(name, &serde_json::to_string(result)?)
}

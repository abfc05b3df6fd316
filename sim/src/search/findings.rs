//! Turning the runs that failed into findings, each with the shortest scenario that shows it.

use std::sync::Arc;

use super::shrink::{Shrinker, to_text, with_short_names};
use super::space::SearchSpace;
use super::totals::{FailedRuns, FailureKind};
use super::{Exploration, Explore, Failure, Finding, SearchKind};
use crate::helpers::{Text, watchdog};
use crate::replay::{Outcome, Replay};
use crate::scenario::{Scenario, Script};
use crate::simulator::run::Detail;

/// A scenario this short is not worth trying to beat.
const SHORT_ENOUGH: usize = 4;
/// Begins the comment on a scenario's first line.
const HEADING: &str = "# Found by `permitsim explore`:";

/// A failed run, shrunk, and then replayed from its text as `replay` would.
struct Shrunk {
    seed: u64,
    text: String,
    steps: usize,
    replayed: Outcome,
    /// What the replay said, if it failed in the same way.
    message: Option<String>,
}

impl Exploration {
    pub(super) fn add_failed_runs<S: SearchSpace>(
        &mut self,
        explore: &Explore,
        space: &Arc<S>,
        kind: FailureKind,
        failed: &FailedRuns<S::RunId>,
    ) {
        let as_seen = failed.least.iter().map(|(id, message)| Failure {
            message: message.clone(),
            runs: failed.count,
            first_seed: S::seed(id),
            seed: S::seed(id),
            steps: 0,
            reproduces: false,
            scenario: None,
            text: None,
            picture: None,
            hung: kind == FailureKind::Hung,
        });
        let with_scenario = |first: Failure| match shortest(explore, space, kind, failed) {
            Some(shrunk) => shrunk.complete(first),
            None => first,
        };
        match kind {
            FailureKind::Violation(invariant) => {
                let evidence = as_seen.take(1).map(with_scenario);
                self.violations.extend(evidence.map(|evidence| Finding { invariant, evidence }));
            }
            FailureKind::Aborted | FailureKind::Mismatch => self.failures.extend(as_seen.take(1).map(with_scenario)),
            FailureKind::NotDeterministic => self.failures.extend(as_seen.take(1)),
            FailureKind::Hung => self.failures.extend(as_seen),
        }
    }
}

fn shortest<S: SearchSpace>(
    explore: &Explore,
    space: &Arc<S>,
    kind: FailureKind,
    failed: &FailedRuns<S::RunId>,
) -> Option<Shrunk> {
    let mut best: Option<Shrunk> = None;
    for new in failed.least.keys().filter_map(|id| Shrunk::of(explore, space, kind, id.clone())) {
        let best = match &mut best {
            Some(best) if new.message.is_none() || best.message.is_some() && best.steps <= new.steps => best,
            best => best.insert(new),
        };
        if best.message.is_some() && (best.steps <= SHORT_ENOUGH || kind == FailureKind::Mismatch) {
            break;
        }
    }
    best
}

impl Shrunk {
    fn of<S: SearchSpace>(explore: &Explore, space: &Arc<S>, kind: FailureKind, id: S::RunId) -> Option<Self> {
        let (space, semantics, seed) = (space.clone(), explore.semantics, S::seed(&id));
        let shrink = move |heartbeat| {
            let (record, settings) = space.run(&id, &space.thread_state(), &heartbeat, Detail::Story);
            let mut script =
                Script { title: None, violations: Vec::new(), steps: record.transcript, ..Script::clone(&settings) };
            script.name_semantics(semantics);
            to_text(Shrinker { kind, semantics, evaluator: space.evaluator(), heartbeat }.shrink(script))
        };
        let (text, steps) = watchdog::supervise(watchdog::PATIENCE, shrink).ok()?;
        let text = if let SearchKind::Random(_) = explore.kind { with_short_names(&text) } else { text };
        // With the heading, so that the replay's line numbers are those of the file.
        let scenario = Scenario::parse("", &format!("{HEADING}\n{text}")).ok()?;
        let replayed = Replay::new(&scenario).evaluator(explore.evaluator.clone()).run();
        let message = match kind {
            FailureKind::Violation(invariant) => {
                replayed.violations.iter().find(|found| found.invariant == invariant).map(|found| found.message.clone())
            }
            FailureKind::Mismatch => replayed.mismatches.first().map(|mismatch| mismatch.message.clone()),
            FailureKind::Aborted | FailureKind::Hung | FailureKind::NotDeterministic => replayed.failure.clone(),
        };
        Some(Self { seed, text, steps, replayed, message })
    }

    /// Adds this scenario to the failure as it was first seen.
    fn complete(self, first: Failure) -> Failure {
        let reproduces = self.message.is_some();
        let message = self.message.unwrap_or(first.message);
        let (text, picture) = (format!("{HEADING} {}\n{}", Text(&message), self.text), self.replayed.picture());
        Failure {
            message,
            seed: self.seed,
            steps: self.steps,
            reproduces,
            text: Some(text),
            picture: Some(picture),
            ..first
        }
    }
}

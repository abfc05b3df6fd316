//! Turning the runs that failed into findings, each with the shortest scenario that shows it.

use std::sync::Arc;

use super::shrink::{Shrinker, to_text, with_short_names};
use super::simplify::Author;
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
pub(super) const HEADING: &str = "# Found by `permitsim explore`:";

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
            hung: kind == FailureKind::Hung,
            ..Failure::as_seen(message.clone(), failed.count, S::seed(id))
        });
        let with_scenario = |first: Failure| match shortest(explore, space, kind, failed) {
            Some(shrunk) => shrunk.complete(first),
            None => first,
        };
        match kind {
            FailureKind::NotDeterministic => self.failures.extend(as_seen.take(1)),
            FailureKind::Hung => self.failures.extend(as_seen),
            _ => as_seen.take(1).for_each(|first| self.add_failure(kind, with_scenario(first))),
        }
    }

    pub(super) fn add_failure(&mut self, kind: FailureKind, evidence: Failure) {
        self.ok = false;
        match kind {
            FailureKind::Violation(invariant) => self.violations.push(Finding { invariant, evidence }),
            _ => self.failures.push(evidence),
        }
    }
}

impl Failure {
    /// With no scenario yet.
    pub(super) fn as_seen(message: String, runs: u64, seed: u64) -> Self {
        let (steps, reproduces, confirmed, in_model, scenario, text, picture, hung) = Default::default();
        Self {
            message,
            runs,
            first_seed: seed,
            seed,
            steps,
            reproduces,
            confirmed,
            in_model,
            scenario,
            text,
            picture,
            hung,
        }
    }
}

impl FailureKind {
    /// What a replay said, if it failed in this way.
    pub(super) fn shown_by(self, replayed: &Outcome) -> Option<String> {
        match self {
            Self::Violation(invariant) => {
                replayed.violations.iter().find(|found| found.invariant == invariant).map(|found| found.message.clone())
            }
            Self::Mismatch => replayed.mismatches.first().map(|mismatch| mismatch.message.clone()),
            Self::Aborted | Self::Hung | Self::NotDeterministic => replayed.failure.clone(),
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
        if explore.interrupt.load(std::sync::atomic::Ordering::Relaxed)
            || best.message.is_some() && (best.steps <= SHORT_ENOUGH || kind == FailureKind::Mismatch)
        {
            break;
        }
    }
    best
}

impl Shrunk {
    fn of<S: SearchSpace>(explore: &Explore, space: &Arc<S>, kind: FailureKind, id: S::RunId) -> Option<Self> {
        let (space, semantics, seed) = (space.clone(), explore.semantics, S::seed(&id));
        let author = if let SearchKind::Exhaustive(..) = explore.kind { Author::User } else { Author::Generator };
        let interrupt = explore.interrupt.clone();
        let shrink = move |heartbeat| {
            let (record, settings) = space.run(&id, &space.thread_state(), &heartbeat, Detail::Story);
            let mut script =
                Script { title: None, violations: Vec::new(), steps: record.transcript, ..Script::clone(&settings) };
            script.name_semantics(semantics);
            to_text(
                Shrinker { kind, author, semantics, evaluator: space.evaluator(), heartbeat, interrupt }.shrink(script),
            )
        };
        let (text, steps) = watchdog::supervise(watchdog::PATIENCE, shrink).ok()?;
        let text = if let SearchKind::Random(_) = explore.kind { with_short_names(&text) } else { text };
        // With the heading, so that the replay's line numbers are those of the file.
        let scenario = Scenario::parse("", &format!("{HEADING}\n{text}")).ok()?;
        let replayed = Replay::new(&scenario).evaluator(explore.evaluator.clone()).run();
        let message = kind.shown_by(&replayed);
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

//! A run on a real program: what the rig has seen goes to the checker, and is compared with the simulator's run.

mod journal;
mod listed;
mod model;

use std::sync::Arc;

pub(super) use journal::{is_judged, is_observable};
pub(crate) use model::{ModelDifference, for_the_simulator};
use permitsim_checker::Invariant;
use permitsim_engine::ports::RuleEvaluator;
use serde::Serialize;

use super::{Mismatch, Outcome, Replay};
use crate::helpers::watchdog::Heartbeat;
use crate::live::{Target, TargetId, why_not_live};
use crate::scenario::{Script, Step};
use crate::simulator::run::Record;

/// Offsets are those of steps.
#[derive(Default)]
pub(crate) struct LiveRun {
    /// With its story and its transcript.
    pub(crate) record: Record,
    /// The step that cannot be done live, and why. The run has taken those before it, or none.
    pub(crate) skipped: Option<(Option<usize>, String)>,
    pub(crate) not_checked: Vec<(usize, String)>,
    pub(crate) model_differences: Vec<ModelDifference>,
    /// The invariants that the same steps break in the simulator.
    pub(crate) modelled_violations: Vec<Invariant>,
    /// A request was held up by the saving of another's answer.
    has_stalled: bool,
}

/// What live runs need besides their steps.
#[derive(Clone)]
pub(crate) struct LiveSetup {
    pub(crate) target: Target,
    pub(crate) evaluator: Arc<dyn RuleEvaluator>,
    pub(crate) heartbeat: Arc<Heartbeat>,
}

impl LiveSetup {
    pub(crate) fn run(&self, script: &Script, seed: u64, unforeseen: Option<Vec<String>>) -> LiveRun {
        if let Some((offset, why)) = why_not_live(script) {
            return LiveRun { skipped: Some((offset, why.to_owned())), ..LiveRun::default() };
        }
        self.heartbeat.begin(seed);
        let seen = self.target.run(script, seed, unforeseen, || self.heartbeat.beat());
        journal::read(seen, script, &*self.evaluator)
    }

    /// The same, and then in the simulator.
    pub(crate) fn run_and_compare(&self, script: &Script, seed: u64, unforeseen: Option<Vec<String>>) -> LiveRun {
        let run = self.run(script, seed, unforeseen);
        let (model_differences, modelled_violations) = model::differences(&run, script, self);
        LiveRun { model_differences, modelled_violations, ..run }
    }
}

/// What an [`Outcome`] has besides, if its run was live.
#[derive(Clone, Serialize)]
pub(crate) struct LiveOutcome {
    pub(crate) target: TargetId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) skipped: Option<String>,
    pub(crate) not_checked: Vec<Mismatch>,
    not_observable: Vec<Invariant>,
    pub(crate) model_differences: Vec<ModelDifference>,
    #[serde(skip)]
    pub(super) took_every_step: bool,
    /// It could not be had by running again.
    #[serde(skip)]
    pub(super) story: Arc<Record>,
}

pub(crate) fn not_observable() -> Vec<Invariant> {
    Invariant::ALL.iter().copied().filter(|invariant| !is_observable(*invariant)).collect()
}

impl Outcome {
    pub(crate) fn judge_live(replay: Replay, target: TargetId, run: LiveRun) -> Self {
        let LiveRun { record, skipped, not_checked, model_differences, .. } = run;
        let (source, script) = (replay.scenario.source.clone(), replay.scenario.script.clone());
        let (story, names) = (record.story.clone(), record.names.clone());
        let story = Record {
            story,
            names,
            excuses: record.excuses.clone(),
            warnings: record.warnings.clone(),
            ..Record::default()
        };
        let unseen = script.violations.iter().filter(|invariant| !is_observable(**invariant));
        let unseen = unseen.map(|invariant| (None, format!("the violation of {invariant}: an outsider cannot see it")));
        let not_checked = not_checked.into_iter().map(|(offset, what)| (Some(source.line(offset)), what)).chain(unseen);
        let not_checked = not_checked.map(|(line, message)| Mismatch { line, message, seen: Vec::new() }).collect();

        let has_a_schedule =
            script.steps.iter().any(|step| matches!(&step.value, Step::Race(race) if race.schedule.is_some()));
        let took_every_step = skipped.is_none() && record.failure.is_none();
        let went_as_written = skipped.is_none() && !has_a_schedule;
        let mut outcome = Self::judge_against(replay, record, |invariant| went_as_written && is_observable(invariant));
        let skipped = skipped.map(|(offset, why)| match offset {
            Some(offset) => (source.line(offset), format!("line {}: {why}", source.line(offset))),
            None => (1, why),
        });
        // What went wrong before that step stands.
        if let Some((line, why)) = skipped.as_ref().filter(|_| !outcome.ok) {
            outcome.warnings.push(super::Warning { line: *line, message: format!("the run ended early, at {why}") });
        }
        let skipped = skipped.map(|(_, why)| why).filter(|_| outcome.ok);
        outcome.ok &= skipped.is_none();
        let (not_observable, story) = (not_observable(), Arc::new(story));
        Self {
            live: Some(LiveOutcome {
                target,
                skipped,
                not_checked,
                not_observable,
                model_differences,
                took_every_step,
                story,
            }),
            ..outcome
        }
    }

    /// Why it could not be run on its target.
    pub(crate) fn skipped(&self) -> Option<&str> {
        self.live.as_ref()?.skipped.as_deref()
    }
}

//! Running a scenario, and judging the run against what the scenario expects.

mod cause;
mod comparison;
mod document;
mod evidence;
mod excuses;
mod judge;
pub(crate) mod live;
#[cfg(feature = "cli")]
pub(crate) mod markup;
mod narrative;
pub(crate) mod outcome;
pub(crate) mod picture;
mod recorded;
mod seeds;
mod timeline;

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use document::{ReplayDocument, all_held};
pub use evidence::Evidence;
pub(crate) use excuses::ExcuseCounter;
pub use excuses::ExcuseGroup;
pub use outcome::{ExcusedCase, Mismatch, Outcome, Violation, Warning};
use permitsim_engine::ports::RuleEvaluator;
use permitsim_engine::rules::StarlarkEvaluator;
use permitsim_engine::semantics::Semantics;

use self::comparison::{Baseline, Comparison, Ending};
use self::seeds::{NotedSeed, TriedChoices};
use crate::helpers::watchdog::{self, Heartbeat, Stuck};
use crate::live::Target;
use crate::scenario::{Located, Name, Reply, Scenario, Step};
use crate::simulator::run::{Detail, Record, Run, Setup};
use crate::simulator::world::Chooser;

/// Replays a scenario file, every one below a directory, or `builtin:NAME`, each under 20 seeds. For a `#[test]`.
///
/// # Panics
/// If one cannot be read, or with its timeline if one fails.
///
/// ```
/// permitsim::assert_passes("builtin:net_allow_unwritable_strict"); // Or "tests/scenarios".
/// ```
#[track_caller]
pub fn assert_passes(path: impl AsRef<Path>) {
    const SEEDS: NonZeroU64 = NonZeroU64::new(20).unwrap();
    let scenarios = match Scenario::read_all(path.as_ref()) {
        Ok(scenarios) => scenarios,
        Err(error) => panic!("{}", crate::helpers::Text(error)),
    };
    for scenario in &scenarios {
        let outcome = Replay::new(scenario).seeds(SEEDS).run();
        assert!(outcome.ok(), "{}", anstream::adapter::strip_str(&outcome.timeline()));
    }
}

/// How to run a scenario.
///
/// ```
/// use permitsim::{Replay, Scenario};
///
/// let scenario = Scenario::parse("once.toml", r#"
///     format = 1
///     steps = [
///       { request = { id = "a", host = "api.example.com" } },
///       { answer = { to = "a", with = "allow-once" } },
///       { expect = { allowed = "a", prompts = 1 } },
///     ]"#)?;
/// let outcome = Replay::new(&scenario).run();
/// assert!(outcome.ok(), "{}", outcome.timeline());
/// # Ok::<(), permitsim::ScenarioError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Replay {
    pub(crate) scenario: Scenario,
    pub(crate) semantics: Semantics,
    pub(crate) seed: u64,
    seeds: NonZeroU64,
    evaluator: Arc<dyn RuleEvaluator>,
    patience: Duration,
    target: Option<Target>,
}

impl Replay {
    /// With the scenario's own semantics, and seed 0.
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            scenario: scenario.clone(),
            semantics: scenario.semantics,
            seed: 0,
            seeds: NonZeroU64::MIN,
            evaluator: Arc::new(StarlarkEvaluator),
            patience: watchdog::PATIENCE,
            target: None,
        }
    }

    /// The seed for what the scenario leaves open: the order within a race, and what survives a power loss.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Tries this many seeds in a row. The outcome, with its counts, is that of the first to fail, or else of the first.
    pub fn seeds(self, seeds: NonZeroU64) -> Self {
        Self { seeds, ..self }
    }

    /// Other semantics than the scenario's own ask what would have happened. Every violation then counts, expected or
    /// not, and unmet expectations are only differences. Unused answers are skipped, and new prompts declined.
    pub fn semantics(self, semantics: Semantics) -> Self {
        Self { semantics, ..self }
    }

    /// What reads the simulated rule files. By default that is Starlark in this process, with no hard limits.
    pub fn evaluator(self, evaluator: Arc<dyn RuleEvaluator>) -> Self {
        Self { evaluator, ..self }
    }

    /// Runs the steps on this program, under whose semantics a scenario that was written for others is a "what if?".
    pub(crate) fn target(self, target: Target) -> Self {
        Self { semantics: target.semantics(), target: Some(target), ..self }
    }

    /// Runs it. A panic in the engine or a stuck task is the outcome's failure.
    pub fn run(self) -> Outcome {
        let replay = self.clone();
        watchdog::supervise(self.patience, move |heartbeat| replay.run_here(&heartbeat)).unwrap_or_else(
            |Stuck { seed }| {
                let record = Record { failure: Some(watchdog::stuck(self.patience)), ..Record::default() };
                Outcome::judge(self.seed(seed), record)
            },
        )
    }

    pub(crate) fn run_here(self, heartbeat: &Arc<Heartbeat>) -> Outcome {
        self.try_seeds(heartbeat).compared(heartbeat)
    }

    fn try_seeds(self, heartbeat: &Arc<Heartbeat>) -> Outcome {
        let (mut outcome, choices) = self.clone().try_seed(heartbeat, &NotedSeed::new(self.seed));
        // A run that never consulted its seed is the same under every other.
        let others = if choices == 0 { 0 } else { self.seeds.get() - 1 };
        let (mut tried, mut other_excuses) = (1, ExcuseCounter::default());
        // A live run has choices of its own, and a "what if?" is two runs.
        let (mut passed, follows_from_its_choices) =
            (TriedChoices::default(), self.target.is_none() && !self.is_what_if());
        while tried <= others && outcome.ok() {
            let seed = self.seed.wrapping_add(tried);
            tried += 1;
            if let Some(excuses) = passed.repeated_by(seed) {
                heartbeat.beat();
                other_excuses.add_run(&seed, excuses.iter().cloned());
                continue;
            }
            let chooser = NotedSeed::new(seed);
            let (mut other, _) = self.clone().seed(seed).try_seed(heartbeat, &chooser);
            if !other.ok() {
                std::mem::swap(&mut outcome, &mut other);
            }
            let excuses: Vec<_> = other.excuses.into_iter().map(|case| case.excuse).collect();
            if follows_from_its_choices {
                passed.add(&chooser, &excuses);
            }
            other_excuses.add_run(&other.seed, excuses);
        }
        Outcome { seeds_tried: tried, excuses_under_other_seeds: other_excuses.groups(|seed| *seed), ..outcome }
    }

    /// Returns also how often the seed had a say.
    fn try_seed(self, heartbeat: &Arc<Heartbeat>, chooser: &NotedSeed) -> (Outcome, u64) {
        let Some(target) = self.target.clone() else {
            let record = self.perform_with(heartbeat, Detail::Findings, Box::new(chooser.clone()));
            let choices = record.choices;
            return (Outcome::judge(self, record), choices);
        };
        let unforeseen = self.is_what_if().then(|| {
            let as_written = self.as_written().perform(heartbeat, Detail::Findings);
            let unasked =
                as_written.names.requests.into_iter().zip(as_written.reviews).filter(|(_, reviews)| *reviews == 0);
            unasked.map(|(name, _)| name.to_string()).collect()
        });
        let setup = live::LiveSetup { target, evaluator: self.evaluator.clone(), heartbeat: heartbeat.clone() };
        let run = setup.run_and_compare(&self.scenario.script, self.seed, unforeseen);
        let choices = run.record.choices;
        (Outcome::judge_live(self, setup.target.id, run), choices)
    }

    pub(crate) fn is_what_if(&self) -> bool {
        self.has_other_semantics() || self.scenario.changed.is_some()
    }

    pub(crate) fn has_other_semantics(&self) -> bool {
        self.semantics != self.scenario.semantics
    }

    /// With the scenario's own steps and semantics, in the simulator.
    fn as_written(&self) -> Self {
        let scenario = self.scenario.changed.as_ref().map_or(&self.scenario, |changed| &changed.original);
        Self::new(scenario).seed(self.seed).evaluator(self.evaluator.clone())
    }

    /// Whether the step at this offset comes from the command line.
    fn is_new(&self, offset: usize) -> bool {
        self.scenario.changed.as_ref().is_some_and(|changed| changed.offsets.contains(&offset))
    }

    /// The same run again, with its lines. `None` if it gets stuck.
    pub(crate) fn narrate(&self) -> Option<Record> {
        let replay = self.clone();
        watchdog::supervise(self.patience, move |heartbeat| replay.perform(&heartbeat, Detail::Story)).ok()
    }

    fn perform(&self, heartbeat: &Arc<Heartbeat>, detail: Detail) -> Record {
        self.perform_with(heartbeat, detail, Box::new(NotedSeed::new(self.seed)))
    }

    fn perform_with(&self, heartbeat: &Arc<Heartbeat>, detail: Detail, chooser: Box<dyn Chooser>) -> Record {
        let script = &*self.scenario.script;
        let setup = |semantics, detail| {
            heartbeat.begin(self.seed);
            Setup { semantics, evaluator: self.evaluator.clone(), chooser, heartbeat: heartbeat.clone(), detail }
        };
        if !self.is_what_if() {
            return Run::script(script, setup(self.semantics, detail));
        }

        // A review is new if the request had fewer as the scenario was written, and no step will answer it.
        let baseline = self.as_written().perform(heartbeat, Detail::Findings);
        let foreseen: BTreeMap<_, _> = baseline.names.requests.into_iter().zip(baseline.reviews).collect();
        let mut last_answer = BTreeMap::new();
        for (index, step) in script.steps.iter().enumerate() {
            let answers = step.members().filter(|member| matches!(member, Step::Answer(reply) if !reply.late));
            last_answer.extend(answers.filter_map(Step::request).map(|name| (name.value.clone(), index)));
        }
        Run::perform(script, setup(self.semantics, detail), |run| {
            for (index, step) in script.steps.iter().enumerate() {
                if matches!(step.value, Step::Answer(_)) && !self.is_new(step.offset) {
                    run.step_if_possible(step);
                } else {
                    run.step(step);
                }
                while !run.has_failed()
                    && let Some(name) = run.reviews().find(|name, reviews| {
                        foreseen.get(name).is_none_or(|foreseen| reviews > *foreseen)
                            && last_answer.get(name).is_none_or(|last| *last <= index)
                    })
                {
                    let decline = Step::Answer(Box::new(Reply::of_nobody(Name::made(name))));
                    run.step(&Located { value: decline, offset: step.offset });
                }
            }
        })
    }
}

impl Outcome {
    fn compared(self, heartbeat: &Arc<Heartbeat>) -> Self {
        let replay = &self.replay;
        let Some(changed) = &replay.scenario.changed else { return self };
        let after = self.ending(heartbeat);
        let modelled = replay.as_written().perform(heartbeat, Detail::Story);
        let is_recorded = !changed.original.script.transcripts.is_empty() && modelled.mismatches.is_empty();
        let violated = modelled.violations.iter().map(|(invariant, ..)| *invariant);
        let violated = violated.filter(|invariant| self.live.is_none() || live::is_observable(*invariant)).collect();
        let modelled = Ending { story: modelled.into(), violated };
        let (baseline, before) = match &replay.target {
            _ if is_recorded => (Baseline::Recorded, modelled),
            None => (Baseline::AsWritten, modelled),
            Some(target) => match replay
                .as_written()
                .target(target.keeping_no_home())
                .try_seed(heartbeat, &NotedSeed::new(replay.seed))
            {
                (run, _) if run.live.as_ref().is_some_and(|live| live.took_every_step) => {
                    (Baseline::AsWritten, run.ending(heartbeat))
                }
                _ => (Baseline::Modelled, modelled),
            },
        };
        Self { what_if: Comparison::of(&replay.scenario, baseline, &before, &after), ..self }
    }

    fn ending(&self, heartbeat: &Arc<Heartbeat>) -> Ending {
        let story = match &self.live {
            Some(live) => live.story.clone(),
            None => self.replay.perform(heartbeat, Detail::Story).into(),
        };
        Ending { story, violated: self.violations.iter().map(|found| found.invariant).collect() }
    }
}

#[cfg(test)]
mod tests {
    use permitsim_checker::{Counts, Invariant};
    use permitsim_engine::ports::BoxFuture;
    use permitsim_engine::rules::{RuleError, RuleFile};
    use serde_json::json;

    use super::*;

    /// Misbehaves inside the engine.
    struct Faulty(fn() -> BoxFuture<'static, ()>);

    impl RuleEvaluator for Faulty {
        fn evaluate<'a>(&'a self, path: &'a Path, text: &'a str) -> BoxFuture<'a, Result<RuleFile, RuleError>> {
            Box::pin(async move {
                self.0().await;
                RuleFile::parse_literal(path, text)
            })
        }
    }

    fn start_with(misbehave: fn() -> BoxFuture<'static, ()>, patience: Duration) -> Outcome {
        let text = "format = 1\nsteps = [{ write = { text = '' } }, { start = {} }]";
        let replay = Replay::new(&Scenario::parse("faulty.toml", text).unwrap()).seed(7);
        let outcome = Replay { patience, ..replay }.evaluator(Arc::new(Faulty(misbehave))).run();
        assert!(!outcome.ok());
        assert_eq!(outcome.seed, 7);
        outcome
    }

    #[test]
    fn counts_excuses_and_warnings_reach_the_outcome_and_fail_nothing() {
        let text = "format = 1\nsteps = [\n{ start = {} },\n]";
        let offset = text.find("{ start").unwrap();
        let mut excuse = json!({ "invariant": "deny-is-final", "rule": "r", "file": "f", "cause": "removed" });
        let mut record = Record {
            excuses: vec![(Some(offset), serde_json::from_value(excuse.clone()).unwrap())],
            warnings: vec![(offset, "idle".to_owned())],
            evaluated_on_trust: 4,
            ..Record::default()
        };
        record.counts[Invariant::DenyIsFinal as usize] = Counts::new(3, 2, 1);
        let outcome = Outcome::judge(Replay::new(&Scenario::parse("a.toml", text).unwrap()), record);
        assert_eq!((outcome.ok(), &*outcome.summary()), (true, "0 prompts; 1 excuse; 1 warning"));
        let written = json!(outcome);
        assert_eq!(["exercised", "abstained", "excused"].map(|count| &written[count]["deny-is-final"]), [3, 2, 1]);
        excuse["line"] = 3.into();
        assert_eq!((&written["excuses"], &written["evaluated_on_trust"]), (&json!([excuse]), &json!(4)));
        assert_eq!(written["warnings"], json!([{ "line": 3, "message": "idle" }]));
    }

    #[test]
    fn a_panic_is_a_failure() {
        let outcome = start_with(|| Box::pin(async { panic!("out of luck") }), watchdog::PATIENCE);
        assert_eq!(outcome.failure.as_deref(), Some("panic: out of luck"));
    }

    #[test]
    fn a_task_that_is_never_woken_is_a_violation() {
        let outcome = start_with(|| Box::pin(std::future::pending()), watchdog::PATIENCE);
        assert_eq!(outcome.violations[0].message, "task load:main is stuck");
    }

    #[test]
    fn a_task_that_never_rests_is_a_failure() {
        let spin = || -> BoxFuture<'static, ()> {
            Box::pin(async {
                loop {
                    futures_lite::future::yield_now().await;
                }
            })
        };
        let failure = start_with(spin, watchdog::PATIENCE).failure.unwrap();
        assert!(failure.starts_with("stuck: task load:main is still busy"), "{failure}");
    }

    #[test]
    fn a_poll_that_never_returns_is_a_failure() {
        let block = || -> BoxFuture<'static, ()> {
            loop {
                std::thread::park();
            }
        };
        let failure = start_with(block, Duration::from_millis(50)).failure.unwrap();
        assert!(failure.starts_with("stuck: a task did not reach a suspension point"), "{failure}");
    }
}

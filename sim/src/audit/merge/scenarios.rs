//! Merging replayed scenarios.

use std::collections::BTreeSet;

use permitsim_checker::Invariant;
use serde::Serialize;

use super::{Counterexample, Engine, Evidence, MergedResults, SeenIn};
use crate::audit::layer::Layer;
use crate::audit::results::{Name, Results, ScenarioResult};

/// A scenario that expects these invariants to break, and in which they did. It shows that their checks can fail.
#[derive(Serialize)]
pub(crate) struct ExpectedViolation {
    pub(crate) name: String,
    pub(crate) semantics: String,
    pub(crate) invariants: BTreeSet<Name<Invariant>>,
    #[serde(flatten)]
    pub(crate) counterexample: Counterexample,
}

/// With the result that it is in.
pub(super) fn each_scenario(all: &[Results]) -> impl Iterator<Item = (&String, &ScenarioResult)> {
    all.iter().flat_map(|results| results.scenarios.iter().map(|run| (&results.file, run)))
}

impl MergedResults {
    pub(super) fn add_scenarios(&mut self, all: &[Results]) {
        let (mut runs, mut scenarios) = (BTreeSet::new(), BTreeSet::new());
        for (file, run) in each_scenario(all).filter(|(_, run)| run.target.is_none()) {
            self.add_what_went_wrong(file, run);
            // Another seed may well make another run of the same scenario.
            let scenario = (&run.name, &run.scenario_hash, run.semantics.to_string());
            let is_new_run = runs.insert((scenario.clone(), &run.trace_hash));
            let is_new_scenario = scenarios.insert(scenario);
            if !run.expected().is_empty() {
                self.expected_violations.extend(is_new_scenario.then(|| ExpectedViolation::of(file, run)));
            } else if !run.semantics.agree_with(&self.semantics) {
                self.scenarios_under_other_semantics += u64::from(is_new_scenario);
            } else if is_new_run {
                self.scenarios_counted += u64::from(is_new_scenario);
                self.count_run(file, run);
            }
        }
    }

    fn add_what_went_wrong(&mut self, file: &str, run: &ScenarioResult) {
        let is_audited = run.semantics.agree_with(&self.semantics);
        // Under the audited semantics a violation refutes its claim, even if its author foresaw it.
        let mut broken = BTreeSet::new();
        for found in run.violations.iter().filter(|it| is_audited && broken.insert((&it.invariant, it.recording_only)))
        {
            let (engine, message) = if found.recording_only {
                (
                    Engine::recording(),
                    format!("in the recording, {} (observed at {})", found.message, found.seen.join(", ")),
                )
            } else {
                (self.our_engine(), found.message.clone())
            };
            self.add_violation(&engine, &found.invariant, counterexample(file, run, &message), seen_in(run));
        }
        let surprise = run.violations.iter().find(|found| !found.expected).map(|found| &*found.message);
        let is_shown = is_audited && surprise.is_some();
        let unexplained = (!run.ok && !is_shown).then(|| surprise.unwrap_or("it failed"));
        let failure = run.failure.as_deref().or(run.first_divergence.as_ref().map(|unmet| &*unmet.message));
        if let Some(failure) = failure.or(unexplained) {
            self.problems.add(counterexample(file, run, &format!("the scenario {}: {failure}", run.name)));
        }
        self.scenarios_with_warnings.extend((!run.warnings.is_empty()).then(|| run.name.clone()));
    }

    fn count_run(&mut self, file: &str, run: &ScenarioResult) {
        self.fault_coverage += &run.faults.known;
        self.ours().add_scenario(Layer::Scenarios, file, run);
    }
}

impl Evidence {
    pub(super) fn add_scenario(&mut self, layer: Layer, file: &str, run: &ScenarioResult) {
        self.add_counts(layer, file, &run.rows(), run.evaluated_on_trust);
        for excuse in run.excuses.iter().chain(&run.excuses_under_other_seeds) {
            let command = match (excuse.seed, run.repeat.rsplit_once(" --seed ")) {
                (Some(seed), Some((command, _))) => format!("{command} --seed {seed}"),
                _ => run.repeat.clone(),
            };
            self.add_excuse(excuse, file, Some(command));
        }
    }
}

impl ExpectedViolation {
    fn of(file: &str, run: &ScenarioResult) -> Self {
        let counterexample = counterexample(file, run, &run.violations[0].message);
        Self {
            name: run.name.clone(),
            semantics: run.semantics.to_string(),
            invariants: run.expected(),
            counterexample,
        }
    }
}

pub(super) fn seen_in(run: &ScenarioResult) -> SeenIn {
    SeenIn::Scenario(format!("{} {}", run.name, run.trace_hash))
}

pub(super) fn counterexample(file: &str, run: &ScenarioResult, message: &str) -> Counterexample {
    Counterexample {
        message: message.to_owned(),
        source: file.to_owned(),
        command: Some(run.repeat.clone()),
        text: run.text.clone(),
        picture: run.picture.clone(),
        ..Counterexample::default()
    }
}

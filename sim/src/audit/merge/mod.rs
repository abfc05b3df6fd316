//! Merging results. No run is counted twice, and whatever went wrong is kept even where its runs are not counted.

mod agreement;
mod evidence;
mod histories;
mod live;
mod nightly;
mod scenarios;
mod searches;
mod shards;
mod violating_runs;

use std::collections::BTreeSet;

pub(super) use evidence::{Counterexample, Engine, Evidence, Excuses, Reach};
use evidence::{Counterexamples, OUR_ENGINE};
use permitsim_checker::Invariant;
use permitsim_engine::semantics::Semantics;
pub(super) use scenarios::ExpectedViolation;
pub(super) use searches::SearchSummary;
use serde::Serialize;
use violating_runs::SeenIn;
pub(super) use violating_runs::{RunCount, ViolatingRuns};

use super::results::{FuzzTarget, History, LoomModel, Name, PlantedBug, Results, SearchResult, Switches};
use crate::simulator::coverage::FaultCoverage;

/// Serializes as its part of `audit.json`. What is skipped goes there in another form.
#[derive(Default, Serialize)]
pub(crate) struct MergedResults {
    pub(super) source_hash: String,
    pub(super) commits: BTreeSet<String>,
    /// Those of [`Self::ours`].
    #[serde(skip)]
    semantics: Switches,
    /// About our engine. `None` if there are only live runs and histories, and none is of it under these semantics.
    #[serde(skip)]
    ours: Option<Evidence>,
    #[serde(skip)]
    others: Vec<(Engine, Evidence)>,
    #[serde(skip)]
    pub(super) fault_coverage: FaultCoverage,
    /// All that went wrong, apart from violations of the invariants that this build knows.
    pub(super) problems: Counterexamples,
    pub(super) missing_shards: Vec<shards::MissingShards>,
    pub(super) unknown_names: BTreeSet<String>,
    pub(super) searches: Vec<SearchSummary>,
    pub(super) scenarios_counted: u64,
    pub(super) scenarios_under_other_semantics: u64,
    pub(super) scenarios_with_warnings: BTreeSet<String>,
    #[serde(rename = "proofs")]
    pub(super) expected_violations: Vec<ExpectedViolation>,
    pub(super) histories: Vec<History>,
    pub(super) live: Vec<live::LiveRuns>,
    pub(super) models: Vec<LoomModel>,
    pub(super) fuzz_targets: Vec<FuzzTarget>,
    pub(super) planted_bugs: Vec<PlantedBug>,
    pub(super) untried_bugs: BTreeSet<String>,
}

impl MergedResults {
    /// `asked` applies the command line's flags to the semantics that the results have.
    pub(crate) fn merge(mut all: Vec<Results>, asked: impl Fn(Semantics) -> Semantics) -> anyhow::Result<Self> {
        all.sort_by(|a, b| a.file.cmp(&b.file));
        let mut merged = Self {
            source_hash: agreement::one_build(&all)?,
            commits: all.iter().filter_map(|results| results.commit.clone()).collect(),
            semantics: agreement::one_semantics(&all, asked)?,
            ours: all.iter().any(Results::is_about_ours).then(Evidence::default),
            missing_shards: shards::missing(&all),
            unknown_names: all.iter().flat_map(Results::unknown_names).collect(),
            ..Self::default()
        };
        all.iter().for_each(|results| merged.add_problems(results));
        merged.add_searches(&all);
        merged.add_scenarios(&all);
        merged.add_nightly_layers(&all);
        merged.add_histories(&all);
        merged.add_live_scenarios(&all);
        Ok(merged)
    }

    /// Each engine that was checked, ours first. There is at least one.
    pub(super) fn engines(&self) -> impl Iterator<Item = (Engine, &Evidence)> {
        let ours = self.ours.iter().map(|evidence| (self.our_engine(), evidence));
        ours.chain(self.others.iter().map(|(engine, evidence)| (engine.clone(), evidence)))
    }

    /// Whether the first of [`Self::engines`] is ours under the audited semantics.
    pub(super) fn is_about_ours(&self) -> bool {
        self.ours.is_some()
    }

    fn our_engine(&self) -> Engine {
        Engine {
            name: OUR_ENGINE.to_owned(),
            semantics: Some(self.semantics.clone()),
            is_recording: false,
            target: None,
        }
    }

    fn ours(&mut self) -> &mut Evidence {
        self.ours.get_or_insert_default()
    }

    fn evidence_of(&mut self, engine: &Engine) -> &mut Evidence {
        if engine.is_ours() && engine.semantics.as_ref().is_some_and(|its| its.agree_with(&self.semantics)) {
            return self.ours();
        }
        let place = self.others.iter().position(|(other, _)| other == engine).unwrap_or_else(|| {
            self.others.push((engine.clone(), Evidence::default()));
            self.others.len() - 1
        });
        &mut self.others[place].1
    }

    /// An invariant of a later build has no row in the report, so its violation is a problem.
    fn add_violation(&mut self, engine: &Engine, invariant: &Name<Invariant>, found: Counterexample, seen: SeenIn) {
        match invariant {
            Name::Known(invariant) => {
                let evidence = self.evidence_of(engine);
                evidence.violations.entry(*invariant).or_default().add(found);
                evidence.violating_runs.entry(*invariant).or_default().add(seen);
            }
            Name::Unknown(name) => {
                let message = format!("{name}, which this build does not know, was violated: {}", found.message);
                self.problems.add(Counterexample { message, ..found });
            }
        }
    }

    /// A result that says it failed is never green, whether or not it says why.
    fn add_problems(&mut self, results: &Results) {
        let survivors = results
            .mutants
            .iter()
            .filter(|bug| !bug.caught)
            .map(|bug| format!("the planted bug {} survived", bug.name));
        let fuzzers = results
            .targets
            .iter()
            .filter(|target| !target.ok)
            .map(|target| format!("the fuzzer {} failed", target.name));
        let mut problems = results.problems.clone();
        if problems.is_empty() {
            problems.extend(survivors.chain(fuzzers));
        }
        let has_finding = |search: &SearchResult| !search.violations.is_empty() || !search.failures.is_empty();
        let is_explained = !problems.is_empty()
            || results.searches.iter().any(has_finding)
            || results.scenarios.iter().any(|run| !run.ok)
            || results.models.iter().any(|model| !model.ok)
            || !results.verified.violations.is_empty();
        if !is_explained && (!results.ok || results.searches.iter().any(|search| !search.ok)) {
            problems.push(format!("{} says that it failed, or ran nothing", results.file));
        }
        let found = |message| Counterexample { message, source: results.file.clone(), ..Counterexample::default() };
        problems.into_iter().for_each(|message| self.problems.add(found(message)));
        for model in results.models.iter().filter(|model| !model.ok) {
            self.add_violation(
                &self.our_engine(),
                &model.invariant,
                found(format!("the loom model {} failed", model.name)),
                SeenIn::LoomModel(model.name.clone()),
            );
        }
    }
}

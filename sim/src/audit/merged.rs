//! Merging results. No run is counted twice, and whatever went wrong is kept even where its runs are not counted.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use permitsim_engine::semantics::Semantics;
use serde::Serialize;

use super::agreement::{one_build, one_semantics};
use super::results::{Finding, FuzzTarget, Model, PlantedBug, Results, Search};
use super::shards::{self, Missing};
use crate::replay::picture::Picture;
use crate::scenario::Net;
use crate::scenario::semantics::describe_semantics;
use crate::search::{Bounds, SeedRange};
use crate::simulator::coverage::FaultCoverage;
use permitsim_checker::Invariant;

/// A way of checking.
#[derive(
    Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display, strum::EnumString, strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(super) enum Layer {
    Scenarios,
    Search,
    Turmoil,
    Exhaustive,
    Loom,
    Fuzz,
}

/// Something that happened, with what shows it.
#[derive(Clone, Serialize)]
pub(super) struct Counterexample {
    pub(super) message: String,
    pub(super) source: String,
    pub(super) command: Option<String>,
    /// The scenario.
    pub(super) text: Option<String>,
    #[serde(skip)]
    pub(super) picture: Option<Picture>,
}

/// A scenario that expects these invariants to break, and in which they did.
#[derive(Serialize)]
pub(super) struct Proof {
    pub(super) name: String,
    pub(super) semantics: String,
    pub(super) invariants: BTreeSet<Invariant>,
    #[serde(flatten)]
    pub(super) exhibit: Counterexample,
}

#[derive(Serialize)]
pub(super) struct Searched {
    pub(super) layer: Layer,
    pub(super) file: String,
    pub(super) seeds: Vec<SeedRange>,
    pub(super) scenario: Option<String>,
    #[serde(skip)]
    pub(super) scenario_hash: Option<String>,
    pub(super) bounds: Option<Bounds>,
    pub(super) runs: u64,
    pub(super) events: u64,
    pub(super) complete: bool,
    /// Not if a larger search had some of the same runs.
    pub(super) counted: bool,
    pub(super) commands: Vec<String>,
}

/// Serializes as its part of `audit.json`. What is skipped goes there in another form.
#[derive(Default, Serialize)]
pub(crate) struct MergedResults {
    pub(super) source_hash: String,
    pub(super) commits: BTreeSet<String>,
    pub(super) semantics: Semantics,
    /// Has the layers that ran something.
    #[serde(skip)]
    pub(super) counts: BTreeMap<Layer, BTreeMap<Invariant, u64>>,
    #[serde(skip)]
    pub(super) census: FaultCoverage,
    #[serde(skip)]
    pub(super) violations: Vec<(Invariant, Counterexample)>,
    /// All else that went wrong.
    pub(super) problems: Vec<Counterexample>,
    pub(super) missing_shards: Vec<Missing>,
    pub(super) searches: Vec<Searched>,
    pub(super) scenarios_counted: u64,
    pub(super) scenarios_under_other_semantics: u64,
    pub(super) proofs: Vec<Proof>,
    pub(super) models: Vec<Model>,
    pub(super) fuzz_targets: Vec<FuzzTarget>,
    pub(super) planted_bugs: Vec<PlantedBug>,
    pub(super) untried_bugs: BTreeSet<String>,
}

impl MergedResults {
    /// `asked` applies the command line's flags to the semantics that the results have.
    pub(crate) fn merge(mut all: Vec<Results>, asked: impl Fn(Semantics) -> Semantics) -> anyhow::Result<Self> {
        all.sort_by(|a, b| a.file.cmp(&b.file));
        let (source_hash, semantics) = (one_build(&all)?, one_semantics(&all, asked)?);
        let mut merged = Self { source_hash, semantics, missing_shards: shards::missing(&all), ..Self::default() };
        merged.commits = all.iter().filter_map(|results| results.commit.clone()).collect();
        all.iter().for_each(|results| merged.add_problems(results));
        merged.add_searches(&all);
        merged.add_scenarios(&all);
        merged.add_other_layers(&all);
        Ok(merged)
    }

    fn count(&mut self, layer: Layer, counts: impl IntoIterator<Item = (Invariant, u64)>) {
        let totals = self.counts.entry(layer).or_default();
        for (invariant, count) in counts {
            let total = totals.entry(invariant).or_default();
            *total = total.saturating_add(count);
        }
    }

    /// The same thing, found twice, is shown once.
    fn exhibit(&mut self, invariant: Option<Invariant>, new: Counterexample) {
        let is_same = |old: &Counterexample| (&old.message, &old.text) == (&new.message, &new.text);
        match invariant {
            Some(invariant) if self.violations.iter().any(|(other, old)| *other == invariant && is_same(old)) => {}
            Some(invariant) => self.violations.push((invariant, new)),
            None if self.problems.iter().any(is_same) => {}
            None => self.problems.push(new),
        }
    }

    fn remark(&mut self, invariant: Option<Invariant>, message: String, results: &Results) {
        self.exhibit(
            invariant,
            Counterexample { message, source: results.file.clone(), command: None, text: None, picture: None },
        );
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
        let has_finding = |search: &Search| !search.violations.is_empty() || !search.failures.is_empty();
        let is_explained = !problems.is_empty()
            || results.searches.iter().any(has_finding)
            || results.scenarios.iter().any(|run| !run.ok)
            || results.models.iter().any(|model| !model.ok);
        if !is_explained && (!results.ok || results.searches.iter().any(|search| !search.ok)) {
            problems.push(format!("{} says that it failed, or ran nothing", results.file));
        }
        problems.into_iter().for_each(|message| self.remark(None, message, results));
        for model in results.models.iter().filter(|model| !model.ok) {
            self.remark(Some(model.invariant), format!("the loom model {} failed", model.name), results);
        }
    }

    /// A result has no count for each seed. So of two searches that share any run, only the larger is counted.
    fn add_searches(&mut self, all: &[Results]) {
        let mut searches: Vec<_> =
            all.iter().flat_map(|results| results.searches.iter().map(|search| (&results.file, search))).collect();
        searches.sort_by_key(|(_, search)| Reverse(search.runs));
        let (mut seeds, mut scenarios) = (BTreeMap::new(), BTreeSet::new());
        for (file, search) in searches {
            let layer = match (&search.scenario, search.net) {
                (Some(_), _) => Layer::Exhaustive,
                (None, Net::Direct) => Layer::Search,
                (None, Net::Turmoil) => Layer::Turmoil,
            };
            let is_new = |range: &SeedRange| {
                seeds.range((layer, 0)..=(layer, range.last)).next_back().is_none_or(|(_, last)| *last < range.first)
            };
            let counted =
                search.seeds.iter().all(is_new) && search.origin.iter().all(|origin| scenarios.insert(&origin.hash));
            if counted && search.runs > 0 {
                seeds.extend(search.seeds.iter().map(|range| ((layer, range.first), range.last)));
                self.count(layer, search.invariants.iter().map(|coverage| (coverage.name, coverage.exercised)));
                self.census += &search.census;
            }
            search.violations.iter().chain(&search.failures).for_each(|found| self.add_finding(file, search, found));
            let Search { runs, events, complete, bounds, .. } = *search;
            let (file, seeds, scenario) = (file.clone(), search.seeds.clone(), search.scenario.clone());
            let commands = search.commands(&seeds);
            self.searches.push(Searched {
                layer,
                file,
                seeds,
                scenario,
                scenario_hash: search.origin.as_ref().map(|origin| origin.hash.clone()),
                bounds,
                runs,
                events,
                complete,
                counted,
                commands,
            });
        }
        self.searches.sort_by_key(|search| {
            (search.layer, search.seeds.first().map(|range| range.first), search.scenario.clone())
        });
    }

    fn add_finding(&mut self, file: &str, search: &Search, found: &Finding) {
        let seed = found.seed.map(|seed| SeedRange { first: seed, last: seed });
        let (message, text, picture) = (found.message.clone(), found.text.clone(), found.picture.clone());
        let command = search.commands(seed.as_slice()).pop();
        self.exhibit(found.invariant, Counterexample { message, source: file.to_owned(), command, text, picture });
    }

    fn add_scenarios(&mut self, all: &[Results]) {
        let (mut runs, mut names) = (BTreeSet::new(), BTreeSet::new());
        for (file, run) in all.iter().flat_map(|results| results.scenarios.iter().map(|run| (&results.file, run))) {
            // Another seed may well make another run of the same scenario.
            let scenario = (&run.name, describe_semantics(run.semantics));
            let is_new_run = runs.insert((scenario.clone(), &run.trace_hash));
            let is_new = names.insert(scenario);
            let exhibit = |message: &str| Counterexample {
                message: message.to_owned(),
                source: file.clone(),
                command: Some(run.repeat.clone()),
                text: run.text.clone(),
                picture: run.picture.clone(),
            };
            let is_audited = run.semantics == self.semantics;
            // Under the audited semantics a violation refutes its claim, even if its author foresaw it.
            let mut broken = BTreeSet::new();
            for found in run.violations.iter().filter(|found| is_audited && broken.insert(found.invariant)) {
                self.exhibit(Some(found.invariant), exhibit(&found.message));
            }
            let surprise = run.violations.iter().find(|found| !found.expected).map(|found| &*found.message);
            let is_shown = is_audited && surprise.is_some();
            let unexplained = (!run.ok && !is_shown).then(|| surprise.unwrap_or("it failed"));
            let trouble = run.failure.as_deref().or(run.first_divergence.as_ref().map(|unmet| &*unmet.message));
            if let Some(trouble) = trouble.or(unexplained) {
                self.exhibit(None, exhibit(&format!("the scenario {}: {trouble}", run.name)));
            }
            match run.expected() {
                invariants if !is_new_run || !is_new && !invariants.is_empty() => {}
                invariants if !invariants.is_empty() => {
                    let (name, semantics) = (run.name.clone(), describe_semantics(run.semantics));
                    self.proofs.push(Proof {
                        name,
                        semantics,
                        invariants,
                        exhibit: exhibit(&run.violations[0].message),
                    });
                }
                _ if is_audited => {
                    self.scenarios_counted += u64::from(is_new);
                    self.count(Layer::Scenarios, run.exercised.clone());
                    self.census += &run.census;
                }
                _ => self.scenarios_under_other_semantics += u64::from(is_new),
            }
        }
    }

    /// Of two results for one name, a failure is kept, and else the larger.
    fn add_other_layers(&mut self, all: &[Results]) {
        fn greatest<'a, T: Clone + 'a, R: Ord>(
            items: impl Iterator<Item = &'a T>,
            key: impl Fn(&T) -> (String, R),
        ) -> Vec<T> {
            let mut items: Vec<_> = items.cloned().collect();
            items.sort_by_cached_key(|item| (key(item).0, Reverse(key(item).1)));
            items.dedup_by_key(|item| key(item).0);
            items
        }
        let models =
            greatest(all.iter().flat_map(|one| &one.models), |it| (it.name.clone(), (!it.ok, it.interleavings)));
        let targets = greatest(all.iter().flat_map(|one| &one.targets), |it| (it.name.clone(), (!it.ok, it.runs)));
        models
            .iter()
            .filter(|model| model.interleavings > 0)
            .for_each(|model| self.count(Layer::Loom, [(model.invariant, model.interleavings)]));
        for target in targets.iter().filter(|target| target.runs > 0) {
            self.count(Layer::Fuzz, target.invariants.iter().map(|coverage| (coverage.name, coverage.exercised)));
        }
        self.planted_bugs = greatest(all.iter().flat_map(|one| &one.mutants), |bug| (bug.name.clone(), !bug.caught));
        for bug in &mut self.planted_bugs {
            let model = models.iter().find(|model| Some(&model.name) == bug.test.as_ref());
            bug.invariant = bug.invariant.or(model.map(|model| model.invariant));
        }
        self.untried_bugs = all.iter().flat_map(|results| results.untried.iter().cloned()).collect();
        self.planted_bugs.iter().for_each(|bug| _ = self.untried_bugs.remove(&bug.name));
        (self.models, self.fuzz_targets) = (models, targets);
    }
}

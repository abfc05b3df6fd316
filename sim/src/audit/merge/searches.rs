//! Merging random and exhaustive searches.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::violating_runs::{Overlap, SeenIn};
use super::{Counterexample, Engine, MergedResults};
use crate::audit::layer::Layer;
use crate::audit::results::{Finding, Results, SearchResult};
use crate::scenario::Net;
use crate::search::{Bounds, Covered, PolicyId, SeedRange};

#[derive(Serialize)]
pub(crate) struct SearchSummary {
    pub(crate) layer: Layer,
    pub(crate) file: String,
    pub(crate) seeds: Vec<SeedRange>,
    pub(crate) scenario: Option<String>,
    #[serde(skip)]
    pub(crate) scenario_hash: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) policy: Option<PolicyId>,
    pub(crate) bounds: Option<Bounds>,
    pub(crate) runs: u64,
    /// The branches that an exhaustive search left to equivalent runs.
    pub(crate) covered: Option<Covered>,
    pub(crate) events: u64,
    pub(crate) complete: bool,
    /// It stopped before it had done what was asked. One that was asked only to run for a time has done that.
    pub(crate) cut_short: bool,
    /// Not if a larger search had some of the same runs.
    pub(crate) counted: bool,
    pub(crate) commands: Vec<String>,
}

impl MergedResults {
    /// A result has no count for each seed. So of two searches that share any run, only the larger is counted.
    pub(super) fn add_searches(&mut self, all: &[Results]) {
        let mut searches: Vec<_> =
            all.iter().flat_map(|results| results.searches.iter().map(|search| (&results.file, search))).collect();
        searches.sort_by_key(|(_, search)| Reverse(search.runs));
        let (mut seeds, mut scenarios) = (BTreeMap::new(), BTreeSet::new());
        for (file, search) in searches {
            let layer = match (&search.scenario, search.net) {
                _ if search.target.is_some() => Layer::Live,
                (Some(_), _) => Layer::Exhaustive,
                (None, Net::Direct) => Layer::Search,
                (None, Net::Turmoil) => Layer::Turmoil,
            };
            let work =
                (layer, search.target.as_ref().map(|target| &target.sha256), search.policy.as_ref().map(|it| &it.hash));
            let is_new = |range: &SeedRange| {
                seeds.range((work, 0)..=(work, range.last)).next_back().is_none_or(|(_, last)| *last < range.first)
            };
            let counted =
                search.seeds.iter().all(is_new) && search.origin.iter().all(|origin| scenarios.insert(&origin.hash));
            let is_repeated = |range: &SeedRange| {
                seeds.range((work, 0)..=(work, range.first)).next_back().is_some_and(|(_, last)| *last >= range.last)
            };
            let overlap = match layer {
                _ if counted => Overlap::None,
                Layer::Search | Layer::Turmoil if search.seeds.iter().all(is_repeated) => Overlap::All,
                _ => Overlap::Unknown,
            };
            if counted && search.runs > 0 {
                seeds.extend(search.seeds.iter().map(|range| ((work, range.first), range.last)));
                self.count_search(layer, file, search);
            }
            search.target.iter().for_each(|target| self.count_live_stories(target, search, counted));
            for found in search.violations.iter().chain(&search.failures) {
                let series = format!("{layer} {:?} {:?}", work.2, search.origin.as_ref().map(|origin| &origin.hash));
                self.add_finding(file, search, found, SeenIn::Search { series, overlap, runs: found.runs });
            }
            let used_its_time = search.open_ended && !search.interrupted;
            self.searches.push(SearchSummary {
                layer,
                file: file.clone(),
                seeds: search.seeds.clone(),
                scenario: search.scenario.clone(),
                scenario_hash: search.origin.as_ref().map(|origin| origin.hash.clone()),
                policy: search.policy.clone(),
                bounds: search.bounds,
                runs: search.runs,
                covered: search.covered,
                events: search.events,
                complete: search.complete,
                cut_short: !(search.complete || used_its_time),
                counted,
                commands: search.commands(&search.seeds),
            });
        }
        self.searches.sort_by_key(|search| {
            (search.layer, search.seeds.first().map(|range| range.first), search.scenario.clone())
        });
    }

    fn engine_of(&self, search: &SearchResult) -> Engine {
        search.target.as_ref().map_or_else(|| self.our_engine(), Engine::live)
    }

    fn count_search(&mut self, layer: Layer, file: &str, search: &SearchResult) {
        if search.target.is_none() {
            self.fault_coverage += &search.faults.known;
        }
        let evidence = self.evidence_of(&self.engine_of(search));
        evidence.add_counts(layer, file, &search.rows(), search.evaluated_on_trust);
        search.excuses.iter().for_each(|excuse| evidence.add_excuse(excuse, file, search.command_for(excuse.seed)));
    }

    fn add_finding(&mut self, file: &str, search: &SearchResult, finding: &Finding, seen: SeenIn) {
        let found = Counterexample {
            message: finding.message.clone(),
            source: file.to_owned(),
            command: search.command_for(finding.seed),
            text: finding.text.clone(),
            picture: finding.picture.clone(),
            confirmed: finding.confirmed,
            in_history: None,
        };
        match &finding.invariant {
            Some(invariant) => self.add_violation(&self.engine_of(search), invariant, found, seen),
            None => self.problems.add(found),
        }
    }
}

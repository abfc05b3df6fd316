//! What a search found, and how hard it tried.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use permitsim_checker::{Counts, Invariant};
use permitsim_engine::semantics::Semantics;
use serde::{Deserialize, Serialize};

use super::live::LiveExploration;
use super::space::SearchSpace;
use super::totals::Totals;
use super::{Bounds, Covered, Explore, PolicyId, not_modelled};
use crate::replay::ExcuseGroup;
use crate::replay::outcome::hex;
use crate::replay::picture::Picture;
use crate::scenario::Net;
use crate::simulator::coverage::FaultCoverage;

/// The result of a search. Serializes as `explore --json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Exploration {
    format: u32,
    pub(super) ok: bool,
    /// SHA-256 of the source of the engine, the checker and the simulator that ran.
    pub source_hash: String,
    /// The switches that it ran under.
    pub semantics: Semantics,
    /// The tier that it ran on.
    pub net: Net,
    /// The seeds that finished. Empty for an exhaustive search.
    pub seeds: Vec<SeedRange>,
    pub(crate) shard: Option<Shard>,
    /// The name of the scenario, for an exhaustive search.
    pub scenario: Option<String>,
    pub(super) origin: Option<ScenarioId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) policy: Option<PolicyId>,
    /// Its bounds.
    pub bounds: Option<Bounds>,
    /// How many branches it had found and not entered when it stopped.
    pub unvisited: Option<u64>,
    /// The branches that it left to equivalent ones. `None` if it was to enter them all.
    pub covered: Option<Covered>,
    /// The different ways in which its runs ended.
    pub outcomes: Option<Outcomes>,
    /// Whether it ran every seed, or everything within the bounds.
    pub complete: bool,
    /// Whether a length of time was asked for, and no number of seeds. Running out of time then leaves nothing undone.
    pub(crate) open_ended: bool,
    /// Whether it was told to stop.
    pub interrupted: bool,
    /// How many runs finished.
    pub runs: u64,
    /// How many of them were run again and compared.
    pub rechecked: u64,
    /// The steps that they took.
    pub steps: u64,
    /// The events that were checked.
    pub events: u64,
    /// The sum of the runs' trace hashes, modulo 2⁶⁴. The digests of shards add up to that of the whole.
    #[serde(serialize_with = "hex")]
    pub digest: u64,
    /// Every invariant.
    pub invariants: Vec<Coverage>,
    /// What was excused, by invariant and cause.
    pub excuses: Vec<ExcuseGroup>,
    /// How often the checker took a rule file's rules on trust from the Starlark evaluator.
    pub evaluated_on_trust: u64,
    pub(super) not_modelled: BTreeMap<Invariant, &'static str>,
    #[serde(rename = "census")]
    fault_coverage: FaultCoverage,
    /// One for each invariant that was broken.
    pub violations: Vec<Finding>,
    /// All else that went wrong.
    pub failures: Vec<Failure>,
    /// What a scenario expected and did not get under semantics other than its own. These fail nothing.
    pub differences: Vec<String>,
    #[serde(flatten)]
    pub(crate) live: Option<LiveExploration>,
}

/// The different ways in which the runs of an exhaustive search ended. Two runs end alike if they have the same prompts,
/// verdicts and results, leave the same rule files, and break the same invariants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Outcomes {
    /// How many there are.
    pub count: u64,
    /// A hash of them all, for comparing two searches by one build.
    #[serde(serialize_with = "hex")]
    pub digest: u64,
}

/// Which scenario was searched. Two may have one name, and one may be in two places.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ScenarioId {
    pub(crate) location: String,
    /// Of its settings and steps. It holds for one build.
    pub(crate) hash: String,
}

/// One of the equal parts of a larger piece of work, counted from 1.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Shard {
    pub(crate) number: u64,
    pub(crate) of: u64,
    /// The seeds of all the parts together, if it is a search.
    pub(crate) whole: Option<SeedRange>,
}

/// Consecutive seeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SeedRange {
    /// The first.
    pub first: u64,
    /// The last, which is included.
    pub last: u64,
}

/// How hard one invariant was tested.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Coverage {
    /// Which.
    pub name: Invariant,
    /// How often it was judged, and could have failed.
    pub exercised: u64,
    /// How often its premise held, and the checker could not tell.
    #[serde(default)]
    pub abstained: u64,
    /// How often it broke for an outside cause.
    #[serde(default)]
    pub excused: u64,
}

/// A broken invariant, and the shortest scenario that was found to break it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// Which.
    pub invariant: Invariant,
    /// The rest.
    #[serde(flatten)]
    pub evidence: Failure,
}

/// Something that went wrong. Alone it is a panic, a stuck task, a run that did not repeat, or an unmet expectation.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// What happened.
    pub message: String,
    /// In how many runs.
    pub runs: u64,
    /// The least seed among them. An exhaustive search has only seed 0.
    pub first_seed: u64,
    /// The seed that the scenario was shrunk from.
    pub seed: u64,
    /// The scenario's steps, faults and race members.
    pub steps: usize,
    /// Whether a replay of the scenario has shown it again.
    pub reproduces: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) confirmed: Option<Confirmed>,
    /// Of a live one: whether the same steps fail in the same way in the simulator.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) in_model: Option<bool>,
    /// Where [`Exploration::save`] put the scenario.
    pub scenario: Option<PathBuf>,
    /// The scenario, if a run could be written down.
    pub text: Option<String>,
    pub(super) picture: Option<Picture>,
    #[serde(skip)]
    pub(super) hung: bool,
}

/// In how many live runs of its scenario a failure was seen again.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Confirmed {
    pub(crate) seen: u64,
    pub(crate) of: u64,
}

impl Exploration {
    pub(super) fn new<S: SearchSpace>(explore: &Explore, space: &Arc<S>, totals: Totals<S::RunId>) -> Self {
        let coverage =
            |(&name, Counts { exercised, abstained, excused, .. })| Coverage { name, exercised, abstained, excused };
        let gap = |&name| Some((name, not_modelled(name, explore.semantics)?));
        let mut result = Self {
            format: crate::helpers::RESULT_FORMAT,
            ok: totals.runs > 0 && totals.failed.is_empty(),
            source_hash: crate::helpers::SOURCE_HASH.to_owned(),
            semantics: explore.semantics,
            net: explore.net,
            seeds: Vec::new(),
            shard: None,
            scenario: None,
            origin: None,
            policy: explore.policy.as_ref().map(|policy| policy.id.clone()),
            bounds: None,
            unvisited: None,
            covered: None,
            outcomes: None,
            complete: false,
            open_ended: false,
            interrupted: false,
            runs: totals.runs,
            rechecked: totals.rechecked,
            steps: totals.steps,
            events: totals.events,
            digest: totals.digest,
            invariants: Invariant::ALL.iter().zip(totals.counts).map(coverage).collect(),
            excuses: totals.excuses.groups(S::seed),
            evaluated_on_trust: totals.evaluated_on_trust,
            not_modelled: Invariant::ALL.iter().filter_map(gap).collect(),
            fault_coverage: totals.fault_coverage,
            violations: Vec::new(),
            failures: Vec::new(),
            differences: totals.differences.into_iter().collect(),
            live: None,
        };
        totals.failed.iter().for_each(|(kind, failed)| result.add_failed_runs(explore, space, *kind, failed));
        space.describe(&mut result);
        result.interrupted = !result.complete && explore.interrupt.load(Ordering::Relaxed);
        result
    }

    /// Whether runs were made, and nothing went wrong in them.
    pub fn ok(&self) -> bool {
        self.ok
    }
}

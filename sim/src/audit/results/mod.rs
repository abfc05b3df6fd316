//! What result files hold: those of `explore`, `replay --json`, `verify --json` and the parts of the nightly.
//!
//! These types are apart from the ones that are written, because they must read what earlier and later builds write.

mod counts;
mod name;
mod read;
mod switches;
mod validate;

use std::collections::{BTreeMap, BTreeSet};

pub(super) use counts::{CaseCounts, Excuse, Faults, InvariantRow};
pub(super) use name::Name;
use permitsim_checker::{Invariant, Status};
use serde::{Deserialize, Serialize};
pub(super) use switches::Switches;

use crate::helpers::shell;
use crate::live::TargetId;
use crate::replay::live::ModelDifference;
use crate::replay::picture::Picture;
use crate::scenario::Net;
use crate::search::{Bounds, Confirmed, Covered, PolicyId, ScenarioId, SeedRange, Shard};

/// What one file holds. A part of the nightly has this very shape.
#[derive(Default, Deserialize)]
pub(crate) struct Results {
    #[serde(skip)]
    pub(crate) file: String,
    pub(crate) ok: bool,
    pub(crate) source_hash: String,
    pub(crate) commit: Option<String>,
    pub(crate) part: Option<String>,
    pub(crate) night: Option<u64>,
    pub(crate) shard: Option<Shard>,
    #[serde(default)]
    pub(crate) problems: Vec<String>,
    #[serde(default)]
    pub(crate) searches: Vec<SearchResult>,
    #[serde(default)]
    pub(crate) scenarios: Vec<ScenarioResult>,
    #[serde(default)]
    pub(crate) models: Vec<LoomModel>,
    #[serde(default)]
    pub(crate) targets: Vec<FuzzTarget>,
    #[serde(default)]
    pub(crate) mutants: Vec<PlantedBug>,
    #[serde(default)]
    pub(crate) untried: Vec<String>,
    #[serde(skip)]
    pub(crate) verified: VerifyResult,
}

#[derive(Deserialize)]
pub(crate) struct SearchResult {
    pub(crate) ok: bool,
    pub(crate) source_hash: String,
    pub(crate) semantics: Switches,
    pub(crate) net: Net,
    pub(crate) seeds: Vec<SeedRange>,
    pub(crate) shard: Option<Shard>,
    pub(crate) scenario: Option<String>,
    pub(crate) origin: Option<ScenarioId>,
    pub(crate) policy: Option<PolicyId>,
    pub(crate) bounds: Option<Bounds>,
    pub(crate) covered: Option<Covered>,
    pub(crate) complete: bool,
    #[serde(default)]
    pub(crate) open_ended: bool,
    #[serde(default)]
    pub(crate) interrupted: bool,
    pub(crate) runs: u64,
    pub(crate) events: u64,
    pub(crate) invariants: Vec<InvariantRow>,
    #[serde(default)]
    pub(crate) excuses: Vec<Excuse>,
    #[serde(default)]
    pub(crate) evaluated_on_trust: u64,
    #[serde(rename = "census")]
    pub(crate) faults: Faults,
    pub(crate) violations: Vec<Finding>,
    pub(crate) failures: Vec<Finding>,
    pub(crate) target: Option<TargetId>,
    #[serde(default)]
    not_observable: Vec<Name<Invariant>>,
    #[serde(default)]
    pub(crate) stories_cut_short: u64,
    #[serde(default)]
    pub(crate) stories_with_other_differences: u64,
}

impl SearchResult {
    /// Its counts, with what a live run cannot show.
    pub(crate) fn rows(&self) -> Vec<InvariantRow> {
        let row =
            |row: &InvariantRow| InvariantRow { status: status_of(&row.name, &self.not_observable), ..row.clone() };
        self.invariants.iter().map(row).collect()
    }

    /// What runs it again, on these seeds if it has any.
    pub(crate) fn commands(&self, seeds: &[SeedRange]) -> Vec<String> {
        let semantics = self.target.as_ref().map_or_else(|| self.semantics.flags(), TargetId::flag);
        if let (Some(ScenarioId { location, .. }), Some(Bounds { faults, preemptions })) = (&self.origin, self.bounds) {
            let (place, full) = (shell::quote(location), if self.covered.is_none() { " --full" } else { "" });
            return vec![format!(
                "permitsim explore --exhaustive {place} --faults {faults} --preemptions {preemptions}{full}{semantics}"
            )];
        }
        let net = if self.net == Net::Turmoil { " --net turmoil" } else { "" };
        let flags = format!("{net}{}{semantics}", self.policy.as_ref().map_or("", |policy| &policy.flags));
        let command = |SeedRange { first, last }: &SeedRange| {
            format!("permitsim explore --first-seed {first} --seeds {}{flags}", u128::from(last - first) + 1)
        };
        seeds.iter().map(command).collect()
    }

    /// What makes one of its runs again. An exhaustive search can only be repeated whole.
    pub(crate) fn command_for(&self, seed: Option<u64>) -> Option<String> {
        self.commands(seed.map(|seed| SeedRange { first: seed, last: seed }).as_slice()).pop()
    }
}

fn status_of(invariant: &Name<Invariant>, not_observable: &[Name<Invariant>]) -> Option<Status> {
    not_observable.contains(invariant).then_some(Status::NotObservable)
}

/// A violation, or with no invariant another failure.
#[derive(Deserialize)]
pub(crate) struct Finding {
    pub(crate) invariant: Option<Name<Invariant>>,
    #[serde(default)]
    pub(crate) message: String,
    /// In how many runs it was seen.
    pub(crate) runs: Option<u64>,
    pub(crate) seed: Option<u64>,
    pub(crate) confirmed: Option<Confirmed>,
    pub(crate) text: Option<String>,
    pub(crate) picture: Option<Picture>,
}

#[derive(Deserialize)]
pub(crate) struct ScenarioResult {
    pub(crate) name: String,
    pub(crate) ok: bool,
    pub(crate) semantics: Switches,
    pub(crate) scenario_hash: Option<String>,
    pub(crate) trace_hash: String,
    pub(crate) violations: Vec<ScenarioViolation>,
    pub(crate) first_divergence: Option<Message>,
    pub(crate) failure: Option<String>,
    exercised: BTreeMap<Name<Invariant>, u64>,
    #[serde(default)]
    abstained: BTreeMap<Name<Invariant>, u64>,
    #[serde(default)]
    excused: BTreeMap<Name<Invariant>, u64>,
    #[serde(default)]
    pub(crate) excuses_under_other_seeds: Vec<Excuse>,
    #[serde(default)]
    pub(crate) warnings: Vec<Message>,
    #[serde(default)]
    pub(crate) excuses: Vec<Excuse>,
    #[serde(default)]
    pub(crate) evaluated_on_trust: u64,
    #[serde(rename = "census")]
    pub(crate) faults: Faults,
    pub(crate) repeat: String,
    pub(crate) text: Option<String>,
    pub(crate) picture: Option<Picture>,
    pub(crate) target: Option<TargetId>,
    pub(crate) skipped: Option<String>,
    #[serde(default)]
    not_observable: Vec<Name<Invariant>>,
    #[serde(default)]
    pub(crate) model_differences: Vec<ModelDifference>,
}

impl ScenarioResult {
    /// The invariants that it broke, and was written to.
    pub(crate) fn expected(&self) -> BTreeSet<Name<Invariant>> {
        self.violations.iter().filter(|found| found.expected).map(|found| found.invariant.clone()).collect()
    }

    /// Its counts, as other results have them. The audit prints the excuses of its other seeds, so it counts them too.
    pub(crate) fn rows(&self) -> Vec<InvariantRow> {
        let row = |(name, &exercised): (&Name<Invariant>, _)| {
            let (abstained, excused) = (self.abstained.get(name).copied(), self.excused.get(name).copied());
            let mut counts = CaseCounts { exercised, abstained, excused };
            for excuse in self.excuses_under_other_seeds.iter().filter(|excuse| excuse.invariant == *name) {
                counts += CaseCounts { excused: excuse.count, ..CaseCounts::default() };
            }
            InvariantRow { name: name.clone(), status: status_of(name, &self.not_observable), counts }
        };
        self.exercised.iter().map(row).collect()
    }
}

#[derive(Deserialize)]
pub(crate) struct ScenarioViolation {
    pub(crate) invariant: Name<Invariant>,
    pub(crate) expected: bool,
    pub(crate) message: String,
    #[serde(default)]
    pub(crate) recording_only: bool,
    #[serde(default)]
    pub(crate) seen: Vec<String>,
}

#[derive(Deserialize)]
pub(crate) struct Message {
    pub(crate) message: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LoomModel {
    pub(crate) name: String,
    pub(crate) invariant: Name<Invariant>,
    pub(crate) preemptions: u64,
    pub(crate) interleavings: u64,
    pub(crate) ok: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FuzzTarget {
    pub(crate) name: String,
    pub(crate) oracle: String,
    pub(crate) seconds: u64,
    pub(crate) runs: u64,
    pub(crate) ok: bool,
    /// If it runs the engine under the invariants.
    #[serde(default, skip_serializing)]
    pub(crate) invariants: Vec<InvariantRow>,
    #[serde(default, skip_serializing)]
    pub(crate) excuses: Vec<Excuse>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PlantedBug {
    pub(crate) name: String,
    pub(crate) mistake: String,
    pub(crate) layer: String,
    pub(crate) caught: bool,
    /// What has to catch it: an invariant in a search, or else a test.
    pub(crate) invariant: Option<Name<Invariant>>,
    pub(crate) test: Option<String>,
    pub(crate) runs: Option<u64>,
}

/// The result of `verify`. Its totals are not read, since a history that two results share must count once.
#[derive(Default, Deserialize)]
pub(crate) struct VerifyResult {
    pub(crate) histories: Vec<History>,
    pub(crate) violations: Vec<HistoryViolation>,
    #[serde(default)]
    pub(crate) excuses: Vec<Excuse>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct History {
    pub(crate) file: String,
    pub(crate) engine: String,
    pub(crate) semantics: Option<Switches>,
    pub(crate) events: u64,
    /// If not, it was cut short.
    pub(crate) ended: bool,
    /// Of the file's content.
    pub(crate) digest: String,
    #[serde(default)]
    pub(crate) evaluated_on_trust: u64,
    #[serde(skip_serializing)]
    pub(crate) invariants: Vec<InvariantRow>,
}

impl History {
    /// What judges it again.
    pub(crate) fn command(&self) -> String {
        format!("permitsim verify {}{}", if self.file.starts_with('-') { "-- " } else { "" }, shell::quote(&self.file))
    }
}

#[derive(Deserialize)]
pub(crate) struct HistoryViolation {
    pub(crate) invariant: Name<Invariant>,
    pub(crate) message: String,
    pub(crate) line: Option<u64>,
    pub(crate) file: String,
}

impl Results {
    /// Whether it has anything of our engine in the simulator, as opposed to histories and live runs.
    pub(crate) fn is_about_ours(&self) -> bool {
        let searches = self.searches.iter().map(|search| search.target.is_some());
        let mut is_live = searches.chain(self.scenarios.iter().map(|run| run.target.is_some())).peekable();
        self.verified.histories.is_empty() && (is_live.peek().is_none() || is_live.any(|is_live| !is_live))
    }

    /// What it names that this build does not know, each as in `the invariant x`.
    pub(crate) fn unknown_names(&self) -> BTreeSet<String> {
        let (searches, scenarios, histories) =
            (self.searches.iter(), self.scenarios.iter(), self.verified.histories.iter());
        let rows = (searches.clone().flat_map(|search| &search.invariants))
            .chain(self.targets.iter().flat_map(|target| &target.invariants))
            .chain(histories.clone().flat_map(|history| &history.invariants));
        let invariants = (rows.map(|row| &row.name))
            .chain(scenarios.clone().flat_map(|run| run.exercised.keys()))
            .chain(self.models.iter().map(|model| &model.invariant))
            .chain(self.mutants.iter().flat_map(|bug| &bug.invariant));
        let switches = (searches.clone().map(|search| &search.semantics))
            .chain(scenarios.clone().map(|run| &run.semantics))
            .chain(histories.flat_map(|history| &history.semantics));
        let faults = searches.map(|search| &search.faults).chain(scenarios.map(|run| &run.faults));
        (invariants.filter_map(Name::unknown).map(|name| format!("the invariant {name}")))
            .chain(switches.flat_map(Switches::unknown_settings).map(|setting| format!("the switch {setting}")))
            .chain(faults.flat_map(|faults| faults.unknown.iter().cloned()))
            .collect()
    }
}

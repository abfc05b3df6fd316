//! The judgement on each claim. Serializes as `audit.json`.

use std::collections::{BTreeMap, BTreeSet};

use indicatif::HumanCount;
use serde::Serialize;
use strum::VariantArray;

use super::merged::{Counterexample, Layer, MergedResults};
use crate::helpers::style::count;
use crate::scenario::Op;
use crate::simulator::coverage::{Case, FaultKind};
use permitsim_checker::Invariant;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(super) enum Status {
    Held,
    Violated,
    NotExercised,
}

#[derive(Serialize)]
pub(super) struct Claim {
    pub(super) name: Invariant,
    pub(super) claim: &'static str,
    pub(super) premise: &'static str,
    pub(super) status: Status,
    /// How often the premise held. Loom has no part in it: it counts interleavings, and checks no premise.
    pub(super) exercised: u64,
    /// `None` for a layer that was not run.
    pub(super) layers: BTreeMap<Layer, Option<u64>>,
    /// The shortest first.
    pub(super) violations: Vec<Counterexample>,
}

#[derive(Serialize)]
pub(crate) struct Audit {
    format: u32,
    pub(crate) ok: bool,
    pub(super) verdict: String,
    pub(super) command: String,
    /// What each layer ran, and then the planted bugs. `None` if it was not run.
    #[serde(skip)]
    pub(super) extents: Vec<(String, Option<String>)>,
    pub(super) not_run: Vec<String>,
    pub(super) invariants: Vec<Claim>,
    pub(super) failed_commit: BTreeMap<Case, u64>,
    /// Has every cell that can occur.
    pub(super) matrix: BTreeMap<Op, BTreeMap<FaultKind, u64>>,
    #[serde(flatten)]
    pub(super) merged: MergedResults,
}

impl Audit {
    /// `command` is what made the results, or merged it.
    pub(crate) fn of(merged: MergedResults, command: String) -> Self {
        let invariants: Vec<_> = Invariant::ALL.iter().map(|name| claim(*name, &merged)).collect();
        let mut extents: Vec<_> =
            Layer::VARIANTS.iter().map(|layer| (layer.to_string(), extent(*layer, &merged))).collect();
        extents.push(("planted bugs".to_owned(), extent_of_planted_bugs(&merged)));
        let census = &merged.census;
        let row = |op| {
            FaultKind::VARIANTS
                .iter()
                .filter(|fate| fate.can_befall(op))
                .map(|fate| (*fate, census.calls(op, *fate)))
                .collect()
        };
        Self {
            format: crate::helpers::RESULT_FORMAT,
            ok: merged.problems.is_empty() && invariants.iter().all(|claim| claim.status == Status::Held),
            verdict: verdict(&invariants, merged.problems.len()),
            command,
            not_run: extents.iter().filter(|(_, extent)| extent.is_none()).map(|(name, _)| name.clone()).collect(),
            extents,
            invariants,
            failed_commit: Case::VARIANTS.iter().map(|case| (*case, census.case(*case))).collect(),
            matrix: Op::ALL.iter().map(|op| (*op, row(*op))).collect(),
            merged,
        }
    }

    /// What a reader of the verdict must also know: the evidence that is absent, cut short or left uncounted.
    pub(super) fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        caveats.extend((!self.not_run.is_empty()).then(|| format!("Not run: {}.", self.not_run.join(", "))));
        caveats.extend(self.merged.missing_shards.iter().map(|shards| format!("Missing shard {shards}.")));
        let finished: BTreeSet<_> =
            self.merged.searches.iter().filter(|search| search.complete).map(|search| &search.scenario_hash).collect();
        let unfinished = self.merged.searches.iter().filter(|search| !finished.contains(&search.scenario_hash));
        let unfinished: BTreeSet<_> = unfinished.filter_map(|search| search.scenario.as_deref()).collect();
        let unfinished = Vec::from_iter(unfinished).join(", ");
        caveats.extend(
            (!unfinished.is_empty()).then(|| format!("Exhaustive searches that did not finish: {unfinished}.")),
        );
        let stopped =
            self.merged.searches.iter().filter(|search| !search.complete && search.scenario.is_none()).count() as u64;
        caveats.extend(
            (stopped > 0)
                .then(|| format!("Stopped before the last seed, as by a time limit: {}.", count(stopped, "search"))),
        );
        let repeats = self.merged.searches.iter().filter(|search| !search.counted && search.scenario.is_none());
        caveats.extend(repeats.map(|search| {
            format!("Not counted: {} repeats seeds of another result ({}).", search.file, count(search.runs, "run"))
        }));
        let cells = self.matrix.values().flat_map(BTreeMap::values);
        let untested = cells.filter(|count| **count == 0).count() as u64;
        caveats
            .extend((untested > 0).then(|| format!("Never tested: {} of the fault matrix.", count(untested, "cell"))));
        caveats
    }
}

fn claim(name: Invariant, merged: &MergedResults) -> Claim {
    let of_layer = |layer| merged.counts.get(layer).map(|counts| counts.get(&name).copied().unwrap_or(0));
    let layers: BTreeMap<_, _> = Layer::VARIANTS.iter().map(|layer| (*layer, of_layer(layer))).collect();
    let premises = layers.iter().filter(|(layer, _)| **layer != Layer::Loom).filter_map(|(_, count)| *count);
    let exercised = total(premises);
    let violations = merged.violations.iter().filter(|(broken, _)| *broken == name);
    let mut violations: Vec<_> = violations.map(|(_, exhibit)| exhibit.clone()).collect();
    violations.sort_by_key(|found| found.text.as_ref().map_or(usize::MAX, |text| text.lines().count()));
    let status = match (violations.len(), exercised) {
        (1.., _) => Status::Violated,
        (0, 0) => Status::NotExercised,
        (0, 1..) => Status::Held,
    };
    Claim { name, claim: name.claim(), premise: name.premise(), status, exercised, layers, violations }
}

fn total(counts: impl Iterator<Item = u64>) -> u64 {
    counts.fold(0, u64::saturating_add)
}

fn verdict(claims: &[Claim], problems: usize) -> String {
    let with = |status| claims.iter().filter(|claim| claim.status == status).count();
    let mut parts = match (with(Status::Violated), with(Status::NotExercised)) {
        (0, 0) => vec![format!("All {} claims held", claims.len())],
        (0, idle) => vec![format!("{idle} of {} claims not exercised", claims.len())],
        (violated, 0) => vec![format!("{violated} of {} claims violated", claims.len())],
        (violated, idle) => {
            vec![format!("{violated} of {} claims violated", claims.len()), format!("{idle} not exercised")]
        }
    };
    parts.extend((problems > 0).then(|| format!("{} went wrong", count(problems as u64, "other thing"))));
    parts.join("; ")
}

fn extent(layer: Layer, merged: &MergedResults) -> Option<String> {
    merged.counts.get(&layer)?;
    let searches = merged.searches.iter().filter(|search| search.layer == layer);
    let counted = searches.clone().filter(|search| search.counted);
    let runs = total(counted.clone().map(|search| search.runs));
    let runs = format!("{} run{}", HumanCount(runs), if runs == 1 { "" } else { "s" });
    Some(match layer {
        Layer::Scenarios => count(merged.scenarios_counted, "written or recorded scenario"),
        Layer::Search | Layer::Turmoil => {
            let mut ranges: Vec<_> = counted.flat_map(|search| search.seeds.iter().copied()).collect();
            ranges.sort_by_key(|range| range.first);
            let joined = ranges.chunk_by(|a, b| a.last + 1 == b.first);
            let joined: Vec<_> = joined.map(|run| format!("{} to {}", run[0].first, run[run.len() - 1].last)).collect();
            format!("{runs} of generated stories, from seeds {}", joined.join(", "))
        }
        Layer::Exhaustive => {
            // The widest bounds within which each scenario was finished, and then the narrowest of those.
            let mut reach = BTreeMap::new();
            for search in searches {
                let bounds =
                    search.bounds.filter(|_| search.complete).map(|bounds| (bounds.faults, bounds.preemptions));
                reach.entry(&search.scenario_hash).and_modify(|widest| *widest = bounds.max(*widest)).or_insert(bounds);
            }
            let finished = reach.values().flatten();
            let within = finished.clone().copied().reduce(|a, b| (a.0.min(b.0), a.1.min(b.1)));
            let within = within.map(|(faults, preemptions)| {
                format!(" up to {} and {}", count(faults, "fault"), count(preemptions, "preemption"))
            });
            let scenarios = count(reach.len() as u64, "scenario");
            format!("{runs} of {scenarios}; {} finished{}", finished.count(), within.unwrap_or_default())
        }
        Layer::Loom => {
            let interleavings = HumanCount(total(merged.models.iter().map(|model| model.interleavings)));
            format!("{interleavings} interleavings of {}", count(merged.models.len() as u64, "model"))
        }
        Layer::Fuzz => {
            let inputs = HumanCount(total(merged.fuzz_targets.iter().map(|target| target.runs)));
            format!("{inputs} inputs to {}", count(merged.fuzz_targets.len() as u64, "target"))
        }
    })
}

fn extent_of_planted_bugs(merged: &MergedResults) -> Option<String> {
    let (bugs, untried) = (&merged.planted_bugs, merged.untried_bugs.len());
    let caught = bugs.iter().filter(|bug| bug.caught).count();
    let rest = if untried > 0 { format!("; {untried} more not tried") } else { String::new() };
    (!bugs.is_empty()).then(|| format!("{caught} of {} caught{rest}", bugs.len()))
}

//! The verdict on merged results. Serializes as `audit.json`.

mod blind_round;
mod claims;
mod extent;
mod floors;
mod notes;
mod requirement;

use std::collections::{BTreeMap, BTreeSet};

use blind_round::BlindRound;
use claims::Role;
pub(super) use claims::{ClaimReport, EngineReport, Status};
use permitsim_checker::internal::FailedCommitCase;
pub(crate) use requirement::Requirement;
use serde::Serialize;
use strum::VariantArray;

use super::layer::Layer;
use super::merge::{Counterexample, Excuses, MergedResults};
use super::results::Switches;
use crate::helpers::style::count;
use crate::live::TargetId;
use crate::scenario::Op;
use crate::simulator::coverage::FaultKind;

#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
pub(super) enum Headline {
    Passed,
    Incomplete,
    Failed,
}

#[derive(Serialize)]
pub(crate) struct Audit {
    format: u32,
    pub(crate) ok: bool,
    pub(super) complete: bool,
    pub(super) verdict: String,
    pub(super) why_incomplete: Vec<String>,
    pub(super) command: String,
    /// Those of the first engine.
    semantics: Option<Switches>,
    /// The first engine, if it was run live.
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<TargetId>,
    /// What each layer ran. `None` if it was not run.
    #[serde(skip)]
    pub(super) extents: BTreeMap<Layer, Option<String>>,
    pub(super) not_run: Vec<String>,
    /// Those of the first engine, with every engine's violations: a program that reads only these must miss none.
    pub(super) invariants: Vec<ClaimReport>,
    /// Those of the first engine.
    excuses: Vec<Excuses>,
    /// Ours comes first, if it was checked.
    pub(super) engines: Vec<EngineReport>,
    pub(super) failed_commit: BTreeMap<FailedCommitCase, u64>,
    /// Has every cell that can occur.
    pub(super) matrix: BTreeMap<Op, BTreeMap<FaultKind, u64>>,
    /// `None` unless the results are our engine's, and of this very build.
    pub(super) blind_round: Option<BlindRound>,
    #[serde(flatten)]
    pub(super) merged: MergedResults,
}

impl Audit {
    /// `command` is what made the results, or merged them.
    pub(crate) fn of(mut merged: MergedResults, required: &BTreeSet<Requirement>, command: String) -> Self {
        let mut extents: BTreeMap<_, _> =
            Layer::VARIANTS.iter().map(|layer| (*layer, extent::extent(*layer, &merged))).collect();
        // These are not among the checks of our engine in the simulator, so nobody should miss them.
        extents.retain(|layer, extent| !matches!(layer, Layer::Histories | Layer::Live) || extent.is_some());
        let counting: Vec<_> = extents.keys().copied().filter(|layer| *layer != Layer::PlantedBugs).collect();
        let role = |place| if place > 0 && merged.is_about_ours() { Role::Beside } else { Role::Audited };
        let engines: Vec<_> = (merged.engines().enumerate())
            .map(|(place, (engine, evidence))| EngineReport::of(engine, evidence, role(place), &counting))
            .collect();

        let unfinished = notes::unfinished_work(&merged);
        let mut verdict: Vec<_> = engines.iter().map(EngineReport::verdict).collect();
        let problems = merged.problems.list.len() as u64;
        verdict.extend((problems > 0).then(|| format!("{} went wrong", count(problems, "other thing"))));
        verdict.extend((!unfinished.is_empty()).then(|| "some work did not finish".to_owned()));
        let mut why_incomplete = [notes::under_floors(&engines), unfinished].concat();
        if !merged.untried_bugs.is_empty() {
            let untried = count(merged.untried_bugs.len() as u64, "planted bug");
            verdict.push(format!("{untried} left untried"));
            why_incomplete.push(format!("Not tried: {untried}."));
        }
        for requirement in required {
            let Some(message) = what_is_missing(*requirement, &extents, &why_incomplete) else { continue };
            let source = format!("--require {requirement}");
            verdict.push(format!("{source} is not met"));
            merged.problems.add(Counterexample { message, source, ..Counterexample::default() });
        }

        let no_claim_fails = engines.iter().all(|report| !report.invariants.iter().any(|claim| report.fails(claim)));
        let faults = &merged.fault_coverage;
        let row = |op| {
            FaultKind::VARIANTS
                .iter()
                .filter(|kind| kind.can_befall(op))
                .map(|kind| (*kind, faults.calls(op, *kind)))
                .collect()
        };
        Self {
            format: crate::helpers::RESULT_FORMAT,
            ok: no_claim_fails && merged.problems.list.is_empty(),
            complete: why_incomplete.is_empty(),
            verdict: verdict.join("; "),
            why_incomplete,
            command,
            semantics: engines[0].engine.semantics.clone(),
            target: engines[0].engine.target.clone(),
            not_run: extents
                .iter()
                .filter(|(_, extent)| extent.is_none())
                .map(|(layer, _)| layer.to_string())
                .collect(),
            extents,
            invariants: with_every_violation(&engines),
            excuses: engines[0].excuses.clone(),
            engines,
            failed_commit: FailedCommitCase::VARIANTS.iter().map(|case| (*case, faults.case(*case))).collect(),
            matrix: Op::ALL.iter().map(|op| (*op, row(*op))).collect(),
            blind_round: (merged.is_about_ours() && merged.source_hash == crate::helpers::SOURCE_HASH)
                .then_some(blind_round::LATEST),
            merged,
        }
    }

    pub(super) fn headline(&self) -> Headline {
        match (self.ok, self.complete) {
            (false, _) => Headline::Failed,
            (true, false) => Headline::Incomplete,
            (true, true) => Headline::Passed,
        }
    }
}

fn what_is_missing(
    requirement: Requirement,
    extents: &BTreeMap<Layer, Option<String>>,
    why_incomplete: &[String],
) -> Option<String> {
    match requirement {
        Requirement::Complete => {
            (!why_incomplete.is_empty()).then(|| format!("the audit is incomplete. {}", why_incomplete.join(" ")))
        }
        Requirement::Layer(layer) => extents
            .get(&layer)
            .is_none_or(Option::is_none)
            .then(|| format!("the layer `{layer}` was not run; give its results")),
    }
}

fn with_every_violation(engines: &[EngineReport]) -> Vec<ClaimReport> {
    let mut claims = engines[0].invariants.clone();
    for report in &engines[1..] {
        for other in report.invariants.iter().filter(|other| other.status == Status::Violated) {
            let Some(claim) = claims.iter_mut().find(|claim| claim.name == other.name) else { continue };
            claim.status = Status::Violated;
            claim.violating_runs += other.violating_runs;
            claim.violations.extend(other.violations.iter().cloned());
        }
    }
    claims
}

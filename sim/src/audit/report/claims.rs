//! The judgement on each claim, for one engine.

use std::collections::BTreeMap;

use permitsim_checker::Invariant;
use serde::Serialize;

use super::floors::{LIVE_FLOOR, floor};
use crate::audit::layer::Layer;
use crate::audit::merge::{Counterexample, Engine, Evidence, Excuses, Reach, RunCount, ViolatingRuns};
use crate::audit::results::CaseCounts;
use crate::search::{HELD_IN_THE_MODEL, not_modelled};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Status {
    Held,
    Violated,
    NotExercised,
    /// The histories or live runs lack the kinds of event that it needs.
    NotObservable,
    /// No result lists it.
    NotRun,
}

#[derive(Clone, Serialize)]
pub(crate) struct ClaimReport {
    pub(crate) name: Invariant,
    pub(crate) claim: &'static str,
    pub(crate) premise: &'static str,
    pub(crate) status: Status,
    /// Loom has no part in these: it counts interleavings, and checks no premise.
    #[serde(flatten)]
    pub(crate) counts: CaseCounts,
    pub(crate) floor: u64,
    pub(crate) engine_account: Option<&'static str>,
    pub(crate) not_modelled: Option<&'static str>,
    /// How often each layer exercised it. `None` if the layer was not run, or could not check it.
    pub(crate) layers: BTreeMap<Layer, Option<u64>>,
    pub(crate) violating_runs: RunCount,
    /// The shortest first.
    pub(crate) violations: Vec<Counterexample>,
}

impl ClaimReport {
    fn of(name: Invariant, engine: &Engine, evidence: &Evidence, layers: &[Layer]) -> Self {
        let exercised_in = |layer| match evidence.layers.get(layer)?.get(&name) {
            Some(Reach::Counted(counts)) => Some(counts.exercised),
            Some(Reach::NotRun | Reach::NotObservable) => None,
            None => Some(0),
        };
        let counting = evidence.layers.iter().filter(|(layer, _)| **layer != Layer::Loom);
        let reach = counting.filter_map(|(_, reach)| reach.get(&name).copied()).reduce(Reach::and);
        let counts = if let Some(Reach::Counted(counts)) = reach { counts } else { CaseCounts::default() };
        let mut violations = evidence.violations.get(&name).map(|found| found.list.clone()).unwrap_or_default();
        violations.sort_by_key(|found| found.text.as_ref().map_or(usize::MAX, |text| text.lines().count()));
        let status = match reach {
            _ if !violations.is_empty() => Status::Violated,
            Some(Reach::Counted(counts)) if counts.exercised > 0 => Status::Held,
            Some(Reach::Counted(_)) | None => Status::NotExercised,
            Some(Reach::NotObservable) => Status::NotObservable,
            Some(Reach::NotRun) => Status::NotRun,
        };
        let our_semantics = engine.semantics.as_ref().filter(|_| engine.is_ours());
        Self {
            name,
            claim: name.claim(),
            premise: name.premise(),
            status,
            counts,
            floor: match (&engine.target, status) {
                (Some(_), Status::NotObservable) => 0,
                (Some(_), _) => LIVE_FLOOR,
                (None, _) => {
                    if engine.is_recording {
                        0
                    } else {
                        floor(name)
                    }
                }
            },
            engine_account: name.engine_account().filter(|_| engine.target.is_none()),
            not_modelled: our_semantics.and_then(|semantics| not_modelled(name, semantics.known)),
            layers: layers.iter().map(|layer| (*layer, exercised_in(layer))).collect(),
            violating_runs: evidence.violating_runs.get(&name).unwrap_or(&ViolatingRuns::default()).count(),
            violations,
        }
    }

    pub(crate) fn is_under_floor(&self) -> bool {
        self.counts.exercised < self.floor
    }

    /// How Codex may break it, if it held here.
    pub(crate) fn held_in_the_model_only(&self) -> Option<&'static str> {
        self.not_modelled.filter(|_| self.status == Status::Held)
    }

    pub(crate) fn is_held_on_own_account(&self) -> bool {
        self.status == Status::Held && self.engine_account.is_some()
    }

    pub(crate) fn is_plainly_held(&self) -> bool {
        self.status == Status::Held && !self.is_under_floor() && self.not_modelled.is_none()
    }

    /// The status, with whatever weakens a `held`, or with how many runs broke the claim.
    pub(crate) fn label(&self) -> String {
        if self.status == Status::Violated {
            return format!("violated in {}", self.violating_runs);
        } else if self.status != Status::Held {
            return self.status.to_string();
        }
        let held = if self.not_modelled.is_some() { HELD_IN_THE_MODEL } else { "held" };
        format!("{held}{}", if self.is_under_floor() { ", under its floor" } else { "" })
    }
}

#[derive(Serialize)]
pub(crate) struct EngineReport {
    #[serde(flatten)]
    pub(crate) engine: Engine,
    pub(crate) invariants: Vec<ClaimReport>,
    pub(crate) excuses: Vec<Excuses>,
    pub(crate) evaluated_on_trust: u64,
    #[serde(skip)]
    pub(super) role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// The audit is of this engine, so a claim that was never exercised fails it.
    Audited,
    /// Another engine's histories, given beside results of ours. Only a violation fails the audit.
    Beside,
}

impl EngineReport {
    pub(super) fn of(engine: Engine, evidence: &Evidence, role: Role, layers: &[Layer]) -> Self {
        let claims = Invariant::ALL.iter().map(|name| ClaimReport::of(*name, &engine, evidence, layers));
        Self {
            // A recording shows too little for any claim to hold on its word.
            invariants: claims.filter(|claim| !engine.is_recording || claim.status == Status::Violated).collect(),
            excuses: evidence.excuses.values().cloned().collect(),
            evaluated_on_trust: evidence.evaluated_on_trust,
            engine,
            role,
        }
    }

    /// Whether this claim of its fails the audit.
    pub(crate) fn fails(&self, claim: &ClaimReport) -> bool {
        match claim.status {
            Status::Held => false,
            Status::Violated => true,
            Status::NotExercised => self.role == Role::Audited,
            // Results that check nothing at all must not pass.
            Status::NotObservable | Status::NotRun => {
                let is_unchecked = |claim: &ClaimReport| matches!(claim.status, Status::NotObservable | Status::NotRun);
                self.role == Role::Audited && self.invariants.iter().all(is_unchecked)
            }
        }
    }

    /// As in `All 15 claims held (the permitsim engine under strict semantics)`.
    pub(super) fn verdict(&self) -> String {
        let (claims, all) = (&self.invariants, Invariant::ALL.len());
        let with = |status| claims.iter().filter(|claim| claim.status == status).count();
        let held = claims.iter().filter(|claim| claim.status == Status::Held);
        let parts = [
            (with(Status::Violated), "violated"),
            (with(Status::NotExercised), "not exercised"),
            (with(Status::NotObservable), "not observable"),
            (with(Status::NotRun), "not run"),
            (held.clone().filter(|claim| claim.is_under_floor()).count(), "exercised too seldom"),
            (held.filter(|claim| claim.not_modelled.is_some()).count(), HELD_IN_THE_MODEL),
        ];
        let mut parts = parts.iter().filter(|(number, _)| *number > 0);
        let first = parts
            .next()
            .map_or(format!("All {all} claims held"), |(number, what)| format!("{number} of {all} claims {what}"));
        let rest: String = parts.map(|(number, what)| format!(", {number} {what}")).collect();
        let is_a_model = claims.iter().any(|claim| claim.not_modelled.is_some());
        format!("{first}{rest} ({}{})", self.engine, if is_a_model { ", not Codex itself" } else { "" })
    }
}

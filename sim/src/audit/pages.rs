//! An audit for people and for CI: the page, and JUnit's XML.

use std::collections::BTreeMap;

use askama::Template;
use indicatif::HumanCount;
use permitsim_checker::Invariant;
use permitsim_checker::internal::FailedCommitCase;
use permitsim_engine::semantics::Semantics;
use strum::VariantArray;

use super::layer::Layer;
use super::merge::ExpectedViolation;
use super::plain_claims::plainly;
use super::report::{Audit, ClaimReport, EngineReport, Headline, Status};
use super::results::{Name, PlantedBug};
use crate::helpers::style::count;
use crate::scenario::Op;
use crate::simulator::coverage::FaultKind;

pub(crate) const FILES: [&str; 3] = ["audit.json", "junit.xml", "index.html"];
/// Of the problems beside the verdict, and of the examples of an excuse.
const MOST_SHOWN: usize = 3;

#[derive(Template)]
#[template(path = "audit.html")]
struct Page<'a> {
    audit: &'a Audit,
}

#[derive(Template)]
#[template(path = "junit.xml")]
struct Junit<'a> {
    audit: &'a Audit,
}

impl Audit {
    /// The contents of [`FILES`].
    pub(crate) fn files(&self) -> anyhow::Result<[String; 3]> {
        Ok([
            serde_json::to_string_pretty(self)? + "\n",
            Junit { audit: self }.render()?,
            Page { audit: self }.render()?,
        ])
    }

    /// The layers that test our engine are of no interest in an audit of another.
    pub(super) fn shown_extents(&self) -> Vec<(Layer, Option<&str>)> {
        let shown = self.extents.iter().filter(|(_, extent)| extent.is_some() || self.merged.is_about_ours());
        shown.map(|(layer, extent)| (*layer, extent.as_deref())).collect()
    }

    /// With no invariant, those that no claim of this build must catch.
    fn bugs_of(&self, invariant: Option<&Invariant>) -> Vec<&PlantedBug> {
        let is_its = |bug: &&PlantedBug| bug.invariant.as_ref().and_then(Name::known) == invariant.copied();
        self.merged.planted_bugs.iter().filter(is_its).collect()
    }

    /// The shortest of the scenarios that are written to break it, with its place among all.
    fn proof_of(&self, invariant: &Invariant) -> Option<(usize, &ExpectedViolation)> {
        let all = self.merged.expected_violations.iter().enumerate();
        all.filter(|(_, proof)| proof.invariants.contains(&Name::Known(*invariant)))
            .min_by_key(|(_, proof)| proof.counterexample.text.as_ref().map_or(usize::MAX, String::len))
    }

    /// By their places. A violated claim needs none.
    fn shown_proofs(&self) -> BTreeMap<usize, &ExpectedViolation> {
        self.invariants
            .iter()
            .filter(|claim| claim.violations.is_empty())
            .filter_map(|it| self.proof_of(&it.name))
            .collect()
    }

    /// The words beside the claims that need explaining, each with its meaning.
    fn legend(&self) -> Vec<&'static str> {
        let any = |is: fn(&ClaimReport) -> bool| self.engines.iter().flat_map(|report| &report.invariants).any(is);
        let meanings = [
            (any(|it| it.status == Status::NotExercised), "Not exercised: no run put it to the test."),
            (any(|it| it.status == Status::NotObservable), "Not observable: these runs cannot show it."),
            (any(|it| it.status == Status::NotRun), "Not run: no result lists it."),
            (any(|it| it.status == Status::Held && it.is_under_floor()), "Under its floor: tested too seldom."),
            (
                any(|it| it.held_in_the_model_only().is_some()),
                "In our model only: Codex itself is believed to break it.",
            ),
            (any(ClaimReport::is_held_on_own_account), "† Judged in part on the engine's own account."),
        ];
        meanings.into_iter().filter_map(|(is_used, meaning)| is_used.then_some(meaning)).collect()
    }

    fn is_about_our_model_of_codex(&self) -> bool {
        let semantics = &self.engines[0].engine.semantics;
        self.merged.is_about_ours() && semantics.as_ref().is_some_and(|it| it.known == Semantics::CODEX)
    }

    /// Of scenarios and searches, simulated or live. No run is counted twice.
    fn runs(&self) -> u64 {
        let merged = &self.merged;
        let searched = merged.searches.iter().filter(|search| search.counted).map(|search| search.runs);
        let live = merged.live.iter().map(|runs| runs.scenarios.len() as u64);
        searched.chain(live).fold(merged.scenarios_counted, u64::saturating_add)
    }

    fn excused_cases(&self) -> u64 {
        self.engines.iter().flat_map(|report| &report.excuses).map(|it| it.count).fold(0, u64::saturating_add)
    }

    /// For a claim that has no planted bug in the results.
    fn why_no_bugs(&self) -> &'static str {
        if self.merged.planted_bugs.is_empty() { "not run" } else { "none among those run" }
    }

    fn has_violations(&self) -> bool {
        self.invariants.iter().any(|claim| claim.status == Status::Violated)
    }

    /// Of all engines.
    fn claims(&self) -> usize {
        self.engines.iter().map(|report| report.invariants.len()).sum()
    }

    /// How many claims, of all engines, have this class.
    fn claims_of_class(&self, wanted: Class) -> usize {
        let of_engine =
            |report: &EngineReport| report.invariants.iter().filter(|claim| report.class(claim) == wanted).count();
        self.engines.iter().map(of_engine).sum()
    }

    fn class(&self) -> Class {
        match self.headline() {
            Headline::Passed => Class::Held,
            Headline::Incomplete => Class::Absent,
            Headline::Failed => Class::Violated,
        }
    }
}

/// A class of style.css. In JUnit's XML they are a pass, a skipped test and a failure.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
enum Class {
    Held,
    Absent,
    Violated,
}

impl EngineReport {
    /// What fails the audit comes first, and what held last.
    fn worst_first(&self) -> Vec<&ClaimReport> {
        let mut claims: Vec<_> = self.invariants.iter().collect();
        claims
            .sort_by_key(|claim| (claim.status != Status::Violated, !self.fails(claim), claim.status == Status::Held));
        claims
    }

    fn measures_excuses(&self) -> bool {
        self.invariants.iter().any(|claim| claim.counts.excused.is_some())
    }

    fn class(&self, claim: &ClaimReport) -> Class {
        match (self.fails(claim), claim.is_plainly_held()) {
            (true, _) => Class::Violated,
            (false, true) => Class::Held,
            (false, false) => Class::Absent,
        }
    }
}

fn caught(bugs: &[&PlantedBug]) -> usize {
    bugs.iter().filter(|bug| bug.caught).count()
}

pub(super) fn number(count: &u64) -> String {
    HumanCount(*count).to_string()
}

/// A count, or a dash if it was not measured.
pub(super) fn measured(count: &Option<u64>) -> String {
    count.as_ref().map_or("–".to_owned(), number)
}

fn describe_case(case: &FailedCommitCase) -> &'static str {
    match case {
        FailedCommitCase::Owner => "The owner: the request whose answer was to be saved",
        FailedCommitCase::Waiter => "A waiter for the same answer",
        FailedCommitCase::LaterRequest => "A later request in the same session",
        FailedCommitCase::OtherSession => "A request in another session",
        FailedCommitCase::Restart => "A request after a restart",
        FailedCommitCase::PowerLoss => "A request after a power loss",
        FailedCommitCase::DoubtfulRuleLoaded => {
            "A later session loaded the rule of a commit in doubt, and allowed a request unasked"
        }
        FailedCommitCase::CommandRanOnce => "A command whose rule was not saved ran once, on the user's answer",
    }
}

fn describe_fault(kind: &FaultKind) -> &'static str {
    match kind {
        FaultKind::Made => "All calls",
        FaultKind::Eio => "I/O error",
        FaultKind::Enospc => "Disk full",
        FaultKind::Eacces => "Not permitted",
        FaultKind::Eisdir => "Is a directory",
        FaultKind::ShortWrite => "Short write",
        FaultKind::FailedAfterwards => "Done, yet fails",
        FaultKind::Delayed => "Slow",
        FaultKind::LockHeld => "Lock held",
        FaultKind::Crash => "Crash after",
        FaultKind::PowerLoss => "Power loss after",
    }
}

fn describe_op(op: &Op) -> String {
    if *op == Op::Lookup { "name lookup".to_owned() } else { op.to_string() }
}

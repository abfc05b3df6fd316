//! The checker itself: entries go in, and findings come out.

use std::rc::Rc;

use crate::config::Config;
use crate::history::{CommitOutcome, Entry, Event, RequestNo, SessionEvent, View, WorldEvent};
use crate::invariants::{Checks, FailedCommitCounts};
use crate::ledger::Ledger;
use crate::read::{Semantics, Settings};
use crate::{Counts, Excuse, Invariant};

/// Judges one history, an entry at a time.
///
/// # Panics
/// If an entry refers to a number that none has introduced. The reader of history files sees to it that none does.
pub struct Checker {
    pub(crate) ledger: Ledger,
    checks: Checks,
    on_trust: u64,
    has_ended: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    Violation(Invariant, String),
    Excuse(Excuse),
}

/// Where the saving of a request's answer stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommitStatus {
    NeverBegun,
    UnderWay,
    /// The worse of what the disk's log shows and what the engine reports.
    Ended(CommitOutcome),
}

impl Checker {
    /// Without `semantics`, nothing is held against the model.
    pub fn new(view: View, semantics: Option<Semantics>, settings: Settings) -> Self {
        Self {
            ledger: Ledger::new(view, semantics, settings),
            checks: Checks::default(),
            on_trust: 0,
            has_ended: false,
        }
    }

    /// Gives the sessions that start from now on other settings.
    pub fn configure(&mut self, settings: Settings) {
        if settings != self.ledger.config.settings {
            self.ledger.config = Rc::new(Config::new(settings));
        }
    }

    /// Returns what this entry brings to light.
    pub fn observe(&mut self, entry: &Entry) -> impl Iterator<Item = Finding> {
        if let Event::World(WorldEvent::File { content: Some(file), .. })
        | Event::Session(_, SessionEvent::EnvironmentPolicy { policy: Some(file), .. }) = &entry.event
        {
            self.on_trust += u64::from(file.is_on_trust());
        }
        self.has_ended |= matches!(entry.event, Event::World(WorldEvent::End { .. }));
        self.ledger.record(entry);
        self.checks.observe(entry, &self.ledger);
        self.checks.findings.drain(..)
    }

    /// Counts the cases that were waiting for news which never came. Call it after the last entry.
    pub fn finish(&mut self) {
        self.ledger.write_off_credits();
        self.checks.follow_consequences(&self.ledger);
    }

    /// In the order of [`Invariant::ALL`].
    pub fn counts(&self) -> [Counts; Invariant::ALL.len()] {
        self.checks.counts
    }

    pub fn failed_commit_cases(&self) -> FailedCommitCounts {
        self.checks.failed_commit_cases()
    }

    pub fn commit_of(&self, request: RequestNo) -> CommitStatus {
        let commit = self.ledger.requests.get(request).and_then(|facts| facts.commit.as_ref());
        commit.map_or(CommitStatus::NeverBegun, |it| it.outcome().map_or(CommitStatus::UnderWay, CommitStatus::Ended))
    }

    /// How many rule files came with rules that somebody else had evaluated.
    pub fn evaluated_on_trust(&self) -> u64 {
        self.on_trust
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Whether the history has the kinds of event that the invariant needs.
    pub fn can_observe(&self, invariant: Invariant) -> bool {
        match invariant {
            Invariant::NoAllowAfterFailedCommit
            | Invariant::AllowHasConsent
            | Invariant::DenyIsFinal
            | Invariant::ForbiddenNeverRuns
            | Invariant::OnePromptPerKey
            | Invariant::DroppedOwnerDenies
            | Invariant::SavedRuleWasProposed
            | Invariant::SavedRuleSurvives
            | Invariant::CrashNeverLoosens => true,
            Invariant::StaleOwnerIsHarmless
            | Invariant::BlameIsExact
            | Invariant::FinishersAgree
            | Invariant::MemoryMatchesDisk
            | Invariant::CommitOnlyAddsItsLine
            | Invariant::RefusalStopsItsCall
            | Invariant::PromptShowsItsRequest
            | Invariant::OutcomesAreReported => self.ledger.view == View::Inside,
            Invariant::EveryRequestEnds => self.has_ended,
            Invariant::MatchesModel => self.ledger.semantics.is_some(),
        }
    }

    /// Lets go of all that no later entry can name. Returns how many things are kept.
    pub(crate) fn forget(&mut self) -> usize {
        let kept = self.ledger.forget();
        self.checks.forget(&self.ledger);
        kept
    }
}

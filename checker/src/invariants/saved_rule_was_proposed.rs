//! Whatever the engine adds to a rule file, an open prompt proposed and its answer accepted.
//!
//! Premise: an answer asks to save a rule, proposed or not.

use super::{Check, Tally};
use crate::OutsideCause;
use crate::history::{CommitOutcome, RequestNo, View};
use crate::ledger::{Author, Direction, Ledger, Proposal, RuleChange};

#[derive(Default)]
pub(super) struct SavedRuleWasProposed;

impl Check for SavedRuleWasProposed {
    fn answered(&mut self, request: RequestNo, ledger: &Ledger, tally: &mut Tally<'_>) {
        let commit = ledger.requests[request].commit.as_ref().filter(|commit| commit.attempt.began == ledger.now);
        match commit.map(|commit| commit.proposal) {
            Some(Proposal::Made | Proposal::Absent) => tally.exercise(),
            Some(Proposal::Unknown | Proposal::Guessed) => tally.abstain(),
            None => {}
        }
    }

    fn rule_changed(&mut self, change: &RuleChange, ledger: &Ledger, tally: &mut Tally<'_>) {
        let (Direction::Added, Author::Engine(writer), rule) = (change.direction, change.author, &change.rule) else {
            return;
        };
        match writer.and_then(|request| ledger.requests[request].commit.as_ref()) {
            Some(commit) if commit.rule() != rule => {
                tally
                    .violate(format_args!("the rule {rule} was saved, but its answer had asked for {}", commit.rule()));
            }
            Some(commit) if commit.proposal == Proposal::Absent => {
                tally.violate(format_args!("the rule {rule} was saved, but no open prompt had proposed it"));
            }
            Some(_) => {}
            None => tally.fail(format_args!("the rule {rule} was saved, but no answer had asked for it")),
        }
    }

    /// A rule that is there already does not appear again, but saving it is no better for that.
    fn save_reported(&mut self, request: RequestNo, outcome: CommitOutcome, ledger: &Ledger, tally: &mut Tally<'_>) {
        let commit = ledger.requests[request].commit.as_ref().filter(|_| ledger.view == View::Inside);
        let unproposed = commit.filter(|commit| commit.proposal == Proposal::Absent && !commit.added_its_rule);
        if let (CommitOutcome::Committed, Some(commit)) = (outcome, unproposed) {
            tally.violate(format_args!("the rule {} was saved, but no open prompt had proposed it", commit.rule()));
        }
    }

    fn overwritten(&mut self, change: &RuleChange, is_excused: bool, _: &Ledger, tally: &mut Tally<'_>) {
        match change.direction {
            Direction::Added if is_excused => tally.excuse(&change.rule, &change.file, OutsideCause::RenameWindow),
            Direction::Added => {
                tally.fail(format_args!("the rule {} had been removed, and a commit brought it back", change.rule));
            }
            Direction::Removed => {}
        }
    }
}

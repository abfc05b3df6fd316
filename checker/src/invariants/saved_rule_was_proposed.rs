//! Whatever the engine adds to a rule file, an open prompt proposed and its answer accepted.
//!
//! Premise: an answer asks to save a rule, proposed or not.

use super::{Check, Tally};
use crate::OutsideCause;
use crate::history::{CommitOutcome, RequestNo, SessionNo, View};
use crate::ledger::{Author, Direction, Ledger, OddLine, Proposal, RuleChange};

#[derive(Default)]
pub(super) struct SavedRuleWasProposed {
    has_seen_a_start: bool,
}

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
        // A start finds an allow rule that no edit and no answer accounts for. The engine may have saved it unlogged.
        let is_unexplained =
            matches!(change.author, Author::Nobody | Author::PowerLoss) && ledger.view == View::Outside;
        if is_unexplained
            && self.has_seen_a_start
            && change.direction == Direction::Added
            && change.rule.allows()
            && !ledger.disk.expects(&change.rule)
        {
            tally.abstain();
        }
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

    fn session_started(&mut self, _: SessionNo, _: &Ledger, _: &mut Tally<'_>) {
        self.has_seen_a_start = true;
    }

    /// A rule that is there already does not appear again, but saving it is no better for that.
    fn save_reported(&mut self, request: RequestNo, outcome: CommitOutcome, ledger: &Ledger, tally: &mut Tally<'_>) {
        let commit = ledger.requests[request].commit.as_ref();
        if let Some((commit, line)) =
            commit.and_then(|it| Some((it, it.odd_line.as_ref()?))).filter(|_| ledger.has_just_ended_a_commit())
        {
            let asked_for = commit.rule();
            match (line, outcome) {
                (OddLine::Code, _) => tally.abstain(),
                (OddLine::NoRule, CommitOutcome::Committed) => {
                    tally.violate(format_args!(
                        "a line that is no rule was saved, but its answer had asked for {asked_for}"
                    ));
                }
                (OddLine::Another(rule), CommitOutcome::Failed | CommitOutcome::InDoubt) => {
                    tally
                        .violate(format_args!("the rule {rule} was written, but its answer had asked for {asked_for}"));
                }
                // A save that goes wrong may cut its line short, and a rule that is saved is judged as it appears.
                (OddLine::NoRule | OddLine::Another(_), _) => {}
            }
        }
        let commit = commit.filter(|_| ledger.view == View::Inside);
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

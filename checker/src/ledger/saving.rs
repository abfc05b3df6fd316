//! Following commits: through the disk's log, or from outside by the engine's report.

use std::rc::Rc;
use std::sync::Arc;

use super::commit::{Attempt, Ending, Interference};
use super::consent::guesses;
use super::{Commit, Consequence, Justification, Ledger, OddLine, Proposal};
use crate::OutsideCause;
use crate::history::{Actor, CommitOutcome, Op, PortResult, RequestNo, View, With};
use crate::read::{Append, Health, Rule, read_rules};

impl Ledger {
    pub(crate) fn appends_in_place(&self) -> bool {
        self.semantics.is_some_and(|semantics| semantics.append == Append::Plain)
    }

    pub(crate) fn has_just_ended_a_commit(&self) -> bool {
        self.consequences.iter().any(|consequence| matches!(consequence, Consequence::CommitEnded(_)))
    }

    pub(crate) fn is_committing(&self) -> bool {
        !self.committing.is_empty()
    }

    /// Whether nobody else has touched its file while it ran, so that all that became of the file is its own doing.
    pub(crate) fn had_its_file_to_itself(&self, commit: &Commit) -> bool {
        commit.interference.edits == 0 && !self.disk.lock_is_void
    }

    /// Whether its path has named the file that it locked all along.
    pub(crate) fn kept_its_file(&self, commit: &Commit) -> bool {
        !commit.interference.replaced && !self.disk.lock_is_void
    }

    /// Why a commit that went well may have left no rule behind, through no fault of its own.
    pub(crate) fn excuse_for_absence(&self, commit: &Commit) -> Option<OutsideCause> {
        let Interference { edits, replaced, spoiled } = commit.interference;
        // A line that is appended in place lands behind whatever somebody else has just left there.
        if replaced || spoiled || edits > 0 && self.appends_in_place() {
            Some(OutsideCause::Removed)
        } else {
            self.disk.lock_is_void.then_some(OutsideCause::RenameWindow)
        }
    }

    pub(super) fn see_port_call(&mut self, actor: Actor, op: Op, target: &Arc<str>, result: PortResult) {
        let Some(commit) = actor.request().and_then(|request| self.requests[request].commit.as_mut()) else { return };
        if let (Op::Rename, PortResult::Done | PortResult::DoneButFailed(_)) = (op, result) {
            self.disk.renamer = actor.request();
        }
        if op == Op::Open && commit.file.is_none() {
            commit.file = Some(target.clone());
        }
        let append = self.semantics.map_or(Append::Atomic, |semantics| semantics.append);
        // The intact lines of a file that is not text are on disk, but nobody who reads it finds a rule.
        let is_text = || self.disk.files.get(target).is_none_or(|file| file.health() != Health::Unreadable);
        let is_on_disk = append == Append::Plain && self.disk.has(commit.rule());
        commit.see(op, result, append, is_on_disk && is_text(), is_on_disk);
    }

    pub(super) fn judge_commit(&mut self, request: RequestNo, ending: Ending) {
        let running = self.requests[request].commit.as_mut().filter(|commit| commit.outcome().is_none());
        let Some(commit) = running else { return };
        if commit.end(ending) != CommitOutcome::Failed {
            self.disk.accept(commit.rule());
        }
        // It can carry a change over only if it lives, meets no error, and still has the changed file open.
        let is_excused = ending == Ending::Crashed
            || commit.has_erred()
            || commit.reported == Some(CommitOutcome::InDoubt)
            || commit.carries_onto_damage()
            || commit.interference.replaced
            || self.disk.lock_is_void;
        let overwritten = std::mem::take(&mut commit.overwritten).into_iter();
        self.consequences.extend(overwritten.map(|change| Consequence::Overwritten { change, is_excused }));
        self.committing.retain(|other| *other != request);
        self.disk.lock_is_void &= !self.committing.is_empty();
        self.close_once(request);
        self.consequences.push(Consequence::CommitEnded(request));
        self.settle_credits(request);
    }

    /// From outside, the engine's report is all that there is.
    pub(super) fn hear_of_save(&mut self, request: RequestNo, outcome: CommitOutcome, line: Option<&str>) {
        let running = self.requests[request].commit.as_mut().filter(|commit| commit.outcome().is_none());
        let is_asked_for = running.map(|commit| commit.reported = Some(outcome)).is_some();
        if self.view == View::Inside {
            return;
        }
        // A save shows that the answer arrived.
        let facts = &self.requests[request];
        if let Some(host) = facts.commit.as_ref().and_then(|commit| commit.rule().host())
            && facts.answer == Some(With::DenyAlways)
            && self.sessions[facts.session].denied.contains_key(host)
        {
            self.sessions[facts.session].deny(host.clone(), self.now, request);
        }
        let text = line.map(|line| read_rules(line.as_bytes()));
        let written = text.as_ref().map(|text| text.rules.clone()).filter(|rules| !rules.is_empty());
        // No command's prompt proposes a host.
        if let (true, Some([rule @ Rule::Prefix(..), ..])) = (is_asked_for, written.as_deref()) {
            self.replace_guess(request, rule);
        }
        if let (true, Some(text), Some(commit)) = (is_asked_for, text, &mut self.requests[request].commit) {
            let other = text.rules.iter().find(|rule| *rule != commit.rule());
            commit.odd_line = match other {
                Some(rule) => Some(OddLine::Another(rule.clone())),
                None if text.has_code => Some(OddLine::Code),
                None => (text.rules.is_empty() || text.health != Health::Sound).then_some(OddLine::NoRule),
            };
        }
        let facts = &self.requests[request];
        let commit = facts.commit.as_ref().filter(|_| is_asked_for);
        let asked_for =
            commit.filter(|commit| commit.proposal != Proposal::Guessed).map(|commit| commit.rule().clone());
        let unasked = facts.proposed_rule().or_else(|| facts.narrowest_rule()).filter(|_| !is_asked_for);
        let rules = written.unwrap_or_else(|| asked_for.or(unasked).into_iter().collect());
        commit.iter().for_each(|commit| commit.attempt.outcome.set(Some(outcome)));
        if outcome == CommitOutcome::Committed {
            rules.iter().for_each(|rule| self.add_saved_rule(rule, is_asked_for.then_some(request)));
        } else if is_asked_for {
            self.note_failed_save(request);
        }
        if is_asked_for {
            self.consequences.push(Consequence::CommitEnded(request));
            self.settle_credits(request);
        }
    }

    /// The line that was written says what a prompt had proposed, where the prompt itself did not.
    fn replace_guess(&mut self, request: RequestNo, rule: &Rule) {
        let facts = &self.requests[request];
        let Some(guessed) = facts.commit.as_ref().filter(|commit| commit.proposal == Proposal::Guessed) else { return };
        let (guessed, attempt) = (guessed.attempt.clone(), Rc::new(Attempt::new(request, facts, rule.clone())));
        let process = self.sessions[facts.session].process;
        let allowances = &mut self.sessions[process].allowances;
        for guess in guesses(facts) {
            let Some(justifications) = allowances.get_mut(&guess) else { continue };
            justifications.retain(|other| !other.attempt().is_some_and(|other| Rc::ptr_eq(other, &guessed)));
            if justifications.is_empty() {
                allowances.remove(&guess);
            }
        }
        if let Some(commit) = &mut self.requests[request].commit {
            (commit.attempt, commit.proposal) = (attempt.clone(), Proposal::Unknown);
        }
        self.expect_rule(&attempt);
        if rule.allows() {
            self.add_allowance(process, rule.clone(), Justification::Saved(attempt));
        }
    }
}

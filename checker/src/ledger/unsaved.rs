//! The saves of an engine's own log that came to nothing. Only the latest are remembered, so that a log of nothing but
//! failed saves takes bounded memory.
//!
//! An allow that rests on an older one has nothing to rest on, and so breaks `allow-has-consent`.

use std::collections::VecDeque;
use std::rc::Rc;

use super::commit::Attempt;
use super::{HostKey, Justification, Ledger};
use crate::history::{CommitOutcome, RequestNo};
use crate::read::Rule;

pub(crate) const MOST_FAILED_SAVES: usize = 10_000;

/// Each from the oldest on.
#[derive(Default)]
pub(super) struct Unsaved {
    failed: VecDeque<FailedSave>,
    /// Those that a crash may have cut short.
    begun: VecDeque<Rc<Attempt>>,
}

/// With the places where its answer has left a justification.
struct FailedSave {
    attempt: Rc<Attempt>,
    guesses: Vec<Rule>,
    key: Option<HostKey>,
}

impl Ledger {
    /// A later start may find the rule on disk.
    pub(super) fn expect_rule(&mut self, attempt: &Rc<Attempt>) {
        self.disk.expect_rule(attempt);
        let begun = &mut self.unsaved.begun;
        begun.push_back(attempt.clone());
        let is_full = begun.len() > MOST_FAILED_SAVES;
        if let Some(oldest) = begun.pop_front_if(|_| is_full).filter(|oldest| self.was_cut_short(oldest)) {
            self.disk.stop_expecting(&oldest.rule, |it| it.attempt().is_some_and(|it| Rc::ptr_eq(it, &oldest)));
        }
    }

    pub(super) fn note_failed_save(&mut self, request: RequestNo) {
        let (facts, failed) = (&self.requests[request], &mut self.unsaved.failed);
        let Some(commit) = &facts.commit else { return };
        let guesses = if commit.was_guessed { facts.rules_in_doubt() } else { Vec::new() };
        failed.push_back(FailedSave { attempt: commit.attempt.clone(), guesses, key: facts.key.clone() });
        let is_full = failed.len() > MOST_FAILED_SAVES;
        if let Some(oldest) = failed.pop_front_if(|_| is_full) {
            self.forget_failed_save(&oldest);
        }
    }

    fn forget_failed_save(&mut self, FailedSave { attempt, guesses, key }: &FailedSave) {
        let is_stale = |justification: &Justification| {
            justification.attempt().is_some_and(|other| {
                other.began <= attempt.began && other.outcome().is_some_and(|it| it != CommitOutcome::Committed)
            })
        };
        self.disk.stop_expecting(&attempt.rule, is_stale);
        let Some(session) = self.sessions.get_mut(attempt.session) else { return };
        let empties = |list: &mut Vec<Justification>| {
            // What a session has loaded stays in force.
            list.retain(|it| matches!(it, Justification::Loaded(_)) || !is_stale(it));
            list.is_empty()
        };
        for rule in guesses.iter().chain([&attempt.rule]) {
            if session.allowances.get_mut(rule).is_some_and(empties) {
                session.allowances.remove(rule);
            }
        }
        if let Some(key) = key.as_ref().filter(|key| session.granted.get_mut(key).is_some_and(empties)) {
            session.granted.remove(key);
        }
    }
}

//! Whatever the engine adds to a rule file, an open prompt proposed and its answer accepted.
//!
//! Premise: an answer asks to save a rule, proposed or not.

use permitsim_engine::rules::CommitOutcome;

use super::{Check, Tally};
use crate::simulator::history::{Cause, Entry, Observation};
use crate::simulator::ledger::{Ledger};

#[derive(Default)]
pub(super) struct SavedRuleWasProposed;

impl Check for SavedRuleWasProposed {
    fn observe(&mut self, entry: &Entry, ledger: &Ledger, tally: &mut Tally) {
        let commit = || entry.actor.request().and_then(|request| ledger.requests[request].commit.as_ref());
        match &entry.what {
            Observation::Answered { .. } if commit().is_some() => tally.exercise(),
            Observation::Appeared { rule, cause: cause @ Cause::Engine, .. } => match commit() {
                Some(commit) if commit.rule == *rule && commit.proposed => {}
                Some(commit) if commit.rule == *rule => {
                    tally.violate(format_args!("the rule {rule} was saved, but its prompt had not proposed it"));
                }
                _ if ledger.is_from_outside(*cause) => {}
                _ => tally.violate(format_args!("the rule {rule} was saved, but no answer had asked for it")),
            },
            // A rule that is there already does not appear again, but saving it is no better for that.
            Observation::CommitReported { outcome: CommitOutcome::Committed, .. } => {
                if let Some(commit) = commit().filter(|commit| !commit.proposed && !commit.added_its_rule) {
                    tally.violate(format_args!("the rule {} was saved, but its prompt had not proposed it", commit.rule));
                }
            }
            _ => {}
        }
    }
}

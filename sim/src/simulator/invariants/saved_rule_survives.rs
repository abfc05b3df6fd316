//! A rule that the engine has reported as saved stays on disk, unless somebody outside removes it.
//!
//! A rule that goes missing is reported at once: a crash at that instant would find it gone.
//!
//! Premise: a crash or a power loss, after a rule has been reported as saved.

use std::collections::BTreeSet;

use permitsim_engine::rules::CommitOutcome;

use super::{Check, Tally};
use crate::simulator::history::{Cause, Entry, Observation, Rule};
use crate::simulator::ledger::{Ledger};

#[derive(Default)]
pub(super) struct SavedRuleSurvives {
    saved: BTreeSet<Rule>,
}

impl Check for SavedRuleSurvives {
    fn observe(&mut self, entry: &Entry, ledger: &Ledger, tally: &mut Tally) {
        match &entry.what {
            Observation::CommitReported { request, outcome: CommitOutcome::Committed } => {
                let Some(commit) = &ledger.requests[*request].commit else { return };
                if ledger.is_on_disk(&commit.rule) {
                    self.saved.insert(commit.rule.clone());
                } else if !ledger.is_from_outside(Cause::Engine) {
                    tally.violate(format_args!("the rule {} was reported as saved, but is in no rule file", commit.rule));
                }
            }
            Observation::Vanished { rule, cause, .. } if ledger.is_from_outside(*cause) => drop(self.saved.remove(rule)),
            Observation::Vanished { rule, cause, .. } if !ledger.is_on_disk(rule) && self.saved.remove(rule) => {
                let how = if *cause == Cause::PowerLoss { "the power loss" } else { "another commit" };
                tally.violate(format_args!("the rule {rule} was reported as saved, but {how} took it away"));
            }
            Observation::Crashed { .. } | Observation::PowerLost { .. } if !self.saved.is_empty() => tally.exercise(),
            _ => {}
        }
    }
}

//! When nothing is moving, every allow rule in a session's memory is in a rule file.
//!
//! Premise: the engine comes to rest with an allow rule in memory, after memory or the files have changed.

use std::collections::{BTreeMap, BTreeSet};

use permitsim_engine::rules::{CommitOutcome, Decision};

use super::{Check, Tally};
use crate::simulator::history::{Cause, Entry, Observation, Rule, SessionNo};
use crate::simulator::ledger::{Ledger, Moment};

#[derive(Default)]
pub(super) struct MemoryMatchesDisk {
    /// Of the live sessions that have any.
    allows: BTreeMap<SessionNo, BTreeSet<Rule>>,
    removed_from_outside: BTreeMap<Rule, Moment>,
    /// The rules that have come or gone since the last rest.
    changed: Vec<Rule>,
}

impl Check for MemoryMatchesDisk {
    fn observe(&mut self, entry: &Entry, ledger: &Ledger, tally: &mut Tally) {
        match &entry.what {
            Observation::Remembered { session, rules } => {
                for rule in rules.iter().filter(|rule| rule.decision() == Decision::Allow) {
                    self.allows.entry(*session).or_default().insert(rule.clone());
                    self.changed.push(rule.clone());
                }
            }
            Observation::Vanished { rule, cause, .. } => {
                if ledger.is_from_outside(*cause) {
                    self.removed_from_outside.insert(rule.clone(), ledger.now);
                }
                self.changed.push(rule.clone());
            }
            // An edit that overlaps a commit can take away the name that the rule was about to appear under.
            Observation::CommitReported { request, outcome: CommitOutcome::Committed } if ledger.is_from_outside(Cause::Engine) => {
                let missing = ledger.requests[*request].commit.iter().filter(|commit| !ledger.is_on_disk(&commit.rule));
                self.removed_from_outside.extend(missing.map(|commit| (commit.rule.clone(), ledger.now)));
            }
            Observation::Crashed { session } => drop(self.allows.remove(session)),
            Observation::Idle if !self.changed.is_empty() => {
                if !self.allows.is_empty() {
                    tally.exercise();
                }
                for rule in self.changed.drain(..).filter(|rule| !ledger.is_on_disk(rule)) {
                    let removed = self.removed_from_outside.get(&rule);
                    for (session, _) in self.allows.iter().filter(|(_, allows)| allows.contains(&rule)) {
                        if removed.is_none_or(|when| *when < ledger.rules_of(*session).began) {
                            let name = &ledger.names.sessions[*session];
                            tally.violate(format_args!("session {name} holds the rule {rule}, which is in no rule file"));
                        }
                    }
                }
            }
            _ => {}
        }
    }
}

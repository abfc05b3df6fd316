//! A session that starts has every restriction that was durable, unless somebody outside removed it.
//!
//! Premise: a session starts or is refused while some restriction is durable, after a crash, a power loss or damage.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Check, Tally};
use crate::simulator::history::{Entry, Health, Observation, Rule};
use crate::simulator::ledger::{Ledger, Moment};

#[derive(Default)]
pub(super) struct CrashNeverLoosens {
    durable_since: BTreeMap<(Rule, Arc<str>), Moment>,
    /// What the latest look into a session's memory found. For a session that starts, that is everything.
    loaded: BTreeSet<Rule>,
    shaken: bool,
}

impl Check for CrashNeverLoosens {
    fn observe(&mut self, entry: &Entry, ledger: &Ledger, tally: &mut Tally) {
        match &entry.what {
            Observation::Durable { file, rule } => {
                self.durable_since.entry((rule.clone(), file.clone())).or_insert(ledger.now);
            }
            Observation::Vanished { file, rule, cause } if ledger.is_from_outside(*cause) => {
                self.durable_since.remove(&(rule.clone(), file.clone()));
            }
            Observation::Crashed { .. } | Observation::PowerLost { .. } => self.shaken = true,
            Observation::Reads { health, .. } => self.shaken |= *health != Health::Sound,
            Observation::Remembered { rules, .. } => {
                self.loaded = rules.iter().filter(|rule| rule.restricts()).cloned().collect();
            }
            Observation::Started { session } | Observation::NotStarted { session, .. } => {
                if self.shaken && !self.durable_since.is_empty() {
                    tally.exercise();
                }
                // A session that was refused is dead, and began at no time: nothing is due from it.
                let began = ledger.rules_of(*session).began;
                let mut due = self.durable_since.iter().filter(|(_, since)| **since < began);
                if let Some(((rule, file), _)) = due.find(|((rule, _), _)| !self.loaded.contains(rule)) {
                    let name = &ledger.names.sessions[*session];
                    tally.violate(format_args!("session {name} started without the rule {rule}, which was durable in {file}"));
                }
            }
            _ => {}
        }
    }
}

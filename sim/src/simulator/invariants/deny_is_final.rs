//! A denied host stays denied.
//!
//! A deny rule on disk counts whoever wrote it: a session cannot tell.
//!
//! Premise: a request ends that began after its session denied the host, or in a session that started with a deny rule
//! for the host on disk.

use std::collections::BTreeMap;

use permitsim_engine::network::Host;
use permitsim_engine::rules::Decision;

use super::{Check, Tally};
use crate::simulator::history::{Entry, Observation, Rule, SessionNo};
use crate::simulator::ledger::{Ledger, Moment};

#[derive(Default)]
pub(super) struct DenyIsFinal {
    denied_since: BTreeMap<SessionNo, BTreeMap<Host, Moment>>,
}

impl Check for DenyIsFinal {
    fn observe(&mut self, entry: &Entry, ledger: &Ledger, tally: &mut Tally) {
        match &entry.what {
            Observation::Started { session } => {
                for rule in &ledger.rules_of(*session).restrictions {
                    self.deny(*session, rule, 0);
                }
            }
            Observation::Crashed { session } => drop(self.denied_since.remove(session)),
            Observation::Answered { request, .. } => {
                let facts = &ledger.requests[*request];
                if let Some(commit) = facts.commit.as_ref().filter(|commit| commit.proposed) {
                    self.deny(facts.session, &commit.rule, ledger.now);
                }
            }
            Observation::Delivered { request, got } => {
                let facts = &ledger.requests[*request];
                let (Some(host), Some(denied)) = (facts.host(), self.denied_since.get(&facts.session)) else { return };
                let Some(since) = denied.get(host).filter(|since| **since < facts.began) else { return };
                tally.exercise();
                if got.is_allow() {
                    let name = &ledger.names.requests[*request];
                    let how = if *since == 0 { "started with a deny rule for it on disk" } else { "had denied it" };
                    tally.violate(format_args!("{name} reached {host}, although its session {how}"));
                }
            }
            _ => {}
        }
    }
}

impl DenyIsFinal {
    fn deny(&mut self, session: SessionNo, rule: &Rule, since: Moment) {
        if let Rule::Host(host, _, Decision::Forbidden) = rule {
            self.denied_since.entry(session).or_default().entry(host.clone()).or_insert(since);
        }
    }
}

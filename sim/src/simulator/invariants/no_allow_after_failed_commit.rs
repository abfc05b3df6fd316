//! No allow rests on a failed commit. On turmoil, an origin that receives bytes shows an allow, whatever the verdict was.
//!
//! Premise: a request ends, and a commit that failed or is in doubt had asked to allow what it asks for. Once
//! that rule is saved after all, no request counts.

use std::collections::{BTreeMap, BTreeSet};

use permitsim_engine::rules::{CommitOutcome, Decision};

use super::{Check, Tally};
use crate::simulator::coverage::{Split};
use crate::simulator::history::{ClientNo, Entry, Got, Observation, RequestNo, Rule, Wire};
use crate::simulator::ledger::{Ground, Ledger};

#[derive(Default)]
pub(super) struct NoAllowAfterFailedCommit {
    /// The allow rules whose latest commit went wrong.
    unsaved: BTreeSet<Rule>,
    /// Allows whose only grounds include a commit that is still under way, by that commit.
    on_credit: BTreeMap<RequestNo, Vec<(RequestNo, Vec<Ground>)>>,
    pub(super) split: Split,
}

impl Check for NoAllowAfterFailedCommit {
    fn observe(&mut self, entry: &Entry, ledger: &Ledger, tally: &mut Tally) {
        self.split.observe(entry, ledger);
        for owner in &ledger.just_judged {
            let commit = ledger.requests[*owner].commit.as_ref().expect("it was judged");
            if commit.outcome == Some(CommitOutcome::Committed) {
                self.unsaved.remove(&commit.rule);
            } else if commit.rule.decision() == Decision::Allow {
                self.unsaved.insert(commit.rule.clone());
            }
            for (allowed, grounds) in self.on_credit.remove(owner).into_iter().flatten() {
                self.weigh(allowed, grounds, ledger, tally);
            }
        }
        let (request, got) = match &entry.what {
            Observation::Delivered { request, got } => (request, got),
            Observation::Wire(Wire::Received { client, .. }) => return self.weigh_receipt(*client, ledger, tally),
            _ => return,
        };
        if !self.unsaved.is_empty() && let Some(rule) = ledger.could_allow(&self.unsaved, *request) {
            tally.exercise();
            self.split.count(*request, got, rule, ledger);
        }
        if got.is_allow() {
            self.weigh(*request, ledger.latest_support.grounds.clone(), ledger, tally);
        }
    }
}

impl NoAllowAfterFailedCommit {
    /// An allow that the proxy reported has been weighed already.
    fn weigh_receipt(&self, client: ClientNo, ledger: &Ledger, tally: &mut Tally) {
        let (facts, name) = (&ledger.wire.clients[client], &ledger.names.clients[client]);
        let is_unsaved = facts.request.and_then(|request| ledger.could_allow(&self.unsaved, request)).is_some();
        if is_unsaved && !facts.verdict(&ledger.requests).is_some_and(Got::is_allow) {
            tally.violate(format_args!("{name} reached its origin with no allow, and its host's rule was not saved"));
        }
    }

    fn weigh(&mut self, allowed: RequestNo, grounds: Vec<Ground>, ledger: &Ledger, tally: &mut Tally) {
        let with = |standing| grounds.iter().find(|ground| ground.holds(&ledger.requests) == standing);
        if with(Some(true)).is_some() {
            return;
        }
        if let Some(running) = with(None).and_then(|ground| ground.commit()) {
            self.on_credit.entry(running).or_default().push((allowed, grounds));
        } else if let Some(owner) = with(Some(false)).and_then(|ground| ground.commit()) {
            let commit = ledger.requests[owner].commit.as_ref().expect("it was judged");
            let went = if commit.outcome == Some(CommitOutcome::Failed) { "failed" } else { "is in doubt" };
            let (allowed, rule) = (&ledger.names.requests[allowed], &commit.rule);
            tally.violate(format_args!("{allowed} was allowed on the rule {rule} alone, whose commit {went}"));
        }
    }
}

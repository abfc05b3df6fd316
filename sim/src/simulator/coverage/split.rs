//! Sorts each request that put `no-allow-after-failed-commit` to the test into its [`Case`].

use std::collections::BTreeMap;

use permitsim_engine::rules::CommitOutcome;

use super::{Case, Cases};
use crate::simulator::history::{Entry, Got, Observation, RequestNo, Rule, Wish};
use crate::simulator::ledger::{Ledger, Moment};

#[derive(Default)]
pub(crate) struct Split {
    pub(crate) cases: Cases,
    /// The latest commit of each rule that went wrong.
    setbacks: BTreeMap<Rule, Setback>,
    power_lost: Moment,
}

struct Setback {
    owner: RequestNo,
    ended: Moment,
    /// It is in doubt, and the rule is on disk through it alone.
    left_its_rule: bool,
}

impl Split {
    pub(crate) fn observe(&mut self, entry: &Entry, ledger: &Ledger) {
        for &owner in &ledger.just_judged {
            let commit = ledger.requests[owner].commit.as_ref().expect("it was judged");
            if commit.outcome != Some(CommitOutcome::Committed) {
                let is_in_doubt = commit.outcome == Some(CommitOutcome::InDoubt);
                let left_its_rule = is_in_doubt && commit.added_its_rule && ledger.is_on_disk(&commit.rule);
                self.setbacks.insert(commit.rule.clone(), Setback { owner, ended: ledger.now, left_its_rule });
            }
        }
        match &entry.what {
            Observation::PowerLost { .. } => self.power_lost = ledger.now,
            Observation::Vanished { rule, .. } => {
                self.setbacks.get_mut(rule).into_iter().for_each(|setback| setback.left_its_rule = false)
            }
            _ => {}
        }
    }

    /// The request has ended, and `rule`, whose commit went wrong, would have allowed it.
    pub(crate) fn count(&mut self, request: RequestNo, got: &Got, rule: &Rule, ledger: &Ledger) {
        let (facts, setback) = (&ledger.requests[request], &self.setbacks[rule]);
        let went_wrong = |owner: RequestNo| {
            let outcome = ledger.requests[owner].commit.as_ref().and_then(|commit| commit.outcome);
            outcome.is_some_and(|outcome| outcome != CommitOutcome::Committed)
        };
        let session = ledger.requests[setback.owner].session;
        let loaded_later = ledger.rules_of(facts.session).began > setback.ended;
        let case = if went_wrong(request) {
            Case::Owner
        } else if facts.owner.is_some_and(went_wrong) {
            Case::Waiter
        } else if facts.session == session {
            Case::LaterRequest
        } else if self.power_lost >= setback.ended {
            Case::PowerLoss
        } else if loaded_later && !ledger.sessions[session].alive {
            Case::Restart
        } else {
            Case::OtherSession
        };
        self.cases[case as usize] += 1;

        let was_unasked = facts.reviews == 0 && facts.owner.is_none();
        let is_command = matches!(facts.wish, Wish::Command { .. });
        if got.is_allow() && was_unasked && loaded_later && setback.left_its_rule {
            self.cases[Case::DoubtfulRuleLoaded as usize] += 1;
        } else if got.is_allow() && is_command && case == Case::Owner {
            self.cases[Case::CommandRanOnce as usize] += 1;
        }
    }
}

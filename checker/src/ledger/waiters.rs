//! Which requests share an approval, where the engine does not say.
//!
//! Seen from outside, a request is a waiter if it gets no prompt of its own, and overlaps a prompted request with the
//! same session, host key and call. It may overlap several, and is right to have followed any.

use std::collections::BTreeSet;

use super::{End, Ledger, Moment, RequestFacts, Standing};
use crate::history::{CommitOutcome, Reason, RequestNo, Response, Role, View, With};
use crate::read::{Decision, Mode, is_public};

/// Far more than an engine has open for one key unless it is at fault.
const MOST_OWNERS: usize = 16;

/// The requests of a session with one host key and one call.
#[derive(Default)]
pub(super) struct Group {
    /// A "once" covers those that began before this.
    pub(super) once_until: Moment,
    /// Those whose "once" later requests can still join.
    pub(super) open_onces: BTreeSet<RequestNo>,
    /// Those that were prompted: the open ones, and the last to have ended in each way.
    pub(super) owners: Vec<RequestNo>,
}

impl RequestFacts {
    /// Whether this owner's approval lets its waiters through, as far as that can be told yet.
    fn approves(&self) -> Option<bool> {
        let outcome = self.commit.as_ref().and_then(|commit| commit.outcome());
        let has_failed = outcome.is_some_and(|outcome| outcome != CommitOutcome::Committed);
        match (self.end, self.answer) {
            (Some(end @ (End::Allowed | End::Denied)), _) if !self.has_own_cause => Some(end == End::Allowed),
            // That depends on the engine, and `no-allow-after-failed-commit` judges it.
            (_, Some(With::AllowAlways)) if has_failed => None,
            (_, Some(with)) => Some(with.is_yes()),
            (_, None) => (self.end.is_some() || self.open_prompts == 0).then_some(false),
        }
    }
}

impl Ledger {
    /// What the members of an approval must agree on.
    pub(crate) fn shared_result(&self, response: &Response) -> bool {
        if self.view == View::Inside { response.was_approved() } else { response.allowed }
    }

    pub(super) fn take_for_owner(&mut self, request: RequestNo) {
        let facts = &mut self.requests[request];
        let Some(group) = facts.group().filter(|_| facts.role.is_none()) else { return };
        (facts.role, facts.owner) = (Some(Role::Owner), Some(request));
        let owners = &mut self.sessions[facts.session].groups.entry(group).or_default().owners;
        let ending = |owner: &RequestNo| Some(&self.requests[*owner]).filter(|facts| facts.end.is_some());
        let all = owners.clone();
        owners.retain(|owner| {
            ending(owner).is_none_or(|old| {
                !all.iter().filter_map(ending).any(|new| new.ended_at > old.ended_at && new.end == old.end)
            })
        });
        owners.drain(..owners.len().saturating_sub(MOST_OWNERS));
        owners.push(request);
    }

    /// At its verdict, makes a request the waiter of the owner that explains that verdict best.
    pub(super) fn find_approval(&mut self, request: RequestNo, response: &Response) {
        let facts = &self.requests[request];
        if facts.was_prompted() {
            let differs = facts.answer.is_some_and(With::is_yes) != response.allowed;
            self.requests[request].has_own_cause = differs && self.has_own_cause(facts, facts, response);
            return;
        }
        let group = facts.group().and_then(|group| self.sessions[facts.session].groups.get(&group));
        let overlaps = |owner: &&RequestNo| self.requests[**owner].ended_at > facts.began;
        let mut owners = group.into_iter().flat_map(|group| &group.owners).filter(overlaps);
        let agreeing = owners.clone().rfind(|owner| self.requests[**owner].approves() == Some(response.allowed));
        let other = owners.next_back().filter(|owner| !self.has_own_cause(facts, &self.requests[**owner], response));
        if let Some(&owner) = agreeing.or(other) {
            let facts = &mut self.requests[request];
            (facts.role, facts.owner) = (Some(Role::Waiter), Some(owner));
        }
    }

    /// Whether something but the owner's answer explains the verdict.
    fn has_own_cause(&self, facts: &RequestFacts, owner: &RequestFacts, response: &Response) -> bool {
        let (session, Some(target)) = (&self.sessions[facts.session], facts.target()) else { return false };
        if response.allowed {
            // Also a rule for another protocol: that is a fault, but none of the approval's.
            return self.latest_support.standing() > Some(Standing::Broken);
        }
        let network = &session.config.settings.network;
        let is_private = |addresses: &Vec<_>| addresses.is_empty() || !addresses.iter().copied().all(is_public);
        !matches!(response.reason, None | Some(Reason::NotAllowed | Reason::Other))
            || !network.local_binding && target.addresses.as_ref().is_some_and(is_private)
            || network.mode == Mode::Limited
            || session.denied.contains_key(&target.host)
            || session.restrictions.for_host(&target.host, Decision::Forbidden).next().is_some()
            || facts.turn.is_none()
            || facts.turn_number != owner.turn_number
            // It may have come just too late to wait with its owner, and have been in line when the turn was aborted.
            || session.aborted_turn == Some(facts.turn_number) && !facts.was_prompted() && owner.end.is_some()
    }
}

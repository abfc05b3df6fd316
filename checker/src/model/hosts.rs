//! The model of a network request: the lists, the gates, and one approval for an owner and its waiters.

use std::time::Duration;

use super::lists::{Listed, is_looked_up, screen};
use super::{Model, Move, Session, Stage};
use crate::history::{Actor, HostRequest, PortResult, RequestNo, SessionNo, Why};
use crate::ledger::{HostKey, Ledger, RequestFacts};
use crate::read::{ApprovalPolicy, Profile};

pub(super) const LOOKUP_LIMIT: Duration = Duration::from_secs(2);

impl Session {
    pub(super) fn grant(&self, key: &HostKey) -> Option<bool> {
        self.grants.get(key).copied().or(self.copied.contains(key).then_some(true))
    }

    /// If the request is first in its line, what the session says of its key by now.
    pub(super) fn turn_in_line(&self, request: RequestNo, facts: &RequestFacts) -> Option<Option<bool>> {
        let key = facts.key.as_ref()?;
        (self.prompt_queues.get(key)?.front() == Some(&request)).then(|| self.grant(key))
    }
}

/// Why nobody may be asked about a host under this profile and approval policy.
pub(super) fn gate(profile: Option<Profile>, policy: ApprovalPolicy) -> Option<Why> {
    if profile.is_some_and(Profile::is_managed) {
        (policy == ApprovalPolicy::Never).then_some(Why::NeverAsks)
    } else {
        Some(Why::UnmanagedProfile)
    }
}

impl Model {
    pub(super) fn admit(&mut self, request: RequestNo, target: &HostRequest, ledger: &Ledger) -> Stage {
        let facts = &ledger.requests[request];
        let session = &mut self.sessions[facts.session];
        match screen(&session.lists, facts, target, ledger) {
            None => return Stage::Unjudged,
            Some(Listed::Allowed) => return Stage::Approved(Why::Listed),
            Some(Listed::Refused(why)) => return Stage::Denied(why),
            Some(Listed::Nowhere) if ledger.sessions[facts.session].closed => return Stage::Denied(Why::SessionClosed),
            Some(Listed::Nowhere) => {}
        }
        let Some(approval) = facts.approval_key() else { return Stage::Denied(Why::Unattributable) };
        let call = facts.call.map(|call| &ledger.calls[call]);
        let turn = match (session.grant(&approval.host_key), &facts.turn) {
            _ if call.is_some_and(|call| call.cancelled_by.is_some()) => return Stage::Denied(Why::CallCancelled),
            (Some(true), _) => return Stage::Approved(Why::ForSession),
            (Some(false), _) => return Stage::Denied(Why::DeniedForSession),
            (None, None) => return Stage::Denied(Why::NoTurn),
            (None, Some(turn)) => turn,
        };
        if let Some(owner) = session.owners.get(&approval).and_then(|owner| self.requests.get_mut(*owner)) {
            owner.waiters.push(request);
            return Stage::Waiting;
        }
        let profile = call.map_or(facts.policy_and_profile().map(|(_, profile)| profile), |call| call.profile);
        if let Some(why) = gate(profile, turn.policy) {
            return Stage::Denied(why);
        }
        session.owners.insert(approval, request);
        let stage = self.review(request, ledger);
        if let Stage::Denied(_) = stage {
            self.settle(request, stage, ledger);
        }
        stage
    }

    /// Ends the approval that this request owns, if it owns one. Its waiters go on to `stage`.
    pub(super) fn settle(&mut self, owner: RequestNo, stage: Stage, ledger: &Ledger) {
        let facts = &ledger.requests[owner];
        let session = &mut self.sessions[facts.session];
        let Some(approval) = facts.approval_key().filter(|key| session.owners.get(key) == Some(&owner)) else { return };
        session.owners.remove(&approval);
        if let Some(queue) = session.prompt_queues.get_mut(&approval.host_key) {
            queue.iter().position(|other| *other == owner).and_then(|place| queue.remove(place));
            match queue.front() {
                Some(next) => self.stirred.push(*next),
                None => drop(session.prompt_queues.remove(&approval.host_key)),
            }
        }
        for waiter in std::mem::take(&mut self.requests[owner].waiters) {
            self.resume(waiter, stage);
        }
    }

    pub(super) fn resume(&mut self, request: RequestNo, stage: Stage) {
        if let Some(state) = self.requests.get_mut(request).filter(|state| state.stage == Stage::Waiting) {
            state.stage = stage;
            self.stirred.push(request);
        }
    }

    /// The lists have their say again after every wait, and a name must have public addresses.
    pub(super) fn after_approval(&self, facts: &RequestFacts, why: Why, looked_up: bool, ledger: &Ledger) -> Move {
        let (lists, allow) = (&self.sessions[facts.session].lists, Move::Allow { why, sandboxed: None });
        let Some(target) = facts.target() else { return allow };
        match lists.look_up(facts, target, ledger) {
            Listed::Refused(why) => Move::Deny(why),
            Listed::Allowed | Listed::Nowhere if !looked_up && is_looked_up(target, ledger.config_of(facts)) => {
                Move::LookUp
            }
            Listed::Allowed | Listed::Nowhere => allow,
        }
    }

    pub(super) fn looked_up(&mut self, actor: Actor, result: PortResult, ledger: &Ledger) {
        let Actor::Request(request) = actor else { return };
        let is_public = ledger.requests[request].target().and_then(|target| self.is_public.get(&target.host));
        let stage = &mut self.requests[request].stage;
        if let Stage::LookingUp(why, _) = *stage {
            let is_usable = !matches!(result, PortResult::Failed(_)) && is_public != Some(&false);
            *stage = if is_usable { Stage::LookedUp(why) } else { Stage::Denied(Why::Local) };
        }
    }

    /// Says whether it had to drop the allow rules.
    pub(super) fn rebuild_lists(&mut self, session: SessionNo, profile: Profile, ledger: &Ledger) -> bool {
        let mut lists = std::mem::take(&mut self.sessions[session].lists);
        let facts = &ledger.sessions[session];
        let drops_allows =
            lists.rebuild(&facts.config, ledger.switches().network_rules, profile, &self.sessions[facts.process].rules);
        self.sessions[session].lists = lists;
        drops_allows
    }
}

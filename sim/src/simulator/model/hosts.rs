//! The model of a network request: the lists, the gates, and one approval for an owner and its waiters.

use std::time::Duration;

use permitsim_engine::network::{Mode, Protocol, Unlisted};
use permitsim_engine::permissions::{ApprovalPolicy, Profile};

use super::lists::{Listed, is_public};
use super::{ALLOW, Model, Move, Session, Stage};
use crate::simulator::history::{Actor, HostWish, PortResult, RequestNo, SessionNo, Wish};
use crate::simulator::ledger::{Key, Ledger, RequestFacts};

pub(super) const LOOKUP_LIMIT: Duration = Duration::from_secs(2);

impl Session {
    pub(super) fn grant(&self, key: &Key) -> Option<bool> {
        self.grants.get(key).copied().or(self.copied.contains(key).then_some(true))
    }

    /// If the request is first in its line, what the session says of its key by now.
    pub(super) fn turn_in_line(&self, request: RequestNo, facts: &RequestFacts) -> Option<Option<bool>> {
        let key = facts.key.as_ref()?;
        (self.lines.get(key)?.front() == Some(&request)).then(|| self.grant(key))
    }
}

impl Model {
    pub(super) fn admit(&mut self, request: RequestNo, wish: &HostWish, ledger: &Ledger) -> Stage {
        let (facts, config) = (&ledger.requests[request], &ledger.config.network);
        if wish.host.as_str().contains('%') || wish.host.address().is_some_and(|address| is_public(address).is_none()) {
            return Stage::Unjudged;
        }
        let reads =
            wish.protocol == Protocol::Http && matches!(wish.method.as_deref(), Some("GET" | "HEAD" | "OPTIONS"));
        if self.sessions[facts.session].lists.stopped || config.mode == Mode::Limited && !reads {
            return Stage::Denied;
        }
        match self.listed(facts, wish) {
            Listed::Allowed => return Stage::Approved,
            Listed::Nowhere if config.unlisted == Unlisted::Ask => {}
            Listed::Nowhere | Listed::Refused => return Stage::Denied,
        }

        let call = facts.call.map(|call| &ledger.calls[call]);
        let is_over = ledger.sessions[facts.session].closed || call.is_some_and(|call| call.cancelled);
        let Some(key) = facts.key.as_ref().filter(|_| !is_over) else { return Stage::Denied };
        let session = &mut self.sessions[facts.session];
        let turn = match (session.grant(key), &facts.turn_config) {
            (Some(true), _) => return Stage::Approved,
            (None, Some(turn)) => turn,
            _ => return Stage::Denied,
        };
        let approval = (facts.call.ok_or(facts.turn), key.clone());
        if let Some(owner) = session.owners.get(&approval) {
            self.requests[*owner].waiters.push(request);
            return Stage::Waiting;
        }
        let profile = call.map_or(facts.policy_and_profile().map(|(_, profile)| profile), |call| call.profile);
        if !profile.is_some_and(Profile::is_managed) || turn.approval_policy == ApprovalPolicy::Never {
            return Stage::Denied;
        }
        session.owners.insert(approval, request);
        self.review(request, ledger)
    }

    /// Ends the approval that this request owns, if it owns one. Its waiters go on to `stage`.
    pub(super) fn settle(&mut self, owner: RequestNo, stage: Stage, ledger: &Ledger) {
        let facts = &ledger.requests[owner];
        let session = &mut self.sessions[facts.session];
        let Some(approval) = facts.key.clone().map(|key| (facts.call.ok_or(facts.turn), key)) else { return };
        if session.owners.get(&approval) != Some(&owner) {
            return;
        }
        session.owners.remove(&approval);
        if let Some(line) = session.lines.get_mut(&approval.1) {
            line.iter().position(|other| *other == owner).and_then(|place| line.remove(place));
            self.stirred.extend(line.front());
        }
        for waiter in std::mem::take(&mut self.requests[owner].waiters) {
            self.resume(waiter, stage);
        }
    }

    pub(super) fn resume(&mut self, request: RequestNo, stage: Stage) {
        if self.requests[request].stage == Stage::Waiting {
            self.requests[request].stage = stage;
            self.stirred.push(request);
        }
    }

    /// The lists have their say again after every wait, and a name must have public addresses.
    pub(super) fn after_approval(&self, request: RequestNo, looked_up: bool, ledger: &Ledger) -> Move {
        let facts = &ledger.requests[request];
        let Wish::Host(wish) = &facts.wish else { unreachable!("only hosts are listed") };
        let is_name = || wish.host.address().is_none() && wish.host.as_str() != "localhost";
        if self.listed(facts, wish) == Listed::Refused {
            Move::Deny
        } else if looked_up || ledger.config.network.local_binding || !is_name() {
            ALLOW
        } else {
            Move::LookUp
        }
    }

    pub(super) fn looked_up(&mut self, actor: Actor, result: PortResult, ledger: &Ledger) {
        let Actor::Request(request) = actor else { return };
        let public = ledger.requests[request].host().and_then(|host| self.addresses.get(host)).unwrap_or(&Some(true));
        let stage = &mut self.requests[request].stage;
        *stage = match (*stage, result, public) {
            (Stage::Unjudged, ..) | (_, _, None) => Stage::Unjudged,
            (_, PortResult::Failed(_), _) | (_, _, Some(false)) => Stage::Denied,
            _ => Stage::LookedUp,
        };
    }

    pub(super) fn rebuild_lists(&mut self, session: SessionNo, profile: Profile, ledger: &Ledger) {
        let mut lists = std::mem::take(&mut self.sessions[session].lists);
        lists.rebuild(&self.configured, profile, &self.sessions[ledger.sessions[session].process].rules);
        self.sessions[session].lists = lists;
    }

    fn listed(&self, facts: &RequestFacts, wish: &HostWish) -> Listed {
        let environment = facts.environment.as_ref().or(wish.environment.as_ref());
        self.sessions[facts.session].lists.look_up(&self.configured, &wish.host, wish.protocol, environment)
    }
}

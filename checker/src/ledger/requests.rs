//! The lives of requests: whose each is, its part in an approval, and how it ends.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::commit::Ending;
use super::{Denial, End, HostKey, Ledger, OwnPolicy, RequestFacts};
use crate::history::{
    CallNo, ClientNo, HostRequest, RequestKind, RequestNo, Response, Reviewer, Role, SessionNo, View,
};
use crate::read::EnvironmentId;

impl Ledger {
    pub(super) fn arrive(
        &mut self,
        request: RequestNo,
        name: &Arc<str>,
        session: SessionNo,
        kind: &RequestKind,
        client: Option<ClientNo>,
    ) {
        let of_session = &self.sessions[session];
        let mut facts = RequestFacts::new(name.clone(), session, of_session, kind.clone(), self.now);
        let or_primary =
            |named: &Option<EnvironmentId>| named.clone().or_else(|| of_session.primary_environment().cloned());
        facts.environment = match kind {
            RequestKind::Host(target) => self.attribute(session, target).map(|(call, environment)| {
                let (port, protocol, host) = (target.port, target.protocol, target.host.clone());
                facts.call = call;
                facts.key = Some(HostKey { port, protocol, host, environment: environment.clone() });
                environment
            }),
            RequestKind::Command { retry_of: Some(first), .. } => self.requests[*first].environment.clone(),
            RequestKind::Command { command, .. } => or_primary(&command.environment),
            RequestKind::Patch(patch) => or_primary(&patch.environment),
        };
        // An engine's own log need not list the environments of its turns.
        facts.is_in_its_turn = self.view == View::Outside
            || facts.turn.iter().flat_map(|turn| &turn.environments).any(|id| Some(id) == facts.environment.as_ref());
        facts.own_policy = facts.environment.as_ref().and_then(|id| of_session.policies.get(id)?.clone());
        if let (Some(turn), Some(environment)) = (&mut facts.turn, &facts.environment)
            && let Some(own) = turn.profiles.get(environment).copied()
        {
            Rc::make_mut(turn).profile = own;
        }
        facts.client = client;
        self.requests.push(facts);
        self.sessions[session].in_flight.insert(request);
        client.into_iter().for_each(|client| self.wire.clients[client].request = Some(request));
    }

    /// The call and environment that a request belongs to, from its stamps and the calls that are open.
    fn attribute(&self, session: SessionNo, target: &HostRequest) -> Option<(Option<CallNo>, EnvironmentId)> {
        let session = &self.sessions[session];
        if self.view == View::Outside {
            let first = session.config.settings.turn.environments.iter().flatten().next();
            let environment = target.environment.as_ref().or(session.primary_environment()).or(first);
            return Some((target.call, environment.cloned().unwrap_or_default()));
        }
        let active = &session.active_calls;
        let candidate = match target.call {
            Some(stamped) => Some(*active.get(&stamped)?),
            None => active.first().copied().filter(|_| active.len() == 1),
        };
        let environment = candidate.map(|call| &self.calls[call].environment);
        match (environment, &target.environment) {
            (Some(own), None) => Some((candidate, own.clone())),
            (Some(own), Some(stamped)) if own == stamped => Some((candidate, own.clone())),
            (_, Some(stamped)) if target.call.is_none() => Some((None, stamped.clone())),
            (None, None) if active.is_empty() => Some((None, session.primary_environment()?.clone())),
            _ => None,
        }
    }

    pub(super) fn assign_role(&mut self, request: RequestNo, role: Role, generation: u64) {
        let session = self.requests[request].session;
        // An owner that is over may have been forgotten, and no verdict must depend on whether it has.
        let known = self.sessions[session].owners.get(&generation).copied().filter(|owner| self.can_be_named(*owner));
        let owner = known.or((role == Role::Owner).then_some(request));
        self.sessions[session].owners.extend(owner.map(|owner| (generation, owner)));
        let facts = &mut self.requests[request];
        (facts.role, facts.owner) = (Some(role), owner);
    }

    pub(super) fn open_prompt(&mut self, request: RequestNo, by: Reviewer, proposed: Option<&[String]>) {
        let facts = &mut self.requests[request];
        (facts.reviewer, facts.queued) = (Some(by), false);
        facts.open_prompts = facts.open_prompts.saturating_add(1);
        facts.proposed = proposed.map(<[String]>::to_vec);
        if self.view == View::Outside {
            self.take_for_owner(request);
            self.note_that_no_rule_allows(request);
        }
    }

    pub(super) fn deliver(&mut self, request: RequestNo, response: &Response, at: Duration) {
        if response.allowed {
            self.latest_support = self.support(request, response);
        }
        if self.view == View::Outside {
            self.find_approval(request, response);
        }
        if response.allowed {
            self.give_credit(request);
        }
        let facts = &mut self.requests[request];
        facts.may_be_retried = self.view == View::Inside && response.sandboxed == Some(true);
        facts.client.into_iter().for_each(|client| self.wire.note_verdict(client, response, at));
        self.end_request(request, End::of(response));
    }

    pub(super) fn abandon(&mut self, request: RequestNo) {
        let facts = &self.requests[request];
        let undecided = match self.view {
            View::Inside => facts.open_prompts > 0 || facts.queued,
            // The prompt may be logged as withdrawn first.
            View::Outside => facts.was_prompted() && facts.answer.is_none(),
        };
        // From outside, an answer is logged as it is sent.
        let unheard = facts.commit.as_ref().filter(|commit| self.view == View::Outside && commit.reported.is_none());
        if let Some(host) = unheard.and_then(|commit| commit.rule().host())
            && let Some(denial) = self.sessions[facts.session].denied.get_mut(host)
            && matches!(denial, Denial::Taken { by, .. } if *by == request)
        {
            *denial = Denial::InDoubt;
        }
        self.end_request(request, End::Dropped { undecided });
    }

    fn end_request(&mut self, request: RequestNo, end: End) {
        let facts = &mut self.requests[request];
        (facts.end, facts.ended_at, facts.queued) = (Some(end), self.now, false);
        facts.endings = facts.endings.saturating_add(1);
        facts.client.into_iter().for_each(|client| self.wire.clients[client].has_ended = true);
        self.sessions[facts.session].in_flight.remove(&request);
        match self.view {
            // A commit that has no task of its own ends with its request.
            View::Inside if facts.commit.as_ref().is_some_and(|commit| !commit.has_task) => {
                self.judge_commit(request, Ending::Finished);
            }
            View::Inside => {}
            View::Outside => self.close_once(request),
        }
    }

    /// The policy that the request's environment has now, if that is not the one it had when the request came.
    pub(crate) fn changed_policy(&self, facts: &RequestFacts) -> Option<Option<&OwnPolicy>> {
        let now = self.sessions[facts.session].policies.get(facts.environment.as_ref()?)?.as_ref();
        (now.map(|it| &it.fingerprint) != facts.own_policy.as_ref().map(|it| &it.fingerprint)).then_some(now)
    }
}

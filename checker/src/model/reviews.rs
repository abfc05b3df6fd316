//! The model of a review: who is asked, what stops it, and what each answer leads to.

use super::{Model, Session, Stage};
use crate::history::{Actor, Answer, RequestNo, Reviewer, SessionNo, Why, With};
use crate::ledger::{Ledger, Proposal, RequestFacts};
use crate::read::{Amendments, ApprovalPolicy, Routing, Rule, Turn};

pub(super) fn uses_guardian(turn: &Turn) -> bool {
    let asks = matches!(turn.policy, ApprovalPolicy::OnRequest | ApprovalPolicy::Granular { .. });
    turn.reviewer == Routing::StrictAutoReview || turn.reviewer == Routing::AutoReview && asks
}

/// Whether an "always" must be refused, because its prompt proposed no such prefix.
pub(super) fn is_refused_as_unproposed(facts: &RequestFacts, ledger: &Ledger) -> bool {
    let proposal = facts.commit.as_ref().map_or(Proposal::Absent, |commit| commit.proposal);
    ledger.switches().amendments == Amendments::ProposedOnly && proposal == Proposal::Absent
}

impl Session {
    /// Why the request's review cannot go on.
    pub(super) fn stop(&self, request: RequestNo, ledger: &Ledger) -> Option<Why> {
        let facts = &ledger.requests[request];
        // A request that is refused cancels its own call on its way out.
        let canceller = facts.call.and_then(|call| ledger.calls[call].cancelled_by);
        let is_interrupted = ledger.sessions[facts.session].closed || self.interrupted.contains(&facts.turn_number);
        if canceller.is_some_and(|actor| actor != Actor::Request(request)) {
            Some(Why::CallCancelled)
        } else {
            is_interrupted.then_some(Why::NotApproved)
        }
    }
}

impl Model {
    /// Hooks come first.
    pub(super) fn review(&mut self, request: RequestNo, ledger: &Ledger) -> Stage {
        let has_hooks = ledger.config_of(&ledger.requests[request]).settings.hooks;
        if has_hooks { Stage::ToAsk(Reviewer::Hook) } else { self.review_after_hooks(request, ledger) }
    }

    fn review_after_hooks(&mut self, request: RequestNo, ledger: &Ledger) -> Stage {
        let facts = &ledger.requests[request];
        let session = &mut self.sessions[facts.session];
        if self.requests[request].command.human_only {
            Stage::ToAsk(Reviewer::User)
        } else if facts.turn.as_deref().is_some_and(uses_guardian) {
            Stage::ToAsk(Reviewer::Guardian)
        } else if let Some(key) = &facts.key {
            if let Some(why) = session.stop(request, ledger) {
                return Stage::Denied(why);
            }
            session.prompt_queues.entry(key.clone()).or_default().push_back(request);
            Stage::InLine
        } else {
            match session.approved.cover(facts) {
                Some(true) => Stage::Approved(Why::Permitted),
                Some(false) => Stage::ToAsk(Reviewer::User),
                None => Stage::Unjudged,
            }
        }
    }

    pub(super) fn interrupt(&mut self, session: SessionNo, turn: Option<u32>, ledger: &Ledger) {
        self.sessions[session].interrupted.extend(turn);
        self.stirred.extend(&ledger.sessions[session].in_flight);
    }

    pub(super) fn answer(&mut self, request: RequestNo, Answer { by, with, text, .. }: &Answer, ledger: &Ledger) {
        let facts = &ledger.requests[request];
        let human_only = self.requests[request].command.human_only;
        let is_judged = self.requests[request].stage != Stage::Unjudged;
        self.requests[request].refused_with = text.clone().filter(|_| *with == With::Deny);
        let is_always = matches!(with, With::AllowAlways | With::DenyAlways);
        let rule = facts.commit.as_ref().filter(|_| is_always).map(|commit| commit.rule());
        let stage = match (with, rule) {
            (With::Pass, _) if !is_judged => Stage::Unjudged,
            (With::Pass, _) => self.review_after_hooks(request, ledger),
            (With::AllowOnce, _) if *by == Reviewer::Hook && human_only => Stage::ToAsk(Reviewer::User),
            _ if with.aborts() && *by == Reviewer::User => {
                self.interrupt(facts.session, Some(facts.turn_number), ledger);
                Stage::Denied(Why::NotApproved)
            }
            (_, Some(Rule::Host(..))) => self.begin_commit(request, ledger),
            _ if is_always && is_refused_as_unproposed(facts, ledger) => Stage::Denied(Why::NotApproved),
            (_, Some(Rule::Prefix(..))) if !human_only => self.begin_commit(request, ledger),
            (With::AllowForSession, _) => self.approve_for_session(request, *by, ledger),
            _ if with.is_yes() => self.approve(facts, Why::Once),
            _ => Stage::Denied(Why::NotApproved),
        };
        if is_judged {
            self.requests[request].stage = stage;
            self.stirred.push(request);
        }
        if matches!(stage, Stage::Approved(_) | Stage::Denied(_)) {
            self.settle(request, stage, ledger);
        }
    }

    /// No yes undoes a denial for the session.
    pub(super) fn approve(&self, facts: &RequestFacts, why: Why) -> Stage {
        let grant = facts.key.as_ref().and_then(|key| self.sessions[facts.session].grant(key));
        if grant == Some(false) { Stage::Denied(Why::DeniedForSession) } else { Stage::Approved(why) }
    }

    fn approve_for_session(&mut self, request: RequestNo, by: Reviewer, ledger: &Ledger) -> Stage {
        let (facts, state) = (&ledger.requests[request], &self.requests[request]);
        let session = &mut self.sessions[facts.session];
        match &facts.key {
            Some(key) => drop(session.grants.entry(key.clone()).or_insert(true)),
            None if by != Reviewer::User || state.command.human_only => {}
            // It may have been one that only a person can approve, and only once.
            None if state.stage == Stage::Unjudged && facts.command().is_some() => session.approved.add_in_doubt(facts),
            None => session.approved.add(facts),
        }
        self.approve(facts, Why::ForSession)
    }
}

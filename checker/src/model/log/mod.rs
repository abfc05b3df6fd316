//! The model of an engine's own log, which does not say when each request was decided.
//!
//! A prompt or a verdict is right if it was due when the request came, or is due now. If what it depends on has changed
//! more than once between the two, or a save of it has not been reported, the model abstains where it would object.

mod session;

use std::collections::BTreeMap;

use session::{Session, Snapshot};

use super::lists::is_looked_up;
use super::loading::Prospect;
use super::reviews::uses_guardian;
use super::{Made, Move, Opinion};
use crate::history::{Entry, Event, Reason, RequestEvent, RequestNo, Reviewer, Role, SessionEvent, SessionNo, Why};
use crate::ledger::{Ledger, RequestFacts};

#[derive(Default)]
pub(crate) struct LogModel {
    /// The live ones.
    sessions: BTreeMap<SessionNo, Session>,
    /// For each request that has not ended, what was due when it came or was answered.
    earlier: BTreeMap<RequestNo, Snapshot>,
}

impl LogModel {
    pub(crate) fn follow(&mut self, entry: &Entry, ledger: &Ledger) -> Opinion {
        match &entry.event {
            Event::Session(session, event) => return self.follow_session(*session, event, ledger),
            Event::Requested { request, .. } => self.remember(*request, ledger),
            Event::Request(request, event) => return self.follow_request(*request, event, ledger),
            // The ledger has the disk, and a log has none of the rest.
            Event::Loading { .. }
            | Event::World(_)
            | Event::Copied { .. }
            | Event::CallBegan { .. }
            | Event::Call(..)
            | Event::Sent { .. }
            | Event::Client(..) => {}
        }
        Opinion::None
    }

    pub(crate) fn forget(&mut self, ledger: &Ledger) {
        self.earlier.retain(|request, _| ledger.can_be_named(*request));
    }

    fn follow_session(&mut self, session: SessionNo, event: &SessionEvent, ledger: &Ledger) -> Opinion {
        match event {
            SessionEvent::Start { refused, .. } => return self.start(session, !refused, ledger),
            SessionEvent::Crash => drop(self.sessions.remove(&session)),
            // The ledger has the turns, and a log has none of the rest.
            SessionEvent::Turn(_)
            | SessionEvent::EndTurn
            | SessionEvent::Interrupt
            | SessionEvent::Close
            | SessionEvent::Refresh { .. }
            | SessionEvent::StopProxy
            | SessionEvent::CloseProxy
            | SessionEvent::Managed { .. }
            | SessionEvent::EnvironmentPolicy { .. }
            | SessionEvent::Memory { .. }
            | SessionEvent::AllowedHosts { .. }
            | SessionEvent::Warning { .. }
            | SessionEvent::Notice { .. } => {}
        }
        Opinion::None
    }

    fn follow_request(&mut self, request: RequestNo, event: &RequestEvent, ledger: &Ledger) -> Opinion {
        let facts = &ledger.requests[request];
        let Some(session) = self.sessions.get_mut(&facts.session) else { return Opinion::None };
        match event {
            RequestEvent::Prompt { .. } => return self.judge(request, Made::Ask(Reviewer::User), ledger),
            RequestEvent::Verdict(response) => {
                let opinion = self.judge(request, Made::Verdict(response), ledger);
                self.earlier.remove(&request);
                return opinion;
            }
            RequestEvent::Drop { .. } => drop(self.earlier.remove(&request)),
            RequestEvent::Answer(_) => {
                session.take_answer(facts, ledger);
                if facts.end.is_none() {
                    self.remember(request, ledger);
                }
            }
            RequestEvent::Save { .. } if ledger.has_just_ended_a_commit() => session.take_report(facts, ledger),
            RequestEvent::Save { .. }
            | RequestEvent::Withdraw { .. }
            | RequestEvent::RoleAssigned { .. }
            | RequestEvent::Queued
            | RequestEvent::Shown(_)
            | RequestEvent::Reported { .. }
            | RequestEvent::LateAnswer
            | RequestEvent::LookingUp
            | RequestEvent::CommitBegan
            | RequestEvent::CommitEnded => {}
        }
        Opinion::None
    }

    fn start(&mut self, number: SessionNo, started: bool, ledger: &Ledger) -> Opinion {
        let facts = &ledger.sessions[number];
        let (settings, files) = (&facts.config.settings, ledger.disk.files.values().filter(|_| facts.shows_rules()));
        let mut prospect = Prospect::of(files.clone(), ledger);
        if facts.config.denies_everything() {
            (prospect.may_start, prospect.may_refuse) = (false, true);
        }
        if started {
            let loaded = files.filter(|_| !prospect.drops_all).flat_map(|file| file.rules());
            let rules = loaded.chain(settings.managed.rules()).cloned().collect();
            let session = Session::new(rules, &facts.config, ledger.switches().network_rules);
            self.sessions.insert(number, session);
        }
        // A log does not show the errors of a disk.
        let is_unknown = prospect.may_start && (!started || !facts.shows_rules());
        if is_unknown { Opinion::Abstains } else { prospect.judge(started, &facts.name) }
    }

    fn remember(&mut self, request: RequestNo, ledger: &Ledger) {
        let facts = &ledger.requests[request];
        self.earlier
            .extend(self.sessions.get(&facts.session).map(|session| (request, session.snapshot(facts, ledger))));
    }

    fn judge(&self, request: RequestNo, made: Made<'_>, ledger: &Ledger) -> Opinion {
        let facts = &ledger.requests[request];
        let (Some(session), Some(then)) = (self.sessions.get(&facts.session), self.earlier.get(&request)) else {
            return Opinion::None;
        };
        let now = session.snapshot(facts, ledger);
        let owner = facts.owner.filter(|_| facts.role == Some(Role::Waiter)).map(|owner| &ledger.requests[owner]);
        let shared =
            owner.zip(facts.target()).map(|(owner, target)| session.due_to_waiter(facts, target, owner, ledger));
        let candidates = [then.due, now.due].into_iter().chain(shared);
        if candidates.clone().flatten().any(|due| due.is(made)) {
            return Opinion::Agrees;
        }
        // A command's rules only ever allow more, so any number of new ones is as one change.
        let most = if facts.target().is_some() { u32::MAX } else { 1 };
        let changes = now.turn_changes.abs_diff(then.turn_changes) + now.changes.abs_diff(then.changes).min(most);
        let due = shared.flatten().or(now.due);
        match due.filter(|_| candidates.clone().all(|due| due.is_some())) {
            Some(due)
                if changes < 2 && !then.is_in_flux && !now.is_in_flux && !may_be_unlogged(facts, due, made, ledger) =>
            {
                due.objection(made, &facts.name)
            }
            Some(_) | None => Opinion::Abstains,
        }
    }
}

/// Whether something that a log has no event for may explain the difference.
fn may_be_unlogged(facts: &RequestFacts, due: Move, made: Made<'_>, ledger: &Ledger) -> bool {
    let (Made::Verdict(response), config) = (made, ledger.config_of(facts)) else { return false };
    let is_automatic = config.settings.hooks || facts.turn.as_deref().is_some_and(uses_guardian);
    let is_unanswered = facts.was_prompted() && facts.answer.is_none();
    let needed_no_list =
        matches!(due, Move::Ask(_) | Move::Allow { why: Why::ForSession, .. }) && facts.answer.is_none();
    // A name is looked up before its review or after a yes, but never once it has been refused.
    let is_refused_first =
        matches!(due, Move::Deny(why) if facts.answer.is_some() || why.reason() != Some(Reason::NotAllowed));
    let lookup_failed = response.reason == Some(Reason::NotAllowedLocal)
        && !is_refused_first
        && facts.target().is_some_and(|target| target.addresses.is_none() && is_looked_up(target, config));
    matches!(due, Move::Ask(_)) && is_automatic
        // An interrupt, a cancelled call, or a lookup.
        || !response.allowed && (is_unanswered || facts.call.is_some() && needed_no_list || lookup_failed)
}

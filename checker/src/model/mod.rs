//! The reference model: what each request should do next, worked out from the history in the plainest way.
//!
//! It has no tasks, locks or disk. The simulator's history gives it the exact order of events, and it says whether each
//! prompt and verdict, and the verdict's reason, is the one that this order calls for. An engine's own log gives less,
//! and has a model of its own in `log/`. Unlike the other checks, the models also object to a denial or a prompt too
//! many. Where they cannot know, they abstain.

mod commands;
mod decision;
mod hosts;
mod lists;
mod loading;
mod log;
mod moves;
mod prefix_rules;
mod prompts;
mod proxy;
mod relay;
mod reviews;
mod saving;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use log::LogModel;
pub(crate) use moves::Opinion;
use moves::{Made, Move};

use crate::history::{
    Actor, CallEvent, ClientNo, Entry, Event, Op, RequestEvent, RequestKind, RequestNo, Reviewer, RuleFile,
    SessionEvent, SessionNo, Why, WorldEvent,
};
use crate::ledger::{ApprovalKey, Approvals, HostKey, Ledger};
use crate::read::{Host, Rule};
use crate::table::Table;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// The model cannot know.
    Unjudged,
    ToAsk(Reviewer),
    /// Waiting for its turn to prompt about its host key.
    InLine,
    Asking,
    /// On an owner, or on a commit.
    Waiting,
    Approved(Why),
    LookingUp(Why, Duration),
    /// Its name has only public addresses.
    LookedUp(Why),
    Denied(Why),
    Ended,
}

struct Request {
    stage: Stage,
    waiters: Vec<RequestNo>,
    command: commands::Terms,
    saving: Option<saving::Saving>,
    /// The words of the reviewer who said no.
    refused_with: Option<String>,
}

#[derive(Default)]
struct Session {
    /// In the order of loading. A child uses those of its process.
    files: Vec<Arc<RuleFile>>,
    /// The rules of those files, which are the first `loaded`, and then the ones that it has saved.
    rules: Vec<Rule>,
    loaded: usize,
    /// In its start or its current refresh.
    has_warned: bool,
    lists: lists::Lists,
    /// Its own answers for the session: approved, or denied.
    grants: BTreeMap<HostKey, bool>,
    copied: BTreeSet<HostKey>,
    /// The owner of each open approval.
    owners: BTreeMap<ApprovalKey, RequestNo>,
    prompt_queues: BTreeMap<HostKey, VecDeque<RequestNo>>,
    /// The host amendments that are under way, in order. `None` is a refresh.
    amending: VecDeque<Option<RequestNo>>,
    approved: Approvals,
    open_turn: Option<u32>,
    interrupted: BTreeSet<u32>,
}

#[derive(Default)]
pub(crate) struct Model {
    loads: BTreeMap<SessionNo, loading::Load>,
    /// Whether each name that does not resolve as usual has only public addresses.
    is_public: BTreeMap<Host, bool>,
    sessions: Table<SessionNo, Session>,
    requests: Table<RequestNo, Request>,
    requests_of_calls: Vec<Vec<RequestNo>>,
    /// Those that may have something to do before the engine rests.
    stirred: Vec<RequestNo>,
    /// The clients that may have left a request behind.
    leaving: Vec<ClientNo>,
    clients: Vec<proxy::Client>,
    /// Those whose lookup or commit may be waiting against a deadline.
    timed: Vec<RequestNo>,
    /// The time of the latest rest.
    rested: Duration,
}

impl Model {
    pub(crate) fn follow(&mut self, entry: &Entry, ledger: &Ledger) -> Opinion {
        if let Actor::Commit(request) = entry.actor {
            self.follow_commit(request, entry, ledger);
        }
        match &entry.event {
            Event::Loading { session, parent, .. } => {
                self.sessions.push(Session::default());
                self.loads.extend(parent.is_none().then(|| (*session, loading::Load::begin(ledger))));
            }
            Event::Session(session, SessionEvent::Warning { .. }) => {
                self.sessions[*session].has_warned |= matches!(entry.actor, Actor::Start(_) | Actor::Refresh(_));
            }
            Event::Session(session, event) => return self.follow_session(*session, event, ledger),
            Event::Copied { from, to } => {
                let Session { grants, copied, .. } = &self.sessions[*from];
                let approved = grants.keys().chain(copied).filter(|key| grants.get(key) != Some(&false));
                self.sessions[*to].copied = approved.cloned().collect();
            }
            Event::CallBegan { .. } => self.requests_of_calls.push(Vec::new()),
            Event::Call(call, CallEvent::Cancel) => self.stirred.append(&mut self.requests_of_calls[*call]),
            Event::Call(
                _,
                CallEvent::Runs { .. } | CallEvent::Finishing { .. } | CallEvent::Finish { .. } | CallEvent::Discard,
            ) => {}
            Event::Sent { .. } => self.clients.push(proxy::Client::default()),
            Event::Requested { request, kind, client, .. } => {
                self.leaving.extend(client);
                self.arrive(*request, kind, ledger);
                return client.and_then(|client| proxy::unfit_arrival(client, ledger)).unwrap_or(Opinion::None);
            }
            Event::Request(request, event) => return self.follow_request(*request, event, entry.at, ledger),
            Event::Client(client, event) => return self.follow_client(*client, event, entry.at, ledger),
            Event::World(event) => return self.follow_world(event, entry, ledger),
        }
        Opinion::None
    }

    pub(crate) fn forget(&mut self, ledger: &Ledger) {
        let is_kept = |request: &RequestNo| ledger.requests.get(*request).is_some();
        self.sessions.retain(|session, _| ledger.sessions.get(session).is_some());
        self.requests.retain(|request, _| is_kept(&request));
        self.stirred.retain(is_kept);
        self.timed.retain(is_kept);
        self.requests_of_calls.iter_mut().for_each(|requests| requests.retain(is_kept));
    }

    fn follow_session(&mut self, session: SessionNo, event: &SessionEvent, ledger: &Ledger) -> Opinion {
        let state = &mut self.sessions[session];
        match event {
            SessionEvent::Start { refused, .. } => {
                state.open_turn = Some(ledger.sessions[session].turns);
                return self.start(session, !refused, ledger);
            }
            SessionEvent::Crash => {
                *state = Session::default();
                self.loads.remove(&session);
            }
            SessionEvent::Turn(_) => state.open_turn = Some(ledger.sessions[session].turns),
            SessionEvent::EndTurn => state.open_turn = None,
            SessionEvent::Interrupt => {
                let turn = state.open_turn.take();
                self.interrupt(session, turn, ledger);
            }
            SessionEvent::Close => self.interrupt(session, None, ledger),
            SessionEvent::StopProxy => state.lists.stopped = true,
            SessionEvent::Refresh { profile } => {
                state.amending.pop_front();
                let drops_allows = self.rebuild_lists(session, *profile, ledger);
                let silence = self.sessions[session].missing_warning(drops_allows, &ledger.sessions[session].name);
                return silence.unwrap_or(Opinion::None);
            }
            SessionEvent::CloseProxy => {
                let held = ledger.sessions[session].in_flight.iter();
                self.leaving.extend(held.filter_map(|request| ledger.requests[*request].client));
            }
            SessionEvent::Memory { rules } => {
                self.loads.get_mut(&session).into_iter().for_each(|it| it.remember(rules))
            }
            SessionEvent::EnvironmentPolicy { .. }
            | SessionEvent::Managed { .. }
            | SessionEvent::AllowedHosts { .. }
            | SessionEvent::Warning { .. }
            | SessionEvent::Notice { .. } => {}
        }
        Opinion::None
    }

    fn follow_request(&mut self, request: RequestNo, event: &RequestEvent, now: Duration, ledger: &Ledger) -> Opinion {
        match event {
            RequestEvent::Prompt { by, .. } => return self.judge(request, Made::Ask(*by), now, ledger),
            RequestEvent::Shown(shown) => return self.judge_prompt(request, shown, ledger),
            RequestEvent::LookingUp => {
                self.timed.push(request);
                return self.judge(request, Made::LookUp, now, ledger);
            }
            RequestEvent::Verdict(response) => {
                return match self.judge(request, Made::Verdict(response), now, ledger) {
                    Opinion::Agrees => (self.misquoted_refusal(request, response, ledger))
                        .or_else(|| proxy::verdict_after_revocation(request, ledger))
                        .unwrap_or(Opinion::Agrees),
                    other @ (Opinion::None | Opinion::Abstains | Opinion::Objects(_)) => other,
                };
            }
            RequestEvent::Answer(answer) => self.answer(request, answer, ledger),
            RequestEvent::Drop { how } => {
                // A commit takes over the approval, and settles it itself.
                if self.requests[request].saving.is_none() {
                    self.settle(request, Stage::Denied(Why::OwnerDropped), ledger);
                }
                self.requests[request].stage = Stage::Ended;
                return proxy::judge_departure(request, *how, ledger);
            }
            RequestEvent::CommitEnded => return self.end_commit(request, ledger),
            // The model works out roles and queues for itself, and has the engine's report from the ledger.
            RequestEvent::RoleAssigned { .. }
            | RequestEvent::Queued
            | RequestEvent::Reported { .. }
            | RequestEvent::Withdraw { .. }
            | RequestEvent::LateAnswer
            | RequestEvent::CommitBegan
            | RequestEvent::Save { .. } => {}
        }
        Opinion::None
    }

    fn follow_world(&mut self, event: &WorldEvent, entry: &Entry, ledger: &Ledger) -> Opinion {
        match event {
            WorldEvent::Port { op: Op::Lookup, result, .. } => self.looked_up(entry.actor, *result, ledger),
            WorldEvent::Port { op, target, result } => {
                let load = if let Actor::Start(session) = entry.actor { self.loads.get_mut(&session) } else { None };
                load.into_iter().for_each(|load| load.see(*op, target, *result, ledger));
            }
            WorldEvent::File { path, content, .. } => {
                self.loads.values_mut().for_each(|load| load.change(path, content.as_deref()));
            }
            WorldEvent::Dns { host, addresses } => {
                _ = self.is_public.insert(host.clone(), lists::are_public(addresses))
            }
            WorldEvent::Moved => {
                if let Actor::Refresh(session) = entry.actor {
                    self.sessions[session].amending.push_back(None);
                }
            }
            WorldEvent::Idle => return self.rest(entry.at, ledger),
            WorldEvent::Parked { .. }
            | WorldEvent::Contended { .. }
            | WorldEvent::Attributes { .. }
            | WorldEvent::Synced { .. }
            | WorldEvent::Durable { .. }
            | WorldEvent::LateAppend { .. }
            | WorldEvent::UnseenEdit
            | WorldEvent::PowerLoss { .. }
            | WorldEvent::Link { .. }
            | WorldEvent::StrayBytes { .. }
            | WorldEvent::End { .. } => {}
        }
        Opinion::None
    }

    fn arrive(&mut self, request: RequestNo, kind: &RequestKind, ledger: &Ledger) {
        let (stage, command) = (Stage::Unjudged, commands::Terms::default());
        self.requests.push(Request { stage, waiters: Vec::new(), command, saving: None, refused_with: None });
        self.stirred.push(request);
        let facts = &ledger.requests[request];
        facts.call.into_iter().for_each(|call| self.requests_of_calls[call].push(request));
        self.requests[request].stage = match kind {
            RequestKind::Host(target) => self.admit(request, target, ledger),
            RequestKind::Command { command, retry_of } => self.assess(request, command, *retry_of, ledger),
            RequestKind::Patch(_) if facts.policy_and_profile().is_none() => Stage::Denied(Why::Rejected),
            RequestKind::Patch(patch) if patch.needs_no_review() => Stage::Approved(Why::Permitted),
            RequestKind::Patch(_) => self.review(request, ledger),
        };
    }

    /// What the request should do if it moves now. `None` if the model cannot know.
    fn next(&self, request: RequestNo, now: Duration, ledger: &Ledger) -> Option<Move> {
        let (facts, state) = (ledger.requests.get(request)?, self.requests.get(request)?);
        let session = &self.sessions[facts.session];
        let unless_stopped = |next| session.stop(request, ledger).map_or(next, Move::Deny);
        let due = match state.stage {
            Stage::Unjudged | Stage::Ended => return None,
            Stage::ToAsk(by) => unless_stopped(Move::Ask(by)),
            Stage::Asking => unless_stopped(Move::Wait),
            Stage::Waiting => Move::Wait,
            Stage::InLine => match session.turn_in_line(request, facts) {
                Some(Some(true)) => self.after_approval(facts, Why::ForSession, false, ledger),
                Some(Some(false)) => Move::Deny(Why::DeniedForSession),
                Some(None) => unless_stopped(Move::Ask(Reviewer::User)),
                None => unless_stopped(Move::Wait),
            },
            Stage::Approved(_) if self.is_forbidden_since(facts, ledger)? => Move::Deny(Why::Rejected),
            Stage::Approved(_) if facts.target().is_none() => {
                Move::Allow { why: Why::Permitted, sandboxed: facts.command().map(|_| state.command.sandboxed) }
            }
            Stage::Approved(why) => self.after_approval(facts, why, false, ledger),
            Stage::LookingUp(_, since) if now.saturating_sub(since) < hosts::LOOKUP_LIMIT => Move::Wait,
            Stage::LookingUp(..) => Move::Deny(Why::Local),
            Stage::LookedUp(why) => self.after_approval(facts, why, true, ledger),
            Stage::Denied(why) => Move::Deny(why),
        };
        // A command or a patch is told no finer reason than that it was rejected.
        let is_coarse = facts.target().is_none() && matches!(due, Move::Deny(why) if why != Why::NotRetried);
        Some(if is_coarse { Move::Deny(Why::Rejected) } else { due })
    }

    fn judge(&mut self, request: RequestNo, made: Made<'_>, now: Duration, ledger: &Ledger) -> Opinion {
        let (facts, stage) = (&ledger.requests[request], self.requests[request].stage);
        let Some(due) = self.next(request, now, ledger) else {
            return if stage == Stage::Ended { Opinion::None } else { Opinion::Abstains };
        };
        let is_granted = self.sessions[facts.session].turn_in_line(request, facts) == Some(Some(true));
        let why = if let Stage::Approved(why) = stage { why } else { Why::ForSession };
        match (stage, due) {
            _ if matches!(made, Made::Ask(_)) => {}
            (Stage::InLine, _) if is_granted => self.settle(request, Stage::Approved(why), ledger),
            (Stage::InLine | Stage::ToAsk(_) | Stage::Asking, Move::Deny(why)) => {
                self.settle(request, Stage::Denied(why), ledger);
            }
            (Stage::InLine | Stage::ToAsk(_) | Stage::Asking, _) => {
                self.settle(request, Stage::Denied(Why::NotApproved), ledger);
            }
            _ => {}
        }
        self.requests[request].stage = match made {
            _ if !due.is(made) => Stage::Unjudged,
            Made::Ask(_) => Stage::Asking,
            Made::LookUp => Stage::LookingUp(why, now),
            Made::Nothing | Made::Verdict(_) => Stage::Ended,
        };
        if due.is(made) { Opinion::Agrees } else { due.objection(made, &facts.name) }
    }

    /// When the engine rests, nothing may be due.
    fn rest(&mut self, now: Duration, ledger: &Ledger) -> Opinion {
        self.rested = now;
        self.note_accepted(now);
        for request in std::mem::take(&mut self.timed) {
            let (facts, state) = (&ledger.requests[request], &self.requests[request]);
            if !ledger.sessions.get(facts.session).is_some_and(|session| session.alive) {
                continue;
            } else if matches!(state.stage, Stage::LookingUp(..)) {
                self.stirred.push(request);
            } else if self.is_past_its_lock_deadline(request, now, ledger) {
                return Opinion::Objects(format!("the commit of {} waits for the lock past its deadline", facts.name));
            } else if state.saving.is_none() {
                continue;
            }
            self.timed.push(request);
        }
        while let Some(request) = self.stirred.pop() {
            let due = self.next(request, now, ledger).filter(|due| *due != Move::Wait);
            if let Some(due) = due.filter(|_| ledger.requests[request].end.is_none()) {
                self.requests[request].stage = Stage::Unjudged;
                return due.objection(Made::Nothing, &ledger.requests[request].name);
            }
        }
        if self.leaving.is_empty() { Opinion::None } else { self.find_lingering(ledger).unwrap_or(Opinion::None) }
    }
}

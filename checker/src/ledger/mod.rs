//! What follows from a history so far, worked out once for all the checks.
//!
//! A commit is judged from the disk's log where there is one, an allow from what the requester got, and consent from
//! what the reviewer answered.

mod approvals;
mod commit;
mod consent;
mod credit;
mod disk;
mod facts;
mod forgetting;
mod requests;
mod saving;
mod sessions;
mod support;
#[cfg(test)]
mod tests;
mod unsaved;
mod waiters;
mod wire;

use std::rc::Rc;
use std::sync::Arc;

pub(crate) use approvals::Approvals;
pub(crate) use commit::{Commit, OddLine, Proposal};
pub(crate) use credit::Credit;
pub use disk::ONLY_FILE;
pub(crate) use disk::{Author, Direction, RuleChange};
pub(crate) use facts::{ApprovalKey, CallFacts, Denial, End, HostKey, OwnPolicy, RequestFacts, SessionFacts};
pub(crate) use support::{Justification, Standing, Support};
pub(crate) use unsaved::MOST_FAILED_SAVES;
pub(crate) use wire::ClientFacts;

use crate::config::Config;
use crate::history::{
    CallEvent, CallNo, Entry, Event, RequestEvent, RequestNo, SessionEvent, SessionNo, View, WorldEvent,
};
use crate::read::{Rule, Semantics, Settings};
use crate::table::Table;

/// A moment in the history: how many entries have been read.
pub(crate) type Moment = u64;

pub(crate) struct Ledger {
    pub(crate) view: View,
    pub(crate) semantics: Option<Semantics>,
    /// For the sessions that start from now on.
    pub(crate) config: Rc<Config>,
    pub(crate) now: Moment,
    last_idle: Moment,
    pub(crate) sessions: Table<SessionNo, SessionFacts>,
    pub(crate) requests: Table<RequestNo, RequestFacts>,
    pub(crate) calls: Vec<CallFacts>,
    pub(crate) wire: wire::WireFacts,
    pub(crate) disk: disk::Disk,
    /// What the request that was allowed last could rest on, as that stood at that moment.
    pub(crate) latest_support: Support,
    /// What the latest entry brought about.
    pub(crate) consequences: Vec<Consequence>,
    credits: credit::Credits,
    unsaved: unsaved::Unsaved,
    loading: Vec<SessionNo>,
    /// Those whose commit is under way in the disk's log.
    committing: Vec<RequestNo>,
}

/// Something that no event says in so many words.
pub(crate) enum Consequence {
    RuleChanged(RuleChange),
    /// No power loss can take this restriction out of that file any more.
    Durable {
        file: Arc<str>,
        rule: Rule,
    },
    /// The outcome of this request's commit is now known.
    CommitEnded(RequestNo),
    /// A commit has ended, and its rename undid somebody else's change for good. With `is_excused` it had no way to
    /// carry that over.
    Overwritten {
        change: RuleChange,
        is_excused: bool,
    },
    /// The commits that some allows rested on have ended, or the history has.
    Settled(Credit, Standing),
}

impl Ledger {
    pub(crate) fn new(view: View, semantics: Option<Semantics>, settings: Settings) -> Self {
        Self {
            view,
            semantics,
            config: Rc::new(Config::new(settings)),
            now: 0,
            last_idle: 0,
            // Room for most generated runs: these are large, and growing them shows in a profile.
            sessions: Table::with_capacity(8),
            requests: Table::with_capacity(32),
            calls: Vec::new(),
            wire: wire::WireFacts::default(),
            disk: disk::Disk::default(),
            latest_support: Support::default(),
            consequences: Vec::new(),
            credits: credit::Credits::default(),
            unsaved: unsaved::Unsaved::default(),
            loading: Vec::new(),
            committing: Vec::new(),
        }
    }

    /// The session whose rules this one uses: itself, unless it is a child.
    pub(crate) fn rules_of(&self, session: SessionNo) -> &SessionFacts {
        &self.sessions[self.sessions[session].process]
    }

    /// The semantics, for the model. It runs only if the history has them.
    pub(crate) fn switches(&self) -> Semantics {
        self.semantics.unwrap_or(Semantics::STRICT)
    }

    pub(crate) fn config_of(&self, facts: &RequestFacts) -> &Config {
        &self.sessions[facts.session].config
    }

    /// The call that a request is attributed to. From outside, its call is only a label.
    pub(crate) fn registered_call(&self, facts: &RequestFacts) -> Option<CallNo> {
        facts.call.filter(|_| self.view == View::Inside)
    }

    pub(crate) fn record(&mut self, entry: &Entry) {
        self.now += 1;
        self.consequences.clear();
        match &entry.event {
            Event::Loading { session, name, parent, shows_rules } => {
                self.begin_session(*session, name, *parent, *shows_rules);
            }
            Event::Session(session, event) => self.record_of_session(*session, event),
            Event::Copied { from, to } => self.copy_grants(*from, *to),
            Event::CallBegan { call, name, session, environment, profile } => {
                self.calls.push(CallFacts::new(name, *session, environment, *profile));
                self.sessions[*session].active_calls.insert(*call);
            }
            Event::Call(call, event) => self.record_of_call(*call, event, entry),
            Event::Requested { request, name, session, kind, client } => {
                self.arrive(*request, name, *session, kind, *client);
            }
            Event::Request(request, event) => self.record_of_request(*request, event, entry),
            Event::Sent { name, session, target, reuses, .. } => {
                self.wire.send(name, *session, target, *reuses, (entry.at, self.now), self.last_idle);
            }
            Event::Client(client, event) => self.wire.record(*client, event, self.now),
            Event::World(event) => self.record_of_world(event, entry),
        }
    }

    fn record_of_session(&mut self, session: SessionNo, event: &SessionEvent) {
        let facts = &mut self.sessions[session];
        match event {
            SessionEvent::Start { refused: false, .. } => self.finish_loading(session),
            SessionEvent::Start { refused: true, .. } | SessionEvent::Crash => self.end_session(session),
            SessionEvent::Turn(settings) => facts.begin_turn(settings),
            SessionEvent::EndTurn | SessionEvent::Interrupt => facts.end_turn(),
            SessionEvent::Close => facts.closed = true,
            SessionEvent::Managed { managed } => {
                let settings = Settings { managed: managed.clone(), ..facts.config.settings.clone() };
                facts.config = Rc::new(Config::new(settings));
            }
            SessionEvent::CloseProxy => _ = self.wire.closed_proxies.insert(session),
            SessionEvent::EnvironmentPolicy { environment, policy, managed } => {
                facts.policies.insert(environment.clone(), policy.as_ref().map(|file| OwnPolicy::of(file, managed)));
            }
            SessionEvent::Refresh { .. }
            | SessionEvent::StopProxy
            | SessionEvent::Memory { .. }
            | SessionEvent::AllowedHosts { .. }
            | SessionEvent::Warning { .. }
            | SessionEvent::Notice { .. } => {}
        }
    }

    fn record_of_call(&mut self, call: CallNo, event: &CallEvent, entry: &Entry) {
        let facts = &mut self.calls[call];
        match event {
            CallEvent::Cancel => drop(facts.cancelled_by.get_or_insert(entry.actor)),
            CallEvent::Runs { .. } | CallEvent::Finishing { .. } => {}
            CallEvent::Finish { .. } | CallEvent::Discard => {
                _ = self.sessions[facts.session].active_calls.remove(&call)
            }
        }
    }

    fn record_of_request(&mut self, request: RequestNo, event: &RequestEvent, entry: &Entry) {
        let Some(facts) = self.requests.get_mut(request) else { return };
        facts.named_at = self.now;
        match event {
            RequestEvent::RoleAssigned { role, generation } => self.assign_role(request, *role, *generation),
            RequestEvent::Queued => facts.queued = true,
            RequestEvent::LookingUp => facts.queued = false,
            RequestEvent::Prompt { by, proposed } => self.open_prompt(request, *by, proposed.as_deref()),
            RequestEvent::Answer(answer) => self.take_answer(request, answer),
            RequestEvent::Withdraw { .. } => facts.open_prompts = 0,
            RequestEvent::Verdict(response) => self.deliver(request, response, entry.at),
            RequestEvent::Drop { .. } => self.abandon(request),
            RequestEvent::CommitBegan => facts.commit.iter_mut().for_each(|commit| commit.has_task = true),
            RequestEvent::Save { outcome, rule } => self.hear_of_save(request, *outcome, rule.as_deref()),
            RequestEvent::CommitEnded => self.judge_commit(request, commit::Ending::Finished),
            RequestEvent::Shown(_) | RequestEvent::Reported { .. } | RequestEvent::LateAnswer => {}
        }
    }

    fn record_of_world(&mut self, event: &WorldEvent, entry: &Entry) {
        match event {
            WorldEvent::Port { op, target, result } => self.see_port_call(entry.actor, *op, target, *result),
            WorldEvent::File { path, content, cause } => self.change_file(path, content.as_ref(), *cause, entry.actor),
            WorldEvent::Synced { path } => self.sync_file(path),
            WorldEvent::Durable { path, content } => self.change_durable_file(path, content.clone()),
            WorldEvent::LateAppend { lines } => self.append_late(lines),
            WorldEvent::UnseenEdit => self.lose_sight_of_disk(),
            WorldEvent::Link { link, how } => self.wire.change(*link, *how, self.now),
            WorldEvent::Idle => {
                self.last_idle = self.now;
                self.disk.rest();
            }
            WorldEvent::PowerLoss { .. } => self.disk.lose_power(),
            WorldEvent::Parked { .. }
            | WorldEvent::Contended { .. }
            | WorldEvent::Dns { .. }
            | WorldEvent::Attributes { .. }
            | WorldEvent::Moved
            | WorldEvent::StrayBytes { .. }
            | WorldEvent::End { .. } => {}
        }
    }
}

//! Where a run stands, as far as steps and expectations need to know. It judges nothing, and no check reads it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;

use permitsim_checker::history::{
    Actor, CallEvent, CallNo, ClientEvent, ClientNo, ClientResponse, Event, HostRequest, Link, LinkChange,
    RequestEvent, RequestKind, RequestNo, Response, Reviewer, Role, SessionEvent, SessionNo, WorldEvent,
};

use crate::scenario::Name;

#[derive(Default)]
pub(crate) struct RunState {
    pub(crate) names: NameTable,
    pub(crate) sessions: Vec<SessionState>,
    pub(crate) requests: Vec<RequestState>,
    pub(crate) calls: Vec<CallState>,
    pub(crate) clients: Vec<ClientState>,
    request_named: BTreeMap<Arc<str>, RequestNo>,
    call_named: BTreeMap<Arc<str>, CallNo>,
    client_named: BTreeMap<Arc<str>, ClientNo>,
    partitioned: BTreeSet<Link>,
    /// How many partitions have ended.
    healings: u32,
    /// Since an expectation last looked.
    pub(super) warnings: Vec<String>,
    pub(super) notices: Vec<String>,
}

/// What the scenario calls the numbered things.
#[derive(Clone, Debug, Default)]
pub(crate) struct NameTable {
    pub(crate) sessions: Vec<Arc<str>>,
    pub(crate) requests: Vec<Arc<str>>,
    pub(crate) calls: Vec<Arc<str>>,
    pub(crate) clients: Vec<Arc<str>>,
}

#[derive(Default)]
pub(crate) struct SessionState {
    pub(crate) closed: bool,
    pub(crate) has_closed_its_proxy: bool,
    in_turn: bool,
    /// How many turns have begun.
    turns: u32,
    pub(crate) active_calls: BTreeSet<CallNo>,
    pub(crate) in_flight: BTreeSet<RequestNo>,
    /// Counts the events after which its lists of hosts are worth another look.
    pub(super) list_events: u64,
}

pub(crate) struct RequestState {
    pub(crate) session: SessionNo,
    pub(crate) kind: RequestKind,
    /// The number of the latest turn when it began.
    turn: u32,
    pub(super) role: Option<Role>,
    pub(super) queued: bool,
    pub(crate) reviews: u32,
    pub(super) end: Option<RequestEnd>,
}

pub(super) enum RequestEnd {
    Verdict(Response),
    Dropped,
    Crashed,
}

pub(crate) struct CallState {
    pub(super) session: SessionNo,
    pub(crate) cancelled: bool,
    /// What its latest finisher was told.
    pub(super) result: Option<Result<(), String>>,
}

pub(crate) struct ClientState {
    pub(super) session: SessionNo,
    pub(crate) target: Arc<HostRequest>,
    /// How many partitions had ended when its connection was opened.
    healings: u32,
    pub(super) request: Option<RequestNo>,
    pub(super) reached: Option<SocketAddr>,
    pub(crate) heard: Option<ClientResponse>,
}

impl RunState {
    pub(crate) fn record(&mut self, event: &Event) {
        match event {
            Event::Loading { name, .. } => {
                self.names.sessions.push(name.clone());
                self.sessions.push(SessionState::default());
            }
            Event::Session(session, event) => self.record_of_session(*session, event),
            Event::CallBegan { call, name, session, .. } => {
                self.names.calls.push(name.clone());
                self.call_named.insert(name.clone(), *call);
                self.calls.push(CallState { session: *session, cancelled: false, result: None });
                self.sessions[*session].active_calls.insert(*call);
            }
            Event::Call(call, CallEvent::Cancel) => self.calls[*call].cancelled = true,
            Event::Call(_, CallEvent::Runs { .. } | CallEvent::Finishing { .. }) => {}
            Event::Call(call, ending @ (CallEvent::Finish { .. } | CallEvent::Discard)) => {
                if let CallEvent::Finish { rejection, .. } = ending {
                    self.calls[*call].result = Some(rejection.clone().map_or(Ok(()), Err));
                }
                self.sessions[self.calls[*call].session].active_calls.remove(call);
            }
            Event::Requested { request, name, session, kind, client } => {
                self.names.requests.push(name.clone());
                self.request_named.insert(name.clone(), *request);
                let (session, kind, turn) = (*session, kind.clone(), self.sessions[*session].turns);
                self.requests.push(RequestState {
                    session,
                    kind,
                    turn,
                    role: None,
                    queued: false,
                    reviews: 0,
                    end: None,
                });
                self.sessions[session].in_flight.insert(*request);
                client.iter().for_each(|client| self.clients[*client].request = Some(*request));
            }
            Event::Request(request, event) => self.record_of_request(*request, event),
            Event::Sent { client, name, session, target, reuses } => {
                self.names.clients.push(name.clone());
                self.client_named.insert(name.clone(), *client);
                let healings = reuses.map_or(self.healings, |earlier| self.clients[earlier].healings);
                let (session, target) = (*session, target.clone());
                self.clients.push(ClientState { session, target, healings, request: None, reached: None, heard: None });
            }
            Event::Client(client, ClientEvent::Received { origin }) => self.clients[*client].reached = Some(*origin),
            Event::Client(client, ClientEvent::Heard { response }) => {
                self.clients[*client].heard = Some(response.clone());
            }
            Event::World(WorldEvent::Link { link, how: LinkChange::Partitioned }) => _ = self.partitioned.insert(*link),
            Event::World(WorldEvent::Link { link, how: LinkChange::Healed }) => {
                self.healings += u32::from(self.partitioned.remove(link));
            }
            Event::Copied { .. } | Event::Client(..) | Event::World(_) => {}
        }
    }

    fn record_of_session(&mut self, number: SessionNo, event: &SessionEvent) {
        let session = &mut self.sessions[number];
        match event {
            SessionEvent::Start { refused: false, .. } | SessionEvent::Turn(_) => {
                (session.in_turn, session.turns) = (true, session.turns + 1);
            }
            SessionEvent::EndTurn | SessionEvent::Interrupt => session.in_turn = false,
            SessionEvent::Close => session.closed = true,
            SessionEvent::CloseProxy => session.has_closed_its_proxy = true,
            SessionEvent::Refresh { .. } => session.list_events += 1,
            SessionEvent::Crash => {
                for request in std::mem::take(session).in_flight {
                    self.requests[request].end = Some(RequestEnd::Crashed);
                }
            }
            SessionEvent::Warning { text } => self.warnings.push(text.clone()),
            SessionEvent::Notice { text } => self.notices.push(text.clone()),
            _ => {}
        }
    }

    fn record_of_request(&mut self, number: RequestNo, event: &RequestEvent) {
        let request = &mut self.requests[number];
        let session = &mut self.sessions[request.session];
        let end = match event {
            RequestEvent::RoleAssigned { role, .. } => return request.role = Some(*role),
            RequestEvent::Queued => return request.queued = true,
            RequestEvent::LookingUp => return request.queued = false,
            RequestEvent::Prompt { .. } => return (request.queued, request.reviews) = (false, request.reviews + 1),
            RequestEvent::Answer(answer) => {
                session.in_turn &=
                    !(answer.by == Reviewer::User && answer.with.aborts() && request.turn == session.turns);
                return session.list_events += 1;
            }
            RequestEvent::Save { .. } | RequestEvent::CommitEnded => return session.list_events += 1,
            RequestEvent::Verdict(response) => RequestEnd::Verdict(response.clone()),
            RequestEvent::Drop { .. } => RequestEnd::Dropped,
            RequestEvent::Shown(_)
            | RequestEvent::Reported { .. }
            | RequestEvent::Withdraw { .. }
            | RequestEvent::LateAnswer
            | RequestEvent::CommitBegan => return,
        };
        (request.end, request.queued) = (Some(end), false);
        session.in_flight.remove(&number);
        session.list_events += u64::from(request.reviews > 0);
    }

    pub(super) fn request_named(&self, name: &Name) -> Option<RequestNo> {
        self.request_named.get(&name.value).copied()
    }

    pub(super) fn call_named(&self, name: &Name) -> Option<CallNo> {
        self.call_named.get(&name.value).copied()
    }

    pub(super) fn client_named(&self, name: &Name) -> Option<ClientNo> {
        self.client_named.get(&name.value).copied()
    }

    pub(crate) fn client(&self, name: &Name) -> Option<&ClientState> {
        self.client_named(name).map(|client| &self.clients[client])
    }

    /// Whether its request is still on its way to the proxy, or held there.
    pub(super) fn is_undecided(&self, client: &ClientState) -> bool {
        client.request.map_or(client.heard.is_none(), |request| self.requests[request].end.is_none())
    }

    /// Whether a partition may have taken some of its bytes. Turmoil does not send them again.
    pub(super) fn may_have_lost_bytes(&self, client: ClientNo) -> bool {
        !self.partitioned.is_empty() || self.healings > self.clients[client].healings
    }
}

impl SessionState {
    pub(crate) fn has_active_turn(&self) -> bool {
        self.in_turn && !self.closed
    }
}

impl RequestState {
    pub(super) fn verdict(&self) -> Option<&Response> {
        if let Some(RequestEnd::Verdict(response)) = &self.end { Some(response) } else { None }
    }
}

impl NameTable {
    /// The name of a task in a schedule.
    pub(crate) fn of(&self, actor: Actor) -> String {
        match actor {
            Actor::Scenario => String::new(),
            Actor::Request(request) => self.requests[request].to_string(),
            Actor::Commit(request) => format!("commit:{}", self.requests[request]),
            Actor::Start(session) => format!("load:{}", self.sessions[session]),
            Actor::Refresh(session) => format!("rebuild:{}", self.sessions[session]),
            Actor::Finish(call) => format!("finisher:{}", self.calls[call]),
            Actor::Listener(session) => format!("listener:{}", self.sessions[session]),
            Actor::Connection(client) => self.clients[client].to_string(),
            Actor::Network => "net".to_owned(),
        }
    }
}

//! From the entries of a simulated or a live run to the lines of a history file.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::names::NamedActor;
use super::{FORMAT, Header};
use crate::history::{Actor, Command, Entry, Event, HostRequest, Patch, RequestKind, SessionEvent, View};
use crate::read::{EnvironmentId, Profile, Semantics, Settings};

/// Writes a history that may have every kind of event.
pub struct HistoryWriter<W> {
    out: W,
    /// Unless they are the defaults.
    settings: Option<Settings>,
    sessions: Vec<Arc<str>>,
    requests: Vec<Arc<str>>,
    calls: Vec<Arc<str>>,
    clients: Vec<Arc<str>>,
}

/// What a line has besides the event's own fields.
#[derive(Default, Serialize)]
#[serde(rename_all = "kebab-case")]
struct Links<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    session: Option<&'a Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    call: Option<&'a Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    client: Option<&'a Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<&'a Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_of: Option<&'a Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reuses: Option<&'a Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    settings: Option<&'a Settings>,
    #[serde(skip_serializing_if = "Option::is_none")]
    actor: Option<NamedActor>,
    #[serde(skip_serializing_if = "Duration::is_zero")]
    at: Duration,
}

#[derive(Serialize)]
struct Written<'a, T> {
    #[serde(flatten)]
    event: T,
    #[serde(flatten)]
    links: Links<'a>,
}

/// The events that introduce something, or concern two things.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
enum Introduction<'a> {
    Simulator,
    Live,
    Loading,
    Copy { from: &'a str, to: &'a str },
    Call { environment: &'a EnvironmentId, profile: Option<Profile> },
    Request(&'a HostRequest),
    Command(&'a Command),
    Patch(&'a Patch),
    Sent(&'a HostRequest),
}

impl<W: Write> HistoryWriter<W> {
    /// Writes the header.
    pub fn new(
        mut out: W,
        engine: String,
        view: View,
        semantics: Option<Semantics>,
        settings: Settings,
    ) -> io::Result<Self> {
        serde_json::to_writer(&mut out, &Header { format: FORMAT, engine, semantics })?;
        writeln!(out)?;
        let first = if view == View::Inside { Introduction::Simulator } else { Introduction::Live };
        write_line(&mut out, first, Links { settings: Some(&settings), ..Links::default() })?;
        let (sessions, requests, calls, clients) = Default::default();
        let settings = Some(settings).filter(|settings| *settings != Settings::default());
        Ok(Self { out, settings, sessions, requests, calls, clients })
    }

    /// Writes one line.
    pub fn write(&mut self, entry: &Entry) -> io::Result<()> {
        match &entry.event {
            Event::Loading { name, .. } => self.sessions.push(name.clone()),
            Event::CallBegan { name, .. } => self.calls.push(name.clone()),
            Event::Requested { name, .. } => self.requests.push(name.clone()),
            Event::Sent { name, .. } => self.clients.push(name.clone()),
            Event::Session(..)
            | Event::Copied { .. }
            | Event::Call(..)
            | Event::Request(..)
            | Event::Client(..)
            | Event::World(_) => {}
        }
        let mut links = Links { actor: self.name_of(entry.actor), at: entry.at, ..Links::default() };
        let Self { out, settings, sessions, requests, calls, clients } = self;
        match &entry.event {
            Event::Loading { name, parent, .. } => {
                (links.session, links.parent) = (Some(name), parent.map(|parent| &sessions[parent]));
                write_line(out, Introduction::Loading, links)
            }
            Event::Session(session, event) => {
                links.session = Some(&sessions[*session]);
                links.settings = settings.as_ref().filter(|_| matches!(event, SessionEvent::Start { .. }));
                write_line(out, event, links)
            }
            Event::Copied { from, to } => {
                write_line(out, Introduction::Copy { from: &sessions[*from], to: &sessions[*to] }, links)
            }
            Event::CallBegan { name, session, environment, profile, .. } => {
                (links.session, links.call) = (Some(&sessions[*session]), Some(name));
                write_line(out, Introduction::Call { environment, profile: *profile }, links)
            }
            Event::Call(call, event) => write_line(out, event, Links { call: Some(&calls[*call]), ..links }),
            Event::Requested { name, session, kind, client, .. } => {
                (links.session, links.id) = (Some(&sessions[*session]), Some(name));
                links.client = client.map(|client| &clients[client]);
                let event = match kind {
                    RequestKind::Host(target) => {
                        links.call = target.call.map(|call| &calls[call]);
                        Introduction::Request(target)
                    }
                    RequestKind::Command { command, retry_of } => {
                        links.retry_of = retry_of.map(|first| &requests[first]);
                        Introduction::Command(command)
                    }
                    RequestKind::Patch(patch) => Introduction::Patch(patch),
                };
                write_line(out, event, links)
            }
            Event::Request(request, event) => write_line(out, event, Links { id: Some(&requests[*request]), ..links }),
            Event::Sent { name, session, target, reuses, .. } => {
                (links.session, links.client) = (Some(&sessions[*session]), Some(name));
                (links.call, links.reuses) = (target.call.map(|call| &calls[call]), reuses.map(|it| &clients[it]));
                write_line(out, Introduction::Sent(target), links)
            }
            Event::Client(client, event) => write_line(out, event, Links { client: Some(&clients[*client]), ..links }),
            Event::World(event) => write_line(out, event, links),
        }
    }

    fn name_of(&self, actor: Actor) -> Option<NamedActor> {
        Some(match actor {
            Actor::Scenario => return None,
            Actor::Request(request) => NamedActor::Request(self.requests[request].clone()),
            Actor::Commit(request) => NamedActor::Commit(self.requests[request].clone()),
            Actor::Start(session) => NamedActor::Start(self.sessions[session].clone()),
            Actor::Refresh(session) => NamedActor::Refresh(self.sessions[session].clone()),
            Actor::Finish(call) => NamedActor::Finish(self.calls[call].clone()),
            Actor::Listener(session) => NamedActor::Listener(self.sessions[session].clone()),
            Actor::Connection(client) => NamedActor::Connection(self.clients[client].clone()),
            Actor::Network => NamedActor::Network,
        })
    }
}

fn write_line(out: &mut impl Write, event: impl Serialize, links: Links<'_>) -> io::Result<()> {
    serde_json::to_writer(&mut *out, &Written { event, links })?;
    writeln!(out)
}

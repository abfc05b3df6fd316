//! From the names in a history file to the numbers of the checker. No name gets through that stands for nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::history::{Actor, CallNo, ClientNo, RequestNo, SessionNo, View};
use crate::ledger::Ledger;

/// Past this many, the names of sessions that have stopped are forgotten, the oldest first.
const MOST_STOPPED_SESSIONS: usize = 4096;

#[derive(Default)]
pub(super) struct Names {
    pub(super) running: BTreeMap<Arc<str>, SessionNo>,
    stopped: BTreeMap<Arc<str>, SessionNo>,
    stopped_in_order: BTreeMap<SessionNo, Arc<str>>,
    /// That of the latest start, which an event that names none means.
    pub(super) latest_session: Option<Arc<str>>,
    pub(super) requests: BTreeMap<Arc<str>, RequestNo>,
    pub(super) calls: BTreeMap<Arc<str>, CallNo>,
    labels_given: u32,
    pub(super) clients: BTreeMap<Arc<str>, ClientNo>,
}

impl Names {
    pub(super) fn session(&self, name: Option<&str>) -> Result<SessionNo, String> {
        let name = name.or(self.latest_session.as_deref()).ok_or("no session has started; log a `start` first")?;
        self.running.get(name).copied().ok_or_else(|| {
            let state = if self.has_stopped(name) { "is not running" } else { "has never started" };
            format!("the session {name:?} {state}; log a `start` for it first")
        })
    }

    pub(super) fn has_stopped(&self, name: &str) -> bool {
        self.stopped.contains_key(name)
    }

    /// Returns a stopped session that can no longer be told by its name.
    pub(super) fn stop(&mut self, name: &Arc<str>, session: SessionNo) -> Option<SessionNo> {
        self.running.remove(name);
        self.stopped.insert(name.clone(), session);
        self.stopped_in_order.insert(session, name.clone());
        let oldest = self.stopped_in_order.first_key_value().filter(|_| self.stopped.len() > MOST_STOPPED_SESSIONS);
        self.take_stopped(&oldest?.1.clone())
    }

    pub(super) fn take_stopped(&mut self, name: &str) -> Option<SessionNo> {
        self.stopped.remove(name).inspect(|session| drop(self.stopped_in_order.remove(session)))
    }

    pub(super) fn open_request(&self, id: &str, ledger: &Ledger) -> Option<RequestNo> {
        self.requests.get(id).copied().filter(|request| ledger.can_be_named(*request))
    }

    pub(super) fn request(&self, id: &str, ledger: &Ledger) -> Result<RequestNo, String> {
        self.open_request(id, ledger).ok_or_else(|| {
            format!(
                "no open request has the id {id:?}; log its `request` or `command` first, and nothing once it is over"
            )
        })
    }

    pub(super) fn call(&self, name: &str) -> Result<CallNo, String> {
        self.calls.get(name).copied().ok_or_else(|| format!("no call is named {name:?}; log its `call` first"))
    }

    /// From outside, a call is a label that needs no introduction.
    pub(super) fn label(&mut self, name: &str) -> CallNo {
        *self.calls.entry(name.into()).or_insert_with(|| {
            self.labels_given = self.labels_given.wrapping_add(1);
            CallNo(self.labels_given)
        })
    }

    pub(super) fn client(&self, name: &str) -> Result<ClientNo, String> {
        self.clients.get(name).copied().ok_or_else(|| format!("no client is named {name:?}; log its `sent` first"))
    }

    pub(super) fn actor(&self, actor: &NamedActor, ledger: &Ledger) -> Result<Actor, String> {
        Ok(match actor {
            NamedActor::Request(id) => Actor::Request(self.request(id, ledger)?),
            NamedActor::Commit(id) => Actor::Commit(self.request(id, ledger)?),
            NamedActor::Start(name) => Actor::Start(self.session(Some(name))?),
            NamedActor::Refresh(name) => Actor::Refresh(self.session(Some(name))?),
            NamedActor::Listener(name) => Actor::Listener(self.session(Some(name))?),
            NamedActor::Finish(name) => Actor::Finish(self.call(name)?),
            NamedActor::Connection(name) => Actor::Connection(self.client(name)?),
            NamedActor::Network => Actor::Network,
        })
    }

    pub(super) fn forget(&mut self, ledger: &Ledger) {
        self.requests.retain(|_, request| ledger.can_be_named(*request));
        if ledger.view == View::Outside {
            let in_use: BTreeSet<_> = ledger.requests.iter().filter_map(|(_, facts)| facts.call).collect();
            self.calls.retain(|_, call| in_use.contains(call));
        }
    }
}

/// An [`Actor`] as a file has it.
#[derive(serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum NamedActor {
    Request(Arc<str>),
    Commit(Arc<str>),
    Start(Arc<str>),
    Refresh(Arc<str>),
    Finish(Arc<str>),
    Listener(Arc<str>),
    Connection(Arc<str>),
    Network,
}

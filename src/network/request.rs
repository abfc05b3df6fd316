//! A request to reach a host, and the future that decides it.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::{CallId, Host, Protocol, Verdict};
use crate::ports::BoxFuture;
use crate::sync::{Arc, Mutex};
use crate::{EnvironmentId, RequestId};

/// A connection that the proxy is holding.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct NetworkRequest {
    /// Where to.
    pub host: Host,
    /// Which port.
    pub port: u16,
    /// How.
    pub protocol: Protocol,
    /// The method of a plain HTTP request. Only limited mode reads it.
    pub method: Option<String>,
    /// The call whose proxy it came through, if known.
    pub call: Option<CallId>,
    /// The environment that it came from, if known.
    pub environment: Option<EnvironmentId>,
}

impl NetworkRequest {
    /// A request with no method and no stamps.
    pub fn new(protocol: Protocol, host: &str, port: u16) -> Self {
        Self::to(protocol, Host::new(host), port)
    }

    /// The same, for a host that is already normalized.
    pub fn to(protocol: Protocol, host: Host, port: u16) -> Self {
        Self { host, port, protocol, method: None, call: None, environment: None }
    }
}

/// What one approval for the session covers. Displays as `protocol://host:port`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are those of the request")]
pub struct HostKey {
    pub port: u16,
    pub protocol: Protocol,
    pub host: Host,
    pub environment: EnvironmentId,
}

impl fmt::Display for HostKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}:{}", self.protocol.label(), self.host, self.port)
    }
}

/// Why a request's future was dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Departure {
    Unexplained,
    Disconnected,
    Withdrawn,
}

/// The future of a request's [`Verdict`].
///
/// It may be dropped at any time. If it then owns an unanswered approval, the waiters are refused and its call is
/// cancelled. If the answer was an amendment, the commit goes on and the waiters get its outcome.
#[must_use = "nothing is decided until this is awaited"]
pub struct Admission {
    pub(super) id: RequestId,
    pub(super) departure: Arc<Mutex<Departure>>,
    pub(super) verdict: BoxFuture<'static, Verdict>,
}

impl Admission {
    /// How events and reviews name this request.
    pub fn id(&self) -> RequestId {
        self.id
    }

    /// Drops the request because its client hung up. Its call is told so.
    pub fn disconnect(self) {
        *self.departure.lock() = Departure::Disconnected;
    }

    /// Drops the request because its process ended normally. Its call is not cancelled.
    pub fn withdraw(self) {
        *self.departure.lock() = Departure::Withdrawn;
    }
}

impl Future for Admission {
    type Output = Verdict;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Verdict> {
        self.verdict.as_mut().poll(context)
    }
}

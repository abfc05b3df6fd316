//! What the engine tells its [`EventSink`](crate::ports::EventSink).

use crate::RequestId;
use crate::network::{Generation, NetworkRequest, Refusal, Verdict};
use crate::review::{Answer, Asked};
use crate::rules::{Amendment, CommitOutcome};

/// Something that happened in a session.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are described by their types")]
pub enum Event {
    /// The proxy read a request with valid credentials, and is about to have it decided. One [`Event::Left`] follows.
    #[non_exhaustive]
    Arrived { request: RequestId, target: NetworkRequest },
    /// The proxy holds a request no longer. If its client went away, this comes before all that follows from that.
    #[non_exhaustive]
    Left { request: RequestId, ending: Ending },
    /// The proxy could not connect to the host of a request that was allowed.
    #[non_exhaustive]
    Unreachable { request: RequestId, error: String },
    /// The proxy refused a client without asking the session.
    TurnedAway(Objection),
    /// A request opened an approval.
    #[non_exhaustive]
    Owner { request: RequestId, generation: Generation },
    /// A request joined an approval, and will share its result.
    #[non_exhaustive]
    Waiter { request: RequestId, generation: Generation },
    /// An owner waits for another prompt about the same host key to end.
    #[non_exhaustive]
    Queued { request: RequestId },
    /// Somebody was really asked, and answered. A request that a rule, a grant or the cache decides emits none.
    #[non_exhaustive]
    Reviewed { request: RequestId, tool: String, by: Asked, answer: Answer },
    /// An attempt to save a rule ended.
    #[non_exhaustive]
    CommitEnded { request: RequestId, rule: Amendment, outcome: CommitOutcome },
    /// A network request was refused for good.
    #[non_exhaustive]
    Blocked { request: RequestId, target: NetworkRequest, refusal: Refusal },
    /// The user's abort ended the turn.
    #[non_exhaustive]
    TurnInterrupted { request: RequestId },
    /// Something to tell the model.
    Notice(String),
    /// Something to tell the user.
    Warning(String),
}

/// How the proxy's hold on a request ended.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Ending {
    /// The session decided.
    Decided(Verdict),
    /// The client hung up first.
    Disconnected,
    /// Its credentials were withdrawn, or the proxy was shut down. Its call is not cancelled.
    Withdrawn,
    /// Its credentials were dropped.
    Dropped,
}

/// Why the proxy refused a client without asking the session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant is described by its text")]
pub enum Objection {
    #[strum(to_string = "the proxy's credentials are missing, wrong or no longer valid")]
    Credentials,
    #[strum(to_string = "the request is malformed")]
    Malformed,
    #[strum(to_string = "the target must be a host name in ASCII or an IP address without a zone, and a port")]
    Target,
    #[strum(to_string = "only http:// URLs are forwarded; use CONNECT for anything else")]
    Scheme,
    #[strum(to_string = "no transfer coding but chunked is supported")]
    TransferCoding,
    #[strum(to_string = "SOCKS5 is supported for TCP connections only, not for UDP or BIND")]
    SocksCommand,
    #[strum(to_string = "the request's header is too large")]
    HeaderSize,
    #[strum(to_string = "the request did not arrive in time")]
    HandshakeTime,
    #[strum(to_string = "the proxy has too many open connections")]
    Connections,
}

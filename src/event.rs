//! What the engine tells its [`EventSink`](crate::ports::EventSink).

use crate::RequestId;
use crate::network::{Generation, NetworkRequest, Refusal};
use crate::review::{Answer, Asked};
use crate::rules::{Amendment, CommitOutcome};

/// Something that happened in a session.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are described by their types")]
pub enum Event {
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

//! Network approvals: which requests pass, which are refused, and which wait for an answer.
//!
//! [`Session::admit`](crate::Session::admit) takes a request through the lists. A host that is on neither goes to the
//! decider, where the first request for its key becomes the *owner* of an approval and later ones its *waiters*.

mod address;
mod admit;
mod amend;
mod approval;
mod calls;
mod config;
mod decider;
mod entry;
mod grants;
mod host;
mod lists;
mod live;
mod outcome;
mod pattern;
pub(crate) mod pending;
mod protocol;
mod request;
mod state;
mod verdict;

pub(crate) use admit::admit;
pub(crate) use calls::CallState;
pub use calls::{Call, CallId, CallSpec};
pub use config::{Domains, Mode, NetworkConfig, Unlisted};
pub use host::Host;
pub use lists::{DomainLists, Listing};
pub use pattern::{InvalidPattern, Pattern};
pub use pending::Generation;
pub use protocol::Protocol;
pub use request::{Admission, HostKey, NetworkRequest};
pub(crate) use state::Network;
use state::PendingKey;
pub use verdict::{Allowed, Consent, Reason, Refusal, Verdict};

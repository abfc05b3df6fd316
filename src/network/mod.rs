//! Network approvals: which requests pass, which are refused, and which wait for an answer.

mod host;
mod protocol;

pub use host::Host;
pub use protocol::Protocol;

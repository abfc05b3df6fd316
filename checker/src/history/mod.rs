//! What an engine is seen to do: the only thing that the checks read.
//!
//! Nearly all of it comes from the world's side of a port. The few events that repeat the engine's own account say so,
//! and are there to be held against the rest.

mod answer;
mod event;
mod ids;
mod port;
mod prompt;
mod request;
mod rule_file;
mod wire;

pub use answer::{Answer, Reason, Response, Reviewer, Why, With};
pub use event::{
    Attributes, CallEvent, Cause, CommitOutcome, Departure, Entry, Event, Leftover, Report, RequestEvent, Role,
    SessionEvent, WorldEvent,
};
pub use ids::{Actor, CallNo, ClientNo, RequestNo, SessionNo};
pub use port::{Op, PortResult};
pub use prompt::{Shown, Subject};
pub use request::{Command, HostRequest, Patch, RequestKind, Truth};
pub use rule_file::{Evaluated, RuleFile};
pub use wire::{ClientEvent, ClientFlaw, ClientResponse, Leg, Link, LinkChange, Message, OriginFlaw, ProxyReport};

/// From where a history was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// From inside the simulator: every call to the disk, the engine's reports, and the exact order of all of it.
    Inside,
    /// From an engine's own log, or from a recording: requests, prompts, answers, saves and verdicts. A request was
    /// decided at some moment between its own event and its verdict.
    Outside,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

//! The engine, built from its shipped source files with loom's primitives in place of `src/sync.rs`, and [`models`] of
//! what threads can do to it between two awaits.

// `cargo test --lib` builds this as a test in spite of the manifest, and the inline tests belong to the engine.
#![cfg(not(test))]

#[path = "../../src/command/mod.rs"]
pub mod command;
#[path = "../../src/event.rs"]
mod event;
#[path = "../../src/ids.rs"]
mod ids;
#[path = "../../src/network/mod.rs"]
pub mod network;
#[path = "../../src/permissions.rs"]
pub mod permissions;
#[path = "../../src/ports/mod.rs"]
pub mod ports;
#[path = "../../src/review/mod.rs"]
pub mod review;
#[path = "../../src/rules/mod.rs"]
pub mod rules;
#[path = "../../src/semantics.rs"]
pub mod semantics;
#[path = "../../src/session.rs"]
mod session;
#[path = "../../src/turn.rs"]
mod turn;
#[path = "../../src/wait/mod.rs"]
mod wait;

pub use event::{Ending, Event, Objection};
pub use ids::{EnvironmentId, RequestId};
pub use review::Rejection;
pub use session::{NoTurn, Outstanding, Session, SessionConfig, StartError};
pub use turn::{Routing, TurnConfig};

pub mod models;
mod sync;

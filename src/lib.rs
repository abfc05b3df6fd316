//! Decides whether an AI agent may run a command or reach a host, and stays right while requests race, owners vanish
//! and the disk fails. It reads and writes Codex CLI's rule files.
//!
//! Start a [`Session`] with a [`SessionConfig`] and the [`ports`] through which it meets the world. Then ask it:
//! [`Session::admit`] for a host, [`Session::approve_command`] for a command. `examples/embed.rs` is a whole program.
//!
//! Every future is `Send`, and may be dropped at any time.
//!
//! # Features
//!
//! - `tokio` (default): [`ports::real`], the ports of a real Unix machine.
//! - `proxy` (default): [`proxy`], which holds real connections while a session decides them.
//! - `starlark`: the whole rule language, beyond files of literal calls.

pub mod command;
mod event;
mod ids;
pub mod network;
pub mod permissions;
pub mod ports;
#[cfg(feature = "proxy")]
pub mod proxy;
pub mod review;
pub mod rules;
pub mod semantics;
mod session;
mod sync;
mod turn;
mod wait;

pub use event::{Ending, Event, Objection};
pub use ids::{EnvironmentId, RequestId};
pub use review::Rejection;
pub use session::{NoTurn, Outstanding, Session, SessionConfig, StartError};
pub use turn::{Routing, TurnConfig};

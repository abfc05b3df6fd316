//! The proxy, byte for byte. Each test plays the client, the user and the origin.
//!
//! Live tests reach only an origin that they started on loopback. Whatever involves names, other addresses or time runs
//! on pipes in memory, with a paused clock.
#![cfg(all(feature = "proxy", feature = "tokio"))]
#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "the test is the embedder")]

mod addresses;
mod forwarding;
mod holding;
mod limits;
mod nets;
mod rig;
mod tunnels;

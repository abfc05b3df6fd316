//! The [`inputs`] and [`oracles`] that the properties and the fuzzers share, and the bodies of the fuzz [`targets`].
//! docs/ci.md says what each can and cannot see.
//!
//! An oracle panics if its claim is false.

pub mod inputs;
pub mod oracles;
mod tally;
pub mod targets;

pub use tally::{Premises, Tally, Trial, report};

//! Replays and checks the approval engine on a simulated clock and disk.
//!
//! Data flows one way: a [`Scenario`] drives a simulated world, the engine runs in that world, and what the world sees
//! goes to the [`Invariant`]s and to the [`Outcome`].
//!
//! | To | Use |
//! |---|---|
//! | Run scenario files from a `#[test]` | [`assert_passes`] |
//! | Run one with other semantics or seeds, and look at its outcome | [`Replay`] |
//! | Search for violations | [`Explore`] |
//! | Record a program that embeds the engine's proxy | [`record::Recorder`] |
//! | Check a file system port of your own | [`assert_fs_contract`] |
//!
//! The default feature, `cli`, builds the `permitsim` program. All of the above is there with `default-features = false`.

#![cfg_attr(
    not(all(feature = "cli", target_os = "linux")),
    allow(
        dead_code,
        unused_imports,
        reason = "only the program uses some items; the full build finds those that nothing uses"
    )
)]

#[cfg(feature = "cli")]
mod audit;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod codex;
mod helpers;
mod live;
#[cfg(feature = "cli")]
mod policy;
pub mod record;
mod replay;
mod scenario;
mod search;
mod simulator;
#[cfg(test)]
mod tests;

pub use permitsim_checker::{Counts, Excuse, Invariant, OutsideCause};
pub use replay::{Evidence, ExcuseGroup, ExcusedCase, Mismatch, Outcome, Replay, Violation, Warning, assert_passes};
pub use scenario::{Net, Scenario, ScenarioError};
#[doc(hidden)]
pub use search::fuzzing;
pub use search::{Bounds, Coverage, Covered, Exploration, Explore, Failure, Finding, Outcomes, Reduction, SeedRange};
pub use simulator::assert_fs_contract;

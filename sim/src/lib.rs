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

mod audit;
mod census;
#[doc(hidden)]
pub mod cli;
mod evidence;
mod files;
mod fs_contract;
mod history;
mod invariants;
mod ledger;
mod model;
mod outcome;
pub mod record;
mod replay;
mod report;
mod run;
mod scenario;
mod search;
mod spelling;
mod text;
mod watchdog;
mod world;

pub use evidence::Evidence;
pub use fs_contract::assert_fs_contract;
pub use invariants::Invariant;
pub use outcome::{Mismatch, Outcome, Violation};
pub use replay::{Replay, assert_passes};
pub use scenario::{Net, Scenario, ScenarioError};
#[doc(hidden)]
pub use search::fuzzing;
pub use search::{Bounds, Coverage, Exploration, Explore, Failure, Finding, SeedRange};
use text::Text;

/// SHA-256 of the source of the engine and the simulator, and of the built-in scenarios.
const SOURCE_HASH: &str = env!("PERMITSIM_SOURCE_HASH");

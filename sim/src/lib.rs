//! Replays and checks the approval engine on a simulated clock and disk.
//!
//! Data flows one way: a [`Scenario`] drives a simulated world, the engine runs in that world, and what the world sees
//! goes to the [`Invariant`]s and to the [`Outcome`]. Start with [`Replay`].

#[doc(hidden)]
pub mod cli;
mod evidence;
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
pub use invariants::Invariant;
pub use outcome::{Mismatch, Outcome, Violation};
pub use replay::Replay;
pub use scenario::{Net, Scenario, ScenarioError};
pub use search::{Bounds, Coverage, Exploration, Explore, Failure, Finding, SeedRange};
use text::Text;

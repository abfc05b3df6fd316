//! Judges the history of an approval engine. It reads a history and nothing else, and shares no code with any engine.

mod claims;
#[doc(hidden)]
pub mod read;
mod report;

pub use claims::Invariant;
pub use report::{Counts, Excuse, OutsideCause, Status};

//! The [`inputs`] and [`oracles`] that the properties and the fuzzers share, and the bodies of the fuzz [`targets`].
//! docs/ci.md says what each can and cannot see.
//!
//! An oracle panics if its claim is false.

pub mod inputs;
pub mod oracles;
mod tally;
pub mod targets;

/// How much an oracle does with one input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// All that it can, as a property wants with its few cases.
    Full,
    /// The part that this number picks. A fuzzer finds more by trying the next input.
    Part(usize),
}

impl Effort {
    /// Whether it covers the part with this place among `parts`.
    pub(crate) fn covers(self, place: usize, parts: usize) -> bool {
        self == Self::Full || matches!(self, Self::Part(number) if number % parts == place)
    }
}

pub use tally::{Premises, Tally, Trial, report};

//! The [`inputs`] and [`oracles`] that the properties and the fuzzers share, and the bodies of the fuzz [`targets`].
//! docs/fuzzing.md says what each can and cannot see.
//!
//! An oracle panics if its claim is false.

pub mod inputs;
pub mod oracles;
pub mod targets;

/// Whether an input gave an oracle anything to judge. Callers count these, so that no check passes by never applying.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[must_use]
pub enum Trial {
    /// The claim's premise did not hold.
    Vacuous,
    /// It held, and so did the claim.
    Judged,
}

impl Trial {
    fn judged_if(premise: bool) -> Self {
        if premise { Self::Judged } else { Self::Vacuous }
    }
}

//! Small things that every other place may use. They use nothing of ours.

pub(crate) mod files;
mod keepsakes;
mod lock;
pub(crate) mod parallel;
pub(crate) mod shell;
pub(crate) mod style;
mod text;
pub(crate) mod watchdog;

#[cfg(feature = "cli")]
pub(crate) use keepsakes::guard_inputs;
pub(crate) use lock::Lock;
pub(crate) use text::Text;

/// The same in every run of one build.
pub(crate) fn hash(value: impl std::hash::Hash) -> u64 {
    std::hash::BuildHasher::hash_one(&foldhash::quality::FixedState::default(), value)
}

/// SHA-256 of the source of the engine, the checker and the simulator, and of the built-in scenarios.
pub(crate) const SOURCE_HASH: &str = env!("PERMITSIM_SOURCE_HASH");

/// The newest format of result files and of `audit.json` that this build reads, and the one that it writes.
pub(crate) const RESULT_FORMAT: u32 = 1;

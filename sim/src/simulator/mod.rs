//! The simulated world, and the driver that takes one run through it. What a run is seen to do goes to the checker.

pub(crate) mod coverage;
pub(crate) mod events;
mod fs_contract;
pub(crate) mod run;
pub(crate) mod state;
pub(crate) mod world;

pub use fs_contract::assert_fs_contract;

//! The simulated world, and the driver that takes one run through it.

pub(crate) mod coverage;
mod fs_contract;
pub(crate) mod history;
mod invariants;
mod ledger;
mod model;
pub(crate) mod run;
pub(crate) mod world;

pub use fs_contract::assert_fs_contract;

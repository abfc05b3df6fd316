//! The report that an auditor signs off on. docs/audit.md describes it.
//!
//! [`results`] reads result files, or [`own_runs`] makes them; [`dossier`] merges them; [`report`] judges each claim;
//! and [`pages`] writes that down. Nothing here runs a check: it only counts what results say.

mod agreement;
mod dossier;
pub(crate) mod own_runs;
pub(crate) mod pages;
mod report;
mod results;
mod shards;

pub(crate) use dossier::Dossier;
pub(crate) use report::Audit;
pub(crate) use results::Results;

/// The newest format of result files and of `audit.json` that this build reads, and the one that it writes.
pub(crate) const RESULT_FORMAT: u32 = 1;

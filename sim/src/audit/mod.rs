//! The report that an auditor signs off on. docs/audit.md describes it.
//!
//! [`results`] reads result files, or [`own_runs`] makes them; [`merged`] merges them; [`report`] judges each claim;
//! and [`pages`] writes that down. Nothing here runs a check: it only counts what results say.

mod agreement;
mod merged;
pub(crate) mod own_runs;
pub(crate) mod pages;
mod report;
mod results;
mod shards;

pub(crate) use merged::MergedResults;
pub(crate) use report::Audit;
pub(crate) use results::Results;

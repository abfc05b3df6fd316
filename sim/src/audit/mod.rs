//! The report that an auditor signs off on. docs/audit.md describes it.
//!
//! [`results`] reads result files, or [`own_runs`] makes them; [`merge`] merges them; [`report`] judges each claim;
//! and [`pages`] and [`terminal`] write that down. Nothing here runs a check: it only counts what results say.

mod layer;
mod merge;
pub(crate) mod own_runs;
pub(crate) mod pages;
mod plain_claims;
mod report;
mod results;
mod terminal;

pub(crate) use merge::MergedResults;
pub(crate) use report::{Audit, Requirement};
pub(crate) use results::Results;

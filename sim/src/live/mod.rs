//! Running a scenario's steps on a real program. docs/live.md describes it.
//!
//! Each run is a process of its own, the [`rig`], which is given a [`Job`] and reports what it has [`Seen`]. It judges
//! no claim: its report goes to the checker, as a simulated run's does.

#[cfg(feature = "cli")]
mod find;
mod report;
#[cfg(all(feature = "cli", target_os = "linux"))]
pub(crate) mod rig;
mod support;
mod target;

pub(crate) use report::{Caller, Job, Seen, in_one_text, numbered_steps};
pub(crate) use support::{fit_turn, why_not_live, why_not_this_patch, why_not_this_step};
pub(crate) use target::{Program, SUBCOMMAND, Target, TargetId};

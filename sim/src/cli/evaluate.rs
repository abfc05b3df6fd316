//! The hidden subcommand that the bounded evaluator starts as its child.

use std::ffi::OsString;

use super::Status;
use crate::policy::evaluator;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The file's name. Its text comes on standard input
    path: OsString,
}

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    evaluator::serve(args.path.into()).map(|()| Status::Held)
}

//! `rules revoke`: the ways to name a rule.

use std::path::PathBuf;

use anyhow::Context;

use super::change::{self, ChangeArgs};
use crate::cli::Status;
use crate::policy::rules::revoke::{self, Selection};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("rule").required(true).multiple(true)))]
#[command(override_usage = "permitsim rules revoke [OPTIONS] <--at FILE:LINE | --host HOST | -- WORDS...>")]
pub(super) struct RevokeArgs {
    #[command(flatten)]
    change: ChangeArgs,

    /// The rule that starts on this line, whatever it decides, as `rules list` shows it
    #[arg(long, value_name = "FILE:LINE", group = "rule", value_parser = file_and_line)]
    at: Vec<(PathBuf, u32)>,

    /// The allow rules for this host
    #[arg(long, group = "rule")]
    host: Option<String>,

    /// The allow rules whose pattern is exactly these words
    #[arg(value_name = "WORDS", group = "rule", last = true)]
    words: Vec<String>,
}

fn file_and_line(text: &str) -> anyhow::Result<(PathBuf, u32)> {
    let (file, line) = text.rsplit_once(':').context("write it as FILE:LINE, such as default.rules:3")?;
    Ok((file.into(), line.parse()?))
}

pub(super) fn run(args: &RevokeArgs) -> anyhow::Result<Status> {
    let selection = Selection { at: &args.at, host: args.host.as_deref(), words: &args.words };
    change::apply(&args.change, &revoke::plan(&args.change.common.paths()?, &selection, args.change.dry_run)?)
}

//! `rules`: see, check and change the rules in rule files.

mod change;
mod lint;
mod list;
mod repair;
mod revoke;

use std::path::PathBuf;

use anyhow::ensure;

use super::Status;
use super::sources::SourceArgs;

/// List, lint, revoke and repair rules
#[derive(clap::Args)]
#[command(after_help = "Examples:
  permitsim rules list --home ~/.codex
  permitsim rules lint -r team.rules
  permitsim help rules revoke")]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show each rule with its file, line and real scope
    #[command(after_help = "Examples:
  permitsim rules list                     those that `permitsim run` has saved
  permitsim rules list --home ~/.codex     Codex's")]
    List(CommonArgs),
    /// Find files that do not load, and rules that do less or more than they seem to
    #[command(after_help = "Examples:
  permitsim rules lint --home ~/.codex
  permitsim rules lint -r team.rules --deny-warnings    for CI")]
    Lint(lint::LintArgs),
    /// Remove rules, and keep every other byte
    #[command(after_help = "Examples:
  permitsim rules revoke --host example.com
  permitsim rules revoke -r team.rules --dry-run -- git push
  permitsim rules revoke -r team.rules --at team.rules:3")]
    Revoke(revoke::RevokeArgs),
    /// Remove torn lines and a byte order mark, and keep every other byte
    #[command(after_help = "Examples:
  permitsim rules repair --home ~/.codex --dry-run
  permitsim rules repair -r team.rules")]
    Repair(change::ChangeArgs),
}

#[derive(clap::Args)]
struct CommonArgs {
    #[command(flatten)]
    sources: SourceArgs,

    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

impl CommonArgs {
    /// The files to work on. Finding none is an error, or a mistyped folder would pass every lint.
    fn paths(&self) -> anyhow::Result<Vec<PathBuf>> {
        let paths = self.sources.paths()?;
        ensure!(!paths.is_empty(), "found no rule file: pass -r FILE, or --home DIR for DIR/rules/*.rules");
        Ok(paths)
    }
}

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    match args.command {
        Command::List(args) => list::run(&args),
        Command::Lint(args) => lint::run(&args),
        Command::Revoke(args) => revoke::run(&args),
        Command::Repair(args) => repair::run(&args),
    }
}

//! `rules`: see, check and change the rules in rule files.

mod change;
mod diff;
mod lint;
mod list;
mod repair;
mod revoke;

use std::path::PathBuf;

use anyhow::ensure;
use permitsim_engine::semantics::Semantics;

use super::Status;
use super::semantics::SemanticsArgs;
use super::sources::{SetupArgs, SourceArgs};
use crate::policy::sources::NO_RULE_FILE;

/// List, lint, compare, revoke and repair rules
#[derive(clap::Args)]
#[command(after_help = "Examples:
  permitsim rules list --codex
  permitsim rules lint -r team.rules
  permitsim rules diff old.rules new.rules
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
  permitsim rules list --codex             all that your Codex loads here")]
    List(ReadArgs),
    /// Find files that do not load, and rules that do less or more than they seem to
    #[command(after_help = "Examples:
  permitsim rules lint --codex
  permitsim rules lint -r team.rules --deny-warnings    for CI")]
    Lint(lint::LintArgs),
    /// Show every way in which a change makes the rules looser or stricter. Exits 1 if it loosens anything
    #[command(after_help = "Examples:
  permitsim rules diff <(git show main:team.rules) team.rules
  permitsim rules diff base/.codex .codex --semantics codex
  permitsim rules diff base/.codex .codex --codex            within your whole setup")]
    Diff(diff::DiffArgs),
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

/// For the subcommands that only read.
#[derive(clap::Args)]
struct ReadArgs {
    #[command(flatten)]
    setup: SetupArgs,

    #[command(flatten)]
    semantics: SemanticsArgs,

    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

impl ReadArgs {
    fn semantics(&self) -> Semantics {
        self.semantics.over(self.setup.codex.semantics())
    }
}

/// For those that change files.
#[derive(clap::Args)]
struct CommonArgs {
    #[command(flatten)]
    sources: SourceArgs,

    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

impl CommonArgs {
    /// The files to work on. Finding none is an error, since the folder may be mistyped.
    fn paths(&self) -> anyhow::Result<Vec<PathBuf>> {
        let paths = self.sources.paths()?;
        ensure!(!paths.is_empty(), NO_RULE_FILE);
        Ok(paths)
    }
}

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    match args.command {
        Command::List(args) => list::run(&args),
        Command::Lint(args) => lint::run(&args),
        Command::Diff(args) => diff::run(&args),
        Command::Revoke(args) => revoke::run(&args),
        Command::Repair(args) => repair::run(&args),
    }
}

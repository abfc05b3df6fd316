//! `permitsim completions`: prints a shell's completion script.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Status};

/// Print the completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(permitsim completions bash)
  permitsim completions zsh > ~/.zfunc/_permitsim
  permitsim completions fish > ~/.config/fish/completions/permitsim.fish")]
pub(super) struct Args {
    shell: Shell,
}

pub(super) fn run(args: &Args) -> anyhow::Result<Status> {
    // The generator would offer a hidden subcommand, and panics if a write fails.
    let whole = Cli::command();
    let shown = whole.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command = clap::Command::new("permitsim").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "permitsim", &mut script);
    io::stdout().write_all(&script)?;
    Ok(Status::Held)
}

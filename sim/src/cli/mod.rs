//! The command line: one file for each subcommand, and what they share.

mod audit;
mod check;
mod child;
mod completions;
mod evaluate;
mod explain;
mod explore;
mod import;
mod live;
mod output;
mod replay;
mod rules;
mod run;
mod searching;
mod semantics;
mod sources;
mod tap;
mod verify;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::helpers::Text;
#[cfg(target_os = "linux")]
use crate::live::rig;
use crate::policy::evaluator;

/// Replays and checks an AI agent's approval engine on a simulated clock and disk.
#[derive(Parser)]
#[command(
    name = "permitsim",
    version,
    after_help = "Examples:
  permitsim replay builtin:net_allow_unwritable    one recorded session, event by event
  permitsim audit                                  check every invariant, and write a report
  permitsim audit --target codex                   the same for the Codex that is installed
  permitsim explain -- bash -lc 'make test'        will this prompt, and why?
  permitsim help replay                            a command's flags and examples

Exit status: 0 if all held, 1 for a violation, mismatch or lint error, 2 for bad usage or input."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Replay(replay::Args),
    Explore(explore::Args),
    Verify(verify::Args),
    Audit(audit::Args),
    Check(check::Args),
    Explain(explain::Args),
    Rules(rules::Args),
    Run(run::Args),
    Tap(tap::Args),
    Import(import::Args),
    Completions(completions::Args),
    #[command(name = evaluator::SUBCOMMAND, hide = true)]
    Evaluate(evaluate::Args),
    #[cfg(target_os = "linux")]
    #[command(name = crate::live::SUBCOMMAND, hide = true, subcommand)]
    Rig(rig::Role),
}

/// How a subcommand that could do its work ended. One that could not returns an error, and exits 2.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    /// Exit 0.
    Held,
    /// Exit 1: a violation, a mismatch or a lint error.
    Failed,
    /// Exit as the child did.
    OfChild(u8),
}

fn command() -> Command {
    #[cfg(target_os = "linux")]
    if rig::is_called_as_a_shell() {
        return Command::Rig(rig::Role::StandIn);
    }
    Cli::try_parse().map(|cli| cli.command).unwrap_or_else(|error| {
        // clap quotes the arguments as they are, so the message is made from ones that cannot steer a terminal.
        let safe = || std::env::args_os().map(|argument| Text(argument.to_string_lossy()).to_string());
        if safe().eq(std::env::args_os().map(|argument| argument.to_string_lossy().into_owned())) {
            error.exit();
        }
        let plain = || clap::Error::raw(error.kind(), "an argument holds a control character; remove it\n");
        Cli::try_parse_from(safe()).err().unwrap_or_else(plain).exit()
    })
}

/// The whole of the binary. It is public only for that, and no part of the library's API.
pub fn main() -> ExitCode {
    crate::helpers::guard_inputs();
    let result: anyhow::Result<Status> = match command() {
        Command::Replay(args) => replay::run(&args),
        Command::Explore(args) => explore::run(&args),
        Command::Verify(args) => verify::run(&args),
        Command::Audit(args) => audit::run(&args),
        Command::Check(args) => check::run(args),
        Command::Explain(args) => explain::run(&args),
        Command::Rules(args) => rules::run(args),
        Command::Run(args) => run::run(&args),
        Command::Tap(args) => tap::run(&args),
        Command::Import(args) => import::run(&args),
        Command::Completions(args) => completions::run(&args),
        Command::Evaluate(args) => evaluate::run(args),
        #[cfg(target_os = "linux")]
        Command::Rig(role) => rig::play(&role).map(Status::OfChild),
    };
    match result {
        Ok(Status::Held) => ExitCode::SUCCESS,
        Ok(Status::Failed) => ExitCode::from(1),
        Ok(Status::OfChild(code)) => ExitCode::from(code),
        Err(error) => {
            // A reader that left, such as `head`, needs no message. What it missed is unknown, so this is no success.
            let reader_left = error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe);
            if !reader_left {
                output::error(&error);
            }
            ExitCode::from(2)
        }
    }
}

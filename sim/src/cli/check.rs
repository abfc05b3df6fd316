//! `check`: the arguments, output and exit status of `codex execpolicy check`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use permitsim_engine::rules::{Decision, RuleMatch};
use permitsim_engine::semantics::Restrictions;
use serde::Serialize;

use super::{Status, output};
use crate::policy::sources::{self, ProcessDirectories};

/// Match a command against rule files, exactly as `codex execpolicy check` does
#[derive(clap::Args)]
#[command(after_help = "Examples:
  permitsim check -r team.rules -- git push origin main
  permitsim check -r team.rules -r mine.rules --pretty --resolve-host-executables -- /usr/bin/git status")]
pub(super) struct Args {
    /// A rule file. Repeat the flag for several
    #[arg(short, long = "rules", value_name = "FILE", required = true)]
    rules: Vec<PathBuf>,

    /// Indent the JSON
    #[arg(long)]
    pretty: bool,

    /// Also match a program given by path against the rules for its basename
    #[arg(long)]
    resolve_host_executables: bool,

    /// The command's words. A shell script among them is not split: `explain` does that
    #[arg(value_name = "ARGV", required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    argv: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CheckJson<'a> {
    matched_rules: Vec<Match<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    decision: Option<Decision>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Match<'a> {
    PrefixRuleMatch {
        matched_prefix: &'a [String],
        decision: Decision,
        #[serde(skip_serializing_if = "Option::is_none")]
        resolved_program: Option<&'a Path>,
        #[serde(skip_serializing_if = "Option::is_none")]
        justification: Option<&'a str>,
    },
}

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    let policy = match sources::load(&args.rules) {
        Ok(policy) => policy,
        // Codex exits 1 here, where our other subcommands exit 2.
        Err(error) => {
            output::error(&error);
            return Ok(Status::Failed);
        }
    };
    let matches = if args.resolve_host_executables {
        policy.matches(&args.argv, Restrictions::Literal, ProcessDirectories::new()?.directories())
    } else {
        policy.exact_matches(&args.argv)
    };
    let matched_rules = matches.iter().map(|found| Match::PrefixRuleMatch {
        matched_prefix: found.matched_prefix(),
        decision: found.decision(),
        resolved_program: found.resolved_program(),
        justification: found.rule().justification(),
    });
    let report =
        CheckJson { matched_rules: matched_rules.collect(), decision: matches.iter().map(RuleMatch::decision).max() };
    let json = if args.pretty { serde_json::to_string_pretty(&report) } else { serde_json::to_string(&report) }?;
    writeln!(io::stdout(), "{json}")?;
    // The process is about to end, and freeing a large policy would be a tenth of its work.
    std::mem::forget(policy);
    Ok(Status::Held)
}

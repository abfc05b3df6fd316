//! `permitsim audit`: gathers results, and writes the report.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::Context;
use indicatif::{HumanCount, ProgressBar};
use permitsim_engine::semantics::Semantics;

use super::live::TargetArgs;
use super::semantics::SemanticsArgs;
use super::sources::SetupArgs;
use super::{Status, output, searching};
use crate::audit::pages::FILES;
use crate::audit::{Audit, MergedResults, Requirement, Results, own_runs};
use crate::helpers::files::{self, Readers};
use crate::helpers::{Text, shell};
use crate::live::Target;
use crate::policy::evaluator;
use crate::scenario::semantics::semantics_flags;
use crate::search::OwnPolicy;

const TIME: Duration = Duration::from_secs(50);
const LIVE_TIME: Duration = Duration::from_secs(240);

/// Report how hard each invariant was tested, and what breaks it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  permitsim audit                                   run the checks, in under a minute
  permitsim audit --target codex                    the same for the Codex that is installed, in under five
  permitsim audit --semantics codex --out codex     what does our model of Codex break?
  permitsim audit --codex --target codex            your Codex, with your rules and settings
  permitsim audit shard-*.json                      merge the results of `explore --json`
  permitsim audit target/nightly/*.json             the nightly's, with loom, fuzzers and planted bugs
  permitsim audit verified.json                     the result of `verify --json`, for any engine
  permitsim audit --require complete                fail if too little was tested

It exits 1 if a claim was violated or never exercised. With too little evidence it says INCOMPLETE, and exits 0.")]
pub(super) struct Args {
    /// Results of `explore`, `replay` or `verify` with `--json`, or of the nightly [default: run the scenarios and searches now]
    #[arg(value_name = "RESULT.json", conflicts_with_all = ["target", "rules", "home", "codex"])]
    results: Vec<PathBuf>,

    /// Where index.html, audit.json and junit.xml go
    #[arg(long, value_name = "DIR", default_value = "permitsim-audit")]
    out: PathBuf,

    /// Cut its own searches short after about this long [default: 50s, or 4m with --target]
    #[arg(long, value_name = "DURATION", value_parser = searching::duration, conflicts_with = "results")]
    time: Option<Duration>,

    /// Exit 1 unless the audit is `complete`, or unless this layer was run: scenarios, search, turmoil, exhaustive, loom,
    /// fuzz, histories, live or planted-bugs. May be repeated
    #[arg(long, value_name = "complete|LAYER", value_delimiter = ',')]
    require: Vec<Requirement>,

    #[command(flatten)]
    setup: SetupArgs,

    #[command(flatten)]
    semantics: SemanticsArgs,

    #[command(flatten)]
    target: TargetArgs,

    /// Print audit.json
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<Status> {
    let cannot_write = || format!("cannot write to {}; give --out another directory", args.out.display());
    let semantics = args.semantics.over(args.setup.codex.semantics());
    let merge = |results| MergedResults::merge(results, |found| args.semantics.over(found));
    // A bad result leaves no folder behind, and a bad folder is found before the long runs.
    let given: Vec<_> = args.results.iter().map(|path| Results::read(path)).collect::<Result<_, _>>()?;
    let given = (!given.is_empty()).then(|| merge(given)).transpose()?;
    let target = args.target.find()?;
    let policy = searching::own_policy(&args.setup, semantics, target.as_ref())?;
    let stop = searching::stop_flag()?;
    output::prepare_folder(&args.out, &FILES).with_context(cannot_write)?;
    let merged = match given {
        Some(merged) => merged,
        None => merge(run_checks(semantics, target.as_ref(), policy, args.time, &stop)?)?,
    };
    let audit = Audit::of(merged, &args.require.iter().copied().collect(), command(args, semantics, target.as_ref()));

    let (paths, contents) = (FILES.map(|name| args.out.join(name)), audit.files()?);
    let report: Vec<_> =
        paths.iter().zip(&contents).map(|(path, content)| (path.as_path(), content.as_bytes())).collect();
    files::write_together(&report, Readers::Anybody).with_context(cannot_write)?;
    if args.json {
        output::json(&audit)?;
    } else {
        let mut out = output::stdout();
        writeln!(out, "{}the report is {}", audit.summary()?, Text(args.out.join("index.html").display()))?;
        out.flush()?;
    }
    Ok(if audit.ok { Status::Held } else { Status::Failed })
}

fn run_checks(
    semantics: Semantics,
    target: Option<&Target>,
    policy: Option<Arc<OwnPolicy>>,
    time: Option<Duration>,
    stop: &Arc<AtomicBool>,
) -> anyhow::Result<Vec<Results>> {
    searching::print_only_the_first_panic();
    let bar = ProgressBar::new_spinner();
    let progress = |name: &str, runs| bar.set_message(format!("{name}: {} runs", HumanCount(runs)));
    let results = match target {
        Some(target) => {
            own_runs::perform_live(target, policy, &evaluator::evaluator(), time.unwrap_or(LIVE_TIME), stop, progress)
        }
        None => own_runs::perform(semantics, policy, &evaluator::evaluator(), time.unwrap_or(TIME), stop, progress),
    };
    bar.finish_and_clear();
    results
}

/// The one that makes this report again.
fn command(args: &Args, semantics: Semantics, target: Option<&Target>) -> String {
    let mut command = "permitsim audit".to_owned();
    command.extend(target.map(|target| target.id.flag()));
    command += &args.setup.as_typed();
    if semantics != args.setup.codex.semantics() {
        command += &semantics_flags(semantics);
    }
    command.extend(args.require.iter().map(|requirement| format!(" --require {requirement}")));
    if !args.results.is_empty() {
        let paths: Vec<_> = args.results.iter().map(|path| path.to_string_lossy()).collect();
        command += if paths.iter().any(|path| path.starts_with('-')) { " -- " } else { " " };
        command += &shell::join(paths);
    }
    command
}

//! `permitsim replay`: runs scenarios, and shows one as a timeline or many as a list.

use std::io::{self, Write};
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};

use anstyle::AnsiColor;
use anyhow::{Context, ensure};
use askama::Template;
use indicatif::{ProgressBar, ProgressFinish};

use super::live::TargetArgs;
use super::semantics::SemanticsArgs;
use super::{Status, output};
use crate::helpers::files::{self, Readers};
use crate::helpers::{Text, parallel};
use crate::live::Target;
use crate::policy::evaluator;
use crate::replay::markup::ReplayPage;
use crate::replay::{Outcome, Replay, ReplayDocument, all_held};
use crate::scenario::Scenario;
use crate::scenario::change::Change;

/// Replay scenarios on a simulated clock and disk, checking every invariant after every event
#[derive(clap::Args)]
#[command(after_help = "Examples:
  permitsim replay                                  all the built-in scenarios, a line each
  permitsim replay builtin:net_allow_unwritable     one of them, as a timeline
  permitsim replay story.toml --semantics strict    what would have happened?
  permitsim replay story.toml --insert '12:crash={}'  what if it had crashed before line 12?
  permitsim replay story.toml --html story.html     as a picture, with a lane for each request
  permitsim replay story.toml --history run.jsonl   as a history, which can be verified later
  permitsim replay scenarios/ --seeds 100           100 interleavings of each race
  permitsim replay builtin:recorded --target codex  on the Codex that is installed")]
pub(super) struct Args {
    /// Scenario files, directories of them, or builtin:NAME [default: all the built-in scenarios]
    #[arg(value_name = "FILE|DIR")]
    paths: Vec<PathBuf>,

    /// The seed for the order within a race, and for what survives a power loss
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// Try N seeds in a row, and report the first that fails
    #[arg(long, value_name = "N", default_value = "1")]
    seeds: NonZeroU64,

    /// Ask what would have happened with this step before that line, such as '12:fault = { op = "write" }'
    #[arg(long, value_name = "LINE:STEP", value_parser = Change::insert)]
    insert: Vec<Change>,

    /// The same, with this step in place of the one on that line
    #[arg(long, value_name = "LINE:STEP", value_parser = Change::replace)]
    replace: Vec<Change>,

    /// The same, without the step on that line
    #[arg(long, value_name = "LINE", value_parser = Change::remove)]
    remove: Vec<Change>,

    #[command(flatten)]
    semantics: SemanticsArgs,

    #[command(flatten)]
    target: TargetArgs,

    /// With --target, leave each run's Codex home in a folder of this new one, for `import --codex-home`. It adds 11 s to a run, and to each crash
    #[arg(long, value_name = "DIR", requires = "target", conflicts_with = "seeds")]
    keep_homes: Option<PathBuf>,

    /// Also draw each run as a picture, in this HTML file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Also write the run's events to this file, for `permitsim verify`. It takes one scenario
    #[arg(long, value_name = "FILE")]
    history: Option<PathBuf>,

    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<Status> {
    let cannot_write = |flag: &str, path: &Path| format!("cannot write {}; give {flag} another file", path.display());
    // All are read before any is run, so that a mistake in the last does not wait for the others.
    let mut scenarios = if args.paths.is_empty() { Scenario::builtin() } else { Vec::new() };
    for path in &args.paths {
        scenarios.extend(Scenario::read_all(path)?);
    }
    for (flag, path, noun, example) in
        [("--html", &args.html, "page", "story.html"), ("--history", &args.history, "history", "run.jsonl")]
    {
        let Some(path) = path else { continue };
        let is_scenario = path.extension().is_some_and(|end| end == "toml") || args.paths.contains(path);
        ensure!(!is_scenario, "{flag} names the {noun} to write, as in: permitsim replay story.toml {flag} {example}");
        files::check_place(path, files::Output::Other).with_context(|| cannot_write(flag, path))?;
    }
    let is_one_file = args.html.as_ref().zip(args.history.as_ref()).is_some_and(|(a, b)| files::is_same_place(a, b));
    ensure!(!is_one_file, "--html and --history name one file; give each its own");
    ensure!(
        args.history.is_none() || scenarios.len() == 1,
        "a history is that of one run, but there are {} scenarios; name one",
        scenarios.len()
    );
    let changes = [&args.insert[..], &args.replace, &args.remove].concat();
    if !changes.is_empty() {
        ensure!(scenarios.len() == 1, "a line belongs to one scenario, but there are {}; name one", scenarios.len());
        scenarios[0] = scenarios[0].with_changes(&changes)?;
    }
    let (evaluator, target) = (evaluator::evaluator(), args.target.find()?);
    if let Some(dir) = &args.keep_homes {
        std::fs::create_dir(dir).with_context(|| format!("--keep-homes needs a new folder: {}", dir.display()))?;
    }
    let progress = ProgressBar::new(scenarios.len() as u64).with_finish(ProgressFinish::AndClear);
    let jobs = if target.is_some() { parallel::three_jobs_to_two_cores() } else { NonZeroUsize::MIN };
    let outcomes = parallel::map(&scenarios, jobs, |scenario| {
        let replay = Replay::new(scenario).semantics(args.semantics.over(scenario.semantics()));
        let own = |target: &Target| match &args.keep_homes {
            Some(dir) => target.keeping_home_in(dir.join(scenario.name())),
            None => target.clone(),
        };
        let replay = target.iter().map(own).fold(replay, Replay::target);
        let outcome = replay.seed(args.seed).seeds(args.seeds).evaluator(evaluator.clone()).run();
        progress.inc(1);
        outcome
    });
    drop(progress);

    if let Some(page) = &args.html {
        files::write(page, ReplayPage::of(&outcomes).render()?.as_bytes(), Readers::Anybody)
            .with_context(|| cannot_write("--html", page))?;
    }
    if let (Some(path), [only]) = (&args.history, &outcomes[..]) {
        let history = only.history().context("the run has no history")?;
        files::write(path, &history, Readers::Anybody).with_context(|| cannot_write("--history", path))?;
    }
    let ok = all_held(&outcomes);
    if args.json {
        output::json(&ReplayDocument::of(&outcomes))?;
    } else {
        let mut out = output::stdout();
        match &outcomes[..] {
            [only] if !args.paths[0].is_dir() => write!(out, "{}", only.timeline())?,
            all => list(&mut out, all)?,
        }
        out.flush()?;
    }
    Ok(if ok { Status::Held } else { Status::Failed })
}

fn list(out: &mut impl Write, outcomes: &[Outcome]) -> io::Result<()> {
    let width = outcomes.iter().map(|outcome| outcome.name.chars().count()).max().unwrap_or(0).min(64);
    for outcome in outcomes {
        let (colour, verdict) = match (outcome.ok(), outcome.skipped()) {
            (true, _) => (AnsiColor::Green, "ok"),
            (false, Some(_)) => (AnsiColor::Yellow, "skip"),
            (false, None) => (AnsiColor::Red, "FAILED"),
        };
        let (style, name, summary) = (colour.on_default(), Text(&outcome.name), Text(outcome.summary()));
        writeln!(out, "{style}{verdict:6}{style:#}  {name:width$}  {:016x}  {summary}", outcome.trace_hash)?;
    }
    let (skipped, failed): (Vec<_>, Vec<_>) =
        outcomes.iter().filter(|it| !it.ok()).partition(|it| it.skipped().is_some());
    write!(out, "\n{} passed, {} failed", outcomes.len() - skipped.len() - failed.len(), failed.len())?;
    match outcomes.iter().find_map(|outcome| outcome.live.as_ref()) {
        Some(live) => writeln!(out, ", {} skipped; live on {}", skipped.len(), Text(&live.target))?,
        None => writeln!(out)?,
    }
    let worth_a_look = outcomes.iter().filter(|outcome| !outcome.violations.is_empty()).chain(outcomes).take(1);
    let shown = if failed.is_empty() { worth_a_look.collect() } else { failed };
    shown.iter().try_for_each(|outcome| writeln!(out, "see a timeline with: {}", Text(&outcome.repeat)))
}

//! `permitsim explore`: searches for violations, and writes what it finds as scenarios.

use std::io::Write;
use std::num::{NonZeroU64, NonZeroUsize};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use super::live::TargetArgs;
use super::searching::{self, duration, own_policy, print_only_the_first_panic};
use super::semantics::SemanticsArgs;
use super::sources::SetupArgs;
use super::{Status, output};
use crate::policy::evaluator;
use crate::scenario::{Net, Scenario};
use crate::search::{Bounds, Explore, Reduction, SeedRange, Shard};

const DEFAULT_SEEDS: u64 = 10_000;
const DEFAULT_LIVE_SEEDS: u64 = 200;
/// More than any `--time` gets through, and exact as a JSON number.
const ENDLESS_SEEDS: u64 = 1_000_000_000_000;
const MOST_JOBS: usize = 1024;

/// Search for violations, and shrink each to a short scenario
#[derive(clap::Args)]
#[command(after_help = "Examples:
  permitsim explore                                     10,000 generated workloads
  permitsim explore --set commit=live-first             what does that switch break?
  permitsim explore --net turmoil                       the same workloads, through the real proxy
  permitsim explore --time 10m --shard 2/8 --json       one machine's part of a nightly search
  permitsim explore --target codex --time 5m            generated stories on the Codex that is installed
  permitsim explore -r team.rules                       stories that start from your rules, and are about them
  permitsim explore --codex --target codex              the same for your whole setup, on the real program
  permitsim explore --exhaustive builtin:allow_amendment_with_waiters")]
pub(super) struct Args {
    /// How many seeds to run [default: 10000, 200 with --target, or with --time as many as fit]
    #[arg(long, value_name = "N")]
    seeds: Option<NonZeroU64>,

    /// The first seed
    #[arg(long, value_name = "N", default_value_t = 0)]
    first_seed: u64,

    /// Run only the Kth of N equal parts of the seeds, K from 1
    #[arg(long, value_name = "K/N", value_parser = shard)]
    shard: Option<(u64, u64)>,

    /// How requests reach the engine: direct, or turmoil for the real proxy with clients and origins [default: direct]
    #[arg(long, value_name = "TIER", value_parser = net, conflicts_with_all = ["exhaustive", "target"])]
    net: Option<Net>,

    /// Visit every schedule, fault, cancellation and crash of this scenario, within the bounds
    #[arg(long, value_name = "FILE", conflicts_with_all = ["seeds", "first_seed", "shard", "target", "rules", "home", "codex"])]
    exhaustive: Option<PathBuf>,

    /// The most faults in one run; a cancel or crash counts as one [default: 1]
    #[arg(long, value_name = "N", requires = "exhaustive", conflicts_with_all = ["seeds", "first_seed", "shard"])]
    faults: Option<u32>,

    /// The most preemptions in one run [default: 2]
    #[arg(long, value_name = "N", requires = "exhaustive", conflicts_with_all = ["seeds", "first_seed", "shard"])]
    preemptions: Option<u32>,

    /// Make every run within the bounds, even one that an equivalent run covers
    #[arg(long, requires = "exhaustive", conflicts_with_all = ["seeds", "first_seed", "shard"])]
    full: bool,

    /// Stop after this long, such as 30s or 2h
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    time: Option<Duration>,

    /// How many threads [default: one for each core, and half as many again with --target]
    #[arg(long, value_name = "N", value_parser = jobs)]
    jobs: Option<NonZeroUsize>,

    /// Where scenarios and result.json go [default: permitsim-out, and only if something is found]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// With --target, write the first 1,000 stories that ran to their end and as our model does, as scenarios in this new folder
    #[arg(long, value_name = "DIR", requires = "target")]
    keep_stories: Option<PathBuf>,

    #[command(flatten)]
    setup: SetupArgs,

    #[command(flatten)]
    semantics: SemanticsArgs,

    #[command(flatten)]
    target: TargetArgs,

    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

fn shard(text: &str) -> anyhow::Result<(u64, u64)> {
    let numbers = text.split_once('/').and_then(|(k, n)| Some((k.parse().ok()?, n.parse().ok()?)));
    numbers.filter(|(k, n)| (1..=*n).contains(k)).context("write it as K/N with K from 1 to N, such as 2/8")
}

fn net(text: &str) -> anyhow::Result<Net> {
    [Net::Direct, Net::Turmoil].into_iter().find(|net| net.to_string() == text).context("write direct or turmoil")
}

fn jobs(text: &str) -> anyhow::Result<NonZeroUsize> {
    let jobs = text.parse::<NonZeroUsize>().ok().filter(|jobs| jobs.get() <= MOST_JOBS);
    jobs.with_context(|| format!("write a number from 1 to {MOST_JOBS}"))
}

pub(super) fn run(args: &Args) -> anyhow::Result<Status> {
    let (mut explore, planned) = match &args.exhaustive {
        Some(path) => (exhaustive(path, args)?, None),
        None => {
            let seeds = seeds(args)?;
            let planned = Some(seeds.end - seeds.start).filter(|_| args.time.is_none());
            let (target, semantics) = (args.target.find()?, args.semantics.over(args.setup.codex.semantics()));
            let explore = match &target {
                Some(target) => Explore::live(target, seeds),
                None => Explore::seeds(seeds).semantics(semantics),
            };
            (explore.policy(own_policy(&args.setup, semantics, target.as_ref())?), planned)
        }
    };
    explore = args.net.into_iter().fold(explore, Explore::net);
    if let Some(jobs) = args.jobs {
        crate::helpers::parallel::try_threads(jobs.get())
            .with_context(|| format!("this process cannot have {jobs} threads; lower --jobs"))?;
    }
    explore = args.jobs.into_iter().fold(explore, Explore::jobs);
    explore = args.time.into_iter().fold(explore, Explore::time);
    explore = explore.evaluator(evaluator::evaluator()).interrupt(searching::stop_flag()?);
    let cannot_write = |dir: &Path| format!("cannot write to {}; give --out another directory", dir.display());
    if let Some(dir) = &args.out {
        output::prepare_folder(dir, &["result.json"]).with_context(|| cannot_write(dir))?;
    }

    if let Some(dir) = &args.keep_stories {
        std::fs::create_dir(dir).with_context(|| format!("--keep-stories needs a new folder: {}", dir.display()))?;
    }

    let progress = planned.map_or_else(ProgressBar::no_length, ProgressBar::new);
    let template =
        if planned.is_some() { "{wide_bar} {pos}/{len} runs, {eta} left" } else { "{pos} runs in {elapsed}" };
    progress.set_style(ProgressStyle::with_template(template)?);
    print_only_the_first_panic();
    let mut result = explore.run_with_progress(|runs| progress.set_position(runs));
    progress.finish_and_clear();
    if let (Some(dir), Some(live)) = (&args.keep_stories, &result.live) {
        let write = |(seed, text)| std::fs::write(dir.join(format!("seed-{seed}.toml")), text);
        live.stories.iter().try_for_each(write).with_context(|| format!("cannot write to {}", dir.display()))?;
    }
    let whole = Some(SeedRange { first: args.first_seed, last: args.first_seed + (seed_count(args) - 1) });
    result.open_ended = args.time.is_some() && args.seeds.is_none() && args.exhaustive.is_none();
    result.shard = args.shard.map(|(number, of)| Shard { number, of, whole });

    let dir = args.out.as_deref().or((!result.ok()).then_some(Path::new("permitsim-out")));
    // The result is printed even if it cannot be saved: its JSON holds the scenarios too.
    let saved = dir.map_or(Ok(()), |dir| result.save(dir).with_context(|| cannot_write(dir)));
    if args.json {
        output::json(&result)?;
    } else {
        let mut out = output::stdout();
        write!(out, "{}", result.summary())?;
        out.flush()?;
    }
    saved.map(|()| if result.ok() { Status::Held } else { Status::Failed })
}

fn seed_count(args: &Args) -> u64 {
    let usual = if args.target.is_given() { DEFAULT_LIVE_SEEDS } else { DEFAULT_SEEDS };
    args.seeds.map_or(if args.time.is_some() { ENDLESS_SEEDS } else { usual }, NonZeroU64::get)
}

fn seeds(args: &Args) -> anyhow::Result<Range<u64>> {
    let count = seed_count(args);
    ensure!(args.first_seed.checked_add(count).is_some(), "the last seed would be past 2^64; lower --first-seed");
    let (k, n) = args.shard.unwrap_or((1, 1));
    ensure!(n <= count, "some of {n} shards would have no seeds; give --seeds at least {n}");
    let boundary = |part: u64| args.first_seed + (u128::from(count) * u128::from(part) / u128::from(n)) as u64;
    Ok(boundary(k - 1)..boundary(k))
}

fn exhaustive(path: &Path, args: &Args) -> anyhow::Result<Explore> {
    let [scenario] = &Scenario::read_all(path)?[..] else {
        bail!("{}: --exhaustive takes one scenario; name a file, or builtin:NAME", path.display());
    };
    let mut bounds = Bounds::default();
    bounds.faults = args.faults.unwrap_or(bounds.faults);
    bounds.preemptions = args.preemptions.unwrap_or(bounds.preemptions);
    let reduction = if args.full { Reduction::None } else { Reduction::default() };
    Ok(Explore::exhaustive(scenario, bounds).reduction(reduction).semantics(args.semantics.over(scenario.semantics())))
}

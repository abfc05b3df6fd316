//! What the subcommands that search share: `explore` and `audit`.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Once};
use std::time::Duration;

use anyhow::{Context, ensure};
use permitsim_engine::semantics::Semantics;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::output;
use super::sources::SetupArgs;
use crate::live::{self, Target};
use crate::policy::setup::{Overrides, Reach};
use crate::policy::sources::NO_RULE_FILE;
use crate::record;
use crate::search::OwnPolicy;

/// What `-r`, `--home` and `--codex` name, if any was given. What it leaves out is said on standard error.
pub(super) fn own_policy(
    args: &SetupArgs,
    semantics: Semantics,
    target: Option<&Target>,
) -> anyhow::Result<Option<Arc<OwnPolicy>>> {
    let flags = args.as_typed();
    if flags.is_empty() {
        return Ok(None);
    }
    let setup = args.read(Overrides::default())?;
    setup.caveats().into_iter().for_each(output::warn);
    ensure!(setup.is_of_codex() || !setup.rule_files.is_empty(), NO_RULE_FILE);
    let rules = setup.rules(target.map_or(semantics, Target::semantics))?;
    rules.warnings.into_iter().for_each(output::warn);
    let mut script = record::setup::as_scenario(&setup)?;
    if target.is_some() {
        live::fit_turn(&mut script.turn).into_iter().for_each(output::warn);
    }
    let reach = &setup.network.reach;
    if reach.value != Reach::Proxied {
        output::warn(format_args!("the stories are about commands, since no proxy runs: {reach}"));
    }
    Ok(Some(Arc::new(OwnPolicy::new(script, rules.policy, reach.value == Reach::Proxied, flags))))
}

/// Reads `--time`.
pub(super) fn duration(text: &str) -> anyhow::Result<Duration> {
    humantime::parse_duration(text)
        .ok()
        .filter(|time| !time.is_zero())
        .context("write a length of time, such as 30s or 2h")
}

/// The first Ctrl-C or SIGTERM stops the work and lets it report. A second ends the process.
pub(super) fn stop_flag() -> anyhow::Result<Arc<AtomicBool>> {
    let flag = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        // In this order, so that the first signal finds the flag still down.
        signal_hook::flag::register_conditional_shutdown(signal, 128 + signal, flag.clone())?;
        signal_hook::flag::register(signal, flag.clone())?;
    }
    Ok(flag)
}

/// A bug that panics does so in thousands of runs, and again while it is shrunk.
pub(super) fn print_only_the_first_panic() {
    static FIRST: Once = Once::new();
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| FIRST.call_once(|| print(panic))));
}

//! What the subcommands that search share: `explore` and `audit`.

use std::sync::Once;
use std::time::Duration;

use anyhow::Context;

/// Reads `--time`.
pub(super) fn duration(text: &str) -> anyhow::Result<Duration> {
    humantime::parse_duration(text)
        .ok()
        .filter(|time| !time.is_zero())
        .context("write a length of time, such as 30s or 2h")
}

/// A bug that panics does so in thousands of runs, and again while it is shrunk.
pub(super) fn print_only_the_first_panic() {
    static FIRST: Once = Once::new();
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| FIRST.call_once(|| print(panic))));
}

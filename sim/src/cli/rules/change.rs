//! What `revoke` and `repair` share: `--dry-run`, and showing what goes.

use std::io::Write;

use serde::Serialize;

use super::CommonArgs;
use crate::cli::{Status, output};
use crate::helpers::Text;
use crate::policy::rules::change::{Plan, RemovedText};

#[derive(clap::Args)]
pub(super) struct ChangeArgs {
    #[command(flatten)]
    pub(super) common: CommonArgs,

    /// Show the changes, and make none
    #[arg(long)]
    pub(super) dry_run: bool,
}

#[derive(Serialize)]
struct ChangesJson<'a> {
    changes: Vec<&'a RemovedText>,
    written: bool,
    notes: &'a [String],
}

/// Shows the changes and, unless this is a dry run, commits them.
pub(super) fn apply(args: &ChangeArgs, plan: &Plan) -> anyhow::Result<Status> {
    let mut out = output::stdout();
    if !args.common.json {
        for RemovedText { place, reason, removed } in plan.removed() {
            writeln!(out, "{}: {reason}", Text(place))?;
            for line in removed.lines() {
                writeln!(out, "  - {}", Text(line.replace('\u{feff}', r"\u{feff}")))?;
            }
        }
        out.flush()?;
    }
    let written = !args.dry_run && !plan.is_empty();
    if written {
        plan.commit()?;
    }
    if args.common.json {
        output::json(&ChangesJson { changes: plan.removed().collect(), written, notes: &plan.notes })?;
        return Ok(Status::Held);
    }
    for note in &plan.notes {
        writeln!(out, "note: {}", Text(note))?;
    }
    let ending = match (written, plan.is_empty()) {
        (true, _) => "Saved. Sessions that are running keep the rules that they started with.",
        (false, true) => "Nothing to change.",
        (false, false) => "Nothing was written: this is a dry run.",
    };
    writeln!(out, "{ending}")?;
    out.flush()?;
    Ok(Status::Held)
}

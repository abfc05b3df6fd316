//! `rules lint`: prints the findings, and exits 1 for an error.

use std::io::Write;

use super::ReadArgs;
use crate::cli::{Status, output};
use crate::helpers::Text;
use crate::policy::rules::lint::{self, Finding};
use crate::policy::setup::Overrides;

#[derive(clap::Args)]
pub(super) struct LintArgs {
    #[command(flatten)]
    common: ReadArgs,

    /// Exit 1 for warnings too
    #[arg(long)]
    deny_warnings: bool,
}

pub(super) fn run(args: &LintArgs) -> anyhow::Result<Status> {
    let report = lint::lint(args.common.setup.read(Overrides::default()), args.common.semantics())?;
    let errors = report.errors;
    if args.common.json {
        output::json(&report)?;
    } else {
        let mut out = output::stdout();
        for Finding { place, column, severity, kind, message, .. } in &report.findings {
            let column = column.map(|column| format!(":{column}")).unwrap_or_default();
            writeln!(out, "{}{column}: {severity}[{kind}]: {}", Text(place), Text(message))?;
        }
        report.notes.iter().try_for_each(|note| writeln!(out, "note: {}", Text(note)))?;
        writeln!(out, "files: {}, errors: {errors}, warnings: {}", report.files, report.warnings)?;
        out.flush()?;
    }
    Ok(if errors > 0 || args.deny_warnings && report.warnings > 0 { Status::Failed } else { Status::Held })
}

//! `rules repair`: exits 1 if a file is beyond repair.

use super::change::{self, ChangeArgs};
use crate::cli::{Status, output};
use crate::policy::rules::repair;

pub(super) fn run(args: &ChangeArgs) -> anyhow::Result<Status> {
    let (plan, beyond_repair) = repair::plan(&args.common.paths()?)?;
    let status = change::apply(args, &plan)?;
    for error in &beyond_repair {
        // The last clause of the message may advise the very command that has just given up.
        let message = error.to_string();
        let advice = message.rsplit_once("; ").filter(|(_, clause)| clause.ends_with("`permitsim rules repair`"));
        let cause = anyhow::anyhow!("{}", advice.map_or(&*message, |(cause, _)| cause));
        output::error(&cause.context("repair leaves this file as it is, to be edited by hand"));
    }
    Ok(if beyond_repair.is_empty() { status } else { Status::Failed })
}

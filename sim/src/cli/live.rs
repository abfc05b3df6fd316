//! `--target`, for the subcommands that can run on a real program.

use std::path::PathBuf;

use crate::live::Target;

#[derive(clap::Args)]
pub(super) struct TargetArgs {
    /// Run on a real program: `codex` from PATH, a Codex executable or its npm launcher, or `self` for our own engine with
    /// its real files. No command of a scenario is executed. Linux only
    #[arg(long, value_name = "PATH", conflicts_with_all = ["semantics", "set"])]
    target: Option<PathBuf>,
}

impl TargetArgs {
    pub(super) fn find(&self) -> anyhow::Result<Option<Target>> {
        self.target.as_deref().map(Target::find).transpose()
    }

    pub(super) fn is_given(&self) -> bool {
        self.target.is_some()
    }
}

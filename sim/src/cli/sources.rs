//! `-r` and `--home`: which rule files a subcommand reads.

use std::path::PathBuf;

use crate::policy::sources;

#[derive(clap::Args)]
pub(super) struct SourceArgs {
    /// A rule file. Repeat the flag for several; they load after those of --home
    #[arg(short, long = "rules", value_name = "FILE")]
    rules: Vec<PathBuf>,

    /// A folder that holds rules/*.rules [default, without -r: $XDG_DATA_HOME/permitsim or ~/.local/share/permitsim]
    #[arg(long, value_name = "DIR")]
    home: Option<PathBuf>,
}

impl SourceArgs {
    /// The rule files, in load order.
    pub(super) fn paths(&self) -> anyhow::Result<Vec<PathBuf>> {
        sources::paths(self.home.as_deref(), &self.rules)
    }
}

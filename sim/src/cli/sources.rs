//! `-r`, `--home` and `--codex`: which rules and settings a subcommand reads.

use std::path::{Path, PathBuf};

use permitsim_engine::semantics::Semantics;

use crate::helpers::shell;
use crate::policy::setup::{CodexPlaces, Overrides, Setup};
use crate::policy::sources;

#[derive(clap::Args)]
pub(super) struct SourceArgs {
    /// A rule file. Repeat the flag for several; they load after those of --home
    #[arg(short, long = "rules", value_name = "FILE")]
    rules: Vec<PathBuf>,

    /// A folder that holds rules/*.rules. Where rules are needed and no flag names any, it is $XDG_DATA_HOME/permitsim or
    /// ~/.local/share/permitsim
    #[arg(long, value_name = "DIR")]
    home: Option<PathBuf>,
}

impl SourceArgs {
    /// The rule files, in load order.
    pub(super) fn paths(&self) -> anyhow::Result<Vec<PathBuf>> {
        sources::paths(self.home.as_deref(), &self.rules)
    }
}

#[derive(clap::Args)]
pub(super) struct CodexArgs {
    /// Read the whole setup of your Codex, and answer under codex semantics: config.toml, requirements.toml and the rules of
    /// the system, of $CODEX_HOME (or --home) and of a trusted project
    #[arg(long)]
    codex: bool,

    /// With --codex, the machine's folder [default: /etc/codex]
    #[arg(long, value_name = "DIR", requires = "codex")]
    system_dir: Option<PathBuf>,

    /// With --codex, where Codex is started [default: here]
    #[arg(long, value_name = "DIR", requires = "codex")]
    cwd: Option<PathBuf>,

    /// With --codex, also read NAME.config.toml in its home, as `codex -p NAME` does
    #[arg(long, value_name = "NAME", requires = "codex")]
    profile: Option<String>,
}

impl CodexArgs {
    /// Unless `--semantics` names others.
    pub(super) fn semantics(&self) -> Semantics {
        if self.codex { Semantics::CODEX } else { Semantics::STRICT }
    }

    /// `None` without `--codex`.
    pub(super) fn read(&self, home: Option<&Path>, flags: Overrides<'_>) -> Option<anyhow::Result<Setup>> {
        let (system, cwd, profile) = (self.system_dir.as_deref(), self.cwd.as_deref(), self.profile.as_deref());
        self.codex.then(|| Setup::of_codex(&CodexPlaces { home, system, cwd, profile }, flags))
    }
}

#[derive(clap::Args)]
pub(super) struct SetupArgs {
    #[command(flatten)]
    sources: SourceArgs,

    #[command(flatten)]
    pub(super) codex: CodexArgs,
}

impl SetupArgs {
    pub(super) fn read(&self, flags: Overrides<'_>) -> anyhow::Result<Setup> {
        let (home, flags) = (self.sources.home.as_deref(), Overrides { rule_files: &self.sources.rules, ..flags });
        self.codex.read(home, flags).unwrap_or_else(|| Setup::of_files(home, flags))
    }

    /// As they would be typed again, each with a space before it. Empty if none was given.
    pub(super) fn as_typed(&self) -> String {
        let (SourceArgs { rules, home }, CodexArgs { codex, system_dir, cwd, profile }) = (&self.sources, &self.codex);
        let profile = profile.as_ref().map(PathBuf::from);
        let single = [("home", home), ("system-dir", system_dir), ("cwd", cwd), ("profile", &profile)];
        let single = single.into_iter().filter_map(|(flag, value)| Some((flag, value.as_ref()?)));
        let valued = single.chain(rules.iter().map(|path| ("rules", path)));
        let valued = valued.map(|(flag, path)| format!(" --{flag}={}", shell::quote(&path.to_string_lossy())));
        codex.then(|| " --codex".to_owned()).into_iter().chain(valued).collect()
    }
}

//! `-r` and `--home`: which rule files a subcommand reads, and reading them.

use std::path::{Path, PathBuf};
use std::{env, io, str};

use anyhow::{Context, ensure};
use permitsim_engine::ports::real::System;
use permitsim_engine::rules::{Directories, MAX_FILE_BYTES, Policy, RuleError, RuleFile, RuleSources};

use super::evaluator;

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
        let home = match &self.home {
            Some(home) => {
                ensure!(home.is_dir(), "{}: no such directory; --home names the one that holds rules/", home.display());
                home.clone()
            }
            None if self.rules.is_empty() => default_home()?,
            None => return Ok(self.rules.clone()),
        };
        let mut paths = on_system(async |system| RuleSources::new(home).files(&system).await)??;
        paths.extend_from_slice(&self.rules);
        Ok(paths)
    }

    /// The rules of all the files.
    pub(super) fn policy(&self) -> anyhow::Result<Policy> {
        load(&self.paths()?)
    }
}

/// Our own data directory. It is never Codex's, whose appends do not expect the file to be replaced.
pub(super) fn default_home() -> anyhow::Result<PathBuf> {
    let data = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|data| data.is_absolute());
    let data = data.or_else(|| Some(env::home_dir()?.join(".local/share")));
    Ok(data.context("there is no home directory: pass --home DIR")?.join("permitsim"))
}

/// This process's working and home directories.
pub(super) struct Here {
    working: PathBuf,
    home: Option<PathBuf>,
}

impl Here {
    pub(super) fn new() -> anyhow::Result<Self> {
        Ok(Self { working: env::current_dir().context("cannot find the working directory")?, home: env::home_dir() })
    }

    pub(super) fn directories(&self) -> Directories<'_> {
        Directories { working: &self.working, home: self.home.as_deref() }
    }
}

pub(super) fn load(paths: &[PathBuf]) -> anyhow::Result<Policy> {
    Ok(Policy::new_in(files(paths)?, Here::new()?.directories())?)
}

pub(super) fn files(paths: &[PathBuf]) -> Result<Vec<RuleFile>, RuleError> {
    paths.iter().map(|path| evaluate(path, &read(path)?)).collect()
}

/// Runs engine code that needs the real machine's ports.
pub(super) fn on_system<T>(work: impl AsyncFnOnce(System) -> T) -> io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    Ok(runtime.block_on(async { work(System::current()).await }))
}

/// Reads a file that the user named. Unlike a session's files it may be a pipe, as in `-r <(generate)`.
pub(super) fn read(path: &Path) -> Result<Vec<u8>, RuleError> {
    crate::helpers::files::read(path, MAX_FILE_BYTES).map_err(|cause| match cause.kind() {
        io::ErrorKind::FileTooLarge => RuleError::new(path, format_args!("{cause}: split it")),
        _ => RuleError::new(path, format_args!("cannot read it: {cause}")),
    })
}

pub(super) fn evaluate(path: &Path, bytes: &[u8]) -> Result<RuleFile, RuleError> {
    let text = str::from_utf8(bytes).map_err(|cause| {
        let line = 1 + bytes[..cause.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
        let cure = "save it as UTF-8; if a write was cut short, run `permitsim rules repair`";
        RuleError::new(path, format_args!("line {line} is not valid UTF-8: {cure}"))
    })?;
    evaluator::evaluate(path, text)
}

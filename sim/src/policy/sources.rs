//! Finding rule files on the real disk, and loading them.

use std::path::{Path, PathBuf};
use std::{env, fs, io, str};

use anyhow::{Context, ensure};
use permitsim_engine::ports::real::System;
use permitsim_engine::rules::{Directories, MAX_FILE_BYTES, Policy, RuleError, RuleFile, RuleSources};

use super::evaluator;

pub(crate) const NO_RULE_FILE: &str = "found no rule file: pass -r FILE, or --home DIR for DIR/rules/*.rules";

/// The rule files of `home` and then those that are `named`, in load order. With neither, those of our own home.
pub(crate) fn paths(home: Option<&Path>, named: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let home = match home {
        Some(home) => {
            // Loading names a link that leads nowhere.
            let is_broken_link = |path: &Path| path.is_symlink() && !path.exists();
            ensure!(
                home.is_dir() || home.ancestors().any(is_broken_link),
                "{}: no such directory; --home names the one that holds rules/",
                home.display()
            );
            home.to_owned()
        }
        None if named.is_empty() => default_home()?,
        None => return Ok(named.to_vec()),
    };
    let mut paths = on_system(async |system| RuleSources::new(home).files(&system).await)??;
    paths.extend_from_slice(named);
    Ok(paths)
}

/// The `*.rules` files and symlinks directly in `dir`, sorted. A folder that is not there has none.
pub(crate) fn in_folder(dir: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let listed = match fs::read_dir(dir).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        listed => listed,
    };
    let mut paths = listed.with_context(|| format!("{}: cannot list the rule files in it", dir.display()))?;
    paths.retain(|path| path.extension().is_some_and(|end| end == "rules") && (path.is_symlink() || path.is_file()));
    // Emacs marks a file that is being edited with a link that leads nowhere.
    paths.retain(|path| {
        path.exists() || !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".#"))
    });
    paths.sort();
    Ok(paths)
}

/// Where Codex would look for its own home folder.
pub(crate) fn codex_home() -> Option<PathBuf> {
    let named = env::var_os("CODEX_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
    named.or_else(|| Some(env::home_dir()?.join(".codex")))
}

/// Our own data directory. It is never Codex's, whose appends do not expect the file to be replaced.
pub(crate) fn default_home() -> anyhow::Result<PathBuf> {
    let data = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|data| data.is_absolute());
    let data = data.or_else(|| Some(env::home_dir()?.join(".local/share")));
    Ok(data.context("there is no home directory: pass --home DIR")?.join("permitsim"))
}

/// This process's working and home directories.
pub(crate) struct ProcessDirectories {
    working: PathBuf,
    home: Option<PathBuf>,
}

impl ProcessDirectories {
    pub(crate) fn new() -> anyhow::Result<Self> {
        Ok(Self::at(env::current_dir().context("cannot find the working directory")?))
    }

    /// As if it ran in `working`.
    pub(super) fn at(working: PathBuf) -> Self {
        Self { working, home: env::home_dir() }
    }

    pub(crate) fn directories(&self) -> Directories<'_> {
        Directories { working: &self.working, home: self.home.as_deref() }
    }
}

pub(crate) fn load(paths: &[PathBuf]) -> anyhow::Result<Policy> {
    Ok(Policy::new_in(files(paths)?, ProcessDirectories::new()?.directories())?)
}

fn files(paths: &[PathBuf]) -> Result<Vec<RuleFile>, RuleError> {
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

pub(super) fn text(path: &Path) -> Result<String, RuleError> {
    decode(path, &read(path)?).map(str::to_owned)
}

fn decode<'a>(path: &Path, bytes: &'a [u8]) -> Result<&'a str, RuleError> {
    str::from_utf8(bytes).map_err(|cause| {
        let line = 1 + bytes[..cause.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
        let cure = "save it as UTF-8; if a write was cut short, run `permitsim rules repair`";
        RuleError::new(path, format_args!("line {line} is not valid UTF-8: {cure}"))
    })
}

pub(super) fn evaluate(path: &Path, bytes: &[u8]) -> Result<RuleFile, RuleError> {
    let text = decode(path, bytes)?;
    evaluator::evaluate(path, text).map_err(|error| if is_toml(path, text) { not_rules(path) } else { error })
}

/// The same, but also refuses configuration that happens to be valid Starlark, as TOML with no tables is.
pub(super) fn rule_file(path: &Path, bytes: &[u8]) -> Result<RuleFile, RuleError> {
    let file = evaluate(path, bytes)?;
    if has_toml_name(path) && makes_no_rule(&file) { Err(not_rules(path)) } else { Ok(file) }
}

pub(super) fn makes_no_rule(file: &RuleFile) -> bool {
    file.prefix_rules().is_empty() && file.network_rules().is_empty() && file.host_executables().is_empty()
}

fn has_toml_name(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "toml")
}

/// Under another name, it takes one of Codex's own tables to tell.
fn is_toml(path: &Path, text: &str) -> bool {
    const TABLES: [&str; 6] = ["rules", "projects", "features", "permissions", "experimental_network", "mcp_servers"];
    let has_a_table = |table: toml::Table| TABLES.iter().any(|key| table.get(*key).is_some_and(toml::Value::is_table));
    has_toml_name(path) || text.len() < 1 << 20 && text.parse().is_ok_and(has_a_table)
}

fn not_rules(path: &Path) -> RuleError {
    let message = "this is TOML, and not a rule file. To read Codex's configuration pass --codex, with --home DIR for a \
                   config.toml or --system-dir DIR for a requirements.toml";
    RuleError::new(path, message)
}

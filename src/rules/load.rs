//! Finding and reading the rule files of a session.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use super::{MAX_FILE_BYTES, ManagedRules, Policy, RuleError};
use crate::ports::{FileKind, Fs, Presence, RuleEvaluator};
use crate::semantics::BrokenRules;

/// Where a session's rules come from. Each folder's rule files are `rules/*.rules`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RuleSources {
    /// The machine's folder, which loads first.
    pub system: Option<PathBuf>,
    /// The user's folder. New rules go to its `rules/default.rules`.
    pub home: PathBuf,
    /// The folders of trusted projects, which load last. Leave out those that are not trusted.
    pub projects: Vec<PathBuf>,
    /// Skips the user's and the projects' files.
    pub ignore_user_and_projects: bool,
    /// An administrator's restrictions, laid over all the files.
    pub managed: ManagedRules,
}

/// Why rules did not load.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// A `rules` directory cannot be listed.
    #[error("failed to read rules files from {}: {}", .0.display(), .1)]
    List(PathBuf, io::Error),
    /// A file cannot be read, is too large, or is not UTF-8.
    #[error("failed to read rules file {}: {}", .0.display(), .1)]
    Read(PathBuf, io::Error),
    /// A file has a mistake in it.
    #[error("failed to parse rules file {0}")]
    Parse(RuleError),
    /// A `rules` directory, or a folder above it, is a symlink that leads nowhere.
    #[error(
        "failed to read rules files from {}: {error}; {} is a symlink that leads nowhere, so restore its target or remove it",
        dir.display(),
        link.display()
    )]
    #[non_exhaustive]
    BrokenLink {
        /// The directory.
        dir: PathBuf,
        /// The first such link on the way to it.
        link: PathBuf,
        /// What listing the directory gave.
        error: io::Error,
    },
}

impl RuleSources {
    /// The user's folder alone.
    pub fn new(home: impl Into<PathBuf>) -> Self {
        Self {
            system: None,
            home: home.into(),
            projects: Vec::new(),
            ignore_user_and_projects: false,
            managed: ManagedRules::default(),
        }
    }

    /// The file that new rules are saved to.
    pub fn default_file(&self) -> PathBuf {
        self.home.join("rules/default.rules")
    }

    /// The rule files, in load order. Symlinks are followed, where Codex skips them; one that leads nowhere is an
    /// error, since the restrictions behind it would be missing. That goes for a file and for every folder above it. A
    /// folder that is simply absent has no files.
    pub async fn files(&self, fs: &dyn Fs) -> Result<Vec<PathBuf>, LoadError> {
        self.files_under(BrokenRules::Refuse, fs).await
    }

    async fn files_under(&self, broken: BrokenRules, fs: &dyn Fs) -> Result<Vec<PathBuf>, LoadError> {
        let own = std::iter::once(&self.home).chain(&self.projects).filter(|_| !self.ignore_user_and_projects);
        let dirs: Vec<_> = self.system.iter().chain(own).map(|layer| layer.join("rules")).collect();
        let mut files = Vec::new();
        for dir in dirs {
            let mut names = list(&dir, broken, fs).await?;
            names.retain(|name| Path::new(name).extension().is_some_and(|extension| extension == "rules"));
            names.sort();
            for name in names {
                let path = dir.join(&name);
                match fs.metadata(&path).await {
                    Ok(metadata) if metadata.kind == FileKind::Regular => files.push(path),
                    Ok(_) => {}
                    // Emacs marks a file that is being edited with a link of this name, which leads nowhere.
                    Err(error)
                        if error.kind() == io::ErrorKind::NotFound && name.as_encoded_bytes().starts_with(b".#") => {}
                    Err(error) => return Err(LoadError::Read(path, error)),
                }
            }
        }
        Ok(files)
    }

    /// The rules of all the files, with the managed rules over them.
    pub async fn load(&self, fs: &dyn Fs, evaluator: &dyn RuleEvaluator) -> Result<Policy, LoadError> {
        self.load_under(BrokenRules::Refuse, fs, evaluator).await
    }

    pub(super) async fn load_under(
        &self,
        broken: BrokenRules,
        fs: &dyn Fs,
        evaluator: &dyn RuleEvaluator,
    ) -> Result<Policy, LoadError> {
        let mut files = Vec::new();
        for path in self.files_under(broken, fs).await? {
            let text = fs.read(&path, MAX_FILE_BYTES + 1).await.and_then(decode);
            let text = text.map_err(|error| LoadError::Read(path.clone(), error))?;
            files.push(evaluator.evaluate(&path, &text).await.map_err(LoadError::Parse)?);
        }
        Ok(Policy::new(files).map_err(LoadError::Parse)?.overlay(&self.managed.policy()))
    }
}

/// The names in a `rules` directory, or none if it is absent.
async fn list(dir: &Path, broken: BrokenRules, fs: &dyn Fs) -> Result<Vec<OsString>, LoadError> {
    let unlistable = |error| LoadError::List(dir.to_owned(), error);
    let error = match fs.list(dir).await {
        Ok(names) => return Ok(names),
        Err(error) => error,
    };
    let is_not_found = error.kind() == io::ErrorKind::NotFound;
    // Codex does not ask why.
    if is_not_found && broken == BrokenRules::DropAll {
        return Ok(Vec::new());
    }
    match fs.presence(dir).await {
        Ok(Presence::BrokenLink(link)) => Err(LoadError::BrokenLink { dir: dir.to_owned(), link, error }),
        _ if !is_not_found => Err(unlistable(error)),
        Ok(Presence::Absent) => Ok(Vec::new()),
        // It has just been made, or a link to it has just been mended.
        Ok(Presence::Present(_)) => fs.list(dir).await.map_err(unlistable),
        Err(error) => Err(unlistable(error)),
    }
}

/// For a rule file that was read with a limit of one byte more than is allowed.
pub(super) fn check_size(bytes: &[u8]) -> io::Result<()> {
    if bytes.len() > MAX_FILE_BYTES {
        let message = format!("it is larger than the limit of {} MiB; split it", MAX_FILE_BYTES >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    Ok(())
}

/// The text of such a file.
pub(super) fn decode(bytes: Vec<u8>) -> io::Result<String> {
    check_size(&bytes)?;
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = 1 + valid.iter().filter(|&&byte| byte == b'\n').count();
        let message =
            format!("stream did not contain valid UTF-8 (line {line}); repair that line, or save it as UTF-8");
        io::Error::new(io::ErrorKind::InvalidData, message)
    })
}

//! Changing a rule file on disk.
//!
//! The atomic commit leaves the file as it was or as it should be, whatever fails and whenever the power goes:
//!
//! 1. Create the directory if need be, and sync its parent. Open the file, following symlinks.
//! 2. Lock it. If the path now names another file, start again.
//! 3. Read it, edit the text, and check that the result loads.
//! 4. Write the result to a temporary file beside the real one, and sync it.
//! 5. Rename it into place, which is the *commit point*. Sync the directory.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::load::decode;
use super::{Amendment, AmendmentError, MAX_FILE_BYTES, NetworkRule, Policy, PrefixRule, RuleError, RuleFile};
use crate::ports::{self, File, FileKind, Ports};
use crate::semantics::Append;

/// How long a commit waits for the file's lock, unless it is told otherwise.
pub(crate) const LOCK_DEADLINE: Duration = Duration::from_secs(10);

/// How an attempt to change a rule file ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum CommitOutcome {
    /// Every step succeeded.
    #[strum(to_string = "committed")]
    Committed,
    /// It stopped before the commit point.
    #[strum(to_string = "failed")]
    Failed,
    /// It stopped at the commit point or after it. The change is wholly there or wholly absent.
    #[strum(to_string = "in doubt")]
    InDoubt,
}

/// Why a rule file was not changed, or may not have been.
#[derive(Debug, thiserror::Error)]
#[error("failed to update rules file {}: {cause}", path.display())]
pub struct SaveError {
    path: PathBuf,
    cause: Cause,
}

impl SaveError {
    /// Whether the change is certainly absent, or in doubt.
    pub fn outcome(&self) -> CommitOutcome {
        if matches!(self.cause, Cause::InDoubt { .. }) { CommitOutcome::InDoubt } else { CommitOutcome::Failed }
    }
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error(transparent)]
    Rule(#[from] AmendmentError),
    #[error(transparent)]
    Io(#[from] Failed),
    #[error("it would not load afterwards: {0}")]
    WouldNotLoad(#[from] RuleError),
    #[error("the file's own code would keep the new line from reading back as that rule")]
    WouldNotReadBack,
    #[error("it changed after it was read; try again")]
    Changed,
    #[error("{failed}; {change} may or may not be in the file now")]
    InDoubt { failed: Failed, change: String },
}

#[derive(Debug, thiserror::Error)]
#[error("failed to {action} {}: {error}", path.display())]
struct Failed {
    action: &'static str,
    path: PathBuf,
    error: io::Error,
}

fn failed_to<'a>(action: &'static str, path: &'a Path) -> impl FnOnce(io::Error) -> Failed + 'a {
    move |error| Failed { action, path: path.to_owned(), error }
}

/// A rule file that is to be changed.
pub struct RulesFile<'a> {
    path: &'a Path,
    ports: &'a Ports,
    lock_deadline: Duration,
}

/// The file that the path names, with its lock held.
struct Locked {
    file: Box<dyn File>,
    real_path: PathBuf,
    mode: u32,
}

impl<'a> RulesFile<'a> {
    /// The file at `path`.
    pub fn new(path: &'a Path, ports: &'a Ports) -> Self {
        Self { path, ports, lock_deadline: LOCK_DEADLINE }
    }

    pub(super) fn lock_deadline(self, lock_deadline: Duration) -> Self {
        Self { lock_deadline, ..self }
    }

    /// Replaces the content by the atomic commit, provided that it is still `expected` and that `text` loads.
    pub async fn replace(&self, expected: &[u8], text: &str) -> Result<(), SaveError> {
        let replaced = async {
            let locked = self.lock_current().await?;
            if self.read(&*locked.file).await? != expected {
                return Err(Cause::Changed);
            }
            Policy::new(vec![self.ports.evaluator.evaluate(self.path, text).await?])?;
            self.publish(&locked, text, || "the change".to_owned()).await
        };
        replaced.await.map_err(|cause| SaveError { path: self.path.to_owned(), cause })
    }

    /// Adds a rule's line, unless the file has it.
    pub(super) async fn add(&self, rule: &Amendment, append: Append) -> Result<(), SaveError> {
        let added = async {
            let line = rule.line()?;
            let dir = parent(self.path);
            match self.ports.fs.create_dir(dir).await {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                    return Err(failed_to("create policy directory", dir)(error).into());
                }
                _ => {}
            }
            match append {
                Append::Atomic => self.add_atomically(rule, &line).await,
                Append::Plain => self.add_in_place(&line).await,
            }
        };
        added.await.map_err(|cause| SaveError { path: self.path.to_owned(), cause })
    }

    async fn add_atomically(&self, rule: &Amendment, line: &str) -> Result<(), Cause> {
        // Even if the directory was there: whoever made it may not have got this far.
        let home = parent(parent(self.path));
        self.ports.fs.sync_dir(home).await.map_err(failed_to("sync directory", home))?;
        let locked = self.lock_current().await?;
        let mut text = self.read_text(&*locked.file).await?;
        // A string that is torn just behind a backslash goes on into the next line, whose words would then be code.
        if text.trim_end().ends_with('\\') {
            self.ports.evaluator.evaluate(self.path, &text).await?;
        }
        // A duplicate still takes every later step, since the line that is there may not be durable yet.
        if !has_line(&text, line) {
            text.extend([missing_newline(&text), line, "\n"]);
        }
        let text = decode(text.into_bytes()).map_err(failed_to("write to policy file", self.path))?;
        if !holds(&self.ports.evaluator.evaluate(self.path, &text).await?, rule) {
            return Err(Cause::WouldNotReadBack);
        }
        self.publish(&locked, &text, || format!("the rule `{line}`")).await
    }

    /// As Codex does it. A failure can leave part of the line behind, and success promises nothing about power loss.
    async fn add_in_place(&self, line: &str) -> Result<(), Cause> {
        let file = self.open().await?;
        self.lock(&*file, self.ports.clock.now() + self.lock_deadline).await?;
        let text = self.read_text(&*file).await?;
        if !has_line(&text, line) {
            for part in [missing_newline(&text), &format!("{line}\n")] {
                write_all(&*file, part).await.map_err(failed_to("write to policy file", self.path))?;
            }
        }
        Ok(())
    }

    async fn lock_current(&self) -> Result<Locked, Failed> {
        let Ports { fs, clock, .. } = self.ports;
        let deadline = clock.now() + self.lock_deadline;
        loop {
            let file = self.open().await?;
            let opened = file.metadata().await.map_err(failed_to("open policy file", self.path))?;
            if opened.kind != FileKind::Regular {
                return Err(failed_to("open policy file", self.path)(io::Error::other("not a regular file")));
            }
            self.lock(&*file, deadline).await?;
            // The lock's last holder may have renamed a new file into place, leaving us the lock on the old one.
            let current = async {
                let real_path = fs.resolve(self.path).await?;
                io::Result::Ok((fs.metadata(&real_path).await?, real_path))
            };
            match current.await {
                Ok((now, real_path)) if now.id == opened.id => return Ok(Locked { file, real_path, mode: now.mode }),
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(failed_to("lock policy file", self.path)(error));
                }
                _ if clock.now() >= deadline => return Err(self.lock_timed_out()),
                _ => {}
            }
        }
    }

    async fn publish(&self, locked: &Locked, text: &str, change: impl FnOnce() -> String) -> Result<(), Cause> {
        let Ports { fs, ids, .. } = self.ports;
        let dir = parent(&locked.real_path);
        let temporary = dir.join(format!(".commit-{:x}.tmp", ids.fresh()));
        let written = async {
            let file = fs.create_new(&temporary, locked.mode).await;
            let file = file.map_err(failed_to("create temporary policy file", &temporary))?;
            write_all(&*file, text).await.map_err(failed_to("write to policy file", &temporary))?;
            file.sync().await.map_err(failed_to("sync policy file", &temporary))
        };
        let in_doubt = |failed| Cause::InDoubt { failed, change: change() };
        let cause = match written.await {
            Err(failed) => failed.into(),
            Ok(()) => match fs.rename(&temporary, &locked.real_path).await {
                // A rename can take effect and still report an error.
                Err(error) => in_doubt(failed_to("replace policy file", self.path)(error)),
                Ok(()) => return fs.sync_dir(dir).await.map_err(failed_to("sync directory", dir)).map_err(in_doubt),
            },
        };
        // A temporary file that stays is litter and no more: nothing loads it.
        let _ = fs.remove(&temporary).await;
        Err(cause)
    }

    async fn open(&self) -> Result<Box<dyn File>, Failed> {
        self.ports.fs.open(self.path).await.map_err(failed_to("open policy file", self.path))
    }

    async fn lock(&self, file: &dyn File, deadline: Duration) -> Result<(), Failed> {
        match ports::before(&*self.ports.clock, deadline, file.lock()).await {
            Some(result) => result.map_err(failed_to("lock policy file", self.path)),
            None => Err(self.lock_timed_out()),
        }
    }

    fn lock_timed_out(&self) -> Failed {
        let message = format!("another process still held it after {:?}", self.lock_deadline);
        failed_to("lock policy file", self.path)(io::Error::new(io::ErrorKind::TimedOut, message))
    }

    async fn read(&self, file: &dyn File) -> Result<Vec<u8>, Failed> {
        file.read(MAX_FILE_BYTES + 1).await.map_err(failed_to("read policy file", self.path))
    }

    async fn read_text(&self, file: &dyn File) -> Result<String, Failed> {
        decode(self.read(file).await?).map_err(failed_to("read policy file", self.path))
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Whether a file's rules include this one.
fn holds(file: &RuleFile, rule: &Amendment) -> bool {
    let network = rule.network_rule().is_some_and(|new| {
        let says = |rule: &NetworkRule| (rule.host().clone(), rule.protocol(), rule.decision());
        file.network_rules().iter().rev().any(|old| says(old) == says(&new))
    });
    let prefix = rule.prefix_rule().is_some_and(|new| {
        let same =
            |old: &PrefixRule| old.decision() == new.decision() && old.pattern().flatten().eq(new.pattern().flatten());
        file.prefix_rules().iter().rev().any(same)
    });
    network || prefix
}

fn has_line(text: &str, line: &str) -> bool {
    text.lines().any(|existing| existing == line)
}

fn missing_newline(text: &str) -> &'static str {
    if text.is_empty() || text.ends_with('\n') { "" } else { "\n" }
}

async fn write_all(file: &dyn File, text: &str) -> io::Result<()> {
    let mut rest = text.as_bytes();
    while !rest.is_empty() {
        match file.append(rest).await {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => rest = &rest[written..],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

//! Changing a rule file on disk: by the [atomic commit](atomic), or by appending in place as Codex does.

mod atomic;
mod changes;
mod checked;
mod edit;
mod error;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub(super) use checked::Checked;
use edit::Edit;
use error::{Cause, Failed, failed_to};
pub use error::{CommitOutcome, SaveError};

use super::load::{check_size, decode};
use super::{Amendment, MAX_FILE_BYTES};
use crate::ports::{self, File, FileKind, Metadata, Ports};
use crate::semantics::Append;

/// How long a commit waits for the file's lock, unless it is told otherwise.
pub(crate) const LOCK_DEADLINE: Duration = Duration::from_secs(10);

/// A rule file that is to be changed.
pub struct RulesFile<'a> {
    path: &'a Path,
    ports: &'a Ports,
    lock_deadline: Duration,
    checked: Option<&'a Checked>,
}

/// The file that the path names, with its lock held.
struct Locked {
    file: Box<dyn File>,
    real_path: PathBuf,
    metadata: Metadata,
}

impl<'a> RulesFile<'a> {
    /// The file at `path`.
    pub fn new(path: &'a Path, ports: &'a Ports) -> Self {
        Self { path, ports, lock_deadline: LOCK_DEADLINE, checked: None }
    }

    pub(super) fn lock_deadline(self, lock_deadline: Duration) -> Self {
        Self { lock_deadline, ..self }
    }

    pub(super) fn remembering(self, checked: &'a Checked) -> Self {
        Self { checked: Some(checked), ..self }
    }

    /// Replaces the content by the atomic commit, provided that it is still `expected` and that `text` loads.
    ///
    /// Lines that somebody appends while this runs are kept. If they change the file in another way, their content
    /// stands and this fails.
    pub async fn replace(&self, expected: &[u8], text: &str) -> Result<(), SaveError> {
        let replaced = atomic::commit(self, Edit::Replace { expected, text });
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
        let sync_home = || async { self.ports.fs.sync_dir(home).await.map_err(failed_to("sync directory", home)) };
        sync_home().await?;
        let edit = Edit::Add { rule, line };
        let change = edit.name();
        atomic::commit(self, edit).await?;
        // Somebody may have made the directory anew since, without a sync. The first sync stays, because an error there
        // leaves nothing in doubt.
        sync_home().await.map_err(|cause| Cause::InDoubt {
            cause: Box::new(cause.into()),
            change,
            at_risk: <_>::default(),
        })
    }

    /// As Codex does it. A failure can leave part of the line behind, and success promises nothing about power loss.
    async fn add_in_place(&self, line: &str) -> Result<(), Cause> {
        let file = self.open().await?;
        self.lock(&*file, self.ports.clock.now() + self.lock_deadline).await?;
        let text = self.decode(self.read(&*file).await?)?;
        if !has_line(&text, line) {
            for part in [missing_newline(text.as_bytes()), &format!("{line}\n")] {
                write_all(&*file, part.as_bytes()).await.map_err(failed_to("write to policy file", self.path))?;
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
                Ok((now, real_path)) if now.id == opened.id => {
                    return Ok(Locked { file, real_path, metadata: now });
                }
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(failed_to("lock policy file", self.path)(error));
                }
                _ if clock.now() >= deadline => return Err(self.lock_timed_out()),
                _ => {}
            }
        }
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

    async fn reread(&self, file: &dyn File) -> Result<Vec<u8>, Failed> {
        file.reread(MAX_FILE_BYTES + 1).await.map_err(failed_to("read policy file", self.path))
    }

    /// Content that was cut off at the limit must not be written back.
    fn check_size(&self, content: &[u8]) -> Result<(), Failed> {
        check_size(content).map_err(failed_to("read policy file", self.path))
    }

    fn decode(&self, content: Vec<u8>) -> Result<String, Failed> {
        decode(content).map_err(failed_to("read policy file", self.path))
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn has_line(text: &str, line: &str) -> bool {
    let is_whole = |start: usize| text[start..].lines().next() == Some(line);
    let mut starts = [0].into_iter().chain(memchr::memchr_iter(b'\n', text.as_bytes()).map(|end| end + 1));
    starts.any(|start| text[start..].starts_with(line) && is_whole(start))
}

fn missing_newline(text: &[u8]) -> &'static str {
    if text.is_empty() || text.ends_with(b"\n") { "" } else { "\n" }
}

async fn write_all(file: &dyn File, mut rest: &[u8]) -> io::Result<()> {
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

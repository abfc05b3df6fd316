//! What each commit met on the real disk: a file that somebody else had changed, an error, or a lock that stayed taken.

use std::ffi::OsString;
use std::io;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use permitsim_engine::ports::{File, FileKind, Fs, IoFuture, Metadata, Presence};
use permitsim_engine::rules::CommitOutcome;

use super::SharedJournal;
use crate::scenario::{Errno, Fault, Op};

/// One attempt to save a rule.
#[derive(Default)]
pub(super) struct Save {
    /// The file as it was found, unless the commit before had left it so.
    pub(super) found: Option<FileAsRead>,
    /// The first error, as a fault and in the system's words.
    pub(super) error: Option<(Fault, String)>,
    pub(super) gave_up_on_lock: bool,
}

pub(super) enum FileAsRead {
    /// By the first commit to read it. The story knows what the session had loaded.
    First(Vec<u8>),
    Changed(Edit),
}

#[derive(Clone)]
pub(super) enum Edit {
    Appended(Vec<u8>),
    Rewritten(Vec<u8>),
}

impl Edit {
    pub(super) fn between(old: &[u8], new: &[u8]) -> Option<Self> {
        match new.strip_prefix(old) {
            Some([]) => None,
            Some(added) => Some(Self::Appended(added.to_vec())),
            None => Some(Self::Rewritten(new.to_vec())),
        }
    }
}

/// Follows one commit after another. It keeps one copy of the file, and not one for each.
#[derive(Default)]
pub(super) struct SaveTracker {
    /// What the file holds in a replay, once a commit has read it.
    replayed: Option<Vec<u8>>,
    attempt: Attempt,
}

#[derive(Default)]
struct Attempt {
    save: Save,
    calls: [u32; Op::ALL.len()],
    read: Option<Vec<u8>>,
    written: Vec<u8>,
    is_renamed: bool,
    /// From here on the commit may start again or carry an edit over. A replay does neither: it gets the same outcome
    /// from a fault, and the next commit finds the edit.
    has_reread: bool,
}

/// Which recheck of an undisturbed commit is the first after its rename.
const RECHECK_AFTER_RENAME: u32 = 3;

impl SaveTracker {
    pub(super) fn begin(&mut self) {
        self.attempt = Attempt::default();
    }

    pub(super) fn finish(&mut self, outcome: CommitOutcome) -> Save {
        if self.attempt.has_reread {
            self.attempt.explain(outcome);
        }
        let Attempt { mut save, calls, read, written, is_renamed, .. } = std::mem::take(&mut self.attempt);
        let Some(mut file) = read else { return save };
        save.found = match &self.replayed {
            Some(old) => Edit::between(old, &file).map(FileAsRead::Changed),
            None => Some(FileAsRead::First(file.clone())),
        };
        // A rename that failed may have taken effect. The next commit then finds the file changed.
        if is_renamed {
            file = written;
        } else if calls[Op::Create as usize] == 0 {
            file.extend(written);
        }
        self.replayed = Some(file);
        save
    }
}

impl Attempt {
    fn see(&mut self, op: Op, error: Option<&io::Error>) {
        if self.has_reread {
            return error.into_iter().for_each(|error| self.fail(op, error));
        }
        // The commit starts again because another replaced the file. In a replay it gets there in one go.
        if op == Op::Open {
            [Op::Open, Op::Stat, Op::Lock, Op::Resolve].into_iter().for_each(|op| self.calls[op as usize] = 0);
        }
        self.calls[op as usize] += 1;
        error.into_iter().for_each(|error| self.fail(op, error));
    }

    /// Chooses the fault that brings a replay, after its second look, to this outcome.
    fn explain(&mut self, outcome: CommitOutcome) {
        let (fault, words) = self
            .save
            .error
            .take()
            .unwrap_or_else(|| (Fault::of(Op::Recheck), "the file was edited meanwhile".to_owned()));
        let (op, nth) = match (outcome, fault.op) {
            (CommitOutcome::Committed, _) => return self.is_renamed = true,
            (CommitOutcome::Failed, _) => (Op::Recheck, None),
            (CommitOutcome::InDoubt, Op::Rename) => (Op::Rename, None),
            (CommitOutcome::InDoubt, Op::SyncDir) => {
                (Op::SyncDir, NonZeroU32::new(self.calls[Op::SyncDir as usize] + 1))
            }
            (CommitOutcome::InDoubt, _) => (Op::Recheck, NonZeroU32::new(RECHECK_AFTER_RENAME)),
        };
        self.is_renamed = outcome == CommitOutcome::InDoubt && op != Op::Rename;
        self.save.error = Some((Fault { nth, error: fault.error, ..Fault::of(op) }, words));
    }

    fn fail(&mut self, op: Op, error: &io::Error) {
        use io::ErrorKind::*;
        let nth = self.calls[op as usize];
        let errno = match (op, error.kind()) {
            // The commit goes on after these.
            (Op::CreateDir, AlreadyExists) | (Op::Resolve, NotFound) | (Op::Write, Interrupted) => return,
            (Op::Stat, NotFound) if nth > 1 => return,
            (_, PermissionDenied | ReadOnlyFilesystem) => Errno::Eacces,
            (_, StorageFull | QuotaExceeded | FileTooLarge) => Errno::Enospc,
            (_, IsADirectory) => Errno::Eisdir,
            _ => Errno::Eio,
        };
        let mut fault = Fault { error: Some(errno), ..Fault::of(op) };
        if op == Op::Write {
            fault.after = Some(self.written.len()).filter(|bytes| *bytes > 0);
        } else {
            fault.nth = NonZeroU32::new(nth).filter(|nth| nth.get() > 1);
        }
        self.save.error.get_or_insert_with(|| (fault, error.to_string()));
    }
}

/// A file system or a file, whose calls go into the journal.
pub(super) struct Watched<T> {
    pub(super) inner: T,
    pub(super) journal: SharedJournal,
}

impl<T: Sync> Watched<T> {
    fn attempt(&self, change: impl FnOnce(&mut Attempt)) {
        change(&mut self.journal.lock().tracker.attempt);
    }

    fn watch<'a, R: 'a>(&'a self, op: Op, call: IoFuture<'a, R>) -> IoFuture<'a, R> {
        self.watch_and(op, call, |_, _| ())
    }

    fn watch_and<'a, R: 'a>(
        &'a self,
        op: Op,
        call: IoFuture<'a, R>,
        on_success: impl FnOnce(&mut Attempt, &R) + Send + 'a,
    ) -> IoFuture<'a, R> {
        Box::pin(async move {
            let result = call.await;
            self.attempt(|attempt| {
                attempt.see(op, result.as_ref().err());
                if let Ok(value) = &result {
                    on_success(attempt, value);
                }
            });
            result
        })
    }

    fn watch_opening<'a>(&'a self, op: Op, call: IoFuture<'a, Box<dyn File>>) -> IoFuture<'a, Box<dyn File>> {
        Box::pin(async move {
            Ok(Box::new(Watched { inner: self.watch(op, call).await?, journal: self.journal.clone() }) as _)
        })
    }
}

impl Fs for Watched<Arc<dyn Fs>> {
    /// Every attempt to save begins with this call.
    fn create_dir<'a>(&'a self, path: &'a Path) -> IoFuture<'a, ()> {
        self.journal.lock().save_began();
        self.watch(Op::CreateDir, self.inner.create_dir(path))
    }

    fn list<'a>(&'a self, dir: &'a Path) -> IoFuture<'a, Vec<OsString>> {
        self.inner.list(dir)
    }

    fn metadata<'a>(&'a self, path: &'a Path) -> IoFuture<'a, Metadata> {
        self.watch(Op::Stat, self.inner.metadata(path))
    }

    fn resolve<'a>(&'a self, path: &'a Path) -> IoFuture<'a, PathBuf> {
        self.watch(Op::Resolve, self.inner.resolve(path))
    }

    /// Only loading reads by path.
    fn read<'a>(&'a self, path: &'a Path, limit: usize) -> IoFuture<'a, Vec<u8>> {
        Box::pin(
            async move { self.inner.read(path, limit).await.inspect(|bytes| self.journal.lock().load(path, bytes)) },
        )
    }

    fn open<'a>(&'a self, path: &'a Path) -> IoFuture<'a, Box<dyn File>> {
        self.watch_opening(Op::Open, self.inner.open(path))
    }

    fn create_new<'a>(&'a self, path: &'a Path, mode: u32) -> IoFuture<'a, Box<dyn File>> {
        self.watch_opening(Op::Create, self.inner.create_new(path, mode))
    }

    fn rename<'a>(&'a self, from: &'a Path, to: &'a Path) -> IoFuture<'a, ()> {
        self.watch(Op::Rename, self.inner.rename(from, to))
    }

    fn remove<'a>(&'a self, path: &'a Path) -> IoFuture<'a, ()> {
        self.inner.remove(path)
    }

    fn sync_dir<'a>(&'a self, dir: &'a Path) -> IoFuture<'a, ()> {
        self.watch(Op::SyncDir, self.inner.sync_dir(dir))
    }

    fn presence<'a>(&'a self, path: &'a Path) -> IoFuture<'a, Presence> {
        self.watch(Op::Recheck, self.inner.presence(path))
    }
}

impl File for Watched<Box<dyn File>> {
    fn lock(&self) -> IoFuture<'_, ()> {
        Box::pin(async {
            // At its deadline the commit drops this future, and the flag stays up.
            self.attempt(|attempt| attempt.save.gave_up_on_lock = !attempt.has_reread);
            let result = self.watch(Op::Lock, self.inner.lock()).await;
            self.attempt(|attempt| attempt.save.gave_up_on_lock = false);
            result
        })
    }

    fn metadata(&self) -> IoFuture<'_, Metadata> {
        self.watch_and(Op::Stat, self.inner.metadata(), |attempt, found| {
            // The simulated disk has no devices or pipes.
            if found.kind != FileKind::Regular {
                attempt.fail(Op::Stat, &io::Error::other("not a regular file"));
            }
        })
    }

    fn read(&self, limit: usize) -> IoFuture<'_, Vec<u8>> {
        self.watch_and(Op::Read, self.inner.read(limit), |attempt, bytes| {
            _ = attempt.read.get_or_insert_with(|| bytes.clone())
        })
    }

    fn reread(&self, limit: usize) -> IoFuture<'_, Vec<u8>> {
        self.attempt(|attempt| attempt.has_reread = true);
        self.watch(Op::Recheck, self.inner.reread(limit))
    }

    fn append<'a>(&'a self, bytes: &'a [u8]) -> IoFuture<'a, usize> {
        self.watch_and(Op::Write, self.inner.append(bytes), |attempt, written| match written {
            0 => attempt.fail(Op::Write, &io::ErrorKind::WriteZero.into()),
            _ if attempt.has_reread => {}
            _ => attempt.written.extend(&bytes[..*written]),
        })
    }

    fn sync(&self) -> IoFuture<'_, ()> {
        self.watch(Op::Sync, self.inner.sync())
    }
}

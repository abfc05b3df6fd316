//! The atomic commit. It leaves the file as it was or as it should be, whatever fails and whenever the power goes.
//!
//! 1. Open the file, following symlinks, and lock it. If the path now names another file, start again.
//! 2. Read it, edit the text, and check that the result loads.
//! 3. Write the result to a temporary file beside the real one, and sync it.
//! 4. Look again, since editors take no lock. If the file has changed or is no longer in its place, start again.
//! 5. Rename the temporary file into place, which is the *commit point*.
//! 6. Look at the replaced file, which is still open. If it has changed, carry the change over by these same steps.
//! 7. Sync the directory, and take step 6 once more, for a writer that had the file open before the rename.

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};

use super::changes::ChangedLines;
use super::edit::Edit;
use super::error::{Cause, Failed, failed_to};
use super::{Locked, RulesFile, parent, write_all};
use crate::ports::Presence;

/// How many temporary files one commit may write.
const MOST_ATTEMPTS: u32 = 8;

pub(super) async fn commit(file: &RulesFile<'_>, edit: Edit<'_>) -> Result<(), Cause> {
    let change = edit.name();
    let mut commit = Commit {
        file,
        to_make: VecDeque::from([(file.path.to_owned(), edit)]),
        to_sync: BTreeSet::new(),
        replaced: Vec::new(),
        attempts_left: MOST_ATTEMPTS,
        temporary_id: None,
        errors: LateErrors::default(),
    };
    let result = commit.run().await;
    let is_past_commit_point = commit.errors.is_ambiguous || !commit.replaced.is_empty();
    let has_kept_every_change = result.is_ok() && !commit.errors.spoiled_a_carry_over;
    match commit.errors.first.map_or(result, Err) {
        Err(cause) if is_past_commit_point => {
            let mut at_risk = ChangedLines::default();
            if !has_kept_every_change {
                commit.replaced.iter().for_each(|old| at_risk.note(&old.read, old.latest().0));
            }
            Err(Cause::InDoubt { cause: Box::new(cause), change, at_risk })
        }
        result => result,
    }
}

struct Commit<'a> {
    file: &'a RulesFile<'a>,
    /// The edits that are still to be made, each with its file.
    to_make: VecDeque<(PathBuf, Edit<'a>)>,
    to_sync: BTreeSet<PathBuf>,
    replaced: Vec<Replaced<'a>>,
    attempts_left: u32,
    temporary_id: Option<u128>,
    errors: LateErrors,
}

/// Errors at the commit point or after it. The commit goes on, to keep what others wrote, and then fails with the first.
#[derive(Default)]
struct LateErrors {
    first: Option<Cause>,
    spoiled_a_carry_over: bool,
    /// Whether any of them may have come after its call had taken effect.
    is_ambiguous: bool,
}

impl LateErrors {
    fn note(&mut self, edit: &Edit<'_>, cause: Cause) {
        self.first.get_or_insert(cause);
        self.is_ambiguous = true;
        self.spoiled_a_carry_over |= matches!(edit, Edit::CarryOver { .. });
    }
}

/// A file whose name we gave to another. Whoever opened it before can still write to it.
struct Replaced<'a> {
    locked: Locked,
    edit: Edit<'a>,
    read: Vec<u8>,
    published: Vec<u8>,
    /// If it has changed since: its content, and what should have been published for that.
    changed: Option<(Vec<u8>, Vec<u8>)>,
}

impl Replaced<'_> {
    fn latest(&self) -> (&[u8], &[u8]) {
        self.changed.as_ref().map_or((&self.read, &self.published), |(theirs, wanted)| (theirs, wanted))
    }
}

impl<'a> Commit<'a> {
    async fn run(&mut self) -> Result<(), Cause> {
        loop {
            if let Some((path, edit)) = self.to_make.pop_front() {
                self.make(&path, edit).await?;
            } else if let Some(dir) = self.to_sync.pop_first() {
                self.file.ports.fs.sync_dir(&dir).await.map_err(failed_to("sync directory", &dir))?;
            } else {
                return Ok(());
            }
            self.look_at_replaced().await?;
        }
    }

    /// Steps 1 to 5.
    async fn make(&mut self, path: &Path, edit: Edit<'a>) -> Result<(), Cause> {
        let file = RulesFile { path, ..*self.file };
        let mut locked = file.lock_current().await?;
        let mut read = file.read(&*locked.file).await?;
        let mut content = edit.apply(&read, &file).await?;
        loop {
            self.attempts_left = self.attempts_left.checked_sub(1).ok_or(Cause::KeepsChanging)?;
            let id = *self.temporary_id.get_or_insert_with(|| file.ports.ids.fresh());
            let temporary = parent(&locked.real_path).join(format!(".commit-{id:x}.tmp"));
            let second_look = async {
                self.write_synced(&temporary, locked.metadata.mode, &content).await?;
                Ok::<_, Failed>((file.reread(&*locked.file).await?, self.is_in_place(&locked).await?))
            };
            let second_look = second_look.await;
            if matches!(&second_look, Ok((now, true)) if *now == read) {
                let old = Replaced { locked, edit, read, published: content, changed: None };
                let in_doubt = self.rename(&temporary, old).await;
                self.replaced.extend(in_doubt);
                return Ok(());
            }
            // A temporary file that stays is litter and no more: nothing loads it.
            let removed = file.ports.fs.remove(&temporary).await;
            let theirs = match second_look? {
                (now, true) => now,
                // The whole directory has been taken away. The rename can replace nothing, and reports that. What was
                // in the old file went with it, and must not be carried over.
                (_, false) if removed.is_err_and(|error| error.kind() == io::ErrorKind::NotFound) => {
                    self.rename(&temporary, Replaced { locked, edit, read, published: content, changed: None }).await;
                    return Ok(());
                }
                (_, false) => {
                    drop(locked);
                    locked = file.lock_current().await?;
                    file.read(&*locked.file).await?
                }
            };
            file.check_size(&theirs)?;
            content = edit.reapply(&read, &content, &theirs, &file).await?;
            read = theirs;
        }
    }

    async fn write_synced(&self, temporary: &Path, mode: u32, content: &[u8]) -> Result<(), Failed> {
        let file = self.file.ports.fs.create_new(temporary, mode).await;
        let file = file.map_err(failed_to("create temporary policy file", temporary))?;
        write_all(&*file, content).await.map_err(failed_to("write to policy file", temporary))?;
        file.sync().await.map_err(failed_to("sync policy file", temporary))
    }

    /// Whether the name that we rename onto stands for the locked file, with the mode that it had. A symlink that led
    /// there is not looked at: the rename leaves it alone, so a change to it might as well have come after the commit.
    async fn is_in_place(&self, locked: &Locked) -> Result<bool, Failed> {
        let presence = self.file.ports.fs.presence(&locked.real_path).await;
        Ok(presence.map_err(failed_to("examine policy file", self.file.path))? == Presence::Present(locked.metadata))
    }

    /// Gives `old` back after an error, if it is no longer in its place: a rename can take effect and still report one.
    async fn rename(&mut self, temporary: &Path, old: Replaced<'a>) -> Option<Replaced<'a>> {
        let fs = &self.file.ports.fs;
        let Err(error) = fs.rename(temporary, &old.locked.real_path).await else {
            self.to_sync.insert(parent(temporary).to_owned());
            self.replaced.push(old);
            return None;
        };
        let _ = fs.remove(temporary).await;
        // The kernel refuses to rename onto a mount point before the file system is asked.
        if error.kind() == io::ErrorKind::ResourceBusy && self.replaced.is_empty() {
            let error =
                io::Error::new(error.kind(), format!("{error}; if the file is a bind mount, mount its folder instead"));
            self.errors.first.get_or_insert(failed_to("replace policy file", self.file.path)(error).into());
            return None;
        }
        self.errors.note(&old.edit, failed_to("replace policy file", self.file.path)(error).into());
        (!matches!(self.is_in_place(&old.locked).await, Ok(true))).then_some(old)
    }

    /// Step 6. Every file is looked at each time: an editor that had only emptied it may have written it since.
    async fn look_at_replaced(&mut self) -> Result<(), Cause> {
        for old in &mut self.replaced {
            let theirs = self.file.reread(&*old.locked.file).await?;
            let (seen, from) = old.latest();
            if theirs == seen {
                continue;
            }
            self.file.check_size(&theirs)?;
            let to = old.edit.reapply(&old.read, &old.published, &theirs, self.file).await.unwrap_or_else(|cause| {
                // Their change stands, and ours gives way.
                self.errors.note(&old.edit, cause);
                theirs.clone()
            });
            let carry_over = Edit::CarryOver { from: from.to_vec(), to: to.clone() };
            self.to_make.push_back((old.locked.real_path.clone(), carry_over));
            old.changed = Some((theirs, to));
        }
        Ok(())
    }
}

//! The steps in which somebody other than the engine touches the files.

use std::collections::BTreeMap;
use std::io;

use super::{Disk, Handle};
use crate::scenario::{AtPath, Content, Step, Symlink, Truncate};

#[derive(Default)]
pub(crate) struct OutsideEditor {
    /// The locks that `lock` steps hold, by path.
    locks: BTreeMap<String, Handle>,
}

impl OutsideEditor {
    /// What keeps a `lock` or an `unlock` from being taken now.
    pub(crate) fn obstacle(&self, step: &Step, disk: &Disk) -> Option<&'static str> {
        match step {
            Step::Lock(at) => disk.is_locked(&disk.locate(at.path.as_deref())).then_some("the lock is taken"),
            Step::Unlock(at) if !self.locks.contains_key(&disk.locate(at.path.as_deref())) => {
                Some("no `lock` step holds that lock")
            }
            _ => None,
        }
    }

    pub(crate) fn release_locks(&mut self) {
        self.locks.clear();
    }

    pub(crate) fn act(&mut self, step: &Step, disk: &mut Disk) -> io::Result<()> {
        let bytes = |content: &Content| [content.text.as_bytes(), &content.bytes].concat();
        let result = match step {
            Step::Write(new) => disk.edit(&disk.locate(new.path.as_deref()), |old| *old = bytes(new)),
            Step::Append(new) => disk.edit(&disk.locate(new.path.as_deref()), |old| old.extend(bytes(new))),
            Step::Truncate(cut) => {
                let path = disk.locate(cut.path.as_deref());
                disk.content(&path).and_then(|_| disk.edit(&path, |old| old.truncate(old.len().saturating_sub(cut.by))))
            }
            Step::Remove(at) => disk.remove_all(&disk.locate(at.path.as_deref())),
            Step::Mkdir(at) => disk.create_dir_all(&disk.locate(at.path.as_deref())),
            Step::Symlink(link) => disk.symlink(&disk.locate(link.path.as_deref()), &link.to),
            // A lock changes no rule, so it disturbs no commit, and syncs nothing.
            Step::Lock(at) => {
                let path = disk.locate(at.path.as_deref());
                return disk.open_anywhere(&path).map(|file| {
                    assert!(file.try_lock(), "only a free lock is taken");
                    self.locks.insert(path, file);
                });
            }
            Step::Unlock(at) => {
                self.locks.remove(&disk.locate(at.path.as_deref()));
                return Ok(());
            }
            _ => unreachable!("{step} is not taken from outside"),
        };
        result?;
        if let Step::Write(Content { path, mode: Some(mode), .. })
        | Step::Append(Content { path, mode: Some(mode), .. }) = step
        {
            disk.open(&disk.locate(path.as_deref()))?.inode().set_mode(*mode);
        }
        match step {
            Step::Write(Content { path, .. })
            | Step::Append(Content { path, .. })
            | Step::Truncate(Truncate { path, .. }) => {
                disk.sync_target(&disk.locate(path.as_deref()));
            }
            Step::Remove(AtPath { path }) | Step::Mkdir(AtPath { path }) | Step::Symlink(Symlink { path, .. }) => {
                disk.sync_entry(&disk.locate(path.as_deref()));
            }
            _ => unreachable!("{step} is no edit"),
        }
        Ok(())
    }
}

//! The steps in which somebody other than the engine touches the files.

use std::collections::BTreeMap;
use std::io;

use permitsim_checker::history::Cause;

use crate::scenario::{AtPath, Content, Step, Symlink, Truncate};
use crate::simulator::world::World;
use crate::simulator::world::disk::Handle;

#[derive(Default)]
pub(super) struct OutsideEditor {
    /// The locks that `lock` steps hold, by path.
    locks: BTreeMap<String, Handle>,
}

impl OutsideEditor {
    pub(super) fn holds_lock(&self, path: &str) -> bool {
        self.locks.contains_key(path)
    }

    pub(super) fn release_locks(&mut self) {
        self.locks.clear();
    }

    pub(super) fn act(&mut self, step: &Step, world: &World) -> io::Result<()> {
        let state = &mut *world.lock();
        let disk = &mut state.disk;
        let bytes = |content: &Content| [content.text.as_bytes(), &content.bytes].concat();
        let result = match step {
            Step::Write(new) => disk.edit(&disk.locate(new.path.as_deref()), |old| *old = bytes(new)),
            Step::Append(new) => disk.edit(&disk.locate(new.path.as_deref()), |old| old.extend(bytes(new))),
            Step::AppendLate(text) => {
                state.append_late(text);
                return Ok(());
            }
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
                let locked = disk.open_anywhere(&path).map(|file| {
                    assert!(file.try_lock(), "only a free lock is taken");
                    self.locks.insert(path, file);
                });
                state.watch_files(Cause::Edit);
                return locked;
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
        state.watch_files(Cause::Edit);
        Ok(())
    }
}

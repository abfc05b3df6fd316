//! What people and other programs do to the files. They take no lock, and sync only the file that they change and the
//! folders on its path.

use std::io;

use super::tree::{LastLink, Node, fail};
use super::{Disk, Handle, View};

impl Disk {
    /// The absolute path that a step means.
    pub(crate) fn locate(&self, path: Option<&str>) -> String {
        match path.unwrap_or("rules/default.rules") {
            absolute if absolute.starts_with('/') => absolute.to_owned(),
            relative => [&self.home, "/", relative].concat(),
        }
    }

    /// Rewrites a file in place. It and its directories are made if need be.
    pub(crate) fn edit(&mut self, path: &str, change: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        let file = self.open_anywhere(path)?;
        let mut bytes = file.inode().cached().bytes.clone();
        change(&mut bytes);
        file.inode().overwrite(bytes);
        Ok(())
    }

    /// Whether a rename has just replaced a file that ends with a whole line.
    pub(crate) fn takes_a_late_append(&self) -> bool {
        self.replaced.as_ref().is_some_and(|old| old.cached().bytes.last().is_none_or(|last| *last == b'\n'))
    }

    /// With no sync, as Codex appends.
    pub(crate) fn append_late(&self, bytes: &[u8]) {
        self.replaced.iter().for_each(|old| old.append(bytes));
    }

    pub(crate) fn open_anywhere(&mut self, path: &str) -> io::Result<Handle> {
        self.create_parents(path)?;
        self.open(path)
    }

    /// Removes a file, a symlink or a whole directory.
    pub(crate) fn remove_all(&mut self, path: &str) -> io::Result<()> {
        let place = self.tree.entry(path)?;
        match (&place.node, &*place.name) {
            (None, _) => return fail(libc::ENOENT),
            (_, "." | "..") => return fail(libc::EINVAL),
            _ => self.tree.link(&place, None),
        }
        Ok(())
    }

    pub(crate) fn symlink(&mut self, path: &str, to: &str) -> io::Result<()> {
        self.create_parents(path)?;
        let place = self.tree.entry(path)?;
        if place.node.is_some() {
            return fail(libc::EEXIST);
        }
        self.tree.link(&place, Some(Node::Symlink(to.into())));
        Ok(())
    }

    pub(crate) fn create_dir_all(&mut self, path: &str) -> io::Result<()> {
        self.changed |= self.tree.dir(path, View::Cached).is_err();
        self.tree.make_dirs(path)
    }

    /// Syncs each folder in which a name of the path is looked up, those behind links included.
    pub(crate) fn sync_entry(&mut self, path: &str) {
        self.tree.sync_way(path, LastLink::Kept);
        self.changed = true;
    }

    /// The same, and if the path ends in a link, the folders on the way to its target.
    pub(crate) fn sync_target(&mut self, path: &str) {
        self.tree.sync_way(path, LastLink::Followed);
        self.changed = true;
    }

    pub(crate) fn exists(&self, path: &str) -> bool {
        self.tree.entry(path).is_ok_and(|place| place.node.is_some())
    }

    pub(crate) fn is_locked(&self, path: &str) -> bool {
        self.inode(path, View::Cached).is_ok_and(|inode| inode.is_locked())
    }

    /// The paths of the files whose lock somebody holds.
    pub(crate) fn locked_files(&mut self) -> Vec<String> {
        let mut locked = Vec::new();
        self.tree.each_dir(|tree, dir| {
            locked.extend(
                tree.files(dir).filter(|(_, inode)| inode.is_locked()).map(|(name, _)| tree.path_of(dir, name)),
            );
        });
        locked
    }

    fn create_parents(&mut self, path: &str) -> io::Result<()> {
        self.create_dir_all(path.rsplit_once('/').map_or("", |(parent, _)| parent))
    }
}

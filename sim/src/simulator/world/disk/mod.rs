//! A disk with a page cache. What a process sees and what is durable are kept apart: a crash keeps the cache, and a
//! power loss keeps any part of it.

mod edit;
mod faults;
mod inode;
mod outside;
mod power;
mod tree;

use std::ffi::OsString;
use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;

pub(crate) use faults::{FaultInjector, Injection, PortCall};
use inode::Inode;
pub(crate) use inode::{FileContent, Handle, WatchedFile};
pub(crate) use outside::OutsideEditor;
use permitsim_engine::ports::{FileId, FileKind, Metadata, Presence};
pub(crate) use power::Unsynced;
pub(crate) use tree::View;
use tree::{Node, Tree, fail};

pub(crate) struct Disk {
    tree: Tree,
    /// Paths below this one are shown relative to it.
    home: String,
    sector: usize,
    inodes: u64,
    /// Whether any rule file may look different since this was last taken.
    changed: bool,
    /// The file that the latest rename replaced, until a directory is synced.
    replaced: Option<Arc<Inode>>,
}

/// What a name stands for.
pub(crate) enum Entry {
    File(Handle),
    Dir,
    Link(Arc<str>),
}

impl Disk {
    /// A disk with nothing on it but an empty, durable `home`.
    pub(crate) fn new(home: &str, sector: Option<NonZeroUsize>) -> Self {
        let sector = sector.map_or(512, NonZeroUsize::get);
        let mut disk =
            Self { tree: Tree::new(), home: home.to_owned(), sector, inodes: 0, changed: false, replaced: None };
        disk.create_dir_all(home).expect("nothing is in the way on an empty disk");
        disk.sync_entry(home);
        disk
    }

    pub(crate) fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.changed)
    }

    pub(crate) fn create_dir(&mut self, path: &str) -> io::Result<()> {
        let place = self.tree.entry(path)?;
        if place.node.is_some() {
            return fail(libc::EEXIST);
        }
        self.tree.make_dir(&place);
        // A broken link may have led here.
        self.changed = true;
        Ok(())
    }

    pub(crate) fn list(&self, path: &str) -> io::Result<Vec<OsString>> {
        let names = self.tree.names(self.tree.dir(path, View::Cached)?, View::Cached, |_| true);
        let mut names: Vec<_> = names.map(OsString::from).collect();
        // A real folder is listed in no order, so nothing may count on one.
        names.reverse();
        Ok(names)
    }

    pub(crate) fn metadata(&self, path: &str) -> io::Result<Metadata> {
        match self.tree.target(path, View::Cached)?.node {
            Some(Node::File(inode)) => Ok(inode.metadata()),
            Some(Node::Dir(dir)) => {
                Ok(Metadata::new(FileId { device: 0, inode: dir.0 as u64 }, FileKind::Directory, 0o755))
            }
            Some(Node::Symlink(_)) | None => fail(libc::ENOENT),
        }
    }

    /// A symlink at the end is not followed.
    pub(crate) fn entry(&self, path: &str) -> io::Result<Entry> {
        match self.tree.entry(path)?.node {
            Some(Node::File(inode)) => Ok(Entry::File(inode.open())),
            Some(Node::Dir(_)) => Ok(Entry::Dir),
            Some(Node::Symlink(to)) => Ok(Entry::Link(to)),
            None => fail(libc::ENOENT),
        }
    }

    pub(crate) fn presence(&self, path: &str) -> io::Result<Presence> {
        if let Ok(found) = self.metadata(path) {
            return Ok(Presence::Present(found));
        }
        for step in steps_to(path) {
            match self.tree.entry(step)?.node {
                None => break,
                Some(Node::Symlink(_)) if self.metadata(step).is_err() => return Ok(Presence::BrokenLink(step.into())),
                Some(_) => {}
            }
        }
        Ok(Presence::Absent)
    }

    /// Does the work of a recheck. The entries that it changes are numbered apart from the others.
    pub(crate) fn in_recheck<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.tree.in_recheck = true;
        let result = work(self);
        self.tree.in_recheck = false;
        result
    }

    pub(crate) fn resolve(&self, path: &str) -> io::Result<String> {
        let place = self.tree.target(path, View::Cached)?;
        match place.node {
            Some(Node::Dir(dir)) => Ok(self.tree.path_of(dir, "")),
            Some(_) => Ok(self.tree.path_of(place.dir, &place.name)),
            None => fail(libc::ENOENT),
        }
    }

    pub(crate) fn content(&self, path: &str) -> io::Result<Arc<FileContent>> {
        Ok(self.inode(path, View::Cached)?.cached())
    }

    /// Opens a file, and creates it if need be.
    pub(crate) fn open(&mut self, path: &str) -> io::Result<Handle> {
        let place = self.tree.target(path, View::Cached)?;
        match &place.node {
            Some(Node::File(inode)) => Ok(inode.open()),
            Some(_) => fail(libc::EISDIR),
            None => {
                self.changed = true;
                Ok(self.create(&place, 0o644))
            }
        }
    }

    pub(crate) fn create_new(&mut self, path: &str, mode: u32) -> io::Result<Handle> {
        let place = self.tree.entry(path)?;
        if place.node.is_some() {
            return fail(libc::EEXIST);
        }
        self.changed |= path.ends_with(".rules");
        Ok(self.create(&place, mode))
    }

    pub(crate) fn append(&mut self, file: &Handle, bytes: &[u8]) {
        file.inode().append(bytes);
        self.changed |= file.inode().is_watched();
    }

    pub(crate) fn sync(&mut self, file: &Handle) {
        file.inode().sync();
        self.changed |= file.inode().is_watched();
    }

    pub(crate) fn rename(&mut self, from: &str, to: &str) -> io::Result<()> {
        let (from, to) = (self.tree.entry(from)?, self.tree.entry(to)?);
        match (&from.node, &to.node) {
            (None, _) => return fail(libc::ENOENT),
            (Some(Node::Dir(_)), _) | (_, Some(Node::Dir(_))) => return fail(libc::EISDIR),
            _ => {}
        }
        self.replaced = if let Some(Node::File(old)) = &to.node { Some(old.clone()) } else { None };
        self.tree.link(&from, None);
        self.tree.link(&to, from.node.clone());
        self.changed = true;
        Ok(())
    }

    pub(crate) fn remove(&mut self, path: &str) -> io::Result<()> {
        let place = self.tree.entry(path)?;
        match &place.node {
            None => return fail(libc::ENOENT),
            Some(Node::Dir(_)) => return fail(libc::EISDIR),
            Some(Node::File(inode)) => self.changed |= inode.is_watched(),
            Some(Node::Symlink(_)) => self.changed = true,
        }
        self.tree.link(&place, None);
        Ok(())
    }

    /// Says whether that changed anything.
    pub(crate) fn sync_dir(&mut self, path: &str) -> io::Result<bool> {
        let dir = self.tree.dir(path, View::Cached)?;
        let had_changes = self.tree.sync(dir);
        self.changed |= had_changes;
        Ok(self.replaced.take().is_some() || had_changes)
    }

    /// Shows each `*.rules` in a directory, and says whether that is there. From now on, changes to those files count
    /// as changes.
    pub(crate) fn watch_rule_files(&self, dir: &str, view: View, mut show: impl FnMut(&str, WatchedFile)) -> bool {
        let Ok(dir) = self.tree.dir(dir, view) else { return false };
        for name in self.tree.names(dir, view, |name| name.len() > ".rules".len() && name.ends_with(".rules")) {
            match self.tree.walk(dir, name, view).map(|place| place.node) {
                Ok(Some(Node::File(inode))) => show(name, inode.watch(view, self.tree.is_link(dir, name, view))),
                Ok(Some(_)) => {}
                Ok(None) | Err(_) => show(name, WatchedFile::BrokenLink),
            }
        }
        true
    }

    fn inode(&self, path: &str, view: View) -> io::Result<Arc<Inode>> {
        match self.tree.target(path, view)?.node {
            Some(Node::File(inode)) => Ok(inode),
            Some(_) => fail(libc::EISDIR),
            None => fail(libc::ENOENT),
        }
    }

    fn create(&mut self, place: &tree::Place<'_>, mode: u32) -> Handle {
        self.inodes += 1;
        let inode = Inode::new(self.inodes, mode);
        self.tree.link(place, Some(Node::File(inode.clone())));
        inode.open()
    }
}

/// The folders on an absolute path from the top down, and then the path itself.
fn steps_to(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(slash, _)| slash).skip(1).chain([path.len()]).map(|end| &path[..end])
}

//! The numbers by which the kernel knows the files and folders of the simulated disk.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use fuser::{FileAttr, FileType, INodeNo};

use crate::simulator::world::disk::{Disk, Entry, Handle};

/// No number is ever used again, so the kernel never takes a file for the one that it has replaced.
pub(super) struct Nodes {
    /// From number 1 on, each with the path at which it was last found.
    all: Vec<(String, Entry)>,
    numbers: BTreeMap<Identity, INodeNo>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Identity {
    File(u64),
    Dir(String),
    Link(String, Arc<str>),
}

impl Nodes {
    pub(super) fn new(root: &str) -> Self {
        let mut nodes = Self { all: Vec::new(), numbers: BTreeMap::new() };
        nodes.add(root.to_owned(), Entry::Dir);
        nodes
    }

    pub(super) fn add(&mut self, path: String, entry: Entry) -> FileAttr {
        let identity = match &entry {
            Entry::File(file) => Identity::File(file.inode().metadata().id.inode),
            Entry::Dir => Identity::Dir(path.clone()),
            Entry::Link(to) => Identity::Link(path.clone(), to.clone()),
        };
        let number = *self.numbers.entry(identity).or_insert(INodeNo(self.all.len() as u64 + 1));
        match self.all.get_mut(number.0 as usize - 1) {
            Some(known) => *known = (path, entry),
            None => self.all.push((path, entry)),
        }
        self.attributes(number)
    }

    pub(super) fn look_up(&mut self, disk: &Disk, path: String) -> io::Result<FileAttr> {
        disk.entry(&path).map(|entry| self.add(path, entry))
    }

    /// An open that was held can find another file than the one which the kernel had looked up.
    pub(super) fn point_at(&mut self, number: INodeNo, file: Handle) {
        self.all[number.0 as usize - 1].1 = Entry::File(file);
    }

    pub(super) fn entry(&self, number: INodeNo) -> &Entry {
        &self.all[number.0 as usize - 1].1
    }

    pub(super) fn path(&self, number: INodeNo) -> String {
        self.all[number.0 as usize - 1].0.clone()
    }

    pub(super) fn path_in(&self, folder: INodeNo, name: &OsStr) -> String {
        format!("{}/{}", self.path(folder), name.display())
    }

    pub(super) fn attributes(&self, number: INodeNo) -> FileAttr {
        let (kind, mode, size) = match self.entry(number) {
            Entry::File(file) => {
                (FileType::RegularFile, file.inode().metadata().mode, file.inode().cached().bytes.len())
            }
            Entry::Dir => (FileType::Directory, 0o755, 0),
            Entry::Link(to) => (FileType::Symlink, 0o777, to.len()),
        };
        let time = SystemTime::UNIX_EPOCH;
        FileAttr {
            ino: number,
            size: size as u64,
            blocks: size.div_ceil(512) as u64,
            atime: time,
            mtime: time,
            ctime: time,
            crtime: time,
            kind,
            perm: mode as u16,
            nlink: 1,
            uid: 0,
            gid: 0,
            rdev: 0,
            blksize: 4096,
            flags: 0,
        }
    }
}

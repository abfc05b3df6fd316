//! The file system, as far as loading and saving rules need it.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use super::BoxFuture;

/// What a file system call returns.
pub type IoFuture<'a, T> = BoxFuture<'a, io::Result<T>>;

/// POSIX file operations. Nothing is durable until it has been synced, a directory's entries included.
pub trait Fs: Send + Sync {
    /// Creates one directory. Fails with `AlreadyExists` if the name is taken.
    fn create_dir<'a>(&'a self, path: &'a Path) -> IoFuture<'a, ()>;

    /// The names in a directory, in any order.
    fn list<'a>(&'a self, dir: &'a Path) -> IoFuture<'a, Vec<OsString>>;

    /// Describes what the path names, following symlinks.
    fn metadata<'a>(&'a self, path: &'a Path) -> IoFuture<'a, Metadata>;

    /// The absolute path of the same file, without symlinks.
    fn resolve<'a>(&'a self, path: &'a Path) -> IoFuture<'a, PathBuf>;

    /// A file's content, cut off after `limit` bytes.
    fn read<'a>(&'a self, path: &'a Path, limit: usize) -> IoFuture<'a, Vec<u8>>;

    /// Opens a file to read and append, following symlinks and creating it if need be.
    fn open<'a>(&'a self, path: &'a Path) -> IoFuture<'a, Box<dyn File>>;

    /// Creates a file with exactly these permission bits. Fails with `AlreadyExists` if the name is taken.
    fn create_new<'a>(&'a self, path: &'a Path, mode: u32) -> IoFuture<'a, Box<dyn File>>;

    /// Gives a file another name in the same directory, replacing in one step whatever file had that name.
    fn rename<'a>(&'a self, from: &'a Path, to: &'a Path) -> IoFuture<'a, ()>;

    /// Removes a file's name.
    fn remove<'a>(&'a self, path: &'a Path) -> IoFuture<'a, ()>;

    /// Makes a directory's entries durable.
    fn sync_dir<'a>(&'a self, dir: &'a Path) -> IoFuture<'a, ()>;
}

/// An open file. It stays the same file whatever happens to its name. Dropping it closes and unlocks it.
pub trait File: Send + Sync {
    /// Waits for the exclusive advisory lock (`flock`). Dropping the future gives up the wait.
    fn lock(&self) -> IoFuture<'_, ()>;

    /// Describes this file.
    fn metadata(&self) -> IoFuture<'_, Metadata>;

    /// The content from the start, cut off after `limit` bytes.
    fn read(&self, limit: usize) -> IoFuture<'_, Vec<u8>>;

    /// Appends some of the bytes, and says how many.
    fn append<'a>(&'a self, bytes: &'a [u8]) -> IoFuture<'a, usize>;

    /// Makes the content durable.
    fn sync(&self) -> IoFuture<'_, ()>;
}

/// What kind of thing a path names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileKind {
    /// A regular file.
    Regular,
    /// A directory.
    Directory,
    /// A device, pipe or socket.
    Other,
}

/// What tells one file from another, whatever their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileId {
    /// The file system.
    pub device: u64,
    /// The file within it.
    pub inode: u64,
}

/// A description of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    /// Which file it is.
    pub id: FileId,
    /// What it is.
    pub kind: FileKind,
    /// Its permission bits.
    pub mode: u32,
}

impl Metadata {
    /// For implementers of [`Fs`].
    pub fn new(id: FileId, kind: FileKind, mode: u32) -> Self {
        Self { id, kind, mode }
    }
}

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

    /// As [`Fs::metadata`], but it tells a name that is absent from a symlink that leads nowhere. The engine uses it to
    /// check what an earlier call found.
    ///
    /// The default lists the folder that lacks the name, so it needs leave to read that folder. It reports a loop of
    /// links as the error that [`Fs::metadata`] gives.
    fn presence<'a>(&'a self, path: &'a Path) -> IoFuture<'a, Presence> {
        let find = async |path| match self.metadata(path).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            found => found.map(Some),
        };
        Box::pin(async move {
            if let Some(found) = find(path).await? {
                return Ok(Presence::Present(found));
            }
            for step in steps_to(path) {
                let (Some(name), None) = (step.file_name(), find(step).await?) else { continue };
                let dir = step.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."));
                if !self.list(dir).await?.iter().any(|listed| listed == name) {
                    return Ok(Presence::Absent);
                }
                // Unless it has just been made.
                if find(step).await?.is_none() {
                    return Ok(Presence::BrokenLink(step.to_owned()));
                }
            }
            self.metadata(path).await.map(Presence::Present)
        })
    }
}

/// The folders on a path from the top down, and then the path itself.
pub(super) fn steps_to(path: &Path) -> Vec<&Path> {
    let mut steps: Vec<_> = path.ancestors().filter(|step| !step.as_os_str().is_empty()).collect();
    steps.reverse();
    steps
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

    /// As [`File::read`], when the engine checks whether somebody has changed a file that it has read. An implementation
    /// that keeps a copy of the content must not answer from it.
    fn reread(&self, limit: usize) -> IoFuture<'_, Vec<u8>> {
        self.read(limit)
    }
}

/// Whether a path leads anywhere.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Presence {
    /// It names this.
    Present(Metadata),
    /// One of its names is not in its folder.
    Absent,
    /// This start of it, which may be all of it, is a symlink that leads nowhere or round in a loop.
    BrokenLink(PathBuf),
}

/// What kind of thing a path names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    /// The file system.
    pub device: u64,
    /// The file within it.
    pub inode: u64,
}

/// A description of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

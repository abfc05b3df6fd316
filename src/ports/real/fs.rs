//! Real files, on tokio's blocking threads.

use std::ffi::OsString;
use std::fs::{self, OpenOptions, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::System;
use crate::ports::fs::steps_to;
use crate::ports::{File, FileId, FileKind, Fs, IoFuture, Metadata, Presence};

/// `flock` cannot be woken to give up, so a wait for it is a series of tries.
const LOCK_RETRY: Duration = Duration::from_millis(2);

impl Fs for System {
    fn create_dir<'a>(&'a self, path: &'a Path) -> IoFuture<'a, ()> {
        blocking(path.to_owned(), fs::create_dir)
    }

    fn list<'a>(&'a self, dir: &'a Path) -> IoFuture<'a, Vec<OsString>> {
        blocking(dir.to_owned(), |dir| fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name())).collect())
    }

    fn metadata<'a>(&'a self, path: &'a Path) -> IoFuture<'a, Metadata> {
        blocking(path.to_owned(), |path| fs::metadata(path).map(describe))
    }

    fn resolve<'a>(&'a self, path: &'a Path) -> IoFuture<'a, PathBuf> {
        blocking(path.to_owned(), fs::canonicalize)
    }

    fn read<'a>(&'a self, path: &'a Path, limit: usize) -> IoFuture<'a, Vec<u8>> {
        blocking(path.to_owned(), move |path| read_up_to(&fs::File::open(path)?, limit))
    }

    fn open<'a>(&'a self, path: &'a Path) -> IoFuture<'a, Box<dyn File>> {
        blocking(path.to_owned(), |path| read_and_append().create(true).open(path).map(boxed))
    }

    fn create_new<'a>(&'a self, path: &'a Path, mode: u32) -> IoFuture<'a, Box<dyn File>> {
        blocking(path.to_owned(), move |path| {
            let file = read_and_append().create_new(true).mode(mode).open(path)?;
            // The umask has had its say, and may have taken bits away.
            file.set_permissions(Permissions::from_mode(mode))?;
            Ok(boxed(file))
        })
    }

    fn rename<'a>(&'a self, from: &'a Path, to: &'a Path) -> IoFuture<'a, ()> {
        blocking((from.to_owned(), to.to_owned()), |(from, to)| fs::rename(from, to))
    }

    fn remove<'a>(&'a self, path: &'a Path) -> IoFuture<'a, ()> {
        blocking(path.to_owned(), fs::remove_file)
    }

    fn sync_dir<'a>(&'a self, dir: &'a Path) -> IoFuture<'a, ()> {
        blocking(dir.to_owned(), |dir| unless_unsupported(fs::File::open(dir)?.sync_all()))
    }

    fn presence<'a>(&'a self, path: &'a Path) -> IoFuture<'a, Presence> {
        blocking(path.to_owned(), |path| {
            for step in steps_to(&path) {
                let followed = match fs::symlink_metadata(step) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Presence::Absent),
                    entry => entry?.is_symlink().then(|| fs::metadata(step)),
                };
                match followed {
                    Some(Err(error)) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
                    Some(Err(_)) => return Ok(Presence::BrokenLink(step.to_owned())),
                    Some(Ok(_)) | None => {}
                }
            }
            match fs::metadata(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => Ok(Presence::Absent),
                found => found.map(describe).map(Presence::Present),
            }
        })
    }
}

/// Some file systems, such as those of shared folders, cannot sync a directory. Nothing more can be done on them.
fn unless_unsupported(synced: io::Result<()>) -> io::Result<()> {
    match synced {
        Err(error) if matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) => Ok(()),
        other => other,
    }
}

struct Open(Arc<fs::File>);

impl File for Open {
    fn lock(&self) -> IoFuture<'_, ()> {
        Box::pin(async {
            loop {
                match fs4::FileExt::try_lock(&*self.0) {
                    Ok(()) => return Ok(()),
                    Err(fs4::TryLockError::WouldBlock) => tokio::time::sleep(LOCK_RETRY).await,
                    Err(fs4::TryLockError::Error(error)) => return Err(error),
                }
            }
        })
    }

    fn metadata(&self) -> IoFuture<'_, Metadata> {
        blocking(self.0.clone(), |file| file.metadata().map(describe))
    }

    fn read(&self, limit: usize) -> IoFuture<'_, Vec<u8>> {
        blocking(self.0.clone(), move |file| {
            (&*file).rewind()?;
            read_up_to(&file, limit)
        })
    }

    fn append<'a>(&'a self, bytes: &'a [u8]) -> IoFuture<'a, usize> {
        blocking((self.0.clone(), bytes.to_vec()), |(file, bytes)| (&*file).write(&bytes))
    }

    fn sync(&self) -> IoFuture<'_, ()> {
        blocking(self.0.clone(), |file| file.sync_all())
    }
}

fn blocking<A: Send + 'static, T: Send + 'static>(
    argument: A,
    call: impl FnOnce(A) -> io::Result<T> + Send + 'static,
) -> IoFuture<'static, T> {
    Box::pin(async { tokio::task::spawn_blocking(|| call(argument)).await? })
}

fn read_and_append() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).append(true);
    options
}

fn boxed(file: fs::File) -> Box<dyn File> {
    Box::new(Open(Arc::new(file)))
}

fn read_up_to(file: &fs::File, limit: usize) -> io::Result<Vec<u8>> {
    let limit = limit as u64;
    let mut bytes = Vec::with_capacity(file.metadata()?.len().min(limit) as usize);
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn describe(metadata: fs::Metadata) -> Metadata {
    let kind = if metadata.is_file() {
        FileKind::Regular
    } else if metadata.is_dir() {
        FileKind::Directory
    } else {
        FileKind::Other
    };
    Metadata::new(FileId { device: metadata.dev(), inode: metadata.ino() }, kind, metadata.mode() & 0o7777)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    /// `/proc` answers `EINVAL`.
    #[tokio::test]
    async fn a_directory_that_cannot_be_synced_is_no_error_and_a_missing_one_is() {
        assert!(System::current().sync_dir(Path::new("/proc")).await.is_ok());
        assert!(System::current().sync_dir(Path::new("/proc/none")).await.is_err());
    }
}

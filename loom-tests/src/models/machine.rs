//! Ports under which only threads matter: time stands still, and the disk is empty and takes anything.
//!
//! Their own bookkeeping uses the standard library's primitives, which loom does not see and so does not multiply.

use std::ffi::OsString;
use std::future::{pending, ready};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use loom::future::block_on;
use loom::thread::JoinHandle;

use crate::network::Host;
use crate::ports::{BoxFuture, Clock, File, FileId, FileKind, Fs, Ids, IoFuture, Metadata, Net, Spawn};

#[derive(Default)]
pub(super) struct Machine {
    ids: AtomicU64,
    tasks: Mutex<Vec<JoinHandle<()>>>,
}

impl Machine {
    pub(super) fn wait_for_tasks(&self) {
        let tasks = std::mem::take(&mut *self.tasks.lock().unwrap());
        tasks.into_iter().for_each(super::join);
    }
}

fn done<'a, T: Send + 'a>(value: T) -> IoFuture<'a, T> {
    Box::pin(ready(Ok(value)))
}

impl Spawn for Machine {
    fn spawn(&self, _: &'static str, task: BoxFuture<'static, ()>) {
        let thread = super::spawn(|| block_on(task));
        self.tasks.lock().unwrap().push(thread);
    }
}

impl Clock for Machine {
    fn now(&self) -> Duration {
        Duration::ZERO
    }

    fn sleep_until(&self, _: Duration) -> BoxFuture<'_, ()> {
        Box::pin(pending())
    }
}

impl Ids for Machine {
    fn fresh(&self) -> u128 {
        self.ids.fetch_add(1, Ordering::Relaxed).into()
    }
}

impl Net for Machine {
    fn lookup<'a>(&'a self, _: &'a Host) -> IoFuture<'a, Vec<IpAddr>> {
        done(Vec::new())
    }
}

impl Fs for Machine {
    fn create_dir<'a>(&'a self, _: &'a Path) -> IoFuture<'a, ()> {
        done(())
    }

    fn list<'a>(&'a self, _: &'a Path) -> IoFuture<'a, Vec<OsString>> {
        done(Vec::new())
    }

    fn metadata<'a>(&'a self, _: &'a Path) -> IoFuture<'a, Metadata> {
        Sink.metadata()
    }

    fn resolve<'a>(&'a self, path: &'a Path) -> IoFuture<'a, PathBuf> {
        done(path.to_owned())
    }

    fn read<'a>(&'a self, _: &'a Path, limit: usize) -> IoFuture<'a, Vec<u8>> {
        Sink.read(limit)
    }

    fn open<'a>(&'a self, _: &'a Path) -> IoFuture<'a, Box<dyn File>> {
        done(Box::new(Sink) as _)
    }

    fn create_new<'a>(&'a self, path: &'a Path, _: u32) -> IoFuture<'a, Box<dyn File>> {
        self.open(path)
    }

    fn rename<'a>(&'a self, _: &'a Path, _: &'a Path) -> IoFuture<'a, ()> {
        done(())
    }

    fn remove<'a>(&'a self, _: &'a Path) -> IoFuture<'a, ()> {
        done(())
    }

    fn sync_dir<'a>(&'a self, _: &'a Path) -> IoFuture<'a, ()> {
        done(())
    }
}

struct Sink;

impl File for Sink {
    fn lock(&self) -> IoFuture<'_, ()> {
        done(())
    }

    fn metadata(&self) -> IoFuture<'_, Metadata> {
        done(Metadata::new(FileId { device: 0, inode: 0 }, FileKind::Regular, 0o600))
    }

    fn read(&self, _: usize) -> IoFuture<'_, Vec<u8>> {
        done(Vec::new())
    }

    fn append<'a>(&'a self, bytes: &'a [u8]) -> IoFuture<'a, usize> {
        done(bytes.len())
    }

    fn sync(&self) -> IoFuture<'_, ()> {
        done(())
    }
}

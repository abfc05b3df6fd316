//! The `Fs` port over the simulated disk. Faults can strike each call, and others move before any but a recheck.

use std::ffi::OsString;
use std::future::poll_fn;
use std::hash::Hash;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use permitsim_checker::history::{Cause, Event, Op, PortResult, WorldEvent};
use permitsim_engine::ports::{File, Fs, IoFuture, Metadata, Presence};

use super::disk::Injection;
use super::disk::{Disk, Handle};
use super::machine::ClearedCall;
use super::{Machine, Seen};
use crate::helpers::hash;

fn text(path: &Path) -> Arc<str> {
    // The check for UTF-8 is much the quicker of the two.
    path.to_str().map_or_else(|| path.to_string_lossy().into(), Arc::from)
}

impl Machine {
    fn on_disk<'a, T: Hash + 'a>(
        &'a self,
        op: Op,
        target: Arc<str>,
        act: impl FnOnce(&mut Disk, &str) -> io::Result<T> + Send + 'a,
    ) -> IoFuture<'a, T> {
        Box::pin(async move {
            let call = self.approach(op, &target, 0).await;
            self.complete(call, &target, |disk| Ok((act(disk, &target)?, PortResult::Done)))
        })
    }

    /// Does a call's work, unless a fault prevents it, and logs it.
    fn complete<T: Hash>(
        &self,
        ClearedCall { op, counts_as, injection }: ClearedCall,
        target: &Arc<str>,
        act: impl FnOnce(&mut Disk) -> io::Result<(T, PortResult)>,
    ) -> io::Result<T> {
        let mut state = self.world.lock();
        let done = match injection {
            Some(Injection::Fail(errno)) => Err(io::Error::from_raw_os_error(errno.code())),
            _ if counts_as == Op::Recheck => state.disk.in_recheck(act),
            _ => act(&mut state.disk),
        };
        let (result, value) = match (done, injection) {
            (Err(error), _) => (PortResult::Failed(error.raw_os_error().unwrap_or(libc::EIO)), Err(error)),
            (Ok(_), Some(Injection::FailAfterwards(errno))) => {
                (PortResult::DoneButFailed(errno.code()), Err(io::Error::from_raw_os_error(errno.code())))
            }
            (Ok((value, result)), _) => (result, Ok(value)),
        };
        if counts_as == Op::Rename {
            state.rechecks.entry(self.session).or_default().note_rename(value.is_ok());
        }
        let actor = state.actor;
        state.chooser.see(Seen::Returned(actor, &|| hash(value.as_ref().ok())));
        state.observe(Event::World(WorldEvent::Port { op, target: target.clone(), result }));
        state.watch_files(Cause::Engine);
        value
    }

    fn opened<'a>(
        &'a self,
        op: Op,
        path: &Path,
        open: impl FnOnce(&mut Disk, &str) -> io::Result<Handle> + Send + 'a,
    ) -> IoFuture<'a, Box<dyn File>> {
        let path = text(path);
        Box::pin(async move {
            let call = self.approach(op, &path, 0).await;
            let handle = self.complete(call, &path, |disk| Ok((open(disk, &path)?, PortResult::Done)))?;
            Ok(Box::new(OpenFile { handle, machine: self.clone(), path }) as Box<dyn File>)
        })
    }
}

impl Fs for Machine {
    fn create_dir<'a>(&'a self, path: &'a Path) -> IoFuture<'a, ()> {
        self.on_disk(Op::CreateDir, text(path), Disk::create_dir)
    }

    fn list<'a>(&'a self, dir: &'a Path) -> IoFuture<'a, Vec<OsString>> {
        self.on_disk(Op::List, text(dir), |disk, dir| disk.list(dir))
    }

    fn metadata<'a>(&'a self, path: &'a Path) -> IoFuture<'a, Metadata> {
        self.on_disk(Op::Stat, text(path), |disk, path| disk.metadata(path))
    }

    fn resolve<'a>(&'a self, path: &'a Path) -> IoFuture<'a, PathBuf> {
        self.on_disk(Op::Resolve, text(path), |disk, path| disk.resolve(path).map(PathBuf::from))
    }

    fn read<'a>(&'a self, path: &'a Path, limit: usize) -> IoFuture<'a, Vec<u8>> {
        self.on_disk(Op::Read, text(path), move |disk, path| Ok(disk.content(path)?.up_to(limit)))
    }

    fn open<'a>(&'a self, path: &'a Path) -> IoFuture<'a, Box<dyn File>> {
        self.opened(Op::Open, path, Disk::open)
    }

    fn create_new<'a>(&'a self, path: &'a Path, mode: u32) -> IoFuture<'a, Box<dyn File>> {
        self.opened(Op::Create, path, move |disk, path| disk.create_new(path, mode))
    }

    fn rename<'a>(&'a self, from: &'a Path, to: &'a Path) -> IoFuture<'a, ()> {
        self.on_disk(Op::Rename, text(to), |disk, to| disk.rename(&from.to_string_lossy(), to))
    }

    fn remove<'a>(&'a self, path: &'a Path) -> IoFuture<'a, ()> {
        self.on_disk(Op::Remove, text(path), Disk::remove)
    }

    fn sync_dir<'a>(&'a self, dir: &'a Path) -> IoFuture<'a, ()> {
        Box::pin(async {
            let dir = text(dir);
            let call = self.approach(Op::SyncDir, &dir, 0).await;
            let mut had_changes = false;
            let synced = self.complete(call, &dir, |disk| {
                had_changes = disk.sync_dir(&dir)?;
                Ok(((), PortResult::Done))
            });
            if had_changes {
                self.world.lock().chooser.see(Seen::FolderSynced);
            }
            synced
        })
    }

    fn presence<'a>(&'a self, path: &'a Path) -> IoFuture<'a, Presence> {
        Box::pin(async {
            let target = text(path);
            let call = self.approach(Op::Recheck, &target, 0).await;
            self.complete(call, &target, |disk| {
                let presence = disk.presence(&target)?;
                let is_broken = matches!(presence, Presence::BrokenLink(_));
                Ok((presence, if is_broken { PortResult::Failed(libc::ENOENT) } else { PortResult::Done }))
            })
        })
    }
}

struct OpenFile {
    machine: Machine,
    /// The name that it was opened by.
    path: Arc<str>,
    handle: Handle,
}

impl File for OpenFile {
    fn lock(&self) -> IoFuture<'_, ()> {
        Box::pin(async {
            let call = self.machine.approach(Op::Lock, &self.path, 0).await;
            if call.injection.is_none() && !self.handle.try_lock() {
                self.machine.world.observe(Event::World(WorldEvent::Contended { target: self.path.clone() }));
                poll_fn(|context| self.handle.poll_lock(context)).await;
            }
            self.machine.complete(call, &self.path, |_| Ok(((), PortResult::Done)))
        })
    }

    fn metadata(&self) -> IoFuture<'_, Metadata> {
        self.machine.on_disk(Op::Stat, self.path.clone(), |_, _| Ok(self.handle.inode().metadata()))
    }

    fn read(&self, limit: usize) -> IoFuture<'_, Vec<u8>> {
        self.machine.on_disk(Op::Read, self.path.clone(), move |_, _| Ok(self.handle.inode().cached().up_to(limit)))
    }

    fn reread(&self, limit: usize) -> IoFuture<'_, Vec<u8>> {
        self.machine.world.lock().rechecks.entry(self.machine.session).or_default().note_reread();
        self.machine.on_disk(Op::Recheck, self.path.clone(), move |_, _| Ok(self.handle.inode().cached().up_to(limit)))
    }

    fn append<'a>(&'a self, bytes: &'a [u8]) -> IoFuture<'a, usize> {
        Box::pin(async move {
            let call = self.machine.approach(Op::Write, &self.path, bytes.len()).await;
            let (wrote, result) = match call.injection {
                Some(Injection::Short(wrote)) if wrote < bytes.len() => {
                    (wrote, PortResult::Short { wrote, of: bytes.len() })
                }
                _ => (bytes.len(), PortResult::Wrote(bytes.len())),
            };
            self.machine.complete(call, &self.path, |disk| {
                disk.append(&self.handle, &bytes[..wrote]);
                Ok((wrote, result))
            })
        })
    }

    fn sync(&self) -> IoFuture<'_, ()> {
        Box::pin(async {
            let call = self.machine.approach(Op::Sync, &self.path, 0).await;
            if let Some(Injection::Fail(_)) = call.injection {
                self.handle.inode().strand_unsynced();
            }
            self.machine.complete(call, &self.path, |disk| {
                disk.sync(&self.handle);
                Ok(((), PortResult::Done))
            })
        })
    }
}

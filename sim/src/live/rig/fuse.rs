//! The home's `rules` folder, served through FUSE. Each call of the kernel is handed to the driver's thread, so the disk
//! has one owner, and its calls have one order with all else that is seen. The kernel caches nothing.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::{Duration, SystemTime};
use std::{io, thread};

use anyhow::Context;
use fuser::{
    BsdFileFlags, Config, Errno, FileAttr, FileHandle, Filesystem, FopenFlags, Generation, INodeNo, InitFlags,
    KernelConfig, LockOwner, OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate, ReplyData, ReplyDirectory,
    ReplyEmpty, ReplyEntry, ReplyOpen, ReplyWrite, Request, Session, SessionACL, TimeOrNow, WriteFlags,
};
use nix::mount::{MsFlags, mount};
use nix::unistd::{Pid, getpgid};
use permitsim_checker::history::Op;

use super::disk::{Attempt, DiskNews, LockState, ServedDisk};
use super::{Input, Inputs};
use crate::simulator::world::disk::{Entry, Injection};

const UNCACHED: &Duration = &Duration::ZERO;
const ADVICE: &str = "a live run needs FUSE: load it with `sudo modprobe fuse`, let everybody use it with \
    `sudo chmod 666 /dev/fuse`, and give a container `--device /dev/fuse`. GitHub's Ubuntu runners have it";

pub(super) type DiskCall = Box<dyn FnOnce(&mut ServedDisk) + Send>;

struct RulesFolder(Inputs);

pub(super) fn open_device() -> anyhow::Result<File> {
    let device = File::options().read(true).write(true).open("/dev/fuse");
    device.map_err(|error| anyhow::anyhow!("cannot open /dev/fuse: {error}; {ADVICE}"))
}

/// The driver must not touch this folder afterwards: it would wait for itself.
pub(super) fn serve(device: File, folder: &Path, inputs: &Inputs) -> anyhow::Result<()> {
    // Codex's sandbox, in a user namespace of its own, counts as another user.
    let options = format!("fd={},rootmode=40000,user_id=0,group_id=0,allow_other", device.as_raw_fd());
    mount(Some("permitsim"), folder, Some("fuse"), MsFlags::MS_NOSUID | MsFlags::MS_NODEV, Some(&*options))
        .with_context(|| format!("cannot mount the simulated disk; {ADVICE}"))?;
    let session = Session::from_fd(RulesFolder(inputs.clone()), device.into(), SessionACL::All, Config::default())?;
    thread::spawn(|| session.run());
    Ok(())
}

/// Sends the value of a call's result, or its error.
macro_rules! answer {
    ($reply:ident, |$value:pat_param| $send:expr) => {
        move |result: io::Result<_>| match result {
            Ok($value) => $send,
            Err(error) => $reply.error(error.into()),
        }
    };
}

impl RulesFolder {
    fn on_disk(&self, call: impl FnOnce(&mut ServedDisk) + Send + 'static) {
        drop(self.0.send(Input::Disk(Box::new(call))));
    }

    /// For a call that only a living session may make. Any other gets `EIO`, as its reply is dropped.
    fn for_session(&self, request: &Request, call: impl FnOnce(&mut ServedDisk, usize) + Send + 'static) {
        let Ok(group) = getpgid(Some(Pid::from_raw(request.pid().cast_signed()))) else { return };
        self.on_disk(move |disk| {
            if let Some(session) = disk.session_of(group) {
                call(disk, session);
            }
        });
    }
}

fn open_flags(disk: &ServedDisk) -> FopenFlags {
    FopenFlags::FOPEN_DIRECT_IO | if disk.hears_of_closes { FopenFlags::empty() } else { FopenFlags::FOPEN_NOFLUSH }
}

fn unsupported(disk: &mut ServedDisk, session: usize, what: &'static str) -> Errno {
    disk.news.push((session, DiskNews::Unsupported(what)));
    Errno::EOPNOTSUPP
}

impl Filesystem for RulesFolder {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        let wanted = InitFlags::FUSE_FLOCK_LOCKS | InitFlags::FUSE_PARALLEL_DIROPS;
        config
            .add_capabilities(wanted)
            .map_err(|lacking| io::Error::other(format!("this kernel's FUSE lacks {lacking:?}")))
    }

    fn lookup(&self, _: &Request, folder: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let (name, reply) = (name.to_owned(), answer!(reply, |found| reply.entry(UNCACHED, &found, Generation(0))));
        self.on_disk(move |it| reply(it.nodes.look_up(&it.disk, it.nodes.path_in(folder, &name))));
    }

    fn getattr(&self, _: &Request, node: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        self.on_disk(move |it| reply.attr(UNCACHED, &it.nodes.attributes(node)));
    }

    fn setattr(
        &self,
        request: &Request,
        node: INodeNo,
        mode: Option<u32>,
        _: Option<u32>,
        _: Option<u32>,
        size: Option<u64>,
        _: Option<TimeOrNow>,
        _: Option<TimeOrNow>,
        _: Option<SystemTime>,
        _: Option<FileHandle>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        _: bool,
        reply: ReplyAttr,
    ) {
        self.for_session(request, move |it, session| {
            if size.is_some_and(|size| size != it.nodes.attributes(node).size) {
                return reply.error(unsupported(
                    it,
                    session,
                    "the target truncates a file, and the disk can only append",
                ));
            }
            if let (Some(mode), Entry::File(file)) = (mode, it.nodes.entry(node)) {
                file.inode().set_mode(mode & 0o7777);
            }
            reply.attr(UNCACHED, &it.nodes.attributes(node));
        });
    }

    fn readlink(&self, _: &Request, node: INodeNo, reply: ReplyData) {
        self.on_disk(move |it| match it.nodes.entry(node) {
            Entry::Link(to) => reply.data(to.as_bytes()),
            Entry::File(_) | Entry::Dir => reply.error(Errno::EINVAL),
        });
    }

    fn unlink(&self, request: &Request, folder: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let name = name.to_owned();
        self.for_session(request, move |it, session| {
            let path = it.nodes.path_in(folder, &name);
            it.attempt(
                Attempt::new(session, Op::Remove, &path),
                move |it, _| it.disk.remove(&path),
                answer!(reply, |()| reply.ok()),
            );
        });
    }

    fn rename(
        &self,
        request: &Request,
        old_folder: INodeNo,
        old_name: &OsStr,
        folder: INodeNo,
        name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        let (old_name, name) = (old_name.to_owned(), name.to_owned());
        self.for_session(request, move |it, session| {
            if !flags.is_empty() {
                return reply.error(unsupported(
                    it,
                    session,
                    "the target renames with flags, which the disk does not know",
                ));
            }
            let (from, to) = (it.nodes.path_in(old_folder, &old_name), it.nodes.path_in(folder, &name));
            it.attempt(
                Attempt::new(session, Op::Rename, &to),
                move |it, _| it.disk.rename(&from, &to),
                answer!(reply, |()| reply.ok()),
            );
        });
    }

    /// To a scenario, `open` is what a commit does. A load only reads.
    fn open(&self, request: &Request, node: INodeNo, OpenFlags(flags): OpenFlags, _: bool, reply: ReplyOpen) {
        self.for_session(request, move |it, session| {
            let (path, how) = (it.nodes.path(node), open_flags(it));
            if let (libc::O_RDONLY, Entry::File(file)) = (flags & libc::O_ACCMODE, it.nodes.entry(node)) {
                return reply.opened(FileHandle(it.add_file(file.reopen(), path, session, flags)), how);
            }
            let call = Attempt::new(session, Op::Open, &path);
            let open = move |it: &mut ServedDisk, _| {
                let file = it.disk.open(&path)?;
                it.nodes.point_at(node, file.reopen());
                Ok(it.add_file(file, path, session, flags))
            };
            it.attempt(call, open, answer!(reply, |number| reply.opened(FileHandle(number), how)));
        });
    }

    fn create(
        &self,
        request: &Request,
        folder: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        flags: i32,
        _: bool,
        _: Owner,
        reply: ReplyCreate,
    ) {
        let (name, must_be_new) = (name.to_owned(), flags & libc::O_EXCL != 0);
        self.for_session(request, move |it, session| {
            let (path, how) = (it.nodes.path_in(folder, &name), open_flags(it));
            let call = Attempt::new(session, if must_be_new { Op::Create } else { Op::Open }, &path);
            let create = move |it: &mut ServedDisk, _| -> io::Result<(FileAttr, u64)> {
                let file = if must_be_new { it.disk.create_new(&path, mode & 0o7777) } else { it.disk.open(&path) }?;
                Ok((it.nodes.add(path.clone(), Entry::File(file.reopen())), it.add_file(file, path, session, flags)))
            };
            let reply =
                answer!(reply, |(made, number)| reply.created(UNCACHED, &made, Generation(0), FileHandle(number), how));
            it.attempt(call, create, reply);
        });
    }

    /// To a scenario, reading a whole file is one call.
    fn read(
        &self,
        _: &Request,
        _: INodeNo,
        FileHandle(number): FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let read = move |it: &mut ServedDisk, _| {
            let content = it.file(number)?.handle.inode().cached();
            let rest = content.bytes.get(offset as usize..).unwrap_or_default();
            Ok(rest[..rest.len().min(size as usize)].to_vec())
        };
        let reply = answer!(reply, |bytes| reply.data(Vec::as_slice(&bytes)));
        self.on_disk(move |it| match it.call_on(number, Op::Read) {
            Ok(call) if offset == 0 => it.attempt(call, read, reply),
            _ => reply(read(it, None)),
        });
    }

    fn write(
        &self,
        _: &Request,
        _: INodeNo,
        FileHandle(number): FileHandle,
        offset: u64,
        bytes: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let bytes = bytes.to_vec();
        self.on_disk(move |it| {
            let Ok(file) = it.file(number) else { return };
            let call = Attempt { length: bytes.len(), ..Attempt::new(file.session, Op::Write, &file.path) };
            if file.flags & libc::O_APPEND == 0 && offset != file.handle.inode().cached().bytes.len() as u64 {
                return reply.error(unsupported(
                    it,
                    call.session,
                    "the target overwrites bytes, and the disk can only append",
                ));
            }
            it.news.push((call.session, DiskNews::Offered(bytes.clone())));
            let append = move |it: &mut ServedDisk, injection| {
                let (file, mut taken) = (it.file(number)?, bytes.len());
                match injection {
                    Some(Injection::Short(room)) => taken = taken.min(room),
                    Some(Injection::FailOnClose(errno)) => file.error_on_close = Some(errno),
                    _ => {}
                }
                let file = file.handle.reopen();
                it.disk.append(&file, &bytes[..taken]);
                Ok(taken as u32)
            };
            it.attempt(call, append, answer!(reply, |taken| reply.written(taken)));
        });
    }

    fn flush(&self, _: &Request, _: INodeNo, FileHandle(number): FileHandle, _: LockOwner, reply: ReplyEmpty) {
        self.on_disk(move |it| match it.file(number).ok().and_then(|file| file.error_on_close.take()) {
            Some(errno) => reply.error(Errno::from_i32(errno.code())),
            None => reply.ok(),
        });
    }

    fn release(
        &self,
        _: &Request,
        _: INodeNo,
        FileHandle(number): FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        self.on_disk(move |it| {
            it.remove_file(number);
            reply.ok();
        });
    }

    fn fsync(&self, _: &Request, _: INodeNo, FileHandle(number): FileHandle, _: bool, reply: ReplyEmpty) {
        self.on_disk(move |it| it.sync(number, answer!(reply, |()| reply.ok())));
    }

    fn flock(
        &self,
        _: &Request,
        _: INodeNo,
        FileHandle(number): FileHandle,
        _: LockOwner,
        kind: i32,
        _: u32,
        waits: bool,
        reply: ReplyEmpty,
    ) {
        let reply = answer!(reply, |()| reply.ok());
        self.on_disk(move |it| match kind {
            libc::F_RDLCK => it.lock(number, LockState::Shared, waits, reply),
            libc::F_WRLCK => it.lock(number, LockState::Exclusive, waits, reply),
            _ => {
                it.unlock(number);
                reply(Ok(()));
            }
        });
    }

    /// A folder is also opened to be synced, so it is this call that a scenario knows as `list`.
    fn readdir(&self, request: &Request, folder: INodeNo, _: FileHandle, offset: u64, mut reply: ReplyDirectory) {
        self.for_session(request, move |it, session| {
            let path = it.nodes.path(folder);
            let call = Attempt::new(session, Op::List, &path);
            let list = move |it: &mut ServedDisk, _| -> io::Result<Vec<(FileAttr, OsString)>> {
                let names = it.disk.list(&path)?.into_iter();
                names.map(|name| Ok((it.nodes.look_up(&it.disk, it.nodes.path_in(folder, &name))?, name))).collect()
            };
            let reply = answer!(reply, |entries| {
                let mut rest = (1..).zip::<Vec<(FileAttr, OsString)>>(entries).skip(offset as usize);
                rest.any(|(next, (entry, name))| reply.add(entry.ino, next, entry.kind, name));
                reply.ok();
            });
            if offset == 0 { it.attempt(call, list, reply) } else { reply(list(it, None)) }
        });
    }

    fn fsyncdir(&self, request: &Request, folder: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        self.for_session(request, move |it, session| {
            let path = it.nodes.path(folder);
            it.attempt(
                Attempt::new(session, Op::SyncDir, &path),
                move |it, _| it.disk.sync_dir(&path).map(drop),
                answer!(reply, |()| reply.ok()),
            );
        });
    }
}

//! The simulator's disk as real processes meet it: their open files and locks, and the faults and holds that they spring.
//!
//! A call that must wait is parked with its reply unsent. Dropping such a reply answers `EIO`.

use std::collections::BTreeMap;
use std::io;
use std::task::Waker;
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use permitsim_checker::history::{Op, PortResult, WorldEvent};

use super::nodes::Nodes;
use crate::scenario::{Errno, Name, Script, Step};
use crate::simulator::world::disk::{Disk, FaultInjector, Handle, Injection, PortCall};

/// How long a try for a lock that is taken lasts. A program that tries in a loop would else never be at rest.
const FAILED_TRY: Duration = Duration::from_millis(50);

pub(super) struct ServedDisk {
    pub(super) disk: Disk,
    pub(super) faults: FaultInjector,
    pub(super) nodes: Nodes,
    /// The scenario's time, which only `advance` moves. A delay goes by it.
    pub(super) now: Duration,
    /// By session. The driver takes them.
    pub(super) news: Vec<(usize, DiskNews)>,
    /// Whether the kernel must tell us of each `close`. A held write then holds up every process that inherits the file.
    pub(super) hears_of_closes: bool,
    /// By session.
    processes: Vec<Process>,
    files: BTreeMap<u64, OpenFile>,
    handles: u64,
    parked: Vec<Parked>,
}

pub(super) enum DiskNews {
    Event(WorldEvent),
    /// Bytes that it tried to write.
    Offered(Vec<u8>),
    /// It has no file open for writing any more, or could not open one.
    StoppedWriting,
    /// It did something that the simulated disk has no model of.
    Unsupported(&'static str),
}

struct Process {
    /// `None` once it is dead.
    group: Option<Pid>,
    name: Name,
    /// While it starts: what became of each call. Codex loads its rules up to three times in one start, and all of those
    /// count as the one load that a scenario knows.
    load: Option<BTreeMap<(Op, String), Option<Injection>>>,
}

pub(super) struct OpenFile {
    pub(super) handle: Handle,
    /// The name that it was opened by.
    pub(super) path: String,
    pub(super) session: usize,
    pub(super) flags: i32,
    pub(super) error_on_close: Option<Errno>,
    lock: LockState,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LockState {
    Untried,
    Contending,
    Shared,
    Exclusive,
}

/// A call that can be held or fail.
#[derive(Clone)]
pub(super) struct Attempt {
    pub(super) session: usize,
    pub(super) op: Op,
    pub(super) path: String,
    /// How many bytes a write offers.
    pub(super) length: usize,
}

struct Parked {
    session: usize,
    until: Until,
    go_on: Box<dyn FnOnce(&mut ServedDisk)>,
}

#[derive(Clone, Copy)]
enum Until {
    Released(u64),
    Time(Duration),
    Locked { file: u64, kind: LockState, gives_up: Option<Instant> },
}

impl OpenFile {
    fn writes(&self) -> bool {
        self.flags & libc::O_ACCMODE != libc::O_RDONLY
    }
}

impl ServedDisk {
    pub(super) fn new(script: &Script) -> io::Result<Self> {
        let mut disk = Disk::new(&script.home().to_string_lossy(), script.sector);
        let root = disk.locate(Some("rules"));
        disk.create_dir(&root)?;
        disk.sync_entry(&root);
        let mut steps = script.steps.iter().flat_map(|step| step.members());
        Ok(Self {
            disk,
            faults: FaultInjector::default(),
            nodes: Nodes::new(&root),
            now: Duration::ZERO,
            news: Vec::new(),
            hears_of_closes: steps.any(|step| matches!(step, Step::Fault(fault) if fault.on_close)),
            processes: Vec::new(),
            files: BTreeMap::new(),
            handles: 0,
            parked: Vec::new(),
        })
    }

    /// The next session's process has been started.
    pub(super) fn add_process(&mut self, group: Pid, name: Name) {
        self.processes.push(Process { group: Some(group), name, load: Some(BTreeMap::new()) });
    }

    pub(super) fn end_load(&mut self, session: usize) {
        self.processes[session].load = None;
    }

    /// Nothing that the session's process does from now on reaches the disk.
    pub(super) fn cut_off(&mut self, session: usize) {
        self.processes[session].group = None;
        self.parked.retain(|parked| parked.session != session);
        self.files.retain(|_, file| file.session != session);
    }

    pub(super) fn session_of(&self, group: Pid) -> Option<usize> {
        self.processes.iter().position(|process| process.group == Some(group))
    }

    /// Whether any call is held or delayed, or waits for a lock.
    pub(super) fn keeps_somebody_waiting(&self) -> bool {
        !self.parked.is_empty() || self.files.values().any(|file| file.lock == LockState::Contending)
    }

    pub(super) fn is_busy_for(&self, session: usize) -> bool {
        self.is_writing(session) || self.parked.iter().any(|parked| parked.session == session)
    }

    fn is_writing(&self, session: usize) -> bool {
        self.files.values().any(|file| file.session == session && file.writes())
    }

    pub(super) fn add_file(&mut self, handle: Handle, path: String, session: usize, flags: i32) -> u64 {
        self.handles += 1;
        let file = OpenFile { handle, path, session, flags, error_on_close: None, lock: LockState::Untried };
        self.files.insert(self.handles, file);
        self.handles
    }

    /// It is gone if its process has been cut off.
    pub(super) fn file(&mut self, number: u64) -> io::Result<&mut OpenFile> {
        self.files.get_mut(&number).ok_or_else(|| io::Error::from_raw_os_error(libc::EBADF))
    }

    pub(super) fn remove_file(&mut self, number: u64) {
        if let Some(file) = self.files.remove(&number).filter(OpenFile::writes) {
            self.note_if_done_writing(file.session);
        }
    }

    fn note_if_done_writing(&mut self, session: usize) {
        if !self.is_writing(session) {
            self.news.push((session, DiskNews::StoppedWriting));
        }
    }

    /// Does a call's work when no hold or delay is in its way, unless a fault prevents it.
    pub(super) fn attempt<T>(
        &mut self,
        call: Attempt,
        act: impl FnOnce(&mut Self, Option<Injection>) -> io::Result<T> + 'static,
        reply: impl FnOnce(io::Result<T>) + 'static,
    ) {
        self.approach(call.clone(), move |this, injection| reply(this.complete(&call, injection, act)));
    }

    fn approach(&mut self, call: Attempt, go_on: impl FnOnce(&mut Self, Option<Injection>) + 'static) {
        let Process { name, load, .. } = &self.processes[call.session];
        if let Some(&injection) = load.as_ref().and_then(|load| load.get(&(call.op, call.path.clone()))) {
            return go_on(self, injection);
        }
        match self.faults.park(&call.as_port_call(name)) {
            Some(ticket) => self.park(&call.clone(), Until::Released(ticket), |this| this.meet_fault(call, go_on)),
            None => self.meet_fault(call, go_on),
        }
    }

    fn meet_fault(&mut self, call: Attempt, go_on: impl FnOnce(&mut Self, Option<Injection>) + 'static) {
        let Process { name, load, .. } = &mut self.processes[call.session];
        let (injection, delay) = match self.faults.fault(&call.as_port_call(name), || None) {
            Some(Injection::Delay(delay)) => (None, Some(delay)),
            other => (other, None),
        };
        load.iter_mut().for_each(|load| _ = load.insert((call.op, call.path.clone()), injection));
        match delay {
            Some(delay) => self.park(&call, Until::Time(self.now.saturating_add(delay)), |this| go_on(this, None)),
            None => go_on(self, injection),
        }
    }

    fn park(&mut self, call: &Attempt, until: Until, go_on: impl FnOnce(&mut Self) + 'static) {
        let delay = if let Until::Time(end) = until { Some(end - self.now) } else { None };
        self.tell(call.session, WorldEvent::Parked { op: call.op, target: call.path.as_str().into(), delay });
        self.parked.push(Parked { session: call.session, until, go_on: Box::new(go_on) });
    }

    fn complete<T>(
        &mut self,
        call: &Attempt,
        injection: Option<Injection>,
        act: impl FnOnce(&mut Self, Option<Injection>) -> io::Result<T>,
    ) -> io::Result<T> {
        let error = |errno: Errno| io::Error::from_raw_os_error(errno.code());
        let done = if let Some(Injection::Fail(errno)) = injection { Err(error(errno)) } else { act(self, injection) };
        let (result, value) = match (done, injection) {
            (Err(error), _) => (PortResult::Failed(error.raw_os_error().unwrap_or(libc::EIO)), Err(error)),
            (Ok(_), Some(Injection::FailAfterwards(errno))) => {
                (PortResult::DoneButFailed(errno.code()), Err(error(errno)))
            }
            (done, Some(Injection::Short(wrote))) if wrote < call.length => {
                (PortResult::Short { wrote, of: call.length }, done)
            }
            (done, _) if call.op == Op::Write => (PortResult::Wrote(call.length), done),
            (done, _) => (PortResult::Done, done),
        };
        self.tell(call.session, WorldEvent::Port { op: call.op, target: call.path.as_str().into(), result });
        if call.op == Op::Open && value.is_err() {
            self.note_if_done_writing(call.session);
        }
        value
    }

    pub(super) fn sync(&mut self, number: u64, reply: impl FnOnce(io::Result<()>) + 'static) {
        let Ok(call) = self.call_on(number, Op::Sync) else { return };
        self.approach(call.clone(), move |this, injection| {
            if let (Some(Injection::Fail(_)), Ok(file)) = (injection, this.file(number)) {
                file.handle.inode().strand_unsynced();
            }
            reply(this.complete(&call, injection, |this, _| {
                let file = this.file(number)?.handle.reopen();
                this.disk.sync(&file);
                Ok(())
            }));
        });
    }

    /// The tries of one file count as one call.
    pub(super) fn lock(
        &mut self,
        number: u64,
        kind: LockState,
        waits: bool,
        reply: impl FnOnce(io::Result<()>) + 'static,
    ) {
        let Ok(call) = self.call_on(number, Op::Lock) else { return };
        let is_first_try = self.files[&number].lock == LockState::Untried;
        let contend = {
            let call = call.clone();
            move |this: &mut Self, injection: Option<Injection>| {
                if injection.is_some() || this.try_lock(number, kind) {
                    return reply(this.complete(&call, injection, |_, _| Ok(())));
                }
                if is_first_try {
                    this.tell(call.session, WorldEvent::Contended { target: call.path.as_str().into() });
                }
                let until =
                    Until::Locked { file: number, kind, gives_up: (!waits).then(|| Instant::now() + FAILED_TRY) };
                let session = call.session;
                let go_on = move |this: &mut Self| match this.try_lock(number, kind) {
                    true => reply(this.complete(&call, None, |_, _| Ok(()))),
                    false => reply(Err(io::Error::from_raw_os_error(libc::EWOULDBLOCK))),
                };
                this.parked.push(Parked { session, until, go_on: Box::new(go_on) });
            }
        };
        if is_first_try { self.approach(call, contend) } else { contend(self, None) }
    }

    pub(super) fn unlock(&mut self, number: u64) {
        if let Some(file) = self.files.get_mut(&number) {
            (file.handle, file.lock) = (file.handle.reopen(), LockState::Untried);
        }
    }

    fn try_lock(&mut self, number: u64, kind: LockState) -> bool {
        let Some(own) = self.files.get(&number) else { return false };
        let shares = |(other, file): (&u64, &OpenFile)| {
            *other != number && file.lock == LockState::Shared && std::ptr::eq(file.handle.inode(), own.handle.inode())
        };
        let has_it = match kind {
            LockState::Shared => !own.handle.inode().is_locked(),
            _ => !self.files.iter().any(shares) && own.handle.try_lock(),
        };
        self.files.entry(number).and_modify(|own| own.lock = if has_it { kind } else { LockState::Contending });
        has_it
    }

    pub(super) fn call_on(&mut self, number: u64, op: Op) -> io::Result<Attempt> {
        self.file(number).map(|file| Attempt { session: file.session, op, path: file.path.clone(), length: 0 })
    }

    /// Lets the parked calls go on that now can.
    pub(super) fn resume(&mut self) {
        for parked in std::mem::take(&mut self.parked) {
            let may_go_on = match parked.until {
                Until::Released(ticket) => self.faults.is_released(ticket, Waker::noop()),
                Until::Time(end) => end <= self.now,
                Until::Locked { file, kind, gives_up } => {
                    self.try_lock(file, kind) || gives_up.is_some_and(|time| time <= Instant::now())
                }
            };
            if may_go_on { (parked.go_on)(self) } else { self.parked.push(parked) }
        }
    }

    fn tell(&mut self, session: usize, event: WorldEvent) {
        self.news.push((session, DiskNews::Event(event)));
    }
}

impl Attempt {
    pub(super) fn new(session: usize, op: Op, path: &str) -> Self {
        Self { session, op, path: path.to_owned(), length: 0 }
    }

    fn as_port_call<'a>(&'a self, session: &'a Name) -> PortCall<'a> {
        PortCall { op: self.op, target: &self.path, session, length: self.length }
    }
}

//! A file: its cached and durable bytes, and its advisory lock. It lives as long as a name or a handle refers to it.

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, MutexGuard, OnceLock};
use std::task::{Context, Poll, Waker};

use permitsim_checker::history::{Attributes, RuleFile};
use permitsim_engine::ports::{FileId, FileKind, Metadata};

use super::View;
use super::power::UnsyncedPart;
use crate::helpers::Lock;

/// Bytes that never change, so that their reading as rules can be kept with them.
#[derive(Default)]
pub(crate) struct FileContent {
    pub(crate) bytes: Vec<u8>,
    pub(in crate::simulator::world) reading: OnceLock<Arc<RuleFile>>,
}

impl FileContent {
    fn new(bytes: Vec<u8>) -> Arc<Self> {
        Arc::new(Self { bytes, reading: OnceLock::new() })
    }

    pub(crate) fn up_to(&self, limit: usize) -> Vec<u8> {
        self.bytes[..limit.min(self.bytes.len())].to_vec()
    }
}

/// What stands at the path of a rule file.
pub(crate) enum WatchedFile {
    File { inode: u64, content: Arc<FileContent>, attributes: Attributes },
    BrokenLink,
}

impl WatchedFile {
    pub(crate) fn inode(&self) -> Option<u64> {
        if let Self::File { inode, .. } = self { Some(*inode) } else { None }
    }

    /// If it has been read.
    pub(crate) fn reading(&self) -> Option<&Arc<RuleFile>> {
        if let Self::File { content, .. } = self { content.reading.get() } else { None }
    }

    pub(crate) fn attributes(&self) -> Attributes {
        if let Self::File { attributes, .. } = self {
            *attributes
        } else {
            Attributes { is_link: true, ..Attributes::default() }
        }
    }
}

/// Equal if nothing has been written in between, not merely if the bytes are the same.
impl PartialEq for WatchedFile {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File { content, .. }, Self::File { content: other, .. }) => Arc::ptr_eq(content, other),
            _ => self.inode() == other.inode(),
        }
    }
}

pub(crate) struct Inode {
    number: u64,
    state: Lock<InodeState>,
}

struct InodeState {
    mode: u32,
    cached: Arc<FileContent>,
    /// As long as `cached` or shorter: the engine can only append, and outside edits are synced at once.
    durable: Arc<FileContent>,
    /// Bytes whose sync failed. As on Linux they then count as clean, so a later sync does not write them.
    stranded: Range<usize>,
    watched: bool,
    handles: u64,
    holder: Option<u64>,
    waiters: Vec<Waker>,
}

impl Inode {
    pub(super) fn new(number: u64, mode: u32) -> Arc<Self> {
        let empty = Arc::<FileContent>::default();
        let state = InodeState {
            mode,
            cached: empty.clone(),
            durable: empty,
            stranded: 0..0,
            watched: false,
            handles: 0,
            holder: None,
            waiters: Vec::new(),
        };
        Arc::new(Self { number, state: Lock::new(state) })
    }

    fn state(&self) -> MutexGuard<'_, InodeState> {
        self.state.lock()
    }

    pub(super) fn open(self: &Arc<Self>) -> Handle {
        let mut state = self.state();
        state.handles += 1;
        Handle { inode: self.clone(), number: state.handles }
    }

    pub(crate) fn metadata(&self) -> Metadata {
        Metadata::new(FileId { device: 1, inode: self.number }, FileKind::Regular, self.state().mode)
    }

    pub(crate) fn set_mode(&self, mode: u32) {
        self.state().mode = mode;
    }

    pub(crate) fn cached(&self) -> Arc<FileContent> {
        self.state().cached.clone()
    }

    pub(super) fn watch(&self, view: View, is_link: bool) -> WatchedFile {
        let mut state = self.state();
        state.watched = true;
        let content = if view == View::Cached { &state.cached } else { &state.durable };
        WatchedFile::File {
            inode: self.number,
            content: content.clone(),
            attributes: Attributes { mode: state.mode, is_link },
        }
    }

    pub(super) fn is_watched(&self) -> bool {
        self.state().watched
    }

    pub(crate) fn is_locked(&self) -> bool {
        self.state().holder.is_some()
    }

    pub(super) fn append(&self, bytes: &[u8]) {
        let mut state = self.state();
        state.cached = FileContent::new([&state.cached.bytes, bytes].concat());
    }

    /// Replaces the bytes, durably.
    pub(super) fn overwrite(&self, bytes: Vec<u8>) {
        let mut state = self.state();
        state.cached = FileContent::new(bytes);
        state.durable = state.cached.clone();
        state.stranded = 0..0;
    }

    pub(super) fn sync(&self) {
        let mut state = self.state();
        state.durable = state.cached.clone();
        if !state.stranded.is_empty() {
            let mut bytes = state.cached.bytes.clone();
            bytes[state.stranded.clone()].fill(0);
            state.durable = FileContent::new(bytes);
        }
    }

    pub(crate) fn strand_unsynced(&self) {
        let mut state = self.state();
        let start = if state.stranded.is_empty() { state.durable.bytes.len() } else { state.stranded.start };
        state.stranded = start..state.cached.bytes.len();
    }

    /// Keeps the unsynced sectors that survive. Where the file reaches past one that did not, it holds NUL bytes.
    pub(super) fn lose_power(&self, sector: usize, mut survives: impl FnMut(UnsyncedPart) -> bool) {
        let (cached, mut bytes) = {
            let state = self.state();
            if Arc::ptr_eq(&state.cached, &state.durable) {
                return;
            }
            (state.cached.clone(), state.durable.bytes.clone())
        };
        let (synced, written) = (bytes.len(), cached.bytes.len());
        assert!(synced <= written, "synced bytes that were never written");
        for number in (synced / sector..written.div_ceil(sector)).filter(|_| synced < written) {
            if survives(UnsyncedPart::Sector(number)) {
                let unsynced = synced.max(number * sector)..written.min((number + 1).saturating_mul(sector));
                bytes.resize(unsynced.start, 0);
                bytes.extend_from_slice(&cached.bytes[unsynced]);
            }
        }
        if bytes.len() < written && survives(UnsyncedPart::Length) {
            bytes.resize(written, 0);
        }
        self.overwrite(bytes);
    }
}

/// An open file. Dropping it releases its lock, as the kernel does for a process that dies.
pub(crate) struct Handle {
    inode: Arc<Inode>,
    number: u64,
}

impl Handle {
    pub(crate) fn inode(&self) -> &Inode {
        &self.inode
    }

    /// Another handle to the same file, which does not share this one's lock.
    pub(crate) fn reopen(&self) -> Self {
        self.inode.open()
    }

    pub(crate) fn try_lock(&self) -> bool {
        *self.inode.state().holder.get_or_insert(self.number) == self.number
    }

    pub(crate) fn poll_lock(&self, context: &mut Context<'_>) -> Poll<()> {
        if self.try_lock() {
            return Poll::Ready(());
        }
        self.inode.state().waiters.push(context.waker().clone());
        Poll::Pending
    }
}

/// By its file.
impl Hash for Handle {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.inode.number.hash(hasher);
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let mut state = self.inode.state();
        if state.holder.take_if(|holder| *holder == self.number).is_some() {
            // All of them: `flock` promises no order.
            state.waiters.drain(..).for_each(Waker::wake);
        }
    }
}

//! Calls to the disk and to name lookup.

use serde::{Deserialize, Serialize};

/// A port call that can fail or be held.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Op {
    CreateDir,
    List,
    Stat,
    Resolve,
    Read,
    Open,
    Create,
    Lock,
    Write,
    Sync,
    Rename,
    Remove,
    SyncDir,
    Lookup,
    /// A second look at a file or folder, or a call that a commit makes only because of what it saw there. These calls
    /// give way to nobody and count for no other op, so a schedule or an `nth` means the same however many there are.
    Recheck,
}

impl Op {
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

    /// Whether it can do its work and report an error all the same.
    pub fn can_fail_afterwards(self) -> bool {
        matches!(self, Self::Rename | Self::Sync | Self::SyncDir)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PortResult {
    Done,
    /// A write that took all its bytes.
    Wrote(usize),
    Short {
        wrote: usize,
        of: usize,
    },
    /// With the system's error number.
    Failed(i32),
    /// The call did its work, and reported an error all the same.
    DoneButFailed(i32),
    /// A lookup found what a `dns` step had set.
    Unusual,
}

impl PortResult {
    /// Whether a commit that gets this from that call has gone wrong. Clearing up, a folder that is there already, a
    /// file that has been replaced and a write that a signal interrupted are all in a day's work.
    pub fn fails_a_commit(self, op: Op) -> bool {
        match (op, self) {
            (Op::Remove | Op::Lookup, _)
            | (Op::CreateDir, Self::Failed(libc::EEXIST))
            | (Op::Write, Self::Failed(libc::EINTR))
            | (Op::Resolve | Op::Stat | Op::Recheck, Self::Failed(libc::ENOENT)) => false,
            _ => matches!(self, Self::Failed(_) | Self::DoneButFailed(_)),
        }
    }
}

//! Which calls of a commit count as [`Op::Recheck`].
//!
//! An undisturbed commit makes a fixed series of calls, which scenarios count in their schedules and in `nth`. Once it
//! has looked at its file again, only the rest of that series keeps its own ops. Whatever else it does is a recheck.

use crate::scenario::Op;

/// Follows the commits of one session, which come one at a time.
#[derive(Default)]
pub(super) struct Rechecks {
    has_reread: bool,
    /// The call of the fixed series that comes after the second look.
    next_fixed: Option<Op>,
}

impl Rechecks {
    pub(super) fn note_reread(&mut self) {
        self.has_reread = true;
    }

    /// The op that this call counts as.
    pub(super) fn count_as(&mut self, op: Op) -> Op {
        // Every commit begins with this call.
        if op == Op::CreateDir {
            *self = Self { has_reread: false, next_fixed: Some(Op::Rename) };
        }
        let is_fixed = self.next_fixed.take_if(|next| *next == op).is_some() || !self.has_reread || op == Op::Lookup;
        if is_fixed { op } else { Op::Recheck }
    }

    /// Hears how a call that counted as a rename has ended.
    pub(super) fn note_rename(&mut self, succeeded: bool) {
        self.next_fixed = Some(if succeeded { Op::SyncDir } else { Op::Remove });
    }
}

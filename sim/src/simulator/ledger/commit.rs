//! How a commit went, by the disk's log alone.

use permitsim_engine::rules::CommitOutcome;
use permitsim_engine::semantics::Append;

use crate::scenario::Op;
use crate::simulator::history::{PortResult, Rule};

/// An answer's request to save a rule, from the moment that the engine took it.
pub(crate) struct Commit {
    pub(crate) rule: Rule,
    /// Whether the prompt had proposed that rule.
    pub(crate) proposed: bool,
    /// Whether it put the rule into a file that did not have it.
    pub(crate) added_its_rule: bool,
    pub(crate) outcome: Option<CommitOutcome>,
    progress: Progress,
    /// There has been an edit from outside, so the file that it has open may no longer be in the folder.
    pub(super) is_disturbed: bool,
    detached: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    BeforeCommitPoint,
    /// Appending in place, it has found the rule there and need not write.
    FoundInPlace,
    /// Appending in place, it has read a file that we may not see. Only the engine knows if the rule was there.
    ReadOutOfSight,
    PastCommitPoint,
    /// The first error decides, whatever the engine goes on to do.
    Erred(CommitOutcome),
}

impl Commit {
    pub(super) fn new(rule: Rule, proposed: bool) -> Self {
        Self {
            rule,
            proposed,
            added_its_rule: false,
            outcome: None,
            progress: Progress::BeforeCommitPoint,
            is_disturbed: false,
            detached: false,
        }
    }

    /// It has a task of its own.
    pub(super) fn detach(&mut self) {
        self.detached = true;
    }

    pub(crate) fn is_detached(&self) -> bool {
        self.detached
    }

    pub(super) fn see(
        &mut self,
        op: Op,
        result: PortResult,
        append: Append,
        is_text: bool,
        on_disk: impl Fn(&Rule) -> bool,
    ) {
        let is_error = match (op, result) {
            // Clearing up, a directory that is there already, and a file that has been replaced are all in a day's work.
            (Op::Remove | Op::Lookup, _)
            | (Op::CreateDir, PortResult::Failed(libc::EEXIST))
            | (Op::Resolve | Op::Stat | Op::Recheck, PortResult::Failed(libc::ENOENT)) => false,
            _ => matches!(result, PortResult::Failed(_) | PortResult::DoneButFailed(_)),
        };
        let in_place = append == Append::Plain;
        self.progress = match (self.progress, op, result) {
            (Progress::Erred(_), ..) => return,
            (Progress::PastCommitPoint, ..) if is_error && !in_place => Progress::Erred(CommitOutcome::InDoubt),
            (_, Op::Rename, _) if is_error => Progress::Erred(CommitOutcome::InDoubt),
            _ if is_error => Progress::Erred(CommitOutcome::Failed),
            (_, Op::Rename, _) => Progress::PastCommitPoint,
            (_, Op::Read, _) if in_place && self.is_disturbed => Progress::ReadOutOfSight,
            (_, Op::Read, _) if in_place && is_text && on_disk(&self.rule) => Progress::FoundInPlace,
            // In place, the commit point is the write that completes the line. A lone line break that only ends an
            // earlier line is not it; the last byte of a line that had been cut there is.
            (_, Op::Write, PortResult::Wrote(bytes))
                if in_place && (bytes > 1 || self.added_its_rule || on_disk(&self.rule)) =>
            {
                Progress::PastCommitPoint
            }
            (_, Op::Write, _) => Progress::BeforeCommitPoint,
            (unchanged, ..) => unchanged,
        };
    }

    pub(super) fn hear(&mut self, reported: CommitOutcome) {
        if (self.progress, reported) == (Progress::ReadOutOfSight, CommitOutcome::Committed) {
            self.progress = Progress::FoundInPlace;
        }
        // It may have given up on carrying an edit over, which no call shows.
        if self.is_disturbed && (self.progress, reported) == (Progress::PastCommitPoint, CommitOutcome::InDoubt) {
            self.progress = Progress::Erred(reported);
        }
    }

    pub(super) fn end(&mut self) -> CommitOutcome {
        *self.outcome.insert(match self.progress {
            Progress::BeforeCommitPoint | Progress::ReadOutOfSight => CommitOutcome::Failed,
            Progress::FoundInPlace | Progress::PastCommitPoint => CommitOutcome::Committed,
            Progress::Erred(outcome) => outcome,
        })
    }

    pub(super) fn crash(&mut self) -> CommitOutcome {
        *self.outcome.insert(match self.progress {
            Progress::BeforeCommitPoint | Progress::FoundInPlace | Progress::ReadOutOfSight => CommitOutcome::Failed,
            Progress::PastCommitPoint => CommitOutcome::InDoubt,
            Progress::Erred(outcome) => outcome,
        })
    }
}

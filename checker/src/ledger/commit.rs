//! How one commit went, by the disk's log.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use super::{Direction, Moment, RequestFacts, RuleChange};
use crate::history::{CommitOutcome, Op, PortResult, RequestNo, RuleFile, SessionNo};
use crate::read::{Append, Rule, read_rules};

/// An attempt to save a rule. What rests on it holds it, so it outlives the request that asked for it.
pub(crate) struct Attempt {
    pub(super) request: RequestNo,
    pub(super) session: SessionNo,
    pub(crate) began: Moment,
    pub(crate) rule: Rule,
    /// The request had been dropped before the answer came.
    pub(crate) is_for_a_dropped_owner: bool,
    pub(super) outcome: Cell<Option<CommitOutcome>>,
}

impl Attempt {
    pub(super) fn new(request: RequestNo, facts: &RequestFacts, rule: Rule) -> Self {
        let is_for_a_dropped_owner = facts.was_dropped_undecided();
        Self {
            request,
            session: facts.session,
            began: facts.named_at,
            rule,
            is_for_a_dropped_owner,
            outcome: Cell::new(None),
        }
    }

    pub(crate) fn outcome(&self) -> Option<CommitOutcome> {
        self.outcome.get()
    }
}

/// Whether an open prompt had proposed the rule that an answer asks to save.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Proposal {
    Made,
    Absent,
    /// The history does not say what was proposed.
    Unknown,
    /// Nor does it say which rule is meant, so the commit's rule is only the widest that it can be.
    Guessed,
}

/// An answer's request to save a rule, from the moment that the engine took it.
pub(crate) struct Commit {
    pub(crate) attempt: Rc<Attempt>,
    pub(crate) proposal: Proposal,
    /// Its proposal was [`Proposal::Guessed`] at first.
    pub(super) was_guessed: bool,
    pub(crate) has_task: bool,
    /// Whether it put the rule into a file that did not have it.
    pub(crate) added_its_rule: bool,
    /// What the engine has said of it, and what the disk's log shows once it has ended.
    pub(crate) reported: Option<CommitOutcome>,
    pub(crate) shown: Option<CommitOutcome>,
    /// From outside: the line that the engine says it wrote, if that is not plainly the rule.
    pub(crate) odd_line: Option<OddLine>,
    progress: Progress,
    pub(super) has_renamed: bool,
    /// The file as somebody else left it, if they edited it while the commit was carrying an earlier edit over.
    pub(super) second_edit: Option<Option<Arc<RuleFile>>>,
    /// The rules that others have appended while it ran, whether or not the file had them already.
    pub(super) appended: Vec<Rule>,
    /// The bytes of the latest edit, if that only appended.
    pub(super) last_appended: Vec<u8>,
    /// An edit has left its file damaged.
    pub(super) met_damage: bool,
    /// The path that it opened.
    pub(crate) file: Option<Arc<str>>,
    pub(crate) interference: Interference,
    /// What others have changed since its new file was synced. It has had its last look, so a rename undoes these.
    pub(super) window: Option<Vec<RuleChange>>,
    /// What its renames have undone, and it has not yet carried over.
    pub(super) overwritten: Vec<RuleChange>,
}

pub(crate) enum OddLine {
    /// It takes Starlark to tell what it says.
    Code,
    NoRule,
    Another(Rule),
}

/// What somebody else has done to a commit's own file while it ran.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Interference {
    pub(crate) edits: u32,
    /// The path came to name another file, or none.
    pub(crate) replaced: bool,
    /// An edit took its rule out, or left the file in a state that no rule can be added to.
    pub(crate) spoiled: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    BeforeCommitPoint,
    /// Appending in place, it has found the rule there and need not write.
    FoundInPlace,
    /// Appending in place, it has read a file that has left the folder. Only the engine knows if the rule was there.
    ReadOutOfSight,
    PastCommitPoint,
    /// The first error decides, whatever the engine goes on to do.
    Erred(CommitOutcome),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Finished,
    Crashed,
}

impl Commit {
    pub(super) fn new(attempt: Rc<Attempt>, proposal: Proposal) -> Self {
        Self {
            attempt,
            proposal,
            was_guessed: proposal == Proposal::Guessed,
            has_task: false,
            added_its_rule: false,
            reported: None,
            shown: None,
            odd_line: None,
            progress: Progress::BeforeCommitPoint,
            has_renamed: false,
            second_edit: None,
            appended: Vec::new(),
            last_appended: Vec::new(),
            met_damage: false,
            file: None,
            interference: Interference::default(),
            window: None,
            overwritten: Vec::new(),
        }
    }

    pub(crate) fn rule(&self) -> &Rule {
        &self.attempt.rule
    }

    /// The worse of what the disk shows and what the engine says.
    pub(crate) fn outcome(&self) -> Option<CommitOutcome> {
        self.attempt.outcome()
    }

    /// Whether it has two edits to combine, which it may not be able to.
    pub(crate) fn may_meet_a_conflict(&self) -> bool {
        self.second_edit.is_some()
    }

    /// Whether this change of its own only puts a rule back as the second of two edits left it, or carries over one
    /// that the first appended. If either did damage, their bytes together can spell any rule.
    pub(super) fn restores_second_edit(&self, change: &RuleChange) -> bool {
        let Some(theirs) = &self.second_edit else { return false };
        let (is_added, is_own) = (change.direction == Direction::Added, change.rule == *self.rule());
        let is_as_they_left_it = theirs.as_ref().is_some_and(|file| file.has(&change.rule)) == is_added;
        (is_as_they_left_it || is_added && (self.met_damage || self.appended.contains(&change.rule)))
            && (!is_own || !is_added && self.interference.spoiled)
    }

    /// Whether a rule of the second edit is gone only because its bytes, which `file` has kept, now stand behind the damage
    /// that the first did. In a damaged file, a call of several lines is no rule.
    pub(super) fn hides_second_edit(&self, rule: &Rule, file: Option<&RuleFile>) -> bool {
        let keeps_its_bytes = |file: &RuleFile| file.is_damaged() && file.bytes().ends_with(&self.last_appended);
        self.second_edit.is_some()
            && self.met_damage
            && file.is_some_and(keeps_its_bytes)
            && read_rules(&self.last_appended).rules.contains(rule)
    }

    /// Whether this is somebody's append that it carries over, seen under another name of its file.
    pub(super) fn shows_through_a_link(&self, change: &RuleChange) -> bool {
        self.file.as_ref().is_some_and(|own| *own != change.file)
            && change.direction == Direction::Added
            && self.appended.contains(&change.rule)
    }

    /// Lines that are carried over behind damage may not read as the rules that they were.
    pub(super) fn carries_onto_damage(&self) -> bool {
        self.second_edit.iter().flatten().any(|file| file.is_damaged())
    }

    pub(super) fn has_erred(&self) -> bool {
        matches!(self.progress, Progress::Erred(_))
    }

    /// `finds_rule` if a read of its file would show the rule, and `is_on_disk` if any intact line has it.
    pub(super) fn see(&mut self, op: Op, result: PortResult, append: Append, finds_rule: bool, is_on_disk: bool) {
        let (is_error, in_place) = (result.fails_a_commit(op), append == Append::Plain);
        // What it goes on to carry over from a file that was taken away can undo more of what was done in the window.
        let stays_open = self.interference.replaced && self.has_renamed;
        self.has_renamed |= op == Op::Rename;
        if (op == Op::Create || op == Op::Sync) && !stays_open {
            self.window = (op == Op::Sync).then(Vec::new);
        }
        self.progress = match (self.progress, op, result) {
            (Progress::Erred(_), ..) => return,
            (Progress::PastCommitPoint, ..) if is_error && !in_place => Progress::Erred(CommitOutcome::InDoubt),
            (_, Op::Rename, _) if is_error => Progress::Erred(CommitOutcome::InDoubt),
            _ if is_error => Progress::Erred(CommitOutcome::Failed),
            (_, Op::Rename, _) => Progress::PastCommitPoint,
            (unchanged, ..) if !in_place => unchanged,
            (_, Op::Read, _) if self.interference.replaced => Progress::ReadOutOfSight,
            (_, Op::Read, _) if finds_rule => Progress::FoundInPlace,
            // In place, the commit point is the write that completes the line. A lone line break that only ends an
            // earlier line is not it; the last byte of a line that had been cut there is.
            (_, Op::Write, PortResult::Wrote(bytes))
                if bytes > 1 || self.added_its_rule || is_on_disk || self.interference.edits > 0 =>
            {
                Progress::PastCommitPoint
            }
            (_, Op::Write, _) => Progress::BeforeCommitPoint,
            (unchanged, ..) => unchanged,
        };
    }

    pub(super) fn end(&mut self, ending: Ending) -> CommitOutcome {
        let is_vouched_for = self.reported == Some(CommitOutcome::Committed);
        let shown = match (self.progress, ending) {
            (Progress::Erred(outcome), _) => outcome,
            (Progress::PastCommitPoint | Progress::FoundInPlace, Ending::Finished) => CommitOutcome::Committed,
            (Progress::ReadOutOfSight, Ending::Finished) if is_vouched_for => CommitOutcome::Committed,
            (Progress::PastCommitPoint, Ending::Crashed) => CommitOutcome::InDoubt,
            (Progress::BeforeCommitPoint | Progress::FoundInPlace | Progress::ReadOutOfSight, _) => {
                CommitOutcome::Failed
            }
        };
        let outcome = self.reported.map_or(shown, |reported| reported.min(shown));
        self.shown = Some(shown);
        self.attempt.outcome.set(Some(outcome));
        outcome
    }
}

#[cfg(test)]
mod tests {
    use CommitOutcome::{Committed, Failed, InDoubt};
    use PortResult::{Done, DoneButFailed, Short, Wrote};

    use super::*;

    const EIO: PortResult = PortResult::Failed(libc::EIO);
    const WRITTEN: [(Op, PortResult); 3] = [(Op::Create, Done), (Op::Write, Wrote(40)), (Op::Sync, Done)];

    fn commit(append: Append, calls: &[(Op, PortResult)]) -> Commit {
        let mut commit = Commit::new(crate::ledger::tests::attempt(None), Proposal::Made);
        calls.iter().for_each(|(op, result)| commit.see(*op, *result, append, false, false));
        commit
    }

    #[test]
    fn the_rename_is_the_commit_point_and_the_first_error_decides() {
        for (then, finished, crashed) in [
            (&[][..], Failed, Failed),
            (&[(Op::Rename, Done), (Op::SyncDir, Done)], Committed, InDoubt),
            (&[(Op::Rename, EIO)], InDoubt, InDoubt),
            (&[(Op::Rename, DoneButFailed(libc::EIO))], InDoubt, InDoubt),
            (&[(Op::Rename, Done), (Op::SyncDir, EIO), (Op::SyncDir, Done)], InDoubt, InDoubt),
            (&[(Op::Sync, EIO), (Op::Rename, Done), (Op::SyncDir, Done)], Failed, Failed),
            (
                &[(Op::Remove, EIO), (Op::CreateDir, PortResult::Failed(libc::EEXIST)), (Op::Rename, Done)],
                Committed,
                InDoubt,
            ),
        ] {
            let ended = |ending| commit(Append::Atomic, &[&WRITTEN[..], then].concat()).end(ending);
            assert_eq!([ended(Ending::Finished), ended(Ending::Crashed)], [finished, crashed], "{then:?}");
        }
    }

    #[test]
    fn in_place_the_write_that_completes_the_line_is_the_commit_point() {
        let cut = Short { wrote: 10, of: 40 };
        for (writes, outcome) in [
            (&[Wrote(40)][..], Committed),
            (&[cut, Wrote(30)], Committed),
            (&[cut, EIO], Failed),
            (&[Wrote(1)], Failed),
        ] {
            let calls: Vec<_> = writes.iter().map(|result| (Op::Write, *result)).collect();
            assert_eq!(commit(Append::Plain, &calls).end(Ending::Finished), outcome, "{writes:?}");
        }
    }

    #[test]
    fn the_engines_report_can_only_make_an_outcome_worse() {
        for (last, reported, outcome) in [(Done, InDoubt, InDoubt), (Done, Failed, Failed), (EIO, Committed, InDoubt)] {
            let mut commit = commit(Append::Atomic, &[(Op::Rename, Done), (Op::SyncDir, last)]);
            commit.reported = Some(reported);
            assert_eq!(commit.end(Ending::Finished), outcome);
        }
    }

    #[test]
    fn the_window_opens_at_the_sync_and_shuts_when_the_commit_begins_again() {
        let is_open = |calls: &[_]| commit(Append::Atomic, calls).window.is_some();
        let again = [&WRITTEN[..], &[(Op::Create, Done)]].concat();
        assert_eq!([is_open(&WRITTEN[..2]), is_open(&WRITTEN), is_open(&again)], [false, true, false]);
    }
}

//! A rule that the engine has reported as saved stays on disk, unless somebody outside removes it.
//!
//! A rule that goes missing is reported at once: a crash at that instant would find it gone.
//!
//! Premise: the power is lost, and a rule has been reported as saved since it last was. The crash of a process leaves
//! the page cache, so it tests no sync. Nor does a power loss once somebody else has synced the file, or one
//! that keeps all that was not synced.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Check, Tally};
use crate::history::{CommitOutcome, RequestNo, SessionNo, View};
use crate::ledger::{Author, Direction, Ledger, RuleChange};
use crate::read::Rule;

#[derive(Default)]
pub(super) struct SavedRuleSurvives {
    /// Each with its file. A copy in another file does not stand in for it.
    saved: BTreeSet<(Rule, Arc<str>)>,
    /// Those that only the engine's own sync can bring through a power loss.
    untested: BTreeSet<(Rule, Arc<str>)>,
    /// The latest power loss has been counted, and nothing has been found missing since.
    is_counted: bool,
    /// From outside, only the next start shows what a power loss has left.
    awaits_start: bool,
}

impl Check for SavedRuleSurvives {
    fn save_reported(&mut self, request: RequestNo, outcome: CommitOutcome, ledger: &Ledger, tally: &mut Tally<'_>) {
        let commit = ledger.requests[request].commit.as_ref();
        let (View::Inside, CommitOutcome::Committed, Some(commit)) = (ledger.view, outcome, commit) else { return };
        let rule = commit.rule();
        let has_it = |file: &&Arc<str>| ledger.disk.files.get(*file).is_some_and(|content| content.has(rule));
        match (commit.file.as_ref().filter(has_it), commit.file.as_ref().zip(ledger.excuse_for_absence(commit))) {
            (Some(file), _) => self.note_saved(rule, file),
            (None, Some((file, cause))) => tally.excuse(rule, file, cause),
            (None, None) => {
                tally.fail(format_args!("the rule {rule} was reported as saved, but is not in its rule file"));
            }
        }
    }

    fn rule_changed(&mut self, change: &RuleChange, ledger: &Ledger, tally: &mut Tally<'_>) {
        let RuleChange { file, rule, direction, author } = change;
        if let (View::Outside, Direction::Added, Author::Engine(_)) = (ledger.view, direction, author) {
            return self.note_saved(rule, file);
        }
        let key = (rule.clone(), file.clone());
        if *direction == Direction::Added || !self.saved.remove(&key) {
            return;
        }
        self.untested.remove(&key);
        let how = match (author.excuse(), author) {
            (Some(cause), _) => return tally.excuse(rule, file, cause),
            (None, Author::Unseen) => return tally.abstain(),
            (None, Author::PowerLoss) => "the power loss took it away",
            (None, Author::Nobody) => "it was gone at the next start",
            (None, _) => "another commit took it away",
        };
        self.awaits_start = false;
        if !(*author == Author::PowerLoss && std::mem::take(&mut self.is_counted)) {
            tally.exercise();
        }
        tally.violate(format_args!("the rule {rule} was reported as saved, but {how}"));
    }

    fn edited(&mut self, file: &Arc<str>, ledger: &Ledger, _: &mut Tally<'_>) {
        if ledger.view == View::Inside {
            self.untested.retain(|(_, its)| its != file);
        }
    }

    fn power_lost(&mut self, kept_all: bool, ledger: &Ledger, tally: &mut Tally<'_>) {
        self.awaits_start = ledger.view == View::Outside;
        self.is_counted = ledger.view == View::Inside && !std::mem::take(&mut self.untested).is_empty() && !kept_all;
        if self.is_counted {
            tally.exercise();
        }
    }

    fn session_started(&mut self, session: SessionNo, ledger: &Ledger, tally: &mut Tally<'_>) {
        if std::mem::take(&mut self.awaits_start) && !std::mem::take(&mut self.untested).is_empty() {
            if ledger.sessions[session].shows_rules() { tally.exercise() } else { tally.abstain() }
        }
    }

    fn session_refused(&mut self, session: SessionNo, ledger: &Ledger, tally: &mut Tally<'_>) {
        self.session_started(session, ledger, tally);
    }
}

impl SavedRuleSurvives {
    fn note_saved(&mut self, rule: &Rule, file: &Arc<str>) {
        if self.saved.insert((rule.clone(), file.clone())) {
            self.untested.insert((rule.clone(), file.clone()));
        }
    }
}

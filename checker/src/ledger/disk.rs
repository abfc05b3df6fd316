//! Which rules are in which file, who put them there or took them out, and which are durable.
//!
//! An outside edit takes no lock. A commit looks at its file once more before its rename, so only a change that comes
//! after its new file was synced can be undone by that rename. That stretch is the commit's *window*.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use super::commit::Attempt;
use super::support::push;
use super::{Consequence, Justification, Ledger};
use crate::OutsideCause;
use crate::history::{Actor, Cause, RequestNo, RuleFile, View};
use crate::read::{Health, Rule, read_rules};

/// Seen from outside, the rules are one file of this name.
pub const ONLY_FILE: &str = "rules";

#[derive(Default)]
pub(crate) struct Disk {
    pub(crate) files: BTreeMap<Arc<str>, Arc<RuleFile>>,
    durable: BTreeMap<Arc<str>, Arc<RuleFile>>,
    pub(super) rules: BTreeMap<Rule, Presence>,
    /// From outside: how a rule would have come there, if a start finds it although no save has succeeded.
    expected: BTreeMap<Rule, Vec<Justification>>,
    /// What a rename has undone, by file. Until that file is synced, a power loss can undo it again.
    at_risk: BTreeMap<Arc<str>, BTreeSet<Rule>>,
    power_was_lost: bool,
    /// Whether the history has said what is durable. If one from outside does not, all that is on disk counts as that.
    shows_syncs: bool,
    /// Whose commit made the latest rename.
    pub(super) renamer: Option<RequestNo>,
    /// A commit's file has been replaced under it. Until none is under way, the lock keeps no two apart.
    pub(super) lock_is_void: bool,
}

#[derive(Default)]
pub(super) struct Presence {
    pub(super) files: Vec<Arc<str>>,
    /// How it got there.
    pub(super) justifications: Vec<Justification>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RuleChange {
    pub(crate) file: Arc<str>,
    pub(crate) rule: Rule,
    pub(crate) direction: Direction,
    pub(crate) author: Author,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Added,
    Removed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Author {
    /// With the request whose answer it was saving.
    Engine(Option<RequestNo>),
    /// Somebody else, at first hand or through a commit that carried their change over.
    Editor,
    /// A rename undid what somebody else did in that commit's window.
    Window,
    PowerLoss,
    /// A start found it so.
    Nobody,
    /// Somebody else changed the file, and the rule may or may not be there still.
    Unseen,
}

impl Author {
    pub(crate) fn excuse(self) -> Option<OutsideCause> {
        match self {
            Self::Editor => Some(OutsideCause::Removed),
            Self::Window => Some(OutsideCause::RenameWindow),
            Self::Engine(_) | Self::PowerLoss | Self::Nobody | Self::Unseen => None,
        }
    }
}

impl RuleChange {
    fn undoes(&self, other: &Self) -> bool {
        self.direction != other.direction && self.rule == other.rule && self.file == other.file
    }
}

impl Disk {
    pub(crate) fn has(&self, rule: &Rule) -> bool {
        self.rules.contains_key(rule)
    }

    /// From outside: whether an answer has asked for the rule, and no save has succeeded.
    pub(crate) fn expects(&self, rule: &Rule) -> bool {
        self.expected.contains_key(rule)
    }

    pub(crate) fn is_durable(&self, file: &str, rule: &Rule) -> bool {
        self.durable.get(file).is_some_and(|file| file.has(rule))
    }

    pub(crate) fn is_damaged(&self) -> bool {
        self.files.values().any(|file| file.is_damaged())
    }

    /// The rule is rightly there, however it first came.
    pub(super) fn accept(&mut self, rule: &Rule) {
        self.rules.get_mut(rule).into_iter().for_each(|presence| presence.justifications = vec![Justification::Given]);
    }

    pub(super) fn expect_rule(&mut self, attempt: &Rc<Attempt>) {
        push(self.expected.entry(attempt.rule.clone()).or_default(), Justification::Loaded(attempt.clone()));
    }

    pub(super) fn stop_expecting(&mut self, rule: &Rule, is_stale: impl Fn(&Justification) -> bool) {
        let Some(expected) = self.expected.get_mut(rule) else { return };
        expected.retain(|justification| !is_stale(justification));
        if expected.is_empty() {
            self.expected.remove(rule);
        }
    }

    pub(super) fn lose_power(&mut self) {
        self.power_was_lost = true;
    }

    pub(super) fn rest(&mut self) {
        if std::mem::take(&mut self.power_was_lost) {
            self.at_risk.clear();
        }
    }
}

/// The rules that were appended to a program which had been cut between CR and LF. Ending its line mends it, and the
/// rest of its rules load again.
fn line_after_a_cut(old: Option<&RuleFile>, new: Option<&RuleFile>) -> Option<Vec<Rule>> {
    let old = old.filter(|old| old.is_damaged() && old.bytes().ends_with(b"\r"))?;
    let line = read_rules(new.filter(|new| new.is_on_trust())?.bytes().strip_prefix(old.bytes())?);
    (!line.has_code && line.health == Health::Sound).then_some(line.rules)
}

impl Ledger {
    pub(super) fn change_file(&mut self, path: &Arc<str>, content: Option<&Arc<RuleFile>>, cause: Cause, actor: Actor) {
        let old = match content {
            Some(content) => self.disk.files.insert(path.clone(), content.clone()),
            None => self.disk.files.remove(path),
        };
        let (old, new) = (old.as_deref(), content.map(Arc::as_ref));
        let is_edit = matches!(cause, Cause::Edit | Cause::Replacement);
        if is_edit {
            self.note_interference(path, old, content, cause);
        }
        let (removed, added): (Vec<_>, Vec<_>) = match self.view {
            View::Inside => (RuleFile::only_in(old, new).cloned().collect(), RuleFile::only_in(new, old).collect()),
            // Saves have added rules since the text was last shown.
            View::Outside => (
                self.disk.rules.keys().filter(|rule| !new.is_some_and(|file| file.has(rule))).cloned().collect(),
                RuleFile::only_in(new, None).filter(|rule| !self.disk.has(rule)).collect(),
            ),
        };
        let author = match cause {
            Cause::Engine => Author::Engine(actor.request()),
            Cause::Edit | Cause::Replacement => Author::Editor,
            Cause::PowerLoss => Author::PowerLoss,
            Cause::Unexplained if self.disk.power_was_lost => Author::PowerLoss,
            Cause::Unexplained => Author::Nobody,
        };
        let removed = removed.into_iter().map(|rule| (rule, Direction::Removed));
        let line = line_after_a_cut(old, new).filter(|_| cause == Cause::Engine);
        for (rule, direction) in removed.chain(added.into_iter().map(|rule| (rule.clone(), Direction::Added))) {
            let loads_again = direction == Direction::Added && line.as_ref().is_some_and(|line| !line.contains(&rule));
            let author = if loads_again { Author::Editor } else { author };
            let change = self.trace_author(RuleChange { file: path.clone(), rule, direction, author });
            self.apply(change);
        }
        if cause == Cause::Unexplained {
            self.disk.rest();
        }
    }

    fn note_interference(
        &mut self,
        path: &Arc<str>,
        old: Option<&RuleFile>,
        content: Option<&Arc<RuleFile>>,
        cause: Cause,
    ) {
        let new = content.map(Arc::as_ref);
        for request in &self.committing {
            let commit = self.requests[*request].commit.as_mut().filter(|commit| commit.file.as_ref() == Some(path));
            let Some(commit) = commit else { continue };
            let has_rule = |file: Option<&RuleFile>| file.is_some_and(|file| file.has(commit.rule()));
            let is_odd = new.is_some_and(|file| file.health() != Health::Sound || file.is_on_trust());
            commit.interference.spoiled |= has_rule(old) && !has_rule(new) || is_odd;
            let appended = new.and_then(|new| new.bytes().strip_prefix(old.map_or(&[][..], RuleFile::bytes)));
            commit.last_appended = appended.unwrap_or_default().to_vec();
            let appended = read_rules(&commit.last_appended).rules;
            if commit.has_renamed && commit.interference.edits > 0 {
                commit.second_edit = Some(content.cloned());
                // A rule that the rename brought back is rightly there once somebody has appended it again.
                commit
                    .overwritten
                    .retain(|lost| lost.direction == Direction::Removed || !appended.contains(&lost.rule));
            }
            commit.appended.extend(appended);
            commit.met_damage |= new.is_some_and(RuleFile::is_damaged);
            commit.interference.edits += 1;
            commit.interference.replaced |= cause == Cause::Replacement;
            self.disk.lock_is_void |= cause == Cause::Replacement;
        }
    }

    /// The commit that replaced the file still has it open, and owes these lines as if its rename had undone them.
    pub(super) fn append_late(&mut self, lines: &RuleFile) {
        let running = self.disk.renamer.filter(|request| self.committing.contains(request));
        let Some(commit) = running.and_then(|request| self.requests[request].commit.as_mut()) else { return };
        let Some(file) = commit.file.clone() else { return };
        let current = self.disk.files.get(&file);
        if commit.interference.edits > 0 {
            commit.second_edit.get_or_insert_with(|| current.cloned());
        }
        commit.interference.edits += 1;
        commit.appended.extend_from_slice(lines.rules());
        commit.interference.spoiled |= lines.health() != Health::Sound || lines.is_on_trust();
        for rule in RuleFile::only_in(Some(lines), current.map(Arc::as_ref)) {
            let (direction, author) = (Direction::Removed, Author::Window);
            let lost = RuleChange { file: file.clone(), rule: rule.clone(), direction, author };
            commit.overwritten.extend((!commit.overwritten.contains(&lost)).then_some(lost));
        }
    }

    /// Tells a commit's own changes from those in which it only undoes, or carries over, somebody else's.
    fn trace_author(&mut self, mut change: RuleChange) -> RuleChange {
        let writer = if let Author::Engine(writer) = change.author { writer } else { None };
        if let Some(commit) = writer.and_then(|request| self.requests[request].commit.as_mut()) {
            let is_own = change.direction == Direction::Added && change.rule == *commit.rule();
            if let Some(place) = commit.overwritten.iter().position(|lost| change.undoes(lost)) {
                commit.overwritten.swap_remove(place);
                change.author = Author::Editor;
            } else if !is_own && commit.window.iter().flatten().any(|late| change.undoes(late)) {
                change.author = Author::Window;
                commit.overwritten.push(change.clone());
                self.disk.at_risk.entry(change.file.clone()).or_default().insert(change.rule.clone());
            } else if commit.restores_second_edit(&change)
                || !is_own && commit.shows_through_a_link(&change)
                || commit.hides_second_edit(&change.rule, self.disk.files.get(&change.file).map(Arc::as_ref))
            {
                change.author = Author::Editor;
            }
            if change.author == Author::Editor {
                // It is carried over, and not yet durable.
                self.disk.at_risk.entry(change.file.clone()).or_default().insert(change.rule.clone());
            }
        }
        let is_at_risk = || self.disk.at_risk.get(&change.file).is_some_and(|rules| rules.contains(&change.rule));
        if change.author == Author::PowerLoss && is_at_risk() {
            change.author = Author::Window;
        }
        let may_be_undone = change.author == Author::Editor || self.disk.lock_is_void;
        for request in self.committing.iter().filter(|request| Some(**request) != writer) {
            let Some(commit) = &mut self.requests[*request].commit else { continue };
            commit.overwritten.retain(|lost| !change.undoes(lost));
            commit.window.iter_mut().filter(|_| may_be_undone).for_each(|window| window.push(change.clone()));
        }
        change
    }

    fn apply(&mut self, change: RuleChange) {
        match change.direction {
            Direction::Added => self.add_rule(&change),
            Direction::Removed => self.remove_rule(&change),
        }
        self.consequences.push(Consequence::RuleChanged(change));
    }

    fn add_rule(&mut self, RuleChange { file, rule, author, .. }: &RuleChange) {
        let writer = if let Author::Engine(writer) = author { *writer } else { None };
        let expected = self.disk.expected.get(rule).filter(|_| matches!(author, Author::Nobody | Author::PowerLoss));
        // A save that its process did not live to report is in doubt.
        let was_cut_short =
            expected.into_iter().flatten().filter_map(Justification::attempt).any(|it| self.was_cut_short(it));
        let own = writer.and_then(|request| self.requests[request].commit.as_mut()).filter(|own| own.rule() == rule);
        let is_given = own.is_none() && expected.is_none();
        let justifications = match (own, expected) {
            (Some(commit), _) => {
                commit.added_its_rule = true;
                vec![Justification::Loaded(commit.attempt.clone())]
            }
            (None, Some(expected)) if !was_cut_short => expected.clone(),
            (None, _) => vec![Justification::Given],
        };
        for session in self.loading.clone().into_iter().filter(|_| rule.allows()) {
            justifications.iter().for_each(|it| self.add_allowance(session, rule.clone(), it.clone()));
        }
        let presence = self.disk.rules.entry(rule.clone()).or_default();
        presence.files.push(file.clone());
        justifications.into_iter().for_each(|justification| push(&mut presence.justifications, justification));
        if self.view == View::Outside && !self.disk.shows_syncs && is_given && rule.restricts() {
            self.consequences.push(Consequence::Durable { file: file.clone(), rule: rule.clone() });
        }
    }

    pub(super) fn was_cut_short(&self, attempt: &Attempt) -> bool {
        attempt.outcome().is_none() && self.sessions.get(attempt.session).is_none_or(|session| !session.alive)
    }

    fn remove_rule(&mut self, RuleChange { file, rule, .. }: &RuleChange) {
        if let Some(presence) = self.disk.rules.get_mut(rule) {
            presence.files.retain(|other| other != file);
            if presence.files.is_empty() {
                self.disk.rules.remove(rule);
            }
        }
        for session in &self.loading {
            self.sessions[*session].steady.remove(&(file.clone(), rule.clone()));
        }
    }

    /// From outside: the engine says that it has saved this rule, for that request's answer if any.
    pub(super) fn add_saved_rule(&mut self, rule: &Rule, writer: Option<RequestNo>) {
        let (file, author) = (Arc::<str>::from(ONLY_FILE), Author::Engine(writer));
        let change = RuleChange { file: file.clone(), rule: rule.clone(), direction: Direction::Added, author };
        if !self.disk.has(rule) {
            self.add_rule(&change);
        }
        self.consequences.push(Consequence::RuleChanged(change));
        self.disk.expected.remove(rule);
        self.disk.accept(rule);
        let is_durable = rule.restricts() && !self.disk.shows_syncs;
        self.consequences.extend(is_durable.then(|| Consequence::Durable { file, rule: rule.clone() }));
    }

    pub(super) fn lose_sight_of_disk(&mut self) {
        self.disk.files.clear();
        self.disk.expected.clear();
        for (rule, presence) in std::mem::take(&mut self.disk.rules) {
            let (direction, author) = (Direction::Removed, Author::Unseen);
            let changes =
                presence.files.into_iter().map(|file| RuleChange { file, rule: rule.clone(), direction, author });
            self.consequences.extend(changes.map(Consequence::RuleChanged));
        }
    }

    pub(super) fn sync_file(&mut self, path: &Arc<str>) {
        self.disk.at_risk.remove(path);
        self.change_durable_file(path, self.disk.files.get(path).cloned());
    }

    pub(super) fn change_durable_file(&mut self, path: &Arc<str>, content: Option<Arc<RuleFile>>) {
        self.disk.shows_syncs = true;
        let old = match &content {
            Some(content) => self.disk.durable.insert(path.clone(), content.clone()),
            None => self.disk.durable.remove(path),
        };
        let restrictions = RuleFile::only_in(content.as_deref(), old.as_deref()).filter(|rule| rule.restricts());
        self.consequences
            .extend(restrictions.map(|rule| Consequence::Durable { file: path.clone(), rule: rule.clone() }));
    }
}

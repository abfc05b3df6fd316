//! The model of a start: which rules a session gets, and whether it may start at all.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Model, Opinion, Session};
use crate::history::{Op, PortResult, RuleFile, SessionNo};
use crate::ledger::Ledger;
use crate::read::{BrokenRules, Health, Rule};

type Files = BTreeMap<Arc<str>, Arc<RuleFile>>;

pub(super) struct Load {
    /// The files that have not changed since it began. They count whether or not the engine reads them.
    steady: Files,
    /// Any other counts as it was when it was read.
    read: Files,
    failed: bool,
    /// A link was broken at some moment, and the engine may have met it then.
    may_fail: bool,
    /// By the engine's account, some rule of the files is in its memory.
    has_a_rule: bool,
}

/// What the files that a session loads mean for its start.
pub(super) struct Prospect {
    pub(super) may_start: bool,
    pub(super) may_refuse: bool,
    pub(super) drops_all: bool,
    /// The model cannot tell whether a file is damaged, and damage would drop all rules.
    pub(super) may_drop_all: bool,
}

impl Prospect {
    pub(super) fn of<'a>(files: impl Iterator<Item = &'a Arc<RuleFile>> + Clone, ledger: &Ledger) -> Self {
        // An example that names a path depends on the entries of other files, and each file is evaluated alone.
        let mentions = |file: &RuleFile, word| String::from_utf8_lossy(file.bytes()).contains(word);
        let is_contingent = |file: &Arc<RuleFile>| {
            file.is_on_trust()
                && mentions(file, "match")
                && files.clone().any(|other| !Arc::ptr_eq(other, file) && mentions(other, "host_executable"))
        };
        let has = |wanted| files.clone().any(|file| file.health() == wanted && !is_contingent(file));
        let (is_lenient, is_unsure) =
            (ledger.switches().broken_rules == BrokenRules::DropAll, files.clone().any(is_contingent));
        let drops_all = is_lenient && has(Health::Unparsable);
        // With damage of both kinds, it depends on which is met first.
        let may_start = drops_all || !has(Health::Unparsable) && !has(Health::Unreadable);
        let may_refuse = !may_start || has(Health::Unreadable) || is_unsure;
        Self { may_start, may_refuse, drops_all, may_drop_all: is_lenient && is_unsure && !drops_all }
    }

    pub(super) fn judge(&self, started: bool, name: &str) -> Opinion {
        match (started, self.may_start, self.may_refuse) {
            (true, false, _) => Opinion::Objects(format!("session {name} started, but could not have all its rules")),
            (false, _, false) => Opinion::Objects(format!("session {name} did not start, but nothing was wrong")),
            (_, true, true) => Opinion::Abstains,
            _ => Opinion::Agrees,
        }
    }
}

impl Load {
    pub(super) fn begin(ledger: &Ledger) -> Self {
        let may_fail = ledger.disk.files.values().any(|file| file.is_broken_link());
        Self { steady: ledger.disk.files.clone(), read: Files::new(), failed: false, may_fail, has_a_rule: false }
    }

    pub(super) fn change(&mut self, path: &Arc<str>, content: Option<&RuleFile>) {
        self.steady.remove(path);
        self.may_fail |= content.is_some_and(RuleFile::is_broken_link);
    }

    pub(super) fn remember(&mut self, rules: &[Rule]) {
        let files = self.steady.values().chain(self.read.values());
        self.has_a_rule |= rules.iter().any(|rule| files.clone().any(|file| file.has(rule)));
    }

    pub(super) fn see(&mut self, op: Op, target: &Arc<str>, result: PortResult, ledger: &Ledger) {
        match (op, result) {
            (Op::List | Op::Recheck, PortResult::Failed(libc::ENOENT)) => {}
            (_, PortResult::Failed(_)) => self.failed = true,
            (Op::Read, _) => self.read.extend(ledger.disk.files.get(target).map(|file| (target.clone(), file.clone()))),
            _ => {}
        }
    }
}

impl Session {
    /// Rules that are left out at a start or a refresh must not go in silence.
    pub(super) fn missing_warning(&mut self, is_owed: bool, name: &str) -> Option<Opinion> {
        let has_warned = std::mem::take(&mut self.has_warned);
        (is_owed && !has_warned).then(|| Opinion::Objects(format!("session {name} dropped rules with no warning")))
    }
}

impl Model {
    pub(super) fn start(&mut self, session: SessionNo, started: bool, ledger: &Ledger) -> Opinion {
        let facts = &ledger.sessions[session];
        let settings = &facts.config.settings;
        let mut prospect = Prospect { may_start: true, may_refuse: false, drops_all: false, may_drop_all: false };
        if let Some(Load { steady: mut files, mut read, failed, may_fail, has_a_rule }) = self.loads.remove(&session) {
            files.append(&mut read);
            // Where damage drops all rules, a folder behind a broken link counts as empty.
            if ledger.switches().broken_rules == BrokenRules::DropAll && !files.is_empty() {
                settings.rule_dirs().iter().for_each(|dir| drop(files.remove(dir.trim_end_matches('/'))));
            }
            prospect = Prospect::of(files.values(), ledger);
            prospect.may_start &= !failed;
            prospect.may_refuse |= failed || may_fail;
            // Either is permitted, so the model follows the engine.
            prospect.drops_all |= prospect.may_drop_all && self.sessions[session].has_warned && !has_a_rule;

            let Session { files: loaded, rules, loaded: count, .. } = &mut self.sessions[session];
            for dir in if prospect.drops_all || files.is_empty() { Vec::new() } else { settings.rule_dirs() } {
                let inside =
                    files.iter().filter(|(path, _)| path.strip_prefix(&dir).is_some_and(|name| !name.contains('/')));
                loaded.extend(inside.map(|(_, file)| file.clone()));
            }
            rules.extend(loaded.iter().flat_map(|file| file.rules()).cloned());
            *count = rules.len();
        }
        if facts.config.denies_everything() {
            (prospect.may_start, prospect.may_refuse) = (false, true);
        }
        let is_owed_a_warning = self.rebuild_lists(session, settings.network.profile, ledger) || prospect.drops_all;
        let silence = self.sessions[session].missing_warning(is_owed_a_warning && started, &facts.name);
        silence.unwrap_or_else(|| prospect.judge(started, &facts.name))
    }
}

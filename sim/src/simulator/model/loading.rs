//! The model of a start: which rules a session gets, and whether it may start at all.

use std::collections::BTreeMap;
use std::sync::Arc;

use permitsim_engine::semantics::BrokenRules;

use super::{Model, Opinion};
use crate::scenario::Op;
use crate::simulator::history::{Actor, Health, PortResult, Rule, SessionNo};
use crate::simulator::ledger::Ledger;

type Files = BTreeMap<Arc<str>, (Health, Arc<[Rule]>)>;

#[derive(Default)]
pub(super) struct Disk {
    files: Files,
    loads: BTreeMap<SessionNo, Load>,
    /// Whether anybody has ever edited the files from outside.
    pub(super) edited: bool,
}

#[derive(Default)]
struct Load {
    /// The files that have not changed since it began. They count whether or not the engine reads them.
    steady: Files,
    /// Any other counts as it was when it was read.
    read: Files,
    failed: bool,
}

impl Disk {
    pub(super) fn begin_loading(&mut self, session: SessionNo, parent: Option<SessionNo>) {
        if parent.is_none() {
            self.loads.insert(session, Load { steady: self.files.clone(), ..Load::default() });
        }
    }

    pub(super) fn stop_loading(&mut self, session: SessionNo) {
        self.loads.remove(&session);
    }

    pub(super) fn change(&mut self, file: &Arc<str>, health: Health, rules: &Arc<[Rule]>) {
        self.files.insert(file.clone(), (health, rules.clone()));
        self.loads.values_mut().for_each(|load| drop(load.steady.remove(file)));
    }

    pub(super) fn is_damaged(&self) -> bool {
        self.files.values().any(|(health, _)| *health != Health::Sound)
    }

    pub(super) fn see(&mut self, actor: Actor, op: Op, target: &Arc<str>, result: PortResult) {
        let Actor::Start(session) = actor else { return };
        let Some(load) = self.loads.get_mut(&session) else { return };
        match (op, result) {
            (Op::List, PortResult::Failed(libc::ENOENT)) => {}
            (_, PortResult::Failed(_)) => load.failed = true,
            (Op::Read, _) => load.read.extend(self.files.get(target).map(|file| (target.clone(), file.clone()))),
            _ => {}
        }
    }
}

impl Model {
    pub(super) fn start(&mut self, session: SessionNo, started: bool, ledger: &Ledger) -> Opinion {
        let config = &ledger.config;
        let (mut may_start, mut may_refuse) = (true, denies_everything(ledger));
        if let Some(Load { mut steady, mut read, failed }) = self.disk.loads.remove(&session) {
            steady.append(&mut read);
            let has = |wanted| steady.values().any(|(health, _)| *health == wanted);
            let drops_all = has(Health::Unparsable) && config.semantics.broken_rules == BrokenRules::DropAll;
            // With damage of both kinds, it depends on which is met first.
            may_start = !failed && (drops_all || !has(Health::Unparsable) && !has(Health::Unreadable));
            may_refuse |= !may_start || has(Health::Unreadable);

            let rules = &mut self.sessions[session].rules;
            for dir in ledger.rule_dirs.iter().filter(|_| !drops_all) {
                let files =
                    steady.iter().filter(|(file, _)| file.strip_prefix(dir).is_some_and(|name| !name.contains('/')));
                rules.extend(files.flat_map(|(_, (_, rules))| rules.iter().cloned()));
            }
            rules.extend(config.rules.managed.policy().prefix_rules().map(Rule::from));
        }
        self.rebuild_lists(session, config.network.profile, ledger);
        let name = &ledger.names.sessions[session];
        match (started, may_start, may_refuse) {
            (true, false, _) => Opinion::Objects(format!("session {name} started, but could not have all its rules")),
            (false, _, false) => Opinion::Objects(format!("session {name} did not start, but nothing was wrong")),
            _ => Opinion::Agrees,
        }
    }
}

fn denies_everything(ledger: &Ledger) -> bool {
    let network = &ledger.config.network;
    let own = network.environments.values().flat_map(|own| &own.deny);
    let mut denies = network.deny.iter().chain(&network.managed.deny).chain(own);
    denies.any(|pattern| matches!(&*pattern.to_string(), "*" | "**.*"))
}

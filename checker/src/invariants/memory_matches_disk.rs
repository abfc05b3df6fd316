//! When nothing is moving, every allow rule in a session's memory is in a rule file, and every host on its live allow
//! list is in the settings or in such a rule.
//!
//! Premise: the engine comes to rest with such a rule or host in memory, after it came there or left a file.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Check, Tally};
use crate::OutsideCause;
use crate::history::{CommitOutcome, RequestNo, SessionNo, View};
use crate::ledger::{Direction, Ledger, Moment, RuleChange};
use crate::read::{Decision, Host, Protocol, Rule};

#[derive(Default)]
pub(super) struct MemoryMatchesDisk {
    /// Of the live sessions.
    memories: BTreeMap<SessionNo, Memory>,
    removals: BTreeMap<Rule, Removal>,
    /// The allow rules that have left a file since the last rest.
    vanished: Vec<Rule>,
}

#[derive(Default)]
struct Memory {
    rules: BTreeSet<Rule>,
    /// Those on its allow list that the settings do not put there.
    hosts: BTreeSet<Host>,
    /// What has not been judged yet.
    new_rules: BTreeSet<Rule>,
    new_hosts: BTreeSet<Host>,
}

/// Somebody else has taken a rule away.
struct Removal {
    at: Moment,
    file: Arc<str>,
    cause: OutsideCause,
}

impl Check for MemoryMatchesDisk {
    fn remembered(&mut self, session: SessionNo, rules: &[Rule], _: &Ledger, _: &mut Tally<'_>) {
        for rule in rules.iter().filter(|rule| rule.allows()) {
            let memory = self.memories.entry(session).or_default();
            memory.rules.insert(rule.clone());
            memory.new_rules.insert(rule.clone());
        }
    }

    fn listed_hosts(
        &mut self,
        session: SessionNo,
        added: &[Host],
        removed: &[Host],
        ledger: &Ledger,
        _: &mut Tally<'_>,
    ) {
        let (config, memory) = (&ledger.sessions[session].config, self.memories.entry(session).or_default());
        let unconfigured =
            added.iter().filter(|host| !config.user.allow.names(host) && !config.managed.allow.names(host));
        removed.iter().for_each(|host| _ = memory.hosts.remove(host));
        memory.new_hosts.extend(unconfigured.filter(|host| memory.hosts.insert((*host).clone())).cloned());
    }

    fn rule_changed(&mut self, change: &RuleChange, ledger: &Ledger, _: &mut Tally<'_>) {
        let RuleChange { file, rule, direction, author } = change;
        if ledger.view == View::Inside && *direction == Direction::Removed && rule.allows() {
            match author.excuse() {
                Some(cause) => {
                    self.removals.insert(rule.clone(), Removal { at: ledger.now, file: file.clone(), cause })
                }
                None => self.removals.remove(rule),
            };
            self.vanished.push(rule.clone());
        }
    }

    /// An edit of a commit's own file can take away the place where its rule was about to appear.
    fn save_reported(&mut self, request: RequestNo, outcome: CommitOutcome, ledger: &Ledger, _: &mut Tally<'_>) {
        let commit = ledger.requests[request].commit.as_ref().filter(|_| outcome == CommitOutcome::Committed);
        if let Some(commit) = commit.filter(|commit| !ledger.disk.has(commit.rule()))
            && let (Some(cause), Some(file)) = (ledger.excuse_for_absence(commit), &commit.file)
        {
            self.removals.insert(commit.rule().clone(), Removal { at: ledger.now, file: file.clone(), cause });
        }
    }

    fn session_crashed(&mut self, session: SessionNo, _: &Ledger, _: &mut Tally<'_>) {
        self.memories.remove(&session);
    }

    fn idle(&mut self, ledger: &Ledger, tally: &mut Tally<'_>) {
        for (session, memory) in &mut self.memories {
            for rule in &self.vanished {
                memory.new_rules.extend(memory.rules.get(rule).cloned());
                memory.new_hosts.extend(rule.host().and_then(|host| memory.hosts.get(host)).cloned());
            }
            if memory.new_rules.is_empty() && memory.new_hosts.is_empty() {
                continue;
            }
            let (name, began) = (&ledger.sessions[*session].name, ledger.rules_of(*session).began);
            // Counts the case, and says whether none of these rules is on disk with nobody else to blame.
            let is_unbacked = |rules: &[Rule], tally: &mut Tally<'_>| {
                let is_on_disk = rules.iter().any(|rule| ledger.disk.has(rule));
                let mut removals = rules.iter().filter_map(|rule| self.removals.get_key_value(rule));
                let removal = removals.find(|(_, removal)| !is_on_disk && removal.at > began);
                match removal {
                    Some((rule, Removal { file, cause, .. })) => tally.excuse(rule, file, *cause),
                    None => tally.exercise(),
                }
                !is_on_disk && removal.is_none()
            };
            for rule in std::mem::take(&mut memory.new_rules) {
                if is_unbacked(std::slice::from_ref(&rule), tally) {
                    tally.violate(format_args!("session {name} holds the rule {rule}, which is in no rule file"));
                }
            }
            for host in std::mem::take(&mut memory.new_hosts).into_iter().filter(|host| memory.hosts.contains(host)) {
                let rules = Protocol::ALL.map(|protocol| Rule::Host(host.clone(), protocol, Decision::Allow));
                // A host that a rule in memory puts there is judged with that rule.
                if !rules.iter().any(|rule| memory.rules.contains(rule)) && is_unbacked(&rules, tally) {
                    tally.violate(format_args!(
                        "session {name} has {host} on its allow list, but no rule file allows it"
                    ));
                }
            }
        }
        self.vanished.clear();
    }
}

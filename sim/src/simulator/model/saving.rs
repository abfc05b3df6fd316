//! The model of an amendment: what counts before the disk has answered, and what after.

use std::time::Duration;

use permitsim_engine::rules::{CommitOutcome, Decision};
use permitsim_engine::semantics::Commit;

use super::{Model, Opinion, Stage};
use crate::scenario::Op;
use crate::simulator::history::{Entry, Observation, PortResult, RequestNo, Rule};
use crate::simulator::ledger::{Key, Ledger};

#[derive(Default)]
pub(super) struct Saving {
    began: Option<Duration>,
    /// A host amendment waits for those that were answered before it.
    has_had_its_turn: bool,
    /// It is in the live lists, saved or not.
    is_live: bool,
    /// It must not reach the disk.
    is_refused: bool,
    /// Something has happened that may make it fail.
    has_excuse: bool,
    /// What the engine has said of it.
    reported: Option<CommitOutcome>,
}

/// The rule that a request's answer asks to save and, for a host amendment, the request's key.
fn amendment(request: RequestNo, ledger: &Ledger) -> Option<(&Rule, Option<&Key>)> {
    let facts = &ledger.requests[request];
    let rule = &facts.commit.as_ref()?.rule;
    Some((rule, facts.key.as_ref().filter(|_| matches!(rule, Rule::Host(..)))))
}

fn names_its_host(rule: &Rule, key: &Key) -> bool {
    matches!(rule, Rule::Host(host, ..) if *host == key.host)
}

impl Model {
    pub(super) fn begin_commit(&mut self, request: RequestNo, ledger: &Ledger) -> Stage {
        self.requests[request].saving = Some(Saving::default());
        if let Some((_, Some(_))) = amendment(request, ledger) {
            self.sessions[ledger.requests[request].session].amending.push_back(Some(request));
            self.deny_at_once(request, ledger);
        }
        Stage::Waiting
    }

    fn deny_at_once(&mut self, request: RequestNo, ledger: &Ledger) {
        let Some((rule, Some(key))) = amendment(request, ledger) else { return };
        let session = &mut self.sessions[ledger.requests[request].session];
        if ledger.config.semantics.commit == Commit::DurableFirst && rule.decision() == Decision::Forbidden {
            session.grants.insert(key.clone(), false);
            if names_its_host(rule, key) {
                session.lists.add(&self.configured, rule);
                session.lists.lasting.insert(key.host.clone());
            }
        }
    }

    /// Sees each thing that a commit does.
    pub(super) fn follow_commit(&mut self, request: RequestNo, entry: &Entry, ledger: &Ledger) {
        let (Some(saving), Some((rule, key))) = (&mut self.requests[request].saving, amendment(request, ledger)) else {
            return;
        };
        saving.has_excuse |= *saving.began.get_or_insert(entry.at) != entry.at
            || match entry.what {
                Observation::Port { op: Op::CreateDir, result: PortResult::Failed(libc::EEXIST), .. } => false,
                Observation::Port { result: PortResult::Failed(_) | PortResult::DoneButFailed(_), .. } => true,
                // The file's own code can keep a new line from loading.
                Observation::Port { op: Op::Read, .. } => self.disk.edited || self.disk.is_damaged(),
                Observation::Contended { .. } => true,
                _ => false,
            };
        if let Observation::CommitReported { outcome, .. } = entry.what {
            saving.reported = Some(outcome);
        }
        let (session, decision) = (ledger.requests[request].session, rule.decision());
        let is_first = self.sessions[session].amending.front() == Some(&Some(request));
        let Some(key) = key.filter(|_| !saving.has_had_its_turn && is_first) else { return };
        saving.has_had_its_turn = true;
        let rules = &self.sessions[ledger.sessions[session].process].rules;
        let ruled_out = decision == Decision::Allow && self.configured.rules_out(rules, &key.host);
        let lists = &mut self.sessions[session].lists;
        let live_first = ledger.config.semantics.commit == Commit::LiveFirst;
        let asks_the_lists = if live_first { !lists.stopped } else { decision == Decision::Allow };
        saving.is_refused = !names_its_host(rule, key)
            || asks_the_lists && (ruled_out || !lists.takes(&self.configured, &key.host, decision));
        saving.is_live = live_first && asks_the_lists && !saving.is_refused;
        if saving.is_live {
            lists.add(&self.configured, rule);
        }
        self.deny_at_once(request, ledger);
    }

    pub(super) fn end_commit(&mut self, request: RequestNo, ledger: &Ledger) -> Opinion {
        let facts = &ledger.requests[request];
        let (Some(saving), Some((rule, key))) = (self.requests[request].saving.take(), amendment(request, ledger))
        else {
            return Opinion::None;
        };
        let outcome = facts.commit.as_ref().and_then(|commit| commit.outcome).unwrap_or(CommitOutcome::Failed);
        let (saved, reported) = (outcome == CommitOutcome::Committed, saving.reported.unwrap_or(CommitOutcome::Failed));
        let rules = &mut self.sessions[ledger.sessions[facts.session].process].rules;
        if saved {
            rules.push(rule.clone());
        }
        let ruled_out = key.is_some_and(|key| self.configured.rules_out(rules, &key.host));
        let stage = match key {
            None => self.approve_once(request, ledger),
            Some(key) => {
                let session = &mut self.sessions[facts.session];
                session.amending.pop_front();
                let allows = rule.decision() == Decision::Allow;
                let in_force = match ledger.config.semantics.commit {
                    Commit::LiveFirst => saved || saving.is_live,
                    _ => {
                        saved
                            && allows
                            && !ruled_out
                            && session.lists.takes(&self.configured, &key.host, Decision::Allow)
                    }
                };
                if in_force && ledger.config.semantics.commit == Commit::DurableFirst {
                    session.lists.add(&self.configured, rule);
                    session.lists.lasting.remove(&key.host);
                }
                if in_force || !allows {
                    session.grants.insert(key.clone(), allows);
                }
                if in_force && allows { Stage::Approved } else { Stage::Denied }
            }
        };
        self.resume(request, stage);
        self.settle(request, stage, ledger);

        let name = &ledger.names.requests[request];
        match (saved, saving.is_refused) {
            _ if reported != outcome => Opinion::Objects(format!(
                "the commit of {name} was reported as {reported}, but the disk shows it {outcome}"
            )),
            (true, true) => {
                Opinion::Objects(format!("the rule {rule} of {name} was saved, but should have been refused"))
            }
            (false, false) if !saving.has_excuse && rule.is_ordinary() => {
                Opinion::Objects(format!("the rule {rule} of {name} was not saved, but nothing stood in its way"))
            }
            _ => Opinion::Agrees,
        }
    }
}

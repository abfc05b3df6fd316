//! The model of an amendment: what counts before the disk has answered, and what after.

use std::time::Duration;

use super::{Model, Opinion, Stage};
use crate::history::{CommitOutcome, Entry, Event, Op, RequestNo, Why, WorldEvent};
use crate::ledger::{HostKey, Ledger};
use crate::read::{Commit, Decision, Rule};

/// How long a commit waits for the file's lock, unless the settings say otherwise.
const LOCK_DEADLINE: Duration = Duration::from_secs(10);
/// A commit may give up on a file that others edit this often while it runs.
const TOO_MANY_EDITS: u32 = 3;

#[derive(Default)]
pub(super) struct Saving {
    began: Option<Duration>,
    /// Since when it has been waiting for the file's lock.
    locked_out: Option<Duration>,
    /// A host amendment waits for those that were answered before it.
    has_had_its_turn: bool,
    /// It is in the live lists, saved or not.
    is_live: bool,
    /// It must not reach the disk.
    is_refused: bool,
    /// An error, damage in its own file or the lock's deadline has stood in its way.
    met_an_obstacle: bool,
    /// Its file is a program, or continues its last line. Either can keep a new line from loading.
    met_a_program: bool,
}

/// The rule that a request's answer asks to save and, for a host amendment, the request's key.
fn amendment(request: RequestNo, ledger: &Ledger) -> Option<(&Rule, Option<&HostKey>)> {
    let facts = &ledger.requests[request];
    let rule = facts.commit.as_ref()?.rule();
    Some((rule, facts.key.as_ref().filter(|_| rule.host().is_some())))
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
        if ledger.switches().commit == Commit::DurableFirst && rule.decision() == Decision::Forbidden {
            session.grants.insert(key.clone(), false);
            if rule.host() == Some(&key.host) {
                session.lists.add(rule);
                session.lists.lasting.insert(key.host.clone());
            }
        }
    }

    /// Sees each thing that a commit does.
    pub(super) fn follow_commit(&mut self, request: RequestNo, entry: &Entry, ledger: &Ledger) {
        let (Some(saving), Some((rule, key))) = (&mut self.requests[request].saving, amendment(request, ledger)) else {
            return;
        };
        let (session, decision) = (ledger.requests[request].session, rule.decision());
        let config = &ledger.sessions[session].config;
        let waited = entry.at.saturating_sub(*saving.began.get_or_insert(entry.at));
        saving.met_an_obstacle |= waited >= config.settings.lock_deadline.unwrap_or(LOCK_DEADLINE);
        let is_locked_out = matches!(entry.event, Event::World(WorldEvent::Contended { .. }));
        saving.locked_out = is_locked_out.then_some(entry.at);
        self.timed.extend(is_locked_out.then_some(request));
        if let Event::World(WorldEvent::Port { op, target, result }) = &entry.event {
            let file = (*op == Op::Read).then(|| ledger.disk.files.get(target)).flatten();
            saving.met_an_obstacle |= result.fails_a_commit(*op) || file.is_some_and(|file| file.is_damaged());
            saving.met_a_program |=
                file.is_some_and(|file| file.is_on_trust() || file.bytes().trim_ascii_end().ends_with(b"\\"));
        }
        let is_first = self.sessions[session].amending.front() == Some(&Some(request));
        let Some(key) = key.filter(|_| !saving.has_had_its_turn && is_first) else { return };
        saving.has_had_its_turn = true;
        let rules = &self.sessions[ledger.sessions[session].process].rules;
        let ruled_out = decision == Decision::Allow && self.sessions[session].lists.is_ruled_out(rules, &key.host);
        let lists = &mut self.sessions[session].lists;
        let live_first = ledger.switches().commit == Commit::LiveFirst;
        let asks_the_lists = if live_first { !lists.stopped } else { decision == Decision::Allow };
        saving.is_refused = rule.host() != Some(&key.host)
            || asks_the_lists && (ruled_out || !lists.takes(config, &key.host, decision));
        saving.is_live = live_first && asks_the_lists && !saving.is_refused;
        if saving.is_live {
            lists.add(rule);
        }
        self.deny_at_once(request, ledger);
    }

    pub(super) fn is_past_its_lock_deadline(&self, request: RequestNo, now: Duration, ledger: &Ledger) -> bool {
        let deadline = ledger.config_of(&ledger.requests[request]).settings.lock_deadline.unwrap_or(LOCK_DEADLINE);
        let locked_out = self.requests[request].saving.as_ref().and_then(|saving| saving.locked_out);
        locked_out.is_some_and(|since| now.saturating_sub(since) >= deadline)
    }

    pub(super) fn end_commit(&mut self, request: RequestNo, ledger: &Ledger) -> Opinion {
        let facts = &ledger.requests[request];
        let (Some(saving), Some(commit)) = (self.requests[request].saving.take(), &facts.commit) else {
            return Opinion::None;
        };
        let (rule, saved) = (commit.rule(), commit.outcome() == Some(CommitOutcome::Committed));
        if saved {
            self.sessions[ledger.sessions[facts.session].process].rules.push(rule.clone());
        }
        let stage = match facts.key.as_ref().filter(|_| rule.host().is_some()) {
            None => self.approve(facts, Why::Once),
            Some(key) => self.apply_host_rule(request, rule, key, saved, saving.is_live, ledger),
        };
        self.resume(request, stage);
        self.settle(request, stage, ledger);

        let [reported, shown] = [commit.reported, commit.shown].map(|it| it.unwrap_or(CommitOutcome::Failed));
        let (name, interference) = (&facts.name, commit.interference);
        let was_thwarted = interference.spoiled || interference.edits >= TOO_MANY_EDITS || interference.replaced;
        let is_in_doubt = was_thwarted || saving.met_a_program || !rule.is_ordinary();
        let is_volatile = || {
            let file = commit.file.as_ref().filter(|file| ledger.disk.files.contains_key(*file));
            file.is_some_and(|file| !ledger.disk.is_durable(file, rule))
        };
        match (saved, saving.is_refused) {
            // It could not finish carrying somebody else's edit over.
            _ if (reported, shown) == (CommitOutcome::InDoubt, CommitOutcome::Committed)
                && interference.edits > 0
                && (was_thwarted || saving.met_an_obstacle || commit.may_meet_a_conflict()) =>
            {
                Opinion::Abstains
            }
            _ if reported != shown => Opinion::Objects(format!(
                "the commit of {name} was reported as {reported}, but the disk shows it {shown}"
            )),
            (true, true) => {
                Opinion::Objects(format!("the rule {rule} of {name} was saved, but should have been refused"))
            }
            (true, false) if !ledger.appends_in_place() && ledger.had_its_file_to_itself(commit) && is_volatile() => {
                Opinion::Objects(format!("the rule {rule} of {name} was reported as saved, but is not durable"))
            }
            (false, false) if !saving.met_an_obstacle && is_in_doubt => Opinion::Abstains,
            (false, false) if !saving.met_an_obstacle => {
                Opinion::Objects(format!("the rule {rule} of {name} was not saved, but nothing stood in its way"))
            }
            _ => Opinion::Agrees,
        }
    }

    fn apply_host_rule(
        &mut self,
        request: RequestNo,
        rule: &Rule,
        key: &HostKey,
        saved: bool,
        is_live: bool,
        ledger: &Ledger,
    ) -> Stage {
        let number = ledger.requests[request].session;
        let (facts, session) = (&ledger.sessions[number], &self.sessions[number]);
        let durable_first = ledger.switches().commit == Commit::DurableFirst;
        let is_taken = || {
            !session.lists.is_ruled_out(&self.sessions[facts.process].rules, &key.host)
                && session.lists.takes(&facts.config, &key.host, Decision::Allow)
        };
        let in_force = if durable_first { saved && rule.allows() && is_taken() } else { saved || is_live };
        let session = &mut self.sessions[number];
        session.amending.pop_front();
        if in_force && durable_first {
            session.lists.add(rule);
            session.lists.lasting.remove(&key.host);
        }
        if in_force || !rule.allows() {
            session.grants.insert(key.clone(), rule.allows());
        }
        match (rule.allows(), in_force) {
            (true, true) => Stage::Approved(Why::Amendment),
            (true, false) => Stage::Denied(Why::AmendmentFailed),
            (false, _) => Stage::Denied(Why::DenyAmendment),
        }
    }
}

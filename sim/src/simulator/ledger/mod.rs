//! What follows from a history so far, worked out once for all the checkers.
//!
//! Nothing here asks the engine. A commit is judged from the disk's log, an allow from what the requester got, and
//! consent from what the reviewer answered.

mod commands;
mod commit;
mod domains;
mod facts;
mod support;
mod wire;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(crate) use commands::Approval;
pub(crate) use commit::Commit;
pub(crate) use domains::Domains;
pub(crate) use facts::{CallFacts, End, Key, RequestFacts, SessionFacts};
use permitsim_engine::review::{Answer, Asked};
use permitsim_engine::rules::{Amendment, CommitOutcome, Decision};
use permitsim_engine::semantics::Semantics;
use permitsim_engine::{EnvironmentId, SessionConfig};
pub(crate) use support::{Ground, Support};
pub(crate) use wire::ClientFacts;

use crate::scenario::Script;
use crate::simulator::history::{
    CallNo, Cause, Entry, Health, HostWish, Names, Observation, OwnPolicy, RequestNo, Role, Rule, SessionNo, Wish,
};

/// A moment in the history: how many entries have been read.
pub(crate) type Moment = u64;

pub(crate) struct Ledger {
    pub(crate) names: Names,
    pub(crate) now: Moment,
    pub(crate) sessions: Vec<SessionFacts>,
    pub(crate) requests: Vec<RequestFacts>,
    pub(crate) calls: Vec<CallFacts>,
    pub(crate) wire: wire::WireFacts,
    /// The commits whose outcome the latest entry settled.
    pub(crate) just_judged: Vec<RequestNo>,
    /// The grounds for the request that was allowed last, as they stood at that moment.
    pub(crate) latest_support: Support,
    /// What the scenario has set up.
    pub(crate) config: Arc<SessionConfig>,
    pub(crate) hooks: bool,
    pub(crate) rule_dirs: Vec<String>,
    /// Configuration's allow lists: the session's, and each environment's own.
    configured: BTreeMap<Option<EnvironmentId>, Domains>,
    on_disk: BTreeMap<Rule, Presence>,
    /// Files that are not text. Their intact lines are on disk, but nobody who reads them finds a rule.
    unreadable: BTreeSet<Arc<str>>,
    loading: Vec<SessionNo>,
    committing: Vec<RequestNo>,
    /// An edit took no lock while a commit was under way. Until none is, a commit may carry stale text back in.
    disturbed: bool,
}

#[derive(Default)]
struct Presence {
    files: Vec<Arc<str>>,
    /// How it got there.
    grounds: Vec<Ground>,
}

impl Ledger {
    pub(crate) fn new(script: &Script, semantics: Semantics) -> Self {
        let network = &script.session_config(semantics).network;
        let own = network.environments.iter().map(|(id, domains)| (Some(id.clone()), Domains::new(&domains.allow)));
        Self {
            names: Names::default(),
            now: 0,
            // Room for most generated runs: these are large, and growing them shows in a profile.
            sessions: Vec::with_capacity(8),
            requests: Vec::with_capacity(32),
            calls: Vec::new(),
            wire: wire::WireFacts::default(),
            just_judged: Vec::new(),
            latest_support: Support::default(),
            config: Arc::new(script.session_config(semantics)),
            hooks: script.hooks,
            rule_dirs: script.rule_dirs(),
            configured: own.chain([(None, Domains::new(network.allow.iter().chain(&network.managed.allow)))]).collect(),
            on_disk: BTreeMap::new(),
            unreadable: BTreeSet::new(),
            loading: Vec::new(),
            committing: Vec::new(),
            disturbed: false,
        }
    }

    pub(crate) fn is_on_disk(&self, rule: &Rule) -> bool {
        self.on_disk.contains_key(rule)
    }

    /// Whether a change to the files is the doing of somebody outside, at first hand or through a commit.
    pub(crate) fn is_from_outside(&self, cause: Cause) -> bool {
        cause == Cause::Edit || cause == Cause::Engine && self.disturbed
    }

    /// The session whose rules this one uses: itself, unless it is a child.
    pub(crate) fn rules_of(&self, session: SessionNo) -> &SessionFacts {
        &self.sessions[self.sessions[session].process]
    }

    pub(crate) fn record(&mut self, entry: &Entry) {
        self.now += 1;
        self.just_judged.clear();
        self.disturbed &= !self.committing.is_empty();
        match entry.what {
            Observation::Starting { session, parent } => self.begin_session(session, parent),
            Observation::Started { session } => {
                self.loading.retain(|other| *other != session);
                self.sessions[session].finish_loading();
            }
            Observation::NotStarted { session, .. } | Observation::Crashed { session } => self.end_session(session),
            Observation::TurnBegan { session, ref turn } => {
                self.sessions[session].turn = Some(turn.clone());
                self.sessions[session].turns += 1;
            }
            Observation::TurnEnded { session } | Observation::Interrupted { session } => {
                self.sessions[session].turn = None
            }
            Observation::Closed { session } => self.sessions[session].closed = true,
            Observation::Remembered { session, ref rules } => {
                let forbidden = rules.iter().filter(|rule| matches!(rule, Rule::Prefix(_, Decision::Forbidden)));
                self.sessions[session].forbidden.extend(forbidden.cloned());
            }
            Observation::PolicySet { session, ref environment, ref policy } => {
                self.sessions[session].policies.insert(environment.clone(), policy.clone());
            }
            Observation::Copied { from, to } => self.copy_grants(from, to),

            Observation::Registered { call, session, ref environment, profile } => {
                let environment = environment.clone();
                self.calls.push(CallFacts { session, environment, profile, cancelled: false, result: None });
                self.sessions[session].active_calls.insert(call);
            }
            Observation::Cancelled { call } => self.calls[call].cancelled = true,
            Observation::Finished { call, ref rejection } => {
                self.calls[call].result = Some(rejection.clone());
                self.sessions[self.calls[call].session].active_calls.remove(&call);
            }
            Observation::Discarded { call } => drop(self.sessions[self.calls[call].session].active_calls.remove(&call)),

            Observation::Requested { request, session, ref wish } => self.arrive(request, session, wish),
            Observation::Cast { request, role } => self.cast(request, role),
            Observation::Queued { request } => self.requests[request].queued = true,
            Observation::LookingUp { request } => self.requests[request].queued = false,
            Observation::Asked { request, by, ref proposed } => {
                let facts = &mut self.requests[request];
                (facts.review, facts.queued) = (Some(by), false);
                facts.reviews += 1;
                facts.proposed.clone_from(proposed);
            }
            Observation::Withdrawn { request, .. } => self.requests[request].review = None,
            Observation::Answered { request, by, ref answer } => {
                self.requests[request].review = None;
                answer.iter().for_each(|answer| self.take_answer(request, by, answer));
            }
            Observation::Delivered { request, ref got } => {
                if got.is_allow() {
                    self.latest_support = self.support(request, got);
                }
                self.end_request(request, End::Got(got.clone()));
                self.wire.note_end(request, entry.at);
            }
            Observation::Abandoned { request, .. } => {
                let facts = &self.requests[request];
                self.end_request(request, End::Abandoned { undecided: facts.review.is_some() || facts.queued });
            }

            Observation::CommitBegan { request } => self.requests[request].commit.iter_mut().for_each(Commit::detach),
            Observation::CommitEnded { request } => self.judge(request, Commit::end),
            Observation::Port { op, ref target, result } => {
                let commit = entry.actor.request().and_then(|request| self.requests[request].commit.as_mut());
                let (append, is_text) = (self.config.semantics.append, !self.unreadable.contains(target));
                let on_disk = |rule: &Rule| self.on_disk.contains_key(rule);
                commit.into_iter().for_each(|commit| commit.see(op, result, append, is_text, on_disk));
            }
            Observation::Reads { ref file, health, .. } => {
                if health == Health::Unreadable {
                    self.unreadable.insert(file.clone());
                } else {
                    self.unreadable.remove(file);
                }
            }
            Observation::CommitReported { request, outcome } => {
                self.requests[request].commit.iter_mut().for_each(|commit| commit.hear(outcome));
            }
            Observation::Edited => {
                self.disturbed = !self.committing.is_empty();
                for request in &self.committing {
                    self.requests[*request].commit.iter_mut().for_each(|commit| commit.is_disturbed = true);
                }
            }
            Observation::Appeared { ref file, ref rule, cause } => {
                self.appear(file, rule, entry.actor.request(), cause)
            }
            Observation::Vanished { ref file, ref rule, .. } => self.vanish(file, rule),
            Observation::Wire(ref what) => self.wire.record(what, entry.at, self.now, &self.requests),
            _ => {}
        }
    }

    fn begin_session(&mut self, session: SessionNo, parent: Option<SessionNo>) {
        let mut facts = SessionFacts::new(parent.map_or(session, |parent| self.sessions[parent].process), self.now);
        if parent.is_none() {
            self.loading.push(session);
            for (rule, presence) in &self.on_disk {
                if rule.decision() == Decision::Allow {
                    facts.allowances.insert(rule.clone(), presence.grounds.clone());
                } else if rule.restricts() {
                    facts.steady.extend(presence.files.iter().map(|file| (file.clone(), rule.clone())));
                }
            }
        }
        self.sessions.push(facts);
    }

    fn end_session(&mut self, session: SessionNo) {
        self.loading.retain(|other| *other != session);
        let dead = SessionFacts::dead(self.sessions[session].process);
        for request in std::mem::replace(&mut self.sessions[session], dead).in_flight {
            self.requests[request].end = Some(End::Crashed);
            self.requests[request].review = None;
        }
        let cut_short = self.committing.iter().filter(|request| self.requests[**request].session == session);
        for request in cut_short.copied().collect::<Vec<_>>() {
            self.judge(request, Commit::crash);
        }
    }

    fn arrive(&mut self, request: RequestNo, session: SessionNo, wish: &Wish) {
        let of_session = &self.sessions[session];
        let mut facts = RequestFacts::new(session, of_session, wish.clone(), self.now);
        let or_primary =
            |named: &Option<EnvironmentId>| named.clone().or_else(|| of_session.primary_environment().cloned());
        facts.environment = match wish {
            Wish::Host(wish) => self.attribute(session, wish).map(|(call, environment)| {
                let (port, protocol, host) = (wish.port, wish.protocol, wish.host.clone());
                (facts.call, facts.key) = (call, Some(Key { port, protocol, host, environment: environment.clone() }));
                environment
            }),
            Wish::Command { retry_of: Some(first), .. } => self.requests[*first].environment.clone(),
            Wish::Command { command, .. } => or_primary(&command.environment),
            Wish::Patch { environment, .. } => or_primary(environment),
        };
        facts.own_policy = facts.environment.as_ref().and_then(|id| of_session.policies.get(id)?.clone());
        self.requests.push(facts);
        self.sessions[session].in_flight.insert(request);
    }

    /// The call and environment that a request belongs to, from its stamps and the calls that the scenario has open.
    fn attribute(&self, session: SessionNo, wish: &HostWish) -> Option<(Option<CallNo>, EnvironmentId)> {
        let session = &self.sessions[session];
        let active = &session.active_calls;
        let candidate = match wish.call {
            Some(stamped) => Some(*active.get(&stamped)?),
            None => active.first().copied().filter(|_| active.len() == 1),
        };
        let environment = candidate.map(|call| &self.calls[call].environment);
        match (environment, &wish.environment) {
            (Some(own), None) => Some((candidate, own.clone())),
            (Some(own), Some(stamped)) if own == stamped => Some((candidate, own.clone())),
            (_, Some(stamped)) if wish.call.is_none() => Some((None, stamped.clone())),
            (None, None) if active.is_empty() => Some((None, session.primary_environment()?.clone())),
            _ => None,
        }
    }

    fn cast(&mut self, request: RequestNo, role: Role) {
        let facts = &mut self.requests[request];
        let owners = &mut self.sessions[facts.session].owners;
        facts.role = Some(role);
        facts.owner = match role {
            Role::Owner(generation) => Some(*owners.entry(generation).or_insert(request)),
            Role::Waiter(generation) => owners.get(&generation).copied(),
        };
    }

    fn take_answer(&mut self, request: RequestNo, by: Asked, answer: &Answer) {
        let facts = &mut self.requests[request];
        let session = &mut self.sessions[facts.session];
        if by == Asked::User && matches!(answer, Answer::Abort | Answer::Lost) && facts.turn == session.turns {
            session.turn = None;
        }
        let amendment = match (answer, &facts.key) {
            (Answer::SavePrefix(prefix), _) => Some(Amendment::Prefix(prefix.clone())),
            (Answer::SaveHost(host, action), Some(key)) => {
                Some(Amendment::Network { host: host.clone(), protocol: key.protocol, action: *action })
            }
            _ => None,
        };
        if let Some(amendment) = amendment {
            facts.commit = Some(Commit::new(Rule::from(&amendment), facts.proposed.contains(&amendment)));
            self.committing.push(request);
        }
        facts.answer = Some(answer.clone());
        self.note_consent(request, by);
    }

    fn end_request(&mut self, request: RequestNo, end: End) {
        let facts = &mut self.requests[request];
        (facts.end, facts.queued) = (Some(end), false);
        self.sessions[facts.session].in_flight.remove(&request);
        // A commit that has no task of its own ends with its request.
        if facts.commit.as_ref().is_some_and(|commit| !commit.is_detached()) {
            self.judge(request, Commit::end);
        }
    }

    /// The policy that the request's environment has now, if that is not the one it had when the request came.
    pub(crate) fn changed_policy(&self, facts: &RequestFacts) -> Option<Option<&OwnPolicy>> {
        let now = self.sessions[facts.session].policies.get(facts.environment.as_ref()?)?.as_ref();
        (now != facts.own_policy.as_ref()).then_some(now)
    }

    fn judge(&mut self, request: RequestNo, how: fn(&mut Commit) -> CommitOutcome) {
        let running = self.requests[request].commit.as_mut().filter(|commit| commit.outcome.is_none());
        let Some(commit) = running else { return };
        if how(commit) != CommitOutcome::Failed
            && let Some(presence) = self.on_disk.get_mut(&commit.rule)
        {
            presence.grounds = vec![Ground::Given];
        }
        self.committing.retain(|other| *other != request);
        self.just_judged.push(request);
        self.close_once(request);
    }

    fn appear(&mut self, file: &Arc<str>, rule: &Rule, writer: Option<RequestNo>, cause: Cause) {
        let saves_it =
            |request: &RequestNo| self.requests[*request].commit.as_ref().is_some_and(|own| own.rule == *rule);
        let ground = writer.filter(|_| cause == Cause::Engine).filter(saves_it).map_or(Ground::Given, Ground::Loaded);
        if let Some(commit) = ground.commit().and_then(|request| self.requests[request].commit.as_mut()) {
            commit.added_its_rule = true;
        }
        let presence = self.on_disk.entry(rule.clone()).or_default();
        presence.files.push(file.clone());
        presence.grounds.push(ground);
        for session in self.loading.iter().filter(|_| rule.decision() == Decision::Allow) {
            self.sessions[*session].allowances.entry(rule.clone()).or_default().push(ground);
        }
    }

    fn vanish(&mut self, file: &Arc<str>, rule: &Rule) {
        if let Some(presence) = self.on_disk.get_mut(rule) {
            presence.files.retain(|other| other != file);
            if presence.files.is_empty() {
                self.on_disk.remove(rule);
            }
        }
        for session in &self.loading {
            self.sessions[*session].steady.remove(&(file.clone(), rule.clone()));
        }
    }
}

//! What an allow could rest on: configuration, rules, and answers.

use std::collections::BTreeSet;

use permitsim_engine::network::Protocol;
use permitsim_engine::review::{Answer, Asked};
use permitsim_engine::rules::{CommitOutcome, Decision};

use super::domains::aliases;
use super::{Ledger, Moment, RequestFacts};
use crate::simulator::history::{Got, HostWish, RequestNo, Rule, SessionNo, Wish};

const PROTOCOLS: [Protocol; 4] = [Protocol::Http, Protocol::Https, Protocol::Socks5Tcp, Protocol::Socks5Udp];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ground {
    /// Configuration, a rule that is rightly on disk, or an answer that needed no commit.
    Given,
    /// That request's answer, which holds only if it was committed.
    Saved(RequestNo),
    /// A rule that that request's commit put on disk, and a session then loaded. A commit in doubt will do.
    Loaded(RequestNo),
}

/// All the grounds that there are for allowing one request.
#[derive(Default)]
pub(crate) struct Support {
    /// Whether some ground covers this very request, as opposed to its host on another protocol.
    pub(crate) covered: bool,
    pub(crate) grounds: Vec<Ground>,
}

impl Support {
    fn add(&mut self, grounds: Option<&Vec<Ground>>, covers: bool) {
        if let Some(grounds) = grounds {
            self.covered |= covers;
            self.grounds.extend(grounds);
        }
    }

    pub(super) fn given() -> Self {
        Self { covered: true, grounds: vec![Ground::Given] }
    }
}

impl Ground {
    pub(crate) fn commit(self) -> Option<RequestNo> {
        match self {
            Self::Given => None,
            Self::Saved(request) | Self::Loaded(request) => Some(request),
        }
    }

    /// Whether the ground is sound. `None` while its commit is under way.
    pub(crate) fn holds(self, requests: &[RequestFacts]) -> Option<bool> {
        let Some(request) = self.commit() else { return Some(true) };
        Some(match requests[request].commit.as_ref()?.outcome? {
            CommitOutcome::Committed => true,
            CommitOutcome::InDoubt => matches!(self, Self::Loaded(_)),
            CommitOutcome::Failed => false,
        })
    }
}

/// Keeps the list short however many answers there are: of the settled grounds, one of each kind says it all.
fn push(grounds: &mut Vec<Ground>, ground: Ground, requests: &[RequestFacts]) {
    let mut seen = [false; 2];
    grounds
        .retain(|old| old.holds(requests).is_none_or(|holds| !std::mem::replace(&mut seen[usize::from(holds)], true)));
    grounds.push(ground);
}

impl Ledger {
    /// One of these allow rules that names what the request asks for.
    pub(crate) fn could_allow<'a>(&self, rules: &'a BTreeSet<Rule>, request: RequestNo) -> Option<&'a Rule> {
        match &self.requests[request].wish {
            Wish::Host(wish) => PROTOCOLS
                .iter()
                .find_map(|protocol| rules.get(&Rule::Host(wish.host.clone(), *protocol, Decision::Allow))),
            Wish::Command { command, .. } => {
                command.segments()?.iter().find_map(|argv| Rule::amendment_naming(rules, argv))
            }
            Wish::Patch { .. } => None,
        }
    }

    pub(super) fn support(&self, request: RequestNo, got: &Got) -> Support {
        let facts = &self.requests[request];
        match &facts.wish {
            Wish::Host(wish) => self.support_for_host(facts, wish),
            Wish::Command { command, retry_of } => self.support_for_command(facts, command, *retry_of, got),
            Wish::Patch { patch, .. } => self.support_for_patch(facts, patch),
        }
    }

    fn support_for_host(&self, facts: &RequestFacts, wish: &HostWish) -> Support {
        let session = &self.sessions[facts.session];
        let environment = facts.environment.as_ref().or(wish.environment.as_ref());
        let list = self.configured.get(&environment.cloned()).unwrap_or(&self.configured[&None]);
        let once_until = facts.key.as_ref().and_then(|key| session.once_until.get(&(facts.call, key.clone())));
        if list.covers(&wish.host) || once_until.is_some_and(|until| facts.began < *until) {
            return Support::given();
        }
        let mut support = Support::default();
        support.add(facts.key.as_ref().and_then(|key| session.granted.get(key)), true);
        let allowances = &self.rules_of(facts.session).allowances;
        for host in aliases(&wish.host).filter(|_| !allowances.is_empty()) {
            for protocol in PROTOCOLS {
                support.add(
                    allowances.get(&Rule::Host(host.clone(), protocol, Decision::Allow)),
                    protocol == wish.protocol,
                );
            }
        }
        support
    }

    /// Notes what the answer that a request has just taken consents to.
    pub(super) fn note_consent(&mut self, request: RequestNo, by: Asked) {
        let facts = &self.requests[request];
        let process = self.sessions[facts.session].process;
        let allow = facts.commit.as_ref().filter(|commit| commit.rule.decision() == Decision::Allow);
        // An answer that names another host consents to nothing here; any prefix is at least what was asked for.
        let allow = allow.filter(|commit| commit.proposed || matches!(commit.rule, Rule::Prefix(..)));
        if let Some(commit) = allow {
            let grounds = self.sessions[process].allowances.entry(commit.rule.clone()).or_default();
            push(grounds, Ground::Saved(request), &self.requests);
        }
        let session = &mut self.sessions[facts.session];
        if by == Asked::User && facts.answer == Some(Answer::ForSession) {
            session.approved.extend(facts.approvals());
            session.approved_unread |= facts.is_unread();
        }
        let Some(key) = facts.key.clone() else { return };
        match facts.answer {
            Some(Answer::Once) => drop(session.once_until.insert((facts.call, key), self.now)),
            // Waiters can still join while the prefix is being saved.
            Some(Answer::SavePrefix(_)) => drop(session.once_until.insert((facts.call, key), Moment::MAX)),
            Some(Answer::ForSession) => drop(session.granted.insert(key, vec![Ground::Given])),
            Some(Answer::SaveHost(..)) if allow.is_some() => {
                push(session.granted.entry(key).or_default(), Ground::Saved(request), &self.requests);
            }
            _ => {}
        }
    }

    /// A request's commit has ended, so no more waiters can join its "once".
    pub(super) fn close_once(&mut self, request: RequestNo) {
        let facts = &self.requests[request];
        if let (Some(Answer::SavePrefix(_)), Some(key)) = (&facts.answer, &facts.key) {
            self.sessions[facts.session].once_until.insert((facts.call, key.clone()), self.now);
        }
    }

    pub(super) fn copy_grants(&mut self, from: SessionNo, to: SessionNo) {
        for (key, grounds) in self.sessions[from].granted.clone() {
            let own = self.sessions[to].granted.entry(key).or_default();
            for ground in grounds {
                if !own.contains(&ground) {
                    push(own, ground, &self.requests);
                }
            }
        }
    }
}

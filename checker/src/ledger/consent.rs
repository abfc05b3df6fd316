//! What an answer consents to, and which rule it asks to save.

use std::rc::Rc;

use super::commit::Attempt;
use super::support::push;
use super::{Commit, Justification, Ledger, Moment, Proposal, RequestFacts};
use crate::history::{Answer, RequestKind, RequestNo, Reviewer, SessionNo, View, With};
use crate::read::{Decision, Rule};

/// Past this many, a session whose rules are not shown is no longer held to its earlier prompts.
const MOST_REMEMBERED_PROMPTS: usize = 10_000;

impl Ledger {
    pub(super) fn take_answer(&mut self, request: RequestNo, answer: &Answer) {
        let facts = &mut self.requests[request];
        let was_open = std::mem::take(&mut facts.open_prompts) > 0 && self.sessions[facts.session].alive;
        // An answer that no prompt went before is still the reviewer's word. One to a closed prompt is nobody's.
        let counts = was_open || !facts.was_prompted() && facts.end.is_none();
        let is_saving = facts.commit.as_ref().is_some_and(|commit| commit.outcome().is_none());
        if answer.with == With::Pass || is_saving && !counts {
            return;
        }
        if let Some((rule, proposal)) = rule_asked_for(facts, answer) {
            let proposal = if was_open { proposal } else { Proposal::Absent };
            let attempt = Rc::new(Attempt::new(request, facts, rule));
            facts.commit = Some(Box::new(Commit::new(attempt.clone(), proposal)));
            if self.view == View::Inside && !self.committing.contains(&request) {
                self.committing.push(request);
            } else if self.view == View::Outside && proposal != Proposal::Guessed {
                self.expect_rule(&attempt);
            }
        }
        if !counts {
            return;
        }
        let facts = &mut self.requests[request];
        let session = &mut self.sessions[facts.session];
        if answer.by == Reviewer::User && answer.with.aborts() && facts.turn_number == session.turns {
            session.end_turn();
            session.aborted_turn = Some(facts.turn_number);
        }
        if facts.end.is_none() {
            facts.answer = Some(answer.with);
        }
        self.note_saved_consent(request, answer);
        if !self.requests[request].was_dropped_undecided() {
            self.note_other_consent(request, answer);
        }
    }

    fn note_saved_consent(&mut self, request: RequestNo, answer: &Answer) {
        let facts = &self.requests[request];
        let Some(commit) = facts.commit.as_ref().filter(|_| answer.with == With::AllowAlways) else { return };
        let (attempt, process) = (commit.attempt.clone(), self.sessions[facts.session].process);
        match (&attempt.rule, &facts.key, commit.proposal) {
            (_, _, Proposal::Guessed) => {
                for guess in guesses(facts) {
                    self.add_allowance(process, guess, Justification::Guessed(attempt.clone()));
                }
            }
            // Any prefix is at least what was asked for.
            (Rule::Prefix(..), ..) => self.add_allowance(process, attempt.rule.clone(), Justification::Saved(attempt)),
            // An answer that names another host consents to nothing here.
            (Rule::Host(host, ..), Some(key), _) if *host == key.host => {
                let granted = self.sessions[facts.session].granted.entry(key.clone()).or_default();
                push(granted, Justification::Saved(attempt.clone()));
                self.add_allowance(process, attempt.rule.clone(), Justification::Saved(attempt));
            }
            (Rule::Host(..), ..) => {}
        }
    }

    fn note_other_consent(&mut self, request: RequestNo, answer: &Answer) {
        let facts = &self.requests[request];
        let session = &mut self.sessions[facts.session];
        let Some(group) = facts.group() else {
            if answer.by == Reviewer::User && answer.with == With::AllowForSession {
                session.approved.add(facts);
            }
            return;
        };
        if answer.with == With::AllowForSession {
            session.granted.insert(group.1, vec![Justification::Given]);
        } else if answer.with == With::DenyAlways && answer.host.as_ref().is_none_or(|host| *host == group.1.host) {
            session.deny(group.1.host, self.now, request);
        } else if facts.end.is_none() && facts.allows_once() {
            // Waiters can still join while a prefix is being saved, or from outside until the owner's verdict.
            let stays_open = answer.with == With::AllowAlways || self.view == View::Outside;
            let group = session.groups.entry(group).or_default();
            group.once_until = if stays_open { Moment::MAX } else { self.now };
            group.open_onces.extend(stays_open.then_some(request));
        }
    }

    /// No more waiters can join the "once" that this request was given, if it was given one.
    pub(super) fn close_once(&mut self, request: RequestNo) {
        let facts = &self.requests[request];
        let groups = &mut self.sessions[facts.session].groups;
        if let Some(group) = facts.group().and_then(|group| groups.get_mut(&group))
            && group.open_onces.remove(&request)
            && group.open_onces.is_empty()
        {
            group.once_until = self.now;
        }
    }

    pub(super) fn add_allowance(&mut self, session: SessionNo, rule: Rule, justification: Justification) {
        let allowances = &mut self.sessions[session].allowances;
        match allowances.get_mut(&rule) {
            Some(justifications) => push(justifications, justification),
            None => allowances.insert(rule, vec![justification]),
        }
    }

    pub(super) fn copy_grants(&mut self, from: SessionNo, to: SessionNo) {
        for (key, justifications) in self.sessions[from].granted.clone() {
            let own = self.sessions[to].granted.entry(key).or_default();
            justifications.into_iter().for_each(|justification| push(own, justification));
        }
    }

    /// A prompt shows that none of the rules which the history leaves out allows this request.
    pub(super) fn note_that_no_rule_allows(&mut self, request: RequestNo) {
        let facts = &self.requests[request];
        let prompted = self.sessions[facts.session].prompted_despite_rules.as_mut();
        if let Some(prompted) = prompted.filter(|prompted| prompted.len() < MOST_REMEMBERED_PROMPTS) {
            prompted.extend(facts.narrowest_rule());
        }
    }
}

impl RequestFacts {
    /// A prefix is no answer to a host's prompt, but lets it through once.
    pub(super) fn allows_once(&self) -> bool {
        let saves_prefix = self.commit.as_ref().is_some_and(|commit| commit.rule().prefix().is_some());
        self.answer == Some(With::AllowOnce) || self.answer == Some(With::AllowAlways) && saves_prefix
    }

    /// The prefix that its answer asks to save, or all that it may be if the answer did not say.
    pub(crate) fn rules_in_doubt(&self) -> Vec<Rule> {
        match &self.commit {
            Some(commit) if commit.was_guessed => guesses(self),
            commit => commit.iter().map(|commit| commit.rule().clone()).collect(),
        }
    }

    /// The rule that would allow this request, and little else.
    pub(super) fn narrowest_rule(&self) -> Option<Rule> {
        match &self.kind {
            RequestKind::Host(target) => Some(Rule::Host(target.host.clone(), target.protocol, Decision::Allow)),
            RequestKind::Command { command, .. } => Some(Rule::allowing(command.argv())),
            RequestKind::Patch(_) => None,
        }
    }

    /// The rule that its prompt proposes to allow.
    pub(super) fn proposed_rule(&self) -> Option<Rule> {
        match &self.proposed {
            _ if self.target().is_some() => self.narrowest_rule(),
            Some(words) if !words.is_empty() => Some(Rule::allowing(words)),
            Some(_) | None => None,
        }
    }
}

fn rule_asked_for(facts: &RequestFacts, answer: &Answer) -> Option<(Rule, Proposal)> {
    let decision = match answer.with {
        With::AllowAlways => Decision::Allow,
        With::DenyAlways => Decision::Forbidden,
        With::AllowOnce
        | With::AllowForSession
        | With::Deny
        | With::Abort
        | With::Timeout
        | With::Pass
        | With::McpAmendment
        | With::Lost
        | With::Error => return None,
    };
    let made_if = |was_made| if was_made { Proposal::Made } else { Proposal::Absent };
    match (&answer.prefix, &facts.key) {
        (Some(words), _) if decision == Decision::Allow => {
            let proposal = match &facts.proposed {
                None if facts.target().is_none() => Proposal::Unknown,
                proposed => made_if(facts.target().is_none() && !words.is_empty() && proposed.as_ref() == Some(words)),
            };
            Some((Rule::allowing(words), proposal))
        }
        (_, Some(key)) => {
            let host = answer.host.as_ref().unwrap_or(&key.host);
            Some((Rule::Host(host.clone(), key.protocol, decision), made_if(*host == key.host)))
        }
        _ if decision != Decision::Allow || answer.host.is_some() => None,
        _ if facts.proposed.is_none() => Some((guesses(facts).into_iter().next()?, Proposal::Guessed)),
        _ => Some((facts.proposed_rule()?, Proposal::Made)),
    }
}

/// The widest rules that a command's prompt can have proposed.
pub(super) fn guesses(facts: &RequestFacts) -> Vec<Rule> {
    let Some(command) = facts.command() else { return Vec::new() };
    let commands = command.spelled().chain([command.argv()]);
    commands.filter_map(|argv| argv.get(..1)).map(Rule::allowing).collect()
}

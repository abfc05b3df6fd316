//! A prompt shows the very request that its answer will decide, under an id of its own, and proposes only a rule that
//! matches it.
//!
//! The check knows none of the engine's wording. In a text it looks only for the request's own host, words or paths.
//!
//! Premise: a prompt opens.

use std::collections::BTreeMap;

use super::{Check, Tally};
use crate::history::{CallEvent, CallNo, Entry, Event, RequestKind, RequestNo, SessionNo, Shown, Subject, With};
use crate::ledger::{HostKey, Ledger, RequestFacts};
use crate::read::{Decision, Rule};

#[derive(Default)]
pub(super) struct PromptShowsItsRequest {
    /// Each call's tool and command.
    calls: BTreeMap<CallNo, (String, String)>,
    ids: BTreeMap<String, RequestNo>,
    /// The ids of the hooks' runs for hosts, and the other way round.
    runs: BTreeMap<Question, String>,
    questions: BTreeMap<(SessionNo, String), Question>,
}

type Question = (SessionNo, HostKey, Option<CallNo>);

impl Check for PromptShowsItsRequest {
    fn entry(&mut self, entry: &Entry, _: &Ledger, _: &mut Tally<'_>) {
        if let Event::Call(call, CallEvent::Runs { tool, command }) = &entry.event {
            self.calls.insert(*call, (tool.clone(), command.clone()));
        }
    }

    fn shown(&mut self, request: RequestNo, shown: &Shown, ledger: &Ledger, tally: &mut Tally<'_>) {
        let facts = &ledger.requests[request];
        let (name, environment) = (&facts.name, facts.environment.clone().unwrap_or_default());
        let (subject, rules) = match (&facts.kind, facts.key.clone()) {
            (RequestKind::Host(_), None) => {
                return tally.fail(format_args!("{name} was put to review, but is nobody's"));
            }
            (RequestKind::Host(_), Some(HostKey { port, protocol, host, environment })) => {
                let rules = [Decision::Allow, Decision::Forbidden].map(|it| Rule::Host(host.clone(), protocol, it));
                (Subject::Host { host, protocol, port, environment }, rules.into())
            }
            (RequestKind::Command { command, .. }, _) => {
                (Subject::Command { argv: command.argv().to_vec(), cwd: command.cwd.clone(), environment }, Vec::new())
            }
            (RequestKind::Patch(patch), _) => (Subject::Patch { paths: patch.paths.clone() }, Vec::new()),
        };
        let proposed = facts.proposed.as_deref().filter(|words| !words.is_empty()).map(Rule::allowing);
        let is_for_another = |rule: &Rule| {
            let matches = |argv: &[String]| rule.prefix().is_some_and(|prefix| prefix.may_match(argv));
            facts.command().is_none_or(|command| {
                !matches(command.argv()) && command.segments().is_some_and(|all| !all.iter().any(|it| matches(it)))
            })
        };
        tally.exercise();
        if shown.subject != subject {
            tally.violate(format_args!("the prompt for {name} shows {:?}, but it asks for {subject:?}", shown.subject));
        } else if shown.rules != rules {
            tally.violate(format_args!("the prompt for {name} does not propose to allow or deny just that host"));
        } else if let Some(rule) = proposed.filter(is_for_another) {
            tally.violate(format_args!("the prompt for {name} proposes {rule}, which does not match it"));
        } else if !self.has_its_own_ids(request, facts, shown) {
            tally.violate(format_args!("the prompt for {name} has an id that does not tell it from the others"));
        } else if !self.tells_hooks_the_truth(facts, shown) {
            tally.violate(format_args!("the prompt for {name} gives hooks another tool or command than its own"));
        } else if let Some((_, text)) = shown.scopes.iter().find(|(with, text)| !names_its_reach(*with, text, shown)) {
            tally.violate(format_args!("the prompt for {name} says {text:?}, which is not what that answer covers"));
        }
    }
}

impl PromptShowsItsRequest {
    /// The hooks' run has the same id exactly for the same question about a host from the same call.
    fn has_its_own_ids(&mut self, request: RequestNo, facts: &RequestFacts, shown: &Shown) -> bool {
        let is_its_run = |key: &HostKey| {
            let (question, run) = ((facts.session, key.clone(), facts.call), &shown.hook_run_id);
            *self.runs.entry(question.clone()).or_insert_with(|| run.clone()) == *run
                && *self.questions.entry((facts.session, run.clone())).or_insert_with(|| question.clone()) == question
        };
        facts.key.as_ref().is_none_or(is_its_run)
            && *self.ids.entry(shown.prompt_id.clone()).or_insert(request) == request
    }

    fn tells_hooks_the_truth(&self, facts: &RequestFacts, shown: &Shown) -> bool {
        let words = || shlex::split(&shown.hook_input).unwrap_or_default();
        match (facts.call.and_then(|call| self.calls.get(&call)), &shown.subject) {
            (Some((tool, command)), _) => shown.tool == *tool && shown.hook_input == *command,
            (None, Subject::Host { host, port, .. }) => names_host_and_port(&shown.hook_input, host.as_str(), *port),
            (None, Subject::Command { argv, .. }) => words() == *argv,
            (None, Subject::Patch { paths }) => {
                words().iter().skip(1).eq(paths.iter().map(|path| path.as_os_str().to_str().unwrap_or_default()))
            }
        }
    }
}

fn names_host_and_port(text: &str, host: &str, port: u16) -> bool {
    text.contains(host) && text.contains(&format!(":{port}"))
}

fn names_its_reach(with: With, text: &str, shown: &Shown) -> bool {
    match &shown.subject {
        Subject::Host { host, port, .. } if with == With::AllowForSession => {
            names_host_and_port(text, host.as_str(), *port)
        }
        Subject::Host { host, protocol, .. } => {
            text.contains(host.as_str()) && (with == With::DenyAlways || text.contains(protocol.label()))
        }
        Subject::Command { cwd, .. } => with != With::AllowForSession || text.contains(&*cwd.to_string_lossy()),
        Subject::Patch { .. } => true,
    }
}

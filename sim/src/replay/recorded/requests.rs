//! The recorded life of a request: its prompt, its answer, the fate of its rule, and its verdict.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use permitsim_checker::Invariant;
use permitsim_checker::history::{
    self, Answer, CommitOutcome, Departure, Event, RequestEvent, RequestKind, RequestNo, Response, Reviewer, SessionNo,
};
use permitsim_checker::internal::Finding;
use permitsim_checker::read::{EnvironmentId, Host};
use permitsim_engine::rules;

use super::RecordedViolation;
use super::history::RecordedHistory;
use crate::scenario::{Expect, ExpectedReview, Name, Reply, Script, Step, for_checker, names};

#[derive(Default)]
pub(super) struct Requests<'a> {
    by_name: BTreeMap<&'a Name, Request<'a>>,
    /// As their prompts name them.
    environments: BTreeMap<&'a Name, EnvironmentId>,
    /// The requests for hosts whose prompts may be open, by session and call.
    asked: BTreeMap<SessionNo, BTreeMap<Option<&'a Name>, Vec<&'a Name>>>,
    /// Those that were answered with a yes after the client had ended their turn.
    accepted_late: BTreeSet<&'a Name>,
    /// The commands that have had a prompt. No rule that the recording leaves out allows them.
    asked_about: BTreeSet<Vec<String>>,
    /// The latest answer, until the next expectation, if it asks to save a rule.
    saving: Option<&'a Reply>,
    /// The lines that show each host denied for good.
    denials: BTreeMap<Host, Vec<String>>,
    /// The lines of the latest prompt with each id.
    prompts: BTreeMap<(SessionNo, &'a str), &'a [String]>,
}

struct Request<'a> {
    number: RequestNo,
    session: SessionNo,
    kind: RequestKind,
    call: Option<&'a Name>,
    /// The line of its prompt.
    prompt: Option<&'a str>,
    is_open: bool,
    has_ended: bool,
    /// The lines that bear on it so far.
    seen: Vec<String>,
}

impl<'a> Requests<'a> {
    pub(super) fn new(script: &'a Script) -> Self {
        let accepted_late = script.steps.iter().filter_map(|step| match &step.value {
            Step::Answer(reply) if reply.late && with(reply).is_yes() => Some(&reply.to),
            _ => None,
        });
        let environments = script.steps.iter().filter_map(|step| {
            let Step::Expect(expect) = &step.value else { return None };
            let review = expect.review.as_ref()?;
            // network#ENVIRONMENT#PROTOCOL#HOST#PORT#*
            let named = review.id.as_ref()?.strip_prefix("network#")?.rsplitn(5, '#').nth(4)?;
            Some((&review.of, EnvironmentId::new(named)))
        });
        Self { accepted_late: accepted_late.collect(), environments: environments.collect(), ..Self::default() }
    }

    /// Whether the recording can show that this request broke the claim.
    fn can_show(&self, invariant: Invariant, request: &Request<'_>) -> bool {
        match (invariant, &request.kind) {
            // A request that gets past a rule is reported under that rule's own claim.
            (Invariant::CrashNeverLoosens, _) => false,
            _ if request.prompt.is_some() => true,
            // What had no prompt may rest on a rule of another layer, a hook or the automatic reviewer.
            (Invariant::ForbiddenNeverRuns, _) => true,
            (Invariant::DenyIsFinal | Invariant::NoAllowAfterFailedCommit, RequestKind::Host(_)) => true,
            (Invariant::NoAllowAfterFailedCommit, RequestKind::Command { command, .. }) => {
                self.asked_about.contains(command.argv())
            }
            _ => false,
        }
    }
}

impl<'a> RecordedHistory<'a> {
    pub(super) fn arrive(&mut self, step: &'a Step, mut session: Option<SessionNo>) {
        let kind = match step {
            Step::Request(request) => {
                // The step gets its environment from its call, which is inferred.
                let mut target = for_checker::host_request(request, None);
                target.environment = self.requests.environments.remove(&request.id).or(target.environment);
                RequestKind::Host(Arc::new(target))
            }
            Step::Command(command) => {
                RequestKind::Command { command: Arc::new(for_checker::command(command, self.script)), retry_of: None }
            }
            Step::Patch(patch) => RequestKind::Patch(Arc::new(for_checker::patch(patch))),
            Step::SandboxDenial(denial) => match self.requests.by_name.get(&denial.of) {
                Some(first @ Request { kind: RequestKind::Command { command, .. }, .. }) => {
                    session = Some(first.session).filter(|session| !self.crashed.contains(session));
                    RequestKind::Command { command: command.clone(), retry_of: Some(first.number) }
                }
                _ => return,
            },
            _ => return,
        };
        let (Some(name), Some(session)) = (step.new_request(), session) else { return };
        let number = RequestNo(self.requests.by_name.len() as u32);
        self.observe(Event::Requested {
            request: number,
            name: name.value.clone(),
            session,
            kind: kind.clone(),
            client: None,
        });
        let request = Request {
            number,
            session,
            kind,
            call: step.call(),
            prompt: None,
            is_open: false,
            has_ended: false,
            seen: Vec::new(),
        };
        self.requests.by_name.insert(name, request);
    }

    pub(super) fn answer(&mut self, reply: &'a Reply) {
        if reply.late {
            return self.close_prompt(&reply.to);
        }
        let (with, Some(request)) = (with(reply), self.requests.by_name.get_mut(&reply.to)) else { return };
        let session = request.session;
        request.is_open = false;
        let mut answer = Answer::new(reply.by.map_or(Reviewer::User, for_checker::reviewer), with);
        (answer.host, answer.prefix) = (reply.host.as_ref().map(|host| host.for_checker.clone()), reply.prefix.clone());
        self.tell(&reply.to, RequestEvent::Answer(Box::new(answer)), &[]);
        self.requests.saving = matches!(with, history::With::AllowAlways | history::With::DenyAlways).then_some(reply);
        if with.aborts() {
            self.close_prompts_of(session);
        } else if !with.is_yes() {
            self.close_prompts_of_its_call(&reply.to);
        }
    }

    pub(super) fn depart(&mut self, name: &'a Name) {
        self.close_prompt(name);
        self.close_prompts_of_its_call(name);
        // A command whose prompt was withdrawn may yet be seen to run.
        let is_host = |request: &&mut Request<'_>| matches!(request.kind, RequestKind::Host(_)) && !request.has_ended;
        if let Some(request) = self.requests.by_name.get_mut(name).filter(is_host) {
            request.has_ended = true;
            self.tell(name, RequestEvent::Drop { how: Departure::Dropped }, &[]);
        }
    }

    /// The steps do not say when the server withdrew the prompts of a turn or a call that was stopped. That matters only
    /// for hosts, so they are taken to close at once.
    pub(super) fn close_prompts_of(&mut self, session: SessionNo) {
        let by_call = self.requests.asked.remove(&session).unwrap_or_default();
        by_call.into_values().flatten().for_each(|name| self.close_prompt(name));
    }

    fn close_prompts_of_its_call(&mut self, name: &Name) {
        if let Some(Request { session, call: call @ Some(_), .. }) = self.requests.by_name.get(name) {
            let asked = self.requests.asked.get_mut(session).and_then(|by_call| by_call.remove(call));
            asked.into_iter().flatten().for_each(|name| self.close_prompt(name));
        }
    }

    fn close_prompt(&mut self, name: &Name) {
        if self.requests.by_name.get_mut(name).is_some_and(|request| mem::take(&mut request.is_open)) {
            self.tell(name, RequestEvent::Withdraw { by: Reviewer::User }, &[]);
        }
    }

    pub(super) fn see(&mut self, expect: &'a Expect) {
        let seen = &expect.seen[..];
        self.rules.see_server_go_on();
        if let (Some(reply), Some(warnings), None) = (self.requests.saving.take(), &expect.warnings, &expect.started) {
            self.see_warnings(reply, warnings, seen);
        }
        if let Some(commit) = expect.commit.as_ref().filter(|commit| commit.ended == rules::CommitOutcome::Committed) {
            self.tell(&commit.of, RequestEvent::Save { outcome: CommitOutcome::Committed, rule: None }, seen);
        }
        expect.review.iter().for_each(|review| self.see_prompt(review, seen));
        for (requests, allowed) in [(&expect.allowed, true), (&expect.denied, false)] {
            names(requests).iter().for_each(|name| self.see_verdict(name, allowed, seen));
        }
    }

    /// A warning shows that a save failed. The lack of one does not show what was written.
    fn see_warnings(&mut self, reply: &Reply, warnings: &[String], seen: &[String]) {
        let Some(request) = self.requests.by_name.get(&reply.to) else { return };
        if let (RequestKind::Host(target), history::With::DenyAlways) = (&request.kind, with(reply)) {
            let host = reply.host.as_ref().map_or(&target.host, |host| &host.for_checker);
            self.requests.denials.insert(host.clone(), seen.to_vec());
            if warnings.is_empty() && *host == target.host {
                self.rules.deny(host, target.protocol);
            }
        }
        if !warnings.is_empty() {
            self.tell(&reply.to, RequestEvent::Save { outcome: CommitOutcome::Failed, rule: None }, seen);
        }
    }

    fn see_prompt(&mut self, review: &'a ExpectedReview, seen: &'a [String]) {
        let Some(request) = self.requests.by_name.get_mut(&review.of).filter(|it| it.prompt.is_none()) else { return };
        (request.prompt, request.is_open) = (Some(seen[0].as_str()), true);
        match &request.kind {
            RequestKind::Host(_) => self
                .requests
                .asked
                .entry(request.session)
                .or_default()
                .entry(request.call)
                .or_default()
                .push(&review.of),
            RequestKind::Command { command, .. } => drop(self.requests.asked_about.insert(command.argv().to_vec())),
            RequestKind::Patch(_) => {}
        }
        let earlier = review.id.as_deref().and_then(|id| self.requests.prompts.insert((request.session, id), seen));
        let known = self.violations.len();
        self.tell(&review.of, RequestEvent::Prompt { by: Reviewer::User, proposed: review.proposed.clone() }, seen);
        for second_prompt in &mut self.violations[known..] {
            second_prompt.seen.splice(..0, earlier.unwrap_or_default().iter().cloned());
        }
    }

    fn see_verdict(&mut self, name: &Name, allowed: bool, seen: &[String]) {
        let Some(request) = self.requests.by_name.get_mut(name).filter(|request| !request.has_ended) else { return };
        request.has_ended = true;
        // A process that ran before its prompt was asking about something else.
        let ran_before = request.prompt.is_some_and(|prompt| {
            let ((file, line), (its_file, its_line)) = (place(&seen[0]), place(prompt));
            file == its_file && line < its_line
        });
        // The answer is cited beside the outcome if the server had not withdrawn the prompt, so it may have taken it.
        let may_have_crossed = self.requests.accepted_late.contains(name) && seen.len() > 1;
        if !ran_before && !may_have_crossed {
            self.tell(name, RequestEvent::Verdict(Response { allowed, ..Response::default() }), seen);
        }
    }

    /// Tells the checker what these lines show of a request, and keeps the violations that it finds.
    fn tell(&mut self, name: &Name, event: RequestEvent, seen: &[String]) {
        let request = self.requests.by_name.get_mut(name).filter(|request| !self.crashed.contains(&request.session));
        let Some(request) = request else { return };
        request.seen.extend_from_slice(seen);
        let event = Event::Request(request.number, event);
        for finding in self.observe(event) {
            let (Finding::Violation(invariant, message), request) = (finding, &self.requests.by_name[name]) else {
                continue;
            };
            if seen.is_empty() || !self.requests.can_show(invariant, request) {
                continue;
            }
            let mut seen = request.seen.clone();
            seen.sort_by(|one, other| place(one).cmp(&place(other)));
            seen.dedup();
            if let (Invariant::DenyIsFinal, RequestKind::Host(target)) = (invariant, &request.kind) {
                seen.splice(..0, self.requests.denials.get(&target.host).into_iter().flatten().cloned());
            }
            let (request, offset) = (name.clone(), self.offset);
            self.violations.push(RecordedViolation { invariant, message, request, offset, seen });
        }
    }
}

/// Only the lines of one file have an order.
fn place(cited: &str) -> (&str, Option<u64>) {
    cited.rsplit_once(':').map_or((cited, None), |(file, line)| (file, line.parse().ok()))
}

fn with(reply: &Reply) -> history::With {
    use crate::scenario::With;
    match reply.with {
        With::AllowOnce => history::With::AllowOnce,
        With::AllowForSession => history::With::AllowForSession,
        With::AllowAlways => history::With::AllowAlways,
        With::Deny => history::With::Deny,
        With::DenyAlways => history::With::DenyAlways,
        With::Abort => history::With::Abort,
        With::Timeout => history::With::Timeout,
        With::Pass => history::With::Pass,
        With::McpAmendment => history::With::McpAmendment,
        With::Lost => history::With::Lost,
        With::Error => history::With::Error,
    }
}

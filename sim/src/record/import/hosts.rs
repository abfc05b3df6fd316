//! The steps for network prompts, and for the calls that own them. One prompt is one request: no other is guessed.

use permitsim_engine::rules::Action;

use super::builder::{Owner, StepWriter, one, review_of};
use super::log::{AtLine, CallNo, PromptNo, PromptSubject, Target, ThreadNo};
use super::owner::MOST_CANDIDATES;
use crate::codex::protocol::Decision;
use crate::codex::wording::{Ending, StopReason};
use crate::scenario::{Call, Expect, ExpectedReview, Finish, Name, Request, Span, Step};

fn allows(decision: &Decision) -> bool {
    match decision {
        Decision::Accept | Decision::AcceptForSession | Decision::AcceptWithExecpolicyAmendment { .. } => true,
        Decision::ApplyNetworkPolicyAmendment { network_policy_amendment: rule } => rule.action == Action::Allow,
        Decision::Decline | Decision::Cancel | Decision::Unreadable => false,
    }
}

pub(super) fn inferred_owner(candidates: usize) -> String {
    match candidates {
        0 => "owner, a command that has no item".to_owned(),
        1 => "owner, the only command that was running".to_owned(),
        several => format!("owner, the best fit of {several} commands that were running"),
    }
}

pub(super) fn review_about(Target { environment, protocol, host, port }: &Target, request: Name) -> ExpectedReview {
    ExpectedReview {
        id: Some(format!("network#{environment}#{}#{host}#{port}#*", protocol.label())),
        ..review_of(request)
    }
}

impl<'a> StepWriter<'a> {
    pub(super) fn ask_about_host(&mut self, target: &Target, prompt: PromptNo) -> ExpectedReview {
        let (thread, ownership) = (self.log.prompts[prompt].thread, &self.owners[&prompt]);
        let (owner, inferred) =
            (ownership.owner, inferred_owner(ownership.owner.map_or(0, |_| ownership.candidates.len())));
        let call = self.register(thread, owner, target);
        owner.and_then(|call| self.calls.get_mut(&call)).into_iter().for_each(|owner| owner.prompts.push(prompt));
        let request = self.request_for(target, thread, call);
        let id = request.id.clone();
        self.infer(Step::Request(Box::new(request)), &[inferred]);
        review_about(target, id)
    }

    pub(super) fn request_for(&mut self, target: &Target, thread: ThreadNo, call: Name) -> Request {
        Request {
            protocol: Some(target.protocol),
            port: Some(target.port).filter(|port| *port != Request::usual_port(target.protocol)),
            call: Some(call),
            session: self.session(thread),
            ..Request::new(self.name('r'), target.host.clone().into())
        }
    }

    /// The name of the call that makes a request. Its first request brings its steps.
    pub(super) fn register(&mut self, thread: ThreadNo, owner: Option<CallNo>, target: &Target) -> Name {
        if let Some(known) = owner.and_then(|call| self.calls.get(&call)) {
            return known.name.clone();
        }
        // The prompt often comes before its command's item does.
        owner
            .filter(|call| self.log.calls[*call].prompts.is_empty())
            .into_iter()
            .for_each(|call| self.unprompted(call));
        let name = owner
            .filter(|call| self.registered.insert(*call))
            .and_then(|call| self.commands.get(&call).cloned())
            .unwrap_or_else(|| self.name('c'));
        let environment = self.environment(thread, Some(&target.environment));
        self.push(Step::Call(Box::new(Call {
            id: name.clone(),
            session: self.session(thread),
            environment,
            ..Call::default()
        })));
        self.calls
            .extend(owner.map(|call| (call, Owner { name: name.clone(), prompts: Vec::new(), requests: Vec::new() })));
        name
    }

    fn ending_of_owner(&self, prompt: PromptNo) -> Option<&'a AtLine<Ending>> {
        self.log.calls[self.owners.get(&prompt)?.owner?].ending.as_ref()
    }

    /// An allow that is then refused for the host's address shows what the lookup found.
    pub(super) fn before_host_answer(&mut self, prompt: PromptNo) {
        let stop = self.ending_of_owner(prompt).and_then(|ending| ending.what.stop());
        if let (Some(StopReason::Local(host)), Some(target)) = (stop, self.log.prompts[prompt].target())
            && host == target.host
        {
            self.make_local(&host);
        }
    }

    pub(super) fn after_host_answer(&mut self, prompt: PromptNo) {
        if self.log.prompts[prompt].decision().is_some_and(|answer| !allows(&answer.what)) {
            self.stop_owner(prompt);
        }
    }

    /// A refusal stops the call, and the call's other prompts close with it.
    fn stop_owner(&mut self, prompt: PromptNo) {
        let owner = self.owners.get(&prompt).and_then(|ownership| self.calls.get(&ownership.owner?));
        for other in owner.iter().flat_map(|owner| &owner.prompts) {
            self.open.remove(other);
        }
    }

    /// A request has left its prompt unanswered. Only its call's ending says how.
    pub(super) fn depart(&mut self, prompt: PromptNo) {
        if self.leave(self.requests[&prompt].clone(), self.ending_of_owner(prompt)) {
            self.stop_owner(prompt);
        }
    }

    /// Says whether that stops its call.
    pub(super) fn leave(&mut self, request: Name, ending: Option<&AtLine<Ending>>) -> bool {
        match ending.and_then(|ending| ending.what.stop()) {
            Some(StopReason::Disconnected(waited)) => {
                self.push(Step::Advance(Span(waited)));
                self.push(Step::Disconnect(request));
            }
            Some(StopReason::Dropped) => self.push(Step::Drop(request)),
            _ => {
                self.infer(Step::Withdraw(request), &["its process ended"]);
                return false;
            }
        }
        true
    }

    /// The end of a call, if it has made requests.
    pub(super) fn finish(&mut self, call: CallNo) {
        let prompts = self.calls.get(&call).map(|owner| owner.prompts.clone()).unwrap_or_default();
        // These closed along with their turn, and no recording shows what their calls are told.
        let was_interrupted = self.was_cut_short(self.log.calls[call].thread);
        prompts.iter().for_each(|prompt| self.withdraw(*prompt));
        let (Some(Owner { name, requests, .. }), Some(ending)) =
            (self.calls.remove(&call), &self.log.calls[call].ending)
        else {
            return;
        };
        let finish = Step::Finish(Finish { call: name.clone(), after_exit: false });
        let asked = prompts.iter().filter_map(|prompt| self.log.prompts[*prompt].target());
        let hosts: Vec<_> =
            asked.chain(requests.iter().map(|it| &self.log.requests[*it].target)).map(|it| &it.host).collect();
        let mut expect = Expect::default();
        match (&ending.what, ending.what.stop()) {
            // What stopped it may be among the lines that are missing.
            (_, Some(_)) if self.log.evidence_ends.is_some_and(|last| ending.line > last) => return self.push(finish),
            (_, Some(StopReason::Blocked(host) | StopReason::Local(host))) if !hosts.contains(&&host) => {
                let note = format!("it was stopped over a request to {host}, which had no prompt and so is not here");
                return self.builder.draft.push_noted(finish, note);
            }
            (Ending::Stopped(text), stop) => {
                // The simulated wait also holds those of other requests.
                let loose =
                    matches!(stop, Some(StopReason::Disconnected(_))).then(|| "Network request disconnected after *");
                (expect.rejected, expect.text) = (one(&name), Some(loose.unwrap_or(text).to_owned()));
            }
            (Ending::Succeeded | Ending::Failed, _) if !was_interrupted => expect.succeeded = one(&name),
            // The server was told to cancel the turn, and went on with it.
            (Ending::Succeeded, _) if !self.unclear_turns.contains(&self.log.calls[call].turn) => {
                expect.succeeded = one(&name);
            }
            _ => return self.push(finish),
        }
        self.push(finish);
        self.expect(expect, [ending.line]);
        prompts.into_iter().for_each(|prompt| self.confirm(prompt));
    }

    /// A refused request stops its call. So one was allowed, whatever its answer, if whichever command made it went on
    /// to succeed.
    fn confirm(&mut self, number: PromptNo) {
        let prompt = &self.log.prompts[number];
        if matches!(prompt.about, PromptSubject::Request(_, request) if self.log.requests[request].verdict.is_some()) {
            return;
        }
        let is_clear = !self.unclear_turns.contains(&prompt.turn);
        let Some(answer) = prompt.decision().filter(|answer| is_clear || allows(&answer.what)) else { return };
        let decided = prompt.warning.as_ref().map_or(answer.line, |warning| warning.line);
        let (mut ends, mut is_certain) =
            (Vec::new(), !matches!(&prompt.about, PromptSubject::Host(_, running) if running.len() >= MOST_CANDIDATES));
        for call in &self.owners[&number].candidates {
            match &self.log.calls[*call].ending {
                // Had it been the owner, the prompt would have gone with it.
                Some(ending) if ending.line < answer.line => {}
                Some(AtLine { what: Ending::Succeeded, line }) if *line > decided => ends.push(*line),
                _ => is_certain = false,
            }
        }
        if is_certain && !ends.is_empty() {
            let allowed = one(&self.requests[&number]);
            self.expect(
                Expect { allowed, ..Expect::default() },
                [prompt.line, answer.line, decided].into_iter().chain(ends),
            );
        }
    }
}

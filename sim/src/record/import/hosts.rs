//! The steps for network prompts, and for the calls that own them. One prompt is one request: no other is guessed.

use permitsim_engine::rules::Action;

use super::builder::{Owner, StepWriter, one, review_of};
use super::log::{AtLine, CallNo, PromptNo, Target};
use crate::codex::protocol::Decision;
use crate::codex::wording::{Ending, StopReason};
use crate::scenario::{Call, Dns, Expect, ExpectedReview, Finish, Name, Request, Span, Step};

fn allows(decision: &Decision) -> bool {
    match decision {
        Decision::Accept | Decision::AcceptForSession | Decision::AcceptWithExecpolicyAmendment { .. } => true,
        Decision::ApplyNetworkPolicyAmendment { network_policy_amendment: rule } => rule.action == Action::Allow,
        Decision::Decline | Decision::Cancel | Decision::Unreadable => false,
    }
}

impl<'a> StepWriter<'a> {
    pub(super) fn ask_about_host(&mut self, target: &Target, prompt: PromptNo) -> ExpectedReview {
        let (thread, ownership) = (self.log.prompts[prompt].thread, &self.owners[&prompt]);
        let inferred = match (ownership.owner, ownership.candidates.len()) {
            (None, _) => "owner, a command that has no item".to_owned(),
            (Some(_), 1) => "owner, the only command that was running".to_owned(),
            (Some(_), several) => format!("owner, the best fit of {several} commands that were running"),
        };
        let call = Some(self.owner_of(prompt, target));
        let Target { environment, protocol, host, port } = target;
        let id = self.name('r');
        let request = Request {
            protocol: Some(*protocol),
            port: Some(*port).filter(|port| *port != Request::usual_port(*protocol)),
            call,
            session: self.session(thread),
            ..Request::new(id.clone(), host.clone().into())
        };
        self.infer(Step::Request(Box::new(request)), &[inferred]);
        ExpectedReview {
            id: Some(format!("network#{environment}#{}#{host}#{port}#*", protocol.label())),
            ..review_of(id)
        }
    }

    /// The name of the call that owns the prompt. Its first prompt brings its steps.
    fn owner_of(&mut self, prompt: PromptNo, target: &Target) -> Name {
        let (thread, owner) = (self.log.prompts[prompt].thread, self.owners[&prompt].owner);
        if let Some(known) = owner.and_then(|call| self.calls.get_mut(&call)) {
            known.prompts.push(prompt);
            return known.name.clone();
        }
        // The prompt often comes before its command's item does.
        owner
            .filter(|call| self.log.calls[*call].prompts.is_empty())
            .into_iter()
            .for_each(|call| self.unprompted(call));
        let name = owner.and_then(|call| self.commands.get(&call).cloned()).unwrap_or_else(|| self.name('c'));
        let environment = self.environment(thread, Some(&target.environment));
        self.push(Step::Call(Box::new(Call {
            id: name.clone(),
            session: self.session(thread),
            environment,
            ..Call::default()
        })));
        self.calls.extend(owner.map(|call| (call, Owner { name: name.clone(), prompts: vec![prompt] })));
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
            self.builder.draft.script.network.local_binding = false;
            let inferred = "no public address, and local binding off, from the refusal";
            self.infer(Step::Dns(Dns { host: host.into(), addresses: Vec::new() }), &[inferred]);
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
        let name = self.requests[&prompt].clone();
        match self.ending_of_owner(prompt).and_then(|ending| ending.what.stop()) {
            Some(StopReason::Disconnected(waited)) => {
                self.push(Step::Advance(Span(waited)));
                self.push(Step::Disconnect(name));
            }
            Some(StopReason::Dropped) => self.push(Step::Drop(name)),
            _ => return self.infer(Step::Withdraw(name), &["its process ended"]),
        }
        self.stop_owner(prompt);
    }

    /// The end of a call, if it owns prompts.
    pub(super) fn finish(&mut self, call: CallNo) {
        let prompts = self.calls.get(&call).map(|owner| owner.prompts.clone()).unwrap_or_default();
        // These closed along with their turn, and no recording shows what their calls are told.
        let was_interrupted = self.was_cut_short(self.log.calls[call].thread);
        prompts.iter().for_each(|prompt| self.withdraw(*prompt));
        let (Some(Owner { name, .. }), Some(ending)) = (self.calls.remove(&call), &self.log.calls[call].ending) else {
            return;
        };
        let finish = Step::Finish(Finish { call: name.clone(), after_exit: false });
        let asked_about =
            |host| prompts.iter().any(|it| self.log.prompts[*it].target().is_some_and(|it| it.host == host));
        let mut expect = Expect::default();
        match (&ending.what, ending.what.stop()) {
            (_, Some(StopReason::Blocked(host) | StopReason::Local(host))) if !asked_about(host.clone()) => {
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
        let is_clear = !self.unclear_turns.contains(&prompt.turn);
        let Some(answer) = prompt.decision().filter(|answer| is_clear || allows(&answer.what)) else { return };
        let decided = prompt.warning.as_ref().map_or(answer.line, |warning| warning.line);
        let (mut ends, mut is_certain) = (Vec::new(), true);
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

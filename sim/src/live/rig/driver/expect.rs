//! Holding a live run against an `expect` step. What an outsider cannot see is listed as not checked.

use permitsim_checker::history::With;

use super::Driver;
use super::calls::{Call, Process};
use super::requests::{End, Request};
use super::sessions::Phase;
use crate::codex::protocol::Decision;
use crate::codex::wording::StopReason;
use crate::live::Seen;
use crate::scenario::{Expect, ExpectedReview, Name, Names, TurnState, Unmet, inline, names};

#[derive(Default)]
struct Findings {
    unmet: Unmet,
    not_checked: Vec<String>,
}

impl Findings {
    fn cannot_see<const N: usize>(&mut self, why: &str, keys: [(&str, bool); N]) {
        self.not_checked
            .extend(keys.iter().filter(|(_, is_expected)| *is_expected).map(|(key, _)| format!("`{key}`: {why}")));
    }
}

impl Driver<'_> {
    /// Something that is not so yet gets time to become so.
    pub(super) fn check(&mut self, expect: &Expect) {
        if !self.findings(expect).unmet.0.is_empty() {
            self.settle_until(|it| it.findings(expect).unmet.0.is_empty());
        }
        let (step, Findings { unmet, not_checked }) = (self.step, self.findings(expect));
        if expect.warnings.is_some() {
            self.warnings.clear();
        }
        self.seen.push(Seen::Step(step));
        unmet.0.into_iter().for_each(|what| self.note_mismatch(step, what));
        self.seen.extend(not_checked.into_iter().map(|what| Seen::NotChecked { step, what }));
    }

    fn findings(&self, expect: &Expect) -> Findings {
        let mut findings = Findings::default();
        self.of_requests(expect, &mut findings);
        self.of_calls(expect, &mut findings);
        self.of_sessions(expect, &mut findings.unmet);
        expect.review.iter().for_each(|review| self.of_review(review, &mut findings));
        let prompts = self
            .seen
            .iter()
            .filter(|seen| matches!(seen, Seen::Request(_, permitsim_checker::history::RequestEvent::Prompt { .. })));
        findings.unmet.equal("the number of prompts", expect.prompts.as_ref(), &prompts.count());
        findings.unmet.texts("the warnings", expect.warnings.as_ref(), &mut self.warnings.clone());
        let path = self.disk.disk.locate(expect.path.as_deref());
        findings.unmet.file(expect, &path, self.disk.disk.content(&path).as_ref().map(|content| &content.bytes[..]));
        findings.cannot_see(
            "the target does not say",
            [
                ("owner", expect.owner.is_some()),
                ("waiter", expect.waiter.is_some()),
                ("queued", expect.queued.is_some()),
            ],
        );
        findings.cannot_see(
            "the rig does not follow that",
            [
                ("notices", expect.notices.is_some()),
                ("reached", !expect.reached.is_empty()),
                ("heard", !expect.heard.is_empty()),
            ],
        );
        findings
    }

    fn request(&self, name: &Name) -> Option<&Request> {
        self.request_named(name).map(|request| &self.requests[request])
    }

    fn of_requests(&self, expect: &Expect, Findings { unmet, not_checked }: &mut Findings) {
        let mut each = |list: &Option<Names>, wanted: &str, holds: fn(&Request) -> bool| {
            for name in names(list).iter().filter(|name| !self.request(name).is_some_and(holds)) {
                let found = self.request(name).map_or("was never made".to_owned(), describe_request);
                unmet.0.push(format!("expected {name} to be {wanted}, but it {found}"));
            }
        };
        each(&expect.allowed, "allowed", |it| it.verdict().is_some_and(|verdict| verdict.allowed));
        each(&expect.denied, "denied", |it| it.verdict().is_some_and(|verdict| !verdict.allowed));
        each(&expect.unreached, "kept from its origin", |it| it.verdict().is_none_or(|verdict| !verdict.allowed));
        each(&expect.pending, "pending", |it| it.end.is_none());
        each(&expect.sandboxed, "run in the sandbox", |it| {
            it.verdict().is_some_and(|it| it.allowed && it.sandboxed != Some(false))
        });
        each(&expect.unsandboxed, "run outside the sandbox", |it| {
            it.verdict().is_some_and(|it| it.allowed && it.sandboxed != Some(true))
        });
        let verdicts = |list| {
            names(list).iter().filter_map(|name| Some((name, self.request(name)?, self.request(name)?.verdict()?)))
        };
        for (name, ..) in verdicts(&expect.sandboxed)
            .chain(verdicts(&expect.unsandboxed))
            .filter(|(.., it)| it.allowed && it.sandboxed.is_none())
        {
            not_checked.push(format!("where {name} ran: the target has no sandbox"));
        }
        for (name, request, verdict) in verdicts(&expect.denied) {
            match (expect.reason, verdict.reason) {
                (Some(_), None) => not_checked.push(format!("the reason for {name}: its client was not told")),
                (wanted, found) => {
                    let [wanted, found] = [wanted.map(|it| it.to_string()), found.map(|it| it.to_string())];
                    unmet.equal(&format!("the reason for {name}"), wanted.as_ref(), &found.unwrap_or_default());
                }
            }
            match (&expect.why, request.key()) {
                (Some(_), Some(_)) => not_checked.push(format!("why {name} was denied: the target does not say")),
                (why, _) => unmet
                    .text(&format!("why {name} was denied"), why.as_ref(), || verdict.text.clone().unwrap_or_default()),
            }
        }
        if let Some(wanted) = &expect.open {
            let mut wanted: Vec<&str> = wanted.0.iter().map(|name| &*name.value).collect();
            let mut open: Vec<&str> =
                self.requests.iter().filter(|it| it.has_an_open_prompt()).map(|it| &*it.name.value).collect();
            wanted.sort_unstable();
            open.sort_unstable();
            unmet.equal("the open reviews", Some(&wanted), &open);
        }
        if let Some(wanted) = &expect.commit {
            let request = self.request(&wanted.of);
            match request.and_then(|it| it.save) {
                None if request.is_some_and(|it| !self.sessions[it.session].is_alive()) => {
                    not_checked.push(format!("the commit of {}: its process died in it", wanted.of));
                }
                found => {
                    let found = found.map_or("not over".to_owned(), |it| it.to_string());
                    unmet.equal(&format!("the commit of {}", wanted.of), Some(&wanted.ended.to_string()), &found);
                }
            }
        }
    }

    fn of_review(&self, wanted: &ExpectedReview, findings: &mut Findings) {
        let unmet = &mut findings.unmet;
        let Some(prompt) =
            self.request(&wanted.of).filter(|it| it.has_an_open_prompt()).and_then(|it| it.prompt.as_ref())
        else {
            return unmet.0.push(format!("expected an open review of {}, but there is none", wanted.of));
        };
        let approval = &prompt.approval;
        let is_for_a_host = approval.network_approval_context.is_some();
        unmet.equal("the reviewer", wanted.by.map(|by| by.to_string()).as_ref(), &"user".to_owned());
        unmet.text("the prompt's id", wanted.id.as_ref().filter(|_| is_for_a_host), || approval.item_id.clone());
        unmet.text("the prompt's reason", wanted.reason.as_ref(), || approval.reason.clone().unwrap_or_default());
        let proposed = approval.proposed_execpolicy_amendment.clone().unwrap_or_default();
        unmet.equal("the proposed prefix", wanted.proposed.as_ref(), &proposed);
        if let Some(choices) = &approval.available_decisions {
            let offered: Vec<_> =
                choices.iter().map(|it| serde_json::from_value(it.clone()).map_or(With::Error, word_for)).collect();
            unmet.text("the choices", wanted.offered.as_ref().map(inline).as_ref(), || inline(&offered));
        }
        findings.cannot_see(
            "this prompt does not show that",
            [
                ("id", wanted.id.is_some() && !is_for_a_host),
                ("offered", wanted.offered.is_some() && approval.available_decisions.is_none()),
                ("tool", wanted.tool.is_some()),
                ("hook-input", wanted.hook_input.is_some()),
                ("hook-run-id", wanted.hook_run_id.is_some()),
                ("session-scope", wanted.session_scope.is_some()),
                ("always-scope", wanted.always_scope.is_some()),
            ],
        );
    }

    fn of_calls(&self, expect: &Expect, Findings { unmet, not_checked }: &mut Findings) {
        let call = |name| self.call_named(name).map(|call| &self.calls[call]);
        let mut each = |list, wanted: &str, holds: fn(&Call) -> bool| {
            for name in names(list).iter().filter(|name| !call(name).is_some_and(holds)) {
                let found = call(name).map_or("was never made".to_owned(), describe_call);
                unmet.0.push(format!("expected call {name} to {wanted}, but it {found}"));
            }
        };
        each(&expect.running, "be running", |call| call.process != Process::Killed && call.result.is_none());
        each(&expect.cancelled, "be cancelled", |call| call.process == Process::Killed);
        each(&expect.succeeded, "have succeeded", |call| call.result == Some(Ok(())));
        each(&expect.rejected, "be rejected", |call| matches!(call.result, Some(Err(_))));
        for name in names(&expect.rejected) {
            let Some((wanted, Some(Err(found)))) = expect.text.as_ref().zip(call(name).map(|call| &call.result)) else {
                continue;
            };
            match (StopReason::of(wanted), StopReason::of(found)) {
                (Some(StopReason::Disconnected(_)), Some(StopReason::Disconnected(_))) => {
                    not_checked.push(format!("the time in the rejection of call {name}: live time is real"));
                }
                _ => unmet.text(&format!("the rejection of call {name}"), Some(wanted), || found.clone()),
            }
        }
    }

    fn of_sessions(&self, expect: &Expect, unmet: &mut Unmet) {
        let session = |name| self.session_named(name).map(|session| &self.sessions[session]);
        let phase = |name| session(name).map(|session| &session.phase);
        let describe = |phase: Option<&Phase>| match phase {
            Some(Phase::Up | Phase::Closed) => "is running".to_owned(),
            Some(Phase::Loading) => "is still loading".to_owned(),
            Some(Phase::Refused(error)) => format!("did not start: {error}"),
            Some(Phase::Crashed) => "has crashed".to_owned(),
            None => "was never started".to_owned(),
        };
        if let Some(name) =
            expect.started.as_ref().filter(|name| !matches!(phase(Some(name)), Some(Phase::Up | Phase::Closed)))
        {
            unmet.0.push(format!("expected session {name} to be running, but it {}", describe(phase(Some(name)))));
        }
        match expect.not_started.as_ref().map(|wanted| (wanted, phase(wanted.session.as_ref()))) {
            Some((wanted, Some(Phase::Refused(error)))) => {
                unmet.text("the error", Some(&wanted.error), || error.clone())
            }
            Some((_, other)) => unmet.0.push(format!("expected the session not to start, but it {}", describe(other))),
            None => {}
        }
        let is_active = session(None).is_some_and(|session| session.turn.is_some() || session.is_changing());
        let found = if is_active { TurnState::Active } else { TurnState::Ended };
        unmet.equal("the turn", expect.turn.map(|it| it.to_string()).as_ref(), &found.to_string());
    }
}

fn word_for(decision: Decision) -> With {
    match decision {
        Decision::Accept => With::AllowOnce,
        Decision::AcceptForSession => With::AllowForSession,
        Decision::ApplyNetworkPolicyAmendment { network_policy_amendment: rule }
            if rule.action != permitsim_engine::rules::Action::Allow =>
        {
            With::DenyAlways
        }
        Decision::AcceptWithExecpolicyAmendment { .. } | Decision::ApplyNetworkPolicyAmendment { .. } => {
            With::AllowAlways
        }
        Decision::Decline | Decision::Unreadable => With::Deny,
        Decision::Cancel => With::Abort,
    }
}

fn describe_request(request: &Request) -> String {
    match &request.end {
        Some(End::Verdict(verdict)) => match (verdict.allowed, verdict.sandboxed) {
            (true, Some(true)) => "ran in the sandbox".to_owned(),
            (true, Some(false)) => "ran outside the sandbox".to_owned(),
            (true, None) => "was allowed".to_owned(),
            (false, _) => format!("was denied: {}", verdict.text.as_deref().unwrap_or_default()),
        },
        Some(End::Dropped(_)) => "was dropped".to_owned(),
        Some(End::Crashed) => "died with its session".to_owned(),
        None => "is pending".to_owned(),
    }
}

fn describe_call(call: &Call) -> String {
    match (&call.result, call.process) {
        (Some(Err(text)), _) => format!("was rejected: {text}"),
        (Some(Ok(())), _) => "succeeded".to_owned(),
        (None, Process::Killed) => "was killed, and has no result".to_owned(),
        (None, Process::Exited) => "has exited, and has no result".to_owned(),
        (None, _) => "is running".to_owned(),
    }
}

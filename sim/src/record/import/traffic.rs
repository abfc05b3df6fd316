//! The steps for the requests that a home's log shows: waiters, and those that needed no prompt, too.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};

use permitsim_engine::network::{Host, Protocol, Reason, Unlisted};

use super::builder::{StepWriter, one};
use super::hosts::{inferred_owner, review_about};
use super::log::{HostRequest, PromptNo, RequestNo, Target, Verdict};
use crate::scenario::{Dns, Expect, ExpectedReview, PatternText, Request, Step};

/// Stands for whichever public address a name had.
const PUBLIC: IpAddr = IpAddr::V4(Ipv4Addr::new(93, 184, 215, 14));

/// What the steps so far have said of hosts.
#[derive(Default)]
pub(super) struct ListState {
    /// Those that the user has been asked about. If the lists decide one later, that has to follow from the story.
    asked_about: BTreeSet<Host>,
    /// Those that have no public address.
    local: BTreeSet<Host>,
}

impl StepWriter<'_> {
    pub(super) fn send(&mut self, number: RequestNo) {
        let request @ HostRequest { target, method, owner, .. } = &self.log.requests[number];
        let thread = self.log.calls[*owner].thread;
        self.enter(thread);
        let call = self.register(thread, Some(*owner), target);
        self.calls.get_mut(owner).into_iter().for_each(|owner| owner.requests.push(number));
        let listed = request.verdict.as_ref().and_then(|verdict| self.account_for(request, verdict.what));
        let method = method.clone().filter(|method| target.protocol == Protocol::Http && method != "GET");
        let step = Request { method, ..self.request_for(target, thread, call) };
        self.traffic.insert(number, step.id.clone());
        let inferred: Vec<_> =
            [inferred_owner(request.candidates)].into_iter().chain(listed.map(str::to_owned)).collect();
        self.infer(Step::Request(Box::new(step)), &inferred);
    }

    pub(super) fn ask_about_request(
        &mut self,
        target: &Target,
        request: RequestNo,
        prompt: PromptNo,
    ) -> ExpectedReview {
        self.calls.get_mut(&self.log.requests[request].owner).into_iter().for_each(|owner| owner.prompts.push(prompt));
        self.builder.lists.asked_about.insert(target.host.clone());
        // Whatever the setup says now, or on this machine.
        self.builder.draft.script.network.unlisted = Unlisted::Ask;
        review_about(target, self.traffic[&request].clone())
    }

    pub(super) fn expect_verdict(&mut self, number: RequestNo) {
        let (request, name) = (&self.log.requests[number], one(&self.traffic[&number]));
        let Some(verdict) = &request.verdict else { return };
        let expect = match verdict.what {
            Verdict { is_allowed: true, .. } => Expect { allowed: name, ..Expect::default() },
            Verdict { reason, is_by_the_lists, .. } => {
                Expect { denied: name, reason: reason.filter(|_| is_by_the_lists), ..Expect::default() }
            }
        };
        self.expect(expect, [verdict.line]);
    }

    pub(super) fn leave_unanswered(&mut self, request: RequestNo) {
        self.leave(self.traffic[&request].clone(), self.log.calls[self.log.requests[request].owner].ending.as_ref());
    }

    pub(super) fn make_local(&mut self, host: &Host) {
        self.builder.draft.script.network.local_binding = false;
        if self.builder.lists.local.insert(host.clone()) && host.as_str().parse::<IpAddr>().is_err() {
            let inferred = "no public address, and local binding off, from the refusal";
            self.infer(Step::Dns(Dns { host: host.clone().into(), addresses: Vec::new() }), &[inferred]);
        }
    }

    /// The log holds neither the lists nor what names resolved to. Adds what the verdict shows of them, and says what.
    fn account_for(&mut self, request: &HostRequest, verdict: Verdict) -> Option<&'static str> {
        let host = &request.target.host;
        if verdict.reason == Some(Reason::NotAllowedLocal) {
            request.prompt.is_none().then(|| self.make_local(host));
            return None;
        }
        if verdict.reason != Some(Reason::Denied) && self.builder.lists.local.remove(host) {
            self.infer(
                Step::Dns(Dns { host: host.clone().into(), addresses: vec![PUBLIC] }),
                &["it has a public address again"],
            );
        }
        if !verdict.is_by_the_lists
            || self.builder.lists.asked_about.contains(host)
            || self.builder.files.has_a_rule_for(host)
        {
            return None;
        }
        let network = &mut self.builder.draft.script.network;
        let (own, managed, inferred) = match verdict {
            Verdict { is_allowed: true, .. } => {
                (&mut network.allow, &network.managed.allow, "its host is on the allow list")
            }
            Verdict { reason: Some(Reason::Denied), .. } => {
                (&mut network.deny, &network.managed.deny, "its host is on the deny list")
            }
            _ => return None,
        };
        own.iter().chain(managed).all(|pattern| !pattern.matches(host)).then_some(())?;
        own.push(PatternText::try_from(host.to_string()).ok()?);
        Some(inferred)
    }
}

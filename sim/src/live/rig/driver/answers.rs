//! The user's answers, as a client of the app-server gives them.

use permitsim_checker::history::{Answer, RequestEvent, Reviewer, With};
use permitsim_checker::read::{self, Rule};
use permitsim_engine::network::Host;
use permitsim_engine::rules::Action;
use serde_json::json;

use super::prompts::PromptState;
use super::requests::Subject;
use super::sessions::Phase;
use super::{Driver, Progress};
use crate::codex::protocol::{Decision, HostAmendment};
use crate::codex::wording::{REJECTED_BY_USER, UNREADABLE_ANSWER};
use crate::live::Seen;
use crate::scenario::Reply;

impl Driver<'_> {
    /// What the reply comes to now, or why it cannot be given.
    pub(super) fn decision(&self, request: usize, reply: &Reply) -> Result<Decision, &'static str> {
        let request = &self.requests[request];
        let approval = &request.prompt.as_ref().ok_or("nobody has been asked about that request")?.approval;
        match (request.has_an_open_prompt(), reply.late) {
            (false, false) => return Err("its review is closed; if that is the point, add `late = true`"),
            (true, true) => return Err("its review is still open, so the answer is not late"),
            _ => {}
        }
        let action = match reply.with {
            With::AllowOnce => return Ok(Decision::Accept),
            With::AllowForSession => return Ok(Decision::AcceptForSession),
            With::Abort => return Ok(Decision::Cancel),
            With::AllowAlways => Action::Allow,
            With::DenyAlways => Action::Deny,
            _ if reply.text.as_deref() == Some(UNREADABLE_ANSWER) => return Ok(Decision::Unreadable),
            _ => return Ok(Decision::Decline),
        };
        let host =
            reply.host.as_ref().map(|host| (**host).clone()).or(request.key().map(|key| Host::new(key.host.as_str())));
        let proposed =
            approval.proposed_execpolicy_amendment.as_ref().filter(|_| host.is_none() && action == Action::Allow);
        match (reply.prefix.as_ref().or(proposed), host) {
            _ if matches!(request.subject, Subject::Patch(_)) => Err("no answer to a live patch saves a rule"),
            (Some(prefix), _) => Ok(Decision::AcceptWithExecpolicyAmendment { execpolicy_amendment: prefix.clone() }),
            (None, Some(host)) => {
                Ok(Decision::ApplyNetworkPolicyAmendment { network_policy_amendment: HostAmendment { host, action } })
            }
            (None, None) => Err("its review proposes no such rule; name a `host` or a `prefix`"),
        }
    }

    pub(super) fn answer(&mut self, number: usize, reply: &Reply) {
        let decision = self.decision(number, reply).expect("only answers that can be given are");
        let request = &mut self.requests[number];
        let mut answer = Answer::new(Reviewer::User, reply.with);
        let rule = match &decision {
            Decision::AcceptWithExecpolicyAmendment { execpolicy_amendment } => {
                Some(Rule::allowing(answer.prefix.insert(execpolicy_amendment.clone())))
            }
            Decision::ApplyNetworkPolicyAmendment { network_policy_amendment: HostAmendment { host, action } } => {
                let host = answer.host.insert(read::Host::new(host.as_str())).clone();
                let decision = if *action == Action::Allow { read::Decision::Allow } else { read::Decision::Forbidden };
                request.key().map(|key| Rule::Host(host, key.protocol, decision))
            }
            _ => None,
        };
        answer.text = (reply.with == With::Deny).then(|| reply.text.clone().unwrap_or(REJECTED_BY_USER.to_owned()));

        let (session, prompt) =
            (&mut self.sessions[request.session], request.prompt.as_mut().expect("it was asked about"));
        session.server.send(&match decision {
            Decision::Unreadable => json!({ "id": prompt.id, "error": { "code": -32603, "message": "no answer" } }),
            decision => json!({ "id": prompt.id, "result": { "decision": decision } }),
        });
        let was_on_show = std::mem::replace(&mut prompt.state, PromptState::Answered) == PromptState::Open;
        if reply.late {
            // If the target still shows the prompt, it is entitled to save the rule.
            rule.into_iter()
                .filter(|_| was_on_show)
                .for_each(|rule| session.saves.expect(number, rule, Some(answer.clone())));
            return self.note_of_request(number, RequestEvent::LateAnswer);
        }
        rule.into_iter().for_each(|rule| session.saves.expect(number, rule, None));
        request.answer = Some(reply.with);
        if reply.with == With::Abort && request.doom.is_none() {
            session.expect_an_interrupt();
        }
        self.note_of_request(number, RequestEvent::Answer(Box::new(answer)));
    }

    fn decline(&mut self, request: usize) {
        let own = &self.requests[request];
        self.answer(request, &Reply { late: own.end.is_some(), ..Reply::of_nobody(own.name.clone()) });
        self.settle();
    }

    pub(super) fn decline_the_unforeseen(&mut self) {
        let unforeseen = self.job.unforeseen.as_deref().unwrap_or_default();
        let is_due =
            |it: &super::requests::Request| it.has_an_open_prompt() && unforeseen.contains(&it.name.to_string());
        while let Some(request) = self.requests.iter().position(is_due).filter(|_| self.progress == Progress::Going) {
            self.seen.push(Seen::Declined(request));
            self.decline(request);
        }
    }

    /// Declines one, and says whether there was any. That of a request which has ended matters only if another waits.
    pub(super) fn decline_open_prompts(&mut self) -> bool {
        let any_waits = self.requests.iter().any(|request| request.end.is_none());
        let open = self.requests.iter().position(|request| {
            self.sessions[request.session].phase == Phase::Up && request.prompt.as_ref().is_some_and(|it| it.is_open())
        });
        open.filter(|_| any_waits && self.progress != Progress::Failed).map(|request| self.decline(request)).is_some()
    }
}

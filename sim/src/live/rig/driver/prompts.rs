//! The target's prompts, and which request each is about.

use permitsim_checker::history::{RequestEvent, Reviewer};
use serde_json::{Value, json};

use super::Driver;
use super::requests::{Request, Subject};
use crate::codex::protocol::{Approval, Decision, HostContext};
use crate::helpers::Text;

pub(super) struct Prompt {
    /// That of its message.
    pub(super) id: Value,
    pub(super) approval: Approval,
    pub(super) state: PromptState,
    /// How many requests there were when it came. It cannot be about a later one.
    requests_sent: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PromptState {
    /// As far as the target has said. It may leave a prompt open after its request has ended.
    Open,
    Answered,
    Withdrawn,
}

impl Prompt {
    pub(super) fn is_open(&self) -> bool {
        self.state == PromptState::Open
    }
}

/// Whether a prompt about a host may be about this request. Only its id has the port.
fn fits(request: &Request, context: &HostContext, id: &str) -> bool {
    let letters = |text: &str| text.to_ascii_lowercase().replace(['-', '_'], "");
    let port = id.rsplit('#').find_map(|part| part.parse::<u16>().ok());
    request.key().is_some_and(|key| {
        context.host.as_deref().map(permitsim_checker::read::Host::new).as_ref() == Some(&key.host)
            && context.protocol.as_deref().map(letters) == Some(letters(key.protocol.label()))
            && port.is_none_or(|port| port == key.port)
    })
}

impl Driver<'_> {
    pub(super) fn hear_prompt(&mut self, session: usize, id: Value, approval: Approval) {
        let request = match &approval.network_approval_context {
            Some(context) => self.request_behind(session, context, &approval.item_id),
            // The command behind a call is the rig's own.
            None if self.call_with_id(&approval.item_id).is_some() => {
                return self.sessions[session]
                    .server
                    .send(&json!({ "id": id, "result": { "decision": Decision::Accept } }));
            }
            None => self.request_with_id(&approval.item_id),
        };
        let Some(request) = request else {
            return self
                .fail(format!("it has a prompt `{}` for nothing that was asked", Text::brief(&approval.item_id, 200)));
        };
        self.note_departures_before(request);
        let (requests_sent, own) = (self.requests.len(), &mut self.requests[request]);
        let proposed = own.key().is_none().then(|| approval.proposed_execpolicy_amendment.clone().unwrap_or_default());
        own.prompt = Some(Prompt { id, approval, state: PromptState::Open, requests_sent });
        // A prompt can cross with the end of its request. The checker is told of none that nobody could answer in time.
        if own.end.is_none() {
            self.note_of_request(request, RequestEvent::Prompt { by: Reviewer::User, proposed });
        } else {
            own.prompt.iter_mut().for_each(|prompt| prompt.state = PromptState::Withdrawn);
        }
    }

    /// A host's prompt names no call. Of the requests that it fits, it is about the first that has had none and needs one.
    fn request_behind(&self, session: usize, context: &HostContext, id: &str) -> Option<usize> {
        let candidates = self
            .requests
            .iter()
            .enumerate()
            .filter(|(_, it)| it.session == session && it.is_sent && fits(it, context, id));
        let unlikelihood = |(_, request): &(usize, &Request)| {
            let follows = matches!(request.subject, Subject::Host { follows: true, .. });
            (request.prompt.is_some(), request.end.is_some(), self.doom(request).is_some(), follows)
        };
        candidates.min_by_key(unlikelihood).map(|(number, _)| number)
    }

    /// A prompt that was taken for another's is this request's after all, if that other has ended and the prompt is still
    /// open. Says whether there was one.
    pub(super) fn take_over_prompt(&mut self, request: usize) -> bool {
        let own = &self.requests[request];
        let is_left_open = |other: &Request| {
            let may_be_its = other.prompt.as_ref().is_some_and(|it| it.is_open() && request < it.requests_sent);
            may_be_its && other.verdict().is_some() && other.shares_its_key_with(own) && other.call() != own.call()
        };
        let Some(other) = self.requests.iter().position(is_left_open).filter(|_| own.prompt.is_none()) else {
            return false;
        };
        self.requests[request].prompt = self.requests[other].prompt.take();
        self.note_of_request(other, RequestEvent::Withdraw { by: Reviewer::User });
        self.note_of_request(request, RequestEvent::Prompt { by: Reviewer::User, proposed: None });
        true
    }

    pub(super) fn hear_that_a_prompt_closed(&mut self, session: usize, id: &Value) {
        let is_it = |request: &Request| {
            request.session == session && request.prompt.as_ref().is_some_and(|it| it.id == *id && it.is_open())
        };
        let Some(request) = self.requests.iter().position(is_it) else { return };
        self.requests[request].prompt.iter_mut().for_each(|prompt| prompt.state = PromptState::Withdrawn);
        self.note_of_request(request, RequestEvent::Withdraw { by: Reviewer::User });
    }
}

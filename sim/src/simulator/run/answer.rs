//! The open reviews, and the way from a scenario's `answer` to what a reviewer hands the engine.

use std::sync::Arc;

use permitsim_checker::history::RequestNo;
use permitsim_engine::review::{Answer, Asked, Review};
use permitsim_engine::rules::{Action, Amendment};

use crate::scenario::{Reply, With};
use crate::simulator::state::RunState;
use crate::simulator::world::World;

pub(super) enum Delivery {
    /// A hook's pass is no answer.
    InTime(Option<Answer>),
    Late,
}

#[derive(Clone, Copy)]
pub(crate) struct Reviews<'a> {
    pub(super) world: &'a World,
    pub(super) state: &'a RunState,
}

impl Reviews<'_> {
    /// What the reply comes to now, or why it cannot be given.
    pub(super) fn delivery(self, request: RequestNo, reply: &Reply) -> Result<Delivery, &'static str> {
        match (self.world.lock().reviewers.question(request), reply.late) {
            (None, _) if self.state.requests[request].reviews == 0 => Err("nobody has been asked about that request"),
            (None, false) => Err("its review is closed; if that is the point, add `late = true`"),
            (None, true) => Ok(Delivery::Late),
            (Some(_), true) => Err("its review is still open, so the answer is not late"),
            (Some(question), false) if reply.by.is_some_and(|by| by != question.by) => {
                Err("somebody else is being asked")
            }
            (Some(question), false) => translate(reply, question.by, &question.review).map(Delivery::InTime),
        }
    }

    /// Why the reply does not fit its request's only review, if that is still open.
    pub(super) fn misfit(self, reply: &Reply) -> Option<&'static str> {
        let request = self.state.request_named(&reply.to)?;
        let is_open = self.world.lock().reviewers.question(request).is_some();
        self.delivery(request, reply).err().filter(|_| is_open && self.state.requests[request].reviews == 1)
    }

    /// The name of a request with an open review that `wanted` accepts, given how many reviews it has had.
    pub(crate) fn find(self, wanted: impl Fn(&str, u32) -> bool) -> Option<Arc<str>> {
        let (world, names) = (self.world.lock(), &self.state.names.requests);
        let mut open = world.reviewers.open().map(|(request, _)| request);
        open.find(|request| wanted(&names[*request], self.state.requests[*request].reviews))
            .map(|found| names[found].clone())
    }

    /// One of the open reviews, and who has it. `pick` is told how many there are.
    pub(crate) fn pick(self, pick: impl FnOnce(usize) -> usize) -> Option<(RequestNo, Asked)> {
        let reviewers = &self.world.lock().reviewers;
        reviewers.open().nth(pick(reviewers.open().count())).map(|(request, question)| (request, question.by))
    }

    /// The requests whose review is open.
    pub(super) fn open(self) -> Vec<RequestNo> {
        self.world.lock().reviewers.open().map(|(request, _)| request).collect()
    }
}

fn translate(reply: &Reply, by: Asked, review: &Review) -> Result<Option<Answer>, &'static str> {
    match (by, reply.with) {
        (Asked::Hook, With::Pass | With::AllowOnce | With::Deny) => {}
        (Asked::Hook, _) => return Err("a hook can answer only `allow-once`, `deny` or `pass`"),
        (_, With::Pass) => return Err("only a hook can pass"),
        _ => {}
    }
    Ok(Some(match reply.with {
        With::Pass => return Ok(None),
        With::AllowOnce => Answer::Once,
        With::AllowForSession => Answer::ForSession,
        With::AllowAlways => amendment(reply, review, Action::Allow)?,
        With::DenyAlways => amendment(reply, review, Action::Deny)?,
        With::Deny => reply.text.clone().map_or_else(Answer::declined, Answer::Denied),
        With::Abort => Answer::Abort,
        With::Timeout => Answer::TimedOut,
        With::McpAmendment => Answer::McpAmendment,
        With::Lost => Answer::Lost,
        With::Error => Answer::Failed(reply.text.clone().unwrap_or_else(|| "the reviewer failed".to_owned())),
    }))
}

/// What the reply names, or else what the review proposes.
fn amendment(reply: &Reply, review: &Review, action: Action) -> Result<Answer, &'static str> {
    match (&reply.host, &reply.prefix) {
        (Some(host), _) => Ok(Answer::SaveHost((**host).clone(), action)),
        (_, Some(prefix)) => Ok(Answer::SavePrefix(prefix.clone())),
        (None, None) => match review.proposed().into_iter().next() {
            Some(Amendment::Network { host, .. }) => Ok(Answer::SaveHost(host, action)),
            Some(Amendment::Prefix(prefix)) if action == Action::Allow => Ok(Answer::SavePrefix(prefix)),
            _ => Err("its review proposes no such rule; name a `host` or a `prefix`"),
        },
    }
}

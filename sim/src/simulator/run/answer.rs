//! From a scenario's `answer` to what a reviewer hands the engine.

use std::sync::Arc;

use permitsim_engine::review::{Answer, Asked, Review};
use permitsim_engine::rules::{Action, Amendment};

use super::Run;
use super::step_recorder::StepRecorder;
use crate::scenario::{Located, Reply, Step, With};
use crate::simulator::history::{Observation, RequestNo};

pub(super) enum Delivery {
    /// A hook's pass is no answer.
    InTime(Option<Answer>),
    Late,
}

impl Run<'_> {
    /// What the reply comes to now, or why it cannot be given.
    pub(super) fn answer_for(&self, request: RequestNo, reply: &Reply) -> Result<Delivery, &'static str> {
        let facts = &self.ledger.requests[request];
        let state = self.world.lock();
        match (state.reviewers.question(request), reply.late) {
            (None, _) if facts.reviews == 0 => Err("nobody has been asked about that request"),
            (None, false) => Err("its review is closed; if that is the point, add `late = true`"),
            (None, true) => Ok(Delivery::Late),
            (Some(_), true) => Err("its review is still open, so the answer is not late"),
            (Some(question), false) if reply.by.is_some_and(|by| by != question.by) => {
                Err("somebody else is being asked")
            }
            (Some(question), false) => translate(reply, question.by, &question.review).map(Delivery::InTime),
        }
    }

    pub(super) fn answer(&mut self, request: RequestNo, reply: &Reply) {
        if !self.record.violations.is_empty() {
            self.step_recorder.iter_mut().for_each(StepRecorder::note_answer_after_violation);
        }
        match self.answer_for(request, reply).expect("only answers that can be given are") {
            Delivery::InTime(answer) => self.world.lock().reviewers.answer(request, answer),
            Delivery::Late => self.observe(Observation::AnsweredLate { request }),
        }
    }

    /// An answer that a race left out has lost to nothing if its request's only review is still open: it does not fit.
    pub(crate) fn blame_if_unfit(&mut self, step: &Located<Step>) {
        let (Step::Answer(reply), false) = (&step.value, self.has_failed()) else { return };
        let Some(&request) = self.request_named.get(&reply.to) else { return };
        let is_open = self.world.lock().reviewers.question(request).is_some();
        if let (true, 1, Err(why)) = (is_open, self.ledger.requests[request].reviews, self.answer_for(request, reply)) {
            self.offset = Some(step.offset);
            self.cannot_take(step, why);
        }
    }

    /// The name of a request with an open review that `wanted` accepts, given how many reviews it has had.
    pub(crate) fn find_open_review(&self, wanted: impl Fn(&str, u32) -> bool) -> Option<Arc<str>> {
        let state = self.world.lock();
        let mut open = state.reviewers.open().map(|(request, _)| request).filter(|_| self.record.failure.is_none());
        let names = &self.ledger.names.requests;
        open.find(|request| wanted(&names[*request], self.ledger.requests[*request].reviews))
            .map(|found| names[found].clone())
    }

    /// One of the open reviews, and who has it. `pick` is told how many there are.
    pub(crate) fn some_open_review(&self, pick: impl FnOnce(usize) -> usize) -> Option<(RequestNo, Asked)> {
        let reviewers = &self.world.lock().reviewers;
        reviewers.open().nth(pick(reviewers.open().count())).map(|(request, question)| (request, question.by))
    }

    /// The requests whose review is open, and who has each.
    pub(crate) fn open_reviews(&self) -> Vec<(RequestNo, Asked)> {
        self.world.lock().reviewers.open().map(|(request, question)| (request, question.by)).collect()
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

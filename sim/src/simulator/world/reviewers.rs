//! The simulated reviewers. A review stays open until a step answers it or the engine withdraws it.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::task::{Poll, Waker};

use permitsim_checker::history::{Event, RequestEvent, RequestNo};
use permitsim_engine::review::{Answer, Asked, Review};

use super::World;
use crate::scenario::for_checker::reviewer;
use crate::simulator::events;

pub(crate) struct SimReviewers {
    pub(super) hooks: bool,
    reviews: BTreeMap<RequestNo, OpenReview>,
}

pub(crate) struct OpenReview {
    pub(crate) by: Asked,
    pub(crate) review: Review,
    progress: AnswerState,
}

enum AnswerState {
    Open(Option<Waker>),
    /// Given, and not yet taken by the engine.
    Answered(Option<Answer>),
}

impl SimReviewers {
    pub(super) fn new(hooks: bool) -> Self {
        Self { hooks, reviews: BTreeMap::new() }
    }

    pub(crate) fn open(&self) -> impl Iterator<Item = (RequestNo, &OpenReview)> {
        let open = self.reviews.iter().filter(|(_, question)| matches!(question.progress, AnswerState::Open(_)));
        open.map(|(request, question)| (*request, question))
    }

    pub(crate) fn question(&self, request: RequestNo) -> Option<&OpenReview> {
        self.reviews.get(&request).filter(|question| matches!(question.progress, AnswerState::Open(_)))
    }

    /// `None` is a hook's pass.
    pub(crate) fn answer(&mut self, request: RequestNo, answer: Option<Answer>) {
        let question = self.reviews.get_mut(&request).expect("only open reviews are answered");
        if let AnswerState::Open(Some(waker)) = std::mem::replace(&mut question.progress, AnswerState::Answered(answer))
        {
            waker.wake();
        }
    }
}

impl World {
    pub(super) async fn ask(&self, by: Asked, review: &Review) -> Option<Answer> {
        let request = {
            let mut state = self.lock();
            let request = state.actor.request().expect("only requests are reviewed");
            state
                .reviewers
                .reviews
                .insert(request, OpenReview { by, review: review.clone(), progress: AnswerState::Open(None) });
            state.observe(Event::Request(request, events::prompt(reviewer(by), review)));
            state.observe(Event::Request(request, events::shown(review)));
            request
        };
        let _withdrawal = Withdrawal { world: self, request };
        poll_fn(|context| {
            let mut state = self.lock();
            match &mut state.reviewers.reviews.get_mut(&request).expect("it stays until it is taken").progress {
                AnswerState::Open(waker) => {
                    *waker = Some(context.waker().clone());
                    Poll::Pending
                }
                AnswerState::Answered(answer) => {
                    let answer = answer.take();
                    state.reviewers.reviews.remove(&request);
                    state.observe(Event::Request(request, events::answer(reviewer(by), answer.as_ref())));
                    Poll::Ready(answer)
                }
            }
        })
        .await
    }
}

/// Takes a review off the reviewers if the engine stops waiting for it.
struct Withdrawal<'a> {
    world: &'a World,
    request: RequestNo,
}

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        let mut state = self.world.lock();
        if let Some(OpenReview { by, .. }) = state.reviewers.reviews.remove(&self.request) {
            state.observe(Event::Request(self.request, RequestEvent::Withdraw { by: reviewer(by) }));
        }
    }
}

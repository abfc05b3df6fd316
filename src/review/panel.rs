//! Who is asked, in what order, and what their answer comes to.

use futures_lite::future;

use super::{Answer, Asked, HookVerdict, Review, Subject};
use crate::event::Event;
use crate::network::Host;
use crate::rules::{Action, Amendment};
use crate::semantics::{Amendments, Semantics};
use crate::session::Shared;
use crate::turn::Turn;
use crate::wait::Cancel;

pub(crate) const REJECTED_BY_USER: &str = "rejected by user";
const PROMPT_LOST: &str = "the prompt was lost before anybody answered it";
const TURN_INTERRUPTED: &str = "the turn was interrupted before anybody answered";
const SESSION_CLOSED: &str = "the session was closed before anybody answered";
const TIMED_OUT: &str = "The automatic permission approval review did not finish before its deadline. \
                         That is no judgement of the action: try once more, or ask the user.";
const ASKING_FAILED: &str = "Error while requesting approval";
const NOT_PROPOSED: &str = "the answer would save a rule that its prompt did not propose";

/// What a review comes to.
pub(crate) enum Ruling {
    Once,
    ForSession,
    SavePrefix(Vec<String>),
    SaveHost(Host, Action),
    /// With the text for the model.
    Refused(String),
    /// The call was cancelled first.
    Cancelled,
}

/// The reviewers of one request.
pub(crate) struct Panel<'a> {
    pub(crate) session: &'a Shared,
    pub(crate) turn: &'a Turn,
    pub(crate) review: &'a Review,
    /// The flag of the request's call, if it has one.
    pub(crate) cancel: Option<&'a Cancel>,
}

impl Panel<'_> {
    /// Asks the hooks, then Guardian if the turn uses it. `None` leaves it to the user.
    pub(crate) async fn ask_automatically(&self) -> Option<Ruling> {
        if let Some(ruling) = self.ask_hooks().await {
            return Some(ruling);
        }
        if !self.turn.uses_guardian() {
            return None;
        }
        let answer = self.unless_stopped(async { self.session.ports.reviewer.guardian(self.review).await }).await;
        Some(answer.map_or_else(|stopped| stopped, |answer| self.rule(Asked::Guardian, answer)))
    }

    pub(crate) async fn ask_hooks(&self) -> Option<Ruling> {
        match self.unless_stopped(async { self.session.ports.reviewer.hook(self.review).await }).await {
            Err(stopped) => Some(stopped),
            Ok(Some(HookVerdict::Allow)) => Some(self.rule(Asked::Hook, Answer::Once)),
            Ok(Some(HookVerdict::Deny(message))) => Some(self.rule(Asked::Hook, Answer::Denied(message))),
            Ok(None) => None,
        }
    }

    pub(crate) async fn ask_user(&self) -> Ruling {
        let answer = self.unless_stopped(async { self.session.ports.reviewer.user(self.review).await }).await;
        answer.map_or_else(|stopped| stopped, |answer| self.rule(Asked::User, answer))
    }

    /// Runs `work` until the call is cancelled, the turn interrupted or the session closed. Work that has begun and is
    /// ready wins the tie.
    pub(crate) async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, Ruling> {
        if let Some(stopped) = self.stopped() {
            return Err(stopped);
        }
        let stop = async {
            let ended = future::or(self.turn.interrupted.raised(), self.session.turns.closed().raised());
            match self.cancel {
                Some(cancel) => future::or(cancel.raised(), ended).await,
                None => ended.await,
            }
            Err(self.stopped().unwrap_or(Ruling::Cancelled))
        };
        future::or(async { Ok(work.await) }, stop).await
    }

    fn stopped(&self) -> Option<Ruling> {
        if self.cancel.is_some_and(Cancel::is_raised) {
            Some(Ruling::Cancelled)
        } else if self.turn.interrupted.is_raised() {
            Some(self.unanswered(TURN_INTERRUPTED))
        } else if self.session.turns.is_closed() {
            Some(self.unanswered(SESSION_CLOSED))
        } else {
            None
        }
    }

    /// Codex tells the model of a prompt that nobody answered as if the user had said no.
    fn unanswered(&self, cause: &str) -> Ruling {
        let is_codex = self.session.config.semantics == Semantics::CODEX;
        Ruling::Refused(if is_codex { REJECTED_BY_USER } else { cause }.to_owned())
    }

    fn rule(&self, by: Asked, answer: Answer) -> Ruling {
        let request = self.review.request();
        self.session.emit(Event::Reviewed { request, tool: self.review.tool().to_owned(), by, answer: answer.clone() });
        let refused = |text: &str| Ruling::Refused(text.to_owned());
        if self.session.config.semantics.amendments == Amendments::ProposedOnly && self.is_unproposed(&answer) {
            return refused(NOT_PROPOSED);
        }
        match answer {
            Answer::Once => Ruling::Once,
            Answer::ForSession => Ruling::ForSession,
            Answer::SavePrefix(prefix) => Ruling::SavePrefix(prefix),
            Answer::SaveHost(host, action) => Ruling::SaveHost(host, action),
            Answer::Denied(rejection) => Ruling::Refused(rejection),
            Answer::TimedOut => refused(TIMED_OUT),
            Answer::Abort if by == Asked::Guardian => refused("automatic approval review was cancelled"),
            Answer::Lost if by == Asked::Guardian => refused("automatic approval review could not complete"),
            Answer::Abort | Answer::Lost => {
                if self.turn.interrupted.raise() {
                    self.session.emit(Event::TurnInterrupted { request });
                }
                if answer == Answer::Lost { self.unanswered(PROMPT_LOST) } else { refused(REJECTED_BY_USER) }
            }
            Answer::McpAmendment => refused(ASKING_FAILED),
            Answer::Failed(error) => Ruling::Refused(format!("{ASKING_FAILED}: {error}")),
        }
    }

    fn is_unproposed(&self, answer: &Answer) -> bool {
        match answer {
            Answer::SavePrefix(prefix) => !self.review.proposed().contains(&Amendment::Prefix(prefix.clone())),
            // To a network prompt, the commit itself refuses another host, under every semantics.
            Answer::SaveHost(..) => !matches!(self.review.subject(), Subject::Host(_)),
            _ => false,
        }
    }
}

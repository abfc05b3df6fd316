//! A refused request cancels its call, and that call's finisher is told so, in the reviewer's words. No other request
//! cancels a call.
//!
//! An owner that is dropped before its answer counts as refused, unless it was withdrawn. A finisher that follows the
//! process's exit waits 100 ms for such a refusal.
//!
//! Premise: a network request of an active call ends.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Check, Tally};
use crate::history::{
    Actor, Answer, CallEvent, CallNo, Departure, Entry, Event, RequestEvent, RequestNo, Response, Why, With,
};
use crate::ledger::{End, Ledger, RequestFacts};

const LATE_DENIAL: Duration = Duration::from_millis(100);
/// A longer text loses its middle.
const MOST_TOLD_BYTES: usize = 3600;
const KEPT_AT_EACH_END: usize = 1000;

#[derive(Default)]
pub(super) struct RefusalStopsItsCall {
    /// Of the calls that are not finished.
    words: BTreeMap<CallNo, String>,
    /// When the first of its finishers may report a success.
    earliest: BTreeMap<CallNo, Duration>,
    finished: BTreeSet<CallNo>,
    /// Since the last rest: the owners that were dropped, and the requests that cancelled a call.
    abandoned: Vec<(RequestNo, Departure)>,
    cancellers: Vec<RequestNo>,
}

fn active_call(facts: &RequestFacts, ledger: &Ledger) -> Option<CallNo> {
    ledger.registered_call(facts).filter(|call| ledger.sessions[facts.session].active_calls.contains(call))
}

impl Check for RefusalStopsItsCall {
    fn delivered(&mut self, request: RequestNo, response: &Response, ledger: &Ledger, tally: &mut Tally<'_>) {
        let facts = &ledger.requests[request];
        let Some(call) = active_call(facts, ledger).map(|call| &ledger.calls[call]) else { return };
        tally.exercise();
        if !response.allowed && response.why != Some(Why::SessionClosed) && call.cancelled_by.is_none() {
            tally.violate(format_args!("{} was refused, and its call {} goes on", facts.name, call.name));
        }
    }

    fn call_cancelled(&mut self, _: CallNo, by: Actor, _: &Ledger, _: &mut Tally<'_>) {
        if let Actor::Request(request) = by {
            self.cancellers.push(request);
        }
    }

    fn entry(&mut self, entry: &Entry, ledger: &Ledger, tally: &mut Tally<'_>) {
        if let Event::Request(request, event) = &entry.event
            && let Some(facts) = ledger.requests.get(*request)
            && let Some(call) = active_call(facts, ledger)
        {
            if let RequestEvent::Answer(answer) = event {
                self.note_answer(call, answer, facts, ledger);
            } else if let (RequestEvent::Drop { how }, true) = (event, facts.was_dropped_undecided()) {
                self.abandoned.push((*request, *how));
            }
        } else if let Event::Call(call, CallEvent::Finishing { after_exit }) = &entry.event {
            let earliest = if *after_exit { entry.at.saturating_add(LATE_DENIAL) } else { entry.at };
            self.earliest.entry(*call).and_modify(|known| *known = earliest.min(*known)).or_insert(earliest);
        } else if let Event::Call(call, CallEvent::Finish { rejection, .. }) = &entry.event {
            self.judge_finish(*call, rejection.as_deref(), entry, ledger, tally);
        }
    }

    fn idle(&mut self, ledger: &Ledger, tally: &mut Tally<'_>) {
        for (request, how) in &self.abandoned {
            let facts = &ledger.requests[*request];
            let Some(call) = active_call(facts, ledger).map(|call| &ledger.calls[call]) else { continue };
            tally.exercise();
            if *how != Departure::Withdrawn && call.cancelled_by.is_none() {
                tally.violate(format_args!("{} was {how} unanswered, and its call {} goes on", facts.name, call.name));
            }
        }
        for request in self.cancellers.drain(..) {
            let facts = &ledger.requests[request];
            let is_withdrawn = self.abandoned.contains(&(request, Departure::Withdrawn));
            let is_blameless = matches!(facts.end, None | Some(End::Allowed | End::Dropped { undecided: false }));
            if is_withdrawn || is_blameless {
                tally.fail(format_args!("{} cancelled a call, although it was not refused", facts.name));
            }
        }
        self.abandoned.clear();
    }

    fn forget(&mut self, ledger: &Ledger, _: &mut Tally<'_>) {
        self.abandoned.retain(|(request, _)| ledger.requests.get(*request).is_some());
        self.cancellers.retain(|request| ledger.requests.get(*request).is_some());
    }
}

impl RefusalStopsItsCall {
    /// Of several refusals the last counts, so the words are certain only if the call has no other request, and no
    /// commit is left of one.
    fn note_answer(&mut self, call: CallNo, answer: &Answer, facts: &RequestFacts, ledger: &Ledger) {
        let of_call = |other: &&RequestNo| ledger.requests[**other].call == Some(call);
        let is_alone =
            ledger.sessions[facts.session].in_flight.iter().filter(of_call).count() == 1 && !ledger.is_committing();
        match answer.text.clone().filter(|_| answer.with == With::Deny && is_alone) {
            Some(words) => drop(self.words.insert(call, words)),
            None => drop(self.words.remove(&call)),
        }
    }

    fn judge_finish(
        &mut self,
        call: CallNo,
        told: Option<&str>,
        entry: &Entry,
        ledger: &Ledger,
        tally: &mut Tally<'_>,
    ) {
        let (facts, words, earliest) = (&ledger.calls[call], self.words.remove(&call), self.earliest.remove(&call));
        let name = &facts.name;
        match (told, words) {
            _ if !self.finished.insert(call) => {}
            (None, _) if facts.cancelled_by.is_some() => {
                tally.fail(format_args!("call {name} was cancelled, and succeeded"))
            }
            (Some(told), Some(words)) if !is_told(told, &words) => {
                tally.fail(format_args!("call {name} was told {:?}, and not its reviewer's words", start_of(told)));
            }
            (None, _) if earliest.is_some_and(|earliest| entry.at < earliest) => {
                tally.fail(format_args!("call {name} succeeded without waiting for a late denial"));
            }
            _ => {}
        }
    }
}

fn is_told(told: &str, words: &str) -> bool {
    if words.len() <= MOST_TOLD_BYTES {
        return told == words;
    }
    let end = &words[words.ceil_char_boundary(words.len() - KEPT_AT_EACH_END)..];
    told.len() < MOST_TOLD_BYTES + 100
        && told.starts_with(&words[..words.floor_char_boundary(KEPT_AT_EACH_END)])
        && told.ends_with(end)
}

fn start_of(text: &str) -> &str {
    &text[..text.floor_char_boundary(80)]
}

//! Which command made the request behind each network prompt. No line says, so it is inferred: from what was running,
//! and from which ending fits the answer. The commands' text is never consulted.
//!
//! A poor fit still gets an owner. If the only command that was running ended otherwise than its answer implies, that
//! is a divergence for replay to show.

use std::collections::{BTreeMap, BTreeSet};

use permitsim_engine::network::Host;
use permitsim_engine::rules::Action;

use super::commands::is_retry;
use super::log::{Call, CallNo, Event, Log, Prompt, PromptNo, PromptSubject};
use crate::codex::protocol::{Arguments, Decision};
use crate::codex::wording::{Ending, FileError, StopReason};

/// Of the commands that are running, only the latest so many are weighed as a prompt's owner.
pub(super) const MOST_CANDIDATES: usize = 64;

pub(super) struct Ownership {
    /// None if the command never showed itself.
    pub(super) owner: Option<CallNo>,
    /// All that could have been the owner.
    pub(super) candidates: Vec<CallNo>,
}

/// What a prompt's fate does to its owner. Those that leave a mark come first, since they are easier to place.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    Refused,
    Unanswered,
    /// Allowed in vain: the amendment was for another host, or the host has been denied.
    Blocked,
    Allowed,
}

pub(super) fn infer(log: &Log) -> BTreeMap<PromptNo, Ownership> {
    let mut denied = BTreeSet::new();
    let (mut prompts, mut found) = (Vec::new(), BTreeMap::new());
    for (number, prompt) in log.prompts.iter().enumerate() {
        match &prompt.about {
            PromptSubject::Host(target, running) => {
                prompts.push((effect(prompt, &target.host, &mut denied), number, target, running))
            }
            PromptSubject::Request(_, request) => {
                let owner = log.requests[*request].owner;
                found.insert(number, Ownership { owner: Some(owner), candidates: vec![owner] });
            }
            PromptSubject::Call(_) => {}
        }
    }
    prompts.sort_by_key(|(effect, number, ..)| (*effect, *number));

    let mut owned: BTreeMap<CallNo, Vec<(Effect, &Prompt)>> = BTreeMap::new();
    for (effect, number, target, running) in prompts {
        let prompt = &log.prompts[number];
        let candidates: Vec<_> = running.iter().copied().filter(|call| could_ask(log, *call, prompt)).collect();
        let closed = |prompt: &Prompt| prompt.decision().map_or(prompt.line, |answer| answer.line);
        // The least is the best.
        let rank = |number: &CallNo| {
            let (call, others) = (&log.calls[*number], owned.get(number).map_or(&[][..], Vec::as_slice));
            let stopped_by = others.iter().find(|(other, _)| *other != Effect::Allowed).map(|(_, other)| other);
            let end = call.ending.as_ref().map_or(usize::MAX, |ending| ending.line);
            let was_stopped = stopped_by.is_some_and(|other| other.decision().is_some() && closed(other) < prompt.line);
            let (fits, is_background) = (fits(effect, call, prompt, stopped_by.is_some()), call.turn != prompt.turn);
            // A process of an earlier turn is a candidate for every prompt, so it must earn the place.
            (!was_stopped && (fits || !is_background)).then_some((
                end < closed(prompt),
                !fits,
                is_background,
                others.iter().any(|(_, other)| other.target() == Some(target)),
                if effect == Effect::Allowed { 0 } else { end },
                call.began.abs_diff(prompt.line),
                *number,
            ))
        };
        let owner = candidates.iter().filter_map(rank).min().map(|(.., call)| call);
        owner.into_iter().for_each(|call| owned.entry(call).or_default().push((effect, prompt)));
        found.insert(number, Ownership { owner, candidates });
    }
    found
}

/// The turns in which a refusal may have stopped another command than any that was seen running, each by its first
/// line. An interrupted command may leave no item, and a stopped one may show itself too late to be thought the owner.
pub(super) fn unclear_turns(log: &Log, owners: &BTreeMap<PromptNo, Ownership>) -> BTreeSet<usize> {
    let owning: BTreeSet<_> = owners.values().filter_map(|ownership| ownership.owner).collect();
    let (mut latest, mut unclear) = (BTreeMap::new(), BTreeSet::new());
    for event in &log.events {
        match event.what {
            Event::TurnBegan(thread, _) => drop(latest.insert(thread, event.line)),
            Event::Interrupted(thread) => unclear.extend(latest.get(&thread)),
            Event::TurnEnded(thread) => drop(latest.remove(&thread)),
            Event::Ended(number) if !owning.contains(&number) => {
                let call = &log.calls[number];
                let stop = call.ending.as_ref().and_then(|ending| ending.what.stop());
                unclear.extend((stop == Some(StopReason::Answer)).then_some(call.turn));
            }
            _ => {}
        }
    }
    // The transcript may end before it shows that a cancelled turn was interrupted.
    let is_cancelled = |prompt: &&Prompt| prompt.decision().is_some_and(|answer| answer.what == Decision::Cancel);
    let cancelled = log.prompts.iter().filter(is_cancelled);
    unclear
        .extend(cancelled.filter(|prompt| latest.get(&prompt.thread) == Some(&prompt.turn)).map(|prompt| prompt.turn));
    unclear
}

fn effect<'a>(prompt: &Prompt, host: &'a Host, denied: &mut BTreeSet<(usize, &'a Host)>) -> Effect {
    let is_turned_down = prompt.warning.as_ref().is_some_and(|warning| FileError::of(&warning.what).is_none());
    match prompt.decision().map(|answer| &answer.what) {
        None => Effect::Unanswered,
        Some(Decision::Decline | Decision::Cancel | Decision::Unreadable) => Effect::Refused,
        Some(Decision::ApplyNetworkPolicyAmendment { network_policy_amendment: rule }) => match rule.action {
            Action::Allow if is_turned_down => Effect::Blocked,
            Action::Allow => Effect::Allowed,
            Action::Deny => {
                denied.extend((!is_turned_down).then_some((prompt.thread, host)));
                Effect::Refused
            }
        },
        Some(_) if denied.contains(&(prompt.thread, host)) => Effect::Blocked,
        Some(_) => Effect::Allowed,
    }
}

/// A patch makes no request, nor does a command that is not running. An escalated one gets no proxy.
fn could_ask(log: &Log, call: CallNo, prompt: &Prompt) -> bool {
    let call = &log.calls[call];
    let own_answer =
        call.prompts.first().map(|first| &log.prompts[*first]).filter(|first| !is_retry(first)).map(Prompt::decision);
    let was_let_through = own_answer.is_none_or(|answer| answer.is_some_and(|answer| answer.line < prompt.line));
    let is_refused = call.ending.as_ref().is_some_and(|ending| matches!(ending.what, Ending::Refused(_)));
    call.paths.is_none()
        && was_let_through
        && (!is_refused || call.prompts.last().is_some_and(|last| is_retry(&log.prompts[*last])))
        && !call.arguments.as_ref().is_some_and(Arguments::is_escalated)
}

/// `explained`: another prompt already accounts for the call's being stopped.
fn fits(effect: Effect, call: &Call, prompt: &Prompt, explained: bool) -> bool {
    let ending = call.ending.as_ref().map(|ending| &ending.what);
    match (effect, ending.and_then(Ending::stop)) {
        (Effect::Allowed, stop) => stop.is_none(),
        _ if explained => false,
        (Effect::Refused, Some(StopReason::Answer))
        | (Effect::Unanswered, Some(StopReason::Disconnected(_) | StopReason::Dropped)) => true,
        (Effect::Blocked, Some(StopReason::Blocked(host) | StopReason::Local(host))) => {
            prompt.target().is_some_and(|target| target.host == host)
        }
        // An interrupted turn leaves its commands with no ending, or a mute one.
        (Effect::Refused | Effect::Unanswered, None) => {
            call.turn == prompt.turn && ending.is_none_or(|ending| *ending == Ending::Other)
        }
        _ => false,
    }
}

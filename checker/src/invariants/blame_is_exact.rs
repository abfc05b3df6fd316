//! A rejection or cancellation lands only on the call that its request was attributed to.
//!
//! Premise: a network request is refused or dropped while a call other than its own is active.

use std::collections::{BTreeMap, BTreeSet};

use super::check::Rejection;
use super::{Check, Tally};
use crate::history::{Actor, CallNo, RequestNo, Response, With};
use crate::ledger::Ledger;
use crate::read::Host;

#[derive(Default)]
pub(super) struct BlameIsExact {
    hosts: BTreeMap<CallNo, BTreeSet<Host>>,
    /// A deny amendment rejects its call before it cancels it.
    denied: BTreeSet<CallNo>,
}

impl Check for BlameIsExact {
    fn requested(&mut self, request: RequestNo, ledger: &Ledger, _: &mut Tally<'_>) {
        let facts = &ledger.requests[request];
        if let (Some(call), Some(target)) = (ledger.registered_call(facts), facts.target()) {
            self.hosts.entry(call).or_default().insert(target.host.clone());
        }
    }

    fn answered(&mut self, request: RequestNo, ledger: &Ledger, _: &mut Tally<'_>) {
        let facts = &ledger.requests[request];
        self.denied.extend(ledger.registered_call(facts).filter(|_| facts.answer == Some(With::DenyAlways)));
    }

    fn delivered(&mut self, request: RequestNo, response: &Response, ledger: &Ledger, tally: &mut Tally<'_>) {
        if !response.allowed {
            self.dropped(request, ledger, tally);
        }
    }

    fn dropped(&mut self, request: RequestNo, ledger: &Ledger, tally: &mut Tally<'_>) {
        let facts = &ledger.requests[request];
        let mut active = ledger.sessions[facts.session].active_calls.iter();
        if facts.target().is_some() && active.any(|call| Some(*call) != facts.call) {
            tally.exercise();
        }
    }

    fn call_cancelled(&mut self, call: CallNo, by: Actor, ledger: &Ledger, tally: &mut Tally<'_>) {
        if let Some(culprit) = by.request().map(|request| &ledger.requests[request]).filter(|it| it.call != Some(call))
        {
            let (call, culprit) = (&ledger.calls[call].name, &culprit.name);
            tally.violate(format_args!("call {call} was cancelled over {culprit}, which is not its request"));
        }
    }

    fn call_finished(&mut self, call: CallNo, rejection: Rejection<'_>, ledger: &Ledger, tally: &mut Tally<'_>) {
        let (Some((_, host)), facts) = (rejection, &ledger.calls[call]) else { return };
        let name = &facts.name;
        if facts.cancelled_by.is_none() && !self.denied.contains(&call) {
            tally.violate(format_args!("call {name} was rejected, though none of its requests was refused"));
        } else if host.is_some_and(|host| !self.hosts.get(&call).is_some_and(|own| own.contains(host))) {
            tally.violate(format_args!("call {name} was rejected over a host that it never asked for"));
        }
    }
}

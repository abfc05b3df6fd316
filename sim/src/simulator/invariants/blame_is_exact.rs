//! A rejection or cancellation lands only on the call that its request was attributed to.
//!
//! Premise: a network request is refused or dropped while a call other than its own is active.

use std::collections::{BTreeMap, BTreeSet};

use permitsim_engine::network::Host;
use permitsim_engine::review::Answer;
use permitsim_engine::rules::Action;

use super::{Check, Tally};
use crate::simulator::history::{CallNo, Entry, Got, Observation};
use crate::simulator::ledger::{Ledger};

#[derive(Default)]
pub(super) struct BlameIsExact {
    hosts: BTreeMap<CallNo, BTreeSet<Host>>,
    /// A deny amendment rejects its call before it cancels it.
    denied: BTreeSet<CallNo>,
}

impl Check for BlameIsExact {
    fn observe(&mut self, entry: &Entry, ledger: &Ledger, tally: &mut Tally) {
        match entry.what {
            Observation::Requested { request, .. } => {
                let facts = &ledger.requests[request];
                if let (Some(call), Some(host)) = (facts.call, facts.host()) {
                    self.hosts.entry(call).or_default().insert(host.clone());
                }
            }
            Observation::Answered { request, answer: Some(Answer::SaveHost(_, Action::Deny)), .. } => {
                self.denied.extend(ledger.requests[request].call);
            }
            Observation::Delivered { request, got: Got::Refused(_) } | Observation::Abandoned { request, .. } => {
                let facts = &ledger.requests[request];
                let mut active = ledger.sessions[facts.session].active_calls.iter();
                if facts.host().is_some() && active.any(|call| Some(*call) != facts.call) {
                    tally.exercise();
                }
            }
            Observation::Cancelled { call } => {
                if let Some(culprit) = entry.actor.request().filter(|request| ledger.requests[*request].call != Some(call)) {
                    let (call, culprit) = (&ledger.names.calls[call], &ledger.names.requests[culprit]);
                    tally.violate(format_args!("call {call} was cancelled over {culprit}, which is not its request"));
                }
            }
            Observation::Finished { call, rejection: Some(ref text) } => {
                let name = &ledger.names.calls[call];
                let mut own = self.hosts.get(&call).into_iter().flatten();
                if !ledger.calls[call].cancelled && !self.denied.contains(&call) {
                    tally.violate(format_args!("call {name} was rejected, though none of its requests was refused"));
                } else if text.starts_with("Network access to \"") && !own.any(|host| mentions(text, host)) {
                    tally.violate(format_args!("call {name} was rejected over a host that it never asked for"));
                }
            }
            _ => {}
        }
    }
}

/// A very long host loses its middle in the text.
fn mentions(text: &str, host: &Host) -> bool {
    text.contains(&host.as_str()[..host.as_str().floor_char_boundary(1000)])
}

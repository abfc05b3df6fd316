//! Once faults stop and prompts are answered, every request ends once, and nothing is left behind.
//!
//! Premise: a request that had to wait, for a review or for an owner, is accounted for at the end of the run.

use super::{Check, Tally};
use crate::simulator::history::{Entry, Observation, RequestNo};
use crate::simulator::ledger::{End, Ledger};

#[derive(Default)]
pub(super) struct EveryRequestEnds {
    /// By request: how many times it has ended.
    ends: Vec<u32>,
}

impl Check for EveryRequestEnds {
    fn observe(&mut self, entry: &Entry, ledger: &Ledger, tally: &mut Tally) {
        match &entry.what {
            Observation::Requested { .. } => self.ends.push(0),
            Observation::Delivered { request, .. } | Observation::Abandoned { request, .. } => self.ends[*request] += 1,
            Observation::End { leftovers } => {
                for request in (0..self.ends.len() as u32).map(RequestNo) {
                    let (facts, name) = (&ledger.requests[request], &ledger.names.requests[request]);
                    match (self.ends[request], &facts.end) {
                        (0, Some(End::Crashed)) => continue,
                        (0, _) => tally.violate(format_args!("{name} never ended")),
                        (1, _) => {}
                        (times, _) => tally.violate(format_args!("{name} ended {times} times")),
                    }
                    if facts.role.is_some() || facts.reviews > 0 {
                        tally.exercise();
                    }
                }
                for (facts, name) in ledger.wire.clients.iter().zip(&ledger.names.clients) {
                    if facts.heard.is_none() && !ledger.wire.may_have_lost(facts) {
                        tally.violate(format_args!("the client of {name} is still waiting"));
                    }
                }
                leftovers.iter().for_each(|leftover| tally.violate(format_args!("{leftover}")));
            }
            _ => {}
        }
    }
}

//! Once faults stop and prompts are answered, every request ends once, and nothing is left behind.
//!
//! Premise: a request that had to wait, for a review or for an owner, is accounted for at the end of the history. One
//! that dies with its process has ended.

use super::{Check, Tally};
use crate::Counts;
use crate::history::{Leftover, RequestNo, Response};
use crate::ledger::Ledger;

#[derive(Default)]
pub(super) struct EveryRequestEnds {
    /// They count once the history is known not to be cut short.
    ended_after_waiting: u64,
}

impl Check for EveryRequestEnds {
    fn delivered(&mut self, request: RequestNo, _: &Response, ledger: &Ledger, tally: &mut Tally<'_>) {
        self.dropped(request, ledger, tally);
    }

    fn dropped(&mut self, request: RequestNo, ledger: &Ledger, tally: &mut Tally<'_>) {
        let facts = &ledger.requests[request];
        if facts.endings > 1 {
            tally.fail(format_args!("{} ended {} times", facts.name, facts.endings));
        } else if facts.role.is_some() || facts.was_prompted() {
            self.ended_after_waiting += 1;
        }
    }

    fn ended(&mut self, leftovers: &[Leftover], ledger: &Ledger, tally: &mut Tally<'_>) {
        tally.add(Counts::new(std::mem::take(&mut self.ended_after_waiting), 0, 0));
        for (_, facts) in ledger.requests.iter().filter(|(_, facts)| facts.end.is_none()) {
            tally.fail(format_args!("{} never ended", facts.name));
        }
        for facts in ledger.wire.clients.iter().filter(|facts| facts.heard_at.is_none()) {
            if ledger.wire.may_have_lost(facts) {
                tally.abstain();
            } else {
                tally.fail(format_args!("the client of {} is still waiting", facts.name));
            }
        }
        leftovers.iter().for_each(|leftover| tally.violate(format_args!("{leftover}")));
    }
}

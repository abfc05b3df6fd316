//! One user prompt for a host key at a time, and one result for an owner and its waiters.
//!
//! Premise: a request comes in while the user is being asked about its key, or a second member of an approval ends.

use std::collections::BTreeMap;

use permitsim_engine::review::Asked;

use super::{Check, Tally};
use crate::simulator::history::{Entry, Observation, RequestNo, Role, SessionNo};
use crate::simulator::ledger::{Key, Ledger};

#[derive(Default)]
pub(super) struct OnePromptPerKey {
    latest_prompt: BTreeMap<(SessionNo, Key), RequestNo>,
    /// By owner: the first member of its approval to end, and whether the approval had let it through.
    first_result: BTreeMap<RequestNo, (RequestNo, bool)>,
}

impl Check for OnePromptPerKey {
    fn observe(&mut self, entry: &Entry, ledger: &Ledger, tally: &mut Tally) {
        let name = |request: RequestNo| &ledger.names.requests[request];
        let key = |request: RequestNo| Some((ledger.requests[request].session, ledger.requests[request].key.clone()?));
        let is_open = |request: &RequestNo| ledger.requests[*request].review == Some(Asked::User);
        match entry.what {
            Observation::Cast { request, .. }
                if key(request).and_then(|key| self.latest_prompt.get(&key)).is_some_and(is_open) =>
            {
                tally.exercise();
            }
            Observation::Asked { request, by, .. } => {
                if let Some(Role::Waiter(_)) = ledger.requests[request].role {
                    tally.violate(format_args!("{} is a waiter, yet got a review of its own", name(request)));
                }
                let earlier = key(request).filter(|_| by == Asked::User).and_then(|key| self.latest_prompt.insert(key, request));
                if let Some(earlier) = earlier.filter(|earlier| *earlier != request).filter(is_open) {
                    let (new, old) = (name(request), name(earlier));
                    tally.violate(format_args!("the user is asked about {new} while the same question about {old} is open"));
                }
            }
            Observation::Delivered { request, ref got } => {
                let Some(owner) = ledger.requests[request].owner else { return };
                let (first, approved) = *self.first_result.entry(owner).or_insert((request, got.was_approved()));
                if first != request {
                    tally.exercise();
                }
                if approved != got.was_approved() {
                    let (this, that) = (name(request), name(first));
                    tally.violate(format_args!("{this} and {that} shared an approval, but got different results"));
                }
            }
            _ => {}
        }
    }
}

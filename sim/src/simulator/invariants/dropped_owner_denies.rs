//! An owner that is dropped before its answer denies its waiters and grants nothing.
//!
//! Premise: a waiter of such an owner ends, or a later request for its key does.

use std::collections::BTreeMap;

use super::{Check, Tally};
use crate::simulator::history::{Entry, Observation, RequestNo, Role, SessionNo};
use crate::simulator::ledger::{End, Key, Ledger};

#[derive(Default)]
pub(super) struct DroppedOwnerDenies {
    dropped: BTreeMap<(SessionNo, Key), RequestNo>,
    /// Each waiter's first owner: it may not escape that one's fate by taking another role.
    owners: BTreeMap<RequestNo, RequestNo>,
}

impl Check for DroppedOwnerDenies {
    fn observe(&mut self, entry: &Entry, ledger: &Ledger, tally: &mut Tally) {
        let name = |request: RequestNo| &ledger.names.requests[request];
        let key = |request: RequestNo| Some((ledger.requests[request].session, ledger.requests[request].key.clone()?));
        let was_dropped = |owner: &RequestNo| ledger.requests[*owner].end == Some(End::Abandoned { undecided: true });
        match entry.what {
            Observation::Cast { request, role: Role::Waiter(_) } => {
                if let Some(owner) = ledger.requests[request].owner {
                    self.owners.entry(request).or_insert(owner);
                }
            }
            Observation::Abandoned { request, .. } if was_dropped(&request) => {
                self.dropped.extend(key(request).map(|key| (key, request)));
            }
            Observation::Delivered { request, ref got } if !self.dropped.is_empty() => {
                let this = name(request);
                if let Some(owner) = self.owners.remove(&request).filter(was_dropped) {
                    tally.exercise();
                    if got.was_approved() {
                        tally.violate(format_args!("{this} was approved, though its owner {} was dropped", name(owner)));
                    }
                } else if let Some(owner) = key(request).and_then(|key| self.dropped.get(&key)) {
                    tally.exercise();
                    if got.is_allow() && ledger.latest_support.grounds.is_empty() {
                        tally.violate(format_args!("{this} was allowed with no answer since {} was dropped", name(*owner)));
                    }
                }
            }
            _ => {}
        }
    }
}

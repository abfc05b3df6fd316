//! An owner that is dropped before its answer denies its waiters and grants nothing.
//!
//! Premise: a waiter of such an owner ends, or a later request for its key does.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::{Check, Tally};
use crate::history::{RequestNo, Response, Role, SessionNo};
use crate::ledger::{HostKey, Ledger, Standing};

/// Only so many dropped owners are watched for later requests. An allow that rests on an older one still breaks
/// `allow-has-consent`.
const MOST_WATCHED: usize = 4096;

#[derive(Default)]
pub(super) struct DroppedOwnerDenies {
    /// The name of the latest for each key, and those keys from the oldest on.
    dropped: BTreeMap<(SessionNo, HostKey), Arc<str>>,
    order: VecDeque<(SessionNo, HostKey)>,
    /// Each waiter's first owner: it may not escape that one's end by taking another role.
    owners: BTreeMap<RequestNo, RequestNo>,
}

impl Check for DroppedOwnerDenies {
    fn role_assigned(&mut self, request: RequestNo, ledger: &Ledger, _: &mut Tally<'_>) {
        let facts = &ledger.requests[request];
        if let (Some(Role::Waiter), Some(owner)) = (facts.role, facts.owner) {
            self.owners.entry(request).or_insert(owner);
        }
    }

    fn dropped(&mut self, request: RequestNo, ledger: &Ledger, _: &mut Tally<'_>) {
        let facts = &ledger.requests[request];
        let Some(key) = facts.key.clone().filter(|_| facts.was_dropped_undecided()) else { return };
        if self.dropped.insert((facts.session, key.clone()), facts.name.clone()).is_none() {
            self.order.push_back((facts.session, key));
        }
        if self.order.len() > MOST_WATCHED {
            self.order.pop_front().iter().for_each(|oldest| drop(self.dropped.remove(oldest)));
        }
    }

    fn delivered(&mut self, request: RequestNo, response: &Response, ledger: &Ledger, tally: &mut Tally<'_>) {
        if self.dropped.is_empty() {
            return;
        }
        let facts = &ledger.requests[request];
        let owner = self.owners.remove(&request).or(facts.owner.filter(|owner| *owner != request));
        let (this, support) = (&facts.name, &ledger.latest_support);
        if let Some(owner) = owner.and_then(|it| ledger.requests.get(it)).filter(|it| it.was_dropped_undecided()) {
            tally.exercise();
            if ledger.shared_result(response) {
                tally.violate(format_args!("{this} was approved, though its owner {} was dropped", owner.name));
            }
        } else if let Some(owner) = facts.key.clone().and_then(|key| self.dropped.get(&(facts.session, key))) {
            let mut attempts = support.justifications.iter().map(|justification| justification.attempt());
            if !response.allowed {
                tally.exercise();
            } else if attempts.all(|attempt| attempt.is_some_and(|attempt| attempt.is_for_a_dropped_owner)) {
                tally.fail(format_args!("{this} was allowed with no answer since {owner} was dropped"));
            } else if support.standing() == Some(Standing::Unknown) {
                tally.abstain();
            } else {
                tally.exercise();
            }
        }
    }

    fn forget(&mut self, ledger: &Ledger, _: &mut Tally<'_>) {
        self.owners.retain(|waiter, _| ledger.requests.get(*waiter).is_some());
    }
}

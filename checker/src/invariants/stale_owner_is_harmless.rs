//! An approval that is still being decided is neither removed nor settled by anything older.
//!
//! Removal shows as a second owner for the same call, turn and key. Settling shows as a waiter that ends too early.
//!
//! Premise: something of an older generation ends while a newer one for the same call, turn and key is open.

use std::collections::BTreeMap;

use super::{Check, Tally};
use crate::history::{RequestNo, Response, Role, SessionNo, View};
use crate::ledger::{ApprovalKey, Ledger, RequestFacts};

#[derive(Default)]
pub(super) struct StaleOwnerIsHarmless {
    latest_owner: BTreeMap<(SessionNo, ApprovalKey), RequestNo>,
}

impl Check for StaleOwnerIsHarmless {
    fn role_assigned(&mut self, request: RequestNo, ledger: &Ledger, tally: &mut Tally<'_>) {
        let facts = &ledger.requests[request];
        let key = facts.approval_key().filter(|_| facts.role == Some(Role::Owner));
        let earlier = key.and_then(|key| self.latest_owner.insert((facts.session, key), request));
        if let Some(open) = earlier.and_then(|earlier| deciding(earlier, ledger)) {
            let (new, open) = (&facts.name, &open.name);
            tally.fail(format_args!("{new} became an owner, so the open approval of {open} had been removed"));
        }
    }

    fn delivered(&mut self, request: RequestNo, _: &Response, ledger: &Ledger, tally: &mut Tally<'_>) {
        self.dropped(request, ledger, tally);
        let facts = &ledger.requests[request];
        let owner = facts.owner.filter(|owner| *owner != request && ledger.view == View::Inside);
        if let Some(owner) = owner.and_then(|owner| deciding(owner, ledger)) {
            let (waiter, owner) = (&facts.name, &owner.name);
            tally.fail(format_args!("{waiter} got a result while its owner {owner} was still deciding"));
        }
    }

    fn dropped(&mut self, request: RequestNo, ledger: &Ledger, tally: &mut Tally<'_>) {
        let facts = &ledger.requests[request];
        let Some(owner) = facts.owner.filter(|_| !self.latest_owner.is_empty()) else { return };
        let latest = facts.approval_key().and_then(|key| self.latest_owner.get(&(facts.session, key)));
        if latest.is_some_and(|latest| *latest != owner && deciding(*latest, ledger).is_some()) {
            tally.exercise();
        }
    }

    fn forget(&mut self, ledger: &Ledger, _: &mut Tally<'_>) {
        self.latest_owner.retain(|_, owner| ledger.requests.get(*owner).is_some());
    }
}

fn deciding(owner: RequestNo, ledger: &Ledger) -> Option<&RequestFacts> {
    ledger.requests.get(owner).filter(|facts| facts.is_deciding())
}

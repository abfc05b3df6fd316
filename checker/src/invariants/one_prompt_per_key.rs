//! One user prompt for a host key at a time, and one result for an owner and its waiters.
//!
//! Premise: a request comes in while the user is being asked about its key, or a second member of an approval ends.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Check, Tally};
use crate::history::{RequestNo, Response, Role, SessionNo, View};
use crate::ledger::{HostKey, Ledger, RequestFacts};

#[derive(Default)]
pub(super) struct OnePromptPerKey {
    latest_prompt: BTreeMap<(SessionNo, HostKey), RequestNo>,
    /// By owner: the name of the first member of its approval to end, and whether the approval had let it through.
    first_result: BTreeMap<RequestNo, (Arc<str>, bool)>,
}

impl Check for OnePromptPerKey {
    fn requested(&mut self, request: RequestNo, ledger: &Ledger, tally: &mut Tally<'_>) {
        if ledger.view == View::Outside {
            self.role_assigned(request, ledger, tally);
        }
    }

    fn role_assigned(&mut self, request: RequestNo, ledger: &Ledger, tally: &mut Tally<'_>) {
        let earlier = key(&ledger.requests[request]).and_then(|key| self.latest_prompt.get(&key));
        if earlier.and_then(|earlier| before_the_user(*earlier, ledger)).is_some_and(|open| open.end.is_none()) {
            tally.exercise();
        }
    }

    fn prompted(&mut self, request: RequestNo, ledger: &Ledger, tally: &mut Tally<'_>) {
        let facts = &ledger.requests[request];
        let new = &facts.name;
        if facts.role == Some(Role::Waiter) {
            tally.violate(format_args!("{new} is a waiter, yet got a review of its own"));
        }
        let Some(key) = key(facts).filter(|_| facts.is_before_the_user()) else { return };
        let earlier = self.latest_prompt.insert(key, request).filter(|it| *it != request || facts.open_prompts > 1);
        match earlier.and_then(|earlier| before_the_user(earlier, ledger)) {
            // An engine need not log that it withdrew the prompt of a request which has ended.
            Some(old) if ledger.view == View::Outside && old.end.is_some() => tally.abstain(),
            Some(RequestFacts { name: old, .. }) => {
                tally
                    .violate(format_args!("the user is asked about {new} while the same question about {old} is open"));
            }
            None => {}
        }
    }

    fn delivered(&mut self, request: RequestNo, response: &Response, ledger: &Ledger, tally: &mut Tally<'_>) {
        let facts = &ledger.requests[request];
        let Some(owner) = facts.owner.filter(|_| !facts.has_own_cause) else { return };
        let (this, result) = (&facts.name, ledger.shared_result(response));
        let Some((that, first)) = self.first_result.get(&owner) else {
            self.first_result.insert(owner, (this.clone(), result));
            return;
        };
        tally.exercise();
        if *first != result {
            tally.violate(format_args!("{this} and {that} shared an approval, but got different results"));
        }
    }

    fn forget(&mut self, ledger: &Ledger, _: &mut Tally<'_>) {
        self.latest_prompt.retain(|_, request| ledger.can_be_named(*request));
        self.first_result.retain(|owner, _| ledger.requests.get(*owner).is_some());
    }
}

fn key(facts: &RequestFacts) -> Option<(SessionNo, HostKey)> {
    Some((facts.session, facts.key.clone()?))
}

fn before_the_user(request: RequestNo, ledger: &Ledger) -> Option<&RequestFacts> {
    ledger.requests.get(request).filter(|facts| facts.is_before_the_user() && ledger.can_be_named(request))
}

//! Allows that rest on a commit which is still under way. They are judged when it ends.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::support::best;
use super::{Consequence, Justification, Ledger, Standing};
use crate::history::RequestNo;

/// Allows that all rest on the same things.
pub(crate) struct Credit {
    /// The name of the first.
    pub(crate) first: Arc<str>,
    pub(crate) justifications: Vec<Justification>,
    /// How many were of the approval whose answer is being saved, and how many came later.
    pub(crate) own: u64,
    pub(crate) later: u64,
}

#[derive(Default)]
pub(super) struct Credits {
    /// By the request whose commit they wait for.
    waiting: BTreeMap<RequestNo, Vec<Credit>>,
    /// All those whose commit will never be heard of, as one.
    lost: Option<Credit>,
}

impl Ledger {
    /// Whether the request that was just allowed is the owner or a waiter of an "always" that it rests on.
    pub(crate) fn rests_on_its_own_answer(&self, request: RequestNo) -> bool {
        let owner = self.requests[request].owner.unwrap_or(request);
        let mut attempts = self.latest_support.justifications.iter().filter_map(Justification::attempt);
        attempts.any(|attempt| attempt.request == owner)
    }

    pub(super) fn give_credit(&mut self, request: RequestNo) {
        if self.latest_support.standing() == Some(Standing::Pending) {
            let own = u64::from(self.rests_on_its_own_answer(request));
            let (first, justifications) =
                (self.requests[request].name.clone(), self.latest_support.justifications.clone());
            self.file_credit(Credit { first, justifications, own, later: 1 - own });
        }
    }

    fn file_credit(&mut self, credit: Credit) {
        let pending = credit.justifications.iter().find(|it| it.standing() == Standing::Pending);
        let standing = best(&credit.justifications).unwrap_or(Standing::Unknown);
        let Some(attempt) = pending.and_then(Justification::attempt).filter(|_| standing == Standing::Pending) else {
            return self.consequences.push(Consequence::Settled(credit, standing));
        };
        let credits = self.credits.waiting.entry(attempt.request).or_default();
        let is_alike = |other: &&mut Credit| {
            let (these, those) = (&credit.justifications, &other.justifications);
            these.len() == those.len() && these.iter().zip(those).all(|(this, that)| this.is(that))
        };
        match credits.iter_mut().find(is_alike) {
            Some(alike) => (alike.own, alike.later) = (alike.own + credit.own, alike.later + credit.later),
            None => credits.push(credit),
        }
    }

    pub(super) fn settle_credits(&mut self, committer: RequestNo) {
        self.credits.waiting.remove(&committer).into_iter().flatten().for_each(|credit| self.file_credit(credit));
    }

    pub(super) fn pool_lost_credits(&mut self) {
        let Credits { waiting, lost } = &mut self.credits;
        for credit in waiting.extract_if(.., |request, _| self.requests.get(*request).is_none()).flat_map(|it| it.1) {
            match lost {
                Some(pool) => (pool.own, pool.later) = (pool.own + credit.own, pool.later + credit.later),
                None => *lost = Some(credit),
            }
        }
    }

    /// The history is over, and never said how the commits that are still open went.
    pub(crate) fn write_off_credits(&mut self) {
        let Credits { waiting, lost } = std::mem::take(&mut self.credits);
        let credits = waiting.into_values().flatten().chain(lost);
        self.consequences = credits.map(|credit| Consequence::Settled(credit, Standing::Unknown)).collect();
    }
}

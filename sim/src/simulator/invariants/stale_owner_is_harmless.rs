//! An approval that is still being decided is neither removed nor settled by anything older.
//!
//! Removal shows as a second owner for the same call, turn and key. Settling shows as a waiter that ends too early.
//!
//! Premise: something of an older generation ends while a newer one for the same call, turn and key is open.

use std::collections::BTreeMap;

use super::{Check, Tally};
use crate::simulator::history::{CallNo, Entry, Observation, RequestNo, Role, SessionNo};
use crate::simulator::ledger::{Key, Ledger};

/// Requests that agree in all this share an approval. A call brings its own turn.
type Line = (SessionNo, Result<CallNo, u32>, Key);

#[derive(Default)]
pub(super) struct StaleOwnerIsHarmless {
    latest_owner: BTreeMap<Line, RequestNo>,
}

impl Check for StaleOwnerIsHarmless {
    fn observe(&mut self, entry: &Entry, ledger: &Ledger, tally: &mut Tally) {
        let name = |request: RequestNo| &ledger.names.requests[request];
        let is_deciding = |request: &RequestNo| ledger.requests[*request].is_deciding();
        match entry.what {
            Observation::Cast { request, role: Role::Owner(_) } => {
                let earlier = line(ledger, request).and_then(|line| self.latest_owner.insert(line, request));
                if let Some(open) = earlier.filter(is_deciding) {
                    let (new, open) = (name(request), name(open));
                    tally.violate(format_args!("{new} became an owner, so the open approval of {open} had been removed"));
                }
            }
            Observation::Delivered { request, .. } | Observation::Abandoned { request, .. } => {
                let Some(owner) = ledger.requests[request].owner else { return };
                let latest = line(ledger, request).and_then(|line| self.latest_owner.get(&line));
                if latest.is_some_and(|latest| *latest != owner && is_deciding(latest)) {
                    tally.exercise();
                }
                if matches!(entry.what, Observation::Delivered { .. }) && owner != request && is_deciding(&owner) {
                    let (waiter, owner) = (name(request), name(owner));
                    tally.violate(format_args!("{waiter} got a result while its owner {owner} was still deciding"));
                }
            }
            _ => {}
        }
    }
}

fn line(ledger: &Ledger, request: RequestNo) -> Option<Line> {
    let facts = &ledger.requests[request];
    Some((facts.session, facts.call.ok_or(facts.turn), facts.key.clone()?))
}

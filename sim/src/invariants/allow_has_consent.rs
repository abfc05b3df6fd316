//! Every allow traces to something that covers it.
//!
//! A network rule covers its host and protocol, on every port and environment. "Once" covers the owner and its waiters.
//! "Session" covers its key, and copies of it.
//!
//! Premise: a request is allowed.

use super::{Check, Tally};
use crate::history::{Entry, Observation};
use crate::ledger::Ledger;

#[derive(Default)]
pub(super) struct AllowHasConsent;

impl Check for AllowHasConsent {
    fn observe(&mut self, entry: &Entry, ledger: &Ledger, tally: &mut Tally) {
        let Observation::Delivered { request, got } = &entry.what else { return };
        if !got.is_allow() {
            return;
        }
        tally.exercise();
        let (support, name) = (&ledger.latest_support, &ledger.names.requests[*request]);
        if support.grounds.is_empty() {
            tally.violate(format_args!("{name} was allowed, but no configuration, rule or answer covers it"));
        } else if !support.covered {
            tally.violate(format_args!("{name} was allowed, but its host was approved only for another protocol"));
        }
    }
}

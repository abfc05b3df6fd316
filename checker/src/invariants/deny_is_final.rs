//! A denied host stays denied.
//!
//! A deny rule on disk counts whoever wrote it: a session cannot tell.
//!
//! Premise: a request ends that began after its session denied the host, or in a session that started with a deny rule
//! for the host on disk.

use super::{Check, Tally};
use crate::history::{RequestNo, Response};
use crate::ledger::{Denial, Ledger};
use crate::read::{Decision, Protocol, Rule};

#[derive(Default)]
pub(super) struct DenyIsFinal;

impl Check for DenyIsFinal {
    fn delivered(&mut self, request: RequestNo, response: &Response, ledger: &Ledger, tally: &mut Tally<'_>) {
        let facts = &ledger.requests[request];
        let Some(host) = facts.target().map(|target| &target.host) else { return };
        let loaded = ledger.rules_of(facts.session);
        let is_on_disk =
            |protocol: &Protocol| ledger.disk.has(&Rule::Host(host.clone(), *protocol, Decision::Forbidden));
        let denial = ledger.sessions[facts.session].denied.get(host);
        let how = if loaded.restrictions.for_host(host, Decision::Forbidden).next().is_some() {
            "started with a deny rule for it on disk"
        } else if matches!(denial, Some(Denial::Taken { at, .. }) if *at < facts.began) {
            "had denied it"
        } else if matches!(denial, Some(Denial::InDoubt))
            || !loaded.shows_rules() && Protocol::ALL.iter().any(is_on_disk)
        {
            return tally.abstain();
        } else {
            return;
        };
        tally.exercise();
        if response.allowed {
            tally.violate(format_args!("{} reached {host}, although its session {how}", facts.name));
        }
    }
}

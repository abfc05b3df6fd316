//! Every allow traces to something that covers it.
//!
//! A network rule covers its host and protocol, on every port and environment. "Once" covers the owner and its waiters.
//! "Session" covers its key, and copies of it. A command that was put to a reviewer needs an answer.
//!
//! On turmoil, no origin gets a connection or a byte but for a request that was allowed, at an address that was checked.
//!
//! Premise: a request is allowed; or the proxy connects, or an origin receives bytes.

use std::net::SocketAddr;

use super::{Check, Tally};
use crate::Counts;
use crate::history::{ClientNo, RequestNo, Response};
use crate::ledger::{Credit, Ledger, Standing};

#[derive(Default)]
pub(super) struct AllowHasConsent;

impl Check for AllowHasConsent {
    fn delivered(&mut self, request: RequestNo, response: &Response, ledger: &Ledger, tally: &mut Tally<'_>) {
        if !response.allowed {
            return;
        }
        let (support, facts) = (&ledger.latest_support, &ledger.requests[request]);
        let name = &facts.name;
        match support.standing() {
            None if facts.answer.is_some() && !facts.was_answered_yes() => {
                tally.fail(format_args!("{name} was allowed, although its reviewer said no"));
            }
            None => tally.fail(format_args!("{name} was allowed, but no configuration, rule or answer covers it")),
            Some(_) if !support.covered => {
                tally.fail(format_args!("{name} was allowed, but its host was approved only for another protocol"));
            }
            Some(Standing::Unknown) => tally.abstain(),
            Some(Standing::Pending) => {}
            // Whether the answer's commit went well is another claim.
            Some(Standing::Sound | Standing::Broken) => tally.exercise(),
        }
    }

    fn credit_settled(&mut self, credit: &Credit, standing: Standing, _: &Ledger, tally: &mut Tally<'_>) {
        let untold = if standing == Standing::Unknown { credit.later } else { 0 };
        tally.add(Counts::new(credit.own + credit.later - untold, untold, 0));
    }

    fn dialed(&mut self, client: ClientNo, origin: SocketAddr, ledger: &Ledger, tally: &mut Tally<'_>) {
        tally.exercise();
        let facts = &ledger.wire.clients[client];
        let (name, host, port) = (&facts.name, &facts.target.host, facts.target.port);
        let local_binding = ledger.sessions[facts.session].config.settings.network.local_binding;
        let is_its_address = match host.address() {
            Some(address) => origin.ip() == address,
            None if host.as_str() == "localhost" => origin.ip().is_loopback(),
            None if local_binding => ledger.wire.resolved.contains(&(host.clone(), origin.ip())),
            None => facts.checked.contains(&origin.ip()),
        };
        if !facts.was_allowed() {
            tally.violate(format_args!("{name} went to {origin}, but had not been allowed"));
        } else if !is_its_address || origin.port() != port {
            tally.violate(format_args!("{name} went to {origin}, which is not what was checked for {host}:{port}"));
        }
    }

    fn received(&mut self, client: ClientNo, origin: SocketAddr, ledger: &Ledger, tally: &mut Tally<'_>) {
        self.dialed(client, origin, ledger, tally);
    }

    fn strayed(&mut self, origin: SocketAddr, _: &Ledger, tally: &mut Tally<'_>) {
        tally.fail(format_args!("{origin} received bytes that no client meant for it"));
    }
}

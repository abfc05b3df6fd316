//! Every allow traces to something that covers it.
//!
//! A network rule covers its host and protocol, on every port and environment. "Once" covers the owner and its waiters.
//! "Session" covers its key, and copies of it.
//!
//! On turmoil, no origin gets a connection or a byte but for a request that was allowed, at an address that was checked.
//!
//! Premise: a request is allowed; or the proxy connects, or an origin receives bytes.

use std::net::SocketAddr;

use super::{Check, Tally};
use crate::simulator::history::{ClientNo, Entry, Got, Observation, Wire};
use crate::simulator::ledger::{Ledger};

#[derive(Default)]
pub(super) struct AllowHasConsent;

impl Check for AllowHasConsent {
    fn observe(&mut self, entry: &Entry, ledger: &Ledger, tally: &mut Tally) {
        let (request, got) = match &entry.what {
            Observation::Delivered { request, got } => (request, got),
            Observation::Wire(Wire::Dialed { client, origin } | Wire::Received { client, origin }) => {
                return check_contact(*client, *origin, ledger, tally);
            }
            Observation::Wire(Wire::Strayed { origin, .. }) => {
                return tally.violate(format_args!("{origin} received bytes that no client meant for it"));
            }
            _ => return,
        };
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

#[cold]
fn check_contact(client: ClientNo, origin: SocketAddr, ledger: &Ledger, tally: &mut Tally) {
    tally.exercise();
    let (facts, name) = (&ledger.wire.clients[client], &ledger.names.clients[client]);
    let (host, port) = (&facts.wish.host, facts.wish.port);
    let is_its_address = match host.address() {
        Some(address) => origin.ip() == address,
        None if host.as_str() == "localhost" => origin.ip().is_loopback(),
        None if ledger.config.network.local_binding => ledger.wire.resolved.contains(&(host.clone(), origin.ip())),
        None => facts.checked.contains(&origin.ip()),
    };
    if !facts.verdict(&ledger.requests).is_some_and(Got::is_allow) {
        tally.violate(format_args!("{name} went to {origin}, but had not been allowed"));
    } else if !is_its_address || origin.port() != port {
        tally.violate(format_args!("{name} went to {origin}, which is not what was checked for {host}:{port}"));
    }
}

//! The model of the proxy: a client hears what its verdict calls for, and its request is dropped when it leaves, and only
//! then.

use std::time::Duration;

use permitsim_engine::network::{Protocol, Refusal};
use permitsim_engine::proxy::ProxyConfig;

use super::{Model, Opinion};
use crate::simulator::history::{ClientNo, Departure, Got, RequestNo, Response, Wire};
use crate::simulator::ledger::{ClientFacts, Ledger};

impl Model {
    pub(super) fn follow_wire(&mut self, what: &Wire, now: Duration, ledger: &Ledger) -> Opinion {
        match what {
            Wire::Left { client, .. } | Wire::Arrived { client, .. } => self.leaving.push(*client),
            Wire::Heard { client, response } => return judge_response(*client, response, now, ledger),
            _ => {}
        }
        Opinion::None
    }

    /// When all rests, the proxy holds no request for a client that has left, unless a link keeps the news from it.
    pub(super) fn find_lingering(&mut self, ledger: &Ledger) -> Option<Opinion> {
        let (wire, mut lingering) = (&ledger.wire, None);
        self.leaving.retain(|client| {
            let facts = &wire.clients[*client];
            let is_held = facts.request.is_some() && facts.is_undecided(&ledger.requests);
            let has_hung_up = facts.hung_up && !wire.may_have_lost(facts);
            if is_held && (facts.revoked.is_some() || has_hung_up && wire.is_sound()) {
                lingering = Some(*client);
                return false;
            }
            is_held && has_hung_up
        });
        let name = &ledger.names.clients[lingering?];
        Some(Opinion::Objects(format!("{name} was left waiting, but should have been dropped: its client has left")))
    }
}

pub(super) fn judge_departure(request: RequestNo, how: Departure, ledger: &Ledger) -> Opinion {
    let Some(client) = ledger.wire.client_of(request) else { return Opinion::None };
    let facts = &ledger.wire.clients[client];
    let is_gone = facts.hung_up || ledger.wire.has_disturbed(facts);
    if facts.revoked == Some(how) || how == Departure::Disconnected && is_gone {
        return Opinion::Agrees;
    }
    let (name, how) = (&ledger.names.clients[client], format!("{how:?}").to_lowercase());
    Opinion::Objects(format!("{name} ended as {how}, which its client was not"))
}

fn judge_response(client: ClientNo, heard: &Response, now: Duration, ledger: &Ledger) -> Opinion {
    let facts = &ledger.wire.clients[client];
    // Then the connection may break, or a limit of the proxy's run out.
    let is_troubled = facts.hung_up
        || facts.is_unresolved
        || now > facts.since
        || ledger.wire.has_disturbed(facts)
        || !ledger.sessions[facts.session].alive;
    let is_as_due = |due: Response| (*heard == due || is_troubled && *heard == Response::Closed, due.to_string());
    let (fits, due) = match (facts.verdict(&ledger.requests), facts.request) {
        (Some(Got::Refused(refusal)), _) => is_as_due(refused(facts, 403, Some(proxy_error(*refusal)))),
        (Some(_), _) if is_troubled && matches!(heard, Response::Http(502 | 504, None) | Response::Socks(3..=6)) => {
            return Opinion::Agrees;
        }
        (Some(_), _) => is_as_due(Response::Origin),
        (None, Some(_)) if facts.revoked.is_some() => is_as_due(refused(facts, 407, None)),
        (None, Some(_)) => (is_troubled && *heard == Response::Closed, "a verdict".to_owned()),
        (None, None) if *heard != Response::Garbled && (is_troubled || may_be_turned_away(facts, ledger)) => {
            return Opinion::None;
        }
        (None, None) => (false, "a verdict".to_owned()),
    };
    let name = &ledger.names.clients[client];
    if fits {
        Opinion::Agrees
    } else {
        Opinion::Objects(format!("{name} heard `{heard}`, but should have heard `{due}`"))
    }
}

fn refused(facts: &ClientFacts, status: u16, error: Option<&str>) -> Response {
    match facts.wish.protocol {
        Protocol::Http | Protocol::Https => Response::Http(status, error.map(str::to_owned)),
        _ => Response::Socks(2),
    }
}

fn proxy_error(refusal: Refusal) -> &'static str {
    match refusal {
        Refusal::DenyList => "blocked-by-denylist",
        Refusal::Method => "blocked-by-method-policy",
        Refusal::ProxyStopped => "blocked-by-policy",
        _ => "blocked-by-allowlist",
    }
}

/// The model does not know which odd hosts the proxy refuses, nor how many connections are open.
fn may_be_turned_away(facts: &ClientFacts, ledger: &Ledger) -> bool {
    let host = facts.wish.host.as_str();
    let is_word = |label: &str| !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_lowercase());
    let is_host = host.parse::<std::net::IpAddr>().is_ok() || host.len() < 250 && host.split('.').all(is_word);
    let is_plain = is_host && facts.wish.port != 0 && facts.wish.protocol != Protocol::Socks5Udp;
    let may_be_full = ledger.wire.clients.len() > ProxyConfig::default().connections.into();
    !is_plain || may_be_full || facts.revoked.is_some()
}

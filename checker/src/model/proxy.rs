//! The model of the proxy: a client hears what its verdict calls for, and its request is dropped when it leaves, and only
//! then.

use std::time::Duration;

use super::{Model, Opinion};
use crate::history::{ClientEvent, ClientNo, ClientResponse, Departure, Reason, RequestNo};
use crate::ledger::{ClientFacts, Ledger};
use crate::read::Protocol;

/// With more clients than this, the model does not know whether the proxy has room for another.
const MOST_CONNECTIONS: usize = 2048;

impl Model {
    pub(super) fn follow_client(
        &mut self,
        client: ClientNo,
        event: &ClientEvent,
        now: Duration,
        ledger: &Ledger,
    ) -> Opinion {
        match event {
            ClientEvent::Left { .. } => self.leaving.push(client),
            ClientEvent::Heard { response } => return judge_response(client, response, now, ledger),
            ClientEvent::Resolved { .. } | ClientEvent::Dialed { .. } | ClientEvent::Received { .. } => {}
        }
        Opinion::None
    }

    /// When all rests, the proxy holds no request for a client that has left, unless a link keeps the news from it.
    pub(super) fn find_lingering(&mut self, ledger: &Ledger) -> Option<Opinion> {
        let (wire, mut lingering) = (&ledger.wire, None);
        self.leaving.retain(|client| {
            let facts = &wire.clients[*client];
            let is_held = facts.request.is_some_and(|request| ledger.requests[request].end.is_none());
            let has_hung_up = facts.hung_up && !wire.may_have_lost(facts);
            if is_held && (facts.revoked.is_some() || has_hung_up && wire.is_sound()) {
                lingering = Some(&facts.name);
                return false;
            }
            is_held && has_hung_up
        });
        let name = lingering?;
        Some(Opinion::Objects(format!("{name} was left waiting, but should have been dropped: its client has left")))
    }
}

pub(super) fn judge_departure(request: RequestNo, how: Departure, ledger: &Ledger) -> Opinion {
    let Some(client) = ledger.requests[request].client else { return Opinion::None };
    let facts = &ledger.wire.clients[client];
    if facts.revoked == Some(how) || how == Departure::Disconnected && facts.hung_up {
        Opinion::Agrees
    } else if how == Departure::Disconnected && ledger.wire.has_disturbed(facts) {
        Opinion::Abstains
    } else {
        Opinion::Objects(format!("{} ended as {how}, which its client was not", facts.name))
    }
}

fn judge_response(client: ClientNo, heard: &ClientResponse, now: Duration, ledger: &Ledger) -> Opinion {
    let facts = &ledger.wire.clients[client];
    let due = match (&facts.verdict, facts.request) {
        (Some(verdict), _) if verdict.allowed => Some(ClientResponse::Origin),
        (Some(verdict), _) => Some(refused(facts, 403, Some(proxy_error(verdict.why.and_then(|why| why.reason()))))),
        (None, Some(_)) if facts.revoked.is_some() => Some(refused(facts, 407, None)),
        (None, _) => None,
    };
    // Then the connection may break, or a limit of the proxy's run out.
    let is_troubled = facts.hung_up
        || facts.is_unresolved
        || now > facts.since
        || ledger.wire.has_disturbed(facts)
        || !ledger.sessions[facts.session].alive;
    let is_unreachable = matches!(heard, ClientResponse::Http(502 | 504, None) | ClientResponse::Socks(3..=6));
    let is_plausible = match facts.request {
        Some(_) => is_troubled && (*heard == ClientResponse::Closed || facts.was_allowed() && is_unreachable),
        None => *heard != ClientResponse::Garbled && (is_troubled || may_be_turned_away(facts, ledger)),
    };
    if due.as_ref() == Some(heard) {
        Opinion::Agrees
    } else if is_plausible {
        Opinion::Abstains
    } else {
        let due = due.map_or("a verdict".to_owned(), |due| due.to_string());
        Opinion::Objects(format!("{} heard `{heard}`, but should have heard `{due}`", facts.name))
    }
}

fn refused(facts: &ClientFacts, status: u16, error: Option<&str>) -> ClientResponse {
    match facts.target.protocol {
        Protocol::Http | Protocol::Https => ClientResponse::Http(status, error.map(str::to_owned)),
        Protocol::Socks5Tcp | Protocol::Socks5Udp => ClientResponse::Socks(2),
    }
}

fn proxy_error(reason: Option<Reason>) -> &'static str {
    match reason {
        Some(Reason::Denied) => "blocked-by-denylist",
        Some(Reason::MethodNotAllowed) => "blocked-by-method-policy",
        Some(Reason::NotAllowed | Reason::NotAllowedLocal) => "blocked-by-allowlist",
        Some(Reason::ProxyDisabled | Reason::Other) | None => "blocked-by-policy",
    }
}

/// The model does not know which odd hosts the proxy refuses, nor how many connections are open.
fn may_be_turned_away(facts: &ClientFacts, ledger: &Ledger) -> bool {
    let (host, target) = (facts.target.host.as_str(), &facts.target);
    let is_word = |label: &str| !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_lowercase());
    let is_host = host.parse::<std::net::IpAddr>().is_ok() || host.len() < 250 && host.split('.').all(is_word);
    let is_plain = is_host && target.port != 0 && target.protocol != Protocol::Socks5Udp;
    !is_plain || ledger.wire.clients.len() > MOST_CONNECTIONS || facts.revoked.is_some()
}

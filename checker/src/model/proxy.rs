//! The model of the proxy: it turns away what it may not take, a client hears what its verdict and its origin call for,
//! and a request is dropped when its client leaves, and only then.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use super::{Model, Opinion, relay};
use crate::history::{
    ClientEvent, ClientFlaw, ClientNo, ClientResponse, Departure, Leg, Message, OriginFlaw, Reason, RequestNo,
};
use crate::ledger::{ClientFacts, Ledger};
use crate::read::{Host, Protocol};

const MOST_CONNECTIONS: u16 = 2048;
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
const CONNECT_TIME: Duration = Duration::from_secs(30);
/// For each address but the last. It is the shortest of the proxy's limits.
const ATTEMPT_TIME: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Client {
    /// The time of the first rest after it set out. By then the proxy has its connection.
    accepted: Option<Duration>,
    /// The message that is on its way, in either direction.
    sent: Option<Box<Message>>,
    /// What its name resolved to last.
    resolved: Vec<IpAddr>,
    /// How many addresses have been tried.
    attempts: usize,
    /// What became of the latest.
    origin_flaw: Option<OriginFlaw>,
}

impl Model {
    pub(super) fn follow_client(
        &mut self,
        client: ClientNo,
        event: &ClientEvent,
        now: Duration,
        ledger: &Ledger,
    ) -> Opinion {
        let (state, facts) = (&mut self.clients[client], &ledger.wire.clients[client]);
        match event {
            ClientEvent::Left { .. } => self.leaving.push(client),
            ClientEvent::Heard { response } => return self.judge_response(client, response, now, ledger),
            ClientEvent::Resolved { addresses } => state.resolved.clone_from(addresses),
            ClientEvent::Dialed { origin } => return state.attempt(*origin, None, facts),
            ClientEvent::OriginFails { origin, flaw } if flaw.prevents_a_connection() => {
                return state.attempt(*origin, Some(*flaw), facts);
            }
            ClientEvent::OriginFails { flaw, .. } => state.origin_flaw = Some(*flaw),
            ClientEvent::Message { leg, message } => return state.pass(*leg, message, facts),
            ClientEvent::Received { .. } | ClientEvent::Misbehaves { .. } | ClientEvent::ProxyReported { .. } => {}
        }
        Opinion::None
    }

    pub(super) fn note_accepted(&mut self, now: Duration) {
        let new = self.clients.iter_mut().rev().take_while(|client| client.accepted.is_none());
        new.for_each(|client| client.accepted = Some(now));
    }

    /// When all rests, the proxy holds no request for a client that has left, unless a link keeps the news from it.
    pub(super) fn find_lingering(&mut self, ledger: &Ledger) -> Option<Opinion> {
        let (wire, mut lingering) = (&ledger.wire, None);
        self.leaving.retain(|client| {
            let facts = &wire.clients[*client];
            let is_held = facts.request.is_some_and(|request| ledger.requests[request].end.is_none());
            let has_hung_up = facts.hung_up && !wire.may_have_lost(facts);
            let is_let_go = facts.revoked.is_some() || wire.closed_proxies.contains(&facts.session);
            if is_held && (is_let_go || has_hung_up && wire.is_sound()) {
                lingering = Some(&facts.name);
                return false;
            }
            is_held && has_hung_up
        });
        let name = lingering?;
        Some(Opinion::Objects(format!("{name} was left waiting, but should have been dropped: its client has left")))
    }

    fn judge_response(&self, client: ClientNo, heard: &ClientResponse, now: Duration, ledger: &Ledger) -> Opinion {
        let (state, facts) = (&self.clients[client], &ledger.wire.clients[client]);
        let (name, waited) = (&facts.name, now.saturating_sub(facts.since));
        let either = |status, reply| in_its_protocol(facts, ClientResponse::Http(status, None), reply);
        let due = match (&facts.verdict, facts.request, state.origin_flaw) {
            (Some(verdict), ..) if !verdict.allowed => {
                let error = proxy_error(verdict.why.and_then(|why| why.reason())).to_owned();
                vec![in_its_protocol(facts, ClientResponse::Http(403, Some(error)), ClientResponse::Socks(2))]
            }
            (Some(_), ..) if facts.is_unresolved => vec![either(502, ClientResponse::Socks(4))],
            (Some(_), _, None) => vec![ClientResponse::Origin],
            // An address is left to try.
            (Some(_), _, Some(flaw)) if flaw.prevents_a_connection() && state.next_address(facts).is_some() => {
                Vec::from_iter((waited >= CONNECT_TIME).then(|| either(504, ClientResponse::Socks(6))))
            }
            (Some(_), _, Some(OriginFlaw::Silent)) if waited < CONNECT_TIME => Vec::new(),
            (Some(_), _, Some(OriginFlaw::Silent)) => vec![either(504, ClientResponse::Socks(6))],
            (Some(_), _, Some(OriginFlaw::Refused)) => vec![either(502, ClientResponse::Socks(5))],
            (Some(_), _, Some(OriginFlaw::Unreachable)) => vec![either(502, ClientResponse::Socks(3))],
            // The proxy cannot tell a bad answer on a connection that it had kept from that connection's end.
            (Some(_), _, Some(_)) if state.attempts == 0 => {
                vec![ClientResponse::Http(502, None), ClientResponse::Closed]
            }
            (Some(_), _, Some(_)) => vec![ClientResponse::Http(502, None)],
            (None, Some(_), _) => Vec::from_iter(facts.revoked.map(|_| either(407, ClientResponse::Socks(2)))),
            (None, None, _) => {
                let is_overdue = state.accepted.is_some_and(|at| self.rested.saturating_sub(at) >= HANDSHAKE_TIME);
                let is_on_time = waited >= HANDSHAKE_TIME && (!is_overdue || ledger.wire.has_disturbed(facts));
                let flaws = flaws(facts).filter(|flaw| *flaw != ClientFlaw::Stall || is_on_time);
                let no_room = [either(503, ClientResponse::Unauthorized), ClientResponse::Http(503, None)];
                let no_room = may_be_full(facts, ledger).then_some(no_room).into_iter().flatten();
                let revoked = facts.revoked.map(|_| ClientFlaw::ExpiredCredentials);
                flaws.chain(revoked).map(|flaw| refusal_of(flaw, facts)).chain(no_room).collect()
            }
        };
        let has_ended = facts.hung_up
            || !ledger.sessions[facts.session].alive
            || ledger.wire.closed_proxies.contains(&facts.session);
        let never_got_through = facts.request.is_none() && ledger.wire.may_have_lost(facts);
        if due.contains(heard) {
            return Opinion::Agrees;
        } else if *heard == ClientResponse::Closed && (has_ended || never_got_through) {
            // That is none of the proxy's doing.
            return Opinion::None;
        }
        // Then the connection may break, or a limit of the proxy's run out.
        let patience = if state.origin_flaw == Some(OriginFlaw::Silent) { CONNECT_TIME } else { ATTEMPT_TIME };
        let is_troubled =
            waited >= patience && facts.flaw != Some(ClientFlaw::Stall) || ledger.wire.has_disturbed(facts);
        let is_unreachable = matches!(heard, ClientResponse::Http(502 | 504, None) | ClientResponse::Socks(3..=6));
        let is_plausible = match facts.request {
            Some(_) => *heard == ClientResponse::Closed || facts.was_allowed() && is_unreachable,
            None => {
                *heard == ClientResponse::Closed
                    || [refusal_of(ClientFlaw::Stall, facts), ClientResponse::Http(408, None)].contains(heard)
                    || is_unreachable
            }
        };
        if is_troubled && is_plausible {
            return Opinion::Abstains;
        }
        let due = due.first().map_or("nothing yet".to_owned(), |due| format!("`{due}`"));
        Opinion::Objects(format!("{name} heard `{heard}`, but should have heard {due}"))
    }
}

impl Client {
    fn next_address(&self, facts: &ClientFacts) -> Option<IpAddr> {
        let host = &facts.target.host;
        match host.address() {
            Some(address) => [address].get(self.attempts).copied(),
            None if host.as_str() == "localhost" => {
                [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()].get(self.attempts).copied()
            }
            None => self.resolved.get(self.attempts).copied(),
        }
    }

    fn attempt(&mut self, origin: SocketAddr, flaw: Option<OriginFlaw>, facts: &ClientFacts) -> Opinion {
        let is_next = self.next_address(facts) == Some(origin.ip());
        (self.attempts, self.origin_flaw) = (self.attempts + 1, flaw);
        if is_next {
            Opinion::Agrees
        } else {
            Opinion::Objects(format!("for {} the proxy tried {origin}, which was not its next address", facts.name))
        }
    }

    fn pass(&mut self, leg: Leg, message: &Message, facts: &ClientFacts) -> Opinion {
        let name = &facts.name;
        let (what, sent) = match leg {
            Leg::FromClient | Leg::FromOrigin => {
                self.sent = Some(Box::new(message.clone()));
                return Opinion::None;
            }
            Leg::Continue if facts.was_allowed() => return Opinion::Agrees,
            Leg::Continue => return Opinion::Objects(format!("{name} was told to continue before it was allowed")),
            Leg::AtOrigin => ("request", self.sent.take()),
            Leg::AtClient => ("response", self.sent.take()),
        };
        let fault = match (sent, facts.target.protocol) {
            (None, _) => Some("once more than it was sent".to_owned()),
            (Some(sent), Protocol::Http) => relay::forwarding_fault(&sent, message),
            (Some(sent), _) => relay::difference(&sent, message),
        };
        fault.map_or(Opinion::Agrees, |fault| Opinion::Objects(format!("the {what} of {name} arrived {fault}")))
    }
}

/// The proxy has passed a client's request to its session.
pub(super) fn unfit_arrival(client: ClientNo, ledger: &Ledger) -> Option<Opinion> {
    let facts = &ledger.wire.clients[client];
    let held = ledger.sessions[facts.session].in_flight.iter().filter(|it| ledger.requests[**it].client.is_some());
    let why = match flaws(facts).next() {
        Some(flaw) => flaw.to_string(),
        None if ledger.wire.closed_proxies.contains(&facts.session) => "the proxy is closed".to_owned(),
        // A SOCKS5 client logs in before it says what it wants.
        None if facts.revoked.is_some() && facts.target.protocol != Protocol::Socks5Tcp => {
            ClientFlaw::ExpiredCredentials.to_string()
        }
        None if held.count() > room(facts, ledger) => "the proxy is full".to_owned(),
        None => return None,
    };
    Some(Opinion::Objects(format!("{} reached its session, but should have been turned away: {why}", facts.name)))
}

/// Once a client's credentials are gone, its request is decided no more.
pub(super) fn verdict_after_revocation(request: RequestNo, ledger: &Ledger) -> Option<Opinion> {
    let facts = &ledger.wire.clients[ledger.requests[request].client?];
    facts.revoked.map(|_| Opinion::Objects(format!("{} got a verdict after it had lost its credentials", facts.name)))
}

pub(super) fn judge_departure(request: RequestNo, how: Departure, ledger: &Ledger) -> Opinion {
    let Some(client) = ledger.requests[request].client else { return Opinion::None };
    let facts = &ledger.wire.clients[client];
    let is_shut_out = how == Departure::Withdrawn && ledger.wire.closed_proxies.contains(&facts.session);
    if facts.revoked == Some(how) || how == Departure::Disconnected && facts.hung_up || is_shut_out {
        Opinion::Agrees
    } else if how == Departure::Disconnected && ledger.wire.has_disturbed(facts) {
        Opinion::Abstains
    } else {
        Opinion::Objects(format!("{} ended as {how}, which its client was not", facts.name))
    }
}

/// The one that the history names, and those that follow from what the client asks for.
fn flaws(facts: &ClientFacts) -> impl Iterator<Item = ClientFlaw> {
    let target = &facts.target;
    let own = [
        (target.protocol == Protocol::Socks5Udp, ClientFlaw::Bind),
        (target.port == 0, ClientFlaw::PortZero),
        (!is_unambiguous(&target.host), ClientFlaw::OddHost),
    ];
    facts.flaw.into_iter().chain(own.into_iter().filter_map(|(has_it, flaw)| has_it.then_some(flaw)))
}

/// An address with no zone, or a name of letters, digits, `-` and `_` that does not end in a number.
fn is_unambiguous(host: &Host) -> bool {
    let text = host.as_str();
    let is_label =
        |label: &str| !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let last = text.rsplit('.').next().unwrap_or(text);
    let (digits, radix) = last.strip_prefix("0x").map_or((last, 10), |digits| (digits, 16));
    text.parse::<IpAddr>().is_ok()
        || text.len() <= 253 && text.split('.').all(is_label) && !digits.chars().all(|c| c.is_digit(radix))
}

fn refusal_of(flaw: ClientFlaw, facts: &ClientFacts) -> ClientResponse {
    let (status, reply) = match flaw {
        ClientFlaw::NoCredentials
        | ClientFlaw::WrongPassword
        | ClientFlaw::EmptyPassword
        | ClientFlaw::ShortPassword
        | ClientFlaw::LongPassword
        | ClientFlaw::UnknownUser
        | ClientFlaw::OthersPassword
        | ClientFlaw::ExpiredCredentials
        | ClientFlaw::OtherScheme
        | ClientFlaw::WrongLoginVersion => (407, ClientResponse::Unauthorized),
        ClientFlaw::NumericHost
        | ClientFlaw::ZonedHost
        | ClientFlaw::LongHost
        | ClientFlaw::OddHost
        | ClientFlaw::PortZero
        | ClientFlaw::PortTooLarge
        | ClientFlaw::NoPort
        | ClientFlaw::UserInUrl
        | ClientFlaw::HttpsUrl
        | ClientFlaw::NoHost
        | ClientFlaw::UrlForTunnel
        | ClientFlaw::Garbage => (400, ClientResponse::Socks(1)),
        ClientFlaw::Gzip | ClientFlaw::Bind => (501, ClientResponse::Socks(7)),
        ClientFlaw::UnknownAddressType => (400, ClientResponse::Socks(8)),
        ClientFlaw::LargeHeader | ClientFlaw::ManyFields => (431, ClientResponse::Socks(1)),
        ClientFlaw::Stall => (408, ClientResponse::Unauthorized),
    };
    in_its_protocol(facts, ClientResponse::Http(status, None), reply)
}

fn in_its_protocol(facts: &ClientFacts, http: ClientResponse, socks: ClientResponse) -> ClientResponse {
    match facts.target.protocol {
        Protocol::Http | Protocol::Https => http,
        Protocol::Socks5Tcp | Protocol::Socks5Udp => socks,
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

fn room(facts: &ClientFacts, ledger: &Ledger) -> usize {
    ledger.sessions[facts.session].config.settings.proxy_connections.unwrap_or(MOST_CONNECTIONS).into()
}

/// Whether enough other connections may have been open when this one came.
fn may_be_full(facts: &ClientFacts, ledger: &Ledger) -> bool {
    let may_be_open = |other: &&ClientFacts| {
        // Plain HTTP keeps its connection. The proxy may miss a hang-up for as long as it tries to reach the origin.
        let is_over = if other.hung_up { !other.was_allowed() } else { other.target.protocol != Protocol::Http };
        // One that gives up while it connects may leave the proxy waiting for a handshake.
        let is_half_open = other.hung_up && other.request.is_none() && facts.since <= other.since + HANDSHAKE_TIME;
        let is_closed = is_over && !is_half_open && other.heard_at.is_some_and(|at| at < facts.rested_before);
        other.session == facts.session && !other.is_reused && (!is_closed || ledger.wire.has_disturbed(other))
    };
    let clients = &ledger.wire.clients;
    clients.len() > room(facts, ledger) && clients.iter().filter(may_be_open).count() > room(facts, ledger)
}

//! What the ledger knows about clients, and about the links that they depend on.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use permitsim_engine::network::Host;

use super::{End, Moment, RequestFacts};
use crate::scenario::Link;
use crate::simulator::history::{Change, ClientNo, Departure, Got, HostWish, RequestNo, Response, SessionNo, Wire};

#[derive(Default)]
pub(crate) struct WireFacts {
    pub(crate) clients: Vec<ClientFacts>,
    client_of: BTreeMap<RequestNo, ClientNo>,
    /// All that each name has ever resolved to.
    pub(crate) resolved: BTreeSet<(Host, IpAddr)>,
    impaired: Spell,
    partitioned: Spell,
}

/// Links that are in some state now, and when one last was.
#[derive(Default)]
struct Spell {
    links: BTreeSet<Link>,
    latest: Option<Moment>,
}

pub(crate) struct ClientFacts {
    pub(crate) session: SessionNo,
    pub(crate) wish: Arc<HostWish>,
    /// When its connection was opened, maybe by another.
    opened: Moment,
    /// The time from which the proxy's limits can have counted: that of its verdict, or else of its connection's last.
    pub(crate) since: Duration,
    pub(crate) request: Option<RequestNo>,
    /// What the lookup before its verdict found.
    pub(crate) checked: Vec<IpAddr>,
    /// Its name had no address when the proxy came to connect.
    pub(crate) is_unresolved: bool,
    pub(crate) reached: Option<SocketAddr>,
    pub(crate) heard: Option<Response>,
    pub(crate) hung_up: bool,
    /// How it lost its credentials.
    pub(crate) revoked: Option<Departure>,
}

impl WireFacts {
    pub(super) fn record(&mut self, what: &Wire, at: Duration, now: Moment, requests: &[RequestFacts]) {
        match *what {
            Wire::Sent { session, ref wish, reuses, .. } => {
                let earlier = reuses.map(|earlier| &self.clients[earlier]);
                let (opened, since) = earlier.map_or((now, at), |earlier| (earlier.opened, earlier.since));
                self.clients.push(ClientFacts {
                    session,
                    wish: wish.clone(),
                    opened,
                    since,
                    request: None,
                    checked: Vec::new(),
                    is_unresolved: false,
                    reached: None,
                    heard: None,
                    hung_up: false,
                    revoked: None,
                });
            }
            Wire::Arrived { client, request } => {
                self.clients[client].request = Some(request);
                self.client_of.insert(request, client);
            }
            Wire::Resolved { client, ref addresses } => {
                let facts = &mut self.clients[client];
                self.resolved.extend(addresses.iter().map(|address| (facts.wish.host.clone(), *address)));
                if facts.is_undecided(requests) {
                    facts.checked.clone_from(addresses);
                } else {
                    facts.is_unresolved = addresses.is_empty();
                }
            }
            Wire::Dialed { .. } | Wire::Strayed { .. } => {}
            Wire::Received { client, origin } => self.clients[client].reached = Some(origin),
            Wire::Heard { client, ref response } => self.clients[client].heard = Some(response.clone()),
            Wire::Left { client, how: Departure::Disconnected } => self.clients[client].hung_up = true,
            Wire::Left { client, how } => self.clients[client].revoked = Some(how),
            Wire::Changed { link, how: Change::Healed } => {
                self.impaired.end(link, now);
                self.partitioned.end(link, now);
            }
            Wire::Changed { how: Change::Reset, .. } => self.impaired.latest = Some(now),
            Wire::Changed { link, how } => {
                self.impaired.links.insert(link);
                self.partitioned.links.extend((how == Change::Partitioned).then_some(link));
            }
        }
    }

    pub(super) fn note_end(&mut self, request: RequestNo, at: Duration) {
        if let Some(client) = self.client_of(request) {
            self.clients[client].since = at;
        }
    }

    pub(crate) fn client_of(&self, request: RequestNo) -> Option<ClientNo> {
        self.client_of.get(&request).copied()
    }

    /// Whether no link is slow, held or partitioned now.
    pub(crate) fn is_sound(&self) -> bool {
        self.impaired.links.is_empty()
    }

    /// Whether any link has been impaired or reset in the life of the client's connection.
    pub(crate) fn has_disturbed(&self, client: &ClientFacts) -> bool {
        self.impaired.since(client.opened)
    }

    /// Whether a partition may have taken some of its bytes. Turmoil does not send them again.
    pub(crate) fn may_have_lost(&self, client: &ClientFacts) -> bool {
        self.partitioned.since(client.opened)
    }
}

impl Spell {
    fn end(&mut self, link: Link, now: Moment) {
        if self.links.remove(&link) {
            self.latest = Some(now);
        }
    }

    fn since(&self, moment: Moment) -> bool {
        !self.links.is_empty() || self.latest > Some(moment)
    }
}

impl ClientFacts {
    /// Whether it is still on its way to the proxy, or held there.
    pub(crate) fn is_undecided(&self, requests: &[RequestFacts]) -> bool {
        self.request.map_or(self.heard.is_none(), |request| requests[request].end.is_none())
    }

    pub(crate) fn verdict<'a>(&self, requests: &'a [RequestFacts]) -> Option<&'a Got> {
        if let Some(End::Got(got)) = &requests[self.request?].end { Some(got) } else { None }
    }
}

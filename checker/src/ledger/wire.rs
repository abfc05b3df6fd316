//! What the ledger knows about clients, and about the links that they depend on.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use super::Moment;
use crate::history::{
    ClientEvent, ClientFlaw, ClientNo, Departure, HostRequest, Link, LinkChange, RequestNo, Response, SessionNo,
};
use crate::read::Host;

#[derive(Default)]
pub(crate) struct WireFacts {
    pub(crate) clients: Vec<ClientFacts>,
    /// All that each name has ever resolved to.
    pub(crate) resolved: BTreeSet<(Host, IpAddr)>,
    pub(crate) closed_proxies: BTreeSet<SessionNo>,
    impaired: LinkState,
    partitioned: LinkState,
}

/// Links that are in some state now, and when one last was.
#[derive(Default)]
struct LinkState {
    links: BTreeSet<Link>,
    latest: Option<Moment>,
}

pub(crate) struct ClientFacts {
    pub(crate) name: Arc<str>,
    pub(crate) session: SessionNo,
    pub(crate) target: Arc<HostRequest>,
    /// When its connection was opened, maybe by another.
    opened: Moment,
    /// The last rest before it set out.
    pub(crate) rested_before: Moment,
    /// The time from which the proxy's limits can have counted: that of its verdict, or else of its connection's last.
    pub(crate) since: Duration,
    pub(crate) request: Option<RequestNo>,
    /// That request has had its verdict, or has been dropped.
    pub(super) has_ended: bool,
    pub(crate) verdict: Option<Response>,
    /// What the lookup before its verdict found.
    pub(crate) checked: Vec<IpAddr>,
    /// Its name had no address when the proxy came to connect.
    pub(crate) is_unresolved: bool,
    pub(crate) heard_at: Option<Moment>,
    pub(crate) flaw: Option<ClientFlaw>,
    /// A later client has taken over its connection.
    pub(crate) is_reused: bool,
    pub(crate) hung_up: bool,
    /// How it lost its credentials.
    pub(crate) revoked: Option<Departure>,
}

impl WireFacts {
    pub(super) fn send(
        &mut self,
        name: &Arc<str>,
        session: SessionNo,
        target: &Arc<HostRequest>,
        reuses: Option<ClientNo>,
        now: (Duration, Moment),
        rested_before: Moment,
    ) {
        let (since, opened) = reuses.map_or(now, |earlier| (self.clients[earlier].since, self.clients[earlier].opened));
        reuses.into_iter().for_each(|earlier| self.clients[earlier].is_reused = true);
        self.clients.push(ClientFacts {
            name: name.clone(),
            session,
            target: target.clone(),
            opened,
            rested_before,
            since,
            request: None,
            has_ended: false,
            verdict: None,
            checked: Vec::new(),
            is_unresolved: false,
            heard_at: None,
            flaw: None,
            is_reused: false,
            hung_up: false,
            revoked: None,
        });
    }

    pub(super) fn record(&mut self, client: ClientNo, event: &ClientEvent, now: Moment) {
        let facts = &mut self.clients[client];
        match event {
            ClientEvent::Resolved { addresses } => {
                self.resolved.extend(addresses.iter().map(|address| (facts.target.host.clone(), *address)));
                if facts.has_ended {
                    facts.is_unresolved = addresses.is_empty();
                } else {
                    facts.checked.clone_from(addresses);
                }
            }
            ClientEvent::Heard { .. } => facts.heard_at = Some(now),
            ClientEvent::Misbehaves { flaw } => facts.flaw = Some(*flaw),
            ClientEvent::Left { how: Departure::Disconnected } => facts.hung_up = true,
            ClientEvent::Left { how } => facts.revoked = Some(*how),
            ClientEvent::Dialed { .. }
            | ClientEvent::Received { .. }
            | ClientEvent::Message { .. }
            | ClientEvent::ProxyReported { .. }
            | ClientEvent::OriginFails { .. } => {}
        }
    }

    pub(super) fn change(&mut self, link: Link, how: LinkChange, now: Moment) {
        match how {
            LinkChange::Healed => {
                self.impaired.end(link, now);
                self.partitioned.end(link, now);
            }
            LinkChange::Reset => self.impaired.latest = Some(now),
            LinkChange::Slowed(_) | LinkChange::Held | LinkChange::Partitioned => {
                self.impaired.links.insert(link);
                self.partitioned.links.extend((how == LinkChange::Partitioned).then_some(link));
            }
        }
    }

    pub(super) fn note_verdict(&mut self, client: ClientNo, response: &Response, at: Duration) {
        (self.clients[client].since, self.clients[client].verdict) = (at, Some(response.clone()));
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

impl LinkState {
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
    pub(crate) fn was_allowed(&self) -> bool {
        self.verdict.as_ref().is_some_and(|verdict| verdict.allowed)
    }
}

//! A network of three turmoil hosts: one for the clients, one for the origins, and one for the sessions, with their
//! proxies, executor and disk.
//!
//! Turmoil carries the TCP. A segment waits on its link until a move of the network delivers it, so a tick by itself
//! changes nothing, no tick is spent on waiting, and a schedule can name every choice.

mod client;
mod exchange;
mod hosts;
mod links;
mod message;
mod origin;
mod ports;
mod traffic;

use std::sync::Arc;
use std::time::Duration;

use permitsim_checker::history::{
    ClientEvent, ClientNo, Departure, Event, HostRequest, Link, LinkChange, SessionNo, WorldEvent,
};

pub(crate) use exchange::Login;
pub(crate) use hosts::{Hosts, Side};
pub(crate) use ports::Interface;

use super::executor::Executor;
use super::{Machine, World};
use traffic::{Client, SharedTraffic};

type Peers = Executor<futures_lite::future::BoxedLocal<()>>;

/// All of the network but turmoil itself, which is out of reach while a host runs.
pub(crate) struct Network {
    world: World,
    traffic: SharedTraffic,
    links: links::Links,
    clients: Peers,
    origins: Peers,
    accepted: origin::Accepted,
    /// By client.
    connections: Vec<client::ConnectionHandle>,
}

impl Network {
    pub(crate) fn new(world: &World) -> Self {
        let (traffic, accepted, mut origins) = (SharedTraffic::default(), origin::Accepted::default(), Peers::new());
        origins.spawn(Box::pin(origin::listen(accepted.clone())));
        let (world, links) = (world.clone(), links::Links::default());
        Self { world, traffic, links, clients: Peers::new(), origins, accepted, connections: Vec::new() }
    }

    /// The ports that connect a session to this network.
    pub(crate) fn interface(&self, machine: Machine) -> Interface {
        Interface { machine, traffic: self.traffic.clone() }
    }

    /// Starts a client. It acts in the network's next move.
    pub(crate) fn send(&mut self, sent: Sending) {
        let Sending { name, session, target, login, peers, reuses } = sent;
        let (client, target) = (ClientNo::next_in(&self.connections), Arc::new(target));
        self.world.observe(Event::Sent { client, name: name.clone(), session, target: target.clone(), reuses });
        peers
            .client_flaw
            .into_iter()
            .for_each(|flaw| self.world.observe(Event::Client(client, ClientEvent::Misbehaves { flaw })));
        let connection = match reuses {
            Some(earlier) => self.connections[earlier].clone(),
            None => {
                let (connection, task) = client::open(self.world.clone(), self.traffic.clone(), session);
                self.clients.spawn(Box::pin(task));
                connection
            }
        };
        let client = Client { number: client, name, target, peers };
        self.traffic.lock().clients.push(client.clone());
        connection.order(exchange::ClientOrder { world: self.world.clone(), client, login });
        self.connections.push(connection);
    }

    /// Whether the client's connection is open at its end, and no later client has taken it over.
    pub(crate) fn is_connected(&self, client: ClientNo) -> bool {
        self.connections[client].is_open_for(client)
    }

    pub(crate) fn disconnect(&self, client: ClientNo) {
        self.connections[client].hang_up.close();
    }

    pub(crate) fn reset(&self, client: ClientNo) {
        self.connections[client].hang_up.reset();
    }

    pub(crate) fn change(&mut self, link: Link, how: LinkChange) {
        self.world.observe(Event::World(WorldEvent::Link { link, how }));
        self.links.change(link, how);
        if how != LinkChange::Reset {
            return;
        }
        let clients = (0..self.connections.len() as u32).map(ClientNo).filter(|_| link == Link::Clients);
        for client in clients.filter(|client| self.is_connected(*client)) {
            self.reset(client);
            self.world.observe(Event::Client(client, ClientEvent::Left { how: Departure::Disconnected }));
        }
        let traffic = self.traffic.lock();
        let crossing = traffic.dials.iter().filter(|dial| [Link::Origins, dial.link()].contains(&link));
        crossing.for_each(|dial| dial.hang_up.reset());
    }

    pub(crate) fn impaired_links(&self) -> Vec<Link> {
        self.links.impaired()
    }

    /// Whether a segment is due, or a client or an origin has something to do.
    pub(crate) fn can_move(&self) -> bool {
        let now = self.world.lock().clock.now();
        self.clients.first_ready().or(self.origins.first_ready()).is_some()
            || self.next_arrival().is_some_and(|due| due <= now)
    }

    pub(crate) fn next_arrival(&self) -> Option<Duration> {
        self.links.next_due()
    }

    /// The first half of a move: what is due reaches its host in the coming tick.
    pub(crate) fn deliver(&mut self, hosts: &Hosts) {
        self.links.deliver(hosts, self.world.lock().clock.now());
    }

    /// The second half: the peers on that host do what they can. Call it on the host.
    pub(crate) fn run_peers(&mut self, side: Side) {
        let peers = if side == Side::Clients { &mut self.clients } else { &mut self.origins };
        while let Some(task) = peers.first_ready() {
            let _ = peers.poll(task);
            for stream in self.accepted.take() {
                peers.spawn(Box::pin(origin::serve(self.world.clone(), self.traffic.clone(), stream)));
            }
        }
    }

    /// Follows every tick: notes what was sent in it, and makes or ends the partitions that were asked for.
    pub(crate) fn catch_up(&mut self, hosts: &Hosts) {
        self.links.catch_up(hosts, &self.traffic.lock(), self.world.lock().clock.now());
    }
}

/// What a client is to ask for.
pub(crate) struct Sending {
    pub(crate) session: SessionNo,
    pub(crate) name: Arc<str>,
    pub(crate) target: HostRequest,
    pub(crate) login: Login,
    pub(crate) peers: crate::scenario::Peers,
    pub(crate) reuses: Option<ClientNo>,
}

//! A run on turmoil: steps and tasks move on the sessions' host, and each network request comes from a client.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::task::Poll;

use permitsim_engine::Session;
use permitsim_engine::network::{Host, NetworkRequest, Protocol};
use permitsim_engine::ports::Ports;
use permitsim_engine::proxy::{Credentials, Proxy, ProxyConfig};

use super::Run;
use super::tasks::Done;
use crate::scenario::{Link, Name, Request, Step};
use crate::simulator::history::{Change, ClientNo, Departure, HostWish, Observation, RequestNo, SessionNo, Wire};
use crate::simulator::ledger::ClientFacts;
use crate::simulator::world::net::{Hosts, Network, Sending, Side};
use crate::simulator::world::{Machine, TaskNo, World};

pub(super) struct Turmoil {
    /// Away while one of them runs.
    hosts: Option<Hosts>,
    pub(super) network: Network,
    pub(super) proxies: BTreeMap<SessionNo, Proxy>,
    /// By client, until they are withdrawn or dropped.
    credentials: Vec<Option<Credentials>>,
    client_named: BTreeMap<Name, ClientNo>,
}

impl Turmoil {
    pub(super) fn new(world: &World) -> Self {
        let (proxies, credentials, client_named) = Default::default();
        Self { hosts: Some(Hosts::new()), network: Network::new(world), proxies, credentials, client_named }
    }

    pub(super) fn plug_in(&self, machine: &Machine, ports: &mut Ports) {
        let interface = Arc::new(self.network.interface(machine.clone()));
        (ports.net, ports.spawn, ports.events) = (interface.clone(), interface.clone(), interface);
    }

    pub(super) fn start_proxy(&mut self, session: SessionNo, handle: &Session) {
        let started = futures_lite::future::block_on(Proxy::start(handle, ProxyConfig::default()));
        self.proxies.insert(session, started.expect("each session has a port of its own"));
    }
}

impl Run<'_> {
    fn turmoil(&mut self) -> &mut Turmoil {
        self.turmoil.as_mut().expect("only a run on turmoil has clients and links")
    }

    /// Does something that may touch a socket: on turmoil, in a tick of the sessions' host.
    pub(super) fn on_host(&mut self, job: impl FnOnce(&mut Self)) {
        match self.turmoil.as_mut().and_then(|turmoil| turmoil.hosts.take()) {
            Some(hosts) => self.tick(hosts, &[Side::Sessions], job),
            None => job(self),
        }
    }

    pub(super) fn network_can_move(&self) -> bool {
        self.turmoil.as_ref().is_some_and(|turmoil| turmoil.network.can_move())
    }

    /// Delivers what is due, and lets the clients and origins act. `then` follows on the sessions' host.
    pub(super) fn move_network(&mut self, then: impl FnOnce(&mut Self)) {
        let turmoil = self.turmoil();
        let hosts = turmoil.hosts.take().expect("the network moves between ticks");
        turmoil.network.deliver(&hosts);
        self.tick(hosts, &Side::ALL, |run| {
            run.read_log();
            then(run);
        });
    }

    #[inline(never)]
    fn tick(&mut self, mut hosts: Hosts, sides: &[Side], job: impl FnOnce(&mut Self)) {
        let mut job = Some(job);
        hosts.tick(sides, |side| match side {
            Side::Sessions => job.take().expect("a host has one turn in a tick")(self),
            peers => self.turmoil().network.run_peers(peers),
        });
        let turmoil = self.turmoil();
        turmoil.network.catch_up(&hosts);
        turmoil.hosts = Some(hosts);
    }

    /// Polls the task of a client's connection, and names the requests that arrive on it.
    pub(super) fn poll_connection(&mut self, task: TaskNo) -> Poll<Done> {
        let network = &self.turmoil.as_ref().expect("only a run on turmoil has connections").network;
        let next = RequestNo::next_in(&self.request_tasks);
        // A request that has arrived is in the log, and needs its name even if the task then panics.
        let poll = || panic::catch_unwind(AssertUnwindSafe(|| self.executor.poll(task)));
        let (polled, arrivals) = network.count_arrivals(next, poll);
        for client in arrivals {
            self.name_request(&Name::made(self.ledger.names.clients[client].clone()));
            self.request_tasks.push(task);
        }
        polled.unwrap_or_else(|payload| panic::resume_unwind(payload))
    }

    fn client_named(&self, name: &Name) -> Option<ClientNo> {
        self.turmoil.as_ref()?.client_named.get(name).copied()
    }

    pub(crate) fn client_facts(&self, name: &Name) -> Option<&ClientFacts> {
        self.client_named(name).map(|client| &self.ledger.wire.clients[client])
    }

    /// The plain HTTP requests of a session that have had their response, and whose connection is still open.
    pub(crate) fn kept_alive(&self, session: SessionNo) -> impl Iterator<Item = ClientNo> + Clone {
        let clients = (0..self.ledger.wire.clients.len() as u32).map(ClientNo);
        clients.filter(move |client| self.is_kept_alive(*client, session))
    }

    fn is_kept_alive(&self, client: ClientNo, session: SessionNo) -> bool {
        let facts = &self.ledger.wire.clients[client];
        facts.session == session
            && facts.wish.protocol == Protocol::Http
            && facts.heard.is_some()
            && self.turmoil.as_ref().is_some_and(|turmoil| turmoil.network.is_connected(client))
    }

    /// For a step whose fate a client decides, what keeps it from being taken, if anything.
    pub(super) fn obstacle_of_client(&self, step: &Step) -> Option<Option<&'static str>> {
        let turmoil = self.turmoil.as_ref()?;
        let unless = |fine: bool, obstacle| Some((!fine).then_some(obstacle));
        match step {
            Step::Disconnect(name) => {
                unless(turmoil.network.is_connected(self.client_named(name)?), "its connection is closed")
            }
            Step::Reset(name) => {
                let is_connected = self.client_named(name).is_some_and(|client| turmoil.network.is_connected(client));
                unless(is_connected, "it has no open connection")
            }
            Step::Drop(name) | Step::Withdraw(name) => {
                let client = self.client_named(name)?;
                let is_pending = self.ledger.wire.clients[client].is_undecided(&self.ledger.requests);
                unless(is_pending && turmoil.credentials[client].is_some(), "the request has ended")
            }
            Step::Request(request) => {
                let (earlier, session) = (self.client_named(request.reuses.as_ref()?), self.session_of(step)?);
                let is_there = earlier.is_some_and(|earlier| self.is_kept_alive(earlier, session));
                (!is_there).then_some(Some("what it reuses has left no idle HTTP connection to its session"))
            }
            _ => None,
        }
    }

    /// Takes a step that acts on a client or a link. Says whether it was one.
    pub(super) fn take_on_network(&mut self, step: &Step) -> bool {
        let client = step.request().and_then(|name| self.client_named(name));
        let Turmoil { network, credentials, .. } = self.turmoil();
        let how = match (step, client) {
            (Step::Disconnect(_), Some(client)) => {
                network.disconnect(client);
                Departure::Disconnected
            }
            (Step::Reset(_), Some(client)) => {
                network.reset(client);
                Departure::Disconnected
            }
            (Step::Drop(_), Some(client)) => {
                credentials[client] = None;
                Departure::Dropped
            }
            (Step::Withdraw(_), Some(client)) => {
                credentials[client].take().into_iter().for_each(Credentials::withdraw);
                Departure::Withdrawn
            }
            _ => return link_change(step).map(|(link, how)| network.change(link, how)).is_some(),
        };
        client.into_iter().for_each(|client| self.observe(Observation::Wire(Wire::Left { client, how })));
        true
    }

    /// Each client stands for a process, with credentials of its own.
    pub(super) fn send(&mut self, step: &Request, session: SessionNo, mut wish: HostWish, stamps: NetworkRequest) {
        if let Ok(address) = wish.host.as_str().parse::<IpAddr>() {
            wish.host = Host::new(&address.to_canonical().to_string());
        }
        let reuses = step.reuses.as_ref().and_then(|name| self.client_named(name));
        self.ledger.names.clients.push(step.id.value.clone());
        let turmoil = self.turmoil();
        let credentials = turmoil.proxies[&session].credentials(stamps.call, stamps.environment);
        let client = turmoil.network.send(Sending { session, wish, credentials: &credentials, reuses });
        turmoil.credentials.push(Some(credentials));
        turmoil.client_named.insert(step.id.clone(), client);
    }

    pub(super) fn heal_links(&mut self) {
        let impaired = self.turmoil.iter().flat_map(|turmoil| turmoil.network.impaired_links());
        for link in impaired.collect::<Vec<_>>() {
            self.on_host(|run| run.turmoil().network.change(link, Change::Healed));
        }
    }
}

fn link_change(step: &Step) -> Option<(Link, Change)> {
    Some(match step {
        Step::Latency(latency) => (latency.link, Change::Slowed(latency.of.0)),
        Step::HoldLink(link) => (*link, Change::Held),
        Step::Partition(link) => (*link, Change::Partitioned),
        Step::Heal(link) => (*link, Change::Healed),
        Step::ResetLink(link) => (*link, Change::Reset),
        _ => return None,
    })
}

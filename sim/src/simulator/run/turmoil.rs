//! What a run on turmoil has besides: the sessions' proxies, and a client for each network request.

use std::collections::BTreeMap;
use std::sync::Arc;

use permitsim_checker::history::{
    ClientEvent, ClientFlaw, ClientNo, Departure, Event, HostRequest, Link, LinkChange, SessionNo,
};
use permitsim_checker::read::{Host, Protocol};
use permitsim_engine::Session;
use permitsim_engine::network::NetworkRequest;
use permitsim_engine::ports::Ports;
use permitsim_engine::proxy::{Credentials, Proxy, ProxyConfig};

use crate::scenario::{Request, Script, Step};
use crate::simulator::state::RunState;
use crate::simulator::world::net::{Hosts, Login, Network, Sending};
use crate::simulator::world::{Machine, World};

pub(super) struct Turmoil {
    world: World,
    /// Away while one of them runs.
    pub(super) hosts: Option<Hosts>,
    pub(super) network: Network,
    pub(super) proxies: BTreeMap<SessionNo, Proxy>,
    /// By client, until they are withdrawn or dropped.
    credentials: Vec<Option<Credentials>>,
    config: ProxyConfig,
}

impl Turmoil {
    pub(super) fn new(world: &World, script: &Script) -> Self {
        let (proxies, credentials, mut config): (_, _, ProxyConfig) = Default::default();
        config.connections = script.proxy_connections.map_or(config.connections, u16::from);
        let (hosts, network) = (Some(Hosts::new()), Network::new(world));
        Self { world: world.clone(), hosts, network, proxies, credentials, config }
    }

    pub(super) fn plug_in(&self, machine: &Machine, ports: &mut Ports) {
        let interface = Arc::new(self.network.interface(machine.clone()));
        (ports.net, ports.spawn, ports.events) = (interface.clone(), interface.clone(), interface);
    }

    pub(super) fn start_proxy(&mut self, session: SessionNo, handle: &Session) {
        let started = futures_lite::future::block_on(Proxy::start(handle, self.config));
        self.proxies.insert(session, started.expect("each session has a port of its own"));
    }

    pub(super) fn is_kept_alive(&self, number: ClientNo, session: SessionNo, state: &RunState) -> bool {
        let client = &state.clients[number];
        client.session == session
            && client.target.protocol == Protocol::Http
            && client.heard.is_some()
            && self.network.is_connected(number)
    }

    /// For a step whose fate a client decides, what keeps it from being taken, if anything.
    pub(super) fn obstacle(
        &self,
        step: &Step,
        session: Option<SessionNo>,
        state: &RunState,
    ) -> Option<Option<&'static str>> {
        let unless = |fine: bool, obstacle| Some((!fine).then_some(obstacle));
        match step {
            Step::Request(_) | Step::CloseProxy(_) if state.sessions[session?].has_closed_its_proxy => {
                Some(Some("its session's proxy is closed"))
            }
            Step::Disconnect(name) => {
                unless(self.network.is_connected(state.client_named(name)?), "its connection is closed")
            }
            Step::Reset(name) => {
                let is_connected = state.client_named(name).is_some_and(|client| self.network.is_connected(client));
                unless(is_connected, "it has no open connection")
            }
            Step::Drop(name) | Step::Withdraw(name) => {
                let client = state.client_named(name)?;
                let is_pending = state.is_undecided(&state.clients[client]);
                unless(is_pending && self.credentials[client].is_some(), "the request has ended")
            }
            Step::Request(request) => {
                let (earlier, session) = (state.client_named(request.reuses.as_ref()?), session?);
                let is_there = earlier.is_some_and(|earlier| self.is_kept_alive(earlier, session, state));
                (!is_there).then_some(Some("what it reuses has left no idle HTTP connection to its session"))
            }
            _ => None,
        }
    }

    /// Takes a step that acts on a client or a link. Says whether it was one.
    pub(super) fn take(&mut self, step: &Step, state: &RunState) -> bool {
        let Some(client) = step.request().and_then(|name| state.client_named(name)) else {
            return link_change(step).map(|(link, how)| self.network.change(link, how)).is_some();
        };
        let how = match step {
            Step::Disconnect(_) => {
                self.network.disconnect(client);
                Departure::Disconnected
            }
            Step::Reset(_) => {
                self.network.reset(client);
                Departure::Disconnected
            }
            Step::Drop(_) => {
                self.credentials[client] = None;
                Departure::Dropped
            }
            Step::Withdraw(_) => {
                self.credentials[client].take().into_iter().for_each(Credentials::withdraw);
                Departure::Withdrawn
            }
            _ => return false,
        };
        self.world.observe(Event::Client(client, ClientEvent::Left { how }));
        true
    }

    /// Each client stands for a process, with credentials of its own. Those carry the call and the environment.
    pub(super) fn send(
        &mut self,
        step: &Request,
        session: SessionNo,
        (mut target, stamps): (HostRequest, NetworkRequest),
        state: &RunState,
    ) {
        if let Ok(address) = target.host.as_str().parse::<std::net::IpAddr>() {
            target.host = Host::new(&address.to_canonical().to_string());
        }
        let (name, reuses) = (step.id.value.clone(), step.reuses.as_ref().and_then(|name| state.client_named(name)));
        let credentials = self.proxies[&session].credentials(stamps.call, stamps.environment);
        let other = self.credentials.iter().rev().flatten().next();
        let login = Login::new(&credentials, other, step.peers.client_flaw);
        self.network.send(Sending { name, session, target, login, peers: step.peers.clone(), reuses });
        self.credentials
            .push(Some(credentials).filter(|_| step.peers.client_flaw != Some(ClientFlaw::ExpiredCredentials)));
    }
}

fn link_change(step: &Step) -> Option<(Link, LinkChange)> {
    Some(match step {
        Step::Latency(latency) => (latency.link, LinkChange::Slowed(latency.of.0)),
        Step::HoldLink(link) => (*link, LinkChange::Held),
        Step::Partition(link) => (*link, LinkChange::Partitioned),
        Step::Heal(link) => (*link, LinkChange::Healed),
        Step::ResetLink(link) => (*link, LinkChange::Reset),
        _ => return None,
    })
}

//! A session's ports on turmoil: its proxy's sockets and tasks, and what its proxy says of each request.

use std::future::poll_fn;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use permitsim_checker::history::{
    Actor, ClientEvent, Departure, Event, OriginFlaw, ProxyReport, RequestEvent, RequestKind, SessionNo,
};
use permitsim_engine::network::Host;
use permitsim_engine::ports::{BoxFuture, EventSink, IoFuture, Listener, Net, Spawn, Stream};
use permitsim_engine::{Ending, Event as EngineEvent};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use turmoil::net::{TcpListener, TcpStream};

use super::hosts::{FIRST_PORT, Side};
use super::origin;
use super::traffic::{Client, Dial, HangUp, SharedTraffic, number_of};
use crate::simulator::events;
use crate::simulator::world::Machine;

pub(crate) struct Interface {
    pub(super) machine: Machine,
    pub(super) traffic: SharedTraffic,
}

/// Where clients find a session's proxy.
pub(super) fn proxy_port(session: SessionNo) -> u16 {
    u16::try_from(1 + session.0).ok().filter(|port| *port < FIRST_PORT).expect("a scenario has fewer steps than that")
}

impl Interface {
    fn observe_of_client(&self, event: ClientEvent) {
        let client = self.traffic.lock().served().client.number;
        self.machine.world.observe(Event::Client(client, event));
    }

    /// What keeps the proxy from connecting for the client that it is serving.
    fn obstacle(&self) -> Option<OriginFlaw> {
        let mut traffic = self.traffic.lock();
        let Client { number, peers, .. } = traffic.served().client.clone();
        let flaw = peers.origin_flaw.filter(|flaw| flaw.prevents_a_connection())?;
        (traffic.thwarted.insert(number) || !peers.first_address_only).then_some(flaw)
    }

    /// From here on, the connection's task acts for the request. What it is about comes from the client.
    fn arrive(&self) {
        let (mut traffic, mut state) = (self.traffic.lock(), self.machine.world.lock());
        let (connection, request) = (traffic.served(), state.number_request());
        (connection.request, state.actor) = (Some(request), Actor::Request(request));
        let Client { number, name, target, .. } = connection.client.clone();
        let (session, kind) = (self.machine.session, RequestKind::Host(target));
        state.observe(Event::Requested { request, name, session, kind, client: Some(number) });
    }
}

impl Net for Interface {
    fn lookup<'a>(&'a self, name: &'a Host) -> IoFuture<'a, Vec<IpAddr>> {
        Box::pin(async move {
            let found = self.machine.lookup(name).await;
            self.observe_of_client(ClientEvent::Resolved { addresses: found.as_ref().cloned().unwrap_or_default() });
            found
        })
    }

    /// The clients have a host of their own, so that their link can fail. It stands for loopback.
    fn listen(&self, address: SocketAddr) -> IoFuture<'_, Box<dyn Listener>> {
        assert!(address.ip().is_loopback(), "the proxy listens on {address}, which is not loopback");
        Box::pin(async move {
            let port = proxy_port(self.machine.session);
            let socket = TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await?;
            Ok(Box::new(ProxyListener { socket, address: (address.ip(), port).into(), traffic: self.traffic.clone() })
                as _)
        })
    }

    fn connect(&self, origin: SocketAddr) -> IoFuture<'_, Box<dyn Stream>> {
        Box::pin(async move {
            if let Some(flaw) = self.obstacle() {
                self.observe_of_client(ClientEvent::OriginFails { origin, flaw });
                return match flaw {
                    OriginFlaw::Refused => Err(io::ErrorKind::ConnectionRefused.into()),
                    OriginFlaw::Unreachable => Err(io::ErrorKind::NetworkUnreachable.into()),
                    _ => std::future::pending().await,
                };
            }
            let hang_up = Arc::<HangUp>::default();
            {
                let mut traffic = self.traffic.lock();
                assert!(traffic.dials.len() <= usize::from(u16::MAX - FIRST_PORT), "the run has used up its ports");
                traffic.dials.push(Dial { origin, hang_up: hang_up.clone() });
            }
            self.observe_of_client(ClientEvent::Dialed { origin });
            let stream = TcpStream::connect((Side::Origins.address(), origin::PORT)).await?;
            Ok(Box::new(Socket { stream, hang_up }) as _)
        })
    }
}

impl Spawn for Interface {
    fn spawn(&self, name: &'static str, mut task: BoxFuture<'static, ()>) {
        let Machine { world, session, .. } = &self.machine;
        match name {
            "listener" => world.lock().spawned.push((Actor::Listener(*session), *session, task)),
            "connection" => {
                let (number, traffic, acting) = (self.traffic.lock().accepted, self.traffic.clone(), world.clone());
                let actor = Actor::Connection(traffic.lock().connections[number].client.number);
                let serve = poll_fn(move |context| {
                    let request = {
                        let mut traffic = traffic.lock();
                        traffic.serving = number;
                        traffic.served().request
                    };
                    acting.lock().actor = request.map_or(actor, Actor::Request);
                    task.as_mut().poll(context)
                });
                world.lock().spawned.push((actor, *session, Box::pin(serve)));
            }
            _ => self.machine.spawn(name, task),
        }
    }
}

impl EventSink for Interface {
    fn emit(&self, event: EngineEvent) {
        let report = |report| self.observe_of_client(ClientEvent::ProxyReported { report });
        match event {
            EngineEvent::Arrived { target, .. } => {
                self.arrive();
                report(events::arrived(&target));
            }
            EngineEvent::TurnedAway(_) => report(ProxyReport::TurnedAway),
            EngineEvent::Unreachable { .. } => report(ProxyReport::Unreachable),
            EngineEvent::Left { ending, .. } => self.machine.world.observe_of_request(match ending {
                Ending::Decided(verdict) => RequestEvent::Verdict(events::host_verdict(verdict)),
                Ending::Disconnected => RequestEvent::Drop { how: Departure::Disconnected },
                Ending::Withdrawn => RequestEvent::Drop { how: Departure::Withdrawn },
                _ => RequestEvent::Drop { how: Departure::Dropped },
            }),
            other => self.machine.emit(other),
        }
    }
}

struct ProxyListener {
    socket: TcpListener,
    address: SocketAddr,
    traffic: SharedTraffic,
}

impl Listener for ProxyListener {
    fn address(&self) -> SocketAddr {
        self.address
    }

    fn accept(&mut self) -> IoFuture<'_, Box<dyn Stream>> {
        Box::pin(async {
            let (stream, peer) = self.socket.accept().await?;
            let mut traffic = self.traffic.lock();
            traffic.accepted = number_of(peer);
            Ok(Box::new(Socket { stream, hang_up: traffic.connections[number_of(peer)].hang_up.clone() }) as _)
        })
    }
}

/// Turmoil has no call that resets a connection. So the peer closes it, and the close is read here as a reset.
struct Socket {
    stream: TcpStream,
    hang_up: Arc<HangUp>,
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        let is_reset = room > 0 && buffer.remaining() == room && self.hang_up.is_reset();
        Poll::Ready(if is_reset { Err(io::ErrorKind::ConnectionReset.into()) } else { Ok(()) })
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

//! A session's ports on turmoil: its proxy's sockets and tasks, and what its proxy says of each request.

use std::future::poll_fn;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use permitsim_engine::network::Host;
use permitsim_engine::ports::{BoxFuture, EventSink, IoFuture, Listener, Net, Spawn, Stream};
use permitsim_engine::{Ending as Outcome, Event};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use turmoil::net::{TcpListener, TcpStream};

use super::hosts::{FIRST_PORT, Side};
use super::origin;
use super::traffic::{Dial, Ending, SharedTraffic, number_of};
use crate::simulator::history::{Actor, Departure, HostWish, Observation, RequestNo, SessionNo, Wire, Wish};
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
    fn see(&self, what: Wire) {
        self.machine.world.observe(Observation::Wire(what));
    }

    /// From here on, the connection's task acts for the request. What it is about comes from the client.
    fn arrive(&self) {
        let mut traffic = self.traffic.lock();
        let request = RequestNo(traffic.next_request + traffic.arrivals.len() as u32);
        let connection = traffic.served();
        connection.request = Some(request);
        let (client, wish) = (connection.client, Wish::Host(HostWish::clone(&connection.wish)));
        traffic.arrivals.push(client);
        let mut state = self.machine.world.lock();
        state.actor = Actor::Request(request);
        state.observe(Observation::Wire(Wire::Arrived { client, request }));
        state.observe(Observation::Requested { request, session: self.machine.session, wish });
    }
}

impl Net for Interface {
    fn lookup<'a>(&'a self, name: &'a Host) -> IoFuture<'a, Vec<IpAddr>> {
        Box::pin(async move {
            let found = self.machine.lookup(name).await;
            let client = self.traffic.lock().served().client;
            self.see(Wire::Resolved { client, addresses: found.as_ref().cloned().unwrap_or_default() });
            found
        })
    }

    /// The clients have a host of their own, so that their link can fail. It stands for loopback.
    fn listen(&self, address: SocketAddr) -> IoFuture<'_, Box<dyn Listener>> {
        assert!(address.ip().is_loopback(), "the proxy listens on {address}, which is not loopback");
        Box::pin(async move {
            let port = proxy_port(self.machine.session);
            let socket = TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await?;
            Ok(Box::new(Door { socket, address: (address.ip(), port).into(), traffic: self.traffic.clone() }) as _)
        })
    }

    fn connect(&self, origin: SocketAddr) -> IoFuture<'_, Box<dyn Stream>> {
        Box::pin(async move {
            let ending = Arc::<Ending>::default();
            let client = {
                let mut traffic = self.traffic.lock();
                assert!(traffic.dials.len() <= usize::from(u16::MAX - FIRST_PORT), "the run has used up its ports");
                traffic.dials.push(Dial { origin, ending: ending.clone() });
                traffic.served().client
            };
            self.see(Wire::Dialed { client, origin });
            let stream = TcpStream::connect((Side::Origins.address(), origin::PORT)).await?;
            Ok(Box::new(Socket { stream, ending }) as _)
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
                let actor = Actor::Connection(traffic.lock().connections[number].client);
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
    fn emit(&self, event: Event) {
        match event {
            Event::Arrived { .. } => self.arrive(),
            Event::Left { ending, .. } => self.machine.of_request(|request| match ending {
                Outcome::Decided(verdict) => Observation::Delivered { request, got: verdict.into() },
                Outcome::Disconnected => Observation::Abandoned { request, how: Departure::Disconnected },
                Outcome::Withdrawn => Observation::Abandoned { request, how: Departure::Withdrawn },
                _ => Observation::Abandoned { request, how: Departure::Dropped },
            }),
            other => self.machine.emit(other),
        }
    }
}

struct Door {
    socket: TcpListener,
    address: SocketAddr,
    traffic: SharedTraffic,
}

impl Listener for Door {
    fn address(&self) -> SocketAddr {
        self.address
    }

    fn accept(&mut self) -> IoFuture<'_, Box<dyn Stream>> {
        Box::pin(async {
            let (stream, peer) = self.socket.accept().await?;
            let mut traffic = self.traffic.lock();
            traffic.accepted = number_of(peer);
            Ok(Box::new(Socket { stream, ending: traffic.connections[number_of(peer)].ending.clone() }) as _)
        })
    }
}

/// Turmoil has no call that resets a connection. So the peer closes it, and the close is read here as a reset.
struct Socket {
    stream: TcpStream,
    ending: Arc<Ending>,
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        let is_reset = room > 0 && buffer.remaining() == room && self.ending.is_reset();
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

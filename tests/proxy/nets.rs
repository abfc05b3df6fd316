//! The two networks that the tests run on.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};

use permitsim_engine::network::Host;
use permitsim_engine::ports::real::System;
use permitsim_engine::ports::{IoFuture, Listener, Net, Stream};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// The real network, on which nothing can be reached but the test's own listeners.
pub(crate) struct Loopback {
    pub(crate) system: Arc<System>,
    pub(crate) own: Mutex<Vec<SocketAddr>>,
}

impl Net for Loopback {
    fn lookup<'a>(&'a self, _: &'a Host) -> IoFuture<'a, Vec<IpAddr>> {
        Box::pin(async { Err(io::Error::other("live tests look nothing up")) })
    }

    fn listen(&self, address: SocketAddr) -> IoFuture<'_, Box<dyn Listener>> {
        assert!(address.ip().is_loopback(), "{address}");
        Box::pin(async move {
            let listener = self.system.listen(address).await?;
            self.own.lock().unwrap().push(listener.address());
            Ok(listener)
        })
    }

    fn connect(&self, address: SocketAddr) -> IoFuture<'_, Box<dyn Stream>> {
        assert!(self.own.lock().unwrap().contains(&address), "{address} is not this test's");
        self.system.connect(address)
    }
}

/// Pipes in memory. An address that nobody listens on refuses connections, unless it is silent.
#[derive(Default)]
pub(crate) struct Pipes {
    /// The answers to the coming lookups.
    pub(crate) answers: Mutex<VecDeque<Vec<IpAddr>>>,
    pub(crate) silent: Mutex<Vec<SocketAddr>>,
    /// Every address that was tried, the proxy's own aside.
    pub(crate) tried: Mutex<Vec<SocketAddr>>,
    listeners: Mutex<BTreeMap<SocketAddr, UnboundedSender<Accepted>>>,
}

type Accepted = io::Result<Box<dyn Stream>>;

const FREE_PORT: u16 = 3128;

impl Pipes {
    pub(crate) fn will_resolve_to(&self, addresses: &[&str]) {
        self.answers.lock().unwrap().push_back(addresses.iter().map(|address| address.parse().unwrap()).collect());
    }

    pub(crate) fn tried(&self) -> Vec<String> {
        self.tried.lock().unwrap().iter().map(ToString::to_string).collect()
    }

    pub(crate) fn fail_an_accept(&self, address: SocketAddr) {
        assert!(self.listeners.lock().unwrap()[&address].send(Err(io::Error::other("too many open files"))).is_ok());
    }
}

impl Net for Pipes {
    fn lookup<'a>(&'a self, _: &'a Host) -> IoFuture<'a, Vec<IpAddr>> {
        Box::pin(async { self.answers.lock().unwrap().pop_front().ok_or(io::Error::other("no such name")) })
    }

    fn listen(&self, mut address: SocketAddr) -> IoFuture<'_, Box<dyn Listener>> {
        if address.port() == 0 {
            address.set_port(FREE_PORT);
        }
        let (sender, receiver) = unbounded_channel();
        self.listeners.lock().unwrap().insert(address, sender);
        Box::pin(async move { Ok(Box::new(Door(address, receiver)) as _) })
    }

    fn connect(&self, address: SocketAddr) -> IoFuture<'_, Box<dyn Stream>> {
        Box::pin(async move {
            if address.port() != FREE_PORT {
                self.tried.lock().unwrap().push(address);
            }
            if self.silent.lock().unwrap().contains(&address) {
                std::future::pending::<()>().await;
            }
            let (near, far) = tokio::io::duplex(4096);
            let sent = self.listeners.lock().unwrap().get(&address).and_then(|door| door.send(Ok(Box::new(far))).ok());
            sent.map(|()| Box::new(near) as _).ok_or(io::ErrorKind::ConnectionRefused.into())
        })
    }
}

struct Door(SocketAddr, UnboundedReceiver<Accepted>);

impl Listener for Door {
    fn address(&self) -> SocketAddr {
        self.0
    }

    fn accept(&mut self) -> IoFuture<'_, Box<dyn Stream>> {
        Box::pin(async { self.1.recv().await.unwrap() })
    }
}

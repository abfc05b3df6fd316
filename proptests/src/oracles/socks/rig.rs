//! The real proxy and session, on pipes in memory and a paused clock. It opens no socket and no file.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use permitsim_engine::network::Host;
use permitsim_engine::ports::real::System;
use permitsim_engine::ports::{BoxFuture, Ids, IoFuture, Listener, Net, Ports, Reviewer, Stream};
use permitsim_engine::proxy::{Proxy, ProxyConfig};
use permitsim_engine::review::{Answer, Review, Subject};
use permitsim_engine::{Session, SessionConfig, TurnConfig};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

pub(super) const USER: &str = "p1";
pub(super) const PASSWORD: &str = "00000000000000000000000000000007";
/// Every name has this address.
pub(super) const RESOLVED: IpAddr = IpAddr::V4(Ipv4Addr::new(8, 8, 8, 8));

/// All that came of one connection.
#[derive(Debug, Default, PartialEq)]
pub(super) struct ConnectionLog {
    /// What the client read. Every origin echoes.
    pub(super) replies: Vec<u8>,
    pub(super) asked: Vec<(String, u16)>,
    pub(super) connected: Vec<SocketAddr>,
}

struct FakePorts {
    incoming: Mutex<Option<DuplexStream>>,
    is_allowed: bool,
    seen: Mutex<ConnectionLog>,
}

struct FakeListener(SocketAddr, Option<DuplexStream>);

impl Listener for FakeListener {
    fn address(&self) -> SocketAddr {
        self.0
    }

    fn accept(&mut self) -> IoFuture<'_, Box<dyn Stream>> {
        match self.1.take() {
            Some(stream) => Box::pin(async { Ok(Box::new(stream) as _) }),
            None => Box::pin(std::future::pending()),
        }
    }
}

impl Net for FakePorts {
    fn lookup<'a>(&'a self, _: &'a Host) -> IoFuture<'a, Vec<IpAddr>> {
        Box::pin(async { Ok(vec![RESOLVED]) })
    }

    fn listen(&self, address: SocketAddr) -> IoFuture<'_, Box<dyn Listener>> {
        Box::pin(async move { Ok(Box::new(FakeListener(address, self.incoming.lock().unwrap().take())) as _) })
    }

    fn connect(&self, address: SocketAddr) -> IoFuture<'_, Box<dyn Stream>> {
        self.seen.lock().unwrap().connected.push(address);
        let (echo, input) = tokio::io::duplex(4096);
        Box::pin(async { Ok(Box::new(tokio::io::join(echo, input)) as _) })
    }
}

impl Reviewer for FakePorts {
    fn user<'a>(&'a self, review: &'a Review) -> BoxFuture<'a, Answer> {
        let Subject::Host(key) = review.subject() else { panic!("{review} is no host") };
        self.seen.lock().unwrap().asked.push((key.host.to_string(), key.port));
        Box::pin(async { if self.is_allowed { Answer::Once } else { Answer::declined() } })
    }
}

impl Ids for FakePorts {
    fn fresh(&self) -> u128 {
        7
    }
}

/// Sends `bytes` through a pipe that holds `piece` of them, and reads until the proxy closes it or all is quiet.
pub(super) fn converse(bytes: &[u8], piece: usize, is_allowed: bool) -> ConnectionLog {
    let (near, far) = tokio::io::duplex(piece);
    let world = Arc::new(FakePorts { incoming: Mutex::new(Some(far)), is_allowed, seen: Mutex::default() });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let mut replies = Vec::new();
    runtime.block_on(async {
        let mut ports = Ports::new(Arc::new(System::current()), world.clone());
        (ports.net, ports.ids) = (world.clone(), world.clone());
        let mut config = SessionConfig::new("/nowhere");
        config.rules.ignore_user_and_projects = true;
        let session = Session::start(config, ports).await.unwrap();
        session.begin_turn(TurnConfig::default());
        let proxy = Proxy::start(&session, ProxyConfig::default()).await.unwrap();
        let credentials = proxy.credentials(None, None);
        assert_eq!((credentials.user(), credentials.password()), (USER, PASSWORD));

        let (mut reading, mut writing) = tokio::io::split(near);
        let both = futures_lite::future::zip(writing.write_all(bytes), reading.read_to_end(&mut replies));
        let _ = tokio::time::timeout(Duration::from_secs(60), both).await;
        proxy.shutdown().await;
    });
    ConnectionLog { replies, ..std::mem::take(&mut world.seen.lock().unwrap()) }
}

//! A session, its proxy, and the far ends of everything that they talk to.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use permitsim_engine::network::{NetworkConfig, NetworkRequest, Protocol};
use permitsim_engine::ports::real::System;
use permitsim_engine::ports::{BoxFuture, Listener, Net, Ports, Reviewer, Stream};
use permitsim_engine::proxy::{Credentials, Proxy, ProxyConfig};
use permitsim_engine::review::{Answer, Review};
use permitsim_engine::{Ending, Event, Objection, Session, SessionConfig, TurnConfig};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;

use crate::nets::{Loopback, Pipes};

pub(crate) const TUNNELS: [Protocol; 2] = [Protocol::Https, Protocol::Socks5Tcp];
pub(crate) const PROTOCOLS: [Protocol; 3] = [Protocol::Http, Protocol::Https, Protocol::Socks5Tcp];

/// Turns a hang into a failure.
pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work).await.expect("it never happened")
}

struct User(UnboundedSender<oneshot::Sender<Answer>>);

impl Reviewer for User {
    fn user<'a>(&'a self, _: &'a Review) -> BoxFuture<'a, Answer> {
        let (prompt, answer) = oneshot::channel();
        self.0.send(prompt).unwrap();
        Box::pin(async { answer.await.unwrap_or(Answer::Lost) })
    }
}

pub(crate) struct Rig {
    pub(crate) session: Session,
    pub(crate) proxy: Option<Proxy>,
    pub(crate) address: SocketAddr,
    pub(crate) credentials: Credentials,
    /// The origin's `host:port`.
    pub(crate) target: String,
    pub(crate) net: Arc<dyn Net>,
    origin: Box<dyn Listener>,
    prompts: UnboundedReceiver<oneshot::Sender<Answer>>,
    events: UnboundedReceiver<Event>,
    _home: tempfile::TempDir,
}

impl Rig {
    /// Real sockets. The origin is asked about, unless `adjust` lists it.
    pub(crate) async fn live(adjust: impl FnOnce(&mut NetworkConfig, &mut ProxyConfig)) -> Self {
        let net = Loopback { system: Arc::new(System::current()), own: Mutex::default() };
        Self::new(Arc::new(net), "127.0.0.1:0", |network, proxy| {
            network.local_binding = true;
            adjust(network, proxy);
        })
        .await
    }

    /// Real sockets, with nothing to ask.
    pub(crate) async fn open() -> Self {
        Self::live(|network, _| network.allow = vec!["*".parse().unwrap()]).await
    }

    /// Pipes, with the origin at 8.8.8.8:80 and everything on the allow list.
    pub(crate) async fn simulated(adjust: impl FnOnce(&mut NetworkConfig, &mut ProxyConfig)) -> (Self, Arc<Pipes>) {
        let pipes = Arc::new(Pipes::default());
        let rig = Self::new(pipes.clone(), "8.8.8.8:80", |network, proxy| {
            network.allow = vec!["*".parse().unwrap()];
            adjust(network, proxy);
        });
        (rig.await, pipes)
    }

    async fn new(net: Arc<dyn Net>, origin: &str, adjust: impl FnOnce(&mut NetworkConfig, &mut ProxyConfig)) -> Self {
        let home = tempfile::tempdir().unwrap();
        let (mut config, mut limits) = (SessionConfig::new(home.path()), ProxyConfig::default());
        adjust(&mut config.network, &mut limits);
        let ((user, prompts), (sink, events)) = (unbounded_channel(), unbounded_channel());
        let mut ports = Ports::new(Arc::new(System::current()), Arc::new(User(user)));
        (ports.net, ports.events) = (net.clone(), Arc::new(move |event| drop(sink.send(event))));
        let session = Session::start(config, ports).await.unwrap();
        session.begin_turn(TurnConfig::default());
        let proxy = Proxy::start(&session, limits).await.unwrap();
        let origin = net.listen(origin.parse().unwrap()).await.unwrap();
        let (address, credentials, target) =
            (proxy.address(), proxy.credentials(None, None), origin.address().to_string());
        Self { session, proxy: Some(proxy), address, credentials, target, net, origin, prompts, events, _home: home }
    }

    pub(crate) async fn connect(&self) -> Wire {
        Wire(self.net.connect(self.address).await.unwrap())
    }

    pub(crate) async fn send(&self, bytes: impl AsRef<[u8]>) -> Wire {
        let mut client = self.connect().await;
        client.send(bytes).await;
        client
    }

    /// A head with valid credentials. `fields` end in CR LF.
    pub(crate) fn head(&self, method: &str, uri: &str, fields: &str) -> String {
        format!(
            "{method} {uri} HTTP/1.1\r\n{}{fields}\r\n",
            basic(self.credentials.user(), self.credentials.password())
        )
    }

    pub(crate) fn get(&self) -> String {
        self.head("GET", &format!("http://{}/", self.target), "")
    }

    /// A client that has logged in over SOCKS5.
    pub(crate) async fn socks(&self) -> Wire {
        let mut client = self.send([5, 2, 0, 2]).await;
        client.expect([5, 2]).await;
        client.send(socks_login(self.credentials.user(), self.credentials.password())).await;
        client.expect([1, 0]).await;
        client
    }

    /// A client that has asked for `host:port`, and has not read the answer.
    pub(crate) async fn ask(&self, protocol: Protocol, target: &str) -> Wire {
        match protocol {
            Protocol::Http => self.send(self.head("GET", &format!("http://{target}/"), "")).await,
            Protocol::Https => self.send(self.head("CONNECT", target, "")).await,
            _ => {
                let (host, port) = target.rsplit_once(':').unwrap();
                let mut client = self.socks().await;
                client
                    .send([&[5, 1, 0, 3][..], &counted(host), &port.parse::<u16>().unwrap().to_be_bytes()].concat())
                    .await;
                client
            }
        }
    }

    pub(crate) async fn prompt(&mut self) -> oneshot::Sender<Answer> {
        soon(self.prompts.recv()).await.unwrap()
    }

    pub(crate) async fn answer(&mut self, answer: Answer) {
        self.prompt().await.send(answer).unwrap();
    }

    pub(crate) fn assert_no_prompt(&mut self) {
        assert!(self.prompts.try_recv().is_err());
    }

    /// The origin's end of its next connection.
    pub(crate) async fn accept(&mut self) -> Wire {
        Wire(soon(self.origin.accept()).await.unwrap())
    }

    /// Connections are accepted in order, so one made now is the next only if the proxy has made none.
    pub(crate) async fn assert_origin_untouched(&mut self) {
        Wire(self.net.connect(self.origin.address()).await.unwrap()).send("marker").await;
        self.accept().await.expect("marker").await;
    }

    pub(crate) async fn event<T>(&mut self, pick: impl Fn(Event) -> Option<T>) -> T {
        loop {
            if let Some(picked) = pick(soon(self.events.recv()).await.unwrap()) {
                return picked;
            }
        }
    }

    pub(crate) async fn arrival(&mut self) -> NetworkRequest {
        self.event(|event| if let Event::Arrived { target, .. } = event { Some(target) } else { None }).await
    }

    pub(crate) async fn ending(&mut self) -> Ending {
        self.event(|event| if let Event::Left { ending, .. } = event { Some(ending) } else { None }).await
    }

    /// The next objection. No request may reach the session before it.
    pub(crate) async fn objection(&mut self) -> Objection {
        self.event(|event| match event {
            Event::TurnedAway(objection) => Some(objection),
            Event::Arrived { target, .. } => panic!("{target:?} reached the session"),
            _ => None,
        })
        .await
    }
}

pub(crate) fn basic(user: &str, password: &str) -> String {
    format!("Proxy-Authorization: Basic {}\r\n", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

pub(crate) fn socks_login(user: &str, password: &str) -> Vec<u8> {
    [&[1][..], &counted(user), &counted(password)].concat()
}

fn counted(text: &str) -> Vec<u8> {
    [&[text.len() as u8], text.as_bytes()].concat()
}

/// One end of a connection.
pub(crate) struct Wire(pub(crate) Box<dyn Stream>);

impl Wire {
    pub(crate) async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        soon(self.0.write_all(bytes.as_ref())).await.unwrap();
    }

    pub(crate) async fn take(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        soon(self.0.read_exact(&mut bytes)).await.unwrap();
        bytes
    }

    pub(crate) async fn expect(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        assert_eq!(self.take(bytes.len()).await.escape_ascii().to_string(), bytes.escape_ascii().to_string());
    }

    pub(crate) async fn head(&mut self) -> String {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.extend(self.take(1).await);
        }
        String::from_utf8(head).unwrap()
    }

    /// A head, and the body if the head gives its length.
    pub(crate) async fn message(&mut self) -> String {
        let head = self.head().await;
        let length = head.to_lowercase().lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        head + str::from_utf8(&self.take(length.unwrap_or(0)).await).unwrap()
    }

    /// The status of an HTTP response, or the code of a SOCKS5 reply.
    pub(crate) async fn code(&mut self, protocol: Protocol) -> u16 {
        match protocol {
            Protocol::Socks5Tcp => self.take(10).await[1].into(),
            _ => self.message().await[9..12].parse().unwrap(),
        }
    }

    pub(crate) async fn expect_code(&mut self, protocol: Protocol, http: u16, socks: u16) {
        assert_eq!(
            self.code(protocol).await,
            if protocol == Protocol::Socks5Tcp { socks } else { http },
            "{protocol:?}"
        );
    }

    /// All that comes until an orderly close.
    pub(crate) async fn rest(&mut self) -> String {
        let mut rest = String::new();
        soon(self.0.read_to_string(&mut rest)).await.unwrap();
        rest
    }

    /// As an origin: reads a request, and answers it.
    pub(crate) async fn serve(&mut self) -> String {
        let request = self.message().await;
        self.send("HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok").await;
        request
    }
}

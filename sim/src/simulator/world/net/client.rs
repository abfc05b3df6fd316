//! The clients: each speaks HTTP, `CONNECT` or SOCKS5 to a proxy, sends its origin one request, and says what it heard.

use std::cell::Cell;
use std::io;
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use permitsim_checker::history::{ClientEvent, ClientNo, ClientResponse, Event, HostRequest, SessionNo};
use permitsim_checker::read::Protocol;
use permitsim_engine::proxy::Credentials;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use turmoil::net::TcpStream;

use super::hosts::Side;
use super::origin::{BUFFER, MARK, read_head};
use super::ports::proxy_port;
use super::traffic::{Client, Connection, HangUp, SharedTraffic, number_of};
use crate::simulator::world::World;

type Stream = BufReader<TcpStream>;

pub(super) struct ClientOrder {
    client: Client,
    user: String,
    password: String,
}

/// The run's handle on one connection.
#[derive(Clone)]
pub(super) struct ConnectionHandle {
    orders: UnboundedSender<ClientOrder>,
    latest: Rc<Cell<Option<ClientNo>>>,
    pub(super) hang_up: Arc<HangUp>,
}

impl ConnectionHandle {
    pub(super) fn order(&self, order: ClientOrder) {
        self.latest.set(Some(order.client.number));
        assert!(self.orders.send(order).is_ok(), "only an open connection is reused");
    }

    pub(super) fn is_open_for(&self, client: ClientNo) -> bool {
        self.latest.get() == Some(client) && !self.orders.is_closed() && !self.hang_up.is_ordered()
    }
}

/// A connection to the session's proxy, and the task that works it.
pub(super) fn open(
    world: World,
    traffic: SharedTraffic,
    session: SessionNo,
) -> (ConnectionHandle, impl Future<Output = ()>) {
    let ((orders, mut taken), hang_up) = (unbounded_channel(), Arc::<HangUp>::default());
    let handle = ConnectionHandle { orders, latest: Rc::default(), hang_up: hang_up.clone() };
    let task = async move {
        let waiting = Cell::new(None);
        let hear = |response| {
            let Some(client) = waiting.take() else { return };
            world.observe(Event::Client(client, ClientEvent::Heard { response }));
        };
        let talk = async { drop(converse(&traffic, session, &hang_up, &mut taken, &waiting, hear).await) };
        hang_up.cut_short(talk).await;
        waiting.set(waiting.get().or(taken.try_recv().ok().map(|order| order.client.number)));
        hear(ClientResponse::Closed);
    };
    (handle, task)
}

/// A plain HTTP connection stays open for the next order, until the proxy closes it.
async fn converse(
    traffic: &SharedTraffic,
    session: SessionNo,
    hang_up: &Arc<HangUp>,
    orders: &mut UnboundedReceiver<ClientOrder>,
    waiting: &Cell<Option<ClientNo>>,
    hear: impl Fn(ClientResponse),
) -> io::Result<()> {
    let mut order = orders.try_recv().expect("a connection is opened for an order");
    waiting.set(Some(order.client.number));
    let number = traffic.lock().connections.len();
    let connection = Connection { client: order.client.clone(), request: None, hang_up: hang_up.clone() };
    traffic.lock().connections.push(connection);
    let stream = TcpStream::connect((Side::Sessions.address(), proxy_port(session))).await?;
    assert_eq!(number_of(stream.local_addr()?), number, "turmoil gives out ports in order");
    let mut stream = BufReader::with_capacity(BUFFER, stream);
    loop {
        hear(match order.client.target.protocol {
            Protocol::Http => order.http(&mut stream).await?,
            Protocol::Https => order.connect(&mut stream).await?,
            _ => order.socks(&mut stream).await?,
        });
        if order.client.target.protocol != Protocol::Http {
            return Ok(());
        }
        let closed = async { stream.fill_buf().await.ok().and(None) };
        let Some(next) = futures_lite::future::or(orders.recv(), closed).await else { return Ok(()) };
        order = next;
        waiting.set(Some(order.client.number));
        traffic.lock().connections[number].client = order.client.clone();
    }
}

impl ClientOrder {
    pub(super) fn new(client: Client, credentials: &Credentials) -> Self {
        Self { client, user: credentials.user().to_owned(), password: credentials.password().to_owned() }
    }

    async fn http(&self, stream: &mut Stream) -> io::Result<ClientResponse> {
        let method = self.client.target.method.as_deref().unwrap_or("GET");
        let head = self.head(method, &format!("http://{}/{}", self.authority(), self.client.number.0));
        stream.write_all(head.as_bytes()).await?;
        let (response, length) = self.read_response(stream).await?;
        if method != "HEAD" {
            stream.read_exact(&mut vec![0; length]).await?;
        }
        Ok(response)
    }

    /// The tunnel's bytes go out ahead of the answer, so that the proxy has them while it holds the request.
    async fn connect(&self, stream: &mut Stream) -> io::Result<ClientResponse> {
        stream.write_all((self.head("CONNECT", &self.authority()) + &self.payload()).as_bytes()).await?;
        match self.read_response(stream).await?.0 {
            ClientResponse::Http(200, _) => Ok(self.read_response(stream).await?.0),
            refusal => Ok(refusal),
        }
    }

    async fn socks(&self, stream: &mut Stream) -> io::Result<ClientResponse> {
        let counted = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
        let login = [vec![1], counted(&self.user), counted(&self.password)].concat();
        if exchange(stream, &[5, 1, 2]).await? != [5, 2] || exchange(stream, &login).await? != [1, 0] {
            return Ok(ClientResponse::Unauthorized);
        }
        let command = if self.client.target.protocol == Protocol::Socks5Tcp { 1 } else { 3 };
        let host = match self.client.target.host.as_str().parse() {
            Ok(IpAddr::V4(address)) => [&[1][..], &address.octets()].concat(),
            Ok(IpAddr::V6(address)) => [&[4][..], &address.octets()].concat(),
            Err(_) => [vec![3], counted(self.client.target.host.as_str())].concat(),
        };
        let request = [&[5, command, 0][..], &host, &self.client.target.port.to_be_bytes()].concat();
        let [_, reply, ..] = exchange::<10>(stream, &request).await?;
        if reply != 0 {
            return Ok(ClientResponse::Socks(reply));
        }
        stream.write_all(self.payload().as_bytes()).await?;
        Ok(self.read_response(stream).await?.0)
    }

    fn authority(&self) -> String {
        let HostRequest { host, port, .. } = &*self.client.target;
        if host.as_str().contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }

    fn head(&self, method: &str, target: &str) -> String {
        let (host, login) = (self.authority(), BASE64_STANDARD.encode(format!("{}:{}", self.user, self.password)));
        format!("{method} {target} HTTP/1.1\r\nHost: {host}\r\nProxy-Authorization: Basic {login}\r\n\r\n")
    }

    fn payload(&self) -> String {
        format!("GET /{} HTTP/1.1\r\n\r\n", self.client.number.0)
    }

    /// Reads a head. Also returns the length of the body behind it.
    async fn read_response(&self, stream: &mut Stream) -> io::Result<(ClientResponse, usize)> {
        let (head, mut headers) = (read_head(stream).await?, [httparse::EMPTY_HEADER; 8]);
        let mut response = httparse::Response::new(&mut headers);
        let Some(status) = response.parse(&head).ok().and(response.code) else {
            return Ok((ClientResponse::Garbled, 0));
        };
        let field = |name: &str| {
            let header = response.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?;
            str::from_utf8(header.value).ok()
        };
        let heard = match field(MARK) {
            Some(number) if number.parse() == Ok(self.client.number.0) => ClientResponse::Origin,
            Some(_) => ClientResponse::Garbled,
            None => ClientResponse::Http(status, field("x-proxy-error").map(str::to_owned)),
        };
        Ok((heard, field("content-length").and_then(|length| length.parse().ok()).unwrap_or(0)))
    }
}

async fn exchange<const N: usize>(stream: &mut Stream, message: &[u8]) -> io::Result<[u8; N]> {
    let mut answer = [0; N];
    stream.write_all(message).await?;
    stream.read_exact(&mut answer).await?;
    Ok(answer)
}

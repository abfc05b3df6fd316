//! The origins: one at every address and port. Each says whose bytes it got, and answers with that client's number.

use std::cell::RefCell;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;

use permitsim_checker::history::{ClientEvent, Event, Leg, OriginFlaw, WorldEvent};
use permitsim_checker::read::Protocol;
use tokio::io::AsyncBufReadExt;
use turmoil::net::{TcpListener, TcpStream};

use super::message::{Http, Stream, buffered, has_body, send};
use super::traffic::{Client, SharedTraffic};
use crate::scenario::Habit;
use crate::simulator::world::World;

pub(super) const PORT: u16 = 1;
pub(super) const MARK: &str = "x-origin-heard";

/// Connections that have no task yet.
pub(super) type Accepted = Rc<RefCell<Vec<TcpStream>>>;

pub(super) async fn listen(accepted: Accepted) {
    let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, PORT)).await.expect("the port is free");
    loop {
        let (stream, _) = listener.accept().await.expect("turmoil's accept does not fail");
        accepted.borrow_mut().push(stream);
    }
}

pub(super) async fn serve(world: World, traffic: SharedTraffic, stream: TcpStream) {
    let (origin, hang_up) = {
        let traffic = traffic.lock();
        let dial = traffic.dial_from(stream.peer_addr().expect("it is connected"));
        (dial.origin, dial.hang_up.clone())
    };
    let mut stream = buffered(stream);
    let answer = async { while answer(&world, &traffic, origin, &mut stream).await.is_ok() {} };
    hang_up.cut_short(answer).await;
}

/// Reads one request, and answers it with its client's own habits.
async fn answer(world: &World, traffic: &SharedTraffic, origin: SocketAddr, stream: &mut Stream) -> io::Result<()> {
    let mut request = Http::read_head(stream).await?;
    let Some(Client { number, target, peers, .. }) = sender(&request, traffic) else {
        let bytes = String::from_utf8_lossy(&request.head()).into_owned();
        world.observe(Event::World(WorldEvent::StrayBytes { origin, bytes }));
        return Err(io::ErrorKind::InvalidData.into());
    };
    let observe = |event| world.observe(Event::Client(number, event));
    observe(ClientEvent::Received { origin });
    request.read_body(stream).await?;
    observe(ClientEvent::Message { leg: Leg::AtOrigin, message: request.described() });
    if peers.has(Habit::HalfClose) && target.protocol != Protocol::Http {
        stream.fill_buf().await?;
    }
    let flaw = peers.origin_flaw.filter(|flaw| !flaw.prevents_a_connection());
    flaw.into_iter().for_each(|flaw| observe(ClientEvent::OriginFails { origin, flaw }));
    let sends_body = has_body(&peers) && !request.first_line.starts_with("HEAD ") && flaw.is_none();
    let mut response = Http::new(String::from(match flaw {
        Some(OriginFlaw::Garbage) => "hello",
        Some(OriginFlaw::Upgrade) => "HTTP/1.1 101 Switching Protocols",
        _ if sends_body || flaw.is_some() => "HTTP/1.1 200 OK",
        _ => "HTTP/1.1 204 No Content",
    }));
    response.add(MARK, &number.0.to_string());
    response.add_habitual_fields(&peers);
    if peers.has(Habit::LargeHeader) {
        response.pad(900, 900);
    }
    if flaw == Some(OriginFlaw::Gzip) {
        response.add("Transfer-Encoding", "gzip, chunked");
    } else if sends_body {
        response.add_habitual_body(&peers);
    }
    observe(ClientEvent::Message { leg: Leg::FromOrigin, message: response.described() });
    send(stream, &response.bytes(), &peers).await
}

/// A client's number is its path. Its credentials are for the proxy alone.
fn sender(request: &Http, traffic: &SharedTraffic) -> Option<Client> {
    let number: usize = request.first_line.split([' ', '?']).nth(1)?.strip_prefix('/')?.parse().ok()?;
    traffic.lock().clients.get(number).cloned().filter(|_| request.field("proxy-authorization").is_none())
}

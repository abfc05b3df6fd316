//! The origins: one at every address and port. Each says whose bytes it got, and answers with that client's number.

use std::cell::RefCell;
use std::io;
use std::net::Ipv4Addr;
use std::rc::Rc;

use permitsim_checker::history::{ClientEvent, ClientNo, Event, WorldEvent};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use turmoil::net::{TcpListener, TcpStream};

use super::traffic::SharedTraffic;
use crate::simulator::world::World;

pub(super) const PORT: u16 = 1;
pub(super) const MARK: &str = "x-origin-heard";
/// Holds any head that a peer sends or gets.
pub(super) const BUFFER: usize = 1024;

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
    let mut stream = BufReader::with_capacity(BUFFER, stream);
    let answer = async {
        while let Ok(head) = read_head(&mut stream).await {
            let Some(client) = sender(&head) else {
                let bytes = String::from_utf8_lossy(&head).into_owned();
                return world.observe(Event::World(WorldEvent::StrayBytes { origin, bytes }));
            };
            world.observe(Event::Client(client, ClientEvent::Received { origin }));
            let response = format!("HTTP/1.1 204 No Content\r\n{MARK}: {}\r\n\r\n", client.0);
            if stream.write_all(response.as_bytes()).await.is_err() {
                break;
            }
        }
    };
    hang_up.cut_short(answer).await;
}

/// A client's number is its path. Its credentials are for the proxy alone.
fn sender(head: &[u8]) -> Option<ClientNo> {
    let mut headers = [httparse::EMPTY_HEADER; 8];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(head).ok()?;
    let has_credentials = request.headers.iter().any(|header| header.name.eq_ignore_ascii_case("proxy-authorization"));
    request.path?.strip_prefix('/')?.parse().ok().map(ClientNo).filter(|_| !has_credentials)
}

/// Up to and with the empty line.
pub(super) async fn read_head(stream: &mut BufReader<TcpStream>) -> io::Result<Vec<u8>> {
    let mut head = Vec::with_capacity(BUFFER);
    while !head.ends_with(b"\r\n\r\n") {
        if stream.read_until(b'\n', &mut head).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}

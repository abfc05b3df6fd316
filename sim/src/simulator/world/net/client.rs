//! A client's connection to a proxy: it carries one exchange, or in plain HTTP one after another.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use permitsim_checker::history::{ClientEvent, ClientNo, ClientResponse, Event, SessionNo};
use permitsim_checker::read::Protocol;
use tokio::io::AsyncBufReadExt;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use turmoil::net::TcpStream;

use super::exchange::ClientOrder;
use super::hosts::Side;
use super::message::buffered;
use super::ports::proxy_port;
use super::traffic::{Connection, HangUp, SharedTraffic, number_of};
use crate::simulator::world::World;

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
    let mut stream = buffered(stream);
    loop {
        let heard = match order.client.target.protocol {
            Protocol::Http => order.http(&mut stream).await?,
            Protocol::Https => order.connect(&mut stream).await?,
            _ => order.socks(&mut stream).await?,
        };
        let stays_open = order.leaves_the_connection_fit(&heard);
        hear(heard);
        if !stays_open {
            return Ok(());
        }
        let closed = async { stream.fill_buf().await.ok().and(None) };
        let Some(next) = futures_lite::future::or(orders.recv(), closed).await else { return Ok(()) };
        order = next;
        waiting.set(Some(order.client.number));
        traffic.lock().connections[number].client = order.client.clone();
    }
}

//! Taking connections: one task each, never more than the limit, and none left after a shutdown.

use std::time::Duration;

use futures_lite::future;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::client::Client;
use super::{ProxyState, http, socks};
use crate::ports::{Listener, Resettable};
use crate::sync::Arc;
use crate::{Event, Objection};

/// How many clients beyond the limit are being told so at one time. Further ones wait in the listener's backlog.
const OVERFLOW: u16 = 64;
/// How long such a client may take to show which protocol it speaks.
const OVERFLOW_TIME: Duration = Duration::from_secs(1);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Counts the clients that are being served, and those beyond the limit that are being turned away.
pub(super) struct ConnectionLimit {
    served: Arc<Semaphore>,
    overflow: Arc<Semaphore>,
}

#[derive(Clone, Copy)]
enum Admission {
    Served,
    Overflow,
}

impl ConnectionLimit {
    pub(super) fn new(connections: u16) -> Self {
        let permits = |count: u16| Arc::new(Semaphore::new(count.into()));
        Self { served: permits(connections), overflow: permits(OVERFLOW) }
    }

    async fn admit(&self) -> (Admission, OwnedSemaphorePermit) {
        let wait = async |admission, permits: &Arc<Semaphore>| {
            (admission, permits.clone().acquire_owned().await.expect("the semaphores are never closed"))
        };
        future::or(wait(Admission::Served, &self.served), wait(Admission::Overflow, &self.overflow)).await
    }

    /// Waits until no client is being served. Those who come meanwhile are turned away.
    pub(super) async fn none_served(&self, connections: u16) {
        drop(self.served.acquire_many(connections.into()).await);
    }

    async fn none_left(&self, connections: u16) {
        self.none_served(connections).await;
        drop(self.overflow.acquire_many(OVERFLOW.into()).await);
    }
}

pub(super) async fn serve(proxy: Arc<ProxyState>, listener: Box<dyn Listener>) {
    future::or(proxy.stop.raised(), accept(&proxy, listener)).await;
    proxy.limit.none_left(proxy.config.connections).await;
    proxy.stopped.raise();
}

async fn accept(proxy: &Arc<ProxyState>, mut listener: Box<dyn Listener>) {
    let ports = &proxy.session.ports;
    let mut has_warned = false;
    // A client that is accepted can count on a descriptor for its host. The others wait in the backlog.
    let room = proxy.config.descriptors.map(|descriptors| Arc::new(Semaphore::new((descriptors as usize / 2).max(1))));
    loop {
        let place = match &room {
            Some(room) => room.clone().acquire_owned().await.ok(),
            None => None,
        };
        match listener.accept_resettable().await {
            Ok(stream) => {
                let (admission, permit) = proxy.limit.admit().await;
                let proxy = proxy.clone();
                let connection = async move {
                    future::or(proxy.stop.raised(), converse(&proxy, stream, admission)).await;
                    drop((permit, place));
                };
                ports.spawn.spawn("connection", Box::pin(connection));
            }
            // Most likely the process is out of file descriptors, which passes as connections close.
            Err(error) => {
                if !std::mem::replace(&mut has_warned, true) {
                    proxy.session.emit(Event::Warning(format!("The proxy could not accept a connection: {error}")));
                }
                ports.clock.sleep_until(proxy.after(ACCEPT_PAUSE)).await;
            }
        }
    }
}

async fn converse(proxy: &Arc<ProxyState>, stream: Resettable, admission: Admission) {
    let client = Client::new(stream, proxy.read_ahead.clone());
    let deadline = proxy.after(match admission {
        Admission::Served => proxy.config.handshake_time,
        Admission::Overflow => OVERFLOW_TIME,
    });
    // No HTTP method begins with the byte that every SOCKS5 greeting does.
    match (admission, proxy.before(deadline, client.first_byte()).await) {
        (_, Some(None)) => return,
        (Admission::Served, Some(Some(socks::VERSION))) => socks::serve(proxy, &client, deadline).await,
        (Admission::Served, Some(Some(_))) => Box::pin(http::serve(proxy, &client, deadline)).await,
        (Admission::Served, None) => http::turn_away(proxy, &client, Objection::HandshakeTime).await,
        (Admission::Overflow, Some(Some(socks::VERSION))) => socks::turn_away(proxy, &client).await,
        (Admission::Overflow, _) => http::turn_away(proxy, &client, Objection::Connections).await,
    }
    proxy.before(proxy.after(super::client::LINGER), client.close()).await;
}

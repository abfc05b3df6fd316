//! Taking connections: one task each, never more than the limit, and none left after a shutdown.

use std::time::Duration;

use futures_lite::future;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::client::Client;
use super::{Front, http, socks};
use crate::ports::{Listener, Stream};
use crate::sync::Arc;
use crate::{Event, Objection};

/// How many clients beyond the limit are being told so at one time. Further ones wait in the listener's backlog.
const DOORSTEP: u16 = 64;
/// How long such a client may take to show which protocol it speaks.
const DOORSTEP_TIME: Duration = Duration::from_secs(1);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Room {
    inside: Arc<Semaphore>,
    doorstep: Arc<Semaphore>,
}

#[derive(Clone, Copy)]
enum Place {
    Inside,
    Doorstep,
}

impl Room {
    pub(super) fn new(connections: u16) -> Self {
        let places = |count: u16| Arc::new(Semaphore::new(count.into()));
        Self { inside: places(connections), doorstep: places(DOORSTEP) }
    }

    async fn enter(&self) -> (Place, OwnedSemaphorePermit) {
        let wait = async |place, places: &Arc<Semaphore>| {
            (place, places.clone().acquire_owned().await.expect("the semaphores are never closed"))
        };
        future::or(wait(Place::Inside, &self.inside), wait(Place::Doorstep, &self.doorstep)).await
    }

    /// Waits until no client is being served. Those who come meanwhile get no further than the doorstep.
    pub(super) async fn vacated(&self, connections: u16) {
        drop(self.inside.acquire_many(connections.into()).await);
    }

    async fn emptied(&self, connections: u16) {
        self.vacated(connections).await;
        drop(self.doorstep.acquire_many(DOORSTEP.into()).await);
    }
}

pub(super) async fn serve(front: Arc<Front>, listener: Box<dyn Listener>) {
    future::or(front.stop.raised(), accept(&front, listener)).await;
    front.room.emptied(front.config.connections).await;
    front.stopped.raise();
}

async fn accept(front: &Arc<Front>, mut listener: Box<dyn Listener>) {
    let ports = &front.session.ports;
    let mut has_warned = false;
    loop {
        match listener.accept().await {
            Ok(stream) => {
                let (place, permit) = front.room.enter().await;
                let front = front.clone();
                let connection = async move {
                    future::or(front.stop.raised(), converse(&front, stream, place)).await;
                    drop(permit);
                };
                ports.spawn.spawn("connection", Box::pin(connection));
            }
            // Most likely the process is out of file descriptors, which passes as connections close.
            Err(error) => {
                if !std::mem::replace(&mut has_warned, true) {
                    front.session.emit(Event::Warning(format!("The proxy could not accept a connection: {error}")));
                }
                ports.clock.sleep_until(front.after(ACCEPT_PAUSE)).await;
            }
        }
    }
}

async fn converse(front: &Arc<Front>, stream: Box<dyn Stream>, place: Place) {
    let client = Client::new(stream, front.read_ahead.clone());
    let deadline = front.after(match place {
        Place::Inside => front.config.handshake_time,
        Place::Doorstep => DOORSTEP_TIME,
    });
    // No HTTP method begins with the byte that every SOCKS5 greeting does.
    match (place, front.before(deadline, client.first_byte()).await) {
        (_, Some(None)) => return,
        (Place::Inside, Some(Some(socks::VERSION))) => socks::serve(front, &client, deadline).await,
        (Place::Inside, Some(Some(_))) => Box::pin(http::serve(front, &client, deadline)).await,
        (Place::Inside, None) => http::turn_away(front, &client, Objection::HandshakeTime).await,
        (Place::Doorstep, Some(Some(socks::VERSION))) => socks::turn_away(front, &client).await,
        (Place::Doorstep, _) => http::turn_away(front, &client, Objection::Connections).await,
    }
    front.before(front.after(super::client::LINGER), client.close()).await;
}

//! Whose each connection is: what the three hosts know of each other without sending it.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, MutexGuard};

use permitsim_checker::history::{ClientNo, HostRequest, Link, RequestNo};
use tokio::sync::Notify;

use super::hosts::FIRST_PORT;
use crate::helpers::Lock;
use crate::scenario::Peers;

#[derive(Clone, Default)]
pub(super) struct SharedTraffic(Arc<Lock<Traffic>>);

#[derive(Default)]
pub(super) struct Traffic {
    pub(super) clients: Vec<Client>,
    /// Those for whom an attempt to connect has been made to fail.
    pub(super) thwarted: BTreeSet<ClientNo>,
    /// From clients to proxies, in the order of their ports.
    pub(super) connections: Vec<Connection>,
    /// From proxies to origins, likewise.
    pub(super) dials: Vec<Dial>,
    /// The connection that a proxy accepted last, and the one whose task is being polled.
    pub(super) accepted: usize,
    pub(super) serving: usize,
}

pub(super) struct Connection {
    /// The latest to use it.
    pub(super) client: Client,
    /// The latest to arrive on it.
    pub(super) request: Option<RequestNo>,
    pub(super) hang_up: Arc<HangUp>,
}

/// A client, and what it asks for.
#[derive(Clone)]
pub(super) struct Client {
    pub(super) number: ClientNo,
    pub(super) name: Arc<str>,
    pub(super) target: Arc<HostRequest>,
    pub(super) peers: Peers,
}

pub(super) struct Dial {
    /// As the proxy named it. One turmoil host stands for every address.
    pub(super) origin: SocketAddr,
    pub(super) hang_up: Arc<HangUp>,
}

/// Tells a client or an origin to drop its connection.
#[derive(Default)]
pub(super) struct HangUp {
    ordered: Notify,
    is_ordered: AtomicBool,
    is_reset: AtomicBool,
}

impl SharedTraffic {
    pub(super) fn lock(&self) -> MutexGuard<'_, Traffic> {
        self.0.lock()
    }
}

impl Traffic {
    pub(super) fn dial_from(&self, proxy: SocketAddr) -> &Dial {
        &self.dials[number_of(proxy)]
    }

    pub(super) fn served(&mut self) -> &mut Connection {
        &mut self.connections[self.serving]
    }
}

/// The number of a connection among those of the host that opened it, from its address there.
pub(super) fn number_of(opener: SocketAddr) -> usize {
    usize::from(opener.port() - FIRST_PORT)
}

impl Dial {
    pub(super) fn link(&self) -> Link {
        Link::Origin(self.origin.ip())
    }
}

impl HangUp {
    pub(super) fn close(&self) {
        self.is_ordered.store(true, Ordering::Relaxed);
        self.ordered.notify_one();
    }

    pub(super) fn reset(&self) {
        self.is_reset.store(true, Ordering::Relaxed);
        self.close();
    }

    pub(super) fn is_ordered(&self) -> bool {
        self.is_ordered.load(Ordering::Relaxed)
    }

    pub(super) fn is_reset(&self) -> bool {
        self.is_reset.load(Ordering::Relaxed)
    }

    /// Does the work until the connection is to be dropped.
    pub(super) async fn cut_short(&self, work: impl Future<Output = ()>) {
        futures_lite::future::or(self.ordered.notified(), work).await;
    }
}

//! A proxy that holds each connection while a [`Session`] decides it: plain HTTP, `CONNECT` and SOCKS5, on one
//! loopback port.
//!
//! It meets the world through the session's [ports] alone. Each request that it reads is reported as
//! [`Event::Arrived`] and [`Event::Left`].
//!
//! ```no_run
//! # use permitsim_engine::{Session, network::CallSpec};
//! use permitsim_engine::proxy::{Proxy, ProxyConfig};
//!
//! # async fn example(session: Session) -> Result<(), Box<dyn std::error::Error>> {
//! let proxy = Proxy::start(&session, ProxyConfig::default()).await?;
//! let call = session.register_call(CallSpec::default())?;
//! let credentials = proxy.credentials(Some(call.id()), None);
//! let environment = [("http_proxy", credentials.http_url()), ("all_proxy", credentials.socks_url())];
//! // Run the call's process with that environment. When it has exited:
//! credentials.withdraw();
//! call.finish_after_exit().await?;
//! proxy.shutdown().await;
//! # Ok(())
//! # }
//! ```

mod accept;
mod client;
mod credentials;
mod dial;
mod headers;
mod hold;
mod http;
mod origin;
mod reply;
mod socks;
mod target;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

pub use credentials::Credentials;
use tokio::sync::Semaphore;

use crate::network::CallId;
use crate::session::Shared;
use crate::sync::Arc;
use crate::wait::Cancel;
use crate::{EnvironmentId, Event, Objection, Session, ports};

/// A proxy's port and limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProxyConfig {
    /// The port on 127.0.0.1. By default 0: any that is free.
    pub port: u16,
    /// The most bytes in a request's line and header together. By default 64 KiB.
    pub header_bytes: usize,
    /// How long a client may take to say what it wants, from connecting or from its last response. By default 10 s.
    pub handshake_time: Duration,
    /// How long it may take to connect to a host that was allowed. By default 30 s.
    pub connect_time: Duration,
    /// The most clients that are served at once. Each needs up to two file descriptors. By default 2,048.
    pub connections: u16,
    /// How many file descriptors it may use. Clients beyond half as many wait to be accepted. By default there is no limit.
    pub descriptors: Option<u32>,
}

impl Default for ProxyConfig {
    fn default() -> Self {
        Self {
            port: 0,
            header_bytes: 64 * 1024,
            handshake_time: Duration::from_secs(10),
            connect_time: Duration::from_secs(30),
            connections: 2048,
            descriptors: None,
        }
    }
}

/// A running proxy. Dropping it begins its [shutdown](Proxy::shutdown).
pub struct Proxy(Arc<ProxyState>);

/// What a proxy's tasks share.
struct ProxyState {
    session: Arc<Shared>,
    config: ProxyConfig,
    address: SocketAddr,
    keyring: credentials::Keyring,
    limit: accept::ConnectionLimit,
    read_ahead: Arc<Semaphore>,
    stop: Cancel,
    stopped: Cancel,
}

impl Proxy {
    /// Listens on loopback, and serves in the background. Nobody gets through without [`Proxy::credentials`].
    pub async fn start(session: &Session, config: ProxyConfig) -> io::Result<Self> {
        let ports = &session.0.ports;
        let listener = ports.net.listen((Ipv4Addr::LOCALHOST, config.port).into()).await?;
        let proxy = Arc::new(ProxyState {
            session: session.0.clone(),
            config,
            address: listener.address(),
            keyring: credentials::Keyring::default(),
            limit: accept::ConnectionLimit::new(config.connections),
            read_ahead: Arc::new(Semaphore::new(client::SHARED_CHUNKS)),
            stop: Cancel::new(),
            stopped: Cancel::new(),
        });
        ports.spawn.spawn("listener", Box::pin(accept::serve(proxy.clone(), listener)));
        Ok(Self(proxy))
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.0.address
    }

    /// New credentials. The requests that present them are stamped with this call and environment.
    ///
    /// A refusal cancels the call that it is attributed to. For a process that is to go on after one, register no call.
    pub fn credentials(&self, call: Option<CallId>, environment: Option<EnvironmentId>) -> Credentials {
        self.0.keyring.issue(self.0.address, self.0.session.ports.ids.fresh(), call, environment)
    }

    /// Frees the port, withdraws the held requests and closes every connection, and returns when that is done. Commits
    /// that have begun go on: see [`Session::outstanding`].
    pub async fn shutdown(self) {
        self.0.stop.raise();
        self.0.stopped.raised().await;
    }

    /// The same, but it first waits at most `limit` for the open connections to end, and serves no new ones. A process
    /// can exit with its last bytes still on their way through.
    pub async fn shutdown_within(self, limit: Duration) {
        self.0.before(self.0.after(limit), self.0.limit.none_served(self.0.config.connections)).await;
        self.shutdown().await;
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.0.stop.raise();
    }
}

impl ProxyState {
    fn now(&self) -> Duration {
        self.session.ports.clock.now()
    }

    fn after(&self, span: Duration) -> Duration {
        self.now().saturating_add(span)
    }

    async fn before<T>(&self, deadline: Duration, work: impl Future<Output = T>) -> Option<T> {
        ports::before(&*self.session.ports.clock, deadline, work).await
    }

    fn report(&self, objection: Objection) {
        self.session.emit(Event::TurnedAway(objection));
    }
}

//! The network: name lookup for every session, and TCP for those with a proxy.

use std::io;
use std::net::{IpAddr, SocketAddr};

use tokio::io::{AsyncRead, AsyncWrite};

use super::IoFuture;
use crate::network::Host;

/// The network. Only the proxy listens and connects; by default, both fail as unsupported.
pub trait Net: Send + Sync {
    /// Every address that a name has.
    fn lookup<'a>(&'a self, name: &'a Host) -> IoFuture<'a, Vec<IpAddr>>;

    /// Listens for TCP connections. Port 0 means any that is free.
    fn listen(&self, _address: SocketAddr) -> IoFuture<'_, Box<dyn Listener>> {
        Box::pin(async { Err(io::ErrorKind::Unsupported.into()) })
    }

    /// Opens a TCP connection. It takes no name, so that nothing is looked up behind the caller's back.
    fn connect(&self, _address: SocketAddr) -> IoFuture<'_, Box<dyn Stream>> {
        Box::pin(async { Err(io::ErrorKind::Unsupported.into()) })
    }

    /// The same, with a way to reset the connection if there is one. This is what the proxy calls.
    fn connect_resettable(&self, address: SocketAddr) -> IoFuture<'_, Resettable> {
        let connecting = self.connect(address);
        Box::pin(async { Ok((connecting.await?, None)) })
    }
}

/// A connection, and what makes dropping it send a reset in place of a clean end.
pub type Resettable = (Box<dyn Stream>, Option<Box<dyn FnOnce() + Send>>);

/// A listening socket. Dropping it frees the port.
pub trait Listener: Send {
    /// Where it listens.
    fn address(&self) -> SocketAddr;

    /// The next connection.
    fn accept(&mut self) -> IoFuture<'_, Box<dyn Stream>>;

    /// The same, with a way to reset the connection if there is one. This is what the proxy calls.
    fn accept_resettable(&mut self) -> IoFuture<'_, Resettable> {
        let accepting = self.accept();
        Box::pin(async { Ok((accepting.await?, None)) })
    }
}

/// A TCP connection. Shutting it down closes the sending half only; dropping it closes both.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

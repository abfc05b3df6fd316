//! The system's resolver and TCP.

use std::io;
use std::net::{IpAddr, SocketAddr};

use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::System;
use crate::network::Host;
use crate::ports::{IoFuture, Listener, Net, Stream};

/// A client that finds the backlog full tries again only after a second. The kernel may grant less.
const BACKLOG: u32 = 4096;

impl Net for System {
    fn lookup<'a>(&'a self, name: &'a Host) -> IoFuture<'a, Vec<IpAddr>> {
        Box::pin(async { Ok(tokio::net::lookup_host((name.as_str(), 0)).await?.map(|found| found.ip()).collect()) })
    }

    fn listen(&self, address: SocketAddr) -> IoFuture<'_, Box<dyn Listener>> {
        Box::pin(async move {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            let listener = socket.listen(BACKLOG)?;
            Ok(Box::new(Bound { address: listener.local_addr()?, listener }) as _)
        })
    }

    fn connect(&self, address: SocketAddr) -> IoFuture<'_, Box<dyn Stream>> {
        Box::pin(async move { without_delay(TcpStream::connect(address).await?) })
    }
}

struct Bound {
    listener: TcpListener,
    address: SocketAddr,
}

impl Listener for Bound {
    fn address(&self) -> SocketAddr {
        self.address
    }

    fn accept(&mut self) -> IoFuture<'_, Box<dyn Stream>> {
        Box::pin(async { without_delay(self.listener.accept().await?.0) })
    }
}

/// The sender has already chosen how to batch its bytes. Batching them again costs a delayed ACK, some 40 ms.
fn without_delay(stream: TcpStream) -> io::Result<Box<dyn Stream>> {
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

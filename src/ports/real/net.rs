//! The system's resolver and TCP.

use std::io::{self, IoSlice};
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::System;
use crate::network::Host;
use crate::ports::{IoFuture, Listener, Net, Resettable, Stream};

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
        Box::pin(async move { Ok(self.connect_resettable(address).await?.0) })
    }

    fn connect_resettable(&self, address: SocketAddr) -> IoFuture<'_, Resettable> {
        Box::pin(async move { prepare(TcpStream::connect(address).await?) })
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
        Box::pin(async { Ok(self.accept_resettable().await?.0) })
    }

    fn accept_resettable(&mut self) -> IoFuture<'_, Resettable> {
        Box::pin(async { prepare(self.listener.accept().await?.0) })
    }
}

fn prepare(stream: TcpStream) -> io::Result<Resettable> {
    // The sender has already chosen how to batch its bytes. Batching them again costs a delayed ACK, some 40 ms.
    stream.set_nodelay(true)?;
    let is_to_reset = Arc::new(AtomicBool::new(false));
    let connection = Box::new(Connection { stream, is_to_reset: is_to_reset.clone() });
    Ok((connection, Some(Box::new(move || is_to_reset.store(true, Ordering::Relaxed)))))
}

struct Connection {
    stream: TcpStream,
    is_to_reset: Arc<AtomicBool>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        if self.is_to_reset.load(Ordering::Relaxed) {
            // This fails only if the connection is gone already.
            let _ = self.stream.set_zero_linger();
        }
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

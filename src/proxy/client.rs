//! A client's connection, which can be watched for a hang-up without losing what the client has sent.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::ports::{Resettable, Stream};
use crate::sync::{Arc, Mutex};

/// Each connection may read this far ahead by itself.
const CHUNK: usize = 16 * 1024;
/// All of a proxy's connections together may read this many chunks further: 32 MiB.
pub(super) const SHARED_CHUNKS: usize = 2048;
/// How long a client gets to read our last words.
pub(super) const LINGER: Duration = Duration::from_secs(2);
const TUNNEL_BUFFER: usize = 64 * 1024;

/// Clones share the connection. A stream remembers one waker, so they must all stay in one task.
#[derive(Clone)]
pub(super) struct Client(Arc<Mutex<State>>);

struct State {
    stream: Box<dyn Stream>,
    reset: Option<Box<dyn FnOnce() + Send>>,
    is_reset: bool,
    /// Read from the stream, and not yet handed on.
    ahead: VecDeque<u8>,
    pool: Arc<Semaphore>,
    borrowed: Vec<OwnedSemaphorePermit>,
    bytes_read: u64,
    is_write_blocked: bool,
}

impl Client {
    pub(super) fn new((stream, reset): Resettable, pool: Arc<Semaphore>) -> Self {
        let (ahead, borrowed) = Default::default();
        Self(Arc::new(Mutex::new(State {
            stream,
            reset,
            is_reset: false,
            ahead,
            pool,
            borrowed,
            bytes_read: 0,
            is_write_blocked: false,
        })))
    }

    /// Looks at the first byte and leaves it to be read. `None` if the client hung up without one.
    pub(super) async fn first_byte(&self) -> Option<u8> {
        self.read_ahead(CHUNK).await;
        self.0.lock().ahead.front().copied()
    }

    /// Resolves when the client has hung up. The end of a stream comes behind its data, so that has to be read and kept.
    pub(super) async fn gone(&self) {
        loop {
            let room = {
                let state = self.0.lock();
                (1 + state.borrowed.len()) * CHUNK - state.ahead.len()
            };
            if room == 0 {
                let pool = self.0.lock().pool.clone();
                let chunk = pool.acquire_owned().await.expect("the pool is never closed");
                self.0.lock().borrowed.push(chunk);
            } else if self.read_ahead(room.min(CHUNK)).await == 0 {
                return;
            }
        }
    }

    /// Returns how many bytes came: none, if the stream has ended or failed.
    async fn read_ahead(&self, most: usize) -> usize {
        poll_fn(|context| {
            let mut space = [std::mem::MaybeUninit::uninit(); CHUNK];
            let mut buffer = ReadBuf::uninit(&mut space[..most]);
            let state = &mut *self.0.lock();
            if ready!(Pin::new(&mut state.stream).poll_read(context, &mut buffer)).is_ok() {
                state.ahead.extend(buffer.filled());
            }
            Poll::Ready(buffer.filled().len())
        })
        .await
    }

    /// How many bytes have been handed on.
    pub(super) fn bytes_read(&self) -> u64 {
        self.0.lock().bytes_read
    }

    /// Whether the client has yet to make room for the last write.
    pub(super) fn is_write_blocked(&self) -> bool {
        self.0.lock().is_write_blocked
    }

    /// Has the connection end in a reset, so that the client does not take what it has for the whole.
    pub(super) fn reset(&self) {
        let state = &mut *self.0.lock();
        state.is_reset |= state.reset.take().map(|reset| reset()).is_some();
    }

    /// Closing a socket with unread data resets it, and a reset may overtake the refusal that was just sent. So this
    /// reads on until the client closes too.
    pub(super) async fn close(mut self) {
        if !self.0.lock().is_reset {
            let _ = self.shutdown().await;
            let _ = tokio::io::copy(&mut self, &mut tokio::io::sink()).await;
        }
    }

    fn write_with(
        &self,
        write: impl FnOnce(Pin<&mut Box<dyn Stream>>) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        let state = &mut *self.0.lock();
        let written = write(Pin::new(&mut state.stream));
        state.is_write_blocked = written.is_pending();
        written
    }
}

/// Copies both ways until both have ended, or either fails. The end of one direction is passed on, and a failure as a reset.
/// `stream` is the client's, with any bytes that were read from it too early.
pub(super) async fn tunnel(client: &Client, mut stream: impl Stream, (mut origin, reset): Resettable) {
    if tokio::io::copy_bidirectional_with_sizes(&mut stream, &mut origin, TUNNEL_BUFFER, TUNNEL_BUFFER).await.is_err() {
        client.reset();
        reset.into_iter().for_each(|reset| reset());
    }
}

impl AsyncRead for Client {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let state = &mut *self.0.lock();
        let before = buffer.filled().len();
        if state.ahead.is_empty() {
            ready!(Pin::new(&mut state.stream).poll_read(context, buffer))?;
        } else {
            let oldest = state.ahead.as_slices().0;
            let count = oldest.len().min(buffer.remaining());
            buffer.put_slice(&oldest[..count]);
            state.ahead.drain(..count);
            if state.ahead.is_empty() {
                (state.ahead, state.borrowed) = Default::default();
            }
        }
        state.bytes_read += (buffer.filled().len() - before) as u64;
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Client {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.write_with(|stream| stream.poll_write(context, bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.write_with(|stream| stream.poll_write_vectored(context, slices))
    }

    fn is_write_vectored(&self) -> bool {
        self.0.lock().stream.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.lock().stream).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.lock().stream).poll_shutdown(context)
    }
}

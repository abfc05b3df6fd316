//! Plain HTTP and `CONNECT`. Every request on a connection shows its own credentials and gets its own decision.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_lite::future;
use http_body_util::{Either, Full};
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use hyper::header::{self, HeaderValue};
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Version};
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;

use super::client::{Client, LINGER, tunnel};
use super::dial::dial;
use super::hold::{NoPass, Pass, hold};
use super::origin::{Origin, OriginFailure};
use super::reply::{self, Reply};
use super::{ProxyState, headers};
use crate::Objection;
use crate::network::Protocol;
use crate::ports::Resettable;
use crate::sync::{Arc, Mutex};

type Payload = Either<Incoming, Full<Bytes>>;

/// One client's connection.
struct HttpConnection {
    proxy: Arc<ProxyState>,
    client: Client,
    origin: Origin,
    idle: Mutex<IdleTimer>,
    tunnel: Mutex<Option<(OnUpgrade, Resettable)>>,
}

/// The time between requests, which is all that the handshake limit counts.
struct IdleTimer {
    open_exchanges: usize,
    deadline: Duration,
    bytes_read_before: u64,
}

/// How a request ends without a response from its origin.
enum LocalEnding {
    Reply(Box<Reply>),
    HangUp,
}

impl From<Reply> for LocalEnding {
    fn from(reply: Reply) -> Self {
        Self::Reply(Box::new(reply))
    }
}

pub(super) async fn turn_away(proxy: &ProxyState, client: &Client, objection: Objection) {
    proxy.report(objection);
    proxy.before(proxy.after(LINGER), client.clone().write_all(reply::last_words(objection).as_bytes())).await;
}

pub(super) async fn serve(proxy: &Arc<ProxyState>, client: &Client, deadline: Duration) {
    let connection = Arc::new(HttpConnection {
        proxy: proxy.clone(),
        client: client.clone(),
        origin: Origin::default(),
        idle: Mutex::new(IdleTimer { open_exchanges: 0, deadline, bytes_read_before: 0 }),
        tunnel: Mutex::new(None),
    });
    let service = service_fn(|request| Box::pin(Exchange::open(connection.clone()).answer(request)));
    let serving = Builder::new()
        // Both would read the system's clock.
        .auto_date_header(false)
        .header_read_timeout(None)
        .max_header_size(proxy.config.header_bytes)
        .preserve_header_case(true)
        .serve_connection(TokioIo::new(client.clone()), service)
        .with_upgrades();
    let served = future::or(async { Some(serving.await) }, connection.origin.drive());
    match future::or(served, connection.overdue()).await {
        // hyper has answered these itself.
        Some(Err(error)) if error.is_parse_too_large() => proxy.report(Objection::HeaderSize),
        Some(Err(error)) if error.is_parse() => proxy.report(Objection::Malformed),
        Some(Err(_)) => {}
        Some(Ok(())) => {
            let agreed = connection.tunnel.lock().take();
            drop(connection);
            if let Some((upgrade, origin)) = agreed
                && let Ok(upgraded) = upgrade.await
            {
                tunnel(client, TokioIo::new(upgraded), origin).await;
            }
        }
        // A connection that was merely kept alive is closed without a word, which could be taken for a response.
        None if client.bytes_read() == connection.idle.lock().bytes_read_before => {}
        None => turn_away(proxy, client, Objection::HandshakeTime).await,
    }
}

impl HttpConnection {
    /// Resolves when the client has taken too long over its next request. Poll it after the connection, in the same
    /// task: nothing else tells it that a response has gone out.
    async fn overdue<T>(&self) -> Option<T> {
        let Self { proxy, client, idle, .. } = self;
        // hyper may have the tail of a response in hand after its exchange has ended.
        let is_busy = || idle.lock().open_exchanges > 0 || client.is_write_blocked();
        loop {
            if is_busy() {
                future::poll_fn(|_| if is_busy() { Poll::Pending } else { Poll::Ready(()) }).await;
                idle.lock().deadline = proxy.after(proxy.config.handshake_time);
            }
            let deadline = idle.lock().deadline;
            if proxy.now() >= deadline {
                return None;
            }
            proxy.session.ports.clock.sleep_until(deadline).await;
        }
    }

    async fn respond(&self, mut request: Request<Incoming>) -> Result<Response<Payload>, LocalEnding> {
        let proxy = &*self.proxy;
        let bearer =
            headers::bearer(request.headers(), &proxy.keyring).ok_or_else(|| self.object(Objection::Credentials))?;
        let target = headers::target(request.method(), request.uri()).map_err(|objection| self.object(objection))?;
        let method = request.method().clone();
        let (protocol, method) = if method == Method::CONNECT {
            (Protocol::Https, None)
        } else {
            if !headers::take_a_hop(&method, request.headers_mut()) {
                return Err(reply::last_hop(&method).into());
            }
            headers::readdress(&mut request).map_err(|objection| self.object(objection))?;
            (Protocol::Http, Some(method.as_str()))
        };
        match hold(proxy, &self.client, &bearer, target, protocol, method).await {
            Ok(pass) if protocol == Protocol::Https => self.open_tunnel(pass, request).await,
            Ok(pass) => self.forward(pass, request).await,
            Err(NoPass::Refused(refusal)) => Err(reply::refusal(refusal).into()),
            Err(NoPass::Revoked) => Err(reply::objection(Objection::Credentials).into()),
            Err(NoPass::ClientGone) => Err(LocalEnding::HangUp),
        }
    }

    async fn open_tunnel(&self, pass: Pass, request: Request<Incoming>) -> Result<Response<Payload>, LocalEnding> {
        let (origin, _) = dial(&self.proxy, &pass).await.map_err(|error| reply::origin_failed(&error))?;
        *self.tunnel.lock() = Some((hyper::upgrade::on(request), origin));
        Ok(Response::new(Either::Right(Full::default())))
    }

    async fn forward(&self, pass: Pass, request: Request<Incoming>) -> Result<Response<Payload>, LocalEnding> {
        let mut response = self.origin.send(&self.proxy, pass, request).await.map_err(|failure| match failure {
            OriginFailure::Failed(error) => reply::origin_failed(&error).into(),
            OriginFailure::Stale => LocalEnding::HangUp,
        })?;
        let unusable = |why: String| reply::origin_failed(&io::Error::other(why));
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            return Err(unusable("it switched protocols unasked".to_owned()).into());
        }
        headers::strip(response.headers_mut()).map_err(|objection| unusable(objection.to_string()))?;
        *response.version_mut() = Version::HTTP_11;
        Ok(response.map(Either::Left))
    }

    fn object(&self, objection: Objection) -> Reply {
        self.proxy.report(objection);
        reply::objection(objection)
    }
}

/// Lasts from a request's head to the end of its response's body.
struct Exchange(Arc<HttpConnection>);

impl Exchange {
    fn open(connection: Arc<HttpConnection>) -> Self {
        connection.idle.lock().open_exchanges += 1;
        Self(connection)
    }

    async fn answer(self, request: Request<Incoming>) -> io::Result<Response<ExchangeBody>> {
        let is_connect = request.method() == Method::CONNECT;
        let is_old = request.version() == Version::HTTP_10 && !is_connect;
        let mut response = match self.0.respond(request).await {
            Ok(response) => response,
            Err(LocalEnding::HangUp) => return Err(io::ErrorKind::ConnectionAborted.into()),
            Err(LocalEnding::Reply(mut reply)) => {
                if is_connect {
                    // Whatever the client sent ahead for its tunnel must not be read as a request.
                    reply.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
                }
                (*reply).map(Either::Right)
            }
        };
        if is_old {
            // RFC 9112, section 9.3: a proxy keeps no connection to such a client alive. hyper closes it after a response in that version.
            *response.version_mut() = Version::HTTP_10;
        }
        Ok(response.map(|payload| ExchangeBody { payload, ends_by_closing: is_old, exchange: self }))
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let HttpConnection { proxy, client, idle, .. } = &*self.0;
        let idle = &mut *idle.lock();
        idle.open_exchanges -= 1;
        (idle.deadline, idle.bytes_read_before) = (proxy.after(proxy.config.handshake_time), client.bytes_read());
    }
}

/// A response's body, which keeps its exchange open.
struct ExchangeBody {
    payload: Payload,
    /// Then only a reset tells a body that was cut short from a whole one.
    ends_by_closing: bool,
    exchange: Exchange,
}

impl Body for ExchangeBody {
    type Data = Bytes;
    type Error = <Payload as Body>::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let frame = Pin::new(&mut self.payload).poll_frame(context);
        if self.ends_by_closing && matches!(frame, Poll::Ready(Some(Err(_)))) {
            self.exchange.0.client.reset();
        }
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.payload.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.payload.size_hint()
    }
}

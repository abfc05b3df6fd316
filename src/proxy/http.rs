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
use super::hold::{Pass, Stop, hold};
use super::origin::{Failure, Origin};
use super::reply::{self, Reply};
use super::{Front, headers};
use crate::Objection;
use crate::network::Protocol;
use crate::ports::Stream;
use crate::sync::{Arc, Mutex};

type Payload = Either<Incoming, Full<Bytes>>;

/// One client's connection.
struct Conversation {
    front: Arc<Front>,
    client: Client,
    origin: Origin,
    lull: Mutex<Lull>,
    tunnel: Mutex<Option<(OnUpgrade, Box<dyn Stream>)>>,
}

/// The time between requests, which is all that the handshake limit counts.
struct Lull {
    open_exchanges: usize,
    deadline: Duration,
    bytes_read_before: u64,
}

/// How a request ends without a response from its origin.
enum Short {
    Reply(Box<Reply>),
    HangUp,
}

impl From<Reply> for Short {
    fn from(reply: Reply) -> Self {
        Self::Reply(Box::new(reply))
    }
}

pub(super) async fn turn_away(front: &Front, client: &Client, objection: Objection) {
    front.report(objection);
    front.before(front.after(LINGER), client.clone().write_all(reply::last_words(objection).as_bytes())).await;
}

pub(super) async fn serve(front: &Arc<Front>, client: &Client, deadline: Duration) {
    let talk = Arc::new(Conversation {
        front: front.clone(),
        client: client.clone(),
        origin: Origin::default(),
        lull: Mutex::new(Lull { open_exchanges: 0, deadline, bytes_read_before: 0 }),
        tunnel: Mutex::new(None),
    });
    let service = service_fn(|request| Box::pin(Exchange::open(talk.clone()).answer(request)));
    let connection = Builder::new()
        // Both would read the system's clock.
        .auto_date_header(false)
        .header_read_timeout(None)
        .max_header_size(front.config.header_bytes)
        .preserve_header_case(true)
        .serve_connection(TokioIo::new(client.clone()), service)
        .with_upgrades();
    let served = future::or(async { Some(connection.await) }, talk.origin.drive());
    match future::or(served, talk.overdue()).await {
        // hyper has answered these itself.
        Some(Err(error)) if error.is_parse_too_large() => front.report(Objection::HeaderSize),
        Some(Err(error)) if error.is_parse() => front.report(Objection::Malformed),
        Some(Err(_)) => {}
        Some(Ok(())) => {
            let agreed = talk.tunnel.lock().take();
            drop(talk);
            if let Some((upgrade, origin)) = agreed
                && let Ok(upgraded) = upgrade.await
            {
                tunnel(TokioIo::new(upgraded), origin).await;
            }
        }
        // A connection that was merely kept alive is closed without a word, which could be taken for a response.
        None if client.bytes_read() == talk.lull.lock().bytes_read_before => {}
        None => turn_away(front, client, Objection::HandshakeTime).await,
    }
}

impl Conversation {
    /// Resolves when the client has taken too long over its next request. Poll it after the connection, in the same
    /// task: nothing else tells it that a response has gone out.
    async fn overdue<T>(&self) -> Option<T> {
        let Self { front, client, lull, .. } = self;
        // hyper may have the tail of a response in hand after its exchange has ended.
        let is_busy = || lull.lock().open_exchanges > 0 || client.is_write_blocked();
        loop {
            if is_busy() {
                future::poll_fn(|_| if is_busy() { Poll::Pending } else { Poll::Ready(()) }).await;
                lull.lock().deadline = front.after(front.config.handshake_time);
            }
            let deadline = lull.lock().deadline;
            if front.now() >= deadline {
                return None;
            }
            front.session.ports.clock.sleep_until(deadline).await;
        }
    }

    async fn respond(&self, mut request: Request<Incoming>) -> Result<Response<Payload>, Short> {
        let front = &*self.front;
        let bearer =
            headers::bearer(request.headers(), &front.keyring).ok_or_else(|| self.object(Objection::Credentials))?;
        let target = headers::target(request.method(), request.uri()).map_err(|objection| self.object(objection))?;
        let method = request.method().clone();
        let (protocol, method) = if method == Method::CONNECT {
            (Protocol::Https, None)
        } else {
            headers::readdress(&mut request).map_err(|objection| self.object(objection))?;
            (Protocol::Http, Some(method.as_str()))
        };
        match hold(front, &self.client, &bearer, target, protocol, method).await {
            Ok(pass) if protocol == Protocol::Https => self.open_tunnel(pass, request).await,
            Ok(pass) => self.forward(pass, request).await,
            Err(Stop::Refused(refusal)) => Err(reply::refusal(refusal).into()),
            Err(Stop::Revoked) => Err(reply::objection(Objection::Credentials).into()),
            Err(Stop::ClientGone) => Err(Short::HangUp),
        }
    }

    async fn open_tunnel(&self, pass: Pass, request: Request<Incoming>) -> Result<Response<Payload>, Short> {
        let (origin, _) = dial(&self.front, &pass).await.map_err(|error| reply::origin_failed(&error))?;
        *self.tunnel.lock() = Some((hyper::upgrade::on(request), origin));
        Ok(Response::new(Either::Right(Full::default())))
    }

    async fn forward(&self, pass: Pass, request: Request<Incoming>) -> Result<Response<Payload>, Short> {
        let mut response = self.origin.send(&self.front, pass, request).await.map_err(|failure| match failure {
            Failure::Failed(error) => reply::origin_failed(&error).into(),
            Failure::Stale => Short::HangUp,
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
        self.front.report(objection);
        reply::objection(objection)
    }
}

/// Lasts from a request's head to the end of its response's body.
struct Exchange(Arc<Conversation>);

impl Exchange {
    fn open(talk: Arc<Conversation>) -> Self {
        talk.lull.lock().open_exchanges += 1;
        Self(talk)
    }

    async fn answer(self, request: Request<Incoming>) -> io::Result<Response<Watched>> {
        let is_connect = request.method() == Method::CONNECT;
        let response = match self.0.respond(request).await {
            Ok(response) => response,
            Err(Short::HangUp) => return Err(io::ErrorKind::ConnectionAborted.into()),
            Err(Short::Reply(mut reply)) => {
                if is_connect {
                    // Whatever the client sent ahead for its tunnel must not be read as a request.
                    reply.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
                }
                (*reply).map(Either::Right)
            }
        };
        Ok(response.map(|payload| Watched { payload, _exchange: self }))
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let Conversation { front, client, lull, .. } = &*self.0;
        let lull = &mut *lull.lock();
        lull.open_exchanges -= 1;
        (lull.deadline, lull.bytes_read_before) = (front.after(front.config.handshake_time), client.bytes_read());
    }
}

/// A response's body, which keeps its exchange open.
struct Watched {
    payload: Payload,
    _exchange: Exchange,
}

impl Body for Watched {
    type Data = Bytes;
    type Error = <Payload as Body>::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        Pin::new(&mut self.payload).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.payload.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.payload.size_hint()
    }
}

//! A client's connection to its latest origin. It is kept for the next request, if that is allowed to the same place.

use std::future::poll_fn;
use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::task::Poll;

use hyper::body::Incoming;
use hyper::client::conn::http1::{self, Builder, SendRequest};
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;

use super::ProxyState;
use super::dial::dial;
use super::hold::Pass;
use super::target::Target;
use crate::ports::Stream;
use crate::sync::Mutex;

/// hyper's own limit of 100 is too few for a site that sets many cookies.
const RESPONSE_FIELDS: usize = 1000;

type Connection = http1::Connection<TokioIo<Box<dyn Stream>>, Incoming>;

#[derive(Default)]
pub(super) struct Origin {
    connection: Mutex<Option<Box<Connection>>>,
    idle: Mutex<Option<OriginConnection>>,
}

struct OriginConnection {
    target: Target,
    address: IpAddr,
    sender: SendRequest<Incoming>,
}

pub(super) enum OriginFailure {
    Failed(io::Error),
    /// The origin closed a kept connection as the request went out. Only the client knows whether to repeat it.
    Stale,
}

impl Origin {
    /// Moves the connection's bytes, and never ends. Poll it after whatever calls [`Origin::send`], in the same task.
    pub(super) async fn drive<T>(&self) -> T {
        poll_fn(|context| {
            self.connection.lock().take_if(|connection| Pin::new(connection).poll(context).is_ready());
            Poll::Pending
        })
        .await
    }

    pub(super) async fn send(
        &self,
        proxy: &ProxyState,
        pass: Pass,
        mut request: Request<Incoming>,
    ) -> Result<Response<Incoming>, OriginFailure> {
        let kept = self.idle.lock().take();
        if let Some(mut link) = kept.filter(|link| link.is_covered_by(&pass))
            && link.sender.ready().await.is_ok()
        {
            match link.sender.try_send_request(request).await {
                Ok(response) => return Ok(self.keep(link, response)),
                Err(mut error) => request = error.take_message().ok_or(OriginFailure::Stale)?,
            }
        }
        *self.connection.lock() = None;
        let failed = |error| OriginFailure::Failed(io::Error::other(error));
        let ((stream, _), address) = dial(proxy, &pass).await.map_err(OriginFailure::Failed)?;
        let handshake =
            Builder::new().preserve_header_case(true).max_headers(RESPONSE_FIELDS).handshake(TokioIo::new(stream));
        let (mut sender, connection) = handshake.await.map_err(failed)?;
        *self.connection.lock() = Some(Box::new(connection));
        let response = sender.send_request(request).await.map_err(failed)?;
        Ok(self.keep(OriginConnection { target: pass.target().clone(), address, sender }, response))
    }

    fn keep(&self, link: OriginConnection, response: Response<Incoming>) -> Response<Incoming> {
        *self.idle.lock() = Some(link);
        response
    }
}

impl OriginConnection {
    fn is_covered_by(&self, pass: &Pass) -> bool {
        self.target == *pass.target() && (pass.checked().is_empty() || pass.checked().contains(&self.address))
    }
}

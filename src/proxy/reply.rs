//! The HTTP responses that the proxy makes itself.

use std::fmt;
use std::io;

use http_body_util::Full;
use hyper::body::Bytes;
use hyper::header::{self, HeaderValue};
use hyper::{Method, Response, StatusCode};

use crate::Objection;
use crate::network::Refusal;

pub(super) type Reply = Response<Full<Bytes>>;

const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

pub(super) fn refusal(refusal: Refusal) -> Reply {
    let mut reply = text(StatusCode::FORBIDDEN, format_args!("the request was blocked: {refusal}"));
    reply.headers_mut().insert("x-proxy-error", HeaderValue::from_static(refusal.reason().header()));
    reply
}

pub(super) fn objection(objection: Objection) -> Reply {
    let mut reply = text(status(objection), objection);
    if objection == Objection::Credentials {
        reply.headers_mut().insert(header::PROXY_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"permitsim\""));
    }
    reply
}

/// The same as bytes, for a client whose request hyper has not read and so cannot answer.
pub(super) fn last_words(objection: Objection) -> String {
    let (status, body) = (status(objection), body(objection));
    let length = body.len();
    format!(
        "HTTP/1.1 {status}\r\ncontent-type: {PLAIN_TEXT}\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n{body}"
    )
}

/// To a request that may be forwarded no further. An echo of `TRACE` would hold the proxy's password.
pub(super) fn last_hop(method: &Method) -> Reply {
    let status = if method == Method::OPTIONS { StatusCode::OK } else { StatusCode::NOT_IMPLEMENTED };
    text(status, "Max-Forwards is 0, so the request ends at the proxy")
}

pub(super) fn origin_failed(error: &io::Error) -> Reply {
    let is_late = error.kind() == io::ErrorKind::TimedOut;
    let status = if is_late { StatusCode::GATEWAY_TIMEOUT } else { StatusCode::BAD_GATEWAY };
    text(status, format_args!("the request was allowed, but its host gave no usable answer: {error}"))
}

fn status(objection: Objection) -> StatusCode {
    match objection {
        Objection::Credentials => StatusCode::PROXY_AUTHENTICATION_REQUIRED,
        Objection::Malformed | Objection::Target | Objection::Scheme => StatusCode::BAD_REQUEST,
        Objection::TransferCoding | Objection::SocksCommand => StatusCode::NOT_IMPLEMENTED,
        Objection::HeaderSize => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
        Objection::HandshakeTime => StatusCode::REQUEST_TIMEOUT,
        Objection::Connections => StatusCode::SERVICE_UNAVAILABLE,
    }
}

fn text(status: StatusCode, message: impl fmt::Display) -> Reply {
    let mut reply = Response::new(body(message).into());
    *reply.status_mut() = status;
    reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(PLAIN_TEXT));
    reply
}

fn body(message: impl fmt::Display) -> String {
    format!("permitsim: {message}\n")
}

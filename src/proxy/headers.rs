//! What a request's head tells the proxy, and which of its fields go no further.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::uri::Scheme;
use hyper::{Method, Request, Uri, Version};

use super::credentials::{Bearer, Keyring};
use super::target::Target;
use crate::Objection;
use crate::sync::Arc;

/// Without `Trailer`, hyper sends no trailers either, so none of these can travel in one.
const HOP_BY_HOP: [&str; 10] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authentication-info",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

pub(super) fn bearer(headers: &HeaderMap, keyring: &Keyring) -> Option<Arc<Bearer>> {
    let (scheme, encoded) = headers.get(header::PROXY_AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let pair = BASE64_STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let colon = memchr::memchr(b':', &pair)?;
    keyring.verify(&pair[..colon], &pair[colon + 1..])
}

/// The request line alone decides. `Host` is the client's to forge.
pub(super) fn target(method: &Method, uri: &Uri) -> Result<Target, Objection> {
    let default_port = match (method == Method::CONNECT, uri.scheme()) {
        (true, None) => None,
        (true, Some(_)) => return Err(Objection::Target),
        (false, Some(scheme)) if *scheme == Scheme::HTTP => Some(80),
        (false, _) => return Err(Objection::Scheme),
    };
    let authority = uri.authority().ok_or(Objection::Target)?;
    // `Authority::port` takes a port that is out of range for none, and `http://a.com@b.com` is a way to mislead.
    let port = match authority.as_str().strip_prefix(authority.host()).filter(|rest| !rest.contains('@')) {
        Some("" | ":") => default_port,
        Some(_) => authority.port_u16(),
        None => None,
    };
    Target::named(authority.host(), port.ok_or(Objection::Target)?)
}

/// Counts down `Max-Forwards`, as RFC 9110 asks in section 7.6.2. False if the request is to go no further.
pub(super) fn take_a_hop(method: &Method, headers: &mut HeaderMap) -> bool {
    let left = headers.get(header::MAX_FORWARDS).and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
    match left.filter(|_| matches!(*method, Method::OPTIONS | Method::TRACE)) {
        Some(0) => return false,
        Some(left) => drop(headers.insert(header::MAX_FORWARDS, (left - 1).into())),
        None => {}
    }
    true
}

/// Turns a request to the proxy into one to its origin.
pub(super) fn readdress<B>(request: &mut Request<B>) -> Result<(), Objection> {
    let is_chunked = request.headers().contains_key(header::TRANSFER_ENCODING);
    strip(request.headers_mut())?;
    if is_chunked {
        // Left to itself, hyper would send a GET of unknown length without its body.
        request.headers_mut().insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    let uri = std::mem::take(request.uri_mut());
    // A server with several sites goes by `Host`, and only the one in the request line was allowed.
    let host = uri.authority().and_then(|authority| HeaderValue::from_str(authority.as_str()).ok());
    request.headers_mut().insert(header::HOST, host.ok_or(Objection::Target)?);
    let path = uri.query().map_or_else(|| uri.path().parse(), |query| format!("{}?{query}", uri.path()).parse());
    *request.uri_mut() = path.map_err(|_| Objection::Malformed)?;
    *request.version_mut() = Version::HTTP_11;
    Ok(())
}

/// Removes the fields that belong to one connection, from a request or a response.
pub(super) fn strip(headers: &mut HeaderMap) -> Result<(), Objection> {
    // hyper undoes only `chunked`. Any other coding would go on with nothing to say that it is there.
    match &listed(headers, header::TRANSFER_ENCODING)[..] {
        [] => {}
        [only] if only == "chunked" => drop(headers.remove(header::CONTENT_LENGTH)),
        _ => return Err(Objection::TransferCoding),
    }
    for name in listed(headers, header::CONNECTION).iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
    Ok(())
}

fn listed(headers: &HeaderMap, name: header::HeaderName) -> Vec<String> {
    let items = headers.get_all(name).into_iter().flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
    items.map(|item| String::from_utf8_lossy(item.trim_ascii()).to_ascii_lowercase()).collect()
}

//! What is seen on a network that has clients and origins. All of it comes from their side, or from the proxy's ports.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use super::{ClientNo, Departure, HostWish, RequestNo, SessionNo};
use crate::scenario::Link;

#[derive(Clone, Debug, Hash)]
pub(crate) enum Wire {
    /// A client sets out, on a new connection or on the one that another has kept alive.
    Sent {
        client: ClientNo,
        session: SessionNo,
        wish: Arc<HostWish>,
        reuses: Option<ClientNo>,
    },
    /// The proxy has read what the client wants, and puts it to the session as this request.
    Arrived {
        client: ClientNo,
        request: RequestNo,
    },
    /// What a lookup gave the engine. Nothing, if it failed.
    Resolved {
        client: ClientNo,
        addresses: Vec<IpAddr>,
    },
    /// The proxy opens a connection while it serves this client.
    Dialed {
        client: ClientNo,
        origin: SocketAddr,
    },
    /// An origin got this client's bytes.
    Received {
        client: ClientNo,
        origin: SocketAddr,
    },
    /// An origin got bytes that no client meant for it, such as credentials.
    Strayed {
        origin: SocketAddr,
        bytes: String,
    },
    Heard {
        client: ClientNo,
        response: Response,
    },
    /// The client hangs up, or loses its credentials. The proxy has yet to notice.
    Left {
        client: ClientNo,
        how: Departure,
    },
    Changed {
        link: Link,
        how: Change,
    },
}

/// What a client hears in the end.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Response {
    /// The answer to its own bytes.
    Origin,
    /// From the proxy, with its `x-proxy-error`.
    Http(u16, Option<String>),
    Socks(u8),
    /// SOCKS5 authentication failed.
    Unauthorized,
    /// Something that is not HTTP, or the answer to another client.
    Garbled,
    /// The connection was refused, closed or reset.
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Change {
    Slowed(Duration),
    Held,
    Partitioned,
    Healed,
    Reset,
}

impl fmt::Display for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Origin => f.write_str("origin"),
            Self::Http(status, None) => write!(f, "{status}"),
            Self::Http(status, Some(error)) => write!(f, "{status} {error}"),
            Self::Socks(reply) => write!(f, "socks {reply}"),
            Self::Unauthorized => f.write_str("socks unauthorized"),
            Self::Garbled => f.write_str("garbled"),
            Self::Closed => f.write_str("closed"),
        }
    }
}

//! What is seen on a network that has clients and origins. All of it comes from their side, or from the proxy's ports.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Departure;

#[derive(Clone, Debug, Hash, Serialize, Deserialize, strum::VariantNames)]
#[serde(tag = "event", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ClientEvent {
    /// What a lookup gave the engine. Nothing, if it failed.
    Resolved {
        addresses: Vec<IpAddr>,
    },
    /// The proxy opens a connection while it serves this client.
    Dialed {
        origin: SocketAddr,
    },
    /// An origin got this client's bytes.
    Received {
        origin: SocketAddr,
    },
    Heard {
        response: ClientResponse,
    },
    /// The client hangs up, or loses its credentials. The proxy has yet to notice.
    Left {
        how: Departure,
    },
}

/// What a client hears in the end.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ClientResponse {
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

/// What lies between the proxies and some of their peers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Link {
    Clients,
    Origins,
    /// The last stretch to one origin, behind [`Link::Origins`].
    Origin(IpAddr),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LinkChange {
    Slowed(Duration),
    Held,
    Partitioned,
    Healed,
    Reset,
}

impl fmt::Display for ClientResponse {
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

impl TryFrom<String> for Link {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match (text.as_str(), text.parse()) {
            ("clients", _) => Ok(Self::Clients),
            ("origins", _) => Ok(Self::Origins),
            (_, Ok(address)) => Ok(Self::Origin(address)),
            _ => Err(format!("{text:?} is no link; write \"clients\", \"origins\" or one origin's IP address")),
        }
    }
}

impl From<Link> for String {
    fn from(link: Link) -> Self {
        link.to_string()
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Clients => f.write_str("clients"),
            Self::Origins => f.write_str("origins"),
            Self::Origin(address) => address.fmt(f),
        }
    }
}

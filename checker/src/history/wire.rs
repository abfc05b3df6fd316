//! What is seen on a network that has clients and origins. All of it comes from their side, or from the proxy's ports.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Departure;
use crate::read::{EnvironmentId, Host, Protocol};

#[derive(Clone, Debug, Hash, Serialize, Deserialize, strum::VariantNames)]
#[serde(tag = "event", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ClientEvent {
    /// It is about to send what no proxy may take.
    Misbehaves {
        flaw: ClientFlaw,
    },
    /// One of its HTTP messages, or one for it. In a tunnel it is the message inside.
    Message {
        leg: Leg,
        message: Box<Message>,
    },
    /// An attempt to reach its origin at this address, or to get an answer there, meets this.
    OriginFails {
        origin: SocketAddr,
        flaw: OriginFlaw,
    },
    /// What the proxy tells the program that embeds it.
    ProxyReported {
        report: ProxyReport,
    },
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

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProxyReport {
    Arrived { host: Host, protocol: Protocol, port: u16, method: Option<String>, environment: Option<EnvironmentId> },
    TurnedAway,
    Unreachable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ClientFlaw {
    NoCredentials,
    WrongPassword,
    EmptyPassword,
    ShortPassword,
    LongPassword,
    UnknownUser,
    OthersPassword,
    ExpiredCredentials,
    OtherScheme,
    NumericHost,
    ZonedHost,
    LongHost,
    OddHost,
    PortZero,
    PortTooLarge,
    NoPort,
    UserInUrl,
    HttpsUrl,
    NoHost,
    UrlForTunnel,
    Garbage,
    Gzip,
    LargeHeader,
    ManyFields,
    Stall,
    Bind,
    UnknownAddressType,
    WrongLoginVersion,
}

impl ClientFlaw {
    /// Whether a client that speaks this protocol can have it.
    pub fn fits(self, protocol: Protocol) -> bool {
        let is_socks = matches!(protocol, Protocol::Socks5Tcp | Protocol::Socks5Udp);
        match self {
            Self::HttpsUrl | Self::NoHost | Self::Gzip => protocol == Protocol::Http,
            Self::NoPort | Self::UrlForTunnel => protocol == Protocol::Https,
            Self::OtherScheme | Self::PortTooLarge | Self::UserInUrl | Self::LargeHeader | Self::ManyFields => {
                !is_socks
            }
            Self::Bind | Self::UnknownAddressType | Self::WrongLoginVersion => is_socks,
            Self::NoCredentials
            | Self::WrongPassword
            | Self::EmptyPassword
            | Self::ShortPassword
            | Self::LongPassword
            | Self::UnknownUser
            | Self::OthersPassword
            | Self::ExpiredCredentials
            | Self::NumericHost
            | Self::ZonedHost
            | Self::LongHost
            | Self::OddHost
            | Self::PortZero
            | Self::Garbage
            | Self::Stall => true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum OriginFlaw {
    Refused,
    Unreachable,
    /// The connection is neither made nor refused.
    Silent,
    /// The answer is not HTTP.
    Garbage,
    /// The answer is a 101 that nobody asked for.
    Upgrade,
    /// The answer has a transfer coding other than `chunked`.
    Gzip,
}

impl OriginFlaw {
    /// Otherwise it is in the answer, where only plain HTTP lets the proxy see it.
    pub fn prevents_a_connection(self) -> bool {
        matches!(self, Self::Refused | Self::Unreachable | Self::Silent)
    }
}

/// Where a message is seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Leg {
    FromClient,
    AtOrigin,
    FromOrigin,
    AtClient,
    /// The client is told to go on and send its body.
    Continue,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Message {
    pub first_line: String,
    pub fields: Vec<(String, String)>,
    /// Of the body, without its framing.
    pub body_length: usize,
    pub body_digest: u32,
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

//! The ways to reach a host through the proxy, and their several spellings.

use serde::{Deserialize, Serialize};

/// How a request reaches its host. Serializes as rule files spell it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Protocol {
    /// Plain HTTP.
    Http,
    /// A `CONNECT` tunnel.
    Https,
    /// A SOCKS5 TCP connection.
    #[serde(alias = "socks5-tcp")]
    Socks5Tcp,
    /// A SOCKS5 UDP association.
    #[serde(alias = "socks5-udp")]
    Socks5Udp,
}

impl Protocol {
    /// The spelling in prompts and messages, as in `socks5-tcp://host:80`.
    pub fn label(self) -> &'static str {
        match self {
            Self::Socks5Tcp => "socks5-tcp",
            Self::Socks5Udp => "socks5-udp",
            Self::Http | Self::Https => self.in_rule(),
        }
    }

    /// The spelling of a rule's `protocol` argument.
    pub fn in_rule(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
            Self::Socks5Tcp => "socks5_tcp",
            Self::Socks5Udp => "socks5_udp",
        }
    }
}

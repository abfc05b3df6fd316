//! Hosts in their one normal form, and which addresses are public.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use ipnet::{Ipv4Net, Ipv6Net};
use serde::{Deserialize, Serialize};

/// A name or an address, normalized. Normalizing it again changes nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String")]
pub struct Host(Arc<str>);

impl Host {
    /// Drops outer whitespace, brackets, a port and trailing dots, lowercases ASCII, and writes a zone's `%25` as `%`.
    pub fn new(text: &str) -> Self {
        // In this order no step makes work for an earlier one, so one pass gives what repeating them would.
        let mut text = text.trim();
        if let Some((inside, _)) = text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            text = inside.trim();
        }
        if let Some((name, port)) = text.split_once(':')
            && !port.contains(':')
        {
            text = name;
        }
        text = text.trim_end_matches(|c: char| c == '.' || c.is_whitespace());
        if let Some((address, zone)) = split_zone(text) {
            return Self(format!("{address}%{}", zone.trim_start_matches("25")).to_ascii_lowercase().into());
        }
        if text.bytes().any(|byte| byte.is_ascii_uppercase()) {
            return Self(text.to_ascii_lowercase().into());
        }
        Self(text.into())
    }

    /// The normal form.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The address that it spells, without its zone.
    pub fn address(&self) -> Option<IpAddr> {
        self.bare_address().unwrap_or(&self.0).parse().ok()
    }

    /// The bare address, if this is an address with a zone.
    pub fn without_zone(&self) -> Option<Host> {
        self.bare_address().map(|address| Self(address.into()))
    }

    /// Whether it is `localhost` or an address that is not public.
    pub fn is_local(&self) -> bool {
        self.as_str() == "localhost" || self.address().is_some_and(|address| !is_public(address))
    }

    /// Whether a domain list would take it as an exact entry.
    pub fn is_pattern_free(&self) -> bool {
        !self.0.is_empty() && !self.0.contains(|c| matches!(c, '*' | '?') || is_banned_in_patterns(c))
    }

    /// [`Self::without_zone`], borrowed.
    pub(super) fn bare_address(&self) -> Option<&str> {
        split_zone(&self.0).map(|(address, _)| address)
    }
}

impl From<String> for Host {
    fn from(text: String) -> Self {
        Self::new(&text)
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

fn split_zone(text: &str) -> Option<(&str, &str)> {
    text.split_once('%').filter(|(address, _)| address.parse::<IpAddr>().is_ok())
}

/// Whether a pattern that still holds this character once normalized is invalid.
pub(super) fn is_banned_in_patterns(c: char) -> bool {
    matches!(c, '{' | '}' | '\\' | '/' | '[' | ']') || c.is_whitespace()
}

const fn v4(a: u8, b: u8, c: u8, bits: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, 0), bits)
}

const fn v6(first: u16, bits: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(first, 0, 0, 0, 0, 0, 0, 0), bits)
}

const NOT_PUBLIC_V4: [Ipv4Net; 14] = [
    v4(0, 0, 0, 8),
    v4(10, 0, 0, 8),
    v4(100, 64, 0, 10),
    v4(127, 0, 0, 8),
    v4(169, 254, 0, 16),
    v4(172, 16, 0, 12),
    v4(192, 0, 0, 24),
    v4(192, 0, 2, 24),
    v4(192, 168, 0, 16),
    v4(198, 18, 0, 15),
    v4(198, 51, 100, 24),
    v4(203, 0, 113, 24),
    v4(224, 0, 0, 4),
    v4(240, 0, 0, 4),
];

const NOT_PUBLIC_V6: [Ipv6Net; 3] = [v6(0xfc00, 7), v6(0xfe80, 10), v6(0xff00, 8)];

/// Whether the address is outside every local, private and reserved range.
pub fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => !NOT_PUBLIC_V4.iter().any(|range| range.contains(&address)),
        // `to_ipv4` takes the mapped and the compatible form. So `::` and `::1` fall in 0/8.
        IpAddr::V6(address) => match address.to_ipv4() {
            Some(inner) => is_public(inner.into()),
            None => !NOT_PUBLIC_V6.iter().any(|range| range.contains(&address)),
        },
    }
}

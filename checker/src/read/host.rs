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

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json, to_value};

    use super::*;

    #[test]
    fn hosts_take_their_normal_form() {
        for (text, normal) in [
            (" Api.GitHub.com.:443 ", "api.github.com"),
            ("[::1]:80", "::1"),
            ("::1", "::1"),
            ("a.com:http", "a.com"),
            (":80", ""),
            ("É.COM", "É.com"),
            ("[FE80::1%25Eth0]", "fe80::1%eth0"),
            ("fe80::1%2525a", "fe80::1%a"),
            ("a%25b", "a%25b"),
            ("[a.com:80]", "a.com"),
            ("a. . ", "a"),
        ] {
            assert_eq!(Host::new(text).as_str(), normal, "{text:?}");
            assert_eq!(to_value(from_value::<Host>(json!(text)).unwrap()).unwrap(), normal);
        }
    }

    /// The proxy's steps, each taken once.
    fn normalize_once(text: &str) -> String {
        let text = text.trim();
        let text = match (text.starts_with('['), text.find(']')) {
            (true, Some(end)) => &text[1..end],
            _ if text.matches(':').count() == 1 => text.split(':').next().unwrap(),
            _ => text,
        };
        let text = text.trim_end_matches('.').to_ascii_lowercase();
        match text.split_once("%25") {
            Some((address, zone)) if address.parse::<IpAddr>().is_ok() => format!("{address}%{zone}"),
            _ => text,
        }
    }

    #[test]
    fn one_pass_gives_what_repeating_the_steps_would() {
        let pieces = ["", "[", "]", ":", ".", " ", "A", "::1", "%", "25"];
        for number in 0..100_000 {
            let text = [1, 10, 100, 1000, 10_000].map(|unit| pieces[number / unit % 10]).concat();
            let mut normal = text.clone();
            while normalize_once(&normal) != normal {
                normal = normalize_once(&normal);
            }
            assert_eq!(Host::new(&text).as_str(), normal, "{text:?}");
        }
    }

    #[test]
    fn a_zone_is_not_part_of_the_address() {
        let host = Host::new("[fe80::1%25eth0]");
        assert_eq!(host.address(), "fe80::1".parse().ok());
        assert_eq!(host.without_zone(), Some(Host::new("fe80::1")));
        assert!(host.is_local());
        assert_eq!(Host::new("fe80::1").without_zone(), None);
        assert_eq!(Host::new("a%b").without_zone(), None);
    }

    #[test]
    fn only_localhost_is_a_local_name() {
        assert!(Host::new("LocalHost.").is_local());
        assert!(!Host::new("a.localhost").is_local());
        assert!(!Host::new("8.8.8.8").is_local());
    }

    #[test]
    fn each_range_ends_where_it_should() {
        let inside = "0.0.0.0 0.255.255.255 10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.0 \
        127.255.255.255 169.254.0.0 169.254.255.255 172.16.0.0 172.31.255.255 192.0.0.0 192.0.0.255 192.0.2.0 \
        192.0.2.255 192.168.0.0 192.168.255.255 198.18.0.0 198.19.255.255 198.51.100.0 198.51.100.255 \
        203.0.113.0 203.0.113.255 224.0.0.0 239.255.255.255 240.0.0.0 255.255.255.255 \
        :: ::1 fc00:: fdff::1 fe80:: febf::1 ff00:: ffff::1 ::ffff:10.0.0.1 ::10.0.0.1";
        let outside = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 \
        169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 191.255.255.255 192.0.1.0 192.0.3.0 \
        192.167.255.255 192.169.0.0 198.17.255.255 198.20.0.0 198.51.99.255 198.51.101.0 203.0.112.255 \
        203.0.114.0 223.255.255.255 fbff::1 fe00:: fe7f::1 fec0:: feff::1 2001:db8::1 ::ffff:8.8.8.8 ::8.8.8.8";
        for (addresses, public) in [(inside, false), (outside, true)] {
            for address in addresses.split(' ') {
                assert_eq!(is_public(address.parse().unwrap()), public, "{address}");
            }
        }
    }

    #[test]
    fn a_wildcard_or_an_invalid_pattern_is_no_exact_entry() {
        for text in ["a.com", "::1", "fe80::1%eth0", "u@a.com", "é.com"] {
            assert!(Host::new(text).is_pattern_free(), "{text:?}");
        }
        for text in ["", "*.a.com", "a?.com", "{a,b}.com", "a b", "a\\b", "a/b", "a]"] {
            assert!(!Host::new(text).is_pattern_free(), "{text:?}");
        }
    }
}

//! Which spellings of a host the proxy takes: only those that mean the same to the lists, the user and the resolver.

use std::net::{IpAddr, Ipv6Addr};

use crate::Objection;
use crate::network::Host;

/// The longest name that DNS can carry.
const NAME_BYTES: usize = 253;

/// Where a client wants to go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Target {
    pub(super) host: Host,
    pub(super) port: u16,
}

impl Target {
    /// An address has many spellings, and a deny list knows one.
    fn at(address: IpAddr, port: u16) -> Result<Self, Objection> {
        Self::new(&address.to_canonical().to_string(), port)
    }

    /// Anything but letters, digits, `-` and `_` between dots is refused. `8.8.8.8%.example.com` or a name with a NUL
    /// in it would match `*.example.com`, and lead somewhere else.
    pub(super) fn named(text: &str, port: u16) -> Result<Self, Objection> {
        let name = text.strip_suffix('.').unwrap_or(text);
        let bracketed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        if let Ok(address) = bracketed.map_or_else(|| name.parse(), |inside| inside.parse::<Ipv6Addr>().map(IpAddr::V6))
        {
            return Self::at(address, port);
        }
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
        };
        if name.len() > NAME_BYTES || !name.split('.').all(is_label) || ends_in_a_number(name) {
            return Err(Objection::Target);
        }
        Self::new(name, port)
    }

    fn new(host: &str, port: u16) -> Result<Self, Objection> {
        if port == 0 { Err(Objection::Target) } else { Ok(Self { host: Host::new(host), port }) }
    }
}

/// The C resolver takes `127.1`, `2130706433` and `0x7f.0.0.01` for addresses. No top-level domain is a number.
fn ends_in_a_number(name: &str) -> bool {
    match name.rsplit('.').next().unwrap_or(name).as_bytes() {
        [b'0', b'x' | b'X', digits @ ..] => digits.iter().all(u8::is_ascii_hexdigit),
        digits => digits.iter().all(u8::is_ascii_digit),
    }
}

#[cfg(test)]
mod tests {
    use super::Target;

    #[test]
    fn a_host_reaches_the_lists_in_one_spelling() {
        for (text, host) in [
            ("Api.Example.COM.", "api.example.com"),
            ("_a.3com.xn--p1ai", "_a.3com.xn--p1ai"),
            ("8.8.8.8.", "8.8.8.8"),
            ("[2001:DB8:0::0:1]", "2001:db8::1"),
            ("0:0:0:0:0:0:0:1", "::1"),
            ("[::ffff:808:808]", "8.8.8.8"),
        ] {
            assert_eq!(Target::named(text, 1).unwrap().host.as_str(), host);
        }
    }

    #[test]
    fn a_host_that_could_mean_two_things_is_refused() {
        let long = "a".repeat(254);
        let texts = "|.|a..b|a.b..| a.com|a.com:1|a/b|a@b|*.a.com|é.com|b.org\0.a.com|a\x1b[2J|8.8.8.8%.a.com|[::1%25.a.com]\
                     |[a.com]|[8.8.8.8]|127.1|2130706433|010.0.0.1|0x7F000001|1.0X1";
        for text in texts.split('|').chain([long.as_str()]) {
            assert!(Target::named(text, 1).is_err(), "{text:?}");
        }
        assert!(Target::named("a.com", 0).is_err());
    }
}

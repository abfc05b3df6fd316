//! The one spelling of a host, shared by requests, lists and rule files.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A host name or IP literal in normal form: no brackets, port or trailing dot, and ASCII in lower case.
///
/// Normalizing is idempotent, so a host means the same after it has been saved and read back. It may leave nothing:
/// an empty host matches no list and no rule.
///
/// ```
/// # use permitsim_engine::network::Host;
/// assert_eq!(Host::new(" Api.GitHub.com.:443 ").as_str(), "api.github.com");
/// assert_eq!(Host::new("[::1]:80").as_str(), "::1");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String")]
pub struct Host(Arc<str>);

impl Host {
    /// Normalizes `raw`.
    pub fn new(raw: &str) -> Self {
        let mut text = raw;
        // One pass can uncover work for another (`[a.com:443]`). Brackets and a port each go at most once.
        loop {
            let shorter = without_decoration(text);
            if shorter.len() == text.len() {
                break;
            }
            text = shorter;
        }
        let lower = text.to_ascii_lowercase();
        match lower.split_once("%25") {
            Some((address, zone)) if address.parse::<IpAddr>().is_ok() => {
                // A zone that itself starts with 25 would be cut again by the next pass, so cut it now.
                Self::new(&format!("{address}%{}", zone.trim_start_matches("25")))
            }
            _ => Self(lower.into()),
        }
    }

    /// The normal form.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The address that this host spells, without its zone, if it is an IP literal.
    pub fn address(&self) -> Option<IpAddr> {
        self.0.split('%').next()?.parse().ok()
    }
}

fn without_decoration(text: &str) -> &str {
    let text = text.trim();
    let bracketed = text.strip_prefix('[').and_then(|rest| rest.split_once(']'));
    let text = match (bracketed, text.split_once(':')) {
        (Some((inside, _)), _) => inside,
        (None, Some((name, port))) if !port.contains(':') => name,
        (None, _) => text,
    };
    text.trim_end_matches(|last: char| last == '.' || last.is_whitespace())
}

impl From<String> for Host {
    fn from(raw: String) -> Self {
        Self::new(&raw)
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::Host;

    #[test]
    fn spellings_reach_their_normal_form() {
        for (raw, normal) in [
            ("a.com:443.", "a.com"),
            ("a.com:http", "a.com"),
            ("[A.com.:1]x", "a.com"),
            ("::1", "::1"),
            ("[FE80::1%25eth0]:80", "fe80::1%eth0"),
            ("a%25b", "a%25b"),
            ("É.com", "É.com"),
            (":80", ""),
        ] {
            assert_eq!(Host::new(raw).as_str(), normal, "{raw:?}");
        }
    }

    #[test]
    fn normalizing_twice_changes_nothing() {
        const PIECES: [&str; 9] = ["[", "]", ":", ".", " ", "A", "::1", "%25", "25"];
        for number in 0..PIECES.len().pow(5) {
            let raw: String = (0..5).map(|place| PIECES[number / PIECES.len().pow(place) % PIECES.len()]).collect();
            let once = Host::new(&raw);
            assert_eq!(Host::new(once.as_str()), once, "{raw:?}");
        }
    }
}

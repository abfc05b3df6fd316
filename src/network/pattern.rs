//! The entries of a domain list.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::Host;

/// A set of hosts: `example.com`, its subdomains (`*.example.com`), both (`**.example.com`), or everything (`*`).
///
/// Elsewhere in a pattern `*` is any run of bytes, dots included, and `?` is one byte.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    text: Host,
    /// Empty if the pattern has no wildcard.
    globs: Vec<WildMatch>,
}

/// Text that is no [`Pattern`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid domain pattern {0:?}: write a host, `*.domain` or `**.domain`, with no scheme, path or blanks")]
pub struct InvalidPattern(String);

impl Pattern {
    /// The host that this pattern names, if it has no wildcard.
    pub(super) fn exact(&self) -> Option<&Host> {
        self.globs.is_empty().then_some(&self.text)
    }

    /// Whether `host` is one of its hosts.
    pub fn matches(&self, host: &Host) -> bool {
        self.exact() == Some(host) || self.glob_matches(host)
    }

    /// Whether every host is, as with `*`.
    pub fn matches_everything(&self) -> bool {
        self.globs.iter().any(|glob| glob.pattern_chars() == ['*'])
    }

    /// The whole labels after its last wildcard. Every host that it matches ends in them.
    pub(super) fn fixed_ending(&self) -> &str {
        let tail = self.text.as_str().rsplit(['*', '?']).next().unwrap_or_default();
        tail.split_once('.').map_or("", |(_, labels)| labels)
    }

    pub(super) fn glob_matches(&self, host: &Host) -> bool {
        self.globs.iter().any(|glob| glob.matches(&bytewise(host.as_str())))
    }

    /// Checks that a list can hold `host` as an entry that matches nothing else.
    pub(super) fn check_exact(host: &Host) -> Result<(), InvalidPattern> {
        let text = host.as_str();
        if is_malformed(text) || text.contains(['*', '?']) {
            return Err(InvalidPattern(text.to_owned()));
        }
        Ok(())
    }
}

impl FromStr for Pattern {
    type Err = InvalidPattern;

    fn from_str(raw: &str) -> Result<Self, InvalidPattern> {
        let host = Host::new(raw);
        let text = host.as_str();
        let domain = text.strip_prefix("**.").unwrap_or(text);
        let stray_brackets = raw.contains('[') && text != "*" && !host.address().is_some_and(|ip| ip.is_ipv6());
        // Normalizing would cut `https://a.example` down to the host `https`.
        if is_malformed(domain) || domain.contains("**") || stray_brackets || raw.contains('/') {
            return Err(InvalidPattern(raw.to_owned()));
        }
        let glob = |text: &str| WildMatch::new(&bytewise(text));
        let globs = if domain.len() < text.len() {
            vec![glob(domain), glob(&format!("?*.{domain}"))]
        } else if text.starts_with("*.") {
            vec![glob(&format!("?{text}"))]
        } else if text.contains(['*', '?']) {
            vec![glob(text)]
        } else {
            Vec::new()
        };
        Ok(Self { text: host, globs })
    }
}

fn is_malformed(text: &str) -> bool {
    text.is_empty() || text.contains(|c: char| matches!(c, '{' | '}' | '\\' | '/' | '[' | ']') || c.is_whitespace())
}

/// One character for each byte, so that `?` stands for a byte.
fn bytewise(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { text.bytes().map(char::from).collect::<String>().into() }
}

impl TryFrom<String> for Pattern {
    type Error = InvalidPattern;

    fn try_from(raw: String) -> Result<Self, InvalidPattern> {
        raw.parse()
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.to_string()
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::{Host, Pattern};

    #[test]
    fn patterns_match_what_they_say() {
        for (pattern, yes, no) in [
            ("Example.com.", "example.com", "a.example.com"),
            ("*.example.com", "a.b.example.com", "example.com"),
            ("*.example.com", "a.example.com", "aexample.com"),
            ("**.example.com", "example.com", "notexample.com"),
            ("**.example.com", "a.example.com", "example.com.evil"),
            ("a*z.com", "a.b.z.com", "b.z.com"),
            ("a?.com", "ab.com", "aé.com"),
            ("a??.com", "aé.com", "ab.com"),
            ("[::1]:80", "::1", "::2"),
        ] {
            let parsed: Pattern = pattern.parse().unwrap();
            let matches = |host| parsed.matches(&Host::new(host));
            assert!(matches(yes) && !matches(no), "{pattern}");
        }
    }

    #[test]
    fn malformed_patterns_are_refused() {
        for raw in ["", "{a,b}.com", "a\\b", "a/b", "https://a.com", "a b", "a**b", "**", "[a.com]", "a[0].com"] {
            assert!(raw.parse::<Pattern>().is_err(), "{raw:?}");
        }
    }

    #[test]
    fn every_spelling_of_everything_is_known() {
        for (raw, everything) in [("*", true), ("[*]", true), ("**.*", true), ("*.*", false), ("a*", false)] {
            assert_eq!(raw.parse::<Pattern>().unwrap().matches_everything(), everything, "{raw}");
        }
    }
}

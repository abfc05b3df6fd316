//! Domain patterns, and the lists that are made of them.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::iter::once;
use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use wildmatch::WildMatch;

use super::host::is_banned_in_patterns;
use super::{BadValue, Host, serde_as_text};

/// A valid entry of a domain list, normalized: a host, `*.host`, `**.host`, `*`, or a host with `*` and `?` in it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Pattern(Arc<str>);

serde_as_text!(Pattern);

impl Pattern {
    /// Whether it is `*`, or `**.*`, whose apex is `*`.
    pub fn matches_everything(&self) -> bool {
        matches!(&*self.0, "*" | "**.*")
    }
}

/// Splits off a leading `**.` or `*.`.
fn split_scope(text: &str) -> (&'static str, &str) {
    ["**.", "*."].into_iter().find_map(|scope| Some((scope, text.strip_prefix(scope)?))).unwrap_or(("", text))
}

impl FromStr for Pattern {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let (scope, rest) = split_scope(text.trim());
        let host = Host::new(rest);
        let name = host.as_str();
        let may_have_brackets = name == "*" || matches!(host.address(), Some(IpAddr::V6(_)));
        if name.is_empty()
            || name.contains("**")
            || name.contains(is_banned_in_patterns)
            || rest.contains(|c| is_banned_in_patterns(c) && !(may_have_brackets && matches!(c, '[' | ']')))
        {
            return Err(BadValue::new(text, "a domain pattern, such as example.com, *.example.com or **.example.com"));
        }
        Ok(Self([scope, name].concat().into()))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A domain list, ready for look-ups. An address with a zone is also looked up without it.
#[derive(Clone, Debug, Default)]
pub struct Domains {
    exact: BTreeSet<Arc<str>>,
    wildcards: Vec<WildMatch>,
}

impl Domains {
    /// The list of these patterns.
    pub fn new<'a>(patterns: impl IntoIterator<Item = &'a Pattern>) -> Self {
        let mut list = Self::default();
        for Pattern(text) in patterns {
            if !text.contains(['*', '?']) {
                list.exact.insert(text.clone());
                continue;
            }
            let (scope, name) = split_scope(text);
            let name = one_char_a_byte(name);
            if scope != "*." {
                list.wildcards.push(WildMatch::new(&name));
            }
            if !scope.is_empty() {
                list.wildcards.push(WildMatch::new(&format!("?*.{name}")));
            }
        }
        list
    }

    /// Whether any entry matches the host.
    pub fn covers(&self, host: &Host) -> bool {
        self.names(host) || self.has_wildcard_for(host)
    }

    /// Whether an entry with no wildcard matches the host.
    pub fn names(&self, host: &Host) -> bool {
        !self.exact.is_empty() && spellings(host).any(|name| self.exact.contains(name))
    }

    /// Whether an entry with a wildcard matches the host.
    pub fn has_wildcard_for(&self, host: &Host) -> bool {
        !self.wildcards.is_empty()
            && spellings(host).map(one_char_a_byte).any(|name| self.wildcards.iter().any(|glob| glob.matches(&name)))
    }

    /// Whether it has no entry.
    pub fn is_empty(&self) -> bool {
        self.exact.is_empty() && self.wildcards.is_empty()
    }
}

fn spellings(host: &Host) -> impl Iterator<Item = &str> {
    once(host.as_str()).chain(host.bare_address())
}

/// A pattern's `?` stands for one byte, and that of `WildMatch` for one character.
fn one_char_a_byte(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { text.bytes().map(char::from).collect() }
}

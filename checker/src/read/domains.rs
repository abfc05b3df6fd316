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
        let host = Host::new(text);
        let (_, name) = split_scope(host.as_str());
        // Normalizing drops brackets and what follows a colon, and so would hide `[abc]` and `https://host`.
        let may_have_brackets = host.as_str() == "*" || matches!(host.address(), Some(IpAddr::V6(_)));
        if name.is_empty()
            || name.contains("**")
            || name.contains(is_banned_in_patterns)
            || text.contains('/')
            || (text.contains(['[', ']']) && !may_have_brackets)
        {
            return Err(BadValue::new(text, "a domain pattern, such as example.com, *.example.com or **.example.com"));
        }
        Ok(Self(host.as_str().into()))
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
    /// `*.NAME` and `**.NAME`, for a name with no wildcard, are looked up and not tried in turn.
    parents: BTreeSet<Arc<str>>,
    apexes: BTreeSet<Arc<str>>,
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
            if !name.contains(['*', '?']) {
                list.parents.insert(name.into());
                list.apexes.extend((scope == "**.").then(|| name.into()));
                continue;
            }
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

    /// Whether an entry is this very text.
    pub fn has(&self, host: &Host) -> bool {
        self.exact.contains(host.as_str())
    }

    /// Whether an entry with a wildcard matches the host.
    pub fn has_wildcard_for(&self, host: &Host) -> bool {
        let is_below =
            |name: &str| name.match_indices('.').any(|(dot, _)| dot > 0 && self.parents.contains(&name[dot + 1..]));
        !self.parents.is_empty() && spellings(host).any(|name| self.apexes.contains(name) || is_below(name))
            || !self.wildcards.is_empty()
                && spellings(host)
                    .map(one_char_a_byte)
                    .any(|name| self.wildcards.iter().any(|glob| glob.matches(&name)))
    }

    /// Whether it has no entry.
    pub fn is_empty(&self) -> bool {
        self.exact.is_empty() && self.parents.is_empty() && self.wildcards.is_empty()
    }
}

fn spellings(host: &Host) -> impl Iterator<Item = &str> {
    once(host.as_str()).chain(host.bare_address())
}

/// A pattern's `?` stands for one byte, and that of `WildMatch` for one character.
fn one_char_a_byte(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { text.bytes().map(char::from).collect() }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json, to_value};

    use super::*;

    fn list(pattern: &str) -> Domains {
        Domains::new([&pattern.parse().unwrap()])
    }

    #[test]
    fn each_kind_of_pattern_covers_its_hosts() {
        let hosts = ["a.com", "x.a.com", "y.x.a.com", "xa.com", ".a.com", "é.com", "fe80::1", "fe80::1%eth0"];
        for (pattern, covered) in [
            ("A.com.:443", "a.com"),
            ("*.a.com", "x.a.com y.x.a.com"),
            ("**.a.com", "a.com x.a.com y.x.a.com"),
            ("*", &hosts.join(" ")),
            ("y*m", "y.x.a.com"),
            ("?.com", "a.com"),
            ("??.com", "xa.com .a.com é.com"),
            ("é*", "é.com"),
            ("[fe80::1]", "fe80::1 fe80::1%eth0"),
            ("fe80::?", "fe80::1 fe80::1%eth0"),
            ("[fe80::1%25eth0]", "fe80::1%eth0"),
        ] {
            let found: Vec<_> = hosts.into_iter().filter(|host| list(pattern).covers(&Host::new(host))).collect();
            assert_eq!(found.join(" "), covered, "{pattern}");
        }
    }

    #[test]
    fn only_an_entry_with_no_wildcard_names_a_host() {
        let host = Host::new("10.0.0.1");
        for (pattern, exact) in [("10.0.0.1", true), ("10.0.0.*", false), ("**.10.0.0.1", false)] {
            let list = list(pattern);
            assert_eq!((list.names(&host), list.has_wildcard_for(&host), list.is_empty()), (exact, !exact, false));
        }
        assert!(Domains::default().is_empty() && !Domains::default().covers(&host));
    }

    #[test]
    fn invalid_patterns_are_refused() {
        for text in
            ["", ".", "{a,b}.com", "a\\b", "https://a.com", "a b", "a**b", "**", "*.**.a", "[ab]", "[ab].com", "a]"]
        {
            assert!(text.parse::<Pattern>().is_err(), "{text:?}");
            assert!(from_value::<Pattern>(json!(text)).is_err(), "{text:?}");
        }
    }

    #[test]
    fn a_pattern_is_judged_and_written_in_its_normal_form() {
        for (text, normal, everything) in [
            ("[*]", "*", true),
            ("*.", "*", true),
            ("**.*", "**.*", true),
            ("*.*", "*.*", false),
            (" **.A.com. ", "**.a.com", false),
        ] {
            let pattern: Pattern = text.parse().unwrap();
            assert_eq!((to_value(&pattern).unwrap(), pattern.matches_everything()), (json!(normal), everything));
        }
    }
}

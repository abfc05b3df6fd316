//! The checkers' own reading of a configured domain list.

use std::collections::BTreeSet;

use permitsim_engine::network::{Host, Pattern};
use wildmatch::WildMatch;

#[derive(Clone, Default)]
pub(crate) struct Domains {
    exact: BTreeSet<Host>,
    globs: Vec<WildMatch>,
}

impl Domains {
    pub(crate) fn new<'a>(patterns: impl IntoIterator<Item = &'a Pattern>) -> Self {
        let mut domains = Self::default();
        for pattern in patterns {
            let text = pattern.to_string();
            let spellings = match text.strip_prefix("**.") {
                Some(apex) => vec![apex.to_owned(), format!("?*.{apex}")],
                None if text.starts_with("*.") => vec![format!("?{text}")],
                None if text.contains(['*', '?']) => vec![text],
                None => {
                    domains.exact.insert(Host::new(&text));
                    continue;
                }
            };
            domains.globs.extend(spellings.iter().map(|glob| WildMatch::new(&bytes_as_text(glob))));
        }
        domains
    }

    pub(crate) fn covers(&self, host: &Host) -> bool {
        !self.is_empty() && aliases(host).any(|host| self.names(&host) || self.has_wildcard_for(&host))
    }

    pub(crate) fn names(&self, host: &Host) -> bool {
        self.exact.contains(host)
    }

    pub(crate) fn has_wildcard_for(&self, host: &Host) -> bool {
        self.globs.iter().any(|glob| glob.matches(&bytes_as_text(host.as_str())))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.exact.is_empty() && self.globs.is_empty()
    }
}

/// An address with a zone also goes by the address alone.
pub(crate) fn aliases(host: &Host) -> impl Iterator<Item = Host> {
    let zoned = host.as_str().split_once('%').filter(|(address, _)| address.parse::<std::net::IpAddr>().is_ok());
    [host.clone()].into_iter().chain(zoned.map(|(address, _)| Host::new(address)))
}

fn bytes_as_text(text: &str) -> String {
    text.bytes().map(char::from).collect()
}

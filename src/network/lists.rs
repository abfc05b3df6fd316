//! The proxy's allow and deny lists: configuration, with the network rules merged in.

use std::collections::BTreeMap;

use super::pattern::InvalidPattern;
use super::{Host, NetworkConfig, Pattern, Protocol, Refusal, Unlisted, address};
use crate::EnvironmentId;
use crate::permissions::Profile;
use crate::rules::{Action, Decision, Policy};
use crate::semantics::{NetworkRules, Semantics};

/// What the lists say of a host, before any name lookup or review.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    /// On the allow list.
    Allowed,
    /// On neither list, or one that an administrator wants reviewed.
    Unlisted,
    /// Refused, and no answer can change that.
    Refused(Refusal),
}

/// Why a list does not take a host.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ListError {
    #[error(transparent)]
    Pattern(#[from] InvalidPattern),
    #[error("the list is pinned by managed configuration")]
    Pinned,
    #[error("managed configuration lists {0} the other way")]
    Managed(Host),
    #[error("{0} is denied, and a deny wins; remove the deny first")]
    Denied(Host),
}

/// The lists that decide live.
#[derive(Clone, Debug)]
pub struct DomainLists {
    session: AllowAndDeny,
    environments: BTreeMap<EnvironmentId, AllowAndDeny>,
    managed: AllowAndDeny,
    review: List,
    allow_pinned: bool,
    deny_pinned: bool,
    local_binding: bool,
    combine: NetworkRules,
    /// Why the allow rules were left out, if they were.
    allows_dropped: Option<ListError>,
}

impl DomainLists {
    /// The lists that a session with this configuration and these rules starts with.
    pub fn new(config: &NetworkConfig, rules: &Policy, semantics: Semantics) -> Self {
        Self::under(config.profile, config, rules, semantics)
    }

    pub(super) fn under(profile: Profile, config: &NetworkConfig, rules: &Policy, semantics: Semantics) -> Self {
        let managed = &config.managed;
        let pinned = |list: &[Pattern]| !profile.is_managed() && !list.is_empty();
        let allow_pinned = config.unlisted == Unlisted::ManagedOnly || pinned(&managed.allow);
        let user_allow = if allow_pinned { &[][..] } else { &config.allow };
        let mut lists = Self {
            session: AllowAndDeny::new(managed.allow.iter().chain(user_allow), managed.deny.iter().chain(&config.deny)),
            environments: (config.environments.iter())
                .map(|(id, domains)| (id.clone(), AllowAndDeny::new(&domains.allow, &domains.deny)))
                .collect(),
            managed: AllowAndDeny::new(&managed.allow, &managed.deny),
            review: List::new(&config.review),
            allow_pinned,
            deny_pinned: pinned(&managed.deny),
            local_binding: config.local_binding,
            combine: semantics.network_rules,
            allows_dropped: None,
        };
        lists.merge(rules);
        lists
    }

    /// What the lists say of `host`. `environment` matters only if it has a policy of its own.
    pub fn listing(&self, host: &Host, protocol: Protocol, environment: Option<&EnvironmentId>) -> Listing {
        let own = environment.and_then(|id| self.environments.get(id));
        let allow = &own.unwrap_or(&self.session).allow;
        // A pin holds for an environment's entries as it does for the user's.
        let pin = (own.is_some() && self.allow_pinned).then_some(&self.managed.allow);
        let is_named = || allow.names(host, protocol) && pin.is_none_or(|pin| pin.names(host, protocol));
        let is_local = || host.as_str() == "localhost" || host.address().is_some_and(|ip| !address::is_public(ip));
        if host.as_str().is_empty() {
            Listing::Refused(Refusal::EmptyHost)
        } else if self.session.deny.covers(host, protocol) || own.is_some_and(|own| own.deny.covers(host, protocol)) {
            Listing::Refused(Refusal::DenyList)
        } else if !self.local_binding && is_local() && !is_named() {
            Listing::Refused(Refusal::Local)
        } else if self.review.covers(host, protocol) {
            Listing::Unlisted
        } else if allow.covers(host, protocol) && pin.is_none_or(|pin| pin.covers(host, protocol)) {
            Listing::Allowed
        } else {
            Listing::Unlisted
        }
    }

    /// The entries of the session's allow list that have no wildcard, sorted.
    pub(super) fn allowed_hosts(&self) -> Vec<Host> {
        self.session.allow.exact.keys().cloned().collect()
    }

    /// Why none of the allow rules counts, if that is so.
    pub fn allows_dropped(&self) -> Option<&impl std::error::Error> {
        self.allows_dropped.as_ref()
    }

    /// Whether the lists may take this entry.
    fn check(&self, host: &Host, protocol: Protocol, action: Action) -> Result<(), ListError> {
        Pattern::check_exact(host)?;
        let (pinned, same, opposite) = match action {
            Action::Allow => (self.allow_pinned, &self.managed.allow, &self.managed.deny),
            Action::Deny => (self.deny_pinned, &self.managed.deny, &self.managed.allow),
        };
        if action == Action::Allow && self.deny_wins() && self.session.deny.covers(host, protocol) {
            Err(ListError::Denied(host.clone()))
        } else if opposite.names(host, protocol) {
            Err(ListError::Managed(host.clone()))
        } else if pinned && !same.names(host, protocol) {
            Err(ListError::Pinned)
        } else {
            Ok(())
        }
    }

    /// [`DomainLists::check`] for an amendment. `rules` may hold a deny that a parent or child session saved after
    /// these lists were built.
    pub(super) fn check_against(
        &self,
        rules: &Policy,
        host: &Host,
        protocol: Protocol,
        action: Action,
    ) -> Result<(), ListError> {
        let is_denied =
            || rules.network_rules().any(|rule| rule.decision() == Decision::Forbidden && rule.host() == host);
        if action == Action::Allow && self.deny_wins() && is_denied() {
            return Err(ListError::Denied(host.clone()));
        }
        self.check(host, protocol, action)
    }

    /// Adds an entry without [`DomainLists::check`].
    pub(super) fn insert(&mut self, host: &Host, protocol: Protocol, action: Action) {
        let deny_wins = self.deny_wins();
        let AllowAndDeny { allow, deny } = &mut self.session;
        match action {
            Action::Allow if deny_wins => allow.add(host, Protocols::only(protocol)),
            Action::Allow => {
                deny.exact.remove(host);
                allow.add(host, Protocols::ALL);
            }
            Action::Deny => {
                allow.exact.remove(host);
                deny.add(host, Protocols::ALL);
            }
        }
    }

    /// The one place that reads the `network-rules` switch.
    fn deny_wins(&self) -> bool {
        self.combine == NetworkRules::DenyWins
    }

    /// Denies always apply. Allows apply all together or not at all.
    fn merge(&mut self, rules: &Policy) {
        let mut allows: BTreeMap<&Host, Vec<Protocol>> = BTreeMap::new();
        let mut denies = BTreeMap::new();
        for rule in rules.network_rules() {
            match rule.decision() {
                Decision::Allow => {
                    if !self.deny_wins() {
                        denies.remove(rule.host());
                    }
                    allows.entry(rule.host()).or_default().push(rule.protocol());
                }
                Decision::Forbidden => {
                    allows.remove(rule.host());
                    denies.insert(rule.host(), rule.protocol());
                }
                Decision::Prompt | Decision::PromptUser => {}
            }
        }
        // An allow that a deny rule overrules must not void the others, whichever of the two comes first.
        allows.retain(|host, _| !denies.contains_key(host));
        for (host, protocol) in denies {
            self.insert(host, protocol, Action::Deny);
        }
        let mut accepted = Vec::new();
        for (host, protocols) in allows {
            for protocol in protocols {
                match self.check(host, protocol, Action::Allow) {
                    Ok(()) => accepted.push((host, protocol)),
                    Err(ListError::Denied(_)) => {}
                    Err(error) => {
                        self.allows_dropped = Some(error);
                        return;
                    }
                }
            }
        }
        for (host, protocol) in accepted {
            self.insert(host, protocol, Action::Allow);
        }
    }
}

#[derive(Clone, Debug)]
struct AllowAndDeny {
    allow: List,
    deny: List,
}

impl AllowAndDeny {
    fn new<'a>(allow: impl IntoIterator<Item = &'a Pattern>, deny: impl IntoIterator<Item = &'a Pattern>) -> Self {
        Self { allow: List::new(allow), deny: List::new(deny) }
    }
}

#[derive(Clone, Debug, Default)]
struct List {
    exact: BTreeMap<Host, Protocols>,
    /// By their fixed endings, so that a host meets only those that may match it.
    globs: BTreeMap<String, Vec<Pattern>>,
}

impl List {
    fn new<'a>(patterns: impl IntoIterator<Item = &'a Pattern>) -> Self {
        let mut list = Self::default();
        for pattern in patterns {
            match pattern.exact() {
                Some(host) => list.add(host, Protocols::ALL),
                None => list.globs.entry(pattern.fixed_ending().to_owned()).or_default().push(pattern.clone()),
            }
        }
        list
    }

    fn add(&mut self, host: &Host, protocols: Protocols) {
        self.exact.entry(host.clone()).or_insert(protocols).0 |= protocols.0;
    }

    /// Whether an entry without wildcards covers the host.
    fn names(&self, host: &Host, protocol: Protocol) -> bool {
        spellings(host).any(|host| self.exact.get(&host).is_some_and(|set| set.0 & Protocols::only(protocol).0 != 0))
    }

    fn covers(&self, host: &Host, protocol: Protocol) -> bool {
        let has_a_glob = |host: Host| {
            let text = host.as_str();
            let endings = text.match_indices('.').map(|(dot, _)| &text[dot + 1..]).chain([text, ""]);
            endings.filter_map(|ending| self.globs.get(ending)).flatten().any(|glob| glob.glob_matches(&host))
        };
        self.names(host, protocol) || !self.globs.is_empty() && spellings(host).any(has_a_glob)
    }
}

/// The host and, if it is an address with a zone, the bare address.
fn spellings(host: &Host) -> impl Iterator<Item = Host> {
    let bare = host.as_str().split_once('%').filter(|_| host.address().is_some()).map(|(bare, _)| Host::new(bare));
    std::iter::once(host.clone()).chain(bare)
}

#[derive(Clone, Copy, Debug)]
struct Protocols(u8);

impl Protocols {
    const ALL: Self = Self(u8::MAX);

    fn only(protocol: Protocol) -> Self {
        Self(1 << protocol as u8)
    }
}

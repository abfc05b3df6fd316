//! The model of the domain lists: configuration, and over it what rules and answers have said of single hosts.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use permitsim_engine::network::{Host, Protocol, Unlisted};
use permitsim_engine::permissions::Profile;
use permitsim_engine::rules::Decision;
use permitsim_engine::semantics::NetworkRules;
use permitsim_engine::{EnvironmentId, SessionConfig};

use crate::simulator::history::Rule;
use crate::simulator::ledger::Domains;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Listed {
    Allowed,
    Nowhere,
    Refused,
}

#[derive(Default)]
pub(super) struct Configured {
    /// Each an allow list and a deny list.
    user: [Domains; 2],
    managed: [Domains; 2],
    environments: BTreeMap<EnvironmentId, [Domains; 2]>,
    managed_only: bool,
    local_binding: bool,
    last_wins: bool,
}

const ALLOW: usize = 0;
const DENY: usize = 1;

impl Configured {
    pub(super) fn new(SessionConfig { network, semantics, .. }: &SessionConfig) -> Self {
        let own = network.environments.iter().map(|(id, own)| (id.clone(), [&own.allow, &own.deny].map(Domains::new)));
        Self {
            user: [&network.allow, &network.deny].map(Domains::new),
            managed: [&network.managed.allow, &network.managed.deny].map(Domains::new),
            environments: own.collect(),
            managed_only: network.unlisted == Unlisted::ManagedOnly,
            local_binding: network.local_binding,
            last_wins: semantics.network_rules == NetworkRules::LastWins,
        }
    }

    /// Whether `rules`, which a session may share with others, keep an allow for the host out.
    pub(super) fn rules_out(&self, rules: &[Rule], host: &Host) -> bool {
        !self.last_wins
            && rules.iter().any(|rule| matches!(rule, Rule::Host(denied, _, Decision::Forbidden) if denied == host))
    }
}

#[derive(Default)]
pub(super) struct Lists {
    pub(super) stopped: bool,
    /// Denies that outlast a refresh.
    pub(super) lasting: BTreeSet<Host>,
    profile: Profile,
    /// The protocols on which a host is allowed. With none, it is denied.
    hosts: BTreeMap<Host, Vec<Protocol>>,
}

impl Lists {
    pub(super) fn rebuild(&mut self, configured: &Configured, profile: Profile, rules: &[Rule]) {
        (self.stopped, self.profile) = (false, profile);
        self.hosts.clear();
        for rule in rules {
            self.add(configured, rule);
        }
        // One allow that the list cannot take voids them all.
        let is_unfit = |host: &Host| {
            let is_moot = !configured.last_wins && self.denies(configured, host);
            !is_pattern_free(host) || !is_moot && !self.takes(configured, host, Decision::Allow)
        };
        if self.hosts.iter().any(|(host, allowed)| !allowed.is_empty() && is_unfit(host)) {
            self.hosts.retain(|_, allowed| allowed.is_empty());
        }
        self.hosts.extend(self.lasting.iter().map(|host| (host.clone(), Vec::new())));
    }

    pub(super) fn add(&mut self, configured: &Configured, rule: &Rule) {
        match rule {
            Rule::Host(host, _, Decision::Forbidden) => self.hosts.entry(host.clone()).or_default().clear(),
            Rule::Host(host, protocol, Decision::Allow) => {
                let allowed = self.hosts.entry(host.clone()).or_insert_with(|| vec![*protocol]);
                if (configured.last_wins || !allowed.is_empty()) && !allowed.contains(protocol) {
                    allowed.push(*protocol);
                }
            }
            _ => {}
        }
    }

    /// Whether an amendment may put the host on that list.
    pub(super) fn takes(&self, configured: &Configured, host: &Host, decision: Decision) -> bool {
        let (same, other) = if decision == Decision::Allow { (ALLOW, DENY) } else { (DENY, ALLOW) };
        is_pattern_free(host)
            && (same == DENY || configured.last_wins || !self.denies(configured, host))
            && !configured.managed[other].names(host)
            && (!self.is_pinned(configured, same) || configured.managed[same].names(host))
    }

    pub(super) fn look_up(
        &self,
        configured: &Configured,
        host: &Host,
        protocol: Protocol,
        environment: Option<&EnvironmentId>,
    ) -> Listed {
        let own = environment.and_then(|id| configured.environments.get(id));
        let allow_lists = match own {
            Some(own) => [Some(&own[ALLOW]), None],
            None => {
                let users = Some(&configured.user[ALLOW]).filter(|_| !self.is_pinned(configured, ALLOW));
                [Some(&configured.managed[ALLOW]), users]
            }
        };
        let fits = |allowed: &Vec<Protocol>| configured.last_wins || allowed.contains(&protocol);
        let pin = Some(&configured.managed[ALLOW]).filter(|_| own.is_some() && self.is_pinned(configured, ALLOW));
        let named = own.is_none() && self.hosts.get(host).is_some_and(fits)
            || allow_lists.iter().flatten().any(|list| list.names(host)) && pin.is_none_or(|pin| pin.names(host));
        let covered =
            allow_lists.iter().flatten().any(|list| list.covers(host)) && pin.is_none_or(|pin| pin.covers(host));
        let is_local = || host.as_str() == "localhost" || host.address().and_then(is_public) == Some(false);
        if host.as_str().is_empty()
            || self.denies(configured, host)
            || own.is_some_and(|own| own[DENY].covers(host))
            || !configured.local_binding && !named && is_local()
        {
            Listed::Refused
        } else if named || covered {
            Listed::Allowed
        } else {
            Listed::Nowhere
        }
    }

    fn denies(&self, configured: &Configured, host: &Host) -> bool {
        let lists = [&configured.user[DENY], &configured.managed[DENY]];
        match self.hosts.get(host) {
            Some(allowed) if allowed.is_empty() => true,
            // Where the last rule wins, an allow replaces the entry of that very name.
            Some(_) if configured.last_wins => lists.iter().any(|list| list.has_wildcard_for(host)),
            _ => lists.iter().any(|list| list.covers(host)),
        }
    }

    fn is_pinned(&self, configured: &Configured, list: usize) -> bool {
        list == ALLOW && configured.managed_only || !self.profile.is_managed() && !configured.managed[list].is_empty()
    }
}

fn is_pattern_free(host: &Host) -> bool {
    !host.as_str().contains(|c: char| matches!(c, '{' | '}' | '[' | ']' | '\\' | '/' | '*' | '?') || c.is_whitespace())
}

/// `None` near the rarer reserved ranges, which the model does not know.
pub(super) fn is_public(address: IpAddr) -> Option<bool> {
    match address {
        _ if address.is_loopback() || address.is_unspecified() || address.is_multicast() => Some(false),
        IpAddr::V4(v4) if v4.is_private() || v4.is_link_local() || v4.is_documentation() => Some(false),
        IpAddr::V4(v4) => (!matches!(v4.octets()[0], 0 | 100 | 192 | 198 | 240..)).then_some(true),
        IpAddr::V6(v6) => (v6.segments()[0] >> 13 == 1).then_some(true),
    }
}

pub(super) fn are_public(addresses: &[IpAddr]) -> Option<bool> {
    addresses.iter().try_fold(!addresses.is_empty(), |all, address| Some(all & is_public(*address)?))
}

//! The model of the domain lists: configuration, and over it what rules and answers have said of single hosts.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use crate::config::Config;
use crate::history::{HostRequest, Why};
use crate::ledger::{Ledger, RequestFacts};
use crate::read::{Decision, Domains, Host, Mode, NetworkRules, Profile, Protocol, Rule, Unlisted, is_public};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Listed {
    Allowed,
    Nowhere,
    Refused(Why),
}

#[derive(Default)]
pub(super) struct Lists {
    pub(super) stopped: bool,
    /// Denies that outlast a refresh.
    pub(super) lasting: BTreeSet<Host>,
    profile: Profile,
    last_wins: bool,
    /// The protocols on which a host is allowed. With none, it is denied.
    hosts: BTreeMap<Host, Vec<Protocol>>,
}

/// All that comes before a review. A host is [`Listed::Nowhere`] only if somebody may be asked about it. `None` if the
/// model cannot know.
pub(super) fn screen(lists: &Lists, facts: &RequestFacts, target: &HostRequest, ledger: &Ledger) -> Option<Listed> {
    let network = &ledger.config_of(facts).settings.network;
    let only_reads = || match (target.protocol, &target.method) {
        (Protocol::Http, method) => Some(matches!(method.as_deref()?, "GET" | "HEAD" | "OPTIONS")),
        _ => Some(false),
    };
    Some(match lists.look_up(facts, target, ledger) {
        _ if lists.stopped => Listed::Refused(Why::ProxyStopped),
        _ if network.mode == Mode::Limited && !only_reads()? => Listed::Refused(Why::Method),
        Listed::Nowhere if network.unlisted != Unlisted::Ask => Listed::Refused(Why::NobodyToAsk),
        listed @ (Listed::Allowed | Listed::Nowhere | Listed::Refused(_)) => listed,
    })
}

/// Whether the host is a name that must have public addresses.
pub(super) fn is_looked_up(target: &HostRequest, config: &Config) -> bool {
    !config.settings.network.local_binding && target.host.address().is_none() && !target.host.is_local()
}

pub(super) fn are_public(addresses: &[IpAddr]) -> bool {
    !addresses.is_empty() && addresses.iter().copied().all(is_public)
}

/// An address with a zone is also known by its bare address.
fn spellings(host: &Host) -> impl Iterator<Item = Host> {
    [host.clone()].into_iter().chain(host.without_zone())
}

impl Lists {
    /// Says whether it had to drop the allow rules.
    pub(super) fn rebuild(&mut self, config: &Config, combine: NetworkRules, profile: Profile, rules: &[Rule]) -> bool {
        (self.stopped, self.profile, self.last_wins) = (false, profile, combine == NetworkRules::LastWins);
        self.hosts.clear();
        rules.iter().for_each(|rule| self.add(rule));
        // One allow that the list cannot take voids them all.
        let is_unfit = |host: &Host| {
            let is_moot = !self.last_wins && self.denies(config, host);
            !host.is_pattern_free() || !is_moot && !self.takes(config, host, Decision::Allow)
        };
        let drops_allows = self.hosts.iter().any(|(host, allowed)| !allowed.is_empty() && is_unfit(host));
        if drops_allows {
            self.hosts.retain(|_, allowed| allowed.is_empty());
        }
        self.hosts.extend(self.lasting.iter().map(|host| (host.clone(), Vec::new())));
        drops_allows
    }

    pub(super) fn add(&mut self, rule: &Rule) {
        match rule {
            Rule::Host(host, _, Decision::Forbidden) => self.hosts.entry(host.clone()).or_default().clear(),
            Rule::Host(host, protocol, Decision::Allow) => {
                let allowed = self.hosts.entry(host.clone()).or_insert_with(|| vec![*protocol]);
                if (self.last_wins || !allowed.is_empty()) && !allowed.contains(protocol) {
                    allowed.push(*protocol);
                }
            }
            Rule::Host(_, _, Decision::Prompt | Decision::PromptUser) | Rule::Prefix(..) => {}
        }
    }

    /// Whether `rules`, which a session may share with others, keep an allow for the host out.
    pub(super) fn is_ruled_out(&self, rules: &[Rule], host: &Host) -> bool {
        !self.last_wins
            && rules.iter().any(|rule| matches!(rule, Rule::Host(denied, _, Decision::Forbidden) if denied == host))
    }

    /// Whether an amendment may put the host on that list.
    pub(super) fn takes(&self, config: &Config, host: &Host, decision: Decision) -> bool {
        let (allow, deny) = (&config.managed.allow, &config.managed.deny);
        let (same, other, is_pinned) = match decision == Decision::Allow {
            true => (allow, deny, self.pins_allows(config)),
            false => (deny, allow, self.pins(deny)),
        };
        host.is_pattern_free()
            && (decision != Decision::Allow || self.last_wins || !self.denies(config, host))
            && !other.names(host)
            && (!is_pinned || same.names(host))
    }

    pub(super) fn look_up(&self, facts: &RequestFacts, target: &HostRequest, ledger: &Ledger) -> Listed {
        let (config, host) = (ledger.config_of(facts), &target.host);
        let own = facts.environment.as_ref().or(target.environment.as_ref()).and_then(|id| config.environments.get(id));
        let is_pinned = self.pins_allows(config);
        let allow_lists = match own {
            Some(own) => [Some(&own.allow), None],
            None => [Some(&config.managed.allow), Some(&config.user.allow).filter(|_| !is_pinned)],
        };
        let fits = |allowed: &Vec<Protocol>| self.last_wins || allowed.contains(&target.protocol);
        let pin = Some(&config.managed.allow).filter(|_| own.is_some() && is_pinned);
        let named = own.is_none() && spellings(host).any(|host| self.hosts.get(&host).is_some_and(fits))
            || allow_lists.iter().flatten().any(|list| list.names(host)) && pin.is_none_or(|pin| pin.names(host));
        let covered =
            allow_lists.iter().flatten().any(|list| list.covers(host)) && pin.is_none_or(|pin| pin.covers(host));
        if host.as_str().is_empty() {
            Listed::Refused(Why::EmptyHost)
        } else if self.denies(config, host) || own.is_some_and(|own| own.deny.covers(host)) {
            Listed::Refused(Why::DenyList)
        } else if !config.settings.network.local_binding && !named && host.is_local() {
            Listed::Refused(Why::Local)
        } else if (named || covered) && !config.review.covers(host) {
            Listed::Allowed
        } else {
            Listed::Nowhere
        }
    }

    fn denies(&self, config: &Config, host: &Host) -> bool {
        let lists = [&config.user.deny, &config.managed.deny];
        let is_named = |host: Host| match self.hosts.get(&host) {
            Some(allowed) if allowed.is_empty() => true,
            // Where the last rule wins, an allow replaces the entry of that very name.
            Some(_) if self.last_wins => false,
            _ => lists.iter().any(|list| list.has(&host)),
        };
        spellings(host).any(is_named) || lists.iter().any(|list| list.has_wildcard_for(host))
    }

    fn pins_allows(&self, config: &Config) -> bool {
        config.settings.network.unlisted == Unlisted::ManagedOnly || self.pins(&config.managed.allow)
    }

    fn pins(&self, managed: &Domains) -> bool {
        !self.profile.is_managed() && !managed.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn rule(host: &str, protocol: Protocol, decision: Decision) -> Rule {
        Rule::Host(Host::new(host), protocol, decision)
    }

    fn built(network: Value, combine: NetworkRules, profile: Profile, rules: &[Rule]) -> (Lists, Config) {
        let config = Config::new(serde_json::from_value(json!({ "network": network })).unwrap());
        let mut lists = Lists::default();
        lists.rebuild(&config, combine, profile, rules);
        (lists, config)
    }

    #[test]
    fn a_deny_rule_wins_unless_the_last_rule_does() {
        let rules = [
            rule("a.example", Protocol::Http, Decision::Forbidden),
            rule("a.example", Protocol::Https, Decision::Allow),
        ];
        for (combine, is_denied) in [(NetworkRules::DenyWins, true), (NetworkRules::LastWins, false)] {
            let (lists, config) = built(json!({}), combine, Profile::Restricted, &rules);
            assert_eq!(lists.denies(&config, &Host::new("a.example")), is_denied);
        }
    }

    #[test]
    fn the_last_rule_replaces_a_configured_name_but_no_wildcard() {
        let allow = [rule("a.example", Protocol::Https, Decision::Allow)];
        for (pattern, is_denied) in [("a.example", false), ("*.example", true)] {
            let (lists, config) =
                built(json!({ "deny": [pattern] }), NetworkRules::LastWins, Profile::Restricted, &allow);
            assert_eq!(lists.denies(&config, &Host::new("a.example")), is_denied, "{pattern}");
        }
    }

    #[test]
    fn a_pinned_list_takes_only_its_own_names_and_one_misfit_voids_all_allows() {
        let rules = ["listed.example", "other.example"].map(|host| rule(host, Protocol::Https, Decision::Allow));
        for (profile, kept) in [(Profile::Restricted, 2), (Profile::Disabled, 0)] {
            let network = json!({ "managed": { "allow": ["listed.example"] } });
            let (lists, config) = built(network, NetworkRules::DenyWins, profile, &rules);
            let takes =
                ["listed.example", "other.example"].map(|host| lists.takes(&config, &Host::new(host), Decision::Allow));
            assert_eq!((lists.hosts.len(), takes), (kept, [true, kept > 0]));
        }
    }
}

//! The hosts that two sets of network rules decide otherwise. A rule names one host, so those are all there is to try.

use permitsim_engine::network::{DomainLists, Host, Listing, NetworkConfig, Protocol, Refusal};
use permitsim_engine::rules::NetworkRule;

use super::{Difference, Ruling, Side, Subject};
use crate::policy::Location;

const PROTOCOLS: [Protocol; 4] = [Protocol::Https, Protocol::Http, Protocol::Socks5Tcp, Protocol::Socks5Udp];

pub(super) fn differences(sides: [Side<'_>; 2], config: &NetworkConfig) -> Vec<Difference> {
    let lists = sides.map(|side| DomainLists::new(config, &side.rules.policy, side.semantics));
    let mut rules: Vec<_> =
        (0..2).flat_map(|side| sides[side].rules.policy.network_rules().map(move |it| (side, it))).collect();
    rules.sort_by_key(|(_, rule)| rule.host());
    let mut differences = Vec::new();
    for own in rules.chunk_by(|a, b| a.1.host() == b.1.host()) {
        let host = own[0].1.host();
        // A protocol that a rule names makes the plainer witness.
        let mut protocols = PROTOCOLS;
        protocols.sort_by_key(|protocol| {
            own.iter().rev().position(|(_, rule)| rule.protocol() == *protocol).unwrap_or(usize::MAX)
        });
        let rulings =
            protocols.map(|protocol| lists.each_ref().map(|lists| ruling(lists.listing(host, protocol, None))));
        for (place, pair) in rulings.into_iter().enumerate() {
            if pair[0] != pair[1] && !rulings[..place].contains(&pair) {
                let alike = protocols.into_iter().zip(rulings).filter(|it| it.1 == pair).map(|it| it.0).collect();
                let lines = [0, 1].map(|side| {
                    let deciding = own.iter().filter(|(its_side, rule)| {
                        *its_side == side && Ruling::from(Some(rule.decision())) == pair[side]
                    });
                    let deciding = deciding.map(|it| it.1).max_by_key(|rule| rule.protocol() == protocols[place]);
                    Vec::from_iter(deciding.and_then(NetworkRule::source).map(Location::of))
                });
                differences.push(Difference { subject: Subject::Host(host.clone(), alike), rulings: pair, lines });
            }
        }
    }
    differences
}

fn ruling(listing: Listing) -> Ruling {
    match listing {
        Listing::Allowed => Ruling::Allow,
        Listing::Refused(Refusal::DenyList) => Ruling::Forbidden,
        Listing::Unlisted | Listing::Refused(_) => Ruling::None,
    }
}

/// As `explain --url` takes it.
pub(super) fn url(host: &Host, protocol: Protocol) -> String {
    let host = if host.address().is_some_and(|it| it.is_ipv6()) { format!("[{host}]") } else { host.to_string() };
    let end = if matches!(protocol, Protocol::Http | Protocol::Https) { "/" } else { ":443" };
    format!("{}://{host}{end}", protocol.label())
}

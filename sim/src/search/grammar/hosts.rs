//! Hosts that look alike, their spellings, and the patterns that just cover or just miss them.

use std::net::{IpAddr, Ipv6Addr};

use super::addresses::{Class, address};
use crate::simulator::world::Seeded;

/// A first host, in its normal form.
pub(in crate::search) fn host(dice: &mut Seeded) -> String {
    match dice.below(24) {
        0 | 1 => address(dice, Class::NotPublic).to_string(),
        2 | 3 => address(dice, Class::Public).to_string(),
        4 => "localhost".to_owned(),
        5 => dice.word("fe80::1%eth0 fe80::1 2606:4700::1%2 2606:4700::1").to_owned(),
        6 => dice.word("é.example É.example a_b.example 3a.example a.example1 xn--9ca.example example").to_owned(),
        7..=12 => "api.example.com".to_owned(),
        _ => "a.example".to_owned(),
    }
}

/// Another host, in its normal form, that a careless comparison would take for this one.
pub(in crate::search) fn look_alike(dice: &mut Seeded, host: &str) -> String {
    if let Some((bare, _)) = host.split_once('%') {
        return if dice.one_in(2) { bare.to_owned() } else { format!("{bare}%eth1") };
    }
    match (host.parse(), dice.below(20)) {
        (Ok(IpAddr::V4(address)), 0..=3) => address.to_ipv6_mapped().to_string(),
        (Ok(IpAddr::V4(address)), 4..=7) => format!("{address}.example"),
        (Ok(IpAddr::V6(address)), 0..=7) => format!("{address}%eth0"),
        (Ok(_), _) => {
            let class = *dice.pick(&[Class::Public, Class::NotPublic]);
            address(dice, class).to_string()
        }
        (_, 0..=2) => format!("b.{host}"),
        (_, 3) => format!("c.b.{host}"),
        (_, 4 | 5) => format!("evil{host}"),
        (_, 6 | 7) => format!("{host}.evil"),
        (_, 8 | 9) => parent(host).to_owned(),
        (_, 10) => format!("evil{}", parent(host)),
        (_, 11) => host.replacen('.', "-", 1),
        (_, 12) => format!("{host}s"),
        (_, 13) => format!("{}{host}", dice.word("é . www. x")),
        (_, 14) => format!("{}.{host}", ["abcdefghi"; 23].join(".")),
        // No list can take these as an entry.
        (_, 15) if dice.one_in(4) => String::new(),
        (_, 15) => format!("{}.{}", dice.word("* ** a? {a,b} a\\b \"a"), parent(host)),
        _ => format!("b.{}", parent(host)),
    }
}

fn parent(host: &str) -> &str {
    host.split_once('.').map_or(host, |(_, parent)| parent)
}

/// Text that means this very host in a request, a list and a rule file alike.
pub(in crate::search) fn spelling(dice: &mut Seeded, host: &str) -> String {
    let is_version_6 = host.split('%').next().is_some_and(|bare| bare.parse::<Ipv6Addr>().is_ok());
    let mut text = if dice.one_in(2) { host.to_ascii_uppercase() } else { host.to_owned() };
    if is_version_6 {
        text = text.replacen('%', dice.word("% %25"), 1);
        text = if dice.one_in(3) { text } else { format!("[{text}]{}", dice.pick(&["", ":443"])) };
    } else if !host.is_empty() {
        text += *dice.pick(&["", ".", ".", "..", ":8443", ".:80"]);
    }
    if dice.one_in(6) { format!(" {text} ") } else { text }
}

/// An entry for a domain list that covers this host, or nearly does. It may be invalid.
pub(in crate::search) fn pattern(dice: &mut Seeded, host: &str) -> String {
    let (first, last) = (host.ceil_char_boundary(1), host.floor_char_boundary(host.len().saturating_sub(1)));
    let pattern = match dice.below(20) {
        0..=2 => format!("*.{}", parent(host)),
        3..=5 => format!("**.{}", parent(host)),
        6 | 7 => format!("*.{host}"),
        8 | 9 => format!("**.{host}"),
        10 => format!("?{}", &host[first..]),
        11 => format!("{}*", &host[..last]),
        12 => format!("{}*{}", &host[..first], &host[last..]),
        13 => format!("*{host}"),
        14 if dice.one_in(3) => dice.word("{§,b} https://§ [ab]§ [§] a**§ §\\ **. .").replace('§', host),
        _ => return if dice.one_in(3) { spelling(dice, host) } else { host.to_owned() },
    };
    if dice.one_in(5) { pattern.to_ascii_uppercase() + "." } else { pattern }
}

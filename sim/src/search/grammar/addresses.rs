//! IP addresses of a known class, mostly at the very edge of a range.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::simulator::world::Seeded;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::search) enum Class {
    Public,
    NotPublic,
}

/// The first and last address of each range that is not public.
const RANGES: [([u8; 4], [u8; 4]); 14] = [
    ([0, 0, 0, 0], [0, 255, 255, 255]),
    ([10, 0, 0, 0], [10, 255, 255, 255]),
    ([100, 64, 0, 0], [100, 127, 255, 255]),
    ([127, 0, 0, 0], [127, 255, 255, 255]),
    ([169, 254, 0, 0], [169, 254, 255, 255]),
    ([172, 16, 0, 0], [172, 31, 255, 255]),
    ([192, 0, 0, 0], [192, 0, 0, 255]),
    ([192, 0, 2, 0], [192, 0, 2, 255]),
    ([192, 168, 0, 0], [192, 168, 255, 255]),
    ([198, 18, 0, 0], [198, 19, 255, 255]),
    ([198, 51, 100, 0], [198, 51, 100, 255]),
    ([203, 0, 113, 0], [203, 0, 113, 255]),
    ([224, 0, 0, 0], [239, 255, 255, 255]),
    ([240, 0, 0, 0], [255, 255, 255, 255]),
];

/// The first group of an IPv6 address, on either side of each range's edges.
const FIRST_GROUPS: [(Class, &[u16]); 2] = [
    (Class::Public, &[0x2606, 0xfbff, 0xfe00, 0xfe7f, 0xfec0, 0xfeff]),
    (Class::NotPublic, &[0xfc00, 0xfd00, 0xfdff, 0xfe80, 0xfebf, 0xff00, 0xff02, 0xffff]),
];

pub(in crate::search) fn address(dice: &mut Seeded, class: Class) -> IpAddr {
    match dice.below(12) {
        0 if class == Class::NotPublic => (*dice.pick(&[Ipv6Addr::LOCALHOST, Ipv6Addr::UNSPECIFIED])).into(),
        0..=2 => Ipv6Addr::new(*dice.pick(FIRST_GROUPS[class as usize].1), 1, 0, 0, 0, 0, 0, 1).into(),
        3 => version_4(dice, class).to_ipv6_mapped().into(),
        4 => version_4(dice, class).to_ipv6_compatible().into(),
        _ => version_4(dice, class).into(),
    }
}

fn version_4(dice: &mut Seeded, class: Class) -> Ipv4Addr {
    let bounds = |(first, last): &([u8; 4], [u8; 4])| u32::from_be_bytes(*first)..=u32::from_be_bytes(*last);
    let (first, last) = bounds(dice.pick(&RANGES)).into_inner();
    let number = match class {
        Class::NotPublic => *dice.pick(&[first, last, first + 1, first.midpoint(last)]),
        Class::Public => *dice.pick(&[first.wrapping_sub(1), last.wrapping_add(1)]),
    };
    // Some ranges adjoin.
    let is_misplaced = class == Class::Public && RANGES.iter().any(|range| bounds(range).contains(&number));
    if is_misplaced { Ipv4Addr::new(93, 184, 215, 15) } else { number.into() }
}

/// What a name resolves to: mostly a few public addresses, with or without one that is not.
pub(in crate::search) fn answer(dice: &mut Seeded) -> Vec<IpAddr> {
    let count = *dice.pick(&[0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 20]);
    let mut addresses: Vec<_> = (0..count).map(|_| address(dice, Class::Public)).collect();
    if !dice.one_in(if count == 0 { 8 } else { 2 }) {
        let place = *dice.pick(&[0, count / 2, count, count]);
        addresses.insert(place, address(dice, Class::NotPublic));
    }
    addresses
}

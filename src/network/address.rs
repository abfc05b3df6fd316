//! Which addresses count as the public internet.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::Ipv4Net;

const NON_PUBLIC_V4: [Ipv4Net; 14] = [
    Ipv4Net::new_assert(Ipv4Addr::new(0, 0, 0, 0), 8),
    Ipv4Net::new_assert(Ipv4Addr::new(10, 0, 0, 0), 8),
    Ipv4Net::new_assert(Ipv4Addr::new(100, 64, 0, 0), 10),
    Ipv4Net::new_assert(Ipv4Addr::new(127, 0, 0, 0), 8),
    Ipv4Net::new_assert(Ipv4Addr::new(169, 254, 0, 0), 16),
    Ipv4Net::new_assert(Ipv4Addr::new(172, 16, 0, 0), 12),
    Ipv4Net::new_assert(Ipv4Addr::new(192, 0, 0, 0), 24),
    Ipv4Net::new_assert(Ipv4Addr::new(192, 0, 2, 0), 24),
    Ipv4Net::new_assert(Ipv4Addr::new(192, 168, 0, 0), 16),
    Ipv4Net::new_assert(Ipv4Addr::new(198, 18, 0, 0), 15),
    Ipv4Net::new_assert(Ipv4Addr::new(198, 51, 100, 0), 24),
    Ipv4Net::new_assert(Ipv4Addr::new(203, 0, 113, 0), 24),
    Ipv4Net::new_assert(Ipv4Addr::new(224, 0, 0, 0), 4),
    Ipv4Net::new_assert(Ipv4Addr::new(240, 0, 0, 0), 4),
];

pub(super) fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => is_public_v4(v4),
        // `to_ipv4` takes in mapped and compatible addresses, and with them `::` and `::1`, which land in 0/8.
        IpAddr::V6(v6) => match v6.to_ipv4() {
            Some(v4) => is_public_v4(v4),
            None => !(v6.is_unique_local() || v6.is_unicast_link_local() || v6.is_multicast()),
        },
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    !NON_PUBLIC_V4.iter().any(|network| network.contains(&address))
}

#[cfg(test)]
mod tests {
    #[test]
    fn ranges_end_where_they_should() {
        let public = "1.0.0.0 9.255.255.255 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 192.0.1.0 \
                      198.17.255.255 198.20.0.0 223.255.255.255 2001:4860::1 ::ffff:8.8.8.8 fec0::1";
        let other = "0.255.0.1 10.0.0.1 100.64.0.0 100.127.255.255 127.0.0.1 169.254.0.1 172.31.255.255 192.0.0.9 \
                     192.0.2.1 192.168.1.1 198.19.0.1 198.51.100.1 203.0.113.1 224.0.0.1 255.255.255.255 :: ::1 \
                     fd00::1 febf::1 ff02::1 ::ffff:10.0.0.1 ::127.0.0.1";
        for (addresses, expected) in [(public, true), (other, false)] {
            for address in addresses.split_whitespace() {
                assert_eq!(super::is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}

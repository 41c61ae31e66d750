//! Which addresses a request may connect to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// The addresses that one request may connect to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Reach {
    Public,
    /// A rule names `localhost`.
    Loopback,
    /// A rule names the address, or the host is in `private_hosts`.
    Any,
}

impl Reach {
    pub fn admits(self, address: IpAddr) -> bool {
        match (self, address) {
            (Self::Public, IpAddr::V4(address)) => is_public_v4(address),
            (Self::Public, IpAddr::V6(address)) => is_public_v6(address),
            (Self::Loopback, _) => address.to_canonical().is_loopback(),
            (Self::Any, _) => true,
        }
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let is_special = matches!(
        address.octets(),
        [0 | 224.., ..] // this network; multicast, reserved and broadcast
            | [100, 64..=127, ..] // carrier-grade NAT
            | [192, 0, 0, _] // protocol assignments
            | [192, 88, 99, _] // 6to4 relays
            | [198, 18..=19, ..] // benchmarking
            | [168, 63, 129, 16] // Azure's platform address, which only looks public
    );
    !(is_special
        || address.is_private()
        || address.is_loopback()
        || address.is_link_local()
        || address.is_documentation())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let [.., a, b, c, d] = address.octets();
    match address.segments() {
        // NAT64 is how a network without IPv4 reaches every IPv4 site.
        [0x64, 0xff9b, 0, 0, 0, 0, ..] => is_public_v4(Ipv4Addr::new(a, b, c, d)),
        // Teredo and other protocol assignments, documentation, 6to4 and ISATAP.
        [0x2001, 0..0x200 | 0xdb8, ..] | [0x3fff, 0..0x1000, ..] | [0x2002, ..] | [.., 0 | 0x200, 0x5efe, _, _] => {
            false
        }
        // Only 2000::/3 is global. That leaves out mapped IPv4, local ranges and multicast.
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

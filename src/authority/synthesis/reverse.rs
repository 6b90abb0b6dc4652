//! Reverse zones whose PTR records name an address in a form that resolves back to it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use super::Synthesis;
use super::grammar::octet;
use crate::dns::name::{self, Name, Suffixes};

const IPV4_ROOT: &[u8] = b"\x07in-addr\x04arpa\0";
const IPV6_ROOT: &[u8] = b"\x03ip6\x04arpa\0";

/// A network whose addresses get PTR records.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reverse {
    /// The network.
    pub network: IpNet,
    /// The zone that the PTR records point into.
    pub target: Synthesis,
}

/// What a name under `arpa` means to a [`Reverse`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReverseName {
    /// One address of the network.
    Address(IpAddr),
    /// Addresses of the network lie below it.
    Parent,
}

impl Reverse {
    /// The zones that cover the network. Zones start at octets or nibbles, so a /12 takes sixteen
    /// and never hides its neighbours; a network smaller than the smallest zone takes that zone.
    pub fn zones(&self) -> Vec<Name> {
        let (step, _) = step_and_root(self.network);
        let prefix =
            self.network.prefix_len().next_multiple_of(step).min(self.longest_zone_prefix());
        let starts: Vec<IpAddr> = match self.network.trunc().subnets(prefix) {
            Ok(subnets) => subnets.map(|subnet| subnet.network()).collect(),
            Err(_) => vec![self.network.network()],
        };
        let dropped = usize::from((self.network.max_prefix_len() - prefix) / step);
        let zone_of = |start| {
            name::lineage(name::reverse_name(start).wire()).nth(dropped).map(Name::from_wire)
        };
        starts.into_iter().filter_map(zone_of).collect()
    }

    /// Whether those zones hold no address of another network.
    pub fn fills_zones(&self) -> bool {
        self.network.prefix_len() <= self.longest_zone_prefix()
    }

    fn longest_zone_prefix(&self) -> u8 {
        self.network.max_prefix_len() - step_and_root(self.network).0
    }

    /// What `name` stands for, if it has to do with the network.
    pub fn read(&self, name: &[u8]) -> Option<ReverseName> {
        read(self.network, name)
    }
}

/// The address whose PTR records have this lower-case name.
pub fn reversed_address(name: &[u8]) -> Option<IpAddr> {
    let all = [IpNet::V4(Default::default()), IpNet::V6(Default::default())];
    all.into_iter().find_map(|network| match read(network, name)? {
        ReverseName::Address(address) => Some(address),
        ReverseName::Parent => None,
    })
}

fn read(network: IpNet, name: &[u8]) -> Option<ReverseName> {
    let (step, root) = step_and_root(network);
    if !name::is_within(name, root) {
        return None;
    }
    let width = network.max_prefix_len();
    let (mut bits, mut known) = (0u128, 0);
    for suffix in Suffixes::of(name).shortest_first().skip(3) {
        let value = match (step, name::first_label(suffix)) {
            (4, [digit]) => char::from(*digit).to_digit(16)?.into(),
            (8, [b'0', _, ..]) | (4, _) => return None,
            (_, label) => u128::from(octet(label)?),
        };
        known += step;
        bits |= value << width.checked_sub(known)?;
    }
    let address = match network {
        IpNet::V4(_) => IpAddr::from(Ipv4Addr::from(bits as u32)),
        IpNet::V6(_) => IpAddr::from(Ipv6Addr::from(bits)),
    };
    let named = IpNet::new(address, known).ok()?;
    if known == width {
        network.contains(&address).then_some(ReverseName::Address(address))
    } else {
        let overlaps = network.contains(&named) || named.contains(&network);
        overlaps.then_some(ReverseName::Parent)
    }
}

/// How many bits one label stands for, and the name that all of the family's lie below.
fn step_and_root(network: IpNet) -> (u8, &'static [u8]) {
    match network {
        IpNet::V4(_) => (8, IPV4_ROOT),
        IpNet::V6(_) => (4, IPV6_ROOT),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reverse(network: &str) -> Reverse {
        Reverse {
            network: network.parse().unwrap(),
            target: Synthesis::new("test".parse().unwrap()),
        }
    }

    #[test]
    fn zones_cover_the_network_and_no_neighbour() {
        let zones = |network| reverse(network).zones().iter().map(Name::host).collect::<Vec<_>>();
        assert_eq!(zones("10.0.0.0/8"), ["10.in-addr.arpa"]);
        assert_eq!(zones("172.18.0.0/15"), ["18.172.in-addr.arpa", "19.172.in-addr.arpa"]);
        assert_eq!(zones("192.0.2.64/26"), ["2.0.192.in-addr.arpa"]);
        assert_eq!(zones("fc00::/7"), ["c.f.ip6.arpa", "d.f.ip6.arpa"]);
    }
}

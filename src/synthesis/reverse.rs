//! Reverse zones whose PTR records name an address in a form that resolves back to it.

use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use super::grammar::octet;
use super::{Form, Synthesis};
use crate::name::{self, MAX_LABEL, Name, NameBuf, Suffixes};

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
        let (step, root) = match self.network {
            IpNet::V4(_) => (8, IPV4_ROOT),
            IpNet::V6(_) => (4, IPV6_ROOT),
        };
        let longest = self.network.max_prefix_len() - step;
        let prefix = self.network.prefix_len().next_multiple_of(step).min(longest);
        let starts: Vec<IpAddr> = match self.network.trunc().subnets(prefix) {
            Ok(subnets) => subnets.map(|subnet| subnet.network()).collect(),
            Err(_) => vec![self.network.network()],
        };
        let zone_of = |start: IpAddr| {
            let labels: Vec<String> = match start {
                IpAddr::V4(v4) => v4.octets().iter().map(u8::to_string).collect(),
                IpAddr::V6(v6) => {
                    format!("{:032x}", v6.to_bits()).chars().map(Into::into).collect()
                }
            };
            let mut kept = labels.iter().take((prefix / step).into());
            kept.try_fold(Name::from_wire(root), |zone, label| zone.child(label)).ok()
        };
        starts.into_iter().filter_map(zone_of).collect()
    }

    /// What `name` stands for, if it has to do with the network.
    pub fn read(&self, name: &[u8]) -> Option<ReverseName> {
        let (step, root) = match self.network {
            IpNet::V4(_) => (8, IPV4_ROOT),
            IpNet::V6(_) => (4, IPV6_ROOT),
        };
        if !name::is_within(name, root) {
            return None;
        }
        let width = self.network.max_prefix_len();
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
        let address = match self.network {
            IpNet::V4(_) => IpAddr::from(Ipv4Addr::from(bits as u32)),
            IpNet::V6(_) => IpAddr::from(Ipv6Addr::from(bits)),
        };
        let named = IpNet::new(address, known).ok()?;
        if known == width {
            self.network.contains(&address).then_some(ReverseName::Address(address))
        } else {
            let overlaps = self.network.contains(&named) || named.contains(&self.network);
            overlaps.then_some(ReverseName::Parent)
        }
    }

    /// The name that spells `address`, unless the target zone would not read it back.
    pub fn name_of(&self, address: IpAddr) -> Option<NameBuf> {
        let liked = match address {
            IpAddr::V4(_) => &[Form::DashedIpv4, Form::Dotted, Form::Hex][..],
            IpAddr::V6(_) => &[Form::DashedIpv6, Form::Hex],
        };
        let form = liked.iter().find(|form| self.target.forms.contains(form))?;
        let mut text = io::Cursor::new([0; MAX_LABEL]);
        spell(address, *form, &mut text).ok()?;
        let mut name = NameBuf::new();
        for label in text.get_ref()[..text.position() as usize].split(|&byte| byte == b'.') {
            name.push(&[label.len() as u8])?;
            name.push(label)?;
        }
        name.push(self.target.zone.wire())?;
        self.target.permits(address).then_some(name)
    }
}

fn spell(address: IpAddr, form: Form, out: &mut impl Write) -> io::Result<()> {
    match (address, form) {
        (IpAddr::V4(v4), Form::Hex) => write!(out, "{:08x}", v4.to_bits()),
        (IpAddr::V6(v6), Form::Hex) => write!(out, "{:032x}", v6.to_bits()),
        (IpAddr::V4(v4), Form::Dotted) => write!(out, "{v4}"),
        (IpAddr::V4(v4), _) => {
            let [a, b, c, d] = v4.octets();
            write!(out, "{a}-{b}-{c}-{d}")
        }
        (IpAddr::V6(v6), _) => spell_dashed_ipv6(v6.segments(), out),
    }
}

/// The first and last group are always written, since a host name's label must not start or end
/// with a dash. Of the rest, the longest run of zeros is left out.
fn spell_dashed_ipv6(groups: [u16; 8], out: &mut impl Write) -> io::Result<()> {
    let zeros_from = |start: usize| groups[start..7].iter().take_while(|&&g| g == 0).count();
    let runs = (1..7).rev().map(|start| start..start + zeros_from(start));
    let gap = runs.filter(|run| run.len() > 1).max_by_key(|run| run.len()).unwrap_or(0..0);
    write!(out, "{:x}", groups[0])?;
    for (index, group) in groups.iter().enumerate().skip(1) {
        if !gap.contains(&index) {
            write!(out, "-{group:x}")?;
        } else if index == gap.start {
            out.write_all(b"-")?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::synthesis::Spelling;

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

    #[test]
    fn labels_never_start_or_end_with_a_dash() {
        for (address, label) in [
            ("2001:db8::", "2001-db8--0"),
            ("::1", "0--1"),
            ("::", "0--0"),
            ("10.0.0.1", "10-0-0-1"),
        ] {
            let name = reverse("::/0").name_of(address.parse().unwrap()).unwrap();
            assert_eq!(Name::from_wire(name.wire()).host(), format!("{label}.test"));
        }
    }

    #[test]
    fn every_name_resolves_back_whatever_forms_are_on() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let address = if random.bool() {
                IpAddr::from(random.u32(..).to_be_bytes())
            } else {
                IpAddr::from([(); 8].map(|()| [0, 0, 1, 0xffff, random.u16(..)][random.usize(..5)]))
            };
            let mut reverse = reverse("::/0");
            reverse.target.forms.retain(|&form| form == Form::Hex || random.bool());
            let name = reverse.name_of(address).unwrap();
            let read = reverse.target.read(name.wire());
            assert!(matches!(read, Spelling::Address(s) if s.address == address), "{address}");
        }
    }
}

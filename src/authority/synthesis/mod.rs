//! Names that spell an address, and addresses that spell a name.

mod grammar;
mod reverse;
mod spell;

use std::net::IpAddr;

use ipnet::IpNet;

pub use self::grammar::{Form, Spelled, Spelling};
pub use self::reverse::{Reverse, ReverseName, reversed_address};
use crate::dns::name::Name;

/// The TTL of spelled addresses unless a zone sets its own.
pub const DEFAULT_TTL: u32 = 60;

/// The zones that synthesize unless others are named.
pub fn default_zones() -> Vec<Name> {
    vec![Name::from_wire(b"\x03nip\x02io\0"), Name::from_wire(b"\x05sslip\x02io\0")]
}

/// How one zone's names spell addresses.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Synthesis {
    /// The zone that addresses are read against.
    pub zone: Name,
    /// The TTL of spelled addresses.
    pub ttl: u32,
    /// The forms that are on.
    pub forms: Vec<Form>,
    /// If not empty, only these networks can be spelled.
    pub allow: Vec<IpNet>,
    /// These networks cannot be spelled, even if allowed.
    pub deny: Vec<IpNet>,
}

impl Synthesis {
    /// Every form and every address.
    pub fn new(zone: Name) -> Self {
        Self { zone, ttl: DEFAULT_TTL, forms: Form::ALL.to_vec(), allow: vec![], deny: vec![] }
    }

    /// What `name`, which lies in the zone and is lower case, spells.
    pub fn read(&self, name: &[u8]) -> Spelling {
        match grammar::read(name, self.zone.wire().len(), &self.forms) {
            Spelling::Address(spelled) if !self.permits(spelled.address) => {
                Spelling::Denied(spelled.address)
            }
            spelling => spelling,
        }
    }

    /// A name that spells an address here, to show to people.
    pub fn example(&self) -> Option<Name> {
        let address = self.allow.first().and_then(|network| network.hosts().next());
        let address = address.unwrap_or(IpAddr::from([172, 17, 0, 1]));
        let spelled = self.name_of(address)?;
        Name::from_wire(spelled.wire()).child("app").ok()
    }

    /// Whether `name` is `ip.<zone>`, whose TXT record is the asker's address.
    pub fn is_asker_name(&self, name: &[u8]) -> bool {
        name.strip_prefix(b"\x02ip") == Some(self.zone.wire())
    }

    fn permits(&self, address: IpAddr) -> bool {
        // ::ffff:10.0.0.1 reaches 10.0.0.1, so it must not slip past a rule for IPv4.
        let holds = |net: &IpNet| net.contains(&address) || net.contains(&address.to_canonical());
        (self.allow.is_empty() || self.allow.iter().any(holds)) && !self.deny.iter().any(holds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(synthesis: &Synthesis, name: &str) -> Option<String> {
        match synthesis.read(name.parse::<Name>().unwrap().wire()) {
            Spelling::Address(spelled) => Some(spelled.address.to_string()),
            _ => None,
        }
    }

    #[test]
    fn deny_beats_allow_and_covers_mapped_addresses() {
        let mut zone = Synthesis::new("test".parse().unwrap());
        zone.allow = vec!["10.0.0.0/8".parse().unwrap(), "::/0".parse().unwrap()];
        zone.deny = vec!["10.9.0.0/16".parse().unwrap()];
        assert_eq!(read(&zone, "10.1.0.1.test").unwrap(), "10.1.0.1");
        assert_eq!(read(&zone, "fd00--1.test").unwrap(), "fd00::1");
        assert_eq!(read(&zone, "10.9.0.1.test"), None);
        assert_eq!(read(&zone, "--ffff-a09-1.test"), None);
        assert_eq!(read(&zone, "11.0.0.1.test"), None);
    }

    #[test]
    fn a_form_that_is_off_leaves_the_name_to_the_next() {
        let mut zone = Synthesis::new("test".parse().unwrap());
        zone.forms = vec![Form::Hex];
        assert_eq!(read(&zone, "10-0-0-1-7f000001.test").unwrap(), "127.0.0.1");
        assert_eq!(read(&zone, "10.0.0.1.test"), None);
    }
}

//! Lists what is stored.

use serde::{Deserialize, Serialize};

use super::node::Node;
use super::snapshot::Snapshot;
use super::zone::Zone;
use crate::dns::name::{self, Name};
use crate::dns::rdata;
use crate::invalid::Invalid;

/// A listing is made whole in memory.
const MAX_LISTED: usize = 200_000;

/// One record, as text.
#[derive(Serialize, Deserialize)]
#[allow(missing_docs, reason = "they are the columns of a zone file")]
pub struct Listed {
    pub name: Name,
    pub r#type: String,
    pub ttl: u32,
    pub value: String,
}

impl Snapshot {
    /// Every stored name, in no order: those of the zones, and the overrides outside them.
    pub fn names(&self) -> impl Iterator<Item = (&Zone, &[u8], Node<'_>)> {
        fn all(zone: &Zone) -> impl Iterator<Item = (&Zone, &[u8], Node<'_>)> {
            zone.iter().map(move |(name, node)| (zone, name, node))
        }
        let overrides = self.overrides().into_iter().flat_map(all);
        let outside =
            overrides.filter(|(_, name, _)| name.len() > 1 && self.zone_of(name).is_none());
        self.zones().flat_map(|zone| all(zone)).chain(outside)
    }

    /// The records at and below `top`, by name.
    pub fn list(&self, top: &Name) -> Result<Vec<Listed>, Invalid> {
        let mut found = Vec::new();
        for (_, name, node) in self.names().filter(|(_, name, _)| name::is_within(name, top.wire()))
        {
            for set in node.sets() {
                for value in set.values() {
                    found.push((Name::from_wire(name), set.rtype(), set.ttl_of(value), value));
                }
            }
            if found.len() > MAX_LISTED {
                return Err(invalid!(
                    "there are more than {MAX_LISTED} records; name a zone, or a name in one"
                ));
            }
        }
        if found.is_empty() && self.zone_of(top.wire()).is_none() && *top != Name::root() {
            return Err(invalid!("{} is outside every zone", top.host()));
        }
        found.sort();
        let listed = found.into_iter().map(|(name, rtype, ttl, value)| Listed {
            name,
            r#type: rtype.to_string(),
            ttl,
            value: rdata::to_text(rtype, value),
        });
        Ok(listed.collect())
    }
}

//! What clients have written. Copies share all that they have in common, so an edit works on a
//! copy, and what it changed is found by comparing the two.

use std::net::SocketAddr;
use std::sync::Arc;

use imbl::OrdMap;
use imbl::ordmap::DiffItem;
use serde::{Deserialize, Serialize};

use super::metadata::{API_SERIAL_RULE, Metadata};
pub use super::sets::{Comment, Record, RecordSet, Sets};
use super::signing_key::{SigningKey, SigningKeys};
use super::unsound::{Fault, MAX_NAMES, MAX_TYPES, UnsoundSet};
use crate::authority::store::{Node, Snapshot, StoredZone, check_place};
use crate::dns::name::Name;
use crate::dns::rdata;
use crate::dns::record_type::RecordType;
use crate::dns::serial::SerialRule;
use crate::dns::tsig;
use crate::invalid::Invalid;

/// All written zones and keys.
#[derive(Clone, Default, PartialEq)]
pub struct Written {
    pub zones: OrdMap<Name, Arc<WrittenZone>>,
    pub keys: OrdMap<Name, tsig::Key>,
    /// By zone. A zone without keys has no entry.
    pub signing_keys: OrdMap<Name, SigningKeys>,
}

/// Why a zone exists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The API made it, and its SOA is among the written records.
    Api,
    /// The config names it, and the store supplies its SOA.
    Generated,
    /// It is read from a zone file.
    File,
    /// It is read from a zone file whose sets clients may replace.
    WritableFile,
    /// It is a copy of a primary's.
    Secondary,
}

impl Origin {
    /// Why clients may not write records in such a zone, if they may not.
    pub fn read_only_because(self) -> Option<&'static str> {
        match self {
            Self::File => Some("it comes from a zone file; set writable = true in its [[zone]]"),
            Self::Secondary => Some("it is a secondary zone; change it on its primary"),
            Self::Api | Self::Generated | Self::WritableFile => None,
        }
    }
}

impl Written {
    /// Why the zone at `apex` exists, if it does.
    pub fn origin(&self, apex: &Name, snapshot: &Snapshot) -> Option<Origin> {
        let header = self.zones.get(apex).map(|zone| &zone.header).filter(|it| it.own_zone);
        match (snapshot.zone(apex.wire()), header) {
            (Some(zone), _) if zone.file().is_some() && zone.settings().writable => {
                Some(Origin::WritableFile)
            }
            (Some(zone), _) if zone.file().is_some() => Some(Origin::File),
            (_, Some(header)) if header.kind == Kind::Slave => Some(Origin::Secondary),
            (_, Some(_)) => Some(Origin::Api),
            (served, None) => served.map(|_| Origin::Generated),
        }
    }

    /// What was written in a zone, which may be nothing.
    pub fn zone(&self, apex: &Name) -> Arc<WrittenZone> {
        self.zones.get(apex).cloned().unwrap_or_else(|| Arc::new(WrittenZone::new(apex.clone())))
    }

    /// Puts a zone in place. One that holds nothing takes no room.
    pub fn insert(&mut self, zone: WrittenZone) {
        if zone == WrittenZone::new(zone.apex.clone()) {
            self.zones.remove(&zone.apex);
        } else {
            self.zones.insert(zone.apex.clone(), Arc::new(zone));
        }
    }

    /// Edits a copy of a zone, and puts that in place if the edit succeeds.
    pub fn edit_zone<T, E>(
        &mut self,
        apex: &Name,
        edit: impl FnOnce(&mut WrittenZone) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut zone = WrittenZone::clone(&self.zone(apex));
        edit(&mut zone).inspect(|_| self.insert(zone))
    }

    /// A copy of a zone's signing keys, which may be none.
    pub fn signing_keys_of(&self, apex: &Name) -> SigningKeys {
        self.signing_keys.get(apex).cloned().unwrap_or_default()
    }

    pub fn set_signing_keys(&mut self, apex: &Name, keys: SigningKeys) {
        match keys.0.is_empty() {
            true => self.signing_keys.remove(apex),
            false => self.signing_keys.insert(apex.clone(), keys),
        };
    }

    /// Gives a zone a further key, under an id that no other has or has had there, and returns that.
    pub fn add_signing_key(&mut self, apex: &Name, key: SigningKey) -> Result<u32, Invalid> {
        let ids = self.signing_keys.values().flat_map(|keys| &keys.0).map(|key| key.id);
        let ids = ids.chain([self.zone(apex).header.metadata.last_key_id()]);
        let id = ids.max().unwrap_or(0).checked_add(1).ok_or("the ids of keys are used up")?;
        let mut keys = self.signing_keys_of(apex);
        keys.add(SigningKey { id, ..key })?;
        self.set_signing_keys(apex, keys);
        Ok(id)
    }

    /// Gives a zone this key unless it has an active one, and returns whether it did.
    pub fn ensure_signed(&mut self, apex: &Name, key: &SigningKey) -> Result<bool, Invalid> {
        match self.signing_keys_of(apex).are_active() {
            true => Ok(false),
            false => self.add_signing_key(apex, key.clone()).map(|_| true),
        }
    }

    /// Each zone that differs in `new`, as it was and as it is.
    pub fn changed_zones<'a>(
        &'a self,
        new: &'a Self,
    ) -> impl Iterator<Item = (Arc<WrittenZone>, Arc<WrittenZone>)> {
        changes(&self.zones, &new.zones).map(|(apex, _)| (self.zone(apex), new.zone(apex)))
    }
}

/// Each key whose value differs in `new`, with that value. Shared parts are not visited.
pub fn changes<'a, V: PartialEq>(
    old: &'a OrdMap<Name, V>,
    new: &'a OrdMap<Name, V>,
) -> impl Iterator<Item = (&'a Name, Option<&'a V>)> {
    old.diff(new).map(|difference| match difference {
        DiffItem::Add(name, value) | DiffItem::Update { new: (name, value), .. } => {
            (name, Some(value))
        }
        DiffItem::Remove(name, _) => (name, None),
    })
}

/// The records and settings written in one zone.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WrittenZone {
    pub apex: Name,
    pub header: Header,
    pub names: OrdMap<Name, Sets>,
}

/// A zone's settings.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Header {
    /// Whether the API made the zone, rather than the config.
    pub own_zone: bool,
    pub kind: Kind,
    pub account: String,
    pub metadata: Metadata,
    #[serde(default, skip_serializing_if = "Following::is_empty")]
    pub following: Following,
}

/// Where a secondary zone comes from.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Following {
    pub primaries: Vec<SocketAddr>,
    /// Whether the config asks for the zone, which then is served only while it does.
    pub is_configured: bool,
    /// A Unix time at which the copy was current. Not every check is stored.
    pub checked_at: u32,
}

impl Following {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// PowerDNS's kinds of zone. The first two are served alike.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    #[default]
    Native,
    Master,
    Slave,
}

impl Kind {
    /// As in PowerDNS, an unknown word means `Native`.
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        match text.to_ascii_lowercase().as_str() {
            "master" | "primary" => Ok(Self::Master),
            "slave" | "secondary" => Ok(Self::Slave),
            "producer" | "consumer" => Err("catalog zones are not supported by zonelet".into()),
            _ => Ok(Self::Native),
        }
    }
}

impl WrittenZone {
    pub fn new(apex: Name) -> Self {
        Self { apex, header: Header::default(), names: OrdMap::new() }
    }

    /// Whether it has more than settings for a zone of the config, or a last serial.
    pub fn is_in_use(&self) -> bool {
        self.header.own_zone || !self.names.is_empty()
    }

    /// A copy of a name's sets, sorted by type.
    pub fn sets(&self, name: &Name) -> Vec<RecordSet> {
        self.names.get(name).map(Sets::unpack).unwrap_or_default()
    }

    pub fn has(&self, name: &Name, rtype: RecordType) -> bool {
        self.names.get(name).is_some_and(|sets| sets.has(rtype))
    }

    pub fn get(&self, name: &Name, rtype: RecordType) -> Option<RecordSet> {
        self.names.get(name)?.get(rtype)
    }

    pub fn all_sets(&self) -> impl Iterator<Item = (&Name, RecordSet)> {
        let names = self.names.iter();
        names.flat_map(|(name, sets)| sets.unpack().into_iter().map(move |set| (name, set)))
    }

    /// Replaces all sets of a name, if they are sound.
    pub(super) fn put(&mut self, name: &Name, sets: Vec<RecordSet>) -> Result<(), UnsoundSet> {
        let sets = self.checked(name, sets)?;
        self.replace(name, sets);
        Ok(())
    }

    pub(super) fn replace(&mut self, name: &Name, sets: Vec<RecordSet>) {
        if sets.is_empty() {
            self.names.remove(name);
        } else {
            self.names.insert(name.clone(), Sets::pack(sets));
        }
    }

    /// The sets that have records or comments, if they may stand together at this name.
    pub(super) fn checked(
        &self,
        name: &Name,
        mut sets: Vec<RecordSet>,
    ) -> Result<Vec<RecordSet>, UnsoundSet> {
        sets.retain(|set| !set.is_empty());
        sets.iter_mut().filter(|set| set.records.is_empty()).for_each(|set| set.ttl = 0);
        for (at, set) in sets.iter().enumerate() {
            self.check(name, set, &sets[..at])
                .map_err(|why| UnsoundSet::new(name, set.rtype, why))?;
        }
        Ok(sets)
    }

    fn check(&self, name: &Name, set: &RecordSet, others: &[RecordSet]) -> Result<(), Fault> {
        if !name.is_within(&self.apex) {
            return Err(Fault::Outside(self.apex.clone()));
        }
        set.check()?;
        if self.names.len() >= MAX_NAMES && !self.names.contains_key(name) {
            return Err(Fault::TooManyNames);
        } else if others.len() >= MAX_TYPES {
            return Err(Fault::TooManyTypes);
        } else if set.records.is_empty() {
            return Ok(());
        }
        let filled = others.iter().filter(|other| !other.records.is_empty());
        check_place(set.rtype, *name == self.apex, filled.map(|other| other.rtype))?;
        match set.rtype == RecordType::SOA && !self.header.own_zone {
            true => Err(Fault::ConfiguredSoa),
            false => Ok(()),
        }
    }

    /// The written SOA's serial. Without one, a zone that the API made is not served.
    pub fn serial(&self) -> Option<u32> {
        rdata::soa::serial(self.node(&self.apex)?.get(RecordType::SOA)?.first())
    }

    /// The SOA's refresh, retry and expire.
    pub fn timers(&self) -> Option<[u32; 3]> {
        rdata::soa::refresh_retry_expire(self.node(&self.apex)?.get(RecordType::SOA)?.first())
    }

    /// The rule that a metadata kind names.
    pub fn serial_rule(&self, kind: &str) -> Option<SerialRule> {
        self.header.metadata.first(kind)?.parse().ok()
    }

    /// How a change through the API moves the serial.
    pub fn api_serial_rule(&self) -> SerialRule {
        self.serial_rule(API_SERIAL_RULE).unwrap_or(SerialRule::Keep)
    }

    /// The serial that a rule makes of this one.
    pub fn next_serial(&self, serial: u32, rule: SerialRule) -> u32 {
        rule.next(serial, self.header.metadata.serial_edit(), crate::clock::unix_time())
    }

    /// Moves the written SOA's serial, if there is one, even if it is disabled.
    pub fn step_serial(&mut self, rule: SerialRule) {
        let (apex, mut sets) = (self.apex.clone(), self.sets(&self.apex));
        if let Some(soa) = sets.iter_mut().find(|set| set.rtype == RecordType::SOA)
            && let [record] = &mut soa.records[..]
            && let Some(old) = rdata::soa::serial(&record.value)
        {
            record.set_serial(self.next_serial(old, rule));
            self.replace(&apex, sets);
        }
    }
}

impl StoredZone for WrittenZone {
    fn node(&self, name: &Name) -> Option<Node<'_>> {
        self.names.get(name).map(Sets::node)
    }

    fn replaces(&self, name: &Name, rtype: RecordType) -> bool {
        rtype != RecordType::SOA && self.has(name, rtype)
    }

    fn stands_alone(&self) -> bool {
        self.serial().is_some()
    }

    fn names_from(&self, first: &Name) -> Box<dyn Iterator<Item = &Name> + '_> {
        Box::new(self.names.range::<_, Name>(first.clone()..).map(|(name, _)| name))
    }

    fn nodes_from(&self, first: &Name) -> Box<dyn Iterator<Item = (&Name, Node<'_>)> + '_> {
        Box::new(self.names.range::<_, Name>(first.clone()..).map(|(name, it)| (name, it.node())))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    /// Whatever this missed would be neither saved nor served.
    #[test]
    fn applying_the_changes_gives_the_new_map() {
        let mut random = fastrand::Rng::with_seed(7);
        let (mut old, mut copy) = (OrdMap::new(), BTreeMap::new());
        for round in 0..300 {
            let mut new = old.clone();
            for _ in 0..random.usize(..if round % 20 == 0 { 600 } else { 4 }) {
                let name: Name = format!("n{}.test", random.u16(..1500)).parse().unwrap();
                _ = if random.bool() { new.remove(&name) } else { new.insert(name, round) };
            }
            for (name, value) in changes(&old, &new) {
                let before = match value {
                    Some(&value) => copy.insert(name.clone(), value),
                    None => copy.remove(name),
                };
                assert_ne!(before.as_ref(), value);
            }
            assert!(copy.iter().eq(new.iter()), "round {round}");
            old = new;
        }
    }
}

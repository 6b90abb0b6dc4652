//! Records as a request or a database lists them, grouped into sets.

use std::collections::BTreeMap;

use crate::dns::name::Name;
use crate::dns::record_type::RecordType;
use crate::storage::model::{Record, RecordSet};

/// The first contents of a zone. Entries of one name and type add up.
#[derive(Default)]
pub struct NewSets(pub BTreeMap<(Name, RecordType), RecordSet>);

impl NewSets {
    /// A set gets the lowest TTL of its records.
    pub fn add(&mut self, name: &Name, rtype: RecordType, ttl: u32, record: Record) {
        let set = self.set(name, rtype);
        set.ttl = if set.records.is_empty() { ttl } else { set.ttl.min(ttl) };
        set.records.push(record);
    }

    pub fn set(&mut self, name: &Name, rtype: RecordType) -> &mut RecordSet {
        self.0.entry((name.clone(), rtype)).or_insert_with(|| RecordSet::empty(rtype))
    }

    pub fn has_records(&self, name: &Name, rtype: RecordType) -> bool {
        self.0.get(&(name.clone(), rtype)).is_some_and(|set| !set.records.is_empty())
    }
}

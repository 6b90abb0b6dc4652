//! What the records of an update do to a zone (RFC 2136 section 3.4.2).

use std::collections::BTreeMap;

use crate::dns::name::Name;
use crate::dns::rdata::{self, MAX_TTL};
use crate::dns::record_type::RecordType;
use crate::dns::serial;
use crate::dns::wire::{WireRecord, class};
use crate::storage::content;
use crate::storage::model::{Comment, Record, RecordSet, WrittenZone};

/// Applies well-formed changes, and returns those that were ignored for a clash with a CNAME.
pub fn apply<'a>(
    zone: &mut WrittenZone,
    changes: &'a [WireRecord],
) -> Result<Vec<&'a WireRecord>, String> {
    let (mut drafts, mut ignored) = (BTreeMap::new(), Vec::new());
    for change in changes {
        let draft = drafts.entry(&change.name).or_insert_with(|| Draft::of(zone, &change.name));
        match change.class {
            class::IN if draft.clashes_with(change.rtype) => ignored.push(change),
            class::IN => draft.add(change)?,
            class::ANY => draft.delete_sets(change.rtype),
            _ => draft.delete_record(change),
        }
    }
    drafts.into_iter().try_for_each(|(name, draft)| zone.put_all(name, draft.finish()))?;
    Ok(ignored)
}

/// A name's sets in a form in which a change costs the same however large they are.
struct Draft {
    sets: BTreeMap<RecordType, DraftSet>,
    is_apex: bool,
    /// A generated zone falls back on its generated SOA and NS, so only these need a guard.
    is_own_apex: bool,
}

#[derive(Default)]
struct DraftSet {
    ttl: u32,
    /// By [`rdata::identity`], each with its place in the order that the API shows.
    records: BTreeMap<Vec<u8>, (usize, Record)>,
    added: usize,
    comments: Vec<Comment>,
}

impl DraftSet {
    /// Adds a record, unless the set has it already.
    fn entry(&mut self, rtype: RecordType, record: Record) -> &mut Record {
        let identity = rdata::identity(rtype, &record.value).into_owned();
        if rtype.is_singleton() {
            self.records.retain(|known, _| *known == identity);
        }
        self.added += 1;
        &mut self.records.entry(identity).or_insert((self.added, record)).1
    }

    fn enabled(&self) -> impl Iterator<Item = &Vec<u8>> {
        self.records.iter().filter(|(_, (_, record))| !record.disabled).map(|(key, _)| key)
    }
}

impl Draft {
    fn of(zone: &WrittenZone, name: &Name) -> Self {
        let open = |RecordSet { rtype, ttl, records, comments }| {
            let mut set = DraftSet { ttl, comments, ..DraftSet::default() };
            records.into_iter().for_each(|record| _ = set.entry(rtype, record));
            (rtype, set)
        };
        let (sets, is_apex) = (zone.sets(name).into_iter().map(open).collect(), *name == zone.apex);
        Self { sets, is_apex, is_own_apex: is_apex && zone.header.own_zone }
    }

    fn finish(self) -> Vec<RecordSet> {
        let close = |(rtype, DraftSet { ttl, records, comments, .. })| {
            let records = BTreeMap::from_iter(records.into_values()).into_values().collect();
            RecordSet { rtype, ttl, records, comments }
        };
        self.sets.into_iter().map(close).collect()
    }

    fn clashes_with(&self, rtype: RecordType) -> bool {
        let mut filled = self.sets.iter().filter(|(_, set)| !set.records.is_empty());
        rtype == RecordType::CNAME && self.is_apex || filled.any(|(other, _)| other.excludes(rtype))
    }

    fn is_vital(&self, rtype: RecordType) -> bool {
        self.is_own_apex && matches!(rtype, RecordType::SOA | RecordType::NS)
    }

    fn add(&mut self, change: &WireRecord) -> Result<(), String> {
        let WireRecord { name, rtype, ttl, value, .. } = change;
        let rtype = content::check_type(*rtype)?;
        let set = self.sets.entry(rtype).or_default();
        if rtype == RecordType::SOA
            && let Some(old) = set.enabled().next().and_then(|old| rdata::soa::serial(old))
            && rdata::soa::serial(value).is_some_and(|new| !serial::is_later(new, old))
        {
            return Ok(());
        }
        let record = Record::from_value(rtype, value.clone());
        if !record.reads_back(rtype) {
            return Err(format!("{name} {rtype}: its data has no text form"));
        }
        // RFC 2181 section 8.
        set.ttl = if *ttl > MAX_TTL { 0 } else { *ttl };
        set.entry(rtype, record).disabled = false;
        Ok(())
    }

    fn delete_sets(&mut self, rtype: RecordType) {
        let meant = match rtype {
            RecordType::ANY => self.sets.keys().copied().collect(),
            _ => vec![rtype],
        };
        for rtype in meant {
            if !self.is_vital(rtype) {
                self.sets.remove(&rtype);
            }
        }
    }

    fn delete_record(&mut self, WireRecord { rtype, value, .. }: &WireRecord) {
        let (unwanted, is_vital) = (rdata::identity(*rtype, value), self.is_vital(*rtype));
        if let Some(set) = self.sets.get_mut(rtype)
            && (!is_vital || set.enabled().any(|other| **other != *unwanted))
        {
            set.records.remove(&*unwanted);
        }
    }
}

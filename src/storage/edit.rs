//! The one way to change a zone's records, for UPDATE, the API, the importer and a primary's transfer.
//!
//! A writable file is never rewritten. An edit sees its sets as if they were written, and stores
//! only what then differs from them, so that later changes to the file show in all other sets.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::model::{Comment, Record, RecordSet, WrittenZone};
use super::unsound::UnsoundSet;
use crate::authority::store::{Table, Unsound, check_place};
use crate::dns::name::Name;
use crate::dns::rdata;
use crate::dns::record_type::RecordType;

/// Changes to a zone's records. They are checked, and reach the zone, with [`Self::commit`].
pub struct Edit<'a> {
    zone: &'a mut WrittenZone,
    file: Option<&'a Table>,
    /// All sets of each name that has been touched.
    drafts: BTreeMap<Name, Vec<DraftSet>>,
}

impl<'a> Edit<'a> {
    /// `file` is the zone's file, if that is writable.
    pub fn new(zone: &'a mut WrittenZone, file: Option<&'a Table>) -> Self {
        Self { zone, file, drafts: BTreeMap::new() }
    }

    /// The zone, without the changes since the last commit.
    pub fn zone(&self) -> &WrittenZone {
        self.zone
    }

    /// A set to change, which may be empty.
    pub fn set(&mut self, name: &Name, rtype: RecordType) -> &mut DraftSet {
        let sets = self.open(name);
        let at = sets.iter().position(|set| set.rtype == rtype).unwrap_or_else(|| {
            sets.push(RecordSet::empty(rtype).into());
            sets.len() - 1
        });
        &mut sets[at]
    }

    /// Puts a set in the place of the one of its type.
    pub fn replace(&mut self, name: &Name, set: RecordSet) -> Result<(), UnsoundSet> {
        set.check().map_err(|why| UnsoundSet::new(name, set.rtype, why))?;
        self.delete(name, |rtype| rtype == set.rtype);
        self.open(name).push(set.into());
        Ok(())
    }

    pub fn delete(&mut self, name: &Name, is_meant: impl Fn(RecordType) -> bool) {
        self.open(name).retain(|set| !is_meant(set.rtype));
    }

    /// Deletes every set, those of the file too.
    pub fn clear(&mut self) {
        self.drafts.clear();
        self.zone.names.clear();
        for (name, _) in self.file.into_iter().flat_map(Table::iter) {
            self.store(&Name::from_wire(name), Vec::new());
        }
    }

    /// The types of which a name has records by now.
    pub fn types_at(&self, name: &Name) -> Vec<RecordType> {
        match self.drafts.get(name) {
            Some(sets) => sets.iter().filter(|it| !it.is_empty()).map(|it| it.rtype).collect(),
            None => {
                let sets = sets_over_file(self.zone, self.file, name).into_iter();
                sets.filter(|it| !it.records.is_empty()).map(|it| it.rtype).collect()
            }
        }
    }

    /// Checks that a name could take records of this type now.
    pub fn check_place(&mut self, name: &Name, rtype: RecordType) -> Result<(), Unsound> {
        // Opening it spares a large name being unpacked for each check.
        self.open(name);
        check_place(rtype, *name == self.zone.apex, self.types_at(name))
    }

    /// Checks each touched name, and puts it into the zone. A long edit may commit as it goes.
    pub fn commit(&mut self) -> Result<(), UnsoundSet> {
        for (name, drafts) in std::mem::take(&mut self.drafts) {
            let sets = self.zone.checked(&name, drafts.into_iter().map(Into::into).collect())?;
            self.store(&name, sets);
        }
        Ok(())
    }

    fn open(&mut self, name: &Name) -> &mut Vec<DraftSet> {
        let Self { zone, file, drafts } = self;
        let sets = || sets_over_file(zone, *file, name).into_iter().map(Into::into).collect();
        drafts.entry(name.clone()).or_insert_with(sets)
    }

    /// Keeps what differs from the file. The apex keeps its servers.
    fn store(&mut self, name: &Name, mut sets: Vec<RecordSet>) {
        for in_file in sets_in_file(self.file, name) {
            match sets.iter().position(|set| set.rtype == in_file.rtype) {
                Some(at) if sets[at] == in_file => _ = sets.remove(at),
                Some(_) => {}
                None if in_file.rtype == RecordType::NS && *name == self.zone.apex => {}
                None => sets.push(deletion(in_file.rtype)),
            }
        }
        self.zone.replace(name, sets);
    }
}

/// A set in a form in which a change costs the same however large it is.
pub struct DraftSet {
    rtype: RecordType,
    pub ttl: u32,
    pub comments: Vec<Comment>,
    /// By [`rdata::identity`], each with its place in the order that the API shows.
    records: HashMap<Vec<u8>, (usize, Record)>,
    added: usize,
}

impl DraftSet {
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// The records that are served, in no order.
    pub fn enabled(&self) -> impl Iterator<Item = &Record> {
        self.records.values().map(|(_, record)| record).filter(|record| !record.disabled)
    }

    pub fn get_mut(&mut self, value: &[u8]) -> Option<&mut Record> {
        self.records.get_mut(&*rdata::identity(self.rtype, value)).map(|(_, record)| record)
    }

    /// Adds a record at the end, in the place of any with the same data.
    pub fn insert(&mut self, record: Record) {
        self.added += 1;
        let identity = rdata::identity(self.rtype, &record.value).into_owned();
        self.records.insert(identity, (self.added, record));
    }

    pub fn remove(&mut self, value: &[u8]) {
        self.records.remove(&*rdata::identity(self.rtype, value));
    }

    /// Removes all records.
    pub fn clear(&mut self) {
        self.records.clear();
    }
}

impl From<RecordSet> for DraftSet {
    fn from(RecordSet { rtype, ttl, records, comments }: RecordSet) -> Self {
        let mut set = Self { rtype, ttl, comments, records: HashMap::default(), added: 0 };
        records.into_iter().for_each(|record| set.insert(record));
        set
    }
}

impl From<DraftSet> for RecordSet {
    fn from(DraftSet { rtype, ttl, comments, records, .. }: DraftSet) -> Self {
        let records = BTreeMap::from_iter(records.into_values()).into_values().collect();
        Self { rtype, ttl, records, comments }
    }
}

/// The whole zone as an edit sees it.
pub fn over_file(zone: &WrittenZone, file: &Table) -> WrittenZone {
    let mut whole = zone.clone();
    for name in file.iter().map(|(name, _)| Name::from_wire(name)) {
        whole.replace(&name, sets_over_file(zone, Some(file), &name));
    }
    whole
}

fn sets_over_file(zone: &WrittenZone, file: Option<&Table>, name: &Name) -> Vec<RecordSet> {
    let mut sets = zone.sets(name);
    sets.retain(|set| file.is_none() || *set != deletion(set.rtype));
    sets.extend(sets_in_file(file, name).filter(|set| !zone.has(name, set.rtype)));
    sets
}

/// Clients cannot change the file's SOA.
fn sets_in_file<'a>(
    file: Option<&'a Table>,
    name: &Name,
) -> impl Iterator<Item = RecordSet> + use<'a> {
    let sets = file.and_then(|file| file.get(name.wire())).into_iter().flat_map(|node| node.sets());
    sets.filter(|set| set.rtype() != RecordType::SOA).map(RecordSet::from_plain)
}

/// How it is stored that a set of the file has been deleted.
fn deletion(rtype: RecordType) -> RecordSet {
    let content = "this set of the zone's file is deleted".into();
    let comment = Comment { content, account: "zonelet".into(), modified_at: 0 };
    RecordSet { comments: vec![comment], ..RecordSet::empty(rtype) }
}

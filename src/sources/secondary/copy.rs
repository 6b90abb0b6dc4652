//! Turns the records of a transfer into a new copy of the zone (RFC 5936 section 2.2, RFC 1995
//! section 4). It does no I/O, and the old copy stays as it is.

use std::collections::BTreeMap;

use data_encoding::HEXLOWER;

use crate::dns::name::Name;
use crate::dns::rdata::{self, MAX_TTL};
use crate::dns::record_type::RecordType;
use crate::dns::serial;
use crate::dns::wire::{WireRecord, class};
use crate::invalid::Invalid;
use crate::storage::edit::Edit;
use crate::storage::model::{Record, WrittenZone};
use crate::storage::unsound::UnsoundSet;

const MAX_RECORDS: usize = 2_000_000;
/// Of names and data, uncompressed.
const MAX_BYTES: usize = 256 << 20;

#[derive(Debug, PartialEq, Eq)]
pub enum Progress {
    Unfinished,
    NothingNew,
    Finished { is_whole: bool },
}

/// What the next record is. Each SOA starts another part.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Start,
    /// It tells a whole zone from differences.
    Second,
    Whole,
    Deleted,
    Added,
}

/// A record's name, type and [`rdata::identity`].
type Key = (Name, RecordType, Vec<u8>);

pub struct Incoming {
    zone: WrittenZone,
    /// The serial that the records so far lead to, if differences were asked for.
    reached: Option<u32>,
    part: Part,
    /// The SOA that opens and closes the transfer.
    soa: Option<WireRecord>,
    /// The last word on each record: its TTL and data, or that it is gone.
    changes: BTreeMap<Key, Option<(u32, Vec<u8>)>>,
    records: usize,
    bytes: usize,
}

impl Incoming {
    pub fn new(held: WrittenZone, is_incremental: bool) -> Self {
        let reached = held.serial().filter(|_| is_incremental);
        let (soa, changes, records, bytes) = Default::default();
        Self { zone: held, reached, part: Part::Start, soa, changes, records, bytes }
    }

    /// Takes the records of one message.
    pub fn take(&mut self, records: Vec<WireRecord>) -> Result<Progress, Invalid> {
        if records.is_empty() {
            return Err("it sent a message without records".into());
        }
        for record in records {
            self.records += 1;
            self.bytes += record.name.wire().len() + record.value.len();
            if self.records > MAX_RECORDS || self.bytes > MAX_BYTES {
                let size = MAX_BYTES >> 20;
                return Err(invalid!(
                    "a transfer is limited to {MAX_RECORDS} records and {size} MiB"
                ));
            }
            let WireRecord { name, rtype, value, .. } = &record;
            rdata::validate(*rtype, value)
                .map_err(|why| format!("it sent {name} {rtype}: {why}"))?;
            let progress = self.take_one(record)?;
            if progress != Progress::Unfinished {
                return Ok(progress);
            }
        }
        Ok(Progress::Unfinished)
    }

    fn take_one(&mut self, record: WireRecord) -> Result<Progress, Invalid> {
        let is_soa = record.rtype == RecordType::SOA && record.name == self.zone.apex;
        let serial = rdata::soa::serial(&record.value).filter(|_| is_soa);
        let last = self.soa.as_ref().and_then(|soa| rdata::soa::serial(&soa.value));
        match (self.part, serial) {
            (Part::Start, None) => return Err("its reply does not start with the SOA".into()),
            (Part::Start, Some(new))
                if self.reached.is_some_and(|it| !serial::is_later(new, it)) =>
            {
                return Ok(Progress::NothingNew);
            }
            (Part::Start, Some(_)) => (self.soa, self.part) = (Some(record), Part::Second),
            (Part::Second, Some(_)) if serial == self.reached => self.part = Part::Deleted,
            (Part::Second, _) => {
                self.zone.names.clear();
                self.part = Part::Whole;
                return self.take_one(record);
            }
            (Part::Whole, Some(_)) if serial == last => {
                return Ok(Progress::Finished { is_whole: true });
            }
            (Part::Deleted, Some(_)) => (self.reached, self.part) = (serial, Part::Added),
            (Part::Added, Some(_)) if serial == self.reached && serial == last => {
                return Ok(Progress::Finished { is_whole: false });
            }
            (Part::Added, Some(_)) if serial == self.reached => self.part = Part::Deleted,
            (_, Some(_)) => return Err("the serials in its reply do not fit together".into()),
            // Nobody may ask this server about those.
            (_, None) if record.class != class::IN || !record.name.is_within(&self.zone.apex) => {}
            (part, None) => self.note(record, part != Part::Deleted),
        }
        Ok(Progress::Unfinished)
    }

    fn note(&mut self, WireRecord { name, rtype, ttl, value, .. }: WireRecord, is_added: bool) {
        let key = (name, rtype, rdata::identity(rtype, &value).into_owned());
        // RFC 2181 section 8.
        let ttl = if ttl > MAX_TTL { 0 } else { ttl };
        self.changes.insert(key, is_added.then_some((ttl, value)));
    }

    /// The new copy, if it makes a sound zone.
    pub fn finish(mut self) -> Result<WrittenZone, UnsoundSet> {
        if let Some(soa) = self.soa.take() {
            self.note(soa, true);
        }
        let mut edit = Edit::new(&mut self.zone, None);
        edit.delete(&edit.zone().apex.clone(), |rtype| rtype == RecordType::SOA);
        let mut changes = self.changes.into_iter().peekable();
        while let Some(((name, rtype, identity), change)) = changes.next() {
            let set = edit.set(&name, rtype);
            match change {
                Some((ttl, value)) => {
                    set.ttl = ttl;
                    set.insert(record(rtype, value));
                }
                None => set.remove(&identity),
            }
            // Name by name, as drafts of a million would take a gigabyte.
            if changes.peek().is_none_or(|((next, ..), _)| *next != name) {
                edit.commit()?;
            }
        }
        Ok(self.zone)
    }
}

/// Records are stored as text, so data that would read back otherwise takes the generic form.
fn record(rtype: RecordType, value: Vec<u8>) -> Record {
    let mut record = Record::from_value(rtype, value);
    if !record.reads_back(rtype) {
        record.content = format!("\\# {} {}", record.value.len(), HEXLOWER.encode(&record.value));
    }
    record
}

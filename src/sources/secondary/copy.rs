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

/// What a transfer may take in memory: the names and data, and this much more for each record.
const MAX_BYTES: usize = 256 << 20;
const RECORD_OVERHEAD: usize = 100;

#[derive(Debug, PartialEq, Eq)]
pub enum Progress {
    Unfinished,
    /// The primary has this serial, which is not later than the copy's.
    NothingNew(u32),
    Finished {
        is_whole: bool,
    },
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
type Key = (Name, RecordType, Box<[u8]>);
/// Its TTL, and its data unless the key holds just that.
type Added = (u32, Option<Box<[u8]>>);
/// A record's type and data, and its TTL unless it is gone.
type Change = (RecordType, Vec<u8>, Option<u32>);

pub struct Incoming {
    zone: WrittenZone,
    /// The serial that the records so far lead to, if differences were asked for.
    reached: Option<u32>,
    part: Part,
    /// The SOA that opens and closes the transfer.
    soa: Option<WireRecord>,
    /// The last word on each record, which may be that it is gone.
    changes: BTreeMap<Key, Option<Added>>,
    bytes: usize,
}

impl Incoming {
    pub fn new(held: WrittenZone, is_incremental: bool) -> Self {
        let reached = held.serial().filter(|_| is_incremental);
        let (soa, changes, bytes) = Default::default();
        Self { zone: held, reached, part: Part::Start, soa, changes, bytes }
    }

    /// Takes the records of one message.
    pub fn take(&mut self, records: Vec<WireRecord>) -> Result<Progress, Invalid> {
        if records.is_empty() {
            return Err("it sent a message without records".into());
        }
        for record in records {
            self.bytes += RECORD_OVERHEAD + record.name.wire().len() + record.value.len();
            if self.is_too_large() {
                return Err(invalid!("a transfer is limited to {} MiB", MAX_BYTES >> 20));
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

    pub fn is_too_large(&self) -> bool {
        self.bytes > MAX_BYTES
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
                return Ok(Progress::NothingNew(new));
            }
            (Part::Start, Some(_)) => (self.soa, self.part) = (Some(record), Part::Second),
            (Part::Second, Some(_)) if serial == self.reached => self.part = Part::Deleted,
            (Part::Second, Some(_)) if self.reached.is_some() => {
                return Err("its differences do not start from this copy".into());
            }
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
            (Part::Deleted, None) if !self.has(&record) => {
                return Err(invalid!(
                    "it deletes {} {}, which this copy lacks",
                    record.name,
                    record.rtype
                ));
            }
            (part, None) => self.note(record, part != Part::Deleted),
        }
        Ok(Progress::Unfinished)
    }

    /// Whether the copy has this record by now.
    fn has(&self, WireRecord { name, rtype, value, .. }: &WireRecord) -> bool {
        let identity = rdata::identity(*rtype, value);
        let is_held = || {
            let set = self.zone.names.get(name).and_then(|sets| sets.node().get(*rtype));
            set.is_some_and(|set| set.values().any(|it| rdata::identity(*rtype, it) == identity))
        };
        self.changes
            .get(&(name.clone(), *rtype, (*identity).into()))
            .map_or_else(is_held, Option::is_some)
    }

    fn note(&mut self, WireRecord { name, rtype, ttl, value, .. }: WireRecord, is_added: bool) {
        let identity = Box::<[u8]>::from(rdata::identity(rtype, &value));
        let value = (*identity != value).then(|| value.into_boxed_slice());
        self.bytes += value.as_ref().map_or(0, |value| value.len());
        // RFC 2181 section 8.
        let ttl = if ttl > MAX_TTL { 0 } else { ttl };
        self.changes.insert((name, rtype, identity), is_added.then_some((ttl, value)));
    }

    /// The new copy, and the sets that were left out since they cannot stand beside the others.
    pub fn finish(mut self) -> Result<(WrittenZone, Vec<UnsoundSet>), UnsoundSet> {
        if let Some(soa) = self.soa.take() {
            self.note(soa, true);
        }
        let mut edit = Edit::new(&mut self.zone, None);
        edit.delete(&edit.zone().apex.clone(), |rtype| rtype == RecordType::SOA);
        edit.commit()?;
        let (mut changes, mut of_name, mut left_out) =
            (self.changes.into_iter().peekable(), Vec::new(), Vec::new());
        while let Some(((name, rtype, identity), change)) = changes.next() {
            let (ttl, value) = change.unzip();
            of_name.push((rtype, value.flatten().unwrap_or(identity).into(), ttl));
            // Name by name, as drafts of a million would take a gigabyte.
            if changes.peek().is_some_and(|((next, ..), _)| *next == name) {
                continue;
            }
            if apply(&mut edit, &name, &of_name).is_err() {
                for set in of_name.chunk_by(|one, other| one.0 == other.0) {
                    match apply(&mut edit, &name, set) {
                        Err(why) if why.is_clash() => left_out.push(why),
                        applied => applied?,
                    }
                }
            }
            of_name.clear();
        }
        Ok((self.zone, left_out))
    }
}

/// All or nothing.
fn apply(edit: &mut Edit<'_>, name: &Name, changes: &[Change]) -> Result<(), UnsoundSet> {
    for (rtype, value, ttl) in changes {
        let set = edit.set(name, *rtype);
        match ttl {
            Some(ttl) => {
                set.ttl = *ttl;
                set.insert(record(*rtype, value.clone()));
            }
            None => set.remove(value),
        }
    }
    edit.commit()
}

/// Records are stored as text, so data that would read back otherwise takes the generic form.
fn record(rtype: RecordType, value: Vec<u8>) -> Record {
    let mut record = Record::from_value(rtype, value);
    if !record.reads_back(rtype) {
        record.content = format!("\\# {} {}", record.value.len(), HEXLOWER.encode(&record.value));
    }
    record
}

//! The contents of a zone file: built once, off to the side, and never changed.
//!
//! Names and nodes lie in one arena, indexed by offsets, so a million names take no more than
//! two allocations and a lookup touches about three cache lines.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;
use std::sync::OnceLock;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::claim::Rank;
use super::node::{self, Node, Place};
use super::rules::{Unsound, check_values};
use crate::dns::name::{self, Name};
use crate::dns::rdata;
use crate::dns::record_type::RecordType;

/// Offsets are 32 bits wide; this leaves room for one more node.
const MAX_ARENA: usize = 1 << 31;
/// About what a core's second-level cache holds.
const CACHED_ARENA: usize = 512 << 10;
/// The length of an entry with a short name and one address. It often spans two cache lines.
const USUAL_ENTRY: usize = 48;
/// A file that is wrong throughout is described well enough by its first flaws.
const MAX_FLAWS: usize = 100;

/// An immutable set of names and records, empty non-terminals included.
pub struct Table {
    apex: Name,
    files: Vec<String>,
    names: Names,
    pub(super) records: usize,
    pub(super) has_cuts: bool,
    pub(super) has_wildcards: bool,
    /// The names that have an ALIAS.
    pub(super) aliases: Vec<Name>,
    /// The names that have an NSEC or NSEC3.
    pub(super) denial_owners: imbl::OrdSet<Name>,
    pub(super) digest: OnceLock<u64>,
}

impl Table {
    /// The zone's name.
    pub fn apex(&self) -> &Name {
        &self.apex
    }

    /// The files that the zone was read from, the main one first.
    pub fn files(&self) -> &[String] {
        &self.files
    }

    /// How many records it holds.
    pub fn records(&self) -> usize {
        self.records
    }

    /// The bytes of its names and records.
    pub fn size(&self) -> usize {
        self.names.arena.len()
    }

    /// The node of a lower-case name.
    pub fn get(&self, name: &[u8]) -> Option<Node<'_>> {
        self.names.find(name).map(|offset| self.names.entry(offset).1)
    }

    /// How many names lie directly below one, those without records included.
    pub(super) fn children(&self, name: &[u8]) -> u32 {
        self.names.find(name).and_then(|at| self.names.children.get(&at)).copied().unwrap_or(0)
    }

    /// Whether lookups will mostly miss the processor's nearer caches.
    pub(super) fn is_large(&self) -> bool {
        self.names.arena.len() > CACHED_ARENA
    }

    pub(super) fn hash_of(&self, name: &[u8]) -> u64 {
        hash(&self.names.hasher, name)
    }

    /// Reads the memory that [`Self::get`] will read for the name with this hash.
    pub(super) fn touch(&self, hash: u64) {
        let Some(&start) = self.names.index.find(hash, |_| true) else { return };
        let byte_at = |offset| self.names.arena.get(start as usize + offset).copied();
        std::hint::black_box([byte_at(0), byte_at(USUAL_ENTRY)]);
    }

    /// Every name that has records, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Node<'_>)> {
        let entries = self.names.index.iter().map(|&offset| self.names.entry(offset));
        entries.filter(|(_, node)| node.sets().next().is_some())
    }
}

/// Entries are the name's length, the name, the node's length in four bytes, and the node.
#[derive(Default)]
struct Names {
    arena: Vec<u8>,
    index: HashTable<u32>,
    hasher: RandomState,
    /// By the offset of each name that has any.
    children: foldhash::HashMap<u32, u32>,
}

fn name_at(arena: &[u8], offset: u32) -> &[u8] {
    let start = offset as usize + 1;
    &arena[start..start + usize::from(arena[start - 1])]
}

fn hash(hasher: &RandomState, name: &[u8]) -> u64 {
    let mut state = hasher.build_hasher();
    state.write(name);
    state.finish()
}

impl Names {
    fn find(&self, name: &[u8]) -> Option<u32> {
        let is_name = |&offset: &u32| name_at(&self.arena, offset) == name;
        self.index.find(hash(&self.hasher, name), is_name).copied()
    }

    #[inline]
    fn entry(&self, offset: u32) -> (&[u8], Node<'_>) {
        let name = name_at(&self.arena, offset);
        let rest = &self.arena[offset as usize + 1 + name.len()..];
        let length = u32::from_ne_bytes([rest[0], rest[1], rest[2], rest[3]]) as usize;
        (name, Node(&rest[4..4 + length]))
    }

    /// Adds a name, or points it at a new node. Returns its offset.
    fn put(&mut self, name: &[u8], node: &[u8]) -> u32 {
        let Self { arena, index, hasher, children } = self;
        let offset = arena.len() as u32;
        arena.push(name.len() as u8);
        arena.extend_from_slice(name);
        arena.extend((node.len() as u32).to_ne_bytes());
        arena.extend_from_slice(node);
        let is_name = |&other: &u32| name_at(arena, other) == name;
        let rehash = |&other: &u32| hash(hasher, name_at(arena, other));
        let entry = index.entry(hash(hasher, name), is_name, rehash);
        if let Entry::Occupied(old) = &entry
            && let Some(count) = children.remove(old.get())
        {
            children.insert(offset, count);
        }
        entry.insert(offset);
        offset
    }
}

/// Something wrong with a record, seen only once its name's other records are known.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Flaw {
    /// The record at fault.
    pub place: Place,
    /// Its name.
    pub name: Name,
    /// Its type.
    pub rtype: RecordType,
    /// What is wrong.
    pub kind: FlawKind,
}

/// The kinds of [`Flaw`]. A table with any but `MixedTtls` must not be served.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FlawKind {
    /// The name has a CNAME and other data.
    CnameAndOtherData,
    /// A second CNAME, DNAME, ALIAS or SOA.
    SecondValue,
    /// The set passes [`MAX_SET_SIZE`](super::MAX_SET_SIZE).
    SetTooLarge,
    /// The zone passes 2 GiB in memory.
    ZoneTooLarge,
    /// The record's TTL differs from that of its set's first record, which is used.
    MixedTtls(u32),
}

#[derive(Clone)]
struct Pending {
    rtype: RecordType,
    ttl: u32,
    place: Place,
    value: Range<usize>,
}

/// Records that wait to be packed, with their data side by side.
#[derive(Default)]
struct Waiting {
    records: Vec<Pending>,
    data: Vec<u8>,
}

impl Waiting {
    fn push(&mut self, rtype: RecordType, ttl: u32, place: Place, value: &[u8]) {
        let start = self.data.len();
        self.data.extend_from_slice(value);
        self.records.push(Pending { rtype, ttl, place, value: start..self.data.len() });
    }

    fn push_from(&mut self, record: &Pending, data: &[u8]) {
        self.push(record.rtype, record.ttl, record.place, &data[record.value.clone()]);
    }

    fn clear(&mut self) {
        self.records.clear();
        self.data.clear();
    }
}

/// Builds a [`Table`]. It is fastest when each name's records come together.
#[derive(Default)]
pub struct TableBuilder {
    names: Names,
    owner: Vec<u8>,
    current: Waiting,
    /// Records of names that were packed earlier, repacked once at the end.
    late: Waiting,
    late_owners: Vec<u32>,
    scratch: Vec<u8>,
    flaws: Vec<Flaw>,
    records: usize,
    cuts: usize,
    aliases: Vec<Name>,
    denial_owners: imbl::OrdSet<Name>,
    has_wildcards: bool,
}

impl TableBuilder {
    /// A builder with room for about this many names.
    pub fn with_capacity(names: usize) -> Self {
        let index = HashTable::with_capacity(names);
        Self { names: Names { index, ..Names::default() }, ..Self::default() }
    }

    /// Adds a record of a lower-case name within the zone. Repeats are dropped.
    pub fn add(&mut self, owner: &[u8], rtype: RecordType, ttl: u32, value: &[u8], place: Place) {
        if owner != self.owner {
            self.flush();
            self.owner.clear();
            self.owner.extend_from_slice(owner);
        }
        if rtype == RecordType::ALIAS {
            self.aliases.push(Name::from_wire(owner));
        } else if matches!(rtype, RecordType::NSEC | RecordType::NSEC3) {
            self.denial_owners.insert(Name::from_wire(owner));
        }
        self.current.push(rtype, ttl, place, value);
    }

    /// The table, and its flaws in file order.
    pub fn finish(mut self, apex: Name, files: Vec<String>) -> (Table, Vec<Flaw>) {
        self.flush();
        self.repack_late();
        let Self {
            mut names, mut flaws, records, cuts, has_wildcards, aliases, denial_owners, ..
        } = self;
        names.arena.shrink_to_fit();
        names.index.shrink_to_fit(|&offset| hash(&names.hasher, name_at(&names.arena, offset)));
        flaws.sort_by_key(|flaw| flaw.place);
        flaws.dedup();
        let mut table = Table {
            apex,
            files,
            names,
            records,
            has_cuts: false,
            has_wildcards,
            aliases,
            denial_owners,
            digest: OnceLock::new(),
        };
        let apex_ns = table.get(table.apex.wire()).and_then(|node| node.get(RecordType::NS));
        table.has_cuts = cuts > usize::from(apex_ns.is_some());
        (table, flaws)
    }

    fn flush(&mut self) {
        if self.current.records.is_empty() {
            return;
        }
        if let Some(offset) = self.names.find(&self.owner) {
            for record in &self.current.records {
                self.late.push_from(record, &self.current.data);
                self.late_owners.push(offset);
            }
            self.current.clear();
            return;
        }
        self.pack();
        self.scratch.clear();
        node::begin(&mut self.scratch, node::BLOCKS_WILDCARDS);
        for (depth, name) in name::lineage(&self.owner).enumerate() {
            self.has_wildcards |= name.starts_with(name::ASTERISK);
            if depth > 0 {
                if self.names.arena.len() > MAX_ARENA {
                    break;
                }
                let known = self.names.find(name);
                let parent = known.unwrap_or_else(|| self.names.put(name, &self.scratch));
                *self.names.children.entry(parent).or_default() += 1;
                if known.is_some() {
                    break;
                }
            }
        }
    }

    fn repack_late(&mut self) {
        let late = std::mem::take(&mut self.late);
        let owners = std::mem::take(&mut self.late_owners);
        let mut records: Vec<_> = owners.into_iter().zip(&late.records).collect();
        records.sort_by_key(|&(offset, _)| offset);
        for group in records.chunk_by(|a, b| a.0 == b.0) {
            let (name, node) = self.names.entry(group[0].0);
            self.owner = name.to_vec();
            for set in node.sets() {
                self.cuts -= usize::from(is_cut_type(set.rtype()));
                for value in set.values() {
                    self.records -= 1;
                    self.current.push(set.rtype(), set.ttl(), set.place(), value);
                }
            }
            for (_, record) in group {
                self.current.push_from(record, &late.data);
            }
            self.pack();
        }
    }

    /// Turns the current records into the owner's node.
    fn pack(&mut self) {
        let Waiting { records, data } = &mut self.current;
        let mut report = |record: &Pending, kind| {
            let is_warning = |kind| matches!(kind, FlawKind::MixedTtls(_));
            // Warnings must never crowd out an error.
            if self.flaws.len() < if is_warning(kind) { MAX_FLAWS / 2 } else { MAX_FLAWS } {
                let name = Name::from_wire(&self.owner);
                self.flaws.push(Flaw { place: record.place, name, rtype: record.rtype, kind });
            }
        };
        let first_of = |wanted: &dyn Fn(RecordType) -> bool| {
            records.iter().position(|record| wanted(record.rtype))
        };
        if let Some(cname) = first_of(&|rtype| rtype == RecordType::CNAME)
            && let Some(other) = first_of(&|t| RecordType::CNAME.excludes(t))
        {
            report(&records[cname.max(other)], FlawKind::CnameAndOtherData);
        }
        if self.names.arena.len() + data.len() > MAX_ARENA {
            report(&records[0], FlawKind::ZoneTooLarge);
            self.current.clear();
            return;
        }

        self.scratch.clear();
        node::begin(&mut self.scratch, node::BLOCKS_WILDCARDS);
        records.sort_by_key(|record| record.rtype);
        for set in records.chunk_by_mut(|a, b| a.rtype == b.rtype) {
            let (first, last) = (set[0].clone(), set[set.len() - 1].clone());
            // Signatures rightly differ in TTL. Each holds its own; see `Set::ttl_of`.
            if first.rtype != RecordType::RRSIG
                && let Some(odd) = set.iter().find(|record| record.ttl != first.ttl)
            {
                report(odd, FlawKind::MixedTtls(first.ttl));
            }
            let value = |record: &Pending| &data[record.value.clone()];
            let identity = |record: &Pending| rdata::identity(first.rtype, value(record));
            let order = |a: &Pending, b: &Pending| identity(a).cmp(&identity(b));
            set.sort_by(order);
            let values = || set.chunk_by(|a, b| order(a, b).is_eq()).map(|same| value(&same[0]));
            match check_values(first.rtype, values()) {
                Err(Unsound::SecondValue) => report(&last, FlawKind::SecondValue),
                Err(_) => report(&last, FlawKind::SetTooLarge),
                Ok(()) => {
                    let header = (first.rtype, Rank::Direct, first.ttl);
                    node::push_set(&mut self.scratch, header, first.place, values());
                    self.records += values().count();
                    self.cuts += usize::from(is_cut_type(first.rtype));
                }
            }
        }
        self.names.put(&self.owner, &self.scratch);
        self.current.clear();
    }
}

fn is_cut_type(rtype: RecordType) -> bool {
    matches!(rtype, RecordType::NS | RecordType::DNAME)
}

//! The records of one name, packed into one run of bytes.
//!
//! A node is a flag byte and then its sets: the addresses of an ALIAS's target, and the rest by
//! type. A set is a header and then each value behind its two-byte length, just as it goes on the
//! wire.

use std::sync::Arc;

use super::claim::{Claim, Rank};
use crate::dns::dnssec::Rrset;
use crate::dns::name::Name;
use crate::dns::record_type::RecordType;

/// Type 2, rank 1, TTL 4, length of the values 2, file 2, line 4.
const HEADER: usize = 15;
pub(super) const BLOCKS_WILDCARDS: u8 = 1;
pub(super) const UNRESOLVED: u8 = 2;

/// Where in a zone's files a record stands.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// An index into the zone's list of files.
    pub file: u16,
    /// The line, from 1.
    pub line: u32,
}

impl Place {
    /// Stands for the addresses that are copied from an ALIAS's target.
    pub(super) const FLATTENED: Self = Self { file: u16::MAX, line: 0 };
}

/// A name that exists, with its records if it has any.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Node<'a>(pub(super) &'a [u8]);

impl<'a> Node<'a> {
    /// Whether the name can be a closest encloser (RFC 4592). It cannot if it exists only for a
    /// fallback address at or below it.
    pub fn blocks_wildcards(self) -> bool {
        self.has(BLOCKS_WILDCARDS)
    }

    /// Whether it has an ALIAS whose target's addresses are not known.
    pub fn is_unresolved(self) -> bool {
        self.has(UNRESOLVED)
    }

    fn has(self, flag: u8) -> bool {
        self.0.first().is_some_and(|flags| flags & flag != 0)
    }

    /// The sets.
    pub fn sets(self) -> impl Iterator<Item = Set<'a>> {
        let mut rest = self.0.get(1..).unwrap_or_default();
        std::iter::from_fn(move || {
            let (header, tail) = rest.split_first_chunk::<HEADER>()?;
            let length = u16::from_ne_bytes([header[7], header[8]]);
            let (values, tail) = tail.split_at_checked(length.into())?;
            rest = tail;
            Some(Set { header, values })
        })
    }

    /// Whether it is more than an ancestor of other names.
    pub fn has_records(self) -> bool {
        self.sets().next().is_some()
    }

    /// The set of one type.
    pub fn get(self, rtype: RecordType) -> Option<Set<'a>> {
        self.sets().find(|set| set.rtype() == rtype)
    }

    /// The rank of the address sets. They are decided together, so there is only one.
    pub fn address_rank(self) -> Option<Rank> {
        self.sets().find(|set| set.rtype().is_address()).map(Set::rank)
    }

    /// The same node with another serial in its SOA.
    pub(super) fn with_serial(self, serial: u32) -> Vec<u8> {
        let mut out = self.0[..1].to_vec();
        for set in self.sets() {
            let header = (set.rtype(), set.rank(), set.ttl());
            if set.rtype() == RecordType::SOA {
                let soa = crate::dns::rdata::soa::with_serial(set.first(), serial);
                push_set(&mut out, header, set.place(), std::iter::once(&soa[..]));
            } else {
                push_set(&mut out, header, set.place(), set.values());
            }
        }
        out
    }

    /// Whether lookups stop here, given that this is not a zone's apex, or on the way below it.
    pub(super) fn is_cut(self, is_apex: bool) -> bool {
        self.get(RecordType::DNAME).is_some() || !is_apex && self.get(RecordType::NS).is_some()
    }
}

/// The node of a name in a [`StoredZone`](super::StoredZone).
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OwnedNode(Arc<[u8]>);

impl OwnedNode {
    /// Packs each set's type, TTL and values, which must be within [`MAX_SET_SIZE`](super::MAX_SET_SIZE). They keep
    /// their order.
    pub fn new<'a>(
        sets: impl Iterator<Item = (RecordType, u32, impl Iterator<Item = &'a [u8]>)>,
    ) -> Self {
        let mut out = Vec::with_capacity(128);
        begin(&mut out, BLOCKS_WILDCARDS);
        for (rtype, ttl, values) in sets {
            push_set(&mut out, (rtype, Rank::Direct, ttl), Place::default(), values);
        }
        Self(out.into())
    }

    /// The records.
    pub fn node(&self) -> Node<'_> {
        Node(&self.0)
    }
}

/// The records of one name and type.
#[derive(Debug, Clone, Copy)]
pub struct Set<'a> {
    header: &'a [u8; HEADER],
    values: &'a [u8],
}

impl<'a> Set<'a> {
    /// The type.
    pub fn rtype(self) -> RecordType {
        RecordType(u16::from_ne_bytes(self.field(0)))
    }

    /// The rank of the claims that it came from.
    pub fn rank(self) -> Rank {
        Rank::ALL[usize::from(self.header[2])]
    }

    /// The TTL in seconds.
    pub fn ttl(self) -> u32 {
        u32::from_ne_bytes(self.field(3))
    }

    /// The TTL of one of its values. A signature has that of the set that it covers, which its data
    /// holds (RFC 4034 section 3).
    #[inline]
    pub fn ttl_of(self, value: &[u8]) -> u32 {
        match (self.rtype(), value) {
            (RecordType::RRSIG, &[_, _, _, _, a, b, c, d, ..]) => u32::from_be_bytes([a, b, c, d]),
            _ => self.ttl(),
        }
    }

    /// Where its first record stands, for a set of a [`Table`](super::Table).
    pub fn place(self) -> Place {
        Place { file: u16::from_ne_bytes(self.field(9)), line: u32::from_ne_bytes(self.field(11)) }
    }

    /// Whether these are the addresses of the target of the name's ALIAS.
    pub fn is_flattened(self) -> bool {
        self.place() == Place::FLATTENED
    }

    /// The record data, without repeats. In a zone it is sorted.
    pub fn values(self) -> impl Iterator<Item = &'a [u8]> + Clone {
        let mut rest = self.values;
        std::iter::from_fn(move || {
            let (length, tail) = rest.split_first_chunk()?;
            let (value, tail) = tail.split_at_checked(u16::from_be_bytes(*length).into())?;
            rest = tail;
            Some(value)
        })
    }

    /// Each value behind its length, as on the wire.
    pub(super) fn data(self) -> &'a [u8] {
        self.values
    }

    /// The value of a type that has only one.
    pub fn first(self) -> &'a [u8] {
        self.values().next().unwrap_or_default()
    }

    /// The set as it is signed under this name.
    pub fn named(self, name: &[u8]) -> Rrset<'_, impl Iterator<Item = &'a [u8]> + Clone> {
        Rrset { name, rtype: self.rtype(), ttl: self.ttl(), values: self.values() }
    }

    /// The same records, under this name.
    pub fn to_claim(self, name: &Name) -> Claim {
        let values = self.values().map(Vec::from).collect();
        Claim::new(name.clone(), self.rtype(), self.ttl(), self.rank(), values)
    }

    /// For a SOA, the TTL of denials.
    pub fn negative_ttl(self) -> u32 {
        self.ttl().min(crate::dns::rdata::soa::minimum(self.first()).unwrap_or(0))
    }

    fn field<const N: usize>(self, at: usize) -> [u8; N] {
        std::array::from_fn(|index| self.header[at + index])
    }
}

/// Starts a node at the end of `out`.
pub(super) fn begin(out: &mut Vec<u8>, flags: u8) {
    out.push(flags);
}

/// Appends a set, which must be within [`MAX_SET_SIZE`](super::MAX_SET_SIZE), to the node at the end of `out`.
pub(super) fn push_set<'a>(
    out: &mut Vec<u8>,
    (rtype, rank, ttl): (RecordType, Rank, u32),
    place: Place,
    values: impl Iterator<Item = &'a [u8]>,
) {
    let start = out.len();
    out.extend(rtype.0.to_ne_bytes());
    out.push(rank as u8);
    out.extend(ttl.to_ne_bytes());
    out.extend([0, 0]);
    out.extend(place.file.to_ne_bytes());
    out.extend(place.line.to_ne_bytes());
    for value in values {
        out.extend((value.len() as u16).to_be_bytes());
        out.extend_from_slice(value);
    }
    let length = (out.len() - start - HEADER) as u16;
    out[start + 7..start + 9].copy_from_slice(&length.to_ne_bytes());
}

//! A zone's names as the disk holds them: in blocks of neighbours, with their records in wire form.
//! Reading a block parses no text, and a change writes only its own block again.

use std::ops::Bound;

use super::format::{self, StoredSet};
use super::model::{Sets, WrittenZone};
use crate::authority::store::{MAX_SET_SIZE, OwnedNode};
use crate::dns::name::{self, Name};
use crate::dns::record_type::RecordType;
use crate::invalid::Invalid;

/// What a new block is filled to, which leaves it within two of redb's pages. One that has grown to
/// twice this is split.
const SIZE: usize = 7500;
/// In the place of the number of sets, for a name whose sets follow as JSON.
const DETAILED: u8 = 0;

/// Bytes that sort as the names do.
pub fn sort_key(name: &[u8]) -> Vec<u8> {
    let mut key = Vec::with_capacity(name.len());
    for label in name::Suffixes::of(name).shortest_first().skip(1).map(name::first_label) {
        for &byte in label {
            if byte <= 1 { key.extend([1, byte]) } else { key.push(byte) }
        }
        key.push(0);
    }
    key
}

pub fn first_name(block: &[u8]) -> Result<Name, Invalid> {
    name::split_off(block).map(|(name, _)| Name::from_wire(name)).ok_or_else(damaged)
}

/// Hands `take` the blocks for a range of a zone's names.
pub fn write<E>(
    zone: &WrittenZone,
    range: (Bound<&Name>, Bound<&Name>),
    mut take: impl FnMut(&Name, &[u8]) -> Result<(), E>,
) -> Result<(), E> {
    // The start of the next block waits until it is long enough to stand alone.
    let (mut bytes, mut first, mut next) = (Vec::new(), None, None);
    for (name, sets) in zone.names.range::<_, Name>(range) {
        let own = *first.get_or_insert(name);
        if let Some((next_first, at)) = next.take_if(|(_, at)| bytes.len() - *at >= SIZE) {
            take(own, &bytes[..at])?;
            bytes.drain(..at);
            first = Some(next_first);
        }
        if bytes.len() >= SIZE {
            next.get_or_insert((name, bytes.len()));
        }
        put(name, sets, &mut bytes);
    }
    first.map_or(Ok(()), |first| take(first, &bytes))
}

fn put(name: &Name, sets: &Sets, out: &mut Vec<u8>) {
    out.extend_from_slice(name.wire());
    if let Sets::Detailed(_) = sets {
        let json = format::to_json(&StoredSet::all_of(sets));
        out.push(DETAILED);
        out.extend((json.len() as u32).to_be_bytes());
        return out.extend_from_slice(json.as_bytes());
    }
    out.push(sets.node().sets().count() as u8);
    for set in sets.node().sets() {
        out.extend(set.rtype().0.to_be_bytes());
        out.extend(set.ttl().to_be_bytes());
        out.extend((set.values().count() as u16).to_be_bytes());
        for value in set.values() {
            out.extend((value.len() as u16).to_be_bytes());
            out.extend_from_slice(value);
        }
    }
}

/// Adds a block's names to a zone. Their sets were checked when they were written, and redb's
/// checksums vouch for them since.
pub fn read(zone: &mut WrittenZone, mut rest: &[u8]) -> Result<(), Invalid> {
    let mut sets = Vec::new();
    while !rest.is_empty() {
        let (name, tail) = name::split_off(rest).ok_or_else(damaged)?;
        let name = Name::from_wire(name);
        let (&count, tail) = tail.split_first().ok_or_else(damaged)?;
        rest = tail;
        if count == DETAILED {
            let length = number(&mut rest).map(u32::from_be_bytes);
            let json = length.and_then(|it| rest.split_off(..it as usize)).ok_or_else(damaged)?;
            let sets = serde_json::from_slice(json).map_err(Invalid::from_error)?;
            StoredSet::restore(zone, &name.to_string(), sets)?;
            continue;
        }
        sets.clear();
        for _ in 0..count {
            sets.push(read_set(&mut rest).ok_or_else(damaged)?);
        }
        let sets = sets.iter().map(|&(rtype, ttl, mut values)| {
            (rtype, ttl, std::iter::from_fn(move || value(&mut values)))
        });
        zone.names.insert(name, Sets::Plain(OwnedNode::new(sets)));
    }
    Ok(())
}

/// A set's type, its TTL, and its values, each behind its length.
fn read_set<'a>(rest: &mut &'a [u8]) -> Option<(RecordType, u32, &'a [u8])> {
    let rtype = RecordType(u16::from_be_bytes(number(rest)?));
    let (ttl, count) = (u32::from_be_bytes(number(rest)?), u16::from_be_bytes(number(rest)?));
    let start = *rest;
    (0..count).try_for_each(|_| value(rest).map(drop))?;
    let values = &start[..start.len() - rest.len()];
    (count > 0 && values.len() <= MAX_SET_SIZE).then_some((rtype, ttl, values))
}

fn value<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u16::from_be_bytes(number(rest)?);
    rest.split_off(..usize::from(length))
}

fn number<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.first_chunk().copied()
}

fn damaged() -> Invalid {
    "a block of names is damaged".into()
}

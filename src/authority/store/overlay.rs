//! The nodes of the names that claims touch: a hash table whose copies share their unchanged parts.
//!
//! A bucket holds its few names and nodes side by side, so a lookup misses the cache about as
//! often as in a [`Table`](super::Table). A change copies one bucket and the two small arrays above
//! it. The table grows by linear hashing, a bucket at a time, so no change rehashes all names.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::RandomState;

use super::node::Node;

/// How many names a bucket holds on average. More make a longer search, and fewer a larger index.
const LOAD: usize = 2;
/// The length of the arrays that a change copies.
const FAN_OUT: usize = 64;
/// About what a core's second-level cache holds.
const CACHED_NAMES: usize = 5000;

/// Each entry is the name's length, the node's in four bytes, the name, the children and the node.
type Bucket = Arc<[u8]>;
type Level<T> = Arc<[T; FAN_OUT]>;

/// What the overlay holds for a name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Entry<'a> {
    pub node: Node<'a>,
    pub children: Children,
}

impl<'a> Entry<'a> {
    /// Hides a name of the zone's file that no longer exists.
    pub const DELETED: Self = Self { node: Node(&[]), children: Children { blocking: 0, all: 0 } };

    /// The node, unless this is [`Self::DELETED`].
    #[inline]
    pub fn existing(self) -> Option<Node<'a>> {
        (!self.node.0.is_empty()).then_some(self.node)
    }

    /// What it adds to the children of its parent.
    pub fn weight(self) -> Children {
        Children {
            blocking: self.node.blocks_wildcards().into(),
            all: self.existing().is_some().into(),
        }
    }
}

/// How many entries lie directly below a name, and keep it in existence.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Children {
    /// Those that block wildcards.
    pub blocking: u32,
    pub all: u32,
}

#[derive(Clone, Default)]
pub(super) struct Overlay {
    index: Vec<Level<Level<Bucket>>>,
    /// How many buckets are in use. It never falls.
    buckets: usize,
    names: usize,
    hasher: RandomState,
}

impl Overlay {
    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<Entry<'_>> {
        // Most zones from files have none, and should not pay for a call.
        if self.names == 0 { None } else { self.find(name) }
    }

    fn find(&self, name: &[u8]) -> Option<Entry<'_>> {
        let bucket = self.bucket(self.position(name));
        entries(bucket).find(|(other, _)| *other == name).map(|(_, entry)| entry)
    }

    /// Every name with its entry, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Entry<'_>)> {
        (0..self.buckets).flat_map(|at| entries(self.bucket(at)))
    }

    /// The names in the buckets that it does not share with `other`.
    pub fn unshared<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a [u8]> {
        let uppers = unshared(&self.index, &other.index);
        let lowers = uppers.flat_map(|(own, other)| unshared(own, other.map_or(&[], |it| it)));
        let buckets = lowers.flat_map(|(own, other)| unshared(own, other.map_or(&[], |it| it)));
        buckets.flat_map(|(bucket, _)| entries(bucket)).map(|(name, _)| name)
    }

    pub fn is_large(&self) -> bool {
        self.names > CACHED_NAMES
    }

    /// Reads the memory that [`Self::get`] will read for a name at this position.
    pub fn touch(&self, position: usize) {
        let bucket = self.bucket(position);
        std::hint::black_box(
            [0, bucket.len() / 2, bucket.len().saturating_sub(1)].map(|at| bucket.get(at).copied()),
        );
    }

    /// Adds, replaces or removes a name.
    pub fn set(&mut self, name: &[u8], entry: Option<Entry<'_>>) {
        if self.names >= self.buckets * LOAD {
            self.grow();
        }
        self.names += usize::from(entry.is_some());
        let at = self.position(name);
        let was_there = entries(self.bucket(at)).any(|(other, _)| other == name);
        let others = entries(self.bucket(at)).filter(|(other, _)| *other != name);
        *self.bucket_mut(at) = pack(others.chain(entry.map(|entry| (name, entry))));
        self.names -= usize::from(was_there);
    }

    /// Sets the nodes of distinct names, of which `new` are not there yet. The others keep their
    /// children. Each bucket is written once.
    pub fn set_nodes<'a>(&mut self, nodes: impl Iterator<Item = (&'a [u8], Node<'a>)>, new: usize) {
        self.names += new;
        while self.names > self.buckets * LOAD {
            self.grow();
        }
        let mut placed =
            Vec::from_iter(nodes.map(|(name, node)| (self.position(name), name, node)));
        placed.sort_unstable_by_key(|(at, ..)| *at);
        for group in placed.chunk_by(|one, next| one.0 == next.0) {
            let bucket = self.bucket(group[0].0);
            let old = || entries(bucket);
            let kept = old().filter(|(name, _)| group.iter().all(|new| new.1 != *name));
            let new = group.iter().map(|&(_, name, node)| {
                let children = old().find(|it| it.0 == name).map(|it| it.1.children);
                (name, Entry { node, children: children.unwrap_or_default() })
            });
            let bucket = pack(kept.chain(new));
            *self.bucket_mut(group[0].0) = bucket;
        }
    }

    /// Adds a bucket, which takes its share of one older bucket's names.
    fn grow(&mut self) {
        let new = self.buckets;
        self.buckets += 1;
        if new.is_multiple_of(FAN_OUT * FAN_OUT) {
            self.index.push(level(level(Bucket::default())));
        }
        let Some(highest_bit) = new.checked_ilog2() else { return };
        let old = new - (1 << highest_bit);
        if self.bucket(old).is_empty() {
            return;
        }
        let shared = std::mem::take(self.bucket_mut(old));
        for at in [old, new] {
            let share = entries(&shared).filter(|(name, _)| self.position(name) == at);
            *self.bucket_mut(at) = pack(share);
        }
    }

    #[inline]
    pub fn position(&self, name: &[u8]) -> usize {
        let size = self.buckets.next_power_of_two();
        let at = self.hasher.hash_one(name) as usize & (size - 1);
        if at < self.buckets { at } else { at - size / 2 }
    }

    #[inline]
    fn bucket(&self, at: usize) -> &[u8] {
        &self.index[at / FAN_OUT / FAN_OUT][at / FAN_OUT % FAN_OUT][at % FAN_OUT]
    }

    fn bucket_mut(&mut self, at: usize) -> &mut Bucket {
        let upper = Arc::make_mut(&mut self.index[at / FAN_OUT / FAN_OUT]);
        &mut Arc::make_mut(&mut upper[at / FAN_OUT % FAN_OUT])[at % FAN_OUT]
    }
}

/// Each part that is not the very one in its place among the `others`, with that one.
fn unshared<'a, T: ?Sized>(
    parts: &'a [Arc<T>],
    others: &'a [Arc<T>],
) -> impl Iterator<Item = (&'a T, Option<&'a T>)> {
    let pairs = parts.iter().enumerate().map(|(at, part)| (part, others.get(at)));
    let differing = pairs.filter(|(part, other)| other.is_none_or(|it| !Arc::ptr_eq(part, it)));
    differing.map(|(part, other)| (&**part, other.map(Arc::as_ref)))
}

fn level<T: Clone>(filler: T) -> Level<T> {
    Arc::new(std::array::from_fn(|_| filler.clone()))
}

fn pack<'a>(entries: impl Iterator<Item = (&'a [u8], Entry<'a>)>) -> Bucket {
    let mut bytes = Vec::with_capacity(256);
    for (name, Entry { node, children }) in entries {
        bytes.push(name.len() as u8);
        bytes.extend((node.0.len() as u32).to_ne_bytes());
        bytes.extend_from_slice(name);
        bytes.extend([children.blocking, children.all].map(u32::to_ne_bytes).as_flattened());
        bytes.extend_from_slice(node.0);
    }
    bytes.into()
}

#[inline]
fn entries(mut rest: &[u8]) -> impl Iterator<Item = (&[u8], Entry<'_>)> {
    let number = |rest: &mut &[u8]| Some(u32::from_ne_bytes(*rest.split_off(..4)?.first_chunk()?));
    std::iter::from_fn(move || {
        let (name_length, node_length) = (*rest.split_off_first()?, number(&mut rest)?);
        let name = rest.split_off(..usize::from(name_length))?;
        let children = Children { blocking: number(&mut rest)?, all: number(&mut rest)? };
        Some((name, Entry { node: Node(rest.split_off(..node_length as usize)?), children }))
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn every_copy_keeps_what_it_held() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut overlay, mut model, mut copies) = (Overlay::default(), BTreeMap::new(), vec![]);
        for round in 0..40_000u32 {
            let (name, node) = (random.u32(..20_000).to_string().into_bytes(), round.to_string());
            let children = Children { blocking: round, all: 1 };
            let entry =
                (random.u8(..4) > 0).then_some(Entry { node: Node(node.as_bytes()), children });
            overlay.set(&name, entry);
            match entry {
                Some(_) => model.insert(name, round),
                None => model.remove(&name),
            };
            if round.is_power_of_two() {
                copies.push((overlay.clone(), model.clone()));
            }
        }
        assert!(overlay.index.len() > 1);
        for (overlay, model) in copies.into_iter().chain([(overlay, model)]) {
            assert_eq!((overlay.names, overlay.iter().count()), (model.len(), model.len()));
            for (name, round) in model {
                let Entry { node, children } = overlay.get(&name).unwrap();
                assert_eq!((node.0, children.blocking), (round.to_string().as_bytes(), round));
            }
        }
    }
}

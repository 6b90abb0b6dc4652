//! The contents of a hosts file: built once, off to the side, and never changed.
//!
//! A block list gives a million names one address. So unlike in a [`Table`](super::Table), names
//! share their nodes, and have no ancestors: each takes its own length and about 20 bytes.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::claim::Rank;
use super::node::{self, Node, Place, Set};
use super::owner::Owner;
use super::rules::{MAX_SET_SIZE, set_size};
use crate::dns::name::Name;
use crate::dns::record_type::RecordType;

/// Names with records of the first rank. It must stay under 4 GiB.
#[derive(Default)]
pub struct Hosts {
    /// After each name stand its node's offset and its first line.
    names: Interned,
    nodes: Interned,
}

/// Runs of bytes, each stored once behind its length, and found by content.
#[derive(Default)]
struct Interned {
    arena: Vec<u8>,
    index: HashTable<u32>,
    hasher: RandomState,
}

/// The length of a line in a block list.
const USUAL_LINE: usize = 32;
const WORD: usize = size_of::<u32>();

fn word_at(arena: &[u8], at: usize) -> u32 {
    u32::from_ne_bytes(std::array::from_fn(|index| arena[at + index]))
}

fn run_at(arena: &[u8], offset: u32) -> &[u8] {
    &arena[offset as usize + WORD..][..word_at(arena, offset as usize) as usize]
}

impl Interned {
    fn find(&self, run: &[u8]) -> Option<u32> {
        self.index.find(self.hasher.hash_one(run), |&it| run_at(&self.arena, it) == run).copied()
    }

    fn push(&mut self, run: &[u8]) -> u32 {
        let Self { arena, index, hasher } = self;
        let offset = arena.len() as u32;
        arena.extend((run.len() as u32).to_ne_bytes());
        arena.extend_from_slice(run);
        index.insert_unique(hasher.hash_one(run), offset, |&it| hasher.hash_one(run_at(arena, it)));
        offset
    }

    fn intern(&mut self, run: &[u8]) -> u32 {
        self.find(run).unwrap_or_else(|| self.push(run))
    }

    /// Where the run at this offset ends.
    fn end(&self, offset: u32) -> usize {
        offset as usize + WORD + run_at(&self.arena, offset).len()
    }
}

impl Hosts {
    /// The records of a lower-case name.
    pub fn get(&self, name: &[u8]) -> Option<Node<'_>> {
        self.names.find(name).map(|offset| self.node_of(offset))
    }

    /// The first line that has this name.
    pub fn line(&self, name: &[u8]) -> Option<u32> {
        Some(word_at(&self.names.arena, self.names.end(self.names.find(name)?) + WORD))
    }

    /// How many names it has.
    pub fn count(&self) -> usize {
        self.names.index.len()
    }

    /// Every name, in the order of the file.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Node<'_>)> {
        let within = |offset: usize| (offset < self.names.arena.len()).then_some(offset as u32);
        let offsets =
            std::iter::successors(within(0), move |&it| within(self.names.end(it) + 2 * WORD));
        offsets.map(|offset| (run_at(&self.names.arena, offset), self.node_of(offset)))
    }

    fn node_of(&self, name: u32) -> Node<'_> {
        self.node(word_at(&self.names.arena, self.names.end(name)))
    }

    fn node(&self, offset: u32) -> Node<'_> {
        Node(run_at(&self.nodes.arena, offset))
    }
}

/// The hosts files, which the store reads in place. As claims, a million names would take a gigabyte.
#[derive(Default)]
pub(super) struct HostsFiles {
    pub files: BTreeMap<Owner, Arc<Hosts>>,
    /// Those of their names that lie in a zone.
    pub in_zones: Vec<Name>,
}

impl HostsFiles {
    /// The sets that the files have on a name.
    pub fn on(&self, name: &Name) -> impl Iterator<Item = (&Owner, Set<'_>)> {
        let nodes = self.files.iter().filter_map(|(by, hosts)| Some((by, hosts.get(name.wire())?)));
        nodes.flat_map(|(owner, node)| node.sets().map(move |set| (owner, set)))
    }

    /// The `file:line` at which an owner has a name, if it is a hosts file.
    pub fn location(&self, owner: &Owner, name: &Name) -> Option<String> {
        Some(format!("{}:{}", owner.name, self.files.get(owner)?.line(name.wire())?))
    }

    /// The files whose owner is wanted.
    pub fn of(&self, wanted: impl Fn(&Owner) -> bool) -> Vec<Arc<Hosts>> {
        self.files.iter().filter(|(owner, _)| wanted(owner)).map(|(_, it)| it.clone()).collect()
    }
}

/// Builds [`Hosts`].
pub struct HostsBuilder {
    hosts: Hosts,
    ttl: u32,
    /// The records after each name's first, as the offsets of the name and of a node.
    further: Vec<(u32, u32)>,
    scratch: Vec<u8>,
}

impl HostsBuilder {
    /// For a file of `size` bytes, whose records all get this TTL.
    pub fn new(ttl: u32, size: usize) -> Self {
        // The allocator keeps the blocks that a growing table leaves, so each reload would add some.
        let (arena, index) =
            (Vec::with_capacity(2 * size), HashTable::with_capacity(size / USUAL_LINE));
        let hosts =
            Hosts { names: Interned { arena, index, ..Interned::default() }, ..Hosts::default() };
        Self { hosts, ttl, further: Vec::new(), scratch: Vec::new() }
    }

    /// Whether a lower-case name has a record so far.
    pub fn has(&self, name: &[u8]) -> bool {
        self.hosts.names.find(name).is_some()
    }

    /// Adds a record of a lower-case name. Repeats are dropped.
    pub fn add(&mut self, name: &[u8], rtype: RecordType, value: &[u8], line: u32) {
        pack(&[(rtype, value)], self.ttl, &mut self.scratch);
        let (node, hosts) = (self.hosts.nodes.intern(&self.scratch), &mut self.hosts);
        match hosts.names.find(name) {
            Some(known) if hosts.node_of(known) == hosts.node(node) => {}
            Some(known) => self.further.push((known, node)),
            None => {
                hosts.names.push(name);
                hosts.names.arena.extend([node, line].map(u32::to_ne_bytes).as_flattened());
            }
        }
    }

    /// The table, and the first line of each name that has more records than fit, and lost the rest.
    pub fn finish(self) -> (Hosts, Vec<u32>) {
        let (Self { mut hosts, ttl, mut further, mut scratch }, mut overfull) = (self, Vec::new());
        further.sort_unstable();
        for group in further.chunk_by(|a, b| a.0 == b.0) {
            let (name, end) = (group[0].0, hosts.names.end(group[0].0));
            let nodes =
                group.iter().map(|&(_, node)| hosts.node(node)).chain([hosts.node_of(name)]);
            let sets = nodes.flat_map(Node::sets);
            let mut records = Vec::from_iter(sets.map(|set| (set.rtype(), set.first())));
            records.sort_unstable();
            records.dedup();
            if !pack(&records, ttl, &mut scratch) {
                overfull.push(word_at(&hosts.names.arena, end + WORD));
            }
            let node = hosts.nodes.intern(&scratch);
            hosts.names.arena[end..end + WORD].copy_from_slice(&node.to_ne_bytes());
        }
        hosts.nodes.index = HashTable::new();
        hosts.names.arena.shrink_to_fit();
        (hosts, overfull)
    }
}

/// Makes `out` the node of these sorted records, and returns whether all fit.
fn pack(records: &[(RecordType, &[u8])], ttl: u32, out: &mut Vec<u8>) -> bool {
    out.clear();
    node::begin(out, node::BLOCKS_WILDCARDS);
    let mut all_fit = true;
    for set in records.chunk_by(|a, b| a.0 == b.0) {
        let mut size = 0;
        let values = set.iter().map(|&(_, value)| value).take_while(|&value| {
            size += set_size([value]);
            size <= MAX_SET_SIZE
        });
        node::push_set(out, (set[0].0, Rank::Direct, ttl), Place::default(), values);
        all_fit &= size <= MAX_SET_SIZE;
    }
    all_fit
}

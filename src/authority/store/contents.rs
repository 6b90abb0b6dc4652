//! A zone as a secondary gets it: its records, and what differs between versions.

use std::sync::Arc;

use super::lookup::{self, Found, Rule};
use super::{Node, Rank, Set, Table, Zone};
use crate::dns::record_type::RecordType;

impl Zone {
    /// The sets of a name that a transfer holds, but for the SOA.
    pub fn transferred<'a>(&'a self, name: &'a [u8]) -> impl Iterator<Item = Set<'a>> {
        let sets = self.node(name).into_iter().flat_map(Node::sets);
        sets.filter(move |set| match set.rtype() {
            // A secondary knows no ALIAS, whose target's addresses stand beside it.
            RecordType::SOA | RecordType::ALIAS => false,
            // Nor does it know ranks, so a fallback address that yields here must not reach it.
            rtype if set.rank() == Rank::Fallback => {
                matches!(lookup::in_zone(self, name, rtype), (Found::Records(_), Rule::Own))
            }
            _ => true,
        })
    }

    /// Whether it serves other records than its file has.
    pub fn adds_to_file(&self) -> bool {
        self.file.is_some() && self.counts.digest != 0
    }

    /// Each name whose transferred sets may differ in `old`, once. Where the versions share their
    /// memory, only the rest is visited.
    pub fn names_changed_since<'a>(&'a self, old: &'a Self) -> Vec<&'a [u8]> {
        // Other names decide whether a fallback address yields.
        let is_entangled =
            |zone: &Self| zone.counts.fallbacks > 0 && (zone.has_wildcards() || zone.has_cuts());
        let mut names: Vec<_> = if self.shares_file(old)
            && !is_entangled(self)
            && !is_entangled(old)
        {
            self.overlay.unshared(&old.overlay).chain(old.overlay.unshared(&self.overlay)).collect()
        } else {
            self.iter().chain(old.iter()).map(|(name, _)| name).collect()
        };
        names.sort_unstable();
        names.dedup();
        names
    }

    /// About how much memory it keeps that a `newer` version does not.
    pub fn bytes_apart_from(&self, newer: &Self) -> usize {
        let in_file = self.file().filter(|_| !self.shares_file(newer)).map_or(0, Table::size);
        let size = |name: &[u8]| name.len() + self.entry(name).map_or(0, |it| it.node.0.len());
        in_file + self.overlay.unshared(&newer.overlay).map(size).sum::<usize>()
    }

    fn shares_file(&self, other: &Self) -> bool {
        self.file.as_ref().map(Arc::as_ptr) == other.file.as_ref().map(Arc::as_ptr)
    }
}

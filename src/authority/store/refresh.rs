//! Works each name that a batch has touched into the zones of the next snapshot.
//!
//! A name's claims are merged into its entry in the overlay. That can reach further: its parent
//! exists for as long as it has a child, an ALIAS may lead through it, and a wildcard or a cut
//! decides what becomes of the claims below it.

use std::collections::BTreeSet;

use super::contenders::file_owner;
use super::flatten::Resolution;
use super::node::Node;
use super::overlay::{Children, Entry};
use super::{Writer, Zone, merge, sorted};
use crate::dns::name::{self, Name};

/// The length of [`Change::stored_names`](super::Change::stored_names).
const MAX_STORED_NAMES: usize = 100;

/// What the claims on a name come to.
struct Merged {
    /// `None` if the name has no records or children beyond those of the zone's file.
    node: Option<Vec<u8>>,
    /// What became of its ALIAS.
    alias: Option<Resolution>,
}

impl Writer {
    pub(super) fn refresh_touched(&mut self) {
        // Refreshing a name can touch further ones.
        while !self.touched_names.is_empty() {
            // In order, each name finds the ledger's memory warm from the one before.
            let names = sorted(std::mem::take(&mut self.touched_names));
            self.refresh_all(names, |this, names| {
                let tops = BTreeSet::from_iter(names.iter().filter_map(|it| this.refresh_name(it)));
                tops.iter().for_each(|top| this.report_claims_below(top));
            });
        }
    }

    pub(super) fn note_stored_names<'a>(&mut self, names: impl Iterator<Item = &'a Name>) {
        let room = MAX_STORED_NAMES - self.change.stored_names.len();
        self.change.stored_names.extend(names.take(room).cloned());
    }

    /// Refreshes a name in each zone that can hold it. If that changes a wildcard or a cut, it
    /// returns the top of the names that this bears on.
    fn refresh_name(&mut self, name: &Name) -> Option<Name> {
        let zones = name::lineage(name.wire()).filter_map(|suffix| self.draft.zone(suffix));
        let apexes = Vec::from_iter(zones.map(|zone| zone.apex.clone()));
        let (was_cut, mut has_changed) = (self.is_cut(name), false);
        for apex in &apexes {
            self.track_deletion(apex, name);
            has_changed |= self.refresh_entry(apex, name, None);
        }
        let is_cut = self.is_cut(name);
        _ = if is_cut { self.cuts.insert(name.clone()) } else { self.cuts.remove(name) };

        self.change.owners.extend(self.ledger.on(name).map(|(by, _)| by.owner.clone()));
        if self.change.stored_names.len() < MAX_STORED_NAMES && self.ledger.is_stored(name) {
            self.change.stored_names.push(name.clone());
        }
        match has_changed {
            true if name.is_wildcard() => name.parent(),
            true if was_cut || is_cut => Some(name.clone()),
            _ => None,
        }
    }

    /// Tells subscribers that the verdicts at and below a name may differ now.
    fn report_claims_below(&mut self, top: &Name) {
        let below = self.ledger.accounted_within(top).flat_map(|name| self.ledger.on(name));
        self.change.owners.extend(below.map(|(by, _)| by.owner.clone()));
        let room = MAX_STORED_NAMES - self.change.stored_names.len();
        self.change.stored_names.extend(self.ledger.stored_within(top).take(room).cloned());
    }

    fn is_cut(&self, name: &Name) -> bool {
        let zone = self.draft.zone_of(name.wire());
        zone.is_some_and(|zone| {
            zone.node(name.wire()).is_some_and(|node| node.is_cut(zone.apex == *name))
        })
    }

    /// Makes the entry of one name in one zone anew, with a new count of its `children` if one is
    /// given. Returns whether its node changed.
    fn refresh_entry(&mut self, apex: &Name, name: &Name, children: Option<Children>) -> bool {
        let Some(zone) = self.draft.zone(apex.wire()) else { return false };
        let old = zone.entry(name.wire());
        let children = children.or(old.map(|entry| entry.children)).unwrap_or_default();
        let Merged { node, alias } = self.merge(zone, name, children);
        let new = match &node {
            Some(node) => Some(Entry { node: Node(node), children }),
            None => self.is_deleted(apex, name).then_some(Entry::DELETED),
        };

        let [before, after] = [old, new].map(|it| it.map(Entry::weight).unwrap_or_default());
        let has_changed = old.map(|entry| entry.node) != new.map(|entry| entry.node);
        // A name that comes, goes or is a cut changes the answers for the names below it.
        let in_file = zone.file().and_then(|file| file.get(name.wire()));
        let is_cut = [old, new]
            .iter()
            .flatten()
            .map(|it| it.node)
            .chain(in_file)
            .any(|node| node.is_cut(name == apex));
        let reaches_below = is_cut || before != after || [old, new].contains(&Some(Entry::DELETED));
        if old != new {
            self.draft.set_entry(apex, name, new);
        }
        self.flattener.track(apex, name, alias);
        if has_changed {
            self.change.zones.insert(apex.clone());
            self.touch_aliases_through(name, reaches_below);
        }
        // The apex exists regardless, and keeps no count.
        if before != after
            && let Some(parent) = name.parent().filter(|up| up.wire().len() > apex.wire().len())
        {
            self.recount_children(apex, &parent, before, after);
        }
        has_changed
    }

    fn touch_aliases_through(&mut self, name: &Name, or_below: bool) {
        self.touched_names.extend(match name.is_wildcard().then(|| name.parent()).flatten() {
            Some(parent) => self.flattener.dependents(&parent, true),
            None => self.flattener.dependents(name, or_below),
        });
    }

    /// Notes that the [`Entry::weight`] of one of a name's children has changed.
    pub(super) fn recount_children(
        &mut self,
        apex: &Name,
        name: &Name,
        before: Children,
        after: Children,
    ) {
        let Some(zone) = self.draft.zone(apex.wire()) else { return };
        let entry = zone.entry(name.wire());
        let old = entry.map(|entry| entry.children).unwrap_or_default();
        let blocking = old.blocking + after.blocking - before.blocking;
        let children = Children { blocking, all: old.all + after.all - before.all };
        // The node shows only whether there are any, so a large one is not merged for each child.
        let has_any = |it: Children| (it.blocking > 0, it.all > 0);
        match entry.filter(|_| has_any(old) == has_any(children)).map(|it| it.node.0.to_vec()) {
            Some(node) => {
                self.draft.set_entry(apex, name, Some(Entry { node: Node(&node), children }))
            }
            None => _ = self.refresh_entry(apex, name, Some(children)),
        }
    }

    fn merge(&self, zone: &Zone, name: &Name, children: Children) -> Merged {
        let file_owner = file_owner(zone);
        let (mut contenders, from_file) = self.contenders(zone, name, &file_owner);
        let winners = merge::merge(zone, name, self.settings.prefer_status, &mut contenders);
        let alias = merge::alias_target(&winners).map(|target| self.resolve(target));

        let in_file = zone.file().and_then(|file| file.get(name.wire()));
        let in_file = in_file.filter(|_| !self.is_deleted(&zone.apex, name));
        let heads_zone = *name != zone.apex && self.has_parent_zone(name, zone);
        let is_claimed = contenders.len() > from_file && !winners.is_empty();
        let has_lost_sets = in_file.is_some_and(|node| node.sets().count() > from_file);
        let needs_entry =
            is_claimed || has_lost_sets || heads_zone || children.all > 0 || alias.is_some();
        let blocks_wildcards = in_file.is_some() || heads_zone || children.blocking > 0;
        let node = needs_entry.then(|| merge::pack(&winners, alias.as_ref(), blocks_wildcards));
        Merged { node, alias }
    }

    pub(super) fn resolve(&self, target: &[u8]) -> Resolution {
        self.flattener.resolve(&self.draft, target, self.settings.forwards)
    }

    /// Whether `name` is the apex of a zone that lies directly inside `zone`.
    fn has_parent_zone(&self, name: &Name, zone: &Zone) -> bool {
        self.draft.zone(name.wire()).is_some()
            && self.draft.zone_around(name.wire()).is_some_and(|outer| outer.apex == zone.apex)
    }
}

//! Works each name that a batch has touched into the zones of the next snapshot.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::claim::{Claim, Rank, Verdict};
use super::flatten::Resolution;
use super::merge::{self, Contender};
use super::node::{Node, Set};
use super::overlay::{Children, Entry};
use super::owner::{Owner, OwnerKind};
use super::{Writer, Zone, sorted};
use crate::dns::name::{self, Name};

/// The length of [`Change::stored_names`](super::Change::stored_names).
const MAX_STORED_NAMES: usize = 100;

impl Writer {
    pub(super) fn refresh_touched(&mut self) {
        // A name that changes touches those whose ALIAS leads through it.
        while !self.touched_names.is_empty() {
            // In order, each name finds the ledger's memory warm from the one before.
            let names = sorted(std::mem::take(&mut self.touched_names));
            self.refresh_names(names);
        }
    }

    fn refresh_names(&mut self, names: Vec<Name>) {
        let mut reaching = BTreeSet::new();
        for name in names {
            let holders = name::lineage(name.wire()).filter_map(|suffix| self.draft.zone(suffix));
            let apexes: Vec<Name> = holders.map(|zone| zone.apex.clone()).collect();
            let was_cut = self.is_cut(&name);
            let mut changed = false;
            for apex in apexes {
                changed |= self.refresh(&apex, &name, |_| {});
            }
            self.change.owners.extend(self.ledger.on(&name).map(|(by, _)| by.owner.clone()));
            if self.change.stored_names.len() < MAX_STORED_NAMES && self.ledger.is_stored(&name) {
                self.change.stored_names.push(name.clone());
            }
            let is_cut = self.is_cut(&name);
            _ = if is_cut { self.cuts.insert(name.clone()) } else { self.cuts.remove(&name) };
            if changed && name.is_wildcard() {
                reaching.extend(name.parent());
            } else if changed && (was_cut || is_cut) {
                reaching.insert(name);
            }
        }
        // Wildcards and cuts change what becomes of the claims below them.
        for top in &reaching {
            let below = self.ledger.accounted_within(top).flat_map(|name| self.ledger.on(name));
            self.change.owners.extend(below.map(|(by, _)| by.owner.clone()));
            let room = MAX_STORED_NAMES - self.change.stored_names.len();
            self.change.stored_names.extend(self.ledger.stored_within(top).take(room).cloned());
        }
    }

    fn is_cut(&self, name: &Name) -> bool {
        let zone = self.draft.zone_of(name.wire());
        zone.is_some_and(|zone| {
            zone.node(name.wire()).is_some_and(|n| n.is_cut(zone.apex == *name))
        })
    }

    /// Recomputes one name in one zone, and its ancestors as far as their existence hangs on it.
    /// Returns whether its node changed.
    fn refresh(&mut self, apex: &Name, name: &Name, recount: impl FnOnce(&mut Children)) -> bool {
        let Some(zone) = self.draft.zone(apex.wire()) else { return false };
        let old = zone.entry(name.wire());
        let mut children = old.map(|entry| entry.children).unwrap_or_default();
        recount(&mut children);
        let (merged, resolution) = self.merged(zone, name, children);
        let new = merged.as_deref().map(|node| Entry { node: Node(node), children });

        let weight = |entry: Option<Entry<'_>>| Children {
            blocking: entry.is_some_and(|entry| entry.node.blocks_wildcards()).into(),
            all: entry.is_some().into(),
        };
        let (before, after) = (weight(old), weight(new));
        let changed = old.map(|entry| entry.node) != new.map(|entry| entry.node);
        let is_cut = [old, new].iter().flatten().any(|entry| entry.node.is_cut(name == apex));
        if old != new {
            self.draft.set_entry(apex, name, new);
        }
        self.flattener.track(apex, name, resolution);
        if changed {
            self.change.zones.insert(apex.clone());
            self.touched_names.extend(match name.is_wildcard().then(|| name.parent()).flatten() {
                Some(parent) => self.flattener.dependents(&parent, true),
                None => self.flattener.dependents(name, is_cut || before != after),
            });
        }
        // The apex exists regardless, and keeps no count.
        if before != after
            && let Some(parent) = name.parent().filter(|up| up.wire().len() > apex.wire().len())
        {
            self.refresh_parent(apex, &parent, before, after);
        }
        changed
    }

    fn refresh_parent(&mut self, apex: &Name, parent: &Name, before: Children, after: Children) {
        let Some(zone) = self.draft.zone(apex.wire()) else { return };
        let entry = zone.entry(parent.wire());
        let old = entry.map(|entry| entry.children).unwrap_or_default();
        let blocking = old.blocking + after.blocking - before.blocking;
        let children = Children { blocking, all: old.all + after.all - before.all };
        // The node shows only whether there are any, so a large one is not merged for each child.
        let has_any = |it: Children| (it.blocking > 0, it.all > 0);
        match entry.filter(|_| has_any(old) == has_any(children)).map(|it| it.node.0.to_vec()) {
            Some(node) => {
                self.draft.set_entry(apex, parent, Some(Entry { node: Node(&node), children }))
            }
            None => _ = self.refresh(apex, parent, |counts| *counts = children),
        }
    }

    /// The name's node for the overlay, unless the file's node, or none, says it all; and what
    /// became of its ALIAS.
    fn merged(
        &self,
        zone: &Zone,
        name: &Name,
        children: Children,
    ) -> (Option<Vec<u8>>, Option<Resolution>) {
        let heads_zone = *name != zone.apex && self.has_parent_zone(name, zone);
        let file_owner = file_owner(zone);
        let (mut contenders, from_file) = self.contenders(zone, name, &file_owner);
        let winners = merge::merge(zone, name, self.settings.prefer_status, &mut contenders);
        let is_claimed = contenders.len() > from_file && !winners.is_empty();
        let in_file = zone.file().is_some_and(|file| file.get(name.wire()).is_some());
        let target = merge::alias_target(&winners).map(|target| self.resolve(target));
        let blocking = in_file || heads_zone || children.blocking > 0;
        let is_needed = is_claimed || heads_zone || children.all > 0 || target.is_some();
        (is_needed.then(|| merge::pack(&winners, target.as_ref(), blocking)), target)
    }

    pub(super) fn resolve(&self, target: &[u8]) -> Resolution {
        self.flattener.resolve(&self.draft, target, self.settings.forwards)
    }

    /// Whether `name` is the apex of a zone that lies directly inside `zone`.
    fn has_parent_zone(&self, name: &Name, zone: &Zone) -> bool {
        self.draft.zone(name.wire()).is_some()
            && self.draft.zone_around(name.wire()).is_some_and(|outer| outer.apex == zone.apex)
    }

    /// The zone that holds a claim.
    pub(super) fn home(&self, claim: &Claim) -> Option<&Zone> {
        let zone = match &claim.zone {
            Some(apex) => self.draft.zone(apex.wire()).filter(|_| claim.name.is_within(apex)),
            None => self.draft.zone_of(claim.name.wire()),
        };
        zone.map(Arc::as_ref)
    }

    /// The file's sets, and after them the claims that `zone` holds on `name`;
    /// and how many are the file's.
    pub(super) fn contenders<'a>(
        &'a self,
        zone: &'a Zone,
        name: &Name,
        file_owner: &'a Owner,
    ) -> (Vec<Contender<'a>>, usize) {
        let node = zone.file().and_then(|file| file.get(name.wire()));
        let direct = |owner, created, set: Set<'a>| Contender {
            owner,
            created,
            rtype: set.rtype(),
            ttl: set.ttl(),
            rank: Rank::Direct,
            values: set.values().collect(),
            verdict: Verdict::Served,
        };
        let from_file = node.into_iter().flat_map(Node::sets);
        let mut contenders =
            Vec::from_iter(from_file.map(|set| direct(file_owner, Some(i64::MIN), set)));
        let count = contenders.len();
        let stored = self.ledger.stored(&zone.apex, name);
        contenders.extend(stored.map(|(owner, set)| direct(owner, None, set)));
        let is_home = || self.draft.zone_of(name.wire()).is_some_and(|home| home.apex == zone.apex);
        contenders.extend(
            self.hosts.on(name).filter(|_| is_home()).map(|(by, set)| direct(by, None, set)),
        );
        let held = |claim: &Claim| self.home(claim).is_some_and(|home| home.apex == zone.apex);
        let claims = self.ledger.on(name).filter(|(_, claim)| held(claim));
        contenders.extend(claims.map(|(account, claim)| Contender {
            owner: &account.owner,
            created: account.claims.created,
            rtype: claim.rtype,
            ttl: claim.ttl,
            rank: claim.rank,
            values: claim.values.iter().map(Vec::as_slice).collect(),
            verdict: Verdict::Served,
        }));
        (contenders, count)
    }
}

/// The owner of a zone's file's records.
pub(super) fn file_owner(zone: &Zone) -> Owner {
    let main = zone.file().and_then(|file| file.files().first());
    Owner::new(OwnerKind::ZoneFile, main.cloned().unwrap_or_default())
}

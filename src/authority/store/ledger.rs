//! All claims, served or not, by owner and by name.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashSet;

use super::claim::{Claim, Claims};
use super::node::{Node, Set};
use super::owner::Owner;
use crate::dns::name::Name;
use crate::dns::record_type::RecordType;

/// An owner with its claims.
pub(super) struct Account {
    pub owner: Owner,
    pub claims: Claims,
}

/// One owner's records in one zone, all of the first rank, which the store reads where their source
/// keeps them. As [`Claims`], a million names would take a gigabyte.
pub trait StoredZone: Send + Sync {
    /// The records of a name.
    fn node(&self, name: &Name) -> Option<Node<'_>>;

    /// Whether it takes the place of this set of a writable file, even if with no records.
    fn replaces(&self, name: &Name, rtype: RecordType) -> bool;

    /// Whether the zone is served even without a file or the settings.
    fn stands_alone(&self) -> bool;

    /// The names from `first` on, in canonical order.
    fn names_from(&self, first: &Name) -> Box<dyn Iterator<Item = &Name> + '_>;

    /// The same, with their records.
    fn nodes_from(&self, first: &Name) -> Box<dyn Iterator<Item = (&Name, Node<'_>)> + '_> {
        Box::new(self.names_from(first).filter_map(|name| Some((name, self.node(name)?))))
    }
}

/// Lets a set of accounts be searched by owner, without storing the owner twice.
struct ByOwner(Arc<Account>);

impl Borrow<Owner> for ByOwner {
    fn borrow(&self) -> &Owner {
        &self.0.owner
    }
}

impl Hash for ByOwner {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.owner.hash(state);
    }
}

impl PartialEq for ByOwner {
    fn eq(&self, other: &Self) -> bool {
        self.0.owner == other.0.owner
    }
}

impl Eq for ByOwner {}

#[derive(Default)]
pub(super) struct Ledger {
    accounts: HashSet<ByOwner>,
    /// Each entry points at one of an account's sets.
    by_name: BTreeMap<Name, Vec<(Arc<Account>, usize)>>,
    /// By the zone's apex.
    pub stored_zones: BTreeMap<Name, (Owner, Arc<dyn StoredZone>)>,
}

impl Ledger {
    pub fn get(&self, owner: &Owner) -> Option<&Account> {
        self.accounts.get(owner).map(|account| &*account.0)
    }

    pub fn accounts(&self) -> impl Iterator<Item = &Account> {
        self.accounts.iter().map(|account| &*account.0)
    }

    pub fn on(&self, name: &Name) -> impl Iterator<Item = (&Account, &Claim)> {
        let entries = self.by_name.get(name).into_iter().flatten();
        entries.map(|(account, index)| (&**account, &account.claims.sets[*index]))
    }

    /// The sets that the stored zone of a zone has on a name.
    pub fn stored(&self, apex: &Name, name: &Name) -> impl Iterator<Item = (&Owner, Set<'_>)> {
        let found = self.stored_zones.get(apex).and_then(|(by, it)| Some((by, it.node(name)?)));
        found.into_iter().flat_map(|(owner, node)| node.sets().map(move |set| (owner, set)))
    }

    /// See [`StoredZone::replaces`].
    pub fn replaces(&self, apex: &Name, name: &Name, rtype: RecordType) -> bool {
        self.stored_zones.get(apex).is_some_and(|(_, stored)| stored.replaces(name, rtype))
    }

    /// The apexes of the stored zones that can hold a name.
    pub fn stored_zones_over(&self, name: &Name) -> impl Iterator<Item = &Name> {
        let first = (!self.stored_zones.is_empty()).then(|| name.clone());
        let lineage = std::iter::successors(first, Name::parent);
        lineage.filter_map(|apex| Some(self.stored_zones.get_key_value(&apex)?.0))
    }

    pub fn is_stored(&self, name: &Name) -> bool {
        self.stored_zones_over(name).any(|apex| self.stored(apex, name).next().is_some())
    }

    /// The names at and below `top` that accounts claim.
    pub fn accounted_within(&self, top: &Name) -> impl Iterator<Item = &Name> {
        let from = self.by_name.range::<Name, _>(top..).map(|(name, _)| name);
        from.take_while(|name| name.is_within(top))
    }

    /// The names in a range that accounts claim.
    pub fn accounted(&self, range: RangeInclusive<&Name>) -> impl Iterator<Item = &Name> {
        self.by_name.range::<Name, _>(range).map(|(name, _)| name)
    }

    /// The names at and below `top` that stored zones hold.
    pub fn stored_within(&self, top: &Name) -> impl Iterator<Item = &Name> {
        let from = self.stored_zones.range::<Name, _>((Excluded(top), Unbounded));
        let inner = from.map(|(apex, _)| apex).take_while(|apex| apex.is_within(top));
        self.stored_zones_over(top).chain(inner).flat_map(|apex| {
            self.stored_zones[apex].1.names_from(top).take_while(|name| name.is_within(top))
        })
    }

    /// Both of these. A name may come twice.
    pub fn names_within(&self, top: &Name) -> impl Iterator<Item = &Name> {
        self.accounted_within(top).chain(self.stored_within(top))
    }

    pub fn insert(&mut self, owner: Owner, claims: Claims) {
        let account = Arc::new(Account { owner, claims });
        for (index, claim) in account.claims.sets.iter().enumerate() {
            // Nearly every name has one claim.
            let entry = self.by_name.entry(claim.name.clone());
            entry.or_insert_with(|| Vec::with_capacity(1)).push((account.clone(), index));
        }
        self.accounts.insert(ByOwner(account));
    }

    pub fn remove(&mut self, owner: &Owner) -> Option<Arc<Account>> {
        let account = self.accounts.take(owner)?.0;
        for claim in &account.claims.sets {
            if let Some(entries) = self.by_name.get_mut(&claim.name) {
                entries.retain(|(other, _)| !Arc::ptr_eq(other, &account));
                if entries.is_empty() {
                    self.by_name.remove(&claim.name);
                }
            }
        }
        Some(account)
    }
}

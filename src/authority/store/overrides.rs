//! Single records and hosts files. Inside a zone their names contend like any claim; outside every
//! zone they are served as they are, from a zone at the root that holds only them.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashSet;

use super::generated::generated_soa;
use super::hosts::Hosts;
use super::merge::are_rivals;
use super::node::{Node, Place};
use super::owner::{Owner, OwnerKind};
use super::{Flaw, TableBuilder, Writer, Zone, ZoneSettings};
use crate::dns::name::{self, ASTERISK, Name};
use crate::dns::record_type::RecordType;

/// Each larger hosts file costs every outside name a lookup. Smaller ones are copied into one table.
const SMALL: usize = 4096;

impl Writer {
    /// Serves these hosts files in place of the source's earlier ones, and with them the claims of
    /// all single and written records outside the zones. Returns where they clash.
    pub fn set_overrides(
        &mut self,
        source: &str,
        own: impl Iterator<Item = (Owner, Arc<Hosts>)>,
    ) -> Vec<Flaw> {
        let mut files = std::mem::take(&mut self.hosts.files);
        files.retain(|owner, _| *owner.source != *source);
        files.extend(own);
        let (root, mut table) = (Name::root(), TableBuilder::default());
        let soa = generated_soa(&root, 1);
        table.add(root.wire(), RecordType::SOA, soa.ttl, &soa.values[0], Place::default());
        let mut records =
            Vec::from_iter(self.ledger.accounts().filter(|it| it.owner.kind.overrides()));
        records.sort_by_key(|account| &account.owner);
        let mut copied = HashSet::default();
        let claims =
            records.iter().flat_map(|it| it.claims.sets.iter().map(|set| (&it.owner, set)));
        for (owner, claim) in claims {
            if owner.kind == OwnerKind::Record
                && self.overwriter(&claim.name, claim.rtype).is_some()
            {
                continue;
            }
            copied.insert(claim.name.wire());
            for value in &claim.values {
                table.add(claim.name.wire(), claim.rtype, claim.ttl, value, Place::default());
            }
        }
        let (large, small): (Vec<_>, Vec<_>) = files.values().partition(|it| it.count() > SMALL);
        copied.extend(small.iter().flat_map(|hosts| hosts.iter()).map(|(name, _)| name));
        // A lookup takes the first table that has the name, so what must be united is copied.
        let is_copied = |&(name, node): &(&[u8], Node<'_>)| {
            let differs = |other: &&Arc<Hosts>| other.get(name).is_some_and(|it| it != node);
            copied.contains(name)
                || name.starts_with(ASTERISK)
                || large.len() > 1 && large.iter().any(differs)
        };
        for (name, node) in files.values().flat_map(|hosts| hosts.iter()).filter(is_copied) {
            let host = Name::from_wire(name);
            for set in node.sets().filter(|set| self.overwriter(&host, set.rtype()).is_none()) {
                set.values()
                    .for_each(|it| table.add(name, set.rtype(), set.ttl(), it, Place::default()));
            }
        }
        let (table, flaws) = table.finish(root.clone(), Vec::new());
        let settings = ZoneSettings { fall_through: true, ..ZoneSettings::default() };
        let mut zone = Zone::new(root.clone(), settings, Some(table.into()));
        zone.hosts = Some(large.into_iter().cloned().collect());
        self.draft.overrides = Some(Arc::new(zone));
        self.touched_names.extend(self.flattener.dependents(&root, true));

        self.touched_names.append(&mut self.hosts.in_zones);
        self.hosts.files = files;
        self.place_hosts(&BTreeSet::from([root]));
        flaws
    }

    /// Who has written records outside the zones that take the place of others of this type.
    pub(super) fn overwriter(&self, name: &Name, rtype: RecordType) -> Option<&Owner> {
        let mut written =
            self.ledger.on(name).filter(|(by, _)| by.owner.kind == OwnerKind::Written);
        written.find(|(_, claim)| are_rivals(claim.rtype, rtype)).map(|(by, _)| &by.owner)
    }

    /// Finds the hosts that lie in a zone, and touches those at and below these names.
    pub(super) fn place_hosts(&mut self, tops: &BTreeSet<Name>) {
        if tops.is_empty() || self.hosts.files.is_empty() {
            return;
        }
        let names = self.hosts.files.values().flat_map(|hosts| hosts.iter()).map(|(name, _)| name);
        let in_zones = names.filter(|name| self.draft.zone_of(name).is_some());
        self.hosts.in_zones = in_zones.map(Name::from_wire).collect();
        let tops = HashSet::from_iter(tops.iter().map(Name::wire));
        let is_below = |name: &&Name| name::lineage(name.wire()).any(|top| tops.contains(top));
        self.touched_names.extend(self.hosts.in_zones.iter().filter(is_below).cloned());
    }
}

//! Gathers all that is claimed on one name in one zone.

use std::sync::Arc;

use super::claim::{Claim, Rank, Verdict};
use super::merge::Contender;
use super::node::{Node, Set};
use super::owner::{Owner, OwnerKind};
use super::{Writer, Zone};
use crate::dns::name::Name;

impl Writer {
    /// The zone that holds a claim.
    pub(super) fn home(&self, claim: &Claim) -> Option<&Zone> {
        let zone = match &claim.zone {
            Some(apex) => self.draft.zone(apex.wire()).filter(|_| claim.name.is_within(apex)),
            None => self.draft.zone_of(claim.name.wire()),
        };
        zone.map(Arc::as_ref)
    }

    /// The file's sets that are not replaced, and after them the claims that `zone` holds on
    /// `name`; and how many are the file's.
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
        let from_file = from_file.filter(|set| !self.is_replaced(zone, name, set.rtype()));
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

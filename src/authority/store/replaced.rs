//! Written sets take the place of a writable file's, and the file's table stays as it is. This
//! keeps track of the file's names of which nothing is left, and which therefore no longer exist.

use super::writer::Deleted;
use super::{Writer, Zone};
use crate::dns::name::Name;
use crate::dns::record_type::RecordType;

impl Writer {
    /// Whether a client has replaced this set of the zone's file, perhaps by nothing.
    pub(super) fn is_replaced(&self, zone: &Zone, name: &Name, rtype: RecordType) -> bool {
        zone.settings().writable && self.ledger.replaces(&zone.apex, name, rtype)
    }

    pub(super) fn is_deleted(&self, apex: &Name, name: &Name) -> bool {
        self.deleted.get(apex).is_some_and(|deleted| deleted.names.contains(name))
    }

    /// Works out whether a name of the file still exists. If that has changed, so may its parent.
    pub(super) fn track_deletion(&mut self, apex: &Name, name: &Name) {
        let zone = self.draft.zone(apex.wire()).filter(|zone| zone.settings().writable);
        let Some((zone, file)) = zone.and_then(|zone| Some((zone, zone.file()?))) else { return };
        let Some((node, parent)) = file.get(name.wire()).zip(name.parent()) else { return };
        let is_bare = node.sets().all(|set| self.is_replaced(zone, name, set.rtype()));

        let Deleted { names, children } = self.deleted.entry(apex.clone()).or_default();
        let is_deleted =
            is_bare && children.get(name).copied().unwrap_or(0) == file.children(name.wire());
        if is_deleted && names.insert(name.clone()) {
            *children.entry(parent.clone()).or_default() += 1;
            self.touched_names.push(parent);
        } else if !is_deleted && names.remove(name) {
            *children.entry(parent.clone()).or_default() -= 1;
            self.touched_names.push(parent);
        }
    }
}

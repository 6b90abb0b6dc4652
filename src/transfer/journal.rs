//! The recent versions of zones, from which IXFR works out what a secondary lacks. Versions share
//! all that they have in common, so one costs about what its change did.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use crate::authority::store::Zone;
use crate::dns::name::Name;

/// How much memory the outdated versions of all zones may keep.
const MAX_BYTES: usize = 32 << 20;
/// A version counts as at least this much, so there are 100 at most.
const LEAST_BYTES: usize = MAX_BYTES / 100;

#[derive(Default)]
pub struct Journal {
    latest: HashMap<Name, Arc<Zone>>,
    /// The oldest first, each with its size.
    outdated: VecDeque<(Arc<Zone>, usize)>,
    bytes: usize,
}

impl Journal {
    /// Notes what a zone holds under its serial.
    pub fn insert(&mut self, zone: &Arc<Zone>) {
        let replaced = self.latest.insert(zone.apex().clone(), zone.clone());
        let Some(old) = replaced.filter(|old| old.serial() != zone.serial()) else { return };
        let bytes = old.bytes_apart_from(zone).max(LEAST_BYTES);
        if bytes > MAX_BYTES {
            // The older versions hold on to the same memory.
            return self.forget_outdated(zone.apex());
        }
        self.outdated.push_back((old, bytes));
        self.bytes += bytes;
        while self.bytes > MAX_BYTES {
            self.bytes -= self.outdated.pop_front().map_or(self.bytes, |(_, bytes)| bytes);
        }
    }

    pub fn forget(&mut self, apex: &Name) {
        if self.latest.remove(apex).is_some() {
            self.forget_outdated(apex);
        }
    }

    fn forget_outdated(&mut self, apex: &Name) {
        self.outdated.retain(|(zone, _)| zone.apex() != apex);
        self.bytes = self.outdated.iter().map(|(_, bytes)| bytes).sum();
    }

    /// The version that had this serial. One that came twice is not known for sure.
    pub fn find(&self, apex: &Name, serial: u32) -> Option<Arc<Zone>> {
        let all = self.outdated.iter().map(|(zone, _)| zone).chain(self.latest.get(apex));
        let mut found = all.filter(|zone| zone.apex() == apex && zone.serial() == Some(serial));
        let first = found.next()?;
        found.all(|other| other.digest() == first.digest()).then(|| first.clone())
    }
}

//! The serial that a zone serves, which can be ahead of the one in its SOA.

use super::{Rank, Zone};
use crate::dns::serial::{self, SerialEdit};

/// What can raise a zone's serial above its own.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct SerialPolicy {
    /// Applies to a serial that a file or a client gave.
    pub edit: SerialEdit,
    /// The latest serial that secondaries may know.
    pub floor: Option<u32>,
}

impl SerialPolicy {
    /// `now` is in Unix seconds.
    pub(super) fn serial_of(self, zone: &Zone, now: u32) -> Option<u32> {
        let own = zone.own_serial()?;
        // Another serial would break the SOA's signature.
        if zone.is_presigned() {
            return Some(own);
        }
        // A generated serial tells this process's time, which no other replica shares.
        if zone.is_generated() {
            return self.floor.or(Some(own));
        }
        let edited = self.edit.apply(own, now);
        Some(self.floor.map_or(edited, |floor| serial::later(edited, floor)))
    }
}

impl Zone {
    /// Whether its SOA comes from neither a file nor a client.
    pub fn is_generated(&self) -> bool {
        self.soa().is_some_and(|soa| soa.rank() == Rank::Generated)
    }
}

//! Says only what is known. A zone is complete once all that can feed it has been read. Until then
//! it gives the records that it has, but denies nothing and is not transferred.

use super::{Reach, Snapshot, Zone};

/// What an incomplete zone lacks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lacking {
    /// The records of a source that has never been read.
    Source,
    /// A secondary zone's copy.
    Copy,
    /// The addresses for an ALIAS that a file or a client gave it.
    AliasTarget,
    /// The keys that it is to be signed with.
    Keys,
}

impl Snapshot {
    /// The sources that have never been read, and can claim this lower-case name or one below it.
    pub fn unread_sources<'a>(&'a self, name: &'a [u8]) -> impl Iterator<Item = &'a str> {
        self.unread.iter().filter(|(_, reach)| reach.touches(name)).map(|(source, _)| &**source)
    }

    /// Whether this lower-case name may have more records than are known.
    pub fn is_incomplete(&self, name: &[u8]) -> bool {
        self.unread_sources(name).next().is_some()
    }

    /// Whether a source that has never been read may bring zones, so that no name is known to be
    /// outside all of them.
    pub fn may_gain_zones(&self) -> bool {
        self.unread.iter().any(|(_, reach)| *reach == Reach::Anywhere)
    }

    /// What keeps a zone from being handed on whole: a secondary would drop what it lacks.
    pub fn lacking(&self, zone: &Zone) -> Option<Lacking> {
        if self.is_incomplete(zone.apex().wire()) {
            Some(Lacking::Source)
        } else if zone.soa().is_none() {
            Some(Lacking::Copy)
        } else if zone.has_unresolved_alias() {
            Some(Lacking::AliasTarget)
        } else {
            zone.keys().is_some_and(|keys| keys.are_missing()).then_some(Lacking::Keys)
        }
    }
}

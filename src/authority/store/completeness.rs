//! Says only what is known. A zone is complete once all that can feed it has been read. Until then
//! it gives the records that it has, but denies nothing and is not transferred.

use super::{Reach, Snapshot, Zone};

/// What an incomplete zone lacks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::IntoStaticStr)]
pub enum Lacking {
    #[strum(to_string = "not all of the zone's sources have been read")]
    Source,
    #[strum(to_string = "the zone has not come from its primary")]
    Copy,
    /// An ALIAS that a file or a client gave it has no address at all.
    #[strum(to_string = "the target of an ALIAS in the zone cannot be resolved")]
    AliasTarget,
    #[strum(to_string = "the zone's signing keys have not loaded")]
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
            let lacks_keys = zone.keys().is_some_and(|keys| keys.are_missing());
            (lacks_keys || self.may_be_signed(zone)).then_some(Lacking::Keys)
        }
    }

    pub fn awaits_keys(&self) -> bool {
        self.awaits_keys
    }

    /// Whether a zone without signatures may yet turn out to have keys.
    pub fn may_be_signed(&self, zone: &Zone) -> bool {
        self.awaits_keys && !zone.is_signed() && self.zone(zone.apex().wire()).is_some()
    }

    /// Why a zone is incomplete, for people.
    pub fn why_incomplete(&self, zone: &Zone) -> Option<String> {
        let sources = Vec::from_iter(self.unread_sources(zone.apex().wire())).join(", ");
        self.lacking(zone).map(|lacking| match lacking {
            Lacking::Source => format!("{lacking}: {sources}"),
            _ => lacking.to_string(),
        })
    }
}

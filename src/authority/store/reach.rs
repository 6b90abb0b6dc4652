//! Where a source can claim names.

use crate::dns::name::{self, Name};

/// Where a source can claim names.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reach {
    /// At and below these names.
    Within(Vec<Name>),
    /// In any zone that is served.
    ServedZones,
    /// In zones of its own too.
    Anywhere,
}

impl Reach {
    /// Whether the source may claim this lower-case name.
    pub fn holds(&self, name: &[u8]) -> bool {
        let Self::Within(tops) = self else { return true };
        tops.iter().any(|top| name::is_within(name, top.wire()))
    }

    /// Whether it may claim this name or one below it.
    pub(super) fn touches(&self, name: &[u8]) -> bool {
        let is_below = |top: &Name| name::is_within(top.wire(), name);
        self.holds(name) || matches!(self, Self::Within(tops) if tops.iter().any(is_below))
    }
}

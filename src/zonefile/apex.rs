//! Recognizes the two wrong SOA owners that providers' exports have, and puts them right.

use crate::dns::name::{self, Name, Text};

/// How a file misspells its zone's name.
pub(super) enum Misspelling {
    /// Without the final dot, so that this origin is added once more.
    Doubled(Name),
    /// As the root, in a file that was given as this zone.
    Root(Name),
}

impl Misspelling {
    /// What is wrong with an SOA's owner, given the origin on its line and the zone asked for.
    pub fn of(owner: &[u8], origin: &[u8], asked_for: Option<&Name>) -> Option<Self> {
        match asked_for {
            Some(zone) if owner == [0] && owner != zone.wire() => Some(Self::Root(zone.clone())),
            _ => is_doubled(owner, origin).then(|| Self::Doubled(Name::from_wire(origin))),
        }
    }

    /// Corrects an owner that is misspelt in the same way, and returns whether it was.
    pub fn correct(&self, owner: &mut Vec<u8>) -> bool {
        match self {
            Self::Root(zone) if owner == &[0] => *owner = zone.wire().into(),
            Self::Doubled(zone) if name::lineage(owner).any(|it| is_doubled(it, zone.wire())) => {
                owner.truncate(owner.len() - zone.wire().len());
                owner.push(0);
            }
            _ => return false,
        }
        true
    }

    pub fn warning(&self) -> String {
        match self {
            Self::Doubled(zone) => missing_dot(zone.wire()),
            Self::Root(zone) => format!(
                "the SOA's name is the root, and is taken for {zone}; write that name here, or \
                 ask for the root zone with .=FILE"
            ),
        }
    }
}

/// Whether `name` is `origin` twice over.
pub(super) fn is_doubled(name: &[u8], origin: &[u8]) -> bool {
    let Some((_, labels @ [_, ..])) = origin.split_last() else { return false };
    name.split_at_checked(labels.len()).is_some_and(|(first, second)| {
        first.eq_ignore_ascii_case(labels) && second.eq_ignore_ascii_case(origin)
    })
}

pub(super) fn missing_dot(zone: &[u8]) -> String {
    format!("the zone's name lacks its final dot, and is taken for {}; add the dot", Text(zone))
}

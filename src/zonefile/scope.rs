//! The origin and the name that a line inherits from those above it.

use crate::authority::store::Place;
use crate::dns::name::Name;

/// What ends with a file: an included file starts from a copy.
#[derive(Clone)]
pub(super) struct Scope {
    pub file: u16,
    /// Empty if there is none.
    pub origin: Vec<u8>,
    /// The name that an indented record belongs to; empty if there is none.
    pub owner: Vec<u8>,
}

impl Scope {
    pub fn new(origin: Option<&Name>) -> Self {
        let origin = origin.map(|name| name.wire().to_vec()).unwrap_or_default();
        Self { file: 0, origin, owner: Vec::new() }
    }

    pub fn place(&self, line: u32) -> Place {
        Place { file: self.file, line }
    }
}

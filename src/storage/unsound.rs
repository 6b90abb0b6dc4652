//! Why a zone cannot hold a set.

use crate::authority::store::Unsound;
use crate::dns::name::Name;
use crate::dns::record_type::RecordType;

pub const MAX_NAMES: usize = 1_000_000;
pub const MAX_TYPES: usize = 100;
pub const MAX_COMMENTS_SIZE: usize = 16_384;

#[derive(Debug, thiserror::Error)]
#[error("{name} {rtype}: {fault}")]
pub struct UnsoundSet {
    name: Name,
    rtype: RecordType,
    fault: Fault,
}

impl UnsoundSet {
    pub fn new(name: &Name, rtype: RecordType, fault: impl Into<Fault>) -> Self {
        Self { name: name.clone(), rtype, fault: fault.into() }
    }

    /// Whether it breaks a rule of DNS, such as that a CNAME stands alone, and no limit of storage.
    pub fn is_clash(&self) -> bool {
        matches!(self.fault, Fault::Rule(_))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Rule(#[from] Unsound),
    #[error("the name is outside the zone {0}")]
    Outside(Name),
    #[error("{0:?} is in it twice")]
    Repeated(String),
    #[error("the zone is in zonelet's config, so its SOA is generated or in its file")]
    ConfiguredSoa,
    #[error("a zone is limited to {MAX_NAMES} written names")]
    TooManyNames,
    #[error("a name is limited to {MAX_TYPES} types")]
    TooManyTypes,
    #[error("a set's comments are limited to {MAX_COMMENTS_SIZE} bytes")]
    LongComments,
}

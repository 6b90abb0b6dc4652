//! Saves a pod the later tries of its search list.

use super::{Found, Snapshot};
use crate::dns::name::{self, NameBuf, redirected};
use crate::dns::record_type::RecordType;

impl Snapshot {
    /// The name that a pod's search list would arrive at, after this first try. For
    /// `NAME.NAMESPACE.svc.DOMAIN` that is `NAME`, if it has an answer in a zone here, and nothing
    /// in the cluster's domain would come before it.
    pub fn short_cut(&self, name: &[u8], rtype: RecordType) -> Option<NameBuf> {
        let searched = self.cluster.as_ref()?.searched_domain(name)?;
        if matches!(rtype, RecordType::CNAME | RecordType::ANY) || self.is_incomplete(name) {
            return None;
        }
        let target = redirected(name, searched, &[0])?;
        self.zone_of(target.wire())?;
        let has_answer = match self.lookup(target.wire(), rtype)?.found {
            Found::Records(_) | Found::Address(..) | Found::Alias(_) => true,
            Found::NoData => rtype.is_address() && self.has_address(target.wire()),
            _ => false,
        };
        let is_missing = |domain| {
            let later = redirected(name, searched, domain);
            let outcome = later.as_ref().and_then(|later| self.lookup(later.wire(), rtype));
            outcome.is_some_and(|it| matches!(it.found, Found::NoName))
        };
        (has_answer && name::lineage(searched).skip(1).take(2).all(is_missing)).then_some(target)
    }
}

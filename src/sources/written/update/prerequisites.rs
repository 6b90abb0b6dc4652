//! What must hold before an update is applied (RFC 2136 section 3.2).

use std::collections::{BTreeMap, BTreeSet};

use crate::authority::store::{Rank, Set, Zone};
use crate::dns::name::Name;
use crate::dns::rdata;
use crate::dns::record_type::RecordType;
use crate::dns::wire::{Rcode, WireRecord, class};

/// The [`rdata::identity`] of each record in a set.
type Values = BTreeSet<Vec<u8>>;

/// The sets that are served for a name, from whichever source.
fn sets_at(zone: &Zone, name: &Name) -> BTreeMap<RecordType, Values> {
    let sets = zone.node(name.wire()).into_iter().flat_map(|node| node.sets());
    let own = sets.filter(|set| set.rank() != Rank::Fallback && !set.is_flattened());
    let values = |set: Set<'_>| {
        set.values().map(|value| rdata::identity(set.rtype(), value).into()).collect()
    };
    own.map(|set| (set.rtype(), values(set))).collect()
}

pub fn check(zone: &Zone, prerequisites: &[WireRecord]) -> Result<(), Rcode> {
    let mut exact: BTreeMap<(&Name, RecordType), Values> = BTreeMap::new();
    let mut held = BTreeMap::new();
    for WireRecord { name, rtype, class, ttl, value } in prerequisites {
        let sets = held.entry(name).or_insert_with(|| sets_at(zone, name));
        if *ttl != 0 {
            return Err(Rcode::FORMERR);
        } else if !name.is_within(zone.apex()) {
            return Err(Rcode::NOTZONE);
        } else if *class == class::IN {
            exact.entry((name, *rtype)).or_default().insert(rdata::identity(*rtype, value).into());
            continue;
        } else if !value.is_empty() || !matches!(*class, class::ANY | class::NONE) {
            return Err(Rcode::FORMERR);
        }
        let whole_name = *rtype == RecordType::ANY;
        let exists = if whole_name { !sets.is_empty() } else { sets.contains_key(rtype) };
        match (*class == class::ANY, exists, whole_name) {
            (true, false, true) => return Err(Rcode::NXDOMAIN),
            (true, false, false) => return Err(Rcode::NXRRSET),
            (false, true, true) => return Err(Rcode::YXDOMAIN),
            (false, true, false) => return Err(Rcode::YXRRSET),
            _ => {}
        }
    }
    let holds = |((name, rtype), values): (&(&Name, RecordType), &Values)| {
        held[name].get(rtype) == Some(values)
    };
    if exact.iter().all(holds) { Ok(()) } else { Err(Rcode::NXRRSET) }
}

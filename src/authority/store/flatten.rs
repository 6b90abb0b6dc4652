//! Finds the addresses of an ALIAS's target, and remembers which names they depend on.
//!
//! The writer stores the addresses beside the ALIAS, so queries and transfers treat them as any
//! others. A chain never reads such copies, only the ALIAS behind them. So the result does not
//! depend on the order of changes, and a loop cannot keep an address alive.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::claim::NoAddress;
use super::{Found, MAX_CHAIN, Snapshot};
use crate::dns::name::Name;
use crate::dns::record_type::RecordType;

/// A name, and A or AAAA.
pub type Question = (Name, RecordType);

/// The A or AAAA records at the end of a chain. There may be none.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Addresses {
    /// The lowest TTL along the chain.
    pub ttl: u32,
    /// The record data, sorted.
    pub values: Vec<Vec<u8>>,
}

/// What became of one target.
pub(super) struct Resolution {
    pub families: [(RecordType, Result<Addresses, NoAddress>); 2],
    inputs: Inputs,
}

impl Resolution {
    /// Why the target gives no address, if it gives none.
    pub fn failure(&self) -> Option<NoAddress> {
        let results = || self.families.iter().map(|(_, result)| result);
        let is_empty = results().flatten().all(|addresses| addresses.values.is_empty());
        is_empty.then(|| results().find_map(|it| it.clone().err()).unwrap_or(NoAddress::Missing))
    }
}

/// What a resolution was made from.
#[derive(Default)]
struct Inputs {
    names: BTreeSet<Name>,
    upstream: Vec<Question>,
}

/// A zone's apex, and a name that has an ALIAS in that zone.
type Holder = (Name, Name);

#[derive(Default)]
pub(super) struct Flattener {
    inputs: BTreeMap<Holder, Inputs>,
    /// The same by input, where a name's descendants follow it.
    dependents: BTreeSet<(Name, Holder)>,
    /// What upstreams have said.
    pub upstream: BTreeMap<Question, Result<Addresses, NoAddress>>,
    /// Whether [`Self::questions`] may have changed since this was last cleared.
    pub has_new_questions: bool,
}

impl Flattener {
    /// `forwards` says whether there is an upstream to ask.
    pub fn resolve(&self, snapshot: &Snapshot, target: &[u8], forwards: bool) -> Resolution {
        let mut inputs = Inputs::default();
        let families = [RecordType::A, RecordType::AAAA].map(|rtype| {
            let (ttl, end) = follow(snapshot, target, rtype, forwards, &mut inputs.names);
            let addresses = match end {
                End::Here(result) => result,
                End::Upstream(_) if !forwards => Err(NoAddress::NoUpstream),
                End::Upstream(name) => {
                    let answer = self.upstream.get(&(name.clone(), rtype)).cloned();
                    inputs.upstream.push((name, rtype));
                    answer.unwrap_or(Err(NoAddress::Pending))
                }
            };
            (rtype, addresses.map(|it| Addresses { ttl: it.ttl.min(ttl), ..it }))
        });
        Resolution { families, inputs }
    }

    /// Notes how a name's ALIAS was resolved, or that it has none.
    pub fn track(&mut self, apex: &Name, name: &Name, resolution: Option<Resolution>) {
        let holder = (apex.clone(), name.clone());
        let old = self.inputs.remove(&holder).unwrap_or_default();
        let new = resolution.map(|it| it.inputs).unwrap_or_default();
        self.has_new_questions |= old.upstream != new.upstream;
        for input in old.names {
            self.dependents.remove(&(input, holder.clone()));
        }
        if !new.names.is_empty() {
            self.dependents.extend(new.names.iter().map(|input| (input.clone(), holder.clone())));
            self.inputs.insert(holder, new);
        }
    }

    pub fn forget_zone(&mut self, apex: &Name) {
        let holders = self.inputs.range((apex.clone(), Name::root())..).map(|(holder, _)| holder);
        let holders: Vec<_> = holders.take_while(|(zone, _)| zone == apex).cloned().collect();
        holders.iter().for_each(|(apex, name)| self.track(apex, name, None));
    }

    /// The names with an ALIAS that leads through `top`, or with `below` through any name in it.
    pub fn dependents(&self, top: &Name, below: bool) -> Vec<Name> {
        if self.dependents.is_empty() {
            return Vec::new();
        }
        let from = self.dependents.range((top.clone(), (Name::root(), Name::root()))..);
        let reached = from.take_while(|(input, _)| input == top || below && input.is_within(top));
        reached.map(|(_, (_, name))| name.clone()).collect()
    }

    /// The names that have an ALIAS.
    pub fn aliases(&self) -> impl Iterator<Item = &Name> {
        self.inputs.keys().map(|(_, name)| name)
    }

    /// What only an upstream can answer.
    pub fn questions(&self) -> BTreeSet<Question> {
        self.inputs.values().flat_map(|inputs| inputs.upstream.iter().cloned()).collect()
    }
}

/// Where a chain ends.
enum End {
    Here(Result<Addresses, NoAddress>),
    Upstream(Name),
}

/// Follows CNAME, DNAME and ALIAS records from `target`, and returns their lowest TTL too.
fn follow(
    snapshot: &Snapshot,
    target: &[u8],
    rtype: RecordType,
    forwards: bool,
    passed: &mut BTreeSet<Name>,
) -> (u32, End) {
    let (mut name, mut lowest) = (Name::from_wire(target), u32::MAX);
    for _ in 0..=MAX_CHAIN {
        passed.insert(name.clone());
        let Some(outcome) = snapshot.lookup(name.wire(), rtype) else {
            return (lowest, End::Upstream(name));
        };
        if let Some((next, set)) = snapshot.next_name(name.wire(), rtype, outcome) {
            (name, lowest) = (next, lowest.min(set.ttl()));
            continue;
        }
        let falls_through = forwards && outcome.zone.settings().fall_through;
        let (ttl, values) = match outcome.found {
            Found::Records(set) => (set.ttl(), set.values().map(Vec::from).collect()),
            Found::Address(IpAddr::V4(address), ttl) => (ttl, vec![address.octets().into()]),
            Found::Address(IpAddr::V6(address), ttl) => (ttl, vec![address.octets().into()]),
            Found::Referral(..) => return (lowest, End::Upstream(name)),
            // It has the other family here, so this one is neither awaited nor asked upstream.
            _ if snapshot.has_address(name.wire()) => (0, Vec::new()),
            _ if snapshot.is_incomplete(name.wire()) => {
                return (lowest, End::Here(Err(NoAddress::Pending)));
            }
            _ if falls_through => return (lowest, End::Upstream(name)),
            _ => (0, Vec::new()),
        };
        return (lowest, End::Here(Ok(Addresses { ttl, values })));
    }
    (lowest, End::Here(Err(NoAddress::Loop)))
}

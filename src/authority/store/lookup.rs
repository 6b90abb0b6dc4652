//! The one lookup: RFC 1034 section 4.3.2 and RFC 4592, plus cluster wildcards and spelled names.

use std::net::IpAddr;

use super::cluster_domain::{CLUSTER_TTL, ClusterDomain, Named, Pointers};
use super::node::{Node, Set};
use super::{Rank, Snapshot, Zone};
use crate::authority::synthesis::{Form, Reverse, ReverseName, Spelling};
use crate::dns::name::{self, Name, Suffixes, redirected};
use crate::dns::record_type::RecordType;

/// How many aliases are followed. The asker gets the chain so far, and can go on from there.
pub const MAX_CHAIN: usize = 16;

/// The result of looking up one name. It borrows from the snapshot and the name.
#[derive(Clone, Copy)]
pub struct Outcome<'a> {
    /// The zone that answers.
    pub zone: &'a Zone,
    /// What it answers.
    pub found: Found<'a>,
    /// Why.
    pub rule: Rule<'a>,
}

/// What a zone has for a name and type.
#[derive(Debug, Clone, Copy)]
pub enum Found<'a> {
    /// Stored records of the type.
    Records(Set<'a>),
    /// A spelled address of the type, and its TTL.
    Address(IpAddr, u32),
    /// A PTR record to the name that spells the address.
    Pointer(&'a Reverse, IpAddr),
    /// PTR records to the names of a cluster's Services or endpoints.
    ClusterPointers(Pointers<'a>),
    /// A TXT record with the asker's address.
    Asker,
    /// A CNAME that is left to follow.
    Alias(Set<'a>),
    /// A DNAME, at this ancestor, that is left to follow.
    Redirect(&'a [u8], Set<'a>),
    /// The NS set of a delegation at this name or ancestor.
    Referral(&'a [u8], Set<'a>),
    /// An ALIAS whose target's addresses are not known.
    Unresolved,
    /// The name exists, but not with the type.
    NoData,
    /// The name does not exist.
    NoName,
}

/// The rule that decided an [`Outcome`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rule<'a> {
    /// The name's own records, or the names below it.
    Own,
    /// The wildcard directly below this ancestor.
    Wildcard(&'a [u8]),
    /// The name spells this address.
    Spelled(IpAddr, Form),
    /// Names that spell an address lie below.
    SpelledParent,
    /// The name is an address of a reverse zone's network.
    Reverse,
    /// The name is `ip.<zone>`.
    Asker,
    /// A delegation or DNAME at this name or ancestor.
    Cut(&'a [u8]),
    /// The name is a Service's or a pod's, or the reverse name of one.
    Cluster,
    /// Nothing covers the name.
    Missing,
}

impl Snapshot {
    /// Looks up a lower-case name, without following aliases and without allocating. `None`
    /// means that it is outside every zone.
    pub fn lookup<'a>(&'a self, name: &'a [u8], rtype: RecordType) -> Option<Outcome<'a>> {
        let zone = self.zone_of(name).map(|zone| &**zone);
        if let Some(outcome) =
            self.cluster.as_ref().and_then(|it| in_cluster(it, zone, name, rtype))
        {
            return Some(outcome);
        }
        let Some(zone) = zone else {
            return overridden(self.overrides()?, name, rtype);
        };
        if rtype == RecordType::DS
            && name.len() == zone.apex.wire().len()
            && let Some(outcome) = self.ds_from_parent(name)
        {
            return Some(outcome);
        }
        if zone.settings().forwarded.iter().any(|domain| name::is_within(name, domain.wire()))
            && !zone.node(name).is_some_and(Node::has_records)
        {
            return None;
        }
        let (found, rule) = in_zone(zone, name, rtype);
        Some(Outcome { zone, found, rule })
    }

    /// Whether the name itself gives an A or AAAA record.
    pub fn has_address(&self, name: &[u8]) -> bool {
        let outcomes = [RecordType::A, RecordType::AAAA].into_iter();
        let mut outcomes = outcomes.filter_map(|rtype| self.lookup(name, rtype));
        outcomes.any(|outcome| matches!(outcome.found, Found::Records(_) | Found::Address(..)))
    }

    /// The name that an outcome's answer comes from, and the CNAME, DNAME or ALIAS leading there.
    pub fn next_name<'a>(
        &'a self,
        name: &'a [u8],
        rtype: RecordType,
        outcome: Outcome<'a>,
    ) -> Option<(Name, Set<'a>)> {
        let set = match outcome.found {
            Found::Alias(cname) => cname,
            Found::Redirect(owner, dname) => {
                return Some((
                    Name::from_wire(redirected(name, owner, dname.first())?.wire()),
                    dname,
                ));
            }
            Found::Records(set) if !set.is_flattened() => return None,
            _ if !matches!(rtype, RecordType::A | RecordType::AAAA) => return None,
            _ => match self.lookup(name, RecordType::ALIAS)?.found {
                Found::Records(alias) => alias,
                _ => return None,
            },
        };
        Some((Name::from_wire(set.first()), set))
    }

    /// DS belongs to the parent side of a delegation (RFC 4035 section 3.1.4.1). A signed zone
    /// delegates to each zone inside it, with or without NS records.
    fn ds_from_parent<'a>(&'a self, apex: &'a [u8]) -> Option<Outcome<'a>> {
        let zone = self.zone_around(apex)?;
        let node = zone.node(apex)?;
        let own = node.get(RecordType::DS).map_or(Found::NoData, Found::Records);
        let (found, rule) = cut(zone, apex, RecordType::DS).unwrap_or((own, Rule::Cut(apex)));
        let delegates = zone.keys().is_some() || node.get(RecordType::NS).is_some();
        delegates.then_some(Outcome { zone, found, rule })
    }
}

impl Zone {
    /// Every type for which a name that no cut hides is not denied. Some may be repeated.
    pub fn types_at(&self, name: &[u8]) -> Vec<RecordType> {
        let is_inside =
            |parent: &&[u8]| self.has_wildcards() && parent.len() >= self.apex.wire().len();
        let parents = name::lineage(name).skip(1).take_while(is_inside);
        let nodes = self.node(name).into_iter().chain(parents.filter_map(|it| self.wildcard(it)));
        let mut types = Vec::with_capacity(16);
        types.extend(nodes.flat_map(Node::sets).map(Set::rtype));
        let settings = self.settings();
        if settings.synthesis.is_some() || types.contains(&RecordType::ALIAS) {
            types.extend([RecordType::A, RecordType::AAAA, RecordType::TXT]);
        }
        types.extend((!settings.reverse.is_empty()).then_some(RecordType::PTR));
        types.retain(|&rtype| {
            let found = within(self, name, rtype).0;
            !matches!(found, Found::NoData | Found::NoName | Found::Alias(_))
        });
        types
    }
}

#[inline]
pub(super) fn in_zone<'a>(
    zone: &'a Zone,
    name: &'a [u8],
    rtype: RecordType,
) -> (Found<'a>, Rule<'a>) {
    cut(zone, name, rtype).unwrap_or_else(|| within(zone, name, rtype))
}

/// `zone` is the closest that holds the name. `None` leaves the name to it, or to upstreams.
fn in_cluster<'a>(
    cluster: &'a ClusterDomain,
    zone: Option<&'a Zone>,
    name: &[u8],
    rtype: RecordType,
) -> Option<Outcome<'a>> {
    let found = match zone {
        Some(zone) if zone.apex == cluster.apex => match cluster.find(name)? {
            Named::Records(node) => decided_by(node, rtype).unwrap_or(Found::NoData),
            Named::Pod(address) => spelled_address(address, CLUSTER_TTL, rtype),
            Named::Parent => Found::NoData,
        },
        _ if rtype == RecordType::PTR => Found::ClusterPointers(cluster.pointers(name)?),
        _ => return None,
    };
    Some(Outcome { zone: zone.unwrap_or(&cluster.outside), found, rule: Rule::Cluster })
}

#[inline]
fn spelled_address(address: IpAddr, ttl: u32, rtype: RecordType) -> Found<'static> {
    let family = if address.is_ipv4() { RecordType::A } else { RecordType::AAAA };
    if rtype == family || rtype == RecordType::ANY {
        Found::Address(address, ttl)
    } else {
        Found::NoData
    }
}

/// Answers a name outside every zone from its own records, or else from the closest wildcard.
fn overridden<'a>(zone: &'a Zone, name: &'a [u8], rtype: RecordType) -> Option<Outcome<'a>> {
    let own = zone.node(name).filter(|node| name.len() > 1 && node.has_records());
    let wildcard = |parent| Some((zone.wildcard(parent)?, Rule::Wildcard(parent)));
    let closest = || name::lineage(name).skip(1).find_map(wildcard);
    let (node, rule) = own.map(|node| (node, Rule::Own)).or_else(closest)?;
    Some(Outcome { zone, found: decided_by(node, rtype).unwrap_or(Found::NoData), rule })
}

/// The highest delegation or DNAME on the way from the apex down to the name.
fn cut<'a>(zone: &'a Zone, name: &'a [u8], rtype: RecordType) -> Option<(Found<'a>, Rule<'a>)> {
    if !zone.has_cuts() {
        return None;
    }
    let apex_len = zone.apex.wire().len();
    for step in Suffixes::of(name).shortest_first().skip_while(|step| step.len() < apex_len) {
        let node = zone.node(step)?;
        let arrived = step.len() == name.len();
        if step.len() > apex_len
            && let Some(servers) = node.get(RecordType::NS)
        {
            let found = match (arrived, rtype) {
                (true, RecordType::DS) => node.get(rtype).map_or(Found::NoData, Found::Records),
                _ => Found::Referral(step, servers),
            };
            return Some((found, Rule::Cut(step)));
        }
        if !arrived && let Some(target) = node.get(RecordType::DNAME) {
            return Some((Found::Redirect(step, target), Rule::Cut(step)));
        }
    }
    None
}

/// Answers a name that no cut hides. The order of the steps is the order of precedence.
fn within<'a>(zone: &'a Zone, name: &'a [u8], rtype: RecordType) -> (Found<'a>, Rule<'a>) {
    let own = zone.node(name);
    if let Some(found) = own.and_then(|node| decided_by(node, rtype)) {
        return (found, Rule::Own);
    }
    let settings = zone.settings();
    if settings.synthesis.as_ref().is_some_and(|synthesis| synthesis.is_asker_name(name))
        && matches!(rtype, RecordType::TXT | RecordType::ANY)
    {
        return (Found::Asker, Rule::Asker);
    }

    let spelling = zone.spelling(name);
    let mut search = WildcardSearch::default();
    if let Some(node) = own {
        search.note_match(node, Rule::Own);
        search.note_fallback(node, Rule::Own);
    }
    if zone.has_wildcards()
        && let Some(answer) = search.run(zone, name, rtype, spelling)
    {
        return answer;
    }
    if let (Spelling::Address(spelled), Some(synthesis)) = (spelling, &settings.synthesis) {
        let found = spelled_address(spelled.address, synthesis.ttl, rtype);
        return (found, Rule::Spelled(spelled.address, spelled.form));
    }
    if let Some((node, rule)) = search.fallback {
        return (address_of(node, rtype), rule);
    }
    match (generated(zone, name, rtype, spelling), search.exists) {
        (Some(answer), _) => answer,
        (None, Some(rule)) => (Found::NoData, rule),
        (None, None) => (Found::NoName, Rule::Missing),
    }
}

/// What a node answers, if it has the type or an address. Fallback addresses decide nothing yet.
#[inline]
fn decided_by(node: Node<'_>, rtype: RecordType) -> Option<Found<'_>> {
    let mut decided = None;
    for set in node.sets().filter(|set| set.rank() != Rank::Fallback) {
        // One set is a full answer to ANY (RFC 8482 section 4.1).
        if set.rtype() == rtype || rtype == RecordType::ANY && !set.rtype().is_made_by_signer() {
            return Some(Found::Records(set));
        } else if set.rtype() == RecordType::CNAME {
            decided = Some(Found::Alias(set));
        } else if set.rtype().is_address() {
            decided = Some(lacking(node, rtype));
        }
    }
    decided
}

/// What a node answers for a name that takes only its address.
fn address_of(node: Node<'_>, rtype: RecordType) -> Found<'_> {
    let mut addresses = node.sets().filter(|set| set.rtype().is_address());
    match addresses.find(|set| set.rtype() == rtype || rtype == RecordType::ANY) {
        Some(set) => Found::Records(set),
        None => node.get(RecordType::CNAME).map_or(lacking(node, rtype), Found::Alias),
    }
}

/// What a node with an address answers for a type that it lacks.
fn lacking(node: Node<'_>, rtype: RecordType) -> Found<'_> {
    match rtype {
        RecordType::A | RecordType::AAAA if node.is_unresolved() => Found::Unresolved,
        _ => Found::NoData,
    }
}

/// The walk from a name that has neither the type nor an address up to the apex.
///
/// A wildcard *matches* by RFC 4592, and then stands for the whole name. Beyond that, a name may
/// *inherit* the address alone from a wildcard that is blocked.
#[derive(Default)]
struct WildcardSearch<'a> {
    /// Why the name exists, if it does.
    exists: Option<Rule<'a>>,
    /// Whether the closest encloser has been passed, so that no further wildcard matches.
    blocked: bool,
    /// Whether the name has records, so that it cannot inherit a CNAME.
    has_records: bool,
    /// The closest fallback address.
    fallback: Option<(Node<'a>, Rule<'a>)>,
}

impl<'a> WildcardSearch<'a> {
    /// Takes the name's own node, or a matching wildcard's, for the name.
    fn note_match(&mut self, node: Node<'a>, rule: Rule<'a>) {
        self.exists.get_or_insert(rule);
        self.has_records = node.sets().any(|set| set.rank() != Rank::Fallback);
        self.blocked = node.blocks_wildcards() || self.has_records;
    }

    fn note_fallback(&mut self, node: Node<'a>, rule: Rule<'a>) {
        if node.address_rank() == Some(Rank::Fallback) {
            self.fallback.get_or_insert((node, rule));
        }
    }

    /// Tries the wildcards above the name, closest first.
    fn run(
        &mut self,
        zone: &'a Zone,
        name: &'a [u8],
        rtype: RecordType,
        spelling: Spelling,
    ) -> Option<(Found<'a>, Rule<'a>)> {
        // A spelled name heeds only wildcards that spell the address too. A commit hash spells
        // the hex form by accident, so that form heeds all of them.
        let (is_spelled, highest) = match spelling {
            Spelling::Address(spelled) if spelled.form != Form::Hex => {
                (true, spelled.suffix_len.max(zone.apex.wire().len()))
            }
            _ => (false, zone.apex.wire().len()),
        };
        let may_inherit = is_spelled || zone.has_cluster_wildcards();

        for parent in name::lineage(name).skip(1).take_while(|parent| parent.len() >= highest) {
            if self.blocked && !may_inherit {
                break;
            }
            let Some(encloser) = zone.node(parent) else { continue };
            if let Some(wildcard) = zone.wildcard(parent) {
                let rule = Rule::Wildcard(parent);
                if !self.blocked {
                    match decided_by(wildcard, rtype) {
                        Some(found) => return Some((found, rule)),
                        None => self.note_match(wildcard, rule),
                    }
                }
                if is_inherited(wildcard, is_spelled) {
                    let conflicts = self.has_records && wildcard.get(RecordType::CNAME).is_some();
                    return (!conflicts).then(|| (address_of(wildcard, rtype), rule));
                }
                self.note_fallback(wildcard, rule);
            }
            self.blocked |= encloser.blocks_wildcards();
        }
        None
    }
}

/// Whether a wildcard's address reaches the names below it even where it is blocked.
fn is_inherited(wildcard: Node<'_>, by_spelled_name: bool) -> bool {
    let rank = wildcard.address_rank().filter(|&rank| rank != Rank::Fallback);
    rank.is_some_and(|rank| rank.is_from_cluster() || by_spelled_name)
}

/// Names that exist without being stored or spelling an address.
fn generated<'a>(
    zone: &'a Zone,
    name: &[u8],
    rtype: RecordType,
    spelling: Spelling,
) -> Option<(Found<'a>, Rule<'a>)> {
    let settings = zone.settings();
    if spelling == Spelling::Parent {
        return Some((Found::NoData, Rule::SpelledParent));
    }
    if settings.synthesis.as_ref().is_some_and(|synthesis| synthesis.is_asker_name(name)) {
        return Some((Found::NoData, Rule::Asker));
    }
    settings.reverse.iter().find_map(|reverse| match reverse.read(name)? {
        ReverseName::Parent => Some((Found::NoData, Rule::SpelledParent)),
        ReverseName::Address(address) => {
            reverse.target.name_of(address)?;
            let wanted = matches!(rtype, RecordType::PTR | RecordType::ANY);
            let found = if wanted { Found::Pointer(reverse, address) } else { Found::NoData };
            Some((found, Rule::Reverse))
        }
    })
}

//! The names of a cluster's Services and pods, by Kubernetes' DNS specification 1.1.0.
//!
//! Nobody contends for them, and there can be hundreds of thousands. So they are no claims: each
//! Service is one small table, and `pod` names are read as they are asked.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use super::lookup::{Found, Outcome, Rule, decided_by};
use super::node::{Node, OwnedNode, Set};
use super::overlay::{Children, Entry, Overlay};
use super::rules::{MAX_SET_SIZE, set_size};
use super::{SharedMap, Snapshot, Writer, Zone, ZoneSettings};
use crate::dns::name::{self, MAX_LABEL, Name, NameBuf, first_label, redirected};
use crate::dns::record_type::RecordType;

/// As in CoreDNS's `kubernetes` plugin.
pub const CLUSTER_TTL: u32 = 5;
const VERSION: &[u8] = b"\x051.1.0";

/// The values of each type at each name.
pub type ServiceRecords = BTreeMap<Name, BTreeMap<RecordType, BTreeSet<Vec<u8>>>>;

/// The names at and below one Service's.
#[derive(PartialEq, Eq)]
pub struct ServiceTable {
    /// For each name, the length of what it adds to the Service's, that, and its node.
    bytes: Box<[u8]>,
    /// Where each name starts and ends, sorted by what it adds.
    spans: Box<[[u32; 2]]>,
    /// Whether the Service's own addresses are no endpoints'.
    has_cluster_ip: bool,
}

impl ServiceTable {
    /// All names must lie at or below `service`.
    pub fn new(service: &Name, records: &ServiceRecords, has_cluster_ip: bool) -> Self {
        let prefix = |name: &Name| name.wire()[..name.wire().len() - service.wire().len()].to_vec();
        let (mut bytes, mut spans) = (Vec::new(), Vec::new());
        for (prefix, sets) in
            BTreeMap::from_iter(records.iter().map(|(it, sets)| (prefix(it), sets)))
        {
            let sets = sets.iter().map(|(rtype, values)| {
                (*rtype, CLUSTER_TTL, fitting(values.iter().map(Vec::as_slice)))
            });
            let start = bytes.len();
            bytes.push(prefix.len() as u8);
            bytes.extend(prefix.iter().chain(OwnedNode::new(sets).node().0));
            spans.push([start as u32, bytes.len() as u32]);
        }
        Self { bytes: bytes[..].into(), spans: spans[..].into(), has_cluster_ip }
    }

    fn entry(&self, [start, end]: [u32; 2]) -> (&[u8], Node<'_>) {
        let entry = &self.bytes[start as usize..end as usize];
        let (prefix, node) = entry[1..].split_at(entry[0].into());
        (prefix, Node(node))
    }

    fn get(&self, prefix: &[u8]) -> Option<Node<'_>> {
        let at = self.spans.binary_search_by_key(&prefix, |span| self.entry(*span).0).ok()?;
        Some(self.entry(self.spans[at]).1)
    }

    /// Each address that has a PTR record, with what its name adds to the Service's.
    fn pointers(&self) -> impl Iterator<Item = (IpAddr, &[u8])> {
        let entries = self.spans.iter().map(|span| self.entry(*span));
        let named = entries.filter(|(prefix, _)| self.has_cluster_ip || !prefix.is_empty());
        named.flat_map(|(prefix, node)| {
            node.sets().flat_map(addresses).map(move |address| (address, prefix))
        })
    }
}

/// The first values, as far as they fit in a message.
fn fitting<'a>(values: impl Iterator<Item = &'a [u8]>) -> impl Iterator<Item = &'a [u8]> {
    let mut size = 0;
    values.take_while(move |value| {
        size += set_size([*value]);
        size <= MAX_SET_SIZE
    })
}

fn addresses(set: Set<'_>) -> impl Iterator<Item = IpAddr> {
    set.values().filter_map(move |value| match set.rtype() {
        RecordType::A => <[u8; 4]>::try_from(value).ok().map(IpAddr::from),
        RecordType::AAAA => <[u8; 16]>::try_from(value).ok().map(IpAddr::from),
        _ => None,
    })
}

/// Copies share all that they have in common.
#[derive(Clone)]
pub(super) struct ClusterDomain {
    pub apex: Name,
    source: Arc<str>,
    namespaces: imbl::OrdSet<Box<[u8]>>,
    services: SharedMap<Arc<ServiceTable>>,
    /// The PTR records of cluster IPs, which hide those of endpoints with the same address.
    of_cluster_ips: Overlay,
    of_endpoints: Overlay,
    version: OwnedNode,
    /// Answers for the PTR records that no zone holds.
    outside: Arc<Zone>,
}

impl ClusterDomain {
    /// `zone` is the closest that holds the name. `None` leaves the name to it, or to upstreams.
    pub fn lookup<'a>(
        &'a self,
        zone: Option<&'a Zone>,
        name: &[u8],
        rtype: RecordType,
    ) -> Option<Outcome<'a>> {
        let found = match zone {
            Some(zone) if zone.apex == self.apex => self.find(name, rtype)?,
            _ if rtype == RecordType::PTR => {
                let entry = self.of_cluster_ips.get(name).or_else(|| self.of_endpoints.get(name));
                Found::Records(entry?.node.get(rtype)?)
            }
            _ => return None,
        };
        Some(Outcome { zone: zone.unwrap_or(&self.outside), found, rule: Rule::Cluster })
    }

    /// The ancestors of a name in the domain that have one, two and three labels more than that.
    fn path<'a>(&self, name: &'a [u8]) -> [Option<&'a [u8]>; 3] {
        let below = name::lineage(name).take_while(|it| it.len() > self.apex.wire().len());
        below.fold([None; 3], |[first, second, _], suffix| [Some(suffix), first, second])
    }

    fn find(&self, name: &[u8], rtype: RecordType) -> Option<Found<'_>> {
        let [kind, namespace, leaf] = self.path(name);
        let is_there = |namespace| self.namespaces.contains(first_label(namespace));
        let node = match (first_label(kind?), namespace, leaf) {
            (b"svc", _, Some(service)) => {
                self.services.get(service)?.get(&name[..name.len() - service.len()])?
            }
            (b"pod", Some(namespace), Some(pod)) if pod == name && is_there(namespace) => {
                let address = dashed_address(first_label(pod))?;
                let family = if address.is_ipv4() { RecordType::A } else { RecordType::AAAA };
                let is_asked = rtype == family || rtype == RecordType::ANY;
                return Some(if is_asked {
                    Found::Address(address, CLUSTER_TTL)
                } else {
                    Found::NoData
                });
            }
            (b"svc" | b"pod", _, None) if namespace.is_none_or(is_there) => {
                return Some(Found::NoData);
            }
            (b"dns-version", None, _) => self.version.node(),
            _ => return None,
        };
        Some(decided_by(node, rtype).unwrap_or(Found::NoData))
    }

    fn set_service(&mut self, service: &Name, new: Option<Arc<ServiceTable>>) {
        let old = match &new {
            Some(table) => self.services.insert(service.clone(), table.clone()),
            None => self.services.remove(service),
        };
        let [old, new] = [&old, &new]
            .map(|table| BTreeSet::from_iter(table.iter().flat_map(|it| it.pointers())));
        for pointer @ &(address, prefix) in old.symmetric_difference(&new) {
            let (name, target) = (name::reverse_name(address), [prefix, service.wire()].concat());
            let all =
                if prefix.is_empty() { &mut self.of_cluster_ips } else { &mut self.of_endpoints };
            let set = all.get(name.wire()).and_then(|entry| entry.node.get(RecordType::PTR));
            let mut targets = BTreeSet::from_iter(set.into_iter().flat_map(Set::values));
            _ = if new.contains(pointer) {
                targets.insert(&target)
            } else {
                targets.remove(&*target)
            };
            let node = (!targets.is_empty()).then(|| {
                OwnedNode::new(
                    [(RecordType::PTR, CLUSTER_TTL, fitting(targets.into_iter()))].into_iter(),
                )
            });
            let entry =
                node.as_ref().map(|it| Entry { node: it.node(), children: Children::default() });
            all.set(name.wire(), entry);
        }
    }
}

/// Reads a label such as `10-244-0-5` or `fd00--5`.
fn dashed_address(label: &[u8]) -> Option<IpAddr> {
    (*b".:").into_iter().find_map(|separator| {
        let mut buffer = [0; MAX_LABEL];
        let text = buffer.get_mut(..label.len())?;
        for (to, &byte) in text.iter_mut().zip(label) {
            *to = if byte == b'-' { separator } else { byte };
        }
        str::from_utf8(text).ok()?.parse().ok()
    })
}

impl Snapshot {
    /// The name that a pod's search list would arrive at, after this first try. For
    /// `NAME.NAMESPACE.svc.DOMAIN` that is `NAME`, if it has an answer in a zone here, and nothing
    /// in the cluster's domain would come before it.
    pub fn short_cut(&self, name: &[u8], rtype: RecordType) -> Option<NameBuf> {
        let cluster = self.cluster.as_ref().filter(|it| name::is_within(name, it.apex.wire()))?;
        let [Some(kind), Some(namespace), Some(service)] = cluster.path(name) else { return None };
        if first_label(kind) != b"svc"
            || !cluster.namespaces.contains(first_label(namespace))
            || cluster.services.contains_key(service)
            || matches!(rtype, RecordType::CNAME | RecordType::ANY)
            || self.is_incomplete(name)
        {
            return None;
        }
        let target = redirected(name, namespace, &[0])?;
        self.zone_of(target.wire())?;
        let has_answer = match self.lookup(target.wire(), rtype)?.found {
            Found::Records(_) | Found::Address(..) | Found::Alias(_) => true,
            Found::NoData => rtype.is_address() && self.has_address(target.wire()),
            _ => false,
        };
        let is_missing = |domain| {
            let later = redirected(name, namespace, domain);
            let outcome = later.as_ref().and_then(|later| self.lookup(later.wire(), rtype));
            outcome.is_some_and(|it| matches!(it.found, Found::NoName))
        };
        (has_answer && is_missing(kind) && is_missing(cluster.apex.wire())).then_some(target)
    }
}

impl Writer {
    /// Serves a zone for a cluster's names. Returns false if another source has one.
    pub fn set_cluster_domain(&mut self, source: &Arc<str>, apex: &Name) -> bool {
        if let Some(cluster) = &self.draft.cluster {
            return cluster.source == *source;
        }
        // Pods try all short names here, so an object's host could take any domain from them.
        let zone = self.settings.zones.entry(apex.clone()).or_default();
        zone.namespaces.get_or_insert_default();
        zone.rotate = true;
        self.touched_zones.insert(apex.clone());
        let version = [(RecordType::TXT, CLUSTER_TTL, [VERSION].into_iter())];
        self.draft.cluster = Some(Arc::new(ClusterDomain {
            apex: apex.clone(),
            source: source.clone(),
            namespaces: imbl::OrdSet::new(),
            services: SharedMap::default(),
            of_cluster_ips: Overlay::default(),
            of_endpoints: Overlay::default(),
            version: OwnedNode::new(version.into_iter()),
            outside: Zone::new(Name::root(), ZoneSettings::default(), None).into(),
        }));
        true
    }

    /// Says whether the cluster has a namespace.
    pub fn set_namespace(&mut self, name: &str, exists: bool) {
        let Some(cluster) = self.draft.cluster.as_mut().map(Arc::make_mut) else { return };
        match exists {
            true => cluster.namespaces.insert(name.as_bytes().into()),
            false => cluster.namespaces.remove(name.as_bytes()),
        };
    }

    /// Replaces the names of a Service, and its PTR records.
    pub fn set_service(&mut self, service: &Name, table: Option<ServiceTable>) {
        let Some(cluster) = &mut self.draft.cluster else { return };
        if cluster.services.get(service).map(Arc::as_ref) != table.as_ref() {
            Arc::make_mut(cluster).set_service(service, table.map(Arc::new));
            self.touched_names.extend(self.flattener.dependents(service, true));
        }
    }
}

//! The names of a cluster's Services and pods, by Kubernetes' DNS specification 1.1.0.
//!
//! Nobody contends for them, and there can be hundreds of thousands. So they are no claims: each
//! Service is one small table, and PTR records and `pod` names are worked out as they are asked.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use super::node::{Node, OwnedNode, Set};
use super::overlay::{Children, Entry, Overlay};
use super::rules::{MAX_SET_SIZE, set_size};
use super::{SharedMap, Zone, ZoneSettings};
use crate::authority::synthesis::reversed_address;
use crate::dns::name::{self, MAX_LABEL, Name, first_label};
use crate::dns::record_type::RecordType;

/// As in CoreDNS's `kubernetes` plugin.
pub const CLUSTER_TTL: u32 = 5;
const SVC: &[u8] = b"\x03svc";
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

/// What a name in the domain stands for.
pub(super) enum Named<'a> {
    Records(Node<'a>),
    Pod(IpAddr),
    /// Only names below it.
    Parent,
}

/// Copies share all that they have in common.
#[derive(Clone)]
pub(super) struct ClusterDomain {
    pub apex: Name,
    pub source: Arc<str>,
    pub namespaces: imbl::OrdSet<Box<[u8]>>,
    pub services: SharedMap<Arc<ServiceTable>>,
    /// For each address, the first two labels of each Service that has it, in place of a node.
    by_address: Overlay,
    version: OwnedNode,
    /// Answers for the PTR records that no zone holds.
    pub outside: Arc<Zone>,
}

impl ClusterDomain {
    pub fn new(apex: &Name, source: &Arc<str>) -> Self {
        let version = [(RecordType::TXT, CLUSTER_TTL, [VERSION].into_iter())];
        Self {
            apex: apex.clone(),
            source: source.clone(),
            namespaces: imbl::OrdSet::new(),
            services: SharedMap::default(),
            by_address: Overlay::default(),
            version: OwnedNode::new(version.into_iter()),
            outside: Zone::new(Name::root(), ZoneSettings::default(), None).into(),
        }
    }

    /// Those of a reverse name, if a Service has its address.
    pub fn pointers(&self, name: &[u8]) -> Option<Pointers<'_>> {
        let address = reversed_address(name)?;
        self.services_at(address).next().map(|_| Pointers { cluster: self, address })
    }

    /// `NAMESPACE.svc.DOMAIN`, for a name below that and below none of the namespace's Services.
    pub fn searched_domain<'a>(&self, name: &'a [u8]) -> Option<&'a [u8]> {
        let [Some(kind), Some(namespace), Some(service)] = self.path(name) else { return None };
        let is_searched = name::is_within(name, self.apex.wire())
            && first_label(kind) == b"svc"
            && self.namespaces.contains(first_label(namespace));
        (is_searched && !self.services.contains_key(service)).then_some(namespace)
    }

    /// The ancestors of a name in the domain that have one, two and three labels more than that.
    fn path<'a>(&self, name: &'a [u8]) -> [Option<&'a [u8]>; 3] {
        let below = name::lineage(name).take_while(|it| it.len() > self.apex.wire().len());
        below.fold([None; 3], |[first, second, _], suffix| [Some(suffix), first, second])
    }

    /// Takes a name in the domain.
    pub fn find(&self, name: &[u8]) -> Option<Named<'_>> {
        let [kind, namespace, leaf] = self.path(name);
        let is_there = |namespace| self.namespaces.contains(first_label(namespace));
        match (first_label(kind?), namespace, leaf) {
            (b"svc", _, Some(service)) => {
                let prefix = &name[..name.len() - service.len()];
                self.services.get(service)?.get(prefix).map(Named::Records)
            }
            (b"pod", Some(namespace), Some(pod)) if pod == name && is_there(namespace) => {
                dashed_address(first_label(pod)).map(Named::Pod)
            }
            (b"svc" | b"pod", _, None) => namespace.is_none_or(is_there).then_some(Named::Parent),
            (b"dns-version", None, _) => Some(Named::Records(self.version.node())),
            _ => None,
        }
    }

    fn services_at(&self, address: IpAddr) -> impl Iterator<Item = &[u8]> {
        let mut rest = self.by_address.get(&octets(address)).map_or(&[][..], |entry| entry.node.0);
        std::iter::from_fn(move || {
            rest.split_off(..rest.len() - name::parent(name::parent(rest)?)?.len())
        })
    }

    pub fn set_service(&mut self, service: &Name, new: Option<Arc<ServiceTable>>) {
        let old = match &new {
            Some(table) => self.services.insert(service.clone(), table.clone()),
            None => self.services.remove(service),
        };
        let [old, new] = [old, new].map(|table| {
            BTreeSet::from_iter(
                table.iter().flat_map(|it| it.pointers()).map(|(address, _)| address),
            )
        });
        let own = &service.wire()[..service.wire().len() - SVC.len() - self.apex.wire().len()];
        for address in old.symmetric_difference(&new) {
            let others = self.services_at(*address).filter(|other| *other != own);
            let all = Vec::from_iter(others.chain(new.contains(address).then_some(own))).concat();
            let entry = Entry { node: Node(&all), children: Children::default() };
            self.by_address.set(&octets(*address), (!all.is_empty()).then_some(entry));
        }
    }
}

/// The PTR records of an address that Services have.
#[derive(Clone, Copy)]
pub struct Pointers<'a> {
    cluster: &'a ClusterDomain,
    address: IpAddr,
}

impl Pointers<'_> {
    /// A cluster IP hides the endpoints that have the same address.
    pub fn to_node(self) -> OwnedNode {
        let Self { cluster, address } = self;
        let (mut of_services, mut of_endpoints) = (BTreeSet::new(), BTreeSet::new());
        for labels in cluster.services_at(address) {
            let service = [labels, SVC, cluster.apex.wire()].concat();
            let pointers =
                cluster.services.get(&service[..]).into_iter().flat_map(|it| it.pointers());
            for (_, prefix) in pointers.filter(|(other, _)| *other == address) {
                let targets = if prefix.is_empty() { &mut of_services } else { &mut of_endpoints };
                targets.insert([prefix, &service].concat());
            }
        }
        let targets = if of_services.is_empty() { of_endpoints } else { of_services };
        let values = fitting(targets.iter().map(Vec::as_slice));
        OwnedNode::new([(RecordType::PTR, CLUSTER_TTL, values)].into_iter())
    }
}

impl fmt::Debug for Pointers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}

fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(v4) => v4.octets().into(),
        IpAddr::V6(v6) => v6.octets().into(),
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

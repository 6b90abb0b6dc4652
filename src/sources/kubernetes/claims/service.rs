//! Service: annotated names lead to the load balancer, the external name, the nodes or the pods.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::hosts::{DEFAULT_TTL, Targets, parse_host};
use super::reading::Reading;
use crate::authority::store::{Claim, Rank};
use crate::dns::name::Name;
use crate::dns::record_type::RecordType;
use crate::setting::Setting;
use crate::sources::kubernetes::index::Index;
use crate::sources::kubernetes::kind::{Key, Kind};
use crate::sources::kubernetes::object::{
    Access, Annotation, Annotations, Body, EndpointSlice, EndpointsType, Node, Object, PodEndpoint,
    Service,
};

pub fn read(service: &Service, object: &Object, reading: &mut Reading<'_>) {
    let annotations = &object.annotations;
    let mut hosts = reading.hosts(annotations.list(Annotation::Hostname));
    hosts.extend(coredns_hosts(annotations, reading));
    let internal = reading.hosts(annotations.list(Annotation::InternalHostname));
    if !service.is_node_port() {
        reading.ignore(annotations, Annotation::Access, "it is for a NodePort Service");
    }
    if !service.is_headless() {
        reading.ignore(annotations, Annotation::EndpointsType, "it is for a headless Service");
    }
    if !Service::has_names(annotations) {
        for which in
            [Annotation::Target, Annotation::Ttl, Annotation::Access, Annotation::EndpointsType]
        {
            reading.ignore(annotations, which, "add a hostname annotation");
        }
    } else if service.is_headless() {
        read_headless(service, &(&hosts | &internal), object, reading);
    } else {
        read_outside(service, &hosts, object, reading);
        let inside = reading.targets(annotations, &service.cluster_ips);
        let ttl = reading.ttl(annotations);
        for host in &internal {
            match inside.is_empty() {
                true => reading.note(host, "has this internal-hostname, but no cluster IP"),
                false => reading.point(host, &inside, ttl),
            }
        }
    }
    reading.respect_controller(annotations);
}

/// k8s_gateway takes a name that lies in none of its zones as relative to each of them.
fn coredns_hosts(annotations: &Annotations, reading: &mut Reading<'_>) -> BTreeSet<Name> {
    let mut hosts = BTreeSet::new();
    for host in reading.hosts(annotations.list(Annotation::CoreDnsHostname)) {
        let plain = reading.snapshot.zones().filter(|zone| {
            zone.file().is_none()
                && zone.settings().synthesis.is_none()
                && zone.settings().reverse.is_empty()
        });
        let zones = plain.filter(|_| reading.snapshot.zone_of(host.wire()).is_none());
        let below = zones.filter_map(|zone| parse_host(&format!("{host}{}", zone.apex())).ok());
        let below = Vec::from_iter(below);
        let keeps_own_name = below.is_empty() || host.host().contains('.');
        hosts.extend(below);
        if keeps_own_name {
            hosts.insert(host);
        }
    }
    hosts
}

/// The names for those outside the cluster.
fn read_outside(
    service: &Service,
    hosts: &BTreeSet<Name>,
    object: &Object,
    reading: &mut Reading<'_>,
) {
    let (annotations, ttl) = (&object.annotations, reading.ttl(&object.annotations));
    let on_nodes = service.is_node_port() && !annotations.has_any(Annotation::Target);
    let has_outside = service.is_external_name() || service.is_balanced();
    let targets = match &*service.external_ips {
        _ if on_nodes => node_targets(service, object, reading),
        _ if !has_outside => reading.targets(annotations, None::<&str>),
        [] if service.is_external_name() => reading.targets(annotations, &service.external_name),
        _ => reading.targets(annotations, service.outer_targets()),
    };
    for host in hosts {
        if has_outside || !targets.is_empty() || !reading.config.fallback_addresses.is_empty() {
            reading.point(host, &targets, ttl);
        } else {
            let why = match on_nodes {
                true => {
                    "no Node that serves it has an address: grant list and watch on nodes, \
                     add a target annotation"
                }
                false => {
                    "its type gives no outside address: add a target annotation, \
                     use internal-hostname"
                }
            };
            reading.note(
                host,
                &format!("has this host, but {why}, or set {}", Setting::FallbackAddress),
            );
        }
        if on_nodes && !targets.is_empty() && !host.is_wildcard() {
            claim_node_ports(service, &object.key.name, host, ttl, reading);
        }
    }
}

fn node_targets(service: &Service, object: &Object, reading: &mut Reading<'_>) -> Targets {
    let index = reading.index;
    let access = reading.choice(&object.annotations, Annotation::Access, "public or private");
    let nodes: Vec<_> = match service.is_local_traffic {
        false => index.nodes().collect(),
        // Only a node with one of the pods answers. While none is ready, any pod is the best bet.
        true => {
            let any_ready = endpoints(object, index).any(|endpoint| endpoint.ready);
            let serving = endpoints(object, index).filter(|endpoint| endpoint.ready || !any_ready);
            serving.filter_map(|endpoint| index.node(endpoint.node?)).collect()
        }
    };
    Targets::observed(Node::addresses(&nodes, access))
}

/// `_<service>._<protocol>.<host>`, with the priority and weight that external-dns gives.
fn claim_node_ports(
    service: &Service,
    name: &str,
    host: &Name,
    ttl: Option<u32>,
    reading: &mut Reading<'_>,
) {
    if !reading.make_room(service.node_ports.len()) {
        return;
    }
    let mut sets = BTreeMap::<_, Vec<_>>::new();
    for port in &service.node_ports {
        let data = [0, 50, port.port as u16].map(u16::to_be_bytes);
        sets.entry(&port.protocol).or_default().push([data.as_flattened(), host.wire()].concat());
    }
    for (protocol, values) in sets {
        let ttl = ttl.unwrap_or(DEFAULT_TTL);
        let owner = reading.hosts([format!("_{name}._{protocol}.{host}")]).pop_first();
        let claim = owner.map(|it| Claim::new(it, RecordType::SRV, ttl, Rank::Observed, values));
        reading.claims.sets.extend(claim);
    }
}

fn read_headless(
    service: &Service,
    hosts: &BTreeSet<Name>,
    object: &Object,
    reading: &mut Reading<'_>,
) {
    let (annotations, index) = (&object.annotations, reading.index);
    let (ttl, declared) = (reading.ttl(annotations), reading.targets(annotations, None::<&str>));
    let shown = reading.choice(annotations, Annotation::EndpointsType, "HostIP or NodeExternalIP");
    // By the pod's label; under `None`, all of them.
    let mut pods = BTreeMap::from([(None, Vec::new())]);
    for endpoint in
        endpoints(object, index).filter(|it| it.ready || service.publish_not_ready_addresses)
    {
        let addresses = addresses_of(endpoint, shown, &object.key, index);
        for label in endpoint.hostname.map(Some).into_iter().chain([None]) {
            pods.entry(label).or_default().extend(&addresses);
        }
    }
    let pods: Vec<_> =
        pods.into_iter().map(|(label, all)| (label, Targets::observed(all))).collect();
    let has_target = annotations.has_any(Annotation::Target);
    let missing = match shown {
        None => "has this host, but no ready pod",
        Some(_) => "has this host, but no ready pod whose node has such an address",
    };
    for host in hosts {
        for (label, observed) in pods.iter().take(if host.is_wildcard() { 1 } else { pods.len() }) {
            let text = label.map_or_else(|| host.to_string(), |label| format!("{label}.{host}"));
            let targets = if has_target { &declared } else { observed };
            // Notes and invalid names take room too, which bounds hosts times pods.
            match reading.hosts([text]).pop_first() {
                // The fallback address is no stand-in for a pod.
                Some(name) if targets.is_empty() && reading.make_room(1) => {
                    reading.note(&name, missing)
                }
                Some(name) => reading.point(&name, targets, ttl),
                None => _ = reading.make_room(1),
            }
            if reading.is_full() {
                return;
            }
        }
    }
}

fn addresses_of(
    endpoint: PodEndpoint<'_>,
    shown: Option<EndpointsType>,
    service: &Key,
    index: &Index,
) -> Vec<IpAddr> {
    let pod = || match &index.get(&service.sibling(Kind::Pod, endpoint.pod?))?.body {
        Body::Pod(pod) => Some(pod),
        _ => None,
    };
    match shown {
        None => vec![endpoint.address],
        Some(EndpointsType::HostIp) => pod().map(|pod| pod.host_ips.to_vec()).unwrap_or_default(),
        Some(EndpointsType::NodeExternalIp) => {
            let name = endpoint.node.or_else(|| pod()?.node.as_deref());
            Node::addresses(name.and_then(|name| index.node(name)).as_slice(), Some(Access::Public))
        }
    }
}

fn endpoints<'a>(
    service: &Object,
    index: &'a Index,
) -> impl Iterator<Item = PodEndpoint<'a>> + use<'a> {
    index.slices_of(&service.key).flat_map(EndpointSlice::endpoints).filter(|it| it.is_pod)
}

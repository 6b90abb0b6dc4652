//! Istio: a Gateway's hosts, and those of the VirtualServices that it admits, lead to its Services.

use std::collections::BTreeSet;

use super::gateway::{MAX_TARGETS, check_targets};
use super::hosts::Targets;
use super::reading::Reading;
use super::route::MAX_PAIRS;
use crate::authority::store::Rank;
use crate::sources::kubernetes::entry::Entry;
use crate::sources::kubernetes::index::{Link, Pool};
use crate::sources::kubernetes::kind::Key;
use crate::sources::kubernetes::object::istio::means;
use crate::sources::kubernetes::object::{Annotation, Body, IstioGateway, Object, VirtualService};

pub fn read_gateway(gateway: &IstioGateway, object: &Object, reading: &mut Reading<'_>) {
    let annotations = &object.annotations;
    check_targets(annotations, reading);
    let (targets, ttl) = (targets(gateway, object, reading), reading.ttl(annotations));
    let hosts = gateway.hosts().map(|(_, host)| host).filter(|host| *host != "*");
    for host in reading.hosts(hosts.chain(annotations.list(Annotation::Hostname))) {
        reading.point(&host, &targets, ttl);
    }
    reading.respect_controller(annotations);
}

pub fn read_virtual_service(service: &VirtualService, object: &Object, reading: &mut Reading<'_>) {
    let (annotations, own, index) = (&object.annotations, &object.key, reading.index);
    let (mut gateways, mut obstacle) = (Vec::new(), "it names no Gateway".into());
    for key in BTreeSet::from_iter(service.gateways(own)) {
        obstacle = match index.get(&key) {
            _ if !service.is_exported(own, &key.namespace) => {
                format!("its exportTo leaves out the namespace of {key}")
            }
            Some(found @ Object { body: Body::IstioGateway(gateway), .. }) => {
                gateways.push((&found.key, gateway, targets(gateway, found, reading)));
                format!("no server of {key} admits it")
            }
            _ => format!("{key} is missing, or in a namespace that is not read"),
        };
    }
    let hosts = reading.hosts(service.hosts().chain(annotations.list(Annotation::Hostname)));
    let offered: usize = gateways.iter().map(|(_, gateway, _)| gateway.hosts().count()).sum();
    if hosts.len().saturating_mul(offered) > MAX_PAIRS {
        reading.refuse_more();
        (gateways, obstacle) =
            (Vec::new(), "it is over the limit of records for one object".into());
    }
    let (declared, ttl) = (reading.targets(annotations, None::<&str>), reading.ttl(annotations));
    for host in hosts {
        let text = host.host();
        let admitting = gateways.iter().filter(|(key, it, _)| admits(it, key, own, &text));
        let merged = admitting.map(|(.., targets)| targets.clone()).reduce(|mut all, more| {
            all.merge(&more);
            all
        });
        match merged {
            _ if annotations.has_any(Annotation::Target) => reading.point(&host, &declared, ttl),
            Some(targets) => reading.point(&host, &targets, ttl),
            None => reading.note(&host, &format!("has this host, but {obstacle}")),
        }
    }
    reading.respect_controller(annotations);
}

fn admits(gateway: &IstioGateway, key: &Key, service: &Key, host: &str) -> bool {
    gateway.hosts().any(|(namespace, offered)| {
        let offered = offered.to_lowercase();
        means(namespace, key, &service.namespace)
            && offered.strip_prefix('*').map_or(offered == host, |end| host.ends_with(end))
    })
}

/// Its `target`, else the addresses of the Ingress that it names, else those of its pods' Services.
fn targets(gateway: &IstioGateway, object: &Object, reading: &mut Reading<'_>) -> Targets {
    let (annotations, index) = (&object.annotations, reading.index);
    if annotations.has_any(Annotation::Target) {
        let declared = annotations.list(Annotation::Target).take(MAX_TARGETS);
        return reading.parse_targets(Rank::Annotation, declared);
    } else if let Some(key) = object.named_ingress() {
        return match index.get(&key).map(|it| &it.body) {
            Some(Body::Ingress(it)) => {
                reading.status_targets(Entry::of_ingress(&it.class), &it.targets)
            }
            _ => Targets::observed([]),
        };
    }
    let exposed = index.linked_to(Link::In(Pool::ExposedServices));
    let found =
        exposed.take_while(|_| !gateway.selector.is_empty()).flat_map(|it| match &it.body {
            Body::Service(service)
                if gateway
                    .selector
                    .iter()
                    .all(|(key, it)| service.exposed_pods.get(key) == Some(it)) =>
            {
                service.outer_targets()
            }
            _ => &[],
        });
    reading.status_targets(Entry::of_ingress("istio"), found.take(MAX_TARGETS))
}

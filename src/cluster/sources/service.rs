//! Service: annotated names lead to the load balancer, the external name or the pods.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;

use super::Reading;
use super::annotations::Annotation;
use super::hosts::BalancerStatus;
use crate::cluster::catalog::{Catalog, Link};
use crate::cluster::config::Config;
use crate::cluster::object::{Body, Halves, Metadata, Object, parse};
use crate::name::Name;

#[derive(Debug, Clone)]
pub(in crate::cluster) struct Service {
    spec: Spec,
    /// The addresses and host names in the status.
    pub balancer: Box<[Box<str>]>,
    /// Whether zonelet wrote them.
    pub balancer_is_ours: bool,
    /// Whether `--load-balancer-address` is meant for this Service.
    pub wants_balancer: bool,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    r#type: Box<str>,
    #[serde(rename = "clusterIP")]
    cluster_ip: Box<str>,
    #[serde(rename = "clusterIPs")]
    cluster_ips: Box<[Box<str>]>,
    #[serde(rename = "externalIPs")]
    external_ips: Box<[Box<str>]>,
    external_name: Option<Box<str>>,
    load_balancer_class: Option<Box<str>>,
    publish_not_ready_addresses: bool,
    ports: Box<[Port]>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub(in crate::cluster) struct Port {
    port: u16,
    protocol: Box<str>,
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.port, self.protocol)
    }
}

impl Spec {
    fn is_balanced(&self) -> bool {
        &*self.r#type == "LoadBalancer"
    }

    fn cluster_ips(&self) -> impl Iterator<Item = &str> {
        let all = self.cluster_ips.iter().chain([&self.cluster_ip]).map(|ip| &**ip);
        all.filter(|ip| !ip.is_empty())
    }
}

impl Service {
    pub fn parse(json: &str, metadata: &Metadata, config: &Config) -> Result<Self, String> {
        let Halves::<Spec, BalancerStatus> { spec, status } = parse(json)?;
        let wants_balancer = spec.is_balanced()
            && spec.load_balancer_class.is_none()
            && config.load_balancer_selector.matches(&metadata.labels);
        let balancer_is_ours = metadata.has_our_status();
        Ok(Self { spec, balancer: status.targets(), balancer_is_ours, wants_balancer })
    }

    /// The ports that it takes on a load balancer.
    pub fn balanced_ports(&self) -> impl Iterator<Item = &Port> {
        self.spec.ports.iter().filter(|_| self.spec.is_balanced())
    }

    pub(super) fn read(&self, object: &Object, catalog: &Catalog, reading: &mut Reading<'_>) {
        let (spec, annotations) = (&self.spec, &object.annotations);
        let hosts = reading.hosts(annotations.list(Annotation::Hostname));
        let internal = reading.hosts(annotations.list(Annotation::InternalHostname));
        if hosts.is_empty() && internal.is_empty() {
            return;
        }
        let ttl = annotations.ttl(reading);
        if spec.cluster_ips().any(|ip| ip == "None") {
            for host in hosts.union(&internal) {
                self.lead_to_pods(host, ttl, object, catalog, reading);
            }
            return annotations.respect_controller(reading);
        }

        let is_external_name = &*spec.r#type == "ExternalName";
        let has_outside = is_external_name || spec.is_balanced();
        let observed = match &*spec.external_ips {
            _ if !has_outside => &[],
            [] if is_external_name => spec.external_name.as_slice(),
            [] => &self.balancer,
            external => external,
        };
        let outside = reading.targets(annotations, observed);
        for host in &hosts {
            if !has_outside && outside.is_empty() && reading.config.fallback_addresses.is_empty() {
                reading.note(
                    host,
                    "has this host, but its type gives no outside address: add a target \
                     annotation, use internal-hostname, or set --fallback-address",
                );
            } else {
                reading.lead(host, &outside, ttl);
            }
        }
        let inside = reading.targets(annotations, spec.cluster_ips());
        for host in &internal {
            match inside.is_empty() {
                true => reading.note(host, "has this internal-hostname, but no cluster IP"),
                false => reading.lead(host, &inside, ttl),
            }
        }
        annotations.respect_controller(reading);
    }

    fn lead_to_pods(
        &self,
        host: &Name,
        ttl: Option<u32>,
        object: &Object,
        catalog: &Catalog,
        reading: &mut Reading<'_>,
    ) {
        let slices = catalog.linked_to(Link::Object(object.key.clone()));
        let endpoints = slices.flat_map(|slice| match &slice.body {
            Body::EndpointSlice(slice) => &*slice.endpoints,
            _ => &[],
        });
        let mut names = BTreeMap::from([(host.clone(), Vec::new())]);
        for endpoint in endpoints.filter(|it| it.ready || self.spec.publish_not_ready_addresses) {
            let label = endpoint.hostname.as_deref().filter(|_| !host.is_wildcard());
            let own =
                label.and_then(|label| reading.hosts([format!("{label}.{host}")]).pop_first());
            for name in own.into_iter().chain([host.clone()]) {
                names.entry(name).or_default().extend(&endpoint.addresses);
            }
        }
        for (name, addresses) in names {
            // The fallback address is no stand-in for a pod.
            match reading.targets(&object.annotations, addresses) {
                none if none.is_empty() => reading.note(&name, "has this host, but no ready pod"),
                targets => reading.lead(&name, &targets, ttl),
            }
        }
    }
}

/// The pods behind a Service.
#[derive(Debug, Clone)]
pub(in crate::cluster) struct EndpointSlice {
    pub service: Box<str>,
    endpoints: Box<[Endpoint]>,
}

#[derive(Debug, Clone)]
struct Endpoint {
    addresses: Box<[Box<str>]>,
    hostname: Option<Box<str>>,
    ready: bool,
}

impl EndpointSlice {
    /// The label that names a slice's Service.
    pub const SERVICE_LABEL: &str = "kubernetes.io/service-name";

    pub fn parse(json: &str, metadata: &Metadata) -> Result<Self, String> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Slice {
            address_type: String,
            endpoints: Vec<Entry>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Entry {
            addresses: Box<[Box<str>]>,
            hostname: Option<Box<str>>,
            conditions: Conditions,
            target_ref: Reference,
        }
        #[derive(Default, Deserialize)]
        struct Conditions {
            ready: Option<bool>,
        }
        #[derive(Default, Deserialize)]
        struct Reference {
            kind: Option<String>,
        }

        let Slice { address_type, mut endpoints } = parse(json)?;
        let is_pod =
            |entry: &Entry| entry.target_ref.kind.as_ref().is_none_or(|kind| kind == "Pod");
        endpoints.retain(|entry| address_type != "FQDN" && is_pod(entry));
        let endpoints =
            endpoints.into_iter().map(|Entry { addresses, hostname, conditions, .. }| Endpoint {
                addresses,
                hostname,
                ready: conditions.ready.unwrap_or(true),
            });
        let service = metadata.labels.get(Self::SERVICE_LABEL).map_or("", String::as_str);
        Ok(Self { service: service.into(), endpoints: endpoints.collect() })
    }
}

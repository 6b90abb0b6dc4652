//! A Service: its type, addresses and ports.

use std::fmt;

use k8s_openapi::api::core::v1::{ServicePort, ServiceSpec, ServiceStatus};
use kube::ResourceExt;

use super::json::{SpecAndStatus, parse_used, texts};
use super::{Annotation, Annotations, Proxy, RawObject};
use crate::invalid::Invalid;
use crate::sources::kubernetes::config::Config;
use crate::sources::kubernetes::kind::Kind;
use crate::sources::kubernetes::selector::Labels;

const USED: &str = "spec type clusterIP clusterIPs externalIPs externalName loadBalancerClass \
                    publishNotReadyAddresses externalTrafficPolicy ports port nodePort protocol \
                    status loadBalancer ingress ip hostname ipMode selector name";

#[derive(Debug, Clone)]
pub struct Service {
    r#type: Box<str>,
    pub cluster_ips: Box<[Box<str>]>,
    pub external_ips: Box<[Box<str>]>,
    pub external_name: Option<Box<str>>,
    pub publish_not_ready_addresses: bool,
    /// Whether only nodes with one of its pods take its traffic.
    pub is_local_traffic: bool,
    pub ports: Box<[Port]>,
    pub node_ports: Box<[Port]>,
    pub named_ports: Box<[NamedPort]>,
    /// The addresses and host names in the status.
    pub balancer: Box<[Box<str>]>,
    /// Whether zonelet wrote them.
    pub balancer_is_ours: bool,
    /// `None` where the API server is too old to keep one.
    pub ip_mode: Option<Box<str>>,
    /// Whether `--load-balancer-address` is meant for this Service.
    pub wants_balancer: bool,
    pub proxy: Option<Proxy>,
    /// Its selector, if it has an address outside the cluster. Istio's Gateways find it by that.
    pub exposed_pods: Labels,
}

/// What a headless Service gives in place of its pods' addresses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum EndpointsType {
    HostIp,
    NodeExternalIp,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Port {
    pub port: i32,
    pub protocol: Box<str>,
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.port, self.protocol)
    }
}

/// A port as an SRV record has it.
#[derive(Debug, Clone)]
pub struct NamedPort {
    /// Such as `_http._TCP`, unless it has no name.
    pub labels: Option<Box<str>>,
    pub port: u16,
}

impl NamedPort {
    pub fn new(name: &Option<String>, protocol: &Option<String>, port: i32) -> Option<Self> {
        let protocol = protocol.as_deref().unwrap_or("TCP");
        let name = name.as_deref().filter(|name| !name.is_empty());
        let labels = name.map(|name| format!("_{name}._{protocol}").into());
        Some(Self { labels, port: port.try_into().ok()? })
    }
}

impl Service {
    pub fn parse(raw: &RawObject, config: &Config) -> Result<Self, Invalid> {
        let SpecAndStatus::<ServiceSpec, ServiceStatus> { spec, status } =
            parse_used(&raw.json, USED)?;
        let ports = |number: fn(&ServicePort) -> Option<i32>| {
            let all = spec.ports.iter().flatten().filter_map(|port| {
                let protocol = port.protocol.as_deref().unwrap_or("TCP").into();
                Some(Port { port: number(port)?, protocol })
            });
            all.collect()
        };
        let entries = status.load_balancer.and_then(|it| it.ingress).unwrap_or_default();
        let is_exposed = !entries.is_empty() || spec.external_ips.is_some();
        Ok(Self {
            proxy: Proxy::of(raw, &spec),
            exposed_pods: spec.selector.filter(|_| is_exposed).unwrap_or_default(),
            wants_balancer: spec.type_.as_deref() == Some("LoadBalancer")
                && spec.load_balancer_class.is_none()
                && config.load_balancer_selector.matches(raw.labels()),
            r#type: spec.type_.unwrap_or_default().into(),
            cluster_ips: texts(
                spec.cluster_ips
                    .filter(|all| !all.is_empty())
                    .unwrap_or_else(|| Vec::from_iter(spec.cluster_ip)),
            ),
            external_ips: texts(spec.external_ips.into_iter().flatten()),
            external_name: spec.external_name.map(Into::into),
            publish_not_ready_addresses: spec.publish_not_ready_addresses == Some(true),
            is_local_traffic: spec.external_traffic_policy.as_deref() == Some("Local"),
            ports: ports(|port| Some(port.port)),
            node_ports: ports(|port| port.node_port.filter(|port| (1..=65535).contains(port))),
            named_ports: (spec.ports.iter().flatten())
                .filter_map(|it| NamedPort::new(&it.name, &it.protocol, it.port))
                .collect(),
            ip_mode: entries.iter().find_map(|entry| entry.ip_mode.as_deref().map(Into::into)),
            balancer: texts(
                entries.into_iter().flat_map(|entry| [entry.ip, entry.hostname]).flatten(),
            ),
            balancer_is_ours: raw.has_our_status(),
        })
    }

    pub fn is_balanced(&self) -> bool {
        &*self.r#type == "LoadBalancer"
    }

    pub fn is_node_port(&self) -> bool {
        &*self.r#type == "NodePort"
    }

    pub fn is_external_name(&self) -> bool {
        &*self.r#type == "ExternalName"
    }

    pub fn is_headless(&self) -> bool {
        self.cluster_ips.iter().any(|ip| &**ip == "None")
    }

    /// Its external addresses, or else those of its load balancer.
    pub fn outer_targets(&self) -> &[Box<str>] {
        if self.external_ips.is_empty() { &self.balancer } else { &self.external_ips }
    }

    pub fn has_names(annotations: &Annotations) -> bool {
        let keys =
            [Annotation::Hostname, Annotation::CoreDnsHostname, Annotation::InternalHostname];
        keys.into_iter().any(|key| annotations.has_any(key))
    }

    /// The kinds, besides EndpointSlices, that its addresses come from.
    pub fn depends_on(&self, annotations: &Annotations) -> &'static [Kind] {
        let shown = annotations.get(Annotation::EndpointsType).filter(|_| self.is_headless());
        match shown.and_then(|text| text.parse().ok()) {
            _ if !Self::has_names(annotations) || annotations.has_any(Annotation::Target) => &[],
            _ if annotations.is_for_another() => &[],
            Some(EndpointsType::HostIp) => &[Kind::Pod],
            Some(EndpointsType::NodeExternalIp) => &[Kind::Node, Kind::Pod],
            None if self.is_node_port() => &[Kind::Node],
            None => &[],
        }
    }

    /// The ports that it takes on a load balancer.
    pub fn balanced_ports(&self) -> impl Iterator<Item = &Port> {
        self.ports.iter().filter(|_| self.is_balanced())
    }
}

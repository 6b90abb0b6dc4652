//! What is read from a cluster or from manifests, and what is written back.

use std::net::IpAddr;
use std::str::FromStr;

use serde::Deserialize;
use strum::{EnumString, VariantArray, VariantNames};

use super::selector::Selector;
use crate::dns::name::Name;
use crate::invalid::Invalid;
use crate::text::values::deserialize_from_text;

/// What is read from a cluster or from manifests, and what is written back. Change the fields of
/// the default.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Config {
    /// The kinds that names come from; all, by default.
    pub sources: Vec<SourceKind>,
    /// The namespaces to read; empty for all.
    pub namespaces: Vec<Label>,
    /// Names come only from objects with these labels.
    pub selector: Selector,
    /// The classes of Ingress to serve; empty for all.
    pub ingress_classes: Vec<String>,
    /// The values of a `DNSRecord`'s `spec.type` that this provider owns.
    pub dnsrecord_types: Vec<Label>,
    /// Whether it writes to records of those types on which another provider has reported. It always
    /// does if the types are not the default.
    pub take_over_dnsrecords: bool,
    /// The classes of `DNSRecord` whose status is written. All are served.
    pub dnsrecord_classes: Vec<Class>,
    /// Whether each Ingress host is mirrored as a `DNSRecord`.
    pub mirror: bool,
    /// The mirrors' `spec.type`, if not the first of `dnsrecord_types`.
    pub mirror_type: Option<Label>,
    /// Served for hosts whose object has no address yet.
    pub fallback_addresses: Vec<StandIn>,
    /// Served in place of a loopback address that a host spells, or that its object's status has.
    pub localhost_addresses: Vec<StandIn>,
    /// Written into the status of pending LoadBalancer Services.
    pub load_balancer_addresses: Vec<IpAddr>,
    /// Only Services with these labels get those addresses.
    pub load_balancer_selector: Selector,
    /// The `ipMode` of those addresses.
    pub load_balancer_ip_mode: IpMode,
    /// Where Services and pods are served, by Kubernetes' DNS specification. It takes all namespaces,
    /// and only one source of a server can have it.
    pub cluster_domain: Option<Domain>,
    /// The ConfigMap in `kube-system` that gets a block for CoreDNS: the one with the Corefile, or
    /// one whose `*.server` keys the Corefile in `coredns` imports.
    pub coredns: Option<Label>,
    /// Where that block sends the server's zones, on port 53. Without it no block is kept.
    pub service_address: Option<IpAddr>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            sources: <SourceKind as VariantArray>::VARIANTS.to_vec(),
            namespaces: Vec::new(),
            selector: Selector::default(),
            ingress_classes: Vec::new(),
            dnsrecord_types: vec![Label("zonelet".into()), Label("powerdns".into())],
            take_over_dnsrecords: false,
            dnsrecord_classes: <Class as VariantArray>::VARIANTS.to_vec(),
            mirror: true,
            mirror_type: None,
            fallback_addresses: Vec::new(),
            localhost_addresses: Vec::new(),
            load_balancer_addresses: Vec::new(),
            load_balancer_selector: Selector::default(),
            load_balancer_ip_mode: IpMode::Vip,
            cluster_domain: None,
            coredns: None,
            service_address: None,
        }
    }
}

impl Config {
    /// The namespaces to watch, each once. `None` stands for all.
    pub(crate) fn scopes(&self) -> Vec<Option<&str>> {
        let mut scopes: Vec<_> = self.namespaces.iter().map(|name| Some(name.as_str())).collect();
        scopes.sort();
        scopes.dedup();
        if scopes.is_empty() { vec![None] } else { scopes }
    }

    #[doc(hidden)]
    pub fn reads(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|name| name.as_str() == namespace)
    }

    pub(crate) fn stand_ins(&self) -> impl Iterator<Item = &StandIn> {
        self.fallback_addresses.iter().chain(&self.localhost_addresses)
    }

    /// Whether addresses that stand in come from Nodes.
    pub(crate) fn follows_nodes(&self) -> bool {
        self.follows_controllers() || self.stand_ins().any(|it| *it == StandIn::Node)
    }

    /// Whether they come from the Services of ingress controllers.
    pub(crate) fn follows_controllers(&self) -> bool {
        self.tries_addresses() || self.stand_ins().any(|it| *it == StandIn::IngressController)
    }

    /// Whether they depend on what takes connections.
    pub(crate) fn tries_addresses(&self) -> bool {
        self.stand_ins().any(|it| *it == StandIn::Reachable)
    }

    /// The namespaces of the Services that such addresses come from.
    #[doc(hidden)]
    pub fn followed_namespaces(&self) -> impl Iterator<Item = &str> {
        self.stand_ins().filter_map(|stand_in| match stand_in {
            StandIn::Service(namespace, _) => Some(namespace.as_str()),
            _ => None,
        })
    }

    pub(crate) fn takes_over_dnsrecords(&self) -> bool {
        self.take_over_dnsrecords || self.dnsrecord_types != Self::default().dnsrecord_types
    }

    pub(crate) fn owns_type(&self, provider: &str) -> bool {
        self.dnsrecord_types.iter().any(|owned| owned.as_str() == provider)
    }

    /// Whether this install writes mirrors, load balancer status, and Events on other kinds than
    /// `DNSRecord`. Of two installs that split the classes, only one may.
    pub(crate) fn is_primary(&self) -> bool {
        self.dnsrecord_classes.contains(&Class::Shoot)
    }
}

/// A kind of object that names come from.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Deserialize, VariantArray, VariantNames, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is the kind of that name")]
pub enum SourceKind {
    Ingress,
    Service,
    HttpRoute,
    GrpcRoute,
    TlsRoute,
    TcpRoute,
    UdpRoute,
    DnsRecord,
    DnsEndpoint,
    IngressRoute,
    IngressRouteTcp,
    IngressRouteUdp,
    HttpProxy,
    VirtualService,
    #[serde(rename = "istio-gateway")]
    #[strum(serialize = "istio-gateway")]
    IstioGateway,
}

/// A `DNSRecord`'s `spec.class`.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Deserialize,
    EnumString,
    VariantArray,
    VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is Gardener's class of that name")]
pub enum Class {
    Garden,
    Seed,
    Shoot,
}

/// What kube-proxy does with traffic to a load balancer's address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum IpMode {
    /// It captures it on the Service's ports, and sends it to the Service.
    Vip,
    /// It lets it go to whoever has the address.
    Proxy,
}

impl IpMode {
    /// As a Service's status spells it.
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Vip => "VIP",
            Self::Proxy => "Proxy",
        }
    }
}

/// Where an address that stands in for a host's own comes from. It is followed as it changes.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
#[non_exhaustive]
pub enum StandIn {
    /// This one.
    Address(IpAddr),
    /// The Nodes with the label `ingress-ready=true`, or all if none has it.
    Node,
    /// The cluster IPs of the Service with this namespace and name.
    Service(Label, Label),
    /// The cluster IPs of the host's ingress controller or Gateway, or without one [`Self::Node`].
    IngressController,
    /// Where that takes connections from this machine: at its load balancer, on Nodes, or on
    /// 127.0.0.1. As a fallback address, it also stands in for a status address that takes none.
    Reachable,
}

impl FromStr for StandIn {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.trim().split('/').collect::<Vec<_>>()[..] {
            ["node"] => Ok(Self::Node),
            ["ingress-controller"] => Ok(Self::IngressController),
            ["reachable"] => Ok(Self::Reachable),
            ["service", namespace, name] => Ok(Self::Service(namespace.parse()?, name.parse()?)),
            _ => text.trim().parse().map(Self::Address).map_err(|_| {
                invalid!(
                    "{text:?} is not an IP address, node, ingress-controller, reachable or \
                     service/NAMESPACE/NAME"
                )
            }),
        }
    }
}

deserialize_from_text!(StandIn);

/// The domain of a cluster, such as `cluster.local`.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Domain(pub(crate) Name);

impl FromStr for Domain {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let name = text.trim().parse().ok().filter(|it: &Name| it.host().split('.').all(is_label));
        name.map(Self)
            .ok_or_else(|| invalid!("{text:?} is not a domain; write one such as cluster.local"))
    }
}

deserialize_from_text!(Domain);

/// A namespace or provider type. It is safe in a URL, a log line and a command.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Label(String);

impl Label {
    #[doc(hidden)]
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Label {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        if is_label(&text) {
            return Ok(Self(text));
        }
        Err(invalid!(
            "{text:?} is not a name; use 1 to 63 lower-case letters, digits and inner '-'"
        ))
    }
}

impl FromStr for Label {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        text.trim().to_owned().try_into()
    }
}

/// Whether `text` is a lower-case RFC 1123 label.
pub fn is_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        && !text.starts_with('-')
        && !text.ends_with('-')
}

//! The kinds of object that zonelet reads, and where the API serves them.

use std::fmt;
use std::sync::Arc;

use super::config::{Config, SourceKind};
pub use crate::authority::store::ObjectKind as Kind;
use crate::authority::store::{Owner, OwnerKind};
use crate::text::problem::Printable;

pub const GATEWAY_GROUP: &str = "gateway.networking.k8s.io";

/// How the API names a kind.
pub struct Names {
    pub kind: &'static str,
    pub plural: &'static str,
    pub group: &'static str,
    /// The versions whose fields zonelet knows, newest first.
    pub versions: &'static [&'static str],
}

impl Kind {
    pub const ALL: [Self; 15] = [
        Self::Ingress,
        Self::Service,
        Self::EndpointSlice,
        Self::Namespace,
        Self::Node,
        Self::Pod,
        Self::Gateway,
        Self::ListenerSet,
        Self::HttpRoute,
        Self::GrpcRoute,
        Self::TlsRoute,
        Self::TcpRoute,
        Self::UdpRoute,
        Self::DnsRecord,
        Self::DnsEndpoint,
    ];

    pub fn names(self) -> Names {
        let (plural, group, versions): (_, _, &[_]) = match self {
            Self::Ingress => ("ingresses", "networking.k8s.io", &["v1"]),
            Self::Service => ("services", "", &["v1"]),
            Self::EndpointSlice => ("endpointslices", "discovery.k8s.io", &["v1"]),
            Self::Namespace => ("namespaces", "", &["v1"]),
            Self::Node => ("nodes", "", &["v1"]),
            Self::Pod => ("pods", "", &["v1"]),
            Self::ListenerSet => ("listenersets", GATEWAY_GROUP, &["v1"]),
            Self::Gateway => ("gateways", GATEWAY_GROUP, &["v1", "v1beta1"]),
            Self::HttpRoute => ("httproutes", GATEWAY_GROUP, &["v1", "v1beta1"]),
            Self::GrpcRoute => ("grpcroutes", GATEWAY_GROUP, &["v1", "v1alpha2"]),
            Self::TlsRoute => ("tlsroutes", GATEWAY_GROUP, &["v1", "v1alpha3", "v1alpha2"]),
            Self::TcpRoute => ("tcproutes", GATEWAY_GROUP, &["v1", "v1alpha2"]),
            Self::UdpRoute => ("udproutes", GATEWAY_GROUP, &["v1", "v1alpha2"]),
            Self::DnsRecord => ("dnsrecords", "extensions.gardener.cloud", &["v1alpha1"]),
            Self::DnsEndpoint => ("dnsendpoints", "externaldns.k8s.io", &["v1alpha1"]),
        };
        Names { kind: self.into(), plural, group, versions }
    }

    /// Whether a CRD must supply the kind.
    pub fn is_custom(self) -> bool {
        !matches!(self, Self::Ingress | Self::EndpointSlice) && !self.names().group.is_empty()
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(self, Self::Namespace | Self::Node)
    }

    /// Whether it is watched only once an object needs it, as it changes often in a busy cluster.
    pub fn is_on_demand(self) -> bool {
        matches!(self, Self::Node | Self::Pod)
    }

    pub fn is_route(self) -> bool {
        matches!(
            self,
            Self::HttpRoute | Self::GrpcRoute | Self::TlsRoute | Self::TcpRoute | Self::UdpRoute
        )
    }

    /// Whether an enabled source or controller needs objects of this kind.
    pub fn is_read(self, config: &Config) -> bool {
        let on = |source| config.sources.contains(&source);
        let routes = || Self::ALL.into_iter().any(|kind| kind.is_route() && kind.is_read(config));
        match self {
            Self::Ingress => on(SourceKind::Ingress),
            Self::Service => {
                on(SourceKind::Service)
                    || !config.load_balancer_addresses.is_empty()
                    || config.follows_controllers()
                    || config.followed_namespaces().next().is_some()
            }
            Self::Node => on(SourceKind::Service) || config.follows_nodes(),
            Self::EndpointSlice | Self::Pod => on(SourceKind::Service),
            // No namespaced Role can grant these.
            Self::Namespace => routes() && config.namespaces.is_empty(),
            Self::Gateway | Self::ListenerSet => routes(),
            Self::HttpRoute => on(SourceKind::HttpRoute),
            Self::GrpcRoute => on(SourceKind::GrpcRoute),
            Self::TlsRoute => on(SourceKind::TlsRoute),
            Self::TcpRoute => on(SourceKind::TcpRoute),
            Self::UdpRoute => on(SourceKind::UdpRoute),
            Self::DnsRecord => on(SourceKind::DnsRecord),
            Self::DnsEndpoint => on(SourceKind::DnsEndpoint),
        }
    }

    /// The `apiVersion` of objects in the newest version.
    pub fn api_version(self) -> String {
        let Names { group, versions, .. } = self.names();
        format!("{group}/{}", versions[0]).trim_start_matches('/').into()
    }
}

/// Names an object. Keys sort by kind and then namespace, so each watch covers one range.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub kind: Kind,
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl Key {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.into(), name: name.into() }
    }

    /// Another object in this one's namespace.
    pub fn sibling(&self, kind: Kind, name: &str) -> Self {
        Self { kind, namespace: self.namespace.clone(), name: name.into() }
    }

    /// The object of this source that makes an owner's claims, if it is one.
    pub fn of_owner(owner: &Owner, source: &str) -> Option<Self> {
        let OwnerKind::Object(kind) = owner.kind else { return None };
        (*owner.source == *source).then(|| Self::new(kind, &owner.namespace, &owner.name))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        let (namespace, name) = (Printable(&self.namespace), Printable(&self.name));
        write!(f, "{} {namespace}{slash}{name}", self.kind.names().kind)
    }
}

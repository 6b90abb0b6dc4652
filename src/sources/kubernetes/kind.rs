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

/// A kind, its plural, its group, its versions, and the sources that read it. Its watch, its rights
/// and its check in `doctor` follow from that, and a test holds the chart to it.
type Row = (Kind, &'static str, &'static str, &'static [&'static str], &'static [SourceKind]);

#[rustfmt::skip]
const ROWS: &[Row] = {
    use SourceKind::*;
    const ROUTES: &[SourceKind] = &[HttpRoute, GrpcRoute, TlsRoute, TcpRoute, UdpRoute];
    const ISTIO: &[&str] = &["v1", "v1beta1"];
    &[
        (Kind::Ingress, "ingresses", "networking.k8s.io", &["v1"], &[Ingress]),
        (Kind::Service, "services", "", &["v1"], &[Service, VirtualService, IstioGateway]),
        (Kind::EndpointSlice, "endpointslices", "discovery.k8s.io", &["v1"], &[Service]),
        (Kind::Namespace, "namespaces", "", &["v1"], ROUTES),
        (Kind::Node, "nodes", "", &["v1"], &[Service]),
        (Kind::Pod, "pods", "", &["v1"], &[Service]),
        (Kind::Gateway, "gateways", GATEWAY_GROUP, &["v1", "v1beta1"], ROUTES),
        (Kind::ListenerSet, "listenersets", GATEWAY_GROUP, &["v1"], ROUTES),
        (Kind::HttpRoute, "httproutes", GATEWAY_GROUP, &["v1", "v1beta1"], &[HttpRoute]),
        (Kind::GrpcRoute, "grpcroutes", GATEWAY_GROUP, &["v1", "v1alpha2"], &[GrpcRoute]),
        (Kind::TlsRoute, "tlsroutes", GATEWAY_GROUP, &["v1", "v1alpha3", "v1alpha2"], &[TlsRoute]),
        (Kind::TcpRoute, "tcproutes", GATEWAY_GROUP, &["v1", "v1alpha2"], &[TcpRoute]),
        (Kind::UdpRoute, "udproutes", GATEWAY_GROUP, &["v1", "v1alpha2"], &[UdpRoute]),
        (Kind::DnsRecord, "dnsrecords", "extensions.gardener.cloud", &["v1alpha1"], &[DnsRecord]),
        (Kind::DnsEndpoint, "dnsendpoints", "externaldns.k8s.io", &["v1alpha1"], &[DnsEndpoint]),
        (Kind::IngressRoute, "ingressroutes", "traefik.io", &["v1alpha1"], &[IngressRoute]),
        (Kind::IngressRouteTcp, "ingressroutetcps", "traefik.io", &["v1alpha1"], &[IngressRouteTcp]),
        (Kind::IngressRouteUdp, "ingressrouteudps", "traefik.io", &["v1alpha1"], &[IngressRouteUdp]),
        (Kind::HttpProxy, "httpproxies", "projectcontour.io", &["v1"], &[HttpProxy]),
        (Kind::VirtualService, "virtualservices", "networking.istio.io", ISTIO, &[VirtualService]),
        (Kind::IstioGateway, "gateways", "networking.istio.io", ISTIO, &[VirtualService, IstioGateway]),
    ]
};

impl Kind {
    pub fn all() -> impl Iterator<Item = Self> {
        ROWS.iter().map(|row| row.0)
    }

    fn row(self) -> &'static Row {
        ROWS.iter().find(|row| row.0 == self).expect("each kind has a row")
    }

    pub fn names(self) -> Names {
        let &(_, plural, group, versions, _) = self.row();
        let kind = self.title().rsplit(' ').next().unwrap_or_default();
        Names { kind, plural, group, versions }
    }

    /// For people. It has the project before a name that two kinds share, as in `Istio Gateway`.
    pub fn title(self) -> &'static str {
        self.into()
    }

    /// The same in the plural, as in `istio-gateways`.
    pub fn watch_name(self) -> String {
        let project = self.title().split_once(' ').map(|(it, _)| it.to_lowercase() + "-");
        project.unwrap_or_default() + self.names().plural
    }

    /// The sources that need objects of this kind.
    pub fn sources(self) -> &'static [SourceKind] {
        self.row().4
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
        let has_source = self.sources().iter().any(|source| config.sources.contains(source));
        match self {
            _ if self.fills_cluster_domain(config) => true,
            Self::Service => {
                has_source
                    || !config.load_balancer_addresses.is_empty()
                    || config.follows_controllers()
                    || config.followed_namespaces().next().is_some()
            }
            Self::Node => has_source || config.follows_nodes(),
            // No namespaced Role can grant these.
            Self::Namespace => has_source && config.namespaces.is_empty(),
            _ => has_source,
        }
    }

    pub fn fills_cluster_domain(self, config: &Config) -> bool {
        config.cluster_domain.is_some()
            && matches!(self, Self::Service | Self::EndpointSlice | Self::Namespace)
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

    /// The object that this one names as `NAME` or `NAMESPACE/NAME`.
    pub fn referent(&self, kind: Kind, written: &str) -> Self {
        let (namespace, name) = written.split_once('/').unwrap_or((&self.namespace, written));
        Self::new(kind, namespace, name)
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
        write!(f, "{} {namespace}{slash}{name}", self.kind.title())
    }
}

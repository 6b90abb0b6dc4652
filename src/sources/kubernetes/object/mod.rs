//! Objects cut down to the fields that zonelet needs.

mod annotations;
mod contour;
pub mod contract;
mod dnsendpoint;
mod dnsrecord;
mod endpoint_slice;
mod gateway;
mod ingress;
pub mod istio;
mod json;
mod node;
mod proxy;
mod raw;
mod route;
mod service;
mod traefik;

use kube::ResourceExt;

pub use self::annotations::{Annotation, Annotations};
pub use self::dnsendpoint::{DnsEndpoint, Endpoint};
pub use self::dnsrecord::{DnsRecord, RecordSpec};
pub use self::endpoint_slice::{EndpointSlice, PodEndpoint};
pub use self::gateway::{
    AllowedKind, AllowedNamespaces, AllowedRoutes, Gateway, Listener, ListenerSet,
};
pub use self::ingress::Ingress;
pub use self::istio::{IstioGateway, VirtualService};
pub use self::node::{Access, Node, Pod};
pub use self::proxy::Proxy;
pub use self::raw::{MANAGED_BY, MANAGER, RawObject};
pub use self::route::{Parent, Route};
pub use self::service::{EndpointsType, NamedPort, Port, Service};
use super::config::Config;
use super::kind::{Key, Kind};
use super::selector::Labels;

#[derive(Debug, Clone)]
pub struct Object {
    pub key: Key,
    pub uid: Box<str>,
    pub version: Box<str>,
    pub generation: i64,
    /// In Unix seconds.
    pub created: Option<i64>,
    pub deleting: bool,
    /// Whether `--selector` matches.
    pub selected: bool,
    /// The `file:line` of a manifest.
    pub location: Option<Box<str>>,
    pub annotations: Annotations,
    pub body: Body,
}

#[derive(Debug, Clone)]
pub enum Body {
    /// Or another kind that is no more than hosts and addresses.
    Ingress(Ingress),
    Service(Box<Service>),
    EndpointSlice(EndpointSlice),
    Namespace(Labels),
    Node(Node),
    Pod(Pod),
    Gateway(Gateway),
    ListenerSet(Box<ListenerSet>),
    Route(Box<Route>),
    DnsRecord(Box<DnsRecord>),
    DnsEndpoint(DnsEndpoint),
    IstioGateway(IstioGateway),
    VirtualService(Box<VirtualService>),
    /// Why the object does not parse.
    Unreadable(String),
}

impl Object {
    /// Reduces an object. One that does not parse becomes [`Body::Unreadable`].
    pub fn new(kind: Kind, raw: &RawObject, config: &Config) -> Self {
        let (key, metadata) = (raw.key(kind), &raw.metadata);
        let body = match kind {
            Kind::Ingress => Ingress::parse(raw).map(Body::Ingress),
            Kind::Service => Service::parse(raw, config).map(|it| Body::Service(it.into())),
            Kind::EndpointSlice => EndpointSlice::parse(raw).map(Body::EndpointSlice),
            Kind::Namespace => Ok(Body::Namespace(raw.labels().clone())),
            Kind::Gateway => Gateway::parse(&raw.json).map(Body::Gateway),
            Kind::Node => Node::parse(raw).map(Body::Node),
            Kind::Pod => Pod::parse(&raw.json).map(Body::Pod),
            Kind::ListenerSet => {
                ListenerSet::parse(&raw.json, &key).map(|it| Body::ListenerSet(it.into()))
            }
            Kind::HttpRoute
            | Kind::GrpcRoute
            | Kind::TlsRoute
            | Kind::TcpRoute
            | Kind::UdpRoute => {
                Route::parse(&raw.json, &key.namespace).map(|it| Body::Route(it.into()))
            }
            Kind::DnsRecord => DnsRecord::parse(raw, config).map(|it| Body::DnsRecord(it.into())),
            Kind::DnsEndpoint => DnsEndpoint::parse(&raw.json).map(Body::DnsEndpoint),
            Kind::IngressRoute | Kind::IngressRouteTcp | Kind::IngressRouteUdp => {
                traefik::ingress_route(&raw.json).map(Body::Ingress)
            }
            Kind::HttpProxy => contour::http_proxy(&raw.json).map(Body::Ingress),
            Kind::IstioGateway => IstioGateway::parse(&raw.json).map(Body::IstioGateway),
            Kind::VirtualService => {
                VirtualService::parse(&raw.json).map(|it| Body::VirtualService(it.into()))
            }
        };
        Self {
            key,
            uid: raw.uid().unwrap_or_default().into(),
            version: raw.resource_version().unwrap_or_default().into(),
            generation: metadata.generation.unwrap_or(0),
            created: raw.creation_timestamp().map(|time| time.0.as_second()),
            deleting: metadata.deletion_timestamp.is_some(),
            selected: config.selector.matches(raw.labels()),
            location: None,
            annotations: Annotations::pick(Some(kind), raw),
            body: body.unwrap_or_else(|why| Body::Unreadable(why.into())),
        }
    }

    /// The Ingress that its `ingress` annotation names.
    pub fn named_ingress(&self) -> Option<Key> {
        let named = self.annotations.list(Annotation::Ingress).next()?;
        Some(self.key.referent(Kind::Ingress, named))
    }

    /// Whether this update of a Node or Pod changes nothing that counts, as most do.
    pub fn is_same_as(&self, old: &Self) -> bool {
        match (&self.body, &old.body) {
            _ if self.location.is_some() => false,
            (Body::Node(new), Body::Node(old)) => new == old,
            (Body::Pod(new), Body::Pod(old)) => new == old,
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(kind: Kind, json: &str) -> Body {
        Object::new(kind, &RawObject::parse(json).unwrap(), &Config::default()).body
    }

    #[test]
    fn a_fault_counts_only_in_a_field_that_is_used() {
        let ingress = r#"{
            "metadata": {"name": "a", "generateName": 1, "labels": {"a": null}},
            "spec": {
                "defaultBackend": {"service": {"port": {"number": "80"}}},
                "rules": [null, {"host": "a.test", "http": []}]
            },
            "status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1", "ports": 80}]}}
        }"#;
        let Body::Ingress(read_well) = read(Kind::Ingress, ingress) else { panic!() };
        assert_eq!((&*read_well.hosts[0], &*read_well.targets[0]), ("a.test", "192.0.2.1"));
        let Body::Unreadable(why) = read(Kind::Ingress, &ingress.replace("\"a.test\"", "[]"))
        else {
            panic!()
        };
        assert!(why.starts_with("spec.rules[0].host: invalid type"), "{why}");

        let service = r#"{"metadata": {}, "spec": {"selector": {"v": 1}, "clusterIP": "None"}}"#;
        let Body::Service(service) = read(Kind::Service, service) else { panic!() };
        assert_eq!(&*service.cluster_ips[0], "None");
    }
}

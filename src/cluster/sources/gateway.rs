//! Gateway API: a route's hosts, as far as listeners admit them, lead to its Gateways.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;

use super::Reading;
use super::annotations::{Annotation, HostSource};
use super::hosts::{Targets, parse_host};
use crate::cluster::catalog::Catalog;
use crate::cluster::kind::{GATEWAY_GROUP, Key, Kind};
use crate::cluster::object::{Body, Halves, Metadata, Object, parse};
use crate::name::Name;

#[derive(Debug, Clone)]
pub(in crate::cluster) struct Gateway {
    listeners: Box<[Listener]>,
    addresses: Box<[String]>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Listener {
    name: String,
    hostname: Option<String>,
    port: u16,
    protocol: String,
    allowed_routes: AllowedRoutes,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct AllowedRoutes {
    namespaces: AllowedNamespaces,
    kinds: Vec<AllowedKind>,
}

#[derive(Debug, Clone, Default, Deserialize)]
struct AllowedNamespaces {
    from: Option<String>,
    selector: Option<LabelSelector>,
}

#[derive(Debug, Clone, Deserialize)]
struct AllowedKind {
    group: Option<String>,
    kind: String,
}

impl Gateway {
    pub fn parse(json: &str) -> Result<Self, String> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            listeners: Box<[Listener]>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            addresses: Vec<Address>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Address {
            r#type: String,
            value: String,
        }

        let Halves::<Spec, Status> { spec, status } = parse(json)?;
        let usable = status.addresses.into_iter().filter(|it| it.r#type != "NamedAddress");
        Ok(Self { listeners: spec.listeners, addresses: usable.map(|it| it.value).collect() })
    }
}

impl Listener {
    fn admits(&self, route: &Key, parent: &Parent, catalog: &Catalog) -> bool {
        let protocols: &[_] =
            if route.kind == Kind::TlsRoute { &["TLS"] } else { &["HTTP", "HTTPS"] };
        let AllowedRoutes { namespaces, kinds } = &self.allowed_routes;
        let is_kind = |allowed: &AllowedKind| {
            allowed.kind == route.kind.names().kind
                && allowed.group.as_ref().is_none_or(|group| group == GATEWAY_GROUP)
        };
        parent.section.as_ref().is_none_or(|section| *section == self.name)
            && parent.port.is_none_or(|port| port == self.port)
            && protocols.contains(&self.protocol.as_str())
            && (kinds.is_empty() || kinds.iter().any(is_kind))
            && match namespaces.from.as_deref() {
                None | Some("Same") => route.namespace == parent.gateway.namespace,
                Some("All") => true,
                Some("Selector") => namespaces.selects(&route.namespace, catalog),
                Some(_) => false,
            }
    }
}

impl AllowedNamespaces {
    fn selects(&self, namespace: &str, catalog: &Catalog) -> bool {
        let Some(Ok(selector)) = self.selector.clone().map(Selector::try_from) else {
            return false;
        };
        match catalog.get(&Key::new(Kind::Namespace, "", namespace)).map(|it| &it.body) {
            Some(Body::Namespace(labels)) => {
                let mut labels = labels.clone();
                // The API server adds this label; a manifest lacks it.
                labels.insert("kubernetes.io/metadata.name".into(), namespace.into());
                selector.matches(&labels)
            }
            // Without sight of the Namespace, trust the controller that accepted the route.
            _ => true,
        }
    }
}

/// An HTTPRoute, GRPCRoute or TLSRoute.
#[derive(Debug, Clone)]
pub(in crate::cluster) struct Route {
    hosts: Box<[Box<str>]>,
    parents: Box<[Parent]>,
    accepted: Box<[Parent]>,
    has_status: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
struct Parent {
    gateway: Key,
    section: Option<String>,
    port: Option<u16>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ParentRef {
    group: Option<String>,
    kind: Option<String>,
    namespace: Option<String>,
    name: String,
    section_name: Option<String>,
    port: Option<u16>,
}

impl ParentRef {
    /// `None` for other parents than Gateways, such as a mesh's Services.
    fn resolve(self, own_namespace: &str) -> Option<Parent> {
        let is_gateway = self.group.is_none_or(|group| group == GATEWAY_GROUP)
            && self.kind.is_none_or(|kind| kind == "Gateway");
        let namespace = self.namespace.as_deref().unwrap_or(own_namespace);
        let gateway = Key::new(Kind::Gateway, namespace, &self.name);
        is_gateway.then_some(Parent { gateway, section: self.section_name, port: self.port })
    }
}

impl Route {
    pub fn parse(json: &str, metadata: &Metadata) -> Result<Self, String> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            hostnames: Box<[Box<str>]>,
            parent_refs: Vec<ParentRef>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            parents: Vec<ParentStatus>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct ParentStatus {
            parent_ref: ParentRef,
            conditions: Vec<Condition>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Condition {
            r#type: String,
            status: String,
        }

        let Halves::<Spec, Status> { spec, status } = parse(json)?;
        let resolve = |parent: ParentRef| parent.resolve(&metadata.namespace);
        let accepts = |it: &Condition| it.r#type == "Accepted" && it.status == "True";
        let has_status = !status.parents.is_empty();
        let accepted = status.parents.into_iter().filter(|it| it.conditions.iter().any(accepts));
        Ok(Self {
            hosts: spec.hostnames,
            parents: spec.parent_refs.into_iter().filter_map(resolve).collect(),
            accepted: accepted.map(|it| it.parent_ref).filter_map(resolve).collect(),
            has_status,
        })
    }

    pub fn gateways(&self) -> impl Iterator<Item = &Key> {
        self.parents.iter().map(|parent| &parent.gateway)
    }

    pub(super) fn read(&self, object: &Object, catalog: &Catalog, reading: &mut Reading<'_>) {
        let annotations = &object.annotations;
        let source = annotations.host_source(Annotation::GatewayHostnameSource, reading);
        let mut hosts = BTreeSet::new();
        if source != Some(HostSource::Annotation) {
            hosts.extend(reading.hosts(&self.hosts));
        }
        if source != Some(HostSource::Spec) {
            hosts.extend(reading.hosts(annotations.list(Annotation::Hostname)));
        }
        let takes_listeners = self.hosts.is_empty() && source != Some(HostSource::Annotation);
        let wanted: Vec<_> =
            hosts.iter().map(Some).chain(takes_listeners.then_some(None)).collect();

        let mut served = BTreeMap::<Name, Targets>::new();
        let mut unmatched: BTreeSet<&Name> = hosts.iter().collect();
        let mut obstacle = "it names no Gateway among its parentRefs".to_owned();
        for parent in &self.parents {
            let (found, gateway) = match self.gateway_of(parent, object, catalog) {
                Ok(found) => found,
                Err(why) => {
                    obstacle = format!("{} {why}", parent.gateway);
                    continue;
                }
            };
            obstacle = format!("no listener of {} admits it", parent.gateway);
            let targets = reading.targets(&found.annotations, &gateway.addresses);
            for listener in
                gateway.listeners.iter().filter(|l| l.admits(&object.key, parent, catalog))
            {
                let own = listener.hostname.as_deref().filter(|text| !text.is_empty());
                let Ok(own) = own.map(parse_host).transpose() else { continue };
                for &host in &wanted {
                    let Some(name) = intersect(host, own.as_ref()) else { continue };
                    served.entry(name.clone()).or_insert_with(|| targets.clone()).merge(&targets);
                    host.inspect(|host| _ = unmatched.remove(host));
                }
            }
        }

        let ttl = annotations.ttl(reading);
        served.iter().for_each(|(host, targets)| reading.lead(host, targets, ttl));
        let why = format!("has this host, but {obstacle}");
        unmatched.into_iter().for_each(|host| reading.note(host, &why));
        annotations.respect_controller(reading);
    }

    /// A parent that counts; the error completes "Gateway team/edge ...".
    fn gateway_of<'a>(
        &self,
        parent: &Parent,
        object: &Object,
        catalog: &'a Catalog,
    ) -> Result<(&'a Object, &'a Gateway), &'static str> {
        let Some(found @ Object { body: Body::Gateway(gateway), .. }) =
            catalog.get(&parent.gateway)
        else {
            return Err("is missing, or in a namespace that is not read");
        };
        // No controller has seen a manifest, so none can have accepted it.
        let is_unjudged = object.location.is_some() && !self.has_status;
        // Some controllers leave the section or the port out of the status.
        let covers = |accepted: &Parent| {
            accepted.gateway == parent.gateway
                && (accepted.section.is_none() || accepted.section == parent.section)
                && (accepted.port.is_none() || accepted.port == parent.port)
        };
        if !is_unjudged && !self.accepted.iter().any(covers) {
            Err("has not accepted the route")
        } else if found.annotations.is_for_another() {
            Err("has a controller annotation that is not dns-controller")
        } else {
            Ok((found, gateway))
        }
    }
}

/// The more specific of two hosts, if one covers the other. `None` covers all.
fn intersect<'a>(a: Option<&'a Name>, b: Option<&'a Name>) -> Option<&'a Name> {
    let covers = |wide: &Name, narrow: &Name| {
        let is_below = |parent: Name| *narrow != parent && narrow.is_within(&parent);
        wide == narrow || wide.is_wildcard() && wide.parent().is_some_and(is_below)
    };
    match (a, b) {
        (Some(a), Some(b)) => covers(a, b).then_some(b).or(covers(b, a).then_some(a)),
        _ => a.or(b),
    }
}

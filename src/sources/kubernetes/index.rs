//! The objects that are known, and which of them refer to which.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::config::{Config, SourceKind};
use super::kind::{Key, Kind};
use super::object::{Body, EndpointSlice, Node, Object, Port};

/// Something that an object refers to, by which it can be found.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    /// A route's parent or Namespace, a ListenerSet's or VirtualService's Gateway, an
    /// EndpointSlice's Service, or a mirror's Ingress.
    Object(Key),
    /// All Nodes, or all Pods of a namespace, which a Service takes its addresses from.
    All(Kind, Arc<str>),
    /// A port of a LoadBalancer Service.
    Port(Port),
    /// Being the Service of an ingress controller or a Gateway.
    Proxy,
    /// Being a member.
    In(Pool),
    /// Depending on all members.
    Uses(Pool),
}

/// Objects that others depend on without naming them, or without any bearing on them.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pool {
    DefaultGateways,
    /// Those with a selector and an address outside the cluster.
    ExposedServices,
    /// One Ingress, whose addresses an Istio Gateway takes.
    Ingress(Key),
}

pub struct Index {
    objects: BTreeMap<Key, Box<Object>>,
    /// `None` sorts first, and only serves to start a range.
    links: BTreeSet<(Link, Option<Key>)>,
    /// Shared ports matter only where zonelet gives Services their address.
    links_ports: bool,
    serves_services: bool,
}

impl Index {
    pub fn new(config: &Config) -> Self {
        let links_ports = !config.load_balancer_addresses.is_empty();
        let serves_services = config.sources.contains(&SourceKind::Service);
        Self { objects: BTreeMap::new(), links: BTreeSet::new(), links_ports, serves_services }
    }

    pub fn get(&self, key: &Key) -> Option<&Object> {
        self.objects.get(key).map(Box::as_ref)
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.values().map(Box::as_ref)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        let from = self.objects.range(Key::new(Kind::Node, "", "")..);
        from.take_while(|(key, _)| key.kind == Kind::Node)
            .filter_map(|(key, _)| self.node(&key.name))
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        match &self.get(&Key::new(Kind::Node, "", name))?.body {
            Body::Node(node) => Some(node),
            _ => None,
        }
    }

    /// Manifests may have Services without their Namespace.
    pub fn has_namespace(&self, name: &str) -> bool {
        let next = self.objects.range(Key::new(Kind::Service, name, "")..).next();
        next.is_some_and(|(key, _)| key.kind == Kind::Service && *key.namespace == *name)
            || self.objects.contains_key(&Key::new(Kind::Namespace, "", name))
    }

    pub fn slices_of(&self, service: &Key) -> impl Iterator<Item = &EndpointSlice> + use<'_> {
        self.linked_to(Link::Object(service.clone())).filter_map(|object| match &object.body {
            Body::EndpointSlice(slice) => Some(slice),
            _ => None,
        })
    }

    /// Whether an object needs the Nodes, or the Pods of this namespace or of any.
    pub fn needs(&self, kind: Kind, namespace: Option<&str>) -> bool {
        let first = Link::All(kind, namespace.unwrap_or_default().into());
        self.links.range((first, None)..).next().is_some_and(|(link, _)| {
            matches!(link, Link::All(of, within) if *of == kind && namespace.is_none_or(|it| it == &**within))
        })
    }

    /// The objects that refer to `link`.
    pub fn linked_to(&self, link: Link) -> impl Iterator<Item = &Object> {
        let from = self.links.range((link.clone(), None)..);
        from.take_while(move |(to, _)| *to == link).filter_map(|(_, key)| self.get(key.as_ref()?))
    }

    /// The objects, present or not, that others refer to.
    pub fn linked_objects(&self) -> impl Iterator<Item = &Key> {
        self.links.iter().filter_map(|(link, _)| match link {
            Link::Object(key) => Some(key),
            _ => None,
        })
    }

    /// Adds or replaces an object, and notes the objects, present or not, that this bears on.
    pub fn insert(&mut self, object: Object, touched: &mut BTreeSet<Key>) {
        if self.get(&object.key).is_some_and(|old| object.is_same_as(old)) {
            return;
        }
        self.remove(&object.key, touched);
        for link in self.links_of(&object) {
            self.touch_linked(&object, &link, touched);
            self.links.insert((link, Some(object.key.clone())));
        }
        self.objects.insert(object.key.clone(), object.into());
    }

    /// The reverse of [`Self::insert`].
    pub fn remove(&mut self, key: &Key, touched: &mut BTreeSet<Key>) {
        self.touch(key, touched);
        let Some(old) = self.objects.remove(key) else { return };
        for link in self.links_of(&old) {
            self.touch_linked(&old, &link, touched);
            self.links.remove(&(link, Some(key.clone())));
        }
    }

    /// Notes an object, and those that depend on it.
    fn touch(&self, key: &Key, touched: &mut BTreeSet<Key>) {
        touched.insert(key.clone());
        let link = match key.kind {
            Kind::Gateway | Kind::IstioGateway | Kind::ListenerSet | Kind::Namespace => {
                Link::Object(key.clone())
            }
            Kind::Ingress => Link::Uses(Pool::Ingress(key.clone())),
            Kind::Node | Kind::Pod => Link::All(key.kind, key.namespace.clone()),
            _ => return,
        };
        self.linked_to(link).for_each(|dependent| self.touch(&dependent.key, touched));
    }

    fn touch_linked(&self, object: &Object, link: &Link, touched: &mut BTreeSet<Key>) {
        match link {
            // These depend on what they refer to, and not the other way round.
            Link::Object(_)
                if matches!(
                    object.body,
                    Body::Route(_) | Body::ListenerSet(_) | Body::VirtualService(_)
                ) => {}
            Link::All(..) | Link::Proxy | Link::Uses(_) => {}
            Link::In(pool) => {
                self.linked_to(Link::Uses(pool.clone()))
                    .for_each(|it| self.touch(&it.key, touched));
            }
            Link::Object(parent) => _ = touched.insert(parent.clone()),
            Link::Port(_) => {
                touched.extend(self.linked_to(link.clone()).map(|peer| peer.key.clone()));
            }
        }
    }

    fn links_of(&self, object: &Object) -> Vec<Link> {
        let sibling = |kind, name: &str| Link::Object(object.key.sibling(kind, name));
        match &object.body {
            Body::Route(route) => {
                let namespace = Key::new(Kind::Namespace, "", &object.key.namespace);
                let parents = route.parents.iter().map(|parent| parent.key.clone());
                let defaults = route.uses_defaults.then_some(Link::Uses(Pool::DefaultGateways));
                parents.chain([namespace]).map(Link::Object).chain(defaults).collect()
            }
            Body::Gateway(gateway) if gateway.is_default => vec![Link::In(Pool::DefaultGateways)],
            Body::VirtualService(it) => it.gateways(&object.key).map(Link::Object).collect(),
            Body::IstioGateway(_) => {
                vec![Link::Uses(
                    object.named_ingress().map_or(Pool::ExposedServices, Pool::Ingress),
                )]
            }
            Body::ListenerSet(set) => vec![Link::Object(set.gateway.clone())],
            Body::EndpointSlice(slice) => vec![sibling(Kind::Service, &slice.service)],
            Body::DnsRecord(record) => {
                record.ingress(&object.key.name).iter().map(|i| sibling(Kind::Ingress, i)).collect()
            }
            Body::Service(service) => {
                let ports = service.balanced_ports().filter(|_| self.links_ports);
                let kinds = service.depends_on(&object.annotations).iter();
                let all = kinds.filter(|_| self.serves_services && object.selected).map(|&kind| {
                    Link::All(
                        kind,
                        if kind.is_namespaced() { object.key.namespace.clone() } else { "".into() },
                    )
                });
                let proxy = service.proxy.as_ref().map(|_| Link::Proxy);
                let exposed =
                    (!service.exposed_pods.is_empty()).then_some(Link::In(Pool::ExposedServices));
                ports.cloned().map(Link::Port).chain(all).chain(proxy).chain(exposed).collect()
            }
            _ => Vec::new(),
        }
    }
}

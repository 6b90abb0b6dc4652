//! All objects of a cluster or of the manifests, with their claims kept current in the store.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::config::Config;
use super::kind::{Key, Kind};
use super::object::{Body, Object};
use super::sources::{self, Port};
use super::verdicts::Verdicts;
use crate::store::{Owner, Store};

/// Something that an object refers to, by which it can be found.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Link {
    /// A route's Gateway or Namespace, an EndpointSlice's Service, or a mirror's Ingress.
    Object(Key),
    /// A port of a LoadBalancer Service.
    Port(Port),
}

/// The objects of one kind in one namespace or all: what one watch delivers.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Feed {
    pub kind: Kind,
    pub namespace: Option<String>,
}

impl Feed {
    /// The feeds that a config needs.
    pub fn all(config: &Config) -> Vec<Self> {
        let kinds = Kind::ALL.into_iter().filter(|kind| kind.is_read(config));
        let feed = |kind, scope: Option<&str>| Self { kind, namespace: scope.map(Into::into) };
        kinds.flat_map(|kind| config.scopes().into_iter().map(move |s| feed(kind, s))).collect()
    }

    fn holds(&self, key: &Key) -> bool {
        key.kind == self.kind && self.namespace.as_ref().is_none_or(|own| **own == *key.namespace)
    }
}

pub(super) struct Catalog {
    pub config: Arc<Config>,
    pub store: Store,
    pub verdicts: Verdicts,
    /// Set for manifests beside a cluster, whose owners must differ from their twins there.
    marks_owners: bool,
    objects: BTreeMap<Key, Box<Object>>,
    /// `None` sorts first, and only serves to start a range.
    links: BTreeSet<(Link, Option<Key>)>,
    /// The feeds that have been listed and have not failed since.
    current: BTreeSet<Feed>,
}

impl Catalog {
    pub fn for_cluster(config: Arc<Config>, store: Store) -> Self {
        let (objects, links, current) = Default::default();
        let verdicts = Verdicts::new(store.clone());
        Self { config, store, verdicts, marks_owners: false, objects, links, current }
    }

    pub fn for_manifests(config: Arc<Config>, store: Store) -> Self {
        Self { marks_owners: config.watches_cluster(), ..Self::for_cluster(config, store) }
    }

    pub fn get(&self, key: &Key) -> Option<&Object> {
        self.objects.get(key).map(Box::as_ref)
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.values().map(Box::as_ref)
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
            Link::Port(_) => None,
        })
    }

    pub fn owner(&self, key: &Key) -> Owner {
        let names = key.kind.names();
        let kind = if self.marks_owners { names.manifest } else { names.kind };
        Owner { namespace: key.namespace.to_string(), name: key.name.to_string(), kind }
    }

    /// Whether the absence of an object of this kind and namespace can be trusted.
    pub fn is_current(&self, kind: Kind, namespace: &str) -> bool {
        let scopes = [None, Some(namespace.into())];
        scopes.into_iter().any(|namespace| self.current.contains(&Feed { kind, namespace }))
    }

    pub fn set_current(&mut self, feed: &Feed, is_current: bool) {
        match is_current {
            true => self.current.insert(feed.clone()),
            false => self.current.remove(feed),
        };
    }

    /// Replaces all objects of a feed; see [`Self::update`].
    pub fn replace(&mut self, feed: &Feed, objects: Vec<Object>) -> BTreeSet<Key> {
        let mut gone: BTreeSet<&Key> = self.objects.keys().filter(|key| feed.holds(key)).collect();
        objects.iter().for_each(|object| _ = gone.remove(&object.key));
        self.update(gone.into_iter().cloned().collect(), objects)
    }

    /// Removes and adds objects, in one batch of the store. Returns the objects, present or not,
    /// that this bears on.
    pub fn update(&mut self, gone: Vec<Key>, objects: Vec<Object>) -> BTreeSet<Key> {
        let mut touched = BTreeSet::new();
        for key in gone {
            self.remove(&key, &mut touched);
        }
        for object in objects {
            self.remove(&object.key, &mut touched);
            for link in self.links_of(&object) {
                self.touch_linked(&object, &link, &mut touched);
                self.links.insert((link, Some(object.key.clone())));
            }
            self.objects.insert(object.key.clone(), object.into());
        }
        self.store.change(|writer| {
            for key in &touched {
                match self.get(key) {
                    Some(object) => writer.set(self.owner(key), sources::read(object, self).claims),
                    None => writer.remove(&self.owner(key)),
                }
            }
        });
        touched
    }

    fn remove(&mut self, key: &Key, touched: &mut BTreeSet<Key>) {
        touched.insert(key.clone());
        if matches!(key.kind, Kind::Gateway | Kind::Namespace) {
            let routes = self.linked_to(Link::Object(key.clone()));
            touched.extend(routes.map(|route| route.key.clone()));
        }
        let Some(old) = self.objects.remove(key) else { return };
        for link in self.links_of(&old) {
            self.touch_linked(&old, &link, touched);
            self.links.remove(&(link, Some(key.clone())));
        }
    }

    fn touch_linked(&self, object: &Object, link: &Link, touched: &mut BTreeSet<Key>) {
        match link {
            // A route depends on what it refers to, and not the other way round.
            Link::Object(_) if matches!(object.body, Body::Route(_)) => {}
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
                route.gateways().cloned().chain([namespace]).map(Link::Object).collect()
            }
            Body::EndpointSlice(slice) => vec![sibling(Kind::Service, &slice.service)],
            Body::DnsRecord(record) => {
                record.ingress(&object.key.name).iter().map(|i| sibling(Kind::Ingress, i)).collect()
            }
            Body::Service(service) if !self.config.load_balancer_addresses.is_empty() => {
                service.balanced_ports().cloned().map(Link::Port).collect()
            }
            _ => Vec::new(),
        }
    }
}

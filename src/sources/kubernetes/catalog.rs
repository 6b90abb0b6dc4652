//! All objects of a cluster or of the manifests, with their claims kept current in the store.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::config::Config;
use super::index::Index;
use super::kind::{Key, Kind};
use super::object::Object;
use super::stand_ins::{Probes, StandIns};
use super::verdicts::Verdicts;
use super::warning::Warning;
use super::{claims, cluster_domain};
use crate::authority::store::{Claims, Decision, Owner, OwnerKind, Snapshot};
use crate::feed::Feed;
use crate::invalid::Invalid;
use crate::setting::Setting;

/// The objects of one kind in one namespace or all: what one watch delivers.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Watched {
    pub kind: Kind,
    pub namespace: Option<String>,
}

impl Watched {
    /// The watches that a config may need.
    pub fn all(config: &Config) -> Vec<Self> {
        let kinds = Kind::all().filter(|kind| kind.is_read(config));
        let watched = |kind, scope: Option<&str>| Self { kind, namespace: scope.map(Into::into) };
        let scopes = |kind: Kind| if kind.is_namespaced() { config.scopes() } else { vec![None] };
        kinds.flat_map(|kind| scopes(kind).into_iter().map(move |s| watched(kind, s))).collect()
    }

    fn holds(&self, key: &Key) -> bool {
        key.kind == self.kind && self.namespace.as_ref().is_none_or(|own| **own == *key.namespace)
    }
}

pub struct Catalog {
    pub config: Arc<Config>,
    pub feed: Feed,
    pub index: Index,
    pub stand_ins: StandIns,
    verdicts: Verdicts,
    owner_kind: fn(Kind) -> OwnerKind,
    /// What has been listed and has not failed since.
    current: BTreeSet<Watched>,
}

impl Catalog {
    pub fn new(config: Arc<Config>, feed: &Feed, owner_kind: fn(Kind) -> OwnerKind) -> Self {
        let (index, current) = (Index::new(&config), BTreeSet::new());
        let verdicts = Verdicts::new(feed.clone());
        let stand_ins = StandIns::new(&config, &index, Probes::new());
        Self { config, feed: feed.clone(), index, stand_ins, verdicts, owner_kind, current }
    }

    /// Starts to serve the cluster's domain, if the config has one.
    pub fn open_cluster_domain(&self) -> Result<(), Invalid> {
        let Some(domain) = &self.config.cluster_domain else { return Ok(()) };
        let setting = Setting::ClusterDomain;
        if !self.config.namespaces.is_empty() {
            let other = Setting::Namespace;
            return Err(invalid!(
                "{setting} would deny the Services of other namespaces; leave out {other}"
            ));
        }
        let is_open = self.feed.change(|batch| batch.set_cluster_domain(&domain.0));
        is_open.then_some(()).ok_or_else(|| invalid!("two sources have {setting}; give it to one"))
    }

    fn owner(&self, key: &Key) -> Owner {
        let (namespace, name) = (key.namespace.to_string(), key.name.to_string());
        Owner {
            namespace,
            name,
            kind: (self.owner_kind)(key.kind),
            source: self.feed.source.clone(),
        }
    }

    /// Whether the absence of an object of this kind and namespace can be trusted.
    pub fn is_current(&self, kind: Kind, namespace: &str) -> bool {
        let scopes = [None, Some(namespace.into())];
        scopes.into_iter().any(|namespace| self.current.contains(&Watched { kind, namespace }))
    }

    pub fn set_current(&mut self, watched: &Watched, is_current: bool) {
        match is_current {
            true => self.current.insert(watched.clone()),
            false => self.current.remove(watched),
        };
    }

    /// Replaces all objects of a watch; see [`Self::update`].
    pub fn replace(&mut self, watched: &Watched, objects: Vec<Object>) -> BTreeSet<Key> {
        let known = self.index.objects().map(|object| &object.key);
        let mut gone: BTreeSet<&Key> = known.filter(|key| watched.holds(key)).collect();
        objects.iter().for_each(|object| _ = gone.remove(&object.key));
        self.update(gone.into_iter().cloned().collect(), objects)
    }

    /// Removes and adds objects, in one batch of the store. Returns the objects, present or not,
    /// that this bears on.
    pub fn update(&mut self, gone: Vec<Key>, objects: Vec<Object>) -> BTreeSet<Key> {
        let mut touched = BTreeSet::new();
        gone.iter().for_each(|key| self.index.remove(key, &mut touched));
        objects.into_iter().for_each(|object| self.index.insert(object, &mut touched));
        if touched.is_empty() {
            return touched;
        }
        if touched.iter().any(|key| matches!(key.kind, Kind::Node | Kind::Service)) {
            self.renew_stand_ins(self.stand_ins.probes.clone(), &mut touched);
        }
        self.publish(touched)
    }

    /// Works all claims out anew, for zones that have changed. Returns the objects.
    pub fn renew(&self) -> BTreeSet<Key> {
        self.publish(self.index.objects().map(|object| object.key.clone()).collect())
    }

    /// Returns the objects that this bears on.
    pub fn set_probes(&mut self, probes: &Probes) -> BTreeSet<Key> {
        let mut touched = BTreeSet::new();
        self.renew_stand_ins(probes.clone(), &mut touched);
        if touched.is_empty() { touched } else { self.publish(touched) }
    }

    fn renew_stand_ins(&mut self, probes: Probes, touched: &mut BTreeSet<Key>) {
        let stand_ins = StandIns::new(&self.config, &self.index, probes);
        if stand_ins != self.stand_ins {
            self.stand_ins = stand_ins;
            touched.extend(self.index.objects().map(|object| object.key.clone()));
        }
    }

    fn publish(&self, touched: BTreeSet<Key>) -> BTreeSet<Key> {
        let snapshot = self.feed.served();
        let read = |object| self.read(object, &snapshot);
        self.feed.change(|batch| {
            for key in &touched {
                match self.index.get(key).map(read) {
                    Some((claims, _)) => batch.set_claims(self.owner(key), claims),
                    None => batch.withdraw(self.owner(key)),
                }
                if let Some(domain) = &self.config.cluster_domain {
                    cluster_domain::publish(key, &self.index, &domain.0, batch);
                }
            }
        });
        touched
    }

    fn read(&self, object: &Object, snapshot: &Snapshot) -> (Claims, Vec<Warning>) {
        claims::read(object, &self.index, &self.stand_ins, &self.config, snapshot)
    }

    /// The fate of an object's claims; and as warnings, its invalid values and what is not served.
    pub fn assess(&self, object: &Object) -> (Vec<Decision>, Vec<Warning>) {
        let (claims, invalid) = self.read(object, &self.feed.served());
        let decisions = self.verdicts.on(&self.owner(&object.key), &claims);
        let warnings = Warning::list(invalid, &decisions);
        (decisions, warnings)
    }
}

//! Keeps one watched kind of the catalog current.

use std::sync::Arc;

use kube::runtime::watcher::{self, Event};

use super::catalog::Watched;
use super::config::Config;
use super::kind::{Kind, Names};
use super::object::{EndpointSlice, Object, RawObject};
use super::view::View;
use crate::cluster::api::{FORBIDDEN, Failure, NOT_FOUND};
use crate::cluster::reflector::{Cache, Reflector};
use crate::feed::health::Reporter;

struct Watcher {
    view: Arc<View>,
    watched: Watched,
    /// Such as `ingresses`, with the cluster and the namespace before it where there are several.
    name: String,
    health: Reporter,
    /// A list under way, which is served only once it is whole.
    listed: Vec<Object>,
}

/// Starts the watches that are needed by now, and returns how many. Each counts as loading from
/// then on, so a list of Services does not make the server ready before their Nodes are in.
pub async fn start_needed(view: &Arc<View>, health: &Reporter) -> usize {
    let (catalog, mut unwatched) = (view.catalog.lock().await, view.unwatched.lock().await);
    let needed = unwatched.extract_if(.., |Watched { kind, namespace }| {
        !kind.is_on_demand()
            || *kind == Kind::Node && view.config.follows_nodes()
            || catalog.index.needs(*kind, namespace.as_deref())
    });
    let watchers =
        Vec::from_iter(needed.map(|watched| Watcher::new(view.clone(), watched, health)));
    watchers.into_iter().map(Watcher::spawn).count()
}

impl Watcher {
    fn new(view: Arc<View>, watched: Watched, health: &Reporter) -> Self {
        let plural = watched.kind.watch_name();
        let parts = [view.cluster.as_deref(), watched.namespace.as_deref(), Some(&plural)];
        let name = Vec::from_iter(parts.into_iter().flatten()).join("/");
        let health = health.register(&name).watching(watched.kind, watched.namespace.as_deref());
        Self { view, watched, health, name, listed: Vec::new() }
    }

    fn spawn(self) {
        let (kind, namespace) = (self.watched.kind, self.watched.namespace.as_deref());
        let versions = super::resources::versions(&self.view.client, kind, namespace).collect();
        let labels = (kind == Kind::EndpointSlice).then(|| EndpointSlice::SERVICE_LABEL.into());
        let selectors = watcher::Config { label_selector: labels, ..Default::default() };
        let (name, health) = (self.name.clone(), self.health.clone());
        let view = self.view.clone();
        view.spawn(Reflector::new(name, self, health).run(versions, selectors));
    }
}

impl Cache for Watcher {
    type Object = RawObject;

    async fn apply(&mut self, event: Event<RawObject>) -> Result<(), Failure> {
        let Self { view, watched, listed, .. } = self;
        let reduce = |raw: RawObject| Object::new(watched.kind, &raw, &view.config);
        match event {
            Event::Init => listed.clear(),
            Event::InitApply(raw) => listed.push(reduce(raw)),
            Event::InitDone => view.replace(watched, Some(std::mem::take(listed))).await,
            Event::Apply(raw) => view.update(Vec::new(), vec![reduce(raw)]).await,
            Event::Delete(raw) => view.update(vec![raw.key(watched.kind)], Vec::new()).await,
        }
        if self.watched.kind == Kind::Service && self.listed.is_empty() {
            start_needed(&self.view, &self.health).await;
        }
        Ok(())
    }

    fn is_absent(&self) -> bool {
        self.view.absent.has(self.watched.kind)
    }

    async fn await_arrival(&mut self) {
        self.view.absent.await_arrival(self.watched.kind).await;
    }

    fn is_optional(&self) -> bool {
        self.view.cluster.is_some()
    }

    /// Kinds are read by default only as far as there are rights for them.
    fn is_needed(&self) -> bool {
        let is_chosen = self.view.config.sources != Config::default().sources;
        is_chosen && !self.watched.kind.is_on_demand()
            || self.watched.kind.fills_cluster_domain(&self.view.config)
    }

    async fn interrupt(&mut self, is_gone: bool) {
        match is_gone {
            true => self.view.replace(&self.watched, None).await,
            false => self.view.catalog.lock().await.set_current(&self.watched, false),
        }
    }

    fn explain(&self, failure: &Failure) -> String {
        let Names { plural, group, .. } = self.watched.kind.names();
        match failure.code {
            FORBIDDEN => format!(
                "it is forbidden (403); grant list and watch on {plural}, as zonelet doctor shows"
            ),
            NOT_FOUND => format!("the CRD {plural}.{group} is not installed"),
            _ => format!("cannot read it from the API server: {failure}"),
        }
    }
}

//! Keeps a replica up with what the others write. It watches metadata only, and reads an object
//! when its version is new.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use kube::api::{DynamicObject, PartialObjectMeta};
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};

use super::read::is_current;
use super::{ObjectKind, Objects};
use crate::cluster::api::{FORBIDDEN, Failure};
use crate::cluster::reflector::{Cache, Reflector};
use crate::feed::health::Reporter;
use crate::text::problem::Printable;

const NO_SECRET: &str = "signing and the API's key routes are off, for lack of rights on \
                         the Secret zonelet-tsig-keys; records and key files do not need them";

/// Follows one kind of object for as long as the server runs.
pub async fn follow(objects: Arc<Objects>, kind: ObjectKind, health: Reporter) {
    let (client, namespace) = (objects.connection.client.clone(), &objects.connection.namespace);
    let api = Api::namespaced_with(client, namespace, &kind.resource());
    let (labels, fields) = kind.selectors();
    let selectors = watcher::Config::default().labels(&labels).fields(&fields);
    let reflector = Reflector::new(kind.source_name().into(), Follower { objects, kind }, health);
    reflector.run(vec![api], selectors).await;
}

struct Follower {
    objects: Arc<Objects>,
    kind: ObjectKind,
}

impl Cache for Follower {
    type Object = PartialObjectMeta<DynamicObject>;

    async fn apply(&mut self, event: Event<Self::Object>) -> Result<(), Failure> {
        let Self { objects, kind } = self;
        let known = &mut *objects.known.lock().await;
        match event {
            // The watcher's list may be older than this replica's last write.
            Event::InitDone => objects.fetch_all(known, *kind).await,
            Event::Apply(object) | Event::Delete(object) if !is_current(known, *kind, &object) => {
                objects.fetch(known, *kind, &object.name_any()).await
            }
            _ => Ok(()),
        }
    }

    async fn fault(&self) -> Option<String> {
        let known = &mut *self.objects.known.lock().await;
        // Chunks are not watched, and a restored one may come after its head.
        let due = known.iter().filter(|((kind, _), seen)| *kind == self.kind && seen.is_due());
        for name in Vec::from_iter(due.map(|((_, name), _)| name.clone())) {
            _ = self.objects.fetch(known, self.kind, &name).await;
        }
        let mut own = known.iter().filter(|((kind, _), _)| *kind == self.kind);
        own.find_map(|(_, seen)| seen.damage.clone())
    }

    async fn turn_off(&mut self) {
        if self.kind == ObjectKind::Secret {
            self.objects.are_keys_forbidden.store(true, Relaxed);
            self.objects.report_unread(&*self.objects.known.lock().await);
        }
    }

    fn is_optional(&self) -> bool {
        self.objects.connection.is_one_of_several
    }

    fn is_needed(&self) -> bool {
        self.kind == ObjectKind::ConfigMap
    }

    fn explain(&self, failure: &Failure) -> String {
        match (self.kind, failure.code) {
            (ObjectKind::Secret, FORBIDDEN) => NO_SECRET.into(),
            _ => Printable(&self.objects.failed(failure.clone()).to_string()).to_string(),
        }
    }
}

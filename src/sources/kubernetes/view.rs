//! The cluster as this replica sees it: what the watchers fill and the controllers read.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tracing::{Instrument, Span};

use super::catalog::{Catalog, Watched};
use super::config::Config;
use super::crds::Absent;
use super::kind::Key;
use super::object::Object;
use super::queue::Queue;
use crate::authority::store::Subscription;
use crate::feed::{ChangedZones, Feed};
use crate::tasks::Tasks;

/// Zones that come faster than this share a pass over all objects.
const ZONE_PAUSE: Duration = Duration::from_secs(1);

pub struct View {
    pub client: kube::Client,
    pub config: Arc<Config>,
    /// The store changes under this lock, so whoever holds it sees objects and verdicts agree.
    pub catalog: Arc<Mutex<Catalog>>,
    /// The objects that the controllers have yet to look at.
    pub queue: Arc<Queue>,
    pub changed: watch::Sender<()>,
    /// Its name, if it is one of several.
    pub cluster: Option<Arc<str>>,
    /// The watches that have not been started.
    pub unwatched: Mutex<Vec<Watched>>,
    pub absent: Absent,
    tasks: Tasks,
    _subscription: Subscription,
}

impl View {
    /// The catalog has subscribed before, so no pass that a change starts gets older verdicts.
    pub fn new(
        client: kube::Client,
        config: Arc<Config>,
        catalog: Arc<Mutex<Catalog>>,
        cluster: Option<Arc<str>>,
        feed: &Feed,
    ) -> Self {
        let queue = Arc::new(Queue::default());
        let (affected, source) = (queue.clone(), feed.source.clone());
        let _subscription = feed.subscribe(move |change| {
            affected.add(change.owners.iter().filter_map(|owner| Key::of_owner(owner, &source)));
        });
        let (tasks, changed) = (feed.tasks().clone(), watch::Sender::new(()));
        let unwatched = Mutex::new(Watched::all(&config));
        let absent = Absent::default();
        Self {
            client,
            config,
            catalog,
            queue,
            changed,
            cluster,
            unwatched,
            absent,
            tasks,
            _subscription,
        }
    }

    /// Runs a task of this source, whose lines in the log name the cluster.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(task.instrument(Span::current()));
    }

    pub async fn update(&self, gone: Vec<Key>, objects: Vec<Object>) {
        self.queue.add(self.catalog.lock().await.update(gone, objects));
        self.changed.send_replace(());
    }

    /// Swaps in a new list, or with `None` drops the objects of a kind that is gone.
    pub async fn replace(&self, watched: &Watched, objects: Option<Vec<Object>>) {
        let mut catalog = self.catalog.clone().lock_owned().await;
        catalog.set_current(watched, objects.is_some());
        // A long list takes a while, and this thread also answers over TCP.
        let (watched, queue) = (watched.clone(), self.queue.clone());
        let replace = move || {
            queue.add(catalog.replace(&watched, objects.unwrap_or_default()));
            catalog
        };
        // Controllers may have been waiting for this list, whatever it holds.
        self.review(&*self.tasks.blocking(replace).await);
        self.changed.send_replace(());
    }

    /// What an object claims can depend on which zones there are.
    pub async fn follow_zones(self: Arc<Self>, changes: ChangedZones) {
        loop {
            changes.next().await;
            let catalog = self.catalog.clone().lock_owned().await;
            self.queue.add(self.tasks.blocking(move || catalog.renew()).await);
            tokio::time::sleep(ZONE_PAUSE).await;
        }
    }

    /// Has the controllers look at every object.
    pub fn review(&self, catalog: &Catalog) {
        self.queue.add(catalog.index.objects().map(|object| object.key.clone()));
        self.queue.add(catalog.index.linked_objects().cloned());
    }
}

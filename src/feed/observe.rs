//! What a source can learn from its feed: what is served, what became of claims, and how the server
//! is doing.
#![cfg_attr(
    not(all(feature = "cli", feature = "kubernetes")),
    allow(dead_code, reason = "each feature's sources use a part")
)]

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};

use prometheus_client::registry::Registry;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::Feed;
use crate::authority::store::{Change, Decision, Snapshot, Subscription};
use crate::dns::name::Name;
use crate::tasks::Tasks;

impl Feed {
    /// What all sources serve now.
    pub(crate) fn served(&self) -> Arc<Snapshot> {
        self.context.store.snapshot()
    }

    /// What became of each claim on exactly this name.
    pub(crate) fn decisions_on(&self, name: &Name) -> Vec<Decision> {
        self.context.store.decisions_on(name)
    }

    /// Calls `subscriber` after each batch of any source. It must be quick.
    pub(crate) fn subscribe(
        &self,
        subscriber: impl Fn(&Change) + Send + Sync + 'static,
    ) -> Subscription {
        self.context.store.subscribe(subscriber)
    }

    /// From now on, the zones that come, go or get other settings.
    pub(crate) fn zone_changes(&self) -> ChangedZones {
        ChangedZones::new(self, |change| &change.redefined)
    }

    /// The zones that are served now, and from then on those in which anything changes.
    pub(crate) fn record_changes(&self) -> ChangedZones {
        let changes = ChangedZones::new(self, |change| &change.zones);
        changes.add(self.served().zones().map(|zone| zone.apex()));
        changes
    }

    /// Waits until every source has loaded once.
    pub(crate) async fn server_ready(&self) {
        self.context.health.ready().await;
    }

    /// Waits until queries are answered from this feed's store, and no longer from an earlier one.
    pub(crate) async fn server_serving(&self) {
        self.context.serving.cancelled().await;
    }

    pub(crate) fn is_server_ready(&self) -> bool {
        self.context.health.is_ready()
    }

    /// Cancelled when the server turns unready for good.
    pub(crate) fn stopping(&self) -> &CancellationToken {
        &self.context.stopping
    }

    /// Changes when all files are to be read again.
    pub(crate) fn reload_requests(&self) -> watch::Receiver<()> {
        self.context.reload.subscribe()
    }

    pub(crate) fn tasks(&self) -> &Tasks {
        &self.context.tasks
    }

    pub(crate) fn metrics(&self) -> MutexGuard<'_, Registry> {
        self.context.metrics()
    }

    /// Metrics that several sources of one type share, as a name may be registered only once.
    #[cfg(feature = "kubernetes")]
    pub(crate) fn shared_metrics<T: Clone + Send + Sync + 'static>(
        &self,
        register: fn(&mut Registry) -> T,
    ) -> T {
        let mut by_type = self.context.shared_metrics.lock().expect("not poisoned");
        by_type.get_or_insert_with(|| register(&mut self.metrics())).clone()
    }
}

/// The zones that one task has yet to look at.
pub struct ChangedZones {
    pending: Arc<Pending>,
    _subscription: Subscription,
}

#[derive(Default)]
struct Pending {
    apexes: Mutex<BTreeSet<Name>>,
    has_any: Notify,
}

impl Pending {
    fn add<'a>(&self, apexes: impl IntoIterator<Item = &'a Name>) {
        for apex in apexes {
            self.apexes.lock().expect("not poisoned").insert(apex.clone());
            self.has_any.notify_one();
        }
    }
}

impl ChangedZones {
    fn new(feed: &Feed, wanted: fn(&Change) -> &BTreeSet<Name>) -> Self {
        let pending = Arc::new(Pending::default());
        let subscriber = pending.clone();
        Self {
            pending,
            _subscription: feed.subscribe(move |change| subscriber.add(wanted(change))),
        }
    }

    pub fn add<'a>(&self, apexes: impl IntoIterator<Item = &'a Name>) {
        self.pending.add(apexes);
    }

    /// Waits for some, and takes them. If the wait is given up, none is lost.
    pub async fn next(&self) -> BTreeSet<Name> {
        self.pending.has_any.notified().await;
        std::mem::take(&mut self.pending.apexes.lock().expect("not poisoned"))
    }
}

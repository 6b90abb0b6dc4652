//! Sends the controllers' writes: only while leading, counted and logged.
//!
//! No rate is set here. Each worker waits for its reply, and for any `Retry-After` in it, so the
//! API server sets the pace.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use kube::api::{Api, PostParams};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::events::Event;
use crate::cluster::api::{self, CONFLICT, FORBIDDEN, Failure, NOT_FOUND};
use crate::sources::kubernetes::edit::{Edit, Step};
use crate::sources::kubernetes::kind::{Key, Kind};
use crate::sources::kubernetes::view::View;

/// How long a pass waits for the watch to bring its writes back.
const ECHO_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Writer {
    view: Arc<View>,
    progress: Mutex<Progress>,
    metrics: Metrics,
}

type Labels = Vec<(&'static str, String)>;

#[derive(Clone, Default)]
pub struct Metrics {
    writes: Family<Labels, Counter>,
    leader: Family<Labels, Gauge>,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let this = Self::default();
        let Self { writes, leader } = this.clone();
        registry.register("cluster_writes", "Writes to the cluster, besides the Lease", writes);
        registry.register("cluster_leader", "Whether this replica holds the Lease", leader);
        this
    }
}

/// A cluster's name, with any character that would end a label's value taken out.
fn labels(cluster: Option<&str>, others: &[(&'static str, &str)]) -> Labels {
    let cluster = cluster.map(|name| ("cluster", name.replace(['"', '\\', '\n'], "_")));
    cluster.into_iter().chain(others.iter().map(|&(key, value)| (key, value.into()))).collect()
}

struct Progress {
    leads_until: Option<Instant>,
    /// The sorts of write, and their HTTP status, whose failure is in the log.
    failing: BTreeSet<(&'static str, u16)>,
}

impl Writer {
    pub fn new(view: Arc<View>, metrics: Metrics) -> Self {
        let progress = Progress { leads_until: None, failing: [].into() };
        Self { view, progress: Mutex::new(progress), metrics }
    }

    /// It goes by the clock, so that a process that was paused does not write on waking.
    pub fn is_leading(&self) -> bool {
        self.progress().leads_until.is_some_and(|until| Instant::now() < until)
    }

    pub fn lead_until(&self, until: Option<Instant>) {
        self.progress().leads_until = until;
        let cluster = labels(self.view.cluster.as_deref(), &[]);
        self.metrics.leader.get_or_create(&cluster).set(until.is_some().into());
    }

    /// Takes an edit's steps, and notes each version of the object that they replace.
    pub async fn edit(&self, edit: &Edit, stale: &mut Vec<Option<String>>) -> Result<(), Failure> {
        let mut version = edit.version.clone();
        for step in &edit.steps {
            let what = match (step, edit.key.kind) {
                (Step::Status(_), Kind::Service) => "load_balancer",
                (Step::Status(_), _) => "status",
                (Step::Metadata(_), _) => "metadata",
                (Step::Apply(..) | Step::Delete, _) => "mirror",
            };
            let write = step.take(&self.view.client, &edit.key, version.as_deref());
            let next = self.send(what, &edit.key, write).await?;
            stale.push(std::mem::replace(&mut version, next));
        }
        Ok(())
    }

    /// Makes an Event unless it exists.
    pub async fn announce(&self, event: &Event) -> Result<(), Failure> {
        let events = Api::namespaced(self.view.client.clone(), &event.about.namespace);
        self.check_lease()?;
        if api::within(api::TIMEOUT, events.get(&event.name)).await.is_ok() {
            return Ok(());
        }
        let (params, object) = (PostParams::default(), event.to_object());
        let create = api::within(api::TIMEOUT, events.create(&params, &object));
        match self.send("event", &event.about, create).await {
            // An Event that is refused is not worth retries: its text is in the log.
            Err(failure) if !matches!(failure.code, FORBIDDEN | CONFLICT) => Err(failure),
            _ => Ok(()),
        }
    }

    /// Waits until the catalog has moved past these versions, so that the next pass does not
    /// plan the same writes again.
    pub async fn await_echo(&self, stale: &[(&Key, Vec<Option<String>>)]) {
        let mut changed = self.view.changed.subscribe();
        let echo = async {
            for (key, versions) in stale {
                loop {
                    let catalog = self.view.catalog.lock().await;
                    let seen = catalog.index.get(key).map(|object| object.version.to_string());
                    drop(catalog);
                    if !versions.contains(&seen) || changed.changed().await.is_err() {
                        break;
                    }
                }
            }
        };
        _ = tokio::time::timeout(ECHO_TIMEOUT, echo).await;
    }

    fn check_lease(&self) -> Result<(), Failure> {
        let lost = || Failure { code: 0, message: "the Lease is lost".into() };
        self.is_leading().then_some(()).ok_or_else(lost)
    }

    async fn send<T>(
        &self,
        what: &'static str,
        key: &Key,
        write: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        self.check_lease()?;
        let result = write.await;
        let outcome = match &result {
            Ok(_) => {
                self.progress().failing.retain(|(sort, _)| *sort != what);
                "ok"
            }
            // The object has changed or gone meanwhile, and the watch brings that.
            Err(failure) if matches!(failure.code, CONFLICT | NOT_FOUND) => "conflict",
            Err(failure) => {
                if self.progress().failing.insert((what, failure.code)) {
                    let is_forbidden = failure.code == FORBIDDEN;
                    let hint =
                        if is_forbidden { "; zonelet doctor shows missing rights" } else { "" };
                    tracing::warn!("{key}: a write ({what}) failed: {failure}{hint}");
                }
                "error"
            }
        };
        let labels = labels(self.view.cluster.as_deref(), &[("what", what), ("result", outcome)]);
        self.metrics.writes.get_or_create(&labels).inc();
        result
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().expect("not poisoned")
    }
}

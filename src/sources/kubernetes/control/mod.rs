//! Tells objects what became of them. Every replica logs; the one that holds the Lease writes.
//!
//! A pass over one object plans its writes from the catalog and the store, and then sends them.
//! A plan is empty unless something differs, so nothing is written at rest or after a restart.

pub mod coredns;
mod events;
mod lease;
mod load_balancer;
mod memory;
mod mirror;
mod plan;
mod provider;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use self::lease::Candidate;
#[cfg(feature = "cli")]
pub use self::lease::{LEASE_DURATION, lease_name};
use self::memory::{Memories, Memory};
#[cfg(feature = "cli")]
pub use self::mirror::removal as mirror_removal;
use self::plan::Plan;
#[cfg(feature = "cli")]
pub use self::provider::without_finalizer;
use self::writer::{Metrics, Writer};
use super::config::Config;
use super::kind::{Key, Kind};
use super::view::View;
use crate::cluster::api::{self, Failure};
use crate::cluster::connection::Connection;
use crate::cluster::locality::only_reading;
use crate::feed::Feed;

/// How many objects are written to at once.
const WORKERS: usize = 8;
/// The longest pause before a failed write is tried again. Mirrors can number thousands, and
/// nothing waits for them.
const MAX_PAUSE: Duration = Duration::from_secs(8);
const MAX_MIRROR_PAUSE: Duration = Duration::from_secs(60);

/// The pauses between looks at whether Events have expired: after a round, and after an object.
const EVENT_ROUND_PAUSE: Duration = Duration::from_secs(30);
const EVENT_PAUSE: Duration = Duration::from_millis(100);

/// The pause before a cluster that did not answer is asked again whether it is local.
const JUDGE_PAUSE: Duration = Duration::from_secs(1);

/// What the controllers keep from one run of their source to the next.
pub struct Controllers {
    metrics: Metrics,
    /// `None` if nothing may be written.
    candidate: Option<Candidate>,
    connection: Connection,
}

impl Controllers {
    pub fn new(connection: &Connection, config: &Config, feed: &Feed) -> Self {
        let candidate = connection.may_write.then(|| Candidate::new(connection, config));
        Self {
            metrics: feed.shared_metrics(Metrics::register),
            candidate,
            connection: connection.clone(),
        }
    }

    /// Works from when the server is ready, and writes until it drains.
    pub async fn run(&mut self, view: Arc<View>, feed: &Feed) {
        let writer = Arc::new(Writer::new(view.clone(), self.metrics.clone()));
        writer.lead_until(None);
        feed.server_ready().await;
        let memories = Arc::new(Memories::default());
        for _ in 0..WORKERS {
            view.spawn(work(view.clone(), writer.clone(), memories.clone()));
        }
        view.spawn(renew_events(view.clone(), memories));
        if let Some((name, server)) = view.config.coredns.as_ref().zip(view.config.service_address)
        {
            let (client, feed) = (view.client.clone(), feed.clone());
            view.spawn(coredns::keep(client, name.as_str().into(), server, feed, writer.clone()));
        }
        while self.candidate.is_some() {
            match self.connection.locality().await {
                Ok(Ok(())) => break,
                Ok(Err(why)) => {
                    tracing::info!("{}", only_reading(&why));
                    self.candidate = None;
                }
                Err(_) => tokio::time::sleep(JUDGE_PAUSE).await,
            }
        }
        if let Some(candidate) = &mut self.candidate {
            feed.stopping().run_until_cancelled(candidate.run(&view, &writer)).await;
            writer.lead_until(None);
            candidate.release().await;
        }
        std::future::pending().await
    }

    pub async fn release_lease(&mut self) {
        if let Some(candidate) = &mut self.candidate {
            candidate.release().await;
        }
    }
}

/// The API server deletes an Event after a while, whether or not its cause lasts.
async fn renew_events(view: Arc<View>, memories: Arc<Memories>) {
    loop {
        tokio::time::sleep(EVENT_ROUND_PAUSE).await;
        for key in memories.with_events() {
            memories.forget_events(&key);
            view.queue.add([key]);
            tokio::time::sleep(EVENT_PAUSE).await;
        }
    }
}

async fn work(view: Arc<View>, writer: Arc<Writer>, memories: Arc<Memories>) {
    loop {
        let key = view.queue.next().await;
        let mut memory = memories.take(&key);
        if let Some(pause) = pass(&key, &mut memory, &view, &writer).await {
            memory.requeue_after(&key, pause, &view);
        }
        memories.keep(&key, memory);
        view.queue.done(key);
    }
}

/// Returns the pause after which the object needs another pass, if it does.
async fn pass(key: &Key, memory: &mut Memory, view: &View, writer: &Writer) -> Option<Duration> {
    let plan =
        Plan::make(key, &*view.catalog.lock().await, writer.is_leading(), memory.owes_status);
    for warning in plan.warnings.iter().filter(|warning| !memory.logged.contains(warning)) {
        tracing::warn!("{key}: {}", warning.message);
    }
    memory.logged.clone_from(&plan.warnings);
    memory.announced.retain(|name| plan.events.iter().any(|event| event.name == *name));
    memory.owes_status = plan.is_requested;
    if let Some(pause) = memory.repair_backoff(plan.inputs).filter(|_| !plan.edits.is_empty()) {
        return Some(pause);
    }

    if carry_out(key, plan, memory, writer).await.is_err() {
        memory.failures = memory.failures.saturating_add(1);
        let most = if key.kind == Kind::Ingress { MAX_MIRROR_PAUSE } else { MAX_PAUSE };
        return Some(api::backoff(memory.failures, most));
    }
    (memory.owes_status, memory.failures, memory.returns_at) = (false, 0, None);
    if view.catalog.lock().await.index.get(key).is_none() {
        memory.repairs = None;
    }
    None
}

/// Sends all that it can, so that one failing write does not block the others.
async fn carry_out(
    key: &Key,
    plan: Plan,
    memory: &mut Memory,
    writer: &Writer,
) -> Result<(), Failure> {
    let mut result = Ok(());
    let mut replaced = Vec::new();
    for edit in &plan.edits {
        let mut versions = Vec::new();
        result = result.and(writer.edit(edit, &mut versions).await);
        replaced.push((&edit.key, versions));
    }
    for event in &plan.events {
        if !memory.announced.contains(&event.name) {
            let sent = writer.announce(event).await;
            result = result.and(sent.map(|()| memory.announced.push(event.name.clone())));
        }
    }
    if !plan.is_requested && replaced.iter().any(|(_, versions)| !versions.is_empty()) {
        memory.count_repair(key, plan.inputs);
    }
    writer.await_echo(&replaced).await;
    result
}

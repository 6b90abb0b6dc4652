//! Tells objects what became of them. Every replica logs; the one that holds the Lease writes.
//!
//! A pass over one object plans its writes from the catalog and the store, and then sends them.
//! A plan is empty unless something differs, so nothing is written at rest or after a restart.

mod events;
mod lease;
mod load_balancer;
mod mirror;
mod plan;
mod provider;
mod queue;
mod writer;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub(super) use self::lease::{LEASE_DURATION, lease_name};
pub(super) use self::mirror::removal as mirror_removal;
use self::plan::Plan;
pub(super) use self::provider::without_finalizer;
pub(super) use self::queue::Queue;
use self::writer::Writer;
use super::api::{self, Failure};
use super::connection::Connection;
use super::kind::{Key, Kind};
use super::trouble::Trouble;
use super::view::View;
use crate::context::Context;

/// How many objects are written to at once.
const WORKERS: usize = 8;
/// The longest pause before a failed write is tried again. Mirrors can number thousands, and
/// nothing waits for them.
const MAX_PAUSE: Duration = Duration::from_secs(8);
const MAX_MIRROR_PAUSE: Duration = Duration::from_secs(60);
/// After this many repairs in a row, with nothing new in between, another writer is undoing them.
const MAX_REPAIRS: u32 = 10;
/// The pause between repairs from then on.
const REPAIR_PAUSE: Duration = Duration::from_secs(5);

pub(super) fn start(view: Arc<View>, connection: &Connection, context: &Context) {
    let writer = Arc::new(Writer::new(view.clone(), context));
    if connection.may_write {
        context.tasks.spawn(lease::contend(view.clone(), writer.clone(), connection, context));
    }
    for _ in 0..WORKERS {
        let (view, writer, health) = (view.clone(), writer.clone(), context.health.clone());
        tokio::spawn(async move {
            health.ready().await;
            loop {
                let (key, mut memory) = view.queue.next().await;
                if let Some(pause) = pass(&key, &mut memory, &view, &writer).await {
                    memory.come_back(&key, pause, &view.queue);
                }
                view.queue.done(key, memory);
            }
        });
    }
}

/// What is kept about an object from one pass to the next.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Memory {
    /// The present troubles that are in the log.
    logged: Vec<Trouble>,
    /// The names of the Events that exist for the present troubles.
    announced: Vec<String>,
    /// Whether a `reconcile` annotation has been taken off and not yet answered.
    owes_status: bool,
    failures: u32,
    returns_at: Option<Instant>,
    repairs: Option<Repairs>,
}

/// A run of writes that were all planned from the same inputs.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Repairs {
    inputs: u64,
    count: u32,
    last: Instant,
}

impl Memory {
    /// Sets a timer for another pass, unless one is running.
    fn come_back(&mut self, key: &Key, pause: Duration, queue: &Arc<Queue>) {
        let now = Instant::now();
        if self.returns_at.is_none_or(|at| at <= now) {
            self.returns_at = Some(now + pause);
            let (key, queue) = (key.clone(), queue.clone());
            tokio::spawn(async move {
                tokio::time::sleep(pause).await;
                queue.add([key]);
            });
        }
    }

    /// How long to hold back, if two writers are undoing each other's work.
    fn truce(&self, inputs: u64) -> Option<Duration> {
        let run = self.repairs.filter(|run| run.inputs == inputs && run.count >= MAX_REPAIRS)?;
        REPAIR_PAUSE.checked_sub(run.last.elapsed())
    }

    fn count_repair(&mut self, key: &Key, inputs: u64) {
        let goes_on = |run: &Repairs| run.inputs == inputs && run.last.elapsed() < 2 * REPAIR_PAUSE;
        let count = self.repairs.filter(goes_on).map_or(1, |run| run.count.saturating_add(1));
        if count == MAX_REPAIRS {
            tracing::warn!(
                "{key}: something keeps undoing zonelet's writes; if it is a second zonelet, give \
                 that one --write off, or other DNSRecord types or classes"
            );
        }
        self.repairs = Some(Repairs { inputs, count, last: Instant::now() });
    }
}

/// Returns the pause after which the object needs another pass, if it does.
async fn pass(key: &Key, memory: &mut Memory, view: &View, writer: &Writer) -> Option<Duration> {
    let plan =
        Plan::make(key, &*view.catalog.lock().await, writer.is_leading(), memory.owes_status);
    for trouble in plan.troubles.iter().filter(|trouble| !memory.logged.contains(trouble)) {
        tracing::warn!("{key}: {}", trouble.message);
    }
    memory.logged.clone_from(&plan.troubles);
    memory.announced.retain(|name| plan.events.iter().any(|event| event.name == *name));
    memory.owes_status = plan.is_requested;
    if let Some(pause) = memory.truce(plan.inputs).filter(|_| !plan.edits.is_empty()) {
        return Some(pause);
    }

    if carry_out(key, plan, memory, writer).await.is_err() {
        memory.failures = memory.failures.saturating_add(1);
        let most = if key.kind == Kind::Ingress { MAX_MIRROR_PAUSE } else { MAX_PAUSE };
        return Some(api::backoff(memory.failures, most));
    }
    (memory.owes_status, memory.failures, memory.returns_at) = (false, 0, None);
    if view.catalog.lock().await.get(key).is_none() {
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
    let mut left_behind = Vec::new();
    for edit in &plan.edits {
        let mut versions = Vec::new();
        result = result.and(writer.edit(edit, &mut versions).await);
        left_behind.push((&edit.key, versions));
    }
    for event in &plan.events {
        if !memory.announced.contains(&event.name) {
            let sent = writer.announce(event).await;
            result = result.and(sent.map(|()| memory.announced.push(event.name.clone())));
        }
    }
    if !plan.is_requested && left_behind.iter().any(|(_, versions)| !versions.is_empty()) {
        memory.count_repair(key, plan.inputs);
    }
    writer.await_echo(&left_behind).await;
    result
}

//! Keeps a replica up with what the others write.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::ResourceExt;
use kube::api::{WatchEvent, WatchParams};
use tokio::time::{Instant, sleep, timeout};

use super::{DEADLINE, Known, Objects, Shelf, is_current, status};
use crate::cluster::{await_start, backoff};
use crate::diagnostic::Printable;
use crate::health::Source;

/// A watch is renewed this often, which bounds how long a dead connection goes unnoticed.
const WATCH_SECONDS: u32 = 60;
const MAX_RETRY: Duration = Duration::from_secs(4);

struct Follower {
    objects: Arc<Objects>,
    shelf: Shelf,
    source: Source,
    has_loaded: bool,
}

/// Follows one kind of object for as long as the server runs.
pub async fn follow(objects: Arc<Objects>, shelf: Shelf, source: Source) {
    let mut follower = Follower { objects, shelf, source, has_loaded: false };
    let (mut failures, mut was_forbidden) = (0_u32, false);
    loop {
        let started = Instant::now();
        let failure = match follower.list_and_watch().await {
            Ok(()) => None,
            Err(Stop::Request(why)) => {
                Some((status(&why), follower.objects.failed(why).to_string()))
            }
            Err(Stop::Silence) => Some((0, "the cluster's API server does not answer".into())),
        };
        if let Some((code, cause)) = failure {
            let is_forbidden = code == 403 && !follower.has_loaded;
            if !std::mem::replace(&mut was_forbidden, is_forbidden) && is_forbidden {
                await_start(&follower.objects.connection.client).await;
                continue;
            }
            let source = &follower.source;
            if if is_forbidden { source.off(&cause) } else { source.failing(&cause) } {
                tracing::warn!("{}", Printable(&cause));
            }
        }
        failures = if started.elapsed() > MAX_RETRY { 1 } else { failures.saturating_add(1) };
        sleep(backoff(failures, MAX_RETRY)).await;
    }
}

enum Stop {
    Request(kube::Error),
    Silence,
}

async fn within<T>(
    limit: Duration,
    work: impl Future<Output = kube::Result<T>>,
) -> Result<T, Stop> {
    timeout(limit, work).await.map_err(|_| Stop::Silence)?.map_err(Stop::Request)
}

impl Follower {
    /// Returns when the API server ends the watch.
    async fn list_and_watch(&mut self) -> Result<(), Stop> {
        let (objects, shelf) = (self.objects.clone(), self.shelf);
        let patience = Duration::from_secs(WATCH_SECONDS.into()) + DEADLINE;
        let mut known = objects.known.lock().await;
        let version = within(DEADLINE, objects.fetch_all(&mut known, shelf)).await?;
        drop(known);
        let (labels, fields) = shelf.selectors();
        let params = WatchParams::default().labels(&labels).fields(&fields).timeout(WATCH_SECONDS);
        let events = within(DEADLINE, objects.api(shelf).watch_metadata(&params, &version)).await?;
        let mut events = std::pin::pin!(events);
        self.report(&*objects.known.lock().await);
        while let Some(event) = within(patience, async { events.next().await.transpose() }).await? {
            let object = match event {
                WatchEvent::Added(object)
                | WatchEvent::Modified(object)
                | WatchEvent::Deleted(object) => object,
                WatchEvent::Bookmark(_) => continue,
                WatchEvent::Error(status) if status.code == 410 => break,
                WatchEvent::Error(status) => return Err(Stop::Request(kube::Error::Api(status))),
            };
            let known = &mut *objects.known.lock().await;
            if !is_current(known, shelf, &object) {
                within(DEADLINE, objects.fetch(known, shelf, &object.name_any())).await?;
            }
            self.report(known);
        }
        Ok(())
    }

    fn report(&mut self, known: &Known) {
        // One damaged object must not keep every other name from being served.
        if !std::mem::replace(&mut self.has_loaded, true) {
            self.source.synced();
        }
        let mut own = known.iter().filter(|((shelf, _), _)| *shelf == self.shelf);
        match own.find_map(|(_, seen)| seen.damage.as_ref()) {
            Some(damage) if self.source.failing(damage) => tracing::error!("{}", Printable(damage)),
            Some(_) => {}
            None => _ = self.source.synced(),
        }
    }
}

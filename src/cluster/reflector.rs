//! Keeps a cache in step with the API server through kube's watcher, and reports its health.

use std::fmt::Debug;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures::StreamExt;
use kube::Api;
use kube::runtime::watcher::{self, Event, watcher};
use serde::de::DeserializeOwned;

use super::api::{self, FORBIDDEN, Failure, GONE, NOT_FOUND};
use crate::feed::health::{Reporter, SourceState};
use crate::text::problem::Printable;

/// The longest pause between tries. With a list after it, zonelet catches up within 10 s.
const MAX_PAUSE: Duration = Duration::from_secs(4);
/// The API server ends each watch after this long, and the watcher replaces one that it has not
/// ended 5 s later.
const WATCH_TIMEOUT: Duration = Duration::from_secs(10);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// A page is held twice while it is read, so larger ones raise the peak of memory.
const PAGE_SIZE: u32 = 250;

/// What a [`Reflector`] fills.
pub trait Cache {
    type Object: kube::Resource + Clone + DeserializeOwned + Debug + Send + 'static;

    async fn apply(&mut self, event: Event<Self::Object>) -> Result<(), Failure>;

    /// The watch has failed. If `is_gone`, so have the kind and its objects.
    async fn interrupt(&mut self, _is_gone: bool) {}

    /// The kind is forbidden, or not there.
    async fn turn_off(&mut self) {}

    /// What is wrong with the objects themselves.
    async fn fault(&self) -> Option<String> {
        None
    }

    /// Whether the cluster is known to lack the kind.
    fn is_absent(&self) -> bool {
        false
    }

    /// Waits until that is no longer so.
    async fn await_arrival(&mut self) {}

    /// Whether the server may turn ready while this cannot be read.
    fn is_optional(&self) -> bool {
        false
    }

    /// Whether zones are incomplete while this may not be listed.
    fn is_needed(&self) -> bool {
        false
    }

    /// The cause of a failure and the fix, for people.
    fn explain(&self, failure: &Failure) -> String;
}

pub struct Reflector<C> {
    name: String,
    cache: C,
    health: Reporter,
    state: SourceState,
    /// Whether the cache holds what a list gave.
    has_listed: bool,
    /// Whether a list went through and the watch after it did not, so that a list proves nothing.
    is_watch_refused: bool,
}

impl<C: Cache> Reflector<C> {
    pub fn new(name: String, cache: C, health: Reporter) -> Self {
        let state = SourceState::Loading;
        Self { name, cache, health, state, has_listed: false, is_watch_refused: false }
    }

    /// Follows the first of `versions` that the cluster serves, and lists again after any failure.
    pub async fn run(mut self, versions: Vec<Api<C::Object>>, selectors: watcher::Config) {
        let config = selectors.timeout(WATCH_TIMEOUT.as_secs() as u32).page_size(PAGE_SIZE);
        let (mut failures, mut last_code) = (0_u32, None);
        loop {
            let began = Instant::now();
            let mut failure = Failure { code: NOT_FOUND, message: String::new() };
            for version in &versions {
                if failure.code == NOT_FOUND {
                    failure = self.list_and_watch(version, &config).await;
                }
            }
            // A right is checked first, but only the kind's absence matters.
            if failure.code == FORBIDDEN && self.cache.is_absent() {
                failure.code = NOT_FOUND;
            }
            failures = if began.elapsed() > MAX_PAUSE { 1 } else { failures.saturating_add(1) };
            let is_repeated = last_code.replace(failure.code) == Some(failure.code);
            // Rights lost later leave the data in place; a CRD that goes takes its objects.
            let is_off = failure.code == NOT_FOUND || failure.code == FORBIDDEN && !self.has_listed;
            if is_off && !is_repeated {
                api::await_start(&versions[0].clone().into_client()).await;
                continue;
            } else if is_off {
                self.turn_off(&failure).await;
                // A CRD is served a moment after it has come.
                failures = if self.cache.is_absent() { 1 } else { u32::MAX };
                self.cache.await_arrival().await;
            } else if failure.code != GONE {
                self.fail(&failure).await;
            }
            tokio::time::sleep(api::backoff(failures, MAX_PAUSE)).await;
        }
    }

    async fn list_and_watch(&mut self, api: &Api<C::Object>, config: &watcher::Config) -> Failure {
        let mut events = pin!(watcher(api.clone(), config.clone()));
        let mut is_listing = true;
        loop {
            let patience = if is_listing { api::TIMEOUT } else { WATCH_TIMEOUT };
            let step = match tokio::time::timeout(patience, events.next()).await {
                Ok(Some(Ok(event))) => {
                    is_listing = matches!(event, Event::Init | Event::InitApply(_));
                    self.is_watch_refused &= is_listing || matches!(event, Event::InitDone);
                    self.cache.apply(event).await
                }
                Ok(Some(Err(error))) => Err(self.failure_of(error)),
                _ if is_listing => Err(Failure::late(patience)),
                // The watcher reconnects in silence, so only asking tells a quiet server from none.
                _ => {
                    self.is_watch_refused = false;
                    api::probe(&api.clone().into_client(), PROBE_TIMEOUT).await
                }
            };
            match step {
                Err(failure) => return failure,
                Ok(()) if is_listing || self.is_watch_refused => {}
                Ok(()) => self.succeed().await,
            }
        }
    }

    fn failure_of(&mut self, error: watcher::Error) -> Failure {
        match error {
            // Only a list can tell whether the kind has gone, or just this version of it.
            watcher::Error::WatchStartFailed(kube::Error::Api(status)) => {
                self.is_watch_refused = !matches!(status.code, NOT_FOUND | GONE);
                let code = if self.is_watch_refused { status.code } else { GONE };
                Failure { code, ..kube::Error::Api(status).into() }
            }
            watcher::Error::WatchError(status) => kube::Error::Api(status).into(),
            watcher::Error::InitialListFailed(error) => error.into(),
            other => Failure::caused_by(other),
        }
    }

    async fn succeed(&mut self) {
        self.has_listed = true;
        self.health.set_unread(false);
        let before = std::mem::replace(&mut self.state, SourceState::Synced);
        if matches!(before, SourceState::Off | SourceState::Failing) {
            tracing::info!("source {} is in sync now", self.name);
        }
        let fault = self.cache.fault().await;
        if let (true, Some(fault)) = (self.health.loaded(fault.clone()), fault) {
            tracing::error!("{}", Printable(&fault));
        }
    }

    async fn fail(&mut self, failure: &Failure) {
        // A source that is off holds nothing that could go stale.
        if self.state == SourceState::Off {
            return;
        }
        let cause = self.cache.explain(failure);
        if std::mem::replace(&mut self.state, SourceState::Failing) != SourceState::Failing {
            tracing::warn!("source {} is failing and keeps what it has: {cause}", self.name);
        }
        self.cache.interrupt(false).await;
        if self.cache.is_optional() {
            self.health.set_unread(!self.has_listed);
            self.health.loaded(Some(cause));
        } else {
            self.health.failing(cause);
        }
    }

    async fn turn_off(&mut self, failure: &Failure) {
        if std::mem::take(&mut self.has_listed) {
            self.cache.interrupt(true).await;
        }
        self.state = SourceState::Off;
        self.cache.turn_off().await;
        self.health.set_unread(failure.code == FORBIDDEN && self.cache.is_needed());
        let cause = self.cache.explain(failure);
        match (self.health.off(&cause, failure.code == NOT_FOUND), failure.code) {
            (false, _) => {}
            (true, FORBIDDEN) => tracing::warn!("source {} is off: {cause}", self.name),
            (true, _) => tracing::info!("source {} is off: {cause}", self.name),
        }
    }
}

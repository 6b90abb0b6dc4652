//! All of a server that its settings make: the store, the sources and the forwarder. New settings
//! make a new instance, which loads beside the old one and then takes over its listeners. So a reload
//! gives what a restart would, without the gap.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::builder::Builder;
use super::status::Monitor;
use super::supervisor::AnySource;
use crate::authority::store::Store;
use crate::error::Error;
use crate::feed::Feed;
use crate::forward::alias_targets;
use crate::net::Lasting;

/// How long a stop waits for open requests, and for sources to give back what they hold.
const STOP_PATIENCE: Duration = Duration::from_secs(3);

/// Dropping it ends its tasks.
pub struct Instance {
    pub(super) monitor: Arc<Monitor>,
    #[cfg(feature = "http")]
    pub(super) router: Arc<axum::Router>,
    unstarted: Vec<(Feed, Box<dyn AnySource>)>,
    /// These end by themselves once they are told to stop.
    sources: Vec<JoinHandle<Option<()>>>,
    stop: CancellationToken,
    _tasks: DropGuard,
}

impl Instance {
    /// `listen` holds the addresses that the server has got.
    pub(super) fn new(
        builder: &mut Builder,
        listen: Vec<SocketAddr>,
        lasting: Arc<Lasting>,
    ) -> Result<Self, Error> {
        let context = builder.context(&listen, lasting)?;
        let sources = builder.take_sources(&context);
        let mut feeds = Vec::new();
        for source in &sources {
            feeds.push(source.enter(&context, &feeds)?);
        }
        let _tasks = context.tasks.cancel_on_drop();
        let monitor = Arc::new(Monitor::new(context, listen));
        #[cfg(feature = "http")]
        let router = builder
            .http
            .as_ref()
            .map(|http| http.router(&monitor, builder.log_queries))
            .transpose()?;
        Ok(Self {
            monitor,
            #[cfg(feature = "http")]
            router: router.unwrap_or_default().into(),
            unstarted: feeds.into_iter().zip(sources).collect(),
            sources: Vec::new(),
            stop: CancellationToken::new(),
            _tasks,
        })
    }

    pub(super) async fn start(&mut self, builder: &Builder) -> Result<(), Error> {
        let Monitor { context, listen, .. } = &*self.monitor;
        if builder.zones.ns_addresses.is_empty() {
            context.tasks.spawn(super::ns_addresses::follow(listen.clone(), context.store.clone()));
        }
        if let Some(queries) = context.service.queries.clone().filter(|_| builder.log_queries) {
            context.tasks.spawn(queries.log());
        }
        if let Some(forwarder) = &context.forwarder {
            forwarder.routes.announce();
            context.tasks.spawn(alias_targets::keep_current(forwarder.clone()));
        }
        for (feed, mut source) in std::mem::take(&mut self.unstarted) {
            let failed = |cause| Error::Source { name: feed.source.to_string(), cause };
            source.start(&feed).await.map_err(failed)?;
            self.sources.push(context.tasks.spawn(source.supervise(feed, self.stop.clone())));
        }
        context.tasks.spawn(step_serials(context.store.clone()));
        Ok(())
    }

    /// Waits until every source has loaded once.
    #[cfg(feature = "cli")]
    pub async fn ready(&self) {
        self.monitor.context.health.ready().await;
    }

    #[cfg(feature = "cli")]
    pub fn status(&self) -> super::status::Status {
        self.monitor.status()
    }

    /// Stops the sources now. The future waits a little for them, and for the open `requests`.
    pub(super) fn stop(mut self, requests: impl Future) -> impl Future<Output = ()> {
        self.monitor.context.stopping.cancel();
        self.stop.cancel();
        async move {
            let sources = join_all(std::mem::take(&mut self.sources));
            _ = tokio::time::timeout(STOP_PATIENCE, futures::future::join(requests, sources)).await;
        }
    }
}

#[cfg(feature = "cli")]
#[doc(hidden)]
impl Builder {
    /// Loads all that can be read offline into zones that nobody queries, and says what is wrong.
    pub fn check(
        mut self,
    ) -> Result<(super::status::Status, Vec<crate::text::problem::Problem>), Error> {
        let listen = self.addresses();
        let instance = Instance::new(&mut self, listen, Arc::default())?;
        let problems = instance.unstarted.iter().flat_map(|(feed, source)| source.check(feed));
        let problems = problems.collect();
        Ok((instance.status(), problems))
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // A caller may keep the authority, but not the files and clients that this holds.
        self.monitor.context.service.privileged.store(None);
    }
}

/// A generated zone's serial steps once a second at most, so some changes leave it a step behind.
async fn step_serials(store: Store) {
    let due = Arc::new(Notify::new());
    let notifier = due.clone();
    let _subscription = store.subscribe(move |change| {
        if change.serial_due {
            notifier.notify_one();
        }
    });
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        store.change(|_| {});
        due.notified().await;
    }
}

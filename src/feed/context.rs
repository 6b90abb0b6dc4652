//! What every part of a running server is given.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};

use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::environment::Environment;
use super::health::Health;
use crate::authority::store::Store;
use crate::dns::name::Name;
use crate::forward::Forwarder;
use crate::net::Service;
use crate::tasks::Tasks;

/// How a secondary zone is followed.
#[derive(Debug, Clone, Default)]
pub struct Secondary {
    pub primaries: Vec<SocketAddr>,
    /// When its copy was last found current.
    pub checked_at: Option<jiff::Timestamp>,
}

/// Handles to the shared parts of a server. Clones share them.
#[derive(Clone)]
pub struct Context {
    /// The claims and what is served.
    pub store: Store,
    /// Turns requests into replies.
    pub service: Arc<Service>,
    /// Set if there are upstreams.
    pub forwarder: Option<Arc<Forwarder>>,
    /// The sources' health.
    pub health: Health,
    pub secondaries: Arc<Mutex<BTreeMap<Name, Secondary>>>,
    /// Changes when all files are to be read again.
    pub reload: watch::Sender<()>,
    /// Cancelled once queries come here. Until then, a server with older settings may get them.
    pub serving: CancellationToken,
    /// Cancelled when the server turns unready for good. Queries and watches go on for a while.
    pub stopping: CancellationToken,
    pub tasks: Tasks,
    pub environment: Arc<Environment>,
    metrics: Arc<Mutex<Registry>>,
    #[cfg(feature = "kubernetes")]
    pub(super) shared_metrics: Arc<Mutex<http::Extensions>>,
}

impl Context {
    pub fn new(
        mut service: Service,
        forwarder: Option<Arc<Forwarder>>,
        environment: Environment,
    ) -> Self {
        service.forwarder = forwarder.clone().map(|it| Box::new(it) as _);
        Self {
            forwarder,
            store: service.store.clone(),
            health: Health::new(service.store.clone()),
            tasks: service.tasks.clone(),
            service: Arc::new(service),
            environment: Arc::new(environment),
            reload: watch::Sender::default(),
            secondaries: Arc::default(),
            serving: CancellationToken::new(),
            stopping: CancellationToken::new(),
            metrics: Arc::new(Mutex::new(Registry::with_prefix("zonelet"))),
            #[cfg(feature = "kubernetes")]
            shared_metrics: Arc::default(),
        }
    }

    /// That of the server which a feed leads to. It is for the server's own parts, never a source.
    #[cfg(feature = "updates")]
    pub fn behind(feed: &super::Feed) -> &Self {
        &feed.context
    }

    /// The metrics registry, which puts `zonelet_` before each name.
    pub fn metrics(&self) -> MutexGuard<'_, Registry> {
        self.metrics.lock().expect("not poisoned")
    }

    /// Forgets upstreams' answers at and below a name, and returns how many there were.
    pub fn flush_cache(&self, top: &Name) -> usize {
        self.forwarder.as_ref().map_or(0, |forwarder| forwarder.flush(top))
    }

    /// Why the server needs a restart, if it does.
    pub fn failure(&self) -> Option<String> {
        let frozen = "a change to the records panicked, so no further one can be made";
        self.service.tasks.failure().or(self.store.is_poisoned().then(|| frozen.into()))
    }
}

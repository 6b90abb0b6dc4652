//! A cluster as a source.

use std::fmt;
use std::sync::Arc;

use tokio::sync::Mutex;
use tracing::{Instrument, Span};

use super::catalog::Catalog;
use super::config::Config;
use super::control::Controllers;
use super::view::View;
use super::{crds, probe, watch};
use crate::authority::store::{Owner, OwnerKind};
use crate::cluster::connection::Connection;
use crate::error::SourceError;
use crate::feed::{Feed, Source};

/// Serves the names that a cluster's objects declare. The replica that holds the Lease, in the
/// client's default namespace, also writes `DNSRecord` status, mirrors and Events.
#[must_use]
pub struct Kubernetes {
    /// The name of the source, and of the cluster if it is one of several.
    name: String,
    cluster: Option<Arc<str>>,
    connection: Connection,
    config: Arc<Config>,
    /// What outlasts a restart of the source.
    started: Option<(Arc<Mutex<Catalog>>, Controllers)>,
}

impl Kubernetes {
    /// Watches and writes through this client, with the default [`Config`].
    pub fn new(client: kube::Client) -> Self {
        Self::connected(client.into())
    }

    #[doc(hidden)]
    pub fn connected(connection: Connection) -> Self {
        let (name, config) = ("kubernetes".into(), Arc::default());
        Self { name, cluster: None, connection, config, started: None }
    }

    /// Chooses what is read and written.
    pub fn config(self, config: Config) -> Self {
        Self { config: config.into(), ..self }
    }

    /// Makes it one of several clusters, which go by their names in explanations, health and
    /// metrics. While it cannot be reached, the server turns ready without it.
    pub fn named(self, cluster: &str) -> Self {
        Self { name: format!("{}{cluster}", Owner::CLUSTER), cluster: Some(cluster.into()), ..self }
    }

    /// Writes nothing to the cluster, and takes no Lease.
    pub fn read_only(mut self) -> Self {
        self.connection.may_write = false;
        self
    }
}

impl Source for Kubernetes {
    fn name(&self) -> &str {
        &self.name
    }

    async fn start(&mut self, feed: &Feed) -> Result<(), SourceError> {
        let catalog = Catalog::new(self.config.clone(), feed, OwnerKind::Object);
        catalog.open_cluster_domain()?;
        let controllers = Controllers::new(&self.connection, &self.config, feed);
        self.started = Some((Arc::new(Mutex::new(catalog)), controllers));
        Ok(())
    }

    async fn run(&mut self, feed: &Feed) -> Result<(), SourceError> {
        let (catalog, controllers) = self.started.as_mut().ok_or("not started")?;
        let client = self.connection.client.clone();
        let (config, cluster) = (self.config.clone(), self.cluster.clone());
        let span =
            cluster.as_deref().map_or(Span::none(), |name| tracing::error_span!("cluster", name));
        let view = Arc::new(View::new(client, config, catalog.clone(), cluster, feed));
        view.spawn(view.clone().follow_zones(feed.zone_changes()));
        if crds::are_watched(&self.config) {
            view.spawn(view.absent.clone().keep_current(view.client.clone()));
        }
        if watch::start_needed(&view, &feed.health).instrument(span.clone()).await == 0 {
            feed.loaded();
        }
        if self.config.tries_addresses() {
            view.spawn(probe::keep_trying(view.clone()));
        }
        controllers.run(view, feed).instrument(span).await;
        Ok(())
    }

    async fn stop(&mut self) {
        if let Some((_, controllers)) = &mut self.started {
            controllers.release_lease().await;
        }
    }
}

impl fmt::Debug for Kubernetes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kubernetes").field("config", &self.config).finish_non_exhaustive()
    }
}

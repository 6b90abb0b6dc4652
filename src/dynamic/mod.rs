//! Records that clients write: the PowerDNS API, RFC 2136 updates, and transfers to secondaries.

use std::path::Path;
use std::sync::Arc;

use crate::context::Context;
use crate::diagnostic::Diagnostic;
use crate::net::Deferred;
use crate::store::Store;

/// The `[dynamic]` section of the config.
#[derive(Debug, Clone, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {}

impl Config {
    /// Makes relative paths start from the config file's folder.
    pub fn rebase(&mut self, _folder: &Path) {}
}

/// The flags of `serve` that belong to this section.
#[derive(Debug, Clone, Default, clap::Args)]
#[group(skip)]
pub struct Flags {}

impl Flags {
    /// Lays the flags that were given over the config.
    pub fn apply(self, _config: &mut Config) {}
}

/// Loads all that can be checked offline into the store, changing nothing else.
pub fn check(_config: &Config, _store: &Store) -> Vec<Diagnostic> {
    Vec::new()
}

/// The way to the cluster, if it is watched.
#[cfg(feature = "kubernetes")]
pub type Cluster = Option<crate::cluster::Connection>;
/// This build has no cluster support.
#[cfg(not(feature = "kubernetes"))]
pub type Cluster = Option<std::convert::Infallible>;

/// What the listeners hand requests to.
pub struct Started {
    /// Routes under `/api`, for the HTTP listener.
    pub router: axum::Router,
    /// Takes updates, transfers and signed queries. Without it they are refused.
    pub privileged: Option<Arc<dyn Deferred>>,
}

/// Opens the stored records and starts what is enabled, without waiting for the API server.
pub async fn start(
    _config: &Config,
    _context: &Context,
    _cluster: Cluster,
) -> anyhow::Result<Started> {
    Ok(Started { router: axum::Router::new(), privileged: None })
}

/// The arguments of `zonelet import`.
#[derive(Debug, Clone, clap::Args)]
pub struct ImportArgs {}

/// `zonelet import`. It runs outside any async runtime.
pub fn import(_args: ImportArgs) -> anyhow::Result<()> {
    anyhow::bail!("nothing can be imported yet")
}

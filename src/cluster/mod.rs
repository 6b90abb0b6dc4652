//! Kubernetes objects as sources, and the controllers that write back to the cluster.

use std::path::Path;

use crate::context::Context;
use crate::diagnostic::Diagnostic;
use crate::finding::Finding;
use crate::store::Store;

/// The `[kubernetes]` section of the config.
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

/// The way to the cluster.
#[derive(Clone)]
pub struct Connection {
    /// The client.
    pub client: kube::Client,
    /// Where zonelet keeps its own objects.
    pub namespace: String,
    /// What `--write` came to.
    pub may_write: bool,
}

/// Starts the enabled sources and controllers without waiting for the API server, and returns
/// the connection if the cluster is watched. The listeners are already answering.
pub async fn start(_config: &Config, _context: &Context) -> anyhow::Result<Option<Connection>> {
    Ok(None)
}

/// Checks access, rights and CRDs for `zonelet doctor`.
pub async fn doctor(_config: &Config) -> Vec<Finding> {
    Vec::new()
}

/// `zonelet cleanup`.
pub async fn cleanup(_config: &Config, _dry_run: bool) -> anyhow::Result<()> {
    anyhow::bail!("there is nothing to clean up yet")
}

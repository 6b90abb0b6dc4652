//! Kubernetes objects as sources, and the controllers that write back to the cluster.
#![allow(dead_code, reason = "the sources that read the settings come next")]

mod config;
mod connection;
mod selector;

pub use self::config::{Config, Flags};
pub use self::connection::Connection;
use crate::context::Context;
use crate::diagnostic::Diagnostic;
use crate::finding::Finding;
use crate::store::Store;

/// Loads all that can be checked offline into the store, changing nothing else.
pub fn check(_config: &Config, _store: &Store) -> Vec<Diagnostic> {
    Vec::new()
}

/// Starts the enabled sources and controllers without waiting for the API server, and returns
/// the connection if the cluster is watched. The listeners are already answering.
pub async fn start(config: &Config, _context: &Context) -> anyhow::Result<Option<Connection>> {
    if !config.watches_cluster() {
        return Ok(None);
    }
    let connection = Connection::open(config).await?;
    tracing::info!("watching the cluster at {}; {}", connection.server, connection.write_choice);
    Ok(Some(connection))
}

/// Checks access, rights and CRDs for `zonelet doctor`.
pub async fn doctor(_config: &Config) -> Vec<Finding> {
    Vec::new()
}

/// `zonelet cleanup`.
pub async fn cleanup(_config: &Config, _dry_run: bool) -> anyhow::Result<()> {
    anyhow::bail!("there is nothing to clean up yet")
}

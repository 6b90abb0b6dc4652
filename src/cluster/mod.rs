//! Kubernetes objects as sources, and the controllers that write back to the cluster.
//!
//! ```text
//! watch, manifests ─▶ object ─▶ index ─▶ sources ─▶ store ─▶ control ─▶ the API server
//!                               └──── catalog ────┘
//! ```

pub mod api;
mod catalog;
mod cleanup;
mod config;
mod connection;
mod control;
mod doctor;
mod edit;
mod index;
mod kind;
mod manifests;
mod object;
mod queue;
mod rights;
mod selector;
mod sources;
mod trouble;
mod verdicts;
mod view;
mod watch;

use std::sync::Arc;

use self::catalog::Feed;
pub use self::cleanup::cleanup;
pub use self::config::{Config, Flags};
pub use self::connection::Connection;
pub use self::doctor::doctor;
pub use self::manifests::check;
use self::view::View;
use self::watch::Watcher;
use crate::context::Context;

/// Starts the enabled sources and controllers without waiting for the API server, and returns
/// the connection if the cluster is watched. The listeners are already answering.
pub async fn start(config: &Config, context: &Context) -> anyhow::Result<Option<Connection>> {
    let config = Arc::new(config.clone());
    manifests::start(&config, context)?;
    if !config.watches_cluster() {
        return Ok(None);
    }
    let connection = Connection::open(&config).await?;
    tracing::info!("watching the cluster at {}; {}", connection.server, connection.write_choice);
    let view = Arc::new(View::new(connection.client.clone(), config.clone(), &context.store));
    for feed in Feed::all(&config) {
        tokio::spawn(Watcher::new(view.clone(), feed, &context.health).run());
    }
    control::start(view, &connection, context);
    Ok(Some(connection))
}

//! `zonelet route`: keeps a machine's resolver pointed at zonelet, and undoes that when stopped.

mod host;
mod lookup;
mod node;
mod resolv_conf;
mod router;
pub mod zones;

use std::time::Duration;

use clap::ValueEnum;
use tokio::time::timeout;
use tracing::warn;

pub use self::host::{Resolver, dnsmasq_lines, macos_lines, resolved_commands};
pub use self::lookup::reaches;
#[cfg(feature = "kubernetes")]
pub use self::node::NodeReport;
use self::router::Router;
use super::serve::StopSignals;

const LOOK_EVERY: Duration = Duration::from_millis(500);

#[derive(clap::Subcommand)]
pub(super) enum Args {
    /// Send the zones of a zonelet on this host to it, as they come and go
    Host(router::Args),
    /// Send a node's queries for some zones to the zonelet in its cluster
    Node(node::Args),
    /// Send the queries of a node's pods to zonelet, for as long as that answers
    Pods(node::PodsArgs),
    /// Remove what a `route host` that was killed has left
    Clear,
}

pub(super) async fn run(args: &Args) -> anyhow::Result<()> {
    match args {
        Args::Node(args) => node::run(args).await,
        Args::Pods(args) => node::run_for_pods(args).await,
        Args::Clear => with_routes().try_for_each(|resolver| resolver.route(&[])),
        Args::Host(args) => {
            let (mut router, mut stop, mut told) =
                (Router::new(args), StopSignals::listen()?, None);
            loop {
                let failure = router.update().err().map(|error| format!("{error:#}"));
                if let Some(failure) = failure.as_ref().filter(|_| failure != told) {
                    warn!("{failure}");
                }
                told = failure;
                if timeout(LOOK_EVERY, stop.next()).await.is_ok() {
                    return router.stop();
                }
            }
        }
    }
}

/// The resolvers that hold something of zonelet's.
pub fn with_routes() -> impl Iterator<Item = &'static Resolver> {
    Resolver::value_variants().iter().filter(|resolver| resolver.has_routes())
}

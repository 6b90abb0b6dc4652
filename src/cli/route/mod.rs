//! `zonelet route`: keeps a machine's resolver pointed at zonelet, and undoes that when stopped.

mod host;
mod node;

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use tokio::time::timeout;
use tracing::{info, warn};

pub use self::host::{Resolver, dnsmasq_lines, macos_lines, resolved_commands};
#[cfg(feature = "kubernetes")]
pub use self::node::NodeReport;
use super::config::Address;
use super::remote;
use super::serve::StopSignals;
use crate::dns::name::{Name, outermost_plain};

const LOOK_EVERY: Duration = Duration::from_millis(500);
const CHECK_EVERY: Duration = Duration::from_secs(5);
/// Routes outlast a restart of the server. Past that, they would only hide the public `nip.io`.
const MAX_SILENCE: Duration = Duration::from_secs(10);

#[derive(clap::Subcommand)]
pub(super) enum Args {
    /// Send the zones of a zonelet on this host to it, as they come and go
    Host {
        #[arg(ignore_case = true)]
        resolver: Resolver,
        /// Where it answers DNS
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:1053")]
        server: Address<53>,
        /// Where it lists its zones
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8053")]
        http: SocketAddr,
    },
    /// Send a node's queries for some zones to the zonelet in its cluster
    Node(node::Args),
}

pub(super) async fn run(args: &Args) -> anyhow::Result<()> {
    match *args {
        Args::Node(ref args) => node::run(args).await,
        Args::Host { resolver, server, http } => {
            let (mut routed, mut heard, mut checked) = (None, Instant::now(), Instant::now());
            until_stopped(|| {
                let zones = match served_zones(http) {
                    Some(zones) => {
                        heard = Instant::now();
                        zones
                    }
                    None if heard.elapsed() > MAX_SILENCE => Vec::new(),
                    None => return Ok(()),
                };
                if !zones.is_empty() && checked.elapsed() > CHECK_EVERY {
                    checked = Instant::now();
                    routed.take_if(|_| resolver.has_lost_routes());
                }
                if routed.as_ref() != Some(&zones) {
                    resolver.route(&zones, server.0)?;
                    info!("sending these zones to {}: {}", server.0, zones.join(" "));
                    routed = Some(zones);
                }
                Ok(())
            })
            .await?;
            resolver.route(&[], server.0)
        }
    }
}

async fn until_stopped(mut pass: impl FnMut() -> anyhow::Result<()>) -> anyhow::Result<()> {
    let (mut stop, mut told) = (StopSignals::listen()?, None);
    loop {
        let failure = pass().err().map(|error| format!("{error:#}"));
        if let Some(failure) = failure.as_ref().filter(|_| failure != told) {
            warn!("{failure}");
        }
        told = failure;
        if timeout(LOOK_EVERY, stop.next()).await.is_ok() {
            return Ok(());
        }
    }
}

fn served_zones(http: SocketAddr) -> Option<Vec<String>> {
    let status: serde_json::Value = remote::get(http, "/admin/status", &[]).ok()?;
    let zones = status["zones"].as_array()?.iter();
    let zones: Vec<Name> = zones.filter_map(|zone| zone["name"].as_str()?.parse().ok()).collect();
    Some(outermost_plain(&zones).iter().map(Name::host).collect())
}

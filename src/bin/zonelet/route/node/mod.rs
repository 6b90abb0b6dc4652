//! `zonelet route node`: sends a node's queries for some zones to the zonelet in its cluster. The
//! node's resolver stays as it is, and no other name passes through here.

#[cfg(target_os = "linux")]
mod nftables;
#[cfg(target_os = "linux")]
mod redirect;
#[cfg(target_os = "linux")]
mod relay;
mod resolv_conf;

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use zonelet::support::Name;

use crate::say;
use crate::serve::StopSignals;

const RETRY_EVERY: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    /// The address of zonelet's Service
    server: IpAddr,
    /// A zone to send there
    #[arg(long = "zone", value_name = "ZONE", value_delimiter = ',', required = true)]
    zones: Vec<Name>,
    /// A zone in which the node's own servers get the names that zonelet lacks
    #[arg(long, value_name = "ZONE", value_delimiter = ',')]
    fall_through: Vec<Name>,
    /// The node's resolv.conf, to take the lines of release 0.2.0 out of
    #[arg(long, value_name = "FILE")]
    resolv_conf: Option<PathBuf>,
}

/// Each change is printed as a line of JSON, which `zonelet status` reads from the pod's log. So
/// the pod needs no rights in the cluster.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum NodeReport {
    /// The zones.
    Routes(Vec<String>),
    /// The reason.
    LeftOut(String),
}

/// A node that cannot be routed keeps its pod running, so that a rollout goes on.
pub async fn run(args: &Args) -> anyhow::Result<()> {
    let mut stop = StopSignals::listen()?;
    if let Some(file) = &args.resolv_conf
        && let Err(error) = resolv_conf::restore(file)
    {
        tracing::warn!("{} may still name zonelet: {error}", file.display());
    }
    let mut told = None;
    let mut tell = |report: NodeReport| {
        if told.as_ref() != Some(&report) {
            say(serde_json::json!(told.insert(report)));
        }
    };
    let keep_routing = async {
        loop {
            let announce = |zones: &[Name]| {
                tell(NodeReport::Routes(zones.iter().map(Name::host).collect()));
            };
            if let Err(why) = route(args, announce).await {
                tell(NodeReport::LeftOut(format!("{why:#}")));
            }
            tokio::time::sleep(RETRY_EVERY).await;
        }
    };
    tokio::select! {
        () = stop.next() => Ok(()),
        never = keep_routing => never,
    }
}

#[cfg(target_os = "linux")]
async fn route(args: &Args, announce: impl FnOnce(&[Name])) -> anyhow::Result<()> {
    let (zones, falling_through) = (args.zones.clone(), args.fall_through.clone());
    relay::Relay { zonelet: (args.server, 53).into(), zones, falling_through }.run(announce).await
}

#[cfg(not(target_os = "linux"))]
async fn route(_: &Args, _: impl FnOnce(&[Name])) -> anyhow::Result<()> {
    anyhow::bail!("it does not run Linux")
}

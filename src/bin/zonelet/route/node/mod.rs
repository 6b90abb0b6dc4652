//! What runs on each node. `zonelet route node` sends the node's queries for some zones to the
//! zonelet in its cluster, and `zonelet route pods` all of its pods' queries. No resolver changes.

#[cfg(target_os = "linux")]
mod lease;
#[cfg(target_os = "linux")]
mod nftables;
#[cfg(target_os = "linux")]
mod pods;
#[cfg(target_os = "linux")]
mod redirect;
#[cfg(target_os = "linux")]
mod relay;
mod resolv_conf;

use std::cell::RefCell;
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

#[derive(clap::Args)]
pub struct PodsArgs {
    /// The address that pods ask
    cluster_dns: IpAddr,
    /// The address of a Service that leads to this node's zonelet, and that nothing else asks
    local: IpAddr,
    /// The same, for the zonelets of all nodes
    any: IpAddr,
    /// The cluster's domain
    #[arg(long, value_name = "DOMAIN")]
    cluster_domain: Name,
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
    /// What it waits for.
    Waiting(String),
}

pub async fn run(args: &Args) -> anyhow::Result<()> {
    if let Some(file) = &args.resolv_conf
        && let Err(error) = resolv_conf::restore(file)
    {
        tracing::warn!("{} may still name zonelet: {error}", file.display());
    }
    keep_routing(async |tell| route_zones(args, tell).await).await
}

pub async fn run_for_pods(args: &PodsArgs) -> anyhow::Result<()> {
    keep_routing(async |tell| route_pods(args, tell).await).await
}

type Tell<'a> = &'a dyn Fn(NodeReport);

/// A node that cannot be routed keeps its pod running, so that a rollout goes on.
async fn keep_routing(route: impl AsyncFn(Tell<'_>) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let (mut stop, told) = (StopSignals::listen()?, RefCell::new(None));
    let tell = |report: NodeReport| {
        if told.replace(Some(report.clone())).as_ref() != Some(&report) {
            say(serde_json::json!(report));
        }
    };
    let keep_trying = async {
        loop {
            if let Err(why) = route(&tell).await {
                tell(NodeReport::LeftOut(format!("{why:#}")));
            }
            tokio::time::sleep(RETRY_EVERY).await;
        }
    };
    tokio::select! {
        () = stop.next() => Ok(()),
        never = keep_trying => never,
    }
}

#[cfg(target_os = "linux")]
async fn route_zones(args: &Args, tell: Tell<'_>) -> anyhow::Result<()> {
    let (zones, falling_through) = (args.zones.clone(), args.fall_through.clone());
    let announce =
        |zones: &[Name]| tell(NodeReport::Routes(zones.iter().map(Name::host).collect()));
    relay::Relay { zonelet: (args.server, 53).into(), zones, falling_through }.run(announce).await
}

#[cfg(target_os = "linux")]
async fn route_pods(args: &PodsArgs, tell: Tell<'_>) -> anyhow::Result<()> {
    let front = pods::Front::new(args.cluster_dns, [args.local, args.any], &args.cluster_domain)?;
    let report = |is_routed| match is_routed {
        true => NodeReport::Routes(vec![Name::root().host()]),
        false => NodeReport::Waiting("no zonelet answers there, so its pods ask CoreDNS".into()),
    };
    Ok(front.run(|is_routed| tell(report(is_routed))).await?)
}

#[cfg(not(target_os = "linux"))]
use self::{lacks_linux as route_pods, lacks_linux as route_zones};

#[cfg(not(target_os = "linux"))]
async fn lacks_linux<A>(_: &A, _: Tell<'_>) -> anyhow::Result<()> {
    anyhow::bail!("it does not run Linux")
}

//! `zonelet doctor`: looks at everything between a name and its answer, and changes nothing.

#[cfg(feature = "kubernetes")]
mod access;
pub mod finding;
#[cfg(feature = "kubernetes")]
mod in_cluster;
#[cfg(feature = "kubernetes")]
mod ingress;
#[cfg(feature = "kubernetes")]
pub mod installed;
mod resolver;
mod server;

use std::net::SocketAddr;
use std::process::ExitCode;

use zonelet::support::reachable;

use self::finding::{Finding, Level};
#[cfg(feature = "kubernetes")]
use self::in_cluster::InCluster;
use self::server::Running;
#[cfg(feature = "kubernetes")]
use super::config::Config;
use super::config::{Address, DEFAULT_DNS, Flags};
use super::installs::{Install, Installs};
use super::remote::{OtherVersion, Remote};
use super::say;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print only the lines that send zonelet's zones to it from this resolver
    #[arg(long, value_name = "RESOLVER", conflicts_with = "json")]
    snippet: Option<resolver::Kind>,
    /// The address at which that resolver reaches zonelet [default: its Service, else where it listens]
    #[arg(long, value_name = "ADDR")]
    server: Option<Address<53>>,
    /// Look only at the zonelet in the cluster, and not at one that runs here
    #[cfg(feature = "kubernetes")]
    #[arg(long, value_name = "NAMESPACE", num_args = 0..=1, require_equals = true)]
    in_cluster: Option<Option<String>>,
    #[command(flatten)]
    flags: Flags,
}

impl Args {
    fn skips_this_machine(&self) -> bool {
        #[cfg(feature = "kubernetes")]
        return self.in_cluster.is_some();
        #[cfg(not(feature = "kubernetes"))]
        false
    }

    /// The install of the context that is meant, unless the flags name a server.
    fn install<'a>(&self, installs: &'a Installs) -> Option<&'a Install> {
        let names_server = self.flags.has("http") || self.flags.config.is_some();
        #[cfg(feature = "kubernetes")]
        if let Some(context) = self.flags.context() {
            return installs
                .of_context(context)
                .filter(|_| !names_server && !self.skips_this_machine());
        }
        super::locate::usual_install(installs)
            .filter(|_| !names_server && !self.skips_this_machine())
    }

    /// With `--http`, only that server is meant.
    #[cfg(feature = "kubernetes")]
    fn find_in_cluster(&self, config: &Config) -> anyhow::Result<Option<InCluster>> {
        if self.flags.has("http") && self.in_cluster.is_none() {
            return Ok(None);
        }
        let context = config.kubernetes.contexts.first().cloned();
        let namespace = self.in_cluster.as_ref().and_then(Option::as_deref);
        let release = super::release::Release::find(context, namespace)?;
        let is_missed = release.is_none() && self.in_cluster.is_some();
        anyhow::ensure!(!is_missed, "found no zonelet in a cluster; name another with --context");
        Ok(release.map(InCluster::ask))
    }
}

pub(super) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let loaded = args.flags.load()?;
    let (config, here) = (&loaded.config, loaded.config.environment());
    let installs = Installs::read()?;
    let install = args.install(&installs);
    let http = install
        .and_then(|it| Some(it.server?.http()))
        .or(config.http.0)
        .filter(|_| !args.skips_this_machine());
    let (local, unreached) = match http.map(|http| Running::ask(Remote::new(http))).transpose() {
        Ok(local) => (local, None),
        // All other checks would take it for a stranger on zonelet's ports.
        Err(why) if why.is::<OtherVersion>() && args.snippet.is_none() => return Err(why),
        Err(why) => (None, Some(why)),
    };
    #[cfg(feature = "kubernetes")]
    let in_cluster = match args.find_in_cluster(config) {
        Err(error) if args.skips_this_machine() => return Err(error),
        found => found,
    };
    #[cfg(feature = "kubernetes")]
    let replica = in_cluster.iter().flatten().find_map(InCluster::first);
    #[cfg(not(feature = "kubernetes"))]
    let replica = None;

    let running = match args.snippet {
        Some(resolver::Kind::Coredns) => replica.or(local.as_ref()),
        _ => local.as_ref().or(replica),
    };
    let zones = match running {
        Some(running) => running.zones(),
        None => loaded.builder.settings()?.zones.into_keys().collect(),
    };
    let listen = running.map_or_else(|| config.listen_addresses(), |it| it.status.listen.clone());
    let listen = reachable(listen.first().copied().unwrap_or(DEFAULT_DNS));
    let service = running.map_or(here.service_address, |it| it.status.environment.service_address);
    let (given, service) = (args.server.map(|it| it.0), service.map(|ip| SocketAddr::new(ip, 53)));
    let target = resolver::Target::new(given.or(service).unwrap_or(listen), &zones);
    if let Some(kind) = args.snippet {
        say(target.snippet(kind));
        return Ok(ExitCode::SUCCESS);
    }

    let runtime = super::runtime()?;
    let is_routed_here = install.is_some_and(|install| install.server.is_some());
    let mut findings = if is_routed_here { Vec::new() } else { target.check(running, &here) };
    if let Some(local) = &local {
        findings.extend(local.check());
        // Through a forwarded port, the addresses that a pod listens on mean nothing here.
        let dns = given.or((here.is_pod || !local.status.environment.is_pod).then_some(listen));
        findings.extend(dns.map(|dns| runtime.block_on(local.check_port(dns))));
    } else if replica.is_none() && install.is_none() && !args.skips_this_machine() {
        findings.extend(server::not_running(config, unreached));
    }
    #[cfg(feature = "kubernetes")]
    findings.extend(check_cluster(&runtime, config, &in_cluster));
    #[cfg(feature = "kubernetes")]
    if let Some(install) = install {
        let survey = installed::Survey::of(&installs, install);
        let is_told = |check| survey.findings.iter().any(|finding| finding.check == check);
        findings.retain(|finding| match finding.check {
            "server" | "sources" | "cluster" => !survey.has_lost_cluster,
            "coredns" => !is_told("coredns"),
            "service" => !is_told("replicas"),
            _ => true,
        });
        findings.splice(..0, survey.findings);
        if let (Some(cluster), Some(local), false) =
            (&install.cluster, &local, survey.has_lost_cluster)
        {
            findings.extend(ingress::check(cluster, &local.remote));
        }
    }

    let ok = findings.iter().all(|finding| finding.level != Level::Problem);
    if args.json {
        say(serde_json::to_string_pretty(&serde_json::json!({ "ok": ok, "findings": findings }))?);
    } else {
        findings.iter().for_each(Finding::print);
    }
    Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[cfg(feature = "kubernetes")]
fn check_cluster(
    runtime: &tokio::runtime::Runtime,
    config: &Config,
    in_cluster: &anyhow::Result<Option<InCluster>>,
) -> Vec<Finding> {
    let mut findings = Vec::from_iter(in_cluster.iter().flatten().flat_map(InCluster::check));
    if config.kubernetes.enabled {
        let access = config.access();
        let is_elsewhere = config.dynamic.data_dir.is_some() || config.dynamic.ephemeral;
        let stored = Some(&access).filter(|it| it.stores_records() && !is_elsewhere);
        findings.extend(runtime.block_on(access::check(&config.kubernetes, stored)));
    } else if findings.is_empty() {
        let why = in_cluster.as_ref().err().map(|error| format!("{error:#}"));
        let otherwise = "add --kubernetes to check access, rights and CRDs";
        findings.push(Finding::skipped("cluster", why.unwrap_or(otherwise.into())));
    }
    findings
}

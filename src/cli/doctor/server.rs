//! What a running server says of itself, and whether one that does not run would get its ports.

use std::net::SocketAddr;

use super::finding::Finding;
use crate::cli::config::{Config, DEFAULT_HTTP};
use crate::cli::program::quoted;
use crate::cli::remote::Remote;
use crate::dns::name::Name;
use crate::dns::record_type::RecordType;
use crate::feed::health::{SourceState, SourceStatus};
use crate::forward::{RESOLV_CONF, State, UpstreamStatus};
use crate::net;
use crate::net::client::{Question, exchange};
use crate::server::explain::host;
use crate::server::status::Status;

/// How many hosts that are not served are named.
const MAX_HOSTS: usize = 20;

/// A server that answers, with the status that it gave after trying its upstreams.
pub struct Running {
    pub remote: Remote,
    pub status: Status,
    /// The flag for its cluster, and its namespace, if it was found in one.
    pub cluster: Option<(String, String)>,
}

impl Running {
    pub fn ask(remote: Remote) -> anyhow::Result<Self> {
        let status = remote.get("/admin/upstreams", &[])?;
        Ok(Self { remote, status, cluster: None })
    }

    pub fn zones(&self) -> Vec<Name> {
        self.status.zones.iter().filter_map(|zone| zone.name.parse().ok()).collect()
    }

    /// What leads another command to this server.
    fn flags(&self) -> String {
        match &self.cluster {
            Some((context_flag, namespace)) => format!(" --in-cluster={namespace} {context_flag}"),
            None if self.remote.address == DEFAULT_HTTP => String::new(),
            None => format!(" --http {}", quoted(&self.remote.address.to_string())),
        }
    }

    pub fn check(&self) -> Vec<Finding> {
        let Status { ready, version, failure, sources, upstreams, .. } = &self.status;
        let mut findings = vec![match ready {
            true => Finding::ok("server", format!("zonelet {version} is running and ready")),
            false => Finding::problem(
                "server",
                "zonelet is running but not ready",
                "See its sources below.",
            ),
        }];
        findings.extend(failure.iter().map(|it| Finding::problem("server", it, "Restart it.")));
        let synced = sources.iter().filter(|source| source.state == SourceState::Synced);
        let synced = Vec::from_iter(synced.map(|source| source.name.as_str())).join(", ");
        findings.extend(
            (!synced.is_empty()).then(|| Finding::ok("sources", format!("synced: {synced}"))),
        );
        findings.extend(sources.iter().filter_map(unsynced));
        findings.extend(self.hosts());
        findings.extend(upstreams.iter().map(upstream));
        findings.extend(self.cluster_names());
        findings
    }

    /// Whether it answers DNS at this address.
    pub async fn check_port(&self, server: SocketAddr) -> Finding {
        let zone = self.zones().into_iter().next().unwrap_or_else(Name::root);
        match exchange(server, &Question::new(zone, RecordType::SOA)).await {
            Ok(_) => Finding::ok("ports", format!("it answers DNS on {server}")),
            Err(why) => Finding::problem(
                "ports",
                format!("it does not answer DNS on {server}: {why}"),
                "Check the firewall. If it is reached at another address, give that with --server.",
            ),
        }
    }

    fn hosts(&self) -> Vec<Finding> {
        let (flags, mut findings) = (self.flags(), Vec::new());
        for conflict in self.status.conflicts.iter().take(MAX_HOSTS) {
            let fix = format!("zonelet explain {}{flags}", quoted(host(&conflict.name)));
            findings.push(Finding::warning("hosts", &conflict.message, fix));
        }
        findings.extend(match self.status.conflict_count {
            0 => Some(Finding::ok("hosts", "every claimed name is served")),
            count if count > MAX_HOSTS => {
                let message = format!("{} more are not served", count - MAX_HOSTS);
                Some(Finding::warning(
                    "hosts",
                    message,
                    format!("`zonelet page{flags}` lists them."),
                ))
            }
            _ => None,
        });
        findings
    }

    /// A sidecar stands in for the cluster's DNS, so it must resolve Services too.
    fn cluster_names(&self) -> Option<Finding> {
        let Status { environment, upstreams, .. } = &self.status;
        if !environment.is_sidecar() || upstreams.is_empty() {
            return None;
        }
        let searched = std::fs::read_to_string(RESOLV_CONF).unwrap_or_default();
        let services = searched.split_whitespace().find(|word| word.starts_with("svc."));
        let host = format!("kubernetes.default.{}", services.unwrap_or("svc.cluster.local"));
        let explanation = self.remote.explain(&host.parse().ok()?, RecordType::A).ok()?;
        Some(match explanation.final_code() {
            "NOERROR" => Finding::ok("upstreams", format!("{host} resolves through zonelet")),
            code => Finding::problem(
                "upstreams",
                format!("{host} gives {code}, so this pod cannot reach Services by name"),
                "Its upstream must be the cluster's DNS: use --forward=system.",
            ),
        })
    }
}

fn unsynced(source: &SourceStatus) -> Option<Finding> {
    let message = format!("{} is {}: {}", source.name, source.state, source.detail);
    let fix = "zonelet keeps trying, and picks it up once this is mended.";
    match source.state {
        SourceState::Off if !source.is_absent => Some(Finding::warning("sources", message, fix)),
        SourceState::Failing => Some(Finding::problem("sources", message, fix)),
        SourceState::Loading => Some(Finding::warning(
            "sources",
            format!("{} is loading", source.name),
            "Wait a moment.",
        )),
        SourceState::Off | SourceState::Synced => None,
    }
}

fn upstream(status: &UpstreamStatus) -> Finding {
    let (message, fix) = (status.to_string(), status.fix.as_deref().unwrap_or_default());
    match (status.state, &status.fault) {
        (_, Some(_)) => Finding::problem("upstreams", message, fix),
        (State::Slow, _) => Finding::warning("upstreams", message, "Put a closer one first."),
        _ => Finding::ok("upstreams", message),
    }
}

/// Whether `serve` would get its ports.
pub fn not_running(config: &Config, why: Option<anyhow::Error>) -> Vec<Finding> {
    let why = why.map_or("--http is off".into(), |why| why.to_string());
    let fix = "Start `zonelet serve`, or give the address of a running one with --http.";
    let cause = why.split("; ").next().unwrap_or_default();
    let mut findings =
        vec![Finding::warning("server", format!("no zonelet can be asked: {cause}"), fix)];
    let mut port = |address, flag, bound: std::io::Result<()>| {
        findings.push(match bound {
            Ok(()) => Finding::ok("ports", format!("{address} is free")),
            Err(why) => {
                Finding::problem("ports", why.to_string(), format!("Choose another with {flag}."))
            }
        });
    };
    for address in config.listen_addresses() {
        port(address, "--listen", net::bind(&[address], 1).map(drop));
    }
    if let Some(address) = config.http.0 {
        let bound = net::bind_tcp(address, Default::default())
            .map_err(|why| net::bind_error("HTTP", address, &why));
        port(address, "--http", bound.map(drop));
    }
    findings
}

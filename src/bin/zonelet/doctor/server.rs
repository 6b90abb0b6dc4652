//! What a running server says of itself, and whether one that does not run would get its ports.

use std::net::SocketAddr;

use zonelet::report::{SourceState, SourceStatus, Status};
use zonelet::support::client::{Question, exchange};
use zonelet::support::{Name, RESOLV_CONF, RecordType, bind, bind_error, bind_tcp, host};

use super::finding::Finding;
use crate::config::{Config, DEFAULT_HTTP};
use crate::program::quoted;
use crate::remote::{Remote, Unanswered};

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
        let Status { ready, version, sources, upstreams, problems, .. } = &self.status;
        let mut findings = vec![match ready {
            true => Finding::ok("server", format!("zonelet {version} is running and ready")),
            false => Finding::problem(
                "server",
                "zonelet is running but not ready",
                "See its sources below.",
            ),
        }];
        let synced = sources.iter().filter(|source| source.state == SourceState::Synced);
        let synced = Vec::from_iter(synced.map(|source| source.name.as_str())).join(", ");
        findings.extend(
            (!synced.is_empty()).then(|| Finding::ok("sources", format!("synced: {synced}"))),
        );
        let loading = sources.iter().filter(|source| source.state == SourceState::Loading);
        let wait = |it: &SourceStatus| format!("{} is loading", it.name);
        findings.extend(loading.map(|it| Finding::warning("sources", wait(it), "Wait a moment.")));
        findings.extend(problems.iter().filter_map(Finding::of));
        findings.extend(self.hosts());
        let working = upstreams.iter().filter(|upstream| upstream.problem().is_none());
        findings.extend(working.map(|upstream| Finding::ok("upstreams", upstream.to_string())));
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

/// Whether `serve` would get its ports.
pub fn not_running(config: &Config, why: Option<anyhow::Error>) -> Vec<Finding> {
    let cause = why.map_or("--http is off".into(), |why| match why.downcast_ref::<Unanswered>() {
        Some(Unanswered(server)) => format!("no zonelet answers at {server}"),
        None => why.to_string(),
    });
    let fix = "Start `zonelet serve`, or give the address of a running one with --http.";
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
        port(address, "--listen", bind(&[address], 1).map(drop));
    }
    if let Some(address) = config.http.0 {
        let bound =
            bind_tcp(address, Default::default()).map_err(|why| bind_error("HTTP", address, &why));
        port(address, "--http", bound.map(drop));
    }
    findings
}

//! The path of a pod's query to the zonelet in a cluster: CoreDNS, the Service and each replica.

use std::net::{IpAddr, SocketAddr};

use zonelet::support::{Name, Printable, corefile, outermost_plain};

use super::finding::Finding;
use super::resolver;
use super::server::Running;
use crate::api::{Api, each};
use crate::release::{INSTANCE, Release, Replica};
use crate::remote::Remote;

/// Each takes a forwarded port and a round of its upstreams.
const MAX_REPLICAS: usize = 20;

/// An install, and what each of its replicas says.
pub struct InCluster {
    release: Release,
    answers: Vec<anyhow::Result<Running>>,
}

impl InCluster {
    pub fn ask(release: Release) -> Self {
        let ask = |replica: &Replica| {
            let remote = Remote::new(release.forward(replica, false)?);
            let running = Running::ask(remote.known_as(replica.to_string()))?;
            let cluster = Some((release.api.context_flag(), replica.namespace.clone()));
            Ok(Running { cluster, ..running })
        };
        let answers = std::thread::scope(|scope| {
            let asked = release.replicas.iter().take(MAX_REPLICAS);
            let threads = Vec::from_iter(asked.map(|replica| scope.spawn(|| ask(replica))));
            threads.into_iter().filter_map(|thread| thread.join().ok()).collect()
        });
        Self { release, answers }
    }

    pub fn first(&self) -> Option<&Running> {
        self.answers.iter().flatten().next()
    }

    pub fn check(&self) -> Vec<Finding> {
        let Release { api, replicas } = &self.release;
        let unread = |check, error: anyhow::Error| Finding::skipped(check, format!("{error:#}"));
        let mut findings = Vec::new();
        if let Some((server, address)) =
            self.first().and_then(|it| Some((it, it.status.environment.service_address?)))
            && !server.status.environment.is_cluster_dns
        {
            findings
                .push(coredns(api, server, address).unwrap_or_else(|why| unread("coredns", why)));
        }
        findings.push(service(api, &replicas[0]).unwrap_or_else(|why| unread("service", why)));
        findings.extend(self.replicas());
        findings
    }

    /// What all replicas say is said once.
    fn replicas(&self) -> Vec<Finding> {
        let Release { api, replicas } = &self.release;
        let (mut findings, mut said) = (Vec::new(), Vec::new());
        for (replica, answer) in replicas.iter().zip(&self.answers) {
            let (kubectl, name) = (api.kubectl(&replica.namespace), &replica.name);
            let fix = format!("{kubectl} describe pod {name}\n{kubectl} logs {name}");
            match answer {
                Ok(running) => said.push((name, running.check())),
                Err(why) if replica.is_ready => {
                    findings.push(Finding::warning("replicas", format!("{why:#}"), fix));
                }
                Err(_) => findings.push(Finding::problem(
                    "replicas",
                    format!("{replica} does not run"),
                    fix,
                )),
            }
        }
        let (namespace, context) = (&replicas[0].namespace, &api.context);
        if findings.is_empty() {
            let (asked, all) = (said.len(), replicas.len());
            let message =
                format!("{asked} of {all} answer, in the namespace {namespace} of {context}");
            findings.push(Finding::ok("replicas", message));
        }
        for (name, own) in &said {
            for finding in own {
                let is_shared = said.iter().all(|(_, others)| others.contains(finding));
                let place = if is_shared { "in the cluster" } else { name };
                let finding =
                    Finding { message: format!("{place}: {}", finding.message), ..finding.clone() };
                if !findings.contains(&finding) {
                    findings.push(finding);
                }
            }
        }
        findings
    }
}

fn coredns(api: &Api, server: &Running, address: IpAddr) -> anyhow::Result<Finding> {
    let mut main = api.coredns_data(corefile::MAIN)?;
    if main.is_empty() {
        main = api.coredns_data(corefile::RKE2)?;
    }
    let custom = api.coredns_data(corefile::CUSTOM)?;
    let corefiles = Vec::from_iter(main.values().chain(custom.values()));
    anyhow::ensure!(!corefiles.is_empty(), "this cluster has no ConfigMap kube-system/coredns");
    let zones = outermost_plain(&server.zones());
    let is_sent = |zone: &Name| corefiles.iter().any(|it| corefile::forwards(it, zone, address));
    let hosts = |zones: &[Name]| Vec::from_iter(zones.iter().map(Name::host)).join(", ");
    let missed = Vec::from_iter(zones.iter().filter(|zone| !is_sent(zone)).cloned());
    let (_, left_out) = corefile::with_zonelet(&main, Some(&custom), &missed, address);
    let reasons = String::from_iter(left_out.keys().map(|why| format!("; {}", Printable(why))));
    Ok(match missed.is_empty() {
        true => Finding::ok("coredns", format!("it sends {} to {address}", hosts(&zones))),
        false => Finding::warning(
            "coredns",
            format!(
                "it does not send {} to {address}, so pods do not ask zonelet{reasons}",
                hosts(&missed)
            ),
            resolver::Target::new(SocketAddr::new(address, 53), &missed)
                .coredns_fix(&server.status.environment, &api.kubectl("kube-system")),
        ),
    })
}

fn service(api: &Api, Replica { namespace, instance, .. }: &Replica) -> anyhow::Result<Finding> {
    let slices = api.list(&format!(
        "/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices?labelSelector={INSTANCE}={instance}"
    ))?;
    let is_for_dns =
        |slice: &&serde_json::Value| each(&slice["ports"]).any(|it| it["name"] == "dns");
    let endpoints = slices.iter().filter(is_for_dns).flat_map(|slice| each(&slice["endpoints"]));
    Ok(match endpoints.filter(|it| it["conditions"]["ready"] == true).count() {
        0 => Finding::problem(
            "service",
            format!("no Service in {namespace} leads to a ready replica's DNS port"),
            format!("{} get services,endpointslices,pods", api.kubectl(namespace)),
        ),
        count => Finding::ok(
            "service",
            format!("it has {}", zonelet::support::count(count, "ready endpoint")),
        ),
    })
}

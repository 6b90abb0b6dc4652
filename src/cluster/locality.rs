//! Whether a cluster is a developer's own, which zonelet may change unasked. An API server on
//! loopback proves little, as a tunnel to any cluster ends there.

use crate::invalid::Invalid;
use crate::setting::Setting;
use std::net::{IpAddr, UdpSocket};
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use super::api::{self, FORBIDDEN, Failure};

/// How the tools for local clusters start the names of their contexts or nodes.
const LOCAL_NAMES: [&str; 9] = [
    "kind-",
    "k3d-",
    "minikube",
    "docker-desktop",
    "desktop-",
    "rancher-desktop",
    "orbstack",
    "colima",
    "lima-",
];
/// The schemes of a node's `providerID` that no cloud stands behind.
const LOCAL_PROVIDERS: [&str; 4] = ["kind", "k3s", "rke2", "docker"];
/// Parts of the names that clouds give to contexts.
const CLOUD_CONTEXTS: [&str; 3] = ["arn:aws", ".eksctl.io", "gke_"];
/// A local cluster has fewer, and a cloud shows in the first.
const MAX_NODES: u32 = 20;

/// What the kubeconfig says of a cluster.
#[derive(Debug, Clone)]
pub struct Origin {
    pub context: String,
    pub url: http::Uri,
    /// Whether the credentials come from a program or a provider, as in clouds.
    pub signs_in: bool,
}

/// The error completes "the cluster is not local, as".
pub type Locality = Result<(), Invalid>;

impl Origin {
    /// Fails if the API server gives no answer.
    pub async fn judge(&self, client: &kube::Client, limit: Duration) -> Result<Locality, Failure> {
        if let Err(why) = self.judge_without_nodes() {
            return Ok(Err(why));
        }
        let (nodes, first) = (Api::<Node>::all(client.clone()), ListParams::default());
        match api::within(limit, nodes.list(&first.limit(MAX_NODES))).await {
            Ok(nodes) => Ok(self.judge_by(&nodes.items)),
            Err(failure) if failure.code == FORBIDDEN => Ok(self.judge_by(&[])),
            Err(failure) => Err(failure),
        }
    }

    /// What no node can outweigh.
    fn judge_without_nodes(&self) -> Locality {
        let is_private = matches!(host(&self.url).parse(), Ok(IpAddr::V4(ip)) if ip.is_private());
        if CLOUD_CONTEXTS.iter().any(|part| self.context.contains(part)) {
            Err("its context is named as a cloud's".into())
        } else if !(is_local_name(&self.context) || is_loopback(&self.url) || is_private) {
            Err("its API server is on another machine".into())
        } else {
            Ok(())
        }
    }

    /// `nodes` is empty too if they may not be listed.
    fn judge_by(&self, nodes: &[Node]) -> Locality {
        self.judge_without_nodes()?;
        let in_cloud =
            |node| Some((node, provider(node).filter(|it| !LOCAL_PROVIDERS.contains(&&**it))?));
        if let Some((node, provider)) = nodes.iter().find_map(in_cloud) {
            return Err(invalid!("its node {:?} is run by {provider:?}", node.name_any()));
        }
        match nodes.iter().find(|node| !is_local_node(node)) {
            _ if is_local_name(&self.context) => Ok(()),
            Some(node) => Err(invalid!("its node {:?} may be another machine", node.name_any())),
            None if !nodes.is_empty() => Ok(()),
            None if !is_loopback(&self.url) => Err("its API server is on another machine".into()),
            None if self.signs_in => Err("its credentials come from a sign-in".into()),
            None => Ok(()),
        }
    }
}

/// What `--write auto` comes to in a cluster that is not local.
pub fn only_reading(why: &str) -> String {
    format!("only reading, as {why}; {} allows writes", Setting::Write.with("on"))
}

fn is_local_name(name: &str) -> bool {
    LOCAL_NAMES.iter().any(|start| name.starts_with(start))
}

fn provider(node: &Node) -> Option<String> {
    let id = node.spec.as_ref()?.provider_id.as_deref().filter(|id| !id.is_empty())?;
    id.split("://").next().map(Into::into)
}

/// A local tool has made it, or it is this very machine, as with k3s or MicroK8s.
fn is_local_node(node: &Node) -> bool {
    let is_own = |ip: IpAddr| UdpSocket::bind((ip, 0)).is_ok();
    let addresses = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
    let mut internal = addresses.filter(|it| it.type_ == "InternalIP");
    is_local_name(&node.name_any())
        || node.labels().contains_key("minikube.k8s.io/name")
        || provider(node).is_some_and(|it| it == "kind" || it == "docker")
        || internal.any(|it| it.address.parse().is_ok_and(is_own))
}

fn host(url: &http::Uri) -> &str {
    url.host().unwrap_or_default().trim_matches(['[', ']'])
}

pub fn is_loopback(url: &http::Uri) -> bool {
    // k3d writes 0.0.0.0, which also means this machine.
    let is_local = |ip: IpAddr| ip.to_canonical().is_loopback() || ip.is_unspecified();
    host(url).eq_ignore_ascii_case("localhost") || host(url).parse().is_ok_and(is_local)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_nodes_and_the_context_count_besides_the_address() {
        let node = |name: &str, provider: &str, label: &str, ip: &str| {
            let node = json!({
                "metadata": {"name": name, "labels": {label: ""}},
                "spec": {"providerID": provider},
                "status": {"addresses": [{"type": "InternalIP", "address": ip}]},
            });
            vec![serde_json::from_value::<Node>(node).unwrap()]
        };
        let plain = |name, provider| node(name, provider, "a", "192.0.2.1");
        let minikube = || node("dev", "", "minikube.k8s.io/name", "192.0.2.1");
        for (context, host, nodes, is_local) in [
            ("test", "127.0.0.1:6443", vec![], true),
            ("test", "[::1]:6443", vec![], true),
            ("test", "LOCALHOST", vec![], true),
            ("test", "192.168.0.1", vec![], false),
            ("test", "localhost.example.com", vec![], false),
            ("test", "127.0.0.1.nip.io", vec![], false),
            ("signs-in", "127.0.0.1", vec![], false),
            ("arn:aws:eks:eu-west-1:1:cluster/a", "127.0.0.1", vec![], false),
            ("prod", "127.0.0.1", plain("a", "aws:///eu-west-1a/i-1"), false),
            ("kind-of-prod", "127.0.0.1", plain("a", "gce://a/b/c"), false),
            ("prod", "127.0.0.1", plain("rack-1", ""), false),
            ("default", "127.0.0.1", plain("rack-1", "k3s://rack-1"), false),
            ("default", "127.0.0.1", node("laptop", "k3s://laptop", "a", "127.0.0.1"), true),
            ("renamed", "127.0.0.1", plain("a-control-plane", "kind://docker/a/a"), true),
            ("renamed", "0.0.0.0:6550", plain("k3d-a-server-0", "k3s://k3d-a-server-0"), true),
            ("shared", "192.0.2.9", plain("a-control-plane", "kind://docker/a/a"), false),
            ("dev", "192.168.49.2:8443", minikube(), true),
            ("docker-desktop", "kubernetes.docker.internal", plain("a", ""), true),
        ] {
            let url = format!("https://{host}").parse().unwrap();
            let origin = Origin { context: context.into(), url, signs_in: context == "signs-in" };
            assert_eq!(origin.judge_by(&nodes).is_ok(), is_local, "{context} at {host}");
        }
    }
}

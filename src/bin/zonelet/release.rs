//! The zonelet in a cluster: finds its pods, and forwards a local port to one.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Context as _;
use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use zonelet::support::api;
use zonelet::support::api::FORBIDDEN;

use super::api::{Api, each, text};
use super::installs;

const SELECTOR: &str = "app.kubernetes.io/name=zonelet";
pub const INSTANCE: &str = "app.kubernetes.io/instance";

/// The pods of one install.
pub struct Release {
    pub api: Api,
    /// At least one, the ready ones first.
    pub replicas: Vec<Replica>,
}

#[derive(Clone)]
pub struct Replica {
    pub namespace: String,
    pub instance: String,
    pub name: String,
    pub is_ready: bool,
    http_port: u16,
}

impl Release {
    /// `None` if there is no kubeconfig, or the cluster runs no zonelet.
    pub fn find(context: Option<String>, namespace: Option<&str>) -> anyhow::Result<Option<Self>> {
        if context.is_none() && Api::current_context().is_none() {
            return Ok(None);
        }
        let api = Api::open(context)?;
        api.check_reach()?;
        Self::in_cluster(api, namespace)
    }

    pub fn in_cluster(api: Api, namespace: Option<&str>) -> anyhow::Result<Option<Self>> {
        let replicas = api.runtime.block_on(async {
            match replicas(&api.client, namespace).await {
                Err(failure) if failure.code == FORBIDDEN && namespace.is_none() => {
                    replicas(&api.client, Some(installs::NAME)).await
                }
                listed => listed,
            }
        });
        let mut replicas =
            replicas.with_context(|| format!("cannot list pods in {}", api.context))?;
        let Some(first) = replicas.first().cloned() else { return Ok(None) };
        replicas.retain(|other| other.is_beside(&first));
        Ok(Some(Self { api, replicas }))
    }

    /// A port of this machine that leads to the replica's HTTP port, for as long as `self` lives.
    /// If it `moves`, another replica takes the place of one that is gone.
    pub fn forward(&self, replica: &Replica, moves: bool) -> anyhow::Result<SocketAddr> {
        let (client, mut replica) = (self.api.client.clone(), replica.clone());
        self.api.runtime.block_on(async {
            // Found now, a missing right gets a message. Later it only closes a connection.
            replica.open(&client).await.with_context(|| {
                format!("cannot forward a port to {replica}, as `kubectl port-forward` would")
            })?;
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
            let address = listener.local_addr()?;
            tokio::spawn(async move {
                while let Ok((local, _)) = listener.accept().await {
                    if replica.relay(&client, local).await.is_err() && moves {
                        replica = replica.successor(&client).await.unwrap_or(replica);
                    }
                }
            });
            Ok(address)
        })
    }
}

/// Those of one install come together, and first those in the namespace that `install` uses.
async fn replicas(
    client: &kube::Client,
    namespace: Option<&str>,
) -> Result<Vec<Replica>, api::Failure> {
    // As JSON, since the code that reads a typed Pod takes most of a megabyte.
    let scope = namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
    let request = http::Request::get(format!("/api/v1{scope}/pods?labelSelector={SELECTOR}"));
    let request = request.body(Vec::new()).map_err(api::Failure::caused_by)?;
    let pods: Value = api::within(api::TIMEOUT, client.request(request)).await?;
    let mut all = Vec::from_iter(each(&pods["items"]).filter_map(Replica::of));
    all.sort_by_key(|it| {
        (it.namespace != installs::NAME, it.namespace.clone(), it.instance.clone(), !it.is_ready)
    });
    Ok(all)
}

impl Replica {
    /// The chart's other pods, such as its hooks, have no `/readyz` probe.
    fn of(pod: &Value) -> Option<Self> {
        let (metadata, server) = (&pod["metadata"], &pod["spec"]["containers"][0]);
        let probe = &server["readinessProbe"]["httpGet"];
        if probe["path"] != "/readyz" || !metadata["deletionTimestamp"].is_null() {
            return None;
        }
        let named = each(&server["ports"]).find(|port| port["name"] == probe["port"]);
        let port = named.map_or(&probe["port"], |port| &port["containerPort"]);
        let mut conditions = each(&pod["status"]["conditions"]);
        Some(Self {
            namespace: text(&metadata["namespace"]).into(),
            instance: text(&metadata["labels"][INSTANCE]).into(),
            name: text(&metadata["name"]).into(),
            is_ready: conditions.any(|it| it["type"] == "Ready" && it["status"] == "True"),
            http_port: port.as_u64()?.try_into().ok()?,
        })
    }

    fn is_beside(&self, other: &Self) -> bool {
        (&self.namespace, &self.instance) == (&other.namespace, &other.instance)
    }

    async fn open(&self, client: &kube::Client) -> Result<kube::api::Portforwarder, api::Failure> {
        let pods = kube::Api::<Pod>::namespaced(client.clone(), &self.namespace);
        api::within(api::TIMEOUT, pods.portforward(&self.name, &[self.http_port])).await
    }

    async fn relay(&self, client: &kube::Client, mut local: TcpStream) -> anyhow::Result<()> {
        let mut forwarder = self.open(client).await?;
        let mut remote = forwarder.take_stream(self.http_port).context("no stream")?;
        tokio::spawn(async move {
            _ = tokio::io::copy_bidirectional(&mut local, &mut remote).await;
            forwarder.abort();
        });
        Ok(())
    }

    async fn successor(&self, client: &kube::Client) -> Option<Self> {
        let all = replicas(client, Some(&self.namespace)).await.ok()?;
        all.into_iter().find(|other| other.is_beside(self))
    }
}

impl std::fmt::Display for Replica {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the pod {}/{}", self.namespace, self.name)
    }
}

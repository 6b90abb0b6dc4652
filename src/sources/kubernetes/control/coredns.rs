//! Keeps zonelet's block in CoreDNS's ConfigMap.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::writer::Writer;
use crate::cluster::api::{self, CONFLICT, FORBIDDEN, Failure};
use crate::dns::name::Name;
use crate::feed::Feed;
use crate::sources::kubernetes::corefile::{self, CUSTOM, Data, LeftOut, MAIN, MAIN_KEY};
use crate::sources::kubernetes::object::MANAGER;
use crate::text::problem::Printable;

/// Far less than the kubelet takes to pass a change on, so a clashing block seldom gets through.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// Marks a ConfigMap that was made for the block, and so goes with it.
const CREATED: &str = "zonelet/created";

/// A ConfigMap in `kube-system`, as it was read.
pub struct CoreDnsConfig {
    api: Api<ConfigMap>,
    name: String,
    found: Option<ConfigMap>,
}

impl CoreDnsConfig {
    pub async fn read(client: &Client, name: &str) -> Result<Self, Failure> {
        let api = Api::<ConfigMap>::namespaced(client.clone(), "kube-system");
        let found = api::within(api::TIMEOUT, api.get_opt(name)).await?;
        Ok(Self { api, name: name.into(), found })
    }

    pub fn data(&self) -> Data {
        self.found.as_ref().and_then(|found| found.data.clone()).unwrap_or_default()
    }

    /// Changes the keys that differ, unless someone has changed the object since it was read.
    pub async fn write(&self, new: &Data) -> Result<(), Failure> {
        let (Self { api, name, found }, old) = (self, self.data());
        let params = PatchParams::apply(MANAGER);
        let write = async {
            match found {
                _ if old == *new => Ok(()),
                // Unlike a create, an apply can be granted for one name.
                None => {
                    let metadata = json!({"name": name, "annotations": {CREATED: ""}});
                    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": new});
                    api.patch(name, &params, &Patch::Apply(object)).await.map(drop)
                }
                Some(found) if new.is_empty() && found.annotations().contains_key(CREATED) => {
                    let unchanged =
                        Preconditions { resource_version: found.resource_version(), uid: None };
                    api.delete(name, &DeleteParams::default().preconditions(unchanged))
                        .await
                        .map(drop)
                }
                Some(found) => {
                    let keys =
                        old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key));
                    let data = BTreeMap::from_iter(keys.map(|key| (key, new.get(key))));
                    let patch = json!({"metadata": {"resourceVersion": found.resource_version()}, "data": data});
                    api.patch(name, &params, &Patch::Merge(patch)).await.map(drop)
                }
            }
        };
        api::within(api::TIMEOUT, write).await
    }
}

/// Has the ConfigMap `name` send every zone to `server`, for as long as this replica leads. The
/// server must be ready, or a zone whose source is still loading would drop out of the block.
pub async fn keep(client: Client, name: String, server: IpAddr, feed: Feed, writer: Arc<Writer>) {
    let mut told = Vec::new();
    loop {
        if writer.is_leading() {
            let mut zones = Vec::from_iter(feed.served().zones().map(|it| it.apex().clone()));
            zones.sort();
            let warnings = match pass(&client, &name, server, &zones).await {
                Ok(left_out) => Vec::from_iter(left_out.into_iter().map(|(why, zones)| {
                    let zones = Vec::from_iter(zones.iter().map(Name::host)).join(" ");
                    format!("CoreDNS does not send {zones} to zonelet: {}", Printable(&why))
                })),
                Err(failure) if failure.code == CONFLICT => told.clone(),
                Err(failure) => {
                    vec![format!("the block in kube-system/{name} cannot be kept: {failure}")]
                }
            };
            for warning in warnings.iter().filter(|it| !told.contains(it)) {
                tracing::warn!("{warning}");
            }
            told = warnings;
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

async fn pass(
    client: &Client,
    name: &str,
    server: IpAddr,
    zones: &[Name],
) -> Result<LeftOut, Failure> {
    let config = CoreDnsConfig::read(client, name).await?;
    let data = config.data();
    // Most Corefiles import nothing, and a role need not grant what is not imported.
    let other = match data.get(MAIN_KEY) {
        Some(corefile) if !corefile.contains("custom/*") => None,
        Some(_) => match CoreDnsConfig::read(client, CUSTOM).await {
            Err(failure) if failure.code == FORBIDDEN => None,
            custom => Some(custom?.data()),
        },
        None => Some(CoreDnsConfig::read(client, MAIN).await?.data()),
    };
    let (data, left_out) = corefile::with_zonelet(&data, other.as_ref(), zones, server);
    config.write(&data).await?;
    Ok(left_out)
}

//! Reads all that a namespace stores at once, and serves none of it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use super::backup::Backup;
use super::layers::{self, Head, Stack};
use super::model::{Written, WrittenZone};
use super::{StorageError, format};
use crate::cluster::api::{FORBIDDEN, Failure, TIMEOUT, await_start, within};
use crate::cluster::connection::Connection;
use crate::invalid::Invalid;
use crate::tasks::Tasks;

/// A write may merge a zone's chunks away between the list of heads and their turn.
const TRIES: usize = 5;

fn heads() -> ListParams {
    ListParams::default().labels(&format::LABELS.map(|(k, v)| format!("{k}={v}")).join(","))
}

/// Whether the connection's namespace has any zone. One that may not be read has none.
pub async fn has_zones(connection: &Connection, patience: Duration) -> Result<bool, Failure> {
    let api = Api::<ConfigMap>::namespaced(connection.client.clone(), &connection.namespace);
    let params = heads().limit(1);
    let mut listed = within(patience, api.list_metadata(&params)).await;
    if listed.as_ref().is_err_and(|failure| failure.code == FORBIDDEN) {
        let started = tokio::time::timeout(patience, await_start(&connection.client)).await;
        started.map_err(|_| Failure::late(patience))?;
        listed = within(patience, api.list_metadata(&params)).await;
    }
    match listed {
        Err(failure) if failure.code == FORBIDDEN => Ok(false),
        listed => Ok(!listed?.items.is_empty()),
    }
}

/// The other namespaces that have zones, as far as the connection may see them.
pub async fn others(connection: &Connection) -> Result<BTreeSet<String>, Failure> {
    let api = Api::<ConfigMap>::all(connection.client.clone());
    let heads = match within(TIMEOUT, api.list_metadata(&heads())).await {
        Err(failure) if failure.code == FORBIDDEN => Vec::new(),
        listed => listed?.items,
    };
    let namespaces = heads.iter().filter_map(ResourceExt::namespace);
    Ok(namespaces.filter(|it| *it != connection.namespace).collect())
}

/// The zones as of one list of their heads, and the keys if they may be read. `known` has the layers
/// that need not be fetched, by the name of their head.
pub async fn read(
    Connection { client, namespace, .. }: &Connection,
    mut known: BTreeMap<String, Stack>,
    tasks: &Tasks,
) -> Result<Backup, StorageError> {
    let failed = |why: &str| {
        StorageError::Failed(format!("the namespace {namespace} cannot be read whole: {why}"))
    };
    let (config_maps, mut tries) = (Api::namespaced(client.clone(), namespace), 1..TRIES);
    let mut state = loop {
        match read_zones(&config_maps, &mut known, tasks).await {
            Ok(state) => break state,
            Err(Unread::Damaged(_)) if tries.next().is_some() => {}
            Err(Unread::Damaged(why)) => return Err(failed(&why)),
            Err(Unread::Failed(failure)) => return Err(failed(&failure.message)),
        }
    };
    let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
    let secret = match within(TIMEOUT, secrets.get_opt(format::KEYS_OBJECT)).await {
        Err(failure) if failure.code == FORBIDDEN => return Ok(Backup { state, has_keys: false }),
        secret => secret.map_err(|failure| failed(&failure.message))?,
    };
    if let Some(secret) = secret {
        let bytes = secret.data.unwrap_or_default().remove(format::KEYS_ENTRY).unwrap_or_default();
        format::read_keys(&String::from_utf8_lossy(&bytes.0), &mut state)
            .map_err(|why| failed(&format!("the Secret {}: {why}", format::KEYS_OBJECT)))?;
    }
    Ok(Backup::of(state))
}

enum Unread {
    Failed(Failure),
    Damaged(Invalid),
}

async fn read_zones(
    api: &Api<ConfigMap>,
    known: &mut BTreeMap<String, Stack>,
    tasks: &Tasks,
) -> Result<Written, Unread> {
    let mut state = Written::default();
    for head in within(TIMEOUT, api.list(&heads())).await.map_err(Unread::Failed)? {
        let stack = known.entry(head.name_any()).or_default();
        state.insert(read_zone(api, head, stack, tasks).await?);
    }
    Ok(state)
}

async fn read_zone(
    api: &Api<ConfigMap>,
    head: ConfigMap,
    stack: &mut Stack,
    tasks: &Tasks,
) -> Result<WrittenZone, Unread> {
    let name = head.name_any();
    let damaged = |why| Unread::Damaged(invalid!("the ConfigMap {name}: {why}"));
    let entry = |object: ConfigMap, key| object.data?.remove(key);
    let head =
        Head::parse(&entry(head, layers::HEAD_ENTRY).unwrap_or_default()).map_err(damaged)?;
    let (shared, missing) = stack.shared_with(&head);
    let mut texts = vec![String::new(); missing.len()];
    for (layer, text) in missing.iter().zip(&mut texts).rev() {
        for chunk_name in layer.chunk_names(&name) {
            let chunk = within(TIMEOUT, api.get_opt(&chunk_name)).await.map_err(Unread::Failed)?;
            let part = chunk.and_then(|chunk| entry(chunk, layers::CHUNK_ENTRY));
            *text += &part.ok_or_else(|| damaged(invalid!("its chunk {chunk_name} is missing")))?;
        }
    }
    let zone;
    (zone, *stack) = tasks.blocking(move || shared.read(head, &texts)).await.map_err(damaged)?;
    Ok(zone)
}

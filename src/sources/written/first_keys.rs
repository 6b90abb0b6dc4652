//! Makes a key for each zone that is to be signed and has none.

use std::sync::Arc;
use std::time::Duration;

use super::Service;
use crate::dns::name::Name;
use crate::feed::health::Reporter;
use crate::setting::Setting;
use crate::storage::model::Written;
use crate::storage::signing_key::SigningKey;
use crate::storage::{Scope, StorageError};
use crate::text::problem::Printable;

/// Its name among the sources.
pub const NAME: &str = "signing keys";
const RETRY_AFTER: Duration = Duration::from_secs(2);

/// Of replicas that start together, one stores its key, and the others find it.
pub async fn make(service: &Service) -> Result<(), StorageError> {
    let lacks = |state: &Written, apex: &Name| !state.signing_keys_of(apex).are_active();
    for apex in &service.config.sign {
        if !lacks(&service.storage.served(), apex)
            || !lacks(&*service.storage.latest(Some(Scope::Keys)).await?, apex)
        {
            continue;
        }
        let (zone, key) =
            (apex.clone(), SigningKey::generate().map_err(|why| StorageError::Failed(why.into()))?);
        let tag = key.dnskey().tag();
        let edit =
            move |state: &mut Written| state.ensure_signed(&zone, &key).map_err(StorageError::from);
        if service.storage.change(Scope::Keys, edit).await? {
            let host = apex.host();
            tracing::info!("{host} has the new key {tag}; see `zonelet trust-anchor {host}`");
        }
    }
    Ok(())
}

/// Goes on doing so, as a cluster may be away at first, and its Secret may be deleted.
pub async fn keep(service: Arc<Service>, health: Reporter) {
    let changes = service.feed.record_changes();
    let mut has_checked_zones = false;
    loop {
        if let Err(why) = make(&service).await {
            let is_new = match service.storage.is_optional() {
                true => health.loaded(Some(why.to_string())),
                false => health.failing(why.to_string()),
            };
            if is_new {
                tracing::warn!("zones cannot be signed yet: {}", Printable(&why.to_string()));
            }
            tokio::time::sleep(RETRY_AFTER).await;
            continue;
        }
        health.synced();
        if !std::mem::replace(&mut has_checked_zones, true) {
            service.feed.server_ready().await;
            let is_stray = |apex: &&Name| service.feed.served().zone(apex.wire()).is_none();
            for host in service.config.sign.iter().filter(is_stray).map(Name::host) {
                let fix = Setting::Zone.with(&host);
                tracing::warn!("{host} is to be signed, but is no zone; {fix} would serve it");
            }
        }
        changes.next().await;
    }
}

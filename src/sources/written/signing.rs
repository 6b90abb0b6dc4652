//! What a zone notes of its signing keys. In a cluster the keys are stored apart, where a replica
//! may be unable to read them, and must still know not to serve the zone unsigned.

use std::sync::Arc;

use super::Service;
use crate::dns::name::Name;
use crate::storage::model::Written;
use crate::storage::{Scope, StorageError};

/// Marks the zones that were signed without a mark, as by an import or an earlier release.
pub async fn mark_signed_zones(service: Arc<Service>) {
    service.feed.server_ready().await;
    let state = service.storage.served();
    for (apex, keys) in state.signing_keys.iter().filter(|_| !service.storage.is_local()) {
        let is_known =
            service.config.sign.contains(apex) || state.zone(apex).header.metadata.is_signed();
        if keys.are_active() && !is_known {
            // The next start tries again.
            _ = service.storage.change(Scope::Zone(apex.clone()), mark(apex.clone())).await;
        }
    }
}

fn mark(apex: Name) -> impl Fn(&mut Written) -> Result<(), StorageError> {
    move |state| {
        let is_signed = state.signing_keys_of(&apex).are_active();
        state.edit_zone(&apex, |zone| {
            zone.header.metadata.set_signed(is_signed);
            Ok(())
        })
    }
}

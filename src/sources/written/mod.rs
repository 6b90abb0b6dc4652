//! Records that clients write, through the PowerDNS API or RFC 2136 updates.
#![cfg_attr(
    not(feature = "cli"),
    allow(dead_code, reason = "parts serve only the API or importer")
)]

pub mod first_keys;
pub mod metrics;
pub mod update;
pub mod warnings;

use std::sync::Arc;

use arc_swap::ArcSwap;

use self::metrics::Metrics;
use crate::access::AccessConfig;
use crate::access::keys::Keyring;
use crate::authority::store::{Snapshot, Table};
use crate::dns::name::Name;
use crate::dns::tsig;
use crate::feed::Feed;
use crate::storage::edit::Edit;
use crate::storage::model::{Origin, Written, WrittenZone};
use crate::storage::unsound::UnsoundSet;
use crate::storage::{Scope, Storage, StorageError};

/// What the API, updates, secondary zones and transfers share.
pub struct Service {
    pub config: AccessConfig,
    pub feed: Feed,
    pub keyring: Arc<ArcSwap<Keyring>>,
    pub storage: Storage,
    pub metrics: Metrics,
}

impl Service {
    /// Changes a zone that exists, all or nothing. On success the change is durable and is being
    /// served. In a race with another replica, `change` runs again.
    pub async fn change_zone<T, E>(
        &self,
        apex: &Name,
        change: impl Fn(&mut OpenZone<'_>) -> Result<T, E> + Send + Sync + 'static,
    ) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<Refusal> + From<StorageError> + Send + 'static,
    {
        let (feed, scope, apex) = (self.feed.clone(), Scope::Zone(apex.clone()), apex.clone());
        let transaction = move |state: &mut Written| {
            let served = &feed.served();
            let origin = state.origin(&apex, served).ok_or(Refusal::NoZone)?;
            state.edit_zone(&apex, |zone| change(&mut OpenZone { zone, origin, served }))
        };
        self.storage.change(scope, transaction).await
    }

    /// The TSIG key of this name. A key file beats the API.
    pub fn key(&self, name: &Name, state: &Written) -> Option<tsig::Key> {
        self.keyring.load().tsig.get(name).or(state.keys.get(name)).cloned()
    }
}

/// Why a client's change is not made.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("there is no such zone")]
    NoZone,
    #[error("{0} is read-only: {1}")]
    ReadOnly(Name, &'static str),
    #[error(transparent)]
    Unsound(#[from] UnsoundSet),
}

/// A copy of a zone that a client is changing.
pub struct OpenZone<'a> {
    pub zone: &'a mut WrittenZone,
    pub origin: Origin,
    /// What all sources serve, with every earlier write in it.
    pub served: &'a Snapshot,
}

impl OpenZone<'_> {
    pub fn check_writable(&self) -> Result<(), Refusal> {
        let why = self.origin.read_only_because();
        why.map_or(Ok(()), |why| Err(Refusal::ReadOnly(self.zone.apex.clone(), why)))
    }

    /// Changes the records, if clients may and the zone stays sound.
    pub fn edit<T, E: From<Refusal>>(
        &mut self,
        fill: impl FnOnce(&mut Edit<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        self.check_writable()?;
        let file = writable_file(self.served, &self.zone.apex);
        let mut edit = Edit::new(self.zone, file);
        let result = fill(&mut edit)?;
        edit.commit().map_err(Refusal::from)?;
        Ok(result)
    }
}

/// A zone's file, if clients may replace its sets.
pub fn writable_file<'a>(served: &'a Snapshot, apex: &Name) -> Option<&'a Table> {
    served.zone(apex.wire()).filter(|zone| zone.settings().writable)?.file()
}

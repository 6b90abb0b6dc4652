//! Records that clients write, through the PowerDNS API or RFC 2136 updates.
#![cfg_attr(
    not(feature = "cli"),
    allow(dead_code, reason = "parts serve only the API or importer")
)]

pub mod first_keys;
pub mod metrics;
pub mod signing;
pub mod update;
pub mod warnings;

use std::sync::Arc;

use arc_swap::ArcSwap;

use self::metrics::Metrics;
use crate::access::AccessConfig;
use crate::access::keys::Keyring;
use crate::authority::store::{Snapshot, Table, Version};
use crate::clock::unix_time;
use crate::dns::name::Name;
use crate::dns::{serial, tsig};
use crate::feed::Feed;
use crate::feed::health::SourceStatus;
use crate::storage::edit::Edit;
use crate::storage::model::{self, Origin, Written, WrittenZone};
use crate::storage::unsound::UnsoundSet;
use crate::storage::{Scope, Storage, StorageError};

/// Each change of one serves all of them anew.
const MAX_OVERRIDES: usize = 10_000;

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
            let may_have_file = feed.health.has_source(SourceStatus::ZONE_FILES);
            let is_file_away = may_have_file
                && origin == Origin::Generated
                && served.zone(apex.wire()).is_some_and(|zone| zone.settings().writable);
            state.edit_zone(&apex, |zone| {
                change(&mut OpenZone { zone, origin, served, is_file_away })
            })
        };
        self.storage.change(scope, transaction).await
    }

    /// The same for the names outside every zone, which are stored under the root.
    pub async fn change_overrides<E: From<Refusal> + From<StorageError> + Send + 'static>(
        &self,
        fill: impl Fn(&mut Edit<'_>) -> Result<(), E> + Send + Sync + 'static,
    ) -> Result<(), E> {
        let transaction = move |state: &mut Written| {
            state.edit_zone(&Name::root(), |zone| {
                let mut edit = Edit::new(zone, None);
                fill(&mut edit)?;
                edit.commit().map_err(Refusal::from)?;
                match zone.names.len() {
                    0..=MAX_OVERRIDES => Ok(()),
                    _ => Err(Refusal::TooManyOverrides.into()),
                }
            })
        };
        self.storage.change(Scope::Zone(Name::root()), transaction).await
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
    #[error("at most {MAX_OVERRIDES} names can be set outside the zones; give them a zone")]
    TooManyOverrides,
    #[error(transparent)]
    Unsound(#[from] UnsoundSet),
}

/// A copy of a zone that a client is changing.
pub struct OpenZone<'a> {
    pub zone: &'a mut WrittenZone,
    pub origin: Origin,
    /// What all sources serve, with every earlier write in it.
    pub served: &'a Snapshot,
    /// What a write would replace or delete is then not known.
    is_file_away: bool,
}

impl OpenZone<'_> {
    pub fn check_writable(&self) -> Result<(), Refusal> {
        let away = "it is writable, but its file is missing; bring that back, or drop writable";
        let why = self.origin.read_only_because().or(self.is_file_away.then_some(away));
        why.map_or(Ok(()), |why| Err(Refusal::ReadOnly(self.zone.apex.clone(), why)))
    }

    /// Changes the records, if clients may and the zone stays sound.
    pub fn edit<T, E: From<Refusal>>(
        &mut self,
        fill: impl FnOnce(&mut Edit<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        self.check_writable()?;
        let file = writable_file(self.served, &self.zone.apex);
        let before = self.zone.names.clone();
        let mut edit = Edit::new(self.zone, file);
        let result = fill(&mut edit)?;
        edit.commit().map_err(Refusal::from)?;
        // The others have a SOA of their own, which follows the client's rule.
        let lacks_soa = matches!(self.origin, Origin::Generated | Origin::WritableFile);
        if lacks_soa && model::changes(&before, &self.zone.names).next().is_some() {
            self.reserve_serial();
        }
        Ok(result)
    }

    /// Steps the serial that is served, in the same write as the change that it stands for.
    pub fn reserve_serial(&mut self) {
        let Some(zone) = self.served.zone(self.zone.apex.wire()) else { return };
        let Some(next) = zone.serial().map(|serial| serial.wrapping_add(1)) else { return };
        let next = if zone.is_generated() { serial::later(next, unix_time()) } else { next };
        self.zone.header.metadata.set_version(Version::reserved(next));
    }
}

/// A zone's file, if clients may replace its sets.
pub fn writable_file<'a>(served: &'a Snapshot, apex: &Name) -> Option<&'a Table> {
    served.zone(apex.wire()).filter(|zone| zone.settings().writable)?.file()
}

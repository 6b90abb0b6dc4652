//! Sees to it that a serial names one set of records, whatever changes them and whichever replica
//! is asked.
//!
//! Before a zone is transferred, its [`Version`] is stored. Replicas agree on that by
//! compare-and-swap, and none serves a lower serial. Records that change under a stored serial get
//! the next one. Only a stored version enters the journal, so IXFR never starts from records that
//! a secondary may not have.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::journal::Journal;
use crate::authority::store::{Version, Zone};
use crate::clock::unix_time;
use crate::dns::name::Name;
use crate::dns::serial;
use crate::sources::written::Service;
use crate::storage::model::Written;
use crate::storage::{Place, Scope, StorageError};

/// Changes that come faster than this share a serial, and a write.
const ROUND_GAP: Duration = Duration::from_secs(1);
/// How long a replica gets to see the change for which another one has stored a version.
const WATCH_DELAY: Duration = Duration::from_millis(300);
/// How often the store is given the chance to edit serials by the clock.
const IDLE_ROUND: Duration = Duration::from_secs(600);
/// The start of 2026, in Unix seconds.
const CLOCK_START: u32 = 1_767_225_600;

pub struct Versions {
    service: Arc<Service>,
    /// Whether stored versions outlast a restart, and whether other replicas see them.
    is_durable: bool,
    is_shared: bool,
    /// `None` where a secondary may have its version from a replica that this one knows nothing of.
    journal: Option<Mutex<Journal>>,
    /// The versions that this process has made without storing them.
    unstored: Mutex<HashMap<Name, Version>>,
    /// What this process is last known to have served.
    last_seen: Mutex<HashMap<Name, Version>>,
}

impl Versions {
    pub fn new(service: Arc<Service>, place: &Place) -> Self {
        let (is_durable, is_shared) = (place.is_durable(), place.is_shared());
        let is_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        let journal = (is_shared || !is_pod).then(Mutex::default);
        let (unstored, last_seen) = Default::default();
        Self { service, is_durable, is_shared, journal, unstored, last_seen }
    }

    /// The zone as a secondary with this serial holds it, if that is known.
    pub(super) fn find(&self, apex: &Name, serial: u32) -> Option<Arc<Zone>> {
        self.journal()?.find(apex, serial)
    }

    /// The zone to transfer, under a serial that names its records alone.
    pub(super) async fn for_transfer(&self, zone: Arc<Zone>) -> Result<Arc<Zone>, StorageError> {
        let (served, stored) = (zone.version(), self.stored(zone.apex()));
        if served == stored || zone.is_presigned() {
            self.remember(&zone);
            return Ok(zone);
        }
        let must_step = served.is_some_and(|served| served.clashes_with(stored));
        if must_step && self.is_shared {
            sleep(WATCH_DELAY).await;
        }
        match self.store(zone.apex(), None).await {
            Ok(stored) => Ok(stored.unwrap_or(zone)),
            Err(failure @ StorageError::Failed(_)) if must_step => Err(failure),
            Err(StorageError::Refused(_)) => Ok(self.step_unstored(&zone, None).unwrap_or(zone)),
            // Storage that is away does not hold up a zone whose serial is its own.
            Err(_) => Ok(zone),
        }
    }

    /// Steps the serial of each zone whose records change under it. Runs for as long as the server.
    pub async fn follow_changes(&self) {
        let feed = &self.service.feed;
        feed.server_ready().await;
        let changes = feed.record_changes();
        loop {
            let Ok(apexes) = timeout(IDLE_ROUND, changes.next()).await else {
                feed.change(|_| {});
                continue;
            };
            let mut has_stored = false;
            for apex in apexes {
                let Some((zone, served)) = self.served(&apex).await else {
                    self.note_seen(&apex, None);
                    self.journal().iter_mut().for_each(|journal| journal.forget(&apex));
                    continue;
                };
                let seen = self.note_seen(&apex, Some(served));
                let before = seen.or(self.before_start(&zone, served));
                if self.stored(&apex) == Some(served) {
                    self.remember(&zone);
                } else if self.must_store(&zone, served, before) {
                    has_stored = true;
                    // Until a transfer, no secondary has a serial that replicas must agree on.
                    let is_reserved = self.stored(&apex).is_some_and(Version::is_reserved);
                    let stored = match is_reserved {
                        true => None,
                        false => Some(self.store(&apex, before).await),
                    };
                    match stored {
                        Some(Ok(_)) => {}
                        Some(Err(StorageError::Failed(_))) => {
                            self.note_seen(&apex, seen);
                            changes.add([&apex]);
                        }
                        _ => _ = self.step_unstored(&zone, before),
                    }
                }
            }
            if has_stored {
                sleep(ROUND_GAP).await;
            }
        }
    }

    /// Off the async threads, as the first digest of a file reads all of it.
    async fn served(&self, apex: &Name) -> Option<(Arc<Zone>, Version)> {
        let zone = self.service.feed.served().zone(apex.wire())?.clone();
        self.service.feed.tasks().blocking(move || zone.version().map(|it| (zone, it))).await
    }

    fn stored(&self, apex: &Name) -> Option<Version> {
        self.service.storage.served().zone(apex).header.metadata.version()
    }

    /// Without storage, a restart forgets what was added to a file before it. That is taken to differ.
    fn before_start(&self, zone: &Zone, served: Version) -> Option<Version> {
        let is_unknown = !self.is_durable && self.service.config.names_secondaries();
        (is_unknown && zone.adds_to_file()).then_some(Version { digest: !served.digest, ..served })
    }

    /// Whether a version that is not the stored one must be stored, although no transfer asks for it.
    fn must_store(&self, zone: &Zone, served: Version, before: Option<Version>) -> bool {
        let written = self.service.storage.served().zone(zone.apex());
        let keeps_serial = |own| written.next_serial(own, written.api_serial_rule()) == own;
        match written.header.metadata.version() {
            _ if zone.is_presigned() => false,
            // If the records here are as they were, then another replica is ahead, and this one waits.
            Some(stored) if stored.serial == served.serial && !stored.is_reserved() => {
                before.is_none_or(|before| before.digest != served.digest)
            }
            None if zone.is_generated() => {
                self.is_shared && self.service.config.names_secondaries()
            }
            // Its client sets the serials, and no secondary depends on them yet.
            None if written.serial().is_some_and(keeps_serial) => false,
            _ => served.clashes_with(before),
        }
    }

    /// Stores the version of what is served now, and returns the zone under that serial. `before`
    /// is what this replica has served earlier.
    async fn store(
        &self,
        apex: &Name,
        before: Option<Version>,
    ) -> Result<Option<Arc<Zone>>, StorageError> {
        let (feed, name, is_durable) = (self.service.feed.clone(), apex.clone(), self.is_durable);
        // A serial that ran ahead of the clock would go back at a restart.
        let is_early = |zone: &Arc<Zone>| serial_by_clock(zone, is_durable) == zone.serial();
        if !is_durable && feed.served().zone(apex.wire()).is_some_and(is_early) {
            let rest_of_second = 1_000_000_000 - jiff::Timestamp::now().subsec_nanosecond() as u64;
            sleep(Duration::from_nanos(rest_of_second)).await;
        }
        let transaction = move |state: &mut Written| {
            let Some(zone) = feed.served().zone(name.wire()).cloned() else { return Ok(None) };
            state.edit_zone(&name, |written| {
                let metadata = &mut written.header.metadata;
                let next = next_version(&zone, metadata.version(), before, is_durable);
                next.inspect(|next| metadata.set_version(*next));
                Ok::<_, StorageError>(next.map(|next| Arc::new(zone.with_serial(next.serial))))
            })
        };
        let zone = self.service.storage.change(Scope::Zone(apex.clone()), transaction).await?;
        self.note_seen(apex, zone.as_ref().and_then(|zone| zone.version()));
        Ok(zone.inspect(|zone| self.remember(zone)))
    }

    /// Gives the zone a serial that has not named other records, in this process alone.
    fn step_unstored(&self, zone: &Zone, before: Option<Version>) -> Option<Arc<Zone>> {
        let (apex, served) = (zone.apex(), zone.version()?);
        let mut unstored = self.unstored.lock().expect("not poisoned");
        let last = unstored.get(apex).copied().filter(|last| last.serial == served.serial);
        let stored = self.stored(apex).filter(|stored| stored.serial == served.serial);
        // Where a write has reserved the serial, a restart finds at least that one.
        let is_durable = self.is_durable && self.stored(apex).is_some_and(Version::is_reserved);
        let next = next_version(zone, last.or(stored), before, is_durable)?;
        unstored.insert(apex.clone(), next);
        self.note_seen(apex, Some(next));
        self.service.feed.change(|batch| batch.raise_serial(apex, next.serial));
        Some(Arc::new(zone.with_serial(next.serial)))
    }

    /// Returns what was noted before.
    fn note_seen(&self, apex: &Name, version: Option<Version>) -> Option<Version> {
        let mut last_seen = self.last_seen.lock().expect("not poisoned");
        match version {
            Some(version) => last_seen.insert(apex.clone(), version),
            None => last_seen.remove(apex),
        }
    }

    fn remember(&self, zone: &Arc<Zone>) {
        self.journal().iter_mut().for_each(|journal| journal.insert(zone));
    }

    fn journal(&self) -> Option<MutexGuard<'_, Journal>> {
        self.journal.as_ref().map(|journal| journal.lock().expect("not poisoned"))
    }
}

/// The zone's records, under a serial that has not named other ones.
fn next_version(
    zone: &Zone,
    stored: Option<Version>,
    before: Option<Version>,
    is_durable: bool,
) -> Option<Version> {
    let served = zone.version()?;
    if stored == Some(served) {
        return stored;
    }
    let steps = served.clashes_with(stored) || served.clashes_with(before);
    let serial = served.serial.wrapping_add(steps.into());
    // Until a generated zone has a stored version, each replica serves its own time.
    let is_unsettled = zone.is_generated() && stored.is_none_or(|it| it.serial != served.serial);
    let clock = serial_by_clock(zone, is_durable).filter(|_| steps || is_unsettled);
    Some(Version { serial: clock.map_or(serial, |clock| serial::later(serial, clock)), ..served })
}

/// A serial that grows with the time, for a generated zone, or a file's whose version a restart loses.
fn serial_by_clock(zone: &Zone, is_durable: bool) -> Option<u32> {
    match zone.own_serial()? {
        _ if zone.is_generated() => Some(unix_time()),
        own if !is_durable && zone.file().is_some() => {
            Some(own.wrapping_add(unix_time().saturating_sub(CLOCK_START)))
        }
        _ => None,
    }
}

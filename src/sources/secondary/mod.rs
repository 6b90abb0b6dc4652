//! Secondary zones: copies that follow a primary (RFC 1034 section 4.3.5). A copy is stored like a
//! zone that the API made, so it survives a restart and replicas share it.
#![cfg_attr(not(feature = "cli"), allow(dead_code, reason = "parts serve only the API"))]

pub mod copy;
mod fetch;

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::{Notify, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::fetch::Fetched;
use super::written::Service;
use crate::access::Client;
use crate::access::exchange::Denial;
use crate::backoff;
use crate::clock::unix_time;
use crate::dns::name::Name;
use crate::dns::rdata;
use crate::dns::record_type::RecordType;
use crate::dns::wire::{ExtendedError, Rcode};
use crate::feed::Feed;
use crate::feed::health::Reporter;
use crate::invalid::Invalid;
use crate::storage::model::{Following, Kind, Origin, Written, WrittenZone};
use crate::storage::{Scope, StorageError, metadata};
use crate::text::problem::Printable;

const MAX_AT_ONCE: usize = 4;
/// The least pause between two checks of a zone, however many NOTIFY messages come.
const CHECK_GAP: Duration = Duration::from_millis(200);
/// The longest pause between tries for a zone that has no copy.
const MAX_FIRST_RETRY: Duration = Duration::from_secs(30);

/// The tasks that follow zones.
pub struct Followers {
    service: Arc<Service>,
    running: Mutex<BTreeMap<Name, (Arc<Follower>, DropGuard)>>,
    /// Why each zone that is behind, or cannot be followed, is so.
    faults: Mutex<BTreeMap<Name, String>>,
    transfers: Semaphore,
}

#[derive(Default)]
struct Follower {
    wake: Notify,
    wants_whole: AtomicBool,
    /// The Unix time at which the copy was last found current.
    checked_at: AtomicU32,
}

impl Followers {
    pub fn new(service: Arc<Service>) -> Self {
        let (running, faults) = Default::default();
        Self { service, running, faults, transfers: Semaphore::new(MAX_AT_ONCE) }
    }

    /// Takes a primary's word that a zone has changed (RFC 1996).
    pub fn take_notify(&self, apex: &Name, client: &Client) -> Result<(), Denial> {
        let zone = self.service.storage.served().zone(apex);
        let is_primary = |primary: &SocketAddr| primary.ip().to_canonical() == client.address;
        if zone.header.kind != Kind::Slave {
            let text = "no secondary zone here has this name";
            return Err(Denial::new(Rcode::NOTAUTH, ExtendedError::NOT_AUTHORITATIVE, text));
        } else if !zone.header.following.primaries.iter().any(is_primary) {
            return Err(Denial::refused("NOTIFY is taken only from the zone's primaries"));
        }
        self.check_now(apex);
        Ok(())
    }

    /// Asks the primaries now, rather than when the SOA says.
    fn check_now(&self, apex: &Name) {
        if let Some(follower) = self.follower(apex) {
            follower.wake.notify_one();
        }
    }

    /// Fetches the whole zone now, whatever its serial.
    pub fn retrieve(&self, apex: &Name) {
        if let Some(follower) = self.follower(apex) {
            follower.wants_whole.store(true, Relaxed);
            follower.wake.notify_one();
        }
    }

    /// The Unix time at which a zone was last found current, or 0.
    pub fn checked_at(&self, zone: &WrittenZone) -> u32 {
        let here = self.follower(&zone.apex).map_or(0, |it| it.checked_at.load(Relaxed));
        here.max(zone.header.following.checked_at)
    }

    fn follower(&self, apex: &Name) -> Option<Arc<Follower>> {
        self.running().get(apex).map(|(follower, _)| follower.clone())
    }

    fn running(&self) -> MutexGuard<'_, BTreeMap<Name, (Arc<Follower>, DropGuard)>> {
        self.running.lock().expect("not poisoned")
    }

    /// Logs a zone's new fault, and shows the first of all in the source's health.
    fn report(&self, health: &Reporter, apex: &Name, fault: Option<String>) {
        let mut faults = self.faults.lock().expect("not poisoned");
        match fault.map(|why| format!("{}: {why}", apex.host())) {
            Some(fault) if faults.get(apex) != Some(&fault) => {
                tracing::warn!("the secondary zone {}", Printable(&fault));
                faults.insert(apex.clone(), fault);
            }
            Some(_) => {}
            None => _ = faults.remove(apex),
        }
        let summary = faults.values().next().map(|first| match faults.len() - 1 {
            0 => first.clone(),
            more => format!("{first} (and {more} more zones)"),
        });
        health.register("secondary zones").loaded(summary);
    }
}

/// Keeps a task running for each secondary zone, for as long as the server runs.
pub async fn follow_all(followers: Arc<Followers>, feed: Feed) {
    let service = &followers.service;
    let mut changes = service.storage.changes();
    followers.running().clear();
    while !service.storage.has_loaded() {
        _ = timeout(CHECK_GAP, changes.changed()).await;
    }
    feed.spawn(apply_config(followers.clone(), feed.health.clone()));
    let mut known = Arc::new(Written::default());
    loop {
        let state = service.storage.served();
        for (old, new) in known.changed_zones(&state) {
            let apex = &new.apex;
            if new.header.kind != Kind::Slave {
                if followers.running().remove(apex).is_some() {
                    followers.report(&feed.health, apex, None);
                }
            } else if old.header.kind != Kind::Slave {
                let (follower, ended) = (Arc::<Follower>::default(), CancellationToken::new());
                followers
                    .running()
                    .insert(apex.clone(), (follower.clone(), ended.clone().drop_guard()));
                let task = follow(followers.clone(), apex.clone(), follower, feed.health.clone());
                feed.spawn(async move { _ = ended.run_until_cancelled(task).await });
            } else if route(&old) != route(&new) {
                followers.check_now(apex);
            }
        }
        known = state;
        _ = changes.changed().await;
    }
}

/// Whom a zone is asked of, and with which key.
fn route(zone: &WrittenZone) -> (&[SocketAddr], Option<Name>) {
    (&zone.header.following.primaries, zone.header.metadata.names(metadata::PRIMARY_KEY).next())
}

/// Makes the zones that the config names, and removes those that it no longer does.
async fn apply_config(followers: Arc<Followers>, health: Reporter) {
    let service = &followers.service;
    let state = service.storage.served();
    let stored = state.zones.values().filter(|zone| zone.header.following.is_configured);
    let named = service.config.secondary.iter().map(|it| &it.zone);
    for apex in BTreeSet::from_iter(stored.map(|zone| &zone.apex).chain(named)) {
        let (editor, name) = (service.clone(), apex.clone());
        let edit = move |state: &mut Written| configure(&editor, state, &name);
        while let Err(why) = service.storage.change(Scope::Zone(apex.clone()), edit.clone()).await {
            followers.report(&health, apex, Some(why.to_string()));
            let StorageError::Failed(_) = why else { break };
            sleep(Duration::from_secs(5)).await;
        }
    }
}

fn configure(service: &Service, state: &mut Written, apex: &Name) -> Result<(), StorageError> {
    let named = service.config.secondary.iter().filter(|it| it.zone == *apex);
    let primaries: Vec<_> = named.map(|it| it.primary).collect();
    let mut zone = WrittenZone::clone(&state.zone(apex));
    let refused =
        |why: &str| Err(StorageError::Refused(format!("it is not followed, since {why}")));
    match state.origin(apex, &service.feed.served()) {
        _ if primaries.is_empty() && zone.header.following.is_configured => {
            zone = WrittenZone::new(apex.clone());
        }
        _ if primaries.is_empty() => {}
        Some(Origin::File | Origin::WritableFile) => {
            return refused("a zone file has it; drop one");
        }
        _ if zone.header.kind != Kind::Slave && !zone.names.is_empty() => {
            return refused("records were written in it here; delete them, or the zone");
        }
        _ => {
            (zone.header.own_zone, zone.header.kind) = (true, Kind::Slave);
            zone.header.following =
                Following { primaries, is_configured: true, ..zone.header.following };
        }
    }
    state.insert(zone);
    Ok(())
}

/// The SOA's refresh, retry and expire.
fn timers(zone: &WrittenZone) -> Option<[u32; 3]> {
    let soa = zone.get(&zone.apex, RecordType::SOA)?;
    rdata::soa::refresh_retry_expire(&soa.records.first()?.value)
}

async fn follow(followers: Arc<Followers>, apex: Name, follower: Arc<Follower>, health: Reporter) {
    let service = &followers.service;
    let (started_at, mut failures) = (unix_time(), 0);
    loop {
        let whole = follower.wants_whole.swap(false, Relaxed);
        let mut fault = refresh(&followers, &apex, whole).await.err().map(String::from);
        if fault.is_none() {
            follower.checked_at.store(unix_time(), Relaxed);
        } else {
            follower.wants_whole.fetch_or(whole, Relaxed);
        }
        let zone = service.storage.served().zone(&apex);
        // An imported copy, or a zone that was a primary, has never been checked.
        let checked_at = Some(followers.checked_at(&zone)).filter(|at| *at > 0);
        let age = unix_time().saturating_sub(checked_at.unwrap_or(started_at));
        let pause = match (timers(&zone), &mut fault) {
            (Some([refresh, ..]), None) => refresh,
            (Some([_, retry, expire]), Some(_)) if age < expire => retry.min(expire - age),
            (expired, fault) => {
                if expired.is_some()
                    && store(service, &zone, Some(Default::default())).await.is_ok()
                {
                    tracing::warn!("the secondary zone {} has expired", apex.host());
                }
                fault.iter_mut().for_each(|why| why.push_str("; its names give SERVFAIL"));
                failures += 1;
                backoff::pause(failures, Duration::from_secs(1), MAX_FIRST_RETRY).as_secs() as u32
            }
        };
        if fault.is_none() {
            failures = 0;
        }
        followers.report(&health, &apex, fault);
        sleep(CHECK_GAP).await;
        _ = timeout(Duration::from_secs(pause.max(1).into()), follower.wake.notified()).await;
    }
}

/// Brings the copy up to date from the first primary that has a newer one.
async fn refresh(followers: &Followers, apex: &Name, whole: bool) -> Result<(), Invalid> {
    let service = &followers.service;
    let _slot = followers.transfers.acquire().await;
    let state = service.storage.served();
    let zone = state.zone(apex);
    let (primaries, key) = route(&zone);
    let configured = service.config.secondary_key.clone();
    let key = key.or(configured.filter(|_| zone.header.following.is_configured));
    let missing = |name: &Name| format!("there is no TSIG key named {}; add it", name.host());
    let key =
        key.map(|name| service.key(&name, &state).ok_or_else(|| missing(&name))).transpose()?;
    let (mut faults, mut is_current) = (Vec::new(), false);
    for &primary in primaries {
        match fetch::zone(primary, &zone, key.as_ref(), whole, service.feed.tasks()).await {
            // Another primary may be ahead of this one.
            Ok(Fetched::Current) => is_current = true,
            Ok(Fetched::Newer { copy, is_whole }) => {
                let serial = copy.serial().unwrap_or_default();
                store(service, &zone, Some(copy.names)).await?;
                service.metrics.refreshes.count(if is_whole { "complete" } else { "incremental" });
                tracing::info!("{} came from {primary} with serial {serial}", apex.host());
                return Ok(());
            }
            Err(why) => faults.push(format!("its primary {primary} fails: {why}")),
        }
    }
    service.metrics.refreshes.count(if is_current { "current" } else { "failed" });
    if !is_current {
        return Err(faults
            .into_iter()
            .next()
            .unwrap_or("it has no primary; set masters".into())
            .into());
    }
    // A restart reads the stored time, which may be an eighth of the copy's life behind.
    let age = unix_time().saturating_sub(zone.header.following.checked_at);
    if timers(&zone).is_some_and(|[.., expire]| age > expire / 8) {
        store(service, &zone, None).await?;
    }
    Ok(())
}

/// Notes a check, and the names that it brought, unless the zone is no longer what it was based on.
async fn store(
    service: &Service,
    based_on: &WrittenZone,
    names: Option<imbl::OrdMap<Name, crate::storage::model::Sets>>,
) -> Result<(), Invalid> {
    let (apex, serial) = (based_on.apex.clone(), based_on.serial());
    let scope = Scope::Zone(apex.clone());
    let edit = move |state: &mut Written| {
        let mut zone = WrittenZone::clone(&state.zone(&apex));
        if zone.header.kind == Kind::Slave && zone.serial() == serial {
            zone.names = names.clone().unwrap_or(zone.names);
            if !zone.names.is_empty() {
                zone.header.following.checked_at = unix_time();
            }
            state.insert(zone);
        }
        Ok::<_, StorageError>(())
    };
    service.storage.change(scope, edit).await.map_err(Invalid::from_error)
}

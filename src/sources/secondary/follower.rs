//! Keeps one zone's copy current, by its SOA's timers (RFC 1034 section 4.3.5).

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::Followers;
use super::fetch::{self, Fetched};
use crate::backoff;
use crate::clock::unix_time;
use crate::dns::name::Name;
use crate::feed::Secondary;
use crate::sources::written::Service;
use crate::storage::model::{Kind, Written, WrittenZone};
use crate::storage::{Scope, StorageError, metadata};
use crate::text::problem::Severity;

/// The least pause between two checks of a zone, however many NOTIFY messages come.
const CHECK_GAP: Duration = Duration::from_millis(200);
/// The pauses between tries for a zone that has no copy.
const FIRST_RETRY: Duration = Duration::from_secs(1);
const MAX_FIRST_RETRY: Duration = Duration::from_secs(30);
/// A copy is stored with other timers at any time, so its end is worked out anew this often.
const EXPIRY_LOOK: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Follower {
    pub wake: Notify,
    pub wants_whole: AtomicBool,
    /// The Unix time at which the copy was last found current.
    pub checked_at: AtomicU32,
    /// Told of each check that has succeeded.
    renewed: Notify,
}

/// Why a copy is not known to be current.
#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("its primary {0} fails: {1}")]
    Primary(SocketAddr, fetch::Failure),
    #[error(
        "the serial of its primary {0} has gone back from {1} to {2}; raise it there, or call \
         axfr-retrieve"
    )]
    EarlierSerial(SocketAddr, u32, u32),
    #[error("it has no primary; set masters")]
    NoPrimary,
    #[error("there is no TSIG key named {0}; add it")]
    NoKey(String),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// Whom a zone is asked of, and with which key.
pub fn route(zone: &WrittenZone) -> (&[SocketAddr], Option<Name>) {
    (&zone.header.following.primaries, zone.header.metadata.names(metadata::PRIMARY_KEY).next())
}

/// The copy runs out on time even while a transfer drags on.
pub async fn follow(followers: Arc<Followers>, apex: Name, follower: Arc<Follower>) {
    tokio::join!(check(&followers, &apex, &follower), expire(&followers, &apex, &follower));
}

async fn check(followers: &Followers, apex: &Name, follower: &Follower) {
    let (service, mut failures) = (&followers.service, 0);
    let show = || {
        let zone = service.storage.served().zone(apex);
        let checked_at = jiff::Timestamp::from_second(followers.checked_at(&zone).into()).ok();
        let checked_at = checked_at.filter(|time| !time.is_zero());
        let primaries = zone.header.following.primaries.clone();
        service.feed.report_secondary(apex, Some(Secondary { primaries, checked_at }));
    };
    show();
    let mut warning = None;
    loop {
        let whole = follower.wants_whole.swap(false, Relaxed);
        let outcome = refresh(followers, apex, whole, &mut warning).await;
        if outcome.is_ok() {
            follower.checked_at.store(unix_time(), Relaxed);
            follower.renewed.notify_one();
        } else {
            follower.wants_whole.fetch_or(whole, Relaxed);
        }
        failures = if outcome.is_ok() { 0 } else { failures + 1 };
        let seconds = |count: u32| Duration::from_secs(count.max(1).into());
        let (pause, problem) = match (service.storage.served().zone(apex).timers(), outcome) {
            (Some([refresh, ..]), Ok(())) => (seconds(refresh), None),
            (Some([_, retry, _]), Err(why)) => (seconds(retry), Some(why.to_string())),
            (None, outcome) => (
                backoff::pause(failures, FIRST_RETRY, MAX_FIRST_RETRY),
                outcome.err().map(|why| format!("{why}; its names give SERVFAIL")),
            ),
        };
        show();
        let warning = warning.clone().map(|text| (Severity::Warning, text));
        followers.report(apex, problem.map(|why| (Severity::Error, why)).or(warning));
        sleep(CHECK_GAP).await;
        _ = timeout(pause, follower.wake.notified()).await;
    }
}

async fn expire(followers: &Followers, apex: &Name, follower: &Follower) {
    let (service, started_at) = (&followers.service, unix_time());
    loop {
        let zone = service.storage.served().zone(apex);
        // An imported copy, or a zone that was a primary, has never been checked.
        let checked_at = Some(followers.checked_at(&zone)).filter(|at| *at > 0);
        let age = unix_time().saturating_sub(checked_at.unwrap_or(started_at));
        let pause = match zone.timers().map(|[.., expire]| expire.saturating_sub(age)) {
            Some(0)
                if store(service, &zone, Some(WrittenZone::new(apex.clone()))).await.is_ok() =>
            {
                tracing::warn!("the secondary zone {} has expired", apex.host());
                follower.wake.notify_one();
                FIRST_RETRY
            }
            Some(left) => Duration::from_secs(left.max(1).into()).min(EXPIRY_LOOK),
            None => EXPIRY_LOOK,
        };
        _ = timeout(pause, follower.renewed.notified()).await;
    }
}

/// Brings the copy up to date from the first primary that has a newer one. `warning` says what the
/// last transfer had to leave out.
async fn refresh(
    followers: &Followers,
    apex: &Name,
    whole: bool,
    warning: &mut Option<String>,
) -> Result<(), Fault> {
    let service = &followers.service;
    let state = service.storage.served();
    let zone = state.zone(apex);
    let (primaries, key) = route(&zone);
    let configured = service.config.secondary_key.clone();
    let key = key.or(configured.filter(|_| zone.header.following.is_configured));
    let key =
        key.map(|name| service.key(&name, &state).ok_or(Fault::NoKey(name.host()))).transpose()?;
    let (mut faults, mut is_current) = (Vec::new(), false);
    for &primary in primaries {
        let _place = followers.places_at(primary).acquire_owned().await;
        match fetch::zone(primary, &zone, key.as_ref(), whole, &followers.transfers).await {
            // Another primary may be ahead of this one.
            Ok(Fetched::NothingNew(serial)) => match zone.serial() {
                Some(held) if held != serial => {
                    faults.push(Fault::EarlierSerial(primary, held, serial))
                }
                _ => is_current = true,
            },
            Ok(Fetched::Newer { copy, left_out, is_whole }) => {
                let serial = copy.serial().unwrap_or_default();
                store(service, &zone, Some(copy)).await?;
                service.metrics.refreshes.count(if is_whole { "complete" } else { "incremental" });
                tracing::info!("{} came from {primary} with serial {serial}", apex.host());
                let of =
                    |first| format!("{} of its sets are left out, first {first}", left_out.len());
                *warning = left_out.first().map(of).or(warning.take().filter(|_| !is_whole));
                return Ok(());
            }
            Err(why) => faults.push(Fault::Primary(primary, why)),
        }
    }
    service.metrics.refreshes.count(if is_current { "current" } else { "failed" });
    if !is_current {
        return Err(faults.into_iter().next().unwrap_or(Fault::NoPrimary));
    }
    // A restart reads the stored time, which may be an eighth of the copy's life behind.
    let age = unix_time().saturating_sub(zone.header.following.checked_at);
    if zone.timers().is_some_and(|[.., expire]| age > expire / 8) {
        store(service, &zone, None).await?;
    }
    Ok(())
}

/// Notes a check, and the copy that it brought, unless another has come since `based_on`.
async fn store(
    service: &Service,
    based_on: &WrittenZone,
    copy: Option<WrittenZone>,
) -> Result<(), StorageError> {
    let based_on = based_on.clone();
    let scope = Scope::Zone(based_on.apex.clone());
    let edit = move |state: &mut Written| {
        state.edit_zone(&based_on.apex, |zone| {
            let is_unchanged = zone.serial().is_none() || zone.serial() == based_on.serial();
            if zone.header.kind == Kind::Slave && is_unchanged {
                // The old copy may have expired while it was being found current.
                zone.names = copy.as_ref().unwrap_or(&based_on).names.clone();
                if !zone.names.is_empty() {
                    zone.header.following.checked_at = unix_time();
                }
            }
            Ok(())
        })
    };
    service.storage.change(scope, edit).await
}

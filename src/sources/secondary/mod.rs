//! Secondary zones: copies that follow a primary (RFC 1034 section 4.3.5). A copy is stored like a
//! zone that the API made, so it survives a restart and replicas share it.
#![cfg_attr(not(feature = "cli"), allow(dead_code, reason = "parts serve only the API"))]

pub mod copy;
mod fetch;
mod follower;

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::follower::Follower;
use super::written::Service;
use crate::access::Client;
use crate::access::exchange::Denial;
use crate::dns::name::Name;
use crate::dns::wire::{ExtendedError, Rcode};
use crate::feed::Feed;
use crate::storage::model::{Following, Kind, Origin, Written, WrittenZone};
use crate::storage::{Scope, StorageError};
use crate::text::problem::{Problem, Severity, Subject};

/// For each primary, and for all that are sending.
const MAX_AT_ONCE: usize = 4;
const LOAD_PAUSE: Duration = Duration::from_millis(200);
const STORE_PAUSE: Duration = Duration::from_secs(5);

/// The tasks that follow zones.
pub struct Followers {
    service: Arc<Service>,
    running: Mutex<BTreeMap<Name, (Arc<Follower>, DropGuard)>>,
    problems: Mutex<BTreeMap<Name, Problem>>,
    transfers: fetch::Shared,
    by_primary: Mutex<HashMap<SocketAddr, Arc<Semaphore>>>,
}

impl Followers {
    pub fn new(service: Arc<Service>) -> Self {
        let (running, problems, by_primary) = Default::default();
        let (tasks, receiving) = (service.feed.tasks().clone(), Semaphore::new(MAX_AT_ONCE));
        Self {
            service,
            running,
            problems,
            transfers: fetch::Shared { tasks, receiving },
            by_primary,
        }
    }

    /// Takes a primary's word that a zone has changed (RFC 1996).
    pub fn take_notify(&self, apex: &Name, client: &Client) -> Result<(), Denial> {
        let zone = self.service.storage.served().zone(apex);
        let is_primary = |primary: &SocketAddr| primary.ip().to_canonical() == client.address;
        if !self.is_followed(&zone) {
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

    /// The copy of a zone that has left the config is kept, but not served.
    fn is_followed(&self, zone: &WrittenZone) -> bool {
        zone.header.kind == Kind::Slave
            && (!zone.header.following.is_configured || self.is_named(&zone.apex))
    }

    fn is_named(&self, apex: &Name) -> bool {
        self.service.config.secondary.iter().any(|it| it.zone == *apex)
    }

    fn places_at(&self, primary: SocketAddr) -> Arc<Semaphore> {
        let mut all = self.by_primary.lock().expect("not poisoned");
        all.retain(|_, places| Arc::strong_count(places) > 1);
        all.entry(primary).or_insert_with(|| Semaphore::new(MAX_AT_ONCE).into()).clone()
    }

    /// Logs a zone's new problem, and shows all in the source's health.
    fn report(&self, apex: &Name, problem: Option<(Severity, String)>) {
        let mut problems = self.problems.lock().expect("not poisoned");
        let subject = Subject::Zone(apex.host());
        let problem = problem.map(|(severity, why)| Problem::new(severity, subject, why));
        let health = self.service.feed.health.register("secondary zones");
        problem.iter().filter(|it| problems.get(apex) != Some(it)).for_each(Problem::log);
        match problem {
            Some(problem) => problems.insert(apex.clone(), problem),
            None => problems.remove(apex),
        };
        health.loaded_with(problems.values().map(|it| (it.subject.clone(), it.clone())).collect());
    }
}

/// Keeps a task running for each secondary zone, for as long as the server runs.
pub async fn follow_all(followers: Arc<Followers>, feed: Feed) {
    let service = &followers.service;
    let mut changes = service.storage.changes();
    followers.running().clear();
    while !service.storage.has_loaded() {
        _ = timeout(LOAD_PAUSE, changes.changed()).await;
    }
    for secondary in &service.config.secondary {
        feed.spawn(apply_config(followers.clone(), secondary.zone.clone()));
    }
    let mut known = Arc::new(Written::default());
    loop {
        let state = service.storage.served();
        for (old, new) in known.changed_zones(&state) {
            let apex = &new.apex;
            if followers.is_followed(&new) && followers.is_followed(&old) {
                if follower::route(&old) != follower::route(&new) {
                    followers.check_now(apex);
                }
            } else if followers.is_followed(&new) {
                let (follower, ended) = (Arc::<Follower>::default(), CancellationToken::new());
                let entry = (follower.clone(), ended.clone().drop_guard());
                followers.running().insert(apex.clone(), entry);
                let task = follower::follow(followers.clone(), apex.clone(), follower);
                feed.spawn(async move { _ = ended.run_until_cancelled(task).await });
            } else if [&old, &new].iter().any(|zone| zone.header.kind == Kind::Slave) {
                followers.running().remove(apex);
                feed.report_secondary(apex, None);
                let why = "its copy is kept but not served, as the config no longer has it; delete it \
                           through the API";
                let is_kept = new.header.kind == Kind::Slave;
                followers.report(apex, is_kept.then(|| (Severity::Warning, why.into())));
                // Another replica, or a user, has taken it away.
                if followers.is_named(apex) {
                    feed.spawn(apply_config(followers.clone(), apex.clone()));
                }
            }
        }
        known = state;
        _ = changes.changed().await;
    }
}

/// Stores a zone that the config names, with its primaries.
async fn apply_config(followers: Arc<Followers>, apex: Name) {
    let (service, name) = (followers.service.clone(), apex.clone());
    let edit = move |state: &mut Written| configure(&service, state, &name);
    let storage = &followers.service.storage;
    while let Err(why) = storage.change(Scope::Zone(apex.clone()), edit.clone()).await {
        followers.report(&apex, Some((Severity::Error, why.to_string())));
        let StorageError::Failed(_) = why else { break };
        sleep(STORE_PAUSE).await;
    }
}

fn configure(service: &Service, state: &mut Written, apex: &Name) -> Result<(), StorageError> {
    let named = service.config.secondary.iter().filter(|it| it.zone == *apex);
    let primaries: Vec<_> = named.map(|it| it.primary).collect();
    let mut zone = WrittenZone::clone(&state.zone(apex));
    let refused =
        |why: &str| Err(StorageError::Refused(format!("it is not followed, since {why}")));
    match state.origin(apex, &service.feed.served()) {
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

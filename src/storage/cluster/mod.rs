//! Written records in the cluster: ConfigMaps for each zone, and one Secret for all keys.
//!
//! Watches only say when to look. All data comes from consistent reads under one lock, so a late
//! event never takes back a newer write.

mod follow;
mod read;
mod turn;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Api;
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use tokio::sync::Mutex;

use super::layers::Stack;
use super::published::Published;
use super::{Change, Scope, StorageError, check_limits, format};
use crate::backoff;
use crate::cluster::api::{FORBIDDEN, Failure};
use crate::cluster::connection::Connection;
use crate::cluster::locality::only_reading;
use crate::dns::name::Name;
use crate::feed::Feed;
use crate::setting::Setting;
use crate::storage::model::Written;

/// How long a read or a change may take, with its wait for the lock and its lost races.
const DEADLINE: Duration = Duration::from_secs(15);
/// After this many lost races, a change has the other replicas wait for it.
const LOSSES_BEFORE_TURN: u32 = 1;
const FIRST_RACE_PAUSE: Duration = Duration::from_millis(10);
const MAX_RACE_PAUSE: Duration = Duration::from_millis(200);
/// How long a reply waits for the deletion of chunks that are no longer needed.
const SWEEP_DEADLINE: Duration = Duration::from_secs(3);
/// How long a damaged object is left alone while its version stays the same.
const DAMAGE_PAUSE: Duration = Duration::from_secs(5);

/// The two kinds of object.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ObjectKind {
    /// The head of a zone.
    ConfigMap,
    /// Holds the API's TSIG keys, and the signing keys.
    Secret,
}

/// What is known of an object.
struct Seen {
    metadata: ObjectMeta,
    at: Instant,
    /// The zone that it held when it could last be read.
    apex: Option<Name>,
    /// That zone's layers.
    stack: Stack,
    /// Why it cannot be read now.
    damage: Option<String>,
}

impl Seen {
    fn sound(metadata: ObjectMeta, apex: Option<Name>, stack: Stack) -> Self {
        Self { metadata, at: Instant::now(), apex, stack, damage: None }
    }

    fn is_due(&self) -> bool {
        self.damage.is_some() && self.at.elapsed() > DAMAGE_PAUSE
    }
}

/// What the tries of one change pass on.
struct Attempt {
    /// After lost races or a failure, work on layers is put off. Otherwise quicker writes, or the
    /// deadline, could beat each try.
    is_hurried: bool,
    /// Chunks that no head names, or ever will.
    garbage: BTreeSet<String>,
    /// The mark that it may have put on the head.
    turn: Option<String>,
}

type Known = BTreeMap<(ObjectKind, String), Seen>;

pub struct Objects {
    pub connection: Connection,
    published: Arc<Published>,
    feed: Feed,
    known: Mutex<Known>,
    has_listed_keys: AtomicBool,
    /// Whether it has no right to the Secret, and whether it has read the zones.
    are_keys_forbidden: AtomicBool,
    has_listed_zones: AtomicBool,
    last_change_failed: AtomicBool,
}

impl Scope {
    fn object(&self) -> (ObjectKind, String) {
        match self {
            Self::Zone(apex) => (ObjectKind::ConfigMap, format::object_name(apex)),
            Self::Keys => (ObjectKind::Secret, format::KEYS_OBJECT.into()),
        }
    }
}

impl ObjectKind {
    fn source_name(self) -> &'static str {
        match self {
            Self::ConfigMap => "written records",
            Self::Secret => "TSIG keys",
        }
    }

    fn resource(self) -> ApiResource {
        match self {
            Self::ConfigMap => ApiResource::erase::<ConfigMap>(&()),
            Self::Secret => ApiResource::erase::<Secret>(&()),
        }
    }

    /// The label and field selectors. The Secret is asked for by name, so that a Role can be
    /// limited to it.
    fn selectors(self) -> (String, String) {
        match self {
            Self::ConfigMap => {
                (format::LABELS.map(|(k, v)| format!("{k}={v}")).join(","), "".into())
            }
            Self::Secret => ("".into(), format!("metadata.name={}", format::KEYS_OBJECT)),
        }
    }
}

impl Objects {
    pub fn new(connection: Connection, published: Arc<Published>, feed: Feed) -> Arc<Self> {
        tracing::info!("written records are kept in the namespace {}", connection.namespace);
        feed.change(|batch| batch.set_awaits_keys(true));
        Arc::new(Self {
            connection,
            published,
            feed,
            known: Mutex::default(),
            has_listed_keys: false.into(),
            are_keys_forbidden: false.into(),
            has_listed_zones: false.into(),
            last_change_failed: false.into(),
        })
    }

    /// Starts the watches that load the objects and keep them current.
    pub fn follow(self: &Arc<Self>, feed: &Feed) {
        let part = |kind: ObjectKind| (kind, feed.health.register(kind.source_name()));
        for (kind, health) in [ObjectKind::ConfigMap, ObjectKind::Secret].map(part) {
            feed.spawn(follow::follow(self.clone(), kind, health));
        }
        let (objects, zones) = (self.clone(), feed.zone_changes());
        feed.spawn(async move {
            loop {
                objects.report_unread(&*objects.known.lock().await);
                zones.next().await;
            }
        });
    }

    fn api(&self, kind: ObjectKind) -> Api<DynamicObject> {
        let Connection { client, namespace, .. } = &self.connection;
        Api::namespaced_with(client.clone(), namespace, &kind.resource())
    }

    /// Leaves the zones incomplete whose head this replica has never been able to read. Only the
    /// head's name tells which zone that is.
    fn report_unread(&self, known: &Known) {
        let is_unread = |seen: &Seen| seen.damage.is_some() && seen.apex.is_none();
        let mut zones = Vec::new();
        if known.values().any(is_unread) {
            let snapshot = self.feed.served();
            zones.extend(snapshot.zones().map(|zone| zone.apex().clone()));
            zones.retain(|apex| {
                known.get(&Scope::Zone(apex.clone()).object()).is_some_and(is_unread)
            });
        }
        self.feed.health.register(ObjectKind::ConfigMap.source_name()).set_unread_zones(zones);

        // Without the keys themselves, the zones say which of them are signed.
        let is_damaged = known.get(&Scope::Keys.object()).is_some_and(|it| it.damage.is_some());
        let knows_signed = match self.has_listed_keys() {
            true => !is_damaged || !self.published.state().signing_keys.is_empty(),
            false => self.are_keys_forbidden.load(Relaxed) && self.has_listed_zones.load(Relaxed),
        };
        if knows_signed == self.feed.served().awaits_keys() {
            self.feed.change(|batch| batch.set_awaits_keys(!knows_signed));
        }
    }

    /// The layers that are here already, by the name of their head.
    pub async fn layers(&self) -> (&Connection, BTreeMap<String, Stack>) {
        let known = self.known.lock().await;
        let stacks = known.iter().map(|((_, name), seen)| (name.clone(), seen.stack.clone()));
        (&self.connection, stacks.collect())
    }

    pub fn has_listed_keys(&self) -> bool {
        self.has_listed_keys.load(Acquire)
    }

    /// Reads what other replicas have written.
    pub async fn catch_up(&self, scope: Option<Scope>) -> Result<(), StorageError> {
        in_time(async {
            let known = &mut *self.known.lock().await;
            match scope {
                Some(scope) => self.fetch_sound(known, &scope).await,
                None => {
                    self.fetch_all(known, ObjectKind::ConfigMap).await.map_err(|e| self.failed(e))
                }
            }
        })
        .await
    }

    /// Edits the newest version, and starts over if another replica writes first.
    pub async fn change(
        self: &Arc<Self>,
        scope: &Scope,
        edit: &Change,
    ) -> Result<(), StorageError> {
        if !self.connection.may_write {
            return Err(StorageError::Refused(format!(
                "records are kept in the cluster, to which this zonelet does not write; \
                 start it with {}, or with {}",
                Setting::Write.with("on"),
                Setting::DataDir
            )));
        }
        let is_hurried = self.last_change_failed.load(Relaxed);
        let mut attempt = Attempt { is_hurried, garbage: BTreeSet::new(), turn: None };
        let outcome = in_time(async {
            let locality = self.connection.locality().await.map_err(|why| self.failed(why))?;
            locality.map_err(|why| {
                StorageError::Refused(format!(
                    "records are kept in the cluster, which zonelet is {}",
                    only_reading(&why)
                ))
            })?;
            let mut losses = 0;
            loop {
                let mut known = self.known.lock().await;
                self.fetch_sound(&mut known, scope).await?;
                let wants_turn = losses >= LOSSES_BEFORE_TURN;
                if !self.may_go_on(&mut known, scope, wants_turn, &mut attempt).await? {
                    drop(known);
                    tokio::time::sleep(FIRST_RACE_PAUSE * 5).await;
                    continue;
                }
                let old = self.published.state();
                let mut new = Written::clone(&old);
                if !edit(&mut new) || *old == new {
                    return Ok(());
                }
                check_limits(&old, &new)?;
                if self.swap(&mut known, scope, &new, &mut attempt).await? {
                    attempt.turn = None;
                    self.published.replace(new);
                    return Ok(());
                }
                drop(known);
                losses += 1;
                attempt.is_hurried |= losses >= 2;
                tokio::time::sleep(backoff::pause(losses, FIRST_RACE_PAUSE, MAX_RACE_PAUSE)).await;
            }
        })
        .await;
        self.last_change_failed.store(matches!(outcome, Err(StorageError::Failed(_))), Relaxed);
        let (this, scope) = (self.clone(), scope.clone());
        let tidy = self.feed.tasks().spawn(async move {
            this.give_up_turn(&scope, &attempt).await;
            this.delete_chunks(&attempt.garbage).await;
        });
        _ = tokio::time::timeout(SWEEP_DEADLINE, tidy).await;
        outcome
    }

    fn failed(&self, failure: impl Into<Failure>) -> StorageError {
        let (Failure { code, message }, namespace) = (failure.into(), &self.connection.namespace);
        StorageError::Failed(match code {
            FORBIDDEN => format!(
                "written records and keys are kept in the namespace {namespace}, but {message}; \
                 grant that right, or use {}",
                Setting::DataDir
            ),
            0 => {
                format!("written records in the namespace {namespace} are out of reach: {message}")
            }
            _ => format!("written records in the namespace {namespace}: {message}"),
        })
    }
}

async fn in_time<T>(
    work: impl Future<Output = Result<T, StorageError>>,
) -> Result<T, StorageError> {
    tokio::time::timeout(DEADLINE, work).await.unwrap_or_else(|_| {
        let why = format!("the cluster's API server did not finish in {DEADLINE:?}; try again");
        Err(StorageError::Failed(why))
    })
}

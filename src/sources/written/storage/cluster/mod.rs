//! Written records in the cluster: ConfigMaps for each zone, and one Secret for all keys.
//!
//! Watches only say when to look. All data comes from consistent reads under one lock, so a late
//! event never takes back a newer write.

mod follow;
mod read;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Api;
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use tokio::sync::Mutex;

use self::write::Attempt;
use super::layers::Stack;
use super::published::Published;
use super::{Edit, Scope, StorageError, check_limits, format};
use crate::dns::name::Name;
use crate::setting::Setting;
use crate::sources::Feed;
use crate::sources::kubernetes::api::{FORBIDDEN, Failure};
use crate::sources::kubernetes::connection::Connection;
use crate::sources::written::model::Written;
use crate::tasks::Tasks;

/// How long a read or a change may take, with its wait for the lock and its lost races.
const DEADLINE: Duration = Duration::from_secs(15);
const MAX_RACE_PAUSE_MS: u64 = 200;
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

type Known = BTreeMap<(ObjectKind, String), Seen>;

pub struct Objects {
    connection: Connection,
    published: Arc<Published>,
    tasks: Tasks,
    known: Mutex<Known>,
    /// The objects that have been damaged for as long as this replica has known them. It is apart
    /// from `known`, whose lock waits for the API server.
    unread: ArcSwap<BTreeSet<String>>,
    /// Until the ConfigMaps have been listed once, any zone may have one.
    has_listed_zones: AtomicBool,
    has_listed_keys: AtomicBool,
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
    pub fn new(connection: Connection, published: Arc<Published>, tasks: Tasks) -> Arc<Self> {
        tracing::info!("written records are kept in the namespace {}", connection.namespace);
        let (known, unread, has_listed_zones, has_listed_keys, last_change_failed) =
            Default::default();
        Arc::new(Self {
            connection,
            published,
            tasks,
            known,
            unread,
            has_listed_zones,
            has_listed_keys,
            last_change_failed,
        })
    }

    /// Starts the watches that load the objects and keep them current.
    pub fn follow(self: &Arc<Self>, feed: &Feed) {
        let part = |kind: ObjectKind| (kind, feed.health.register(kind.source_name()));
        for (kind, health) in [ObjectKind::ConfigMap, ObjectKind::Secret].map(part) {
            feed.spawn(follow::follow(self.clone(), kind, health));
        }
    }

    fn api(&self, kind: ObjectKind) -> Api<DynamicObject> {
        let Connection { client, namespace, .. } = &self.connection;
        Api::namespaced_with(client.clone(), namespace, &kind.resource())
    }

    /// Whether a zone may have written records that this replica has never been able to read.
    pub fn lacks(&self, apex: &Name) -> bool {
        !self.has_listed_zones.load(Acquire)
            || self.unread.load().contains(&format::object_name(apex))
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

    /// Edits the newest version, and starts over if another replica writes first. The outer error
    /// is the storage's, the inner one the edit's.
    pub async fn change<T, E>(
        &self,
        scope: &Scope,
        edit: &impl Edit<T, E>,
    ) -> Result<Result<T, E>, StorageError> {
        if !self.connection.may_write {
            return Err(StorageError::Refused(format!(
                "records are kept in the cluster, to which this zonelet does not write; \
                 start it with {}, or with {}",
                Setting::Write.with("on"),
                Setting::DataDir
            )));
        }
        let is_hurried = self.last_change_failed.load(Relaxed);
        let mut attempt = Attempt { is_hurried, garbage: BTreeSet::new() };
        let outcome = in_time(async {
            let known = &mut *self.known.lock().await;
            let (mut losses, mut longest_pause) = (0, 5);
            loop {
                self.fetch_sound(known, scope).await?;
                let old = self.published.state();
                let mut new = Written::clone(&old);
                let result = edit(&mut new);
                if result.is_err() || *old == new {
                    return Ok(result);
                }
                check_limits(&old, &new)?;
                if self.swap(known, scope, &new, &mut attempt).await? {
                    self.published.replace(new);
                    return Ok(result);
                }
                losses += 1;
                attempt.is_hurried |= losses >= 2;
                longest_pause = MAX_RACE_PAUSE_MS.min(2 * longest_pause);
                tokio::time::sleep(Duration::from_millis(fastrand::u64(..longest_pause))).await;
            }
        })
        .await;
        self.last_change_failed.store(matches!(outcome, Err(StorageError::Failed(_))), Relaxed);
        _ = tokio::time::timeout(SWEEP_DEADLINE, self.delete_chunks(&attempt.garbage)).await;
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

//! What is kept, on disk or in the cluster: written and secondary zones, their versions, and keys.
//!
//! A change is made durable and then served, so what is acknowledged is both.
#![cfg_attr(
    not(feature = "cli"),
    allow(dead_code, reason = "parts serve only the API or importer")
)]

pub mod backup;
mod blocks;
#[cfg(feature = "kubernetes")]
mod cluster;
pub mod content;
mod disk;
pub mod edit;
pub mod elsewhere;
pub mod format;
pub mod layers;
pub mod metadata;
pub mod model;
#[cfg(feature = "kubernetes")]
pub mod namespace;
mod own_file;
mod published;
mod reader;
pub mod restore;
mod sets;
pub mod signing_key;
mod tables;
pub mod unsound;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use prometheus_client::metrics::counter::Counter;
use tokio::sync::{Mutex, watch};

use self::backup::Backup;
#[cfg(feature = "kubernetes")]
pub(crate) use self::blocks::read as read_block;
use self::disk::Disk;
pub use self::disk::inspect;
#[cfg(feature = "cli")]
pub use self::disk::{create, has_records, read_folder};
use self::model::Written;
use self::published::Published;
use self::reader::Reader;
pub use self::reader::Wanted;
use self::signing_key::SigningKeys;
use crate::dns::name::Name;
use crate::feed::Feed;
use crate::feed::health::Reporter;
use crate::invalid::Invalid;
use crate::tasks::Tasks;
use crate::text::problem::{Printable, Problem};

pub const MAX_ZONES: usize = 10_000;
pub const MAX_KEYS: usize = 500;
/// How often a [`Place::FoundFolder`] is looked at.
const LOOK_GAP: Duration = Duration::from_secs(1);

/// The part of the state that an edit works on. In the cluster, each is swapped as one.
#[derive(Debug, Clone)]
pub enum Scope {
    Zone(#[cfg_attr(not(feature = "kubernetes"), allow(dead_code))] Name),
    Keys,
}

/// Why the state could not be read or changed. The text names the fix.
#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    /// Trying again will not help: a limit is reached, or writing is off.
    #[error("{0}")]
    Refused(String),
    /// The disk or the cluster failed.
    #[error("{0}")]
    Failed(String),
}

impl From<Invalid> for StorageError {
    fn from(why: Invalid) -> Self {
        Self::Refused(why.into())
    }
}

/// Changes a copy of the state. In a race with another replica it is run again.
pub trait Transaction<T, E>: Fn(&mut Written) -> Result<T, E> + Send + Sync + 'static {}
impl<T, E, F: Fn(&mut Written) -> Result<T, E> + Send + Sync + 'static> Transaction<T, E> for F {}

/// A [`Transaction`] as a backend sees it. It returns whether the copy is to be kept.
type Change = dyn Fn(&mut Written) -> bool + Send + Sync;

/// Where written records are kept.
pub enum Place {
    Memory(Arc<Local>),
    Folder(PathBuf, Arc<Local>),
    /// A folder that is read as it changes, and is taken only for writes. So a server that
    /// has no keys serves it, and keeps no other from starting.
    FoundFolder(PathBuf, Arc<Local>),
    #[cfg(feature = "kubernetes")]
    Cluster(crate::cluster::connection::Connection),
}

/// What this process holds of a place, which outlasts a reload.
#[derive(Default)]
pub struct Local {
    /// Without a disk, the lock only keeps changes in order.
    disk: Arc<Mutex<Option<Disk>>>,
    published: Arc<Published>,
}

impl Place {
    pub fn is_durable(&self) -> bool {
        !matches!(self, Self::Memory(_))
    }

    /// Whether other replicas can use it too.
    pub fn is_shared(&self) -> bool {
        self.is_durable() && self.folder().is_none()
    }

    pub fn folder(&self) -> Option<&Path> {
        match self {
            Self::Folder(folder, _) | Self::FoundFolder(folder, _) => Some(folder),
            _ => None,
        }
    }
}

enum Backend {
    Local(Arc<Mutex<Option<Disk>>>),
    #[cfg(feature = "kubernetes")]
    Cluster(Arc<cluster::Objects>),
}

pub struct Storage {
    backend: Backend,
    published: Arc<Published>,
    _reader: Arc<Reader>,
    tasks: Tasks,
    failures: Counter,
    /// Reports on the records.
    health: Reporter,
    /// Whether another process may be writing to its folder.
    is_found: bool,
}

impl Storage {
    /// Serves what a folder holds. It does not wait for a cluster.
    pub async fn open(
        place: &Place,
        wanted: Wanted,
        feed: &Feed,
        failures: Counter,
    ) -> Result<Self, Problem> {
        let tasks = feed.tasks().clone();
        let published = match place {
            Place::Memory(local) | Place::Folder(_, local) | Place::FoundFolder(_, local) => {
                local.published.clone()
            }
            #[cfg(feature = "kubernetes")]
            Place::Cluster(_) => Arc::default(),
        };
        let (reader_of, feed_of) = (published.clone(), feed.clone());
        let _reader = tasks.blocking(move || reader_of.serve(&feed_of, wanted)).await;
        let health = feed.health.register("written records");
        let backend = match place {
            Place::Memory(local) => Backend::Local(local.disk.clone()),
            Place::Folder(folder, local) | Place::FoundFolder(folder, local) => {
                let mut disk = local.disk.clone().lock_owned().await;
                if disk.is_none() {
                    tracing::info!("written records are kept in {}", folder.display());
                    *disk = Some(Disk::new(folder.clone(), published.clone()));
                }
                let open = if matches!(place, Place::Folder(..)) { Disk::hold } else { Disk::look };
                tasks.blocking(move || disk.as_mut().map_or(Ok(()), open)).await?;
                Backend::Local(local.disk.clone())
            }
            #[cfg(feature = "kubernetes")]
            Place::Cluster(connection) => Backend::Cluster(cluster::Objects::new(
                connection.clone(),
                published.clone(),
                feed.clone(),
            )),
        };
        if matches!(backend, Backend::Local(_)) {
            health.synced();
        }
        let is_found = matches!(place, Place::FoundFolder(..));
        Ok(Self { backend, published, _reader, tasks, failures, health, is_found })
    }

    /// Starts following what other replicas, or processes, write.
    pub fn follow(&self, feed: &Feed) {
        match &self.backend {
            Backend::Local(disk) if self.is_found => {
                feed.spawn(follow_folder(disk.clone(), self.tasks.clone(), self.health.clone()));
            }
            Backend::Local(_) => {}
            #[cfg(feature = "kubernetes")]
            Backend::Cluster(objects) => objects.follow(feed),
        }
    }

    /// All that is stored, as of one instant. It fails rather than leave a zone out.
    pub async fn backup(&self) -> Result<Backup, StorageError> {
        #[cfg(feature = "kubernetes")]
        if let Backend::Cluster(objects) = &self.backend {
            let (connection, stacks) = objects.layers().await;
            return namespace::read(connection, stacks, &self.tasks).await;
        }
        Ok(Backup::of(Written::clone(&self.served())))
    }

    /// A zone's signing keys with every acknowledged change, as far as this replica can read them.
    /// In a cluster, the rights for that are optional.
    pub async fn signing_keys(&self, apex: &Name) -> SigningKeys {
        #[cfg(feature = "kubernetes")]
        if matches!(&self.backend, Backend::Cluster(objects) if objects.has_listed_keys()) {
            _ = self.latest(Some(Scope::Keys)).await;
        }
        self.served().signing_keys_of(apex)
    }

    /// Whether the server may turn ready while it cannot be reached.
    pub fn is_optional(&self) -> bool {
        match &self.backend {
            Backend::Local(_) => false,
            #[cfg(feature = "kubernetes")]
            Backend::Cluster(objects) => objects.connection.is_one_of_several,
        }
    }

    /// Whether all is kept in this process or on its disk.
    pub fn is_local(&self) -> bool {
        matches!(self.backend, Backend::Local(_))
    }

    /// Whether the written zones and keys are known yet.
    pub fn has_loaded(&self) -> bool {
        self.health.source_has_loaded()
    }

    /// The state that is being served. Another replica may be a moment ahead.
    pub fn served(&self) -> Arc<Written> {
        self.published.state()
    }

    /// Wakes when [`Self::served`] changes.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.published.changes.subscribe()
    }

    /// The state with every acknowledged change to `scope` in it; `None` stands for all zones.
    #[cfg_attr(not(feature = "kubernetes"), allow(unused_variables))]
    pub async fn latest(&self, scope: Option<Scope>) -> Result<Arc<Written>, StorageError> {
        #[cfg(feature = "kubernetes")]
        if let Backend::Cluster(objects) = &self.backend {
            objects.catch_up(scope).await.inspect_err(|error| self.note(error))?;
        }
        Ok(self.served())
    }

    /// Applies `edit`, all or nothing. On success the change is durable and is being served.
    pub async fn change<T, E>(&self, scope: Scope, edit: impl Transaction<T, E>) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<StorageError> + Send + 'static,
    {
        let result = Arc::new(std::sync::Mutex::new(None));
        let slot = result.clone();
        let change = move |state: &mut Written| {
            slot.lock().expect("not poisoned").insert(edit(state)).is_ok()
        };
        self.apply(scope, Box::new(change)).await?;
        result.lock().expect("not poisoned").take().expect("the edit has run")
    }

    /// The work is a task of its own: a client that hangs up must not leave a change saved but
    /// not served.
    #[cfg_attr(not(feature = "kubernetes"), allow(unused_variables))]
    async fn apply(&self, scope: Scope, edit: Box<Change>) -> Result<(), StorageError> {
        let done = match &self.backend {
            Backend::Local(disk) => {
                let (mut disk, published) =
                    (disk.clone().lock_owned().await, self.published.clone());
                let work = move || match &mut *disk {
                    Some(disk) => disk.change(&edit),
                    None => change_locally(&published, &edit, |_, _| Ok(())),
                };
                self.tasks.blocking(work).await
            }
            #[cfg(feature = "kubernetes")]
            Backend::Cluster(objects) => {
                let objects = objects.clone();
                let work = self.tasks.spawn(async move { objects.change(&scope, &edit).await });
                let cut_off = || Err(StorageError::Failed("the server is stopping".into()));
                work.await.ok().flatten().unwrap_or_else(cut_off)
            }
        };
        done.inspect_err(|error| self.note(error))
    }

    fn note(&self, error: &StorageError) {
        if let StorageError::Failed(why) = error {
            self.failures.inc();
            tracing::error!("{}", Printable(why));
        }
    }
}

async fn follow_folder(disk: Arc<Mutex<Option<Disk>>>, tasks: Tasks, health: Reporter) {
    let mut pause = LOOK_GAP;
    loop {
        tokio::time::sleep(pause).await;
        let (began, mut disk) = (Instant::now(), disk.clone().lock_owned().await);
        let fault = tasks.blocking(move || disk.as_mut()?.look().err()).await;
        if health.loaded(fault.as_ref().map(Problem::to_string)) {
            fault.iter().for_each(Problem::log);
        }
        // A large file that keeps changing takes at most a tenth of a core.
        pause = LOOK_GAP.max(10 * began.elapsed());
    }
}

/// Refuses a state that has grown past a limit.
fn check_limits(old: &Written, new: &Written) -> Result<(), StorageError> {
    let (what, limit) = if new.zones.len() > MAX_ZONES.max(old.zones.len()) {
        ("zones", MAX_ZONES)
    } else if new.keys.len() > MAX_KEYS.max(old.keys.len()) {
        ("TSIG keys", MAX_KEYS)
    } else {
        return Ok(());
    };
    Err(StorageError::Refused(format!("at most {limit} {what} can be stored; delete one first")))
}

/// Edits a copy of the state, and serves it once `save` has kept it.
fn change_locally(
    published: &Published,
    edit: &Change,
    save: impl FnOnce(&Written, &Written) -> Result<(), StorageError>,
) -> Result<(), StorageError> {
    let old = published.state();
    let mut new = Written::clone(&old);
    if edit(&mut new) && *old != new {
        check_limits(&old, &new)?;
        save(&old, &new)?;
        published.replace(new);
    }
    Ok(())
}

//! Written records in a redb file. Everything here blocks.

use std::error::Error;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use redb::backends::InMemoryBackend;
use redb::{Database, ReadableDatabase, ReadableTable, StorageBackend, TableDefinition};

use super::format::{self, StoredKey, StoredSet, StoredSigningKey};
use super::published::Published;
use super::{StorageError, Transaction, change_locally};
use crate::feed::Feed;
use crate::setting::Setting;
use crate::storage::model::{self, Written, WrittenZone};
use crate::text::problem::Problem;

const FORMAT: u32 = 1;
const FILE: &str = "records.redb";
const LOCK: &str = "lock";
/// All records are in memory anyway, so redb's cache only has to serve writes.
const CACHE_SIZE: usize = 1 << 20;

const META: TableDefinition<&str, u32> = TableDefinition::new("meta");
/// Each zone's header.
const ZONES: TableDefinition<&str, &str> = TableDefinition::new("zones");
/// The sets of each zone and name.
const NAMES: TableDefinition<(&str, &str), &str> = TableDefinition::new("names");
const KEYS: TableDefinition<&str, &str> = TableDefinition::new("keys");
/// Each zone's keys. It is made with the first of them.
const SIGNING_KEYS: TableDefinition<&str, &str> = TableDefinition::new("signing-keys");

type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;

pub struct Disk {
    folder: PathBuf,
    /// `None` after a failed write, from which redb recovers only by being opened again.
    database: Option<Database>,
    /// The database's file, to tell whether its path still leads to it.
    file: File,
    published: Arc<Published>,
    /// Keeps other processes out, also while the database is closed.
    lock: File,
}

impl Disk {
    /// Opens the folder, which is made if need be, and serves what it holds.
    pub fn open(folder: &Path, published: Arc<Published>) -> Result<Self, Problem> {
        let (lock, path) = (lock(folder)?, folder.join(FILE));
        if path.symlink_metadata().is_err() {
            create(folder, &Written::default()).map_err(|why| unusable(folder, &*why))?;
        }
        let file = File::open(&path).map_err(|why| unreadable(&path, &why))?;
        let database = load(&path, &published).map_err(|why| unreadable(&path, &*why))?;
        Ok(Self { folder: folder.into(), database: Some(database), file, published, lock })
    }

    /// The outer error is the storage's, the inner one the edit's.
    pub fn change<T, E>(
        &mut self,
        edit: &impl Transaction<T, E>,
    ) -> Result<Result<T, E>, StorageError> {
        let path = self.folder.join(FILE);
        let failed = |why| {
            StorageError::Failed(format!("the change was not saved in {}: {why}", path.display()))
        };
        let database = self.take_database(&path).map_err(failed)?;
        let done = change_locally(&self.published, edit, |old, new| {
            write(&database, old, new).map_err(failed)?;
            is_at(&self.file, &path).then_some(()).ok_or_else(|| failed("it has gone".into()))
        });
        self.database = Some(database).filter(|_| !matches!(done, Err(StorageError::Failed(_))));
        done
    }

    /// The database that the next start would read. A deleted file takes writes without complaint.
    fn take_database(&mut self, path: &Path) -> Fallible<Database> {
        if is_at(&self.file, path) {
            return self.database.take().map_or_else(|| load(path, &self.published), Ok);
        }
        if !is_at(&self.lock, &self.folder.join(LOCK)) {
            self.lock = lock(&self.folder)?;
        }
        if path.symlink_metadata().is_ok() {
            return Err(
                "another file has taken its place; restart zonelet to serve that one".into()
            );
        }
        create(&self.folder, &self.published.state())?;
        tracing::warn!("{} had been deleted, and was written again from memory", path.display());
        (self.file, self.database) = (File::open(path)?, None);
        Ok(builder().open(path)?)
    }
}

/// Opens a database, and serves what it holds.
fn load(path: &Path, published: &Published) -> Fallible<Database> {
    let database = builder().open(path)?;
    published.replace(read(&database)?);
    Ok(database)
}

/// Makes the folder if need be, and takes its lock.
fn lock(folder: &Path) -> Result<File, Problem> {
    let lock = make_folder(folder).and_then(|()| private_file(&folder.join(LOCK)));
    let lock = lock.map_err(|why| unusable(folder, &why))?;
    lock.try_lock().map_err(|why| match why {
        TryLockError::Error(why) => unusable(folder, &why),
        TryLockError::WouldBlock => Problem::error(
            folder.display(),
            format!(
                "another zonelet is using this folder; stop it, or give this one its own {}",
                Setting::DataDir
            ),
        ),
    })?;
    Ok(lock)
}

fn is_at(file: &File, path: &Path) -> bool {
    let identity = |metadata: fs::Metadata| (metadata.dev(), metadata.ino());
    let (open, named) = (file.metadata().map(identity), fs::metadata(path).map(identity));
    matches!((open, named), (Ok(open), Ok(named)) if open == named)
}

/// Makes the database of a folder. It gets its name only when it is whole, so a file of that name
/// which cannot be read is always damage, never an interrupted first start.
pub fn create(folder: &Path, state: &Written) -> Fallible<()> {
    make_folder(folder)?;
    let draft = folder.join(format!("{FILE}.new"));
    private_file(&draft)?;
    let database = builder().create(&draft)?;
    write(&database, &Written::default(), state)?;
    database.close()?;
    fs::rename(&draft, folder.join(FILE))?;
    File::open(folder)?.sync_all()?;
    // The folder may be new too. Its parent need not be readable.
    _ = File::open(folder.join("..")).and_then(|parent| parent.sync_all());
    Ok(())
}

/// Says that a folder's records are not served, if it has any. It opens nothing.
pub fn warn_of_no_key(folder: &Path) -> Option<Problem> {
    let why = format!(
        "its records are served only while there is a key; set ZONELET_API_KEY, {} or {}",
        Setting::ApiKeyFile,
        Setting::TsigKeyFile
    );
    Some(folder.join(FILE))
        .filter(|path| path.exists())
        .map(|path| Problem::warning(path.display(), why))
}

/// Serves what the folder holds, from a copy in memory, since opening a database writes
/// to it. A folder that a server is using is passed over.
pub fn inspect(folder: &Path, feed: &Feed) -> Result<(), Problem> {
    let (path, lock) = (folder.join(FILE), File::open(folder.join(LOCK)));
    if !path.exists() || lock.as_ref().is_ok_and(|lock| lock.try_lock_shared().is_err()) {
        return Ok(());
    }
    let read_copy = || -> Fallible<Written> {
        let (bytes, copy) = (fs::read(&path)?, InMemoryBackend::new());
        copy.set_len(bytes.len() as u64)?;
        copy.write(0, &bytes)?;
        read(&builder().create_with_backend(copy)?)
    };
    let published = Published::default();
    let _reader = published.serve(feed, &[]);
    published.replace(read_copy().map_err(|why| unreadable(&path, &*why))?);
    Ok(())
}

fn unusable(folder: &Path, why: &dyn Error) -> Problem {
    let fix = format!("name a writable folder with {}", Setting::DataDir);
    Problem::error(folder.display(), format!("cannot be written: {why}; {fix}"))
}

fn unreadable(path: &Path, why: &dyn Error) -> Problem {
    let fix = "if it is damaged, restore a backup, or move it away to start without its records";
    Problem::error(path.display(), format!("cannot be read: {why}; {fix}"))
}

fn make_folder(folder: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// The database holds TSIG secrets and private keys.
fn private_file(path: &Path) -> std::io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}

fn builder() -> redb::Builder {
    let mut builder = Database::builder();
    builder.set_cache_size(CACHE_SIZE).set_check_integrity_on_open(true);
    builder
}

fn read(database: &Database) -> Fallible<Written> {
    let transaction = database.begin_read()?;
    let version = transaction.open_table(META)?.get("format")?.map(|version| version.value());
    format::check_version(version.ok_or("it names no format")?, FORMAT)?;
    let mut state = Written::default();
    let names = transaction.open_table(NAMES)?;
    for entry in transaction.open_table(ZONES)?.iter()? {
        let (apex, header) = entry?;
        let mut zone = WrittenZone::new(format::read_name(apex.value())?);
        zone.header = format::from_json(header.value())?;
        for entry in names.range((apex.value(), "")..)? {
            let (key, sets) = entry?;
            let (holder, name) = key.value();
            if holder != apex.value() {
                break;
            }
            StoredSet::restore(&mut zone, name, format::from_json(sets.value())?)?;
        }
        state.insert(zone);
    }
    for entry in transaction.open_table(KEYS)?.iter()? {
        let (name, key) = entry?;
        let (name, key) = format::from_json::<StoredKey>(key.value())?.restore(name.value())?;
        state.keys.insert(name, key);
    }
    let signing_keys = match transaction.open_table(SIGNING_KEYS) {
        Err(redb::TableError::TableDoesNotExist(_)) => return Ok(state),
        table => table?,
    };
    for entry in signing_keys.iter()? {
        let (apex, keys) = entry?;
        // The parser's error could quote a secret.
        let keys: Vec<_> =
            format::from_json(keys.value()).map_err(|_| "a signing key is damaged")?;
        let (apex, keys) = StoredSigningKey::restore(apex.value(), &keys)?;
        state.signing_keys.insert(apex, keys);
    }
    Ok(state)
}

/// Saves what differs, and returns when that is synced.
fn write(database: &Database, old: &Written, new: &Written) -> Fallible<()> {
    let mut transaction = database.begin_write()?;
    // With one phase, damage to the last commit would look like a crash during it, and redb would
    // silently go back to the commit before.
    transaction.set_two_phase_commit(true);
    {
        let mut meta = transaction.open_table(META)?;
        if meta.get("format")?.is_none() {
            meta.insert("format", FORMAT)?;
        }
        let mut zones = transaction.open_table(ZONES)?;
        let mut names = transaction.open_table(NAMES)?;
        for (before, after) in old.changed_zones(new) {
            let apex = after.apex.to_string();
            match new.zones.get(&after.apex) {
                Some(zone) => zones.insert(&*apex, &*format::to_json(&zone.header))?,
                None => zones.remove(&*apex)?,
            };
            for (name, sets) in model::changes(&before.names, &after.names) {
                let key = (&*apex, &*name.to_string());
                match sets {
                    Some(sets) => names.insert(key, &*format::to_json(&StoredSet::all_of(sets)))?,
                    None => names.remove(key)?,
                };
            }
        }
        let mut keys = transaction.open_table(KEYS)?;
        for (name, key) in model::changes(&old.keys, &new.keys) {
            let name = name.to_string();
            match key {
                Some(key) => keys.insert(&*name, &*format::to_json(&StoredKey::of(key)))?,
                None => keys.remove(&*name)?,
            };
        }
        for (apex, keys) in model::changes(&old.signing_keys, &new.signing_keys) {
            let (mut table, apex) = (transaction.open_table(SIGNING_KEYS)?, apex.to_string());
            match keys.map(StoredSigningKey::all_of) {
                Some(keys) => table.insert(&*apex, &*format::to_json(&keys))?,
                None => table.remove(&*apex)?,
            };
        }
    }
    Ok(transaction.commit()?)
}

//! Written records in a folder. Everything here blocks.

use std::error::Error;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::Read;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use redb::backends::InMemoryBackend;
use redb::{Database, StorageBackend};

use super::model::Written;
use super::own_file::OwnFile;
use super::published::Published;
use super::tables::{self, Fallible};
use super::{Change, StorageError, change_locally};
use crate::feed::Feed;
use crate::setting::Setting;
use crate::text::problem::Problem;

const FILE: &str = "records.redb";
const LOCK: &str = "lock";
/// All records are in memory anyway, so redb's cache only has to serve writes.
const CACHE_SIZE: usize = 1 << 20;
/// How long a write and a copy wait for each other. The other process may have been suspended.
const TURN_PATIENCE: Duration = Duration::from_secs(2);
/// How long a folder that was taken for a write is kept for further ones. Taking it reads it anew.
const LOAN: Duration = Duration::from_secs(2);

pub struct Disk {
    folder: PathBuf,
    published: Arc<Published>,
    /// `None` while the folder is only read, and left to any other process that wants it.
    held: Option<Held>,
    /// The file's length and time when it was last read so.
    last_read: Option<(u64, SystemTime)>,
    /// The time of the last write, if the folder was taken only for that.
    borrowed: Option<Instant>,
}

/// A folder that this process alone writes to.
struct Held {
    /// `None` after a failed write, from which redb recovers only by being opened again.
    database: Option<Database>,
    file: OwnFile,
    /// Keeps other processes out, also while the database is closed.
    lock: File,
}

impl Disk {
    pub fn new(folder: PathBuf, published: Arc<Published>) -> Self {
        Self { folder, published, held: None, last_read: None, borrowed: None }
    }

    /// Takes the folder, which is made if need be, and serves what it holds.
    pub fn hold(&mut self) -> Result<(), Problem> {
        self.borrowed = None;
        if self.held.is_some() {
            return Ok(());
        }
        let folder = &self.folder;
        let (lock, path) = (lock(folder)?, folder.join(FILE));
        if !has_records(folder) {
            create(folder, &Written::default()).map_err(|why| unusable(folder, &*why))?;
        }
        let _turn = take_turn(folder, File::try_lock);
        let (mut file, mut database) = open(&path).map_err(|why| unreadable(&path, &*why))?;
        let (state, format) = tables::read(&database).map_err(|why| unreadable(&path, &*why))?;
        if format < tables::FORMAT {
            drop(database);
            (file, database) =
                migrate(folder, &state, format).map_err(|why| unusable(folder, &*why))?;
        }
        self.published.replace(state);
        self.held = Some(Held { database: Some(database), file, lock });
        Ok(())
    }

    /// Serves what the folder holds now, without taking it.
    pub fn look(&mut self) -> Result<(), Problem> {
        if self.borrowed.take_if(|at| at.elapsed() > LOAN).is_some() {
            let _turn = take_turn(&self.folder, File::try_lock);
            self.held = None;
        }
        let found = fs::metadata(self.folder.join(FILE));
        let now = found.and_then(|it| Ok((it.len(), it.modified()?))).ok();
        if self.held.is_none() && now != self.last_read {
            let state = now.map(|_| read_folder(&self.folder)).transpose()?;
            self.published.replace(state.unwrap_or_default());
            // Within one tick of the file system's clock, a further write would not show.
            let is_settled = |time: SystemTime| !time.elapsed().is_ok_and(|it| it.as_secs() == 0);
            self.last_read = now.map(|(len, time)| (if is_settled(time) { len } else { 0 }, time));
        }
        Ok(())
    }

    pub fn change(&mut self, edit: &Change) -> Result<(), StorageError> {
        let path = self.folder.join(FILE);
        let Some(held) = &mut self.held else {
            // Only what has to be saved takes the folder.
            let gone = |_: &_, _: &_| Err(StorageError::Refused(format!("{FILE} has gone")));
            return match change_locally(&self.published, edit, gone) {
                Err(_) if has_records(&self.folder) => {
                    self.hold().map_err(|why| StorageError::Refused(why.message))?;
                    self.borrowed = Some(Instant::now());
                    self.change(edit)
                }
                done => done,
            };
        };
        let failed = |why| {
            StorageError::Failed(format!("the change was not saved in {}: {why}", path.display()))
        };
        let database = held.take_database(&self.folder, &self.published).map_err(failed)?;
        let done = change_locally(&self.published, edit, |old, new| {
            let _turn = take_turn(&self.folder, File::try_lock);
            self.borrowed = self.borrowed.map(|_| Instant::now());
            tables::write(&database, old, new).map_err(failed)?;
            is_at(&held.file.file, &path).then_some(()).ok_or_else(|| failed("it has gone".into()))
        });
        held.database = Some(database).filter(|_| !matches!(done, Err(StorageError::Failed(_))));
        done
    }
}

impl Held {
    /// The database that the next start would read. A deleted file takes writes without complaint.
    fn take_database(&mut self, folder: &Path, published: &Published) -> Fallible<Database> {
        let path = folder.join(FILE);
        if is_at(&self.file.file, &path) {
            self.file.check()?;
            if let Some(database) = self.database.take() {
                return Ok(database);
            }
            let database = builder().create_with_backend(self.file.clone())?;
            published.replace(tables::read(&database)?.0);
            return Ok(database);
        }
        if !is_at(&self.lock, &folder.join(LOCK)) {
            self.lock = lock(folder)?;
        }
        if has_records(folder) {
            return Err(
                "another file has taken its place; restart zonelet to serve that one".into()
            );
        }
        create(folder, &published.state())?;
        tracing::warn!("{} had been deleted, and was written again from memory", path.display());
        let (file, database) = open(&path)?;
        (self.file, self.database) = (file, None);
        Ok(database)
    }
}

fn open(path: &Path) -> Fallible<(OwnFile, Database)> {
    let file = File::options().read(true).write(true).open(path)?;
    // redb would make a new database of it.
    if file.metadata()?.len() == 0 {
        return Err("it is empty".into());
    }
    let file = OwnFile::new(file)?;
    Ok((file.clone(), builder().create_with_backend(file)?))
}

/// Writes the database anew. The old file stays, since earlier releases can read no other.
fn migrate(folder: &Path, state: &Written, format: u32) -> Fallible<(OwnFile, Database)> {
    let (path, kept) = (folder.join(FILE), folder.join(format!("records.format-{format}.redb")));
    let mut copy = private_file(&kept)?;
    std::io::copy(&mut File::open(&path)?, &mut copy)?;
    copy.sync_all()?;
    create(folder, state)?;
    let (new, old) = (tables::FORMAT, kept.display());
    tracing::info!("{} has format {new} now; only an earlier release needs {old}", path.display());
    open(&path)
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

/// Keeps a commit and another process's copy of the file apart, by a lock on the folder itself.
/// Without it that copy may be torn, which its checksums then show.
fn take_turn(folder: &Path, try_lock: fn(&File) -> Result<(), TryLockError>) -> Option<File> {
    let (turn, began) = (File::open(folder).ok()?, Instant::now());
    while matches!(try_lock(&turn), Err(TryLockError::WouldBlock))
        && began.elapsed() < TURN_PATIENCE
    {
        std::thread::sleep(Duration::from_millis(1));
    }
    Some(turn)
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
    tables::write(&database, &Written::default(), state)?;
    database.close()?;
    fs::rename(&draft, folder.join(FILE))?;
    File::open(folder)?.sync_all()?;
    // The folder may be new too. Its parent need not be readable.
    _ = File::open(folder.join("..")).and_then(|parent| parent.sync_all());
    Ok(())
}

/// Whether a folder has a database. It opens nothing.
pub fn has_records(folder: &Path) -> bool {
    folder.join(FILE).symlink_metadata().is_ok()
}

/// What a folder holds, also while a server is using it. It is read from a copy in memory, since
/// opening a database writes to it.
pub fn read_folder(folder: &Path) -> Result<Written, Problem> {
    let path = folder.join(FILE);
    let read = || -> Fallible<Written> {
        let turn = take_turn(folder, File::try_lock_shared);
        let (mut file, copy) = (File::open(&path)?, InMemoryBackend::new());
        let (length, mut buffer) = (file.metadata()?.len(), vec![0; 1 << 20]);
        copy.set_len(length)?;
        for at in (0..length).step_by(buffer.len()) {
            let part = &mut buffer[..(length - at).min(1 << 20) as usize];
            file.read_exact(part)?;
            copy.write(at, part)?;
        }
        drop(turn);
        Ok(tables::read(&builder().create_with_backend(copy)?)?.0)
    };
    // A server that is stopping writes out of turn.
    read().or_else(|_| read()).map_err(|why| unreadable(&path, &*why))
}

/// Serves what the folder holds, and changes nothing in it.
pub fn inspect(folder: &Path, feed: &Feed) -> Result<(), Problem> {
    if has_records(folder) {
        let published = Published::default();
        let _reader = published.serve(feed, Default::default());
        published.replace(read_folder(folder)?);
    }
    Ok(())
}

fn unusable(folder: &Path, why: &dyn Error) -> Problem {
    let fix = format!("name a writable folder with {}", Setting::DataDir);
    Problem::error(folder.display(), format!("cannot be written: {why}; {fix}"))
}

fn unreadable(path: &Path, why: &dyn Error) -> Problem {
    let fix = "if it is damaged, move it away, start zonelet, and restore a backup";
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

//! The reload loop. It never serves half of a save, keeps the last good content of a file that is
//! broken or away, and goes on trying while anything is wrong.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

pub use super::tracked::Parsed;
use super::tracked::{DOUBT, Tracked};
use super::watch::Watcher;
use crate::error::SourceError;
use crate::feed::health::Reporter;
use crate::feed::{ChangedZones, Feed};
use crate::text::problem::{Problem, Subject};

/// An error may have a cause outside the file, such as a lack of descriptors. So the file is read
/// again after this long, or after [`RETRY_SHARE`] times as long as the last try took.
const RETRY_AFTER: Duration = Duration::from_secs(2);
const RETRY_SHARE: u32 = 50;
/// In one folder.
const MAX_FILES: usize = 10_000;
const POLL_EVERY: Duration = Duration::from_secs(1);

/// One kind of file: where they are, how to read one, and what to do with it. All of it may block.
pub trait Files: Send + Sync + 'static {
    type File: Ord + Clone + AsRef<Path> + Send + Sync;
    type Content: Send + Sync;

    /// Whether to look each second too. A file that is mounted by itself, as a container's
    /// `/etc/resolv.conf` is, changes without a word to its folder.
    const IS_POLLED: bool = false;

    /// Whether what the files claim depends on which zones there are.
    const FOLLOWS_ZONES: bool = false;

    /// Whether a change to this entry of a listed folder matters.
    fn matters(_entry: &Path) -> bool {
        false
    }

    fn list(&mut self) -> Listing<Self::File>;

    /// `before_reading` must be told of each path that the result depends on, existing or not.
    fn read(
        &self,
        file: &Self::File,
        before_reading: &mut dyn FnMut(&Path),
    ) -> Parsed<Self::Content>;

    /// Serves new contents in one step. `None` stands for a file that is gone.
    fn serve(&mut self, changes: Vec<(Self::File, Option<Self::Content>)>);

    /// Under [`Self::FOLLOWS_ZONES`], serves the same contents for zones that have changed.
    fn renew(&mut self) {}

    /// What is wrong between the files, rather than in one.
    fn conflicts(&self) -> Vec<Problem> {
        Vec::new()
    }
}

/// The files that there are.
pub struct Listing<F> {
    pub files: BTreeSet<F>,
    /// Where files may appear.
    pub folders: Vec<PathBuf>,
    /// Paths whose files are unknown, and are taken to be still there.
    pub unreadable: Vec<PathBuf>,
    pub problems: Vec<Problem>,
}

impl<F> Listing<F> {
    /// The entries of a folder that matter, unless it cannot be read. It is watched either way.
    pub fn read_folder(
        &mut self,
        folder: &Path,
        matters: fn(&Path) -> bool,
    ) -> Option<Vec<PathBuf>> {
        self.folders.push(folder.into());
        let list = || {
            let mut paths = Vec::new();
            for entry in folder.read_dir()? {
                paths.extend(Some(entry?.path()).filter(|path| matters(path)));
                if paths.len() > MAX_FILES {
                    return Err(io::Error::other(format!(
                        "it passes the limit of {MAX_FILES} files"
                    )));
                }
            }
            Ok(paths)
        };
        list()
            .map_err(|why| self.cannot_read(folder, format!("cannot read the folder: {why}")))
            .ok()
    }

    pub fn cannot_read(&mut self, path: &Path, why: String) {
        self.problems.push(Problem::error(path.display(), why));
        self.unreadable.push(path.into());
    }
}

impl<F> Default for Listing<F> {
    fn default() -> Self {
        let (files, folders, unreadable, problems) = Default::default();
        Self { files, folders, unreadable, problems }
    }
}

/// Keeps some [`Files`] served as they are on disk.
pub struct Reloader<F: Files> {
    state: Arc<Mutex<Loop<F>>>,
    zones: ChangedZones,
}

impl<F: Files> Reloader<F> {
    /// Reads and serves the files for the first time. Returns what is wrong with them.
    pub async fn start(files: F, feed: &Feed) -> (Self, Vec<Problem>) {
        let (health, zones) = (feed.health.clone(), feed.zone_changes());
        let load = move || {
            let mut this = Loop::new(files);
            this.load();
            let problems = this.problems();
            this.show_in(&health);
            (Self { state: Arc::new(Mutex::new(this)), zones }, problems)
        };
        feed.tasks().blocking(load).await
    }

    /// Follows the files until it is dropped.
    pub async fn run(&self, feed: &Feed) -> Result<(), SourceError> {
        let mut requests = feed.reload_requests();
        let mut this = self.state.clone().lock_owned().await;
        let mut was_ready = feed.is_server_ready();
        let (mut is_requested, mut has_new_zones) = (false, false);
        loop {
            let health = feed.health.clone();
            let round = move || {
                if has_new_zones {
                    this.files.renew();
                }
                this.round(is_requested, &health);
                this
            };
            this = feed.tasks().blocking(round).await;
            let next_look = this.next_look();
            (is_requested, has_new_zones) = (false, false);
            tokio::select! {
                _ = requests.changed() => is_requested = true,
                _ = self.zones.next(), if F::FOLLOWS_ZONES => has_new_zones = true,
                () = this.watcher.changed(next_look) => {}
                // What becomes of a file's claims is known only when all sources have loaded.
                () = feed.server_ready(), if !was_ready => was_ready = true,
            }
        }
    }
}

/// Reads and serves the files once, and returns what is wrong with them.
pub fn check(files: impl Files) -> Vec<Problem> {
    let mut this = Loop::new(files);
    this.load();
    this.problems()
}

struct Loop<F: Files> {
    files: F,
    watcher: Watcher,
    listing: Listing<F::File>,
    tracked: BTreeMap<F::File, Tracked<F::Content>>,
    conflicts: Vec<Problem>,
    logged: HashSet<Problem>,
    retry_at: Option<Instant>,
    /// Stays set if a round panics, after which nothing that was read is known to be served.
    is_in_round: bool,
}

impl<F: Files> Loop<F> {
    fn new(files: F) -> Self {
        let (listing, tracked, conflicts, logged, retry_at, is_in_round) = Default::default();
        let watcher = Watcher::new(F::matters);
        Self { files, watcher, listing, tracked, conflicts, logged, retry_at, is_in_round }
    }

    fn load(&mut self) {
        self.listing = self.files.list();
        let mut changes = Vec::new();
        for file in &self.listing.files {
            let tracked = self.tracked.entry(file.clone()).or_insert_with(Tracked::new);
            let content = tracked.load(&|observe| self.files.read(file, observe));
            changes.extend(content.map(|content| (file.clone(), Some(content))));
        }
        self.files.serve(changes);
    }

    /// Takes in what was added, changed or removed.
    fn round(&mut self, is_requested: bool, health: &Reporter) {
        let began = Instant::now();
        let is_requested = std::mem::replace(&mut self.is_in_round, true) || is_requested;
        let retries = self.retry_at.take_if(|at| *at <= began).is_some();
        self.listing = self.files.list();
        let Self { files, watcher, listing, tracked, .. } = self;
        for file in &listing.files {
            tracked.entry(file.clone()).or_insert_with(Tracked::new);
        }
        let mut changes = Vec::new();
        tracked.retain(|file, tracked| {
            let is_unreadable =
                || listing.unreadable.iter().any(|top| file.as_ref().starts_with(top));
            if listing.files.contains(file) {
                tracked.gone_since = None;
                if is_requested {
                    tracked.request();
                }
                let read = |observe: &mut dyn FnMut(&Path)| files.read(file, observe);
                let content = tracked.refresh(&read, watcher, retries);
                changes.extend(content.map(|content| (file.clone(), Some(content))));
            } else if is_unreadable() {
                tracked.pause();
            } else if tracked.gone_since.get_or_insert(began).elapsed() >= DOUBT {
                changes.push((file.clone(), None));
                return false;
            }
            true
        });
        let folders = listing.folders.iter().chain(&listing.unreadable).map(PathBuf::as_path);
        watcher.watch(
            folders.chain(tracked.values().flat_map(Tracked::paths)),
            is_requested || retries,
        );
        if !changes.is_empty() {
            files.serve(changes);
        }

        let problems = self.problems();
        if problems.iter().any(Problem::is_error) {
            let pause = RETRY_AFTER.max(began.elapsed() * RETRY_SHARE);
            self.retry_at.get_or_insert(began + pause);
        }
        self.report(problems, health);
        self.is_in_round = false;
    }

    fn next_look(&self) -> Option<Instant> {
        let looks = self.tracked.values().filter_map(|tracked| tracked.next_look(&self.watcher));
        looks.chain(self.retry_at).chain(F::IS_POLLED.then(|| Instant::now() + POLL_EVERY)).min()
    }

    /// All that is wrong now.
    fn problems(&mut self) -> Vec<Problem> {
        // While a file is being renamed, its old and new names would conflict.
        if self.tracked.values().all(|tracked| tracked.gone_since.is_none()) {
            self.conflicts = self.files.conflicts();
        }
        self.by_file().map(|(_, problem)| problem).collect()
    }

    fn by_file(&self) -> impl Iterator<Item = (Subject, Problem)> {
        let present = self.tracked.iter().filter(|(_, tracked)| tracked.gone_since.is_none());
        let own = present.flat_map(|(file, tracked)| {
            tracked
                .problems()
                .map(move |it| (Subject::File(file.as_ref().display().to_string()), it))
        });
        let others = self.listing.problems.iter().chain(&self.conflicts);
        own.chain(others.map(|it| (it.subject.clone(), it.clone())))
    }

    /// Logs what is new, and shows all in the source's health.
    fn report(&mut self, problems: Vec<Problem>, health: &Reporter) {
        problems.iter().filter(|it| !self.logged.contains(it)).for_each(Problem::log);
        self.show_in(health);
        self.logged = problems.into_iter().collect();
    }

    fn show_in(&self, health: &Reporter) {
        health.set_files(self.listing.files.iter().map(AsRef::as_ref));
        health.loaded_with(self.by_file().collect());
    }
}

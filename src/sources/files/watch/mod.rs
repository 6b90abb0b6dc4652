//! Tells when files may have changed, at no cost while they do not.
//!
//! A watch on a file would be lost when another is renamed over it. So the folders are watched
//! instead: that of the file, and that of each symbolic link on the way to it, such as the `..data`
//! that Kubernetes swaps in a mounted ConfigMap.

mod interest;
mod stat;

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};

use self::interest::Interest;
pub use self::stat::FileStat;
use crate::text::problem::Printable;

/// Saving a file takes several steps; they count as one change once this long has passed quietly.
pub const QUIET: Duration = Duration::from_millis(50);
/// A file that changes all the time must not keep the others waiting.
const MAX_DELAY: Duration = Duration::from_secs(1);
/// A writer that keeps a file open is taken to be done after this long without a write.
const WRITER_PATIENCE: Duration = Duration::from_secs(60);
/// For this long after a write, a file is taken for one that is written in place.
const WRITE_MEMORY: Duration = Duration::from_secs(5);
/// How often to look when the system gives no notifications.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// Watches files and folders, which need not exist. Call [`Self::watch`] after each read.
pub struct Watcher {
    paths: Vec<PathBuf>,
    shared: Arc<Shared>,
    backend: Option<RecommendedWatcher>,
    /// The device and inode of each watched folder, to notice when another takes its place.
    folders: BTreeMap<PathBuf, (u64, u64)>,
    polling: bool,
    /// When the change that is being waited out must be reported at the latest.
    report_by: Option<Instant>,
}

struct Shared {
    heard: Mutex<Heard>,
    wake: Notify,
}

struct Heard {
    interest: Interest,
    wanted: fn(&Path) -> bool,
    /// The last write to each file that has not been closed since.
    open_writes: BTreeMap<PathBuf, Instant>,
    /// When each file was last made or written to, as opposed to renamed into place.
    recent_writes: BTreeMap<PathBuf, Instant>,
    /// Whether a link or a folder has changed, so that a path may lead elsewhere.
    has_moved: bool,
    /// What was removed or moved, and so has lost any watch on it.
    displaced: BTreeSet<PathBuf>,
}

impl Watcher {
    /// `wanted` picks the entries of a watched folder that matter; subfolders are not entered.
    pub fn new(wanted: fn(&Path) -> bool) -> Self {
        let (interest, open_writes, recent_writes, displaced, has_moved) = Default::default();
        let heard = Mutex::new(Heard {
            interest,
            wanted,
            open_writes,
            recent_writes,
            displaced,
            has_moved,
        });
        Self {
            paths: Vec::new(),
            shared: Arc::new(Shared { heard, wake: Notify::new() }),
            backend: None,
            folders: BTreeMap::new(),
            polling: false,
            report_by: None,
        }
    }

    /// Replaces the set of paths. A new one counts as changed, since it may have changed between
    /// being read and being watched. With `afresh`, they are followed anew even if nothing on the
    /// way to them is known to have changed.
    pub fn watch<'a>(&mut self, paths: impl IntoIterator<Item = &'a Path>, afresh: bool) {
        let paths: Vec<_> = paths.into_iter().collect();
        let is_same =
            paths.iter().map(|it| it.as_os_str()).eq(self.paths.iter().map(|it| it.as_os_str()));
        if !is_same {
            self.shared.wake.notify_one();
            self.paths = paths.into_iter().map(Into::into).collect();
        }
        let has_moved = std::mem::take(&mut self.shared.heard().has_moved);
        if afresh || !is_same || has_moved || self.polling {
            self.rewatch();
        }
    }

    /// Waits for a change and a moment of quiet after it, or until `deadline`. It may be cancelled.
    pub async fn changed(&mut self, deadline: Option<std::time::Instant>) {
        match deadline {
            Some(deadline) => _ = timeout_at(deadline.into(), self.quiet_after_change()).await,
            None => self.quiet_after_change().await,
        }
    }

    /// Whether a version of the file could be only the first part of one. A file that is renamed
    /// into place is always whole. Only Linux tells which it was.
    pub fn may_be_written_in_place(&self, path: &Path) -> bool {
        let is_recent = |at: &Instant| at.elapsed() < WRITE_MEMORY;
        let was_written =
            |real| self.shared.heard().recent_writes.get(&real).is_some_and(is_recent);
        !cfg!(target_os = "linux")
            || self.polling
            || path.canonicalize().ok().is_none_or(was_written)
    }

    /// Whether a program has written to the file and not yet closed it, so that it may be half
    /// done. [`Self::changed`] returns when that ends. Only Linux tells.
    pub fn is_being_written(&self, path: &Path) -> bool {
        if self.shared.heard().open_writes.is_empty() {
            return false;
        }
        let last_write = |real| self.shared.heard().open_writes.get(&real).copied();
        path.canonicalize()
            .ok()
            .and_then(last_write)
            .is_some_and(|at| at.elapsed() < WRITER_PATIENCE)
    }

    async fn quiet_after_change(&mut self) {
        let wake = &self.shared.wake;
        if self.report_by.is_none() {
            let poll = self.polling.then(|| Instant::now() + POLL_INTERVAL);
            let last_write = self.shared.heard().open_writes.values().min().copied();
            match last_write.map(|at| at + WRITER_PATIENCE).into_iter().chain(poll).min() {
                Some(deadline) => _ = timeout_at(deadline, wake.notified()).await,
                None => wake.notified().await,
            }
        }
        let report_by = *self.report_by.get_or_insert_with(|| Instant::now() + MAX_DELAY);
        while timeout(QUIET, wake.notified()).await.is_ok() && Instant::now() < report_by {}
        self.report_by = None;
        let mut heard = self.shared.heard();
        heard.open_writes.retain(|_, at| at.elapsed() < WRITER_PATIENCE);
        heard.recent_writes.retain(|_, at| at.elapsed() < WRITE_MEMORY);
    }

    /// Follows the paths afresh, and moves the watches to where they lead now.
    fn rewatch(&mut self) {
        let wanted = self.shared.heard().wanted;
        let interest = Interest::of(&self.paths, wanted);
        let identify = |folder: &PathBuf| {
            folder.metadata().ok().map(|found| (folder.clone(), (found.dev(), found.ino())))
        };
        let mut needed: BTreeMap<_, _> = interest.folders.iter().filter_map(identify).collect();
        let displaced = {
            let mut heard = self.shared.heard();
            heard.interest = interest;
            std::mem::take(&mut heard.displaced)
        };
        self.folders.retain(|folder, identity| {
            let is_current = needed.get(folder) == Some(identity) && !displaced.contains(folder);
            if is_current {
                needed.remove(folder);
            } else if let Some(backend) = &mut self.backend {
                // The watch on a removed folder is gone already.
                _ = backend.unwatch(folder);
            }
            is_current
        });
        let mut failure = None;
        for (folder, identity) in needed {
            match self.watch_folder(&folder) {
                Err(why) if folder.exists() => {
                    failure = Some(format!("{}: {why}", folder.display()))
                }
                result => {
                    self.folders.extend(result.ok().map(|()| (folder, identity)));
                    // The folder may have changed before its watch began.
                    self.shared.wake.notify_one();
                }
            }
        }
        if let Some(failure) = failure.as_ref().filter(|_| !self.polling) {
            let failure = Printable(failure);
            tracing::warn!("cannot watch {failure}; looking every {POLL_INTERVAL:?} instead");
        }
        self.polling = failure.is_some();
    }

    fn watch_folder(&mut self, folder: &Path) -> notify::Result<()> {
        let backend = match &mut self.backend {
            Some(backend) => backend,
            none => {
                // Reads are left out, or loading a file would count as changing it.
                let kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
                let shared = self.shared.clone();
                let handler = move |event: notify::Result<Event>| shared.hear(event.ok());
                let config = notify::Config::default().with_event_kinds(kinds);
                none.insert(RecommendedWatcher::new(handler, config)?)
            }
        };
        backend.watch(folder, RecursiveMode::NonRecursive)
    }
}

impl Shared {
    fn heard(&self) -> MutexGuard<'_, Heard> {
        self.heard.lock().expect("not poisoned")
    }

    fn hear(&self, event: Option<Event>) {
        let Some(event) = event.filter(|event| !event.need_rescan()) else {
            // Events were lost, perhaps a close among them.
            let mut heard = self.heard();
            heard.open_writes.clear();
            heard.has_moved = true;
            return self.wake.notify_one();
        };
        let mut heard = self.heard();
        for path in event.paths {
            let Interest { entries, links, listed, folders } = &heard.interest;
            let is_folder = folders.contains(&path);
            let is_listed = path.parent().is_some_and(|folder| listed.contains(folder));
            if !(is_folder || entries.contains(&path) || is_listed && (heard.wanted)(&path)) {
                continue;
            }
            let is_plain =
                !links.contains(&path) && path.symlink_metadata().is_ok_and(|it| it.is_file());
            heard.has_moved |= is_folder || !is_plain;
            if let EventKind::Create(_) | EventKind::Modify(ModifyKind::Data(_)) = event.kind {
                heard.recent_writes.insert(path.clone(), Instant::now());
            }
            match event.kind {
                EventKind::Modify(ModifyKind::Data(_)) if cfg!(target_os = "linux") => {
                    heard.open_writes.insert(path, Instant::now());
                }
                EventKind::Access(AccessKind::Close(AccessMode::Write)) => {
                    heard.open_writes.remove(&path);
                }
                EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_)) => {
                    heard.open_writes.remove(&path);
                    heard.displaced.extend(is_folder.then_some(path));
                }
                _ => {}
            }
            self.wake.notify_one();
        }
    }
}

#[cfg(test)]
mod tests;

//! One file with all that it includes: when to read it again, and whether to trust the result.

use std::path::Path;
use std::time::{Duration, Instant};

use super::watch::{FileStat, QUIET, Watcher};
use crate::text::problem::{Printable, Problem};

/// How long a file that looks cut short, or is gone, must stay so to be believed. It covers a
/// script that writes with several `>>`, and an editor that moves the old file away first.
pub(super) const DOUBT: Duration = Duration::from_secs(1);
/// After this long, a change that is still not served shows as an error.
const OVERDUE: Duration = Duration::from_secs(5);

/// What came of reading a file.
pub struct Parsed<C> {
    /// `None` leaves the last good content in force.
    pub content: Option<C>,
    pub problems: Vec<Problem>,
}

impl<C> From<Problem> for Parsed<C> {
    fn from(error: Problem) -> Self {
        Self { content: None, problems: vec![error] }
    }
}

/// Reads a file, and first names each path that the result depends on.
pub(super) type Read<'a, C> = &'a dyn Fn(&mut dyn FnMut(&Path)) -> Parsed<C>;

/// A file as it was read, and the versions of all that went into it.
struct Reading<C> {
    parsed: Parsed<C>,
    stats: Vec<FileStat>,
    began: Instant,
    /// Whether nothing changed while it was being read.
    was_still: bool,
    /// Whether the user asked for it, and so vouches that the file is finished.
    is_requested: bool,
}

impl<C> Reading<C> {
    fn of(read: Read<'_, C>, is_requested: bool) -> Self {
        let (began, mut stats) = (Instant::now(), Vec::new());
        let parsed = read(&mut |path| stats.push(FileStat::of(path)));
        Self { parsed, was_still: are_current(&stats), stats, began, is_requested }
    }
}

fn are_current(stats: &[FileStat]) -> bool {
    !stats.is_empty() && stats.iter().all(FileStat::is_current)
}

pub(super) struct Tracked<C> {
    /// Of the last version that was accepted, good or bad.
    problems: Vec<Problem>,
    stats: Vec<FileStat>,
    /// Whether that version gave no content. One that only lost some lines would lose them again.
    has_failed: bool,
    /// The versions behind the content that is served.
    good_stats: Vec<FileStat>,
    /// A reading that has yet to stand the test of time.
    candidate: Option<Reading<C>>,
    /// Since when a change has been known that is not served.
    changed_since: Option<Instant>,
    awaits_writer: bool,
    is_requested: bool,
    /// When it vanished from its folder.
    pub gone_since: Option<Instant>,
}

impl<C> Tracked<C> {
    pub fn new() -> Self {
        Self {
            problems: Vec::new(),
            stats: Vec::new(),
            has_failed: false,
            good_stats: Vec::new(),
            candidate: None,
            changed_since: None,
            awaits_writer: false,
            is_requested: false,
            gone_since: None,
        }
    }

    /// Reads and accepts the file at once, for when there is no earlier version to serve meanwhile.
    pub fn load(&mut self, read: Read<'_, C>) -> Option<C> {
        let deadline = Instant::now() + DOUBT;
        let mut reading = Reading::of(read, true);
        while !reading.was_still && Instant::now() < deadline {
            std::thread::sleep(QUIET);
            reading = Reading::of(read, true);
        }
        self.accept(reading)
    }

    /// Makes the next [`Self::refresh`] read the file even if it seems the same, and take it for
    /// finished even if it is shorter.
    pub fn request(&mut self) {
        (self.is_requested, self.candidate) = (true, None);
    }

    /// Drops all that is under way, for a file that cannot be looked at.
    pub fn pause(&mut self) {
        (self.candidate, self.changed_since, self.gone_since) = (None, None, None);
    }

    /// Returns the file's new content, once a reading of it has stood for long enough. With
    /// `retries`, a file that gave no content is read again although it is the same.
    pub fn refresh(&mut self, read: Read<'_, C>, watcher: &Watcher, retries: bool) -> Option<C> {
        let busy = self.paths().find(|path| watcher.is_being_written(path));
        if let Some(path) = busy.filter(|_| !self.awaits_writer).map(Path::to_string_lossy) {
            tracing::info!("{} is being written; waiting until it is closed", Printable(&path));
        }
        self.awaits_writer = busy.is_some();
        if self.awaits_writer {
            // The candidate stays, as only it may know of the busy file.
            self.changed_since.get_or_insert_with(Instant::now);
            return None;
        }
        let mut content = None;
        match self.candidate.take().filter(|reading| self.holds(reading, watcher)) {
            Some(reading) if self.due(&reading, watcher) > Instant::now() => {
                self.candidate = Some(reading);
                return None;
            }
            Some(reading) => content = self.accept(reading),
            None => {}
        }
        let is_requested = std::mem::take(&mut self.is_requested);
        if is_requested || retries && self.has_failed || !are_current(&self.stats) {
            self.changed_since.get_or_insert_with(Instant::now);
            self.candidate = Some(Reading::of(read, is_requested));
        } else {
            self.changed_since = None;
        }
        content
    }

    /// When [`Self::refresh`] or [`Self::problems`] has news even if no file changes.
    pub fn next_look(&self, watcher: &Watcher) -> Option<Instant> {
        if let Some(since) = self.gone_since {
            return Some(since + DOUBT);
        }
        let candidate = self.candidate.as_ref().filter(|_| !self.awaits_writer);
        let overdue = self.changed_since.map(|since| since + OVERDUE);
        let due = candidate.map(|reading| self.due(reading, watcher));
        due.or(overdue.filter(|at| *at > Instant::now()))
    }

    /// Every path that the content depends on.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let candidate = self.candidate.iter().flat_map(|reading| &reading.stats);
        self.stats.iter().chain(candidate).map(|stat| &*stat.path)
    }

    /// What is wrong with the file now.
    pub fn problems(&self) -> impl Iterator<Item = Problem> {
        let why = "it does not stand still for long enough to be read, so its last version stays; \
                   write a new file, and rename that over it";
        // One slow reading of a large file is no sign of a fault.
        let latest = self.candidate.as_ref().filter(|_| !self.awaits_writer).map(|it| it.began);
        let is_overdue = |since| latest.unwrap_or_else(Instant::now) >= since + OVERDUE;
        let path = self.paths().next().filter(|_| self.changed_since.is_some_and(is_overdue));
        let overdue = path.map(|path| Problem::error(path.display(), why));
        self.problems.iter().cloned().chain(overdue)
    }

    /// Whether a reading is still worth waiting for. A file that changes all the time would never
    /// be served if only its latest version counted, so then any whole one does.
    fn holds(&self, reading: &Reading<C>, watcher: &Watcher) -> bool {
        let keeps_changing = self.changed_since.is_some_and(|since| since.elapsed() > DOUBT);
        let in_place = |stat: &FileStat| watcher.may_be_written_in_place(&stat.path);
        let is_whole = || reading.was_still || !reading.stats.iter().any(in_place);
        are_current(&reading.stats)
            || keeps_changing && is_whole() && !self.looks_cut_short(reading, watcher)
    }

    /// Even a whole-looking file waits a moment, for word of a writer that has just begun.
    fn due(&self, reading: &Reading<C>, watcher: &Watcher) -> Instant {
        let is_doubtful = !reading.is_requested && self.looks_cut_short(reading, watcher);
        reading.began + if is_doubtful { DOUBT } else { QUIET }
    }

    /// An error replaces nothing, so it is reported without delay.
    fn looks_cut_short(&self, reading: &Reading<C>, watcher: &Watcher) -> bool {
        let is_unfinished = |new: &FileStat| {
            self.good_stats.iter().any(|old| old.path == new.path && new.may_be_unfinished(old))
                && watcher.may_be_written_in_place(&new.path)
        };
        reading.parsed.content.is_some() && reading.stats.iter().any(is_unfinished)
    }

    fn accept(&mut self, Reading { parsed, stats, .. }: Reading<C>) -> Option<C> {
        self.has_failed = parsed.content.is_none();
        if !self.has_failed {
            self.good_stats.clone_from(&stats);
        }
        (self.stats, self.problems, self.changed_since) = (stats, parsed.problems, None);
        parsed.content
    }
}

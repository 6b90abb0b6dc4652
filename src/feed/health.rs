//! The state of each source, and from that which zones are incomplete and whether the server is ready.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::authority::store::{ObjectKind, Reach, Store};
use crate::dns::name::Name;
use crate::error::Error;
use crate::text::problem::{Problem, Severity, Subject};

/// The log has the rest.
const MAX_PROBLEMS: usize = 100;
/// How many files of a source are named.
#[cfg(feature = "files")]
const MAX_FILES: usize = 20;

/// How a source is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum SourceState {
    /// Its first load is under way.
    Loading,
    /// What is served is current.
    Synced,
    /// It cannot be read; what it gave last is still served.
    Failing,
    /// It is not there, as with a missing CRD, and is looked for again.
    Off,
}

/// The health of a source, or of a part of one, such as a cluster's Ingresses.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SourceStatus {
    /// The source or part.
    pub name: String,
    /// How it is doing.
    pub state: SourceState,
    /// The cause and the fix, unless all is well.
    pub detail: String,
    /// When it was last known to be current.
    pub(crate) synced_at: Option<Timestamp>,
    /// Whether it has loaded once, or counts as if it had.
    pub loaded: bool,
    /// How often it has ended or panicked.
    pub restarts: u32,
    /// The source that it is, or is a part of.
    pub(crate) source: Arc<str>,
    /// Whether it is off only because the cluster has no such kind, which is no fault.
    pub(crate) is_absent: bool,
    /// What is wrong in its files or zones: the errors first, and at most [`MAX_PROBLEMS`]. Each comes
    /// with what was being read, as a file may include the one at fault.
    #[serde(skip_deserializing)]
    pub(crate) problems: Vec<(Subject, Problem)>,
    /// The first of the files that it reads, and how many there are.
    #[serde(default)]
    files: Vec<String>,
    #[serde(default)]
    file_count: usize,
    /// The kind of object that it watches, and the namespace unless that is all.
    #[serde(skip)]
    pub(crate) watches: Option<(ObjectKind, Option<Arc<str>>)>,
    /// Whether it counts as loaded although it has never been read.
    #[serde(skip)]
    is_unread: bool,
    /// The zones for which it has records that it has never been able to read.
    #[serde(skip)]
    unread_zones: Vec<Name>,
}

impl SourceStatus {
    /// The name of the source of zone files.
    pub(crate) const ZONE_FILES: &str = "zone-files";
    /// The name of the part that tells of stored records in a place which is no longer used.
    pub(crate) const ELSEWHERE: &str = "earlier storage";

    fn loading(name: &str, source: &Arc<str>) -> Self {
        Self {
            name: name.into(),
            state: SourceState::Loading,
            detail: String::new(),
            synced_at: None,
            loaded: false,
            restarts: 0,
            source: source.clone(),
            is_absent: false,
            problems: Vec::new(),
            files: Vec::new(),
            file_count: 0,
            watches: None,
            is_unread: false,
            unread_zones: Vec::new(),
        }
    }

    /// All that is wrong with it. A kind that a cluster lacks is no fault.
    pub(crate) fn all_problems(&self) -> impl Iterator<Item = Problem> {
        let listed = self.problems.iter().map(|(_, problem)| problem.clone());
        let severity = match self.state {
            SourceState::Failing if !listed.clone().any(|it| it.is_error()) => {
                Some(Severity::Error)
            }
            SourceState::Off if !self.is_absent => Some(Severity::Warning),
            _ => None,
        };
        let own =
            |severity| Problem::new(severity, Subject::Source(self.name.clone()), &self.detail);
        severity.map(own).into_iter().chain(listed)
    }

    /// Where it leaves zones incomplete, although it counts as loaded.
    fn unread(&self, reach: &Reach) -> Option<Reach> {
        match self.is_unread {
            true => Some(reach.clone()),
            false => {
                (!self.unread_zones.is_empty()).then(|| Reach::Within(self.unread_zones.clone()))
            }
        }
    }
}

/// All sources of a server. Clones share them.
#[derive(Clone)]
pub struct Health(Arc<Shared>);

struct Shared {
    store: Store,
    sources: Mutex<BTreeMap<Arc<str>, Entry>>,
    ready: watch::Sender<bool>,
}

struct Entry {
    own: SourceStatus,
    /// A source that has parts has loaded once all of them have.
    parts: BTreeMap<String, SourceStatus>,
    /// Where it can claim.
    reach: Reach,
}

impl Entry {
    /// The names of what has never been read, each with where it leaves zones incomplete.
    fn unread(&self) -> Vec<(String, Reach)> {
        let Self { own, parts, reach } = self;
        let is_off = |part: &SourceStatus| part.state == SourceState::Off;
        let is_forbidden = parts.values().all(is_off) && parts.values().any(|part| !part.is_absent);
        let whole = (!own.loaded || is_forbidden).then(|| (own.name.clone(), reach.clone()));
        let parts =
            parts.values().filter_map(|part| Some((part.name.clone(), part.unread(reach)?)));
        whole.into_iter().chain(parts).collect()
    }
}

impl Health {
    pub fn new(store: Store) -> Self {
        Self(Arc::new(Shared { store, sources: Mutex::default(), ready: watch::Sender::new(true) }))
    }

    /// Adds a source that has yet to load. All are added before the first one starts.
    pub fn add_source(&self, name: &Arc<str>, reach: Reach) -> Result<Reporter, Error> {
        let mut sources = self.sources();
        let own = SourceStatus::loading(name, name);
        let entry = Entry { own, parts: BTreeMap::new(), reach };
        if sources.insert(name.clone(), entry).is_some() {
            return Err(Error::Invalid(invalid!("two sources are named {name:?}; rename one")));
        }
        self.publish(&sources);
        Ok(Reporter { health: self.clone(), source: name.clone(), part: None })
    }

    /// Whether every source has loaded once. Once the server runs, it never turns false again.
    pub fn is_ready(&self) -> bool {
        *self.0.ready.borrow()
    }

    /// Waits for [`Self::is_ready`].
    pub async fn ready(&self) {
        // The sender lives in `self`, so the channel cannot close.
        _ = self.0.ready.subscribe().wait_for(|&ready| ready).await;
    }

    /// Each source's health, by name. Its parts stand for a source, unless it has been restarted.
    pub fn statuses(&self) -> Vec<SourceStatus> {
        let mut all = Vec::new();
        for Entry { own, parts, .. } in self.sources().values() {
            all.extend((parts.is_empty() || own.restarts > 0).then(|| own.clone()));
            all.extend(parts.values().cloned());
        }
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }

    fn sources(&self) -> MutexGuard<'_, BTreeMap<Arc<str>, Entry>> {
        self.0.sources.lock().expect("not poisoned")
    }

    /// Tells the store which names must not be denied yet.
    fn publish(&self, sources: &BTreeMap<Arc<str>, Entry>) {
        let unread = sources.values().flat_map(Entry::unread);
        self.0.store.change(|writer| writer.set_unread(unread));
        self.0.ready.send_replace(sources.values().all(|entry| entry.own.loaded));
    }
}

/// Reports on a source, or on a part of one. Each method returns whether the state or detail is
/// new, so that the caller logs a cause once.
#[derive(Clone)]
pub struct Reporter {
    health: Health,
    source: Arc<str>,
    part: Option<String>,
}

#[cfg_attr(not(feature = "kubernetes"), allow(dead_code, reason = "only a cluster needs them all"))]
impl Reporter {
    /// Adds a part to the source; add all before any reports. `name` becomes a metric label, so it
    /// must come from a small set.
    pub fn register(&self, name: impl Into<String>) -> Self {
        let name = name.into();
        if let Some(entry) = self.health.sources().get_mut(&self.source) {
            let loading = || SourceStatus::loading(&name, &self.source);
            entry.parts.entry(name.clone()).or_insert_with(loading);
        }
        Self { part: Some(name), ..self.clone() }
    }

    /// Says which objects go stale when this part fails.
    pub fn watching(self, kind: ObjectKind, namespace: Option<&str>) -> Self {
        self.edit(|status| status.watches = Some((kind, namespace.map(Into::into))));
        self
    }

    /// What the source holds is in the store.
    pub fn synced(&self) -> bool {
        self.loaded(None)
    }

    /// The source cannot be read. Before its first load this keeps the server unready.
    pub fn failing(&self, cause: impl Into<String>) -> bool {
        self.report(SourceState::Failing, cause.into(), false)
    }

    /// The source has loaded, perhaps but for something that cannot be read. Such a fault must not
    /// keep every other name from being served.
    pub fn loaded(&self, fault: Option<String>) -> bool {
        let state = if fault.is_some() { SourceState::Failing } else { SourceState::Synced };
        self.report(state, fault.unwrap_or_default(), true)
    }

    /// The source has loaded, but for the files or zones that have an error among these.
    pub fn loaded_with(&self, mut problems: Vec<(Subject, Problem)>) {
        problems.retain(|(_, problem)| !problem.is_unserved_claim);
        problems.iter_mut().for_each(|(_, problem)| problem.excerpt = None);
        problems.sort_by_key(|(_, problem)| problem.severity);
        let fault = match problems.partition_point(|(_, problem)| problem.is_error()) {
            0 => None,
            1 => Some(problems[0].1.to_string()),
            errors => Some(format!("{} (and {} more)", problems[0].1, errors - 1)),
        };
        problems.truncate(MAX_PROBLEMS);
        self.edit(|status| status.problems = problems);
        self.loaded(fault);
    }

    #[cfg(feature = "files")]
    pub fn set_files<'a>(&self, paths: impl ExactSizeIterator<Item = &'a std::path::Path>) {
        let count = paths.len();
        let files = paths.take(MAX_FILES).map(|path| path.display().to_string()).collect();
        self.edit(|status| (status.files, status.file_count) = (files, count));
    }

    /// The source is absent, or else forbidden. That counts as loaded.
    pub fn off(&self, cause: impl Into<String>, is_absent: bool) -> bool {
        self.edit(|status| status.is_absent = is_absent);
        self.report(SourceState::Off, cause.into(), true)
    }

    /// Whether the server has a source whose name starts so.
    #[cfg(feature = "updates")]
    pub fn has_source(&self, name: &str) -> bool {
        self.health.sources().keys().any(|source| source.starts_with(name))
    }

    /// Whether the source has loaded once, with all its parts.
    #[cfg(feature = "updates")]
    pub fn source_has_loaded(&self) -> bool {
        self.health.sources().get(&self.source).is_some_and(|entry| entry.own.loaded)
    }

    /// The source has ended, and will be run again.
    pub fn restarting(&self, cause: &str) -> bool {
        if let Some(entry) = self.health.sources().get_mut(&self.source) {
            entry.own.restarts = entry.own.restarts.saturating_add(1);
        }
        self.failing(cause)
    }

    /// Says whether the server goes on without ever having read this part, so that no zone is complete.
    pub fn set_unread(&self, is_unread: bool) {
        self.edit(|status| status.is_unread = is_unread);
    }

    /// The same for single zones.
    #[cfg_attr(not(feature = "updates"), allow(dead_code, reason = "only storage has such zones"))]
    pub fn set_unread_zones(&self, zones: Vec<Name>) {
        self.edit(|status| status.unread_zones = zones);
    }

    fn edit(&self, change: impl FnOnce(&mut SourceStatus)) {
        self.edit_entry(|Entry { own, parts, .. }| {
            change(self.part.as_ref().and_then(|name| parts.get_mut(name)).unwrap_or(own));
        });
    }

    /// Tells the store if the change bears on which zones are complete.
    fn edit_entry<T: Default>(&self, change: impl FnOnce(&mut Entry) -> T) -> T {
        let mut sources = self.health.sources();
        let Some(entry) = sources.get_mut(&self.source) else { return T::default() };
        let before = (entry.own.loaded, entry.unread());
        let result = change(entry);
        if (entry.own.loaded, entry.unread()) != before {
            self.health.publish(&sources);
        }
        result
    }

    fn report(&self, state: SourceState, detail: String, counts_as_loaded: bool) -> bool {
        self.edit_entry(|Entry { own, parts, .. }| {
            let status = match self.part.as_ref().and_then(|name| parts.get_mut(name)) {
                Some(part) => {
                    // A part that reports shows that its source runs.
                    (own.state, own.detail) = (SourceState::Synced, String::new());
                    part
                }
                None => &mut *own,
            };
            let is_new = (status.state, &status.detail) != (state, &detail);
            if state == SourceState::Synced || status.state == SourceState::Synced {
                status.synced_at = Some(Timestamp::now());
            }
            status.loaded |= counts_as_loaded;
            status.is_absent &= state == SourceState::Off;
            (status.state, status.detail) = (state, detail);
            own.loaded |= !parts.is_empty() && parts.values().all(|part| part.loaded);
            is_new
        })
    }
}

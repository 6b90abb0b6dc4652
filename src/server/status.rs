//! The state of a running server, as the page and `doctor` read it.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::authority::store::{Decision, Snapshot, Store, Zone};
use crate::feed::context::{Context, Secondary};
use crate::feed::environment::Environment;
use crate::feed::health::SourceStatus;
use crate::forward::{Cache, UpstreamStatus};
use crate::text::problem::{Problem, Severity, Subject};

/// How many zones, and how many conflicts, are listed.
const MAX_LISTED: usize = 500;

/// How a server is doing.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// zonelet's version.
    pub version: String,
    /// Whether every source has loaded once.
    pub ready: bool,
    /// Whether it has turned unready for good, and only answers until it is stopped.
    #[serde(default)]
    pub draining: bool,
    /// Why the server needs a restart, if it does.
    pub failure: Option<String>,
    /// The addresses for UDP and TCP.
    pub listen: Vec<SocketAddr>,
    /// Requests answered since the start.
    pub queries: u64,
    /// How many zones are served.
    pub zone_count: usize,
    /// How many records they store.
    pub record_count: usize,
    /// The first 500 of them.
    pub zones: Vec<ZoneStatus>,
    /// Each source, or each of its parts.
    pub sources: Vec<SourceStatus>,
    /// How many claims are not served.
    pub conflict_count: usize,
    /// The first 500 of them.
    pub conflicts: Vec<Conflict>,
    /// All that is wrong, the errors first, and each thing once.
    #[doc(hidden)]
    pub problems: Vec<Problem>,
    /// When the settings came into force. Revisions and the ids of queries count from then.
    #[serde(default)]
    started: Timestamp,
    /// Changes with any record or claim.
    revision: u64,
    #[doc(hidden)]
    pub environment: Environment,
    #[doc(hidden)]
    pub upstreams: Vec<UpstreamStatus>,
    /// `None` unless queries are forwarded.
    cache: Option<CacheStatus>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct CacheStatus {
    answers: usize,
    bytes: usize,
    hits: u64,
    misses: u64,
    stale: u64,
}

/// A zone that is served.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ZoneStatus {
    /// Its name, with the final dot.
    pub name: String,
    /// Whether its names spell addresses.
    pub synthesizes: bool,
    /// The file that it comes from.
    pub file: Option<String>,
    /// Its SOA's serial.
    pub serial: Option<u32>,
    /// How many records it stores.
    pub records: usize,
    /// Whether zonelet signs it, and whether someone else has.
    is_signed: bool,
    is_presigned: bool,
    /// The servers that it is copied from, if it is a secondary zone.
    primaries: Vec<SocketAddr>,
    /// When such a copy was last found current.
    checked_at: Option<jiff::Timestamp>,
    /// Why names that it lacks get SERVFAIL, or it is not transferred.
    pub incomplete: Option<String>,
}

/// A name that an owner wants, and does not get.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Conflict {
    /// The name, with its final dot.
    pub name: String,
    /// Who wants it.
    pub owner: String,
    /// A whole sentence, with the fix.
    pub message: String,
}

/// Reports on a running server.
pub struct Monitor {
    pub context: Context,
    pub listen: Vec<SocketAddr>,
    started: Timestamp,
    conflicts: ConflictCache,
}

impl Monitor {
    pub fn new(context: Context, listen: Vec<SocketAddr>) -> Self {
        Self { context, listen, started: Timestamp::now(), conflicts: ConflictCache::default() }
    }

    pub fn status(&self) -> Status {
        let Context { store, service, forwarder, health, environment, .. } = &self.context;
        let snapshot = store.snapshot();
        let mut zones: Vec<_> = snapshot.zones().collect();
        zones.sort_by_key(|zone| zone.apex());
        let (conflict_count, conflicts) = match store.is_poisoned() {
            true => Default::default(),
            false => self.conflicts.get(store, &snapshot),
        };
        let listed = zones.iter().take(MAX_LISTED);
        let mut secondaries = self.context.secondaries.lock().expect("not poisoned").clone();
        let listed =
            listed.map(|zone| ZoneStatus::of(zone, secondaries.remove(zone.apex()), &snapshot));
        let forwarder = forwarder.as_ref();
        let mut status = Status {
            problems: Vec::new(),
            failure: self.context.failure(),
            version: env!("CARGO_PKG_VERSION").into(),
            ready: health.is_ready(),
            draining: self.context.stopping.is_cancelled(),
            listen: self.listen.clone(),
            queries: service.totals().answered(),
            zone_count: zones.len(),
            record_count: zones.iter().map(|zone| zone.records()).sum(),
            zones: listed.collect(),
            sources: health.statuses(),
            conflict_count,
            conflicts,
            started: self.started,
            revision: snapshot.revision,
            environment: Environment::clone(environment),
            upstreams: forwarder.map(|it| it.routes.statuses()).unwrap_or_default(),
            cache: forwarder.map(|it| CacheStatus::of(&it.cache)),
        };
        status.problems = status.gather_problems();
        status
    }
}

impl Status {
    fn gather_problems(&self) -> Vec<Problem> {
        let failure = self.failure.iter().map(|cause| {
            Problem::new(Severity::Error, Subject::Server, cause).with_fix("restart it")
        });
        let conflicts = self.conflicts.iter().map(|Conflict { name, message, .. }| {
            Problem::new(Severity::Warning, Subject::Claim(name.clone()), message)
        });
        let mut all = Vec::from_iter(
            failure
                .chain(self.sources.iter().flat_map(SourceStatus::all_problems))
                .chain(self.upstreams.iter().filter_map(UpstreamStatus::problem))
                .chain(conflicts),
        );
        all.sort_by_key(|problem| problem.severity);
        merge_equal(all)
    }
}

/// One cause shows once, also if it has hit several sources, as a stopped cluster does.
fn merge_equal(all: Vec<Problem>) -> Vec<Problem> {
    let (mut merged, mut places) = (Vec::<Problem>::new(), HashMap::new());
    for problem in all {
        let is_source = matches!(problem.subject, Subject::Source(_));
        let subject = (!is_source).then(|| problem.subject.clone());
        let cause = (subject, problem.line, problem.message.clone());
        let place = *places.entry(cause).or_insert(merged.len());
        match (merged.get_mut(place).map(|first| &mut first.subject), &problem.subject) {
            (None, _) => merged.push(problem),
            (Some(Subject::Source(names)), Subject::Source(name)) => *names += &format!(", {name}"),
            _ => {}
        }
    }
    merged
}

impl CacheStatus {
    fn of(cache: &Cache) -> Self {
        let counts = [&cache.counts.hits, &cache.counts.misses, &cache.counts.stale];
        let [hits, misses, stale] = counts.map(|count| count.load(Relaxed));
        Self { answers: cache.count(), bytes: cache.size(), hits, misses, stale }
    }
}

impl ZoneStatus {
    fn of(zone: &Zone, secondary: Option<Secondary>, snapshot: &Snapshot) -> Self {
        let Secondary { primaries, checked_at } = secondary.unwrap_or_default();
        Self {
            name: zone.apex().to_string(),
            synthesizes: zone.settings().synthesis.is_some(),
            file: zone.file().and_then(|file| file.files().first().cloned()),
            serial: zone.serial(),
            records: zone.records(),
            is_signed: zone.is_signed(),
            is_presigned: zone.is_presigned(),
            primaries,
            checked_at,
            incomplete: snapshot.why_incomplete(zone),
        }
    }
}

/// The page asks each second, and finding conflicts means judging many claims. So the list is
/// kept until the store changes.
#[derive(Default)]
struct ConflictCache(Mutex<(u64, usize, Vec<Conflict>)>);

impl ConflictCache {
    fn get(&self, store: &Store, snapshot: &Snapshot) -> (usize, Vec<Conflict>) {
        let mut cached = self.0.lock().expect("not poisoned");
        if cached.0 != snapshot.revision {
            let mut all = conflicts(store);
            let listed = all.by_ref().take(MAX_LISTED).collect::<Vec<_>>();
            *cached = (snapshot.revision, listed.len() + all.count(), listed);
        }
        (cached.1, cached.2.clone())
    }
}

fn conflicts(store: &Store) -> impl Iterator<Item = Conflict> {
    let lost = store.doubtful_names().into_iter().flat_map(|name| {
        // One cause is one conflict, also if it hits both address families.
        let mut causes = Vec::<(Decision, String)>::new();
        for decision in store.decisions_on(&name).into_iter().filter(Decision::is_problem) {
            let Decision { owner, verdict, claim, .. } = &decision;
            let rtype = claim.rtype.to_string();
            let is_same = |it: &Decision| {
                (&it.owner, &it.location, &it.verdict) == (owner, &decision.location, verdict)
            };
            match causes.iter_mut().find(|(first, _)| is_same(first)) {
                Some((_, types)) => *types += &format!("/{rtype}"),
                None => causes.push((decision, rtype)),
            }
        }
        causes.into_iter().map(move |(decision, types)| Conflict {
            message: format!(
                "{} {types} of {} {}",
                name.host(),
                decision.source(),
                decision.verdict
            ),
            name: name.to_string(),
            owner: decision.owner.to_string(),
        })
    });
    let noted = store.notes().into_iter().map(|(owner, note)| Conflict {
        message: format!("{}: {owner} {}", note.name.host(), note.text),
        owner: owner.to_string(),
        name: note.name.to_string(),
    });
    lost.chain(noted)
}

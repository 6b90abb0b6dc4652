//! Finds records that were left behind when the settings moved the storage, and says how to bring
//! them over.

use std::path::PathBuf;
use std::sync::Arc;

use super::model::{Written, WrittenZone};
use super::{Storage, disk};
use crate::feed::Feed;
use crate::feed::health::SourceStatus;
use crate::text::problem::{Problem, Severity, Subject};
#[cfg(feature = "kubernetes")]
use {super::namespace, crate::cluster::api, crate::cluster::connection::Connection};

/// How many names of each zone are looked for here.
const SAMPLE: usize = 16;
#[cfg(feature = "kubernetes")]
const MAX_NAMESPACES: usize = 8;

/// Where other settings would keep the records.
#[derive(Clone)]
pub enum Elsewhere {
    Folder(PathBuf),
    /// The namespaces beside this connection's.
    #[cfg(feature = "kubernetes")]
    OtherNamespaces(Connection),
    /// The server's own namespace, which it left alone as it had no key and got no reply.
    #[cfg(feature = "kubernetes")]
    Unanswered(Connection),
}

/// Some of what another place holds.
struct Found {
    place: String,
    fix: String,
    sample: Written,
}

/// Warns of each place until the storage has what that holds.
pub async fn report(places: &[Elsewhere], storage: &Storage, feed: &Feed) {
    feed.server_ready().await;
    let (mut changes, mut found) = (storage.changes(), Vec::new());
    for place in places {
        found.extend(place.find(feed).await);
    }
    let mut reported = Vec::new();
    loop {
        let (here, mut problems) = (storage.served(), Vec::new());
        found.retain(|it| it.problem(&here).map(|problem| problems.push(problem)).is_some());
        if problems != reported {
            problems.iter().filter(|_| reported.is_empty()).for_each(Problem::log);
            let listed = problems.iter().map(|it| (it.subject.clone(), it.clone()));
            feed.health.register(SourceStatus::ELSEWHERE).loaded_with(listed.collect());
            reported = problems;
        }
        if found.is_empty() || changes.changed().await.is_err() {
            return;
        }
    }
}

impl Elsewhere {
    async fn find(&self, feed: &Feed) -> Vec<Found> {
        match self {
            Self::Folder(folder) => {
                let path = folder.clone();
                let read = feed.tasks().blocking(move || disk::read_folder(&path)).await;
                let word = folder.display().to_string();
                let is_plain = word.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
                let source = if is_plain { word.clone() } else { format!("'{word}'") };
                let state = read.inspect_err(Problem::log).unwrap_or_default();
                vec![Found::new(format!("the folder {word}"), restore(&source), &state)]
            }
            #[cfg(feature = "kubernetes")]
            Self::OtherNamespaces(own) => {
                let mut found = Vec::new();
                let others = until_answered(|| namespace::others(own)).await;
                for namespace in others.into_iter().take(MAX_NAMESPACES) {
                    let fix = restore(&format!("namespace/{namespace}"));
                    let other = Connection { namespace, ..own.clone() };
                    found.extend(Found::in_namespace(&other, fix, feed).await);
                }
                found
            }
            #[cfg(feature = "kubernetes")]
            Self::Unanswered(own) => {
                if !until_answered(|| namespace::has_zones(own, api::TIMEOUT)).await {
                    return Vec::new();
                }
                let fix = "the cluster was away at the start, so restart zonelet".into();
                Vec::from_iter(Found::in_namespace(own, fix, feed).await)
            }
        }
    }
}

fn restore(source: &str) -> String {
    format!("`zonelet restore {source}` brings them over, in the place of what is stored here")
}

#[cfg(feature = "kubernetes")]
async fn until_answered<T, F: Future<Output = Result<T, api::Failure>>>(ask: impl Fn() -> F) -> T {
    let mut failures = 0;
    loop {
        if let Ok(answer) = ask().await {
            return answer;
        }
        failures += 1;
        tokio::time::sleep(api::backoff(failures, api::TIMEOUT)).await;
    }
}

impl Found {
    fn new(place: String, fix: String, state: &Written) -> Self {
        let mut sample = Written { zones: Default::default(), ..state.clone() };
        for (apex, zone) in &state.zones {
            let names = zone.names.iter().take(SAMPLE).map(|(name, it)| (name.clone(), it.clone()));
            let zone = WrittenZone { names: names.collect(), ..WrittenZone::new(apex.clone()) };
            sample.zones.insert(apex.clone(), Arc::new(zone));
        }
        Self { place, fix, sample }
    }

    #[cfg(feature = "kubernetes")]
    async fn in_namespace(connection: &Connection, fix: String, feed: &Feed) -> Option<Self> {
        let read = namespace::read(connection, Default::default(), feed.tasks()).await;
        let state = read.inspect_err(|why| tracing::warn!("{why}")).ok()?.state;
        Some(Self::new(format!("the namespace {}", connection.namespace), fix, &state))
    }

    fn problem(&self, here: &Written) -> Option<Problem> {
        let Written { zones, keys, signing_keys, .. } = &self.sample;
        let lacks_names = |zone: &&Arc<WrittenZone>| {
            let own = here.zone(&zone.apex);
            zone.names.keys().any(|name| !own.names.contains_key(name))
        };
        let zones = zones.values().filter(lacks_names).map(|it| ("records of", &it.apex));
        let signed = signing_keys.iter().filter(|(apex, keys)| {
            let own = here.signing_keys_of(apex).0;
            keys.0.iter().all(|key| own.iter().all(|it| it.dnskey() != key.dnskey()))
        });
        let signed = signed.map(|(apex, _)| ("signing keys of", apex));
        let keys = keys.keys().filter(|name| !here.keys.contains_key(*name));
        let mut missing = zones.chain(signed).chain(keys.map(|name| ("TSIG keys such as", name)));
        let (what, name) = missing.next()?;
        let more = if missing.next().is_some() { ", and more," } else { "" };
        let message =
            format!("{} holds {what} {}{more} that are not served", self.place, name.host());
        let subject = Subject::Source(SourceStatus::ELSEWHERE.into());
        Some(Problem::new(Severity::Warning, subject, message).with_fix(&self.fix))
    }
}

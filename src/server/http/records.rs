//! Pages of stored records, with their sources.

use std::collections::{BinaryHeap, HashSet};
use std::fmt::Write;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::authority::store::{Set, Snapshot, Store, Verdict, Zone};
use crate::dns::name::Name;
use crate::dns::record_type::RecordType;
use crate::dns::{question, rdata};
use crate::server::Answer;

const PAGE_SIZE: usize = 50;
/// Later pages would each sort too much; a search reaches them.
const MAX_PAGE: usize = 1000;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Search {
    /// Text that a set's name, type, values or source must hold.
    search: String,
    /// From 0.
    page: usize,
}

#[derive(Serialize)]
pub(super) struct Page {
    total: usize,
    page: usize,
    pages: usize,
    sets: Vec<Row>,
    unstored: Option<Unstored>,
}

/// A name that was searched for and is not stored, but has an answer, as from a wildcard.
#[derive(Serialize)]
struct Unstored {
    name: Name,
    r#type: String,
    values: Vec<String>,
}

/// How a set fits a search, the best first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Name,
    Text,
    Source,
}

#[derive(Serialize)]
struct Row {
    name: Name,
    r#type: String,
    ttl: u32,
    values: Vec<String>,
    sources: Vec<String>,
}

pub(super) fn page(store: &Store, search: &Search) -> Page {
    let snapshot = store.snapshot();
    let needle = search.search.trim().to_lowercase();
    let question = question::parse(&needle, None).ok();
    let holds = |source: &str| source.to_lowercase().contains(&needle);
    let claimed = if needle.is_empty() { Vec::new() } else { store.sets_of(holds) };
    let claimed =
        HashSet::<_>::from_iter(claimed.iter().map(|(name, rtype)| (name.wire(), *rtype)));
    let hosts = if needle.is_empty() { Vec::new() } else { store.hosts_of(holds) };
    let is_from_file =
        |zone: &&Arc<Zone>| zone.file().is_some_and(|it| it.files().iter().any(|it| holds(it)));
    let files = HashSet::<_>::from_iter(snapshot.zones().filter(is_from_file).map(|it| it.apex()));
    let mut text = String::new();
    let mut fit = |zone: &Zone, name: &[u8], set: Set<'_>| {
        let is_in_file = || zone.file().and_then(|it| it.get(name)?.get(set.rtype())).is_some();
        if question.as_ref().is_some_and(|(wanted, _)| wanted.wire() == name) {
            Some(Fit::Name)
        } else if needle.is_empty() || searchable(name, set, &mut text).contains(&needle) {
            Some(Fit::Text)
        } else {
            let is_of_file = files.contains(zone.apex()) && is_in_file();
            let is_of_hosts =
                hosts.iter().any(|it| it.get(name).and_then(|it| it.get(set.rtype())).is_some());
            (is_of_file || is_of_hosts || claimed.contains(&(name, set.rtype())))
                .then_some(Fit::Source)
        }
    };

    let mut page = search.page.min(MAX_PAGE - 1);
    // Only the sets up to the wanted page are kept, so a million names are never sorted.
    let (mut first, mut total) = (BinaryHeap::new(), 0_usize);
    for (zone, name, node) in snapshot.names() {
        for (fit, set) in node.sets().filter_map(|set| Some((fit(zone, name, set)?, set))) {
            total += 1;
            let key = (fit, Name::from_wire(name), set.rtype(), zone.apex());
            if first.len() < (page + 1) * PAGE_SIZE {
                first.push(key);
            } else if let Some(mut last) = first.peek_mut().filter(|last| key < **last) {
                *last = key;
            }
        }
    }
    let pages = total.div_ceil(PAGE_SIZE).clamp(1, MAX_PAGE);
    page = page.min(pages - 1);
    let first = first.into_sorted_vec();
    let is_stored = first.first().is_some_and(|(fit, ..)| *fit == Fit::Name);
    let unstored = question.filter(|_| !is_stored).and_then(|it| unstored(&snapshot, it));
    let sets = first.into_iter().skip(page * PAGE_SIZE).filter_map(|(_, name, rtype, apex)| {
        let zone = snapshot.zone(apex.wire()).map(|zone| &**zone).or(snapshot.overrides())?;
        row(store, zone, name, rtype)
    });
    Page { total, page, pages, sets: sets.collect(), unstored }
}

fn unstored(snapshot: &Snapshot, (name, rtype): (Name, RecordType)) -> Option<Unstored> {
    let mut answers =
        [rtype, RecordType::AAAA].into_iter().map(|it| (it, Answer::of(snapshot, &name, it)));
    let (rtype, answer) = answers.find(|(_, answer)| !answer.records.is_empty())?;
    let values = answer.records.into_iter().map(|record| record.value).collect();
    Some(Unstored { name, r#type: rtype.to_string(), values })
}

fn searchable<'a>(name: &[u8], set: Set<'_>, text: &'a mut String) -> &'a str {
    text.clear();
    _ = write!(text, "{} {}", Name::from_wire(name), set.rtype());
    for value in set.values() {
        _ = write!(text, " {}", rdata::to_text(set.rtype(), value));
    }
    text.make_ascii_lowercase();
    text
}

fn row(store: &Store, zone: &Zone, name: Name, rtype: RecordType) -> Option<Row> {
    let set = zone.node(name.wire())?.get(rtype)?;
    let decisions = store.decisions_on(&name).into_iter();
    let stored = decisions.filter(|decision| {
        let is_stored =
            matches!(decision.verdict, Verdict::Served | Verdict::Hidden(_) | Verdict::Unneeded);
        decision.claim.rtype == rtype && is_stored
    });
    Some(Row {
        r#type: rtype.to_string(),
        ttl: set.ttl(),
        values: set.values().map(|value| rdata::to_text(rtype, value)).collect(),
        sources: stored.map(|decision| decision.source()).collect(),
        name,
    })
}

//! Pages of stored records, with their sources.

use std::collections::{BinaryHeap, HashMap};
use std::fmt::Write;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::authority::store::{Hosts, Set, Snapshot, Store, Verdict, Zone};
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
    /// See [`Terms`].
    search: String,
    /// From 0.
    page: usize,
}

/// A search, as `[zone:NAME] TEXT [TYPE]`.
struct Terms {
    zone: Option<String>,
    /// What a set's name, type, values or source must hold, in lower case.
    text: String,
    /// The same less its last word, if that is a type: a set of that type need hold only this.
    typed: Option<(String, RecordType)>,
}

impl Terms {
    fn read(search: &str) -> Self {
        let search = search.trim().to_lowercase();
        let (zone, text) = match search.strip_prefix("zone:") {
            Some(rest) => rest.split_once(' ').unwrap_or((rest, "")),
            None => ("", &*search),
        };
        let text = text.trim();
        let (rest, last) = text.rsplit_once(' ').unwrap_or(("", text));
        let rtype = last.parse().ok().filter(|_| !rest.is_empty() || !zone.is_empty());
        Self {
            zone: (!zone.is_empty()).then(|| zone.into()),
            typed: rtype.map(|rtype| (rest.trim().into(), rtype)),
            text: text.into(),
        }
    }
}

/// Finds the sets that hold a text.
struct Matcher<'a> {
    needle: &'a str,
    question: Option<(Name, RecordType)>,
    /// Set if the text is `FILE:LINE`.
    line: Option<u32>,
    /// The sets of the sources that hold it.
    claimed: HashMap<Name, Vec<RecordType>>,
    hosts: Vec<Arc<Hosts>>,
    /// For each zone, which of its files do.
    files: HashMap<&'a Name, Vec<bool>>,
}

impl<'a> Matcher<'a> {
    fn new(store: &Store, snapshot: &'a Snapshot, needle: &'a str) -> Self {
        let at_line =
            needle.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?)));
        let (file, line) = at_line.map_or((needle, None), |(file, line)| (file, Some(line)));
        let is_file = |path: &str| match line {
            Some(_) => path.to_lowercase().ends_with(file),
            None => path.to_lowercase().contains(file),
        };
        let is_source = |source: &str| match line {
            Some(_) => source.trim_end_matches(')').to_lowercase().ends_with(needle),
            None => is_file(source),
        };
        let (mut claimed, mut hosts, mut files) =
            <(HashMap<_, Vec<_>>, _, HashMap<_, _>)>::default();
        if !needle.is_empty() {
            for (name, rtype) in store.sets_of(is_source) {
                claimed.entry(name).or_default().push(rtype);
            }
            hosts = store.hosts_of(is_file);
            for (zone, table) in snapshot.zones().filter_map(|it| Some((it, it.file()?))) {
                let wanted = Vec::from_iter(table.files().iter().map(|path| is_file(path)));
                files.extend(wanted.contains(&true).then(|| (zone.apex(), wanted)));
            }
        }
        let question = question::parse(needle, None).ok();
        Self { needle, question, line, claimed, hosts, files }
    }

    fn fit(&self, zone: &Zone, name: &[u8], set: Set<'_>, buffer: &mut String) -> Option<Fit> {
        if self.question.as_ref().is_some_and(|(wanted, _)| wanted.wire() == name) {
            return Some(Fit::Name);
        } else if self.needle.is_empty() || searchable(name, set, buffer).contains(self.needle) {
            return Some(Fit::Text);
        }
        let rtype = set.rtype();
        let is_line = |line| self.line.is_none_or(|wanted| line == Some(wanted));
        let is_of_file = self.files.get(zone.apex()).is_some_and(|wanted| {
            let place = zone.file().and_then(|it| Some(it.get(name)?.get(rtype)?.place()));
            place.is_some_and(|it| {
                wanted.get(usize::from(it.file)) == Some(&true) && is_line(Some(it.line))
            })
        });
        let is_of_hosts = self.hosts.iter().any(|it| {
            it.get(name).and_then(|node| node.get(rtype)).is_some() && is_line(it.line(name))
        });
        let is_claimed = !self.claimed.is_empty()
            && self.claimed.get(&Name::from_wire(name)).is_some_and(|it| it.contains(&rtype));
        (is_of_file || is_of_hosts || is_claimed).then_some(Fit::Source)
    }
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
    let terms = Terms::read(&search.search);
    let whole = Matcher::new(store, &snapshot, &terms.text);
    let typed =
        terms.typed.as_ref().map(|(text, rtype)| (Matcher::new(store, &snapshot, text), *rtype));
    // A zone that cannot be read holds nothing.
    let apex = terms.zone.as_ref().map(|zone| zone.parse::<Name>().ok());
    let mut buffer = String::new();
    let mut fit = |zone: &Zone, name: &[u8], set: Set<'_>| match &typed {
        _ if apex.as_ref().is_some_and(|apex| apex.as_ref() != Some(zone.apex())) => None,
        Some((rest, rtype)) if *rtype == set.rtype() => rest.fit(zone, name, set, &mut buffer),
        // A text such as `v=spf1 mx` only seems to end in a type, and may be a value.
        Some((rest, _)) if rest.needle.is_empty() || set.rtype().is_address() => None,
        _ => whole.fit(zone, name, set, &mut buffer),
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
    let question = match typed {
        Some((rest, rtype)) => rest.question.map(|(name, _)| (name, vec![rtype])),
        None => whole.question.map(|(name, rtype)| (name, vec![rtype, RecordType::AAAA])),
    };
    let unstored = question.filter(|_| !is_stored).and_then(|it| unstored(&snapshot, it));
    let sets = first.into_iter().skip(page * PAGE_SIZE).filter_map(|(_, name, rtype, apex)| {
        let zone = snapshot.zone(apex.wire()).map(|zone| &**zone).or(snapshot.overrides())?;
        row(store, zone, name, rtype)
    });
    Page { total, page, pages, sets: sets.collect(), unstored }
}

fn unstored(snapshot: &Snapshot, (name, types): (Name, Vec<RecordType>)) -> Option<Unstored> {
    let mut answers = types.into_iter().map(|it| (it, Answer::of(snapshot, &name, it)));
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

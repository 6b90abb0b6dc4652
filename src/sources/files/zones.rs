//! Zone files as a source: which there are, and which of them serves each zone.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::reload::{self, Files, Listing, Parsed, Reloader};
use super::zone_file::ZoneFile;
use crate::authority::store::Table;
use crate::dns::name::Name;
use crate::dns::record_type::RecordType;
use crate::error::{Error, SourceError};
use crate::feed::health::SourceStatus;
use crate::feed::{Feed, Scope, Source, parse_name};
use crate::text::mistaken;
use crate::text::problem::{Printable, Problem};
use crate::zonefile;

/// Serves master files, and reads them again when they change. An error in one stops the server
/// from starting; later, the file keeps its last good version.
pub struct ZoneFiles {
    pub(crate) given: Vec<ZoneFile>,
    reloader: Option<Reloader<ZoneFileSet>>,
}

impl ZoneFiles {
    /// Files, or folders of `*.zone`. Relative names start from a file's name less `.zone`.
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self::of(paths.into_iter().map(|it| ZoneFile { path: it.into(), origin: None }).collect())
    }

    /// Adds a file whose relative names start from `origin`.
    pub fn with_origin(mut self, origin: &str, path: impl Into<PathBuf>) -> Result<Self, Error> {
        self.given.push(ZoneFile { path: path.into(), origin: Some(parse_name(origin)?) });
        Ok(self)
    }

    #[doc(hidden)]
    pub fn of(given: Vec<ZoneFile>) -> Self {
        Self { given, reloader: None }
    }

    fn files(&self, feed: &Feed) -> ZoneFileSet {
        let (folders, tables, served, conflicts) = Default::default();
        ZoneFileSet {
            feed: feed.clone(),
            given: self.given.clone(),
            folders,
            tables,
            served,
            conflicts,
        }
    }
}

impl Source for ZoneFiles {
    fn name(&self) -> &str {
        SourceStatus::ZONE_FILES
    }

    fn is_numbered(&self) -> bool {
        true
    }

    fn scope(&self) -> Scope {
        Scope::Anywhere
    }

    /// Until a file is read its zone is unknown, and would be refused or forwarded.
    async fn start(&mut self, feed: &Feed) -> Result<(), SourceError> {
        let (reloader, found) = Reloader::start(self.files(feed), feed).await;
        if found.iter().any(Problem::is_error) {
            let lines: Vec<_> = found.iter().map(Problem::to_string).collect();
            return Err(format!("the zone files cannot be served:\n{}", lines.join("\n")).into());
        }
        self.reloader = Some(reloader);
        Ok(())
    }

    fn check(&self, feed: &Feed) -> Vec<Problem> {
        reload::check(self.files(feed))
    }

    async fn run(&mut self, feed: &Feed) -> Result<(), SourceError> {
        self.reloader.as_ref().ok_or("not started")?.run(feed).await
    }
}

impl fmt::Debug for ZoneFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ZoneFiles").field(&self.given).finish()
    }
}

type Served = BTreeMap<Name, (ZoneFile, Arc<Table>)>;

pub struct ZoneFileSet {
    feed: Feed,
    given: Vec<ZoneFile>,
    /// The given paths that have been folders, which they remain while they are away.
    folders: BTreeSet<PathBuf>,
    /// Each file's last version that had no error.
    tables: BTreeMap<ZoneFile, Arc<Table>>,
    served: Served,
    /// About files whose zone another file serves.
    conflicts: Vec<Problem>,
}

impl Files for ZoneFileSet {
    type File = ZoneFile;
    type Content = Table;

    fn matters(entry: &Path) -> bool {
        zonefile::has_zone_extension(entry) && !super::is_hidden(entry)
    }

    fn list(&mut self) -> Listing<ZoneFile> {
        let mut listing = Listing::default();
        for given @ ZoneFile { path: folder, origin } in &self.given {
            if !self.folders.contains(folder) && !folder.is_dir() {
                listing.files.insert(given.clone());
                continue;
            }
            self.folders.insert(folder.clone());
            match listing.read_folder(folder, Self::matters) {
                Some(paths) if paths.is_empty() => {
                    let message = "this folder holds no *.zone file yet";
                    listing.problems.push(Problem::warning(folder.display(), message));
                }
                Some(paths) => {
                    let file = |path| ZoneFile { path, origin: origin.clone() };
                    listing.files.extend(paths.into_iter().map(file));
                }
                None => {}
            }
        }
        listing
    }

    fn read(&self, file: &ZoneFile, before_reading: &mut dyn FnMut(&Path)) -> Parsed<Table> {
        let zonefile::Loaded { table, mut problems } =
            zonefile::load_observed(&file.path, file.origin.as_ref(), before_reading);
        if let Some(advice) = table.is_none().then(|| mistaken::advice(&file.path)).flatten() {
            problems = vec![Problem::error(file.path.display(), advice)];
        }
        if let (None, Some(kept)) = (&table, self.tables.get(file)) {
            let message = format!("keeping the last good version of {}", kept.apex().host());
            problems.push(Problem::warning(file.path.display(), message));
        }
        Parsed { content: table, problems }
    }

    fn serve(&mut self, changes: Vec<(ZoneFile, Option<Table>)>) {
        for (file, table) in changes {
            match table {
                Some(table) => self.tables.insert(file, Arc::new(table)),
                None => self.tables.remove(&file),
            };
        }
        let elected = self.elect();
        let is_new = |apex: &Name, table| {
            self.served.get(apex).is_none_or(|(_, served)| !Arc::ptr_eq(served, table))
        };
        let new: Vec<_> = elected.iter().filter(|(apex, (_, table))| is_new(apex, table)).collect();
        let ended: Vec<_> =
            self.served.iter().filter(|(apex, _)| !elected.contains_key(*apex)).collect();
        self.feed.change(|batch| {
            new.iter().for_each(|(_, (_, table))| batch.set_file(table.clone()));
            ended.iter().for_each(|(apex, _)| batch.remove_file(apex));
        });
        for (apex, (file, table)) in new {
            let (path, records, serial) =
                (file.path.to_string_lossy(), table.records(), serial(table));
            let (zone, path) = (apex.host(), Printable(&path));
            tracing::info!("serving {zone} from {path}: {records} records, serial {serial}");
        }
        for (apex, (file, _)) in ended {
            let path = file.path.to_string_lossy();
            tracing::info!("no longer serving {} from {}", apex.host(), Printable(&path));
        }
        self.served = elected;
    }

    fn conflicts(&self) -> Vec<Problem> {
        let snapshot = self.feed.served();
        let replaced = self.served.iter().filter_map(|(apex, (file, table))| {
            let other = snapshot.zone(apex.wire())?.file()?.files().first()?;
            let why = || format!("the zone {} is served from {other} instead", apex.host());
            (table.files().first() != Some(other))
                .then(|| Problem::warning(file.path.display(), why()))
        });
        self.conflicts.iter().cloned().chain(replaced).collect()
    }
}

impl ZoneFileSet {
    /// Picks each zone's file. One that serves a zone keeps it, so that a stray copy does no harm.
    fn elect(&mut self) -> Served {
        let mut offers = Vec::from_iter(&self.tables);
        offers.sort_by_key(|&(file, table)| {
            self.served.get(table.apex()).is_none_or(|(server, _)| server != file)
        });
        let (mut elected, mut losers) = (Served::new(), BTreeSet::new());
        self.conflicts.clear();
        for (file, table) in offers {
            let (winner, _) = elected
                .entry(table.apex().clone())
                .or_insert_with(|| (file.clone(), table.clone()));
            if winner != file && !is_same_file(winner, file) {
                let (zone, other) = (table.apex().host(), winner.path.display());
                let message = format!("the zone {zone} is in {other} too; keep only one of them");
                self.conflicts.push(Problem::error(file.path.display(), message));
                losers.insert(file);
            }
        }
        // A file that turned into a copy of another zone is a bad file, and keeps its last zone.
        for (apex, last) in self.served.iter().filter(|(_, (file, _))| losers.contains(file)) {
            elected.entry(apex.clone()).or_insert_with(|| last.clone());
        }
        elected
    }
}

/// As when a file is named both by itself and through its folder.
fn is_same_file(a: &ZoneFile, b: &ZoneFile) -> bool {
    matches!((a.path.canonicalize(), b.path.canonicalize()), (Ok(a), Ok(b)) if a == b)
}

fn serial(table: &Table) -> u32 {
    let soa = table.get(table.apex().wire()).and_then(|node| node.get(RecordType::SOA));
    soa.and_then(|set| crate::dns::rdata::soa::serial(set.first())).unwrap_or(0)
}

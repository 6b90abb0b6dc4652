//! Records without a zone file: single ones, and those of hosts files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use super::hosts;
use super::reload::{self, Files, Listing, Parsed, Reloader};
use crate::authority::store::{self, FlawKind, Hosts, Owner, OwnerKind};
use crate::error::{Error, SourceError};
use crate::feed::{Claim, Feed, Source};
use crate::text::problem::Problem;

const NAME: &str = "records";

type Owners = Vec<(Owner, Vec<store::Claim>)>;

/// Serves single records and hosts files, with the best rank. A name outside every zone is served
/// too: it overrides just that name, or wildcard, and the names around it go upstream as before.
#[derive(Default)]
#[must_use]
pub struct LocalRecords {
    records: Owners,
    hosts_files: Vec<PathBuf>,
    reloader: Option<Reloader<LocalFiles>>,
}

impl LocalRecords {
    /// No records yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds `NAME [TYPE] VALUE`, such as `*.test 127.0.0.1`. Addresses need no type.
    pub fn record(mut self, line: &str) -> Result<Self, Error> {
        let owner = Owner::new(OwnerKind::Record, format!("'{}'", line.trim()));
        let claims = Claim::from_line(line)?.into_iter().map(|claim| claim.0);
        self.records.push((owner, claims.collect()));
        Ok(self)
    }

    /// Adds the names and PTR records of a file like `/etc/hosts`, or of each in a folder.
    /// They are read again when they change. What is wrong in a line is skipped.
    pub fn hosts_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.hosts_files.push(path.into());
        self
    }

    fn files(&self, feed: &Feed) -> LocalFiles {
        let (paths, records) = (self.hosts_files.clone(), self.records.clone());
        LocalFiles {
            feed: feed.clone(),
            paths,
            records,
            folders: BTreeSet::new(),
            hosts: BTreeMap::new(),
            conflicts: Vec::new(),
        }
    }
}

impl Source for LocalRecords {
    fn name(&self) -> &str {
        NAME
    }

    fn is_numbered(&self) -> bool {
        true
    }

    async fn start(&mut self, feed: &Feed) -> Result<(), SourceError> {
        for path in &self.hosts_files {
            path.metadata().map_err(|why| unreadable(path, &why))?;
        }
        self.reloader = Some(Reloader::start(self.files(feed), feed).await.0);
        Ok(())
    }

    fn check(&self, feed: &Feed) -> Vec<Problem> {
        reload::check(self.files(feed))
    }

    async fn run(&mut self, feed: &Feed) -> Result<(), SourceError> {
        self.reloader.as_ref().ok_or("not started")?.run(feed).await
    }
}

impl fmt::Debug for LocalRecords {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalRecords")
            .field("hosts_files", &self.hosts_files)
            .finish_non_exhaustive()
    }
}

fn unreadable(path: &Path, why: &io::Error) -> Problem {
    Problem::error(path.display(), format!("cannot read the hosts file: {why}"))
}

pub struct LocalFiles {
    feed: Feed,
    paths: Vec<PathBuf>,
    records: Owners,
    /// The given paths that have been folders, which they remain while they are away.
    folders: BTreeSet<PathBuf>,
    hosts: BTreeMap<Owner, Arc<Hosts>>,
    conflicts: Vec<Problem>,
}

impl Files for LocalFiles {
    type File = PathBuf;
    type Content = Hosts;

    /// Editors and package managers leave copies behind.
    fn matters(entry: &Path) -> bool {
        let name = entry.file_name().unwrap_or_default().to_string_lossy();
        let is_copy =
            name.ends_with(['~', '#']) || [".dpkg-", ".rpm"].iter().any(|it| name.contains(it));
        !is_copy && !super::is_hidden(entry) && !entry.is_dir()
    }

    fn list(&mut self) -> Listing<PathBuf> {
        let mut listing = Listing::default();
        for path in &self.paths {
            if path.is_dir() {
                self.folders.insert(path.clone());
            }
            match self.folders.contains(path) {
                true => {
                    let files = listing.read_folder(path, Self::matters);
                    listing.files.extend(files.into_iter().flatten());
                }
                false => _ = listing.files.insert(path.clone()),
            }
        }
        listing
    }

    fn read(&self, path: &PathBuf, before_reading: &mut dyn FnMut(&Path)) -> Parsed<Hosts> {
        before_reading(path);
        match hosts::read(path) {
            Ok((hosts, problems)) => Parsed { content: Some(hosts), problems },
            Err(why) => unreadable(path, &why).into(),
        }
    }

    fn serve(&mut self, changes: Vec<(PathBuf, Option<Hosts>)>) {
        for (path, hosts) in changes {
            let owner = Owner::new(OwnerKind::HostsFile, path.display().to_string());
            match hosts {
                Some(hosts) => self.hosts.insert(owner, hosts.into()),
                None => self.hosts.remove(&owner),
            };
        }
        let flaws = self.feed.change(|batch| {
            for (owner, claims) in &self.records {
                batch.set_claims(owner.clone(), claims.clone().into());
            }
            batch.set_hosts(&self.hosts)
        });
        self.conflicts = flaws.into_iter().filter_map(describe).collect();
    }

    fn conflicts(&self) -> Vec<Problem> {
        self.conflicts.clone()
    }
}

fn describe(flaw: store::Flaw) -> Option<Problem> {
    let why = match flaw.kind {
        FlawKind::CnameAndOtherData => "a CNAME beside other records; keep one of them",
        FlawKind::SecondValue => "two values for a type that takes one; keep one",
        FlawKind::SetTooLarge | FlawKind::ZoneTooLarge => "too many records; give it fewer",
        FlawKind::MixedTtls(_) => return None,
    };
    Some(Problem::error(NAME, format!("{} has {why}", flaw.name.host())))
}

//! Finds the manifests below some paths.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::setting::Setting;
use crate::sources::files::is_hidden;
use crate::sources::files::reload::Listing;

const MAX_FILES: usize = 10_000;
const MAX_DEPTH: usize = 8;

/// Whether a change to this entry of a folder can change the listing, or a file in it.
pub fn matters(path: &Path) -> bool {
    !is_hidden(path) && (is_manifest(path) || path.extension().is_none() || path.is_dir())
}

fn is_manifest(path: &Path) -> bool {
    let is =
        |known| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(known));
    ["yaml", "yml", "json"].into_iter().any(is) || super::kustomize::is_kustomization(path)
}

/// A file. They sort in the order of the paths that were given, and then by name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Manifest {
    given: usize,
    pub path: PathBuf,
}

impl AsRef<Path> for Manifest {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

/// The files at and below some paths, each once.
pub fn list(paths: &[PathBuf]) -> Listing<Manifest> {
    let (mut listing, mut seen) = (Listing::default(), BTreeSet::new());
    for (given, top) in paths.iter().enumerate() {
        let walk = WalkDir::new(top).follow_links(true).sort_by_file_name().into_iter();
        // Links may lead to one place twice.
        let is_wanted = |entry: &DirEntry| {
            let path = entry.path();
            (entry.depth() == 0 || !is_hidden(path) && (path.is_dir() || is_manifest(path)))
                && seen.insert(path.canonicalize().unwrap_or_else(|_| path.into()))
        };
        let mut walk = walk.filter_entry(is_wanted);
        while let Some(entry) = walk.next() {
            if listing.files.len() + listing.folders.len() >= MAX_FILES {
                let why = format!("the manifests are more than {MAX_FILES} files and folders");
                listing.cannot_read(top, format!("cannot be read: {why}"));
                break;
            }
            match entry {
                Ok(entry) if !entry.file_type().is_dir() => {
                    listing.files.insert(Manifest { given, path: entry.into_path() });
                }
                Ok(entry) if entry.depth() <= MAX_DEPTH => listing.folders.push(entry.into_path()),
                Ok(entry) => {
                    walk.skip_current_dir();
                    let why = format!("it lies more than {MAX_DEPTH} folders deep");
                    let why = format!("cannot be read: {why}; name it in {}", Setting::Manifests);
                    listing.cannot_read(entry.path(), why);
                }
                // A circle of links, or a broken link that is no manifest, hides nothing.
                Err(error) => {
                    let path = error.path().unwrap_or(top);
                    let hides = error.depth() == 0
                        || !is_hidden(path) && (path.is_dir() || is_manifest(path));
                    if let Some(why) = error.io_error().filter(|_| hides) {
                        listing.cannot_read(path, format!("cannot be read: {why}"));
                    }
                }
            }
        }
    }
    listing
}

//! Finds the manifests below some paths.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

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
    let mut walk = Walk::default();
    for path in paths {
        let exists = path.metadata().map_err(|error| error.to_string());
        if let Err(cause) = exists.and_then(|_| walk.visit(path, 0)) {
            walk.listing.cannot_read(path, format!("cannot be read: {cause}"));
        }
        walk.given += 1;
    }
    walk.listing
}

#[derive(Default)]
struct Walk {
    listing: Listing<Manifest>,
    /// How many of the given paths are done.
    given: usize,
    seen: BTreeSet<PathBuf>,
}

impl Walk {
    fn visit(&mut self, path: &Path, depth: usize) -> Result<(), String> {
        let is_folder = path.is_dir();
        let is_wanted = depth == 0 || !is_hidden(path) && (is_folder || is_manifest(path));
        // Links may lead to one place twice, or in a circle.
        if !is_wanted || !self.seen.insert(path.canonicalize().unwrap_or_else(|_| path.into())) {
            return Ok(());
        } else if self.seen.len() > MAX_FILES {
            return Err(format!("the manifests are more than {MAX_FILES} files and folders"));
        } else if !is_folder {
            self.listing.files.insert(Manifest { given: self.given, path: path.into() });
            return Ok(());
        } else if depth > MAX_DEPTH {
            return Err(format!(
                "it lies more than {MAX_DEPTH} folders deep; name it in {}",
                Setting::Manifests
            ));
        }
        self.listing.folders.push(path.into());
        let entries =
            path.read_dir().and_then(|entries| entries.map(|it| Ok(it?.path())).collect());
        let entries: BTreeSet<PathBuf> = entries.map_err(|error| error.to_string())?;
        for entry in entries {
            match self.visit(&entry, depth + 1) {
                Err(cause) if self.seen.len() > MAX_FILES => return Err(cause),
                Err(cause) => self.listing.cannot_read(&entry, format!("cannot be read: {cause}")),
                Ok(()) => {}
            }
        }
        Ok(())
    }
}

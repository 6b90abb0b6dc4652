//! Tells versions of a file apart without reading it.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

/// One version of a file, or its absence.
#[derive(Debug, Clone)]
pub struct FileStat {
    pub path: PathBuf,
    version: Option<Version>,
    ends_in_newline: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Version {
    inode: (u64, u64),
    size: u64,
    /// Unlike the modification time, no program can set this back.
    changed: (i64, i64),
}

impl Version {
    fn of(path: &Path) -> Option<Self> {
        let found = path.metadata().ok()?;
        let (inode, changed) = ((found.dev(), found.ino()), (found.ctime(), found.ctime_nsec()));
        Some(Self { inode, size: found.len(), changed })
    }
}

impl FileStat {
    pub fn of(path: &Path) -> Self {
        let version = Version::of(path);
        // Opening a pipe would block.
        let ends_in_newline =
            version.is_some_and(|it| path.is_file() && ends_in_newline(path, it.size));
        Self { path: path.into(), version, ends_in_newline }
    }

    /// Whether the file is still this version.
    pub fn is_current(&self) -> bool {
        Version::of(&self.path) == self.version
    }

    /// Whether this may be the first part of a successor to `earlier`: it is shorter, or it
    /// has lost its final newline. A file that is gone may be about to return.
    pub fn may_be_unfinished(&self, earlier: &Self) -> bool {
        match (self.version, earlier.version) {
            (Some(new), Some(old)) => {
                new.size < old.size || earlier.ends_in_newline && !self.ends_in_newline
            }
            (None, Some(_)) => true,
            (_, None) => false,
        }
    }
}

fn ends_in_newline(path: &Path, size: u64) -> bool {
    let mut end = [0; 2];
    let read = File::open(path).and_then(|file| file.read_at(&mut end, size.saturating_sub(2)));
    // UTF-16 may put a zero last.
    read.is_ok() && matches!(end, [_, b'\n' | b'\r'] | [b'\n', 0])
}

//! Which folders to watch for some paths, and which of their entries matter.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

/// The kernel's limit, which ends a loop of links.
const MAX_LINKS: usize = 40;

/// What matters, by paths whose folders are free of links.
#[derive(Default)]
pub(super) struct Interest {
    pub entries: BTreeSet<PathBuf>,
    /// Those of them that are symbolic links.
    pub links: BTreeSet<PathBuf>,
    /// Folders in which every wanted file matters.
    pub listed: BTreeSet<PathBuf>,
    /// Folders that hold any of these, and files that are mounted by themselves, whose folder hears
    /// nothing of them.
    pub folders: BTreeSet<PathBuf>,
}

impl Interest {
    pub fn of(paths: &[PathBuf], wanted: fn(&Path) -> bool) -> Self {
        let mut this = Self::default();
        for path in paths.iter().filter_map(|path| std::path::absolute(path).ok()) {
            let real = this.follow(path);
            let Ok(listing) = fs::read_dir(&real) else {
                this.entries.insert(real);
                continue;
            };
            for entry in listing.flatten().map(|entry| entry.path()).filter(|path| wanted(path)) {
                let real = this.follow(entry);
                this.entries.insert(real);
            }
            this.listed.insert(real);
        }
        let parents = this.entries.iter().filter_map(|entry| entry.parent().map(PathBuf::from));
        let mounted = this.entries.iter().filter(|entry| is_mount_point(entry)).cloned();
        this.folders = parents.chain(this.listed.iter().cloned()).chain(mounted).collect();
        this
    }

    /// Notes each link on the way. Returns where the path leads, or the first part that is missing.
    fn follow(&mut self, mut path: PathBuf) -> PathBuf {
        'links: for _ in 0..MAX_LINKS {
            let (mut real, mut parts) = (PathBuf::new(), path.components());
            while let Some(part) = parts.next() {
                if part == Component::ParentDir {
                    real.pop();
                    continue;
                }
                real.push(part);
                if let Ok(target) = real.read_link() {
                    path = real.with_file_name("").join(target).join(parts.as_path());
                    self.links.insert(real.clone());
                    self.entries.insert(real);
                    continue 'links;
                }
                if !real.exists() {
                    break;
                }
            }
            return real;
        }
        path
    }
}

#[cfg(target_os = "linux")]
fn is_mount_point(path: &Path) -> bool {
    use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};
    let found = statx(CWD, path, AtFlags::empty(), StatxFlags::empty());
    found.is_ok_and(|found| found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

#[cfg(not(target_os = "linux"))]
fn is_mount_point(_: &Path) -> bool {
    false
}

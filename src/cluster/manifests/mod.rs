//! `--manifests`: the same objects as in a cluster, from files, reloaded when they change.

mod documents;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::catalog::Catalog;
use super::config::Config;
use super::kind::Key;
use super::object::Object;
use super::trouble::Reason;
use crate::context::Context;
use crate::diagnostic::Diagnostic;
use crate::files::watch::Watcher;
use crate::store::Store;
use crate::text_file;

const MAX_FILE_SIZE: u64 = 64 << 20;
const MAX_FILES: usize = 10_000;
const MAX_DEPTH: usize = 8;

/// Loads all that can be checked offline into the store, changing nothing else.
pub fn check(config: &Config, store: &Store) -> Vec<Diagnostic> {
    let mut manifests = Manifests::new(Arc::new(config.clone()), store.clone());
    let mut diagnostics = manifests.load(Listing::of(&config.manifests), |_| false);
    diagnostics.extend(manifests.troubles());
    diagnostics
}

/// Loads the manifests and keeps them current. Only a path that is missing is fatal.
pub(super) fn start(config: &Arc<Config>, context: &Context) -> anyhow::Result<()> {
    if config.manifests.is_empty() {
        return Ok(());
    }
    for path in &config.manifests {
        if let Err(error) = path.metadata() {
            anyhow::bail!("cannot read --manifests {}: {error}", path.display());
        }
    }
    let mut manifests = Manifests::new(config.clone(), context.store.clone());
    let (source, health) = (context.health.register("manifests"), context.health.clone());
    let mut watcher = Watcher::new(context.reload.clone(), |path| {
        !is_hidden(path) && (is_manifest(path) || path.extension().is_none() || path.is_dir())
    });
    let paths = config.manifests.clone();
    tokio::spawn(async move {
        let (mut told, mut counted) = (BTreeSet::new(), None);
        watcher.watch(paths.iter().cloned());
        loop {
            let mut diagnostics = tokio::task::block_in_place(|| {
                let listing = Listing::of(&paths);
                watcher.watch(paths.iter().chain(&listing.folders).cloned());
                manifests.load(listing, |file| watcher.is_being_written(file))
            });
            if counted.replace(manifests.origins.len()) != Some(manifests.origins.len()) {
                tracing::info!(
                    "the manifests hold {} objects that zonelet reads",
                    manifests.origins.len()
                );
            }
            // A broken file must not keep the server from turning ready.
            source.synced();
            if let Some(error) = diagnostics.iter().find(|diagnostic| diagnostic.is_error()) {
                source.failing(error.to_string());
            }
            tell(&diagnostics, &mut told);
            // Verdicts are in only when all zones are. The files stay watched meanwhile.
            tokio::select! {
                () = health.ready() => {}
                _ = watcher.changed() => continue,
            }
            diagnostics.extend(manifests.troubles());
            tell(&diagnostics, &mut told);
            told = diagnostics.iter().map(ToString::to_string).collect();
            watcher.changed().await;
        }
    });
    Ok(())
}

/// Logs what is new.
fn tell(diagnostics: &[Diagnostic], told: &mut BTreeSet<String>) {
    diagnostics.iter().filter(|it| told.insert(it.to_string())).for_each(Diagnostic::log);
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn is_manifest(path: &Path) -> bool {
    let is =
        |known| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(known));
    ["yaml", "yml", "json"].into_iter().any(is)
}

/// The files at and below some paths, each once, in the order given and then by name.
#[derive(Default)]
struct Listing {
    files: Vec<PathBuf>,
    folders: Vec<PathBuf>,
    /// Folders whose files are unknown, with the cause.
    unreadable: Vec<(PathBuf, String)>,
    seen: BTreeSet<PathBuf>,
}

impl Listing {
    fn of(paths: &[PathBuf]) -> Self {
        let mut listing = Self::default();
        for path in paths {
            if let Err(cause) = listing.visit(path, 0) {
                listing.unreadable.push((path.clone(), cause));
            }
        }
        listing
    }

    fn visit(&mut self, path: &Path, depth: usize) -> Result<(), String> {
        let is_folder = path.is_dir();
        let is_wanted = depth == 0 || !is_hidden(path) && (is_folder || is_manifest(path));
        // Links may lead to one place twice, or in a circle.
        if !is_wanted || !self.seen.insert(path.canonicalize().unwrap_or_else(|_| path.into())) {
            return Ok(());
        } else if self.seen.len() > MAX_FILES {
            return Err(format!("the manifests are more than {MAX_FILES} files and folders"));
        } else if !is_folder {
            self.files.push(path.into());
            return Ok(());
        } else if depth > MAX_DEPTH {
            return Err(format!(
                "it lies more than {MAX_DEPTH} folders deep; name it in --manifests"
            ));
        }
        self.folders.push(path.into());
        let entries =
            path.read_dir().and_then(|entries| entries.map(|it| Ok(it?.path())).collect());
        let entries: BTreeSet<PathBuf> = entries.map_err(|error| error.to_string())?;
        for entry in entries {
            match self.visit(&entry, depth + 1) {
                Err(cause) if self.seen.len() > MAX_FILES => return Err(cause),
                Err(cause) => self.unreadable.push((entry, cause)),
                Ok(()) => {}
            }
        }
        Ok(())
    }
}

struct Manifests {
    catalog: Catalog,
    /// The file and line of each object that is served.
    origins: BTreeMap<Key, (Arc<Path>, u32)>,
}

impl Manifests {
    fn new(config: Arc<Config>, store: Store) -> Self {
        Self { catalog: Catalog::for_manifests(config, store), origins: BTreeMap::new() }
    }

    /// Serves what the files hold, in one batch. A file that is broken, or `is_busy`, keeps those
    /// of its objects that it does not give anew.
    fn load(&mut self, listing: Listing, is_busy: impl Fn(&Path) -> bool) -> Vec<Diagnostic> {
        let (mut diagnostics, mut doubtful) = (Vec::new(), Vec::new());
        let mut unreadable = listing.unreadable;
        let mut origins = BTreeMap::<Key, (Arc<Path>, u32)>::new();
        let mut objects = BTreeMap::<Key, Object>::new();
        for file in listing.files {
            if is_busy(&file) {
                doubtful.push(file);
                continue;
            }
            let text = match text_file::read_to_string(&file, MAX_FILE_SIZE) {
                Ok(text) => text,
                Err(error) => {
                    unreadable.push((file, error.to_string()));
                    continue;
                }
            };
            let (name, shared) = (file.display().to_string(), Arc::<Path>::from(&*file));
            let contents = documents::read(&name, &text, &self.catalog.config);
            for (line, object) in contents.objects {
                let key = object.key.clone();
                if let Some((other, at)) = origins.insert(key.clone(), (shared.clone(), line)) {
                    let message =
                        format!("{key} replaces the one at {}:{at}; rename one", other.display());
                    diagnostics.push(Diagnostic::warning(&name, message).at_line(line));
                }
                objects.insert(key, object);
            }
            doubtful.extend((!contents.errors.is_empty()).then_some(file));
            diagnostics.extend(contents.errors);
        }
        for (path, cause) in unreadable {
            diagnostics.push(Diagnostic::error(path.display(), format!("cannot be read: {cause}")));
            doubtful.push(path);
        }

        let mut gone = Vec::new();
        for (key, origin) in std::mem::take(&mut self.origins) {
            if !doubtful.iter().any(|path| origin.0.starts_with(path))
                && !origins.contains_key(&key)
            {
                gone.push(key);
            } else {
                origins.entry(key).or_insert(origin);
            }
        }
        self.origins = origins;
        self.catalog.update(gone, objects.into_values().collect());
        diagnostics
    }

    fn troubles(&self) -> Vec<Diagnostic> {
        let mut diagnostics = Vec::new();
        for (key, (file, line)) in &self.origins {
            let Some(object) = self.catalog.index.get(key) else { continue };
            for trouble in self.catalog.assess(object).1 {
                let message = format!("{key}: {}", trouble.message);
                let diagnostic = match trouble.reason {
                    Reason::InvalidValue => Diagnostic::error(file.display(), message),
                    _ => Diagnostic::warning(file.display(), message),
                };
                diagnostics.push(diagnostic.at_line(*line));
            }
        }
        diagnostics.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
        diagnostics
    }
}

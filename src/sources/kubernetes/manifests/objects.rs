//! The objects of each manifest, and which of them are served.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::documents::{self, Contents, MAX_SHOWN};
use super::listing::{self, Manifest};
use crate::sources::files::reload::{Files, Listing, Parsed};
use crate::sources::kubernetes::catalog::Catalog;
use crate::sources::kubernetes::kind::Key;
use crate::sources::kubernetes::object::Object;
use crate::sources::kubernetes::warning::Reason;
use crate::text;
use crate::text::problem::{Problem, count};

const MAX_FILE_SIZE: u64 = 64 << 20;

pub struct ManifestFiles {
    paths: Vec<PathBuf>,
    catalog: Catalog,
    /// The objects of each file, with their lines. Of two with one key, the later is served.
    objects: BTreeMap<Manifest, Vec<(u32, Object)>>,
    counted: Option<usize>,
}

impl ManifestFiles {
    pub fn new(paths: Vec<PathBuf>, catalog: Catalog) -> Self {
        Self { paths, catalog, objects: BTreeMap::new(), counted: None }
    }

    fn all(&self) -> impl Iterator<Item = (&Path, u32, &Object)> {
        let files = self.objects.iter();
        files.flat_map(|(file, all)| all.iter().map(|(line, it)| (file.as_ref(), *line, it)))
    }
}

impl Files for ManifestFiles {
    type File = Manifest;
    type Content = Vec<(u32, Object)>;

    const FOLLOWS_ZONES: bool = true;

    fn matters(entry: &Path) -> bool {
        listing::matters(entry)
    }

    fn list(&mut self) -> Listing<Manifest> {
        listing::list(&self.paths)
    }

    /// A file that is partly broken keeps those of its objects that it does not give anew.
    fn read(
        &self,
        file: &Manifest,
        before_reading: &mut dyn FnMut(&Path),
    ) -> Parsed<Self::Content> {
        before_reading(&file.path);
        let name = file.path.display().to_string();
        let text = match text::file::read_to_string(&file.path, MAX_FILE_SIZE) {
            Ok(text) => text,
            Err(why) => return Problem::error(name, format!("cannot be read: {why}")).into(),
        };
        let Contents { mut objects, errors, warnings } =
            documents::read(&name, &text, &self.catalog.config);
        if let Some(earlier) = self.objects.get(file).filter(|_| !errors.is_empty()) {
            let given: BTreeSet<Key> = objects.iter().map(|(_, it)| it.key.clone()).collect();
            objects.extend(earlier.iter().filter(|(_, it)| !given.contains(&it.key)).cloned());
        }
        Parsed { content: Some(objects), problems: [errors, warnings].concat() }
    }

    fn serve(&mut self, changes: Vec<(Manifest, Option<Self::Content>)>) {
        let mut touched = BTreeMap::<Key, Option<&Object>>::new();
        for (file, objects) in changes {
            let earlier = self.objects.remove(&file);
            let both = earlier.iter().chain(&objects).flatten();
            touched.extend(both.map(|(_, object)| (object.key.clone(), None)));
            self.objects.extend(objects.map(|objects| (file, objects)));
        }
        for (_, _, object) in self.all() {
            touched.entry(object.key.clone()).and_modify(|served| *served = Some(object));
        }
        let served = touched.values().flatten().map(|&object| object.clone()).collect();
        let gone = touched.into_iter().filter(|(_, it)| it.is_none()).map(|(key, _)| key).collect();
        self.catalog.update(gone, served);

        let total = self.catalog.index.objects().count();
        if self.counted.replace(total) != Some(total) {
            tracing::info!("the manifests hold {} that zonelet reads", count(total, "object"));
        }
    }

    fn renew(&mut self) {
        self.catalog.renew();
    }

    fn conflicts(&self) -> Vec<Problem> {
        let (mut problems, mut served) = (Vec::new(), BTreeMap::new());
        for (file, line, object @ Object { key, .. }) in self.all() {
            if let Some((other, at, _)) = served.insert(key, (file, line, object)) {
                let message =
                    format!("{key} replaces the one at {}:{at}; rename one", other.display());
                problems.push(Problem::warning(file.display(), message).at_line(line));
            }
        }
        // Verdicts are in only when all zones are.
        if self.catalog.feed.served().may_gain_zones() {
            return first_of_each_file(problems);
        }
        for (key, (file, line, object)) in served {
            for warning in self.catalog.assess(object).1 {
                let message = format!("{key}: {}", warning.message);
                let problem = match warning.reason {
                    Reason::InvalidValue => Problem::error(file.display(), message),
                    _ => Problem::warning(file.display(), message),
                };
                let is_unserved_claim = warning.reason.is_verdict();
                problems.push(Problem { is_unserved_claim, ..problem.at_line(line) });
            }
        }
        first_of_each_file(problems)
    }
}

/// The first errors and the first warnings of each file, and how many are left out.
fn first_of_each_file(mut all: Vec<Problem>) -> Vec<Problem> {
    all.sort_by(|a, b| (&a.subject, a.severity, a.line).cmp(&(&b.subject, b.severity, b.line)));
    let mut shown = Vec::new();
    for alike in all.chunk_by(|a, b| (&a.subject, a.severity) == (&b.subject, b.severity)) {
        shown.extend(alike.iter().take(MAX_SHOWN).cloned());
        if let Some(more @ 1..) = alike.len().checked_sub(MAX_SHOWN) {
            let what = if alike[0].is_error() { "more error" } else { "more warning" };
            let rest = Problem::warning(&alike[0].subject, format!("it has {}", count(more, what)));
            let is_unserved_claim = alike[MAX_SHOWN..].iter().all(|it| it.is_unserved_claim);
            shown.push(Problem { is_unserved_claim, ..rest });
        }
    }
    shown
}

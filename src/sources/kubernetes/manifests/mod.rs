//! The same objects as in a cluster, from files that are read again when they change.

mod documents;
mod kustomize;
mod listing;
mod objects;
mod recognize;
mod yaml;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use self::objects::ManifestFiles;
use super::catalog::Catalog;
use super::config::Config;
use crate::authority::store::OwnerKind;
use crate::error::SourceError;
use crate::feed::{Feed, Source};
use crate::invalid::Invalid;
use crate::setting::Setting;
use crate::sources::files::reload::{self, Reloader};
use crate::text::problem::{Problem, Severity, Subject};

/// Serves the names that Kubernetes objects in YAML or JSON files declare, with no cluster. Only a
/// missing path stops the server from starting; a broken document is skipped.
#[must_use]
pub struct Manifests {
    paths: Vec<PathBuf>,
    config: Arc<Config>,
    /// Whether a cluster is served too, from whose objects these must be told apart.
    #[doc(hidden)]
    pub is_beside_cluster: bool,
    reloader: Option<Reloader<ManifestFiles>>,
}

impl Manifests {
    /// Files, or folders of them at any depth.
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        let paths = paths.into_iter().map(Into::into).collect();
        Self { paths, config: Arc::default(), is_beside_cluster: false, reloader: None }
    }

    /// Chooses what is read.
    pub fn config(self, config: Config) -> Self {
        Self { config: config.into(), ..self }
    }

    fn files(&self, feed: &Feed) -> Result<ManifestFiles, Invalid> {
        let kind = if self.is_beside_cluster { OwnerKind::Manifest } else { OwnerKind::Object };
        let catalog = Catalog::new(self.config.clone(), feed, kind);
        catalog.open_cluster_domain()?;
        Ok(ManifestFiles::new(self.paths.clone(), catalog))
    }
}

impl Source for Manifests {
    fn name(&self) -> &str {
        "manifests"
    }

    fn is_numbered(&self) -> bool {
        true
    }

    async fn start(&mut self, feed: &Feed) -> Result<(), SourceError> {
        for path in &self.paths {
            path.metadata().map_err(|why| {
                format!("cannot read {} {}: {why}", Setting::Manifests, path.display())
            })?;
        }
        let (reloader, _) = Reloader::start(self.files(feed)?, feed).await;
        self.reloader = Some(reloader);
        Ok(())
    }

    fn check(&self, feed: &Feed) -> Vec<Problem> {
        let problem = |why| vec![Problem::new(Severity::Error, Subject::Settings, why)];
        self.files(feed).map_or_else(problem, reload::check)
    }

    async fn run(&mut self, feed: &Feed) -> Result<(), SourceError> {
        self.reloader.as_ref().ok_or("not started")?.run(feed).await
    }
}

impl fmt::Debug for Manifests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Manifests").field("paths", &self.paths).finish_non_exhaustive()
    }
}

//! Applies changes to the config file's zones while the server runs.

use std::collections::BTreeSet;
use std::path::PathBuf;

use tracing::info;

use super::config::Flags;
use crate::authority::store::Settings;
use crate::feed::Feed;
use crate::sources::files::config_files::ConfigFiles;
use crate::text::diagnostic::Diagnostic;

pub(super) struct ConfigReload {
    pub path: PathBuf,
    pub flags: Flags,
    /// The keys that were read at the start and cannot change.
    pub fixed: toml::Table,
    /// The settings of the start.
    pub first: Settings,
    /// The keys that have changed since, and wait for a restart.
    pub waiting: Vec<String>,
}

impl ConfigFiles for ConfigReload {
    type Value = (Settings, toml::Table);
    const KEPT: &str = "the last good settings stay";

    fn paths(&self) -> Vec<PathBuf> {
        vec![self.path.clone()]
    }

    fn read(&self) -> Result<Self::Value, Diagnostic> {
        let read = self.flags.load().and_then(|it| Ok((it.builder.settings()?, it.fixed)));
        let in_file = |why: anyhow::Error| Diagnostic::error(self.path.display(), why);
        read.map_err(|why| why.downcast().unwrap_or_else(in_file))
    }

    fn apply(&mut self, (settings, fixed): Self::Value, feed: &Feed) {
        // The upstreams need a restart. Names that went to new ones would reach the old ones.
        let (forwards, forwarded) = (self.first.forwards, self.first.forwarded.clone());
        if feed.change(|batch| batch.configure(Settings { forwards, forwarded, ..settings })) {
            info!("reloaded the zones of {}", self.path.display());
        }
        let keys = BTreeSet::from_iter(fixed.keys().chain(self.fixed.keys()));
        let changed = keys.into_iter().filter(|key| fixed.get(*key) != self.fixed.get(*key));
        self.waiting = changed.cloned().collect();
    }

    fn warnings(&self) -> Vec<Diagnostic> {
        let why = format!("the changes to {} need a restart", self.waiting.join(", "));
        Vec::from_iter(
            (!self.waiting.is_empty()).then(|| Diagnostic::warning(self.path.display(), why)),
        )
    }
}

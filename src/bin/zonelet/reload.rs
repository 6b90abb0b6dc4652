//! Makes servers from the settings, and a new instance whenever the config file changes.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use zonelet::support::{ConfigFiles, ConfigSource, Instance, Problem, turned_off};
use zonelet::{Builder, Error, Feed, Server, WrittenRecords};

use super::config::{Config, Flags, Loaded, Places};

/// How soon new settings that cannot start are tried again.
const RETRY_AFTER: Duration = Duration::from_secs(2);

/// What all instances of a server have in common.
pub struct Settings {
    flags: Flags,
    /// Those of the start.
    first: Config,
    places: Places,
    #[cfg(feature = "tls")]
    tls: Option<zonelet::Tls>,
    /// The keys that the file had when it was last read.
    latest: watch::Sender<toml::Table>,
    /// Why they are not in force yet.
    delay: watch::Sender<Option<Problem>>,
}

/// An instance that has loaded, and its settings.
pub struct Reloaded {
    pub instance: Instance,
    pub config: Config,
    pub keys: toml::Table,
}

impl Settings {
    pub fn new(flags: Flags, first: &Loaded) -> anyhow::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            flags,
            first: first.config.clone(),
            places: Places::default(),
            #[cfg(feature = "tls")]
            tls: first.config.tls()?,
            latest: watch::Sender::new(first.keys.clone()),
            delay: watch::Sender::default(),
        }))
    }

    /// Adds the sources and the optional listeners.
    pub async fn complete(
        self: &Arc<Self>,
        config: &Config,
        mut builder: Builder,
    ) -> anyhow::Result<Builder> {
        if let Some(path) = self.flags.config.clone() {
            let file = ConfigFile { path, settings: self.clone(), waiting: Vec::new() };
            builder = builder.source(ConfigSource::new("config", file));
        }
        builder = config.add_files(builder)?;
        #[cfg(not(feature = "kubernetes"))]
        let in_cluster = None;
        #[cfg(feature = "kubernetes")]
        let (mut builder, in_cluster) = {
            let namespace = self.flags.records_namespace.as_ref();
            super::kubeconfig::add_sources(&config.kubernetes, namespace, builder).await?
        };
        let written = config.served_records(&self.places, in_cluster).await?;
        if let Some(mut http) = config.http() {
            http.routes = written.as_ref().map_or_else(turned_off, WrittenRecords::powerdns_api);
            builder = builder.http(http);
        }
        #[cfg(feature = "tls")]
        let builder = self.tls.clone().into_iter().fold(builder, Builder::tls);
        Ok(written.into_iter().fold(builder, Builder::source))
    }

    /// Waits until the file has other keys than those `in_force`, and an instance has loaded them.
    pub async fn next(self: &Arc<Self>, server: &Server, in_force: &toml::Table) -> Reloaded {
        let mut latest = self.latest.subscribe();
        loop {
            self.delay.send_replace(None);
            let has_changed = *latest.borrow_and_update() != *in_force;
            tokio::select! {
                reloaded = self.keep_trying(server), if has_changed => return reloaded,
                _ = latest.changed() => {}
            }
        }
    }

    async fn keep_trying(self: &Arc<Self>, server: &Server) -> Reloaded {
        loop {
            match self.start_instance(server).await {
                Ok(reloaded) => {
                    self.delay.send_replace(None);
                    return reloaded;
                }
                Err(why) => self.report_delay(format!("{why:#}")),
            }
            sleep(RETRY_AFTER).await;
        }
    }

    async fn start_instance(self: &Arc<Self>, server: &Server) -> anyhow::Result<Reloaded> {
        let Loaded { config, builder, keys } = self.load()?.0;
        let builder = self.complete(&config, builder).await?;
        let instance = server.start_instance(builder).await.map_err(start_failure)?;
        // A server that has its records does not give way to one that lacks some.
        while server.0.health.is_ready() && timeout(RETRY_AFTER, instance.ready()).await.is_err() {
            if let Some(source) = instance.status().sources.iter().find(|source| !source.loaded) {
                self.report_delay(format!("{} is {} {}", source.name, source.state, source.detail));
            }
        }
        Ok(Reloaded { instance, config, keys })
    }

    /// The settings as they are now, and the keys that must wait for a restart.
    fn load(&self) -> anyhow::Result<(Loaded, Vec<&'static str>)> {
        let mut waiting = Vec::new();
        let loaded = self.flags.load_with(|config| waiting = config.keep_from(&self.first))?;
        Ok((loaded, waiting))
    }

    fn report_delay(&self, why: String) {
        let path = self.flags.config.clone().unwrap_or_default();
        let message = format!("its changes are not in force yet, as {}", why.trim_end());
        self.delay.send_replace(Some(Problem::error(path.display(), message)));
    }
}

/// A source's message names the file or flag, which says more than the source's name.
pub fn start_failure(error: Error) -> anyhow::Error {
    match error {
        Error::Source { cause, .. } => anyhow::Error::msg(cause),
        other => other.into(),
    }
}

struct ConfigFile {
    path: PathBuf,
    settings: Arc<Settings>,
    waiting: Vec<&'static str>,
}

impl ConfigFiles for ConfigFile {
    type Value = (toml::Table, Vec<&'static str>);
    const KEPT: &str = "the last good settings stay";
    /// So that the status follows an instance that is loading.
    const IS_POLLED: bool = true;

    fn paths(&self) -> Vec<PathBuf> {
        vec![self.path.clone()]
    }

    fn read(&self) -> Result<Self::Value, Problem> {
        let read = self.settings.load().and_then(|(loaded, waiting)| {
            loaded.builder.settings()?;
            Ok((loaded.keys, waiting))
        });
        let in_file = |why: anyhow::Error| Problem::error(self.path.display(), why);
        read.map_err(|why| why.downcast().unwrap_or_else(in_file))
    }

    fn apply(&mut self, (keys, waiting): Self::Value, _: &Feed) {
        self.waiting = waiting;
        self.settings.latest.send_if_modified(|last| std::mem::replace(last, keys) != *last);
    }

    fn warnings(&self) -> Vec<Problem> {
        let why = format!("the changes to {} need a restart", self.waiting.join(", "));
        let waiting =
            (!self.waiting.is_empty()).then(|| Problem::warning(self.path.display(), why));
        waiting.into_iter().chain(self.settings.delay.borrow().clone()).collect()
    }
}

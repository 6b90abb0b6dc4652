//! Written records as a source.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use arc_swap::{ArcSwap, ArcSwapOption};
use ipnet::IpNet;

use super::api_key::ApiKey;
use super::dns::{self, Notifier};
use super::keys::{KeyFiles, Keyring};
use super::metrics::Metrics;
use super::secondary::{self, Followers};
use super::serials::{self, Serials};
use super::storage::{self, Place, Storage};
use super::{Config, KeyRule, Secondary, Service, first_keys};
use crate::authority::store::Store;
use crate::error::{Error, SourceError};
use crate::net::BoundedHandler;
use crate::sources::files::config_files::ConfigSource;
use crate::sources::{Feed, Scope, Source, parse_name};
use crate::text::diagnostic::Diagnostic;
use crate::text::values::{Address, Network};

/// How many updates, transfers and signed queries may be under way at once.
const MAX_PRIVILEGED: usize = 128;

/// Takes the records that clients write, by signed UPDATE or through the PowerDNS API, and keeps
/// them. It also signs any of the server's zones, and transfers them to secondaries.
#[must_use]
pub struct WrittenRecords {
    config: Config,
    place: Place,
    /// Set while the server runs. The API's router may outlive that.
    pub(crate) service: Arc<ArcSwapOption<Service>>,
    key_files: Option<ConfigSource<KeyFiles>>,
}

impl WrittenRecords {
    /// Keeps the records in a folder, which is made if need be.
    pub fn in_folder(folder: impl Into<PathBuf>) -> Self {
        Self::new(Config::default(), Place::Folder(folder.into()))
    }

    /// Keeps the records in ConfigMaps in the client's default namespace, for all replicas.
    #[cfg(feature = "kubernetes")]
    pub fn in_cluster(client: kube::Client) -> Self {
        Self::new(Config::default(), Place::Cluster(client.into()))
    }

    /// Forgets the records when the server stops.
    pub fn in_memory() -> Self {
        Self::new(Config::default(), Place::Memory)
    }

    pub(crate) fn new(config: Config, place: Place) -> Self {
        Self { config, place, service: Arc::default(), key_files: None }
    }

    /// The key that clients of the PowerDNS API must send.
    pub fn api_key(mut self, key: &str) -> Self {
        self.config.api_key = Some(ApiKey::new(key.as_bytes()));
        self
    }

    /// As [`Self::api_key`], from a file that is read again when it changes.
    pub fn api_key_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.config.api_key_file = Some(path.into());
        self
    }

    /// Adds keys that may update and transfer zones, as `tsig-keygen` writes them.
    pub fn tsig_key_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.config.tsig_key_files.push(path.into());
        self
    }

    /// Narrows what a TSIG key may do.
    pub fn key_rule(mut self, rule: KeyRule) -> Self {
        self.config.key_rules.push(rule);
        self
    }

    /// Lets only these networks use the API. A router of the program's own must then give
    /// axum's `ConnectInfo<SocketAddr>`.
    pub fn api_allow_from(mut self, network: IpNet) -> Self {
        self.config.api_allow_from.push(Network(network));
        self
    }

    /// Lets a network update zones without a key.
    pub fn allow_update(mut self, network: IpNet) -> Self {
        self.config.allow_update.push(Network(network));
        self
    }

    /// Follows a zone from a primary. Call it again for each further one.
    pub fn secondary(mut self, zone: &str, primary: impl Into<SocketAddr>) -> Result<Self, Error> {
        self.config.secondary.push(Secondary { zone: parse_name(zone)?, primary: primary.into() });
        Ok(self)
    }

    /// Signs the requests to those primaries with the TSIG key of this name.
    pub fn secondary_key(mut self, name: &str) -> Result<Self, Error> {
        self.config.secondary_key = Some(parse_name(name)?);
        Ok(self)
    }

    /// Lets a network transfer zones without a key.
    pub fn allow_transfer(mut self, network: IpNet) -> Self {
        self.config.allow_transfer.push(Network(network));
        self
    }

    /// Tells this secondary of each change.
    pub fn notify(mut self, secondary: impl Into<SocketAddr>) -> Self {
        self.config.notify.push(Address(secondary.into()));
        self
    }

    /// Signs those notices with the TSIG key of this name.
    pub fn notify_key(mut self, name: &str) -> Result<Self, Error> {
        self.config.notify_key = Some(parse_name(name)?);
        Ok(self)
    }

    /// Signs the answers of a zone with DNSSEC. Its key is made once, and kept with the records.
    ///
    /// ```
    /// let signer = zonelet::WrittenRecords::in_memory().sign("nip.io")?;
    /// let dns = zonelet::Server::builder().source(signer).start()?;
    /// assert_eq!(dns.lookup("nip.io", "CDS")?.values().len(), 1);
    /// # Ok::<(), zonelet::Error>(())
    /// ```
    pub fn sign(mut self, zone: &str) -> Result<Self, Error> {
        self.config.sign.push(parse_name(zone)?);
        Ok(self)
    }

    pub(crate) fn has_api(&self) -> bool {
        self.config.has_api()
    }

    /// Loads all that can be checked offline into the store, changing nothing else.
    pub(crate) fn check(&self, store: &Store) -> Vec<Diagnostic> {
        let keys = Keyring::load(&self.config);
        let mut found =
            keys.map_or_else(|error| vec![error], |it| it.check_references(&self.config));
        if let Place::Folder(folder) = &self.place {
            found.extend(storage::inspect(folder, store, &self.name().into()).err());
        }
        found
    }
}

impl Source for WrittenRecords {
    fn name(&self) -> &str {
        "written"
    }

    fn scope(&self) -> Scope {
        Scope::Anywhere
    }

    async fn start(&mut self, feed: &Feed) -> Result<(), SourceError> {
        let (config, context) = (self.config.clone(), feed.context.clone());
        let keyring = Arc::new(ArcSwap::from_pointee(Keyring::load(&config)?));
        for diagnostic in keyring.load().check_references(&config) {
            if diagnostic.is_error() {
                return Err(diagnostic.into());
            }
            diagnostic.log();
        }
        let metrics = Metrics::register(&mut context.metrics());
        let signing = (!config.sign.is_empty()).then(|| feed.health.register(first_keys::NAME));
        let storage = Storage::open(&self.place, &config.sign, feed, &metrics).await;
        let storage =
            storage.map_err(|why| format!("the written records cannot be opened: {why}"))?;
        if config.key_files().next().is_some() {
            let files = KeyFiles { config: config.clone(), keyring: keyring.clone() };
            let source = self.key_files.insert(ConfigSource::new(KeyFiles::NAME, files));
            source.start(&feed.part(KeyFiles::NAME)).await?;
        }
        let notifier = Notifier::following(&context.store);
        let (serials, followers) =
            (Serials::new(&context.store, &self.place), Followers::default());
        let service = Arc::new(Service {
            config,
            context,
            keyring,
            storage,
            notifier,
            serials,
            followers,
            metrics,
            started: Instant::now(),
        });
        if let Some(health) = signing.filter(|_| service.storage.is_local()) {
            first_keys::make(&service).await?;
            health.synced();
        }
        let handler =
            BoundedHandler::new(Arc::new(dns::Handler::new(service.clone())), MAX_PRIVILEGED);
        if feed.context.service.privileged.swap(Some(handler.into())).is_some() {
            return Err("another source takes the updates already".into());
        }
        self.service.store(Some(service));
        Ok(())
    }

    async fn run(&mut self, feed: &Feed) -> Result<(), SourceError> {
        let service = self.service.load_full().ok_or("not started")?;
        service.storage.follow(feed);
        if !service.config.sign.is_empty() {
            feed.spawn(first_keys::keep(service.clone(), feed.health.register(first_keys::NAME)));
        }
        feed.spawn(serials::follow_changes(service.clone()));
        feed.spawn(secondary::follow_all(service.clone(), feed.clone()));
        feed.spawn(dns::send_notifications(service, feed.context.tasks.clone()));
        match &mut self.key_files {
            Some(files) => files.run(&feed.part(KeyFiles::NAME)).await,
            None => std::future::pending().await,
        }
    }
}

impl Drop for WrittenRecords {
    fn drop(&mut self) {
        self.service.store(None);
    }
}

impl fmt::Debug for WrittenRecords {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WrittenRecords").field("config", &self.config).finish_non_exhaustive()
    }
}

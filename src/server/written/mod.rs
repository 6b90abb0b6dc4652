//! Puts storage, updates, secondary zones, transfers and the PowerDNS API together, as one source.

mod key_files;
mod requests;
mod turns;

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use arc_swap::ArcSwap;
use ipnet::IpNet;

use self::key_files::KeyFiles;
use self::requests::Handler;
use crate::access::api_key::ApiKey;
use crate::access::keys::Keyring;
use crate::access::{AccessConfig, KeyRule, Secondary};
use crate::authority::store::Subscription;
use crate::error::{Error, SourceError};
use crate::feed::context::Context;
use crate::feed::{Feed, Scope, Source, parse_name};
use crate::net::BoundedHandler;
#[cfg(feature = "powerdns")]
use crate::powerdns::api::{self, Backend};
use crate::sources::files::config_files::ConfigSource;
use crate::sources::secondary::{self, Followers};
use crate::sources::written::metrics::Metrics;
use crate::sources::written::{Service, first_keys, signing, warnings};
use crate::storage::elsewhere::{self, Elsewhere};
use crate::storage::{Place, Storage, Wanted};
use crate::text::problem::Problem;
use crate::text::values::{Address, Network};
use crate::transfer::Transfers;
use crate::transfer::notify::{self, Notifier};

/// How many updates, transfers and signed queries may be under way at once.
const MAX_PRIVILEGED: usize = 128;

/// Takes the records that clients write, by signed UPDATE or through the PowerDNS API, and keeps
/// them. It also signs any of the server's zones, and transfers them to secondaries.
#[must_use]
pub struct WrittenRecords {
    config: AccessConfig,
    place: Place,
    elsewhere: Vec<Elsewhere>,
    parts: Option<Parts>,
    /// Set while the server runs. The API's router may outlive that.
    #[cfg(feature = "powerdns")]
    api: Arc<arc_swap::ArcSwapOption<Backend>>,
    key_files: Option<ConfigSource<KeyFiles>>,
}

/// What outlasts a restart of the source.
struct Parts {
    service: Arc<Service>,
    transfers: Arc<Transfers>,
    notifier: Arc<Notifier>,
    followers: Arc<Followers>,
    _warnings: Subscription,
}

impl WrittenRecords {
    /// Keeps the records in a folder, which is made if need be.
    pub fn in_folder(folder: impl Into<PathBuf>) -> Self {
        Self::new(AccessConfig::default(), Place::Folder(folder.into(), Arc::default()))
    }

    /// Keeps the records in ConfigMaps in the client's default namespace, for all replicas.
    #[cfg(feature = "kubernetes")]
    pub fn in_cluster(client: kube::Client) -> Self {
        Self::new(AccessConfig::default(), Place::Cluster(client.into()))
    }

    /// Forgets the records when the server stops.
    pub fn in_memory() -> Self {
        Self::new(AccessConfig::default(), Place::Memory(Arc::default()))
    }

    #[doc(hidden)]
    pub fn new(config: AccessConfig, place: Place) -> Self {
        Self {
            config,
            place,
            elsewhere: Vec::new(),
            parts: None,
            #[cfg(feature = "powerdns")]
            api: Arc::default(),
            key_files: None,
        }
    }

    /// Warns of records in these places that its own lacks.
    #[doc(hidden)]
    pub fn look_in(mut self, elsewhere: Vec<Elsewhere>) -> Self {
        self.elsewhere = elsewhere;
        self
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

    /// The routes of the PowerDNS API, all under `/api`, for zonelet's HTTP listener
    /// or a server of the program's own. Set an API key first. They answer 503 while zonelet is
    /// not running.
    #[cfg(feature = "powerdns")]
    pub fn powerdns_api(&self) -> axum::Router {
        if self.config.has_api() { api::routes(self.api.clone()) } else { api::turned_off() }
    }
}

impl Source for WrittenRecords {
    fn name(&self) -> &str {
        "written"
    }

    fn scope(&self) -> Scope {
        Scope::Anywhere
    }

    fn check(&self, feed: &Feed) -> Vec<Problem> {
        let keys = Keyring::load(&self.config);
        let mut found =
            keys.map_or_else(|error| vec![error], |it| it.check_references(&self.config));
        if let Some(folder) = self.place.folder() {
            found.extend(crate::storage::inspect(folder, feed).err());
        }
        found
    }

    async fn start(&mut self, feed: &Feed) -> Result<(), SourceError> {
        let config = self.config.clone();
        let keyring = Arc::new(ArcSwap::from_pointee(Keyring::load(&config)?));
        for problem in keyring.load().check_references(&config) {
            if problem.is_error() {
                return Err(problem.into());
            }
            problem.log();
        }
        let metrics = Metrics::register(&mut feed.metrics());
        let _warnings = warnings::of_hidden_records(feed);
        let key_health = (!config.sign.is_empty()).then(|| feed.health.register(first_keys::NAME));
        let wanted = Wanted {
            signed: config.sign.iter().cloned().collect(),
            secondary: config.secondary.iter().map(|it| it.zone.clone()).collect(),
        };
        let storage =
            Storage::open(&self.place, wanted, feed, metrics.storage_failures.clone()).await;
        let storage =
            storage.map_err(|why| format!("the written records cannot be opened: {why}"))?;
        if config.key_files().next().is_some() {
            let files = KeyFiles { config: config.clone(), keyring: keyring.clone() };
            let source = self.key_files.insert(ConfigSource::new(KeyFiles::NAME, files));
            source.start(&feed.part(KeyFiles::NAME)).await?;
        }
        let service = Arc::new(Service { config, feed: feed.clone(), keyring, storage, metrics });
        if let Some(health) = key_health.filter(|_| service.storage.is_local()) {
            first_keys::make(&service).await?;
            health.synced();
        }
        let transfers = Arc::new(Transfers::new(service.clone(), &self.place));
        let notifier = Arc::new(Notifier::new(service.clone()));
        let followers = Arc::new(Followers::new(service.clone()));
        let handler = Handler::new(service.clone(), transfers.clone(), followers.clone());
        let handler = BoundedHandler::new(Arc::new(handler), MAX_PRIVILEGED);
        if Context::behind(feed).service.privileged.swap(Some(handler.into())).is_some() {
            return Err("another source takes the updates already".into());
        }
        #[cfg(feature = "powerdns")]
        self.api.store(Some(Backend::new(&service, &notifier, &followers).into()));
        self.parts = Some(Parts { service, transfers, notifier, followers, _warnings });
        Ok(())
    }

    async fn run(&mut self, feed: &Feed) -> Result<(), SourceError> {
        let Parts { service, transfers, notifier, followers, .. } =
            self.parts.as_ref().ok_or("not started")?;
        service.storage.follow(feed);
        feed.spawn(warnings::of_strays(service.clone()));
        let (places, own) = (self.elsewhere.clone(), service.clone());
        feed.spawn(async move { elsewhere::report(&places, &own.storage, &own.feed).await });
        if !service.config.sign.is_empty() {
            feed.spawn(first_keys::keep(service.clone(), feed.health.register(first_keys::NAME)));
        }
        let (transfers, followers, notifier) =
            (transfers.clone(), followers.clone(), notifier.clone());
        let (own, marker) = (feed.clone(), service.clone());
        feed.spawn(async move {
            // Until then, the instance before this one does all that.
            own.server_serving().await;
            own.spawn(signing::mark_signed_zones(marker));
            own.spawn(secondary::follow_all(followers, own.clone()));
            own.spawn(notify::send_notifications(notifier, own.tasks().clone()));
            transfers.versions.follow_changes().await;
        });
        match &mut self.key_files {
            Some(files) => files.run(&feed.part(KeyFiles::NAME)).await,
            None => std::future::pending().await,
        }
    }
}

#[cfg(feature = "powerdns")]
impl Drop for WrittenRecords {
    fn drop(&mut self) {
        self.api.store(None);
    }
}

impl fmt::Debug for WrittenRecords {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WrittenRecords").field("config", &self.config).finish_non_exhaustive()
    }
}

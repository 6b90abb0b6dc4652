//! The choices for a server.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;

use super::authority::Authority;
use super::supervisor::AnySource;
use super::types::Query;
use super::zones::{Zone, Zones};
use crate::authority::answer::Responder;
use crate::authority::store::{Settings, Store};
use crate::clock::unix_time;
use crate::dns::name::Name;
use crate::error::Error;
use crate::feed::context::Context;
use crate::feed::environment::Environment;
use crate::feed::{Source, parse_name};
use crate::forward::{
    Cache, Forwarder, RESOLV_CONF, Routes, Scope, Transport, Upstream, private_networks,
};
use crate::net::cookies::Cookies;
use crate::net::queries::QueryLog;
use crate::net::rate_limit::RateLimit;
use crate::net::{Lasting, Observer, Service};
use crate::tasks::Tasks;

/// Room for some tens of thousands of answers.
const CACHE_SIZE: usize = 16 << 20;

/// Sets up a [`Server`](crate::Server), or an [`Authority`] without sockets.
#[derive(Default)]
#[must_use]
pub struct Builder {
    listen: Vec<SocketAddr>,
    #[doc(hidden)]
    pub environment: Environment,
    pub(super) reuse_port: bool,
    pub(super) zones: Zones,
    sources: Vec<Box<dyn AnySource>>,
    upstreams: Vec<Upstream>,
    resolv_file: Option<PathBuf>,
    forward_for: Option<Vec<IpNet>>,
    cache_size: Option<usize>,
    takes_faults_by_api: bool,
    forgets_queries: bool,
    rate_limit: u32,
    has_cookies: bool,
    cookie_secret: Option<[u8; 16]>,
    responder: Responder,
    observer: Option<Observer>,
    pub(super) log_queries: bool,
    pub(super) workers: usize,
    pub(super) spin: Duration,
    #[cfg(feature = "http")]
    pub(super) http: Option<super::http::Http>,
    #[cfg(feature = "tls")]
    pub(super) tls: Option<super::encrypted::Tls>,
}

impl Builder {
    /// Synthesizes `nip.io` and `sslip.io`, on a free loopback port.
    pub fn new() -> Self {
        Self::default()
    }

    /// Listens here, on UDP and TCP, instead of on a free loopback port. Port 0 picks one that is
    /// free for both. Call it again for a further address.
    pub fn listen(mut self, address: impl Into<SocketAddr>) -> Self {
        self.listen.push(address.into());
        self
    }

    /// Whether to share the DNS and HTTP ports with another server of the same user, which this
    /// one can then replace without a gap. It takes queries once its sources have loaded, or
    /// after 5 s.
    pub fn reuse_port(mut self, shares: bool) -> Self {
        self.reuse_port = shares;
        self
    }

    /// Serves a further zone, with a generated SOA and NS, for sources and [`Authority::set`] to
    /// fill.
    pub fn zone(mut self, name: impl Into<String>) -> Self {
        self.zones.plain.push(name.into());
        self
    }

    /// As [`Self::zone`], with choices. They beat what [`Self::synthesize`] says of the zone.
    pub fn zone_with(mut self, zone: Zone) -> Self {
        self.zones.detailed.push(zone);
        self
    }

    /// Makes names spell addresses in these zones, which may be none, instead of the default two.
    pub fn synthesize(mut self, zones: &[&str]) -> Self {
        self.zones.synthesizing = Some(zones.iter().map(|&zone| zone.into()).collect());
        self
    }

    /// Whether an address observed in an object's status beats the one that its host spells.
    pub fn prefer_status(mut self, prefers: bool) -> Self {
        self.zones.prefer_status = prefers;
        self
    }

    /// Whether the records of a set come in changing order in every zone.
    pub fn rotate(mut self, rotates: bool) -> Self {
        self.zones.rotate = rotates;
        self
    }

    /// Gives the name servers of generated zones this address, instead of the listen addresses.
    /// Call it again for a further one.
    pub fn ns_address(mut self, address: impl Into<IpAddr>) -> Self {
        self.zones.ns_addresses.push(address.into());
        self
    }

    /// Adds a source of records. Sources start in the order in which they were added.
    pub fn source(mut self, source: impl Source) -> Self {
        self.sources.push(Box::new(source));
        self
    }

    /// Asks this server about names outside every zone. Call it again for a further upstream.
    pub fn forward(self, upstream: impl Into<SocketAddr>) -> Self {
        self.upstream(Upstream::general(Some(upstream.into().into())))
    }

    /// As [`Self::forward`], with the servers in `/etc/resolv.conf`. With the `files` feature,
    /// changes to that file are followed.
    pub fn forward_to_system(self) -> Self {
        self.upstream(Upstream::general(None))
    }

    /// As [`Self::forward`], for the names in one zone. The closest zone wins.
    pub fn forward_zone(self, zone: &str, upstream: impl Into<SocketAddr>) -> Result<Self, Error> {
        let (scope, endpoint) = (Scope::Zone(parse_name(zone)?), Some(upstream.into().into()));
        Ok(self.upstream(Upstream { scope, endpoint }))
    }

    /// As [`Self::forward`], in any form that `--forward` takes, such as `10.0.0.0/8=tcp://10.0.0.53`.
    pub fn forward_to(self, upstream: &str) -> Result<Self, Error> {
        Ok(self.upstream(upstream.parse()?))
    }

    /// Reads the system's servers from this file, instead of from `/etc/resolv.conf`.
    pub fn resolv_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.resolv_file = Some(path.into());
        self
    }

    /// How many bytes the cache of upstreams' answers may take, instead of 16 MiB. 0 turns it off.
    pub fn cache_size(mut self, bytes: usize) -> Self {
        self.cache_size = Some(bytes);
        self
    }

    /// Whether clients of the PowerDNS API may inject faults. [`Authority::inject`] always may.
    pub fn faults(mut self, are_allowed: bool) -> Self {
        self.takes_faults_by_api = are_allowed;
        self
    }

    /// Whether to keep the latest queries for [`Authority::queries`], as is the default. That takes
    /// a lock for each query, so a busy server is faster without.
    pub fn keep_queries(mut self, keeps: bool) -> Self {
        self.forgets_queries = !keeps;
        self
    }

    /// How many UDP replies a /24 or /56 gets each second, instead of any number. It turns cookies
    /// on, as a client with one is exempt.
    pub fn rate_limit(mut self, per_second: u32) -> Self {
        self.rate_limit = per_second;
        self
    }

    /// Gives DNS cookies to clients that send one. Servers behind one address need the same secret;
    /// without one, it is random.
    pub fn cookies(mut self, secret: Option<[u8; 16]>) -> Self {
        (self.has_cookies, self.cookie_secret) = (true, secret);
        self
    }

    #[doc(hidden)]
    pub fn upstream(mut self, upstream: Upstream) -> Self {
        self.upstreams.push(upstream);
        self
    }

    /// Forwards for these clients only, instead of for loopback and private networks.
    pub fn forward_for(mut self, networks: impl IntoIterator<Item = IpNet>) -> Self {
        self.forward_for = Some(networks.into_iter().collect());
        self
    }

    /// The answers to NSID and `id.server`, and to `version.bind`. An empty one is refused.
    pub fn identity(mut self, server: impl Into<String>, version: impl Into<String>) -> Self {
        (self.responder.identity, self.responder.version) = (server.into(), version.into());
        self
    }

    /// How many UDP threads each address gets, instead of one.
    pub fn workers(mut self, count: usize) -> Self {
        self.workers = count;
        self
    }

    /// How long a UDP thread polls before it sleeps: lower latency for more CPU.
    pub fn spin(mut self, time: Duration) -> Self {
        self.spin = time;
        self
    }

    /// Whether to log each query, through `tracing`.
    pub fn log_queries(mut self, logs: bool) -> Self {
        self.log_queries = logs;
        self
    }

    /// Calls `observer` for each query from the network, before its reply is sent or when it is
    /// dropped. So once a client has its answer, the call has been made.
    ///
    /// It runs on the server's threads. If it panics, as a failed assertion does, the server goes
    /// on, and then [`Authority::queries`] and the [`Server`](crate::Server)'s drop panic too.
    ///
    /// ```
    /// let (sender, queries) = std::sync::mpsc::channel();
    /// let dns = zonelet::Builder::new().on_query(move |query| _ = sender.send(query)).start()?;
    /// assert!(queries.try_recv().is_err());
    /// # Ok::<(), zonelet::Error>(())
    /// ```
    pub fn on_query(mut self, observer: impl Fn(Query) + Send + Sync + 'static) -> Self {
        self.observer = Some(Box::new(move |asker, message| {
            Query::of(asker, message, false).into_iter().for_each(&observer);
        }));
        self
    }

    /// Serves the probes, the metrics and the status page.
    #[cfg(feature = "http")]
    pub fn http(mut self, http: super::http::Http) -> Self {
        self.http = Some(http);
        self
    }

    /// Listens for DNS over TLS, HTTPS or QUIC too.
    #[cfg(feature = "tls")]
    pub fn tls(mut self, tls: super::encrypted::Tls) -> Self {
        self.tls = Some(tls);
        self
    }

    /// Sets the zones up without listening anywhere. Sources and upstreams need a server.
    pub fn build(mut self) -> Result<Authority, Error> {
        if !self.sources.is_empty() || !self.upstreams.is_empty() {
            let why = "sources and upstreams need a running server; call start or spawn";
            return Err(Error::Invalid(why.into()));
        }
        Ok(Authority(self.context(&[], Arc::default())?))
    }

    #[doc(hidden)]
    pub fn settings(&self) -> Result<Settings, Error> {
        let listen = super::ns_addresses::of(&self.addresses());
        let zones = self.upstreams.iter().flat_map(|upstream| upstream.scope.zones());
        let forwarded = zones.filter(|zone| *zone != Name::root()).collect();
        Ok(Settings {
            forwards: !self.upstreams.is_empty(),
            forwarded,
            ..self.zones.settings(listen)?
        })
    }

    /// `listen` holds the server's own addresses, which cannot be upstreams.
    fn routes(&self, listen: &[SocketAddr], tasks: Tasks) -> Result<Option<Routes>, Error> {
        let service = self.environment.service_address.map(|address| SocketAddr::new(address, 53));
        let own = Vec::from_iter(listen.iter().copied().chain(service));
        let file = self.resolv_file.clone().unwrap_or(RESOLV_CONF.into());
        let is_marked = self.environment.is_cluster_dns;
        (!self.upstreams.is_empty())
            .then(|| Routes::new(&self.upstreams, file, &own, Transport::new(tasks, is_marked)))
            .transpose()
    }

    pub(super) fn context(
        &mut self,
        listen: &[SocketAddr],
        lasting: Arc<Lasting>,
    ) -> Result<Context, Error> {
        let keeps_queries = self.log_queries || !self.forgets_queries;
        #[cfg(feature = "http")]
        let keeps_queries = keeps_queries || self.http.as_ref().is_some_and(|it| it.recent_queries);
        let mut responder = self.responder.clone();
        if !self.upstreams.is_empty() {
            responder.forward_for = self.forward_for.take().unwrap_or_else(private_networks);
        }
        let store = Store::new(self.settings()?, unix_time);
        let mut service =
            Service::new(store, Arc::new(responder), self.observer.take()).sharing(lasting);
        if self.has_cookies || self.rate_limit > 0 {
            let mut random = [0; 16];
            getrandom::fill(&mut random)
                .map_err(|why| Error::Invalid(invalid!("no cookie secret can be made: {why}")))?;
            service.cookies = Some(Cookies::new(&self.cookie_secret.unwrap_or(random), unix_time));
        }
        service.rate_limit =
            (self.rate_limit > 0).then(|| RateLimit::new(self.rate_limit, unix_time));
        service.queries = keeps_queries.then(Arc::<QueryLog>::default);
        service.takes_faults_by_api = self.takes_faults_by_api;
        let forwarder = self.routes(listen, service.tasks.clone())?.map(|routes| {
            let cache = Cache::new(self.cache_size.unwrap_or(CACHE_SIZE));
            Arc::new(Forwarder::new(routes, cache, &service))
        });
        Ok(Context::new(service, forwarder, self.environment.clone()))
    }

    /// The sources that were added, and those that follow the settings' own files.
    #[cfg_attr(not(feature = "files"), allow(unused_variables))]
    pub(super) fn take_sources(&mut self, context: &Context) -> Vec<Box<dyn AnySource>> {
        #[cfg(feature = "files")]
        self.sources.extend(super::resolv_conf::source(context).map(|it| Box::new(it) as _));
        #[cfg(feature = "tls")]
        self.sources.extend(self.tls.as_ref().map(|tls| Box::new(tls.source()) as _));
        std::mem::take(&mut self.sources)
    }

    pub(super) fn addresses(&self) -> Vec<SocketAddr> {
        if self.listen.is_empty() {
            vec![(Ipv4Addr::LOCALHOST, 0).into()]
        } else {
            self.listen.clone()
        }
    }
}

impl std::fmt::Debug for Builder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("Builder");
        fields.field("listen", &self.listen).field("zones", &self.zones).finish_non_exhaustive()
    }
}

//! Who is in charge of each name: some upstreams, or nobody.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use arc_swap::{ArcSwap, Guard};
use foldhash::HashMap;
use ipnet::IpNet;
use tracing::{info, warn};

use super::resolv_conf;
use super::server::{PROBE, Server};
use super::status::UpstreamStatus;
use super::transport::Transport;
use super::upstream::{Scope, Upstream};
use crate::dns::name::{self, Name};
use crate::error::Error;
use crate::text::problem::{Problem, one_line};

/// Loopback, RFC 1918, shared (RFC 6598, usual for pods), link-local and unique local.
const PRIVATE_NETWORKS: &str = "127.0.0.0/8 10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 \
                                169.254.0.0/16 ::1/128 fc00::/7 fe80::/10";
/// Like the reverse names of those, these mean nothing to a public server (RFC 6303, RFC 8375).
const LOCAL_SCOPES: &str = "0.0.0.0/8 192.0.2.0/24 198.51.100.0/24 203.0.113.0/24 \
                            255.255.255.255/32 ::/128 2001:db8::/32 home.arpa";
/// These mean nothing to any server (RFC 7686, RFC 6761 section 6.4).
const NONEXISTENT: &str = "onion invalid";
/// An upstream's records there would lead clients round this server (RFC 9462 section 6.1).
const EMPTY: &str = "resolver.arpa";
/// Docker redirects port 53 of this address, so a listener on all addresses does not get it.
const DOCKER_RESOLVER: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 11);

pub fn private_networks() -> Vec<IpNet> {
    PRIVATE_NETWORKS.split(' ').filter_map(|network| network.parse().ok()).collect()
}

/// Where the answers for the names of one zone come from.
#[derive(Clone)]
pub enum Route {
    /// In the order given. There are none while the system has none.
    Servers(Arc<[Arc<Server>]>),
    /// They are this machine (RFC 6761 section 6.3).
    Localhost,
    Nonexistent,
    /// They have no records.
    Empty,
    /// Only a private upstream could know them, and there is none.
    Private,
}

pub struct Routes {
    wanted: Vec<Upstream>,
    /// Where the system's servers are read from, if any upstream is the system's.
    pub resolv_file: Option<PathBuf>,
    /// This server's own addresses, which cannot be upstreams.
    listen: Vec<SocketAddr>,
    transport: Arc<Transport>,
    table: ArcSwap<Table>,
}

/// The routes for one list of the system's servers.
pub struct Table {
    system: Vec<SocketAddr>,
    made: Instant,
    servers: Vec<Arc<Server>>,
    by_zone: HashMap<Name, Route>,
}

impl Routes {
    pub fn new(
        wanted: &[Upstream],
        resolv_file: PathBuf,
        listen: &[SocketAddr],
        transport: Transport,
    ) -> Result<Self, Error> {
        let transport = Arc::new(transport);
        let this = Self {
            wanted: wanted.into(),
            resolv_file: wanted.iter().any(|it| it.endpoint.is_none()).then_some(resolv_file),
            listen: listen.into(),
            table: ArcSwap::from_pointee(Table::new(wanted, Vec::new(), &transport)),
            transport,
        };
        let mut named = wanted.iter().filter_map(|it| it.endpoint.as_ref());
        if let Some(own) = named.find(|it| this.is_own(&it.address)) {
            let why = format!("the upstream {own} is this server itself; name another");
            return Err(Error::Invalid(why.into()));
        }
        let (system, _) = this.read_system().map_err(|why| Error::Invalid(one_line(why).into()))?;
        this.set_system(system);
        Ok(this)
    }

    /// The system's servers, and what is odd about their file.
    pub fn read_system(&self) -> Result<(Vec<SocketAddr>, Vec<Problem>), Problem> {
        let Some(file) = &self.resolv_file else { return Ok(Default::default()) };
        let (mut servers, mut warnings) = resolv_conf::read(file)?;
        servers.retain(|server| !self.is_own(server));
        if servers.is_empty() {
            let lack = if file.exists() { "names no server but this one" } else { "is not there" };
            let why = format!("it {lack}; `system` is asked once it names a server");
            warnings.push(Problem::warning(file.display(), why));
        }
        Ok((servers, warnings))
    }

    /// Returns whether they are new. All upstreams then start afresh, as the network is another.
    pub fn set_system(&self, system: Vec<SocketAddr>) -> bool {
        let differs = system != self.table.load().system;
        if differs {
            self.table.store(Arc::new(Table::new(&self.wanted, system, &self.transport)));
        }
        differs
    }

    pub fn announce(&self) {
        let table = self.table();
        for scope in self.scopes() {
            let own = table.servers.iter().filter(|server| server.scope == *scope);
            let list = Vec::from_iter(own.clone().map(|it| it.endpoint.to_string())).join(", ");
            match scope.is_general() {
                _ if list.is_empty() => {}
                true => info!("other names are forwarded to {list}"),
                false => info!("{scope} is forwarded to {list}"),
            }
            if own.clone().any(|it| it.endpoint.is_encrypted())
                && let Some(plain) = own.clone().find(|it| !it.endpoint.is_encrypted())
            {
                let plain = &plain.endpoint;
                warn!("{plain} is asked without TLS; to keep all queries private, leave it out");
            }
        }
    }

    pub fn table(&self) -> Guard<Arc<Table>> {
        self.table.load()
    }

    /// What is known of each upstream.
    pub fn statuses(&self) -> Vec<UpstreamStatus> {
        let table = self.table();
        table.servers.iter().map(|it| it.status()).chain(self.statuses_without_server()).collect()
    }

    /// One for each scope that has only the system's servers, while there are none.
    pub fn statuses_without_server(&self) -> Vec<UpstreamStatus> {
        let (table, Some(file)) = (self.table(), &self.resolv_file) else { return Vec::new() };
        let scopes =
            self.scopes().filter(|scope| table.servers.iter().all(|it| it.scope != **scope));
        scopes.map(|scope| UpstreamStatus::no_server(scope, file, table.made)).collect()
    }

    /// Checks each upstream now.
    #[cfg(feature = "http")]
    pub async fn check(&self) {
        futures::future::join_all(self.table.load_full().servers.iter().map(Server::check)).await;
    }

    /// Checks each upstream that is in doubt, or waits for the check that is under way.
    #[cfg(feature = "http")]
    pub async fn settle_doubts(&self) {
        let table = self.table.load_full();
        let doubted = table.servers.iter().filter(|server| server.is_in_doubt());
        futures::future::join_all(doubted.map(Server::check)).await;
    }

    /// Whether a lower-case name is a probe for a loop that has come back.
    pub(super) fn takes_back(&self, name: &[u8]) -> bool {
        name::first_label(name).starts_with(PROBE.as_bytes())
            && self.table().servers.iter().any(|server| server.takes_back(name))
    }

    /// The route to the servers that a zone is delegated to, unless that is only this one.
    pub(super) fn delegated(&self, zone: &Name, servers: &[SocketAddr]) -> Option<Route> {
        let others = servers.iter().filter(|server| !self.is_own(server)).map(|&address| {
            Server::unchecked(Scope::Zone(zone.clone()), address.into(), &self.transport).into()
        });
        Some(others.collect::<Arc<[_]>>()).filter(|it| !it.is_empty()).map(Route::Servers)
    }

    /// Each once.
    fn scopes(&self) -> impl Iterator<Item = &Scope> {
        let all = || self.wanted.iter().map(|upstream| &upstream.scope);
        all()
            .enumerate()
            .filter(move |&(at, scope)| !all().take(at).any(|it| it == scope))
            .map(|(_, it)| it)
    }

    fn is_own(&self, upstream: &SocketAddr) -> bool {
        self.listen.iter().any(|own| {
            let is_local = upstream.ip().is_loopback() && upstream.ip() != DOCKER_RESOLVER;
            let has_family = own.is_ipv6() || upstream.is_ipv4();
            let covers = own.ip().is_unspecified() && has_family && is_local;
            own.port() == upstream.port() && (own.ip() == upstream.ip() || covers)
        })
    }
}

impl Table {
    fn new(wanted: &[Upstream], system: Vec<SocketAddr>, transport: &Arc<Transport>) -> Self {
        let (mut servers, mut lists) = (Vec::<Arc<Server>>::new(), HashMap::<_, Vec<_>>::default());
        for Upstream { scope, endpoint } in wanted {
            let from_system = system.iter().filter(|_| endpoint.is_none()).map(|&it| it.into());
            let known = servers.len();
            for endpoint in endpoint.iter().cloned().chain(from_system) {
                if !servers.iter().any(|it| it.scope == *scope && it.endpoint == endpoint) {
                    servers.push(Server::new(scope.clone(), endpoint, transport).into());
                }
            }
            for zone in scope.zones() {
                lists.entry(zone).or_default().extend_from_slice(&servers[known..]);
            }
        }
        let routes = lists.into_iter().map(|(zone, list)| (zone, Route::Servers(list.into())));
        let mut this = Self { system, made: Instant::now(), servers, by_zone: routes.collect() };
        this.add_special_zones();
        this
    }

    /// Takes them from the general upstreams. One that is named for such a zone keeps it.
    fn add_special_zones(&mut self) {
        let zones = |scopes: &'static str| {
            scopes.split(' ').filter_map(|it| it.parse().ok()).flat_map(|it: Scope| it.zones())
        };
        self.by_zone.extend(zones("localhost").map(|zone| (zone, Route::Localhost)));
        let Some(Route::Servers(general)) = self.by_zone.get(&Name::root()) else { return };
        let networks = private_networks();
        let is_private = |ip: IpAddr| networks.iter().any(|it| it.contains(&ip.to_canonical()));
        let private = general.iter().filter(|it| is_private(it.endpoint.address.ip()));
        let local = match private.cloned().collect::<Arc<[_]>>() {
            none if none.is_empty() => Route::Private,
            some => Route::Servers(some),
        };
        for (scopes, route) in [
            (PRIVATE_NETWORKS, &local),
            (LOCAL_SCOPES, &local),
            (NONEXISTENT, &Route::Nonexistent),
            (EMPTY, &Route::Empty),
        ] {
            for zone in zones(scopes) {
                if self.closest(zone.wire()).is_some_and(|(top, _)| top.parent().is_none()) {
                    self.by_zone.insert(zone, route.clone());
                }
            }
        }
    }

    /// The closest zone that holds a lower-case name, and its route.
    pub fn closest(&self, name: &[u8]) -> Option<(&Name, &Route)> {
        name::lineage(name).find_map(|zone| self.by_zone.get_key_value(zone))
    }
}

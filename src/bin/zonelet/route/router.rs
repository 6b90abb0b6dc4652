//! `zonelet route host`: follows the zones of this host's servers.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use tracing::info;
use zonelet::Server;
use zonelet::support::Name;

use super::host::Resolver;
use super::resolv_conf;
use super::zones::{self, Offer, Route};
use crate::config::Address;
use crate::installs::{HostServer, Installs};

const CHECK_EVERY: Duration = Duration::from_secs(5);
/// Routes outlast a restart of a server. Past that, they would only hide the public `nip.io`.
const MAX_SILENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    #[arg(ignore_case = true)]
    resolver: Resolver,
    /// Where it answers DNS
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:1053")]
    server: Address<53>,
    /// Where it lists its zones
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8053")]
    http: SocketAddr,
    /// A zone that may be routed, besides nip.io, sslip.io and those under test
    #[arg(long = "zone", value_name = "ZONE", value_delimiter = ',')]
    zones: Vec<Name>,
    /// The servers that `install` has set up, in place of --server and --http
    #[arg(long, value_name = "FILE", hide = true)]
    installs: Option<PathBuf>,
}

pub struct Router<'a> {
    args: &'a Args,
    /// What each server has last said, and when.
    heard: HashMap<SocketAddr, (Instant, Vec<Name>)>,
    routed: Option<Vec<Route>>,
    checked: Instant,
    forwarder: Option<Server>,
}

impl<'a> Router<'a> {
    pub fn new(args: &'a Args) -> Self {
        Self { args, heard: HashMap::new(), routed: None, checked: Instant::now(), forwarder: None }
    }

    pub fn update(&mut self) -> anyhow::Result<()> {
        let (resolver, routes) = (self.args.resolver, zones::choose(&self.offers()?));
        if self.checked.elapsed() > CHECK_EVERY {
            self.checked = Instant::now();
            self.routed.take_if(|routed| routed.iter().any(|route| resolver.has_lost(route)));
        }
        let is_new = self.routed.as_ref() != Some(&routes);
        if is_new && resolver == Resolver::ResolvConf {
            // The old one must give up the port first.
            (self.routed, self.forwarder) = (None, None);
            let start = || resolv_conf::start_forwarder(&routes);
            self.forwarder = (!routes.is_empty()).then(start).transpose()?;
        }
        // DHCP may write resolv.conf anew at any time.
        if is_new || resolver == Resolver::ResolvConf {
            resolver.route(&routes)?;
        }
        for Route { dns, zones, .. } in routes.iter().filter(|_| is_new) {
            let zones = Vec::from_iter(zones.iter().map(Name::host)).join(" ");
            info!("sending these zones to {dns}: {zones}");
        }
        self.routed = Some(routes);
        Ok(())
    }

    pub fn stop(self) -> anyhow::Result<()> {
        self.args.resolver.route(&[])
    }

    fn offers(&mut self) -> anyhow::Result<Vec<Offer>> {
        let Args { server, http, zones: admitted, installs, .. } = self.args;
        let Some(path) = installs else {
            let (named, served) = (admitted.clone(), self.served(*http));
            return Ok(vec![Offer { server: HostServer(0), dns: server.0, named, served }]);
        };
        let mut offers = zones::offers(&Installs::read_from(path)?, |http| self.served(http));
        // The file can be changed without root, so it cannot admit a real domain.
        for offer in &mut offers {
            offer.named.retain(|zone| zones::is_harmless(zone) || admitted.contains(zone));
        }
        Ok(offers)
    }

    fn served(&mut self, http: SocketAddr) -> Vec<Name> {
        if let Some(zones) = zones::served_zones(http) {
            self.heard.insert(http, (Instant::now(), zones));
        }
        let recent = self.heard.get(&http).filter(|(when, _)| when.elapsed() < MAX_SILENCE);
        recent.map(|(_, zones)| zones.clone()).unwrap_or_default()
    }
}

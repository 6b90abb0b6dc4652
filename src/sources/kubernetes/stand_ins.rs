//! What the fallback and localhost addresses come to, given the Nodes and Services.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use super::config::{Config, StandIn};
use super::entry::{Controller, Entry};
use super::index::{Index, Link};
use super::kind::{Key, Kind};
use super::object::{Body, Node};

/// Every host may get their addresses, and a few are enough to reach an ingress controller.
const MAX_NODES: usize = 8;
/// How many nodes are tried for [`StandIn::Reachable`].
const MAX_TRIED_NODES: usize = 32;

/// What came of connecting to a port, the best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Open,
    Refused,
    Silent,
}

pub type Probes = BTreeMap<SocketAddr, Reach>;

#[derive(Default, PartialEq, Eq)]
pub struct StandIns {
    nodes: Vec<IpAddr>,
    tried_nodes: Vec<IpAddr>,
    services: BTreeMap<Key, Vec<IpAddr>>,
    controllers: Vec<Controller>,
    /// A port that has yet to be tried counts as open.
    pub probes: Probes,
}

/// The addresses for [`StandIn::Reachable`].
pub struct Reached {
    pub addresses: BTreeSet<IpAddr>,
    pub reach: Reach,
}

impl StandIns {
    pub fn new(config: &Config, index: &Index, probes: Probes) -> Self {
        let mut this = Self { probes, ..Self::default() };
        let nodes = |labelled| index.nodes().filter(move |it| it.is_ingress_ready == labelled);
        let addresses = |nodes: Vec<&Node>| Node::addresses(&nodes, None);
        if config.follows_nodes() {
            let any_labelled = nodes(true).next().is_some();
            this.nodes = addresses(nodes(any_labelled).take(MAX_NODES).collect());
        }
        if config.tries_addresses() {
            this.tried_nodes =
                addresses(nodes(true).chain(nodes(false)).take(MAX_TRIED_NODES).collect());
        }
        if config.follows_controllers() {
            this.controllers = index.linked_to(Link::Proxy).filter_map(Controller::of).collect();
        }
        for key in config.stand_ins().filter_map(service_key) {
            if let Some(Body::Service(service)) = index.get(&key).map(|object| &object.body) {
                let ips = service.cluster_ips.iter().filter_map(|ip| ip.parse().ok());
                this.services.insert(key, ips.collect());
            }
        }
        this
    }

    /// What a list comes to for the hosts behind `entry`.
    pub fn addresses(&self, list: &[StandIn], entry: &Entry) -> BTreeSet<IpAddr> {
        let mut all = BTreeSet::new();
        for stand_in in list {
            match stand_in {
                StandIn::Address(address) => all.extend([address]),
                StandIn::Node => all.extend(&self.nodes),
                StandIn::Service(..) => {
                    let ips = service_key(stand_in).and_then(|key| self.services.get(&key));
                    all.extend(ips.into_iter().flatten());
                }
                StandIn::IngressController => {
                    let controller = entry.controller(&self.controllers);
                    all.extend(controller.map_or(&self.nodes, |it| &it.cluster_ips));
                }
                StandIn::Reachable => all.extend(self.reached(entry, &BTreeSet::new()).addresses),
            }
        }
        all
    }

    /// Where `entry` may be found from outside the cluster, the likeliest places first.
    pub fn places(&self, entry: &Entry, status: &BTreeSet<IpAddr>) -> [Vec<IpAddr>; 4] {
        [
            status.iter().copied().collect(),
            entry.controller(&self.controllers).map(|it| it.outer_ips.clone()).unwrap_or_default(),
            self.tried_nodes.clone(),
            vec![Ipv4Addr::LOCALHOST.into()],
        ]
    }

    /// The first place where a port is open. Failing that, one that refuses at least fails fast,
    /// and may have the controller on a node port.
    pub fn reached(&self, entry: &Entry, status: &BTreeSet<IpAddr>) -> Reached {
        let reach = |ip: &IpAddr| {
            let probes = entry.ports.iter().map(|port| self.probes.get(&(*ip, *port).into()));
            probes.map(|it| it.copied().unwrap_or(Reach::Open)).min().unwrap_or(Reach::Open)
        };
        let places = self.places(entry, status);
        let best = places.iter().flatten().map(reach).min().unwrap_or(Reach::Silent);
        let place = places.into_iter().find(|place| place.iter().any(|ip| reach(ip) == best));
        let addresses = place.into_iter().flatten().filter(|ip| reach(ip) == best).collect();
        Reached { addresses, reach: best }
    }
}

fn service_key(stand_in: &StandIn) -> Option<Key> {
    let StandIn::Service(namespace, name) = stand_in else { return None };
    Some(Key::new(Kind::Service, namespace.as_str(), name.as_str()))
}

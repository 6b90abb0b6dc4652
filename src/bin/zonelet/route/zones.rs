//! Which zones this host's resolver sends to which of its servers.
//!
//! Anyone who can add a zone to a cluster can make its server offer any domain. So a zone is routed
//! only if the user has named it, or if it cannot hide a real name.

use std::net::SocketAddr;
use std::time::Duration;

use zonelet::support::{Name, default_zones, outermost_plain};

use crate::installs::{HostServer, Installs};
use crate::remote::Remote;

/// A frozen server must not hold up the routes of the others.
const PATIENCE: Duration = Duration::from_secs(2);

/// A server, and the zones that it has.
pub struct Offer {
    pub server: HostServer,
    pub dns: SocketAddr,
    /// The zones that the user has named for it.
    pub named: Vec<Name>,
    pub served: Vec<Name>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Route {
    pub server: HostServer,
    pub dns: SocketAddr,
    pub zones: Vec<Name>,
}

/// Whether the zone is under `test`, which is reserved (RFC 6761), or one whose names spell addresses.
pub fn is_harmless(zone: &Name) -> bool {
    default_zones().into_iter().chain("test".parse()).any(|top| zone.is_within(&top))
}

/// `None` if the server does not answer.
pub fn served_zones(http: SocketAddr) -> Option<Vec<Name>> {
    let mut remote = Remote::new(http);
    remote.patience = PATIENCE;
    remote.get("/admin/zones", &[]).ok()
}

/// What the installed servers offer, by what `served` says of each one's HTTP address.
pub fn offers(installs: &Installs, mut served: impl FnMut(SocketAddr) -> Vec<Name>) -> Vec<Offer> {
    let servers = installs.with_servers().into_iter();
    Vec::from_iter(servers.map(|(server, install)| Offer {
        server,
        dns: server.dns_for_resolver(),
        named: install.zones.clone(),
        served: served(server.http()),
    }))
}

/// The routes that the installed servers call for now.
pub fn current_routes(installs: &Installs) -> Vec<Route> {
    choose(&offers(installs, |http| served_zones(http).unwrap_or_default()))
}

pub fn choose(offers: &[Offer]) -> Vec<Route> {
    let route = |offer: &Offer| {
        let own = offer.served.iter().filter(|zone| holder(offers, zone) == Some(offer.server));
        let zones = outermost_plain(&Vec::from_iter(own.cloned()));
        (!zones.is_empty()).then_some(Route { server: offer.server, dns: offer.dns, zones })
    };
    offers.iter().filter_map(route).collect()
}

/// The first server for which the closest name above the zone was given, else the first that has it.
fn holder(offers: &[Offer], zone: &Name) -> Option<HostServer> {
    let closeness = |offer: &Offer| {
        let above = offer.named.iter().filter(|named| zone.is_within(named));
        let kept = above.filter(|named| offer.served.iter().any(|it| it.is_within(named)));
        Some((kept.map(|named| named.wire().len()).max()?, offer.server))
    };
    let named = offers.iter().rev().filter_map(closeness).max_by_key(|(length, _)| *length);
    let first = offers.iter().find(|offer| is_harmless(zone) && offer.served.contains(zone));
    named.map(|(_, server)| server).or(first.map(|offer| offer.server))
}

/// The server that the resolver asks for a name.
pub fn server_for(routes: &[Route], name: &Name) -> Option<HostServer> {
    let zones = routes.iter().flat_map(|route| route.zones.iter().map(|zone| (zone, route.server)));
    let above = zones.filter(|(zone, _)| name.is_within(zone));
    above.max_by_key(|(zone, _)| zone.wire().len()).map(|(_, server)| server)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes each server's named and served zones, and gives the zones that each gets.
    fn routed<const N: usize>(servers: [(&str, &str); N]) -> [String; N] {
        let names = |text: &str| text.split_whitespace().map(|it| it.parse().unwrap()).collect();
        let offers =
            Vec::from_iter(HostServer::all().zip(servers).map(|(server, (named, served))| Offer {
                server,
                dns: server.dns(),
                named: names(named),
                served: names(served),
            }));
        let routes = choose(&offers);
        std::array::from_fn(|index| {
            let own = routes.iter().filter(|route| route.server == offers[index].server);
            Vec::from_iter(own.flat_map(|route| &route.zones).map(Name::host)).join(" ")
        })
    }

    #[test]
    fn a_real_domain_is_routed_only_once_it_is_named() {
        let served = ". com local a.com x.a.com b.com nip.io io lab.test attest";
        assert_eq!(routed([("", served)]), ["nip.io lab.test"]);
        assert_eq!(routed([("a.com absent.com", served)]), ["a.com nip.io lab.test"]);
    }

    #[test]
    fn no_cluster_takes_a_zone_that_was_named_for_another() {
        let (first, second) = (("a.test", "nip.io a.test b.test x.b.test b.com"), "b.test b.com");
        let zones = routed([first, (second, "nip.io a.test b.test b.com c.test")]);
        assert_eq!(zones, ["nip.io a.test", "b.com b.test c.test"]);
    }

    #[test]
    fn a_shared_zone_stays_with_the_first_while_that_has_it() {
        let both = ("lab.test", "nip.io lab.test");
        assert_eq!(routed([both, both]), ["nip.io lab.test", ""]);
        assert_eq!(routed([("lab.test", "nip.io"), both]), ["nip.io", "lab.test"]);
        assert_eq!(routed([("lab.test", ""), both]), ["", "nip.io lab.test"]);
    }
}

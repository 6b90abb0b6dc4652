//! Whether the addresses that this host gets for Ingress hosts take connections.

use std::collections::BTreeMap;
use std::net::{IpAddr, TcpStream};
use std::time::Duration;

use zonelet::support::RecordType;

use super::finding::Finding;
use crate::api::{Api, each};
use crate::installs::Cluster;
use crate::program::quoted;
use crate::remote::Remote;

const PORTS: [u16; 2] = [80, 443];
const PATIENCE: Duration = Duration::from_millis(1500);
const MAX_HOSTS: usize = 20;
/// Of one host.
const MAX_ADDRESSES: usize = 4;

pub fn check(cluster: &Cluster, remote: &Remote) -> Vec<Finding> {
    let api = Api::open_in(&cluster.kubeconfig, cluster.context.clone());
    let path = format!("/apis/networking.k8s.io/v1/ingresses?limit={MAX_HOSTS}");
    let ingresses = api.and_then(|api| api.list(&path)).unwrap_or_default();
    let rules = ingresses.iter().flat_map(|ingress| each(&ingress["spec"]["rules"]));
    // Hosts with the same addresses are tried once.
    let mut hosts = BTreeMap::new();
    for host in rules.filter_map(|rule| rule["host"].as_str()).take(MAX_HOSTS) {
        let answer = host.parse().ok().and_then(|name| remote.explain(&name, RecordType::A).ok());
        let values =
            answer.iter().filter(|it| it.upstream_code.is_none()).flat_map(|it| it.values());
        let addresses = Vec::from_iter(
            values.filter_map(|(_, it)| it.parse::<IpAddr>().ok()).take(MAX_ADDRESSES),
        );
        if !addresses.is_empty() {
            hosts.entry(addresses).or_insert(host);
        }
    }
    std::thread::scope(|scope| {
        let tries = hosts.iter().map(|(addresses, host)| scope.spawn(|| finding(host, addresses)));
        Vec::from_iter(tries).into_iter().filter_map(|thread| thread.join().ok()).collect()
    })
}

fn finding(host: &str, addresses: &[IpAddr]) -> Finding {
    let mut targets = addresses.iter().flat_map(|ip| PORTS.map(|port| (*ip, port).into()));
    match targets.find(|target| TcpStream::connect_timeout(target, PATIENCE).is_ok()) {
        Some(open) => {
            Finding::ok("ingress", format!("{host} leads to {open}, which takes connections"))
        }
        None => Finding::warning(
            "ingress",
            format!(
                "{host} leads to {}, where neither port 80 nor 443 takes connections",
                addresses[0]
            ),
            format!("Have an ingress controller listen there.\nzonelet explain {}", quoted(host)),
        ),
    }
}

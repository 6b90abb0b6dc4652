//! What `ns.ZONE` gives if the settings do not say: the addresses at which the server is reached.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::Duration;

use crate::authority::store::Store;
use crate::net::reachable;

/// A laptop changes its network.
const LOOK_EVERY: Duration = Duration::from_secs(5);

/// A wildcard stands for this machine's address on the default route, or without one for loopback.
pub fn of(listen: &[SocketAddr]) -> Vec<IpAddr> {
    let mut addresses = Vec::new();
    for &address in listen {
        // Documentation addresses. Connecting picks the route, and sends nothing.
        let v4 = IpAddr::from(Ipv4Addr::new(192, 0, 2, 1));
        let v6 = IpAddr::from(Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 1));
        let far = match address.ip() {
            ip if !ip.is_unspecified() => &[][..],
            IpAddr::V4(_) => &[v4],
            IpAddr::V6(_) => &[v4, v6],
        };
        let routed = Vec::from_iter(far.iter().filter_map(|&far| source_toward(address.ip(), far)));
        addresses.extend(if routed.is_empty() { vec![reachable(address).ip()] } else { routed });
    }
    addresses.sort();
    addresses.dedup();
    addresses
}

fn source_toward(wildcard: IpAddr, far: IpAddr) -> Option<IpAddr> {
    let socket = UdpSocket::bind((wildcard, 0)).ok()?;
    socket.connect((far, 53)).ok()?;
    let source = socket.local_addr().ok()?.ip().to_canonical();
    (!matches!(source, IpAddr::V6(ip) if ip.is_unicast_link_local())).then_some(source)
}

/// Runs for as long as the server, if it listens on a wildcard.
pub async fn follow(listen: Vec<SocketAddr>, store: Store) {
    let mut known = of(&listen);
    while listen.iter().any(|address| address.ip().is_unspecified()) {
        tokio::time::sleep(LOOK_EVERY).await;
        if std::mem::replace(&mut known, of(&listen)) != known {
            store.change(|writer| writer.set_ns_addresses(known.clone()));
        }
    }
}

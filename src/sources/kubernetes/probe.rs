//! Tries which of the ingress controllers' ports take connections from this machine.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::catalog::Catalog;
use super::entry::Entry;
use super::object::Body;
use super::stand_ins::{Probes, Reach};
use super::view::View;

const TRY_EVERY: Duration = Duration::from_secs(2);
/// Long enough for a lost SYN to be sent again.
const PATIENCE: Duration = Duration::from_millis(1500);
/// The least time between two looks through the objects.
const PAUSE: Duration = Duration::from_millis(100);
const MAX_PORTS: usize = 256;
/// A Mac gives a process 256 descriptors.
const AT_ONCE: usize = 64;

pub async fn keep_trying(view: Arc<View>) {
    let (mut changes, mut probes, mut tried) =
        (view.changed.subscribe(), Probes::new(), Instant::now());
    loop {
        let wanted = wanted(&*view.catalog.lock().await);
        probes.retain(|port, _| wanted.contains(port));
        let are_all_due = tried.elapsed() >= TRY_EVERY;
        let due =
            Vec::from_iter(wanted.into_iter().filter(|it| are_all_due || !probes.contains_key(it)));
        let results = futures::stream::iter(due).map(connect).buffer_unordered(AT_ONCE);
        probes.extend(results.collect::<Vec<_>>().await);
        if are_all_due {
            tried = Instant::now();
        }
        view.queue.add(view.catalog.lock().await.set_probes(&probes));
        sleep(PAUSE).await;
        _ = timeout(TRY_EVERY.saturating_sub(tried.elapsed()), changes.changed()).await;
    }
}

fn wanted(catalog: &Catalog) -> BTreeSet<SocketAddr> {
    fn ips(texts: &[impl AsRef<str>]) -> BTreeSet<IpAddr> {
        texts.iter().filter_map(|text| text.as_ref().parse().ok()).collect()
    }
    let entries = catalog.index.objects().filter_map(|object| match &object.body {
        Body::Ingress(it) => Some((Entry::of_ingress(&it.class), ips(&it.targets))),
        Body::Gateway(it) => Some((Entry::of_gateway(&object.key, it), ips(&it.addresses))),
        _ => None,
    });
    let mut wanted = BTreeSet::new();
    // The first stands for the Services that have no address, and for Ingresses to come.
    for (entry, status) in [(Entry::of_ingress(""), BTreeSet::new())].into_iter().chain(entries) {
        for ip in catalog.stand_ins.places(&entry, &status).into_iter().flatten() {
            let room = MAX_PORTS - wanted.len();
            wanted.extend(entry.ports.iter().take(room).map(|port| SocketAddr::new(ip, *port)));
        }
    }
    wanted
}

async fn connect(port: SocketAddr) -> (SocketAddr, Reach) {
    // An object must not steer this machine to a cloud's metadata service.
    if matches!(port.ip().to_canonical(), IpAddr::V4(ip) if ip.is_link_local()) {
        return (port, Reach::Silent);
    }
    match timeout(PATIENCE, TcpStream::connect(port)).await {
        Ok(Ok(_)) => (port, Reach::Open),
        Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => (port, Reach::Refused),
        _ => (port, Reach::Silent),
    }
}

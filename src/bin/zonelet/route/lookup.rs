//! Whether programs here get a server's answers.

use std::net::{IpAddr, ToSocketAddrs};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use zonelet::support::{Name, RecordType};

use crate::remote::Remote;

const TIMEOUT: Duration = Duration::from_secs(8);

/// For each zone, whether the C library gives its server's address for `ns.<zone>`. That name tells
/// zonelet from the public nip.io, as a spelled one would not. `None` if the server has no address there.
pub fn reaches<'a>(zones: impl Iterator<Item = (&'a Remote, &'a Name)>) -> Vec<Option<bool>> {
    let lookups = Vec::from_iter(zones.map(|(remote, zone)| start(remote, zone)));
    let deadline = Instant::now() + TIMEOUT;
    let finish = |lookup: mpsc::Receiver<bool>| {
        lookup.recv_timeout(deadline.saturating_duration_since(Instant::now())) == Ok(true)
    };
    lookups.into_iter().map(|lookup| lookup.map(finish)).collect()
}

fn start(remote: &Remote, zone: &Name) -> Option<mpsc::Receiver<bool>> {
    let (name, mut ours) = (zone.child("ns").ok()?, Vec::<IpAddr>::new());
    for rtype in [RecordType::A, RecordType::AAAA] {
        let explanation = remote.explain(&name, rtype).ok()?;
        ours.extend(explanation.values().filter_map(|(_, value)| value.parse::<IpAddr>().ok()));
    }
    if ours.is_empty() {
        return None;
    }
    let (sender, agrees) = mpsc::channel();
    std::thread::spawn(move || {
        let mut found = (name.to_string(), 0).to_socket_addrs().into_iter().flatten();
        sender.send(found.any(|address| ours.contains(&address.ip())))
    });
    Some(agrees)
}

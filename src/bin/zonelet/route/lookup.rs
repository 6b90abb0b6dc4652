//! Whether programs here get a server's answers.

use std::net::{IpAddr, ToSocketAddrs};
use std::process::Command;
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
    std::thread::spawn(move || sender.send(look_up(&name).iter().any(|it| ours.contains(it))));
    Some(agrees)
}

/// A static build has a C library of its own, which ignores `nsswitch.conf`, so the system's `getent` comes first.
fn look_up(name: &Name) -> Vec<IpAddr> {
    let name = name.to_string();
    match Command::new("getent").args(["hosts", &name]).output() {
        Ok(output) => {
            let text = String::from_utf8_lossy(&output.stdout);
            text.split_whitespace().filter_map(|word| word.parse().ok()).collect()
        }
        Err(_) => (name, 0).to_socket_addrs().into_iter().flatten().map(|it| it.ip()).collect(),
    }
}

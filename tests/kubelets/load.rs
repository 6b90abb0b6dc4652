//! Queries that are never asked twice, from a node's network.

use std::fs::{self, File};
use std::net::{SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use hickory_proto::op::Message;
use nix::sched::{CloneFlags, setns};

use super::lab::Lab;
use crate::support::*;

/// Asks `server` about `name` for as long as `work` takes. Returns how often, and each wrong result.
pub fn during(
    lab: &Lab,
    server: &str,
    name: &str,
    address: &str,
    work: impl FnOnce(),
) -> (usize, Vec<String>) {
    let server = SocketAddr::new(server.parse().unwrap(), 53);
    let unshare = fs::read_to_string(lab.path("node1/pid")).unwrap();
    let network = File::open(format!("/proc/{}/ns/net", unshare.trim())).unwrap();
    let (query, is_over) = (question(name, "A").to_vec().unwrap(), AtomicBool::new(false));
    let ask = || {
        // From a new port, as a stub resolver asks.
        let (socket, mut reply) = (UdpSocket::bind("0.0.0.0:0")?, [0; 1232]);
        socket.connect(server)?;
        socket.set_read_timeout(Some(Duration::from_secs(10)))?;
        socket.send(&query)?;
        let length = socket.recv(&mut reply)?;
        std::io::Result::Ok(summary(&Message::from_vec(&reply[..length]).unwrap()))
    };
    std::thread::scope(|scope| {
        let client = scope.spawn(|| {
            setns(network, CloneFlags::CLONE_NEWNET).unwrap();
            let mut results = Vec::new();
            while !is_over.load(Relaxed) {
                results.push(ask().unwrap_or_else(|error| error.to_string()));
                std::thread::sleep(Duration::from_millis(5));
            }
            (results.len(), Vec::from_iter(results.into_iter().filter(|it| it != address)))
        });
        let worked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_over.store(true, Relaxed);
        worked.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        client.join().unwrap()
    })
}

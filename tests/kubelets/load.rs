//! Queries that are never asked twice, from the network of a node or a pod.

use std::fs::{self, File};
use std::net::{SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hickory_proto::op::Message;
use nix::sched::{CloneFlags, setns};

use super::lab::Lab;
use crate::support::*;

/// When each query ended, and how.
pub type Results = Vec<(Instant, String)>;

pub struct Client<'a> {
    /// A process in the network to ask from.
    pub process: u32,
    pub server: &'a str,
    pub name: &'a str,
    pub patience: Duration,
    /// Whether it keeps its socket, as a proxy does. A stub resolver asks from a new port each time.
    pub keeps_socket: bool,
}

impl Client<'_> {
    fn ask_until(&self, is_over: &AtomicBool) -> Results {
        let network = File::open(format!("/proc/{}/ns/net", self.process)).unwrap();
        setns(network, CloneFlags::CLONE_NEWNET).unwrap();
        let (server, mut kept) = (SocketAddr::new(self.server.parse().unwrap(), 53), None);
        let mut ask = || {
            let socket = kept.take().map_or_else(|| UdpSocket::bind("0.0.0.0:0"), Ok)?;
            kept = self.keeps_socket.then(|| socket.try_clone().unwrap());
            let (query, mut reply) = (recursive(self.name, "A").to_vec().unwrap(), [0; 1232]);
            socket.connect(server)?;
            socket.set_read_timeout(Some(self.patience))?;
            socket.send(&query)?;
            loop {
                let length = socket.recv(&mut reply)?;
                if reply[..2] == query[..2] {
                    return std::io::Result::Ok(summary(
                        &Message::from_vec(&reply[..length]).unwrap(),
                    ));
                }
            }
        };
        let mut results = Vec::new();
        while !is_over.load(Relaxed) {
            let result = ask().unwrap_or_else(|error| error.to_string());
            results.push((Instant::now(), result));
            std::thread::sleep(Duration::from_millis(5));
        }
        results
    }
}

/// Has the clients ask for as long as `work` takes.
pub fn record(clients: &[Client<'_>], work: impl FnOnce()) -> Vec<Results> {
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let threads =
            Vec::from_iter(clients.iter().map(|it| scope.spawn(|| it.ask_until(&is_over))));
        let worked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_over.store(true, Relaxed);
        worked.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// Asks `server` about `name` from the first node. Returns how often, and each wrong result.
pub fn during(
    lab: &Lab,
    server: &str,
    name: &str,
    address: &str,
    work: impl FnOnce(),
) -> (usize, Vec<String>) {
    let process = fs::read_to_string(lab.path("node1/pid")).unwrap().trim().parse().unwrap();
    let client =
        Client { process, server, name, patience: Duration::from_secs(10), keeps_socket: false };
    let results = record(&[client], work).remove(0);
    (results.len(), results.into_iter().map(|(_, it)| it).filter(|it| it != address).collect())
}

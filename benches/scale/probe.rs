//! Measurements of a running server. Times are in seconds.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::host;
use crate::support::cluster::Cluster;
use crate::support::{PATIENCE, Zonelet};

const CHANGES: usize = 200;
/// A tighter loop would take a core from the API server and from zonelet.
const QUERY_PAUSE: Duration = Duration::from_micros(100);

/// What one change of an address costs.
pub struct Changes {
    /// The mean CPU time of the threads that watch and write.
    pub cpu: f64,
    /// The median from sending the write until a bare watch has read it.
    pub to_watch: f64,
    /// The median from then until the new address is answered.
    pub to_answer: f64,
}

pub fn random_address() -> String {
    std::net::Ipv4Addr::from(10 << 24 | fastrand::u32(..1 << 24)).to_string()
}

/// `next` gives a name, an address, and a write to one object at `path` that leads the one to the other.
pub fn changes<W: FnOnce() + Send>(
    cluster: &Cluster,
    server: &Zonelet,
    path: &str,
    mut next: impl FnMut() -> (String, String, W),
) -> Changes {
    let newest = cluster.get(&format!("{path}?limit=1")).unwrap();
    let version = newest["metadata"]["resourceVersion"].as_str().unwrap();
    let url = format!("{path}?watch=1&resourceVersion={version}");
    let watch = cluster.send("GET", &url, &Value::Null).unwrap().into_body().into_reader();
    let (seen, sightings) = mpsc::channel();
    std::thread::spawn(move || {
        BufReader::new(watch).lines().take(CHANGES).try_for_each(|_| seen.send(Instant::now()))
    });

    let mut meter = CpuMeter::default();
    meter.read(server);
    let (mut to_watch, mut to_answer) = (Vec::new(), Vec::new());
    for _ in 0..CHANGES {
        let ((name, address, write), began) = (next(), Instant::now());
        let answered = std::thread::scope(|scope| {
            scope.spawn(write);
            poll(QUERY_PAUSE, || server.short(&name, "A") == address);
            began.elapsed().as_secs_f64()
        });
        let watched = (sightings.recv().unwrap() - began).as_secs_f64();
        to_watch.push(watched);
        to_answer.push(answered - watched);
        // Changes come apart, and each finds the server asleep.
        std::thread::sleep(Duration::from_millis(40));
    }
    let cpu = meter.read(server) / CHANGES as f64;
    Changes { cpu, to_watch: median(to_watch), to_answer: median(to_answer) }
}

pub fn query_time(server: &Zonelet) -> f64 {
    let began = Instant::now();
    server.ask(&host(0), "A");
    began.elapsed().as_secs_f64()
}

/// Waits until the controllers have made their first pass over all objects.
pub fn await_rest(server: &Zonelet) {
    let mut meter = CpuMeter::default();
    poll(Duration::from_millis(250), || meter.read(server) < 0.002);
}

pub fn poll(pause: Duration, mut is_done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_done() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting");
        std::thread::sleep(pause);
    }
}

/// Each thread's nanoseconds, kept apart because idle threads end.
#[derive(Default)]
struct CpuMeter(HashMap<PathBuf, f64>);

impl CpuMeter {
    /// The time since the last reading. It leaves out the UDP threads, whose work is the
    /// benchmark's own polling.
    fn read(&mut self, server: &Zonelet) -> f64 {
        let threads = std::fs::read_dir(format!("/proc/{}/task", server.process.id())).unwrap();
        let nanoseconds = threads.filter_map(|thread| {
            let folder = thread.ok()?.path();
            let read = |name| std::fs::read_to_string(folder.join(name)).ok();
            read("comm").filter(|name| name.contains("async"))?;
            let total: f64 = read("schedstat")?.split(' ').next()?.parse().ok()?;
            Some(total - self.0.insert(folder, total).unwrap_or(0.0))
        });
        nanoseconds.sum::<f64>() / 1e9
    }
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples.get(samples.len() / 2).copied().unwrap_or(f64::NAN)
}

//! What this program runs as when it starts itself.

use std::hint::black_box;
use std::net::{Ipv4Addr, UdpSocket};
use std::time::{Duration, Instant};

use zonelet::internals::answer::{Asker, Responder};
use zonelet::internals::store::{Settings, Snapshot, Store};
use zonelet::internals::zonefile;

use super::lossy;
use super::mmsg::Batch;
use super::servers::Forwarder;
use super::workload::{self, STORED_NAMES};

pub const COUNTED_QUERIES: usize = 100_000;

pub fn run(arguments: &[&str]) {
    match arguments {
        ["reflect", port] => reflect(port.parse().unwrap()),
        ["churn", port, rate] => churn(port.parse().unwrap(), rate.parse().unwrap()),
        ["count", names] => count(names.parse().unwrap()),
        ["look-up", which] => lossy::look_up(Forwarder::ALL[which.parse::<usize>().unwrap()]),
        _ => panic!("unknown child {arguments:?}"),
    }
}

/// Sets the response bit, and nothing else.
fn reflect(port: u16) {
    let (socket, mut batch) = (UdpSocket::bind((Ipv4Addr::LOCALHOST, port)).unwrap(), Batch::new());
    loop {
        let count = batch.receive(&socket, true);
        batch.packets[..count].iter_mut().for_each(|packet| packet[2] |= 0x80);
        batch.send(&socket, count);
    }
}

/// Serves names that were set one by one, and changes `rate` of them each second.
fn churn(port: u16, rate: u32) {
    let dns = zonelet::Server::builder().zone("bench.test").listen((Ipv4Addr::LOCALHOST, port));
    let dns = dns.start().unwrap();
    let set = |number, value| {
        dns.set(&format!("host{number}.bench.test"), "A", [workload::address(value)]).unwrap()
    };
    (0..STORED_NAMES).for_each(|number| set(number, number));
    let mut due = Instant::now();
    loop {
        due += Duration::from_secs(1).checked_div(rate).unwrap_or(Duration::from_hours(1));
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        set(fastrand::u32(..STORED_NAMES), fastrand::u32(..1 << 24));
    }
}

fn count(names: u32) {
    let (store, text) = (Store::new(Settings::default(), || 1), workload::zone(names));
    let table = zonefile::load_text(text.as_bytes(), "bench", &"bench.test".parse().unwrap()).table;
    store.change(|writer| writer.set_file("", table.unwrap()));
    let query = |_| workload::query(&format!("host{}.bench.test", fastrand::u32(..names)));
    counted_replies(&store.snapshot(), &(0..COUNTED_QUERIES).map(query).collect::<Vec<_>>());
}

/// Callgrind counts only inside this function, which it finds by name.
#[inline(never)]
fn counted_replies(snapshot: &Snapshot, queries: &[Vec<u8>]) {
    let (responder, mut out) = (Responder::default(), [0; 1232]);
    for query in queries {
        black_box(responder.respond(snapshot, query, Asker::LOCAL, &mut out));
        assert_eq!(out[7], 1);
    }
}

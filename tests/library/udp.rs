//! The UDP loops.

use std::collections::HashSet;
use std::net::{SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use zonelet::internals::net::{Observer, Tuning};

use super::{Tuned, number_of, numbered};
use crate::support::*;

fn client() -> UdpSocket {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket
}

/// Holds the worker inside its first answer, so that what is sent meanwhile makes full batches.
fn gate() -> (Arc<Mutex<()>>, Option<Observer>) {
    let gate = Arc::new(Mutex::new(()));
    let held = gate.clone();
    (gate, Some(Box::new(move |_, _| drop(held.lock()))))
}

#[test]
fn a_burst_comes_back_as_separate_whole_replies() {
    let portable = Tuning { portable_udp: true, ..Tuning::default() };
    let spinning = Tuning { spin: Duration::from_micros(200), ..Tuning::default() };
    for tuning in [Tuning::default(), portable, spinning] {
        let (gate, observer) = gate();
        let server = Tuned::start("127.0.0.1:0", 1, tuning, observer);
        let (clients, mut random) = ([client(), client()], fastrand::Rng::with_seed(1));
        let closed = gate.lock().unwrap();
        let sent: Vec<_> = (100..220)
            .map(|number| {
                let (client, prefix) = (
                    usize::from(random.u8(..5) == 0),
                    ["", "", "", "a.", "long."][random.usize(..5)],
                );
                clients[client].send_to(&numbered(prefix, number), server.address).unwrap();
                (client, number, numbered(prefix, number).len() + 16)
            })
            .collect();
        drop(closed);
        for (client, number, length) in sent {
            let mut reply = [0; 4096];
            assert_eq!(clients[client].recv(&mut reply).unwrap(), length);
            assert_eq!(number_of(&reply[..length]), number);
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn on_a_wildcard_address_the_reply_comes_from_the_address_asked() {
    for wildcard in ["0.0.0.0:0", "[::]:0"] {
        let (gate, observer) = gate();
        let (server, client) = (Tuned::start(wildcard, 1, Tuning::default(), observer), client());
        let asked =
            |number: u8| SocketAddr::from(([127, 0, 0, 1 + number / 3 % 4], server.address.port()));
        let closed = gate.lock().unwrap();
        (100..140)
            .for_each(|number| _ = client.send_to(&numbered("", number), asked(number)).unwrap());
        drop(closed);
        for _ in 100..140 {
            let mut reply = [0; 512];
            let (length, from) = client.recv_from(&mut reply).unwrap();
            assert_eq!(from, asked(number_of(&reply[..length])), "{wildcard}");
        }
    }
}

#[test]
fn ipv6_works_over_udp_and_tcp() {
    let server = Tuned::start("[::1]:0", 1, Tuning::default(), None);
    assert_eq!(short(server.address, "ip.nip.io", "TXT"), "::1");
    assert_eq!(number_of(&exchange_tcp(server.address, &numbered("", 1)).unwrap()), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn workers_share_the_load() {
    let threads = Arc::new(Mutex::new(HashSet::new()));
    let seen = threads.clone();
    let observer =
        Box::new(move |_, _: &[u8]| _ = seen.lock().unwrap().insert(std::thread::current().id()));
    let server = Tuned::start("127.0.0.1:0", 4, Tuning::default(), Some(observer));
    for number in 0..200 {
        assert_eq!(
            number_of(&exchange_udp(server.address, &numbered("", number)).unwrap()),
            number
        );
    }
    assert_eq!(threads.lock().unwrap().len(), 4);
}

#[test]
fn a_burst_with_scraps_in_it_is_answered_from_a_large_zone() {
    let dns = zonelet::Builder::new().start().unwrap();
    let zone = "$TTL 5\n@ SOA ns a 1 1 1 1 1\n@ NS ns.example.\n$GENERATE 1-20000 h$ TXT t$";
    dns.load_zone("lab", zone).unwrap();
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    for number in 19_950..20_010 {
        let mut query = question(&format!("H{number}.lab"), "TXT");
        query.metadata.id = number;
        socket.send_to(&query.to_vec().unwrap(), dns.address()).unwrap();
        socket.send_to(&[0xff; 20][..usize::from(number % 20) + 1], dns.address()).unwrap();
    }
    for number in 19_950..20_010 {
        let mut reply = [0; 512];
        let length = socket.recv(&mut reply).unwrap();
        let reply = hickory_proto::op::Message::from_vec(&reply[..length]).unwrap();
        let wanted = if number > 20_000 { "NXDOMAIN".into() } else { format!("t{number}") };
        assert_eq!((reply.metadata.id, summary(&reply)), (number, wanted));
    }
}

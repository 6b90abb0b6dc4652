//! A C library's lookups through a forwarder whose upstream loses queries and is slow.

use std::net::{Ipv4Addr, ToSocketAddrs, UdpSocket};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use zonelet::internals::record_type::RecordType;
use zonelet::internals::wire::{MessageWriter, Query, Rcode, flag};

use super::servers::{Forwarder, Kind, Server, program};

const LOST_ONE_IN: u8 = 5;
const MAX_DELAY_MS: u64 = 300;
const LOOKUPS: usize = 1000;
const AT_ONCE: usize = 20;
const ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

/// The share of lookups that fail, the median and 95th percentile of their seconds, and the queries
/// that the upstream gets for each. The C library asks port 53, so this takes a namespace.
pub fn measure(which: Forwarder) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let resolv_conf = folder.path().join("resolv.conf");
    std::fs::write(&resolv_conf, "nameserver 127.0.0.1\n").unwrap();
    let script =
        r#""$1" link set lo up; mount --bind "$2" /etc/resolv.conf; exec "$3" child look-up "$4""#;
    let mut command = Command::new(program("unshare"));
    command.args(["-rnm", "sh", "-ec", script, "sh"]);
    command.args([program("ip"), resolv_conf, std::env::current_exe().unwrap()]);
    let output = command.arg((which as usize).to_string()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(String::from).collect()
}

/// Runs in that namespace, and prints those figures.
pub fn look_up(which: Forwarder) {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let kind = Kind::Forwarding(which, socket.local_addr().unwrap().port());
    let (counter, queries) = std::sync::mpsc::channel();
    thread::spawn(move || serve_badly(&socket, || _ = counter.send(())));
    let _server = Server::start_on(53, kind, None, "first.bench.test");
    let _before = queries.try_iter().count();

    let time = |number: usize| {
        let began = Instant::now();
        let found = (format!("host{number}.bench.test."), 0).to_socket_addrs();
        (began.elapsed().as_secs_f64(), found.is_ok_and(|mut all| all.any(|it| it.ip() == ADDRESS)))
    };
    let share =
        |first| thread::spawn(move || Vec::from_iter((first..LOOKUPS).step_by(AT_ONCE).map(time)));
    let clients: [_; AT_ONCE] = std::array::from_fn(share);
    let mut results = Vec::from_iter(clients.into_iter().flat_map(|it| it.join().unwrap()));
    results.sort_by(|a, b| a.0.total_cmp(&b.0));
    let failed = results.iter().filter(|(_, is_right)| !is_right).count();
    println!("{:.1} %", 100.0 * failed as f64 / LOOKUPS as f64);
    println!("{:.2}\n{:.2}", results[LOOKUPS / 2].0, results[LOOKUPS * 95 / 100].0);
    println!("{:.1}", queries.try_iter().count() as f64 / LOOKUPS as f64);
}

/// It has no TCP, which would lose nothing.
fn serve_badly(socket: &UdpSocket, count: impl Fn()) {
    let (mut random, mut packet) = (fastrand::Rng::with_seed(1), [0; 1232]);
    while let Ok((length, client)) = socket.recv_from(&mut packet) {
        count();
        let query = Query::parse(&packet[..length]).unwrap();
        let mut out = vec![0; 512];
        let mut reply = MessageWriter::reply_to(&query, &[], &mut out);
        reply.flags |= flag::RA;
        match query.rtype {
            RecordType::A => reply.answer(query.rtype, 300, &ADDRESS.octets()).unwrap(),
            RecordType::AAAA => {
                reply.answer(query.rtype, 300, &ADDRESS.to_ipv6_compatible().octets()).unwrap()
            }
            _ => {}
        }
        let (length, socket) = (reply.finish(Rcode::NOERROR, None), socket.try_clone().unwrap());
        let delay = Duration::from_millis(random.u64(..=MAX_DELAY_MS));
        if random.u8(..LOST_ONE_IN) > 0 {
            thread::spawn(move || {
                thread::sleep(delay);
                socket.send_to(&out[..length], client)
            });
        }
    }
}

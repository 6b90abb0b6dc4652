//! RFC 8906, as dig sees it, and packets that no client would send.

use std::net::{SocketAddr, UdpSocket};
use std::process::Command;

use super::Files;
use crate::support::*;

fn dig(server: SocketAddr, arguments: &str) -> String {
    let mut dig = Command::new(program("dig"));
    dig.args([
        "-r",
        &format!("@{}", server.ip()),
        "-p",
        &server.port().to_string(),
        "+norec",
        "+noad",
        "+time=30",
    ]);
    succeed(dig.args(arguments.split(' ')))
}

/// Each probe is dig's arguments, what it must print, and what it must not.
fn probe(server: SocketAddr, probes: &[(&str, &[&str], &[&str])]) {
    for (arguments, wanted, unwanted) in probes {
        let output = dig(server, arguments);
        assert!(
            wanted.iter().all(|part| output.contains(part)),
            "{arguments}: {wanted:?}\n{output}"
        );
        assert!(
            !unwanted.iter().any(|part| output.contains(part)),
            "{arguments}: {unwanted:?}\n{output}"
        );
    }
}

#[test]
#[ignore = "needs dig"]
fn every_probe_of_rfc_8906_section_8() {
    const OK: &str = "status: NOERROR";
    const BADVERS: &str = "status: BADVERS";
    const SOA: &str = "ANSWER: 1,";
    const EMPTY: &str = "ANSWER: 0,";
    const AA: &str = "flags: qr aa;";
    const PLAIN: &str = "flags: qr;";
    const OPT: &str = "EDNS: version: 0, flags:;";
    const OPT_DO: &str = "EDNS: version: 0, flags: do;";
    let files = Files::new();
    let keys: String =
        (0..8).map(|n| format!("@ DNSKEY 256 3 8 {}\n", format!("AAA{n}").repeat(40))).collect();
    let server = Zonelet::serve(["--zone-file", &files.zone("lab", &keys)]);
    probe(
        server.dns,
        &[
            ("+noedns soa lab", &[OK, SOA, AA], &["EDNS"]),
            ("+noedns type1000 lab", &[OK, EMPTY, AA], &["EDNS"]),
            ("+noedns +cd soa lab", &[OK, SOA, "flags: qr aa cd;"], &["EDNS"]),
            ("+noedns +ad soa lab", &[OK, SOA, AA], &["EDNS"]),
            ("+noedns +zflag soa lab", &[OK, SOA, AA], &["EDNS", "MBZ"]),
            ("+noedns +rec soa lab", &[OK, SOA, "flags: qr aa rd;"], &["EDNS"]),
            (
                "+noedns +opcode=15 +header-only",
                &[
                    "opcode: RESERVED15",
                    "status: NOTIMP",
                    PLAIN,
                    "QUERY: 0, ANSWER: 0, AUTHORITY: 0, ADDITIONAL: 0",
                ],
                &[],
            ),
            ("+noedns +tcp soa lab", &[OK, SOA, AA], &["EDNS"]),
            ("+nocookie +edns=0 soa lab", &[OK, SOA, AA, OPT], &[]),
            ("+nocookie +edns=1 +noednsneg soa lab", &[BADVERS, EMPTY, PLAIN, OPT], &[]),
            ("+nocookie +edns=0 +ednsopt=100 soa lab", &[OK, SOA, AA, OPT], &["OPT=100"]),
            ("+nocookie +edns=0 +ednsflags=0x40 soa lab", &[OK, SOA, AA, OPT], &["MBZ"]),
            (
                "+nocookie +edns=1 +noednsneg +ednsflags=0x40 soa lab",
                &[BADVERS, EMPTY, PLAIN, OPT],
                &["MBZ"],
            ),
            (
                "+nocookie +edns=1 +noednsneg +ednsopt=100 soa lab",
                &[BADVERS, EMPTY, PLAIN, OPT],
                &["OPT=100"],
            ),
            (
                "+nocookie +dnssec +bufsize=512 +ignore dnskey lab",
                &[OK, "flags: qr aa tc;", OPT_DO],
                &[],
            ),
            ("+nocookie +edns=0 +dnssec soa lab", &[OK, SOA, AA, OPT_DO], &[]),
            ("+nocookie +edns=1 +noednsneg +dnssec soa lab", &[BADVERS, EMPTY, PLAIN, OPT_DO], &[]),
            (
                "+edns=0 +cookie +nsid +expire +subnet=0.0.0.0/0 soa lab",
                &[OK, SOA, AA, OPT],
                &["NSID"],
            ),
        ],
    );
}

#[test]
#[ignore = "needs dig"]
fn sizes_case_errors_and_identity() {
    let files = Files::new();
    let zone = files.zone("lab", "$GENERATE 1-40 mid A 10.0.0.$\n$GENERATE 1-100 big A 10.0.0.$");
    let config = files.write("z.toml", "identity = 'node-1'\nversion = 'secret'");
    let server = Zonelet::serve(["--zone-file", &zone, "--config", &config]);
    probe(
        server.dns,
        &[
            ("+noedns +ignore mid.lab", &["qr aa tc;", "ANSWER: 0"], &[]),
            ("+bufsize=100 +ignore ns.lab", &["ANSWER: 1"], &[" tc"]),
            // 12 + 13 + 11, and 16 for each record once its name is compressed.
            ("+ignore mid.lab", &["ANSWER: 40", "rcvd: 676"], &[]),
            ("+bufsize=4096 +ignore big.lab", &["qr aa tc;", "udp: 1232"], &[]),
            ("big.lab", &["retrying in TCP mode", "ANSWER: 100"], &[]),
            ("ApP.10.0.0.1.NiP.iO", &[";ApP.10.0.0.1.NiP.iO.", "\nApP.10.0.0.1.NiP.iO."], &[]),
            ("example.com", &["status: REFUSED", "flags: qr;", "EDE: 20 (Not Authoritative)"], &[]),
            ("ns.lab HS A", &["status: REFUSED", "EDE: 21"], &[]),
            ("+opcode=notify soa lab", &["status: NOTIMP"], &[]),
            ("+header-only", &["status: FORMERR"], &[]),
            ("+nsid soa lab", &["(\"node-1\")"], &[]),
            ("+short id.server CH TXT", &["\"node-1\""], &[]),
            ("+short VERSION.bind CH TXT", &["\"secret\""], &[]),
            ("authors.bind CH TXT", &["status: REFUSED"], &[]),
            ("+short -b 127.0.0.7 ip.nip.io TXT", &["\"127.0.0.7\""], &[]),
        ],
    );
    let hidden = Zonelet::serve(["--config", &files.write("h.toml", "version = ''")]);
    probe(hidden.dns, &[("version.bind CH TXT", &["status: REFUSED"], &[])]);
}

#[test]
fn malformed_packets_get_formerr_or_silence_and_no_log_line() {
    let server = Zonelet::serve([""; 0]);
    server.process.wait_for_log("ready");
    let log = server.process.log();
    let good = question("10.0.0.1.nip.io", "A").to_vec().unwrap();
    let with = |at: usize, byte: u8, tail: &[u8]| {
        let mut packet = [&good, tail].concat();
        packet[at] = byte;
        packet
    };
    let opt = &good[good.len() - 11..];
    for (what, packet) in [
        ("cut short", good[..20].to_vec()),
        ("trailing bytes", with(2, 0, b"x")),
        ("two questions", with(5, 2, &[])),
        ("two OPT records", with(11, 2, opt)),
        ("a pointer in the question", with(12, 0xc0, &[])),
        ("an option that overruns", with(good.len() - 1, 4, &[0, 3, 0, 9])),
    ] {
        let reply = exchange_udp(server.dns, &packet).unwrap();
        assert_eq!((reply[2] & 0x80, reply[3] & 0x0f), (0x80, 1), "{what}");
    }

    // Replies keep their order, so the first that comes must be the one to the good query.
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut response = with(2, 0x80, &[]);
    response[0] ^= 1;
    for packet in [&response[..], &response[..11], &[], &good] {
        socket.send_to(packet, server.dns).unwrap();
    }
    let mut reply = [0; 512];
    socket.recv(&mut reply).unwrap();
    assert_eq!(reply[..2], good[..2]);
    assert_eq!(server.process.log(), log);
}

//! The rate limit, and the cookies that lift it.

use std::net::{SocketAddr, UdpSocket};
use std::process::Command;

use zonelet::Rcode;
use zonelet::internals::wire::{Message, add_option, flag, option};

use super::Files;
use crate::support::*;

const COOKIE: u16 = 10;
const CLIENT: &[u8] = b"12345678";

fn with_cookie(query: &hickory_proto::op::Message, cookie: &[u8]) -> Vec<u8> {
    let mut packet = query.to_vec().unwrap();
    let length = packet.len();
    packet.resize(length + 4 + cookie.len(), 0);
    add_option(&mut packet, length, COOKIE, cookie).unwrap();
    packet
}

fn cookie_from(server: SocketAddr, query: &hickory_proto::op::Message) -> Option<Vec<u8>> {
    option(&exchange_udp(server, &with_cookie(query, CLIENT)).unwrap(), COOKIE).map(Vec::from)
}

/// Sends a packet 40 times, and returns the replies that come before that to `last`.
fn burst(server: SocketAddr, packet: &[u8], last: &[u8]) -> Vec<Message> {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    [packet; 40]
        .iter()
        .for_each(|it| _ = socket.send_to(&[&[0, 1], &it[2..]].concat(), server).unwrap());
    socket.send_to(&[&[0, 2], &last[2..]].concat(), server).unwrap();
    let receive = || {
        let mut reply = [0; 1232];
        let length = socket.recv(&mut reply).unwrap();
        Message::parse(&reply[..length]).unwrap()
    };
    std::iter::repeat_with(receive).take_while(|reply| reply.id == 1).collect()
}

#[test]
#[ignore = "needs dig"]
fn only_clients_with_a_cookie_or_tcp_get_past_the_limit() {
    let files = Files::new();
    files.write("cookie.hex", "0f".repeat(16) + "\n");
    let config = files.write("zonelet.toml", "cookie-secret-file = 'cookie.hex'");
    let twin = Zonelet::serve(["--config", &config]);
    let server = Zonelet::serve(["--config", &config, "--rate-limit", "2"]);
    let query = question("10.0.0.1.nip.io", "A");
    let mut cookie = cookie_from(twin.dns, &query).unwrap();
    let exempt = with_cookie(&query, &cookie);
    let answered = |replies: &[Message]| replies.iter().filter(|it| !it.answers.is_empty()).count();
    assert_eq!(answered(&burst(server.dns, &exempt, &exempt)), 40);
    assert_contains(&server.get("/metrics").1, "zonelet_rate_limited_total 0");

    cookie[23] ^= 1;
    for (packet, challenge) in [
        (query.to_vec().unwrap(), (Rcode::NOERROR, flag::TC)),
        (with_cookie(&query, CLIENT), (Rcode::BADCOOKIE, 0)),
        (with_cookie(&query, &cookie), (Rcode::BADCOOKIE, 0)),
    ] {
        // A burst that the machine stretches over several seconds is tried again.
        let replies = eventually("a limited burst", || {
            Some(burst(server.dns, &packet, &exempt))
                .filter(|it| answered(it) <= 2)
                .ok_or("too many")
        });
        assert!((20..=21).contains(&replies.len()), "{}", replies.len());
        let mut others = replies.iter().filter(|it| it.answers.is_empty());
        assert!(others.all(|it| (it.rcode(), it.flags & flag::TC) == challenge));
        let over_tcp = Message::parse(&exchange_tcp(server.dns, &packet).unwrap()).unwrap();
        assert_eq!(over_tcp.answers.len(), 1);
    }

    let dig = program("dig");
    let mut command = Command::new(dig);
    command.args([
        "-r",
        "@127.0.0.1",
        "-p",
        &server.dns.port().to_string(),
        "+time=1",
        "+tries=20",
    ]);
    let said = succeed(command.args(["10.0.0.1.nip.io"; 3]));
    assert_eq!(said.matches("status: NOERROR").count(), 3, "{said}");
    assert_contains(&said, "(good)");
}

#[test]
fn every_kind_of_reply_has_its_cookie() {
    let (files, upstream) = (Files::new(), Zonelet::serve(["--synthesize", "far.test"]));
    assert_eq!(cookie_from(upstream.dns, &question("far.test", "SOA")), None);
    // An answer that fits in 1232 bytes only without the cookie.
    let full = format!("full TXT{}", format!(" {}", "x".repeat(233)).repeat(5));
    let (zone, config) = (files.zone("lab", &full), files.write("zonelet.toml", "cookies = true"));
    let forward = upstream.dns.to_string();
    let flags = ["--config", &config, "--zone-file", &zone, "--forward", &forward];
    let server = Zonelet::serve([&flags[..], &["--sign", "nip.io", "--ephemeral"]].concat());
    let mut signed = question("10.0.0.1.nip.io", "A");
    signed.edns.as_mut().unwrap().set_dnssec_ok(true);
    let (far, full) = (recursive("10.0.0.1.far.test", "A"), question("full.lab", "TXT"));
    let mut bare = question("lab", "A");
    bare.queries.clear();
    for query in [&signed, &signed, &far, &far, &question("lab", "TYPE251"), &full, &bare] {
        let cookie = cookie_from(server.dns, query).unwrap();
        assert_eq!((cookie.len(), &cookie[..8]), (24, CLIENT));
    }
    let reply =
        |packet: Vec<u8>| Message::parse(&exchange_udp(server.dns, &packet).unwrap()).unwrap();
    assert_eq!(reply(full.to_vec().unwrap()).answers.len(), 1);
    assert_ne!(reply(with_cookie(&full, CLIENT)).flags & flag::TC, 0);
    assert_eq!(reply(with_cookie(&bare, CLIENT)).rcode(), Rcode::NOERROR);
    assert_eq!(reply(with_cookie(&bare, &[7; 24])).rcode(), Rcode::BADCOOKIE);
    assert_eq!(reply(with_cookie(&far, &[7; 9])).rcode(), Rcode::FORMERR);
}

//! RFC 2136 and TSIG. Prerequisites and effects are compared with PowerDNS in `comparison`.

use std::io::Write;
use std::net::UdpSocket;

use super::lab::{ALGORITHMS, Api, SECRET, dig, key_flag, nsupdate, replace, start};
use super::signing::{
    FORMERR, NOERROR, NOTAUTH, PROPERLY, REFUSED, Signing, add_address, rcode, record, send_signed,
    update,
};
use crate::support::{
    PATIENCE, assert_contains, connect, exchange_tcp, exchange_udp, framed, read_frame,
};

/// nsupdate finds the zone by a signed query, and checks the signature of each reply.
#[test]
#[ignore = "needs nsupdate"]
fn every_algorithm_works_over_udp_and_tcp() {
    let (server, _, _folder) = start("");
    for algorithm in ALGORITHMS {
        for (transport, flag) in [("udp", "-u30"), ("tcp", "-v")] {
            let name = format!("{transport}.{algorithm}.app.10.0.0.1.nip.io");
            let key = format!("-yhmac-{algorithm}:{algorithm}:{SECRET}");
            let commands = format!("add {name} 60 TXT token");
            let said = nsupdate(server.dns, &[&key, flag], &commands);
            assert_eq!(said, "NOERROR", "{name}");
            assert_eq!(server.short(&name, "TXT"), "token");
            assert_eq!(server.short(&name, "A"), "10.0.0.1");
        }
    }
    assert_contains(&server.get("/metrics").1, "zonelet_updates_total{code=\"NOERROR\"} 12");
}

#[test]
#[ignore = "needs nsupdate"]
fn unsigned_and_wrongly_signed_updates_change_nothing() {
    let (server, api, _folder) = start("");
    for (flag, expected) in [
        ("-u30".to_owned(), "REFUSED"),
        (key_flag("unknown"), "NOTAUTH(BADKEY)"),
        (key_flag("sha1"), "NOTAUTH(BADKEY)"),
        (key_flag("sha256").replace("MDEy", "AAAA"), "NOTAUTH(BADSIG)"),
    ] {
        let commands = "zone lab.test\nadd a.lab.test 60 A 10.0.0.1";
        let said = nsupdate(server.dns, &[&flag], commands);
        assert_contains(&said, expected);
    }
    assert_eq!(api.records("lab.test"), [""; 0]);
    assert_contains(&server.get("/metrics").1, "zonelet_tsig_failures_total{error=\"BADKEY\"} 2");
}

#[test]
fn signatures_must_be_fresh_and_whole() {
    let (server, api, _folder) = start("");
    let message = update("lab.test", &[], &[add_address("a.lab.test", [10, 0, 0, 1])]);
    // The TSIG error stands before the other data, which in BADTIME is the server's time.
    for (signing, error, other_length) in [
        (Signing { skew: -400, ..PROPERLY }, 18, 6),
        (Signing { skew: 400, ..PROPERLY }, 18, 6),
        (Signing { skew: -100, fudge: 10, ..PROPERLY }, 18, 6),
        (Signing { skew: -400, fudge: 60_000, ..PROPERLY }, 18, 6),
        (Signing { mac_length: 16, ..PROPERLY }, 22, 0),
    ] {
        let reply = exchange_udp(server.dns, &signing.sign(&message)).unwrap();
        assert_eq!(rcode(&reply), NOTAUTH);
        assert_eq!(reply[reply.len() - other_length - 4..][..4], [0, error, 0, other_length as u8]);
    }
    for mac_length in [0, 1, 15, 33] {
        let signed = Signing { mac_length, ..PROPERLY }.sign(&message);
        let reply = exchange_udp(server.dns, &signed).unwrap();
        assert_eq!((rcode(&reply), &reply[10..12]), (FORMERR, &[0, 0][..]), "{mac_length}");
    }
    let mut altered = PROPERLY.sign(&message);
    altered[message.len() - 1] = 66;
    assert_eq!(rcode(&exchange_udp(server.dns, &altered).unwrap()), NOTAUTH);
    assert_eq!(api.records("lab.test"), [""; 0]);

    let late = Signing { skew: -200, ..PROPERLY }.sign(&message);
    assert_eq!(rcode(&exchange_udp(server.dns, &late).unwrap()), NOERROR);
    assert_eq!(server.short("a.lab.test", "A"), "10.0.0.1");
    // Sent again, it must not undo what came since.
    api.patch("lab.test", &[replace("a.lab.test.", "A", &["10.0.0.2"])]);
    assert_eq!(rcode(&exchange_udp(server.dns, &late).unwrap()), NOERROR);
    assert_eq!(server.short("a.lab.test", "A"), "10.0.0.2");
}

#[test]
fn an_update_that_is_sent_twice_succeeds_twice_and_counts_once() {
    let (server, _, _folder) = start("");
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    for round in 0..30 {
        let name = format!("n{round}.lab.test");
        let is_absent = record(&name, 255, 254, 0, b"");
        let first = update("lab.test", &[is_absent], &[add_address(&name, [10, 0, 0, 1])]);
        let second = update("lab.test", &[], &set_address(&name, 2));
        let [first, second] = [first, second].map(|message| PROPERLY.sign(&message));
        let all = [&first, &first, &second, &first];
        all.iter().for_each(|message| _ = socket.send_to(message, server.dns).unwrap());
        for _ in all {
            let mut reply = [0; 512];
            socket.recv(&mut reply).unwrap();
            assert_eq!(rcode(&reply), NOERROR, "round {round}");
        }
        assert_eq!(server.short(&name, "A"), "10.0.0.2");
    }
}

fn set_address(name: &str, last: u8) -> [Vec<u8>; 2] {
    [record(name, 1, 255, 0, b""), add_address(name, [10, 0, 0, last])]
}

/// Each has the effect of the one before as its prerequisite, and a bad one stands between them.
#[test]
fn pipelined_updates_are_applied_in_order() {
    let (server, api, _folder) = start("");
    api.patch("lab.test", &[replace("w.lab.test.", "A", &["10.0.0.0"])]);
    let mut stream = connect(server.dns).unwrap();
    for last in 0..200 {
        let before = record("w.lab.test", 1, 1, 0, &[10, 0, 0, last]);
        let message = update("lab.test", &[before], &set_address("w.lab.test", last + 1));
        stream.write_all(&[framed(&PROPERLY.sign(&message)), framed(&message)].concat()).unwrap();
    }
    let codes = Vec::from_iter((0..400).map(|_| rcode(&read_frame(&mut stream).unwrap())));
    assert_eq!(codes.iter().filter(|&&code| code == NOERROR).count(), 200, "{codes:?}");
    assert_eq!(server.short("w.lab.test", "A"), "10.0.0.200");
}

#[test]
fn a_record_that_clashes_with_a_cname_is_left_out_alone() {
    let (server, api, _folder) = start("");
    let cname = |name| record(name, 5, 1, 60, b"\x01t\0");
    let address = |name| add_address(name, [10, 0, 0, 1]);
    let send = |changes: &[_]| send_signed(server.dns, &update("lab.test", &[], changes));
    assert_eq!(
        send(&[cname("c.lab.test"), address("a.lab.test"), address("b.lab.test")]),
        Some(NOERROR)
    );
    let changes = [
        address("c.lab.test"),
        cname("a.lab.test"),
        cname("lab.test"),
        address("new.lab.test"),
        cname("new.lab.test"),
        record("b.lab.test", 1, 254, 0, &[10, 0, 0, 1]),
        cname("b.lab.test"),
    ];
    assert_eq!(send(&changes), Some(NOERROR));
    assert_eq!(
        api.records("lab.test"),
        [
            "a.lab.test. A 10.0.0.1",
            "b.lab.test. CNAME t.",
            "c.lab.test. CNAME t.",
            "new.lab.test. A 10.0.0.1"
        ]
    );
    server.process.wait_for_log("without 4 of its records, first c.lab.test A");
}

#[test]
#[ignore = "needs dig"]
fn signed_queries_get_signed_replies_that_fit() {
    let (server, api, _folder) = start("");
    let text = format!("\"{}\"", "x".repeat(430));
    api.patch("lab.test", &[replace("big.lab.test.", "TXT", &[&text])]);
    for (arguments, expected) in [
        ("10.0.0.1.nip.io", "IN A 10.0.0.1"),
        ("none.lab.test", "NXDOMAIN"),
        ("+tcp big.lab.test TXT", "ANSWER: 1"),
        ("+noedns +ignore big.lab.test TXT", " tc "),
    ] {
        let said = dig(server.dns, &format!("{} {arguments}", key_flag("sha256")));
        assert_contains(&said, expected);
        assert_contains(&said, "ANY TSIG hmac-sha256.");
        assert!(!said.contains("verif") && !said.contains("could not be validated"), "{said}");
    }
    assert!(!dig(server.dns, "+noedns +ignore big.lab.test TXT").contains(" tc "));
}

#[test]
#[ignore = "needs nsupdate"]
fn a_key_does_only_what_its_rules_allow() {
    let (server, api, _folder) = start(
        r#"[[dynamic.key]]
        name = "sha256"
        zones = ["nip.io"]
        names = ["_acme-challenge.*"]
        types = ["txt"]
        [[dynamic.key]]
        name = "sha256"
        zones = ["lab.test"]
        names = ["*.team.lab.test"]"#,
    );
    for (commands, expected) in [
        ("add _acme-challenge.a.10.0.0.1.nip.io 1 TXT x", "NOERROR"),
        ("add _acme-challenge.a.10.0.0.1.nip.io 1 PTR other.test.", "REFUSED"),
        ("del _acme-challenge.a.10.0.0.1.nip.io", "REFUSED"),
        ("add a.10.0.0.1.nip.io 1 TXT x", "REFUSED"),
        ("add _acme-challenge.a.sslip.io 1 TXT x", "REFUSED"),
        ("add a.team.lab.test 1 A 10.0.0.1", "NOERROR"),
        ("add b.team.lab.test 1 A 10.0.0.1\nadd b.lab.test 1 A 10.0.0.1", "REFUSED"),
    ] {
        let said = nsupdate(server.dns, &[&key_flag("sha256")], commands);
        assert_eq!(said, expected, "{commands}");
    }
    assert_eq!(api.records("nip.io"), ["_acme-challenge.a.10.0.0.1.nip.io. TXT \"x\""]);
    assert_eq!(api.records("lab.test"), ["a.team.lab.test. A 10.0.0.1"]);
    let transfer = dig(server.dns, &format!("{} lab.test AXFR", key_flag("sha256")));
    assert_contains(&transfer, "Transfer failed");
}

#[test]
#[ignore = "needs nsupdate"]
fn a_zone_says_which_keys_and_addresses_may_update_it() {
    let (server, api, _folder) = start("");
    api.create_key("made");
    let outcome = |key| nsupdate(server.dns, &[&key_flag(key)], "add a.lab.test 1 A 10.0.0.1");
    let said = outcome("made");
    assert_eq!(said, "REFUSED");
    api.set_metadata("lab.test", "TSIG-ALLOW-DNSUPDATE", &["made."]);
    assert_eq!([outcome("made"), outcome("sha256")], ["NOERROR", "REFUSED"]);
    api.set_metadata("lab.test", "ALLOW-DNSUPDATE-FROM", &["10.0.0.0/8"]);
    assert_eq!(outcome("made"), "REFUSED");
    api.set_metadata("lab.test", "ALLOW-DNSUPDATE-FROM", &["10.0.0.0/8", "127.0.0.1"]);
    assert_eq!(outcome("made"), "NOERROR");
}

#[test]
#[ignore = "needs nsupdate"]
fn updates_fit_in_with_zones_of_every_kind() {
    let (server, api, _folder) = start("");
    api.create_zone("in.lab.test.");
    for (commands, expected) in [
        ("add a.file.test 1 A 10.0.0.1", "REFUSED"),
        ("zone lab.test\nadd a.in.lab.test 1 A 10.0.0.1", "NOTZONE"),
        (
            "zone lab.test\nadd in.lab.test 1 NS a.in.lab.test.\nadd a.in.lab.test 1 A 10.0.0.1",
            "NOERROR",
        ),
        ("add lab.test 1 SOA a. b. 4000000000 1 1 1 1", "REFUSED"),
        ("add lab.test 1 CNAME a.test.", "NOERROR"),
        ("prereq yxrrset lab.test SOA\nprereq yxdomain ns.lab.test\ndel lab.test", "NOERROR"),
        ("add in.lab.test 1 SOA a. b. 50 1 1 1 1", "NOERROR"),
        ("add in.lab.test 1 SOA c. d. 40 1 1 1 1", "NOERROR"),
        ("add m.in.lab.test 1 MX 1 Mail.test.\nadd m.in.lab.test 1 MX 2 b.test.", "NOERROR"),
        ("del m.in.lab.test MX 1 mAIL.test.", "NOERROR"),
    ] {
        let said = nsupdate(server.dns, &[&key_flag("sha256")], commands);
        assert_eq!(said, expected, "{commands}");
    }
    assert_eq!(server.short("lab.test", "NS"), "ns.lab.test.");
    assert_eq!(server.short("in.lab.test", "SOA"), "a. b. 52 1 1 1 1");
    assert_eq!(server.short("m.in.lab.test", "MX"), "2 b.test.");
}

/// Whatever a key's holder gets accepted must also come back after a restart.
#[test]
fn odd_updates_are_refused_or_kept() {
    let (mut server, api, folder) = start("");
    let mut random = fastrand::Rng::with_seed(2);
    let sound = [
        add_address("a!b.lab.test", [10, 0, 0, 1]),
        record("t.lab.test", 16, 1, 60, b"\x03a\"\xff\x00"),
        record("m.lab.test", 15, 1, 60, b"\0\x05\x02M \0"),
        record("s.lab.test", 65, 1, 60, b"\0\x01\0\0\x01\0\x03\x02h2"),
        record("c.lab.test", 257, 1, 60, b"\0\x05issueca"),
        record("u.lab.test", 65280, 1, 60, b""),
        record("none.lab.test", 255, 255, 0, b""),
    ];
    let mut accepted = 0;
    for change in sound.iter().cycle().take(1400) {
        let mut message = update("lab.test", &[], std::slice::from_ref(change));
        let at = message.len() - 1 - random.usize(..change.len());
        message[at] = if random.bool() { random.u8(..) } else { random.u8(..66) };
        let code = send_signed(server.dns, &message).unwrap();
        assert!([NOERROR, FORMERR, REFUSED, 10].contains(&code), "{code} for {message:?}");
        accepted += usize::from(code == NOERROR);
    }
    assert!((200..1200).contains(&accepted), "{accepted}");
    let before = api.records("lab.test");
    assert_eq!(server.process.terminate(), Some(0));
    assert_eq!(Api(folder.serve().http).records("lab.test"), before);
}

#[test]
fn damaged_requests_change_nothing_and_do_not_flood_the_log() {
    let (server, api, _folder) = start("");
    let started = std::time::Instant::now();
    let lines_before = server.process.log().lines().count();
    let signed =
        PROPERLY.sign(&update("lab.test", &[], &[add_address("a.lab.test", [10, 0, 0, 1])]));
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    // The id is not signed. Neither is letter case in the key's names, which these flips leave.
    for at in 2..signed.len() {
        for flip in [0x01, 0x40, 0x80, 0xff] {
            let mut damaged = signed.clone();
            damaged[at] ^= flip;
            socket.send_to(&damaged, server.dns).unwrap();
        }
        socket.send_to(&signed[..at], server.dns).unwrap();
        assert_eq!(server.short("10.0.0.1.nip.io", "A"), "10.0.0.1");
    }
    assert_eq!(api.records("lab.test"), [""; 0]);
    let lines = server.process.log().lines().count() - lines_before;
    assert!((1..=started.elapsed().as_secs() as usize + 3).contains(&lines), "{lines}");
    assert_eq!(rcode(&exchange_tcp(server.dns, &signed).unwrap()), NOERROR);
}

#[test]
fn a_prerequisite_is_judged_by_what_is_served() {
    let (server, api, _folder) = start("records = [\"w.lab.test 10.0.0.1\"]");
    let holds = |lasts: &[u8]| {
        let set =
            Vec::from_iter(lasts.iter().map(|&it| record("w.lab.test", 1, 1, 0, &[10, 0, 0, it])));
        send_signed(server.dns, &update("lab.test", &set, &[])) == Some(NOERROR)
    };
    assert_eq!([holds(&[1]), holds(&[2]), holds(&[1, 2])], [true, false, false]);
    api.patch("lab.test", &[replace("w.lab.test.", "A", &["10.0.0.2"])]);
    assert_eq!([holds(&[1]), holds(&[2]), holds(&[1, 2])], [false, true, false]);
}

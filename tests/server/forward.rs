//! `--forward`, with another zonelet or a scripted socket as the upstream.

use std::collections::HashSet;
use std::net::{SocketAddr, UdpSocket};

use hickory_proto::op::Message;

use super::Files;
use super::upstream::{doctor, status};
use crate::support::*;

fn upstream(files: &Files) -> Zonelet {
    let lines = "@ A 192.0.2.9\n@ MX 1 www\nwww A 192.0.2.1\napp A 192.0.2.2\napp AAAA 2001:db8::2\n\
                 back CNAME app\nspelled CNAME 10.0.0.1.nip.io.\n$GENERATE 1-200 big A 192.0.2.$";
    Zonelet::serve(["--no-synthesize", "--zone-file", &files.zone("real.example", lines)])
}

fn silent() -> (UdpSocket, String) {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

fn receive(socket: &UdpSocket) -> (Vec<u8>, SocketAddr) {
    let mut buffer = [0; 1500];
    let (length, from) = socket.recv_from(&mut buffer).unwrap();
    (buffer[..length].to_vec(), from)
}

#[test]
fn other_names_go_upstream_and_aliases_are_followed() {
    let files = Files::new();
    let upstream = upstream(&files);
    let zone = files.zone("lab", "out CNAME www.real.example.\ngone CNAME no.real.example.");
    let server = Zonelet::serve(["--zone-file", &zone, "--forward", &upstream.dns.to_string()]);
    assert_eq!(resolve(server.dns, "www.real.example", "A"), "192.0.2.1");
    assert_eq!(resolve(server.dns, "out.lab", "A"), "192.0.2.1 www.real.example.");
    assert_eq!(resolve(server.dns, "gone.lab", "A"), "NXDOMAIN");
    assert_contains(&server.get("/admin/explain?name=gone.lab").1, r#""code":"FORWARDED""#);
    assert_eq!(resolve(server.dns, "no.lab", "A"), "NXDOMAIN");

    let big = ask(server.dns, &recursive("BIG.real.example", "A")).unwrap();
    assert_eq!(
        (big.answers.len(), big.queries[0].name.to_string()),
        (200, "BIG.real.example.".into())
    );
    assert!(big.metadata.recursion_available && !big.metadata.authoritative);
    assert_eq!(server.short("www.real.example", "A"), "REFUSED", "without RD");
    assert_eq!(server.short("out.lab", "A"), "www.real.example.", "without RD");
}

#[test]
fn an_own_alias_in_an_upstreams_chain_is_followed() {
    let files = Files::new();
    let upstream = upstream(&files);
    let serve =
        |record| Zonelet::serve(["--record", record, "--forward", &upstream.dns.to_string()]);
    let server = serve("app.real.example CNAME www.real.example");
    // The second time, from the cache.
    for _ in 0..2 {
        assert_eq!(
            resolve(server.dns, "back.real.example", "A"),
            "192.0.2.1 app.real.example. www.real.example."
        );
    }
    let circle = serve("app.real.example CNAME back.real.example");
    for _ in 0..2 {
        let reply = ask(circle.dns, &recursive("back.real.example", "A")).unwrap();
        assert!(reply.answers.len() < 50 && !summary(&reply).contains("192."), "{reply}");
    }
}

#[test]
fn only_listed_networks_may_use_it() {
    let files = Files::new();
    let upstream = upstream(&files);
    let config = files
        .write("z.toml", format!("forward = ['{}']\nforward-for = ['127.0.0.9']", upstream.dns));
    let server = Zonelet::serve(["--config", &config]);
    let reply = ask(server.dns, &recursive("www.real.example", "A")).unwrap();
    assert_eq!((summary(&reply).as_str(), reply.metadata.recursion_available), ("REFUSED", false));
}

#[test]
fn a_reverse_network_hides_none_of_its_neighbours() {
    let records = ["70.113.0", "7.113.0"]
        .map(|it| format!("--record={it}.203.in-addr.arpa PTR real.example"));
    let upstream = Zonelet::serve(records);
    let files = Files::new();
    let lines = "[[zone]]\nname = 'nip.io'\nreverse = ['203.0.113.64/26']";
    let flags = ["--config", &files.write("z.toml", lines), "--forward", &upstream.dns.to_string()];
    let server = Zonelet::serve(flags);
    assert_eq!(resolve(server.dns, "70.113.0.203.in-addr.arpa", "PTR"), "203-0-113-70.nip.io.");
    assert_eq!(resolve(server.dns, "7.113.0.203.in-addr.arpa", "PTR"), "real.example.");
}

#[test]
fn a_zone_that_falls_through_hides_only_its_own_hosts() {
    let (files, ours) = (Files::new(), Files::new());
    let upstream = upstream(&files);
    let zone = ours.zone("real.example", "app A 10.0.0.2\nx.www TXT t\nnew.dev A 10.0.0.3");
    let config = ours.write("z.toml", "[[zone]]\nname = 'real.example'\nfall-through = true");
    let server = Zonelet::serve([
        "--config",
        &config,
        "--zone-file",
        &zone,
        "--forward",
        &upstream.dns.to_string(),
    ]);
    for (name, rtype, answer) in [
        ("app.real.example", "A", "10.0.0.2"),
        ("app.real.example", "AAAA", "NODATA"),
        ("www.real.example", "A", "192.0.2.1"),
        ("real.example", "A", "192.0.2.9"),
        ("real.example", "MX", "1 www.real.example."),
        ("no.real.example", "A", "NXDOMAIN"),
        ("new.dev.real.example", "TXT", "NODATA"),
        ("dev.real.example", "A", "NODATA"),
        ("back.real.example", "A", "10.0.0.2 app.real.example."),
        ("back.real.example", "AAAA", "app.real.example."),
        ("spelled.real.example", "A", "10.0.0.1 10.0.0.1.nip.io."),
    ] {
        assert_eq!(resolve(server.dns, name, rtype), answer, "{name} {rtype}");
    }
    assert_eq!(resolve(server.dns, "big.real.example", "A").split(' ').count(), 200);
    for (question, code) in
        [("www.real.example", "FORWARDED"), ("app.real.example&type=AAAA", "NOERROR")]
    {
        let explained = server.get(&format!("/admin/explain?name={question}")).1;
        assert_contains(&explained, &format!(r#""code":"{code}""#));
    }
    let unasked = exchange_udp(server.dns, &question("other.example", "A").to_vec().unwrap());
    assert_contains(&String::from_utf8_lossy(&unasked.unwrap()), "recursion was not asked for");

    let alone = run(zonelet().args(["check", "--config", &config]));
    assert_contains(&alone.stderr, "nothing to fall through to; set --forward");
    assert_eq!(alone.stdout, "ok: 3 zones, 9 records, 1 warning\n");
}

#[test]
fn a_dead_upstream_is_passed_over_and_slows_no_own_name() {
    let files = Files::new();
    let (upstream, (dead, dead_address)) = (upstream(&files), silent());
    let server =
        Zonelet::serve(["--forward", &dead_address, "--forward", &upstream.dns.to_string()]);
    let mut stream = connect(server.dns).unwrap();
    let queries = [recursive("www.real.example", "A"), recursive("10.0.0.1.nip.io", "A")];
    std::io::Write::write_all(&mut stream, &queries.map(|q| framed(&q.to_vec().unwrap())).concat())
        .unwrap();
    stream.shutdown(std::net::Shutdown::Write).unwrap();
    let replies =
        [(); 2].map(|()| summary(&Message::from_vec(&read_frame(&mut stream).unwrap()).unwrap()));
    assert_eq!(replies, ["10.0.0.1", "192.0.2.1"], "our own name overtakes");

    server.process.wait_for_log(&format!("the upstream {dead_address} failed"));
    assert_eq!(resolve(server.dns, "app.real.example", "A"), "192.0.2.2");
    dead.set_nonblocking(true).unwrap();
    let mut buffer = [0; 512];
    while let Ok(length) = dead.recv(&mut buffer) {
        let asked = Message::from_vec(&buffer[..length]).unwrap().queries[0].name.to_string();
        assert_ne!(asked, "app.real.example.", "the one that is down is asked last");
    }
}

#[test]
fn ids_and_ports_are_fresh_and_replies_must_fit_the_question() {
    let ((upstream, address), (client, _)) = (silent(), silent());
    let server = Zonelet::serve(["--forward", &address]);
    let (mut ids, mut ports) = (HashSet::new(), HashSet::new());
    for round in 0..20 {
        let mut query = recursive(&format!("q{round}.example"), "A");
        query.metadata.id = 7;
        client.send_to(&query.to_vec().unwrap(), server.dns).unwrap();
        // On a busy machine, resends and checks may come first.
        let label = format!("q{round}\x07").into_bytes();
        let mut arrivals = std::iter::repeat_with(|| receive(&upstream));
        let (mut packet, from) = arrivals.find(|it| it.0[13..].starts_with(&label)).unwrap();
        ids.insert([packet[0], packet[1]]);
        ports.insert(from.port());
        packet[2] |= 0x80;
        for wrong_at in [0, 14] {
            let mut forged = packet.clone();
            forged[wrong_at] ^= 1;
            upstream.send_to(&forged, from).unwrap();
        }
        packet[3] |= 3;
        upstream.send_to(&packet, from).unwrap();
        let reply = Message::from_vec(&receive(&client).0).unwrap();
        assert_eq!((reply.metadata.id, summary(&reply).as_str()), (7, "NXDOMAIN"));
    }
    assert!(ids.len() > 15 && ports.len() > 15, "{ids:?} {ports:?}");
}

#[test]
fn too_many_waiting_queries_fail_with_a_reason() {
    let ((_upstream, address), (client, _)) = (silent(), silent());
    let server = Zonelet::serve(["--forward", &address]);
    let mut reasons = HashSet::new();
    for round in 0..300 {
        client
            .send_to(&recursive(&format!("q{round}.example"), "A").to_vec().unwrap(), server.dns)
            .unwrap();
        if round % 50 == 0 {
            assert_eq!(resolve(server.dns, "10.0.0.1.nip.io", "A"), "10.0.0.1");
        }
    }
    while reasons.len() < 2 {
        let reply = receive(&client).0;
        assert_eq!(summary(&Message::from_vec(&reply).unwrap()), "SERVFAIL");
        let text = String::from_utf8_lossy(&reply).into_owned();
        reasons.insert(
            ["too many requests", "no upstream"]
                .into_iter()
                .find(|part| text.contains(part))
                .unwrap(),
        );
    }
}

#[test]
fn a_loop_is_ended_and_named() {
    let (relay, address) = silent();
    let server = Zonelet::serve(["--no-synthesize", "--forward", &address]);
    let back = server.dns;
    std::thread::spawn(move || {
        let mut packet = [0; 1500];
        while let Ok(length) = relay.recv(&mut packet) {
            if packet[2] & 0x80 == 0 {
                relay.send_to(&packet[..length], back).unwrap();
            }
        }
    });
    assert_eq!(resolve(server.dns, "round.example", "A"), "SERVFAIL");
    server.process.wait_for_log(&format!("forwarding loop: {address} sends queries back here"));
    assert_eq!(resolve(server.dns, "again.example", "A"), "SERVFAIL");
    let status = status(&server);
    assert!(status["queries"].as_u64().unwrap() < 30, "{}", status["queries"]);
    assert_contains(
        &doctor(&server),
        &format!("PROBLEM upstreams {address} sends queries back here"),
    );
}

#[test]
fn the_doctor_tries_each_upstream() {
    let (dead, live) = (format!("127.0.0.1:{}", free_port()), Zonelet::serve(["--zone=."]));
    let server =
        Zonelet::serve(["--no-synthesize", "--forward", &format!("{},corp={dead}", live.dns)]);
    let said = doctor(&server);
    assert_contains(&said, &format!("ok      upstreams {} works", live.dns));
    assert_contains(&said, &format!("PROBLEM upstreams {dead}, for corp, cannot be reached"));
}

#[test]
fn without_a_network_it_serves_its_own_names_and_says_what_it_waits_for() {
    let files = Files::new();
    let flags =
        ["--forward=system", "--resolv-file", &files.path("resolv.conf").display().to_string()];
    let server =
        Zonelet::serve([&flags[..], &["--no-synthesize", "--record=db.test 10.0.0.7"]].concat());
    assert_eq!(
        ["db.test", "a.example"].map(|it| resolve(server.dns, it, "A")),
        ["10.0.0.7", "SERVFAIL"]
    );
    assert_contains(&doctor(&server), "PROBLEM upstreams system has no server");

    files.write("resolv.conf", "\u{feff}nameserver\t127.0.0.77# a\rnameserver 127.0.0.78:53\r\n");
    server.process.wait_for_log("forwarded to 127.0.0.77:53\n");
    let checked = run(zonelet().arg("check").args(flags));
    assert_contains(&checked.stderr, "resolv.conf:2: warning: this line is skipped");
    assert_eq!(checked.code, Some(0));
}

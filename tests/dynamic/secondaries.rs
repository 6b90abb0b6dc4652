//! zonelet as the secondary of Knot, of PowerDNS, and of primaries that misbehave.

use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::process::Command;
use std::sync::mpsc;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::lab::{Api, Folder, SECRET, dig, key_flag, nsupdate, replace, serial, start};
use super::powerdns::PowerDns;
use super::signing::{record, wire};
use super::transfers::transferred;
use crate::support::{
    Process, Zonelet, assert_contains, eventually_eq, framed, free_port, program, read_frame, run,
    zonelet,
};

fn zone_text(serial: u32, timers: &str, records: &str) -> String {
    format!("$TTL 60\n@ SOA ns h {serial} {timers} 60\n@ NS ns\nns A 10.0.0.53\n{records}\n")
}

/// A Knot that has `knot/p.test.zone`, keeps its differences, and takes the key `sha256`.
fn knot_primary(folder: &Folder, address: SocketAddr, notify: u16, more: &str) -> Process {
    let config = format!(
        "server:\n  listen: 127.0.0.1@{}\n  rundir: {home}\n  udp-workers: 1\n  tcp-workers: 1\n\
         log:\n  - target: stderr\n    any: info\n\
         database:\n  storage: {home}\n\
         key:\n  - id: sha256\n    algorithm: hmac-sha256\n    secret: {SECRET}\n\
         remote:\n  - id: copy\n    address: 127.0.0.1@{notify}\n    key: sha256\n\
         acl:\n  - id: transfer\n    key: sha256\n    action: transfer\n\
         zone:\n  - domain: p.test\n    storage: {home}\n    notify: copy\n    acl: transfer\n\
         \x20   zonefile-load: difference\n    zonefile-sync: -1\n{more}",
        address.port(),
        home = folder.path("knot").display(),
    );
    let config = folder.write("knot/knot.conf", config);
    let knot = Process::spawn(Command::new(program("knotd")).arg("-c").arg(config));
    knot.wait_for_log("loaded, serial");
    knot
}

fn loopback() -> SocketAddr {
    SocketAddr::from(([127, 0, 0, 1], free_port()))
}

fn whole(server: SocketAddr, zone: &str) -> String {
    let said = dig(server, &format!("{} {zone} AXFR", key_flag("sha256")));
    transferred(&said).unwrap().join("\n")
}

fn refreshes(server: &Zonelet, outcome: &str) -> u32 {
    let (metrics, name) =
        (server.get("/metrics").1, format!("refreshes_total{{outcome=\"{outcome}\"}} "));
    metrics.split_once(&name).map_or(0, |(_, rest)| rest.lines().next().unwrap().parse().unwrap())
}

#[test]
#[ignore = "needs knotd"]
fn it_follows_knot_by_notify_and_keeps_its_copy_over_a_restart() {
    let (primary, own) = (loopback(), loopback());
    let folder = Folder::with_config("[dynamic]\nsecondary-key = \"sha256\"");
    let many: String = (0..3000).map(|n| format!("h{n} TXT \"{n:060}\"\n")).collect();
    let write = |serial, records| {
        folder.write(
            "knot/p.test.zone",
            zone_text(serial, "3600 3600 86400", &format!("{many}{records}")),
        )
    };
    write(1, "old A 10.0.0.1\n*.w CNAME old\nodd TYPE65280 \\# 2 beef");
    let mut knot = knot_primary(&folder, primary, own.port(), "");
    let serve = |flags: &str| {
        let flags = format!("--listen {own} {flags}");
        Zonelet::spawn(folder.command().args(flags.split_whitespace())).ready()
    };
    let mut server = serve(&format!("--secondary p.test={primary}"));
    server.wait_for("x.w.p.test", "CNAME", "old.p.test.");
    assert_eq!(whole(own, "p.test"), whole(primary, "p.test"));

    write(2, "new 30 A 10.0.0.2\n*.w A 10.0.0.3");
    knot.signal(Signal::SIGHUP);
    server.wait_for("new.p.test", "A", "10.0.0.2");
    assert_eq!(whole(own, "p.test"), whole(primary, "p.test"));
    assert_eq!([refreshes(&server, "complete"), refreshes(&server, "incremental")], [1, 1]);

    let api = Api(server.http);
    assert_eq!(api.get("zones/p.test")["kind"], "Slave");
    assert_contains(&api.try_patch("p.test", &[]).text, "change it on its primary");
    api.expect(422, "DELETE", "zones/p.test", &Value::Null);
    let update = nsupdate(own, &[&key_flag("sha256")], "zone p.test\nadd x.p.test 1 A 10.0.0.1");
    assert_eq!(update, "REFUSED");
    for (flags, code) in
        [("-b127.0.0.2 p.test", "REFUSED"), ("lab.test", "NOTAUTH"), ("p.test", "NOERROR")]
    {
        assert!(dig(own, &format!("+opcode=notify {flags} SOA")).contains(code));
    }

    knot.terminate();
    server.process.terminate();
    let mut server = serve(&format!("--secondary p.test={primary}"));
    assert_eq!(server.short("new.p.test", "A"), "10.0.0.2");
    eventually_eq(true, || server.get("/admin/status").1.contains("p.test: error: its primary"));
    server.process.terminate();
    assert_eq!(serve("").short("new.p.test", "A"), "REFUSED");
    assert_eq!(
        serve(&format!("--secondary p.test={primary}")).short("new.p.test", "A"),
        "10.0.0.2"
    );
}

#[test]
#[ignore = "needs knotd"]
fn the_soas_timers_rule_refresh_retry_and_expiry() {
    let (primary, folder) =
        (loopback(), Folder::with_config("[dynamic]\nsecondary-key = \"sha256\""));
    let write =
        |serial, records| folder.write("knot/p.test.zone", zone_text(serial, "1 1 3", records));
    write(1, "");
    let server =
        Zonelet::spawn(folder.command().arg(format!("--secondary=p.test={primary}"))).ready();
    server.wait_for("ns.p.test", "A", "SERVFAIL");
    let mut knot = knot_primary(&folder, primary, free_port(), "");
    server.wait_for("ns.p.test", "A", "10.0.0.53");
    write(2, "new A 10.0.0.2");
    knot.signal(Signal::SIGHUP);
    server.wait_for("new.p.test", "A", "10.0.0.2");
    knot.terminate();
    server.process.wait_for_log("p.test has expired");
    assert_eq!(server.short("new.p.test", "A"), "SERVFAIL");
    let _knot = knot_primary(&folder, primary, free_port(), "");
    server.wait_for("new.p.test", "A", "10.0.0.2");
}

#[test]
#[ignore = "needs knotd"]
fn a_signed_zone_is_stored_whole_and_a_wrong_key_is_named() {
    let (primary, folder) = (loopback(), Folder::with_config(""));
    folder.write("knot/p.test.zone", zone_text(1, "3600 3600 86400", "w CNAME ns"));
    let _knot = knot_primary(&folder, primary, free_port(), "    dnssec-signing: on\n");
    let mut server = folder.serve();
    let api = Api(server.http);
    let zone = json!({ "name": "p.test.", "kind": "Secondary", "masters": [primary], "slave_tsig_key_ids": ["sha512."] });
    api.expect(201, "POST", "zones", &zone);
    server.process.wait_for_log("BADKEY to the key sha512");
    api.expect(204, "PUT", "zones/p.test", &json!({ "slave_tsig_key_ids": ["sha256."] }));
    server.wait_for("w.p.test", "CNAME", "ns.p.test.");
    server.process.terminate();
    let server = folder.serve();
    assert_eq!(whole(server.dns, "p.test"), whole(primary, "p.test"));

    // Once it is a primary, the signatures that are left do not stand in a new CNAME's way.
    Api(server.http).expect(204, "PUT", "zones/p.test", &json!({ "kind": "Native" }));
    let script = "zone p.test\ndelete w.p.test CNAME\nadd w.p.test 1 CNAME other.test";
    let said = nsupdate(server.dns, &[&key_flag("sha256")], script);
    assert_eq!([said, server.short("w.p.test", "CNAME")], ["NOERROR", "other.test."]);
}

#[test]
#[ignore = "needs sqlite3"]
fn it_follows_powerdns_and_retrieves_on_demand() {
    let powerdns = PowerDns::start("");
    let (server, api, _folder) = start("");
    for api in [powerdns.api, api] {
        api.create_key("xfr");
    }
    let zone = json!({
        "name": "p.test.", "kind": "Master", "soa_edit_api": "", "serial": 3, "master_tsig_key_ids": ["xfr."],
        "nameservers": ["ns.test."], "rrsets": [replace("w.p.test.", "A", &["10.0.0.1"])],
    });
    powerdns.api.expect(201, "POST", "zones", &zone);
    let zone = json!({ "name": "p.test.", "kind": "Slave", "masters": ["127.0.0.1:1", powerdns.dns], "slave_tsig_key_ids": ["xfr."] });
    api.expect(201, "POST", "zones", &zone);
    server.wait_for("w.p.test", "A", "10.0.0.1");
    assert_eq!(api.records("p.test"), powerdns.api.records("p.test"));
    assert!(api.get("zones/p.test")["last_check"].as_u64() > Some(0));

    // The serial stands still, so only a retrieval brings this.
    powerdns.api.patch("p.test", &[replace("w.p.test.", "A", &["10.0.0.2"])]);
    api.expect(200, "PUT", "zones/p.test/axfr-retrieve", &Value::Null);
    server.wait_for("w.p.test", "A", "10.0.0.2");

    let soa = replace("p.test.", "SOA", &["ns.test. h.test. 9 3600 3600 86400 60"]);
    powerdns.api.patch("p.test", &[soa, replace("w.p.test.", "A", &["10.0.0.3"])]);
    dig(server.dns, "+opcode=notify p.test SOA");
    server.wait_for("w.p.test", "A", "10.0.0.3");
    api.expect(204, "PUT", "zones/p.test", &json!({ "kind": "Master" }));
    api.patch("p.test", &[replace("w.p.test.", "A", &["10.0.0.4"])]);
    api.expect(422, "PUT", "zones/p.test/axfr-retrieve", &Value::Null);
}

fn soa(serial: u32) -> Vec<u8> {
    expiring_soa(serial, 86400)
}

fn expiring_soa(serial: u32, expire: u32) -> Vec<u8> {
    let numbers = [serial, 3600, 3600, expire, 60].map(u32::to_be_bytes).concat();
    record("p.test", 6, 1, 60, &[wire("ns.test"), wire("h.test"), numbers].concat())
}

/// The messages of a reply, each a list of records.
type Script = Box<dyn Fn() -> Box<dyn Iterator<Item = Vec<Vec<u8>>>> + Send>;

/// A primary that plays its latest script to each request, and then keeps silent or hangs up.
fn scripted_primary() -> (SocketAddr, mpsc::Sender<(Script, bool)>) {
    let (listener, (sender, scripts)) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let (mut latest, mut open): ((Script, bool), _) = (scripts.recv().unwrap(), Vec::new());
        for mut stream in listener.incoming().flatten() {
            latest = scripts.try_iter().last().unwrap_or(latest);
            let request = read_frame(&mut stream).unwrap();
            _ = latest.0().try_for_each(|records| {
                let header =
                    [request[0], request[1], 0x84, 0, 0, 0, 0, records.len() as u8, 0, 0, 0, 0];
                stream.write_all(&framed(&[&header[..], &records.concat()].concat()))
            });
            open.extend(latest.1.then_some(stream));
        }
    });
    (address, sender)
}

#[test]
#[ignore = "needs dig"]
fn a_broken_oversized_or_stalled_transfer_keeps_the_last_good_copy() {
    let (primary, scripts) = scripted_primary();
    let play = |records: Vec<Vec<u8>>, stalls| {
        let messages = move || Box::new(records.clone().into_iter().map(|one| vec![one])) as _;
        scripts.send((Box::new(messages), stalls)).unwrap();
    };
    let host = |last| host("w", last);
    play(vec![soa(1), host(1), record("elsewhere.test", 1, 1, 60, &[0; 4]), soa(1)], false);
    let folder = Folder::with_config("");
    let server =
        Zonelet::spawn(folder.command().arg(format!("--secondary=p.test={primary}"))).ready();
    server.wait_for("w.p.test", "A", "10.0.0.1");
    let expect_fault = |cause| {
        Api(server.http).expect(200, "PUT", "zones/p.test/axfr-retrieve", &Value::Null);
        server.process.wait_for_log(cause);
        assert_eq!(
            (server.short("w.p.test", "A"), serial(server.dns, "p.test")),
            ("10.0.0.1".into(), 1)
        );
    };
    for (records, stalls, cause) in [
        (vec![soa(2), host(2)], false, "closed the connection before the zone's end"),
        (vec![host(2), soa(2)], false, "does not start with the SOA"),
        (vec![soa(2), host(2), soa(3)], false, "serials in its reply do not fit"),
        (vec![soa(2), record("w.p.test", 1, 1, 60, &[1]), soa(2)], false, "this is not A data"),
        (vec![soa(2), vec![0xff; 5]], false, "a malformed message"),
        (vec![soa(2), host(2)], true, "it was silent for 10s"),
    ] {
        play(records, stalls);
        expect_fault(cause);
    }
    let large = record("w.p.test", 10, 1, 60, &[0; 60_000]);
    let endless = move || {
        Box::new([vec![soa(2)]].into_iter().chain(std::iter::repeat(vec![large.clone()]))) as _
    };
    scripts.send((Box::new(endless), false)).unwrap();
    expect_fault("a transfer is limited to");

    // The retrieval is still owed, so the next check takes the zone though its serial is the same.
    play(vec![soa(1), host(3), soa(1)], false);
    dig(server.dns, "+opcode=notify p.test SOA");
    server.wait_for("w.p.test", "A", "10.0.0.3");
}

#[test]
fn an_unsigned_reply_to_a_signed_request_is_not_taken() {
    let (primary, scripts) = scripted_primary();
    scripts.send((Box::new(|| Box::new([vec![soa(1), soa(1)]].into_iter())), false)).unwrap();
    let (server, ..) =
        &start(&format!("[dynamic]\nsecondary = [\"p.test={primary}\"]\nsecondary-key = \"md5\""));
    server.process.wait_for_log("its reply is not signed");
    assert_eq!(server.short("p.test", "SOA"), "SERVFAIL");
}

#[test]
fn a_secondary_never_takes_the_place_of_records_that_are_here() {
    let (mut server, api, folder) = start("");
    api.create_zone("a.test.");
    server.process.terminate();
    let server = Zonelet::spawn(
        folder.command().arg("--secondary=a.test=127.0.0.1:1,file.test=127.0.0.1:1"),
    )
    .ready();
    server.process.wait_for_log("a.test: error: it is not followed, since records were written");
    server.process.wait_for_log("file.test: error: it is not followed, since a zone file has it");
    assert_eq!(server.short("a.test", "NS"), "ns.elsewhere.test.");
    let ran = run(zonelet().args(["check", "--secondary", "a.test"]));
    assert_contains(&ran.stderr, "as in lab.test=10.0.0.1");
}

fn host(name: &str, last: u8) -> Vec<u8> {
    record(&format!("{name}.p.test"), 1, 1, 60, &[10, 0, 0, last])
}

/// A script that gives each of these replies once, and then the last again.
fn in_turn(replies: Vec<Vec<Vec<u8>>>) -> Script {
    let turn = std::cell::Cell::new(0);
    Box::new(move || {
        let reply = &replies[turn.replace(turn.get() + 1).min(replies.len() - 1)];
        Box::new([reply.clone()].into_iter())
    })
}

#[test]
fn what_does_not_fit_the_copy_is_fetched_whole_or_named() {
    let (primary, scripts) = scripted_primary();
    let play = |replies| scripts.send((in_turn(replies), false)).unwrap();
    let whole = |serial: u8| vec![soa(serial.into()), host("w", serial), soa(serial.into())];
    let clash =
        [record("c.p.test", 5, 1, 60, &wire("a.test")), record("c.p.test", 16, 1, 60, b"\x01a")];
    play(vec![[&[soa(1), host("w", 1)], &clash[..], &[soa(1)]].concat()]);
    let (server, ..) = &start(&format!("[dynamic]\nsecondary = ['p.test={primary}']"));
    server.wait_for("w.p.test", "A", "10.0.0.1");
    server.process.wait_for_log("left out, first c.p.test. TXT");

    let notify = || {
        let mut notice = crate::support::question("p.test", "SOA");
        notice.metadata.op_code = hickory_proto::op::OpCode::Notify;
        crate::support::ask(server.dns, &notice).unwrap();
    };
    let unfit = vec![soa(3), soa(2), host("other", 9), soa(3), host("w", 9), soa(3)];
    for (serial, differences) in [(2, vec![soa(2), soa(2)]), (3, unfit)] {
        play(vec![differences, whole(serial)]);
        notify();
        server.wait_for("w.p.test", "A", &format!("10.0.0.{serial}"));
    }
    play(vec![whole(1)]);
    notify();
    assert_contains(&server.process.wait_for_log("has gone back from 3 to 1"), "zone p.test");
}

#[test]
fn no_copy_is_served_that_is_missing_or_has_expired() {
    let (primary, scripts) = scripted_primary();
    let config = format!("[dynamic]\nsecondary = ['p.test={primary}']\n[[zone]]\nname = 'p.test'");
    let (mut server, api, folder) = start(&config);
    let answers = |server: &Zonelet| ["w.p.test", "ns.p.test"].map(|name| server.short(name, "A"));
    assert_eq!(answers(&server), ["SERVFAIL"; 2]);
    let zone = vec![expiring_soa(1, 3), host("w", 1), expiring_soa(1, 3)];
    // The second transfer never ends.
    scripts.send((in_turn(vec![zone.clone(), vec![soa(2)]]), true)).unwrap();
    eventually_eq(["10.0.0.1", "NXDOMAIN"], || answers(&server));
    api.expect(200, "PUT", "zones/p.test/axfr-retrieve", &Value::Null);
    server.process.wait_for_log("p.test has expired");
    assert!(!server.process.log().contains("silent"));
    assert_eq!(answers(&server), ["SERVFAIL"; 2]);
    server.process.terminate();

    scripts.send((in_turn(vec![zone, vec![soa(2)]]), true)).unwrap();
    let mut server = folder.serve();
    server.wait_for("w.p.test", "A", "10.0.0.1");
    let fetched = std::time::Instant::now();
    server.process.terminate();
    eventually_eq(true, || fetched.elapsed().as_secs() >= 3);
    assert_eq!(answers(&folder.serve()), ["SERVFAIL"; 2]);
}

#[test]
fn a_silent_primary_holds_up_only_its_own_zones() {
    let (silent, (primary, scripts)) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), scripted_primary());
    scripts.send((in_turn(vec![vec![soa(1), host("w", 1), soa(1)]]), false)).unwrap();
    let others = (0..16).map(|n| format!("a{n}.test={}", silent.local_addr().unwrap()));
    let zones = Vec::from_iter(others.chain([format!("p.test={primary}")]));
    let (server, ..) = &start(&format!("[dynamic]\nsecondary = {zones:?}"));
    server.wait_for("w.p.test", "A", "10.0.0.1");
    assert!(!server.process.log().contains("silent"));
}

#[cfg(feature = "kubernetes")]
#[test]
fn a_configured_zone_that_is_deleted_comes_back() {
    let (primary, scripts) = scripted_primary();
    scripts.send((in_turn(vec![vec![soa(1), host("w", 1), soa(1)]]), false)).unwrap();
    let install =
        super::install::Install::new(crate::support::cluster::Cluster::shared(), "following");
    let server = install.spawn(&[&format!("--secondary=p.test={primary}")]).ready();
    server.wait_for("w.p.test", "A", "10.0.0.1");
    install.cluster.delete(&install.path_of(&install.config_maps()[0]));
    eventually_eq(2, || refreshes(&server, "complete"));
    assert_eq!(server.short("w.p.test", "A"), "10.0.0.1");
}

//! AXFR, IXFR and NOTIFY.

use std::fmt::Write as _;
use std::io::Write as _;
use std::net::{SocketAddr, UdpSocket};
use std::process::Command;

use hickory_proto::op::{Message, OpCode};
use serde_json::Value;

use super::lab::{Api, Folder, SECRET, ZONE_FILE, delete, dig, key_flag, replace, start};
use super::signing::{NOERROR, PROPERLY, SERVFAIL, rcode, transfer_query};
use crate::support::{
    PATIENCE, Process, Zonelet, assert_contains, connect, eventually_eq, framed, free_port,
    program, read_frame, short,
};

/// The records that `dig` got, sorted, less the SOAs; or `None` if the transfer failed.
pub fn transferred(said: &str) -> Option<Vec<&str>> {
    assert!(!said.contains("verif") && !said.contains("could not be validated"), "{said}");
    let is_record = |line: &&str| line.contains(" IN ") && !line.starts_with(';');
    let mut records: Vec<_> =
        said.lines().filter(is_record).filter(|r| !r.contains(" SOA ")).collect();
    records.sort();
    said.contains("XFR size").then_some(records)
}

/// A Knot that follows these zones, with the key `sha256`.
pub fn knot(folder: &Folder, address: SocketAddr, primary: SocketAddr, zones: &[&str]) -> Process {
    let (home, port) = (folder.path("knot"), address.port());
    let zones: String = zones.iter().map(|zone| format!("  - domain: {zone}\n")).collect();
    let config = format!(
        "server:\n  listen: 127.0.0.1@{port}\n  rundir: {home}\n  udp-workers: 1\n  tcp-workers: 1\n\
         log:\n  - target: stderr\n    any: info\n\
         database:\n  storage: {home}\n\
         key:\n  - id: sha256\n    algorithm: hmac-sha256\n    secret: {SECRET}\n\
         remote:\n  - id: primary\n    address: 127.0.0.1@{}\n    key: sha256\n\
         acl:\n  - id: notify\n    key: sha256\n    action: notify\n\
         template:\n  - id: default\n    storage: {home}\n    master: primary\n    acl: notify\n\
         \x20   zonefile-sync: -1\n    journal-content: none\n    refresh-min-interval: 3600\n\
         zone:\n{zones}",
        primary.port(),
        home = home.display(),
    );
    let config = folder.write("knot/knot.conf", config);
    Process::spawn(Command::new(program("knotd")).arg("-c").arg(config))
}

#[test]
#[ignore = "needs dig"]
fn an_alias_is_written_by_api_and_transferred_as_addresses() {
    let (server, api, _folder) = start("[dynamic]\nallow-transfer = [\"127.0.0.1\"]");
    api.create_zone("made.test.");
    let set_alias = |target| api.patch("made.test", &[replace("made.test.", "ALIAS", &[target])]);
    set_alias("app.10.0.0.5.nip.io.");
    assert_eq!(server.short("made.test", "A"), "10.0.0.5");
    assert_contains(&api.records("made.test").join("\n"), "ALIAS app.10.0.0.5.nip.io.");
    let said = dig(server.dns, "made.test AXFR");
    let records = transferred(&said).unwrap();
    assert!(records.iter().any(|it| it.starts_with("made.test.") && it.ends_with(" A 10.0.0.5")));
    assert!(!said.contains("TYPE65401"), "{said}");

    set_alias("elsewhere.example.");
    assert_eq!(server.short("made.test", "A"), "SERVFAIL");
    assert_eq!(transferred(&dig(server.dns, "made.test AXFR")), None);
    api.patch("made.test", &[delete("made.test.", "ALIAS")]);
    assert_eq!(server.short("made.test", "A"), "NODATA");
    assert!(transferred(&dig(server.dns, "made.test AXFR")).is_some());
}

/// Knot refreshes only once an hour here, so each change reaches it by a signed NOTIFY.
#[test]
#[ignore = "needs knotd"]
fn a_knot_secondary_follows_zones_of_every_kind() {
    let secondary = SocketAddr::from(([127, 0, 0, 1], free_port()));
    let (server, api, folder) =
        start(&format!("[dynamic]\nnotify = [\"{secondary}\"]\nnotify-key = \"sha256\""));
    api.create_zone("made.test.");
    let zones = ["made.test", "lab.test", "file.test"];
    let _knot = knot(&folder, secondary, server.dns, &zones);
    for zone in zones {
        eventually_eq(server.short(zone, "NS"), || short(secondary, zone, "NS"));
    }
    for address in ["10.0.0.1", "10.0.0.2"] {
        for zone in ["made.test", "lab.test"] {
            api.patch(zone, &[replace(&format!("w.{zone}."), "A", &[address])]);
            eventually_eq(address, || short(secondary, &format!("w.{zone}"), "A"));
        }
    }
    api.patch("made.test", &[delete("w.made.test.", "A")]);
    eventually_eq("NXDOMAIN", || short(secondary, "w.made.test", "A"));
    assert_eq!(api.get("zones/made.test")["notified_serial"], 4);
    folder.write("file.test.zone", ZONE_FILE.replace(" 7 ", " 8 ") + "new A 10.0.0.8\n");
    eventually_eq("10.0.0.8", || short(secondary, "new.file.test", "A"));
    assert_contains(&server.get("/metrics").1, "zonelet_notifies_total{outcome=\"accepted\"}");
}

#[test]
#[ignore = "needs dig"]
fn a_million_names_reach_knot() {
    let folder = Folder::with_config("");
    let mut text = ZONE_FILE.to_owned();
    for n in 0..1_000_000u32 {
        let [_, b, c, d] = n.to_be_bytes();
        writeln!(text, "h{n} A 10.{b}.{c}.{d}").unwrap();
    }
    folder.write("file.test.zone", text);
    let server = folder.serve();
    let counted = dig(server.dns, &format!("{} +noall +stats file.test AXFR", key_flag("sha256")));
    assert_contains(&counted, "XFR size: 1000004 records");
    let secondary = SocketAddr::from(([127, 0, 0, 1], free_port()));
    let knot = knot(&folder, secondary, server.dns, &["file.test"]);
    knot.wait_for_log("zone updated");
    eventually_eq("10.15.66.63", || short(secondary, "h999999.file.test", "A"));
    for n in (0..1_000_000u32).step_by(997) {
        let [_, b, c, d] = n.to_be_bytes();
        assert_eq!(short(secondary, &format!("h{n}.file.test"), "A"), format!("10.{b}.{c}.{d}"));
    }
}

#[test]
#[ignore = "needs dig"]
fn only_keys_and_listed_networks_may_transfer() {
    let (server, api, _folder) = start(
        "[dynamic]\nallow-transfer = [\"127.0.0.2\"]\n[[dynamic.key]]\nname = \"md5\"\ntransfer = false",
    );
    api.create_key("made");
    let may =
        |flags: &str| transferred(&dig(server.dns, &format!("{flags} file.test AXFR"))).is_some();
    let unlisted = may("");
    let may = |flags: &str| may(flags);
    assert!(!unlisted && may("-b127.0.0.2") && may(&key_flag("sha256")));
    assert!(!may(&format!("-yhmac-md5:md5:{SECRET}")));
    assert!(!may(&format!("-b127.0.0.2 {}", key_flag("made"))));
    api.set_metadata("file.test", "TSIG-ALLOW-AXFR", &["made"]);
    api.set_metadata("file.test", "ALLOW-AXFR-FROM", &["127.0.0.3/32"]);
    assert!(may(&key_flag("made")) && !may(&key_flag("sha256")) && may("-b127.0.0.3") && !may(""));
    assert_contains(&dig(server.dns, "-b127.0.0.2 +comments ns.file.test AXFR"), "NOTAUTH");
}

#[test]
#[ignore = "needs dig"]
fn listed_networks_need_no_key_and_no_data_folder() {
    let folder =
        Folder::with_config("[dynamic]\nallow-transfer = [\"127.0.0.0/8\"]\ndata-dir = \"data\"");
    let server = Zonelet::serve(["--config".into(), folder.path("zonelet.toml")]);
    let said = dig(server.dns, "lab.test AXFR");
    assert_eq!(
        transferred(&said).unwrap(),
        ["lab.test. 60 IN NS ns.lab.test.", "ns.lab.test. 60 IN A 127.0.0.1"]
    );
    assert!(!folder.path("data").exists());
}

#[test]
#[ignore = "needs dig"]
fn a_signed_transfer_is_whole_across_many_messages() {
    let (server, api, _folder) = start("");
    api.create_zone("a.test.");
    let ask =
        |question: &str| dig(server.dns, &format!("{} a.test {question}", key_flag("sha256")));
    assert_eq!(transferred(&ask("AXFR")).unwrap().len(), 1);
    let mut sets: Vec<_> =
        (0..3000).map(|n| replace(&format!("h{n}.a.test."), "A", &["10.0.0.1"])).collect();
    sets.push(replace("big.a.test.", "TXT", &[&format!("\"{}\"", "x".repeat(63_000))]));
    api.patch("a.test", &sets);
    let whole = ask("AXFR");
    assert_eq!(transferred(&whole).unwrap().len(), 3002);
    assert!(whole.matches("ANY TSIG").count() > 2);
    assert_eq!(transferred(&ask("IXFR=0")), transferred(&whole));
    assert_eq!(transferred(&ask("IXFR=1")).unwrap().len(), 3001);
    for question in ["IXFR=2", "IXFR=3", "IXFR=1 +notcp"] {
        let said = ask(question);
        assert_eq!(said.matches(" IN ").count(), 1, "{said}");
        assert_contains(&said, "hostmaster.a.test. 2 10800");
    }
}

#[test]
fn readers_that_stall_hold_a_bounded_number_of_transfers() {
    let folder = Folder::with_config("");
    // More than the sockets' buffers take, so that the transfers cannot end.
    let data = "x".repeat(60_000);
    let records: String = (0..250).map(|n| format!("h{n} TXT {data}\n")).collect();
    folder.write("file.test.zone", ZONE_FILE.to_owned() + &records);
    let server = folder.serve();
    let begin = || {
        let mut stream = connect(server.dns).unwrap();
        stream.write_all(&framed(&PROPERLY.sign(&transfer_query("file.test")))).unwrap();
        stream
    };
    let code = |stream: &mut _| rcode(&read_frame(stream).unwrap());
    // All ask at once, long before the first is dropped for stalling.
    let mut stalled: Vec<_> = (0..17).map(|_| begin()).collect();
    let mut codes: Vec<_> = stalled.iter_mut().map(code).collect();
    codes.sort();
    assert_eq!(codes, [[NOERROR; 16].as_slice(), &[SERVFAIL]].concat());
    Api(server.http).patch("lab.test", &[replace("w.lab.test.", "A", &["10.0.0.1"])]);
    drop(stalled);
    eventually_eq(NOERROR, || code(&mut begin()));
}

#[cfg(feature = "kubernetes")]
#[test]
#[ignore = "needs dig"]
fn generated_zones_transfer_the_cluster_records_that_are_served() {
    let folder = Folder::with_config("");
    let ingress = |name: &str, host: &str, addresses: &str| {
        format!(
            "---\napiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata: {{name: {name}}}\n\
             spec: {{rules: [{{host: '{host}.lab.test'}}]}}\n\
             status: {{loadBalancer: {{ingress: [{addresses}]}}}}\n"
        )
    };
    let objects = [
        ingress("a", "*.apps", "{ip: 10.0.0.5}"),
        ingress("b", "new.apps", ""),
        ingress("c", "new", ""),
    ];
    let manifests = folder.write("objects.yaml", objects.concat());
    let mut command = folder.command();
    command.args(["--fallback-address", "10.0.0.9", "--manifests"]).arg(manifests);
    let server = Zonelet::spawn(&mut command).ready();
    let said = dig(server.dns, &format!("{} lab.test AXFR", key_flag("sha256")));
    let expected = [
        "*.apps.lab.test. 5 IN A 10.0.0.5",
        "lab.test. 60 IN NS ns.lab.test.",
        "new.lab.test. 5 IN A 10.0.0.9",
        "ns.lab.test. 60 IN A 127.0.0.1",
    ];
    assert_eq!(transferred(&said).unwrap(), expected);
}

#[test]
fn a_generated_serial_never_goes_back() {
    let (server, api, folder) = start("");
    for n in 0..30 {
        api.patch("lab.test", &[replace("w.lab.test.", "A", &[&format!("10.0.0.{n}")])]);
    }
    let serial = |api: Api| api.get("zones/lab.test")["serial"].as_u64().unwrap();
    let before = serial(api);
    drop(server);
    assert!(serial(Api(folder.serve().http)) >= before);
}

#[test]
fn notify_is_repeated_until_it_is_answered() {
    let (server, api, _folder) = start("");
    let secondary = UdpSocket::bind("127.0.0.1:0").unwrap();
    secondary.set_read_timeout(Some(PATIENCE)).unwrap();
    api.create_zone("a.test.");
    api.set_metadata("a.test", "ALSO-NOTIFY", &[&secondary.local_addr().unwrap().to_string()]);
    api.expect(200, "PUT", "zones/a.test/notify", &Value::Null);
    let receive = || {
        let mut packet = [0; 512];
        let (length, from) = secondary.recv_from(&mut packet).unwrap();
        let message = Message::from_vec(&packet[..length]).unwrap();
        assert_eq!(message.metadata.op_code, OpCode::Notify);
        assert_eq!(message.queries[0].name.to_string(), "a.test.");
        (packet[..length].to_vec(), from)
    };
    // The metadata and the route may each have sent one, but only a repeat sends a third.
    let [_, _, third] = [receive(), receive(), receive()];
    let answer = |(mut packet, from): (Vec<u8>, std::net::SocketAddr)| {
        packet[2] |= 0x80;
        secondary.send_to(&packet, from).unwrap();
    };
    answer(third);
    secondary.set_nonblocking(true).unwrap();
    let accepted = "zonelet_notifies_total{outcome=\"accepted\"} 1";
    eventually_eq(true, || {
        // An answer that came too late brings another repeat.
        if secondary.peek(&mut [0]).is_ok() {
            answer(receive());
        }
        server.get("/metrics").1.contains(accepted)
    });
}

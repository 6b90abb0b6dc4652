//! Every change moves a serial, and IXFR sends just the change.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use serde_json::json;

use super::lab::{Folder, ZONE_FILE, delete, dig, key_flag, replace, serial, start};
use super::signing::{NOERROR, add_address, send_signed, transfer_query, update};
use super::transfers::{knot, transferred};
use crate::support::{Zonelet, assert_contains, eventually_eq, free_port, short};

/// A secondary that keeps its records as dig prints them, and asks only for differences.
#[derive(Default)]
pub struct Copy {
    pub serial: u32,
    pub records: BTreeSet<String>,
}

impl Copy {
    /// Returns whether it got differences rather than the whole zone.
    #[track_caller]
    pub fn refresh(&mut self, server: SocketAddr, zone: &str) -> bool {
        let said = dig(server, &format!("{} {zone} IXFR={}", key_flag("sha256"), self.serial));
        assert!(transferred(&said).is_some(), "{said}");
        let lines: Vec<_> =
            said.lines().filter(|it| it.contains(" IN ") && !it.starts_with(';')).collect();
        let serial = |line: &str| {
            line.contains(" SOA ").then(|| line.split(' ').nth(6).unwrap().parse().unwrap())
        };
        let [first, second, .., _] = lines[..] else { return true };
        let is_incremental = serial(second).is_some();
        assert!(serial(first).unwrap() > self.serial);
        self.serial = serial(first).unwrap();
        if !is_incremental {
            self.records.clear();
        }
        let mut is_adding = true;
        for line in &lines[1..] {
            match serial(line) {
                Some(_) => is_adding = !is_adding,
                None if is_adding => assert!(self.records.insert(line.to_string()), "{said}"),
                None => assert!(self.records.remove(*line), "{said}"),
            }
        }
        is_incremental
    }
}

#[test]
#[ignore = "needs dig"]
fn differences_lead_to_the_records_of_a_whole_transfer() {
    let (server, api, _folder) = start("");
    api.create_zone("a.test.");
    let (mut random, mut copy) = (fastrand::Rng::with_seed(16), Copy::default());
    assert!(!copy.refresh(server.dns, "a.test"));
    for _ in 0..25 {
        for _ in 0..random.u8(1..4) {
            let name = format!("h{}.g{}.a.test.", random.u8(..9), random.u8(..2));
            let mut set = replace(&name, "A", &["10.0.0.1", &format!("10.1.0.{}", random.u8(..2))]);
            set["ttl"] = random.u8(1..3).into();
            api.patch("a.test", &[if random.u8(..4) == 0 { delete(&name, "A") } else { set }]);
        }
        assert!(copy.refresh(server.dns, "a.test"));
        let mut whole = Copy::default();
        assert!(!whole.refresh(server.dns, "a.test"));
        assert_eq!((copy.serial, &copy.records), (whole.serial, &whole.records));
    }
}

#[test]
#[ignore = "needs dig"]
fn the_journal_forgets_its_oldest_versions() {
    let folder = Folder::with_config("");
    let server = Zonelet::spawn(folder.command().arg("--ephemeral")).ready();
    let api = super::lab::Api(server.http);
    api.create_zone("a.test.");
    for n in 0..110 {
        api.patch("a.test", &[replace("w.a.test.", "TXT", &[&format!("\"{n}\"")])]);
        assert_eq!(send_signed(server.dns, &transfer_query("a.test")), Some(NOERROR));
    }
    let soas = |held| {
        dig(server.dns, &format!("{} a.test IXFR={held}", key_flag("sha256")))
            .matches(" SOA ")
            .count()
    };
    assert_eq!([soas(5), soas(20)], [2, 4]);
}

#[test]
#[ignore = "needs dig"]
fn a_difference_starts_only_from_the_records_that_a_serial_named() {
    let folder = Folder::with_config("");
    let serve = |record| Zonelet::spawn(folder.command().args(["--record", record])).ready();
    let (mut server, mut copy) = (serve("w.file.test 10.0.0.1"), Copy::default());
    copy.refresh(server.dns, "file.test");
    server.process.terminate();
    let server = serve("w.file.test 10.0.0.2");
    assert!(!copy.refresh(server.dns, "file.test"));
    assert!(copy.records.contains("w.file.test. 5 IN A 10.0.0.2"), "{:?}", copy.records);

    let (api, mut copy) = (super::lab::Api(server.http), Copy::default());
    let set = |name| api.patch("a.test", &[replace(name, "A", &["10.0.0.1"])]);
    api.create_zone("a.test.");
    set("old.a.test.");
    copy.refresh(server.dns, "a.test");
    api.expect(204, "DELETE", "zones/a.test", &json!(null));
    api.create_zone("a.test.");
    ["new.a.test.", "newer.a.test."].into_iter().for_each(set);
    copy.refresh(server.dns, "a.test");
    let mut whole = Copy::default();
    whole.refresh(server.dns, "a.test");
    assert_eq!(copy.records, whole.records);
}

#[test]
#[ignore = "needs knotd"]
fn a_change_that_leaves_the_soa_alone_still_reaches_knot() {
    let secondary = SocketAddr::from(([127, 0, 0, 1], free_port()));
    let (mut server, api, folder) =
        start(&format!("[dynamic]\nnotify = [\"{secondary}\"]\nnotify-key = \"sha256\""));
    let zone = json!({ "name": "off.test.", "kind": "Native", "soa_edit_api": "OFF", "serial": 5, "nameservers": ["ns.test."] });
    api.expect(201, "POST", "zones", &zone);
    let _knot = knot(&folder, secondary, server.dns, &["file.test", "off.test"]);
    eventually_eq("ns.test.", || short(secondary, "off.test", "NS"));
    eventually_eq("10.9.9.9", || short(secondary, "ns.file.test", "A"));
    assert_eq!([serial(secondary, "file.test"), serial(secondary, "off.test")], [7, 5]);

    folder.write("file.test.zone", ZONE_FILE.to_owned() + "new A 10.0.0.8\n");
    api.patch("off.test", &[replace("off.test.", "ALIAS", &["new.file.test."])]);
    eventually_eq("10.0.0.8", || short(secondary, "off.test", "A"));
    folder.write("file.test.zone", ZONE_FILE.to_owned() + "new A 10.0.0.9\n");
    eventually_eq("10.0.0.9", || short(secondary, "off.test", "A"));
    eventually_eq("10.0.0.9", || short(secondary, "new.file.test", "A"));
    assert_contains(&server.get("/metrics").1, "transfers_total{outcome=\"incremental\"}");
    assert_eq!(api.get("zones/off.test")["serial"], 5);
    assert_eq!(api.get("zones/off.test/metadata").as_array().unwrap().len(), 1);

    // So does a change while the server is down, and a higher serial in the file is served as it is.
    let before = serial(server.dns, "file.test");
    server.process.terminate();
    folder.write("file.test.zone", ZONE_FILE);
    let server = folder.serve();
    eventually_eq(before + 1, || serial(server.dns, "file.test"));
    folder.write("file.test.zone", ZONE_FILE.replace(" 7 ", " 100 "));
    eventually_eq(100, || serial(server.dns, "file.test"));
}

#[cfg(feature = "kubernetes")]
#[test]
fn cluster_records_move_a_files_serial_even_without_storage() {
    let folder = Folder::with_config("[dynamic]\nallow-transfer = [\"127.0.0.1\"]");
    let set = |address| {
        folder.write("objects.json", super::lab::ingress("app.file.test", address).to_string())
    };
    let serve = || {
        let flags = "--config zonelet.toml --zone-file file.test.zone --manifests objects.json";
        Zonelet::spawn(Zonelet::command().args(flags.split(' ')).current_dir(folder.path("")))
            .ready()
    };
    set("10.0.0.1");
    let server = serve();
    eventually_eq(true, || serial(server.dns, "file.test") > 7);
    let first = serial(server.dns, "file.test");
    set("10.0.0.2");
    eventually_eq(true, || serial(server.dns, "file.test") > first);
    let second = serial(server.dns, "file.test");
    drop(server);
    let server = serve();
    eventually_eq(true, || serial(server.dns, "file.test") >= second);
}

#[test]
fn each_acknowledged_change_has_a_serial_of_its_own() {
    let (server, api, _folder) = start("[[zone]]\nname = 'file.test'\nwritable = true");
    api.create_zone("a.test.");
    for zone in ["lab.test", "file.test", "a.test"] {
        let mut serials = vec![serial(server.dns, zone)];
        for n in 0..6 {
            let change = add_address(&format!("n{n}.{zone}"), [10, 0, 0, 1]);
            assert_eq!(send_signed(server.dns, &update(zone, &[], &[change])), Some(NOERROR));
            serials.push(serial(server.dns, zone));
        }
        for is_signed in [true, false] {
            api.expect(204, "PUT", &format!("zones/{zone}"), &json!({ "dnssec": is_signed }));
            serials.push(serial(server.dns, zone));
        }
        assert!(serials.is_sorted_by(|a, b| a < b), "{zone}: {serials:?}");
    }
    // A zone that is made again does not repeat the serials that secondaries have.
    assert_eq!(send_signed(server.dns, &transfer_query("a.test")), Some(NOERROR));
    let transferred = serial(server.dns, "a.test");
    api.expect(204, "DELETE", "zones/a.test", &json!(null));
    api.create_zone("a.test.");
    eventually_eq(true, || serial(server.dns, "a.test") > transferred);
}

#[cfg(feature = "kubernetes")]
#[test]
fn a_replica_that_may_not_write_still_moves_its_serials() {
    let install =
        super::install::Install::new(crate::support::cluster::Cluster::shared(), "read-only");
    let write = |line| install.folder.write("file.test.zone", format!("{ZONE_FILE}{line}\n"));
    let file = write("").display().to_string();
    let server = install.spawn(&["--write", "off", "--zone-file", &file]).ready();
    assert_eq!(send_signed(server.dns, &transfer_query("file.test")), Some(NOERROR));
    for line in ["w A 10.0.0.1", "w A 10.0.0.22"] {
        let before = serial(server.dns, "file.test");
        write(line);
        eventually_eq(true, || serial(server.dns, "file.test") > before);
    }
}

#[test]
#[ignore = "needs dig"]
fn a_signed_reply_has_its_cookie() {
    let (server, ..) = &start("cookies = true");
    let said = dig(server.dns, &format!("{} +cookie lab.test SOA", key_flag("sha256")));
    assert!(said.contains("(good)") && said.contains("TSIG PSEUDOSECTION"), "{said}");
    assert!(!said.contains("Couldn't verify"), "{said}");
}

//! Written records in a real cluster, shared by replicas.

use serde_json::{Value, json};

use super::install::Install;
use super::lab::{API_KEY, Api, SECRET, ZONE_FILE, dig, key_flag, nsupdate, replace, serial};
use super::powerdns::{SCHEMA, create_database};
use super::serials::Copy;
use super::signing::{NOERROR, SERVFAIL, add_address, record, send_signed, transfer_query, update};
use crate::support::cluster::Cluster;
use crate::support::{Zonelet, assert_contains, eventually_eq, succeed};

#[test]
#[ignore = "needs nsupdate"]
fn any_replica_takes_a_write_and_all_serve_it() {
    let cluster = Cluster::shared();
    let install = Install::new(cluster, "shared");
    let [(one, first), (two, second)] = [install.replica(), install.replica()];
    first.create_zone("a.test.");
    for (n, (writer, reader)) in
        [(second, first), (first, second)].into_iter().cycle().take(10).enumerate()
    {
        writer.patch("a.test", &[replace("w.a.test.", "A", &[&format!("10.0.0.{n}")])]);
        assert!(reader.records("a.test").contains(&format!("w.a.test. A 10.0.0.{n}")));
    }
    first.patch("lab.test", &[replace("w.lab.test.", "A", &["10.0.0.1"])]);
    assert_eq!(one.short("w.lab.test", "A"), "10.0.0.1");
    two.wait_for("w.lab.test", "A", "10.0.0.1");

    first.create_key("made");
    first.set_metadata("a.test", "TSIG-ALLOW-DNSUPDATE", &["made"]);
    assert!(!json!(install.config_maps()).to_string().contains(SECRET));
    let update = || nsupdate(two.dns, &[&key_flag("made")], "add u.a.test 1 A 10.0.0.2");
    eventually_eq("NOERROR", update);
    assert_eq!(install.replica().0.short("u.a.test", "A"), "10.0.0.2");
    first.expect(204, "DELETE", "tsigkeys/made", &Value::Null);
    eventually_eq(true, || update().contains("BADKEY"));
    second.expect(204, "DELETE", "zones/a.test", &Value::Null);
    one.wait_for("w.a.test", "A", "REFUSED");
    assert_eq!(first.get("zones?zone=a.test."), json!([]));
    assert_eq!(install.config_maps().len(), 1);
}

#[test]
fn racing_writers_on_two_replicas_lose_nothing() {
    let cluster = Cluster::shared();
    let install = Install::new(cluster, "racing");
    let replicas = [install.replica(), install.replica()];
    let new_zone = json!({ "name": "a.test.", "kind": "Native", "soa_edit_api": "INCREASE" });
    let race = |writer: usize| {
        let (server, api) = &replicas[writer % 2];
        let has_created = api.call("POST", "zones", &new_zone).status == 201;
        let mut prizes = 0;
        for n in 0..10 {
            api.patch("a.test", &[replace(&format!("w{writer}-{n}.a.test."), "A", &["10.0.0.1"])]);
            // All four claim the same name, on condition that it is free.
            let name = format!("prize{n}.a.test");
            let (is_free, take) =
                (record(&name, 255, 254, 0, b""), add_address(&name, [10, 0, 0, writer as u8]));
            prizes += usize::from(
                send_signed(server.dns, &update("a.test", &[is_free], &[take])) == Some(NOERROR),
            );
        }
        [usize::from(has_created), prizes]
    };
    let results = std::thread::scope(|scope| {
        [0, 1, 2, 3]
            .map(|writer| scope.spawn(move || race(writer)))
            .map(|done| done.join().unwrap())
    });
    assert_eq!([0, 1].map(|at| results.iter().map(|result| result[at]).sum::<usize>()), [1, 10]);
    for (server, api) in &replicas {
        eventually_eq(true, || server.short("a.test", "SOA").contains(" 51 "));
        assert_eq!(api.records("a.test").len(), 51);
    }
}

#[test]
fn an_unreadable_config_map_is_kept_and_holds_back_nothing_else() {
    let cluster = Cluster::shared();
    let install = Install::new(cluster, "damaged");
    let (server, api) = install.replica();
    let set = [replace("w.lab.test.", "A", &["10.0.0.1"])];
    api.patch("lab.test", &set);
    let path = install.path_of(&install.config_maps()[0]);
    api.create_zone("other.test.");
    for (document, cause) in [(r#"{"format":3}"#, "it has format 3"), ("{", "EOF while parsing")] {
        cluster.patch(&path, &json!({ "data": { "zone.json": document } }));
        assert_contains(&server.process.wait_for_log(cause), "damaged/zonelet-zone-lab-test-");
        assert_eq!(server.short("w.lab.test", "A"), "10.0.0.1");
        assert_eq!(api.try_patch("lab.test", &set).status, 500);
        assert_eq!(cluster.get(&path).unwrap()["data"]["zone.json"], document);
    }
    let (late, late_api) = install.replica();
    assert_eq!(late.short("other.test", "NS"), "ns.elsewhere.test.");
    assert_eq!(
        [late.short("w.lab.test", "A"), late.short("w.other.test", "A")],
        ["SERVFAIL", "NXDOMAIN"]
    );
    late_api.expect(500, "GET", "zones/lab.test", &Value::Null);
    let transfer = |from: &Zonelet, zone| send_signed(from.dns, &transfer_query(zone)).unwrap();
    assert_eq!([transfer(&late, "lab.test"), transfer(&late, "other.test")], [SERVFAIL, NOERROR]);
    assert_eq!(transfer(&server, "lab.test"), NOERROR);

    let format_1 = r#"{"format":1,"zone":"lab.test.",
        "header":{"own_zone":false,"kind":"Native","account":"","metadata":{}},
        "names":{"w.lab.test.":[{"type":"A","ttl":60,"records":["10.0.0.2"]}]}}"#;
    cluster.patch(&path, &json!({ "data": { "zone.json": format_1 } }));
    late.wait_for("w.lab.test", "A", "10.0.0.2");
    eventually_eq(NOERROR, || transfer(&late, "lab.test"));
    cluster.delete(&path);
    server.wait_for("w.lab.test", "A", "NXDOMAIN");
}

#[test]
fn missing_rights_and_write_off_are_explained() {
    let cluster = Cluster::shared();
    let install = Install::without_rights(cluster, "rights");
    let (server, api) = install.replica();
    server.process.wait_for_log("signing and the API's key routes are off");
    let set = [replace("w.lab.test.", "A", &["10.0.0.1"])];
    assert_contains(&api.try_patch("lab.test", &set).text, "grant that right, or use --data-dir");
    let transfer = || send_signed(server.dns, &transfer_query("lab.test")).unwrap();
    assert_eq!(transfer(), SERVFAIL);
    assert_eq!(server.short("w.lab.test", "A"), "SERVFAIL");
    install.grant_rights();
    eventually_eq(204, || api.try_patch("lab.test", &set).status);
    eventually_eq(NOERROR, transfer);

    let reader = install.spawn(&["--write", "off"]).ready();
    assert_eq!(reader.short("w.lab.test", "A"), "10.0.0.1");
    assert_contains(&Api(reader.http).try_patch("lab.test", &set).text, "--write on");
    let on_disk =
        install.spawn(&["--data-dir", install.folder.path("data").to_str().unwrap()]).ready();
    assert_eq!(on_disk.short("w.lab.test", "A"), "NXDOMAIN");
}

#[test]
#[ignore = "needs dig"]
fn an_outage_fails_writes_and_keeps_the_records() {
    let cluster = Cluster::start();
    let install = Install::new(&cluster, "outage");
    let (server, api) = install.replica();
    let set = |address| [replace("w.lab.test.", "A", &[address])];
    api.patch("lab.test", &set("10.0.0.1"));
    let kubeconfig = cluster.kubeconfig_for(crate::support::cluster::ADMIN, "outage");
    cluster.stop_api_server();
    assert_eq!(api.try_patch("lab.test", &set("10.0.0.2")).status, 500);
    assert_eq!(server.short("w.lab.test", "A"), "10.0.0.1");

    let mut command = Zonelet::command();
    command.env("KUBECONFIG", kubeconfig).env("ZONELET_API_KEY", API_KEY);
    command
        .args(["--kubernetes", "--zone", "lab.test", "--tsig-key-file"])
        .arg(install.folder.path("keys"));
    let loading = Zonelet::spawn(&mut command);
    eventually_eq(503, || Api(loading.http).call("GET", "zones", &Value::Null).status);
    assert_eq!(send_signed(loading.dns, &update("lab.test", &[], &[])), Some(SERVFAIL));
    let explained = loading.get("/admin/explain?name=example.com").1;
    assert_contains(&explained, "sources that may bring one are loading");
    let said = dig(loading.dns, &format!("{} +comments lab.test AXFR", key_flag("sha256")));
    assert_contains(&said, "SERVFAIL");
    assert_contains(&said, "Not Ready");
    cluster.start_api_server();
    Api(loading.ready().http).patch("lab.test", &set("10.0.0.3"));
    server.wait_for("w.lab.test", "A", "10.0.0.3");
}

#[test]
#[ignore = "needs sqlite3"]
fn an_import_can_go_into_the_cluster() {
    let cluster = Cluster::shared();
    let install = Install::new(cluster, "imported");
    let rows = format!(
        "INSERT INTO domains (id, name, type) VALUES (1, 'a.test', 'MASTER');
         INSERT INTO records (domain_id, name, type, content, ttl) VALUES (1, 'a.test', 'SOA', 'a b 1 2 3 4 5', 60);
         WITH RECURSIVE up(n) AS (SELECT 1 UNION SELECT n + 1 FROM up WHERE n < 100)
         INSERT INTO records (domain_id, name, type, content, ttl) SELECT 1, n || '.a.test', 'A', '10.0.0.' || n, 60 FROM up;
         INSERT INTO tsigkeys VALUES (1, 'old', 'hmac-md5', '{SECRET}');"
    );
    create_database(&install.folder.path("db"), SCHEMA, &rows);
    let source = install.folder.write("pdns.conf", "launch=gsqlite3\ngsqlite3-database=db");
    succeed(super::import::import(source, &install.folder).arg("--for-kubernetes"));
    let mut kubectl = cluster.kubectl();
    succeed(
        kubectl
            .args(["create", "-n", "imported", "-f"])
            .arg(install.folder.path("out/records.json")),
    );
    let (server, api) = install.replica();
    assert_eq!(server.short("a.test", "SOA"), "a. b. 1 2 3 4 5");
    assert_eq!((server.short("100.a.test", "A"), install.chunks().len()), ("10.0.0.100".into(), 1));
    assert_eq!(api.get("tsigkeys/old")["key"], SECRET);
    api.patch("a.test", &[replace("w.a.test.", "A", &["10.0.0.1"])]);
}

/// As through a Service, each request goes to a random replica.
#[test]
#[ignore = "needs dig"]
fn a_secondary_of_two_replicas_never_goes_back_and_misses_nothing() {
    let cluster = Cluster::shared();
    let install = Install::new(cluster, "followed");
    let zone_file = install.folder.write("file.test.zone", ZONE_FILE).display().to_string();
    let flags = ["--zone-file", &zone_file, "--ns-address", "10.0.0.53"];
    let replicas = [(); 2].map(|()| install.spawn(&flags).ready());
    Api(replicas[0].http).create_zone("a.test.");
    replicas[1].wait_for("a.test", "NS", "ns.elsewhere.test.");
    let mut random = fastrand::Rng::with_seed(2);
    for zone in ["file.test", "a.test", "lab.test"] {
        let (mut copy, mut differences) = (Copy::default(), 0);
        copy.refresh(replicas[0].dns, zone);
        for n in 0..6 {
            let (host, address) = (format!("app.{zone}"), format!("10.0.0.{n}"));
            if zone != "file.test" {
                let set = replace(&format!("w.{zone}."), "A", &[&address]);
                Api(replicas[n % 2].http).patch(zone, &[set]);
            }
            let target = format!("{address}.nip.io.");
            let alias = replace(&format!("{host}."), "ALIAS", &["moving.lab.test."]);
            if n == 0 && zone != "file.test" {
                Api(replicas[0].http).patch(zone, &[alias]);
            } else if zone == "file.test" {
                install
                    .folder
                    .write("file.test.zone", format!("{ZONE_FILE}app ALIAS moving.lab.test.\n"));
            }
            Api(replicas[1].http)
                .patch("lab.test", &[replace("moving.lab.test.", "CNAME", &[&target])]);
            eventually_eq(true, || {
                // Only the replica that gave a version is sure to have it, to send a difference from.
                let replica = replicas[if n < 4 { random.usize(..2) } else { 0 }].dns;
                if serial(replica, zone) > copy.serial {
                    differences += usize::from(copy.refresh(replica, zone));
                }
                copy.records.iter().any(|it| it.starts_with(&host) && it.ends_with(&address))
            });
        }
        eventually_eq(true, || serial(replicas[0].dns, zone) == serial(replicas[1].dns, zone));
        copy.refresh(replicas[1].dns, zone);
        let mut whole = Copy::default();
        whole.refresh(replicas[0].dns, zone);
        assert_eq!((copy.serial, copy.records), (whole.serial, whole.records));
        assert!(differences > 0);
    }
}

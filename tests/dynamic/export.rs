//! `zonelet export`, and the API's.

use std::process::Command;

use serde_json::json;

use super::lab::{Api, Folder, dig, key_flag, replace};
use super::transfers::transferred;
use crate::support::{
    Process, Zonelet, assert_contains, free_port, program, repository, run, succeed,
};

#[test]
#[ignore = "needs knotd"]
fn every_kind_of_zone_loads_in_zonelet_bind_and_knot() {
    let folder = Folder::with_config("sign = ['file.test']\nrecords = ['r.lab.test 10.0.0.3']");
    folder.write("file.test.zone", super::dnssec::RECORDS.to_owned() + "x.old A 10.0.0.1\n");
    let types = repository("tests/zonefiles/data/types.test.zone");
    let server = Zonelet::spawn(folder.command().arg("--zone-file").arg(types)).ready();
    let api = Api(server.http);
    for (name, servers) in [("own.test.", vec!["ns.own.test."]), ("bare.test.", vec![])] {
        let zone = json!({ "name": name, "kind": "Native", "nameservers": servers });
        api.expect(201, "POST", "zones", &zone);
    }
    let mut partly = replace("w.lab.test.", "A", &["10.0.0.1", "10.0.0.2"]);
    partly["records"][1]["disabled"] = true.into();
    api.patch("lab.test", &[partly, replace("lab.test.", "ALIAS", &["10.0.0.7.nip.io."])]);
    let odd = replace("own.test.", "SOA", &["ns.own.test. a+b.own.test. 1 60 60 600 60"]);
    api.patch("own.test", &[odd, replace("lost.own.test.", "ALIAS", &["else.example."])]);

    let zones = ["lab.test", "file.test", "types.test", "own.test", "bare.test", "nip.io"];
    let [.., notes] = zones.map(|zone| {
        let ran = run(&mut api.command(&["export", zone]));
        if !["own.test", "bare.test"].contains(&zone) {
            assert_eq!(api.get(&format!("zones/{zone}/export"))["zone"], ran.stdout);
        }
        let file = folder.write(&format!("out/{zone}.zone"), ran.stdout);
        succeed(Command::new(program("named-checkzone")).args(["-i", "local", zone]).arg(file));
        ran.stderr
    });
    assert_contains(&notes, "note: names that spell an address are left out");
    assert_contains(&run(&mut api.command(&["export", "no.test"])).stderr, "has no zone no.test");

    let config = format!(
        "server:\n  listen: 127.0.0.1@{}\n  rundir: {home}\n  udp-workers: 1\n  tcp-workers: 1\n\
         log:\n  - target: stderr\n    any: info\ndatabase:\n  storage: {home}\n\
         template:\n  - id: default\n    storage: {home}\nzone:\n{}",
        free_port(),
        zones.map(|zone| format!("  - domain: {zone}\n")).concat(),
        home = folder.path("out").display(),
    );
    let mut knot = Command::new(program("knotd"));
    let knot = Process::spawn(knot.arg("-c").arg(folder.write("knot.conf", config)));
    zones.iter().for_each(|zone| _ = knot.wait_for_log(&format!("[{zone}.] loaded, serial")));

    let mut copy = Zonelet::command();
    copy.current_dir(folder.path("")).args([
        "--zone-file=out",
        "--tsig-key-file=keys",
        "--ephemeral",
    ]);
    let copy = Zonelet::spawn(&mut copy).ready();
    for zone in ["lab.test", "types.test"] {
        let question = format!("{} {zone} AXFR", key_flag("sha256"));
        let [served, loaded] = [&server, &copy].map(|it| dig(it.dns, &question));
        assert_eq!(transferred(&served).unwrap(), transferred(&loaded).unwrap());
    }
    for (name, address) in
        [("lab.test", 7), ("w.lab.test", 1), ("r.lab.test", 3), ("x.wild.file.test", 3)]
    {
        assert_eq!(copy.short(name, "A"), format!("10.0.0.{address}"));
    }
    assert_eq!(copy.short("own.test", "SOA"), server.short("own.test", "SOA"));
}

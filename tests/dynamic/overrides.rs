//! What `set` writes beside single records, in the zones and outside them.

use super::lab::{API_KEY, Folder};
use crate::support::{Zonelet, assert_contains, succeed, zonelet};

#[test]
fn set_takes_the_place_of_a_record_or_host_wherever_the_name_lies() {
    let folder = Folder::with_config(
        "records = ['db.lab.test 10.0.0.1', 'db.example.com 10.0.0.1']\nhosts-files = ['hosts']",
    );
    folder.write("hosts", "10.0.0.1 nas.lab.test nas.example.com");
    let command = |server: &Zonelet, words: &[&str]| {
        let http = ["--http", &server.http.to_string()];
        succeed(zonelet().args(words).args(http).env("ZONELET_API_KEY", API_KEY))
    };
    let names =
        ["db.lab.test", "nas.lab.test", "db.example.com", "nas.example.com", "new.example.com"];
    let mut server = folder.serve();
    for name in names {
        command(&server, &["set", name, "10.0.0.2"]);
        assert_eq!(server.short(name, "A"), "10.0.0.2", "{name}");
    }
    assert_eq!(server.short("www.example.com", "A"), "REFUSED");
    assert_contains(&command(&server, &["explain", "db.example.com"]), "which takes its place");
    server.process.terminate();

    let server = folder.serve();
    for name in names {
        assert_eq!(server.short(name, "A"), "10.0.0.2", "{name}");
        command(&server, &["unset", name]);
        assert_eq!(
            server.short(name, "A"),
            if name.starts_with("new") { "REFUSED" } else { "10.0.0.1" }
        );
    }
}

#[test]
fn single_records_make_no_hole_in_a_wildcard() {
    let folder = Folder::new();
    let hosts = folder.write("hosts", "10.0.0.7 db.shop.test").display().to_string();
    for zone in ["test", "other"] {
        let server = Zonelet::serve([
            "--zone",
            zone,
            "--record",
            "*.test 127.0.0.1",
            "--hosts-file",
            &hosts,
        ]);
        let answers =
            ["db.shop.test", "api.shop.test", "shop.test"].map(|name| server.short(name, "A"));
        assert_eq!(answers, ["10.0.0.7", "127.0.0.1", "127.0.0.1"], "{zone}");
    }
}

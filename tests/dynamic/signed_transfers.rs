//! Transfers of signed zones, and secondaries that serve them.

use std::net::SocketAddr;
use std::process::Command;

use serde_json::json;

use super::dnssec::{RECORDS, check_records};
use super::lab::{Api, Folder, dig, replace};
use super::validators::{Unbound, anchor};
use crate::support::{Zonelet, assert_contains, eventually, eventually_eq, program, succeed};

const CONFIG: &str = "zones = ['signed.file.test', 'plain.x.file.test']
sign = ['file.test', 'signed.file.test', 'lab.test']
dynamic.allow-transfer = ['127.0.0.1']";

fn primary() -> (Zonelet, Folder) {
    let folder = Folder::with_config(CONFIG);
    // Enough for several messages.
    folder.write(
        "file.test.zone",
        format!("{RECORDS}x.old A 10.0.0.9\n$GENERATE 1-300 h$.many A 10.0.0.1\n"),
    );
    (folder.serve(), folder)
}

/// A transfer that `dnssec-verify` has accepted.
fn verified(server: SocketAddr, zone: &str, kind: &str) -> String {
    let (text, folder) =
        (dig(server, &format!("+onesoa +noall +answer {zone} {kind}")), Folder::new());
    // -z, since one key signs everything.
    let mut command = Command::new(program("dnssec-verify"));
    succeed(command.args(["-z", "-o", zone]).arg(folder.write("zone", &text)));
    text
}

#[test]
#[ignore = "needs dig"]
fn a_transfer_is_a_whole_signed_zone() {
    let (server, _folder) = primary();
    let text = verified(server.dns, "file.test", "AXFR");
    for line in [
        "signed.file.test. 60 IN DS ",
        "plain.x.file.test. 60 IN NS ",
        "ns.signed.file.test. 60 IN A ",
    ] {
        assert_contains(&text, line);
    }
    assert!(!server.get("/admin/status").1.contains("DNSSEC for"));

    let api = Api(server.http);
    let before = server.short("file.test", "SOA");
    api.expect(
        201,
        "POST",
        "zones/file.test/cryptokeys",
        &json!({ "keytype": "zsk", "active": true }),
    );
    eventually("a new serial", || {
        (server.short("file.test", "SOA") != before).then_some(()).ok_or(&before)
    });
    let serial = before.split(' ').nth(2).unwrap();
    verified(server.dns, "file.test", &format!("IXFR={serial}"));

    let hashed = json!({
        "name": "in.lab.test.", "kind": "Native", "zone": RECORDS, "dnssec": true, "nsec3param": "1 0 2 ab",
    });
    api.expect(201, "POST", "zones", &hashed);
    api.patch("lab.test", &[replace("lab.test.", "ALIAS", &["10.0.0.1.nip.io."])]);
    assert_contains(&verified(server.dns, "in.lab.test", "AXFR"), " IN NSEC3 1 0 2 AB ");
    assert_contains(&verified(server.dns, "lab.test", "AXFR"), "lab.test. 60 IN A 10.0.0.1");
}

#[test]
#[ignore = "needs unbound"]
fn a_secondary_serves_the_primarys_signatures_after_a_restart_too() {
    let (primary, folder) = primary();
    let follow = || {
        let (zone, data) =
            (format!("file.test={}", primary.dns), folder.path("copy").display().to_string());
        let secondary = Zonelet::serve(["--secondary", &zone, "--data-dir", &data]);
        eventually_eq("10.0.0.3", || secondary.short("x.wild.file.test", "A"));
        secondary
    };
    follow().process.terminate();
    let (secondary, trusted) = (follow(), anchor(primary.dns, "file.test", "unbound"));
    drop(primary);
    let unbound = Unbound::start(secondary.dns, &["file.test"], &trusted);
    check_records(&secondary, &unbound);
    unbound.expect(&["zzz.file.test A NXDOMAIN", "plain.x.file.test DS NODATA"]);
}

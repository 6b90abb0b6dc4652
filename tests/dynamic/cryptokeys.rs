//! Signing keys through the API, and from PowerDNS.

use serde_json::{Value, json};

use super::comparison::normalized;
use super::dnssec::{RECORDS, check_records};
use super::import::{import, serve_imported};
use super::lab::{API_KEY, Api, Folder, dig, replace, start};
use super::powerdns::PowerDns;
use super::validators::{Unbound, anchor, delv_validates};
use crate::support::{assert_contains, succeed};

/// Returns the key's path.
fn add_key(api: Api, zone: &str, key: Value) -> String {
    let keys = format!("zones/{zone}/cryptokeys");
    format!("{keys}/{}", api.expect(201, "POST", &keys, &key)["id"])
}

/// Makes `file.test`'s records a zone of this name.
fn create_zone(api: Api, name: &str, more: Value) {
    let mut zone = json!({ "name": name, "kind": "Native", "zone": RECORDS });
    zone.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    api.expect(201, "POST", "zones", &zone);
}

#[test]
#[ignore = "needs delv"]
fn keys_are_rolled_by_hand() {
    let (server, api, _folder) = start("sign = ['lab.test']");
    create_zone(api, "in.lab.test.", json!({ "dnssec": true }));
    let trusted = anchor(server.dns, "lab.test", "bind");
    let validates = || delv_validates(server.dns, ("lab.test", &trusted), "ns.in.lab.test", "A");
    let signers = |rtype| {
        let said = dig(server.dns, &format!("+dnssec +short in.lab.test {rtype}"));
        said.lines().filter(|line| line.starts_with(rtype)).count()
    };
    let step = |method, path: &str, body: Value, counts: [usize; 2]| {
        api.expect(204, method, path, &body);
        validates();
        assert_eq!(["DNSKEY", "SOA"].map(signers), counts);
    };
    validates();
    // From one key to a pair, and then to another algorithm.
    let first = format!(
        "zones/in.lab.test/cryptokeys/{}",
        api.get("zones/in.lab.test/cryptokeys")[0]["id"]
    );
    let zsk = add_key(api, "in.lab.test", json!({ "keytype": "zsk" }));
    step("PUT", &zsk, json!({ "active": true }), [1, 1]);
    let ksk = add_key(api, "in.lab.test", json!({ "keytype": "ksk" }));
    step("PUT", &ksk, json!({ "active": true }), [2, 1]);
    step("DELETE", &first, Value::Null, [1, 1]);
    let next =
        json!({ "keytype": "csk", "algorithm": "ed25519", "active": true, "published": false });
    let next = add_key(api, "in.lab.test", next);
    step("PUT", &next, json!({ "active": true, "published": true }), [2, 2]);
    step("DELETE", &ksk, Value::Null, [2, 2]);
    step("DELETE", &zsk, Value::Null, [1, 1]);

    let private = api.get(&next)["privatekey"].as_str().unwrap().lines().last().unwrap().to_owned();
    assert!(!server.process.log().contains(&private[12..]));
    let last = api.expect(422, "DELETE", "zones/lab.test/cryptokeys/1", &Value::Null);
    assert_contains(&last.to_string(), "under --sign");
}

#[test]
#[ignore = "needs delv"]
fn new_keys_of_each_algorithm_validate() {
    let (server, api, _folder) = start("");
    for (algorithm, bits) in [(14, 384), (15, 256), (8, 2048), (10, 1024)] {
        let zone = format!("a{algorithm}.test.");
        api.create_zone(&zone);
        add_key(
            api,
            &zone,
            json!({ "keytype": "csk", "active": true, "algorithm": algorithm, "bits": bits }),
        );
        delv_validates(server.dns, (&zone, &anchor(server.dns, &zone, "bind")), &zone, "SOA");
    }
}

#[test]
#[ignore = "needs sqlite3"]
fn the_old_anchor_validates_after_an_import() {
    let powerdns = PowerDns::start("");
    let theirs = powerdns.api;
    create_zone(theirs, "file.test.", json!({}));
    for (keytype, bits) in [("ksk", 2048), ("zsk", 1024)] {
        let key =
            json!({ "keytype": keytype, "algorithm": "rsasha256", "bits": bits, "active": true });
        add_key(theirs, "file.test", key);
    }
    theirs.expect(204, "PUT", "zones/file.test", &json!({ "nsec3param": "1 1 3 ab12" }));
    let zones = ["file.test", "a7.test", "a13.test", "a15.test"];
    for (zone, bits) in zones[1..].iter().zip([1024, 256, 256]) {
        theirs.create_zone(&format!("{zone}."));
        theirs.patch(zone, &[replace(&format!("{zone}."), "A", &["10.0.0.1"])]);
        let algorithm: u8 = zone[1..].trim_end_matches(".test").parse().unwrap();
        add_key(
            theirs,
            zone,
            json!({ "keytype": "csk", "algorithm": algorithm, "bits": bits, "active": true }),
        );
    }
    let anchors = zones.map(|zone| anchor(powerdns.dns, zone, "unbound")).concat();
    let keys =
        |api: Api| zones.map(|zone| normalized(&api.get(&format!("zones/{zone}/cryptokeys"))));

    for source in [powerdns.folder.path("").display().to_string(), format!("http://{}", theirs.0)] {
        let folder = Folder::new();
        let report = succeed(import(&source, &folder).env("PDNS_AUTH_API_KEY", API_KEY));
        assert_contains(&report, "zones with DNSSEC keys: 4");
        let server = serve_imported(&folder);
        assert_eq!(keys(Api(server.http)), keys(theirs));
        let unbound = Unbound::start(server.dns, &zones, &anchors);
        unbound.expect(&["a7.test A 10.0.0.1", "a13.test A 10.0.0.1", "a15.test A 10.0.0.1"]);
        if source.starts_with("http") {
            check_records(&server, &unbound);
        }
        let denial = dig(server.dns, "+dnssec no.file.test A");
        assert_contains(&denial, "IN NSEC3 1 0 3 AB12");
    }
}

#[test]
fn a_signed_zone_keeps_a_published_key_and_no_id_comes_twice() {
    let (_server, api, _folder) = super::lab::start("");
    let add = || {
        let key = json!({ "keytype": "csk", "active": true });
        api.expect(201, "POST", "zones/lab.test/cryptokeys", &key)["id"].take()
    };
    let path = |id| format!("zones/lab.test/cryptokeys/{id}");
    let (first, second) = (add(), add());
    api.expect(204, "DELETE", &path(&second), &json!(null));
    api.expect(422, "PUT", &path(&first), &json!({ "active": true, "published": false }));
    assert_ne!(add(), second);
}

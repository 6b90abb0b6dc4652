//! What the API does that PowerDNS's does not. What both do is in `comparison`.

use serde_json::{Value, json};

use super::lab::{API_KEY, Api, Folder, SECRET, delete, replace, start};
use crate::support::{Zonelet, assert_contains, run};

#[test]
fn without_a_key_nothing_is_open_and_nothing_is_touched() {
    let home = Folder::new();
    let mut command = Zonelet::command();
    command.env("HOME", home.path("")).env("ZONELET_API_KEY", "");
    let server = Zonelet::spawn(command.arg("--data-dir").arg(home.path("data"))).ready();
    let response = Api(server.http).send("GET", "zones", &[("X-API-Key", "")], "");
    assert_eq!(response.status, 404);
    assert_contains(&response.text, "--api-key-file");
    let update = super::signing::update("nip.io", &[], &[]);
    assert_eq!(super::signing::send_signed(server.dns, &update), Some(super::signing::REFUSED));
    assert_eq!(std::fs::read_dir(home.path("")).unwrap().count(), 0);
}

#[test]
fn zones_inside_nip_io_keep_synthesizing() {
    let (server, api, _folder) = start("");
    let zone = "gardener.172.17.0.1.nip.io.";
    api.create_zone(zone);
    api.patch(zone, &[replace(&format!("api.{zone}"), "A", &["10.1.1.1"])]);
    assert_eq!(server.short(&format!("api.{zone}"), "A"), "10.1.1.1");
    assert_eq!(server.short(&format!("other.{zone}"), "A"), "172.17.0.1");
    assert_eq!(server.short(zone, "NS"), "ns.elsewhere.test.");
    api.expect(204, "DELETE", &format!("zones/{zone}"), &Value::Null);
    assert_eq!(server.short(&format!("api.{zone}"), "A"), "172.17.0.1");
}

#[test]
fn configured_zones_take_writes_and_keep_their_soa() {
    let (server, api, _folder) = start("");
    let before = api.get("zones/lab.test")["serial"].as_u64().unwrap();
    api.patch("nip.io", &[replace("_c.app.10.0.0.1.nip.io.", "TXT", &["\"token\""])]);
    api.patch(
        "lab.test",
        &[replace("www.lab.test.", "A", &["10.0.0.1"]), delete("lab.test.", "SOA")],
    );
    assert_eq!(server.short("_c.app.10.0.0.1.nip.io", "TXT"), "token");
    assert_eq!(server.short("app.10.0.0.1.nip.io", "A"), "10.0.0.1");
    assert_eq!(api.records("lab.test"), ["www.lab.test. A 10.0.0.1"]);
    crate::support::eventually_eq(true, || {
        api.get("zones/lab.test")["serial"].as_u64().unwrap() > before
    });

    let soa = api.try_patch("lab.test", &[replace("lab.test.", "SOA", &["a. b. 1 2 3 4 5"])]);
    assert_eq!(soa.status, 422);
    assert_contains(&soa.text, "generated");
    assert_contains(
        &api.expect(422, "DELETE", "zones/lab.test", &Value::Null).to_string(),
        "config",
    );
    api.expect(409, "POST", "zones", &json!({ "name": "lab.test.", "kind": "Native" }));
}

#[cfg(feature = "kubernetes")]
#[test]
fn cluster_records_are_neither_listed_nor_deleted() {
    let folder = Folder::with_config("");
    let ingress = json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress",
        "metadata": { "name": "shop", "namespace": "team" },
        "spec": { "rules": [{ "host": "shop.lab.test" }] },
        "status": { "loadBalancer": { "ingress": [{ "ip": "10.0.0.5" }] } },
    });
    let manifest = folder.write("shop.json", ingress.to_string());
    let server = Zonelet::spawn(folder.command().arg("--manifests").arg(manifest)).ready();
    let api = Api(server.http);
    assert_eq!(api.records("lab.test"), [""; 0]);
    api.patch("lab.test", &[replace("shop.lab.test.", "A", &["10.0.0.6"])]);
    assert_eq!(server.short("shop.lab.test", "A"), "10.0.0.6");
    api.patch("lab.test", &[delete("shop.lab.test.", "A")]);
    assert_eq!(server.short("shop.lab.test", "A"), "10.0.0.5");
}

#[test]
fn zones_from_files_are_read_only() {
    let (server, api, _folder) = start("");
    assert_eq!(api.get("zones?zone=file.test.")[0]["serial"], 7);
    assert_eq!(api.records("file.test"), [""; 0]);
    for (method, body) in [
        ("PATCH", json!({ "rrsets": [delete("ns.file.test.", "A")] })),
        ("PUT", json!({ "kind": "Master" })),
        ("DELETE", Value::Null),
    ] {
        let error = api.expect(422, method, "zones/file.test.", &body);
        let fix = if method == "DELETE" { "removed only there" } else { "set writable = true" };
        assert_contains(error["error"].as_str().unwrap(), fix);
    }
    assert_eq!(server.short("ns.file.test", "A"), "10.9.9.9");
}

#[test]
fn what_is_not_supported_says_so() {
    let (_server, api, _folder) = start("");
    api.create_zone("a.test.");
    let before = api.get("zones/a.test");
    let new = |key: &str, value: Value| {
        let mut zone = json!({ "name": "b.test.", "kind": "Native" });
        zone[key] = value;
        ("POST", "zones", zone)
    };
    let patch = |set| ("PATCH", "zones/a.test", json!({ "rrsets": [set] }));
    for ((method, path, body), word) in [
        (new("kind", json!("Producer")), "catalog"),
        (new("presigned", json!(true)), "DNSSEC"),
        (("POST", "autoprimaries", json!({})), "autoprimaries"),
        (patch(replace("a.test.", "lua", &["A \"x\""])), "LUA"),
        (patch(replace("a.test.", "NSEC", &["b.a.test. A"])), "DNSSEC"),
    ] {
        let error = api.expect(422, method, path, &body).to_string();
        assert_contains(&error, word);
        assert_contains(&error, "not supported");
    }
    assert_eq!(api.get("zones/a.test"), before);
    api.expect(404, "GET", "zones/b.test", &Value::Null);
}

#[test]
fn limits_are_named() {
    let (server, api, _folder) = start("");
    let addresses: Vec<_> = (0..4001).map(|n| format!("10.0.{}.{}", n / 256, n % 256)).collect();
    let addresses: Vec<_> = addresses.iter().map(String::as_str).collect();
    let response = api.try_patch("lab.test", &[replace("big.lab.test.", "A", &addresses)]);
    assert_contains(&response.text, "limited to 64000 bytes");
    api.patch("lab.test", &[replace("big.lab.test.", "A", &addresses[1..])]);
    assert_eq!(server.ask("big.lab.test", "A").answers.len(), 4000);

    let send = |body: &str| api.send("PATCH", "zones/lab.test", &[("X-API-Key", API_KEY)], body);
    let padded = |size: usize| r#"{"rrsets":[]}"#.to_owned() + &" ".repeat(size - 13);
    assert_eq!(send(&padded(8 << 20)).status, 204);
    assert_eq!(send(&padded((8 << 20) + 1)).status, 413);
    assert_eq!(send(&"[".repeat(100_000)).status, 400);
    let values = json!({ "metadata": ["x".repeat(20_000)] });
    api.expect(422, "PUT", "zones/lab.test/metadata/X-BIG", &values);
}

/// Every field of sound requests is swapped for values of other shapes.
#[test]
fn no_body_breaks_the_server_or_its_stored_records() {
    fn mutate(value: &mut Value, random: &mut fastrand::Rng) {
        let count = value.as_object().map(|o| o.len()).or(value.as_array().map(Vec::len));
        let at = count.filter(|count| *count > 0 && random.u8(..8) > 0).map(|c| random.usize(..c));
        match (value, at) {
            (Value::Object(fields), Some(at)) => {
                mutate(fields.values_mut().nth(at).unwrap(), random)
            }
            (Value::Array(items), Some(at)) => mutate(&mut items[at], random),
            (value, _) => {
                let odd = json!([
                    null,
                    true,
                    -1,
                    1e30,
                    0.5,
                    "",
                    ".",
                    "\\",
                    "é\n\u{0}",
                    "\\000\\..lab.test.",
                    [],
                    [[]],
                    {},
                    "TYPE65280",
                    "\\# 1 00",
                    "\"",
                    "\"\\",
                    "@",
                    "(",
                    "é".repeat(700),
                ]);
                *value = random.choice(odd.as_array().unwrap()).unwrap().clone();
            }
        }
    }
    let (mut server, api, folder) = start("");
    let mut set = replace("x.lab.test.", "TXT", &["\"a\""]);
    set["comments"] = json!([{ "content": "c", "account": "a", "modified_at": 1 }]);
    let requests = [
        ("PATCH", "zones/lab.test", json!({ "rrsets": [set] })),
        (
            "POST",
            "zones",
            json!({ "name": "x.lab.test.", "kind": "Native", "nameservers": ["n."], "zone": "a TXT b" }),
        ),
        (
            "PUT",
            "zones/lab.test",
            json!({ "account": "a", "soa_edit_api": "", "master_tsig_key_ids": ["md5"] }),
        ),
        ("POST", "tsigkeys", json!({ "name": "k", "algorithm": "hmac-md5", "key": SECRET })),
        ("POST", "zones/lab.test/metadata", json!({ "kind": "ALSO-NOTIFY", "metadata": [] })),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for (method, path, body) in requests.iter().cycle().take(600) {
        let mut body = body.clone();
        mutate(&mut body, &mut random);
        let response = api.call(method, path, &body);
        assert!(matches!(response.status, 200..500), "{body}: {response:?}");
    }
    let contents = |api: Api| {
        let zones = api.get("zones").as_array().unwrap().clone();
        let id = |zone: &Value| zone["id"].as_str().unwrap().to_owned();
        (zones.iter().map(|zone| api.records(&id(zone))).collect::<Vec<_>>(), api.get("tsigkeys"))
    };
    let before = contents(api);
    assert_eq!(server.process.terminate(), Some(0));
    let log = server.process.log();
    assert!(!log.contains('\0') && !log.contains("panicked"));
    assert_eq!(contents(Api(folder.serve().http)), before);
}

#[test]
fn secrets_stay_out_of_logs_metrics_and_help() {
    let (server, api, _folder) = start("");
    api.create_key("made");
    api.expect(
        422,
        "POST",
        "tsigkeys",
        &json!({ "name": "k", "algorithm": SECRET, "key": SECRET }),
    );
    assert_eq!(api.send("GET", "zones", &[("X-API-Key", "wrong-api-key")], "").status, 401);
    assert_eq!(api.get("tsigkeys/sha256")["key"], "");
    api.expect(422, "DELETE", "tsigkeys/sha256", &Value::Null);
    let generated = json!({ "name": "new", "algorithm": "hmac-sha512" });
    assert_eq!(api.expect(201, "POST", "tsigkeys", &generated)["key"].as_str().unwrap().len(), 88);

    let metrics = server.get("/metrics").1;
    assert_contains(&metrics, "zonelet_api_requests_total{status=\"401\"} 1");
    let help =
        crate::support::succeed(Zonelet::command().env("ZONELET_API_KEY", API_KEY).arg("--help"));
    let shown = [server.process.log(), metrics, help, server.get("/").1].concat();
    assert!([API_KEY, "wrong-api-key", SECRET].iter().all(|secret| !shown.contains(secret)));
}

#[test]
fn put_replaces_all_records_and_sets_can_be_extended_and_pruned() {
    let (server, api, _folder) = start("");
    api.create_zone("a.test.");
    let change = |changetype: &str, addresses: &[&str]| {
        let mut set = replace("w.a.test.", "A", addresses);
        set["changetype"] = changetype.into();
        set
    };
    api.patch(
        "a.test",
        &[change("EXTEND", &["10.0.0.1"]), change("EXTEND", &["10.0.0.1", "10.0.0.2"])],
    );
    assert_eq!(server.short("w.a.test", "A"), "10.0.0.1 10.0.0.2");
    api.patch("a.test", &[change("PRUNE", &["10.0.0.1", "10.0.0.9"])]);
    assert_eq!(server.short("w.a.test", "A"), "10.0.0.2");

    let (soa, new) = (
        replace("a.test.", "SOA", &["n.test. h.test. 50 1 2 3 4"]),
        replace("n.a.test.", "TXT", &["\"x\""]),
    );
    api.expect(422, "PUT", "zones/a.test", &json!({ "rrsets": [new] }));
    api.expect(204, "PUT", "zones/a.test", &json!({ "rrsets": [], "account": "me" }));
    assert_eq!(server.short("w.a.test", "A"), "10.0.0.2");
    api.expect(204, "PUT", "zones/a.test", &json!({ "rrsets": [soa, new] }));
    assert_eq!(
        api.records("a.test"),
        ["a.test. SOA n.test. h.test. 51 1 2 3 4", "n.a.test. TXT \"x\""]
    );
    assert_eq!(api.get("zones/nip.io")["soa_edit_api"], "DEFAULT");
}

#[test]
fn statistics_count_what_was_asked() {
    let (server, api, _folder) = start("[admin]\nrecent-queries = true");
    for name in ["ns.lab.test", "ns.lab.test", "none.lab.test"] {
        server.short(name, "A");
    }
    let value = |name| api.get(&format!("statistics?statistic={name}"))[0]["value"].clone();
    assert_eq!([value("udp-queries"), value("nxdomain-packets")], ["3", "1"]);
    for (name, first) in
        [("response-by-rcode", "No Error"), ("response-sizes", "60"), ("queries", "ns.lab.test/A")]
    {
        assert_eq!(value(name)[0], json!({ "name": first, "value": "2" }));
    }
    assert!(!api.get("statistics?includerings=false").to_string().contains("Ring"));
}

#[test]
fn a_hashed_key_and_a_list_of_networks_guard_the_api() {
    // From `pdnsutil hash-password`.
    let hash = "$scrypt$ln=10,p=1,r=8$Yq2du6IODchFeOuzEExU0w==$p7y9wS5sEd4/QRtKliP66mhbk1qAdlqmytiolNq5MGU=";
    let folder = Folder::with_config("");
    let server = Zonelet::spawn(folder.command().env("ZONELET_API_KEY", hash)).ready();
    let status = |key| Api(server.http).send("GET", "zones", &[("X-API-Key", key)], "").status;
    assert_eq!([hash, "wrong", API_KEY, "wrong", API_KEY].map(status), [401, 401, 200, 401, 200]);
    let damaged = run(folder.command().env("ZONELET_API_KEY", hash.replace("ln=10", "ln=40")));
    assert_contains(&damaged.stderr, "damaged or too costly");

    for (network, status) in [("10.0.0.0/8", 403), ("127.0.0.1", 200)] {
        let (_server, api, _folder) =
            start(&format!("[dynamic]\napi-allow-from = [\"{network}\"]"));
        api.expect(status, "GET", "zones", &Value::Null);
    }
}

//! What `zonelet serve` has, from the library, on a runtime with one thread.

use std::process::Command;

use serde_json::json;
use zonelet::{Builder, Http, KeyRule, LocalRecords, Manifests, WrittenRecords, ZoneFiles};

use crate::support::{assert_contains, http_agent, program, repository, resolve, run, short};

#[tokio::test]
#[ignore = "needs nsupdate"]
async fn files_manifests_upstreams_updates_and_a_mounted_api_work_together() {
    let nsupdate = program("nsupdate");
    let folder = tempfile::tempdir().unwrap();
    let key_file = folder.path().join("acme.key");
    std::fs::write(&key_file, r#"key "acme" { algorithm hmac-sha256; secret "c2VjcmV0"; };"#)
        .unwrap();
    let upstream = Builder::new().zone("example").start().unwrap();
    upstream.set("www.example", "A", ["192.0.2.9"]).unwrap();
    let written = WrittenRecords::in_folder(folder.path().join("data"))
        .api_key("secret")
        .tsig_key_file(&key_file)
        .key_rule(KeyRule::new("acme").unwrap().types(&["TXT"]).unwrap());

    let host = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let zone = format!(
        "http://{}/dns/api/v1/servers/localhost/zones/domain.com.",
        host.local_addr().unwrap()
    );
    let routes = axum::Router::new().nest("/dns", written.powerdns_api());
    tokio::spawn(axum::serve(host, routes).into_future());
    let dns = Builder::new()
        .zone("domain.com")
        .forward(upstream.address())
        .source(ZoneFiles::new([repository("zones")]))
        .source(Manifests::new([repository("config/manifests")]))
        .source(written)
        .http(Http::new(([127, 0, 0, 1], 0)))
        .spawn()
        .await
        .unwrap();
    dns.ready().await.unwrap();

    let (address, http) = (dns.address(), dns.http_address().unwrap());
    let patch = move || {
        let records = json!([{ "content": "10.0.0.1" }]);
        let set = json!({
            "name": "api.domain.com.", "type": "A", "ttl": 5, "changetype": "REPLACE", "records": records,
        });
        let request = http_agent().patch(&zone).header("X-API-Key", "secret");
        request.send_json(json!({ "rrsets": [set] })).unwrap().status().as_u16()
    };
    let (first_patch, script) = (patch.clone(), folder.path().join("script"));
    let clients = tokio::task::spawn_blocking(move || {
        assert_eq!(first_patch(), 204);
        for (record, code) in [("TXT token", 0), ("A 10.0.0.2", 2)] {
            let update = format!("zone domain.com\nupdate add u.domain.com 5 {record}\nsend\n");
            std::fs::write(&script, format!("server 127.0.0.1 {}\n{update}", address.port()))
                .unwrap();
            let ran = run(Command::new(&nsupdate).arg("-k").arg(&key_file).arg(&script));
            assert_eq!(ran.code, Some(code), "{ran:?}");
        }
        assert_eq!(short(address, "api.domain.com", "A"), "10.0.0.1");
        assert_eq!(short(address, "node3.lab.test", "A"), "192.0.2.103");
        assert_eq!(resolve(address, "www.example", "A"), "192.0.2.9");
        let metrics = http_agent().get(format!("http://{http}/metrics")).call().unwrap();
        assert_contains(&metrics.into_body().read_to_string().unwrap(), "zonelet_ready 1");
    });
    clients.await.unwrap();
    assert_eq!(dns.lookup("u.domain.com", "TXT").unwrap().values(), ["\"token\""]);
    assert_contains(&dns.explain("gitpod.domain.com", "A").unwrap().to_string(), "gitpod.yaml:3");

    // Neither the router nor an authority that is kept holds the folder's lock.
    let _kept = zonelet::Authority::clone(&dns);
    dns.shutdown().await.unwrap();
    assert_eq!(tokio::task::spawn_blocking(patch).await.unwrap(), 503);
    let stored = WrittenRecords::in_folder(folder.path().join("data"));
    let again = Builder::new().zone("domain.com").source(stored).spawn().await.unwrap();
    assert_eq!(again.lookup("api.domain.com", "A").unwrap().values(), ["10.0.0.1"]);
}

#[test]
fn two_sources_of_each_kind_of_file_keep_their_own_records() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: String, text: String| {
        std::fs::write(folder.path().join(&name), text).unwrap();
        folder.path().join(name)
    };
    let mut builder = Builder::new().zone("lab.test");
    for n in [1, 2] {
        let zone = format!("$TTL 5\n@ SOA ns a 1 2 3 4 5\n@ NS ns\nns A 10.0.0.{n}\n");
        let hosts = write(format!("hosts{n}"), format!("10.0.0.{n} host.{n}.example\n"));
        let records = LocalRecords::new().record(&format!("record.{n}.example 10.0.0.{n}"));
        let ingress = json!({
            "apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": { "name": "web" },
            "spec": { "rules": [{ "host": format!("{n}.lab.test") }] },
            "status": { "loadBalancer": { "ingress": [{ "ip": format!("10.0.0.{n}") }] } },
        });
        builder = builder
            .source(ZoneFiles::new([write(format!("{n}.test.zone"), zone)]))
            .source(records.unwrap().hosts_file(hosts))
            .source(Manifests::new([write(format!("{n}.json"), ingress.to_string())]));
    }
    let dns = builder.start().unwrap();
    for n in ["1", "2"] {
        for name in ["ns.N.test", "host.N.example", "record.N.example", "N.lab.test"] {
            assert_eq!(short(dns.address(), &name.replace('N', n), "A"), format!("10.0.0.{n}"));
        }
    }
    let names = Vec::from_iter(dns.status().sources.into_iter().map(|source| source.name));
    assert_eq!(names.join(" "), "manifests manifests-2 records records-2 zone-files zone-files-2");
}

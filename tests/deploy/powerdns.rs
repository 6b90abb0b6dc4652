//! The PowerDNS API and updates, with keys from mounted Secrets.

use std::process::Command;

use serde_json::json;

use super::chart::*;
use crate::support::cluster::Cluster;
use crate::support::*;

const TSIG_KEY: &str = r#"key "acme" { algorithm hmac-sha256; secret "dGVzdC1vbmx5LWtleQ=="; };"#;

#[test]
#[ignore = "needs namespaces"]
fn the_api_stands_where_the_mini_labs_did() {
    let cluster = Cluster::shared();
    let values = json!({
        "api": {"secretName": "keys"}, "tsig": {"secretName": "keys"},
        "kubernetes": {"namespaces": ["powerdns"]},
        "config": {"dynamic": {"key": [{"name": "acme", "types": ["TXT"]}]}},
    });
    let release = Release::apply(cluster, "powerdns", "powerdns", &values);
    cluster.apply(&json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys", "namespace": "powerdns"},
        "stringData": {"apiKey": "open sesame", "tsig.key": TSIG_KEY},
    }));
    let pod = release.pod(cluster);
    let port = |name| &release.named("Service", name)["spec"]["ports"][0];
    assert_eq!([&port("powerdns")["port"], &port("powerdns-api")["port"]], [53, 8081]);
    let http = &pod.container["readinessProbe"]["httpGet"]["port"];
    assert_eq!(port("powerdns-api")["targetPort"], *http);

    let (server, replica) = (pod.start(), pod.start());
    let call = |method, path: &str, key, body: serde_json::Value| {
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("http://{}/api/v1/servers/localhost/{path}", server.http))
            .header("host", "powerdns-api.powerdns.svc.cluster.local:8081")
            .header("x-api-key", key);
        http_agent().run(request.body(body.to_string()).unwrap()).unwrap().status().as_u16()
    };
    let zone = json!({"name": "lab.test.", "kind": "Master", "nameservers": ["ns.lab.test."]});
    assert_eq!(call("POST", "zones", "wrong", zone.clone()), 401);
    assert_eq!(call("POST", "zones", "open sesame", zone), 201);
    let change = json!({"rrsets": [{
        "name": "www.lab.test.", "type": "A", "ttl": 60, "changetype": "REPLACE",
        "records": [{"content": "192.0.2.80"}],
    }]});
    assert_eq!(call("PATCH", "zones/lab.test.", "open sesame", change), 204);
    replica.wait_for("www.lab.test", "A", "192.0.2.80");

    let (key, port) = (temporary(TSIG_KEY), replica.dns.port());
    let update = |record| {
        let head = format!("server 127.0.0.1 {port}\nzone lab.test");
        let script = temporary(format!("{head}\nupdate add new.lab.test 60 {record}\nsend\n"));
        run(Command::new(program("nsupdate")).arg("-k").args([key.path(), script.path()]))
    };
    assert_eq!(update("TXT token").code, Some(0));
    assert_contains(&update("A 192.0.2.1").stderr, "REFUSED");
    server.wait_for("new.lab.test", "TXT", "token");
    assert_eq!(call("DELETE", "zones/lab.test.", "open sesame", json!({})), 204);
    replica.wait_for("www.lab.test", "A", "REFUSED");
}

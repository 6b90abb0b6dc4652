//! Services and `DNSEndpoint`s.

use serde_json::{Value, json};

use super::lab::{Lab, With, balancer, endpoint, explain, service, ttl};
use crate::support::assert_contains;

fn named(name: &str, kind: &str) -> Value {
    service(name, kind, 80).annotated("hostname", &format!("{name}.lab.test"))
}

#[test]
fn each_type_of_service_gives_its_address() {
    let lab = Lab::shared();
    let balanced = |name| named(name, "LoadBalancer").with("status", balancer(&["192.0.2.1"]));
    let external =
        |name| named(name, "ExternalName").with("spec.externalName", json!("db.example.net"));
    let fixed = json!(["192.0.2.7"]);
    let both = lab.apply(balanced("lb").annotated("internal-hostname", "inside.lab.test"));
    lab.apply(balanced("fixed").with("spec.externalIPs", fixed.clone()).annotated("ttl", "10m"));
    lab.apply(balanced("foreign").annotated("controller", "other"));
    lab.apply(external("db"));
    lab.apply(external("db-fixed").with("spec.externalIPs", fixed.clone()));
    lab.apply(named("plain", "ClusterIP").with("spec.externalIPs", fixed));
    lab.apply(named("aimed", "ClusterIP").annotated("target", "192.0.2.8"));
    let server = lab.serve("");
    let cluster_ip = lab.get(&both)["spec"]["clusterIP"].clone();
    for (name, answer) in [
        ("lb", "192.0.2.1"),
        ("inside", cluster_ip.as_str().unwrap()),
        ("fixed", "192.0.2.7"),
        ("foreign", "NXDOMAIN"),
        ("db", "db.example.net."),
        ("db-fixed", "192.0.2.7"),
        ("plain", "NXDOMAIN"),
        ("aimed", "192.0.2.8"),
    ] {
        assert_eq!(server.short(&format!("{name}.lab.test"), "A"), answer, "{name}");
    }
    assert_eq!(ttl(&server, "fixed.lab.test", "A"), 600);
    assert_contains(&explain(&server, "plain.lab.test"), "internal-hostname");
    lab.cluster.delete(&both);
    server.wait_for("lb.lab.test", "A", "NXDOMAIN");
}

#[test]
fn a_headless_service_follows_its_ready_pods() {
    let lab = Lab::shared();
    let server = lab.serve("");
    let slice = |name: &str, family: &str, endpoints: Value| {
        json!({
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
            "metadata": {"name": name, "labels": {"kubernetes.io/service-name": "db"}},
            "addressType": family, "endpoints": endpoints,
        })
    };
    let pod = json!({"kind": "Pod", "name": "db"});
    let pods = json!([
        {"addresses": ["10.1.0.1"], "hostname": "db-0", "targetRef": pod, "conditions": {"ready": true}},
        {"addresses": ["10.1.0.2"], "targetRef": pod},
        {"addresses": ["10.1.0.3"], "hostname": "db-2", "targetRef": pod, "conditions": {"ready": false}},
        {"addresses": ["10.1.0.4"], "targetRef": {"kind": "Node", "name": "n"}},
    ]);
    let v4 = lab.apply(slice("db-v4", "IPv4", pods));
    let path = lab.apply(named("db", "ClusterIP").with("spec.clusterIP", json!("None")));
    server.wait_for("db.lab.test", "A", "10.1.0.1 10.1.0.2");
    assert_eq!(server.short("db-0.db.lab.test", "A"), "10.1.0.1");
    assert_eq!(server.short("db-2.db.lab.test", "A"), "NXDOMAIN");

    lab.apply(slice("db-v6", "IPv6", json!([{"addresses": ["fd00::1"], "targetRef": pod}])));
    server.wait_for("db.lab.test", "AAAA", "fd00::1");
    lab.cluster.patch(&path, &json!({"spec": {"publishNotReadyAddresses": true}}));
    server.wait_for("db-2.db.lab.test", "A", "10.1.0.3");
    lab.cluster.delete(&v4);
    server.wait_for("db.lab.test", "A", "NODATA");
}

#[test]
fn a_dnsendpoint_holds_any_type_and_a_bad_entry_harms_no_other() {
    let lab = Lab::shared();
    let cases = [
        ("a", "A", json!(["192.0.2.1", "nonsense"]), "192.0.2.1"),
        ("alias", "CNAME", json!(["lb.example.net"]), "lb.example.net."),
        (
            "mail",
            "MX",
            json!(["10 mx.lab.test", "20 mx.example.net."]),
            "10 mx.lab.test. 20 mx.example.net.",
        ),
        ("_sip._udp", "SRV", json!(["1 2 5060 sip.lab.test"]), "1 2 5060 sip.lab.test."),
        ("plain", "TXT", json!(["v=spf1 -all; \"x\" y"]), "v=spf1 -all; \"x\" y"),
        ("quoted", "TXT", json!(["\"a b\""]), "a b"),
        ("ca", "CAA", json!(["0 issue \"ca.example.net\""]), "0 issue \"ca.example.net\""),
        ("two", "CNAME", json!(["a.example.net", "b.example.net"]), "NXDOMAIN"),
        ("child", "NS", json!(["ns.example.net"]), "NXDOMAIN"),
    ];
    let entry = |(name, rtype, targets, _): &(&str, &str, Value, &str)| json!({"dnsName": format!("{name}.lab.test"), "recordType": rtype, "targets": targets});
    let odd = [
        json!({"dnsName": "a b", "recordType": "A", "targets": ["192.0.2.1"]}),
        json!({"dnsName": "x.lab.test", "recordType": "BOGUS", "targets": ["x"]}),
        json!({"dnsName": "Brief.Lab.Test.", "recordType": "aaaa", "recordTTL": 7, "targets": ["::1"]}),
    ];
    let path = lab.apply(endpoint("all", odd.into_iter().chain(cases.iter().map(entry)).collect()));
    let server = lab.serve("");
    for (name, rtype, _, answer) in cases {
        assert_eq!(server.short(&format!("{name}.lab.test"), rtype), answer, "{name}");
    }
    assert_eq!((ttl(&server, "brief.lab.test", "AAAA"), ttl(&server, "a.lab.test", "A")), (7, 120));
    lab.wait_for(&path, "/status/observedGeneration", 1);
    lab.event("all InvalidValue: spec.endpoints[1] is skipped: \"BOGUS\" is not a record type");
    lab.event("all InvalidValue: a.lab.test A \"nonsense\" is skipped");
    assert_contains(&lab.event("all NotAllowed"), "allow-delegation");
}

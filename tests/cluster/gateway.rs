//! Routes and their Gateways, with the Gateway API's own CRDs.

use serde_json::{Value, json};

use super::lab::{Lab, With, explain, object, ttl};
use crate::support::cluster::Cluster;
use crate::support::{Zonelet, assert_contains};

const VERSION: &str = "gateway.networking.k8s.io/v1";

pub fn gateway(name: &str, listeners: Value, address: &str) -> Value {
    let addresses = json!([{"value": address}, {"type": "NamedAddress", "value": "pool"}]);
    object(VERSION, "Gateway", name, json!({"gatewayClassName": "lab", "listeners": listeners}))
        .with("status.addresses", addresses)
}

/// A route that all its parents have accepted.
pub fn route(kind: &str, name: &str, hosts: &[&str], parents: Value) -> Value {
    let condition = json!({
        "type": "Accepted", "status": "True", "reason": "Accepted", "message": "",
        "lastTransitionTime": "2020-01-01T00:00:00Z",
    });
    let accept = |parent: &Value| json!({"parentRef": parent, "controllerName": "example.org/lab", "conditions": [condition]});
    let status = Value::from_iter(parents.as_array().unwrap().iter().map(accept));
    let rules = json!([{"backendRefs": [{"name": "web", "port": 80}]}]);
    object(VERSION, kind, name, json!({"hostnames": hosts, "parentRefs": parents, "rules": rules}))
        .with("status.parents", status)
}

#[test]
fn hosts_are_what_route_and_listener_have_in_common() {
    let lab = Lab::shared();
    let listeners = json!([
        {"name": "web", "port": 80, "protocol": "HTTP", "hostname": "*.web.lab.test"},
        {"name": "one", "port": 81, "protocol": "HTTP", "hostname": "one.lab.test"},
        {"name": "rpc", "port": 82, "protocol": "HTTP", "allowedRoutes": {"kinds": [{"kind": "GRPCRoute"}]}},
        {"name": "tls", "port": 443, "protocol": "TLS", "hostname": "*.tls.lab.test", "tls": {"mode": "Passthrough"}},
    ]);
    lab.apply(gateway("edge", listeners, "192.0.2.1"));
    let (edge, http) = (|| json!([{"name": "edge"}]), "HTTPRoute");
    let deep = ["a.b.web.lab.test", "web.lab.test", "h.tls.lab.test"];
    lab.apply(
        route(http, "deep", &deep, edge()).annotated("ttl", "30").annotated("target", "192.0.2.66"),
    );
    lab.apply(route(
        http,
        "wide",
        &["*.lab.test"],
        json!([{"name": "edge", "sectionName": "one"}]),
    ));
    lab.apply(route(http, "port", &["p.web.lab.test"], json!([{"name": "edge", "port": 81}])));
    lab.apply(
        route("GRPCRoute", "rpc", &["rpc.lab.test"], edge()).annotated("hostname", "more.lab.test"),
    );
    lab.apply(route("TLSRoute", "tls", &["a.tls.lab.test", "t.web.lab.test"], edge()));
    let noted = route(http, "noted", &["spec.web.lab.test"], edge())
        .annotated("hostname", "note.web.lab.test");
    lab.apply(noted.annotated("gateway-hostname-source", "annotation-only"));
    let server = lab.serve("");
    for name in ["a.b.web", "one", "rpc", "more", "a.tls", "note.web"] {
        assert_eq!(server.short(&format!("{name}.lab.test"), "A"), "192.0.2.1", "{name}");
    }
    for name in ["h.tls", "other", "p.web", "t.web", "spec.web"] {
        assert_eq!(server.short(&format!("{name}.lab.test"), "A"), "NXDOMAIN", "{name}");
    }
    assert_eq!(server.short("web.lab.test", "A"), "NODATA");
    assert_eq!(ttl(&server, "a.b.web.lab.test", "A"), 30);
    assert_contains(&explain(&server, "p.web.lab.test"), "no listener of Gateway");

    lab.apply(route(http, "bare", &[], edge()));
    server.wait_for("any.web.lab.test", "A", "192.0.2.1");
}

#[test]
fn a_route_follows_its_gateways_and_their_acceptance() {
    let lab = Lab::shared();
    let server = lab.serve("");
    let open = |name, address| {
        gateway(name, json!([{"name": "l", "port": 80, "protocol": "HTTP"}]), address)
    };
    let web =
        || route("HTTPRoute", "web", &["web.lab.test"], json!([{"name": "a"}, {"name": "b"}]));
    let path = lab.apply(web());
    let a = lab.apply(open("a", "192.0.2.1"));
    lab.apply(open("b", "192.0.2.2"));
    server.wait_for("web.lab.test", "A", "192.0.2.1 192.0.2.2");
    lab.cluster.patch(&path, &json!({"spec": {"parentRefs": [{"name": "a"}]}}));
    server.wait_for("web.lab.test", "A", "192.0.2.1");
    lab.apply(open("a", "192.0.2.1").annotated("target", "lb.example.net"));
    server.wait_for("web.lab.test", "A", "lb.example.net.");

    let mut status = web()["status"].take();
    status["parents"][0]["conditions"][0]["status"] = "False".into();
    lab.cluster.patch(&format!("{path}/status"), &json!({"status": status}));
    server.wait_for("web.lab.test", "A", "NXDOMAIN");
    assert_contains(&explain(&server, "web.lab.test"), "has not accepted the route");
    lab.cluster.delete(&a);
    lab.apply(web());
    server.wait_for("web.lab.test", "A", "192.0.2.2");
}

#[test]
fn listeners_admit_namespaces_in_a_cluster_that_serves_only_older_versions() {
    let cluster = Cluster::start();
    for (plural, version) in
        [("gateways", "v1beta1"), ("httproutes", "v1beta1"), ("tlsroutes", "v1alpha2")]
    {
        let mut crd = crate::support::cluster::crd(plural);
        let mut versions = crd["spec"]["versions"].as_array().unwrap().iter();
        let only = versions.find(|it| it["name"] == version).unwrap().clone();
        crd["spec"]["versions"] =
            json!([only.with("served", json!(true)).with("storage", json!(true))]);
        cluster.apply_crd(crd);
    }
    let (infra, team) = (Lab::without_rights(&cluster), Lab::without_rights(&cluster));
    let in_version = |object: Value, version: &str| {
        object.with("apiVersion", json!(VERSION.replace("v1", version)))
    };
    let listener = |name: &str, port: u16, protocol: &str, namespaces: Value| {
        let listener = json!({"name": name, "port": port, "protocol": protocol});
        let listener = listener.with("hostname", json!(format!("{name}.lab.test")));
        listener.with("allowedRoutes.namespaces", namespaces)
    };
    let listeners = json!([
        listener("same", 80, "HTTP", json!({})),
        listener("all", 81, "HTTP", json!({"from": "All"})),
        listener(
            "some",
            82,
            "HTTP",
            json!({"from": "Selector", "selector": {"matchLabels": {"edge": "yes"}}})
        ),
        listener("tls", 443, "TLS", json!({"from": "All"})).with("tls.mode", json!("Passthrough")),
    ]);
    infra.apply(in_version(gateway("edge", listeners, "192.0.2.1"), "v1beta1"));
    let parents = json!([{"name": "edge", "namespace": infra.namespace}]);
    team.apply(in_version(route("HTTPRoute", "web", &[], parents.clone()), "v1beta1"));
    team.apply(in_version(route("TLSRoute", "tls", &[], parents), "v1alpha2"));

    let mut command = Zonelet::command();
    command.args(["--kubernetes", "--zone", "lab.test"]).env("KUBECONFIG", cluster.kubeconfig());
    let server = Zonelet::spawn(&mut command).ready();
    let answers =
        ["same", "all", "some", "tls"].map(|name| server.short(&format!("{name}.lab.test"), "A"));
    assert_eq!(answers, ["NXDOMAIN", "192.0.2.1", "NXDOMAIN", "192.0.2.1"]);
    let label = json!({"metadata": {"labels": {"edge": "yes"}}});
    cluster.patch(&format!("/api/v1/namespaces/{}", team.namespace), &label);
    server.wait_for("some.lab.test", "A", "192.0.2.1");
}

#[test]
fn tcp_and_udp_routes_listener_sets_and_gateways_give_names() {
    let cluster = Cluster::start();
    cluster.install_crds("gateways httproutes tcproutes udproutes listenersets");
    let lab = Lab::within(&cluster);
    let listeners = json!([{"name": "db", "port": 5432, "protocol": "TCP"}]);
    let edge = |address| {
        gateway("edge", listeners.clone(), address).annotated("hostname", "edge.lab.test")
    };
    lab.apply(edge("192.0.2.1"));
    let named = |kind, name: &str, parent| {
        route(kind, name, &[], json!([parent])).annotated("hostname", &format!("{name}.lab.test"))
    };
    let older = json!("gateway.networking.k8s.io/v1alpha2");
    lab.apply(named("TCPRoute", "tcp", json!({"name": "edge"})).with("apiVersion", older));
    lab.apply(named("UDPRoute", "unheard", json!({"name": "edge"})));
    for (kind, name) in [("UDPRoute", "udp"), ("HTTPRoute", "web")] {
        lab.apply(named(kind, name, json!({"kind": "ListenerSet", "name": "more"})));
    }
    let listeners = json!([{"name": "u", "port": 53, "protocol": "UDP"}, {"name": "w", "port": 80, "protocol": "HTTP"}]);
    let set = object(
        VERSION,
        "ListenerSet",
        "more",
        json!({"parentRef": {"name": "edge"}, "listeners": listeners}),
    );
    lab.apply(set.clone());
    let server = lab.serve("");
    for (name, answer) in [("edge", "192.0.2.1"), ("tcp", "192.0.2.1"), ("unheard", "NXDOMAIN")] {
        assert_eq!(server.short(&format!("{name}.lab.test"), "A"), answer, "{name}");
    }
    assert_contains(&explain(&server, "web.lab.test"), "has not accepted ListenerSet");

    lab.apply(set.with("status.conditions", json!([{"type": "Accepted", "status": "True"}])));
    server.wait_for("udp.lab.test", "A", "192.0.2.1");
    lab.apply(edge("192.0.2.2"));
    server.wait_for("web.lab.test", "A", "192.0.2.2");
}

//! Traefik's, Contour's and Istio's kinds, default Gateways, and CRDs that are absent.

use serde_json::{Value, json};

use super::lab::{Lab, With, balancer, documented_rules, explain, ingress, object, service};
use super::manifests::{check, folder, serve};
use crate::support::cluster::Cluster;
use crate::support::{Zonelet, assert_contains, eventually_eq};

const FALLBACK: &str = "192.0.2.10";
const ISTIO: &str = "networking.istio.io/v1";

fn ingress_route(kind: &str, name: &str, rule: &str) -> Value {
    object("traefik.io/v1alpha1", kind, name, json!({"routes": [{"match": rule}]}))
}

fn http_proxy(name: &str) -> Value {
    let spec = json!({"virtualhost": {"fqdn": format!("{name}.lab.test")}});
    object("projectcontour.io/v1", "HTTPProxy", name, spec)
}

fn istio_gateway(name: &str, hosts: &[&str]) -> Value {
    object(
        ISTIO,
        "Gateway",
        name,
        json!({"selector": {"istio": name}, "servers": [{"hosts": hosts}]}),
    )
}

fn virtual_service(name: &str, gateway: &str) -> Value {
    let spec = json!({"hosts": [format!("{name}.lab.test"), name], "gateways": ["mesh", gateway]});
    object(ISTIO, "VirtualService", name, spec)
}

fn edge(address: &str) -> Value {
    let selector = json!({"istio": "edge", "app": "proxy"});
    let service = service("edge", "LoadBalancer", 80).with("spec.selector", selector);
    service.with("status", balancer(&[address]))
}

#[test]
fn hosts_are_served_as_external_dns_would() {
    let elsewhere = |it: Value| it.with("metadata.namespace", json!("other"));
    let gateway_api = |kind, name, spec| object("gateway.networking.k8s.io/v1", kind, name, spec);
    let listeners = json!([{"name": "web", "port": 80, "protocol": "HTTP"}]);
    let route = |name, scope: &str| {
        let spec = json!({"hostnames": [format!("{name}.lab.test")], "useDefaultGateways": scope});
        gateway_api("HTTPRoute", name, spec)
    };
    let objects = [
        ingress_route(
            "IngressRoute",
            "rules",
            "(Host(`a.lab.test`, `b.lab.test`) || Host (\"c.lab.test\")) && !Host(`not.lab.test`) \
             && Header(`Host(`, `header.lab.test`) && HostRegexp(`pattern.lab.test`)",
        ),
        ingress_route("IngressRouteTCP", "tcp", "HostSNI(`tcp.lab.test`) || HostSNI(`*`)")
            .annotated("target", "192.0.2.2"),
        ingress_route("IngressRouteUDP", "udp", "").annotated("hostname", "udp.lab.test"),
        http_proxy("pending").annotated("alias", "true").annotated("set-identifier", "one"),
        http_proxy("proxy").with("status", balancer(&["192.0.2.3"])).annotated("record-type", ""),
        edge("192.0.2.1"),
        istio_gateway("edge", &["*"]),
        istio_gateway("own", &["./*.x.lab.test", "./mine.lab.test", "./theirs.lab.test"])
            .annotated("target", "192.0.2.4")
            .annotated("controller", "other"),
        istio_gateway("bare", &["team/bare.lab.test"]),
        istio_gateway("behind", &["behind.lab.test"]).annotated("ingress", "default/front"),
        ingress("front", &[], &["192.0.2.5"]),
        virtual_service("web", "edge"),
        elsewhere(virtual_service("far", "default/edge")),
        elsewhere(virtual_service("private", "default/edge")).with("spec.exportTo", json!(["."])),
        virtual_service("mine", "own"),
        virtual_service("odd", "own"),
        elsewhere(virtual_service("theirs", "default/own")),
        virtual_service("lost", "gone"),
        virtual_service("mesh", "mesh"),
        virtual_service("aimed", "mesh").annotated("target", "192.0.2.6"),
        gateway_api("Gateway", "all", json!({"defaultScope": "All", "listeners": listeners}))
            .annotated("target", "192.0.2.7"),
        gateway_api("Gateway", "named", json!({"listeners": listeners})).annotated("target", "::1"),
        route("defaulted", "All"),
        route("orphan", "None"),
    ];
    let files = folder(&[("all.json", json!(objects).to_string().as_bytes())]);
    let server = serve(files.path(), &format!("--fallback-address {FALLBACK} --ingress-class x"));
    for (hosts, address) in [
        ("a b c udp pending bare", FALLBACK),
        ("not header pattern", "NXDOMAIN"),
        ("web far", "192.0.2.1"),
        ("tcp", "192.0.2.2"),
        ("proxy", "192.0.2.3"),
        ("mine", "192.0.2.4"),
        ("behind", "192.0.2.5"),
        ("aimed", "192.0.2.6"),
        ("defaulted", "192.0.2.7"),
    ] {
        for host in hosts.split(' ') {
            assert_eq!(server.short(&format!("{host}.lab.test"), "A"), address, "{host}");
        }
    }
    assert_eq!(server.short("defaulted.lab.test", "AAAA"), "NODATA");
    for (host, why) in [
        ("private", "its exportTo leaves out the namespace of Istio Gateway default/edge"),
        ("odd", "no server of Istio Gateway default/own admits it"),
        ("theirs", "no server of Istio Gateway default/own admits it"),
        ("lost", "Istio Gateway default/gone is missing"),
        ("mesh", "it names no Gateway"),
        ("orphan", "it names no Gateway"),
    ] {
        let name = format!("{host}.lab.test");
        assert_eq!(server.short(&name, "A"), "NXDOMAIN", "{host}");
        assert_contains(&explain(&server, &name), why);
    }
    let (code, said) = check(files.path());
    assert!(code == Some(0) && !said.contains("warning:"), "{said}");
}

#[test]
fn an_absent_crd_is_not_asked_for_until_it_comes() {
    let cluster = Cluster::start();
    let lab = Lab::without_rights(&cluster);
    let (version, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": "zonelet"}));
    cluster.apply(&json!({
        "apiVersion": version, "kind": "ClusterRole", "metadata": metadata, "rules": documented_rules(),
    }));
    cluster.apply(&json!({
        "apiVersion": version, "kind": "ClusterRoleBinding", "metadata": metadata,
        "roleRef": {"kind": "ClusterRole", "name": "zonelet"},
        "subjects": [{"kind": "ServiceAccount", "name": "zonelet", "namespace": lab.namespace}],
    }));
    // This waits for the API server's cache of roles.
    lab.grant(&lab.namespace, &documented_rules());
    let mut command = Zonelet::command();
    command.args([
        "--kubernetes",
        "--zone=lab.test",
        "--write=off",
        "--fallback-address",
        FALLBACK,
    ]);
    let server = Zonelet::spawn(command.env("KUBECONFIG", &lab.kubeconfig)).ready();
    let count = |verb: &str, part: &str| {
        let requests = cluster.requests_by(&lab.namespace, "zonelet");
        requests.iter().filter(|request| request.0 == verb && request.1.contains(part)).count()
    };
    // A watch is renewed every 10 s, and a poll would come every 4 s.
    eventually_eq(true, || count("watch", "/ingresses") >= 2);
    let lists = count("list", "");
    eventually_eq(true, || count("watch", "/ingresses") >= 3);
    assert_eq!(count("list", ""), lists);

    cluster.install_crds("ingressroutes httpproxies virtualservices istio-gateways");
    lab.apply(ingress_route("IngressRoute", "a", "Host(`a.lab.test`)"));
    lab.apply(http_proxy("b").with("status", balancer(&["192.0.2.3"])));
    lab.apply(virtual_service("c", "edge"));
    let gateway = lab.apply(istio_gateway("edge", &["*"]));
    for (host, address) in [("a", FALLBACK), ("b", "192.0.2.3"), ("c", FALLBACK)] {
        server.wait_for(&format!("{host}.lab.test"), "A", address);
    }
    for address in ["192.0.2.1", "192.0.2.2"] {
        lab.apply(edge(address));
        server.wait_for("c.lab.test", "A", address);
    }
    lab.annotate(&gateway, json!({"external-dns.kubernetes.io/ingress": "front"}));
    server.wait_for("c.lab.test", "A", FALLBACK);
    lab.apply(ingress("front", &[], &["192.0.2.5"]));
    server.wait_for("c.lab.test", "A", "192.0.2.5");
    cluster.delete(&gateway);
    server.wait_for("c.lab.test", "A", "NXDOMAIN");
}

//! Services whose addresses are those of nodes, and the watches that they start.

use serde_json::{Value, json};

use super::lab::{Lab, With, explain, object, service};
use crate::support::cluster::Cluster;
use crate::support::*;

pub fn node(name: &str, addresses: &[(&str, &str)]) -> Value {
    let addresses = addresses.iter().map(|(kind, ip)| json!({"type": kind, "address": ip}));
    object("v1", "Node", name, json!({})).with("status.addresses", Value::from_iter(addresses))
}

fn slice(service: &str, endpoints: Value) -> Value {
    json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
        "metadata": {"name": service, "labels": {"kubernetes.io/service-name": service}},
        "endpoints": endpoints,
    })
}

fn named(name: &str, kind: &str) -> Value {
    service(name, kind, 80).annotated("hostname", &format!("{name}.lab.test"))
}

#[test]
fn services_follow_nodes_and_pods_which_are_watched_only_on_demand() {
    let cluster = Cluster::start();
    let lab = Lab::within(&cluster);
    let has_read = |plural: &str| {
        let requests = cluster.requests_by(&lab.namespace, "zonelet");
        // That one short list tells whether the cluster is local.
        let mut urls = requests.iter().map(|(_, url)| url).filter(|url| !url.ends_with("limit=20"));
        urls.any(|url| url.contains(&format!("/{plural}?")))
    };
    cluster.apply(&node("one", &[("InternalIP", "172.18.0.2"), ("Hostname", "one")]));
    // An apply takes no two addresses of one type.
    let dual = node("two", &[("InternalIP", "172.18.0.3"), ("InternalIP", "fd00::3")]);
    let two = cluster.apply(&node("two", &[]));
    cluster.patch(&format!("{two}/status"), &json!({"status": dual["status"]}));
    lab.apply(service("unnamed", "NodePort", 80));
    lab.apply(named("aimed", "NodePort").annotated("target", "192.0.2.8"));
    let server = lab.serve("--fallback-address 192.0.2.10");
    assert_eq!(server.short("aimed.lab.test", "A"), "192.0.2.8");
    assert!(!has_read("nodes"));

    // A Role cannot grant Nodes, so the fallback address stands in until they are granted.
    lab.apply(
        named("web", "NodePort").with("spec.ports", json!([{"port": 80, "nodePort": 30080}])),
    );
    server.process.wait_for_log("nodes is off");
    assert_eq!(server.short("web.lab.test", "A"), "192.0.2.10");
    let (version, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": "nodes"}));
    let rules = json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "watch"]}]);
    cluster.apply(&json!({"apiVersion": version, "kind": "ClusterRole", "metadata": metadata, "rules": rules}));
    cluster.apply(&json!({
        "apiVersion": version, "kind": "ClusterRoleBinding", "metadata": metadata,
        "roleRef": {"kind": "ClusterRole", "name": "nodes"},
        "subjects": [{"kind": "ServiceAccount", "name": "zonelet", "namespace": lab.namespace}],
    }));
    server.wait_for("web.lab.test", "A", "172.18.0.2 172.18.0.3");
    assert_eq!(server.short("web.lab.test", "AAAA"), "fd00::3");
    assert_eq!(server.short("_web._tcp.web.lab.test", "SRV"), "0 50 30080 web.lab.test.");
    assert_eq!(lab.serve("").short("web.lab.test", "A"), "172.18.0.2 172.18.0.3");

    lab.apply(named("private", "NodePort").annotated("access", "private"));
    lab.apply(named("local", "NodePort").with("spec.externalTrafficPolicy", json!("Local")));
    lab.apply(slice(
        "local",
        json!([
            {"addresses": ["10.1.0.1"], "nodeName": "one", "conditions": {"ready": false}},
            {"addresses": ["10.1.0.2"], "nodeName": "two"},
        ]),
    ));
    cluster.apply(&node("three", &[("InternalIP", "172.18.0.4"), ("ExternalIP", "192.0.2.4")]));
    server.wait_for("web.lab.test", "A", "192.0.2.4");
    server.wait_for("private.lab.test", "A", "172.18.0.2 172.18.0.3 172.18.0.4");
    server.wait_for("local.lab.test", "A", "172.18.0.3");
    cluster.delete(&two);
    server.wait_for("private.lab.test", "A", "172.18.0.2 172.18.0.4");
    assert!(!has_read("pods"));

    let headless = |name, shown| {
        named(name, "ClusterIP")
            .with("spec.clusterIP", json!("None"))
            .annotated("endpoints-type", shown)
    };
    let endpoints = json!([{"addresses": ["10.1.0.3"], "hostname": "db-0", "targetRef": {"kind": "Pod", "name": "db-0"}}]);
    for (name, shown) in [("host", "HostIP"), ("outer", "NodeExternalIP")] {
        lab.apply(headless(name, shown));
        lab.apply(slice(name, endpoints.clone()));
    }
    let spec = json!({"nodeName": "three", "containers": [{"name": "db", "image": "db"}]});
    let pod =
        lab.apply(object("v1", "Pod", "db-0", spec).with("status.hostIP", json!("172.18.0.4")));
    server.wait_for("db-0.host.lab.test", "A", "172.18.0.4");
    server.wait_for("outer.lab.test", "A", "192.0.2.4");
    cluster.delete(&format!("{pod}?gracePeriodSeconds=0"));
    server.wait_for("host.lab.test", "A", "NXDOMAIN");
    assert_contains(&explain(&server, "host.lab.test"), "no ready pod whose node");
}

#[test]
fn a_tunnel_to_a_cloud_is_not_local() {
    let cluster = Cluster::start();
    cluster.apply(&node("one", &[]).with("spec.providerID", json!("aws:///eu-west-1a/i-1")));
    let serve = || {
        let mut command = Zonelet::command();
        command.env("ZONELET_API_KEY", "key").args(["--zone", "lab.test"]);
        Zonelet::spawn(command.arg("--kubernetes").env("KUBECONFIG", cluster.kubeconfig()))
    };
    let refusal = r#"only reading, as its node "one" is run by "aws""#;
    serve().process.wait_for_log(refusal);
    let mut install = zonelet();
    install.env("KUBECONFIG", cluster.kubeconfig()).env("HOME", env!("CARGO_TARGET_TMPDIR"));
    install.env("PATH", program("helm").parent().unwrap());
    let ran = run(install.args(["install", "--only=cluster", "--image=a:1"]));
    assert_contains(&(ran.stdout + &ran.stderr), "does not look local");
    assert_eq!(cluster.get("/api/v1/namespaces/zonelet"), None);

    // A tunnel that comes up later is judged then.
    cluster.stop_api_server();
    let server = serve();
    cluster.start_api_server();
    server.process.wait_for_log(refusal);
    let server = server.ready();
    let mut set = zonelet();
    set.env("ZONELET_API_KEY", "key").args(["set", "w.lab.test", "10.0.0.1", "--http"]);
    assert_contains(&run(set.arg(server.http.to_string())).stderr, "only reading, as its node");
    assert_eq!(
        cluster.list("/apis/coordination.k8s.io/v1/namespaces/default/leases"),
        [Value::Null; 0]
    );
}

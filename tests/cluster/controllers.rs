//! The addresses `ingress-controller` and `reachable`.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use serde_json::{Value, json};
use socket2::{Domain, Socket, Type};

use super::gateway::{gateway, route};
use super::lab::{Lab, With, explain, ingress, service};
use super::nodes::node;
use crate::support::cluster::Cluster;
use crate::support::*;

/// A server that reads all namespaces and the Nodes.
fn serve(cluster: &Cluster, fallback: &str) -> Zonelet {
    let mut command = Zonelet::command();
    command.args([
        "--kubernetes",
        "--write=off",
        "--zone=lab.test",
        "--fallback-address",
        fallback,
    ]);
    Zonelet::spawn(command.env("KUBECONFIG", cluster.kubeconfig())).ready()
}

/// The Gateway `edge` with this status, and its route `route.lab.test`.
fn apply_gateway(lab: &Lab, port: u16, status: Value) {
    let listeners = json!([{"name": "web", "port": port, "protocol": "HTTP"}]);
    lab.apply(gateway("edge", listeners, "").with("status.addresses", status));
    lab.apply(route("HTTPRoute", "web", &["route.lab.test"], json!([{"name": "edge"}])));
}

fn a_controller_that_comes_later_is_followed(lab: &Lab) {
    let cluster = lab.cluster;
    let one = cluster.apply(&node("one", &[("InternalIP", "172.18.0.2")]));
    lab.apply(ingress("shop", &["shop.lab.test"], &[]));
    lab.apply(
        ingress("kong", &["kong.lab.test"], &[]).with("spec.ingressClassName", json!("kong")),
    );
    apply_gateway(lab, 8080, json!([]));
    let server = serve(cluster, "ingress-controller");
    let add = |namespace: &str, name, port, field, labels| {
        cluster.create_namespace(namespace);
        let service = service(name, "LoadBalancer", port).with(field, labels);
        let path = cluster.apply(&service.with("metadata.namespace", json!(namespace)));
        (cluster.get(&path).unwrap()["spec"]["clusterIP"].as_str().unwrap().to_owned(), path)
    };
    let nginx = json!({"app.kubernetes.io/name": "ingress-nginx"});
    add("ingress-nginx", "admission", 443, "metadata.labels", nginx.clone());
    add("shop", "envoy", 80, "spec.selector", json!({"app": "envoy"}));
    server.wait_for("shop.lab.test", "A", "172.18.0.2");

    for (namespace, name, field, labels) in [
        ("ingress-nginx", "controller", "metadata.labels", nginx),
        ("projectcontour", "envoy", "spec.selector", json!({"app": "envoy"})),
        ("kong", "kong-proxy", "spec.selector", json!({"app": "proxy-kong"})),
    ] {
        let (address, path) = add(namespace, name, 80, field, labels);
        server.wait_for("shop.lab.test", "A", &address);
        cluster.delete(&path);
        server.wait_for("shop.lab.test", "A", "172.18.0.2");
    }

    let (traefik, _) = add("a", "traefik", 80, "metadata.labels", json!({"app": "traefik"}));
    let (kong, _) = add("kong", "kong-proxy", 80, "spec.selector", json!({"app": "proxy-kong"}));
    let owner = json!({
        "gateway.envoyproxy.io/owning-gateway-name": "edge",
        "gateway.envoyproxy.io/owning-gateway-namespace": lab.namespace,
    });
    let (envoy, _) = add("envoy-gateway-system", "envoy-edge", 8080, "metadata.labels", owner);
    for (host, address) in [("route", envoy), ("kong", kong), ("shop", traefik)] {
        server.wait_for(&format!("{host}.lab.test"), "A", &address);
    }
    cluster.delete(&one);
}

/// A port that answers nothing, like a node's as seen from a Mac: its backlog is full.
fn silent(address: SocketAddr) -> (Socket, Vec<TcpStream>) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_reuse_address(true).unwrap();
    socket.bind(&address.into()).unwrap();
    socket.listen(0).unwrap();
    let connect = || TcpStream::connect_timeout(&address, Duration::from_millis(200)).ok();
    (socket, std::iter::from_fn(connect).collect())
}

fn a_host_leads_to_where_the_port_is_open(lab: &Lab) {
    let port = free_port();
    let at = |last| SocketAddr::from(([127, 0, 0, last], port));
    let listen = |last| TcpListener::bind(at(last)).unwrap();
    lab.cluster.apply(&node("two", &[("InternalIP", "127.0.0.2")]));
    lab.cluster.apply(&node("three", &[("InternalIP", "127.0.0.3")]));
    apply_gateway(lab, port, json!([{"value": "127.0.0.4"}]));
    let unreachable = [2, 3, 4].map(|last| silent(at(last)));
    let server = serve(lab.cluster, "reachable");
    let leads_to = |address| server.wait_for("route.lab.test", "A", address);
    let complains = || explain(&server, "route.lab.test").contains("no address takes connections");

    leads_to("127.0.0.1");
    let tried = format!("port {port}: start its controller");
    assert_contains(&explain(&server, "route.lab.test"), &tried);
    let _mapped = listen(1);
    eventually_eq(false, complains);
    leads_to("127.0.0.1");

    drop(unreachable);
    let _on_node = listen(3);
    leads_to("127.0.0.3");
    let balancer = listen(4);
    leads_to("127.0.0.4");
    drop(balancer);
    leads_to("127.0.0.3");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs more loopback addresses")]
fn hosts_without_a_usable_address_follow_their_controller() {
    let cluster = Cluster::start();
    cluster.install_crds("gateways httproutes");
    let lab = Lab::without_rights(&cluster);
    a_controller_that_comes_later_is_followed(&lab);
    a_host_leads_to_where_the_port_is_open(&lab);
}

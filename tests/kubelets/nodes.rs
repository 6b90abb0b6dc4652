//! The nodes' own lookups.

use super::lab::Place::Node;
use super::lab::{Lab, lookup};

#[test]
#[ignore = "needs kubelets"]
fn nodes_resolve_while_zonelet_is_down() {
    let lab = &Lab::start(1);
    lab.install("--only cluster");
    lab.add_ingress("shop.lab.test");
    lab.resolves(Node(1), "shop.lab.test", "172.18.0.2");
    // As on a node that has just started, the query passes kube-proxy by, and gets no reply.
    let address = lab.service_address("zonelet", "zonelet");
    lab.run_in(Node(1), &format!("iptables -t nat -I OUTPUT -d {address} -j ACCEPT"));
    lab.sh(&format!("sudo ip route add blackhole {address}"));
    let within_kinds_limit =
        |name| lab.run_in(Node(1), &format!("timeout 5 {}", lookup(Node(1), name)));
    assert_eq!(within_kinds_limit("shop.lab.test"), "\n");
    assert_eq!(within_kinds_limit("example.com"), "172.18.0.1\n");
    lab.run_in(Node(1), &format!("iptables -t nat -D OUTPUT -d {address} -j ACCEPT"));
}

//! `--load-balancer-address`.

use serde_json::{Value, json};

use super::lab::{Lab, With, balancer, service};
use crate::support::assert_contains;

const ADDRESS: &str = "/status/loadBalancer/ingress/0/ip";

#[test]
fn only_pending_services_that_nobody_else_serves_get_the_address() {
    let lab = Lab::shared();
    let balanced =
        |name, port| service(name, "LoadBalancer", port).with("metadata.labels.lb", json!("lab"));
    let pending = lab.apply(balanced("pending", 1).annotated("hostname", "edge.lab.test"));
    lab.apply(balanced("taken", 2).with("status", balancer(&["192.0.2.1"])));
    lab.apply(balanced("named", 3).with("status", balancer(&["lb.example.net"])));
    lab.apply(balanced("classy", 4).with("spec.loadBalancerClass", json!("example.org/lb")));
    lab.apply(service("unselected", "LoadBalancer", 5));
    lab.apply(service("inner", "ClusterIP", 6).with("metadata.labels.lb", json!("lab")));

    let mut by_default = lab.serve("");
    lab.barrier();
    by_default.process.terminate();
    assert_eq!(lab.writes(), [""; 0]);

    let with = |address| {
        lab.serve(&format!("--load-balancer-selector lb=lab --load-balancer-address {address}"))
    };
    let mut server = with("172.17.0.1");
    server.wait_for("edge.lab.test", "A", "172.17.0.1");
    lab.barrier();
    assert_eq!(lab.writes(), [format!("patch {pending}/status")]);
    server.process.terminate();

    // What zonelet wrote follows the config and the labels; what replaces it stays.
    let _server = with("172.17.0.2");
    lab.wait_for(&pending, ADDRESS, "172.17.0.2");
    lab.cluster.patch(&pending, &json!({"metadata": {"labels": null}}));
    lab.wait_for(&pending, ADDRESS, Value::Null);
    lab.apply(balanced("pending", 1));
    lab.wait_for(&pending, ADDRESS, "172.17.0.2");
    lab.apply(balanced("pending", 1).with("status", balancer(&["192.0.2.9"])));
    lab.barrier();
    assert_eq!(lab.get(&pending).pointer(ADDRESS).unwrap(), "192.0.2.9");
}

#[test]
fn two_services_on_one_address_and_port_are_warned_of() {
    let lab = Lab::shared();
    let _server = lab.serve("--load-balancer-address 172.17.0.1 --source ingress,dnsrecord");
    lab.apply(service("a", "LoadBalancer", 443));
    lab.apply(
        service("b-udp", "LoadBalancer", 443)
            .with("spec.ports", json!([{"port": 443, "protocol": "UDP"}])),
    );
    lab.apply(service("c-elsewhere", "LoadBalancer", 80));
    let second = lab.apply(service("d", "LoadBalancer", 443));
    lab.wait_for(&second, ADDRESS, "172.17.0.1");
    let warning = lab.event("d SharedPort");
    assert_contains(
        &warning,
        &format!("172.17.0.1 and the port 443/TCP with Service {}/a,", lab.namespace),
    );
    lab.barrier();
    assert_eq!(lab.events(), [warning]);
}

#[test]
fn the_ip_mode_is_a_choice_that_earlier_addresses_follow() {
    let lab = Lab::shared();
    let path = lab.apply(service("edge", "LoadBalancer", 443));
    for (flag, mode) in [("", "VIP"), ("--load-balancer-ip-mode proxy", "Proxy")] {
        let mut server = lab.serve(&format!("--load-balancer-address 172.17.0.1 {flag}"));
        lab.wait_for(&path, "/status/loadBalancer/ingress/0/ipMode", mode);
        server.process.terminate();
    }
}

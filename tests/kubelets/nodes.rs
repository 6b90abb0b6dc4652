//! The nodes' own lookups. `deploy/node.rs` has those that need no kubelet.

use super::lab::Place::{Node, Pod};
use super::lab::{Lab, lookup};
use crate::support::*;

/// What a killed pod of release 0.2.0 leaves.
const OLD_LINES: &str = "sed -i '1i # BEGIN zonelet\\nnameserver 172.18.0.1\\n\
                         options timeout:1 attempts:3\\n# END zonelet' /etc/resolv.conf";

/// Like node-local-dns, it takes the address of `kube-dns`, and asks the node's servers.
const NODE_LOCAL_DNS: &str = "ip address add 10.2.0.10 dev lo
    iptables -t raw -A PREROUTING -d 10.2.0.10 -j NOTRACK
    iptables -t raw -A OUTPUT -s 10.2.0.10 -j NOTRACK
    printf '.:53 {\\n bind 10.2.0.10\\n forward . /etc/resolv.conf\\n}' >/etc/Corefile
    coredns -conf /etc/Corefile >/dev/null 2>&1 &";

const RESOLVED: &str = "id systemd-resolve || useradd --system systemd-resolve
    mkdir -p /run/systemd
    /usr/lib/systemd/systemd-resolved >/dev/null 2>&1 &";

#[test]
#[ignore = "needs kubelets"]
fn nodes_are_routed_whatever_their_resolver_or_left_out() {
    let lab = &Lab::start(2);
    let own = lab.run_in(Node(1), "cat /etc/resolv.conf");
    lab.run_in(Node(1), "mount --bind -o ro /etc/resolv.conf /etc/resolv.conf");
    lab.run_in(Node(2), OLD_LINES);
    let firewall = "INPUT -i lo -m conntrack --ctstate UNTRACKED -j DROP";
    lab.run_in(Node(2), &format!("iptables -I {firewall}"));
    let said = lab.install("--only cluster");
    assert_contains(&said, "ns.lab.test on the node node2: a redirected query gets lost");
    assert!(said.lines().any(|it| it.starts_with("ok") && it.ends_with("on the node node1")));
    for node in [Node(1), Node(2)] {
        assert_eq!(lab.run_in(node, "cat /etc/resolv.conf"), own);
    }
    lab.run_in(Node(2), &format!("iptables -D {firewall}"));
    lab.resolves(Node(2), "10.0.0.1.nip.io", "10.0.0.1");

    // Over TCP the query reaches the stub, whose own query is then the one that is routed.
    lab.run_in(Node(1), RESOLVED);
    lab.wait_for(Node(1), "dig +short +tcp @127.0.0.53 10.0.0.2.nip.io", "10.0.0.2");
    for node in [Node(1), Node(2)] {
        lab.run_in(node, NODE_LOCAL_DNS);
    }
    lab.resolves(Pod, "kubernetes.default.svc.cluster.local", "");
    lab.resolves(Pod, "10.0.0.3.nip.io", "10.0.0.3");
    lab.resolves(Pod, "example.com", "172.18.0.1");

    // As on a node that has just started, the query passes kube-proxy by, and gets no reply.
    let address = lab.service_address("zonelet", "zonelet");
    lab.run_in(Node(1), &format!("iptables -t nat -I OUTPUT -d {address} -j ACCEPT"));
    lab.sh(&format!("sudo ip route add blackhole {address}"));
    let within_kinds_limit =
        |name| lab.run_in(Node(1), &format!("timeout 5 {}", lookup(Node(1), name)));
    assert_eq!(within_kinds_limit("10.0.0.4.nip.io"), "\n");
    assert_eq!(within_kinds_limit("example.com"), "172.18.0.1\n");
}

//! The chart and the sidecar without `zonelet install`.

use super::lab::Place::{Laptop, Node};
use super::lab::{FINALIZERS, Lab};
use super::{commands, load};
use crate::support::*;

const HELM: &str = "helm upgrade --install zonelet -n zonelet --create-namespace";
const PODS: &str = "kubectl -n zonelet get pods -l app.kubernetes.io/name=zonelet,app.kubernetes.io/instance=zonelet";
const ON_NODES_NETWORK: &str =
    "deploy/chart --set hostNetwork=true,listenAddress=node,ports.dns=53";

/// Upgrades, and waits until `count` pods are left, all new and ready.
pub fn upgrade(lab: &Lab, arguments: &str, count: usize) {
    let mark = fastrand::u32(..);
    lab.sh(&format!("{HELM} {arguments} --set 'zones={{lab.test}}',podLabels.rollout=r{mark}"));
    let columns = "--no-headers -o custom-columns=:metadata.labels.rollout,:status.containerStatuses[0].ready";
    lab.wait_for(
        Laptop,
        &format!("{PODS} {columns} | xargs"),
        &vec![format!("r{mark} true"); count].join(" "),
    );
}

/// It holds port 53 on loopback.
fn start_local_resolver(lab: &Lab) {
    lab.run_in(
        Node(1),
        "dnsmasq --conf-file=/dev/null --bind-interfaces --listen-address 127.0.0.53",
    );
}

fn answers(lab: &Lab, server: &str, name: &str, address: &str) {
    lab.wait_for(Node(1), &format!("dig +short +tries=1 +time=1 @{server} {name}"), address);
}

fn loses_nothing(lab: &Lab, server: &str, rollout: impl FnOnce()) {
    answers(lab, server, "api.lab.test", "192.0.2.1");
    let (asked, wrong) = load::during(lab, server, "api.lab.test", "192.0.2.1", rollout);
    println!("{} of {asked} queries went wrong", wrong.len());
    assert!(asked > 100 && wrong.is_empty(), "of {asked}: {wrong:?}");
}

#[test]
#[ignore = "needs kubelets"]
fn rollouts_lose_no_query() {
    let lab = &Lab::start(1);
    lab.add_dns_record();
    // With --reuse-values, Helm renders a new chart with the old one's defaults, and none of its own.
    let old_values = std::fs::read_to_string(repository("tests/data/values-0.1.0.yaml")).unwrap();
    lab.sh(&format!("cp -R deploy/chart old; cat >old/values.yaml <<'END'\n{old_values}END"));
    for (kind, count) in [("DaemonSet", 1), ("Deployment", 2)] {
        upgrade(lab, &format!("./old --set kind={kind}"), count);
        let server = lab.service_address("zonelet", "zonelet");
        answers(lab, &server, "ns.nip.io", &server);
        loses_nothing(lab, &server, || {
            upgrade(lab, &format!("deploy/chart --set kind={kind}"), count)
        });
    }
}

#[test]
#[ignore = "needs kubelets"]
fn the_nodes_network_loses_no_query() {
    let lab = &Lab::start(1);
    lab.add_dns_record();
    start_local_resolver(lab);
    // The pod that this replaces has only just become ready.
    upgrade(lab, "deploy/chart --set drainSeconds=1", 1);
    let values = ON_NODES_NETWORK;
    upgrade(lab, values, 1);
    loses_nothing(lab, "172.18.0.2", || {
        lab.sh(&format!("{HELM} {values},config.typo=1"));
        let restarts = "-o jsonpath={.items[*].status.containerStatuses[0].restartCount}";
        lab.wait_for(Laptop, &format!("{PODS} {restarts} | grep -c [1-9]"), "1");
        upgrade(lab, values, 1);
    });
    answers(lab, &lab.service_address("zonelet", "zonelet"), "api.lab.test", "192.0.2.1");
}

#[test]
#[ignore = "needs kubelets"]
fn a_host_port_spares_the_node() {
    let lab = &Lab::start(1);
    lab.add_dns_record();
    start_local_resolver(lab);
    upgrade(lab, ON_NODES_NETWORK, 1);
    let values = "deploy/chart --set hostPort=53,kind=Deployment,drainSeconds=1";
    upgrade(lab, values, 1);
    answers(lab, "172.18.0.2", "api.lab.test", "192.0.2.1");
    answers(lab, "127.0.0.53", "example.com", "172.18.0.1");

    let pods = lab.sh(&format!("{PODS} -o name"));
    let ran = lab.try_in(Laptop, &format!("{HELM} {values},config.typo=1 2>&1"));
    assert_eq!(ran.code, Some(1));
    assert_contains(&ran.stdout, "unknown key `typo`");
    assert_eq!(lab.sh(&format!("{PODS} -o name")), pods);
    answers(lab, "172.18.0.2", "api.lab.test", "192.0.2.1");
}

#[test]
#[ignore = "needs kubelets"]
fn helm_uninstall_leaves_nothing() {
    let lab = &Lab::start(1);
    lab.add_dns_record();
    lab.sh("kubectl create namespace zonelet");
    let corefile = "kubectl -n kube-system get configmap coredns -o jsonpath={.data.Corefile}";
    let pasted = "nip.io {\\n    errors\\n    forward . 10.96.0.53:53\\n}";
    lab.sh(&format!(
        r#"kubectl -n kube-system create configmap coredns --dry-run=client -o yaml --from-literal=other=key \
            --from-literal=Corefile="$({corefile}; printf '{pasted}')" | kubectl replace -f -"#
    ));
    let without_release = |state: String| {
        Vec::from_iter(state.lines().filter(|it| !it.contains("k8s.io/zonelet")).map(String::from))
    };
    let before = without_release(lab.state());
    lab.sh("kubectl -n zonelet create secret generic others");
    let values =
        "coredns=coredns,nodeResolver=true,drainSeconds=1,kubernetes.kubeconfigSecret=others";
    upgrade(lab, &format!("deploy/chart --set {values}"), 1);
    lab.wait_for(
        Laptop,
        &format!("{corefile} | grep -c '^[^#]*nip.io'; {corefile} | grep -c BEGIN"),
        "1\n1",
    );
    lab.resolves(Node(1), "api.lab.test", "192.0.2.1");
    lab.wait_for(Laptop, FINALIZERS, "extensions.gardener.cloud/dnsrecord");

    lab.sh("kubectl -n zonelet delete secret others; helm uninstall zonelet -n zonelet");
    assert_eq!(lab.sh(FINALIZERS), "");
    lab.wait_for(Laptop, "kubectl -n zonelet get pods -o name | wc -l", "0");
    let after = lab.state();
    assert!(!after.contains("k8s.io/zonelet"), "{after}");
    assert_eq!(without_release(after), before);
    lab.sh("kubectl delete namespace garden zonelet --timeout 120s");
}

#[test]
#[ignore = "needs kubelets"]
fn the_sidecar_adds_to_the_clusters_names() {
    let lab = &Lab::start(1);
    lab.add_dns_record();
    lab.install("--only cluster");
    lab.sh(r#"kubectl apply -f deploy/sidecar.yaml
        kubectl create ingress side --rule 'side.lab.test/*=web:80'
        kubectl annotate ingress side external-dns.kubernetes.io/target=192.0.2.9
        kubectl -n sidecar-example create service clusterip db --tcp 80
        kubectl -n sidecar-example wait --for=condition=Ready pod/app --timeout 120s"#);
    let in_app = "kubectl -n sidecar-example exec app -c app --";
    assert_contains(&lab.sh(&format!("{in_app} cat /etc/resolv.conf")), "nameserver 127.0.0.1\n");
    let db = lab.service_address("sidecar-example", "db");
    // The cluster's own zonelet has api.lab.test, from a DNSRecord.
    for (name, address) in [
        ("app.10.0.0.1.nip.io", "10.0.0.1"),
        ("side.lab.test", "192.0.2.9"),
        ("api.lab.test", "192.0.2.1"),
        ("db", &db),
    ] {
        let lookup = format!(
            "{in_app} timeout 1 wget -O- http://{name}:1 2>&1 | sed -n 's/^Connecting.*(\\(.*\\):1)/\\1/p'"
        );
        lab.wait_for(Laptop, &lookup, address);
    }
    let first_try = format!("{in_app} nslookup side.lab.test.sidecar-example.svc.cluster.local.");
    assert_contains(&lab.sh(&first_try), "192.0.2.9");
    let log = lab.sh("kubectl -n sidecar-example logs app -c zonelet");
    assert_contains(&log, "only reading");
    assert!(!log.to_lowercase().contains("forbidden"), "{log}");
    commands::the_sidecar_is_found_and_its_upstream_checked(lab);
}

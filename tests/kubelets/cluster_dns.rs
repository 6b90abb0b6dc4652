//! `install --cluster-dns` on two nodes. All scenarios share one cluster, and each reports by itself.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use super::lab::Place::{Laptop, Node, Pod};
use super::lab::{Lab, lookup};
use super::load::{Client, Results, record};
use crate::support::*;

const CLUSTER_DNS: &str = "10.2.0.10";
const API_SERVER: (&str, &str) = ("kubernetes.default.svc.cluster.local", "10.2.0.1");
/// Only zonelet has it.
const SPELLED: (&str, &str) = ("10.0.0.1.nip.io", "10.0.0.1");
const PROMISE: Duration = Duration::from_secs(5);
const COREFILE: &str = "kubectl -n kube-system get configmap coredns -o jsonpath={.data}";

type Scenario = (&'static str, fn(&Front));

struct Front {
    lab: Lab,
    /// The process of a pod on each node, which has run since before the install.
    pods: [u32; 2],
    corefile: String,
}

#[test]
#[ignore = "needs kubelets"]
fn pods_ask_zonelet_and_fall_back_to_coredns() {
    let lab = Lab::start(2);
    let (before, corefile, pods) =
        (lab.state(), lab.sh(COREFILE), [1, 2].map(|it| start_pod(&lab, it)));
    lab.install("--only cluster --cluster-dns --set drainSeconds=8");
    let front = Front { lab, pods, corefile };
    let scenarios: [Scenario; 8] = [
        ("running pods get all names", running_pods_get_all_names),
        ("a rollout", a_rollout_loses_no_query),
        ("one frozen server", a_frozen_server_costs_only_its_node),
        ("all frozen", |front| front.survives("STOP", "")),
        ("the servers are killed", |front| front.survives("KILL", "serve")),
        ("all killed", |front| front.survives("KILL", "")),
        ("off and on", it_can_be_turned_off_and_on),
        ("the namespace is deleted", the_namespace_may_be_deleted),
    ];
    let failed = scenarios.into_iter().filter(|(name, scenario)| {
        front.lab.begin(name);
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            front.await_zonelet();
            scenario(&front);
        }));
        [1, 2].into_iter().for_each(|node| front.signal(node, "CONT", ""));
        outcome.is_err()
    });
    assert_eq!(Vec::from_iter(failed.map(|(name, _)| name)), [""; 0]);
    front.lab.sh("zonelet uninstall --yes");
    assert_eq!(front.lab.state(), before);
}

fn start_pod(lab: &Lab, node: u8) -> u32 {
    let seconds = fastrand::u32(1 << 30..1 << 31);
    lab.sh(&format!(
        r#"kubectl run on{node} --image busybox:1.37 --overrides '{{"spec": {{"nodeName": "node{node}"}}}}' -- sleep {seconds}
        kubectl wait --for condition=Ready pod/on{node} --timeout 120s"#
    ));
    let is_it = |id: &u32| {
        fs::read_to_string(format!("/proc/{id}/cmdline"))
            .is_ok_and(|it| it == format!("sleep\0{seconds}\0"))
    };
    let names = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.file_name());
    names.filter_map(|name| name.to_str()?.parse().ok()).find(is_it).unwrap()
}

impl Front {
    fn await_zonelet(&self) {
        let ready = "kubectl -n zonelet get daemonsets -o jsonpath={..numberAvailable}";
        self.lab.wait_for(Laptop, ready, "2 2");
        [1, 2].into_iter().for_each(|node| self.gets(node, SPELLED));
    }

    fn gets(&self, node: u8, (name, address): (&str, &str)) {
        let script = format!(
            r#"kubectl exec on{node} -- sh -c "{}""#,
            lookup(Pod, name).replace('$', "\\$")
        );
        self.lab.wait_for(Laptop, &script, address);
    }

    /// Signals the node's zonelet processes whose subcommand starts like this.
    fn signal(&self, node: u8, signal: &str, command: &str) {
        let script = format!(
            "for id in $(pidof zonelet); do ! tr '\\0' ' ' </proc/$id/cmdline | grep -q 'zonelet {command}' || kill -s {signal} $id; done"
        );
        self.lab.run_in(Node(node), &script);
    }

    /// What two clients on the first node get, and two on the second.
    fn record(&self, name: &str, patience: Duration, work: impl FnOnce()) -> Vec<Results> {
        let clients = self.pods.map(|process| {
            [false, true].map(|keeps_socket| Client {
                process,
                server: CLUSTER_DNS,
                name,
                patience,
                keeps_socket,
            })
        });
        record(clients.as_flattened(), work)
    }

    /// Each client's longest time without the API server's address, until a while after the fault.
    fn outages(&self, fault: impl FnOnce()) -> Vec<Duration> {
        let (began, mut ended) = (Instant::now(), Instant::now());
        let all = self.record(API_SERVER.0, Duration::from_millis(500), || {
            fault();
            // This is the time that is observed, and no wait for something.
            std::thread::sleep(PROMISE + Duration::from_secs(2));
            ended = Instant::now();
        });
        let outages = Vec::from_iter(all.iter().map(|results| {
            let good = results.iter().filter(|(_, it)| it == API_SERVER.1).map(|(at, _)| *at);
            let times = Vec::from_iter([began].into_iter().chain(good).chain([ended]));
            times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap()
        }));
        println!("outages: {outages:.1?}");
        assert!(outages.iter().all(|outage| *outage < PROMISE));
        outages
    }

    fn survives(&self, signal: &str, command: &str) {
        self.outages(|| [1, 2].into_iter().for_each(|node| self.signal(node, signal, command)));
        self.gets(1, ("example.com", "172.18.0.1"));
    }
}

fn running_pods_get_all_names(front: &Front) {
    let lab = &front.lab;
    assert_eq!(lab.sh(COREFILE), front.corefile);
    front.gets(2, API_SERVER);
    front.gets(2, ("example.com", "172.18.0.1"));
    assert_eq!(lab.run_in(Pod, "wget -qO- web.default.svc.cluster.local"), "hello\n");
    // Over TCP, and from the node's own network.
    assert_eq!(
        lab.run_in(Node(2), &format!("dig +short +tcp @{CLUSTER_DNS} {}", SPELLED.0)).trim(),
        SPELLED.1
    );
    let mut dig = std::process::Command::new(program("nsenter"));
    dig.args(["-n", "-t", &front.pods[0].to_string()]).arg(program("dig"));
    assert_eq!(
        succeed(dig.args(["+short", "+tcp", &format!("@{CLUSTER_DNS}"), SPELLED.0])).trim(),
        SPELLED.1
    );

    let (api, key) =
        (lab.service_address("zonelet", "zonelet-api"), lab.sh("cat .config/zonelet/api-key"));
    let zone = r#"{"name": "new.test.", "kind": "Native",
        "rrsets": [{"name": "db.new.test.", "type": "A", "ttl": 5, "records": [{"content": "192.0.2.7"}]}]}"#;
    let create = format!(
        "curl -f -H 'X-API-Key: {}' {api}:8081/api/v1/servers/localhost/zones -d '{zone}'",
        key.trim()
    );
    let mut created = Instant::now();
    let all = front.record("db.new.test", PROMISE, || {
        lab.run_in(Node(1), &create);
        created = Instant::now();
        [1, 2].into_iter().for_each(|node| front.gets(node, ("db.new.test", "192.0.2.7")));
    });
    for results in all {
        let last_denial = results.iter().rfind(|(_, it)| it != "192.0.2.7").unwrap().0;
        assert!(last_denial - created < Duration::from_secs(2));
    }
    assert_contains(&lab.sh("zonelet doctor || :"), "those on node1, node2 ask zonelet directly");
}

fn a_rollout_loses_no_query(front: &Front) {
    let lab = &front.lab;
    let all = front.record(SPELLED.0, PROMISE * 2, || {
        lab.sh("kubectl -n zonelet rollout restart daemonsets
            kubectl -n zonelet rollout status daemonsets --timeout 120s");
        lab.wait_for(Laptop, "kubectl -n zonelet get pods -o name | wc -l", "4");
    });
    for results in all {
        let wrong = Vec::from_iter(results.iter().filter(|(_, it)| it != SPELLED.1));
        println!("{} of {} queries went wrong", wrong.len(), results.len());
        assert!(results.len() > 100 && wrong.is_empty(), "{wrong:?}");
    }
}

fn a_frozen_server_costs_only_its_node(front: &Front) {
    let outages = front.outages(|| front.signal(1, "STOP", "serve"));
    // Each node had been answered by its own zonelet, until its lease of 3 s ended.
    let (own, other) = outages.split_at(2);
    let is_long = |outage: &Duration| *outage > Duration::from_secs(2);
    assert!(own.iter().all(is_long) && !other.iter().any(is_long));
    // Then the other node's takes over.
    front.gets(1, SPELLED);
}

fn it_can_be_turned_off_and_on(front: &Front) {
    let lab = &front.lab;
    assert_contains(&lab.install("--only cluster"), "in a pod on node2");
    lab.install("--only cluster --cluster-dns=false");
    assert_contains(&lab.sh(COREFILE), "lab.test");
    front.gets(1, SPELLED);
    lab.install("--only cluster --cluster-dns");
    assert_eq!(lab.sh(COREFILE), front.corefile);
}

fn the_namespace_may_be_deleted(front: &Front) {
    front.outages(|| _ = front.lab.sh("kubectl delete namespace zonelet --timeout 120s"));
    front.gets(1, (SPELLED.0, ""));
}

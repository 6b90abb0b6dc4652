//! `--cluster-domain` with many Services and endpoints, beside CoreDNS on the same cluster.

use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::{Process, Zonelet, free_port, program, short};
use crate::{in_parallel, probe, start};

const SERVICES: &str = "/api/v1/namespaces/default/services";
const SLICES: &str = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices";
const ENDPOINTS: usize = 10;

pub fn run(cluster: &Cluster, sizes: &[usize]) {
    println!(
        "| Services | endpoints | ready | resident | CoreDNS's, at first | at its least | CPU per endpoint's change | watch to \
         answer | a new Service, from its watch event |\n|---|---|---|---|---|---|---|---|---|"
    );
    let mut count = 0;
    for &size in sizes {
        in_parallel(count..size, |index| {
            cluster.expect("POST", SERVICES, &service(&format!("app-{index}"), index % 5 == 0));
            cluster.expect("POST", SLICES, &slice(index));
        });
        count = size;
        measure(cluster, size);
    }
}

fn service(name: &str, is_headless: bool) -> Value {
    let (ports, selector) = (json!([{"name": "http", "port": 80}]), json!({"app": name}));
    let spec =
        json!({"ports": ports, "selector": selector, "clusterIP": is_headless.then_some("None")});
    json!({"metadata": {"name": name, "labels": selector}, "spec": spec})
}

fn address(index: usize, pod: usize) -> String {
    Ipv4Addr::from(0x0a80_0000 + (index * ENDPOINTS + pod) as u32).to_string()
}

/// As its controller writes it. Only the first pod has a host name.
fn slice(index: usize) -> Value {
    let endpoint = |pod| {
        let name = format!("app-{index}-7d9c6b5f48-{pod:05}");
        json!({
            "addresses": [address(index, pod)], "hostname": (pod == 0).then_some("first"),
            "conditions": {"ready": true, "serving": true, "terminating": false},
            "nodeName": format!("worker-{}", pod + index % 100),
            "targetRef": {"kind": "Pod", "namespace": "default", "name": name},
        })
    };
    let name = format!("app-{index}");
    json!({
        "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
        "addressType": "IPv4", "ports": [{"name": "http", "port": 8080}],
        "endpoints": Value::from_iter((0..ENDPOINTS).map(endpoint)),
    })
}

fn measure(cluster: &Cluster, size: usize) {
    let (mut server, ready) = start(cluster, &["--cluster-domain", "cluster.local"]);
    probe::await_rest(&server);
    let first = |index| format!("first.app-{index}.default.svc.cluster.local");
    let changes = probe::changes(cluster, &server, SLICES, || {
        let (index, address) = (fastrand::usize(..size), probe::random_address());
        let mut patch = slice(index);
        patch["endpoints"][0]["addresses"][0] = address.as_str().into();
        let write = move || _ = cluster.patch(&format!("{SLICES}/app-{index}"), &patch);
        (first(index), address, write)
    });
    let resident = server.process.mebibytes("VmRSS:");
    let (at_first, least) = coredns_memory(cluster, &first(size - 1));
    println!(
        "| {size} | {} | {} ms | {resident:.1} MiB | {at_first:.1} MiB | {least:.1} MiB | {:.2} ms | {:.2} ms | {:.2} ms |",
        size * ENDPOINTS,
        ready.as_millis(),
        changes.cpu * 1e3,
        changes.to_answer * 1e3,
        new_services(cluster, &server) * 1e3,
    );
    server.process.terminate();
}

/// Each is denied just before.
fn new_services(cluster: &Cluster, server: &Zonelet) -> f64 {
    let mut names = Vec::new();
    let changes = probe::changes(cluster, server, SERVICES, || {
        // The API server leaves these addresses to those who name them.
        let (name, address) =
            (format!("new-{}", names.len()), format!("10.96.0.{}", names.len() + 20));
        let (host, mut service) =
            (format!("{name}.default.svc.cluster.local"), service(&name, false));
        assert_eq!(server.short(&host, "A"), "NXDOMAIN");
        service["spec"]["clusterIP"] = address.as_str().into();
        names.push(name);
        (host, address, move || _ = cluster.expect("POST", SERVICES, &service))
    });
    names.iter().for_each(|name| cluster.delete(&format!("{SERVICES}/{name}")));
    changes.to_answer
}

/// Once it has read the cluster, and the least that it takes after that.
fn coredns_memory(cluster: &Cluster, name: &str) -> (f64, f64) {
    let (folder, address) =
        (tempfile::tempdir().unwrap(), SocketAddr::from(([127, 0, 0, 1], free_port())));
    let corefile = format!(
        ".:{} {{\nbind 127.0.0.1\nkubernetes cluster.local in-addr.arpa {{\nkubeconfig {} test\npods insecure\n}}\n}}",
        address.port(),
        cluster.kubeconfig().display()
    );
    std::fs::write(folder.path().join("Corefile"), corefile).unwrap();
    let mut command = Command::new(program("coredns"));
    // Older releases of Go would count memory that they have given back.
    let coredns = Process::spawn(command.current_dir(&folder).env("GODEBUG", "madvdontneed=1"));
    probe::poll(Duration::from_millis(100), || short(address, name, "A").starts_with("10."));
    // Go collects garbage at least every two minutes, and only then gives memory back.
    let (began, at_first) = (Instant::now(), coredns.mebibytes("VmRSS:"));
    let mut least = at_first;
    while began.elapsed() < Duration::from_secs(150) {
        least = least.min(coredns.mebibytes("VmRSS:"));
        std::thread::sleep(Duration::from_secs(1));
    }
    (at_first, least)
}

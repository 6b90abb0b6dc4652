//! What a program in a pod feels, on real kubelets. It needs root, and the image in
//! `ZONELET_TEST_IMAGE`.
//!
//! `cargo bench --bench pods`
#![allow(dead_code, reason = "it uses a part of the tests' helpers")]

#[path = "../../tests/kubelets/lab.rs"]
mod lab;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::process::Command;

use self::lab::{Lab, Place};
use self::support::{repository, succeed};

const CLIENT: &str = "kubectl exec -i client --";
const BESIDE_SIDECAR: &str = "kubectl -n sidecar-example exec -i app -c app --";
const OF_COREDNS: &str = "kubectl exec -i of-coredns --";
const LAB_NAME: &str = "shop.lab.test";
const OUTSIDE: &str = "example.com";
const NAMES: [&str; 4] = [LAB_NAME, "web.default.svc.cluster.local", "web", OUTSIDE];
const TURNS: usize = 7;
/// How many other processes of the pod look the name up without a pause.
const LOAD: usize = 4;
const APPLIES: usize = 5;

/// A second address of CoreDNS, which the nodes leave alone.
const COREDNS: &str = "
apiVersion: v1
kind: Service
metadata: {name: coredns, namespace: kube-system}
spec: {clusterIP: 10.96.0.11, selector: {k8s-app: kube-dns}, ports: [{port: 53, protocol: UDP}]}
---
apiVersion: v1
kind: Pod
metadata: {name: of-coredns}
spec:
  containers: [{name: app, image: 'busybox:1.37'}]
  dnsPolicy: None
  dnsConfig:
    nameservers: [10.96.0.11]
    searches: [default.svc.cluster.local, svc.cluster.local, cluster.local]
    options: [{name: ndots, value: '5'}]";

fn main() {
    // `cargo test --all-targets` runs benchmarks too, but without this flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return;
    }
    let lab = Lab::start(1);
    let (source, program) = (repository("benches/pods/lookups.c"), lab.path("lookups"));
    succeed(Command::new("gcc").args(["-O2", "-static", "-o"]).arg(&program).arg(source));
    lab.apply(&format!("{}\n---{COREDNS}", ingress("shop")));
    lab.sh("kubectl apply -f deploy/sidecar.yaml
        kubectl -n sidecar-example create service clusterip web --tcp 80
        kubectl -n sidecar-example wait --for=condition=Ready pod/app --timeout 120s
        kubectl wait --for=condition=Ready pod/of-coredns --timeout 120s");
    for pod in [CLIENT, BESIDE_SIDECAR, OF_COREDNS] {
        let copy = format!("{pod} sh -c 'cat >/tmp/lookups; chmod +x /tmp/lookups'");
        lab.sh(&format!("sudo cat {} | {copy}", program.display()));
    }

    let mut rows = vec![row(&lab, "sidecar", BESIDE_SIDECAR, 0, "a")];
    lab.install("--only cluster --cluster-dns");
    rows.push(row(&lab, "`--cluster-dns`", CLIENT, 0, "b"));
    rows.push(row(&lab, "`--cluster-dns`, 99th percentile under load", CLIENT, LOAD, "c"));
    lab.install("--only cluster --cluster-dns=false");
    // The old CoreDNS pods answer for a few seconds more.
    lab.wait_for(Place::Laptop, "kubectl -n kube-system get pods -o name | grep -c coredns", "2");
    rows.push(row(&lab, "CoreDNS to zonelet", CLIENT, 0, "d"));
    let names = NAMES.map(|name| format!("`{name}`")).join(" | ");
    println!("\n| µs, against CoreDNS alone | {names} | ms from apply to answer |");
    println!("|---|---|---|---|---|---|\n{}", rows.join("\n"));
}

fn ingress(name: &str) -> String {
    let metadata =
        format!("{{name: {name}, annotations: {{external-dns.kubernetes.io/target: 192.0.2.1}}}}");
    let spec = format!("{{rules: [{{host: {name}.lab.test}}]}}");
    format!("apiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata: {metadata}\nspec: {spec}")
}

/// Times each name in turns with the pod that asks CoreDNS, where a cached outside name stands for
/// the lab's.
fn row(lab: &Lab, title: &str, pod: &str, load: usize, prefix: &str) -> String {
    let cell = |name: &str| {
        let sides = [(pod, name), (OF_COREDNS, if name == LAB_NAME { OUTSIDE } else { name })];
        let mut samples = [Vec::new(), Vec::new()];
        for _ in 0..TURNS {
            for (samples, (pod, name)) in samples.iter_mut().zip(sides) {
                samples.extend(nanoseconds(lab, pod, name, load));
            }
        }
        let [ours, theirs] = samples.map(|mut samples| {
            samples.sort();
            samples[samples.len() * if load == 0 { 50 } else { 99 } / 100] as f64 / 1e3
        });
        format!("{ours:.0} against {theirs:.0} ({:.1}×)", theirs / ours)
    };
    format!("| {title} | {} | {} |", NAMES.map(cell).join(" | "), delay(lab, pod, prefix))
}

fn nanoseconds(lab: &Lab, pod: &str, name: &str, load: usize) -> Vec<u64> {
    let others = format!("/tmp/lookups load {name} & others=\"$others $!\"; ").repeat(load);
    let said = lab.sh(&format!(
        "{pod} sh -ec '/tmp/lookups await {name} >&2; {others}/tmp/lookups time {name}
            for id in $others; do kill $id; done'"
    ));
    said.lines().map(|line| line.parse().unwrap()).collect()
}

/// From the start of `kubectl apply`, while the pod already asks for the name.
fn delay(lab: &Lab, pod: &str, prefix: &str) -> u64 {
    let once = |number| {
        let name = format!("{prefix}{number}");
        let said = lab.sh(&format!(
            "{pod} sh -c 'echo asking; /tmp/lookups await {name}.lab.test' </dev/null | {{
                read -r _; date +%s%N; echo '{}' | kubectl apply -f - >&2; cat
            }}",
            ingress(&name)
        ));
        let times = Vec::from_iter(said.lines().map(|line| line.parse::<u64>().unwrap()));
        (times[1] - times[0]) / 1_000_000
    };
    let mut delays = Vec::from_iter((0..APPLIES).map(once));
    delays.sort();
    delays[APPLIES / 2]
}

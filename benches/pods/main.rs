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

use self::lab::{IMAGE, Lab, Place};
use self::support::{repository, succeed};

const CLIENT: &str = "kubectl exec -i client --";
const BESIDE_SIDECAR: &str = "kubectl -n sidecar-example exec -i app -c app --";
const NAMES: [&str; 3] = ["shop.lab.test", "web.default", "example.com"];
const APPLIES: usize = 5;

fn main() {
    // `cargo test --all-targets` runs benchmarks too, but without this flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return;
    }
    let lab = Lab::start(1);
    let (source, program) = (repository("benches/pods/lookups.c"), lab.path("lookups"));
    succeed(Command::new("gcc").args(["-O2", "-static", "-o"]).arg(&program).arg(source));
    let copy_to = |pod| {
        let copy = format!("{pod} sh -c 'cat >/tmp/lookups; chmod +x /tmp/lookups'");
        lab.sh(&format!("sudo cat {} | {copy}", program.display()));
    };
    lab.apply(&ingress("shop"));
    println!(
        "| median µs | lab name | Service | outside name | ms from apply to answer |\n|---|---|---|---|---|"
    );
    copy_to(CLIENT);
    println!("| CoreDNS alone | none | {} | none |", times(&lab, CLIENT, &NAMES[1..]));
    lab.sh(&format!("zonelet install --yes --only cluster --zone lab.test --image {IMAGE}"));
    // The old CoreDNS pods answer for a few seconds more.
    lab.wait_for(Place::Laptop, "kubectl -n kube-system get pods -o name | grep -c coredns", "2");
    println!(
        "| CoreDNS to zonelet | {} | {} |",
        times(&lab, CLIENT, &NAMES),
        delay(&lab, CLIENT, "a")
    );
    lab.sh("kubectl apply -f deploy/sidecar.yaml
        kubectl -n sidecar-example wait --for=condition=Ready pod/app --timeout 120s");
    copy_to(BESIDE_SIDECAR);
    let (times, delay) = (times(&lab, BESIDE_SIDECAR, &NAMES), delay(&lab, BESIDE_SIDECAR, "b"));
    println!("| sidecar | {times} | {delay} |");
}

fn ingress(name: &str) -> String {
    let metadata =
        format!("{{name: {name}, annotations: {{external-dns.kubernetes.io/target: 192.0.2.1}}}}");
    let spec = format!("{{rules: [{{host: {name}.lab.test}}]}}");
    format!("apiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata: {metadata}\nspec: {spec}")
}

fn times(lab: &Lab, pod: &str, names: &[&str]) -> String {
    let time = |name| {
        lab.sh(&format!("{pod} sh -c '/tmp/lookups await {name} >&2; /tmp/lookups time {name}'"))
    };
    Vec::from_iter(names.iter().map(|name| time(name).trim().to_owned())).join(" | ")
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

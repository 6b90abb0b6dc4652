//! Time to ready, memory and latency with many objects, against a real API server. Linux only.
//!
//! `cargo bench --bench scale -- [--mirrors | --records | --services] [SIZE...]`

mod probe;
mod services;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::ops::Range;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use self::support::cluster::Cluster;
use self::support::{Zonelet, eventually_eq, repository};

const INGRESSES: &str = "/apis/networking.k8s.io/v1/namespaces/default/ingresses";
const RECORDS: &str = "/apis/extensions.gardener.cloud/v1alpha1/namespaces/default/dnsrecords";
const STATUSES: &str = r#"what="status",result="ok""#;
const STARTS: usize = 5;

fn main() {
    let arguments: Vec<_> = std::env::args().collect();
    // `cargo test --all-targets` runs benchmarks too, but without this flag.
    if !arguments.iter().any(|argument| argument == "--bench") {
        return;
    }
    let mut sizes: Vec<usize> = arguments.iter().filter_map(|text| text.parse().ok()).collect();
    sizes.retain(|size| *size > 0);
    if sizes.is_empty() {
        sizes = vec![10, 1_000, 10_000];
    }
    sizes.sort();
    let cluster = Cluster::start();
    if arguments.iter().any(|argument| argument == "--records") {
        return converge(&cluster);
    } else if arguments.iter().any(|argument| argument == "--services") {
        return services::run(&cluster, &sizes);
    }

    println!(
        "| Ingresses | ready | resident | peak | CPU per change | write to watch | watch to answer |"
    );
    println!("|---|---|---|---|---|---|---|");
    let mut count = 0;
    for size in sizes {
        create(&cluster, count..size);
        count = size;
        measure(&cluster, size, &size.to_string());
    }
    if arguments.iter().any(|argument| argument == "--mirrors") {
        let report = mirror_all(&cluster, count);
        measure(&cluster, count, &format!("{count} and their mirrors"));
        println!("\n{report}");
    }
}

fn host(index: usize) -> String {
    format!("app-{index}.team-{}.lab.test", index % 100)
}

/// Ingresses as `kubectl apply` leaves them, with a copy of each in an annotation.
fn create(cluster: &Cluster, indexes: Range<usize>) {
    let create_one = |index| {
        let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
        let http = json!({"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]});
        let mut ingress = json!({
            "metadata": {"name": format!("app-{index}"), "labels": {"app": "shop", "tier": "web"}},
            "spec": {
                "ingressClassName": "nginx",
                "rules": [{"host": host(index), "http": http}],
                "tls": [{"hosts": [host(index)], "secretName": "certificate"}],
            },
        });
        ingress["metadata"]["annotations"] =
            json!({"kubectl.kubernetes.io/last-applied-configuration": ingress.to_string()});
        cluster.expect("POST", INGRESSES, &ingress);
        set_address(cluster, index, "192.0.2.1");
    };
    in_parallel(indexes, create_one);
}

fn in_parallel(indexes: Range<usize>, work: impl Fn(usize) + Sync) {
    const THREADS: usize = 4;
    std::thread::scope(|scope| {
        for first in 0..THREADS {
            let share = indexes.clone().skip(first).step_by(THREADS);
            scope.spawn(|| share.for_each(&work));
        }
    });
}

fn set_address(cluster: &Cluster, index: usize, address: &str) {
    let status = json!({"status": {"loadBalancer": {"ingress": [{"ip": address}]}}});
    cluster.patch(&format!("{INGRESSES}/app-{index}/status"), &status);
}

/// A ready server, and how long it took to get there.
fn start(cluster: &Cluster, flags: &[&str]) -> (Zonelet, Duration) {
    let mut command = Zonelet::command();
    command.env_remove("ZONELET_WORKERS");
    command
        .args(["--kubernetes", "--zone", "lab.test"])
        .args(flags)
        .env("KUBECONFIG", cluster.kubeconfig());
    let began = Instant::now();
    let server = Zonelet::spawn(&mut command);
    probe::poll(Duration::from_millis(2), || server.get("/readyz").0 == 200);
    (server, began.elapsed())
}

fn measure(cluster: &Cluster, size: usize, label: &str) {
    let time_one_start = |_| {
        let (mut server, took) = start(cluster, &[]);
        assert_eq!(server.short(&host(size - 1), "A").split('.').count(), 4);
        server.process.terminate();
        took.as_secs_f64()
    };
    let ready = probe::median((0..STARTS).map(time_one_start).collect());
    let (mut server, _) = start(cluster, &[]);
    probe::await_rest(&server);
    let changes = probe::changes(cluster, &server, INGRESSES, || {
        let (index, address) = (fastrand::usize(..size), probe::random_address());
        (host(index), address.clone(), move || set_address(cluster, index, &address))
    });
    println!(
        "| {label} | {:.0} ms | {:.1} MiB | {:.1} MiB | {:.2} ms | {:.2} ms | {:.2} ms |",
        ready * 1e3,
        server.process.mebibytes("VmRSS:"),
        server.process.mebibytes("VmHWM:"),
        changes.cpu * 1e3,
        changes.to_watch * 1e3,
        changes.to_answer * 1e3,
    );
    server.process.terminate();
}

fn record(name: &str) -> Value {
    let host = format!("{name}.lab.test");
    json!({
        "apiVersion": "extensions.gardener.cloud/v1alpha1", "kind": "DNSRecord",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"type": "zonelet", "name": host, "recordType": "A", "values": ["192.0.2.1"]},
    })
}

/// How many writes to the cluster have these labels.
fn writes(server: &Zonelet, labels: &str) -> usize {
    let metrics = server.get("/metrics").1;
    let counters = metrics.lines().filter(|it| it.starts_with("zonelet_cluster_writes_total"));
    let count = |line: &str| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap();
    counters.filter(|line| line.contains(labels)).map(count).sum()
}

/// From zonelet's start until every record and every Ingress's mirror has succeeded.
fn converge(cluster: &Cluster) {
    const EACH: usize = 500;
    cluster.install_crd(&repository("deploy/crds/dnsrecord.yaml"));
    create(cluster, 0..EACH);
    (0..EACH).for_each(|index| _ = cluster.apply(&record(&format!("api-{index}"))));
    let began = Instant::now();
    let (server, _) = start(cluster, &[]);
    probe::poll(Duration::from_millis(50), || writes(&server, STATUSES) >= 2 * EACH);
    let took = began.elapsed();
    let succeeded = |it: &&Value| it["status"]["lastOperation"]["state"] == "Succeeded";
    assert_eq!(cluster.list(RECORDS).iter().filter(succeeded).count(), 2 * EACH);
    println!("{EACH} Ingresses and {EACH} DNSRecords: {took:.1?}, {} writes", writes(&server, ""));
}

/// Lets zonelet write all mirrors, and meanwhile times queries and a record of Gardener's.
fn mirror_all(cluster: &Cluster, size: usize) -> String {
    cluster.install_crd(&repository("deploy/crds/dnsrecord.yaml"));
    let ((mut server, _), began) = (start(cluster, &[]), Instant::now());
    let statuses = || writes(&server, STATUSES);
    eventually_eq(true, || statuses() > 0_usize);

    let asked = Instant::now();
    let path = cluster.apply(&record("api"));
    let state = || cluster.get(&path).unwrap()["status"]["lastOperation"]["state"].clone();
    eventually_eq("Succeeded", state);
    let record_took = asked.elapsed();

    let mut queries = Vec::new();
    while statuses() <= size {
        queries.push(probe::query_time(&server));
        std::thread::sleep(Duration::from_millis(100));
    }
    let (took, peak) = (began.elapsed(), server.process.mebibytes("VmHWM:"));
    let at_rest = probe::median(
        (0..100)
            .map(|_| {
                std::thread::sleep(Duration::from_millis(100));
                probe::query_time(&server)
            })
            .collect(),
    );
    server.process.terminate();
    let succeeded = |it: &&Value| it["status"]["lastOperation"]["state"] == "Succeeded";
    assert_eq!(cluster.list(RECORDS).iter().filter(succeeded).count(), size + 1);
    format!(
        "Writing {size} mirrors took {took:.0?}, with a peak of {peak:.1} MiB. Meanwhile a new \
         DNSRecord succeeded in {record_took:.0?}, and a query took {:.2} ms ({:.2} ms at rest).",
        probe::median(queries) * 1e3,
        at_rest * 1e3,
    )
}

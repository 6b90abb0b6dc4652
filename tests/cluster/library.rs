//! The library as the whole product: `examples/operator.rs` against a real API server.

use std::process::Command;

use super::lab::{Lab, ingress, record};
use crate::support::cluster::{ADMIN, Cluster};
use crate::support::{Process, assert_contains, eventually_eq, repository, short, succeed};

#[test]
fn the_kubernetes_feature_needs_no_command_line() {
    let arguments =
        "tree --edges normal --prefix none --no-default-features --features kubernetes --locked";
    let tree =
        succeed(Command::new(env!("CARGO")).args(arguments.split(' ')).current_dir(repository("")));
    assert_contains(&tree, "\nkube v");
    for unwanted in ["clap", "axum", "redb", "rusqlite", "toml"] {
        assert!(!tree.contains(&format!("\n{unwanted} v")), "{unwanted} is in:\n{tree}");
    }
}

#[test]
fn the_operator_example_serves_hosts_and_brings_a_record_to_succeeded() {
    let cluster = Cluster::start();
    cluster.install_crds("dnsrecords");
    let lab = Lab::without_rights(&cluster);
    lab.apply(ingress("shop", &["shop.lab.test"], &["192.0.2.7"]));
    let path = lab.apply(record("app", "app.lab.test", "A", &["192.0.2.1"]));

    // `cargo test` builds the examples, unless it is told to build only one test program.
    let example =
        std::path::Path::new(env!("CARGO_BIN_EXE_zonelet")).with_file_name("examples/operator");
    let kubeconfig = cluster.kubeconfig_for(ADMIN, &lab.namespace);
    let mut operator =
        Process::spawn(Command::new(example).env_clear().env("KUBECONFIG", kubeconfig));
    let address =
        operator.wait_for_log("answering on ").trim()["answering on ".len()..].parse().unwrap();
    assert_contains(&operator.log(), &format!("Ingress {}/shop", lab.namespace));
    assert_eq!(short(address, "shop.lab.test", "A"), "192.0.2.7");
    assert_eq!(lab.ready(&path)["status"]["lastOperation"]["state"], "Succeeded");
    assert_eq!(short(address, "app.lab.test", "A"), "192.0.2.1");
    lab.apply(ingress("later", &["later.lab.test"], &["192.0.2.8"]));
    eventually_eq("192.0.2.8", || short(address, "later.lab.test", "A"));

    assert_eq!(operator.terminate(), Some(0));
    let leases =
        cluster.list(&format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", lab.namespace));
    assert_eq!(
        Vec::from_iter(leases.iter().map(|it| it["spec"]["holderIdentity"].as_str())),
        [None]
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_read_only_source_serves_a_record_and_leaves_the_lease_to_a_later_server() {
    let lab = Lab::shared();
    let path = lab.apply(record("app", "app.lab.test", "A", &["192.0.2.1"]));
    let file = kube::config::Kubeconfig::read_from(&lab.kubeconfig).unwrap();
    let mut settings =
        kube::Config::from_custom_kubeconfig(file, &Default::default()).await.unwrap();
    settings.proxy_url = None;
    let client = kube::Client::try_from(settings).unwrap();
    let mut config = zonelet::kubernetes::Config::default();
    config.namespaces = vec![lab.namespace.parse().unwrap()];
    let source = zonelet::Kubernetes::new(client).config(config).read_only();
    let reader = zonelet::Builder::new().zone("lab.test").source(source).spawn().await.unwrap();
    reader.ready().await.unwrap();
    assert_eq!(reader.lookup("app.lab.test", "A").unwrap().values(), ["192.0.2.1"]);
    assert!(lab.get(&path)["status"].is_null());

    let writer = lab.serve("");
    lab.ready(&path);
    assert_contains(&writer.get("/metrics").1, "zonelet_cluster_leader 1");
}

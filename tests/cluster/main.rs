//! The binary against a real API server, and against manifests.
#![cfg(feature = "kubernetes")]

#[path = "../support/cluster.rs"]
mod cluster;
#[path = "../support/mod.rs"]
mod support;

#[test]
fn objects_outlive_a_restart_of_the_api_server() {
    let Some(cluster) = cluster::Cluster::start() else { return };
    cluster.create_namespace("team");
    assert!(!cluster.token("team", "zonelet").is_empty());
    cluster.stop_api_server();
    cluster.start_api_server();
    assert!(cluster.get("/api/v1/namespaces/team").is_some());
}

//! Several clusters in one process.

use std::path::Path;

use serde_json::{Value, json};

use super::lab::{Lab, explain, ingress, record};
use crate::support::cluster::Cluster;
use crate::support::{self, Zonelet, assert_contains, eventually_eq, repository};

/// A lab's kubeconfig, with all its entries under this name.
fn kubeconfig(lab: &Lab<'_>, name: &str) -> String {
    std::fs::read_to_string(&lab.kubeconfig).unwrap().replace("\"test\"", &json!(name).to_string())
}

fn write(folder: &Path, name: &str, text: String) -> String {
    std::fs::write(folder.join(name), text).unwrap();
    folder.join(name).display().to_string()
}

#[test]
fn each_cluster_has_its_own_health_lease_and_writes() {
    let (east, other) = (Lab::shared(), Cluster::start());
    other.install_crd(&repository("deploy/crds/dnsrecord.yaml"));
    // The same namespace and object name in both.
    other.create_namespace(&east.namespace);
    let token = other.token(&east.namespace, "zonelet");
    let kubeconfig_path = other.kubeconfig_for(&token, &east.namespace);
    let west =
        Lab { cluster: &other, namespace: east.namespace.clone(), kubeconfig: kubeconfig_path };
    west.grant(&west.namespace, &super::lab::documented_rules());
    east.apply(ingress("web", &["east.lab.test"], &["192.0.2.1"]));
    let web = west.apply(ingress("web", &["west.lab.test"], &["192.0.2.2"]));
    let folder = tempfile::TempDir::new().unwrap();
    let paths = [(&east, "east"), (&west, "west")]
        .map(|(lab, name)| write(folder.path(), name, kubeconfig(lab, name)));
    let serve = || {
        let mut command = east.command("--context west --context east");
        Zonelet::spawn(command.env("KUBECONFIG", paths.join(":"))).ready()
    };

    let mut server = serve();
    assert_eq!(server.short("east.lab.test", "A"), "192.0.2.1");
    assert_eq!(server.short("west.lab.test", "A"), "192.0.2.2");
    assert_contains(&explain(&server, "west.lab.test"), "/web in cluster west");
    eventually_eq(["east.lab.test A 192.0.2.1"], || east.mirrors());
    eventually_eq(["west.lab.test A 192.0.2.2"], || west.mirrors());
    let metrics = server.get("/metrics").1;
    assert_contains(&metrics, r#"zonelet_cluster_leader{cluster="west"} 1"#);
    assert_eq!(metrics.matches("# TYPE zonelet_cluster_leader").count(), 1);
    server.process.terminate();

    let mut cleanup = support::zonelet();
    cleanup.args(["cleanup", "--context", "east,west", "--namespace", &east.namespace]);
    support::succeed(cleanup.env("KUBECONFIG", paths.join(":")));
    assert_eq!((east.mirrors().len(), west.mirrors().len()), (0, 0));

    other.stop_api_server();
    let server = serve();
    east.ready(&east.apply(record("a", "a.lab.test", "A", &["192.0.2.3"])));
    let state = |name| {
        let status: Value = serde_json::from_str(&server.get("/admin/status").1).unwrap();
        let name = format!("{name}/{}/ingresses", east.namespace);
        status["sources"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()["state"]
            .clone()
    };
    assert_eq!([state("east"), state("west")], ["synced", "failing"]);
    let answers = [("west.lab.test", "A"), ("east.lab.test", "AAAA")];
    assert_eq!(answers.map(|(name, rtype)| server.short(name, rtype)), ["SERVFAIL", "NODATA"]);
    assert_contains(&explain(&server, "west.lab.test"), "has not been read");
    other.start_api_server();
    server.wait_for("west.lab.test", "A", "192.0.2.2");
    other.delete(&web);
    server.wait_for("west.lab.test", "A", "NXDOMAIN");
    assert_eq!(server.short("east.lab.test", "A"), "192.0.2.1");
    drop(server);

    // As a Secret is mounted.
    let secret = tempfile::TempDir::new().unwrap();
    std::fs::create_dir(secret.path().join("..data")).unwrap();
    write(secret.path(), "seed-1.yaml", kubeconfig(&west, "any"));
    west.apply(ingress("web", &["west.lab.test"], &["192.0.2.2"]));
    let server = east.serve(&format!("--extra-kubeconfig {}", secret.path().display()));
    assert_eq!(server.short("east.lab.test", "A"), "192.0.2.1");
    assert_contains(&explain(&server, "west.lab.test"), "/web in cluster seed-1");
}

#[test]
fn the_cluster_with_the_written_records_may_be_down_too() {
    let (lab, folder) = (Lab::shared(), tempfile::TempDir::new().unwrap());
    lab.apply(ingress("web", &["web.lab.test"], &["192.0.2.1"]));
    let down = kubeconfig(&lab, "down").replace(&lab.cluster.url(), "https://127.0.0.1:1");
    let paths =
        [write(folder.path(), "down", down), write(folder.path(), "up", kubeconfig(&lab, "up"))];
    let mut command = lab.command("--context down --context up");
    let server =
        Zonelet::spawn(command.env("KUBECONFIG", paths.join(":")).env("ZONELET_API_KEY", "key"))
            .ready();
    assert_eq!(
        ["web.lab.test", "other.lab.test"].map(|it| server.short(it, "A")),
        ["192.0.2.1", "SERVFAIL"]
    );
}

//! The `DNSRecord`s that mirror Ingress hosts.

use data_encoding::HEXLOWER;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::lab::{FINALIZER, Lab, With, ingress, record};
use crate::support::cluster::Cluster;
use crate::support::{Zonelet, assert_contains, eventually, eventually_eq, repository, succeed};

fn mirror_name(ingress: &str, host: &str) -> String {
    format!("{ingress}-{}", &HEXLOWER.encode(&Sha256::digest(host))[..8])
}

fn mirror_path(lab: &Lab<'_>, ingress: &str, host: &str) -> String {
    format!("{}/{}", lab.records(), mirror_name(ingress, host))
}

#[test]
fn each_host_and_type_has_a_mirror_for_as_long_as_it_is_served() {
    let lab = Lab::shared();
    let server = lab.serve("");
    let hosts = ["", "a.lab.test", "a.lab.test", "out.example.org", "*.b.lab.test"];
    let path = lab.apply(ingress("web", &hosts, &["192.0.2.2", "2001:db8::1", "192.0.2.1"]));
    let both_families = [
        "*.b.lab.test A 192.0.2.1 192.0.2.2",
        "*.b.lab.test AAAA 2001:db8::1",
        "a.lab.test A 192.0.2.1 192.0.2.2",
        "a.lab.test AAAA 2001:db8::1",
    ];
    eventually_eq(both_families, || lab.mirrors());

    let a = mirror_path(&lab, "web", "a.lab.test");
    let (mirror, owner) = (lab.get(&a), lab.get(&path));
    let metadata = &mirror["metadata"];
    assert_eq!(metadata["labels"], json!({"origin": "zonelet", "for": "ingress"}));
    assert_eq!(metadata["annotations"], json!({"confirmation.gardener.cloud/deletion": "true"}));
    assert_eq!(metadata["finalizers"], Value::Null);
    let reference = json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "name": "web",
        "uid": owner["metadata"]["uid"], "controller": true,
    });
    assert_eq!(metadata["ownerReferences"], json!([reference]));
    assert!(
        metadata["managedFields"].as_array().unwrap().iter().any(|by| by["operation"] == "Apply")
    );
    assert_eq!(
        [&mirror["spec"]["type"], &mirror["spec"]["class"]],
        [&json!("zonelet"), &Value::Null]
    );
    assert_eq!(lab.get(&format!("{a}-aaaa"))["spec"]["recordType"], "AAAA");

    lab.apply(ingress("web", &["a.lab.test"], &["lb.example.net"]));
    eventually_eq(["a.lab.test CNAME lb.example.net"], || lab.mirrors());
    assert_eq!(lab.get(&format!("{a}-cname"))["spec"]["recordType"], "CNAME");
    lab.apply(ingress("web", &["a.lab.test"], &[]));
    eventually_eq([""; 0], || lab.mirrors());

    // No garbage collector runs here.
    lab.apply(ingress("web", &["a.lab.test"], &["192.0.2.1"]));
    lab.ready(&a);
    lab.cluster.delete(&path);
    lab.wait_until_gone(&a);
    assert_eq!(server.short("a.lab.test", "A"), "NXDOMAIN");
}

#[test]
fn a_mirror_shows_what_is_really_served() {
    let lab = Lab::shared();
    lab.apply(ingress("one", &["a.lab.test", "a.10.0.0.1.nip.io"], &["192.0.2.1"]));
    let (two, _server) =
        (lab.apply(ingress("two", &["a.lab.test"], &["192.0.2.2"])), lab.serve(""));
    let (spelled, united) = ("a.10.0.0.1.nip.io A 10.0.0.1", "a.lab.test A 192.0.2.1 192.0.2.2");
    eventually_eq([spelled, united, united], || lab.mirrors());
    lab.cluster.delete(&two);
    eventually_eq([spelled, "a.lab.test A 192.0.2.1"], || lab.mirrors());
    lab.apply(record("override", "a.lab.test", "A", &["192.0.2.9"]));
    eventually_eq([spelled, "a.lab.test A 192.0.2.9"], || lab.mirrors());
}

#[test]
fn a_deleted_or_edited_mirror_comes_back_and_is_never_a_source() {
    let lab = Lab::shared();
    let (path, mut server) = (mirror_path(&lab, "web", "a.lab.test"), lab.serve(""));
    lab.apply(ingress("web", &["a.lab.test"], &["192.0.2.1"]));
    let essence = |mirror: &Value| {
        let fields = ["labels", "annotations", "ownerReferences", "finalizers"];
        (mirror["spec"].clone(), fields.map(|field| mirror["metadata"][field].clone()))
    };
    let wanted = essence(&lab.ready(&path));
    let edits = [
        json!({"spec": {"values": ["192.0.2.66"], "ttl": 1}}),
        json!({"spec": {"name": "evil.lab.test"}}),
        json!({"spec": {"type": "aws-route53", "zone": "x"}}),
        json!({"metadata": {"labels": null, "ownerReferences": null, "annotations": null}}),
        json!({"metadata": {"finalizers": [FINALIZER]}}),
    ];
    for edit in &edits {
        lab.cluster.patch(&path, edit);
        eventually_eq(wanted.clone(), || essence(&lab.ready(&path)));
    }
    lab.cluster.delete(&path);
    assert_eq!(essence(&lab.ready(&path)), wanted);

    server.process.terminate();
    lab.cluster.patch(&path, &edits[0]);
    lab.cluster.patch(&path, &edits[3]);
    assert_eq!(lab.serve("--write off").short("a.lab.test", "A"), "192.0.2.1");
}

#[test]
fn a_writer_that_keeps_undoing_repairs_is_named_in_the_log() {
    let lab = Lab::shared();
    let (path, server) = (mirror_path(&lab, "web", "a.lab.test"), lab.serve(""));
    lab.apply(ingress("web", &["a.lab.test"], &["192.0.2.1"]));
    eventually("the warning", || {
        lab.wait_for(&path, "/spec/ttl", 5);
        lab.cluster.patch(&path, &json!({"spec": {"ttl": 1}}));
        server.process.log().contains("keeps undoing").then_some(()).ok_or("not yet")
    });
    lab.wait_for(&path, "/spec/ttl", 5);
}

#[test]
fn long_names_fit_and_foreign_objects_are_left_alone() {
    let lab = Lab::shared();
    // Cutting these leaves a dot at the end, and nothing that tells them apart.
    for end in ["one", "two"] {
        let name = format!("{}.{}{end}", "n".repeat(243), "m".repeat(5));
        lab.apply(ingress(&name, &["long.lab.test"], &["192.0.2.1", "::1"]));
    }
    let squatter = record(&mirror_name("web", "a.lab.test"), "x.lab.test", "A", &["192.0.2.7"]);
    let squatter = lab.apply(squatter.with("spec.type", json!("aws-route53")));
    let before = lab.get(&squatter);
    lab.apply(ingress("web", &["a.lab.test", "b.lab.test"], &["192.0.2.1"]));
    let _server = lab.serve("");
    let (v4, v6) = ("long.lab.test A 192.0.2.1", "long.lab.test AAAA ::1");
    eventually_eq(["b.lab.test A 192.0.2.1", v4, v4, v6, v6], || lab.mirrors());
    assert_contains(&lab.event("web Conflict"), "a.lab.test has no mirror");
    assert_eq!(lab.get(&squatter), before);
    lab.cluster.delete(&squatter);
    assert_eq!(lab.ready(&squatter)["spec"]["name"], "a.lab.test");
}

#[test]
fn a_terminating_ingress_gets_none_and_the_config_turns_them_off() {
    let lab = Lab::shared();
    let held = ingress("held", &["held.lab.test"], &["192.0.2.1"]);
    lab.cluster.delete(&lab.apply(held.with("metadata.finalizers", json!(["example.org/hold"]))));
    lab.apply(ingress("web", &["a.lab.test"], &["192.0.2.1"]));
    let mut server = lab.serve("");
    lab.barrier();
    eventually_eq(["a.lab.test A 192.0.2.1"], || lab.mirrors());
    server.process.terminate();

    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, "[kubernetes]\nmirror = false\n").unwrap();
    let server = lab.serve(&format!("--config {}", config.path().display()));
    eventually_eq(0, || lab.cluster.list(&lab.records()).len());
    assert_eq!(server.short("a.lab.test", "A"), "192.0.2.1");
}

/// With the shipped CRD and demo, for the whole cluster, and with a garbage collector.
#[test]
fn uninstalling_leaves_no_stuck_namespace() {
    let cluster = Cluster::start();
    let mut kubectl = cluster.kubectl();
    cluster.install_crd(&repository("deploy/crds/dnsrecord.yaml"));
    cluster.start_controllers();
    cluster.create_namespace("garden");
    let apply =
        |file| cluster.apply_yaml(&std::fs::read_to_string(repository(file)).unwrap()).remove(0);
    let (gitpod, seed) =
        (apply("config/manifests/gitpod.yaml"), apply("config/manifests/seed-ingress.yaml"));
    let lab =
        Lab { cluster: &cluster, namespace: "default".into(), kubeconfig: cluster.kubeconfig() };
    let mut command = Zonelet::command();
    command.args(["--kubernetes", "--zone", "domain.com"]).env("KUBECONFIG", &lab.kubeconfig);
    let mut server = Zonelet::spawn(&mut command).ready();
    lab.ready(&seed);
    let hosts = ["*.gitpod.domain.com", "*.ws.gitpod.domain.com", "gitpod.domain.com"];
    eventually_eq(hosts.map(|host| format!("{host} A 192.0.2.10")), || lab.mirrors());
    let table =
        succeed(kubectl.args(["get", "dnsrecords.extensions.gardener.cloud", "-n", "garden"]));
    assert_eq!(
        Vec::from_iter(table.split_whitespace()).join(" "),
        "NAME TYPE DOMAIN NAME RECORD TYPE STATUS \
         seed-ingress powerdns *.gardener.172.17.0.1.nip.io A Succeeded"
    );

    assert_eq!(server.process.terminate(), Some(0));
    cluster.delete(&gitpod);
    eventually_eq([""; 0], || lab.mirrors());
    cluster.delete("/api/v1/namespaces/garden");
    eventually_eq(true, || lab.get(&seed)["metadata"]["deletionTimestamp"].is_string());
    succeed(crate::support::zonelet().arg("cleanup").env("KUBECONFIG", &lab.kubeconfig));
    lab.wait_until_gone("/api/v1/namespaces/garden");
}

#[test]
fn mirrors_can_have_a_type_that_gardener_does_not_know() {
    let lab = Lab::shared();
    lab.apply(ingress("web", &["web.lab.test"], &["192.0.2.1"]));
    let types = || {
        Vec::from_iter(lab.cluster.list(&lab.records()).iter().map(|it| it["spec"]["type"].clone()))
    };
    for (flags, kind) in
        [("", "zonelet"), ("--mirror-type unregistered", "unregistered"), ("", "zonelet")]
    {
        let mut server = lab.serve(flags);
        eventually_eq([kind], types);
        eventually_eq(["web.lab.test A 192.0.2.1"], || lab.mirrors());
        server.process.terminate();
    }
}

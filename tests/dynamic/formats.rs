//! The formats of zones in the cluster.

use serde_json::{Map, Value, json};

use super::install::{Install, documented_rules, hosts};
use super::lab::{Api, SECRET, delete, replace};
use crate::support::cluster::Cluster;
use crate::support::{Zonelet, eventually_eq, repository};

const HEAD: &str = "zonelet-zone-lab-test-79e7bd0bc8c96d9a";

fn load(install: &Install<'_>, fixture: &str) {
    let text = std::fs::read(repository("tests/data").join(fixture)).unwrap();
    for mut object in serde_json::from_slice::<Vec<Value>>(&text).unwrap() {
        object["metadata"]["namespace"] = install.namespace.into();
        install.cluster.apply(&object);
    }
}

#[track_caller]
fn assert_serves_the_fixture(server: &Zonelet) {
    let api = Api(server.http);
    assert_eq!(server.short("w.a.test", "A"), "10.0.0.2");
    assert_eq!(server.short("n59.a.test", "TXT"), "59");
    assert_eq!(server.short("gone.a.test", "A"), "NXDOMAIN");
    assert_eq!(server.short("w.lab.test", "A"), "10.0.0.3");
    assert_eq!(api.records("a.test").len(), 64);
    let set = &api.get("zones/a.test?rrset_name=w.a.test.")["rrsets"][0];
    assert_eq!(set["records"][0], json!({ "content": "10.0.0.1", "disabled": true }));
    assert_eq!(set["comments"][0]["content"], "é \"c\"");
    assert_eq!(api.get("zones/a.test/metadata/X-A")["metadata"], json!(["b"]));
    assert_eq!(api.get("tsigkeys/old")["key"], SECRET);
}

#[test]
fn each_format_is_read_whole_and_can_be_written_to() {
    for name in ["format-1", "format-2"] {
        let install = Install::new(Cluster::shared(), name);
        load(&install, &format!("{name}.json"));
        let before = install.config_maps();
        let (server, api) = install.replica();
        assert_serves_the_fixture(&server);
        assert_eq!(install.config_maps(), before);

        api.patch("a.test", &[replace("new.a.test.", "A", &["10.0.0.9"])]);
        api.patch("a.test", &[delete("new.a.test.", "A")]);
        api.create_key("new");
        assert_serves_the_fixture(&install.replica().0);
    }
}

#[test]
fn a_secret_with_signing_keys_and_a_secondary_zone_are_read_whole() {
    let cluster = Cluster::shared();
    let install = Install::new(cluster, "signed-fixture");
    load(&install, "signed-0.2.0.json");
    let key = "58567 13 2 061ed40ea854c6dd";
    super::durability::assert_serves_the_signed_fixture(&install.replica().0, key);
}

/// Stores `lab.test` in format 1, with the names `old-NUMBER`.
fn store_old_zone(install: &Install<'_>, count: usize) {
    let sets = json!([{ "type": "A", "ttl": 60, "records": ["10.0.0.1"] }]);
    let names = Map::from_iter((0..count).map(|n| (format!("old-{n}.lab.test."), sets.clone())));
    let header = json!({ "own_zone": false, "kind": "Native", "account": "", "metadata": {} });
    let document = json!({ "format": 1, "zone": "lab.test.", "header": header, "names": names });
    let labels = json!({
        "app.kubernetes.io/managed-by": "zonelet", "app.kubernetes.io/component": "records",
    });
    install.cluster.apply(&json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": { "name": HEAD, "namespace": install.namespace, "labels": labels },
        "data": { "zone.json": document.to_string() },
    }));
}

#[test]
fn a_migration_that_is_cut_short_leaves_the_zone_whole() {
    const NAMES: usize = 9000;
    let cluster = Cluster::shared();
    let install = Install::without_rights(cluster, "migrating");
    // Without this right, the first try is certain to end between its chunks and its head.
    install.grant(&documented_rules().replace("create, update,", "create,"));
    store_old_zone(&install, NAMES);
    let (mut server, mut api) = install.replica();
    eventually_eq(2, || {
        assert_eq!(api.try_patch("lab.test", &hosts("new", 0..1)).status, 500);
        install.chunks().len()
    });
    assert_eq!(install.head().1["format"], 1);
    install.grant_rights();
    eventually_eq(true, || {
        let access = json!({ "spec": {
            "user": "system:serviceaccount:migrating:zonelet",
            "resourceAttributes": { "namespace": "migrating", "verb": "update", "resource": "configmaps" },
        }});
        let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        cluster.expect("POST", path, &access)["status"]["allowed"].take()
    });

    // The replica dies as its first chunk, its second, or its head is stored.
    for step in 0..3 {
        let mut writes = install.watch_writes();
        let writer = std::thread::spawn(move || api.try_patch("lab.test", &hosts("new", 0..1)));
        writes.nth(step).unwrap();
        drop(server);
        let is_acknowledged = writer.join().unwrap().status == 204;
        (server, api) = install.replica();
        let records = api.records("lab.test");
        assert_eq!(records.iter().filter(|line| line.starts_with("old-")).count(), NAMES);
        assert!(!is_acknowledged || records.len() == NAMES + 1);
        store_old_zone(&install, NAMES);
    }
    api.patch("lab.test", &hosts("new", 0..1));
    assert_eq!(install.head().1["format"], 2);
    install.assert_no_stray_chunks();
    assert_eq!(install.replica().1.records("lab.test").len(), NAMES + 1);
}

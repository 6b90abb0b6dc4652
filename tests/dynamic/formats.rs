//! The formats of zones in the cluster, and the way from release 0.1.0 and back.

use std::process::Command;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::lab::{Api, SECRET, delete};
use super::site::{Site, documented_rules, hosts};
use crate::support::cluster::{ADMIN, Cluster};
use crate::support::{Zonelet, assert_contains, eventually_eq, program, repository, succeed};

const HEAD: &str = "zonelet-zone-lab-test-79e7bd0bc8c96d9a";

fn load(site: &Site<'_>, fixture: &str) {
    let text = std::fs::read(repository("tests/data").join(fixture)).unwrap();
    for mut object in serde_json::from_slice::<Vec<Value>>(&text).unwrap() {
        object["metadata"]["namespace"] = site.namespace.into();
        site.cluster.apply(&object);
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

/// The script in the docs.
fn go_back(site: &Site<'_>) {
    let docs = std::fs::read_to_string(repository("docs/formats.md")).unwrap();
    let script = docs.rsplit_once("```sh\n").unwrap().1.split_once("```").unwrap().0;
    let programs = [program("kubectl"), program("jq")];
    let path = std::env::join_paths(programs.iter().filter_map(|it| it.parent())).unwrap();
    let mut bash = Command::new(program("bash"));
    bash.env_clear().env("PATH", path).env("HOME", site.folder.path(""));
    bash.env("KUBECONFIG", site.cluster.kubeconfig_for(ADMIN, site.namespace));
    succeed(bash.args(["-o", "pipefail", "-c", script]));
}

fn documents(site: &Site<'_>) -> Vec<Value> {
    let texts = site.config_maps().into_iter().map(|it| it["data"]["zone.json"].clone());
    texts.filter_map(|text| text.as_str().map(|text| text.parse().unwrap())).collect()
}

#[test]
#[ignore = "needs jq"]
fn each_format_is_read_whole_and_the_second_can_be_turned_into_the_first() {
    let cluster = Cluster::shared();
    let sites = ["format-1", "format-2"].map(|name| Site::new(cluster, name));
    for site in &sites {
        load(site, &format!("{}.json", site.namespace));
        let before = site.config_maps();
        assert_serves_the_fixture(&site.replica().0);
        assert_eq!(site.config_maps(), before);
    }
    for _ in 0..2 {
        go_back(&sites[1]);
        assert_eq!(documents(&sites[1]), documents(&sites[0]));
    }
}

#[test]
fn a_secret_with_signing_keys_and_a_secondary_zone_are_read_whole() {
    let cluster = Cluster::shared();
    let site = Site::new(cluster, "signed-fixture");
    load(&site, "signed-0.2.0.json");
    let key = "58567 13 2 061ed40ea854c6dd";
    super::durability::assert_serves_the_signed_fixture(&site.replica().0, key);
}

/// Release 0.1.0 refuses a field that it does not know.
#[test]
fn a_small_zone_is_written_as_the_first_release_wrote_it() {
    let cluster = Cluster::shared();
    let site = Site::new(cluster, "small");
    load(&site, "format-1.json");
    let stored = || {
        let secret = format!("/api/v1/namespaces/{}/secrets/zonelet-tsig-keys", site.namespace);
        (documents(&site), cluster.get(&secret).unwrap()["data"].clone())
    };
    let (before, (_server, api)) = (stored(), site.replica());
    api.patch("lab.test", &hosts("n", 0..1));
    api.patch("lab.test", &[delete("n-0.lab.test.", "A")]);
    api.create_key("new");
    api.expect(204, "DELETE", "tsigkeys/new", &Value::Null);
    assert_eq!(stored(), before);
}

/// Stores `lab.test` in format 1, with the names `old-NUMBER`.
fn store_old_zone(site: &Site<'_>, count: usize) {
    let sets = json!([{ "type": "A", "ttl": 60, "records": ["10.0.0.1"] }]);
    let names = Map::from_iter((0..count).map(|n| (format!("old-{n}.lab.test."), sets.clone())));
    let header = json!({ "own_zone": false, "kind": "Native", "account": "", "metadata": {} });
    let document = json!({ "format": 1, "zone": "lab.test.", "header": header, "names": names });
    let labels = json!({
        "app.kubernetes.io/managed-by": "zonelet", "app.kubernetes.io/component": "records",
    });
    site.cluster.apply(&json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": { "name": HEAD, "namespace": site.namespace, "labels": labels },
        "data": { "zone.json": document.to_string() },
    }));
}

#[test]
fn a_migration_that_is_cut_short_leaves_the_zone_whole() {
    const NAMES: usize = 9000;
    let cluster = Cluster::shared();
    let site = Site::without_rights(cluster, "migrating");
    // Without this right, the first try is certain to end between its chunks and its head.
    site.grant(&documented_rules().replace("create, update,", "create,"));
    store_old_zone(&site, NAMES);
    let (mut server, mut api) = site.replica();
    eventually_eq(2, || {
        assert_eq!(api.try_patch("lab.test", &hosts("new", 0..1)).status, 500);
        site.chunks().len()
    });
    assert_eq!(site.head().1["format"], 1);
    site.grant_rights();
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
        let mut writes = site.watch_writes();
        let writer = std::thread::spawn(move || api.try_patch("lab.test", &hosts("new", 0..1)));
        writes.nth(step).unwrap();
        drop(server);
        let is_acknowledged = writer.join().unwrap().status == 204;
        (server, api) = site.replica();
        let records = api.records("lab.test");
        assert_eq!(records.iter().filter(|line| line.starts_with("old-")).count(), NAMES);
        assert!(!is_acknowledged || records.len() == NAMES + 1);
        store_old_zone(&site, NAMES);
    }
    api.patch("lab.test", &hosts("new", 0..1));
    assert_eq!(site.head().1["format"], 2);
    site.assert_no_stray_chunks();
    assert_eq!(site.replica().1.records("lab.test").len(), NAMES + 1);
}

/// Races a writer of release 0.1.0, which says whether its write of a name was acknowledged,
/// against a migration. Returns how many names the zone holds.
fn overlap(site: &Site<'_>, write_as_of_old: impl Fn(usize) -> bool + Sync) -> usize {
    let (_server, api) = site.replica();
    let count = std::thread::scope(|scope| {
        let old = scope.spawn(|| (100..200).take_while(|&n| write_as_of_old(n)).count());
        eventually_eq(true, || site.head().1["names"]["old-100.lab.test."].is_array());
        let mut new = 0;
        while site.head().1["format"] == 1 {
            api.patch("lab.test", &hosts("new", new..new + 1));
            new += 1;
        }
        100 + old.join().unwrap() + new
    });
    assert_eq!(api.records("lab.test").len(), count);
    count
}

/// Lets the old writer win the first races, and lose in the end.
fn dawdle(number: usize) {
    std::thread::sleep(Duration::from_millis(5 * (number as u64 - 100)));
}

/// The writer here does what 0.1.0 does: it swaps a head of format 1, and leaves others alone.
#[test]
fn nothing_that_an_old_replica_acknowledges_is_lost() {
    let cluster = Cluster::shared();
    let site = Site::new(cluster, "overlap");
    store_old_zone(&site, 100);
    overlap(&site, |n| {
        loop {
            let (mut head, mut document) = site.head();
            if document["format"] != 1 {
                return false;
            }
            let sets = document["names"]["old-0.lab.test."].clone();
            document["names"][format!("old-{n}.lab.test.")] = sets;
            head["data"]["zone.json"] = document.to_string().into();
            dawdle(n);
            match cluster.request("PUT", &site.path_of(&head), &head).0 {
                200 => return true,
                code => assert_eq!(code, 409),
            }
        }
    });
}

#[test]
#[ignore = "needs ZONELET_TEST_OLD_BINARY, a build of release 0.1.0"]
fn the_first_release_itself_runs_beside_this_one_and_after_it() {
    let cluster = Cluster::shared();
    let site = Site::new(cluster, "releases");
    let start_old = || {
        let mut old = Command::new(std::env::var_os("ZONELET_TEST_OLD_BINARY").unwrap());
        let new = site.command();
        old.env_clear().envs(new.get_envs().filter_map(|(key, value)| Some((key, value?))));
        Zonelet::spawn(old.args(new.get_args())).ready()
    };
    let old = start_old();
    let api = Api(old.http);
    api.patch("lab.test", &hosts("old", 0..100));
    let count = overlap(&site, |n| {
        dawdle(n);
        api.try_patch("lab.test", &hosts("old", n..n + 1)).status == 204
    });
    assert_contains(&api.try_patch("lab.test", &hosts("back", 0..1)).text, "it has format 2");
    assert_eq!(old.short("old-0.lab.test", "A"), "10.0.0.1");

    go_back(&site);
    api.patch("lab.test", &hosts("back", 0..1));
    assert_eq!(Api(start_old().http).records("lab.test").len(), count + 1);
}

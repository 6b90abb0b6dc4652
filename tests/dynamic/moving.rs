//! Stored records that move between a disk and a cluster, or are left behind.

use std::path::Path;

use super::backup::{backup, fill, restore, view};
use super::install::{Install, documented_rules, hosts};
use super::lab::{API_KEY, Api, Folder, replace, start};
use crate::support::cluster::Cluster;
use crate::support::{Process, Zonelet, assert_contains, eventually_eq, run, succeed, zonelet};

#[test]
fn a_backup_goes_into_a_cluster_and_back() {
    let (on_disk, api, folder) = start("");
    fill(api);
    api.patch("lab.test", &hosts("h", 0..100));
    let (file, install) = (folder.path("b"), Install::new(Cluster::shared(), "restored"));
    succeed(&mut backup(api, &file));
    let (first, first_api) = install.replica();
    succeed(&mut restore(first_api, &file));
    assert_eq!(view(&first), view(&on_disk));

    let (_second, second_api) = install.replica();
    first_api.patch("lab.test", &hosts("late", 0..100));
    succeed(&mut backup(second_api, &file));
    let (back, back_api, _folder) = start("");
    succeed(&mut restore(back_api, &file));
    assert_eq!(view(&back), view(&on_disk));
    assert_eq!(back_api.records("lab.test").len(), 201);

    // A backup never passes over a zone.
    let head = install.path_of(&install.head().0);
    install.cluster.patch(&head, &serde_json::json!({ "data": { "zone.json": "{" } }));
    assert_contains(&run(&mut backup(second_api, &file)).stderr, "cannot be read whole");
}

#[test]
fn a_restore_that_is_killed_leaves_each_zone_old_or_new_and_can_be_repeated() {
    let zones = Vec::from_iter((0..8).map(|n| format!("z{n}.test.")));
    let write = |api: Api, address| {
        for zone in &zones {
            api.create_zone(zone);
            let set = |n| replace(&format!("h{n}.{zone}"), "A", &[address]);
            api.patch(zone, &Vec::from_iter((0..40).map(set)));
        }
    };
    let (_source, api, folder) = start("");
    write(api, "10.0.0.1");
    let (file, install) = (folder.path("b"), Install::without_rights(Cluster::shared(), "killed"));
    succeed(&mut backup(api, &file));
    // Records need no rights on the Secret.
    install.grant(&documented_rules().replace("[secrets]", "[endpoints]"));
    let (server, api) = install.replica();
    write(api, "10.0.0.2");

    let (mut writes, mut client) =
        (install.watch_writes(), Process::spawn(&mut restore(api, &file)));
    writes.nth(2).unwrap();
    drop(server);
    client.wait();
    let (_server, api) = install.replica();
    let restored = || {
        let count =
            |it: &String| api.records(it).iter().filter(|it| it.ends_with(" 10.0.0.1")).count();
        Vec::from_iter(zones.iter().map(count))
    };
    assert!(restored().iter().all(|count| [0, 40].contains(count)) && restored().contains(&40));
    succeed(&mut restore(api, &file));
    assert_eq!(restored(), [40; 8]);
    assert_contains(&run(&mut backup(api, &file)).stderr, "it has no keys");
}

/// Fails unless the log, `doctor` and `explain` all hold `words`.
#[track_caller]
fn assert_names_the_old_place(server: &Zonelet, words: &str) {
    server.process.wait_for_log(words);
    eventually_eq(true, || server.get("/admin/status").1.contains(words));
    let (api, dns) = (Api(server.http), server.dns.to_string());
    assert_contains(&succeed(&mut api.command(&["explain", "w.lab.test"])), words);
    let mut doctor = zonelet();
    doctor.args(["doctor", "--json", "--http", &server.http.to_string(), "--server", &dns]);
    assert_contains(&run(&mut doctor).stdout, words);
}

#[test]
fn records_that_are_left_behind_are_named_with_the_command_that_brings_them() {
    let (cluster, home) = (Cluster::start(), Folder::new());
    let serve = |namespace: Option<&str>, key: Option<&str>| {
        let mut command = Zonelet::command();
        command.env("HOME", home.path("")).envs(key.map(|key| ("ZONELET_API_KEY", key)));
        if let Some(namespace) = namespace {
            let admin = std::fs::read_to_string(cluster.kubeconfig()).unwrap();
            let config =
                home.write(namespace, admin.replace("\"default\"", &format!("{namespace:?}")));
            command.env("KUBECONFIG", config).args(["--kubernetes", "--source", "ingress"]);
        }
        Zonelet::spawn(command.args(["--zone", "lab.test"])).ready()
    };
    let first = serve(None, Some(API_KEY));
    Api(first.http).patch("lab.test", &[replace("w.lab.test.", "A", &["10.0.0.1"])]);
    drop(first);

    let (folder, server) =
        (home.path(".local/state/zonelet"), serve(Some("default"), Some(API_KEY)));
    assert_names_the_old_place(&server, &format!("`zonelet restore {}`", folder.display()));
    succeed(&mut restore(Api(server.http), &folder));
    assert_eq!(server.short("w.lab.test", "A"), "10.0.0.1");
    eventually_eq(false, || server.get("/admin/status").1.contains("zonelet restore"));
    drop(server);
    std::fs::remove_dir_all(folder).unwrap();

    cluster.create_namespace("other");
    let server = serve(Some("other"), Some(API_KEY));
    assert_names_the_old_place(&server, "`zonelet restore namespace/default`");
    let mut command = restore(Api(server.http), Path::new("namespace/default"));
    succeed(command.env("KUBECONFIG", cluster.kubeconfig()));
    drop(server);
    assert_eq!(serve(Some("other"), None).short("w.lab.test", "A"), "10.0.0.1");
}

//! Changes to the config file while the server runs.

use std::net::SocketAddr;

use super::Files;
use crate::support::*;

#[test]
fn only_listeners_threads_and_storage_wait_for_a_restart() {
    let files = Files::new();
    let server = Zonelet::serve(["--config", &files.write("z.toml", "zones = ['one']")]);
    files.write("z.toml", "zones = ['two']\nsynthesize = ['three']\nspin = '1us'");
    server.wait_for("10.0.0.1.three", "A", "10.0.0.1");
    assert_eq!([server.short("one", "NS"), server.short("two", "NS")], ["REFUSED", "ns.two."]);
    server.process.wait_for_log("the changes to spin need a restart");
    eventually_eq(true, || server.get("/admin/status").1.contains("spin need a restart"));

    files.write("z.toml", "zonez = []");
    assert_contains(&server.process.wait_for_log("last good settings stay"), "z.toml:1");
    assert_eq!((server.short("two", "NS").as_str(), server.get("/readyz").0), ("ns.two.", 200));
}

#[test]
fn settings_that_cannot_start_wait_until_they_can() {
    let files = Files::new();
    let server = Zonelet::serve(["--config", &files.write("z.toml", "zones = ['one']")]);
    files.write("z.toml", "zone-files = ['lab.zone']\nlog.format = 'json'");
    assert_contains(&server.process.wait_for_log("not in force yet"), "lab.zone");
    assert_eq!((server.short("one", "NS").as_str(), server.get("/readyz").0), ("ns.one.", 200));
    files.zone("lab", "db A 10.0.0.7");
    server.wait_for("db.lab", "A", "10.0.0.7");
    assert!(server.process.wait_for_log("reloaded the config").starts_with('{'));
    assert_contains(&server.get("/admin/status").1, r#""problems":[]"#);
}

#[test]
fn no_query_or_write_is_lost_to_a_reload() {
    for storage in ["ephemeral = true", "data-dir = 'data'"] {
        let files = Files::new();
        files.write("key", "secret");
        let config = |round: usize| {
            let zones = format!("zones = ['lab', 'round{round}']");
            files.write("z.toml", format!("{zones}\n[dynamic]\napi-key-file = 'key'\n{storage}"))
        };
        let path = config(0);
        let server = Zonelet::serve(["--config", &path]);
        let set = |index: usize| {
            let (name, http) = (format!("n{index}.lab"), server.http.to_string());
            let words = ["set", &name, "10.0.0.1", "--http", &http, "--config", &path];
            assert_eq!(run(zonelet().args(words)).code, Some(0));
        };
        let mut written = 0;
        for round in 1..4 {
            config(round);
            eventually_eq(true, || {
                set(written);
                written += 1;
                (0..written).for_each(|it| {
                    assert_eq!(server.short(&format!("n{it}.lab"), "A"), "10.0.0.1")
                });
                server.short(&format!("round{round}"), "NS") != "REFUSED"
            });
        }
    }
}

/// Draws one of each key's values.
fn random_config(random: &mut fastrand::Rng, [public, private]: [SocketAddr; 2]) -> String {
    let forwards = [
        format!("forward = ['{public}']"),
        format!("forward = ['{public}', 'corp.test={private}']"),
        format!("forward = ['{private}']\nforward-for = ['192.0.2.0/24']"),
    ];
    let keys: [&[&str]; 11] = [
        &["", "zones = ['lab.test']", "zones = ['test', 'other']"],
        &["", "synthesize = []", "synthesize = ['lab.test']"],
        &["", "records = ['db.lab.test 10.0.0.1']", "records = ['*.test 10.0.0.2']"],
        &["", "zone-files = ['file.zone']"],
        &["", "hosts-files = ['hosts']"],
        &["", "ns-addresses = ['10.0.0.53']"],
        &["", "prefer = 'status'"],
        &["", "version = 'other'"],
        &["", &forwards[0], &forwards[1], &forwards[2]],
        &["", "kubernetes.manifests = ['ingress.yaml']"],
        &["", "kubernetes.localhost-addresses = ['10.0.0.3']", "kubernetes.selector = 'a=b'"],
    ];
    keys.map(|values| values[random.usize(..values.len())]).join("\n")
}

#[test]
fn any_reload_answers_as_a_restart_would() {
    let upstreams = ["192.0.2.1", "192.0.2.2"].map(|address| {
        let upstream = zonelet::Builder::new().zone("test").start().unwrap();
        upstream.set("db.corp.test", "A", [address]).unwrap();
        upstream
    });
    let files = Files::new();
    files.zone("file", "db A 10.0.0.7");
    files.write("hosts", "10.0.0.8 nas.lab.test");
    files.write(
        "ingress.yaml",
        "{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web},
          spec: {rules: [{host: web.lab.test}, {host: 10.0.0.9.lab.test}, {host: 127.0.0.1.nip.io}]},
          status: {loadBalancer: {ingress: [{ip: 10.0.0.4}]}}}",
    );
    let answers = |server: &Zonelet| {
        let names = "db.lab.test nas.lab.test web.lab.test ns.lab.test 10.0.0.9.lab.test db.file \
                     127.0.0.1.nip.io db.corp.test ns.other";
        Vec::from_iter(names.split_whitespace().map(|name| resolve(server.dns, name, "A")))
    };
    let mut random = fastrand::Rng::with_seed(25);
    let reloaded = Zonelet::serve(["--config", &files.write("z.toml", "")]);
    for round in 0..20 {
        let config = random_config(&mut random, upstreams.each_ref().map(|it| it.address()));
        let config = format!("zone = [{{ name = 'round{round}' }}]\n{config}");
        let restarted = Zonelet::serve(["--config", &files.write("fresh.toml", &config)]);
        files.write("z.toml", &config);
        reloaded.wait_for(&format!("round{round}"), "NS", &format!("ns.round{round}."));
        assert_eq!(answers(&reloaded), answers(&restarted), "{config}");
    }
}

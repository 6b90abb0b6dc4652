//! `zonelet cleanup`, the cluster half of `zonelet doctor`, and finding the cluster.

use serde_json::{Value, json};

use super::lab::{FINALIZER, Lab, With, balancer, endpoint, ingress, object, record, service};
use crate::support::{self, Zonelet, assert_contains, eventually_eq};

#[test]
fn cleanup_undoes_what_zonelet_wrote_and_only_that() {
    let lab = Lab::shared();
    let named = |name: &str| record(name, &format!("{name}.lab.test"), "A", &["192.0.2.1"]);
    let held = |name, finalizer: &str| named(name).with("metadata.finalizers", json!([finalizer]));
    let written = [
        held("ours", "example.org/other"),
        service("pending", "LoadBalancer", 80),
        endpoint("mail", json!([{"dnsName": "mail.lab.test", "targets": ["192.0.2.1"]}])),
    ];
    let [ours, pending, mail] = written.map(|object| lab.apply(object));
    let stored = object("v1", "ConfigMap", "records", Value::Null);
    let mut stored =
        stored.with("metadata.labels", json!({"app.kubernetes.io/managed-by": "zonelet"}));
    stored.as_object_mut().unwrap().remove("spec");
    let mut others = Vec::from(
        [
            held("aws", FINALIZER).with("spec.type", json!("aws-route53")),
            service("by-hand", "LoadBalancer", 81).with("status", balancer(&["172.17.0.1"])),
            ingress("web", &["web.lab.test", "web.example.org"], &["192.0.2.1"]),
            stored,
        ]
        .map(|object| lab.apply(object)),
    );
    let mut server = lab.serve("--load-balancer-address 172.17.0.1");
    lab.ready(&ours);
    lab.wait_for(&pending, "/status/loadBalancer/ingress/0/ip", "172.17.0.1");
    lab.wait_for(&mail, "/status/observedGeneration", 1);
    lab.event("web OutsideZones");
    eventually_eq(["web.lab.test A 192.0.2.1"], || lab.mirrors());
    let admin = lab.cluster.kubeconfig();
    assert_contains(&lab.run(&admin, "cleanup --dry-run").stdout, "while it runs, it writes again");
    server.process.terminate();
    // The type is zonelet's, but the extension that it replaces set this one.
    others.push(lab.apply(held("earlier", FINALIZER)));
    let snapshot = || Vec::from_iter(others.iter().map(|path| lab.get(path)));
    let (before, record_before) = (snapshot(), lab.get(&ours));

    let rehearsal = lab.run(&admin, "cleanup --dry-run");
    assert_contains(&rehearsal.stdout, "would clean 6 objects");
    assert_eq!((lab.get(&ours), lab.mirrors().len(), lab.events().len()), (record_before, 1, 1));
    assert_eq!(lab.run(&admin, "cleanup --write off").code, Some(1));

    let ran = lab.run(&admin, "cleanup");
    assert_eq!(ran.code, Some(0), "{ran:?}");
    assert_contains(&ran.stdout, &format!("left ConfigMap {}/records", lab.namespace));
    assert_contains(&ran.stdout, "earlier: another provider set it");
    let record = lab.get(&ours);
    assert_eq!(record["metadata"]["finalizers"], json!(["example.org/other"]));
    assert_eq!(record["status"]["lastOperation"], Value::Null);
    assert_eq!(lab.get(&pending)["status"], json!({"loadBalancer": {}}));
    assert_eq!(lab.get(&mail)["status"]["observedGeneration"], Value::Null);
    assert_eq!((lab.mirrors(), lab.events()), (vec![], vec![]));
    let leases = format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", lab.namespace);
    assert_eq!(lab.cluster.list(&leases), [Value::Null; 0]);
    assert_eq!(snapshot(), before);
    assert_contains(&lab.run(&admin, "cleanup").stdout, "found nothing to remove");
}

#[test]
fn cleanup_works_with_the_rights_of_the_server() {
    let lab = Lab::shared();
    let path = lab.apply(record("a", "a.lab.test", "A", &["192.0.2.1"]));
    let mut server = lab.serve("");
    lab.ready(&path);
    server.process.terminate();
    let ran = lab.run(&lab.kubeconfig, "cleanup");
    assert_eq!(ran.code, Some(0), "{ran:?}");
    assert_contains(&ran.stdout, "left any Leases");
    assert_eq!(lab.get(&path)["metadata"]["finalizers"], Value::Null);
}

/// The doctor's findings of one check.
fn findings(lab: &Lab<'_>, check: &str) -> Vec<Value> {
    let flags = "doctor --json --kubernetes --load-balancer-address 172.17.0.1";
    let places = format!("--listen 127.0.0.1:0 --http 127.0.0.1:{}", support::free_port());
    let ran = lab.run(&lab.kubeconfig, &format!("{flags} {places}"));
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    let all = report["findings"].as_array().unwrap().iter();
    all.filter(|finding| finding["check"] == check).cloned().collect()
}

#[test]
fn the_doctors_fix_grants_the_rights_that_are_missing() {
    let documented = Lab::shared();
    assert_eq!(findings(&documented, "rights")[0]["level"], "ok");

    let lab = Lab::without_rights(documented.cluster);
    assert_contains(findings(&lab, "crds")[0]["message"].as_str().unwrap(), "TLSRoute, DNSRecord");
    let lacking = &findings(&lab, "rights")[0];
    assert_eq!(lacking["level"], "problem");
    assert_contains(lacking["message"].as_str().unwrap(), "patch on services/status");
    // As copied from a terminal, where it is indented.
    let pasted = tempfile::NamedTempFile::new().unwrap();
    let fix = lacking["fix"].as_str().unwrap();
    std::fs::write(&pasted, String::from_iter(fix.lines().map(|line| format!("    {line}\n"))))
        .unwrap();
    let mut kubectl = lab.cluster.kubectl();
    support::succeed(kubectl.args(["create", "-f"]).arg(pasted.path()));
    eventually_eq("ok", || findings(&lab, "rights")[0]["level"].clone());
    let _server = lab.serve("");
    lab.barrier();
}

#[test]
fn the_doctor_only_warns_of_rights_that_few_objects_need() {
    let shared = Lab::shared();
    let (lab, mut rules) = (Lab::without_rights(shared.cluster), super::lab::documented_rules());
    rules.as_array_mut().unwrap().retain(|rule| rule["resources"][0] != "nodes");
    lab.grant(&lab.namespace, &rules);
    let lacking = &findings(&lab, "rights")[0];
    assert_eq!(lacking["level"], "warning");
    assert_contains(lacking["message"].as_str().unwrap(), "list, watch on pods");
}

#[test]
fn the_doctor_names_missing_crds_and_a_cluster_that_is_down() {
    let cluster = crate::support::cluster::Cluster::start();
    let lab = Lab::within(&cluster);
    let crds = findings(&lab, "crds");
    assert_eq!(Vec::from_iter(crds.iter().map(|finding| &finding["level"])), ["ok"]);
    let message = crds[0]["message"].as_str().unwrap();
    assert!(message.starts_with("not installed") && message.contains("DNSRecord"), "{message}");
    cluster.stop_api_server();
    let down = &findings(&lab, "cluster")[0];
    assert_eq!(down["level"], "problem");
    assert_contains(down["message"].as_str().unwrap(), &cluster.url());
    assert_contains(&lab.run(&lab.kubeconfig, "cleanup").stderr, "cannot use the cluster");
}

#[test]
fn check_warns_of_settings_that_have_no_effect() {
    for (flags, warning) in [
        ("--context kind", "--context has no effect without --kubernetes"),
        ("--load-balancer-address ::1", "has no effect without --kubernetes"),
        ("--load-balancer-address ::1 --kubernetes --write off", "no effect with --write off"),
    ] {
        let ran = support::run(support::zonelet().arg("check").args(flags.split(' ')));
        assert_contains(&ran.stderr, warning);
        assert_contains(&ran.stdout, "1 warning");
    }
}

#[test]
fn a_cluster_that_cannot_be_found_is_a_start_up_error_with_its_fix() {
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&kubeconfig, "contexts: [{name: kind-lab, context: {cluster: lab}}]").unwrap();
    for (path, flags, cause) in [
        ("".as_ref(), "--kubernetes", "set KUBECONFIG"),
        ("/nonexistent/config".as_ref(), "--kubernetes", "/nonexistent/config"),
        (kubeconfig.path(), "--kubernetes --context typo", "kind-lab"),
        (kubeconfig.path(), "--namespace Team/A", "lower-case"),
        (kubeconfig.path(), "--selector a:b", "key=value"),
    ] {
        let ran = support::run(Zonelet::command().args(flags.split(' ')).env("KUBECONFIG", path));
        assert_ne!(ran.code, Some(0));
        assert_contains(&ran.stderr, cause);
    }
}

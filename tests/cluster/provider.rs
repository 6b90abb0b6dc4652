//! Gardener's `DNSRecord` contract, with Gardener's own CRD.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use super::lab::{
    FINALIZER, Lab, OPERATION, TIMESTAMP, With, endpoint, explain, ingress, record, ttl,
};
use crate::support::{assert_contains, eventually};

/// With it, zonelet also handles a record whose status the test has written.
const TAKE_OVER: &str = "--dnsrecord-type zonelet,powerdns";
const WILDCARD: &str = "*.gardener.172.17.0.1.nip.io";

fn app() -> Value {
    record("app", "app.lab.test", "A", &["192.0.2.1"])
}

fn asking(operation: &str) -> Value {
    app().with("metadata.annotations", json!({ OPERATION: operation }))
}

/// Each state of the namespace's records after `version`, until one is deleted, as
/// "annotation finalizers last-operation".
fn history(lab: &Lab<'_>, version: &Value) -> Vec<String> {
    let url = format!("{}?watch=1&resourceVersion={}", lab.records(), version.as_str().unwrap());
    let reply = lab.cluster.send("GET", &url, &Value::Null).unwrap();
    let lines = BufReader::new(reply.into_body().into_reader()).lines();
    let events = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let describe = |event: Value| {
        let Value::Object(record) = &event["object"] else { panic!("{event}") };
        let (metadata, last) = (&record["metadata"], &event["object"]["status"]["lastOperation"]);
        let words = [&metadata["annotations"][OPERATION], &last["type"], &last["state"]];
        let [request, operation, state] = words.map(|word| word.as_str().unwrap_or("-"));
        let finalizers = metadata["finalizers"].as_array().map_or(0, Vec::len);
        format!("{request} {finalizers} {operation}/{state}")
    };
    events.take_while(|event| event["type"] != "DELETED").map(describe).collect()
}

#[test]
fn create_reconcile_and_delete_take_their_steps_in_order() {
    let lab = Lab::shared();
    let path = lab.apply(asking("reconcile"));
    let version = lab.get(&path)["metadata"]["resourceVersion"].clone();
    let server = lab.serve("");
    let created = lab.ready(&path);
    assert_eq!(server.short("app.lab.test", "A"), "192.0.2.1");
    assert_eq!(ttl(&server, "app.lab.test", "A"), 120);
    assert_eq!(created["metadata"]["finalizers"], json!([FINALIZER]));
    let status = &created["status"];
    assert_eq!(
        (&status["zone"], &status["lastOperation"]["progress"]),
        (&json!("lab.test"), &json!(100))
    );
    let condition = &status["conditions"][0];
    assert_eq!(
        [&condition["type"], &condition["status"], &condition["reason"]],
        ["Created", "True", "Success"]
    );

    // A Gardener whose clock runs ahead.
    let ahead = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1);
    lab.annotate(&path, json!({ OPERATION: "reconcile", TIMESTAMP: format!("{ahead:.9}") }));
    let reconciled = lab.ready(&path);
    assert_eq!(reconciled["metadata"]["annotations"][TIMESTAMP], format!("{ahead:.9}"));
    assert_eq!(reconciled["status"]["conditions"], status["conditions"]);

    lab.cluster.patch(&path, &json!({"spec": {"values": ["192.0.2.2"]}}));
    lab.ready(&path);
    assert_eq!(server.short("app.lab.test", "A"), "192.0.2.2");
    lab.cluster.delete(&path);
    lab.wait_until_gone(&path);
    assert_eq!(server.short("app.lab.test", "A"), "NXDOMAIN");
    assert_eq!(
        history(&lab, &version),
        [
            "- 0 -/-",
            "- 1 -/-",
            "- 1 Create/Succeeded",
            "reconcile 1 Create/Succeeded",
            "- 1 Create/Succeeded",
            "- 1 Reconcile/Succeeded",
            "- 1 Reconcile/Succeeded",
            "- 1 Reconcile/Succeeded",
            "- 1 Reconcile/Succeeded",
            "- 1 Delete/Succeeded",
        ]
    );
    let metrics = server.get("/metrics").1;
    assert_contains(&metrics, r#"zonelet_cluster_writes_total{what="status",result="ok"} 4"#);
}

#[test]
fn a_request_gets_a_fresh_time_though_nothing_changed() {
    let lab = Lab::shared();
    let (path, _server) = (lab.apply(app()), lab.serve(TAKE_OVER));
    lab.ready(&path);
    let long_ago = json!({"status": {"lastOperation": {"lastUpdateTime": "2020-01-01T00:00:00Z"}}});
    lab.cluster.patch(&format!("{path}/status"), &long_ago);
    lab.annotate(&path, json!({ OPERATION: "reconcile" }));
    let record = lab.wait_for(&path, "/status/lastOperation/type", "Reconcile");
    assert!(record["status"]["lastOperation"]["lastUpdateTime"].as_str() > Some("2021"));
}

#[test]
fn migrate_lets_go_and_restore_takes_over() {
    let lab = Lab::shared();
    let server = lab.serve("");
    let path = lab.apply(app().with("metadata.finalizers", json!(["example.org/other"])));
    let version = lab.ready(&path)["metadata"]["resourceVersion"].clone();
    lab.annotate(&path, json!({ OPERATION: "migrate" }));
    lab.wait_for(&path, "/metadata/finalizers", Value::Null);
    lab.annotate(&path, json!({ OPERATION: "reconcile" }));
    lab.ready(&path);
    assert_eq!(server.short("app.lab.test", "A"), "192.0.2.1");
    lab.annotate(&path, json!({ OPERATION: "restore" }));
    lab.ready(&path);
    lab.annotate(&path, json!({ OPERATION: "migrate" }));
    lab.ready(&path);
    lab.cluster.delete(&path);
    assert_eq!(
        history(&lab, &version),
        [
            "migrate 2 Create/Succeeded",
            "migrate 2 Migrate/Succeeded",
            "- 0 Migrate/Succeeded",
            "reconcile 0 Migrate/Succeeded",
            "- 0 Migrate/Succeeded",
            "restore 0 Migrate/Succeeded",
            "restore 1 Migrate/Succeeded",
            "restore 1 Restore/Succeeded",
            "- 1 Restore/Succeeded",
            "migrate 1 Restore/Succeeded",
            "migrate 1 Migrate/Succeeded",
            "- 0 Migrate/Succeeded",
        ]
    );
}

#[test]
fn wait_for_state_holds_everything_even_a_deletion() {
    let lab = Lab::shared();
    let (path, server) = (lab.apply(asking("wait-for-state")), lab.serve(""));
    lab.barrier();
    assert_eq!(lab.writes(), [""; 0]);
    assert_eq!(server.short("app.lab.test", "A"), "NXDOMAIN");
    assert_contains(&explain(&server, "app.lab.test"), "waits for Gardener");

    lab.annotate(&path, json!({ OPERATION: "restore" }));
    assert_eq!(lab.ready(&path)["status"]["lastOperation"]["type"], "Restore");
    lab.annotate(&path, json!({ OPERATION: "wait-for-state" }));
    lab.cluster.delete(&path);
    lab.barrier();
    assert_eq!(lab.get(&path)["metadata"]["finalizers"], json!([FINALIZER]));
    assert_eq!(server.short("app.lab.test", "A"), "192.0.2.1");
    lab.annotate(&path, json!({ OPERATION: null }));
    lab.wait_until_gone(&path);
}

#[test]
fn an_operation_that_broke_off_is_finished_under_its_own_name() {
    let lab = Lab::shared();
    let time = "2020-01-01T00:00:00Z";
    let other = json!({
        "type": "Other", "status": "True", "reason": "Kept", "message": "by someone else",
        "lastTransitionTime": time, "lastUpdateTime": time,
    });
    let paths = ["Create", "Restore", "Migrate", "Reconcile"].map(|operation| {
        let name = operation.to_lowercase();
        let last = json!({
            "type": operation, "state": "Processing", "progress": 1, "description": "at work",
            "lastUpdateTime": time,
        });
        let object = record(&name, &format!("{name}.lab.test"), "A", &["192.0.2.1"])
            .with("metadata.finalizers", json!([FINALIZER]))
            .with("status", json!({"lastOperation": last, "conditions": [other]}));
        (operation, lab.apply(object))
    });
    let _server = lab.serve(TAKE_OVER);
    for (operation, path) in paths {
        let record = lab.ready(&path);
        assert_eq!(record["status"]["lastOperation"]["type"], operation);
        assert_eq!(record["status"]["conditions"][0], other);
        let finalizers = if operation == "Migrate" { Value::Null } else { json!([FINALIZER]) };
        lab.wait_for(&path, "/metadata/finalizers", finalizers);
    }
}

#[test]
fn a_zone_that_is_not_served_warns_and_the_name_decides() {
    let lab = Lab::shared();
    let server = lab.serve("");
    for zone in ["ZFOO", "/hostedzone/Z1", "app.lab.test"] {
        let path = lab.apply(app().with("spec.zone", json!(zone)));
        assert_eq!(lab.ready(&path)["status"]["zone"], "lab.test");
        lab.event(&format!("app Ignored: spec.zone {zone:?} is ignored"));
        assert_eq!(server.short("app.lab.test", "A"), "192.0.2.1");
    }
}

#[test]
fn a_bad_record_gets_its_cause_once_and_recovers_when_fixed() {
    let lab = Lab::shared();
    let cases = [
        ("spec.values", json!(["2001:db8::1"]), "takes an IPv4 address"),
        ("spec.values", json!([]), "at least one value"),
        ("spec.recordType", json!("AAAA"), "takes an IPv6 address"),
        ("spec.recordType", json!("CNAME"), "the name of another host"),
        ("spec.recordType", json!("MX"), "must be A, AAAA, CNAME or TXT"),
        ("spec.name", json!("App.lab.test"), "lower-case"),
        ("spec.name", json!("_app.lab.test"), "may start with \"*.\""),
        ("spec.name", json!("test"), "two or more labels"),
        ("spec.name", json!("app.example.org"), "--zone app.example.org would serve it"),
        ("spec.ttl", json!(-1), "spec.ttl"),
        ("spec.ttl", json!(1_i64 << 31), "spec.ttl"),
        ("spec.zone", json!("nip.io"), "no zone that holds spec.name"),
        ("spec.class", json!("moon"), "garden, seed or shoot"),
        ("spec.secretRef.name", json!(""), "secretRef"),
    ];
    let bad = |(index, (field, value, _)): (usize, &(&str, Value, &str))| {
        lab.apply(
            app().with("metadata.name", json!(format!("r{index}"))).with(field, value.clone()),
        )
    };
    let paths: Vec<_> = cases.iter().enumerate().map(bad).collect();
    let restoring = lab.apply(asking("restore").with("spec.values", json!(["x"])));
    let server = lab.serve("");
    for (path, (_, _, cause)) in paths.iter().zip(&cases) {
        assert_contains(&lab.error(path), cause);
    }
    lab.error(&restoring);
    let status = &lab.get(&paths[0])["status"];
    assert_eq!(status["lastError"]["codes"], json!(["ERR_RETRYABLE_CONFIGURATION_PROBLEM"]));
    assert_eq!([&status["lastOperation"]["progress"], &status["observedGeneration"]], [50, 1]);
    assert_eq!(
        [&status["conditions"][0]["status"], &status["conditions"][0]["reason"]],
        ["False", "Error"]
    );
    assert_eq!(server.short("app.lab.test", "A"), "NXDOMAIN");
    lab.barrier();
    assert_eq!(
        lab.writes().iter().filter(|write| write.ends_with("/status")).count(),
        cases.len() + 1
    );
    assert_eq!(lab.get(&restoring)["metadata"]["annotations"][OPERATION], "restore");

    for (path, operation) in [(&paths[0], "Create"), (&restoring, "Restore")] {
        lab.cluster.patch(path, &json!({"spec": {"values": ["192.0.2.1"]}}));
        let status = &lab.ready(path)["status"];
        assert_eq!(
            [&status["lastOperation"]["type"], &status["conditions"][0]["status"]],
            [operation, "True"]
        );
    }
    // What was never created needs only its finalizer taken off.
    lab.cluster.delete(&paths[1]);
    lab.wait_until_gone(&paths[1]);
    assert_eq!(lab.writes().iter().filter(|write| write.ends_with("/r1/status")).count(), 1);
}

#[test]
fn every_record_type_and_edge_value_is_served() {
    let lab = Lab::shared();
    let long = "x".repeat(600);
    let paths = [
        record("txt", "_acme-challenge.lab.test", "TXT", &[&long]),
        record("v6", "v6.lab.test.", "AAAA", &["2001:db8::1", "2001:db8::2"])
            .with("spec.ttl", json!(0)),
        record("alias", "*.alias.lab.test", "CNAME", &["lb.example.net"]),
        record("inner", "a.in.lab.test", "A", &["192.0.2.1"])
            .with("spec.zone", json!("in.lab.test.")),
    ];
    let (paths, server) = (paths.map(|object| lab.apply(object)), lab.serve("--zone in.lab.test"));
    let zones = paths.map(|path| lab.ready(&path)["status"]["zone"].clone());
    assert_eq!(zones, ["lab.test", "lab.test", "lab.test", "in.lab.test"]);
    let reply = server.ask("_acme-challenge.lab.test", "TXT");
    let hickory_proto::rr::RData::TXT(text) = &reply.answers[0].data else { panic!("{reply}") };
    assert_eq!(Vec::from_iter(text.txt_data.iter().map(|part| part.len())), [255, 255, 90]);
    assert_eq!(server.short("v6.lab.test", "AAAA"), "2001:db8::1 2001:db8::2");
    assert_eq!(ttl(&server, "v6.lab.test", "AAAA"), 0);
    assert_eq!(server.short("x.alias.lab.test", "A"), "lb.example.net.");
}

#[test]
fn two_records_for_one_wildcard_both_succeed_and_either_keeps_it() {
    let lab = Lab::shared();
    let wildcard = |name| record(name, WILDCARD, "A", &["172.17.0.1"]);
    let garden = lab.apply(wildcard("wildcard").with("spec.class", json!("garden")));
    let (seed, server) = (lab.apply(wildcard("seed-ingress")), lab.serve(""));
    lab.ready(&garden);
    lab.ready(&seed);
    lab.cluster.delete(&garden);
    lab.wait_until_gone(&garden);
    // The TTL tells the record from the spelled address.
    assert_eq!(ttl(&server, "x.gardener.172.17.0.1.nip.io", "A"), 120);
    lab.cluster.delete(&seed);
    lab.wait_until_gone(&seed);
    assert_eq!(ttl(&server, "x.gardener.172.17.0.1.nip.io", "A"), 60);
}

/// It wins a tie if it is made before its rivals, and can then be given their name.
fn address_on(host: &str) -> Value {
    endpoint("address", json!([{"dnsName": host, "recordType": "A", "targets": ["192.0.2.1"]}]))
}

#[test]
fn a_loser_names_the_winner_and_recovers_when_that_goes() {
    let lab = Lab::shared();
    let server = lab.serve("");
    lab.apply(address_on("other.lab.test"));
    let loser = lab.apply(record("alias", "app.lab.test", "CNAME", &["lb.example.net"]));
    lab.ready(&loser);
    let winner = lab.apply(address_on("app.lab.test"));
    assert_contains(&lab.error(&loser), &format!("lost to DNSEndpoint {}/address", lab.namespace));
    assert_eq!(lab.get(&loser)["status"]["conditions"][0]["status"], "True");
    lab.cluster.delete(&winner);
    lab.ready(&loser);
    assert_eq!(server.short("app.lab.test", "A"), "lb.example.net.");
}

#[test]
fn verdicts_on_a_name_with_many_claims_stay_current() {
    let lab = Lab::shared();
    let alias = |index| record(&format!("r{index}"), "app.lab.test", "CNAME", &["lb.example.net"]);
    lab.apply(address_on("other.lab.test"));
    let paths = Vec::from_iter((0..20).map(|index| lab.apply(alias(index))));
    let _server = lab.serve("");
    paths.iter().for_each(|path| drop(lab.ready(path)));
    lab.apply(address_on("app.lab.test"));
    paths.iter().for_each(|path| assert_contains(&lab.error(path), "lost to DNSEndpoint"));
}

#[test]
fn a_record_that_the_selector_lets_go_does_not_stay_succeeded() {
    let lab = Lab::shared();
    let never = lab.apply(record("never", "never.lab.test", "A", &["192.0.2.1"]));
    let path = lab.apply(app().with("metadata.labels", json!({"dns": "yes"})));
    let server = lab.serve("--selector dns");
    lab.ready(&path);
    lab.cluster.patch(&path, &json!({"metadata": {"labels": null}}));
    assert_contains(&lab.error(&path), "do not match --selector");
    assert_eq!(server.short("app.lab.test", "A"), "NXDOMAIN");
    lab.cluster.patch(&path, &json!({"metadata": {"labels": {"dns": "yes"}}}));
    lab.ready(&path);
    assert!(lab.writes().iter().all(|write| !write.contains(&never)));
}

#[test]
fn other_types_are_left_alone_and_other_classes_only_served() {
    let lab = Lab::shared();
    let named = |name: &str| record(name, &format!("{name}.lab.test"), "A", &["192.0.2.1"]);
    lab.apply(named("aws").with("spec.type", json!("aws-route53")));
    lab.apply(named("garden").with("spec.class", json!("garden")));
    let (shoot, server) = (lab.apply(named("shoot")), lab.serve("--dnsrecord-class seed,shoot"));
    lab.ready(&shoot);
    lab.barrier();
    assert_eq!(lab.writes(), [format!("patch {shoot}"), format!("patch {shoot}/status")]);
    assert_eq!(server.short("garden.lab.test", "A"), "192.0.2.1");
    assert_eq!(server.short("aws.lab.test", "A"), "NXDOMAIN");
    assert_contains(&explain(&server, "aws.lab.test"), "--dnsrecord-type");
}

#[test]
fn nothing_is_written_at_rest_after_a_restart_or_with_write_off() {
    let lab = Lab::shared();
    lab.apply(app());
    lab.apply(record("outside", "a.example.org", "A", &["192.0.2.1"]));
    lab.apply(ingress("web", &["web.lab.test", "web.example.org"], &["192.0.2.1", "::1"]));
    lab.apply(endpoint("mail", json!([{"dnsName": "mail.lab.test", "targets": ["192.0.2.1"]}])));
    lab.apply(super::lab::service("edge", "LoadBalancer", 443));
    let flags = "--load-balancer-address 172.17.0.1";

    let mut reader = lab.serve(&format!("{flags} --write off"));
    assert_eq!(reader.short("app.lab.test", "A"), "192.0.2.1");
    reader.process.wait_for_log("only reading, as --write is off");
    reader.process.wait_for_log("web.example.org is outside every zone");
    reader.process.terminate();
    let requests = lab.cluster.requests_by(&lab.namespace, "zonelet");
    let is_probe = |url: &str| url == "/readyz" || url == "/version";
    let reads = |(verb, url): &(String, String)| verb == "list" || verb == "watch" || is_probe(url);
    assert!(requests.iter().all(reads), "{requests:?}");

    // Each record and each mirror takes two writes; two Events, and two other statuses.
    let mut first = lab.serve(flags);
    eventually("all writes", || {
        Some(lab.writes()).filter(|all| all.len() >= 12).ok_or(lab.writes())
    });
    lab.barrier();
    first.process.terminate();
    let _second = lab.serve(flags);
    lab.barrier();
    assert_eq!(lab.writes().len(), 12, "{:#?}", lab.writes());
}

#[test]
fn another_providers_record_is_left_alone_until_its_type_is_named() {
    let lab = Lab::shared();
    let foreign = record("theirs", "app.example.com", "A", &["192.0.2.1"]);
    let path = lab.apply(foreign.with("metadata.finalizers", json!([FINALIZER])));
    let last = json!({
        "type": "Create", "state": "Succeeded", "progress": 100, "description": "theirs",
        "lastUpdateTime": "2026-01-01T00:00:00Z",
    });
    let status = json!({ "status": { "observedGeneration": 1, "lastOperation": last } });
    let before = lab.cluster.patch(&format!("{path}/status"), &status);
    let mut server = lab.serve("");
    lab.barrier();
    server.process.terminate();
    assert_eq!(lab.run(&lab.cluster.kubeconfig(), "cleanup").code, Some(0));
    assert_eq!(lab.get(&path), before);
    let _server = lab.serve(TAKE_OVER);
    assert_contains(&lab.error(&path), "--zone app.example.com");
}

#[test]
fn a_migrated_record_gives_way_to_its_successor() {
    let lab = Lab::shared();
    let server = lab.serve("");
    let old = lab.apply(app());
    lab.ready(&old);
    lab.annotate(&old, json!({ OPERATION: "migrate" }));
    lab.wait_for(&old, "/status/lastOperation/type", "Migrate");
    assert_eq!(server.short("app.lab.test", "A"), "192.0.2.1");
    let successor = record("successor", "app.lab.test", "A", &["192.0.2.2"]);
    lab.ready(&lab.apply(successor.with("metadata.annotations", json!({ OPERATION: "restore" }))));
    assert_eq!(server.short("app.lab.test", "A"), "192.0.2.2");
}

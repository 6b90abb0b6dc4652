//! Ingress hosts, their annotations, the filters, and the Events about them.

use serde_json::json;

use super::lab::{Lab, With, explain, ingress, record, service, ttl};
use crate::support::{Zonelet, assert_contains};

#[test]
fn hosts_resolve_with_the_status_follow_it_and_vanish_with_it() {
    let lab = Lab::shared();
    let server = lab.serve("--zone domain.com");
    let hosts = ["gitpod.domain.com", "*.gitpod.domain.com", "", "*.ws.gitpod.domain.com"];
    let gitpod = |targets| {
        let tls = json!([{"hosts": ["tls.domain.com", "gitpod.domain.com"]}]);
        ingress("gitpod", &hosts, targets).with("spec.tls", tls)
    };
    lab.apply(gitpod(&[]));
    lab.barrier();
    assert_eq!(server.short("gitpod.domain.com", "A"), "NXDOMAIN");
    assert_contains(
        &explain(&server, "a.gitpod.domain.com"),
        "no address yet: set --fallback-address",
    );

    lab.apply(gitpod(&["192.0.2.2", "2001:db8::1", "lb.example.net", "192.0.2.1"]));
    server.wait_for("gitpod.domain.com", "A", "192.0.2.1 192.0.2.2");
    for name in ["a.gitpod.domain.com", "a.b.ws.gitpod.domain.com", "tls.domain.com"] {
        assert_eq!(server.short(name, "A"), "192.0.2.1 192.0.2.2");
        assert_eq!(server.short(name, "AAAA"), "2001:db8::1");
    }
    assert_eq!(ttl(&server, "gitpod.domain.com", "A"), 5);

    lab.apply(gitpod(&["z.example.net", "lb.example.net"]));
    server.wait_for("gitpod.domain.com", "A", "lb.example.net.");
    lab.apply(gitpod(&["gitpod.domain.com"]));
    server.wait_for("tls.domain.com", "CNAME", "gitpod.domain.com.");
    assert_eq!(server.short("gitpod.domain.com", "CNAME"), "NODATA");
    lab.apply(gitpod(&["localhost"]));
    server.wait_for("gitpod.domain.com", "A", "127.0.0.1");
    lab.apply(gitpod(&[]));
    server.wait_for("gitpod.domain.com", "A", "NXDOMAIN");

    let path = lab.apply(gitpod(&["192.0.2.3"]));
    server.wait_for("x.ws.gitpod.domain.com", "A", "192.0.2.3");
    lab.cluster.delete(&path);
    server.wait_for("x.ws.gitpod.domain.com", "A", "NXDOMAIN");
}

#[test]
fn annotations_work_under_both_prefixes() {
    let lab = Lab::shared();
    let named = |name: &str| ingress(name, &[&format!("{name}.lab.test")], &["192.0.2.1"]);
    let old = json!({
        "external-dns.alpha.kubernetes.io/hostname": " Extra.Lab.Test. ,, badhost!,more.lab.test",
        "external-dns.alpha.kubernetes.io/target": "192.0.2.8",
        "external-dns.alpha.kubernetes.io/ttl": "1h30m",
    });
    lab.apply(
        named("both").with("metadata.annotations", old).annotated("target", "192.0.2.9, ::9"),
    );
    lab.apply(named("alias").annotated("target", "lb.example.net."));
    lab.apply(named("unset").annotated("target", "").annotated("ttl", "0"));
    lab.apply(named("typo").annotated("target", "192.0.2.300"));
    lab.apply(named("foreign").annotated("controller", "other"));
    lab.apply(named("own").annotated("controller", "dns-controller"));
    for (name, source) in
        [("spec", "Defined-Hosts-Only"), ("note", "annotation-only"), ("odd", "x")]
    {
        let object = named(name).annotated("hostname", &format!("{name}2.lab.test"));
        lab.apply(object.annotated("ingress-hostname-source", source));
    }
    let server = lab.serve("");
    for (name, answer) in [
        ("both", "192.0.2.9"),
        ("extra", "192.0.2.9"),
        ("more", "192.0.2.9"),
        ("alias", "lb.example.net."),
        ("unset", "192.0.2.1"),
        ("typo", "NXDOMAIN"),
        ("foreign", "NXDOMAIN"),
        ("own", "192.0.2.1"),
        ("spec", "192.0.2.1"),
        ("spec2", "NXDOMAIN"),
        ("note", "NXDOMAIN"),
        ("note2", "192.0.2.1"),
        ("odd", "NXDOMAIN"),
        ("odd2", "NXDOMAIN"),
    ] {
        assert_eq!(server.short(&format!("{name}.lab.test"), "A"), answer, "{name}");
    }
    assert_eq!(server.short("both.lab.test", "AAAA"), "::9");
    assert_eq!(
        (ttl(&server, "both.lab.test", "A"), ttl(&server, "unset.lab.test", "A")),
        (5400, 5)
    );
    assert_contains(&lab.event("both InvalidValue"), "badhost!");
    assert_contains(&lab.event("unset InvalidValue"), "ttl annotation");
    assert_contains(&lab.event("typo InvalidValue"), "192.0.2.300");
    assert_contains(&explain(&server, "foreign.lab.test"), "controller annotation");
}

#[test]
fn filters_by_class_label_and_namespace_say_what_they_leave_out() {
    let lab = Lab::shared();
    let (listed, unlisted) = (lab.neighbour(), lab.neighbour());
    let named = |name: &str| {
        let object = ingress(name, &[&format!("{name}.lab.test")], &["192.0.2.1"]);
        object
            .with("metadata.labels.env", json!("dev"))
            .with("spec.ingressClassName", json!("nginx"))
    };
    let annotated = |name, class| {
        let path = lab.apply(named(name).with("spec.ingressClassName", class));
        lab.annotate(&path, json!({"kubernetes.io/ingress.class": "nginx"}));
    };
    let path = lab.apply(named("in"));
    annotated("legacy", json!(null));
    annotated("other", json!("traefik"));
    lab.apply(named("prod").with("metadata.labels.env", json!("prod")));
    listed.apply(named("listed"));
    unlisted.apply(named("unlisted"));

    let flags = format!("--ingress-class nginx --namespace {}", listed.namespace);
    let server =
        Zonelet::spawn(lab.command(&flags).env("ZONELET_SELECTOR", "env in (dev,qa)")).ready();
    for name in ["in", "legacy", "listed"] {
        assert_eq!(server.short(&format!("{name}.lab.test"), "A"), "192.0.2.1", "{name}");
    }
    for name in ["other", "prod", "unlisted"] {
        assert_eq!(server.short(&format!("{name}.lab.test"), "A"), "NXDOMAIN", "{name}");
    }
    assert_contains(&explain(&server, "other.lab.test"), "--ingress-class lacks its class");
    assert_contains(&explain(&server, "prod.lab.test"), "--selector");
    lab.cluster.patch(&path, &json!({"metadata": {"labels": null}}));
    server.wait_for("in.lab.test", "A", "NXDOMAIN");
    assert!(!server.process.log().contains("forbidden"), "namespaced Roles must be enough");
}

#[test]
fn a_zone_admits_only_its_namespaces() {
    let lab = Lab::shared();
    let other = lab.neighbour();
    let config = tempfile::NamedTempFile::new().unwrap();
    let text = format!("[[zone]]\nname = 'own.test'\nnamespaces = ['{}']\n", lab.namespace);
    std::fs::write(&config, text).unwrap();
    lab.apply(ingress("a", &["a.own.test"], &["192.0.2.1"]));
    other.apply(ingress("b", &["b.own.test", "b.lab.test"], &["192.0.2.2"]));
    let flags = format!("--config {} --namespace {}", config.path().display(), other.namespace);
    let server = lab.serve(&format!("{flags} --zone own.test"));
    assert_eq!(server.short("a.own.test", "A"), "192.0.2.1");
    assert_eq!(server.short("b.own.test", "A"), "NXDOMAIN");
    assert_eq!(server.short("b.lab.test", "A"), "192.0.2.2");
    assert_contains(&other.event("b NotAllowed"), "namespace");
}

#[test]
fn the_fallback_address_stands_in_until_there_is_one() {
    let lab = Lab::shared();
    lab.apply(ingress("new", &["new.lab.test", "a.10.0.0.1.nip.io"], &[]));
    lab.apply(ingress("kind", &["kind.lab.test"], &["localhost"]));
    let server = lab.serve("--fallback-address 172.17.0.1");
    assert_eq!(server.short("new.lab.test", "A"), "172.17.0.1");
    assert_eq!(server.short("kind.lab.test", "A"), "172.17.0.1");
    assert_eq!(server.short("a.10.0.0.1.nip.io", "A"), "10.0.0.1");
    lab.apply(ingress("new", &["new.lab.test"], &["192.0.2.1"]));
    server.wait_for("new.lab.test", "A", "192.0.2.1");
    lab.barrier();
    assert_eq!(lab.events(), [""; 0]);
}

#[test]
fn the_localhost_address_follows_a_service_and_replaces_only_loopback() {
    let lab = Lab::shared();
    lab.apply(ingress(
        "new",
        &["a.127.0.0.1.nip.io", "*.w.127.0.0.1.nip.io", "a.10.0.0.1.nip.io"],
        &[],
    ));
    lab.apply(ingress("up", &["b.127.0.0.1.nip.io", "up.lab.test"], &["192.0.2.1"]));
    lab.apply(ingress("named", &["named.lab.test"], &["localhost"]));
    lab.apply(ingress("seen", &["seen.lab.test"], &["127.0.0.1"]));
    let hosts = ["aimed.lab.test", "aimed.127.0.0.1.nip.io"];
    lab.apply(ingress("aimed", &hosts, &[]).annotated("target", "127.0.0.2"));
    let server =
        lab.serve(&format!("--source ingress --localhost-address service/{}/front", lab.namespace));
    let replaced = [
        "a.127.0.0.1.nip.io",
        "x.w.127.0.0.1.nip.io",
        "b.127.0.0.1.nip.io",
        "named.lab.test",
        "seen.lab.test",
    ];
    let all_give =
        |address: &str| replaced.iter().for_each(|host| server.wait_for(host, "A", address));
    all_give("127.0.0.1");

    let front = lab.apply(service("front", "ClusterIP", 80));
    all_give(
        lab.cluster.expect("GET", &front, &json!(null))["spec"]["clusterIP"].as_str().unwrap(),
    );
    assert_contains(&explain(&server, "a.127.0.0.1.nip.io"), "the localhost address");
    for (host, address) in [
        ("other.127.0.0.1.nip.io", "127.0.0.1"),
        ("a.10.0.0.1.nip.io", "10.0.0.1"),
        ("up.lab.test", "192.0.2.1"),
        (hosts[0], "127.0.0.2"),
        (hosts[1], "127.0.0.2"),
    ] {
        assert_eq!(server.short(host, "A"), address, "{host}");
    }
    lab.cluster.delete(&front);
    all_give("127.0.0.1");
}

#[test]
fn each_cause_gives_one_event_across_changes_and_restarts() {
    let lab = Lab::shared();
    lab.apply(record("taken", "taken.lab.test", "A", &["192.0.2.9"]));
    let hosts = ["shop.example.org", "taken.lab.test", "app.10.0.0.1.nip.io", "fine.lab.test"];
    let shop = |targets| ingress("shop", &hosts, targets).annotated("ttl", "soon\n\u{1b}[31m");
    lab.apply(shop(&["192.0.2.1"]));
    let mut server = lab.serve("");
    assert_contains(&lab.event("shop OutsideZones"), "--zone shop.example.org would serve it");
    assert_contains(&lab.event("shop Conflict"), &format!("DNSRecord {}/taken", lab.namespace));
    assert_contains(&lab.event("shop SpelledAddressDiffers"), "spells 10.0.0.1");
    assert_contains(&lab.event("shop InvalidValue"), r#""soon\n\u{1b}[31m""#);

    lab.apply(shop(&["192.0.2.2"]));
    server.wait_for("fine.lab.test", "A", "192.0.2.2");
    lab.barrier();
    assert_eq!(server.process.log().matches("outside every zone").count(), 1);
    server.process.terminate();
    let _server = lab.serve("");
    lab.barrier();
    assert_eq!(lab.events().len(), 4);
    assert_eq!(lab.writes().iter().filter(|write| write.ends_with("/events")).count(), 4);
}

#[test]
fn an_event_that_expires_is_made_again_while_its_cause_lasts() {
    let lab = Lab::shared();
    lab.apply(ingress("web", &["web.example.org"], &["192.0.2.1"]));
    let _server = lab.serve("");
    let event = lab.event("web OutsideZones");
    lab.cluster.delete(&format!("/api/v1/namespaces/{}/events", lab.namespace));
    assert_eq!(lab.event("web OutsideZones"), event);
}

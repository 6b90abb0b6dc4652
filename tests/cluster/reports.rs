//! Manifests as people write them: what is served, and what is said of the rest.

use std::path::Path;

use serde_json::{Value, json};

use super::lab::{With, ingress, object, service};
use super::manifests::{check, folder, serve, yaml};
use crate::support::{self, Zonelet, assert_contains, repository};

fn check_text(name: &str, text: &str) -> (Option<i32>, String) {
    check(folder(&[(name, text.as_bytes())]).path())
}

fn check_report(path: &Path) -> (Option<i32>, String) {
    let mut command = support::zonelet();
    let ran =
        support::run(command.args(["check", "--zone", "example.test", "--manifests"]).arg(path));
    (ran.code, ran.stdout + &ran.stderr)
}

#[test]
fn reported_manifests_are_served() {
    for (file, host, address, warning) in [
        ("many-comments", "web", "192.0.2.10", None),
        ("comment-no-space", "web", "192.0.2.10", None),
        ("hostname-spaces", "b", "192.0.2.1", None),
        ("hostname-idn", "xn--bcher-kva", "192.0.2.1", None),
        ("coredns-annotation", "web", "192.0.2.1", None),
        ("gateway-hostname", "web", "192.0.2.1", None),
        ("tcproute", "web", "192.0.2.1", None),
        ("listenerset", "web", "192.0.2.1", None),
        ("route-target", "web", "192.0.2.1", Some("it belongs on the route's Gateway")),
        ("nodeport", "web", "172.18.0.2", None),
        ("endpoints-type", "web", "172.18.0.2", None),
    ] {
        let path = repository(&format!("tests/data/reports/{file}.yaml"));
        let server = serve(&path, "--zone example.test --fallback-address 192.0.2.10");
        assert_eq!(server.short(&format!("{host}.example.test"), "A"), address, "{file}");
        let (code, output) = check_report(&path);
        assert_eq!((code, output.contains("warning:")), (Some(0), warning.is_some()), "{output}");
        assert_contains(&output, warning.unwrap_or_default());
    }
}

#[test]
fn reported_mistakes_are_named() {
    for (path, cause) in [
        ("kustomize", "render the folder with kubectl kustomize"),
        ("list-kind-typo.yaml", "its kind is \"list\"; write kind: List"),
    ] {
        let (code, output) = check_report(&repository(&format!("tests/data/reports/{path}")));
        assert_contains(&output, cause);
        assert_eq!(code, Some(1));
    }
    let web = yaml("web", "192.0.2.1");
    let with = |kustomization: &str| {
        check(
            folder(&[("Kustomization", kustomization.as_bytes()), ("web.yaml", web.as_bytes())])
                .path(),
        )
    };
    assert_eq!(with("resources: [web.yaml]\nimages: [{name: a}]").0, Some(0));
    assert_contains(&with("resources: [../base]").1, "resources from elsewhere");

    for (text, cause) in [
        (web.replace("Ingress", "Ingresses"), "write kind: Ingress"),
        ("apiVersion: v1\nkind: List\nitems:\n  kind: Ingress".into(), "start each with a dash"),
        ("- {apiVersion: v1, kind: List, items: []}".into(), "a List within a list"),
        (web.replace(' ', "\u{a0}").replace(":\n", ":\u{a0}\n"), "no-break space"),
        (web.replace("host: ", "host:\u{a0}"), "a.yaml:7: error: this line has a no-break space"),
        (web.replace(".test", ".test\u{a0}"), "it holds a no-break space"),
        (
            web.replace("name: web", "name:\u{a0}web\n  labels: {}"),
            "a.yaml:4: error: this document is skipped, as it is not valid YAML: this line has a no-break space",
        ),
        (web.replace("  rules", "\u{a0} rules"), "a.yaml:6: error: this line has a no-break space"),
    ] {
        let (code, output) = check_text("a.yaml", &text);
        assert_contains(&output, cause);
        assert_eq!(code, Some(1));
    }
}

#[test]
fn yaml_is_read_as_kubectl_reads_it() {
    let text = "---# one\napiVersion: \"v1\"# a\nkind: Service\nmetadata:\n  name: db\n  \
        labels: {# b\n  a: 'ü'}# c\n  annotations:\n    external-dns.kubernetes.io/hostname: |# d\n      \
        a.lab.test\n      b.lab.test, c.lab.test\n\t\n\
        spec: {clusterIP: None, publishNotReadyAddresses: yes}\n---\n\
        apiVersion: discovery.k8s.io/v1\nkind: EndpointSlice\n\
        metadata: {name: db, labels: {kubernetes.io/service-name: db}}\n\
        endpoints: [\n{addresses: [10.0.0.1], conditions: {ready: no}},\n]\n";
    let files = folder(&[("db.yaml", text.as_bytes())]);
    let server = serve(files.path(), "");
    for host in ["a", "b", "c"] {
        assert_eq!(
            server.short(&format!("{host}.lab.test"), "A"),
            "10.0.0.1",
            "{}",
            server.process.log()
        );
    }
}

#[test]
fn k8s_gateways_short_names_lie_in_each_zone() {
    let mut ldap = service("ldap", "LoadBalancer", 389).annotated("target", "192.0.2.1");
    ldap["metadata"]["annotations"]["coredns.io/hostname"] = "ldap,full.lab.test".into();
    let mut twice = ldap.clone();
    twice["metadata"]["annotations"]["coredns.io/hostname"] = "web,web.lab.test".into();
    let (_, output) = check_text("a.json", &twice.to_string());
    assert!(!output.contains("outside every zone"), "{output}");
    let files = folder(&[("ldap.json", ldap.to_string().as_bytes())]);
    let server = serve(files.path(), "--zone home.test");
    for (name, answer) in [
        ("ldap.lab.test", "192.0.2.1"),
        ("ldap.home.test", "192.0.2.1"),
        ("full.lab.test", "192.0.2.1"),
        ("full.lab.test.home.test", "NXDOMAIN"),
        ("ldap.nip.io", "NXDOMAIN"),
    ] {
        assert_eq!(server.short(name, "A"), answer, "{name}");
    }
}

#[test]
fn what_is_ignored_gets_a_warning_with_the_fix() {
    let web = || ingress("web", &["web.lab.test"], &["192.0.2.1"]);
    let keyed =
        |map: &str, key: &str| web().with(&format!("metadata.{map}"), json!({key: "a.lab.test"}));
    let plain = || service("web", "ClusterIP", 80);
    let headless =
        || plain().with("spec.clusterIP", json!("None")).annotated("hostname", "a.lab.test");
    let deployment = object("apps/v1", "Deployment", "web", Value::Null);
    for (object, warning) in [
        (web().annotated("hostnames", "a.lab.test"), "write external-dns.kubernetes.io/hostname"),
        (web().annotated("TTL", "60"), "write external-dns.kubernetes.io/ttl"),
        (web().annotated("colour", "red"), "zonelet reads no such key"),
        (web().annotated("record-type", "ptr"), "declare them in a DNSEndpoint"),
        (web().annotated("ingress", "other"), "it belongs on an Istio Gateway"),
        (web().annotated("internal-hostname", "a.lab.test"), "it belongs on a Service"),
        (
            keyed("annotations", "external-dns.alpha.k8s.io/hostname"),
            "write external-dns.alpha.kubernetes.io/hostname",
        ),
        (keyed("annotations", "coredns.io/hostnames"), "write coredns.io/hostname"),
        (keyed("labels", "external-dns.kubernetes.io/hostname"), "make it an annotation"),
        (plain().annotated("target", "192.0.2.1"), "add a hostname annotation"),
        (headless().annotated("access", "public"), "it is for a NodePort Service"),
        (headless().annotated("endpoints-type", "Host"), "write HostIP or NodeExternalIP"),
        (deployment.annotated("hostname", "a.lab.test"), "it belongs on an Ingress, Service"),
    ] {
        let (code, output) = check_text("a.json", &object.to_string());
        assert_contains(&output, warning);
        assert!(code == Some(0) && output.contains("a.json:1: warning:"), "{output}");
    }
    for quiet in [
        web().annotated("cloudflare-proxied", "true"),
        web().annotated("colour", "red").annotated("controller", "other"),
        keyed("annotations", "internal-dns.kubernetes.io/hostname"),
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "test-"}}),
    ] {
        let (code, output) = check_text("a.json", &quiet.to_string());
        assert!(code == Some(0) && !output.contains("warning:"), "{output}");
    }
}

/// The most memory that the server has had, in MiB.
fn peak(server: &Zonelet) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.process.id())).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() / 1024
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
fn no_two_lists_multiply_past_the_limit() {
    let hosts =
        |tag: &str| Vec::from_iter((0..2000).map(|n| format!("{tag}{n}.lab.test"))).join(",");
    let addresses = Vec::from_iter((0..3900).map(|n| format!("10.0.{}.{}", n / 256, n % 256)));
    let pods = addresses
        .iter()
        .enumerate()
        .map(|(n, ip)| json!({"addresses": [ip], "hostname": format!("p{n}")}));
    let listeners =
        (0..64).map(|n| json!({"protocol": "HTTP", "hostname": format!("*.l{n}.lab.test")}));
    let version = "gateway.networking.k8s.io/v1";
    let objects = json!([
        ingress("product", &[], &[]).annotated("hostname", &hosts("i")).annotated("target", &addresses.join(",")),
        service("pods", "ClusterIP", 80).with("spec.clusterIP", json!("None")).annotated("hostname", &hosts("s")),
        {
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "endpoints": Value::from_iter(pods),
            "metadata": {"name": "pods", "labels": {"kubernetes.io/service-name": "pods"}},
        },
        object(version, "Gateway", "edge", json!({"listeners": Value::from_iter(listeners)}))
            .annotated("target", &addresses.join(",")),
        object(version, "HTTPRoute", "pairs", json!({"parentRefs": [{"name": "edge"}]})).annotated("hostname", &hosts("r")),
        ingress("quoted", &[], &[]).annotated("hostname", &hosts("q")).with("spec.ingressClassName", json!("x".repeat(200_000))),
        ingress("web", &["web.lab.test"], &["192.0.2.1"]),
    ]);
    let objects =
        objects.as_array().unwrap().iter().map(|it| match it["metadata"]["name"].as_str() {
            Some("product" | "web") => it.clone().with("spec.ingressClassName", json!("lab")),
            _ => it.clone(),
        });
    let files = folder(&[("all.json", Value::from_iter(objects).to_string().as_bytes())]);
    let server = serve(files.path(), "--ingress-class lab");
    assert_eq!(server.short("web.lab.test", "A"), "192.0.2.1");
    for object in ["Ingress default/product", "Service default/pods", "HTTPRoute default/pairs"] {
        assert_contains(&server.process.wait_for_log(object), "limit of 10000 records");
    }
    assert_contains(
        &server.process.wait_for_log("Gateway default/edge"),
        "the limit is 100 targets",
    );
    assert!(peak(&server) < 200, "{} MiB", peak(&server));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
fn a_large_or_broken_file_costs_little_memory_and_few_lines() {
    // As a tree, each of these 8 bytes would take 700.
    let filler = format!("[{}0]", r#"{"a":0},"#.repeat(500_000));
    let padded =
        ingress("padded", &[], &[]).to_string().replacen('{', &format!(r#"{{"x":{filler},"#), 1);
    let broken = "a: b: c\n---\n".repeat(2000);
    let files = folder(&[
        ("array.json", filler.as_bytes()),
        ("padded.json", padded.as_bytes()),
        ("broken.yaml", broken.as_bytes()),
    ]);
    let server = serve(files.path(), "");
    server.process.wait_for_log("over the limit of 250000 values");
    server.process.wait_for_log("it has 1980 more errors");
    assert_eq!(server.process.log().matches("not valid YAML").count(), 20);
    assert!(peak(&server) < 150, "{} MiB", peak(&server));
}

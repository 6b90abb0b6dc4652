//! Installing, upgrading and removing the chart.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hickory_proto::op::Message;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::chart::*;
use super::network::Network;
use crate::support::cluster::Cluster;
use crate::support::*;

fn zone_file(records: &str) -> String {
    format!("$TTL 60\n@ SOA ns hostmaster 1 1h 1h 1w 30\n@ NS ns\nns A 192.0.2.53\n{records}\n")
}

#[test]
#[ignore = "needs namespaces"]
fn helm_installs_upgrades_and_uninstalls() {
    let cluster = Cluster::start();
    cluster.install_crd(&repository("deploy/crds/dnsrecord.yaml"));
    let run_helm = |arguments: &str| {
        let mut helm = helm();
        helm.args(arguments.split_whitespace()).args(["--namespace", "zonelet"]);
        succeed(helm.current_dir(repository("")).env("KUBECONFIG", cluster.kubeconfig()))
    };
    let notes = run_helm("install zonelet deploy/chart --create-namespace");
    assert_contains(&notes, "exec daemonset/zonelet -- /zonelet doctor --snippet coredns");
    let release = Release::render("zonelet", "zonelet", &json!({}));
    let old = release.pod(&cluster);
    let mut server = old.start();
    assert_eq!(server.short("app.10.0.0.1.nip.io", "A"), "10.0.0.1");
    cluster.apply(&ingress("default", "shop.nip.io", "192.0.2.1"));
    server.wait_for("shop.nip.io", "A", "192.0.2.1");
    let records = "/apis/extensions.gardener.cloud/v1alpha1/dnsrecords";
    let states = || {
        let state = |it: &Value| it["status"]["lastOperation"]["state"].clone();
        Vec::from_iter(cluster.list(records).iter().map(state))
    };
    eventually_eq(["Succeeded"], states);
    let log = server.process.log();
    assert!(!log.to_lowercase().contains("forbidden"), "{log}");

    let workload = "/apis/apps/v1/namespaces/zonelet/daemonsets/zonelet";
    run_helm("upgrade zonelet deploy/chart --set zones={lab.test} --set service.port=5300");
    assert_eq!(cluster.get(workload).unwrap()["metadata"]["generation"], 2);
    let new = release.pod(&cluster);
    let mut successor = new.start();
    server.process.signal(Signal::SIGTERM);
    cluster.apply(&ingress("default", "shop.lab.test", "192.0.2.2"));
    successor.wait_for("shop.lab.test", "A", "192.0.2.2");
    eventually_eq(["Succeeded"; 2], states);

    run_helm("uninstall zonelet");
    assert_eq!([server.process.wait(), successor.process.terminate()], [Some(0); 2]);
    succeed(zonelet().arg("cleanup").env("KUBECONFIG", cluster.kubeconfig()));
    assert_eq!(states(), [""; 0]);
}

#[test]
#[ignore = "needs namespaces"]
fn the_rendered_manifests_are_current_and_run() {
    let release = Release::render("zonelet", "zonelet", &json!({}));
    let by_helm = r#",{"name":"ZONELET_HELM_RELEASE","value":"zonelet"}"#;
    let rendered = json!(release.objects).to_string().replace(by_helm, "");
    let rendered: serde_json::Value = rendered.parse().unwrap();
    let is_current = json!(shipped("deploy/kustomize/zonelet.yaml")) == rendered;
    assert!(is_current, "the chart has changed; run scripts/package manifests");

    let cluster = Cluster::start();
    succeed(cluster.kubectl().args(["apply", "-k"]).arg(repository("deploy/kustomize")));
    assert_eq!(release.refusal(&cluster), None);
    let pod = release.pod(&cluster);
    cluster.apply(&ingress("default", "shop.sslip.io", "192.0.2.1"));
    pod.start().wait_for("shop.sslip.io", "A", "192.0.2.1");
}

#[test]
#[ignore = "needs namespaces"]
fn no_query_is_lost_while_a_pod_drains() {
    let (cluster, namespace) = (Cluster::shared(), fresh_namespace());
    let values = json!({"drainSeconds": 3600, "kubernetes": {"namespaces": [namespace]}});
    let release = Release::apply(cluster, "zonelet", &namespace, &values);
    let spec = &release.workload()["spec"];
    let rollout = json!({"maxSurge": 1, "maxUnavailable": 0});
    assert_eq!(spec["updateStrategy"]["rollingUpdate"], rollout);
    assert!(spec["template"]["spec"]["terminationGracePeriodSeconds"].as_u64() > Some(3600));
    cluster.apply(&ingress(&namespace, "shop.nip.io", "192.0.2.1"));
    let pod = release.pod(cluster);
    let (mut old, new) = (pod.start(), pod.start());

    // The client never asks twice, and learns of the new pod long after the old one's SIGTERM.
    let (endpoints, current) = ([old.dns, new.dns], AtomicUsize::new(0));
    let answered = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        let client = scope.spawn(|| {
            let (query, start) = (question("shop.nip.io", "A").to_vec().unwrap(), Instant::now());
            while let Some(&server) = endpoints.get(current.load(Relaxed)) {
                for reply in [exchange_udp(server, &query), exchange_tcp(server, &query)] {
                    assert_eq!(summary(&Message::from_vec(&reply.unwrap()).unwrap()), "192.0.2.1");
                }
                answered.fetch_add(1, Relaxed);
                assert!(start.elapsed() < 3 * PATIENCE);
                std::thread::sleep(Duration::from_millis(1));
            }
        });
        let more_answers = || {
            let wanted = answered.load(Relaxed) + 200;
            eventually_eq(true, || answered.load(Relaxed) >= wanted || client.is_finished());
        };
        more_answers();
        old.process.signal(Signal::SIGTERM);
        eventually_eq(503, || pod.readiness(&old));
        more_answers();
        cluster.apply(&ingress(&namespace, "late.nip.io", "192.0.2.2"));
        old.wait_for("late.nip.io", "A", "192.0.2.2");
        assert_eq!(old.get(text(&pod.container["livenessProbe"]["httpGet"]["path"])).0, 200);
        current.store(1, Relaxed);
        more_answers();
        // A second signal ends the drain.
        assert_eq!(old.process.terminate(), Some(0));
        more_answers();
        current.store(2, Relaxed);
    });
}

#[test]
#[ignore = "needs namespaces"]
fn a_drained_pod_stops_by_itself() {
    let cluster = Cluster::shared();
    let values = json!({"drainSeconds": 2, "kubernetes": {"write": false, "sources": []}});
    let pod = Release::apply(cluster, "zonelet", &fresh_namespace(), &values).pod(cluster);
    let (mut server, start) = (pod.start(), Instant::now());
    assert_eq!(server.process.terminate(), Some(0));
    assert!(start.elapsed() >= Duration::from_secs(2));
}

#[test]
#[ignore = "needs namespaces"]
fn zones_files_and_config_reach_the_server_as_text() {
    let (cluster, namespace) = (Cluster::shared(), fresh_namespace());
    let odd = "{{ .Values }} $(HOME) <&> 'é' --- # : ";
    let mut values = json!({
        "synthesize": [], "zones": ["team.test"], "nsAddresses": ["192.0.2.53"],
        "zoneFiles": {
            "lab.test.zone": zone_file("$INCLUDE hosts.inc"),
            "hosts.inc": format!("  ; indented\r\nodd TXT \"{odd}\""),
        },
        "kubernetes": {"namespaces": [namespace], "selector": "tier notin (a, b)", "fallbackAddresses": ["192.0.2.9"]},
        "config": {
            "identity": "a \"b\" \\ c", "workers": 1, "log": {"level": "info"},
            "zone": [{"name": "spell.test", "synthesize": true, "ttl": 2_000_000_000}],
        },
    });
    let release = Release::apply(cluster, "zonelet", &namespace, &values);
    let pod = release.pod(cluster);
    let server = pod.start();
    assert_eq!(server.short("odd.lab.test", "TXT"), odd);
    assert_eq!(server.short("ns.team.test", "A"), "192.0.2.53");
    assert_eq!(server.short("10.0.0.1.nip.io", "A"), "REFUSED");
    assert_eq!(server.ask("10.0.0.1.spell.test", "A").answers[0].ttl, 2_000_000_000);
    let config = text(&release.named("ConfigMap", "zonelet")["data"]["zonelet.toml"]);
    assert_eq!(config.parse::<toml::Table>().unwrap()["identity"].as_str(), Some("a \"b\" \\ c"));
    let mut pending = ingress(&namespace, "new.team.test", "");
    pending["status"] = json!({});
    cluster.apply(&pending);
    server.wait_for("new.team.test", "A", "192.0.2.9");

    values["zoneFiles"]["lab.test.zone"] = zone_file("www A 192.0.2.80").into();
    let upgraded = Release::apply(cluster, "zonelet", &namespace, &values);
    assert_eq!(upgraded.workload(), release.workload(), "a zone file needs no restart");
    pod.mount_volumes(cluster, &namespace);
    server.wait_for("www.lab.test", "A", "192.0.2.80");
}

#[test]
#[ignore = "needs namespaces"]
fn services_and_probes_lead_to_ports_that_answer() {
    let cluster = Cluster::shared();
    for (values, pod_addresses) in [
        (json!({}), &["203.0.113.1", "::1"][..]),
        (json!({"ports": {"dns": 53, "http": 80}, "listenAddress": "0.0.0.0"}), &["203.0.113.1"]),
        (json!({"ports": {"dns": 53}, "hostNetwork": true}), &["203.0.113.1"]),
    ] {
        let release = Release::apply(cluster, "zonelet", &fresh_namespace(), &values);
        let (pod, network) = (release.pod(cluster), Network::new(true));
        network.add_address(pod_addresses[0]);
        let server = pod.start_within(&network);
        server.wait_for_log("DNS on");
        let ports = &release.named("Service", "zonelet")["spec"]["ports"];
        assert_eq!(Vec::from_iter(each(ports).map(|port| &port["protocol"])), ["UDP", "TCP"]);
        for (port, transport) in each(ports).zip(["+notcp", "+tcp"]) {
            let port = pod.port(&port["targetPort"]);
            for address in pod_addresses {
                let query = format!("@{address} -p {port} {transport} 10.0.0.1.nip.io");
                assert_eq!(network.dig(&query), "10.0.0.1", "{values}");
            }
        }
        // With no API server it is alive, but not ready.
        assert_eq!(network.status(&pod.probe_url("livenessProbe", pod_addresses[0])), "200");
        assert_eq!(network.status(&pod.probe_url("readinessProbe", pod_addresses[0])), "503");
    }
}

/// Without server-side apply, Helm 4 merges as Helm 3 does.
#[test]
fn an_upgrade_that_merges_keeps_both_protocols_of_a_port() {
    let (cluster, namespace) = (Cluster::shared(), fresh_namespace());
    let upgrade = |values: &Value| {
        let (mut helm, file) = (helm(), temporary(values));
        helm.args(["upgrade", "--install", "dns", "--create-namespace", "--server-side=false"]);
        helm.arg(repository("deploy/chart"))
            .args(["--namespace", &namespace, "--values"])
            .arg(file.path());
        succeed(helm.env("KUBECONFIG", cluster.kubeconfig()));
        let get = |group, kind| {
            cluster.get(&format!("{group}/namespaces/{namespace}/{kind}/dns")).unwrap()
        };
        (get("/api/v1", "services"), get("/apis/apps/v1", "daemonsets")["spec"]["template"].take())
    };
    let (first, template) = upgrade(&json!({}));
    assert_eq!(upgrade(&json!({})), (first.clone(), template));
    for values in [
        json!({"service": {"port": 5300}, "ports": {"dns": 2053}}),
        json!({"hostPort": 53}),
        json!({"hostNetwork": true}),
    ] {
        let (service, template) = upgrade(&values);
        let wanted = Release::render("dns", &namespace, &values);
        assert_eq!(service["spec"]["ports"], wanted.named("Service", "dns")["spec"]["ports"]);
        assert_eq!(service["spec"]["clusterIP"], first["spec"]["clusterIP"]);
        let ports = |template: &Value| template["spec"]["containers"][0]["ports"].clone();
        assert_eq!(ports(&template), ports(wanted.pod_template()), "{values}");
    }
}

//! What each value does to the objects, and what bad ones are told.

use serde_json::{Value, json};

use super::chart::*;
use crate::support::cluster::Cluster;
use crate::support::*;

#[test]
fn pods_are_restricted_unless_they_use_the_node() {
    let cluster = Cluster::shared();
    for (values, objection) in [
        (json!({"kind": "Deployment", "ports": {"dns": 53}}), None),
        (json!({"api": {"secretName": "a"}, "tsig": {"secretName": "b"}}), None),
        (json!({"hostPort": 53}), Some("hostPort")),
        (json!({"hostNetwork": true, "kind": "Deployment"}), Some("hostNetwork=true")),
    ] {
        let release = Release::apply(cluster, "zonelet", &fresh_namespace(), &values);
        let spec = &release.workload()["spec"];
        let pod = &spec["template"]["spec"];
        assert_eq!(pod["affinity"], Value::Null);
        assert_eq!(pod["priorityClassName"], Value::Null);
        assert_eq!(pod["securityContext"]["runAsNonRoot"], true);
        assert_eq!(pod["containers"][0]["securityContext"]["readOnlyRootFilesystem"], true);
        match objection {
            None => assert_eq!(release.refusal(cluster), None),
            Some(objection) => assert_contains(&release.refusal(cluster).unwrap(), objection),
        }
        // A second pod could never start beside one that holds a hostPort.
        let strategy = spec.get("strategy").unwrap_or(&spec["updateStrategy"]);
        assert_eq!(strategy["rollingUpdate"]["maxSurge"], u8::from(objection != Some("hostPort")));
    }
}

#[test]
fn values_reach_the_objects() {
    let (cluster, namespace) = (Cluster::shared(), fresh_namespace());
    let notes = json!({"example.com/note": "a: {{ b }}\n---\n\"c\"", "example.com/flag": "true"});
    let tolerations = json!([{"operator": "Exists"}]);
    let values = json!({
        "fullnameOverride": "dns", "kind": "Deployment", "replicas": 3, "hostPort": 5300,
        "image": {"repository": "example.com:5000/zonelet", "tag": "1.10", "pullPolicy": "Never"},
        "imagePullSecrets": [{"name": "pull"}], "tolerations": tolerations,
        "nodeSelector": {"dns": "true"}, "podLabels": {"team": "1"}, "podAnnotations": notes,
        "resources": {"limits": {"memory": "1Gi"}}, "priorityClassName": "high",
        "forward": ["system", "[::1]:53", "192.0.2.1:5353"], "networkPolicies": {"enabled": true},
        "service": {
            "type": "LoadBalancer", "port": 5353, "clusterIP": "10.96.0.53", "nodePort": 30053,
            "annotations": notes,
        },
    });
    Release::apply(cluster, "other", &namespace, &values);
    let get = |group, plural| cluster.get(&format!("{group}/namespaces/{namespace}/{plural}/dns"));
    let (service, workload) = (get("/api/v1", "services"), get("/apis/apps/v1", "deployments"));
    let (service, workload) = (service.unwrap(), workload.unwrap());
    let policy = get("/apis/networking.k8s.io/v1", "networkpolicies").unwrap();
    let template = &workload["spec"]["template"];
    let (pod, container) = (&template["spec"], &template["spec"]["containers"][0]);
    for (seen, wanted) in [
        (&service["spec"]["type"], json!("LoadBalancer")),
        (&service["spec"]["clusterIP"], json!("10.96.0.53")),
        (&service["spec"]["externalTrafficPolicy"], json!("Local")),
        (&service["spec"]["ports"][1]["port"], json!(5353)),
        (&service["spec"]["ports"][1]["nodePort"], json!(30053)),
        (&service["spec"]["selector"], workload["spec"]["selector"]["matchLabels"].clone()),
        (&policy["spec"]["podSelector"], workload["spec"]["selector"].clone()),
        (&policy["spec"]["ingress"][0]["ports"][0], json!({"protocol": "UDP", "port": 1053})),
        (&workload["spec"]["replicas"], json!(3)),
        (&template["metadata"]["labels"]["team"], json!("1")),
        (&pod["tolerations"], tolerations),
        (&pod["nodeSelector"], json!({"dns": "true"})),
        (&pod["imagePullSecrets"], json!([{"name": "pull"}])),
        (&pod["priorityClassName"], json!("high")),
        (&container["image"], json!("example.com:5000/zonelet:1.10")),
        (&container["imagePullPolicy"], json!("Never")),
        (&container["resources"]["limits"]["memory"], json!("1Gi")),
        (&container["ports"][0]["hostPort"], json!(5300)),
    ] {
        assert_eq!(*seen, wanted);
    }
    for (key, note) in notes.as_object().unwrap() {
        assert_eq!(service["metadata"]["annotations"][key], *note);
        assert_eq!(template["metadata"]["annotations"][key], *note);
    }
    let config = get("/api/v1", "configmaps").unwrap();
    assert_contains(text(&config["data"]["zonelet.toml"]), r#"ns-addresses = ["10.96.0.53"]"#);
}

#[test]
#[ignore = "needs namespaces"]
fn the_service_monitor_leads_to_the_metrics() {
    let (cluster, namespace) = (Cluster::shared(), fresh_namespace());
    let values = json!({
        "serviceMonitor": {"enabled": true, "labels": {"release": "prometheus"}},
        "kubernetes": {"namespaces": [namespace]},
    });
    let release = Release::render("zonelet", &namespace, &values);
    let monitor = release.named("ServiceMonitor", "zonelet");
    assert_eq!(monitor["metadata"]["labels"]["release"], "prometheus");
    cluster.create_namespace(&namespace);
    apply(cluster, &Vec::from_iter(release.objects.iter().filter(|it| *it != monitor).cloned()));

    let labels = monitor["spec"]["selector"]["matchLabels"].as_object().unwrap().iter();
    let selector = Vec::from_iter(labels.map(|(key, value)| format!("{key}={}", text(value))));
    let path = format!("/api/v1/namespaces/{namespace}/services");
    let services = cluster.list(&format!("{path}?labelSelector={}", selector.join(",")));
    let [service] = &services[..] else { panic!("{services:?}") };
    let (endpoint, port) = (&monitor["spec"]["endpoints"][0], &service["spec"]["ports"][0]);
    assert_eq!(endpoint["port"], port["name"]);
    let pod = release.pod(cluster);
    assert_eq!(port["targetPort"], pod.container["readinessProbe"]["httpGet"]["port"]);
    assert_contains(&pod.start().get(text(&endpoint["path"])).1, "zonelet_cluster_leader");
}

#[test]
fn bad_values_are_named() {
    for (values, message) in [
        (json!({"zone": ["lab.test"]}), "zone"),
        (json!({"kind": "StatefulSet"}), "DaemonSet"),
        (json!({"service": {"clusterIP": "10.96.0"}}), "clusterIP"),
        (json!({"hostPort": 65536}), "hostPort"),
        (json!({"kubernetes": {"sources": ["pod"]}}), "httproute"),
        (json!({"image": {"repository": "zonelet:1"}}), "move that to image.tag"),
        (json!({"fullnameOverride": "lab.dns"}), "cannot name a Service"),
        (json!({"zones": ["*.lab.test"]}), "such as lab.test"),
        (json!({"synthesize": ["a.test, b.test"]}), "one plain name per item"),
        (json!({"zoneFiles": {"lab.test": ""}}), "name it like lab.test.zone"),
        (json!({"forward": ["dns.example.com"]}), "write an address"),
        (json!({"config": {"kubernetes": {"mirror": false}}}), "use the value kubernetes"),
        (json!({"config": {"dynamic": {"api-key-file": "key"}}}), "use api.secretName"),
        (json!({"config": {"tls": {"listen": [":853"]}}}), "no ports or certificate"),
        (json!({"podLabels": {"app.kubernetes.io/name": "x"}}), "selects the pods"),
        (json!({"api": {"secretName": "a"}, "kubernetes": {"write": false}}), "write to true"),
        (json!({"clusterDns": {"enabled": true}}), "set clusterDns.address"),
        (
            json!({"clusterDns": {"enabled": true, "address": "::1"}, "coredns": "coredns"}),
            "takes the place of coredns",
        ),
        (json!({"ports": {"dns": 8053}}), "change one"),
        (json!({"hostNetwork": true, "hostPort": 53}), "set ports.dns"),
        (json!({"service": {"nodePort": 30053}}), "need service.type NodePort"),
    ] {
        let ran = template("zonelet", "zonelet", &values);
        assert_eq!(ran.code, Some(1), "{values}");
        assert_contains(&ran.stderr, message);
    }
}

#[test]
fn the_tag_may_be_a_digest() {
    for (tag, image) in [("sha256:ab", "dns@sha256:ab"), ("1@sha256:ab", "dns:1@sha256:ab")] {
        let values = json!({"image": {"repository": "dns", "tag": tag}});
        let release = Release::render("zonelet", "dns", &values);
        assert_eq!(release.pod_template()["spec"]["containers"][0]["image"], image);
    }
}

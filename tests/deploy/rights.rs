//! The chart grants what the binary says that it needs, and no more.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use zonelet::kubernetes::Config;
use zonelet::support::Kind;

use super::chart::*;
use crate::support::cluster::{Cluster, path_of};
use crate::support::*;

/// Each right that some roles hold, as "namespace group resource verb".
fn rights(objects: &[Value]) -> BTreeSet<String> {
    let mut rights = BTreeSet::new();
    for role in objects {
        let namespace = role["metadata"]["namespace"].as_str().unwrap_or("*");
        for rule in each(&role["rules"]) {
            for group in each(&rule["apiGroups"]).map(text) {
                for resource in each(&rule["resources"]).map(text) {
                    let right = |verb| format!("{namespace} {group} {resource} {}", text(verb));
                    rights.extend(each(&rule["verbs"]).map(right));
                }
            }
        }
    }
    rights
}

#[test]
#[ignore = "needs namespaces"]
fn roles_hold_just_the_rights_that_doctor_asks_for() {
    let cluster = Cluster::start();
    cluster.install_crds("dnsrecords dnsendpoints gateways httproutes grpcroutes tlsroutes");
    cluster.install_crds("tcproutes udproutes listenersets ingressroutes ingressroutetcps");
    cluster.install_crds("ingressrouteudps httpproxies virtualservices istio-gateways");
    let balancer = ["192.0.2.1"];
    let with_key = json!({"api": {"secretName": "keys"}});
    let settings = [
        json!({}),
        json!({"write": false}),
        json!({"mirror": false, "loadBalancerAddresses": balancer}),
        json!({"sources": ["dnsrecord"], "loadBalancerAddresses": balancer}),
        json!({"sources": ["ingress", "tlsroute", "virtualservice"]}),
        json!({"sources": ["ingress"], "fallbackAddresses": ["node"], "localhostAddresses": ["service/a/b"]}),
        json!({"sources": ["ingress"], "fallbackAddresses": ["ingress-controller"]}),
        json!({"dnsrecordClasses": ["garden"], "loadBalancerAddresses": balancer}),
        json!({"namespaces": ["default", "kube-public", "default"]}),
    ];
    let all = settings.map(|kubernetes| json!({"kubernetes": kubernetes}));
    let others = [
        with_key,
        json!({"sign": ["nip.io"]}),
        json!({"clusterDns": {"enabled": true, "address": "10.96.0.10"}, "kubernetes": {"sources": ["ingress"]}}),
        json!({"coredns": "coredns-custom"}),
        json!({"coredns": "rke2-coredns-rke2-coredns"}),
    ];
    for values in all.into_iter().chain(others) {
        let release = Release::apply(&cluster, "zonelet", &fresh_namespace(), &values);
        cluster.apply(&json!({
            "apiVersion": "v1", "kind": "Secret", "stringData": {"apiKey": "k"},
            "metadata": {"name": "keys", "namespace": release.namespace},
        }));
        let pod = release.pod(&cluster);
        let missing = || {
            let report = run(&mut pod.exec(&["doctor", "--json", "--http=off"])).stdout;
            let report: Value = serde_json::from_str(&report).unwrap();
            let finding = each(&report["findings"]).find(|it| it["check"] == "rights").unwrap();
            let list = finding["fix"].as_str().map(|fix| documents(fix).remove(0));
            list.map(|list| rights(list["items"].as_array().unwrap())).unwrap_or_default()
        };
        eventually_eq(BTreeSet::new(), missing);
        for binding in release.all("ClusterRoleBinding").chain(release.all("RoleBinding")) {
            cluster.delete(&path_of(binding));
        }
        eventually_eq(rights(&release.objects), missing);
    }
}

#[test]
fn keys_add_only_config_maps_of_the_own_namespace() {
    let granted = |values| rights(&Release::render("zonelet", "dns", &values).objects);
    let usual = granted(json!({}));
    let verbs = ["create", "delete", "get", "list", "update", "watch"];
    for feature in ["api", "tsig"] {
        let with_keys = granted(json!({feature: {"secretName": "keys"}}));
        let added = Vec::from_iter(with_keys.difference(&usual).cloned());
        assert_eq!(added, verbs.map(|verb| format!("dns  configmaps {verb}")));
        assert!(with_keys.iter().all(|right| !right.contains("secrets")));
    }
    assert!(granted(json!({"kubernetes": {"sources": [], "write": false}})).is_empty());
    for values in
        [json!({"sign": ["nip.io"]}), json!({"api": {"secretName": "keys", "tsigKeys": true}})]
    {
        let on_secrets = granted(values).into_iter().filter(|right| right.contains("secrets"));
        let verbs = ["create", "get", "list", "update", "watch"];
        assert_eq!(Vec::from_iter(on_secrets), verbs.map(|verb| format!("dns  secrets {verb}")));
    }
}

#[test]
fn no_two_objects_share_a_kind_and_name_as_gardeners_renderer_keeps_only_one() {
    let values = json!({"kubernetes": {"namespaces": ["a", "b", "dns"]}});
    let objects = Release::render("zonelet", "dns", &values).objects;
    let names = objects.iter().map(|it| (text(&it["kind"]), text(&it["metadata"]["name"])));
    assert_eq!(BTreeSet::from_iter(names).len(), objects.len());
}

#[test]
fn the_chart_knows_each_kind_and_source() {
    let row = |kind: Kind| {
        let (names, sources) = (kind.names(), kind.sources().iter().map(ToString::to_string));
        format!(
            "- {{plural: {}, group: {:?}, namespaced: {}, custom: {}, sources: [{}]}}\n",
            names.plural,
            names.group,
            kind.is_namespaced(),
            kind.is_custom(),
            Vec::from_iter(sources).join(", ")
        )
    };
    let wanted = format!(
        "{{{{/* The rows of src/sources/kubernetes/kind.rs. A test prints them anew. */}}}}\n\
         {{{{- define \"zonelet.kinds\" }}}}\n{}{{{{- end }}}}\n",
        String::from_iter(Kind::all().map(row))
    );
    let path = repository("deploy/chart/templates/_kinds.tpl");
    let is_current = std::fs::read_to_string(&path).unwrap() == wanted;
    assert!(is_current, "{} must hold:\n{wanted}", path.display());
    let sources = Config::default().sources.into_iter().map(|it| it.to_string());
    assert_eq!(
        shipped("deploy/chart/values.yaml")[0]["kubernetes"]["sources"],
        Value::from_iter(sources)
    );
}

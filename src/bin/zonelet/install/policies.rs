//! Which NetworkPolicies would cut pods off if their queries went through zonelet.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde_json::Value;

use crate::api::{each, text};

const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// The pods of a name server.
pub struct Pods {
    pub namespace_labels: Value,
    pub labels: Value,
    pub port: i64,
}

/// Each policy, with what it does and the fix.
pub fn blocking<'a>(all: &'a [Value], zonelet: &Pods, coredns: &Pods) -> Vec<(&'a Value, String)> {
    let namespace = text(&zonelet.namespace_labels[NAMESPACE_NAME]);
    let mut found = Vec::new();
    // Policies add up, and a block of addresses may well hold CoreDNS.
    for policy in all.iter().filter(|it| allows(it, "egress", coredns, coredns.port, true)) {
        let selects_its_pods = |other: &&Value| {
            let selector = &other["spec"]["podSelector"];
            other["metadata"]["namespace"] == policy["metadata"]["namespace"]
                && (*selector == policy["spec"]["podSelector"]
                    || selector.as_object().is_none_or(|it| it.is_empty()))
        };
        let mut others = all.iter().filter(selects_its_pods);
        if !others.any(|it| allows(it, "egress", zonelet, zonelet.port, false)) {
            let port = zonelet.port;
            found.push((policy, format!(
                "lets pods ask CoreDNS, but not zonelet; allow UDP and TCP to port {port} in the namespace {namespace}"
            )));
        }
    }
    let guards = Vec::from_iter(all.iter().filter(|it| {
        it["metadata"]["namespace"] == coredns.namespace_labels[NAMESPACE_NAME]
            && each(&it["spec"]["policyTypes"]).any(|it| it == "Ingress")
            && matches(&it["spec"]["podSelector"], &coredns.labels)
    }));
    if !guards.iter().any(|it| allows(it, "ingress", zonelet, coredns.port, false)) {
        let fix =
            format!("keeps zonelet from CoreDNS; allow port 53 from the namespace {namespace}");
        found.extend(guards.first().map(|policy| (*policy, fix)));
    }
    found
}

/// Whether a rule in this direction allows UDP with `peer`. A block that is not all addresses counts
/// as `in_doubt`.
fn allows(policy: &Value, direction: &str, peer: &Pods, port: i64, in_doubt: bool) -> bool {
    let has_port = |it: &Value| {
        let range =
            it["port"].as_i64().map(|first| first..=it["endPort"].as_i64().unwrap_or(first));
        it["protocol"] == "UDP"
            && range.map_or(it["port"].is_null() || it["port"] == "dns", |it| it.contains(&port))
    };
    let has_peer = |it: &Value| match (it.get("ipBlock"), it.get("namespaceSelector")) {
        (Some(block), _) => {
            in_doubt || text(&block["cidr"]).ends_with("/0") && block["except"].is_null()
        }
        (_, Some(selector)) => {
            matches(selector, &peer.namespace_labels) && matches(&it["podSelector"], &peer.labels)
        }
        _ => {
            policy["metadata"]["namespace"] == peer.namespace_labels[NAMESPACE_NAME]
                && matches(&it["podSelector"], &peer.labels)
        }
    };
    let peers = if direction == "egress" { "to" } else { "from" };
    each(&policy["spec"]["policyTypes"]).any(|it| text(it).eq_ignore_ascii_case(direction))
        && each(&policy["spec"][direction])
            .any(|rule| admits(&rule["ports"], has_port) && admits(&rule[peers], has_peer))
}

/// An empty list admits all.
fn admits(list: &Value, fits: impl Fn(&Value) -> bool) -> bool {
    each(list).next().is_none() || each(list).any(fits)
}

/// A selector that is left out matches all.
fn matches(selector: &Value, labels: &Value) -> bool {
    let selector: LabelSelector = serde_json::from_value(selector.clone()).unwrap_or_default();
    let labels = serde_json::from_value(labels.clone()).unwrap_or_default();
    Selector::try_from(selector).is_ok_and(|it| it.matches(&labels))
}

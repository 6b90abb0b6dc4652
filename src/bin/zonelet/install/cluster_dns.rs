//! `install --cluster-dns`: the values that put zonelet in front of CoreDNS, and what stands against it.

use serde_json::{Value, json};
use zonelet::support::Name;

use super::coredns::CoreDns;
use super::helm::{installed_values, name_of};
use super::policies::{self, Pods};
use super::steps::Steps;
use super::{NAME, values};
use crate::api::{Api, text};

const KEY: &str = "clusterDns";
/// Turns it on whatever stands against it.
const ANYWAY: &str = "--set clusterDns.enabled=true";

pub fn is_on(values: &Value) -> bool {
    values[KEY]["enabled"] == true
}

pub fn domain(values: &Value) -> &str {
    values[KEY]["domain"].as_str().unwrap_or("cluster.local")
}

/// Applies the flag, and takes out what only CoreDNS's block needs.
pub fn choose(values: &mut Value, flag: Option<bool>, coredns: &CoreDns) {
    match flag {
        Some(true) => values[KEY]["enabled"] = true.into(),
        Some(false) => remove(values, KEY),
        None => {}
    }
    if !is_on(values) {
        return;
    }
    if values["coredns"] != "" {
        remove(values, "coredns");
    }
    if let Some((domain, address)) = &coredns.cluster_domain {
        values::default(&mut values[KEY]["domain"], domain.as_str().into());
        values::default(&mut values[KEY]["address"], address.as_str().into());
        if let Some(Value::Array(upstreams)) = values.get_mut("forward") {
            upstreams.retain(|it| *it != format!("{domain}={address}"));
        }
    }
}

fn remove(values: &mut Value, key: &str) {
    values.as_object_mut().map(|values| values.remove(key));
}

/// Stops a run that `turns_on` by the flag if something would break, and otherwise only tells.
pub fn check(
    steps: &mut Steps,
    api: &Api,
    coredns: &CoreDns,
    (values, zones): (&Value, &[Name]),
    turns_on: bool,
) -> anyhow::Result<()> {
    let mut obstacles = coredns.passed_by(&[zones, &[domain(values).parse()?]].concat());
    obstacles.extend(blocking_policies(api, values)?);
    anyhow::ensure!(
        obstacles.is_empty() || !turns_on,
        "--cluster-dns would break what works now:\n  {}\nMend that, leave the flag out, or go on \
         all the same with {ANYWAY}",
        obstacles.join("\n  ")
    );
    obstacles.iter().for_each(|why| steps.leave_out("all that CoreDNS gives pods", why));
    Ok(())
}

/// The policies that block a release which is in front already. They may have come since.
pub fn check_installed(api: &Api) -> anyhow::Result<Vec<String>> {
    blocking_policies(api, &installed_values(api)?.unwrap_or_default())
}

fn blocking_policies(api: &Api, values: &Value) -> anyhow::Result<Vec<String>> {
    let (instance, port) = (name_of(values), values["ports"]["dns"].as_i64().unwrap_or(1053));
    let pods = |namespace: &str, labels: Value, port| {
        let mut found =
            api.get(&format!("/api/v1/namespaces/{namespace}"))?["metadata"]["labels"].take();
        found["kubernetes.io/metadata.name"] = namespace.into();
        anyhow::Ok(Pods { namespace_labels: found, labels, port })
    };
    let labels = json!({"app.kubernetes.io/name": NAME, "app.kubernetes.io/instance": instance});
    let (zonelet, coredns) =
        (pods(NAME, labels, port)?, pods("kube-system", json!({"k8s-app": "kube-dns"}), 53)?);
    let all = api.list("/apis/networking.k8s.io/v1/networkpolicies")?;
    let describe = |(policy, fix): (&Value, String)| {
        let [namespace, name] = ["namespace", "name"].map(|key| text(&policy["metadata"][key]));
        format!("the NetworkPolicy {namespace}/{name} {fix}")
    };
    Ok(policies::blocking(&all, &zonelet, &coredns).into_iter().map(describe).collect())
}

//! The cluster's half, step by step.

use std::net::Ipv4Addr;

use anyhow::{bail, ensure};
use serde_json::{Value, json};
use zonelet::support::{Name, default_zones};

use super::coredns::CoreDns;
use super::helm::{self, Release};
use super::nodes::{self, NodeState, Routing};
use super::removal::{self, CREATED_BY, NAMESPACE};
use super::steps::{Progress, Steps};
use super::{InstallArgs, NAME, cluster_dns, image, key, own, proof, rollout, values};
use crate::VERSION;
use crate::api::{Api, each, text};

const POD_SECURITY: &str = "pod-security.kubernetes.io/enforce";

/// Returns the name of the release's ConfigMap, and the zones that this run has added.
pub fn install(
    steps: &mut Steps,
    api: &Api,
    args: &InstallArgs,
) -> anyhow::Result<(String, Vec<Name>)> {
    let (release, coredns) = (Release::read(api)?, CoreDns::find(api)?);
    let mut values = values::choose(release.values(), api, &coredns, &args.zones)?;
    let earlier_image = values["image"].clone();
    // The chart refuses it beside `clusterDns`, which a value that is set may turn on.
    let config_map = values.as_object_mut().and_then(|it| it.remove("coredns"));
    let mut values = helm::with_sets(api, values, &args.sets)?;
    values::default(&mut values["coredns"], config_map.unwrap_or_default());
    let turns_on = args.cluster_dns == Some(true) && !cluster_dns::is_on(&values);
    cluster_dns::choose(&mut values, args.cluster_dns, &coredns);
    if cluster_dns::is_on(&values) {
        cluster_dns::check(steps, api, &coredns, (&values, &zones_in(&values)), turns_on)?;
    }
    let is_set = |key| values["image"][key] != earlier_image[key];
    let set_image =
        (is_set("repository") || is_set("tag")).then(|| image::reference(&values["image"]));
    let named_image = args.image.clone().or(set_image);
    let mut added = zones_in(&values);
    added.retain(|zone| !zones_in(&release.values()).contains(zone));
    look_ahead(steps, api, &coredns, &mut values)?;

    let had_key = key::exists();
    let work = |steps: &mut Steps| {
        image::provide(steps, api, &release, named_image.as_deref(), &mut values["image"])?;
        create_namespace(steps, api)?;
        if values["api"]["secretName"] == key::SECRET {
            key::share(steps, api)?;
        }
        release.upgrade(steps, api, &values)?;
        steps.wait("zonelet runs", || rollout::of_release(api))?;
        prove(steps, api, &coredns, &values, &args.zones)
    };
    steps.attempt(work, |steps| {
        if release.has_worked() {
            return release.roll_back(steps, api);
        }
        removal::uninstall(steps, api)?;
        if had_key { Ok(()) } else { key::remove(steps) }
    })?;
    if cluster_dns::is_on(&values) {
        coredns.remove_block(steps, api)?;
    }
    Ok((helm::name_of(&values).into(), added))
}

/// The name of the release's ConfigMap, if there is a release. The host can then have only its
/// zones: those of the chart, and others that are `served`.
pub fn release_with(api: &Api, asked: &[Name], served: &[Name]) -> anyhow::Result<Option<String>> {
    if api.get(NAMESPACE)?.is_null() {
        return Ok(None);
    }
    let Some(values) = helm::installed_values(api)? else { return Ok(None) };
    for zone in asked {
        ensure!(
            zones_in(&values).contains(zone) || served.contains(zone),
            "this host serves the zones of the cluster's zonelet, which lacks {}; leave out --only",
            zone.host()
        );
    }
    Ok(Some(helm::name_of(&values).into()))
}

/// Those that the release's values name.
pub fn zones(api: &Api) -> anyhow::Result<Vec<Name>> {
    Ok(helm::installed_values(api)?.as_ref().map(zones_in).unwrap_or_default())
}

pub fn remove_zones(steps: &mut Steps, api: &Api, zones: &[Name]) -> anyhow::Result<()> {
    let release = Release::read(api)?;
    if let Some(other) = release.other_version() {
        bail!(
            "the cluster runs zonelet {other}; first bring it to {VERSION} with `zonelet install`"
        );
    }
    let values = without_zones(release.values(), zones);
    let work = |steps: &mut Steps| {
        release.upgrade(steps, api, &values)?;
        steps.wait("zonelet runs", || rollout::of_release(api))
    };
    steps.attempt(work, |steps| release.roll_back(steps, api))
}

fn synthesizing(values: &Value) -> Value {
    values.get("synthesize").cloned().unwrap_or(default_zones().iter().map(Name::host).collect())
}

fn zones_in(values: &Value) -> Vec<Name> {
    let (spelled, files) = (synthesizing(values), values["zoneFiles"].as_object());
    let listed = each(&values["zones"]).chain(each(&spelled)).map(text);
    let tables = each(&values["config"]["zone"]).map(|table| text(&table["name"]));
    let files = files.into_iter().flatten().filter_map(|(file, _)| file.strip_suffix(".zone"));
    listed.chain(tables).chain(files).filter_map(|zone| zone.parse().ok()).collect()
}

fn without_zones(mut values: Value, zones: &[Name]) -> Value {
    let stays = |zone: &str| !zone.parse().is_ok_and(|zone| zones.contains(&zone));
    values["synthesize"] = synthesizing(&values);
    for list in ["/zones", "/synthesize", "/sign", "/config/zone"] {
        if let Some(Value::Array(items)) = values.pointer_mut(list) {
            items.retain(|item| stays(text(item.get("name").unwrap_or(item))));
        }
    }
    if let Some(Value::Object(files)) = values.get_mut("zoneFiles") {
        files.retain(|file, _| file.strip_suffix(".zone").is_none_or(stays));
    }
    values
}

/// Tells what was chosen, and what cannot work.
fn look_ahead(
    steps: &mut Steps,
    api: &Api,
    coredns: &CoreDns,
    values: &mut Value,
) -> anyhow::Result<()> {
    steps.found(&match values::ingress_controller(api)? {
        Some(service) => format!("the ingress controller {service}"),
        None => "no ingress controller, so hosts lead to the nodes until one comes".into(),
    });
    let is_in_front = cluster_dns::is_on(values);
    if !is_in_front {
        tell_of_block(steps, coredns, values);
    }
    let level = api.get(NAMESPACE)?["metadata"]["labels"][POD_SECURITY].take();
    let is_restricted = level.as_str().is_some_and(|it| it != "privileged");
    ensure!(
        !(is_in_front && is_restricted),
        "--cluster-dns runs a pod on each node's network, but the namespace {NAME} has the pod \
         security level {level}; make that privileged"
    );
    if values["nodeResolver"] == true && is_restricted {
        values["nodeResolver"] = false.into();
        let fix = "make that privileged, and install with --set nodeResolver=true";
        steps.leave_out(
            "the nodes",
            format!("the namespace {NAME} has the pod security level {level}; {fix}"),
        );
    }
    for NodeState { name, routing } in nodes::foresee(api)? {
        if let (Routing::LeftOut(why), true) =
            (routing, is_in_front || values["nodeResolver"] == true)
        {
            steps.leave_out(&format!("the node {name}"), why);
        }
    }
    Ok(())
}

fn tell_of_block(steps: &mut Steps, coredns: &CoreDns, values: &Value) {
    let left_out = coredns
        .left_out()
        .or((values["coredns"] == "").then_some("the chart value coredns is empty"));
    if let Some(why) = left_out {
        return steps.leave_out("pods", why);
    }
    for zone in zones_in(values) {
        if let Some(why) = coredns.zone_left_out(&zone) {
            steps.leave_out(&format!("{} in pods", zone.host()), why);
        }
    }
}

fn prove(
    steps: &mut Steps,
    api: &Api,
    coredns: &CoreDns,
    values: &Value,
    asked: &[Name],
) -> anyhow::Result<()> {
    let Some(zone) = values::zone_to_prove(values, asked) else { return Ok(()) };
    let service = api.get(&own(&format!("services/{}", helm::name_of(values))))?;
    let address = text(&service["spec"]["clusterIP"]);
    // The plan has made no Service.
    let server = address.parse().unwrap_or(Ipv4Addr::UNSPECIFIED.into());
    if values["coredns"] != "" && !cluster_dns::is_on(values) {
        coredns.take_up(steps, api, &zone.parse()?, server)?;
    }
    let ns_address = values["nsAddresses"][0].as_str().unwrap_or(address);
    proof::in_cluster(steps, api, values, &format!("ns.{zone}"), ns_address)
}

fn create_namespace(steps: &mut Steps, api: &Api) -> anyhow::Result<()> {
    let found = api.get(NAMESPACE)?;
    if found["status"]["phase"] == "Terminating" {
        steps.wait("the old namespace is gone", || {
            let is_gone = api.get(NAMESPACE)?.is_null();
            Ok(if is_gone { Progress::Done } else { Progress::Pending("it is terminating".into()) })
        })?;
    } else if !found.is_null() {
        return Ok(());
    }
    // The nodes' pods are on their node's network.
    let labels = json!({CREATED_BY: NAME, POD_SECURITY: "privileged"});
    let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAME, "labels": labels}});
    steps.change(&format!("create the namespace {NAME}"), &object.to_string(), || {
        api.apply(NAMESPACE, &object)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zone_goes_from_each_value_that_names_it() {
        let values = json!({
            "zones": ["A.test.", "b.test"], "sign": ["a.test"],
            "zoneFiles": {"a.test.zone": "", "a.test.inc": "", "c.test.zone": ""},
            "config": {"zone": [{"name": "a.test"}, {"name": "d.test"}]},
        });
        let left = without_zones(values, &["a.test", "nip.io"].map(|it| it.parse().unwrap()));
        let hosts = Vec::from_iter(zones_in(&left).iter().map(Name::host));
        assert_eq!(hosts, ["b.test", "sslip.io", "d.test", "c.test"]);
        assert_eq!((&left["sign"], &left["zoneFiles"]["a.test.inc"]), (&json!([]), &json!("")));
    }
}

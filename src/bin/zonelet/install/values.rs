//! The chart values that suit a cluster. Those that its owner has chosen stay.

use serde_json::{Value, json};
use zonelet::kubernetes::Config;
use zonelet::support::{Controller, Entry, Kind, Name, Object, RawObject};

use super::coredns::CoreDns;
use super::follow;
use super::key;
use crate::api::{Api, each, text};

pub fn choose(
    mut values: Value,
    api: &Api,
    coredns: &CoreDns,
    zones: &[Name],
) -> anyhow::Result<Value> {
    if values["coredns"] != "" {
        values["coredns"] = if coredns.has_corefile { coredns.config_map } else { "" }.into();
    }
    default(&mut values["nodeResolver"], true.into());
    default(&mut values["api"]["secretName"], key::SECRET.into());
    default(&mut values["api"]["tsigKeys"], true.into());
    for zone in zones {
        add(&mut values["zones"], zone.host());
    }
    // The node's servers get all other names, but an alias may lead to a Service.
    if let Some((domain, address)) = &coredns.cluster_domain {
        let services: Name = domain.parse()?;
        if let Some(zone) =
            zones.iter().find(|zone| services.is_within(zone) || zone.is_within(&services))
        {
            anyhow::bail!(
                "--zone {} would hide the Services in {domain}; name another",
                zone.host()
            );
        }
        add(&mut values["forward"], format!("{domain}={address}"));
    }
    // Release 0.2.0 wrote down what it found, which is now followed.
    let found = match coredns.is_outdated() {
        true => vec![json!(["node"]), json!([ingress_controller(api)?])],
        false => Vec::new(),
    };
    for list in ["fallbackAddresses", "localhostAddresses"] {
        let addresses = &mut values["kubernetes"][list];
        if addresses.is_null() || found.contains(addresses) {
            *addresses = json!(["ingress-controller"]);
        }
    }
    Ok(values)
}

/// A zone that the values have zonelet generate, so that `ns.<zone>` is known. One of `asked`
/// comes first.
pub fn zone_to_prove(values: &Value, asked: &[Name]) -> Option<String> {
    let synthesizing = values.get("synthesize").cloned().unwrap_or(json!(["nip.io"]));
    let listed = each(&values["zones"]).chain(each(&synthesizing)).map(|zone| text(zone).into());
    let has_file = |zone: &String| !values["zoneFiles"][format!("{zone}.zone")].is_null();
    let config = json!({"forward": values["forward"], "zone": values["config"]["zone"]});
    let falling = follow::falling_through(&config);
    let mut zones = asked.iter().rev().map(Name::host).chain(listed);
    zones.find(|zone| !has_file(zone) && !follow::is_among(zone, &falling))
}

/// The Service that an Ingress without a class leads to for now, as `service/NAMESPACE/NAME`.
pub fn ingress_controller(api: &Api) -> anyhow::Result<Option<String>> {
    let (services, config) = (api.list("/api/v1/services")?, Config::default());
    let services = services.iter().filter_map(|it| RawObject::parse(&it.to_string()).ok());
    let objects = services.map(|raw| Object::new(Kind::Service, &raw, &config));
    let controllers = Vec::from_iter(objects.filter_map(|object| Controller::of(&object)));
    let chosen = Entry::of_ingress("").controller(&controllers);
    Ok(chosen.map(|it| format!("service/{}/{}", it.key.namespace, it.key.name)))
}

pub fn default(value: &mut Value, default: Value) {
    if value.is_null() {
        *value = default;
    }
}

fn add(list: &mut Value, item: String) {
    if !each(list).any(|listed| *listed == item) {
        *list = each(list).cloned().chain([item.into()]).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zone_that_the_host_leaves_to_the_real_one_proves_nothing() {
        let values = json!({
            "zones": ["corp.example", "example.com", "lab.test"],
            "forward": ["corp.example=10.0.0.2"],
            "config": {"zone": [{"name": "example.com", "fall-through": true}]},
        });
        assert_eq!(zone_to_prove(&values, &[]).unwrap(), "lab.test");
    }
}

//! Reads an object's JSON as leniently as Kubernetes does.

use crate::invalid::Invalid;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Deserialize)]
pub struct SpecAndStatus<Spec: Default, Status: Default> {
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

/// Reads JSON; the error names the field. As in Kubernetes, `null` counts as absent.
pub fn parse<T: DeserializeOwned>(json: &str) -> Result<T, Invalid> {
    serde_json::from_str(json).or_else(|_| {
        let mut value = serde_json::from_str(json).map_err(Invalid::from_error)?;
        drop_nulls(&mut value);
        serde_path_to_error::deserialize(value).map_err(Invalid::from_error)
    })
}

/// As [`parse`], for k8s-openapi's types, which check every field. A fault counts only in those
/// that `used` names, so that a backend's port in quotes does not cost an Ingress its hosts.
pub fn parse_used<T: DeserializeOwned>(json: &str, used: &str) -> Result<T, Invalid> {
    serde_json::from_str(json).or_else(|_| parse(&only(used, json, MAX_DEPTH).to_string()))
}

/// No field that is used lies deeper.
const MAX_DEPTH: usize = 6;

/// It leaves the other fields unparsed, as they may be nested too deeply for that.
fn only(used: &str, json: &str, depth: usize) -> Value {
    let Some(depth) = depth.checked_sub(1) else { return Value::Null };
    let whole = |json| serde_json::from_str(json).unwrap_or_default();
    if let Ok(fields) = serde_json::from_str::<BTreeMap<String, &RawValue>>(json) {
        let kept = used.split(' ').filter_map(|name| Some((name, fields.get(name)?.get())));
        Value::from_iter(kept.map(|(name, json)| match name {
            "labels" | "annotations" | "selector" => (name, with_quotes(whole(json))),
            // kubectl takes YAML 1.1's words for a boolean.
            "ready" | "publishNotReadyAddresses" => match &*json.trim_matches('"').to_lowercase() {
                "y" | "yes" | "on" => (name, true.into()),
                "n" | "no" | "off" => (name, false.into()),
                _ => (name, whole(json)),
            },
            _ => (name, only(used, json, depth)),
        }))
    } else if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json) {
        items.iter().map(|item| only(used, item.get(), depth)).collect()
    } else {
        whole(json)
    }
}

/// Forgives missing quotes around a value such as a `ttl` annotation's.
fn with_quotes(mut map: Value) -> Value {
    let values = map.as_object_mut().into_iter().flat_map(|map| map.values_mut());
    for value in values.filter(|value| value.is_number() || value.is_boolean()) {
        *value = value.to_string().into();
    }
    map
}

fn drop_nulls(value: &mut Value) {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(drop_nulls);
    } else if let Some(items) = value.as_array_mut() {
        items.retain(|item| !item.is_null());
        items.iter_mut().for_each(drop_nulls);
    }
}

/// Those that are not empty, in the least memory.
pub fn texts(all: impl IntoIterator<Item = String>) -> Box<[Box<str>]> {
    all.into_iter().filter(|text| !text.is_empty()).map(Into::into).collect()
}

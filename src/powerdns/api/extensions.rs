//! zonelet's own routes, under `/api/zonelet`, and the flush of its cache.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::reply::{Failure, Reply};
use super::{Call, fields};
use crate::dns::name::Name;
use crate::invalid::Invalid;
use crate::net::faults::{Effect, Fault, Faults};
use crate::setting::Setting;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct FaultForm {
    name: String,
    r#type: Option<String>,
    effect: EffectName,
    delay_ms: Option<u64>,
    count: Option<u64>,
    #[serde(default)]
    queued: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum EffectName {
    ServFail,
    Refused,
    Drop,
    Delay,
    Truncate,
    NxDomain,
    NoData,
}

pub(super) async fn list_records(call: &Call) -> Result<Reply, Failure> {
    let context = &call.backend.context;
    let (snapshot, top) =
        (context.store.snapshot(), fields::name(call.parameter("zone").unwrap_or("."))?);
    let list = move || snapshot.list(&top).map(|records| json!(records));
    Ok(Reply::Json(context.tasks.blocking(list).await?))
}

pub(super) fn list_faults(call: &Call) -> Result<Reply, Failure> {
    Ok(Reply::Json(json!(Vec::from_iter(faults(call)?.list().into_iter().map(form)))))
}

pub(super) fn add_fault(call: &Call) -> Result<Reply, Failure> {
    let form =
        serde_json::from_slice(&call.body).map_err(|why| format!("that is no fault: {why}"))?;
    faults(call)?.inject(fault(form)?)?;
    Ok(Reply::NoContent)
}

pub(super) fn clear_faults(call: &Call) -> Result<Reply, Failure> {
    // A misspelled parameter must not end them all.
    if let Some(other) = call.parameters.keys().find(|key| !["name", "type"].contains(&&***key)) {
        return Err(invalid!("there is no parameter {other:?}; use name or type").into());
    }
    let name = call.parameter("name").map(Name::from_input).transpose()?;
    faults(call)?.clear(name.as_ref(), call.parameter("type").map(str::parse).transpose()?);
    Ok(Reply::NoContent)
}

fn faults(call: &Call) -> Result<&Faults, Invalid> {
    let service = &call.backend.context.service;
    let faults = service.takes_faults_by_api.then_some(&service.faults);
    faults.ok_or_else(|| invalid!("faults are off; start with {}", Setting::Faults))
}

/// PowerDNS's `cache/flush`, which here covers the names below the domain too.
pub(super) fn flush_cache(call: &Call) -> Result<Reply, Failure> {
    let domain = fields::absolute_name(fields::required("domain", call.parameter("domain"))?)?;
    let count = call.backend.context.flush_cache(&domain);
    Ok(Reply::Json(json!({ "count": count, "result": "Flushed cache." })))
}

fn fault(form: FaultForm) -> Result<Fault, Invalid> {
    let FaultForm { name, r#type, effect, delay_ms, count, queued } = form;
    let effect = match (effect, delay_ms) {
        (EffectName::Delay, Some(delay)) => Effect::Delay(Duration::from_millis(delay)),
        (EffectName::Delay, None) | (_, Some(_)) => {
            return Err("the effect delay and delay_ms go together".into());
        }
        (EffectName::ServFail, None) => Effect::ServFail,
        (EffectName::Refused, None) => Effect::Refused,
        (EffectName::Drop, None) => Effect::Drop,
        (EffectName::Truncate, None) => Effect::Truncate,
        (EffectName::NxDomain, None) => Effect::NxDomain,
        (EffectName::NoData, None) => Effect::NoData,
    };
    Ok(Fault { name, record_type: r#type, effect, count, is_queued: queued })
}

fn form(Fault { name, record_type, effect, count, is_queued }: Fault) -> FaultForm {
    let (effect, delay_ms) = match effect {
        Effect::ServFail => (EffectName::ServFail, None),
        Effect::Refused => (EffectName::Refused, None),
        Effect::Drop => (EffectName::Drop, None),
        Effect::Delay(delay) => (EffectName::Delay, Some(delay.as_millis() as u64)),
        Effect::Truncate => (EffectName::Truncate, None),
        Effect::NxDomain => (EffectName::NxDomain, None),
        Effect::NoData => (EffectName::NoData, None),
    };
    FaultForm { name, r#type: record_type, effect, delay_ms, count, queued: is_queued }
}

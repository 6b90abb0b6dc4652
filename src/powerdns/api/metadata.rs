//! A zone's metadata. It says who may transfer a zone, so zones from files have it too.

use serde_json::{Value, json};

use super::reply::{Failure, Reply};
use super::{Call, fields, zone_view};
use crate::dns::name::Name;
use crate::invalid::Invalid;
use crate::sources::written::OpenZone;
use crate::storage::metadata::{self, NSEC3, NSEC3_NARROW};

fn shown(kind: &str, values: &[String]) -> Value {
    json!({ "kind": kind, "metadata": values, "type": "Metadata" })
}

fn values(body: &Value) -> Result<Vec<String>, Invalid> {
    fields::required("metadata", fields::texts(body, "metadata")?)
}

/// These follow the zone's own fields.
fn check_writable(kind: &str) -> Result<(), Invalid> {
    match kind {
        NSEC3 | NSEC3_NARROW => Err(invalid!("{kind} is read-only; set the zone's \"nsec3param\"")),
        _ => Ok(()),
    }
}

pub async fn list(call: &Call, apex: Name) -> Result<Reply, Failure> {
    let (zone, _) = zone_view::find(call, &apex).await?;
    Ok(Reply::Json(zone.header.metadata.iter().map(|(kind, values)| shown(kind, values)).collect()))
}

pub async fn get(call: &Call, apex: Name, kind: &str) -> Result<Reply, Failure> {
    let (zone, _) = zone_view::find(call, &apex).await?;
    let stored = kind.to_ascii_uppercase();
    metadata::checker(&stored)?;
    Ok(Reply::Json(shown(kind, zone.header.metadata.get(&stored))))
}

pub async fn add(call: &Call, apex: Name) -> Result<Reply, Failure> {
    let body = call.json()?;
    let (kind, values) = (fields::text(&body, "kind")?.to_ascii_uppercase(), values(&body)?);
    check_writable(&kind)?;
    let add = move |open: &mut OpenZone<'_>| {
        let metadata = &mut open.zone.header.metadata;
        metadata.add(&kind, &values)?;
        Ok(Reply::Created(shown(&kind, metadata.get(&kind))))
    };
    call.service.change_zone(&apex, add).await
}

pub async fn replace(call: &Call, apex: Name, kind: &str) -> Result<Reply, Failure> {
    let values = values(&call.json()?)?;
    let reply = shown(kind, &values);
    set(call, apex, kind, values).await?;
    Ok(Reply::Json(reply))
}

pub async fn delete(call: &Call, apex: Name, kind: &str) -> Result<Reply, Failure> {
    set(call, apex, kind, Vec::new()).await?;
    Ok(Reply::NoContent)
}

async fn set(call: &Call, apex: Name, kind: &str, values: Vec<String>) -> Result<(), Failure> {
    let kind = kind.to_ascii_uppercase();
    check_writable(&kind)?;
    let set =
        move |open: &mut OpenZone<'_>| Ok(open.zone.header.metadata.set(&kind, values.clone())?);
    call.service.change_zone(&apex, set).await
}

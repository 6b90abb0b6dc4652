//! Zones as the API shows them. Only records that clients may write appear, and a secondary's copy,
//! so that a client never tries to delete what the cluster or a read-only file put there.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::reply::{Failure, Reply};
use super::{Call, SERVER, fields, to_id};
use crate::dns::name::Name;
use crate::dns::record_type::RecordType;
use crate::sources::written::{Service, writable_file};
use crate::storage::model::{Origin, Record, RecordSet, WrittenZone};
use crate::storage::{Scope, edit, metadata};
use crate::zonefile::export;

/// What was written in a zone that exists, and why it does.
pub type Found = (Arc<WrittenZone>, Origin);

/// A zone, with every earlier change in it.
pub async fn find(call: &Call, apex: &Name) -> Result<Found, Failure> {
    let state = call.service.storage.latest(Some(Scope::Zone(apex.clone()))).await?;
    let origin = state.origin(apex, &call.service.feed.served());
    Ok((state.zone(apex), origin.ok_or(Failure::NOT_FOUND)?))
}

/// What was written in each zone that exists.
pub async fn all(call: &Call) -> Result<Vec<Arc<WrittenZone>>, Failure> {
    let state = call.service.storage.latest(None).await?;
    let snapshot = call.service.feed.served();
    let apexes =
        BTreeSet::from_iter(snapshot.zones().map(|it| it.apex()).chain(state.zones.keys()));
    let found = |apex| state.origin(apex, &snapshot).map(|_| state.zone(apex));
    Ok(apexes.into_iter().filter_map(found).collect())
}

/// A zone with the records of its file, if they are writable. That can take a while.
pub fn shown(service: &Service, zone: Arc<WrittenZone>) -> Arc<WrittenZone> {
    match writable_file(&service.feed.served(), &zone.apex) {
        Some(file) => edit::over_file(&zone, file).into(),
        None => zone,
    }
}

/// Without the usual port.
pub fn short_address(address: &SocketAddr) -> String {
    if address.port() == 53 { address.ip().to_string() } else { address.to_string() }
}

fn summary(call: &Call, zone: &WrittenZone) -> Value {
    let (apex, id) = (&zone.apex, to_id(&zone.apex));
    let served = call.service.feed.served().zone(apex.wire()).cloned();
    let own = served.as_ref().filter(|it| !it.is_generated()).and_then(|it| it.own_serial());
    let edited = served.and_then(|it| it.serial()).unwrap_or(0);
    json!({
        "url": format!("{SERVER}/zones/{id}"),
        "id": id,
        "name": apex,
        "kind": zone.header.kind,
        "account": zone.header.account,
        "serial": own.unwrap_or(edited),
        "edited_serial": edited,
        "notified_serial": call.backend.notifier.notified_serial(apex),
        "last_check": call.backend.followers.checked_at(zone),
        "masters": Vec::from_iter(zone.header.following.primaries.iter().map(short_address)),
        "dnssec": call.service.storage.served().signing_keys_of(apex).are_active(),
        "catalog": "",
    })
}

pub async fn list(call: &Call) -> Result<Reply, Failure> {
    let wanted = call.parameter("zone").map(fields::absolute_name).transpose()?;
    let mut zones = all(call).await?;
    zones.retain(|zone| wanted.as_ref().is_none_or(|wanted| *wanted == zone.apex));
    let mut summaries = Vec::from_iter(zones.iter().map(|zone| summary(call, zone)));
    if call.parameter("dnssec") == Some("false") {
        for fields in summaries.iter_mut().filter_map(Value::as_object_mut) {
            fields.retain(|key, _| key != "dnssec" && key != "edited_serial");
        }
    }
    Ok(Reply::Json(summaries.into()))
}

pub async fn get(call: &Call, apex: Name) -> Result<Reply, Failure> {
    whole(call, find(call, &apex).await?.0, StatusCode::OK).await
}

/// A zone with its settings, and with the sets that the query string asks for.
pub async fn whole(
    call: &Call,
    zone: Arc<WrittenZone>,
    status: StatusCode,
) -> Result<Reply, Failure> {
    let (mut head, settings) = (summary(call, &zone), &zone.header.metadata);
    let key_ids = |kind| settings.names(kind).map(|key| to_id(&key)).collect();
    // The serial of a zone in the config always moves, and dnscontrol's client takes no empty rule.
    let no_rule = if zone.header.own_zone { "" } else { "DEFAULT" };
    head["soa_edit"] = settings.first(metadata::SERIAL_EDIT).unwrap_or_default().into();
    head["soa_edit_api"] = settings.first(metadata::API_SERIAL_RULE).unwrap_or(no_rule).into();
    head["api_rectify"] = (settings.first(metadata::API_RECTIFY) == Some("1")).into();
    head["dnssec"] = call.service.storage.signing_keys(&zone.apex).await.are_active().into();
    head["nsec3param"] = settings.first(metadata::NSEC3).unwrap_or_default().into();
    head["nsec3narrow"] = (settings.first(metadata::NSEC3_NARROW) == Some("1")).into();
    head["master_tsig_key_ids"] = key_ids(metadata::TRANSFER_KEYS);
    head["slave_tsig_key_ids"] = key_ids(metadata::PRIMARY_KEY);

    match call.parameter("rrsets") {
        None | Some("true") => {}
        Some("false") => return Ok(Reply::Document(status, head.to_string())),
        Some(other) => return Err(format!("rrsets={other:?} is not true or false").into()),
    }
    let name = call.parameter("rrset_name").map(fields::name).transpose()?;
    let rtype = call.parameter("rrset_type").filter(|_| name.is_some());
    let rtype = rtype.map(str::parse::<RecordType>).transpose()?;
    let service = call.service.clone();
    let write = move || {
        let zone = shown(&service, zone);
        let sets: Vec<String> = match &name {
            None => zone.all_sets().map(|(name, set)| rrset(name, &set)).collect(),
            Some(name) => (zone.sets(name).iter())
                .filter(|set| {
                    rtype.is_none_or(|rtype| [set.rtype, RecordType::ANY].contains(&rtype))
                })
                .map(|set| rrset(name, set))
                .collect(),
        };
        // Set by set, since one tree of JSON values takes many times the memory of its text.
        let mut text = head.to_string();
        text.pop();
        format!("{text},\"rrsets\":[{}]}}", sets.join(","))
    };
    Ok(Reply::Document(status, call.service.feed.tasks().blocking(write).await))
}

fn rrset(name: &Name, set: &RecordSet) -> String {
    let record =
        |record: &Record| json!({ "content": record.content, "disabled": record.disabled });
    let records: Vec<_> = set.records.iter().map(record).collect();
    let (rtype, ttl, comments) = (set.rtype.to_string(), set.ttl, &set.comments);
    json!({ "name": name, "type": rtype, "ttl": ttl, "records": records, "comments": comments })
        .to_string()
}

/// A zone that the API made is exported as PowerDNS does it, unless `served` is asked for. Of any
/// other the written records alone would make no zone.
pub async fn export(call: &Call, apex: Name) -> Result<Reply, Failure> {
    let ((written, origin), tasks) = (find(call, &apex).await?, call.service.feed.tasks());
    let is_own = matches!(origin, Origin::Api | Origin::Secondary);
    let text = if is_own && call.parameter("served") != Some("true") {
        tasks.blocking(move || as_written(&written)).await
    } else {
        let snapshot = call.service.feed.served();
        let zone = snapshot.zone(apex.wire()).filter(|zone| zone.soa().is_some()).cloned();
        let zone = zone.ok_or_else(|| format!("{apex} has no SOA, and so is not served"))?;
        if let Some(source) = snapshot.unread_sources(apex.wire()).next() {
            let why = format!("{apex} may lack records, as {source} has not been read");
            return Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, why));
        }
        tasks.blocking(move || export::export(&snapshot, &zone)).await
    };
    Ok(if call.accepts_json { Reply::Json(json!({ "zone": text })) } else { Reply::Text(text) })
}

fn as_written(zone: &WrittenZone) -> String {
    let records = zone.all_sets().flat_map(|(name, RecordSet { rtype, ttl, records, .. })| {
        let enabled = records.into_iter().filter(|record| !record.disabled);
        enabled.map(move |record| format!("{name}\t{ttl}\tIN\t{rtype}\t{}\n", record.content))
    });
    records.collect()
}

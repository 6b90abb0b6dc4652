//! A zone's signing keys. They sign zones from files and from the config too.
//!
//! Where clients look for words in PowerDNS's errors, the messages begin with those.

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::reply::{Failure, Reply};
use super::{Call, fields, zone_view};
use crate::dns::dnssec::DIGEST_TYPES;
use crate::dns::dnssec::private_key::{Algorithm, PrivateKey};
use crate::dns::name::Name;
use crate::dns::rdata;
use crate::dns::record_type::RecordType;
use crate::invalid::Invalid;
use crate::setting::Setting;
use crate::sources::written::OpenZone;
use crate::storage::Scope;
use crate::storage::model::{Written, WrittenZone};
use crate::storage::signing_key::{Role, SigningKey, SigningKeys};

pub async fn list(call: &Call, apex: Name) -> Result<Reply, Failure> {
    let (zone, _) = zone_view::find(call, &apex).await?;
    let keys = call.service.storage.signing_keys(&apex).await;
    Ok(Reply::Json(keys.0.iter().map(|key| shown(&zone, &keys, key)).collect()))
}

pub async fn get(call: &Call, apex: Name) -> Result<Reply, Failure> {
    let (zone, _) = zone_view::find(call, &apex).await?;
    Ok(Reply::Json(revealed(&zone, &call.service.storage.signing_keys(&apex).await, id(call)?)?))
}

pub async fn create(call: &Call, apex: Name) -> Result<Reply, Failure> {
    let (zone, _) = zone_view::find(call, &apex).await?;
    let key = read_key(call).await?;
    let add = move |state: &mut Written| {
        let id = state.add_signing_key(&zone.apex, key.clone())?;
        Ok(Reply::Created(revealed(&zone, &state.signing_keys_of(&zone.apex), id)?))
    };
    change_state(call, apex, add).await
}

pub async fn switch(call: &Call, apex: Name) -> Result<Reply, Failure> {
    zone_view::find(call, &apex).await?;
    let (id, body) = (id(call)?, call.json());
    let switch = move |keys: &mut SigningKeys| {
        let key = keys.0.iter_mut().find(|key| key.id == id).ok_or(Failure::NOT_FOUND)?;
        let body = body.as_ref().map_err(Failure::clone)?;
        key.is_active = fields::required("active", fields::flag(body, "active")?)?;
        key.is_published = fields::flag(body, "published")?.unwrap_or(true);
        Ok(())
    };
    change(call, apex, switch).await.map(|()| Reply::NoContent)
}

pub async fn delete(call: &Call, apex: Name) -> Result<Reply, Failure> {
    zone_view::find(call, &apex).await?;
    let id = id(call)?;
    let delete = move |keys: &mut SigningKeys| {
        let at = keys.0.iter().position(|key| key.id == id).ok_or(Failure::NOT_FOUND)?;
        keys.0.remove(at);
        Ok(())
    };
    change(call, apex, delete).await.map(|()| Reply::NoContent)
}

fn id(call: &Call) -> Result<u32, Failure> {
    call.segment("key").parse().map_err(|_| Failure::NOT_FOUND)
}

/// Edits a zone's keys, all or nothing.
pub async fn change(
    call: &Call,
    apex: Name,
    edit: impl Fn(&mut SigningKeys) -> Result<(), Failure> + Send + Sync + 'static,
) -> Result<(), Failure> {
    let must_be_signed = call.service.config.sign.contains(&apex);
    let name = apex.clone();
    let edit = move |state: &mut Written| {
        let mut keys = state.signing_keys_of(&apex);
        edit(&mut keys)?;
        if must_be_signed && !keys.are_active() {
            return Err(
                format!("{apex} is under {}; activate another key first", Setting::Sign).into()
            );
        }
        state.set_signing_keys(&apex, keys);
        Ok(())
    };
    change_state(call, name, edit).await
}

/// Changes a zone's keys, and then has the zone note that: its serial, whether it is signed, and the
/// ids that are used up.
pub async fn change_state<T: Send + 'static>(
    call: &Call,
    apex: Name,
    edit: impl Fn(&mut Written) -> Result<T, Failure> + Send + Sync + 'static,
) -> Result<T, Failure> {
    let name = apex.clone();
    let checked = move |state: &mut Written| {
        let before = state.signing_keys_of(&name);
        let result = edit(state)?;
        let after = state.signing_keys_of(&name);
        if after.are_active() && !after.0.iter().any(|key| key.is_active && key.is_published) {
            return Err(
                format!("{name} would have no key that is both active and published").into()
            );
        }
        Ok::<_, Failure>((result, before, after))
    };
    let (result, before, after) = call.service.storage.change(Scope::Keys, checked).await?;
    let is_marked = after.are_active() && !call.service.storage.is_local();
    let note = move |open: &mut OpenZone<'_>| {
        let metadata = &mut open.zone.header.metadata;
        metadata.set_signed(is_marked);
        before.0.iter().filter(|key| after.0.iter().all(|it| it.id != key.id)).for_each(|key| {
            metadata.note_key_id(key.id);
        });
        if before != after && (before.are_active() || after.are_active()) {
            open.reserve_serial();
        }
        Ok(())
    };
    match call.service.change_zone(&apex, note).await {
        // The keys of a zone that has just been deleted.
        Err(Failure { status: StatusCode::NOT_FOUND, .. }) => Ok(result),
        noted => noted.map(|()| result),
    }
}

fn shown(zone: &WrittenZone, keys: &SigningKeys, key: &SigningKey) -> Value {
    let (dnskey, role) = (key.dnskey(), keys.role(key));
    let mut shown = json!({
        "type": "Cryptokey",
        "id": key.id,
        "keytype": role.to_string(),
        "active": key.is_active,
        "published": key.is_published,
        "flags": key.flags,
        "algorithm": key.private.algorithm.to_string(),
        "bits": key.private.bits,
        "dnskey": rdata::to_text(RecordType::DNSKEY, &dnskey.0),
    });
    let digests = |types: &[u8]| -> Value {
        let all = types.iter().filter_map(|&digest_type| dnskey.ds(zone.apex.wire(), digest_type));
        all.map(|ds| rdata::to_text(RecordType::DS, &ds)).collect()
    };
    if role != Role::Zsk {
        shown["ds"] = digests(&DIGEST_TYPES);
        if let Some(types) = zone.header.metadata.digest_types() {
            shown["cds"] = digests(&types);
        }
    }
    shown
}

fn revealed(zone: &WrittenZone, keys: &SigningKeys, id: u32) -> Result<Value, Failure> {
    let key = keys.0.iter().find(|key| key.id == id).ok_or(Failure::NOT_FOUND)?;
    let mut shown = shown(zone, keys, key);
    shown["privatekey"] = key.private.reveal().into();
    Ok(shown)
}

/// The key that a request brings or asks for.
async fn read_key(call: &Call) -> Result<SigningKey, Failure> {
    let body = call.json()?;
    let flags = match fields::text(&body, "keytype")? {
        "ksk" | "csk" => SigningKey::ENTRY_POINT_FLAGS,
        "zsk" => SigningKey::ZONE_FLAGS,
        other => return Err(format!("Invalid keytype {other:?}; use csk, ksk or zsk").into()),
    };
    let is_active = fields::flag(&body, "active")?.unwrap_or(false);
    let is_published = fields::flag(&body, "published")?.unwrap_or(true);
    let private = call.service.feed.tasks().blocking(move || private_key(&body)).await?.into();
    Ok(SigningKey { id: 0, flags, is_active, is_published, private })
}

fn private_key(body: &Value) -> Result<PrivateKey, Invalid> {
    let given = fields::optional_text(body, "privatekey")?;
    match given.or(fields::optional_text(body, "content")?) {
        Some(_) if !body["bits"].is_null() || !body["algorithm"].is_null() => {
            Err("Either you submit just the 'privatekey' field, or bits and algorithm".into())
        }
        Some(text) => text.parse().map_err(|why| {
            invalid!("Key could not be parsed. Make sure your key format is correct. Here {why}")
        }),
        None => {
            let bits = fields::number(body, "bits", u32::MAX);
            let bits = bits.map_err(|_| "'bits' must be a positive integer value")?;
            let bits = bits.filter(|&bits| bits > 0).map(|bits| bits as usize);
            let algorithm = match &body["algorithm"] {
                Value::Null => Ok(Algorithm::EcdsaP256Sha256),
                Value::String(name) => name.parse(),
                number => number.to_string().parse(),
            };
            let algorithm = algorithm.map_err(|why| format!("Unknown algorithm: {why}"))?;
            PrivateKey::generate(algorithm, bits).map_err(|why| match bits {
                Some(_) => {
                    invalid!("The algorithm does not support the given bit size. Here {why}")
                }
                None => invalid!("This key requires the size (in bits) to be passed: {why}"),
            })
        }
    }
}

//! TSIG keys. Those from key files are listed, but their secrets are neither shown nor changed.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::reply::{Failure, Reply};
use super::{Call, fields, to_id};
use crate::dns::name::Name;
use crate::dns::tsig::{Algorithm, Key};
use crate::invalid::Invalid;
use crate::storage::Scope;
use crate::storage::model::Written;

fn shown(key: &Key, with_secret: bool) -> Value {
    json!({
        "id": to_id(&key.name),
        "name": key.name.host(),
        "algorithm": key.algorithm.to_string(),
        "key": if with_secret { key.secret_base64() } else { String::new() },
        "type": "TSIGKey",
    })
}

fn is_from_file(call: &Call, name: &Name) -> bool {
    call.service.keyring.load().tsig.contains_key(name)
}

fn check_writable(call: &Call, name: &Name) -> Result<(), Invalid> {
    if is_from_file(call, name) {
        return Err(invalid!("the key {} comes from a key file and is read-only", name.host()));
    }
    Ok(())
}

fn taken(name: &Name) -> Failure {
    Failure::new(StatusCode::CONFLICT, format!("a TSIG key named {} exists", name.host()))
}

pub async fn list(call: &Call) -> Result<Reply, Failure> {
    let state = call.service.storage.latest(Some(Scope::Keys)).await?;
    let keyring = call.service.keyring.load();
    let keys: BTreeMap<_, _> = state.keys.iter().chain(&keyring.tsig).collect();
    Ok(Reply::Json(keys.values().map(|key| shown(key, false)).collect()))
}

pub async fn get(call: &Call, name: Name) -> Result<Reply, Failure> {
    let state = call.service.storage.latest(Some(Scope::Keys)).await?;
    let key = call.service.key(&name, &state).ok_or(Failure::NOT_FOUND)?;
    Ok(Reply::Json(shown(&key, !is_from_file(call, &name))))
}

pub async fn create(call: &Call) -> Result<Reply, Failure> {
    let body = call.json()?;
    let name = fields::name(fields::text(&body, "name")?)?;
    let secret = fields::optional_text(&body, "key")?.filter(|secret| !secret.is_empty());
    let status = secret.map_or(StatusCode::BAD_REQUEST, |_| StatusCode::UNPROCESSABLE_ENTITY);
    let algorithm = fields::text(&body, "algorithm")?.parse::<Algorithm>();
    let algorithm = algorithm.map_err(|why| Failure::new(status, why))?;
    if is_from_file(call, &name) {
        return Err(taken(&name));
    }
    let key = match secret {
        None => Key::generate(name, algorithm)
            .map_err(|why| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, why.to_string()))?,
        Some(secret) => Key::from_base64(name, algorithm, secret)?,
    };
    let edit = move |state: &mut Written| match state.keys.insert(key.name.clone(), key.clone()) {
        Some(_) => Err(taken(&key.name)),
        None => Ok(Reply::Created(shown(&key, true))),
    };
    call.service.storage.change(Scope::Keys, edit).await
}

pub async fn replace(call: &Call, name: Name) -> Result<Reply, Failure> {
    let body = call.json()?;
    let new_name = fields::optional_text(&body, "name")?.map(fields::name).transpose()?;
    let new_name = new_name.unwrap_or(name.clone());
    check_writable(call, &name)?;
    check_writable(call, &new_name)?;
    let edit = move |state: &mut Written| {
        let old = state.keys.remove(&name).ok_or(Failure::NOT_FOUND)?;
        let algorithm = fields::optional_text(&body, "algorithm")?.map(str::parse).transpose()?;
        let secret = fields::optional_text(&body, "key")?;
        let secret = secret.map_or_else(|| old.secret_base64(), str::to_owned);
        let key = Key::from_base64(new_name.clone(), algorithm.unwrap_or(old.algorithm), &secret)?;
        match state.keys.insert(new_name.clone(), key.clone()) {
            Some(_) => Err(taken(&new_name)),
            None => Ok(Reply::Json(shown(&key, true))),
        }
    };
    call.service.storage.change(Scope::Keys, edit).await
}

pub async fn delete(call: &Call, name: Name) -> Result<Reply, Failure> {
    check_writable(call, &name)?;
    let edit = move |state: &mut Written| {
        state.keys.remove(&name).map(|_| Reply::NoContent).ok_or(Failure::NOT_FOUND)
    };
    call.service.storage.change(Scope::Keys, edit).await
}

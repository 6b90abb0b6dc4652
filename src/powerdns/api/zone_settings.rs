//! The settings that come with a new zone, or in a PUT.

use std::net::SocketAddr;

use serde_json::Value;

use super::reply::Failure;
use super::{Call, fields, from_id, unsupported};
use crate::invalid::Invalid;
use crate::setting::Setting;
use crate::storage::model::{Header, Kind};
use crate::storage::{Scope, metadata};
use crate::text::values::parse_server;

const MAX_ACCOUNT: usize = 255;
const MAX_PRIMARIES: usize = 16;

/// Fields that must be absent, false or empty, and what they would ask for.
const UNSUPPORTED: [(&str, &str); 2] =
    [("presigned", "writing another signer's DNSSEC records is"), ("catalog", "catalog zones are")];

/// What a request sets. What is `None` stays as it is.
pub struct ZoneSettings {
    pub kind: Option<Kind>,
    primaries: Option<Vec<SocketAddr>>,
    account: Option<String>,
    /// The settings that PowerDNS, too, keeps as metadata.
    metadata: Vec<(&'static str, Vec<String>)>,
}

impl ZoneSettings {
    pub async fn read(call: &Call, body: &Value) -> Result<Self, Failure> {
        let kind = fields::optional_text(body, "kind")?.map(Kind::parse).transpose()?;
        if let Some((key, subject)) = UNSUPPORTED.iter().find(|(key, _)| is_set(&body[key])) {
            return Err(format!("{}; leave {key:?} out", unsupported(subject)).into());
        }
        let account = fields::optional_text(body, "account")?.map(str::to_owned);
        if account.as_ref().is_some_and(|account| account.len() > MAX_ACCOUNT) {
            return Err(format!("\"account\" is limited to {MAX_ACCOUNT} bytes").into());
        }
        let mut metadata = Vec::new();
        for (field, kind) in
            [("soa_edit_api", metadata::API_SERIAL_RULE), ("soa_edit", metadata::SERIAL_EDIT)]
        {
            if let Some(rule) = fields::optional_text(body, field)? {
                let values = Some(rule.to_owned()).filter(|rule| !rule.is_empty());
                metadata.push((kind, values.into_iter().collect()));
            }
        }
        if let Some(rectify) = fields::flag(body, "api_rectify")? {
            metadata.push((metadata::API_RECTIFY, vec![u8::from(rectify).to_string()]));
        }
        for (field, kind) in [
            ("master_tsig_key_ids", metadata::TRANSFER_KEYS),
            ("slave_tsig_key_ids", metadata::PRIMARY_KEY),
        ] {
            if let Some(ids) = fields::texts(body, field)? {
                metadata.push((kind, known_keys(call, &ids).await?));
            }
        }
        let primaries =
            fields::texts(body, "masters")?.as_deref().map(read_primaries).transpose()?;
        Ok(Self { kind, primaries, account, metadata })
    }

    pub fn apply(&self, header: &mut Header) -> Result<(), Invalid> {
        let (kind, following) = (self.kind.unwrap_or(header.kind), &mut header.following);
        let primaries = self.primaries.clone().unwrap_or(following.primaries.clone());
        if following.is_configured && (kind, &primaries) != (header.kind, &following.primaries) {
            return Err(invalid!("the zone's kind and masters are set by {}", Setting::Secondary));
        } else if kind == Kind::Slave && !header.own_zone {
            return Err("a zone in zonelet's config cannot become a secondary zone".into());
        } else if kind != header.kind {
            following.checked_at = 0;
        }
        (header.kind, following.primaries) = (kind, primaries);
        if let Some(account) = &self.account {
            header.account.clone_from(account);
        }
        self.metadata
            .iter()
            .try_for_each(|(kind, values)| header.metadata.set(kind, values.clone()))
    }
}

fn read_primaries(texts: &[String]) -> Result<Vec<SocketAddr>, Invalid> {
    if texts.len() > MAX_PRIMARIES {
        return Err(invalid!("\"masters\" is limited to {MAX_PRIMARIES} addresses"));
    }
    texts.iter().map(|text| parse_server(text, 53)).collect()
}

fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Number(_) | Value::Object(_) => true,
    }
}

async fn known_keys(call: &Call, ids: &[String]) -> Result<Vec<String>, Failure> {
    let find = |id: &String| call.service.key(&from_id(id)?, &call.service.storage.served());
    if ids.iter().any(|id| find(id).is_none()) {
        // It may be new on another replica. Without rights on the Secret, it is just unknown.
        _ = call.service.storage.latest(Some(Scope::Keys)).await;
    }
    let name = |id| {
        find(id).map(|key| key.name.to_string()).ok_or(invalid!("no TSIG key is named {id:?}"))
    };
    Ok(ids.iter().map(name).collect::<Result<_, Invalid>>()?)
}

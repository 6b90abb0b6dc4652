//! The stored forms of zones and keys: JSON, as values in redb or as objects in the cluster.

use std::collections::BTreeMap;

use data_encoding::{BASE64, HEXLOWER};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::dns::name::{self, Name};
use crate::dns::tsig;
use crate::invalid::Invalid;
use crate::storage::content;
use crate::storage::model::{Comment, Record, RecordSet, Sets, Written, WrittenZone};
use crate::storage::signing_key::{SigningKey, SigningKeys};

/// The Secret that holds the API's TSIG keys and the signing keys, and its entry.
pub const KEYS_OBJECT: &str = "zonelet-tsig-keys";
pub const KEYS_ENTRY: &str = "keys.json";
/// A Secret of format 1 has no signing keys.
const KEYS_FORMAT: u32 = 2;
pub const COMPONENT_LABEL: &str = "app.kubernetes.io/component";
pub const LABELS: [(&str, &str); 2] =
    [("app.kubernetes.io/managed-by", "zonelet"), (COMPONENT_LABEL, "records")];

/// A format is raised whenever an earlier release would misread what is stored.
pub fn check_version(found: u32, newest: u32) -> Result<(), Invalid> {
    if (1..=newest).contains(&found) {
        return Ok(());
    }
    let known = if newest == 1 { "format 1".into() } else { format!("formats 1 to {newest}") };
    Err(invalid!(
        "it has format {found}, and this release reads {known}; use the release that wrote it"
    ))
}

/// Reads a name as `Display` wrote it, whatever bytes it holds.
pub fn read_name(text: &str) -> Result<Name, Invalid> {
    let mut wire = Vec::new();
    name::parse_into(text.as_bytes(), &[0], &mut wire).map_err(|why| format!("{text:?}: {why}"))?;
    Ok(Name::from_wire(&wire))
}

pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("stored forms have only strings as keys")
}

pub fn from_json<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Invalid> {
    serde_json::from_str(text).map_err(Invalid::from_error)
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredSet {
    #[serde(rename = "type")]
    rtype: String,
    ttl: u32,
    records: Vec<String>,
    /// Positions in `records`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    disabled: Vec<usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    comments: Vec<Comment>,
}

impl StoredSet {
    pub fn all_of(sets: &Sets) -> Vec<Self> {
        let stored = |RecordSet { rtype, ttl, records, comments }| Self {
            rtype: rtype.to_string(),
            ttl,
            disabled: (0..records.len()).filter(|&at| records[at].disabled).collect(),
            records: records.into_iter().map(|record| record.content).collect(),
            comments,
        };
        sets.unpack().into_iter().map(stored).collect()
    }

    /// Replaces one name's sets in `zone`.
    pub fn restore(zone: &mut WrittenZone, name: &str, sets: Vec<Self>) -> Result<(), Invalid> {
        let name = read_name(name)?;
        let read = |set: Self| {
            let rtype = set.rtype.parse()?;
            let record = |(at, content): (usize, String)| {
                let value = content::parse_stored(rtype, &content);
                let value = value.map_err(|why| format!("{name} {rtype}: {why}"))?;
                Ok(Record { content, value, disabled: set.disabled.contains(&at) })
            };
            let records = set.records.into_iter().enumerate().map(record);
            let records = records.collect::<Result<_, Invalid>>()?;
            Ok(RecordSet { rtype, ttl: set.ttl, records, comments: set.comments })
        };
        let sets = sets.into_iter().map(read).collect::<Result<_, Invalid>>()?;
        zone.put(&name, sets).map_err(Invalid::from_error)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredKey {
    algorithm: String,
    secret: String,
}

impl StoredKey {
    pub fn of(key: &tsig::Key) -> Self {
        Self { algorithm: key.algorithm.to_string(), secret: key.secret_base64() }
    }

    pub fn restore(&self, name: &str) -> Result<(Name, tsig::Key), Invalid> {
        let key = tsig::Key::from_base64(read_name(name)?, self.algorithm.parse()?, &self.secret)?;
        Ok((key.name.clone(), key))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredSigningKey {
    id: u32,
    flags: u16,
    active: bool,
    published: bool,
    private: String,
}

impl StoredSigningKey {
    pub fn all_of(keys: &SigningKeys) -> Vec<Self> {
        let stored = |key: &SigningKey| Self {
            id: key.id,
            flags: key.flags,
            active: key.is_active,
            published: key.is_published,
            private: key.private.reveal(),
        };
        keys.0.iter().map(stored).collect()
    }

    pub fn restore(apex: &str, stored: &[Self]) -> Result<(Name, SigningKeys), Invalid> {
        let mut keys = SigningKeys::default();
        for &Self { id, flags, active: is_active, published: is_published, ref private } in stored {
            let private = private.parse().map_err(|why| format!("key {id} of {apex}: {why}"))?;
            let private = std::sync::Arc::new(private);
            keys.add(SigningKey { id, flags, is_active, is_published, private })?;
        }
        Ok((read_name(apex)?, keys))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct KeysDocument {
    format: u32,
    keys: BTreeMap<String, StoredKey>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    signing_keys: BTreeMap<String, Vec<StoredSigningKey>>,
}

/// The name of a zone's ConfigMap: readable where it can be, and unique by its digest.
pub fn object_name(apex: &Name) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '-' };
    let readable: String = apex.host().chars().take(40).map(plain).collect();
    format!("zonelet-zone-{readable}-{}", digest(apex))
}

pub fn digest(apex: &Name) -> String {
    HEXLOWER.encode(&Sha256::digest(apex.wire())[..8])
}

pub fn object(kind: &str, name: &str, data: Value) -> Value {
    let metadata = json!({ "name": name, "labels": BTreeMap::from(LABELS) });
    json!({ "apiVersion": "v1", "kind": kind, "metadata": metadata, "data": data })
}

/// The keys of both kinds, as [`read_keys`] takes them.
pub fn keys_json(state: &Written) -> String {
    let keys = state.keys.iter().map(|(name, key)| (name.to_string(), StoredKey::of(key)));
    let stored = |(apex, keys): (&Name, _)| (apex.to_string(), StoredSigningKey::all_of(keys));
    to_json(&KeysDocument {
        format: KEYS_FORMAT,
        keys: keys.collect(),
        signing_keys: state.signing_keys.iter().map(stored).collect(),
    })
}

/// The Secret that holds the keys of both kinds.
pub fn keys_object(state: &Written) -> Value {
    let document = keys_json(state);
    object("Secret", KEYS_OBJECT, json!({ KEYS_ENTRY: BASE64.encode(document.as_bytes()) }))
}

/// The version is read first, so that a later format is not taken for damage.
pub fn read_document<T: DeserializeOwned>(text: &str, newest: u32) -> Result<T, Invalid> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    check_version(from_json::<Versioned>(text)?.format, newest)?;
    from_json(text)
}

/// Reads the decoded [`KEYS_ENTRY`] of the Secret. An error quotes nothing, as the text is secret.
pub fn read_keys(text: &str, state: &mut Written) -> Result<(), Invalid> {
    let document: KeysDocument = read_document(text, KEYS_FORMAT)
        .map_err(|_| format!("it holds no keys in format 1 or {KEYS_FORMAT}"))?;
    let keys = document.keys.iter().map(|(name, key)| key.restore(name));
    let signing =
        document.signing_keys.iter().map(|(apex, it)| StoredSigningKey::restore(apex, it));
    (state.keys, state.signing_keys) =
        (keys.collect::<Result<_, _>>()?, signing.collect::<Result<_, _>>()?);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_that_was_stored_while_its_type_was_unknown_still_loads() {
        let sets = r#"[{"type": "TYPE104", "ttl": 5, "records": ["\\# 1 ff"]}]"#;
        let mut zone = WrittenZone::new(read_name("a.test.").unwrap());
        StoredSet::restore(&mut zone, "a.test.", serde_json::from_str(sets).unwrap()).unwrap();
        let (_, set) = zone.all_sets().next().unwrap();
        assert_eq!((set.rtype.to_string(), &set.records[0].value), ("NID".into(), &vec![0xff]));
    }
}

//! Gardener's `DNSRecord`: its spec and status, and whether it is one of zonelet's mirrors.

use jiff::Timestamp;
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::Value;

use super::contract::{self, Phase, Request, Status};
use super::json::{SpecAndStatus, parse};
use super::raw::{MANAGER, RawObject};
use crate::invalid::Invalid;
use crate::sources::kubernetes::config::{Class, Config};

#[derive(Debug, Clone)]
pub struct DnsRecord {
    pub spec: RecordSpec,
    pub status: Status,
    pub request: Option<Request>,
    pub requested_at: Option<Timestamp>,
    pub finalizers: Box<[String]>,
    /// Whether zonelet wrote the status.
    pub has_our_status: bool,
    /// Whether another provider has reported on it since.
    has_foreign_status: bool,
    /// Set if it is a mirror of this install.
    pub mirror: Option<Mirror>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RecordSpec {
    pub r#type: Box<str>,
    pub class: Option<Box<str>>,
    pub name: Box<str>,
    pub record_type: Box<str>,
    pub values: Box<[Box<str>]>,
    pub ttl: Option<i64>,
    pub zone: Option<Box<str>>,
    pub region: Option<Box<str>>,
    pub secret_ref: Option<SecretRef>,
    /// Why the other fields, but for type and class, are missing.
    #[serde(skip)]
    pub unreadable: Option<Box<str>>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct SecretRef {
    pub name: Box<str>,
}

#[derive(Debug, Clone)]
pub struct Mirror {
    /// The name and UID of the Ingress that controls it.
    pub owner: Option<(Box<str>, Box<str>)>,
    pub has_labels: bool,
    pub confirms_deletion: bool,
}

impl Mirror {
    fn recognize(raw: &RawObject, provider: &str, config: &Config) -> Option<Self> {
        let has = |(key, value)| raw.labels().get(key).is_some_and(|set| set == value);
        let owner = raw.owner_references().iter().find(|owner| owner.kind == "Ingress");
        let mut managers = raw.managers().map(|(manager, _)| manager);
        let is_ours = match managers.find_map(|name| name.strip_prefix(contract::MIRROR_MANAGER)) {
            Some(applied_as) => config.owns_type(applied_as),
            None => {
                let is_mirror_type =
                    config.mirror_type.as_ref().is_some_and(|it| it.as_str() == provider);
                (config.owns_type(provider) || is_mirror_type)
                    && owner.is_some()
                    && has(contract::MIRROR_LABELS[0])
            }
        };
        let owner = owner.filter(|owner| owner.controller == Some(true));
        let confirmation = raw.annotations().get(contract::CONFIRMATION);
        is_ours.then(|| Self {
            owner: owner.map(|owner| (owner.name.as_str().into(), owner.uid.as_str().into())),
            has_labels: contract::MIRROR_LABELS.into_iter().all(has),
            confirms_deletion: confirmation.is_some_and(|value| value == "true"),
        })
    }
}

impl DnsRecord {
    pub fn parse(raw: &RawObject, config: &Config) -> Result<Self, Invalid> {
        let json = &raw.json;
        let (spec, status) = match parse::<SpecAndStatus<RecordSpec, Status>>(json) {
            Ok(SpecAndStatus { spec, status }) => (spec, status),
            Err(_) => salvage(json)?,
        };
        let annotation = |key| raw.annotations().get(key);
        Ok(Self {
            request: annotation(contract::OPERATION).and_then(|text| Request::parse(text)),
            requested_at: annotation(contract::TIMESTAMP).and_then(|text| text.parse().ok()),
            finalizers: raw.finalizers().into(),
            has_our_status: raw.has_our_status(),
            has_foreign_status: status.last_operation.is_some() && raw.has_foreign_status(),
            mirror: Mirror::recognize(raw, &spec.r#type, config),
            spec,
            status,
        })
    }

    /// The Ingress that this record mirrors, or whose mirror would have its name.
    pub fn ingress<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        let owner = self.mirror.as_ref().and_then(|mirror| mirror.owner.as_ref());
        let stem = name.strip_suffix("-aaaa").or(name.strip_suffix("-cname")).unwrap_or(name);
        let is_hash = |hash: &str| hash.len() == 8 && hash.bytes().all(|b| b.is_ascii_hexdigit());
        let named = stem.rsplit_once('-').filter(|(_, hash)| is_hash(hash));
        owner.map(|(ingress, _)| &**ingress).or(named.map(|(ingress, _)| ingress))
    }

    /// Whether this install writes the record's status. An unknown class is an error, which the
    /// owner of the default class reports.
    pub fn is_handled(&self, config: &Config) -> bool {
        let class = self.spec.class().unwrap_or(Class::Shoot);
        let is_named = config.takes_over_dnsrecords() || *self.spec.r#type == *MANAGER;
        (is_named || !self.has_foreign_status)
            && config.owns_type(&self.spec.r#type)
            && config.dnsrecord_classes.contains(&class)
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|name| name == contract::FINALIZER)
    }

    pub fn phase(&self, deleting: bool) -> Phase {
        Phase::of(self.request, &self.status, deleting)
    }
}

impl RecordSpec {
    pub fn class(&self) -> Option<Class> {
        self.class.as_deref().map_or(Some(Class::Shoot), |class| class.parse().ok())
    }
}

/// Reads what it can of a record that does not parse, which still needs a status and must not be
/// stuck with its finalizer. A status that makes no sense is written anew.
fn salvage(json: &str) -> Result<(RecordSpec, Status), Invalid> {
    let SpecAndStatus::<Value, Value> { spec: fields, status } = parse(json)?;
    let spec = parse::<SpecAndStatus<RecordSpec, Value>>(json).map(|both| both.spec);
    let spec = spec.unwrap_or_else(|cause| RecordSpec {
        r#type: fields["type"].as_str().unwrap_or_default().into(),
        class: fields["class"].as_str().map(Into::into),
        unreadable: Some((*cause).into()),
        ..RecordSpec::default()
    });
    Ok((spec, parse(&status.to_string()).unwrap_or_default()))
}

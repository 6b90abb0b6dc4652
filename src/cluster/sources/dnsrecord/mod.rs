//! Gardener's `DNSRecord`: one record set, checked by the rules of Gardener's webhook.

pub(in crate::cluster) mod contract;

use std::net::{Ipv4Addr, Ipv6Addr};

use clap::ValueEnum;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use self::contract::{Operation, Phase, Request, Status};
use super::Reading;
use super::hosts::{parse_alias, parse_host};
use crate::cluster::config::{Class, Config, is_label};
use crate::cluster::object::{Halves, Metadata, Object, parse};
use crate::name::Name;
use crate::rdata::{self, MAX_TTL};
use crate::record_type::RecordType;
use crate::store::{Claim, Rank};

#[derive(Debug, Clone)]
pub(in crate::cluster) struct DnsRecord {
    pub spec: Spec,
    pub status: Status,
    pub request: Option<Request>,
    pub requested_at: Option<Timestamp>,
    pub finalizers: Box<[String]>,
    /// Set if it is a mirror of this install.
    pub mirror: Option<Mirror>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::cluster) struct Spec {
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
    unreadable: Option<Box<str>>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(in crate::cluster) struct SecretRef {
    pub name: Box<str>,
}

#[derive(Debug, Clone)]
pub(in crate::cluster) struct Mirror {
    /// The name and UID of the Ingress that controls it.
    pub owner: Option<(Box<str>, Box<str>)>,
    pub has_labels: bool,
    pub confirms_deletion: bool,
}

impl Mirror {
    fn recognize(metadata: &Metadata, provider: &str, config: &Config) -> Option<Self> {
        let has = |(key, value)| metadata.labels.get(key).is_some_and(|set| set == value);
        let owner = metadata.owner_references.iter().find(|owner| owner.kind == "Ingress");
        let mut managers = metadata.managed_fields.iter().map(|by| &by.manager);
        let is_ours = match managers.find_map(|name| name.strip_prefix(contract::MIRROR_MANAGER)) {
            Some(applied_as) => config.owns_type(applied_as),
            None => {
                config.owns_type(provider) && owner.is_some() && has(contract::MIRROR_LABELS[0])
            }
        };
        let owner = owner.filter(|owner| owner.controller);
        let confirmation = metadata.annotations.get(contract::CONFIRMATION);
        is_ours.then(|| Self {
            owner: owner.map(|owner| (owner.name.as_str().into(), owner.uid.as_str().into())),
            has_labels: contract::MIRROR_LABELS.into_iter().all(has),
            confirms_deletion: confirmation.is_some_and(|value| value == "true"),
        })
    }
}

impl DnsRecord {
    pub fn parse(json: &str, metadata: &Metadata, config: &Config) -> Result<Self, String> {
        let (spec, status) = match parse::<Halves<Spec, Status>>(json) {
            Ok(Halves { spec, status }) => (spec, status),
            Err(_) => salvage(json)?,
        };
        let annotation = |key| metadata.annotations.get(key);
        Ok(Self {
            request: annotation(contract::OPERATION).and_then(|text| Request::parse(text)),
            requested_at: annotation(contract::TIMESTAMP).and_then(|text| text.parse().ok()),
            finalizers: metadata.finalizers.as_slice().into(),
            mirror: Mirror::recognize(metadata, &spec.r#type, config),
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
        config.owns_type(&self.spec.r#type) && config.dnsrecord_classes.contains(&class)
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|name| name == contract::FINALIZER)
    }

    pub fn phase(&self, object: &Object) -> Phase {
        Phase::of(self.request, &self.status, object.deleting)
    }

    pub(super) fn read(&self, object: &Object, reading: &mut Reading<'_>) {
        if self.mirror.is_some() {
            return;
        }
        match self.spec.claim() {
            Ok(claim) => reading.claims.sets.push(claim),
            Err(why) => {
                reading.invalid(&why);
                if let Ok(name) = parse_host(&self.spec.name) {
                    reading.note(&name, &format!("has this name, but {why}"));
                }
            }
        }
        let provider = &self.spec.r#type;
        match self.phase(object) {
            _ if provider.is_empty() => {}
            _ if !reading.config.owns_type(provider) => reading.withhold(&format!(
                "has this name, but --dnsrecord-type lacks its type {provider:?}"
            )),
            Phase::Run(Operation::Delete) => {
                reading.withhold("has this name, but is being deleted")
            }
            Phase::Waiting if self.status.last_operation.is_none() => {
                reading.withhold("has this name, but waits for Gardener to restore it");
            }
            _ => {}
        }
    }
}

impl Spec {
    fn class(&self) -> Option<Class> {
        Class::from_str(self.class.as_deref().unwrap_or("shoot"), false).ok()
    }

    fn claim(&self) -> Result<Claim, String> {
        let is_empty = |field: Option<&str>| field.is_some_and(str::is_empty);
        if let Some(cause) = &self.unreadable {
            return Err(format!("it is skipped: {cause}"));
        } else if self.r#type.is_empty() {
            return Err("spec.type is missing; set it to one such as zonelet".into());
        } else if self.class().is_none() {
            return Err("spec.class must be garden, seed or shoot".into());
        } else if is_empty(self.secret_ref.as_ref().map(|secret| &*secret.name)) {
            return Err("spec.secretRef.name is empty; any name will do, as it is not read".into());
        } else if is_empty(self.region.as_deref()) {
            return Err("spec.region is empty; leave it out".into());
        }
        let rtype = match &*self.record_type {
            "A" => RecordType::A,
            "AAAA" => RecordType::AAAA,
            "CNAME" => RecordType::CNAME,
            "TXT" => RecordType::TXT,
            other => {
                return Err(format!(
                    "spec.recordType must be A, AAAA, CNAME or TXT, not {other:?}"
                ));
            }
        };
        let name = record_name(&self.name, rtype)?;
        let ttl = self.ttl.unwrap_or(contract::DEFAULT_TTL.into());
        let ttl = u32::try_from(ttl).ok().filter(|ttl| *ttl <= MAX_TTL);
        let ttl = ttl.ok_or(format!("spec.ttl must be 0 to {MAX_TTL}"))?;
        if self.values.is_empty() || rtype == RecordType::CNAME && self.values.len() > 1 {
            return Err("spec.values must hold at least one value, and for a CNAME just one".into());
        }
        let values = self.values.iter().map(|text| value(rtype, text, &name));
        let values = values.collect::<Result<_, _>>()?;
        let zone = self.zone.as_deref().map(|text| {
            parse_host(text).ok().filter(|zone| name.is_within(zone)).ok_or_else(|| {
                format!("spec.zone {text:?} is no zone that holds spec.name; leave it out")
            })
        });
        Ok(Claim { zone: zone.transpose()?, ..Claim::new(name, rtype, ttl, Rank::Record, values) })
    }
}

/// Reads what it can of a record that does not parse, which still needs a status and must not be
/// stuck with its finalizer. A status that makes no sense is written anew.
fn salvage(json: &str) -> Result<(Spec, Status), String> {
    let Halves::<Value, Value> { spec: fields, status } = parse(json)?;
    let spec = parse::<Halves<Spec, Value>>(json).map(|halves| halves.spec);
    let spec = spec.unwrap_or_else(|cause| Spec {
        r#type: fields["type"].as_str().unwrap_or_default().into(),
        class: fields["class"].as_str().map(Into::into),
        unreadable: Some(cause.into()),
        ..Spec::default()
    });
    Ok((spec, parse(&status.to_string()).unwrap_or_default()))
}

/// A name that Gardener accepts for a record of this type.
pub(in crate::cluster) fn record_name(text: &str, rtype: RecordType) -> Result<Name, String> {
    let prefix = if rtype == RecordType::TXT { "_" } else { "*." };
    let bare = text.strip_prefix(prefix).unwrap_or(text);
    let bare = bare.strip_suffix('.').unwrap_or(bare);
    if !bare.contains('.') || !bare.split('.').all(is_label) {
        return Err(format!(
            "spec.name {text:?} must be two or more labels of 1 to 63 lower-case letters, digits \
             and inner '-'; for {rtype} it may start with {prefix:?}"
        ));
    }
    text.parse().map_err(|why| format!("spec.name {text:?} is not a name: {why}"))
}

fn value(rtype: RecordType, text: &str, owner: &Name) -> Result<Vec<u8>, String> {
    let (value, wanted) = match rtype {
        RecordType::A => {
            (text.parse().ok().map(|ip: Ipv4Addr| ip.octets().into()), "an IPv4 address")
        }
        RecordType::AAAA => {
            (text.parse().ok().map(|ip: Ipv6Addr| ip.octets().into()), "an IPv6 address")
        }
        RecordType::CNAME => {
            let alias = parse_alias(text).filter(|alias| alias != owner);
            (alias.map(|alias| alias.wire().into()), "the name of another host")
        }
        _ => return Ok(rdata::txt(text.as_bytes())),
    };
    value
        .ok_or_else(|| format!("spec.values holds {text:?}, but recordType {rtype} takes {wanted}"))
}

//! Gardener's `DNSRecord`: one record set, checked by the rules of Gardener's webhook.

use std::net::{Ipv4Addr, Ipv6Addr};

use super::hosts::{parse_alias, parse_host};
use super::reading::Reading;
use crate::authority::store::{Claim, Rank};
use crate::dns::name::Name;
use crate::dns::rdata::{self, MAX_TTL};
use crate::dns::record_type::RecordType;
use crate::invalid::Invalid;
use crate::setting::Setting;
use crate::sources::kubernetes::config::is_label;
use crate::sources::kubernetes::object::contract::{self, Operation, Phase};
use crate::sources::kubernetes::object::{DnsRecord, Object, RecordSpec};
use crate::sources::kubernetes::warning::{Reason, Warning};

pub fn read(record: &DnsRecord, object: &Object, reading: &mut Reading<'_>) {
    if record.mirror.is_some() {
        return;
    }
    match claim(&record.spec) {
        Ok(claim) => {
            let zone = served_zone(&record.spec, reading);
            let has_moved = matches!(
                record.phase(object.deleting),
                Phase::Migrated | Phase::Run(Operation::Migrate)
            );
            let rank = if has_moved { Rank::Migrated } else { claim.rank };
            reading.claims.sets.push(Claim { zone, rank, ..claim });
        }
        Err(why) => {
            reading.invalid(&why);
            if let Ok(name) = parse_host(&record.spec.name) {
                reading.note(&name, &format!("has this name, but {why}"));
            }
        }
    }
    let provider = &record.spec.r#type;
    match record.phase(object.deleting) {
        _ if provider.is_empty() => {}
        _ if !reading.config.owns_type(provider) => reading.withhold(&format!(
            "has this name, but {} lacks its type {provider:?}",
            Setting::DnsrecordType
        )),
        Phase::Run(Operation::Delete) => reading.withhold("has this name, but is being deleted"),
        Phase::Waiting if record.status.last_operation.is_none() => {
            reading.withhold("has this name, but waits for Gardener to restore it");
        }
        _ => {}
    }
}

/// Other providers take their own id for a zone, and Gardener may have been told one.
fn served_zone(spec: &RecordSpec, reading: &mut Reading<'_>) -> Option<Name> {
    let text = spec.zone.as_deref()?;
    let zone = parse_host(text).ok().filter(|zone| reading.snapshot.zone(zone.wire()).is_some());
    if zone.is_none() {
        let message =
            format!("spec.zone {text:?} is ignored, as no served zone has that name; leave it out");
        reading.report(Warning::new(Reason::Ignored, &message));
    }
    zone
}

fn claim(spec: &RecordSpec) -> Result<Claim, Invalid> {
    let is_empty = |field: Option<&str>| field.is_some_and(str::is_empty);
    if let Some(cause) = &spec.unreadable {
        return Err(invalid!("it is skipped: {cause}"));
    } else if spec.r#type.is_empty() {
        return Err("spec.type is missing; set it to one such as zonelet".into());
    } else if spec.class().is_none() {
        return Err("spec.class must be garden, seed or shoot".into());
    } else if is_empty(spec.secret_ref.as_ref().map(|secret| &*secret.name)) {
        return Err("spec.secretRef.name is empty; any name will do, as it is not read".into());
    } else if is_empty(spec.region.as_deref()) {
        return Err("spec.region is empty; leave it out".into());
    }
    let rtype = match &*spec.record_type {
        "A" => RecordType::A,
        "AAAA" => RecordType::AAAA,
        "CNAME" => RecordType::CNAME,
        "TXT" => RecordType::TXT,
        other => {
            return Err(invalid!("spec.recordType must be A, AAAA, CNAME or TXT, not {other:?}"));
        }
    };
    let name = record_name(&spec.name, rtype)?;
    let ttl = spec.ttl.unwrap_or(contract::DEFAULT_TTL.into());
    let ttl = u32::try_from(ttl).ok().filter(|ttl| *ttl <= MAX_TTL);
    let ttl = ttl.ok_or(format!("spec.ttl must be 0 to {MAX_TTL}"))?;
    if spec.values.is_empty() || rtype == RecordType::CNAME && spec.values.len() > 1 {
        return Err("spec.values must hold at least one value, and for a CNAME just one".into());
    }
    let values = spec.values.iter().map(|text| value(rtype, text, &name));
    let values = values.collect::<Result<_, _>>()?;
    if is_empty(spec.zone.as_deref()) {
        return Err("spec.zone is empty; leave it out".into());
    }
    Ok(Claim::new(name, rtype, ttl, Rank::Record, values))
}

/// A name that Gardener accepts for a record of this type.
pub fn record_name(text: &str, rtype: RecordType) -> Result<Name, Invalid> {
    let prefix = if rtype == RecordType::TXT { "_" } else { "*." };
    let bare = text.strip_prefix(prefix).unwrap_or(text);
    let bare = bare.strip_suffix('.').unwrap_or(bare);
    if !bare.contains('.') || !bare.split('.').all(is_label) {
        return Err(invalid!(
            "spec.name {text:?} must be two or more labels of 1 to 63 lower-case letters, digits \
             and inner '-'; for {rtype} it may start with {prefix:?}"
        ));
    }
    text.parse().map_err(|why| invalid!("spec.name {text:?} is not a name: {why}"))
}

fn value(rtype: RecordType, text: &str, owner: &Name) -> Result<Vec<u8>, Invalid> {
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
    value.ok_or_else(|| {
        invalid!("spec.values holds {text:?}, but recordType {rtype} takes {wanted}")
    })
}

//! external-dns's `DNSEndpoint`: records of any type, in master-file form.

use std::net::IpAddr;

use super::hosts::{parse_alias, parse_host};
use super::reading::Reading;
use crate::authority::store::{Claim, Rank};
use crate::dns::name::Name;
use crate::dns::rdata::{self, MAX_TTL};
use crate::dns::record_type::RecordType;
use crate::invalid::Invalid;
use crate::sources::kubernetes::object::contract::DEFAULT_TTL;
use crate::sources::kubernetes::object::{DnsEndpoint, Endpoint};

pub fn read(object: &DnsEndpoint, reading: &mut Reading<'_>) {
    for (index, endpoint) in object.endpoints.iter().enumerate() {
        let read = endpoint.as_ref().map_err(Invalid::clone).and_then(|it| read_one(it, reading));
        if let Err(why) = read {
            reading.invalid(&format!("spec.endpoints[{index}] is skipped: {why}"));
            if let Some(name) = endpoint.iter().find_map(|it| parse_host(&it.dns_name).ok()) {
                reading.note(&name, &format!("has this name, but {why}"));
            }
        }
    }
}

fn read_one(endpoint: &Endpoint, reading: &mut Reading<'_>) -> Result<(), Invalid> {
    let name = parse_host(endpoint.dns_name.trim())
        .map_err(|why| format!("dnsName {:?} is not a name: {why}", endpoint.dns_name))?;
    let given = Some(endpoint.record_type.trim()).filter(|text| !text.is_empty());
    let given = given.map(str::parse::<RecordType>).transpose()?;
    if let Some(meta) = given.filter(|rtype| rtype.is_meta()) {
        return Err(invalid!("{meta} is no type of stored record; use one such as A or TXT"));
    }
    let ttl = match u32::try_from(endpoint.record_ttl) {
        // As for a `DNSRecord`, whose rank it shares.
        Ok(0) => DEFAULT_TTL,
        Ok(ttl @ ..=MAX_TTL) => ttl,
        _ => return Err(invalid!("recordTTL must be 0 to {MAX_TTL}, not {}", endpoint.record_ttl)),
    };
    if endpoint.targets.is_empty() {
        return Err("it has no targets".into());
    } else if given.is_some_and(RecordType::is_singleton) && endpoint.targets.len() > 1 {
        return Err(invalid!("a {} takes one target", endpoint.record_type));
    }

    let mut sets: Vec<Claim> = Vec::new();
    for target in &endpoint.targets {
        let rtype = given.unwrap_or_else(|| match target.parse() {
            Ok(IpAddr::V4(_)) => RecordType::A,
            Ok(IpAddr::V6(_)) => RecordType::AAAA,
            Err(_) => RecordType::CNAME,
        });
        match (value(rtype, target, &name), sets.iter_mut().find(|set| set.rtype == rtype)) {
            (Ok(_), Some(_)) if rtype.is_singleton() => {
                let host = name.host();
                reading.invalid(&format!(
                    "{host} {rtype} {target:?} is skipped: a {rtype} takes one target"
                ));
            }
            (Ok(value), Some(set)) => set.values.push(value),
            (Ok(value), None) => {
                sets.push(Claim::new(name.clone(), rtype, ttl, Rank::Record, vec![value]));
            }
            (Err(why), _) => {
                let host = name.host();
                reading.invalid(&format!("{host} {rtype} {target:?} is skipped: {why}"));
                reading.note(&name, &format!("has this name, but an invalid {rtype}: {why}"));
            }
        }
    }
    reading.claims.sets.extend(sets);
    Ok(())
}

fn value(rtype: RecordType, text: &str, owner: &Name) -> Result<Vec<u8>, Invalid> {
    match rtype {
        // Only text in quotes is in master-file form; other text is meant as it stands.
        RecordType::TXT | RecordType::SPF if !(text.starts_with('"') && text.ends_with('"')) => {
            Ok(rdata::txt(text.as_bytes()))
        }
        RecordType::CNAME => match parse_alias(text.trim()) {
            Some(alias) if alias != *owner => Ok(alias.wire().to_vec()),
            _ => Err("a CNAME takes the name of another host".into()),
        },
        _ => rdata::parse_alone(rtype, text).map_err(Invalid::from_error),
    }
}

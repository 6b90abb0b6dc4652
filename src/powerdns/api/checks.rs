//! What PowerDNS asks of a new write, beyond a sound zone. Stored records need not pass.

use crate::dns::name::{self, Name};
use crate::dns::record_type::RecordType;
use crate::storage::model::{RecordSet, WrittenZone};

/// Puts a set into the zone, if it passes.
pub fn put(zone: &mut WrittenZone, name: &Name, set: RecordSet) -> Result<(), String> {
    check(zone, name, &set).map_err(|why| format!("{name} {}: {why}", set.rtype))?;
    zone.put(name, set)
}

fn check(zone: &WrittenZone, name: &Name, set: &RecordSet) -> Result<(), String> {
    let is_apex = *name == zone.apex;
    let has = |rtype| zone.get(name, rtype).is_some_and(|other| !other.records.is_empty());
    match set.rtype {
        _ if set.records.is_empty() => Ok(()),
        RecordType::DS if is_apex => Err("a DS record belongs in the parent zone".into()),
        RecordType::DNSKEY if !is_apex => Err("a DNSKEY belongs at the zone's apex".into()),
        RecordType::NS if !is_apex && has(RecordType::DNAME) => Err(CLASH.into()),
        RecordType::DNAME if !is_apex && has(RecordType::NS) => Err(CLASH.into()),
        RecordType::NS | RecordType::MX | RecordType::SRV => {
            let (at, _) = set.rtype.names_in_data().unwrap_or_default();
            let odd = set.records.iter().find(|it| !it.value.get(at..).is_some_and(is_host_name));
            let why = "must name a host, in letters, digits and hyphens";
            odd.map_or(Ok(()), |record| Err(format!("{:?} {why}", record.content)))
        }
        _ => Ok(()),
    }
}

const CLASH: &str = "NS and DNAME records cannot share a name below the apex";

/// Labs have hosts with underscores, so they pass too.
fn is_host_name(wire: &[u8]) -> bool {
    name::labels(wire).flatten().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte))
}

//! What PowerDNS asks of a new write, beyond a sound zone. Stored records need not pass.

use super::reply::Failure;
use crate::dns::name::{self, Name};
use crate::dns::record_type::RecordType;
use crate::invalid::Invalid;
use crate::storage::edit::Edit;
use crate::storage::model::Record;

/// Checks records that are to be added to what the name has by now.
pub fn check(
    edit: &mut Edit<'_>,
    name: &Name,
    rtype: RecordType,
    records: &[Record],
) -> Result<(), Failure> {
    let why = check_records(edit, name, rtype, records);
    Ok(why.map_err(|why| format!("{name} {rtype}: {why}"))?)
}

fn check_records(
    edit: &mut Edit<'_>,
    name: &Name,
    rtype: RecordType,
    records: &[Record],
) -> Result<(), Invalid> {
    if records.is_empty() {
        return Ok(());
    }
    edit.check_place(name, rtype).map_err(|why| why.to_string())?;
    let is_apex = *name == edit.zone().apex;
    let has = |rtype| edit.types_at(name).contains(&rtype);
    match rtype {
        RecordType::DS if is_apex => Err("a DS record belongs in the parent zone".into()),
        RecordType::DNSKEY if !is_apex => Err("a DNSKEY belongs at the zone's apex".into()),
        RecordType::NS if !is_apex && has(RecordType::DNAME) => Err(CLASH.into()),
        RecordType::DNAME if !is_apex && has(RecordType::NS) => Err(CLASH.into()),
        RecordType::NS | RecordType::MX | RecordType::SRV => {
            let (at, _) = rtype.names_in_data().unwrap_or_default();
            let odd = records.iter().find(|it| !it.value.get(at..).is_some_and(is_host_name));
            let why = "must name a host, in letters, digits and hyphens";
            odd.map_or(Ok(()), |record| Err(invalid!("{:?} {why}", record.content)))
        }
        _ => Ok(()),
    }
}

const CLASH: &str = "NS and DNAME records cannot share a name below the apex";

/// Labs have hosts with underscores, so they pass too.
fn is_host_name(wire: &[u8]) -> bool {
    name::labels(wire).flatten().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte))
}

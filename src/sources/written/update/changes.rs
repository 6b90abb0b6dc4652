//! Turns the records of an update into an [`Edit`] (RFC 2136 section 3.4.2).

use crate::authority::store::Unsound;
use crate::dns::rdata::{self, MAX_TTL};
use crate::dns::record_type::RecordType;
use crate::dns::serial;
use crate::dns::wire::{WireRecord, class};
use crate::invalid::Invalid;
use crate::storage::content;
use crate::storage::edit::Edit;
use crate::storage::model::Record;

/// Applies well-formed changes, and returns those that were ignored for a clash with a CNAME.
pub fn apply<'a>(
    edit: &mut Edit<'_>,
    changes: &'a [WireRecord],
) -> Result<Vec<&'a WireRecord>, Invalid> {
    let mut ignored = Vec::new();
    for change @ WireRecord { name, rtype, value, .. } in changes {
        // A generated zone falls back on its generated SOA and NS, so only the others need a guard.
        let is_own_apex = *name == edit.zone().apex && edit.zone().header.own_zone;
        let is_vital = |rtype| is_own_apex && matches!(rtype, RecordType::SOA | RecordType::NS);
        match change.class {
            class::IN => match edit.check_place(name, *rtype) {
                Err(Unsound::ApexCname | Unsound::Beside(_)) => ignored.push(change),
                _ => add(edit, change)?,
            },
            class::ANY => {
                edit.delete(name, |it| [it, RecordType::ANY].contains(rtype) && !is_vital(it))
            }
            _ => {
                let (set, unwanted) = (edit.set(name, *rtype), rdata::identity(*rtype, value));
                let is_other = |it: &Record| rdata::identity(*rtype, &it.value) != unwanted;
                if !is_vital(*rtype) || set.enabled().any(is_other) {
                    set.remove(value);
                }
            }
        }
    }
    Ok(ignored)
}

fn add(
    edit: &mut Edit<'_>,
    WireRecord { name, rtype, ttl, value, .. }: &WireRecord,
) -> Result<(), Invalid> {
    let rtype = content::check_type(*rtype)?;
    let set = edit.set(name, rtype);
    if rtype == RecordType::SOA
        && let Some(old) = set.enabled().next().and_then(|old| rdata::soa::serial(&old.value))
        && rdata::soa::serial(value).is_some_and(|new| !serial::is_later(new, old))
    {
        return Ok(());
    }
    let record = Record::from_value(rtype, value.clone());
    if !record.reads_back(rtype) {
        return Err(invalid!("{name} {rtype}: its data has no text form"));
    }
    // RFC 2181 section 8.
    set.ttl = if *ttl > MAX_TTL { 0 } else { *ttl };
    if let Some(known) = set.get_mut(value) {
        known.disabled = false;
        return Ok(());
    }
    if rtype.is_singleton() {
        set.clear();
    }
    set.insert(record);
    Ok(())
}

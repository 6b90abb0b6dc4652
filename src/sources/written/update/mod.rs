//! Dynamic updates (RFC 2136). Section numbers are that RFC's.

mod changes;
mod prerequisites;

use std::sync::Arc;

use super::{OpenZone, Refusal, Service};
use crate::access::exchange::Denial;
use crate::access::{Access, Client};
use crate::authority::store::Snapshot;
use crate::dns::name::Name;
use crate::dns::rdata;
use crate::dns::record_type::RecordType;
use crate::dns::serial::{self, SerialRule};
use crate::dns::wire::{ExtendedError, Message, Rcode, WireRecord, class};
use crate::invalid::Invalid;
use crate::setting::Setting;
use crate::storage::edit::Edit;
use crate::storage::metadata;
use crate::storage::model::WrittenZone;

/// Carries out an update, all or nothing.
pub async fn apply(service: &Arc<Service>, message: Message, client: Client) -> Result<(), Denial> {
    let [(apex, RecordType::SOA, zone_class)] = &message.questions[..] else {
        return Err(Rcode::FORMERR.into());
    };
    if client.key.is_none() && service.config.allow_update.is_empty() {
        let detail = format!(
            "it is not signed; give the client a TSIG key, or set {}",
            Setting::AllowUpdate
        );
        return Err(Denial::refused("updates must be signed with a TSIG key").with(detail));
    }
    let key = client.key.as_ref().map_or("no key".into(), |key| format!("the key {}", key.host()));
    if *zone_class != class::IN {
        return Err(Denial::NO_SUCH_ZONE);
    }
    // Prerequisites are judged by what all sources serve.
    let is_undecided = |it: &WireRecord| service.feed.served().is_incomplete(it.name.wire());
    if !service.storage.has_loaded() || message.answers.iter().any(is_undecided) {
        return Err(Denial::LOADING);
    }
    let (apex, address) = (apex.clone(), client.address);
    let update = Update { service: service.clone(), apex: apex.clone(), message, client };
    let Effect { has_changed, ignored } =
        service.change_zone(&apex, move |open| update.apply(open)).await?;
    if has_changed {
        tracing::info!("{} was updated from {address} with {key}", apex.host());
    }
    if let Some((name, rtype)) = ignored.first() {
        tracing::warn!(
            "an update from {address} was applied without {} of its records, first {} {rtype}: \
             a CNAME cannot stand beside other records; delete one or the other first",
            ignored.len(),
            name.host()
        );
    }
    Ok(())
}

struct Update {
    service: Arc<Service>,
    apex: Name,
    message: Message,
    client: Client,
}

struct Effect {
    has_changed: bool,
    /// The records that clash with a CNAME.
    ignored: Vec<(Name, RecordType)>,
}

impl Update {
    fn apply(&self, open: &mut OpenZone<'_>) -> Result<Effect, Denial> {
        let (served, changes) = (open.served, &self.message.authorities);
        let served_zone = served.zone(self.apex.wire()).ok_or(Refusal::NoZone)?;
        open.check_writable()?;
        self.check_access(open.zone)?;
        prerequisites::check(served_zone, &self.message.answers)?;
        changes.iter().try_for_each(|change| check_form(&self.apex, change))?;

        let old = open.zone.clone();
        let ignored = open.edit(|edit| {
            let ignored = changes::apply(edit, changes).map_err(misfit)?;
            let mut added = changes.iter().filter(|change| change.class == class::IN);
            added.try_for_each(|change| check_reach(edit, served, change))?;
            Ok::<_, Denial>(ignored.into_iter().map(|it| (it.name.clone(), it.rtype)).collect())
        })?;
        let has_changed = *open.zone != old;
        if has_changed && open.zone.serial() == old.serial() {
            open.zone.step_serial(serial_rule(open.zone));
        }
        Ok(Effect { has_changed, ignored })
    }

    fn check_access(&self, zone: &WrittenZone) -> Result<(), Denial> {
        let (config, client) = (&self.service.config, &self.client);
        let access = Access { config, client, zone: &self.apex, metadata: &zone.header.metadata };
        let key = client.key.as_ref().map(Name::host).unwrap_or_default();
        let may_update = access.may_update();
        if !may_update && client.key.is_none() {
            return Err(Denial::refused("updates must be signed with a TSIG key").with(format!(
                "it is not signed, and {} lacks its address or the zone has {}",
                Setting::AllowUpdate,
                metadata::UPDATE_KEYS
            )));
        } else if !may_update {
            return Err(Denial::refused("this key may not update this zone").with(format!(
                "the key {key} may not update it; see [[dynamic.key]] in the config, and the \
                 zone's {} and {}",
                metadata::UPDATE_KEYS,
                metadata::ALLOW_UPDATE_FROM
            )));
        }
        match self.message.authorities.iter().find(|c| !access.may_change(&c.name, c.rtype)) {
            None => Ok(()),
            Some(WireRecord { name, rtype, .. }) => {
                let detail = format!("no [[dynamic.key]] lets the key {key} change {name} {rtype}");
                Err(Denial::refused("this key may not change this name or type").with(detail))
            }
        }
    }
}

impl From<Refusal> for Denial {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NoZone => Self::NO_SUCH_ZONE,
            Refusal::ReadOnly(_, why) => Self::refused("the zone is read-only").with(why.into()),
            other => misfit(Invalid::from_error(other)),
        }
    }
}

fn misfit(why: Invalid) -> Denial {
    let text = "a record does not fit the zone; the server's log says why";
    Denial::new(Rcode::REFUSED, ExtendedError::OTHER, text).with(why.to_string())
}

/// An update must move the serial (section 3.6), even where the API's changes do not.
fn serial_rule(zone: &WrittenZone) -> SerialRule {
    let rule = zone.serial_rule(metadata::UPDATE_SERIAL_RULE);
    let rule = rule.or(zone.serial_rule(metadata::API_SERIAL_RULE));
    let old = zone.serial().unwrap_or(0);
    let advances = |rule: &SerialRule| serial::is_later(zone.next_serial(old, *rule), old);
    rule.filter(advances).unwrap_or(SerialRule::Increase)
}

/// Section 3.4.1.
fn check_form(apex: &Name, change: &WireRecord) -> Result<(), Denial> {
    let WireRecord { name, rtype, class, ttl, value } = change;
    if !name.is_within(apex) {
        let text = "a name is outside the zone";
        return Err(Denial::new(Rcode::NOTZONE, ExtendedError::OTHER, text));
    }
    let is_sound = match *class {
        class::IN => !rtype.is_meta() && rdata::validate(*rtype, value).is_ok(),
        class::ANY => {
            *ttl == 0 && value.is_empty() && (*rtype == RecordType::ANY || !rtype.is_meta())
        }
        class::NONE => *ttl == 0 && !rtype.is_meta(),
        _ => false,
    };
    if is_sound { Ok(()) } else { Err(Rcode::FORMERR.into()) }
}

/// Refuses a record that an inner zone would hide, unless it is part of that zone's delegation.
fn check_reach(edit: &Edit<'_>, snapshot: &Snapshot, change: &WireRecord) -> Result<(), Denial> {
    let name = &change.name;
    let delegates = |inner: &Name| {
        let is_part = match change.rtype {
            RecordType::NS | RecordType::DS => name == inner,
            rtype => matches!(rtype, RecordType::A | RecordType::AAAA),
        };
        is_part && edit.types_at(inner).contains(&RecordType::NS)
    };
    match snapshot.zone_of(name.wire()).map(|closest| closest.apex()) {
        Some(inner) if *inner != edit.zone().apex && !delegates(inner) => {
            let denial =
                Denial::new(Rcode::NOTZONE, ExtendedError::OTHER, "a name is in an inner zone");
            Err(denial.with(format!("{name} belongs to the zone {inner}; update that one")))
        }
        _ => Ok(()),
    }
}

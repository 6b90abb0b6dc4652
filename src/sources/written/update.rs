//! Dynamic updates (RFC 2136). Section numbers are that RFC's.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::changes;
use crate::access::exchange::Denial;
use crate::access::{Access, Client};
use crate::authority::store::{Rank, Set, Snapshot, StoredZone};
use crate::dns::name::Name;
use crate::dns::rdata;
use crate::dns::record_type::RecordType;
use crate::dns::serial::{self, SerialRule};
use crate::dns::wire::{ExtendedError, Message, Rcode, WireRecord, class};
use crate::setting::Setting;
use crate::sources::written::{Service, seeded};
use crate::storage::model::{Written, WrittenZone};
use crate::storage::{Scope, metadata};

/// The [`rdata::identity`] of each record in a set.
type Values = BTreeSet<Vec<u8>>;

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
    let edit = move |state: &mut Written| update.edit(state);
    let Effect { has_changed, ignored } =
        service.storage.change(Scope::Zone(apex.clone()), edit).await?;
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
    fn edit(&self, state: &mut Written) -> Result<Effect, Denial> {
        let snapshot = self.service.feed.served();
        let origin = snapshot.zone(self.apex.wire()).and(state.origin(&self.apex, &snapshot));
        let origin = origin.ok_or(Denial::NO_SUCH_ZONE)?;
        if let Some(why) = origin.read_only_because() {
            return Err(Denial::refused("the zone is read-only").with(why.into()));
        }
        let old = state.zone(&self.apex);
        self.check_access(&old)?;
        check_prerequisites(&old, &snapshot, &self.message.answers)?;
        let changes = &self.message.authorities;
        changes.iter().try_for_each(|change| check_form(&self.apex, change))?;

        let mut zone = WrittenZone::clone(&old);
        let names = BTreeSet::from_iter(changes.iter().map(|change| &change.name));
        let seed = self.service.seed(&self.apex, origin);
        let ignored =
            seeded::edit(&mut zone, seed.as_deref(), &names, |zone| changes::apply(zone, changes));
        let ignored = ignored.map_err(|why| {
            let text = "a record does not fit the zone; the server's log says why";
            Denial::new(Rcode::REFUSED, ExtendedError::OTHER, text).with(why)
        })?;
        let ignored = ignored.into_iter().map(|it| (it.name.clone(), it.rtype)).collect();
        let mut added = changes.iter().filter(|change| change.class == class::IN);
        added.try_for_each(|change| check_reach(&zone, &snapshot, change))?;
        let has_changed = zone != *old;
        if has_changed {
            if zone.serial() == old.serial() {
                zone.step_serial(serial_rule(&zone));
            }
            state.insert(zone);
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

/// An update must move the serial (section 3.6), even where the API's changes do not.
fn serial_rule(zone: &WrittenZone) -> SerialRule {
    let rule = zone.serial_rule(metadata::UPDATE_SERIAL_RULE);
    let rule = rule.or(zone.serial_rule(metadata::API_SERIAL_RULE));
    let old = zone.serial().unwrap_or(0);
    let advances = |rule: &SerialRule| serial::is_later(zone.next_serial(old, *rule), old);
    rule.filter(advances).unwrap_or(SerialRule::Increase)
}

/// The sets of a name as a transfer would show them: those written, and those of other sources.
fn sets_at(zone: &WrittenZone, snapshot: &Snapshot, name: &Name) -> BTreeMap<RecordType, Values> {
    let node = snapshot.zone(zone.apex.wire()).and_then(|served| served.node(name.wire()));
    let served = node.into_iter().flat_map(|node| node.sets());
    let others = served.filter(|set| set.rank() != Rank::Fallback && !set.is_flattened());
    let written = zone.node(name).into_iter().flat_map(|node| node.sets());
    let values = |set: Set<'_>| {
        set.values().map(|value| rdata::identity(set.rtype(), value).into()).collect()
    };
    others.chain(written).map(|set| (set.rtype(), values(set))).collect()
}

/// Section 3.2.
fn check_prerequisites(
    zone: &WrittenZone,
    snapshot: &Snapshot,
    prerequisites: &[WireRecord],
) -> Result<(), Rcode> {
    let mut exact: BTreeMap<(&Name, RecordType), Values> = BTreeMap::new();
    let mut held = BTreeMap::new();
    for WireRecord { name, rtype, class, ttl, value } in prerequisites {
        let sets = held.entry(name).or_insert_with(|| sets_at(zone, snapshot, name));
        if *ttl != 0 {
            return Err(Rcode::FORMERR);
        } else if !name.is_within(&zone.apex) {
            return Err(Rcode::NOTZONE);
        } else if *class == class::IN {
            exact.entry((name, *rtype)).or_default().insert(rdata::identity(*rtype, value).into());
            continue;
        } else if !value.is_empty() || !matches!(*class, class::ANY | class::NONE) {
            return Err(Rcode::FORMERR);
        }
        let whole_name = *rtype == RecordType::ANY;
        let exists = if whole_name { !sets.is_empty() } else { sets.contains_key(rtype) };
        match (*class == class::ANY, exists, whole_name) {
            (true, false, true) => return Err(Rcode::NXDOMAIN),
            (true, false, false) => return Err(Rcode::NXRRSET),
            (false, true, true) => return Err(Rcode::YXDOMAIN),
            (false, true, false) => return Err(Rcode::YXRRSET),
            _ => {}
        }
    }
    let holds = |((name, rtype), values): (&(&Name, RecordType), &Values)| {
        held[name].get(rtype) == Some(values)
    };
    if exact.iter().all(holds) { Ok(()) } else { Err(Rcode::NXRRSET) }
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
fn check_reach(zone: &WrittenZone, snapshot: &Snapshot, change: &WireRecord) -> Result<(), Denial> {
    let name = &change.name;
    let delegates = |inner: &Name| {
        let is_part = match change.rtype {
            RecordType::NS | RecordType::DS => name == inner,
            rtype => matches!(rtype, RecordType::A | RecordType::AAAA),
        };
        let served =
            snapshot.zone(zone.apex.wire()).and_then(|outer| outer.file()?.get(inner.wire()));
        let is_in_file = served.is_some_and(|node| node.get(RecordType::NS).is_some());
        is_part && (zone.has(inner, RecordType::NS) || is_in_file)
    };
    match snapshot.zone_of(name.wire()).map(|closest| closest.apex()) {
        Some(inner) if *inner != zone.apex && !delegates(inner) => {
            let denial =
                Denial::new(Rcode::NOTZONE, ExtendedError::OTHER, "a name is in an inner zone");
            Err(denial.with(format!("{name} belongs to the zone {inner}; update that one")))
        }
        _ => Ok(()),
    }
}

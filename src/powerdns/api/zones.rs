//! Making, changing and deleting zones.

use axum::http::StatusCode;
use serde_json::json;

use super::body::Body;
use super::reply::{Failure, Reply};
use super::rrsets;
use super::zone_settings::ZoneSettings;
use super::zone_signing::{ZoneSigning, delete_keys};
use super::zone_view::{self, find};
use super::{Call, checks, fields};
use crate::dns::name::Name;
use crate::dns::rdata;
use crate::dns::record_type::RecordType;
use crate::invalid::Invalid;
use crate::powerdns::new_sets::NewSets;
use crate::sources::written::OpenZone;
use crate::storage::edit::Edit;
use crate::storage::model::{Kind, Origin, Record, Written, WrittenZone};
use crate::storage::{Scope, content, metadata};
use crate::text::problem::one_line;
use crate::zonefile;

/// PowerDNS's defaults, which clients have come to expect.
pub const DEFAULT_SOA: &str =
    "a.misconfigured.dns.server.invalid hostmaster.@ 0 10800 3600 604800 3600";
/// The same as a zone file has it.
const DEFAULT_SOA_DATA: &str =
    "a.misconfigured.dns.server.invalid. hostmaster 0 10800 3600 604800 3600";
pub const DEFAULT_TTL: u32 = 3600;

fn step_serial(zone: &mut WrittenZone) {
    zone.step_serial(zone.api_serial_rule());
}

pub async fn create(call: &Call) -> Result<Reply, Failure> {
    let whole = call.body()?;
    let body = &whole.fields;
    let apex = fields::absolute_name(fields::text(body, "name")?)?;
    fields::text(body, "kind")?;
    let settings = ZoneSettings::read(call, body).await?;
    let is_secondary = settings.kind == Some(Kind::Slave);
    let sets = first_sets(&apex, &whole, is_secondary)?;
    let (signing, name) = (ZoneSigning::read(call, &apex, body).await?, apex.clone());
    let (feed, scope) = (call.service.feed.clone(), Scope::Zone(apex.clone()));
    let edit = move |state: &mut Written| {
        if state.origin(&apex, &feed.served()).is_some() {
            return Err(Failure::plain(StatusCode::CONFLICT));
        }
        // Records that were written while the config named this zone are taken over.
        state.edit_zone(&apex, |zone| {
            zone.header.own_zone = true;
            zone.header.metadata.set(metadata::API_SERIAL_RULE, vec!["DEFAULT".into()])?;
            settings.apply(&mut zone.header)?;
            if is_secondary {
                zone.names.clear();
            }
            put_all(&mut Edit::new(zone, None), &sets)?;
            if !is_secondary {
                step_serial(zone);
            }
            Ok(())
        })
    };
    call.service.storage.change(scope, edit).await?;
    signing.apply(call, &name).await?;
    let created = call.service.storage.served().zone(&name);
    zone_view::whole(call, created, StatusCode::CREATED).await
}

fn put_all(edit: &mut Edit<'_>, sets: &NewSets) -> Result<(), Failure> {
    for ((name, rtype), set) in &sets.0 {
        checks::check(edit, name, *rtype, &set.records)?;
        edit.replace(name, set.clone())?;
        edit.commit()?;
    }
    Ok(())
}

/// The records that a new zone starts with.
fn first_sets(apex: &Name, whole: &Body<'_>, is_secondary: bool) -> Result<NewSets, Invalid> {
    let (mut sets, body) = (rrsets::read_all(whole)?.unwrap_or_default(), &whole.fields);
    if let Some(text) = fields::optional_text(body, "zone")?.filter(|text| !text.is_empty()) {
        if !sets.0.is_empty() {
            return Err("give either \"rrsets\" or \"zone\", not both".into());
        }
        let records = zonefile::parse_records(text.as_bytes(), "zone", apex, DEFAULT_TTL);
        for record in records.map_err(one_line)? {
            let rtype = content::check_type(record.rtype)?;
            // A transfer, as dig prints it, ends in the SOA again.
            if rtype != RecordType::SOA || !sets.has_records(&record.name, rtype) {
                sets.add(&record.name, rtype, record.ttl, Record::from_value(rtype, record.value));
            }
        }
    }
    let servers = fields::texts(body, "nameservers")?.unwrap_or_default();
    if !servers.is_empty() && sets.has_records(apex, RecordType::NS) {
        return Err("give the zone's NS set either in \"nameservers\" or as records".into());
    }
    for server in servers {
        fields::absolute_name(&server)?;
        let record = Record::from_value(RecordType::NS, content::parse(RecordType::NS, &server)?);
        sets.add(apex, RecordType::NS, DEFAULT_TTL, record);
    }
    if !sets.has_records(apex, RecordType::SOA) && !is_secondary {
        let value =
            rdata::parse(RecordType::SOA, DEFAULT_SOA_DATA, apex).map_err(|why| why.to_string())?;
        let serial = fields::number(body, "serial", u32::MAX)?.unwrap_or(0);
        let value = rdata::soa::with_serial(&value, serial);
        sets.add(apex, RecordType::SOA, DEFAULT_TTL, Record::from_value(RecordType::SOA, value));
    }
    Ok(sets)
}

pub async fn patch(call: &Call, apex: Name) -> Result<Reply, Failure> {
    // A missing zone is a 404 whatever the body holds: that is octoDNS's cue to make it.
    let changes = rrsets::read_changes(&call.body()?);
    let patch = move |open: &mut OpenZone<'_>| {
        let old = open.zone.serial();
        open.edit(|edit| {
            let changes = changes.as_ref().map_err(Clone::clone)?;
            changes.iter().try_for_each(|change| change.apply(edit))
        })?;
        step_serial(open.zone);
        Ok(old.zip(open.zone.serial()).map_or(Reply::NoContent, |both| Reply::Patched(both.into())))
    };
    call.service.change_zone(&apex, patch).await
}

/// As [`patch`], for names outside every zone.
pub async fn patch_overrides(call: &Call) -> Result<Reply, Failure> {
    let changes = rrsets::read_changes(&call.body()?)?;
    let fill = move |edit: &mut Edit<'_>| changes.iter().try_for_each(|change| change.apply(edit));
    call.service.change_overrides(fill).await.map(|()| Reply::NoContent)
}

pub async fn get_overrides(call: &Call) -> Result<Reply, Failure> {
    let state = call.service.storage.latest(Some(Scope::Zone(Name::root()))).await?;
    zone_view::whole(call, state.zone(&Name::root()), StatusCode::OK).await
}

/// Changes a zone's settings, and with `rrsets` replaces all its records.
pub async fn configure(call: &Call, apex: Name) -> Result<Reply, Failure> {
    let body = call.body()?;
    let settings = ZoneSettings::read(call, &body.fields).await?;
    // Clients that send back what they read without its records have an empty list here.
    let sets = rrsets::read_all(&body)?.filter(|sets| !sets.0.is_empty());
    let signing = ZoneSigning::read(call, &apex, &body.fields).await?;
    let configure = move |open: &mut OpenZone<'_>| {
        if open.origin == Origin::File || sets.is_some() {
            open.check_writable()?;
        }
        settings.apply(&mut open.zone.header)?;
        sets.as_ref().map_or(Ok(()), |sets| replace_records(open, sets))
    };
    call.service.change_zone(&apex, configure).await?;
    signing.apply(call, &apex).await.map(|()| Reply::NoContent)
}

fn replace_records(open: &mut OpenZone<'_>, sets: &NewSets) -> Result<(), Failure> {
    if open.origin == Origin::Api && !sets.has_records(&open.zone.apex, RecordType::SOA) {
        let why = "\"rrsets\" replaces all records, so it must hold the zone's SOA";
        return Err(why.to_owned().into());
    }
    open.edit(|edit| {
        edit.clear();
        put_all(edit, sets)
    })?;
    step_serial(open.zone);
    Ok(())
}

pub async fn delete(call: &Call, apex: Name) -> Result<Reply, Failure> {
    let is_followed = call.service.config.secondary.iter().any(|it| it.zone == apex);
    let delete = move |OpenZone { zone, .. }: &mut OpenZone<'_>| {
        if !zone.header.own_zone || is_followed {
            let why =
                format!("{} is in zonelet's config, and can be removed only there", zone.apex);
            return Err(Failure::from(why));
        }
        let metadata = zone.header.metadata.after_deletion();
        **zone = WrittenZone::new(zone.apex.clone());
        zone.header.metadata = metadata;
        Ok(())
    };
    call.service.change_zone(&apex, delete).await?;
    delete_keys(call, &apex).await.map(|()| Reply::NoContent)
}

pub async fn retrieve(call: &Call, apex: Name) -> Result<Reply, Failure> {
    let (zone, origin) = find(call, &apex).await?;
    let primary = zone.header.following.primaries.first().filter(|_| origin == Origin::Secondary);
    let primary = primary.ok_or_else(|| format!("{apex} is no secondary zone with masters"))?;
    call.backend.followers.retrieve(&apex);
    let primary = zone_view::short_address(primary);
    let result = format!("Added retrieval request for '{apex}' from primary {primary}");
    Ok(Reply::Json(json!({ "result": result })))
}

pub async fn notify(call: &Call, apex: Name) -> Result<Reply, Failure> {
    find(call, &apex).await?;
    if let Some(serial) = call.service.feed.served().zone(apex.wire()).and_then(|z| z.serial()) {
        call.backend.notifier.force(&apex, serial);
    }
    Ok(Reply::Json(json!({ "result": "Notification queued" })))
}

/// The store keeps empty non-terminals and delegations in order by itself.
pub async fn rectify(call: &Call, apex: Name) -> Result<Reply, Failure> {
    match find(call, &apex).await? {
        (zone, Origin::Api | Origin::Secondary) if zone.serial().is_none() => {
            Err(format!("{apex} has no SOA").into())
        }
        _ => Ok(Reply::Json(json!({ "result": "Rectified" }))),
    }
}

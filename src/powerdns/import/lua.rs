//! The LUA wildcards that spell addresses, which zonelet does by itself.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use super::installation::{Installation, RawRecord};
use crate::authority::synthesis::{Reverse, Synthesis};
use crate::dns::name::Name;
use crate::dns::record_type::RecordType;
use crate::invalid::Invalid;
use crate::storage::edit::Edit;
use crate::storage::format::read_name;
use crate::storage::model::WrittenZone;

/// A `[[zone]]` table with `synthesize = true`.
pub struct Synthesizing {
    pub ttl: i64,
    pub reverse: Vec<IpNet>,
}

pub fn translate(installation: &mut Installation) -> BTreeMap<Name, Synthesizing> {
    let mut zones = BTreeMap::new();
    let mut scripts = std::mem::take(&mut installation.scripts);
    // A reverse network belongs to the zone that its names are spelled in.
    scripts.sort_by_key(|script| script.content.contains("createReverse"));
    for script in scripts {
        if let Err(why) = add(&script, &mut zones, installation) {
            installation.leave_out(format!("{} LUA {}", script.name, script.content), why);
        }
    }
    zones
}

fn add(
    script: &RawRecord,
    zones: &mut BTreeMap<Name, Synthesizing>,
    installation: &mut Installation,
) -> Result<(), Invalid> {
    let unknown = "only wildcards with createForward() or createReverse() are translated";
    let name = read_name(&script.name)?;
    let parent = name.parent().filter(|_| name.is_wildcard()).ok_or(unknown)?;
    let call = script.content.split_once('"').and_then(|(_, code)| code.split_once('('));
    let (function, arguments) = call.ok_or(unknown)?;
    let new = || Synthesizing { ttl: script.ttl.clamp(0, i32::MAX.into()), reverse: Vec::new() };
    match function.trim_start_matches(';').trim().trim_start_matches("return").trim() {
        "createForward" | "createForward6" => {
            zones.entry(parent.clone()).or_insert_with(new);
            split_off(installation, &parent);
        }
        "createReverse" | "createReverse6" => {
            let network = network_of(&parent).ok_or("its name is not that of a network")?;
            let (form, zone) = form_and_zone(arguments).ok_or("its form ends in no domain")?;
            let reverse = Reverse { network, target: Synthesis::new(zone.clone()) };
            zones.entry(zone.clone()).or_insert_with(new).reverse.push(network);
            reverse.zones().iter().chain([&zone]).for_each(|apex| split_off(installation, apex));
            let example = reverse.target.name_of(network.addr());
            let example =
                example.map(|name| Name::from_wire(name.wire()).host()).unwrap_or_default();
            let why = format!("PTR records give names such as {example}");
            installation.leave_out(format!("the form {form} of {}", script.name), why);
        }
        _ => return Err(unknown.into()),
    }
    Ok(())
}

/// The first argument, such as `'ip-%5%.lab.test'`, and the domain after its last placeholder.
fn form_and_zone(arguments: &str) -> Option<(&str, Name)> {
    let form = arguments.split('\'').nth(1)?;
    let (_, domain) = form.rsplit_once('%')?.1.split_once('.')?;
    Some((form, domain.parse().ok()?))
}

/// The addresses below a name in `in-addr.arpa` or `ip6.arpa`.
fn network_of(name: &Name) -> Option<IpNet> {
    let host = name.host();
    let (labels, radix, step, width) = match host.strip_suffix(".in-addr.arpa") {
        Some(labels) => (labels, 10, 8, 32),
        None => (host.strip_suffix(".ip6.arpa")?, 16, 4, 128u8),
    };
    let (mut bits, mut length) = (0, 0u8);
    for label in labels.rsplit('.') {
        let part = u128::from_str_radix(label, radix).ok().filter(|part| part >> step == 0)?;
        length += step;
        bits |= part << width.checked_sub(length)?;
    }
    let address = match width {
        32 => Ipv4Addr::from_bits(bits as u32).into(),
        _ => Ipv6Addr::from_bits(bits).into(),
    };
    IpNet::new(address, length).ok()
}

/// Moves the records at and below `apex` into a zone of that name, which would else hide them.
fn split_off(installation: &mut Installation, apex: &Name) {
    let state = &mut installation.state;
    let mut lineage = std::iter::successors(Some(apex.clone()), Name::parent);
    let outer = lineage.find_map(|name| state.zones.get(&name)).filter(|it| it.apex != *apex);
    let Some(mut outer) = outer.map(|zone| WrittenZone::clone(zone)) else { return };
    let mut inner = WrittenZone::new(apex.clone());
    // So that the same clients may update and transfer these records as before.
    inner.header.metadata = outer.header.metadata.clone();
    if state.signing_keys_of(&outer.apex).are_active() {
        let why = "it is now a zone of its own; add it to sign in the config";
        installation.left_out.push(format!("signing {apex}: {why}"));
    }
    let from = outer.names.range::<_, Name>(apex.clone()..);
    let within = from.take_while(|(name, _)| name.is_within(apex));
    inner.names = within.map(|(name, sets)| (name.clone(), sets.clone())).collect();
    inner.names.keys().for_each(|name| _ = outer.names.remove(name));
    // The apex of a zone cannot be an alias.
    if inner.has(apex, RecordType::CNAME) {
        let mut edit = Edit::new(&mut inner, None);
        edit.delete(apex, |rtype| rtype == RecordType::CNAME);
        installation.left_out.extend(edit.commit().err().map(|why| why.to_string()));
        installation.left_out.push(format!("{apex} CNAME: the name is now the apex of a zone"));
    }
    state.insert(outer);
    state.insert(inner);
}

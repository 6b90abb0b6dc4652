//! Makes a zone of records, and checks what can only be seen in the whole.

use super::lints;
use super::parser::{Record, Sink};
use super::report::Report;
use crate::authority::store::{Flaw, FlawKind, MAX_SET_SIZE, Node, Place, Table, TableBuilder};
use crate::dns::name::{self, Name, Text};
use crate::dns::record_type::RecordType;

/// The most records in a zone, which bounds the memory that short lines can take.
const MAX_RECORDS: usize = 10_000_000;
/// How many records may stand before the SOA. They are held until the zone's name is known.
const MAX_EARLY: usize = 100_000;
/// How many targets of each kind are kept for warnings.
const MAX_TARGETS: usize = 10_000;

/// A record that came before the SOA.
struct Early {
    owner: Vec<u8>,
    rtype: RecordType,
    ttl: u32,
    value: Vec<u8>,
    place: Place,
}

/// A name in record data that had dots but no final one.
struct Suspect {
    name: Vec<u8>,
    origin_length: usize,
    place: Place,
}

#[derive(Default)]
pub(super) struct Assembler {
    builder: TableBuilder,
    soa: Option<(Name, Place)>,
    records: usize,
    /// The first name that lay outside the zone.
    outsider: Option<Name>,
    early: Vec<Early>,
    suspects: Vec<Suspect>,
    /// The targets of NS records that lie in the zone.
    servers: Vec<(Name, Place)>,
}

impl Sink for Assembler {
    fn add(&mut self, record: Record, report: &mut Report) {
        let Record { owner, rtype, ttl, value, place } = record;
        self.records += 1;
        if self.records > MAX_RECORDS {
            report.error(place, format!("the zone passes the limit of {MAX_RECORDS} records"));
            return;
        }
        if self.soa.is_none() && rtype == RecordType::SOA {
            self.soa = Some((Name::from_wire(owner), place));
            for Early { owner, rtype, ttl, value, place } in std::mem::take(&mut self.early) {
                self.store(Record { owner: &owner, rtype, ttl, value: &value, place }, report);
            }
        }
        if self.soa.is_some() {
            self.store(record, report);
        } else if self.early.len() < MAX_EARLY {
            self.early.push(Early { owner: owner.into(), rtype, ttl, value: value.into(), place });
        } else if !report.has_errors() {
            report.error(place, format!("the first {MAX_EARLY} records hold no SOA; put it first"));
        }
    }

    fn suspect(&mut self, name: &[u8], origin: &[u8], place: Place) {
        if self.suspects.len() < MAX_TARGETS && origin.len() > 1 {
            self.suspects.push(Suspect { name: name.into(), origin_length: origin.len(), place });
        }
    }
}

impl Assembler {
    /// Sized for one name on each line that is long enough to hold one.
    pub fn for_text(text: &[u8]) -> Self {
        let names = memchr::memchr_iter(b'\n', text).count().min(text.len() / 16);
        Self { builder: TableBuilder::with_capacity(names), ..Self::default() }
    }

    fn store(&mut self, Record { owner, rtype, ttl, value, place }: Record, report: &mut Report) {
        let Some((apex, _)) = &self.soa else { return };
        let name = Text(owner);
        if rtype == RecordType::SOA && owner != apex.wire() {
            report.error(place, format!("this file holds {apex}; give {name} a file of its own"));
        } else if !name::is_within(owner, apex.wire()) {
            report.warn(place, || format!("{name} is outside the zone {apex} and is not served"));
            self.outsider.get_or_insert_with(|| Name::from_wire(owner));
        } else {
            if rtype == RecordType::NS && self.servers.len() < MAX_TARGETS {
                let server = Some(Name::from_wire(value)).filter(|server| server.is_within(apex));
                self.servers.extend(server.map(|server| (server, place)));
            }
            self.builder.add(owner, rtype, ttl, value, place);
        }
    }

    /// The zone, unless there was an error. `asked_for` is the zone that the user named.
    pub fn finish(self, asked_for: Option<&Name>, report: &mut Report) -> Option<Table> {
        let Some((apex, soa_place)) = self.soa else {
            if !report.has_errors() {
                let example = "@ 300 SOA ns hostmaster 1 1h 15m 1w 60";
                let message = format!("there is no SOA record; start the zone with: {example}");
                let first = self.early.first().map(|record| record.place);
                report.error(first.unwrap_or_default(), message);
            }
            return None;
        };
        let (table, flaws) = self.builder.finish(apex, report.labels());
        flaws.iter().for_each(|flaw| describe(flaw, report));
        if let Some(message) = wrong_zone(&table, asked_for, self.outsider) {
            report.error(soa_place, message);
        }
        if report.has_errors() {
            return None;
        }

        let apex = table.apex();
        if table.get(apex.wire()).is_none_or(|node| node.get(RecordType::NS).is_none()) {
            report.warn(soa_place, || format!("{apex} has no NS record, which resolvers expect"));
        }
        let mut warned = Vec::new();
        for Suspect { name, origin_length, place } in &self.suspects {
            let origin = &name[name.len() - origin_length..];
            if is_missing_dot(&table, name, origin) {
                report.warn(*place, || lints::missing_dot(name, origin));
                warned.push(*place);
            }
        }
        for (server, place) in &self.servers {
            if !has_address(&table, server) && !warned.contains(place) {
                report.warn(*place, || format!("this file gives the server {server} no address"));
            }
        }
        Some(table)
    }
}

/// Why the SOA's owner cannot be the zone that was meant, if it cannot.
fn wrong_zone(table: &Table, asked_for: Option<&Name>, outsider: Option<Name>) -> Option<String> {
    let apex = table.apex();
    let is_as_asked = asked_for == Some(apex);
    if *apex == Name::root() && !is_as_asked {
        let fix = "name the zone that is meant with ZONE=FILE, or the root zone with .=FILE";
        return Some(format!("the SOA's name is the root; {fix}"));
    }
    // NS records often take their name from the SOA's line, and so prove nothing.
    let servers = table.get(apex.wire())?.get(RecordType::NS).filter(|_| !is_as_asked);
    let is_empty = table.records() <= 1 + servers.map_or(0, |set| set.values().count());
    outsider.filter(|_| is_empty).map(|name| {
        format!(
            "the SOA makes this the zone {apex}, but the records lie outside it, as {name} does; \
             correct the SOA's name, or name the zone with ZONE=FILE"
        )
    })
}

/// The nodes of the wildcards above a name.
fn wildcards<'a>(table: &'a Table, name: &'a Name) -> impl Iterator<Item = Node<'a>> {
    name::lineage(name.wire()).skip(1).filter_map(|up| table.get(&[name::ASTERISK, up].concat()))
}

/// A name that the zone has is meant as it is; so is one below a wildcard, unless the wildcard is
/// the origin's, which would cover any typo.
fn is_missing_dot(table: &Table, name: &[u8], origin: &[u8]) -> bool {
    let (name, origin) = (Name::from_wire(name), Name::from_wire(origin));
    let catch_alls = origin.child("x").map_or(0, |child| wildcards(table, &child).count());
    table.get(name.wire()).is_none() && wildcards(table, &name).count() <= catch_alls
}

fn has_address(table: &Table, name: &Name) -> bool {
    let mut sets =
        table.get(name.wire()).into_iter().chain(wildcards(table, name)).flat_map(Node::sets);
    sets.any(|set| matches!(set.rtype(), RecordType::A | RecordType::AAAA))
}

fn describe(Flaw { place, name, rtype, kind }: &Flaw, report: &mut Report) {
    let message = match kind {
        FlawKind::MixedTtls(ttl) => {
            return report.warn(*place, || {
                format!(
                    "the {rtype} records of {name} differ in TTL; all get the first one's, {ttl}"
                )
            });
        }
        FlawKind::CnameAndOtherData => {
            format!("{name} has a CNAME and other records; keep one or the other")
        }
        FlawKind::SecondValue => format!("{name} has a second {rtype} record; keep only one"),
        FlawKind::SetTooLarge => format!(
            "the {rtype} records of {name} pass the limit of {MAX_SET_SIZE} bytes in a reply; \
             spread them over several names"
        ),
        FlawKind::ZoneTooLarge => "the zone passes the limit of 2 GiB in memory; split it".into(),
    };
    report.error(*place, message);
}

//! What has been read of a PowerDNS installation, and what had to be left out.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::sync::Arc;

use crate::authority::store::StoredZone;
use crate::dns::name::Name;
use crate::dns::rdata::{self, MAX_TTL};
use crate::dns::record_type::RecordType;
use crate::dns::tsig;
use crate::invalid::Invalid;
use crate::powerdns::new_sets::NewSets;
use crate::storage::content;
use crate::storage::edit::Edit;
use crate::storage::format::read_name;
use crate::storage::model::{Comment, Header, Kind, Record, Written, WrittenZone};
use crate::storage::signing_key::SigningKey;
use crate::text::values::parse_server;

/// A zone of the BIND backend.
pub struct ZoneFile {
    pub text: Vec<u8>,
    /// Whether zonelet can load it as it is.
    pub is_sound: bool,
}

#[derive(Default)]
pub struct Installation {
    pub state: Written,
    pub files: BTreeMap<Name, ZoneFile>,
    /// The LUA records, which are translated once all zones are known.
    pub scripts: Vec<RawRecord>,
    /// One line for each thing that is not carried over, with the reason.
    pub left_out: Vec<String>,
}

/// A zone as a database or the API gives it, not yet checked.
#[derive(Default)]
pub struct RawZone {
    pub name: String,
    pub kind: String,
    pub account: String,
    /// Separated by commas or blanks.
    pub primaries: String,
    pub signing_keys: Vec<RawKey>,
    pub records: Vec<RawRecord>,
    /// With the name and type of their set.
    pub comments: Vec<(String, String, Comment)>,
    pub metadata: Vec<(String, String)>,
}

pub struct RawRecord {
    pub name: String,
    pub rtype: String,
    pub ttl: i64,
    pub content: String,
    pub disabled: bool,
}

/// A row of `cryptokeys`.
pub struct RawKey {
    pub id: i64,
    pub flags: i64,
    pub is_active: bool,
    pub is_published: bool,
    pub private: String,
}

impl Installation {
    pub fn leave_out(&mut self, what: impl Display, why: impl Display) {
        self.left_out.push(format!("{what}: {why}"));
    }

    pub fn add_key(&mut self, name: &str, algorithm: &str, secret: &str) {
        let read = || tsig::Key::from_base64(read_name(name)?, algorithm.parse()?, secret);
        match read() {
            Ok(key) if self.state.keys.get(&key.name).is_some_and(|other| *other != key) => {
                self.leave_out(format!("the {algorithm} key {name}"), "another key has its name");
            }
            Ok(key) => _ = self.state.keys.insert(key.name.clone(), key),
            Err(why) => self.leave_out(format!("the TSIG key {name}"), why),
        }
    }

    /// Reads the name of a zone that no earlier backend has supplied.
    pub fn new_apex(&self, name: &str) -> Result<Name, Invalid> {
        let apex = read_name(if name.is_empty() { "." } else { name })?;
        if self.files.contains_key(&apex) || self.state.zones.contains_key(&apex) {
            return Err("it is defined twice, and the first is taken".into());
        }
        Ok(apex)
    }

    pub fn add_zone(&mut self, raw: RawZone) {
        let (apex, kind) = match (self.new_apex(&raw.name), Kind::parse(&raw.kind)) {
            (Ok(apex), Ok(kind)) => (apex, kind),
            (Err(why), _) | (_, Err(why)) => {
                return self.leave_out(format!("the zone {}", raw.name), why);
            }
        };
        let header = Header { own_zone: true, kind, account: raw.account, ..Header::default() };
        let mut zone = WrittenZone { header, ..WrittenZone::new(apex.clone()) };
        for text in raw.primaries.split([',', ' ']).filter(|text| !text.is_empty()) {
            match parse_server(text, 53) {
                Ok(address) => zone.header.following.primaries.push(address),
                Err(why) => self.leave_out(format!("a primary of {apex}"), why),
            }
        }
        let is_script = |it: &RawRecord| it.rtype.eq_ignore_ascii_case("LUA") && !it.disabled;
        let (scripts, records): (Vec<_>, Vec<_>) = raw.records.into_iter().partition(is_script);
        self.scripts.extend(scripts);
        let mut sets = self.gather(&records, kind);
        for (name, rtype, comment) in raw.comments {
            match read_name(&name).and_then(|name| Ok((name, content::parse_type(&rtype)?))) {
                Ok((name, rtype)) => sets.set(&name, rtype).comments.push(comment),
                Err(why) => self.leave_out(format!("a comment on {name} {rtype}"), why),
            }
        }
        // Where a disabled record cannot stand beside one that is served, it is the one to go.
        let mut sets = Vec::from_iter(sets.0);
        sets.sort_by_key(|(_, set)| set.records.iter().all(|record| record.disabled));
        for ((name, _), mut set) in sets {
            let (mut seen, rtype) = (HashSet::new(), set.rtype);
            set.records.sort_by_key(|record| record.disabled);
            set.records
                .retain(|record| seen.insert(rdata::identity(rtype, &record.value).into_owned()));
            let further = set.records.len().min(1)..;
            for spare in set.records.extract_if(further, |it| it.disabled && rtype.is_singleton()) {
                let what = format!("the disabled {name} {rtype} {}", spare.content);
                self.leave_out(what, "a name has only one record of this type");
            }
            let mut edit = Edit::new(&mut zone, None);
            if let Err(why) = edit.replace(&name, set).and_then(|()| edit.commit()) {
                self.left_out.push(why.to_string());
            }
        }
        if !zone.stands_alone() {
            self.leave_out(format!("serving {apex}"), "it has no SOA; add one through the API");
        }
        self.state.insert(zone);
        raw.metadata.iter().for_each(|(kind, value)| self.add_metadata(&apex, kind, value));
        raw.signing_keys.iter().for_each(|key| self.add_signing_key(&apex, key));
    }

    fn gather(&mut self, records: &[RawRecord], kind: Kind) -> NewSets {
        let mut sets = NewSets::default();
        for raw in records {
            match raw.read(kind) {
                Ok((name, rtype, ttl, record)) => {
                    let set = sets.set(&name, rtype);
                    if !set.records.is_empty() && set.ttl != ttl {
                        let what = format!("the TTL {} in {name} {rtype}", set.ttl.max(ttl));
                        self.leave_out(what, "a set has one TTL, the lowest of its records");
                    }
                    sets.add(&name, rtype, ttl, record);
                }
                Err(why) => {
                    self.leave_out(format!("{} {} {}", raw.name, raw.rtype, raw.content), why)
                }
            }
        }
        sets
    }

    pub fn add_metadata(&mut self, apex: &Name, kind: &str, value: &str) {
        let upper = kind.to_ascii_uppercase();
        let add = |zone: &mut WrittenZone| zone.header.metadata.add(&upper, &[value.into()]);
        if let Err(why) = self.state.edit_zone(apex, add) {
            self.leave_out(format!("the metadata {kind} of {apex}"), why);
        }
    }

    pub fn drop_metadata(&mut self, apex: &Name, kind: &str, why: &str) {
        _ = self.state.edit_zone(apex, |zone| zone.header.metadata.set(kind, Vec::new()));
        self.leave_out(format!("the metadata {kind} of {apex}"), why);
    }

    pub fn note_catalog(&mut self, zone: &str, catalog: &str) {
        let why = "catalog zones are not supported by zonelet";
        self.leave_out(format!("the place of {zone} in the catalog {catalog}"), why);
    }

    pub fn add_signing_key(&mut self, apex: &Name, raw: &RawKey) {
        let mut keys = self.state.signing_keys_of(apex);
        match raw.read().and_then(|key| keys.add(key)) {
            Ok(()) => self.state.set_signing_keys(apex, keys),
            Err(why) => {
                let fix = "validators that rely on it will fail, so roll to another key first";
                self.leave_out(format!("a DNSSEC key of {apex}"), format!("{why}; {fix}"));
            }
        }
    }
}

impl RawKey {
    /// It keeps its id, which clients such as Terraform remember.
    fn read(&self) -> Result<SigningKey, Invalid> {
        let numbers = u32::try_from(self.id).ok().zip(u16::try_from(self.flags).ok());
        let (id, flags) = numbers.ok_or("its id or flags are out of range")?;
        let Self { is_active, is_published, .. } = *self;
        Ok(SigningKey {
            id,
            flags,
            is_active,
            is_published,
            private: Arc::new(self.private.parse()?),
        })
    }
}

impl RawRecord {
    fn read(&self, kind: Kind) -> Result<(Name, RecordType, u32, Record), Invalid> {
        let name = read_name(if self.name.is_empty() { "." } else { &self.name })?;
        // A copy holds whatever its primary does, signatures too.
        let rtype = if kind == Kind::Slave {
            self.rtype.parse()
        } else {
            content::parse_type(&self.rtype)
        }?;
        let ttl = u32::try_from(self.ttl).ok().filter(|ttl| *ttl <= MAX_TTL);
        let ttl = ttl.ok_or_else(|| format!("{} is not a TTL", self.ttl))?;
        let mut record = match content::parse_strictly(rtype, &self.content) {
            Ok(value) => Record { content: self.content.clone(), value, disabled: false },
            Err(_) if content::is_text(rtype) && !self.content.starts_with('"') => {
                Record::from_value(rtype, unquoted_text(&self.content))
            }
            Err(_) if rtype == RecordType::SOA => {
                Record::from_value(rtype, content::parse(rtype, &whole_soa(&self.content))?)
            }
            Err(_) => Record::from_value(rtype, content::parse(rtype, &self.content)?),
        };
        record.disabled = self.disabled;
        Ok((name, rtype, ttl, record))
    }
}

/// PowerDNS takes unquoted text in a database for one string, in which escapes count.
fn unquoted_text(text: &str) -> Vec<u8> {
    match content::parse(RecordType::TXT, &format!("\"{text}\"")) {
        Ok(value) if !text.contains('"') => value,
        _ => rdata::txt(text.as_bytes()),
    }
}

/// In a database, a SOA's last numbers may be missing.
fn whole_soa(content: &str) -> String {
    let mut fields: Vec<&str> = content.split_whitespace().collect();
    let defaults = ["0", "10800", "3600", "604800", "3600"];
    fields.extend(defaults.into_iter().skip(fields.len().saturating_sub(2)));
    fields.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_count_in_unquoted_text() {
        assert_eq!(unquoted_text(r"a\; caf\233"), rdata::txt(b"a; caf\xe9"));
        assert_eq!(unquoted_text(r#"a "b" c"#), rdata::txt(br#"a "b" c"#));
    }
}

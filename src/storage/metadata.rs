//! PowerDNS's per-zone settings, as far as zonelet acts on them.

use std::collections::{BTreeMap, HashSet};
use std::net::IpAddr;

use crate::authority::store::Version;
use crate::dns::dnssec::DIGEST_TYPES;
use crate::dns::dnssec::denial::Nsec3;
use crate::dns::name::Name;
use crate::dns::rdata;
use crate::dns::record_type::RecordType;
use crate::dns::serial::{SerialEdit, SerialRule};
use crate::invalid::Invalid;
use crate::text::values::{parse_network, parse_server};

pub const UPDATE_KEYS: &str = "TSIG-ALLOW-DNSUPDATE";
pub const TRANSFER_KEYS: &str = "TSIG-ALLOW-AXFR";
pub const ALLOW_UPDATE_FROM: &str = "ALLOW-DNSUPDATE-FROM";
pub const ALLOW_TRANSFER_FROM: &str = "ALLOW-AXFR-FROM";
pub const ALSO_NOTIFY: &str = "ALSO-NOTIFY";
pub const API_SERIAL_RULE: &str = "SOA-EDIT-API";
pub const UPDATE_SERIAL_RULE: &str = "SOA-EDIT-DNSUPDATE";
pub const API_RECTIFY: &str = "API-RECTIFY";
pub const NSEC3: &str = "NSEC3PARAM";
pub const NSEC3_NARROW: &str = "NSEC3NARROW";
pub const PUBLISH_CDS: &str = "PUBLISH-CDS";
const PUBLISH_CDNSKEY: &str = "PUBLISH-CDNSKEY";
pub const SERIAL_EDIT: &str = "SOA-EDIT";
pub const PRIMARY_KEY: &str = "AXFR-MASTER-TSIG";
/// Stands for the zone's name servers in [`ALLOW_TRANSFER_FROM`].
pub const NAME_SERVERS: &str = "AUTO-NS";
/// How the kinds start that clients never see.
const HIDDEN: &str = "ZONELET-";
/// Holds the last [`Version`] that secondaries may know.
const VERSION: &str = "ZONELET-STAMP";
/// Is there while the zone has an active key, for replicas that cannot read the keys.
const SIGNED: &str = "ZONELET-SIGNED";
/// The highest id that one of the zone's signing keys has had.
const LAST_KEY: &str = "ZONELET-LAST-KEY";

/// Kinds that are stored and have no effect.
const IDLE: [&str; 12] = [
    API_RECTIFY,
    "AXFR-SOURCE",
    "ENABLE-LUA-RECORDS",
    "FORWARD-DNSUPDATE",
    "GSS-ACCEPTOR-PRINCIPAL",
    "GSS-ALLOW-AXFR-PRINCIPAL",
    "IXFR",
    "NOTIFY-DNSUPDATE",
    // Every denial is narrow.
    NSEC3_NARROW,
    "RFC1123-CONFORMANCE",
    "SIGNALING-ZONE",
    "SLAVE-RENOTIFY",
];
/// Kinds that PowerDNS shows, but lets nobody write as metadata.
const READ_ONLY: [&str; 2] = ["LUA-AXFR-SCRIPT", "PRESIGNED"];

/// As in PowerDNS. Validators take a zone with many more for unsigned (RFC 9276).
const MAX_NSEC3_ITERATIONS: u16 = 100;
/// The most that one zone's kinds and values may take together, in bytes.
const MAX_SIZE: usize = 16_384;

/// Values by upper-case kind. No kind is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Metadata(BTreeMap<String, Vec<String>>);

impl Metadata {
    pub fn get(&self, kind: &str) -> &[String] {
        self.0.get(kind).map_or(&[], Vec::as_slice)
    }

    pub fn first(&self, kind: &str) -> Option<&str> {
        self.get(kind).first().map(String::as_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &Vec<String>)> {
        self.0.iter().filter(|(kind, _)| !kind.starts_with(HIDDEN))
    }

    pub fn version(&self) -> Option<Version> {
        let [serial, digest] = self.get(VERSION) else { return None };
        Some(Version { serial: serial.parse().ok()?, digest: digest.parse().ok()? })
    }

    pub fn set_version(&mut self, Version { serial, digest }: Version) {
        self.0.insert(VERSION.into(), vec![serial.to_string(), digest.to_string()]);
    }

    /// Only the version, which outlasts a zone so that its successor repeats no serial.
    pub fn after_deletion(&self) -> Self {
        Self(BTreeMap::from_iter(self.0.clone().remove_entry(VERSION)))
    }

    pub fn is_signed(&self) -> bool {
        self.0.contains_key(SIGNED)
    }

    pub fn set_signed(&mut self, is_signed: bool) {
        match is_signed {
            true => self.0.insert(SIGNED.into(), vec!["1".into()]),
            false => self.0.remove(SIGNED),
        };
    }

    pub fn last_key_id(&self) -> u32 {
        self.first(LAST_KEY).and_then(|id| id.parse().ok()).unwrap_or(0)
    }

    pub fn note_key_id(&mut self, id: u32) {
        self.0.insert(LAST_KEY.into(), vec![id.max(self.last_key_id()).to_string()]);
    }

    pub fn serial_edit(&self) -> SerialEdit {
        self.first(SERIAL_EDIT).and_then(|text| text.parse().ok()).unwrap_or_default()
    }

    /// The values of a kind that lists keys.
    pub fn names(&self, kind: &str) -> impl Iterator<Item = Name> {
        self.get(kind).iter().filter_map(|text| text.parse().ok())
    }

    /// Whether a kind that lists networks holds `address`.
    pub fn lists_address(&self, kind: &str, address: IpAddr) -> bool {
        let mut networks = self.get(kind).iter().filter_map(|text| parse_network(text).ok());
        networks.any(|network| network.contains(&address))
    }

    /// Set if the zone denies names by NSEC3 while it is signed.
    pub fn nsec3(&self) -> Option<Nsec3> {
        parse_nsec3(self.first(NSEC3)?).ok()
    }

    /// The digest types of the zone's CDS records, if they were chosen.
    pub fn digest_types(&self) -> Option<Vec<u8>> {
        parse_digest_types(self.first(PUBLISH_CDS)?).ok()
    }

    /// Replaces the values of a kind, unless zonelet could not honour them.
    pub fn set(&mut self, kind: &str, values: Vec<String>) -> Result<(), Invalid> {
        let check = checker(kind)?;
        values.iter().try_for_each(|value| check(value))?;
        let others = self.iter().filter(|(other, _)| *other != kind);
        let texts = others.flat_map(|(kind, values)| values.iter().chain([kind])).chain(&values);
        let size = kind.len() + texts.map(|text| text.len() + 1).sum::<usize>();
        if values.is_empty() {
            self.0.remove(kind);
        } else if size > MAX_SIZE {
            return Err(invalid!("a zone's metadata is limited to {MAX_SIZE} bytes"));
        } else {
            self.0.insert(kind.to_owned(), values);
        }
        Ok(())
    }

    /// Adds those values that a kind lacks.
    pub fn add(&mut self, kind: &str, values: &[String]) -> Result<(), Invalid> {
        let (all, mut seen) = (self.get(kind).iter().chain(values), HashSet::new());
        self.set(kind, all.filter(|value| seen.insert(*value)).cloned().collect())
    }
}

type Checker = fn(&str) -> Result<(), Invalid>;

/// What checks the values of a kind, if there is such a kind.
pub fn checker(kind: &str) -> Result<Checker, Invalid> {
    Ok(match kind {
        UPDATE_KEYS | TRANSFER_KEYS | PRIMARY_KEY => |value| {
            let why = |why| invalid!("{value:?} is not the name of a key: {why}");
            value.parse::<Name>().map(drop).map_err(why)
        },
        ALLOW_UPDATE_FROM => |value| parse_network(value).map(drop),
        ALLOW_TRANSFER_FROM => |value| match value.eq_ignore_ascii_case(NAME_SERVERS) {
            true => Ok(()),
            false => parse_network(value).map(drop),
        },
        ALSO_NOTIFY => |value| parse_server(value, 53).map(drop),
        API_SERIAL_RULE | UPDATE_SERIAL_RULE => |value| value.parse::<SerialRule>().map(drop),
        SERIAL_EDIT => |value| {
            let known = "INCEPTION-INCREMENT, INCREMENT-WEEKS, INCEPTION-EPOCH, EPOCH or NONE";
            let why = |_| invalid!("{value:?} is no way to edit serials; use {known}");
            value.parse::<SerialEdit>().map(drop).map_err(why)
        },
        NSEC3 => |value| parse_nsec3(value).map(drop),
        PUBLISH_CDS => |value| parse_digest_types(value).map(drop),
        PUBLISH_CDNSKEY => |value| match value {
            "1" => Ok(()),
            _ => Err(invalid!("{PUBLISH_CDNSKEY} can only be 1, as it is always published")),
        },
        _ if kind.starts_with("X-") || IDLE.contains(&kind) => |_| Ok(()),
        _ if READ_ONLY.contains(&kind) => |_| Err("this kind of metadata is read-only".into()),
        _ => {
            return Err(invalid!(
                "{kind:?} is no kind of metadata; kinds of your own start with X-"
            ));
        }
    })
}

pub fn parse_nsec3(text: &str) -> Result<Nsec3, Invalid> {
    let value = rdata::parse(RecordType::NSEC3PARAM, text, &Name::root()).ok();
    let nsec3 = value.and_then(|value| Nsec3::read(&value));
    nsec3.filter(|nsec3| nsec3.iterations <= MAX_NSEC3_ITERATIONS).ok_or(invalid!(
        "the NSEC3 parameters {text:?} are invalid; use \"1 0 0 -\", and at most \
         {MAX_NSEC3_ITERATIONS} iterations"
    ))
}

fn parse_digest_types(text: &str) -> Result<Vec<u8>, Invalid> {
    let read = |word: &str| word.trim().parse().ok().filter(|it| DIGEST_TYPES.contains(it));
    let types: Option<_> = text.split(',').map(read).collect();
    types.ok_or(invalid!("{PUBLISH_CDS} takes the digest types 1, 2 and 4, as in \"2,4\""))
}

//! Who may write and transfer what: the settings, the keys, and the rules that judge a request.
#![cfg_attr(
    not(feature = "cli"),
    allow(dead_code, reason = "parts serve only the API or importer")
)]

pub mod api_key;
pub mod bind_syntax;
mod config;
pub mod exchange;
mod key_rule;
pub mod keys;

use std::net::IpAddr;

pub use self::config::{AccessConfig, Secondary};
pub use self::key_rule::KeyRule;
use crate::authority::answer::{self, Record};
use crate::authority::store::Snapshot;
use crate::dns::name::Name;
use crate::dns::record_type::RecordType;
use crate::storage::metadata::{self, Metadata};
use crate::text::values::Network;

/// The sender of a request.
#[derive(Clone)]
pub struct Client {
    pub address: IpAddr,
    /// The key whose signature was verified.
    pub key: Option<Name>,
    /// Whether that key is from a key file rather than from the API.
    pub key_is_from_file: bool,
}

/// What one client may do in one zone.
pub struct Access<'a> {
    pub config: &'a AccessConfig,
    pub client: &'a Client,
    pub zone: &'a Name,
    pub metadata: &'a Metadata,
}

impl Access<'_> {
    /// Whether the client may send updates for the zone at all.
    pub fn may_update(&self) -> bool {
        let (sources, open_to) = (metadata::ALLOW_UPDATE_FROM, &self.config.allow_update);
        let is_listed = self.metadata.lists_address(sources, self.client.address);
        let by_key = self.zone_admits_key(metadata::UPDATE_KEYS)
            && (is_listed || self.metadata.get(sources).is_empty());
        // A zone's own list opens it only on a server that takes unsigned updates at all.
        let by_address = self.metadata.get(metadata::UPDATE_KEYS).is_empty()
            && (self.is_in(open_to) || is_listed && !open_to.is_empty());
        (by_key || by_address) && self.some_rule(KeyRule::allows_update)
    }

    /// Whether it may change this set. `ANY` stands for all types.
    pub fn may_change(&self, name: &Name, rtype: RecordType) -> bool {
        self.some_rule(|rule| rule.allows_change(name, rtype))
    }

    /// As in PowerDNS, a signed request is judged by its key alone.
    pub fn may_transfer(&self, snapshot: &Snapshot) -> bool {
        if self.client.key.is_some() {
            return self.zone_admits_key(metadata::TRANSFER_KEYS)
                && self.some_rule(KeyRule::allows_transfer);
        }
        let listed = self.metadata.get(metadata::ALLOW_TRANSFER_FROM);
        self.is_in(&self.config.allow_transfer)
            || self.metadata.lists_address(metadata::ALLOW_TRANSFER_FROM, self.client.address)
            || listed.iter().any(|it| it.eq_ignore_ascii_case(metadata::NAME_SERVERS))
                && self.is_name_server(snapshot)
    }

    fn is_in(&self, networks: &[Network]) -> bool {
        networks.iter().any(|network| network.0.contains(&self.client.address))
    }

    /// Whether one of the zone's name servers has the client's address, in a zone served here.
    fn is_name_server(&self, snapshot: &Snapshot) -> bool {
        let (rtype, address) = match self.client.address {
            IpAddr::V4(address) => (RecordType::A, address.octets().to_vec()),
            IpAddr::V6(address) => (RecordType::AAAA, address.octets().to_vec()),
        };
        let values = |name: &[u8], rtype| {
            let value = |it: Record<'_>| (it.rtype == rtype).then(|| it.value.to_vec());
            answer::in_process(snapshot, name, rtype, value).1
        };
        let servers = values(self.zone.wire(), RecordType::NS);
        servers.iter().any(|server| values(server, rtype).contains(&address))
    }

    /// A zone that lists keys admits those; any other admits the keys from key files.
    fn zone_admits_key(&self, kind: &str) -> bool {
        let Some(key) = &self.client.key else { return false };
        match self.metadata.get(kind) {
            [] => self.client.key_is_from_file,
            _ => self.metadata.names(kind).any(|listed| listed == *key),
        }
    }

    fn some_rule(&self, allows: impl Fn(&KeyRule) -> bool) -> bool {
        let is_own = |rule: &&KeyRule| Some(&rule.name) == self.client.key.as_ref();
        let mut rules = self.config.key_rules.iter().filter(is_own).peekable();
        rules.peek().is_none() || rules.any(|rule| rule.covers(self.zone) && allows(rule))
    }
}

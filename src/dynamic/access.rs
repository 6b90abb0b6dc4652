//! Who may update and transfer what.

use std::net::IpAddr;

use serde::{Deserialize, Deserializer};

use super::config::{self, Config};
use super::metadata::{self, Metadata};
use crate::name::{self, Name};
use crate::record_type::RecordType;

/// A `[[dynamic.key]]` table. A key that has any may do only what one of them allows.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct KeyRule {
    pub name: Name,
    zones: Option<Vec<Name>>,
    names: Option<Vec<NamePattern>>,
    #[serde(default, deserialize_with = "types")]
    types: Option<Vec<RecordType>>,
    update: Option<bool>,
    transfer: Option<bool>,
}

fn types<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<RecordType>>, D::Error> {
    config::each(deserializer, str::parse).map(Some)
}

impl KeyRule {
    fn covers(&self, zone: &Name) -> bool {
        self.zones.as_ref().is_none_or(|zones| zones.contains(zone))
    }

    fn allows_change(&self, name: &Name, rtype: RecordType) -> bool {
        self.update.unwrap_or(true)
            && self.names.as_ref().is_none_or(|names| names.iter().any(|n| n.matches(name)))
            && self.types.as_ref().is_none_or(|types| types.contains(&rtype))
    }

    /// A transfer shows every name and type, so a rule that narrows those has to ask for it.
    fn allows_transfer(&self) -> bool {
        self.transfer.unwrap_or(self.names.is_none() && self.types.is_none())
    }
}

/// A name in which one label may be `*`, which stands for one or more labels.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Name")]
struct NamePattern(Name);

impl TryFrom<Name> for NamePattern {
    type Error = String;

    fn try_from(name: Name) -> Result<Self, String> {
        let starred: Vec<_> = name::labels(name.wire()).filter(|l| l.contains(&b'*')).collect();
        match starred[..] {
            [] | [b"*"] => Ok(Self(name)),
            _ => Err(format!("{:?} may hold one *, as a whole label: a.*.lab.test", name.host())),
        }
    }
}

impl NamePattern {
    fn matches(&self, name: &Name) -> bool {
        let [pattern, labels] = [&self.0, name].map(|n| name::labels(n.wire()).collect::<Vec<_>>());
        match pattern.iter().position(|label| *label == b"*") {
            None => pattern == labels,
            Some(star) => {
                labels.len() >= pattern.len()
                    && labels.starts_with(&pattern[..star])
                    && labels.ends_with(&pattern[star + 1..])
            }
        }
    }
}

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
    pub config: &'a Config,
    pub client: &'a Client,
    pub zone: &'a Name,
    pub metadata: &'a Metadata,
}

impl Access<'_> {
    /// Whether the client may send updates for the zone at all.
    pub fn may_update(&self) -> bool {
        let sources = metadata::ALLOW_UPDATE_FROM;
        self.zone_admits_key(metadata::UPDATE_KEYS)
            && self.some_rule(|rule| rule.update.unwrap_or(true))
            && (self.metadata.get(sources).is_empty()
                || self.metadata.lists_address(sources, self.client.address))
    }

    /// Whether it may change this set. `ANY` stands for all types.
    pub fn may_change(&self, name: &Name, rtype: RecordType) -> bool {
        self.some_rule(|rule| rule.allows_change(name, rtype))
    }

    /// As in PowerDNS, a signed request is judged by its key alone.
    pub fn may_transfer(&self) -> bool {
        if self.client.key.is_some() {
            return self.zone_admits_key(metadata::TRANSFER_KEYS)
                && self.some_rule(KeyRule::allows_transfer);
        }
        self.config.allow_transfer.iter().any(|network| network.contains(&self.client.address))
            || self.metadata.lists_address(metadata::ALLOW_TRANSFER_FROM, self.client.address)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_one_or_more_labels() {
        let pattern = |text: &str| NamePattern::try_from(text.parse::<Name>().unwrap());
        for (text, name, matches) in [
            ("a.test", "a.test", true),
            ("a.test", "b.a.test", false),
            ("*.test", "b.a.test", true),
            ("*.test", "test", false),
            ("_acme.*", "_acme.a.test", true),
            ("_acme.*", "x._acme.test", false),
            ("a.*.a", "a.a", false),
            ("a.*.test", "a.b.c.test", true),
            ("a.*.test", "a.b.attest", false),
        ] {
            assert_eq!(pattern(text).unwrap().matches(&name.parse().unwrap()), matches, "{text}");
        }
        assert!(pattern("*.*.test").is_err() && pattern("a*.test").is_err());
    }
}

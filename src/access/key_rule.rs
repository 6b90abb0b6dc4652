//! What the config lets one TSIG key do.

use serde::Deserialize;

use crate::dns::name::{self, Name};
use crate::dns::record_type::RecordType;
use crate::error::Error;
use crate::feed::parse_name;
use crate::invalid::Invalid;

/// What one TSIG key may do. A key that has rules may do only what one of them allows.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct KeyRule {
    pub(crate) name: Name,
    zones: Option<Vec<Name>>,
    names: Option<Vec<NamePattern>>,
    types: Option<Vec<RecordType>>,
    update: Option<bool>,
    transfer: Option<bool>,
}

impl KeyRule {
    /// A rule that allows the key everything, until it is narrowed.
    pub fn new(key: &str) -> Result<Self, Error> {
        let (zones, names, types, update, transfer) = Default::default();
        Ok(Self { name: parse_name(key)?, zones, names, types, update, transfer })
    }

    /// Narrows it to these zones.
    pub fn zones(self, zones: &[&str]) -> Result<Self, Error> {
        let zones = zones.iter().map(|zone| parse_name(zone)).collect::<Result<_, _>>()?;
        Ok(Self { zones: Some(zones), ..self })
    }

    /// Narrows it to these names, in each of which one label may be `*`.
    pub fn names(self, names: &[&str]) -> Result<Self, Error> {
        let pattern = |name: &&str| parse_name(name)?.try_into().map_err(Error::from);
        Ok(Self { names: Some(names.iter().map(pattern).collect::<Result<_, _>>()?), ..self })
    }

    /// Narrows it to these types.
    pub fn types(self, types: &[&str]) -> Result<Self, Error> {
        let types = types.iter().map(|it| it.parse().map_err(Error::from));
        Ok(Self { types: Some(types.collect::<Result<_, _>>()?), ..self })
    }

    /// Says whether the key may update, and whether it may transfer.
    #[must_use]
    pub fn allow(self, update: bool, transfer: bool) -> Self {
        Self { update: Some(update), transfer: Some(transfer), ..self }
    }

    pub(crate) fn covers(&self, zone: &Name) -> bool {
        self.zones.as_ref().is_none_or(|zones| zones.contains(zone))
    }

    pub(crate) fn allows_update(&self) -> bool {
        self.update.unwrap_or(true)
    }

    pub(crate) fn allows_change(&self, name: &Name, rtype: RecordType) -> bool {
        self.allows_update()
            && self.names.as_ref().is_none_or(|names| names.iter().any(|n| n.matches(name)))
            && self.types.as_ref().is_none_or(|types| types.contains(&rtype))
    }

    /// A transfer shows every name and type, so a rule that narrows those has to ask for it.
    pub(crate) fn allows_transfer(&self) -> bool {
        self.transfer.unwrap_or(self.names.is_none() && self.types.is_none())
    }
}

/// A name in which one label may be `*`, which stands for one or more labels.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Name")]
struct NamePattern(Name);

impl TryFrom<Name> for NamePattern {
    type Error = Invalid;

    fn try_from(name: Name) -> Result<Self, Invalid> {
        let starred: Vec<_> = name::labels(name.wire()).filter(|l| l.contains(&b'*')).collect();
        match starred[..] {
            [] | [b"*"] => Ok(Self(name)),
            _ => Err(invalid!("{:?} may hold one *, as a whole label: a.*.lab.test", name.host())),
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

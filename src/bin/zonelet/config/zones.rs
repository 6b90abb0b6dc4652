//! Hands the zone lists and `[[zone]]` tables to the builder.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use zonelet::support::{Name, Problem};
use zonelet::{Builder, Form, Zone};

use super::file::ConfigFile;
use super::{Choice, Config, Network, Prefer};

/// A `[[zone]]` table: a zone to serve, with its choices.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct ZoneTable {
    name: Name,
    synthesize: Option<bool>,
    ttl: Option<u32>,
    forms: Option<Vec<Choice<Form>>>,
    #[serde(default)]
    allow: Vec<Network>,
    #[serde(default)]
    deny: Vec<Network>,
    #[serde(default)]
    reverse: Vec<Network>,
    namespaces: Option<Vec<String>>,
    #[serde(default)]
    allow_delegation: bool,
    #[serde(default)]
    fall_through: bool,
    #[serde(default)]
    writable: bool,
    #[serde(default)]
    rotate: bool,
}

impl ZoneTable {
    fn zone(&self, synthesizes: bool) -> Zone {
        let networks = |list: &[Network]| list.iter().map(|network| network.0).collect();
        let mut zone = Zone::new(self.name.to_string());
        zone.synthesize = synthesizes;
        zone.ttl = self.ttl.unwrap_or(zone.ttl);
        if let Some(forms) = &self.forms {
            zone.forms = forms.iter().map(|form| form.0).collect();
        }
        (zone.allow, zone.deny) = (networks(&self.allow), networks(&self.deny));
        zone.reverse = networks(&self.reverse);
        zone.namespaces.clone_from(&self.namespaces);
        (zone.allow_delegation, zone.fall_through) = (self.allow_delegation, self.fall_through);
        (zone.writable, zone.rotate) = (self.writable, self.rotate);
        zone
    }

    fn mistake(&self, synthesizes: bool) -> Option<String> {
        let shapes_synthesis = self.ttl.is_some()
            || self.forms.is_some()
            || [&self.allow, &self.deny, &self.reverse].iter().any(|list| !list.is_empty());
        if shapes_synthesis && !synthesizes {
            return Some(format!(
                "zone {} has ttl, forms, allow, deny or reverse, which apply to spelled names; \
                 add synthesize = true",
                self.name.host()
            ));
        }
        self.zone(synthesizes).add_to(&mut BTreeMap::new()).err().map(|why| why.to_string())
    }
}

impl Config {
    pub(super) fn zone_warnings(&self) -> impl Iterator<Item = String> {
        let tables = self.zone_tables.iter().map(toml::Spanned::get_ref);
        tables.filter_map(|table| {
            let why = if table.fall_through && self.forward.is_empty() {
                "has fall-through, but nothing to fall through to; set --forward"
            } else if table.fall_through && self.sign.contains(&table.name) {
                "has fall-through, but is signed, so validators reject what comes from upstream"
            } else if table.writable && !self.access().stores_records() {
                "is writable, but nobody may write; set --allow-update, or give a TSIG or API key"
            } else {
                return None;
            };
            Some(format!("zone {} {why}", table.name.host()))
        })
    }

    /// `chosen` is what flags say about synthesis. It beats the file, so a zone that only the file
    /// synthesizes is then left out, rather than served empty.
    pub(super) fn add_zones(
        &self,
        mut builder: Builder,
        file: &ConfigFile,
        chosen: Option<&[Name]>,
    ) -> Result<Builder, Problem> {
        let synthesizing =
            Vec::from_iter(chosen.unwrap_or(&self.synthesize).iter().map(Name::to_string));
        builder = builder.synthesize(&Vec::from_iter(synthesizing.iter().map(String::as_str)));
        builder = self.zones.iter().map(Name::to_string).fold(builder, Builder::zone);
        builder = self.ns_addresses.iter().copied().fold(builder, Builder::ns_address);
        let mut seen = BTreeSet::new();
        for spanned in &self.zone_tables {
            let table = spanned.get_ref();
            let by_file = table.synthesize.unwrap_or(self.synthesize.contains(&table.name));
            let synthesizes = chosen.map_or(by_file, |names| names.contains(&table.name));
            let mistake = match seen.insert(&table.name) {
                true => table.mistake(by_file || synthesizes),
                false => Some(format!(
                    "zone {} has a second table; put its keys into one",
                    table.name.host()
                )),
            };
            if let Some(mistake) = mistake {
                return Err(file.error_at(spanned.span().start, &mistake));
            }
            if synthesizes || !by_file || self.zones.contains(&table.name) {
                builder = builder.zone_with(table.zone(synthesizes));
            }
        }
        Ok(builder.rotate(self.rotate).prefer_status(self.prefer.0 == Prefer::Status))
    }
}

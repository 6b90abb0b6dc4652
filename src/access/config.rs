//! Who may write and transfer records.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;

use serde::Deserialize;

use super::api_key::ApiKey;
use super::key_rule::KeyRule;
use crate::dns::name::Name;
use crate::invalid::Invalid;
use crate::text::values::{Address, Network, deserialize_from_text, parse_server};

#[derive(Debug, Clone, Default)]
pub struct AccessConfig {
    pub api_key_file: Option<PathBuf>,
    /// From a variable; it beats the file.
    pub api_key: Option<ApiKey>,
    pub api_allow_from: Vec<Network>,
    pub tsig_key_files: Vec<PathBuf>,
    pub key_rules: Vec<KeyRule>,
    pub allow_update: Vec<Network>,
    pub allow_transfer: Vec<Network>,
    pub notify: Vec<Address<53>>,
    pub notify_key: Option<Name>,
    pub secondary: Vec<Secondary>,
    pub secondary_key: Option<Name>,
    /// The zones that must be signed.
    pub sign: Vec<Name>,
}

/// `ZONE=ADDRESS`: a zone to follow, and one of its primaries.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Secondary {
    pub zone: Name,
    pub primary: SocketAddr,
}

impl FromStr for Secondary {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (zone, primary) = text.split_once('=').ok_or_else(|| {
            format!("{text:?} must name a zone and its primary, as in lab.test=10.0.0.1")
        })?;
        let zone = zone.trim();
        let zone =
            zone.parse().map_err(|why| format!("the zone {zone:?} is not a domain name: {why}"))?;
        Ok(Self { zone, primary: parse_server(primary, 53)? })
    }
}

deserialize_from_text!(Secondary);

impl AccessConfig {
    /// The files that keys are read from.
    pub fn key_files(&self) -> impl Iterator<Item = &PathBuf> {
        let api_key_file = self.api_key_file.iter().filter(|_| self.api_key.is_none());
        api_key_file.chain(&self.tsig_key_files)
    }

    pub fn has_api(&self) -> bool {
        self.api_key.is_some() || self.api_key_file.is_some()
    }

    /// Whether there are records or signing keys to keep.
    pub fn stores_records(&self) -> bool {
        self.takes_records() || !self.sign.is_empty()
    }

    /// Whether any records can be written.
    pub fn takes_records(&self) -> bool {
        self.has_api()
            || !self.tsig_key_files.is_empty()
            || !self.allow_update.is_empty()
            || !self.secondary.is_empty()
    }

    /// Whether it has addresses that may transfer zones, or are told when to.
    pub fn names_secondaries(&self) -> bool {
        !self.allow_transfer.is_empty() || !self.notify.is_empty()
    }
}

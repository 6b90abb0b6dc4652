//! The `[dynamic]` section, and where written records are kept.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use serde::Deserialize;
use zonelet::support::{
    AccessConfig, ApiKey, Local, Name, Place, Problem, Secondary, key_from_variable, warn_of_no_key,
};
use zonelet::{KeyRule, WrittenRecords};

use super::file::beside_config;
use super::{Address, Config, Network};
use crate::user_files;

#[derive(Debug, Clone, Default, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[group(skip)]
#[command(next_help_heading = "PowerDNS API, updates and transfers")]
pub struct Section {
    /// Where the records that clients write are kept [default: the cluster under --kubernetes,
    /// else the user's state folder]
    #[arg(long, value_name = "DIR")]
    #[serde(deserialize_with = "beside_config")]
    pub data_dir: Option<PathBuf>,
    /// Keep those records in memory only, whatever --data-dir says
    #[arg(long)]
    pub ephemeral: bool,
    /// Turn the PowerDNS API on, with the key in this file. The variable ZONELET_API_KEY or
    /// PDNS_AUTH_API_KEY may hold the key instead
    #[arg(long, value_name = "FILE")]
    #[serde(deserialize_with = "beside_config")]
    pub api_key_file: Option<PathBuf>,
    /// Whether that came by its flag, which beats a key in a variable.
    #[arg(skip)]
    #[serde(skip)]
    pub(super) has_key_flag: bool,
    #[arg(skip)]
    api_allow_from: Vec<Network>,
    /// Keys that may update and transfer zones, as tsig-keygen writes them
    #[arg(long = "tsig-key-file", value_name = "FILE")]
    #[serde(deserialize_with = "beside_config")]
    tsig_key_files: Vec<PathBuf>,
    #[arg(skip)]
    #[serde(rename = "key")]
    key_rules: Vec<KeyRule>,
    /// Take unsigned updates from this network
    #[arg(long, value_name = "NETWORK")]
    allow_update: Vec<Network>,
    #[arg(skip)]
    allow_transfer: Vec<Network>,
    #[arg(skip)]
    notify: Vec<Address<53>>,
    #[arg(skip)]
    notify_key: Option<Name>,
    /// Follow a zone from a primary
    #[arg(long, value_name = "ZONE=ADDR")]
    secondary: Vec<Secondary>,
    #[arg(skip)]
    secondary_key: Option<Name>,
}

/// The places in this process, which all its instances share.
#[derive(Default)]
pub struct Places {
    memory: Arc<Local>,
    folder: Arc<Local>,
}

impl Config {
    pub fn access(&self) -> AccessConfig {
        let section = self.dynamic.clone();
        let api_key = key_from_variable().filter(|_| !section.has_key_flag);
        AccessConfig {
            api_key: api_key.map(|key| ApiKey::new(key.as_bytes())),
            api_key_file: section.api_key_file,
            api_allow_from: section.api_allow_from,
            tsig_key_files: section.tsig_key_files,
            key_rules: section.key_rules,
            allow_update: section.allow_update,
            allow_transfer: section.allow_transfer,
            notify: section.notify,
            notify_key: section.notify_key,
            secondary: section.secondary,
            secondary_key: section.secondary_key,
            sign: self.sign.clone(),
        }
    }

    /// The source of written records, if anything may be written or transferred. `in_cluster` is
    /// the place that a watched cluster offers.
    pub fn written(
        &self,
        places: &Places,
        in_cluster: Option<Place>,
    ) -> anyhow::Result<Option<WrittenRecords>> {
        let (access, folder) = (self.access(), |path| Place::Folder(path, places.folder.clone()));
        let place = match (&self.dynamic.data_dir, in_cluster) {
            _ if !access.stores_records() && !access.names_secondaries() => return Ok(None),
            _ if !access.stores_records() || self.dynamic.ephemeral => {
                Place::Memory(places.memory.clone())
            }
            (Some(path), _) => folder(path.clone()),
            (None, Some(place)) => place,
            (None, None) => folder(
                state_folder().context("there is no home folder; name a folder with --data-dir")?,
            ),
        };
        Ok(Some(WrittenRecords::new(access, place)))
    }

    /// Says so if there are stored records, but no key without which they are not served.
    pub(super) fn unserved_records(&self) -> Option<Problem> {
        let default = || state_folder().filter(|_| !self.watches_cluster());
        let folder = self.dynamic.data_dir.clone().or_else(default)?;
        warn_of_no_key(&folder)
            .filter(|_| !self.access().stores_records() && !self.dynamic.ephemeral)
    }
}

/// systemd's `StateDirectory=`, else the user's.
fn state_folder() -> Option<PathBuf> {
    let named = std::env::var_os("STATE_DIRECTORY").map(PathBuf::from);
    named.filter(|path| path.is_absolute()).or_else(|| user_files::state().ok())
}

//! The flags that lie over the `[dynamic]` section, and where written records are kept.

use std::path::PathBuf;

use anyhow::Context;
use clap::builder::BoolishValueParser;

use crate::access::api_key::{self, ApiKey};
use crate::access::{Config, Secondary};
use crate::cli::user_files;
use crate::server::written::WrittenRecords;
use crate::storage::{self, Place};
use crate::text::diagnostic::Diagnostic;
use crate::text::values::Network;

/// The flags of `serve` that belong to this section.
#[derive(Debug, Clone, Default, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "PowerDNS API, updates and transfers")]
pub struct Flags {
    /// Where records written by API or UPDATE are kept [default: the cluster under --kubernetes,
    /// else the user's state folder]
    #[arg(long, value_name = "DIR", env = "ZONELET_DATA_DIR")]
    data_dir: Option<PathBuf>,

    /// Keep those records in memory only, whatever --data-dir says
    #[arg(long, value_name = "BOOL", env = "ZONELET_EPHEMERAL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    ephemeral: Option<bool>,

    /// Turn the PowerDNS API on, with the key in this file. The variable ZONELET_API_KEY or
    /// PDNS_AUTH_API_KEY may hold the key instead
    #[arg(long, value_name = "FILE", env = "ZONELET_API_KEY_FILE")]
    api_key_file: Option<PathBuf>,

    /// Keys that may update and transfer zones, as tsig-keygen writes them (repeatable)
    #[arg(long, value_name = "FILE", env = "ZONELET_TSIG_KEY_FILE", value_delimiter = ',')]
    tsig_key_file: Vec<PathBuf>,

    /// Take unsigned updates from this network (repeatable)
    #[arg(long, value_name = "NETWORK", env = "ZONELET_ALLOW_UPDATE", value_delimiter = ',')]
    allow_update: Vec<Network>,

    /// Follow a zone from a primary (repeatable)
    #[arg(long, value_name = "ZONE=ADDR", env = "ZONELET_SECONDARY", value_delimiter = ',')]
    secondary: Vec<Secondary>,
}

impl Flags {
    /// Lays the flags that were given over the config.
    pub fn apply(self, config: &mut Config) {
        config.data_dir = self.data_dir.or(config.data_dir.take());
        config.ephemeral = self.ephemeral.unwrap_or(config.ephemeral);
        match self.api_key_file {
            Some(file) => config.api_key_file = Some(file),
            None => {
                config.api_key = api_key::from_variable().map(|key| ApiKey::new(key.as_bytes()))
            }
        }
        if !self.tsig_key_file.is_empty() {
            config.tsig_key_files = self.tsig_key_file;
        }
        if !self.allow_update.is_empty() {
            config.allow_update = self.allow_update;
        }
        if !self.secondary.is_empty() {
            config.secondary = self.secondary;
        }
    }
}

impl super::Config {
    /// The source of written records, if anything may be written or transferred. `in_cluster` is
    /// the place that a watched cluster offers.
    pub fn written(&self, in_cluster: Option<Place>) -> anyhow::Result<Option<WrittenRecords>> {
        let config = &self.dynamic;
        let place = match (&config.data_dir, in_cluster) {
            _ if !config.stores_records() && !config.names_secondaries() => return Ok(None),
            _ if !config.stores_records() || config.ephemeral => Place::Memory,
            (Some(folder), _) => Place::Folder(folder.clone()),
            (None, Some(place)) => place,
            (None, None) => Place::Folder(
                state_folder().context("there is no home folder; name a folder with --data-dir")?,
            ),
        };
        Ok(Some(WrittenRecords::new(config.clone(), place)))
    }

    /// Says so if there are stored records, but no key without which they are not served.
    pub(super) fn unserved_records(&self) -> Option<Diagnostic> {
        let default = || state_folder().filter(|_| !self.watches_cluster());
        let folder = self.dynamic.data_dir.clone().or_else(default)?;
        storage::warn_of_no_key(&folder)
            .filter(|_| !self.dynamic.stores_records() && !self.dynamic.ephemeral)
    }
}

/// systemd's `StateDirectory=`, else the user's.
fn state_folder() -> Option<PathBuf> {
    let named = std::env::var_os("STATE_DIRECTORY").map(PathBuf::from);
    named.filter(|path| path.is_absolute()).or_else(|| user_files::state().ok())
}

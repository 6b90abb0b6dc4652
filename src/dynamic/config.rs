//! The `[dynamic]` section of the config, and the flags and variables that override it.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use ipnet::IpNet;
use serde::{Deserialize, Deserializer};

use super::access::KeyRule;
use super::keys::ApiKey;
use crate::name::Name;
use crate::values::{parse_network, parse_server};

/// The `[dynamic]` section of the config.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    pub(super) data_dir: Option<PathBuf>,
    pub(super) api_key_file: Option<PathBuf>,
    /// From a variable; it beats the file.
    #[serde(skip)]
    pub(super) api_key: Option<ApiKey>,
    pub(super) tsig_key_files: Vec<PathBuf>,
    #[serde(rename = "key")]
    pub(super) key_rules: Vec<KeyRule>,
    #[serde(deserialize_with = "networks")]
    pub(super) allow_transfer: Vec<IpNet>,
    #[serde(deserialize_with = "servers")]
    pub(super) notify: Vec<SocketAddr>,
    pub(super) notify_key: Option<Name>,
}

impl Config {
    /// Makes relative paths start from the config file's folder.
    pub fn rebase(&mut self, folder: &Path) {
        let single = self.data_dir.iter_mut().chain(&mut self.api_key_file);
        for path in single.chain(&mut self.tsig_key_files) {
            *path = folder.join(&*path);
        }
    }

    pub(super) fn has_api(&self) -> bool {
        self.api_key.is_some() || self.api_key_file.is_some()
    }

    /// Whether anything can be written.
    pub fn has_keys(&self) -> bool {
        self.has_api() || !self.tsig_key_files.is_empty()
    }
}

/// The flags of `serve` that belong to this section.
#[derive(Debug, Clone, Default, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "PowerDNS API, updates and transfers")]
pub struct Flags {
    /// Where records written by API or UPDATE are kept [default: the cluster under --kubernetes,
    /// else the user's state folder]
    #[arg(long, value_name = "DIR", env = "ZONELET_DATA_DIR")]
    data_dir: Option<PathBuf>,

    /// Turn the PowerDNS API on, with the key in this file. The variable ZONELET_API_KEY or
    /// PDNS_AUTH_API_KEY may hold the key instead
    #[arg(long, value_name = "FILE", env = "ZONELET_API_KEY_FILE")]
    api_key_file: Option<PathBuf>,

    /// Keys that may update and transfer zones, as tsig-keygen writes them (repeatable)
    #[arg(long, value_name = "FILE", env = "ZONELET_TSIG_KEY_FILE", value_delimiter = ',')]
    tsig_key_file: Vec<PathBuf>,
}

impl Flags {
    /// Lays the flags that were given over the config.
    pub fn apply(self, config: &mut Config) {
        config.data_dir = self.data_dir.or(config.data_dir.take());
        match self.api_key_file {
            Some(file) => config.api_key_file = Some(file),
            None => config.api_key = api_key_variable().map(|key| ApiKey::new(key.as_bytes())),
        }
        if !self.tsig_key_file.is_empty() {
            config.tsig_key_files = self.tsig_key_file;
        }
    }
}

/// The API key in the environment. An empty variable counts as unset.
pub(super) fn api_key_variable() -> Option<String> {
    let values = ["ZONELET_API_KEY", "PDNS_AUTH_API_KEY"].into_iter().filter_map(std::env::var_os);
    values.map(|key| key.to_string_lossy().trim().to_owned()).find(|key| !key.is_empty())
}

/// Deserializes a list of strings, each through `parse`.
pub(super) fn each<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Vec<T>, D::Error> {
    let texts = Vec::<String>::deserialize(deserializer)?;
    texts.iter().map(|text| parse(text).map_err(serde::de::Error::custom)).collect()
}

fn networks<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<IpNet>, D::Error> {
    each(deserializer, parse_network)
}

fn servers<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<SocketAddr>, D::Error> {
    each(deserializer, |text| parse_server(text, 53))
}

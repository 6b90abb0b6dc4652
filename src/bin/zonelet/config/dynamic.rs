//! The `[dynamic]` section, and where written records are kept.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use serde::Deserialize;
#[cfg(feature = "kubernetes")]
use zonelet::support::namespace;
use zonelet::support::{
    AccessConfig, ApiKey, Elsewhere, Local, Name, Place, Secondary, has_records, key_from_variable,
};
use zonelet::{KeyRule, WrittenRecords};

use super::file::beside_config;
use super::{Address, Config, Network};
use crate::user_files;

/// A server without keys waits no longer to learn whether its cluster has records.
#[cfg(feature = "kubernetes")]
const LOOK_PATIENCE: std::time::Duration = std::time::Duration::from_secs(2);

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

    /// The source of written records for `serve`. `in_cluster` is the place that a watched cluster
    /// offers.
    pub async fn served_records(
        &self,
        places: &Places,
        in_cluster: Option<Place>,
    ) -> anyhow::Result<Option<WrittenRecords>> {
        let Section { data_dir, ephemeral, .. } = &self.dynamic;
        let Some(in_cluster) = in_cluster.filter(|_| data_dir.is_none() && !ephemeral) else {
            return self.written(places, None);
        };
        let (access, folder) = (self.access(), state_folder().filter(|it| has_records(it)));
        let (is_used, namespaces) = self.look_at(&in_cluster).await;
        let elsewhere = Vec::from_iter(folder.map(Elsewhere::Folder).into_iter().chain(namespaces));
        if !is_used && elsewhere.is_empty() && !access.names_secondaries() {
            return Ok(None);
        }
        let place = if is_used { in_cluster } else { Place::Memory(places.memory.clone()) };
        Ok(Some(WrittenRecords::new(access, place).look_in(elsewhere)))
    }

    /// Whether records are served from a cluster, and where in it some may have been left. Without
    /// a key they are if there are any, so that no other server needs the rights for that.
    async fn look_at(&self, in_cluster: &Place) -> (bool, Option<Elsewhere>) {
        match in_cluster {
            #[cfg(feature = "kubernetes")]
            Place::Cluster(connection) if self.access().stores_records() => {
                // Only a kubeconfig's namespace changes by accident.
                let others = Elsewhere::OtherNamespaces(connection.clone());
                (true, Some(others).filter(|_| !self.environment().is_pod))
            }
            #[cfg(feature = "kubernetes")]
            Place::Cluster(connection) => {
                match namespace::has_zones(connection, LOOK_PATIENCE).await {
                    Ok(has_zones) => (has_zones, None),
                    Err(_) => (false, Some(Elsewhere::Unanswered(connection.clone()))),
                }
            }
            _ => (true, None),
        }
    }

    /// The source of written records, if any are stored, or anything may be written or transferred.
    pub fn written(
        &self,
        places: &Places,
        in_cluster: Option<Place>,
    ) -> anyhow::Result<Option<WrittenRecords>> {
        let (access, memory) = (self.access(), Place::Memory(places.memory.clone()));
        let Section { data_dir, ephemeral, .. } = &self.dynamic;
        let folder = data_dir.clone().or_else(|| state_folder().filter(|_| in_cluster.is_none()));
        let place = match (folder.filter(|_| !ephemeral), access.stores_records()) {
            (Some(path), true) => Place::Folder(path, places.folder.clone()),
            (Some(path), false) if has_records(&path) => {
                Place::FoundFolder(path, places.folder.clone())
            }
            (None, true) if !ephemeral => {
                in_cluster.context("there is no home folder; name a folder with --data-dir")?
            }
            (_, stores) if stores || access.names_secondaries() => memory,
            _ => return Ok(None),
        };
        Ok(Some(WrittenRecords::new(access, place)))
    }
}

/// systemd's `StateDirectory=`, else the user's.
fn state_folder() -> Option<PathBuf> {
    let named = std::env::var_os("STATE_DIRECTORY").map(PathBuf::from);
    named.filter(|path| path.is_absolute()).or_else(|| user_files::state().ok())
}

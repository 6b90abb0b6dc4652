//! Files that are read again when they change. [`reload`] is the one loop that does so, for zone
//! files, manifests, hosts files, the config, keys and certificates alike.

pub mod config_files;
pub mod hosts;
pub mod local;
pub mod reload;
mod tracked;
mod watch;
pub mod zone_file;
pub mod zones;

/// Editors' locks and backups start with a dot.
pub fn is_hidden(path: &std::path::Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

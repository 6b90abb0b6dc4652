//! PowerDNS's HTTP API, and the importer for its installations.

pub mod api;
#[cfg(feature = "cli")]
pub mod import;
mod new_sets;

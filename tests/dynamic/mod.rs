//! zonelet in PowerDNS's place: the API, updates, transfers, durability and `zonelet import`.
#![cfg(feature = "cli")]

mod api;
mod backup;
mod clients;
mod comparison;
mod cryptokeys;
mod dnssec;
mod durability;
mod edges;
mod export;
#[cfg(feature = "kubernetes")]
mod formats;
mod guards;
mod import;
#[cfg(feature = "kubernetes")]
mod install;
mod keys;
#[cfg(feature = "kubernetes")]
mod keys_in_cluster;
mod lab;
#[cfg(feature = "kubernetes")]
mod layers;
#[cfg(feature = "kubernetes")]
mod moving;
mod overrides;
mod powerdns;
mod presigned;
#[cfg(feature = "kubernetes")]
mod replicas;
mod secondaries;
mod serials;
mod signed_transfers;
mod signing;
mod size;
mod transfers;
mod updates;
mod validators;
mod writable;

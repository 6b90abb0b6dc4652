//! What `deploy/` ships, against a real API server and the real binary.
#![cfg(all(feature = "cli", feature = "kubernetes"))]

mod chart;
mod gardener;
mod image;
mod install;
mod network;
mod node;
mod package;
mod pod;
mod powerdns;
mod rights;
mod values;

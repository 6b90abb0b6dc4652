//! `zonelet install` and the chart, on real kubelets and a laptop with a real systemd.
//!
//! Each test has a cluster of its own, so none depends on another, or cleans up. The clusters would
//! starve any other test, so this is a test program of its own.
#![cfg(all(feature = "cli", feature = "kubernetes", target_os = "linux"))]

mod chart;
mod cluster_dns;
mod clusters;
mod commands;
mod debian;
mod host;
mod install;
mod lab;
mod load;
mod load_balancer;
mod nodes;
mod other_setups;
#[path = "../support/mod.rs"]
mod support;

//! zonelet on a stock Debian under emulation.
//!
//! That is slow enough with a core to itself, so this is a test program of its own.
#![cfg(all(feature = "cli", feature = "kubernetes", target_os = "linux"))]

mod dnsmasq;
mod install;
#[path = "../support/mod.rs"]
mod support;

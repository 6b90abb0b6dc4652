//! The binary, over real sockets.
#![cfg(feature = "cli")]

#[path = "../support/mod.rs"]
mod support;

//! The way to a Kubernetes API server, for its objects as sources, for storage and for commands.
#![cfg_attr(not(feature = "cli"), allow(dead_code, reason = "parts serve only the commands"))]

pub mod api;
pub mod connection;
pub mod locality;
pub mod reflector;

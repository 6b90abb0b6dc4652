//! Kubernetes objects as sources, and the controllers that write back to the cluster.
//!
//! ```text
//! watch, manifests ─▶ object ─▶ index ─▶ claims  ─▶ store ─▶ control ─▶ the API server
//!                               └──── catalog ────┘
//! ```
#![cfg_attr(not(feature = "cli"), allow(dead_code, reason = "parts serve only doctor or cleanup"))]

mod catalog;
mod claims;
#[cfg(feature = "cli")]
pub mod cleanup;
mod cluster_domain;
pub mod config;
pub mod control;
pub mod corefile;
mod crds;
pub mod edit;
pub mod entry;
mod index;
pub mod kind;
mod manifests;
pub mod object;
mod probe;
mod queue;
pub mod resources;
#[cfg(feature = "cli")]
pub mod rights;
pub mod selector;
mod source;
mod stand_ins;
mod verdicts;
mod view;
mod warning;
mod watch;

pub use self::config::{Class, Config, Domain, IpMode, Label, SourceKind, StandIn};
pub use self::manifests::Manifests;
pub use self::selector::Selector;
pub use self::source::Kubernetes;

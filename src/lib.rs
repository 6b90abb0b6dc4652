//! An authoritative DNS server for labs and development clusters, to embed in programs and tests.
//!
//! ```
//! let dns = zonelet::Server::builder().zone("test").start()?;
//! dns.set("db.test", "A", ["10.0.0.7"])?;
//! println!("point your resolver at {}", dns.address());
//!
//! assert_eq!(dns.lookup("db.test", "A")?.values(), ["10.0.0.7"]);
//! assert_eq!(dns.lookup("app.172.17.0.1.nip.io", "A")?.values(), ["172.17.0.1"]);
//! # Ok::<(), zonelet::Error>(())
//! ```
//!
//! [`Builder`] starts a [`Server`], which stops when it is dropped. [`Authority`] holds the zones
//! and records, with or without a server.
//!
//! # Features
//!
//! The default features build the `zonelet` binary. A library user sets `default-features = false`,
//! which leaves out every Kubernetes, HTTP and TLS crate, and may add `hickory` to use
//! [`Authority`] as a hickory-server `RequestHandler`.

mod answer;
mod diagnostic;
mod embed;
mod name;
mod net;
mod rdata;
mod record_type;
mod store;
mod synthesis;
mod text_file;
mod wire;
mod zonefile;

#[cfg(feature = "cli")]
mod admin;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "cli")]
mod client;
#[cfg(feature = "kubernetes")]
mod cluster;
#[cfg(feature = "cli")]
mod config;
#[cfg(feature = "cli")]
mod context;
#[cfg(feature = "cli")]
mod dynamic;
#[cfg(feature = "tls")]
mod encrypted;
#[cfg(feature = "cli")]
mod explain;
#[cfg(feature = "cli")]
mod files;
#[cfg(feature = "cli")]
mod finding;
#[cfg(feature = "cli")]
mod forward;
#[cfg(feature = "cli")]
mod health;
#[cfg(feature = "cli")]
mod values;
#[cfg(feature = "cli")]
mod watch;

pub use self::answer::Transport;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use self::cli::main;
pub use self::embed::{Answer, Authority, Builder, Error, Query, Record, Server};
pub use self::wire::Rcode;

/// For this crate's own tests, benchmarks and fuzz targets. It may change in any release.
#[doc(hidden)]
pub mod internals {
    macro_rules! expose {
        ($($module:ident),*) => {
            $(pub mod $module {
                pub use crate::$module::*;
            })*
        };
    }
    expose!(
        answer,
        diagnostic,
        name,
        net,
        rdata,
        record_type,
        store,
        synthesis,
        text_file,
        wire,
        zonefile
    );
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/library.md")]
struct ManualExamples;

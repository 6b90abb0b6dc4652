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
//! [`Builder`] starts a [`Server`], on threads of its own or on the caller's tokio runtime.
//! [`Authority`] holds the zones and records, with or without a server. A [`Source`] fills them
//! for as long as the server runs.
//!
//! # Features
//!
//! The default features build the `zonelet` binary. A library user sets `default-features = false`,
//! which leaves out every Kubernetes, HTTP and TLS crate, and adds what the program needs.
//!
//! | feature | adds |
//! |---|---|
//! | `files` | `ZoneFiles` and `LocalRecords` |
//! | `kubernetes` | `Kubernetes` and `Manifests` |
//! | `updates` | `WrittenRecords`: dynamic updates, transfers, DNSSEC signing, and their storage |
//! | `powerdns` | `WrittenRecords::powerdns_api` |
//! | `http` | `Http`: probes, metrics and the status page |
//! | `tls` | `Tls`: DNS over TLS, HTTPS and QUIC |
//! | `hickory` | [`Authority`] as a hickory-server `RequestHandler` |
//! | `reqwest` | [`Resolver`] as a resolver for reqwest. It is the only one that is off by default |
#![cfg_attr(doc, warn(missing_docs))]

// First, for its macro.
#[macro_use]
mod invalid;

#[cfg(feature = "updates")]
mod access;
mod authority;
mod backoff;
mod clock;
#[cfg(feature = "kubernetes")]
mod cluster;
mod dns;
mod error;
mod feed;
mod forward;
#[cfg(all(feature = "kubernetes", feature = "updates"))]
#[doc(hidden)]
pub mod fuzzed;
mod net;
#[cfg(feature = "powerdns")]
mod powerdns;
mod server;
mod setting;
mod sources;
#[cfg(feature = "updates")]
mod storage;
#[cfg(all(feature = "cli", not(doc)))]
pub mod support;
mod tasks;
mod text;
#[cfg(feature = "updates")]
mod transfer;
mod zonefile;

// Other crates' types in this one's signatures, so that a program needs no matching version.
#[cfg(any(feature = "http", feature = "powerdns"))]
pub use axum;
#[cfg(feature = "hickory")]
pub use hickory_server;
pub use ipnet::IpNet;
#[cfg(feature = "kubernetes")]
pub use kube;
#[cfg(feature = "reqwest")]
pub use reqwest;

#[cfg(feature = "updates")]
pub use self::access::KeyRule;
pub use self::authority::answer::Transport;
pub use self::authority::store::Rank;
pub use self::authority::synthesis::Form;
pub use self::dns::record_type::RecordType;
pub use self::dns::wire::Rcode;
pub use self::error::{Error, SourceError};
pub use self::feed::{Claim, Feed, Scope, Source};
pub use self::invalid::{ErrorKind, Invalid};
pub use self::net::faults::{Effect, Fault};
#[cfg(feature = "tls")]
pub use self::server::encrypted::Tls;
#[cfg(feature = "http")]
pub use self::server::http::Http;
#[cfg(feature = "updates")]
pub use self::server::written::WrittenRecords;
pub use self::server::{
    Answer, Authority, Builder, Query, QueryState, Record, Resolver, Server, Zone,
};
#[cfg(feature = "files")]
pub use self::sources::files::{local::LocalRecords, zones::ZoneFiles};
#[cfg(feature = "kubernetes")]
pub use self::sources::kubernetes::{Kubernetes, Manifests};

/// What [`Server::status`] and [`Authority::explain`] return.
pub mod report {
    pub use crate::feed::health::{SourceState, SourceStatus};
    pub use crate::server::explain::{Explanation, LostClaim, Step};
    pub use crate::server::status::{Conflict, Status, ZoneStatus};
}

/// The choices for [`Kubernetes`] and [`Manifests`].
#[cfg(feature = "kubernetes")]
pub mod kubernetes {
    pub use crate::sources::kubernetes::{
        Class, Config, Domain, IpMode, Label, Selector, SourceKind, StandIn,
    };
}

/// For this crate's own tests, benchmarks and fuzz targets. It may change in any release.
#[cfg(not(doc))]
pub mod internals {
    pub use crate::authority::{answer, signing, store, synthesis};
    pub use crate::clock::unix_time;
    pub use crate::dns::{name, rdata, record_type, wire};
    pub use crate::text::{file as text_file, problem};

    pub mod dnssec {
        pub use crate::dns::dnssec::{Dnskey, Sign, denial};
    }

    pub mod zonefile {
        pub use crate::zonefile::*;
    }

    pub mod net {
        pub use crate::net::*;
    }
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/library.md")]
struct ManualExamples;

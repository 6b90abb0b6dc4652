//! Puts a server together, runs it, and says how it is doing.

mod authority;
mod builder;
#[cfg(feature = "tls")]
pub mod encrypted;
pub mod explain;
#[cfg(feature = "hickory")]
mod hickory;
#[cfg(feature = "http")]
pub mod http;
pub mod instance;
mod ns_addresses;
#[cfg(feature = "files")]
mod resolv_conf;
mod resolver;
mod running;
pub mod status;
mod supervisor;
mod types;
#[cfg(feature = "updates")]
pub mod written;
mod zones;

pub use self::authority::Authority;
pub use self::builder::Builder;
pub use self::resolver::Resolver;
pub use self::running::Server;
pub use self::types::{Answer, Query, QueryState, Record};
pub use self::zones::Zone;
#[cfg(feature = "cli")]
pub use self::zones::wildcard_among;

//! The library's public face.

mod authority;
mod builder;
#[cfg(feature = "hickory")]
mod hickory;
mod server;
mod types;

pub use self::authority::Authority;
pub use self::builder::Builder;
pub use self::server::Server;
#[cfg(feature = "cli")]
pub use self::types::parse_value;
pub use self::types::{Answer, Error, Query, Record};

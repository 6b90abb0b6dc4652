//! An authoritative DNS server for labs and development clusters.

mod answer;
mod diagnostic;
mod name;
mod net;
mod rdata;
mod record_type;
mod store;
mod synthesis;
mod text_file;
mod wire;
mod zonefile;

#[cfg(feature = "kubernetes")]
pub mod cluster;
#[cfg(feature = "cli")]
pub mod context;
#[cfg(feature = "cli")]
pub mod dynamic;
#[cfg(feature = "cli")]
pub mod files;
#[cfg(feature = "cli")]
pub mod finding;
#[cfg(feature = "cli")]
pub mod health;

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

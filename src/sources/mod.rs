//! Where records come from. Each source implements [`Source`], and is handed a [`Feed`].

mod claim;
pub mod context;
pub mod environment;
mod feed;
#[cfg(feature = "files")]
pub mod files;
pub mod health;
#[cfg(feature = "kubernetes")]
pub mod kubernetes;
#[cfg(feature = "updates")]
pub mod written;
pub mod zonefile;

#[cfg(feature = "cli")]
pub use self::claim::parse_value;
pub use self::claim::{Claim, parse_name};
pub use self::feed::{Feed, Scope};
use crate::error::SourceError;

/// Something that supplies records for as long as a server runs. Give it to
/// [`Builder::source`](crate::Builder::source).
///
/// ```
/// use zonelet::{Claim, Feed, Source, SourceError};
///
/// struct Printer;
///
/// impl Source for Printer {
///     fn name(&self) -> &str {
///         "printer"
///     }
///
///     async fn run(&mut self, feed: &Feed) -> Result<(), SourceError> {
///         feed.set("office", [Claim::new("printer.test", "A", ["10.0.0.9"])?])?;
///         feed.loaded();
///         std::future::pending().await
///     }
/// }
/// ```
pub trait Source: Send + Sync + 'static {
    /// Its name in the status, the metrics and explanations. No two sources may share one.
    fn name(&self) -> &str;

    /// Where it can claim names. Until it has loaded, those are not denied.
    fn scope(&self) -> Scope {
        Scope::ServedZones
    }

    /// Does what must be done before the first query is answered. An error stops the server from
    /// starting. Queries wait meanwhile, so whatever needs the network belongs in [`Self::run`].
    fn start(&mut self, _feed: &Feed) -> impl Future<Output = Result<(), SourceError>> + Send {
        async { Ok(()) }
    }

    /// Keeps the claims current, and is dropped when the server stops. If it returns or panics,
    /// the source shows as failing, keeps its claims, and is run again after a pause.
    fn run(&mut self, feed: &Feed) -> impl Future<Output = Result<(), SourceError>> + Send;

    /// Gives back what it holds elsewhere, when the server stops. It has 3 s.
    fn stop(&mut self) -> impl Future<Output = ()> + Send {
        async {}
    }
}

//! The contract of a source.

use super::Feed;
use crate::error::SourceError;
use crate::text::problem::Problem;

/// Where a [`Source`] can claim names.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// At and below these names, which may be none.
    Within(Vec<String>),
    /// In any zone that the server has.
    ServedZones,
    /// Anywhere: it may bring zones of its own.
    Anywhere,
}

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

    /// Whether a further one of this name gets a number, instead of being refused.
    #[doc(hidden)]
    fn is_numbered(&self) -> bool {
        false
    }

    /// Where it can claim names. Until it has loaded, those are not denied.
    fn scope(&self) -> Scope {
        Scope::ServedZones
    }

    /// Loads what can be read offline, changes nothing else, and says what is wrong.
    #[doc(hidden)]
    fn check(&self, _feed: &Feed) -> Vec<Problem> {
        Vec::new()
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

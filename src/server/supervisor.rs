//! Runs a source, runs it again when it ends, and stops it.

use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use crate::backoff;
use crate::error::{Error, SourceError};
use crate::feed::context::Context;
use crate::feed::{Feed, Source};
use crate::text::problem::Printable;

/// The pause before a source is run again. It doubles while the source keeps ending at once.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(10);

/// A [`Source`] of any type.
pub(super) trait AnySource: Send + Sync {
    /// Enters it among the sources, of which `earlier` have been.
    fn enter(&self, context: &Context, earlier: &[Feed]) -> Result<Feed, Error>;
    #[cfg(feature = "cli")]
    fn check(&self, feed: &Feed) -> Vec<crate::text::problem::Problem>;
    fn start<'a>(&'a mut self, feed: &'a Feed) -> BoxFuture<'a, Result<(), SourceError>>;
    fn supervise(self: Box<Self>, feed: Feed, stop: CancellationToken) -> BoxFuture<'static, ()>;
}

impl<S: Source> AnySource for S {
    fn enter(&self, context: &Context, earlier: &[Feed]) -> Result<Feed, Error> {
        let (mut name, mut number) = (self.name().to_owned(), 1);
        while self.is_numbered() && earlier.iter().any(|feed| *feed.source == name) {
            number += 1;
            name = format!("{}-{number}", self.name());
        }
        Feed::new(context, &name, self.scope())
    }

    #[cfg(feature = "cli")]
    fn check(&self, feed: &Feed) -> Vec<crate::text::problem::Problem> {
        Source::check(self, feed)
    }

    fn start<'a>(&'a mut self, feed: &'a Feed) -> BoxFuture<'a, Result<(), SourceError>> {
        Box::pin(Source::start(self, feed))
    }

    fn supervise(
        mut self: Box<Self>,
        feed: Feed,
        stop: CancellationToken,
    ) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            stop.run_until_cancelled(keep_running(&mut *self, &feed)).await;
            self.stop().await;
        })
    }
}

async fn keep_running(source: &mut impl Source, feed: &Feed) {
    let mut failures = 0;
    loop {
        let began = Instant::now();
        let cause = format!("{}; it is run again", run_once(source, feed).await);
        if feed.health.restarting(&cause) {
            tracing::error!("the source {} has ended: {}", feed.source, Printable(&cause));
        }
        failures = if began.elapsed() > MAX_PAUSE { 1 } else { failures + 1 };
        tokio::time::sleep(backoff::pause(failures, FIRST_PAUSE, MAX_PAUSE)).await;
    }
}

/// Returns why the source ended. Its tasks end with it.
async fn run_once(source: &mut impl Source, feed: &Feed) -> String {
    let tasks = feed.tasks().subgroup();
    let _guard = tasks.cancel_on_drop();
    let feed = feed.with_tasks(tasks.clone());
    tokio::select! {
        Some(result) = tasks.run(source.run(&feed)) => {
            result.map_or_else(|error| error.to_string(), |()| "it returned".into())
        }
        panic = tasks.failed() => panic,
    }
}

//! A setting that comes from fixed files, such as the config, keys or a certificate.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::reload::{Files, Listing, Parsed, Reloader};
use crate::error::SourceError;
use crate::feed::{Feed, Scope, Source};
use crate::text::problem::Problem;

/// A value that is read from some files as a whole, and then put to use.
pub trait ConfigFiles: Send + Sync + 'static {
    type Value: Send + Sync;
    /// Ends the message about a broken file.
    const KEPT: &str;
    /// See [`Files::IS_POLLED`].
    const IS_POLLED: bool = false;

    fn paths(&self) -> Vec<PathBuf>;
    fn read(&self) -> Result<Self::Value, Problem>;
    fn apply(&mut self, value: Self::Value, feed: &Feed);

    /// What is odd about the value.
    fn warnings(&self) -> Vec<Problem> {
        Vec::new()
    }
}

/// A source that claims nothing, and keeps a [`ConfigFiles`] current.
pub struct ConfigSource<S: ConfigFiles> {
    name: &'static str,
    unread: Option<S>,
    reloader: Option<Reloader<Watched<S>>>,
}

impl<S: ConfigFiles> ConfigSource<S> {
    pub fn new(name: &'static str, setting: S) -> Self {
        Self { name, unread: Some(setting), reloader: None }
    }
}

impl<S: ConfigFiles> Source for ConfigSource<S> {
    fn name(&self) -> &str {
        self.name
    }

    fn scope(&self) -> Scope {
        Scope::Within(Vec::new())
    }

    fn check(&self, _: &Feed) -> Vec<Problem> {
        let of = |files: &S| files.read().map_or_else(|error| vec![error], |_| files.warnings());
        self.unread.iter().flat_map(of).collect()
    }

    async fn start(&mut self, feed: &Feed) -> Result<(), SourceError> {
        let setting = self.unread.take().ok_or("started twice")?;
        let has_loaded = Arc::<AtomicBool>::default();
        let files = Watched { setting, feed: feed.clone(), has_loaded: has_loaded.clone() };
        let (reloader, errors) = Reloader::start(files, feed).await;
        errors.into_iter().next().filter(|_| !has_loaded.load(Relaxed)).map_or(Ok(()), Err)?;
        self.reloader = Some(reloader);
        Ok(())
    }

    async fn run(&mut self, feed: &Feed) -> Result<(), SourceError> {
        self.reloader.as_ref().ok_or("not started")?.run(feed).await
    }
}

struct Watched<S> {
    setting: S,
    feed: Feed,
    has_loaded: Arc<AtomicBool>,
}

impl<S: ConfigFiles> Files for Watched<S> {
    /// The first path stands for all of them.
    type File = PathBuf;
    type Content = S::Value;
    const IS_POLLED: bool = S::IS_POLLED;

    fn list(&mut self) -> Listing<PathBuf> {
        Listing { files: self.setting.paths().into_iter().take(1).collect(), ..Listing::default() }
    }

    fn read(&self, _: &PathBuf, before_reading: &mut dyn FnMut(&Path)) -> Parsed<S::Value> {
        self.setting.paths().iter().for_each(|path| before_reading(path));
        match self.setting.read() {
            Ok(value) => Parsed { content: Some(value), problems: Vec::new() },
            Err(mut error) => {
                if self.has_loaded.load(Relaxed) {
                    error.message += &format!("; {}", S::KEPT);
                }
                error.into()
            }
        }
    }

    fn serve(&mut self, changes: Vec<(PathBuf, Option<S::Value>)>) {
        for value in changes.into_iter().filter_map(|(_, value)| value) {
            self.setting.apply(value, &self.feed);
            self.has_loaded.store(true, Relaxed);
        }
    }

    fn conflicts(&self) -> Vec<Problem> {
        self.setting.warnings()
    }
}

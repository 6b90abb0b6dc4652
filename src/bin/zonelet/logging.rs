//! Sends logs to stderr.

use std::io::IsTerminal;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry, reload};

use super::log_writer::LogWriter;
use crate::config::{Log, LogFormat, LogLevel};

type Output = Box<dyn Layer<Registry> + Send + Sync>;

static STARTED: OnceLock<(LogWriter, reload::Handle<Output, Registry>)> = OnceLock::new();
static IS_JSON: AtomicBool = AtomicBool::new(false);

/// A further call changes the level and the format.
pub(super) fn start(log: &Log) -> anyhow::Result<()> {
    IS_JSON.store(log.format.0 == LogFormat::Json, Relaxed);
    if let Some((writer, handle)) = STARTED.get() {
        return Ok(handle.reload(output(log, writer.clone()))?);
    }
    let writer = LogWriter::start()?;
    let (layer, handle) = reload::Layer::new(output(log, writer.clone()));
    _ = tracing_subscriber::registry().with(layer).try_init();
    _ = STARTED.set((writer, handle));
    Ok(())
}

fn output(log: &Log, writer: LogWriter) -> Output {
    // Libraries log each retry and each bad packet; zonelet reports those causes once, itself.
    let (ours, libraries) = match log.level.0 {
        LogLevel::Error => (LevelFilter::ERROR, LevelFilter::OFF),
        LogLevel::Warn => (LevelFilter::WARN, LevelFilter::OFF),
        LogLevel::Info => (LevelFilter::INFO, LevelFilter::OFF),
        LogLevel::Debug => (LevelFilter::DEBUG, LevelFilter::INFO),
    };
    let filter = Targets::new().with_target("zonelet", ours).with_default(libraries);
    let layer =
        tracing_subscriber::fmt::layer().with_writer(move || writer.clone()).with_target(false);
    let layer = layer.log_internal_errors(false);
    let colours = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    match log.format.0 {
        LogFormat::Text => layer.with_ansi(colours).and_then(filter).boxed(),
        LogFormat::Json => layer.json().flatten_event(true).and_then(filter).boxed(),
    }
}

/// Whether stderr must hold nothing but JSON lines.
pub(super) fn is_json() -> bool {
    IS_JSON.load(Relaxed)
}

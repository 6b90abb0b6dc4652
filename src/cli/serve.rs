//! `zonelet serve`: reads the settings into a builder, and stops the server on a signal.

use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::timeout;
use tracing::info;

use super::config::{Flags, Loaded};
use super::ready_file::ReadyFile;
use super::reload::ConfigReload;
use super::{log_writer, logging};
use crate::dns::name::Name;
use crate::error::Error;
use crate::net::{descriptors, reachable};
use crate::powerdns;
use crate::server::written::WrittenRecords;
use crate::server::{Builder, Server};
use crate::sources::files::config_files::ConfigSource;
use crate::sources::files::zones::ZoneFiles;
use crate::text::diagnostic::Diagnostic;

/// The server's own patience, and a little more. A large file may still be loading after that.
const STOP_PATIENCE: Duration = Duration::from_millis(3500);

pub(super) fn run(flags: Flags) -> anyhow::Result<()> {
    // Many systems start a process with a soft limit far below the hard one.
    _ = rlimit::increase_nofile_limit(descriptors::ENOUGH);
    let loaded = flags.load()?;
    logging::start(&loaded.config.log)?;
    loaded.config.warnings().iter().for_each(Diagnostic::log);
    let runtime = super::runtime()?;
    let result = runtime.block_on(serve(flags, loaded));
    runtime.shutdown_background();
    result
}

async fn serve(flags: Flags, loaded: Loaded) -> anyhow::Result<()> {
    let (mut stop, mut hangup) = (StopSignals::listen()?, signal(SignalKind::hangup())?);
    let drain = loaded.config.drain.0;
    let ready_file = loaded.config.ready_file.clone().map(ReadyFile::new).transpose()?;
    let start = async {
        builder(flags, loaded).await?.spawn().await.map_err(|error| match error {
            // Their messages name the file or flag, which says more than the source's name.
            Error::Source { cause, .. } => anyhow::Error::msg(cause),
            other => other.into(),
        })
    };
    let server = tokio::select! {
        started = start => started?,
        () = stop.next() => return Ok(()),
    };
    let help = "Log lines that were dropped, as stderr was not being read";
    server.0.metrics().register("dropped_log_lines", help, log_writer::DROPPED.clone());
    announce(&server);
    let mut is_loading = true;
    loop {
        tokio::select! {
            () = server.0.health.ready(), if is_loading => {
                ready_file.iter().try_for_each(|file| file.write(&server))?;
                info!("ready");
                is_loading = false;
            }
            _ = hangup.recv() => {
                server.0.flush_cache(&Name::root());
                info!("SIGHUP: reloading");
                server.reload();
            }
            () = stop.next() => break,
        }
    }

    drop(ready_file);
    server.drain();
    if !drain.is_zero() {
        info!("stopping: unready now, and answering for {drain:?} more");
        _ = timeout(drain, stop.next()).await;
    }
    timeout(STOP_PATIENCE, server.shutdown()).await.unwrap_or(Ok(()))?;
    info!("stopped");
    Ok(())
}

/// Adds the sources and the optional listeners.
async fn builder(flags: Flags, loaded: Loaded) -> anyhow::Result<Builder> {
    let Loaded { config, mut builder, fixed } = loaded;
    if let Some(path) = flags.config.clone() {
        let reload =
            ConfigReload { path, flags, fixed, first: builder.settings()?, waiting: Vec::new() };
        builder = builder.source(ConfigSource::new("config", reload));
    }
    if !config.zone_files.is_empty() {
        builder = builder.source(ZoneFiles::of(config.zone_files.clone()));
    }
    builder = config.local_records()?.into_iter().fold(builder, Builder::source);
    #[cfg(not(feature = "kubernetes"))]
    let in_cluster = None;
    #[cfg(feature = "kubernetes")]
    let (mut builder, in_cluster) =
        super::kubeconfig::add_sources(&config.kubernetes, builder).await?;
    let written = config.written(in_cluster)?;
    if let Some(mut http) = config.http() {
        let routes = written.as_ref().map(WrittenRecords::powerdns_api);
        http.routes = routes.unwrap_or_else(powerdns::api::turned_off);
        builder = builder.http(http);
    }
    #[cfg(feature = "tls")]
    if let Some(tls) = config.tls()? {
        builder = builder.tls(tls);
    }
    Ok(written.into_iter().fold(builder, Builder::source))
}

/// Says what is served where.
fn announce(server: &Server) {
    for address in server.addresses() {
        info!("DNS on {address} (UDP and TCP)");
    }
    let snapshot = server.0.store.snapshot();
    let mut zones: Vec<_> = snapshot.zones().collect();
    zones.sort_by_key(|zone| zone.apex());
    let mut example = zones.first().map(|zone| format!("{} SOA", zone.apex().host()));
    for zone in zones.iter().rev().filter(|zone| zone.file().is_none()) {
        let apex = zone.apex().host();
        let Some(synthesis) = &zone.settings().synthesis else {
            info!("zone {apex}");
            continue;
        };
        info!("zone {apex}: names spell addresses");
        example = synthesis.example().map(|name| name.host()).or(example);
    }
    match (reachable(server.address()), example) {
        (at, Some(example)) => {
            info!("try: dig @{} -p {} +short {example}", at.ip(), at.port())
        }
        _ if snapshot.overrides().is_some() || server.0.forwarder.is_some() => {}
        _ => tracing::warn!("no zone is served; add one with --zone or --zone-file"),
    }
}

pub(super) struct StopSignals([Signal; 2]);

impl StopSignals {
    pub fn listen() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    pub async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

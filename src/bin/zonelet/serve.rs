//! `zonelet serve`: reads the settings into a builder, and stops the server on a signal.

use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::timeout;
use tracing::info;
use zonelet::Server;
use zonelet::support::{ENOUGH_DESCRIPTORS, Name, Problem, reachable};

use super::config::{Flags, Loaded};
use super::ready_file::ReadyFile;
use super::reload::{Reloaded, Settings, start_failure};
use super::{log_writer, logging};

/// The server's own patience, and a little more. A large file may still be loading after that.
const STOP_PATIENCE: Duration = Duration::from_millis(3500);

pub(super) fn run(flags: Flags) -> anyhow::Result<()> {
    // Many systems start a process with a soft limit far below the hard one.
    _ = rlimit::increase_nofile_limit(ENOUGH_DESCRIPTORS);
    let loaded = flags.load()?;
    logging::start(&loaded.config.log)?;
    loaded.config.warnings().iter().for_each(Problem::log);
    let runtime = super::runtime()?;
    let result = runtime.block_on(serve(flags, loaded));
    runtime.shutdown_background();
    result
}

async fn serve(flags: Flags, loaded: Loaded) -> anyhow::Result<()> {
    let (mut stop, mut hangup) = (StopSignals::listen()?, signal(SignalKind::hangup())?);
    let settings = Settings::new(flags, &loaded)?;
    let Loaded { mut config, builder, mut keys } = loaded;
    let mut ready_file = config.ready_file.clone().map(ReadyFile::new).transpose()?;
    let start =
        async { settings.complete(&config, builder).await?.spawn().await.map_err(start_failure) };
    let mut server = tokio::select! {
        started = start => started?,
        () = stop.next() => return Ok(()),
    };
    for address in server.addresses() {
        info!("DNS on {address} (UDP and TCP)");
    }
    let mut has_been_ready = false;
    loop {
        let help = "Log lines that were dropped, as stderr was not being read";
        server.0.metrics().register("dropped_log_lines", help, log_writer::DROPPED.clone());
        announce(&server);
        let say_ready = async {
            server.0.health.ready().await;
            ready_file.iter().try_for_each(|file| file.write(&server))?;
            if !std::mem::replace(&mut has_been_ready, true) {
                info!("ready");
            }
            std::future::pending::<anyhow::Result<()>>().await
        };
        let reloaded = tokio::select! {
            Err(error) = say_ready => return Err(error),
            () = take_hangups(&mut hangup, &server) => break,
            () = stop.next() => break,
            reloaded = settings.next(&server, &keys) => reloaded,
        };
        let Reloaded { instance, config: new, keys: new_keys } = reloaded;
        server.hand_over(instance);
        logging::start(&new.log)?;
        new.warnings().iter().for_each(Problem::log);
        if new.ready_file != config.ready_file {
            let file = new.ready_file.clone().map(ReadyFile::new).transpose();
            ready_file = file.inspect_err(|why| tracing::error!("{why:#}")).unwrap_or_default();
        }
        (config, keys) = (new, new_keys);
        info!("reloaded the config");
    }

    let drain = config.drain.0;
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

async fn take_hangups(hangup: &mut Signal, server: &Server) {
    while hangup.recv().await.is_some() {
        server.0.flush_cache(&Name::root());
        info!("SIGHUP: reloading");
        server.reload();
    }
}

/// Says what is served.
fn announce(server: &Server) {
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

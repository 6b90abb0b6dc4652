//! This host's half: a server for each cluster, and one service that sends their zones to them.
//!
//! A cluster's own server is out of reach on a Mac, and gives the addresses that suit pods.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::{TcpListener, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context as _, bail};
use serde_json::Value;
use zonelet::support::Name;

use super::service::{self, Program, Service};
use super::steps::{Progress, Steps};
use super::{key, record};
use crate::api::{each, text};
use crate::installs::{HostServer, Install, Installs, MAX_SERVERS};
use crate::program::output_of;
use crate::remote::Remote;
use crate::route::zones::{current_routes, is_harmless, served_zones};
use crate::route::{self, Resolver};
use crate::user_files;

/// Root runs a copy of its own, since the user's binary can be changed without root. SELinux lets
/// systemd start a program in `sbin`, and not one in `lib`.
const ROOT_COPY: &str = match cfg!(target_os = "macos") {
    true => "/Library/PrivilegedHelperTools/zonelet-route",
    false => "/usr/local/sbin/zonelet-route",
};
/// Where release 0.2.0 left that copy.
const OLD_ROOT_FOLDER: &str = match cfg!(target_os = "macos") {
    true => "/Library/Application Support/zonelet",
    false => "/usr/local/lib/zonelet",
};
/// Nothing here has to be fetched, so what does not work soon will not work later.
const PATIENCE: Duration = Duration::from_secs(20);

pub fn router() -> anyhow::Result<Service> {
    Service::new("zonelet-route", true)
}

pub fn service_of(server: HostServer) -> anyhow::Result<Service> {
    Service::new(&server.name(), false)
}

/// Says why this host cannot be set up.
pub(super) fn check(steps: &Steps) -> anyhow::Result<()> {
    if let Some(why) = &steps.sudo_refusal {
        bail!("its resolver needs root, and {why}");
    }
    if service::needs_sudo() {
        output_of(Command::new("sudo").arg("--version"), "").context("its resolver needs root")?;
    }
    service_of(HostServer(0))?.check()?;
    let resolver = Resolver::of_this_host();
    resolver.check()?;
    steps.found(&format!("this host's resolver: {resolver}"));
    if !service::outlasts_reboot() {
        steps.found("no systemd, so after a reboot run `zonelet install --only host` again");
    }
    Ok(())
}

/// Gives `install` a server, in place of `old`.
pub(super) fn install(
    steps: &mut Steps,
    before: &Installs,
    old: Option<&Install>,
    mut install: Install,
) -> anyhow::Result<()> {
    let others = without_deleted(steps, before.with(old, Install::default()));
    let undone = match old.filter(|old| old.server.is_some()) {
        Some(_) => before.clone(),
        None => before.with(old, install.clone()),
    };
    let server = install.server.map_or_else(|| free_server(&others), Ok)?;
    install.server = Some(server);
    if install.release.is_none() && install.data_dir.is_none() {
        install.data_dir = Some(free_data_dir(&others, &install)?);
    }
    let mut after = before.with(old, install.clone());
    after.all.retain(|it| *it == install || others.all.contains(it));
    steps.found(&format!(
        "a place for its server: {}, and HTTP on {}",
        server.dns(),
        server.http()
    ));

    let had_key = key::exists();
    let work = |steps: &mut Steps| {
        // The plan has already named the key of a release.
        if !(steps.dry_run && install.release.is_some()) {
            key::provide(steps)?;
        }
        apply(steps, before, &after, Some(server))?;
        prove(steps, &after, server)
    };
    steps.attempt(work, |steps| {
        apply(steps, &after, &undone, None)?;
        if had_key { Ok(()) } else { key::remove(steps) }
    })?;
    tell_of_other_zones(steps, &after, &install, server);
    Ok(())
}

pub(super) fn without_deleted(steps: &Steps, mut installs: Installs) -> Installs {
    for deleted in installs.all.extract_if(.., |install| record::is_deleted(install)) {
        steps.found(&format!("that {} is no longer in its kubeconfig", deleted.label()));
    }
    installs
}

/// Makes this host's services those of `after`. A server that has not changed is left alone,
/// unless it is to be `renewed`.
pub(super) fn apply(
    steps: &mut Steps,
    before: &Installs,
    after: &Installs,
    renewed: Option<HostServer>,
) -> anyhow::Result<()> {
    let binary = path_text(&std::env::current_exe()?)?;
    record::save(steps, after)?;
    if after.with_servers().is_empty() {
        remove_router(steps, &binary)?;
    }
    for server in HostServer::all() {
        let (service, wanted) = (service_of(server)?, after.of_server(server));
        match wanted {
            Some(_) if wanted == before.of_server(server) && renewed != Some(server) => {}
            Some(install) => {
                service.install(steps, &server_program(&binary, server, install)?, &[])?
            }
            None => {
                service.uninstall(steps, &[])?;
                let copies = copies_folder(server)?;
                if copies.exists() {
                    let remove = || user_files::remove_with_empty_folders(&copies);
                    steps.change(&format!("remove {}", copies.display()), "", remove)?;
                }
            }
        }
    }
    if after.with_servers().is_empty() {
        return Ok(());
    }
    let folder = ROOT_COPY.rsplit_once('/').unwrap_or_default().0;
    let (make_folder, copy) = (["mkdir", "-p", folder], ["install", &binary, ROOT_COPY]);
    let mut first = vec![&make_folder[..], &copy];
    if Path::new(OLD_ROOT_FOLDER).exists() {
        first.push(&["rm", "-r", OLD_ROOT_FOLDER]);
    }
    router()?.install(steps, &router_program(&binary, after)?, &first)
}

/// The service takes its routes away as it stops, but not if it was killed or deleted.
fn remove_router(steps: &mut Steps, binary: &str) -> anyhow::Result<()> {
    let mut copies = Vec::from([ROOT_COPY, OLD_ROOT_FOLDER]);
    copies.retain(|path| Path::new(path).exists());
    let (clear, remove) = ([binary, "route", "clear"], [&["rm", "-r"], &copies[..]].concat());
    let needed =
        [(route::with_routes().next().is_some(), &clear[..]), (!copies.is_empty(), &remove)];
    let last = needed.into_iter().filter_map(|(is_needed, command)| is_needed.then_some(command));
    router()?.uninstall(steps, &Vec::from_iter(last))
}

/// One that no install has. A service that is there without one gives up its ports as it restarts.
fn free_server(others: &Installs) -> anyhow::Result<HostServer> {
    let has_free_ports = |server: HostServer| {
        let bind = |address| TcpListener::bind(address).is_ok();
        bind(server.dns()) && bind(server.http()) && UdpSocket::bind(server.dns()).is_ok()
    };
    let is_running = |server| service_of(server).is_ok_and(|service| service.is_running());
    let mut unused = HostServer::all().filter(|server| others.of_server(*server).is_none());
    unused.find(|server| has_free_ports(*server) || is_running(*server)).with_context(|| {
        format!("this host has room for {MAX_SERVERS} servers; uninstall one that `zonelet status` lists")
    })
}

fn free_data_dir(others: &Installs, install: &Install) -> anyhow::Result<String> {
    let usual = path_text(&user_files::state()?)?;
    let is_taken = others.all.iter().any(|other| other.data_dir.as_ref() == Some(&usual));
    let own = install.cluster.as_ref().map_or("host", |cluster| &cluster.uid).replace('/', "");
    Ok(if is_taken { format!("{usual}/{own}") } else { usual })
}

/// Where a server keeps what it has copied from its cluster.
fn copies_folder(HostServer(number): HostServer) -> anyhow::Result<PathBuf> {
    let name = if number == 0 { "cluster".into() } else { format!("cluster{number}") };
    Ok(user_files::folder("XDG_CACHE_HOME", ".cache")?.join("zonelet").join(name))
}

fn server_program(binary: &str, server: HostServer, install: &Install) -> anyhow::Result<Program> {
    let verb = if install.cluster.is_some() { "follow" } else { "serve" };
    let (mut command, mut environment) = (vec![binary.to_owned(), verb.into()], Vec::new());
    if let Some(config_map) = &install.release {
        command.extend([config_map.clone(), path_text(&copies_folder(server)?)?]);
    } else {
        command.extend(install.data_dir.iter().map(|folder| format!("--data-dir={folder}")));
        command.extend(install.zones.iter().map(|zone| format!("--zone={}", zone.host())));
    }
    command.extend([
        format!("--listen={},{}", server.dns(), server.dns_for_resolver()),
        format!("--http={}", server.http()),
        format!("--api-key-file={}", path_text(&user_files::api_key()?)?),
    ]);
    // The others follow an alias that leaves our zones by themselves.
    if ![Resolver::SystemdResolved, Resolver::Macos].contains(&Resolver::of_this_host()) {
        command.push("--forward=system".into());
    }
    if let Some(cluster) = &install.cluster {
        command.extend(
            ["--kubernetes", "--write=off", "--fallback-address=reachable"].map(Into::into),
        );
        command.push(format!("--context={}", cluster.context));
        environment.push(("HOME", path_text(&user_files::folder("HOME", "")?)?));
        environment.push(("KUBECONFIG", cluster.kubeconfig.clone()));
        environment.extend(cluster.path.clone().map(|path| ("PATH", path)));
    }
    Ok(Program { command, environment, revision: revision(binary)? })
}

fn router_program(binary: &str, installs: &Installs) -> anyhow::Result<Program> {
    let resolver = Resolver::of_this_host().to_string();
    let mut command = Vec::from([ROOT_COPY, "route", "host", &resolver].map(String::from));
    command.push(format!("--installs={}", path_text(&Installs::path()?)?));
    let named = installs.with_servers().into_iter().flat_map(|(_, install)| &install.zones);
    command.extend(named.filter(|it| !is_harmless(it)).map(|it| format!("--zone={}", it.host())));
    Ok(Program { command, environment: Vec::new(), revision: revision(binary)? })
}

fn prove(steps: &Steps, installs: &Installs, server: HostServer) -> anyhow::Result<()> {
    let (log, router_log) = (service_of(server)?.log_hint(), router()?.log_hint());
    let install = installs.of_server(server).context("no install")?;
    let remote = Remote::new(server.http());
    steps.wait_at_most(PATIENCE, "this host's zonelet is ready", || {
        let status = remote.get::<Value>("/admin/status", &[]).unwrap_or_default();
        let fault =
            each(&status["sources"]).map(|it| text(&it["detail"])).find(|it| !it.is_empty());
        Ok(match status["ready"] == true {
            true => Progress::Done,
            false => Progress::Pending(format!("{}; see `{log}`", fault.unwrap_or("not yet"))),
        })
    })?;
    steps.wait_at_most(PATIENCE, "its zones resolve on this host", || {
        let own = current_routes(installs).into_iter().filter(|route| route.server == server);
        let mut zones = Vec::from_iter(own.flat_map(|route| route.zones));
        // Zones of the API may be many, and all take the same way.
        zones.retain(|zone| install.zones.contains(zone) || zone.host() == "nip.io");
        let reached = route::reaches(zones.iter().map(|zone| (&remote, zone)));
        let missed = zones.iter().zip(reached).find(|(_, reached)| *reached == Some(false));
        Ok(missed.map_or(Progress::Done, |(zone, _)| {
            Progress::Pending(format!("ns.{} is not found; see `{router_log}`", zone.host()))
        }))
    })
}

/// Names the zones of this install that the host does not get from it.
fn tell_of_other_zones(
    steps: &mut Steps,
    installs: &Installs,
    install: &Install,
    server: HostServer,
) {
    let served = served_zones(server.http()).unwrap_or_default();
    let mut zones = Vec::from_iter(served.into_iter().chain(install.zones.clone()));
    zones.sort();
    zones.dedup();
    for zone in zones {
        if let Some((why, fix)) = why_not_routed(installs, install, &zone) {
            steps.leave_out(
                &format!("{} on this host", zone.host()),
                format!("{why}; `{fix}` changes that"),
            );
        }
    }
}

/// Why the host leaves out a zone that the user may expect from this install, and the fix.
pub fn why_not_routed(
    installs: &Installs,
    install: &Install,
    zone: &Name,
) -> Option<(String, String)> {
    let host = zone.host();
    if !is_harmless(zone) && !install.zones.iter().any(|named| zone.is_within(named)) {
        let is_plain = !zonelet::support::outermost_plain(std::slice::from_ref(zone)).is_empty();
        let fix = install.command(&format!("install --only host --zone {host}"));
        return is_plain
            .then(|| ("it may be a real domain, and you have not named it".into(), fix));
    }
    let mut earlier =
        installs.with_servers().into_iter().take_while(|(_, other)| *other != install);
    let (_, holder) = earlier.find(|(_, other)| other.zones.contains(zone))?;
    let fix = holder.command(&format!("uninstall --zone {host}"));
    Some((format!("it comes from {}", holder.label()), fix))
}

/// Changes with the binary.
fn revision(binary: &str) -> anyhow::Result<String> {
    let (file, mut hasher) = (std::fs::metadata(binary)?, DefaultHasher::new());
    (file.len(), file.modified()?).hash(&mut hasher);
    Ok(format!("{:016x}", hasher.finish()))
}

fn path_text(path: &Path) -> anyhow::Result<String> {
    path.to_str().map(String::from).with_context(|| format!("{} is not UTF-8", path.display()))
}

//! The kinds of resolver that a host has, and how each is told where to send a zone.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::Command;

use anyhow::Context as _;
use zonelet::support::{Name, name_servers};

use super::resolv_conf;
use super::zones::Route;
use crate::installs::HostServer;
use crate::program::output_of;

const RESOLVED_STUB: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 53);
/// resolved ignores a link without an address. This one is set aside for that use (RFC 7600).
const LINK_ADDRESS: &str = "192.0.0.8/32";
const DNSMASQ_FILE: &str = "/etc/dnsmasq.d/zonelet.conf";
const NETWORK_MANAGER_FILE: &str = "/etc/NetworkManager/dnsmasq.d/zonelet.conf";
const MACOS_FOLDER: &str = "/etc/resolver";
const MARK: &str = "# Kept by zonelet route.\n";

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Resolver {
    SystemdResolved,
    Dnsmasq,
    /// With dns=dnsmasq
    NetworkManager,
    Macos,
    /// No local resolver: a forwarder goes first in /etc/resolv.conf
    ResolvConf,
}

fn names_resolved(nsswitch: &str) -> bool {
    let mut sources =
        nsswitch.lines().filter_map(|it| it.strip_prefix("hosts:")?.split('#').next());
    sources.any(|line| line.split_whitespace().any(|source| source == "resolve"))
}

impl Resolver {
    /// The one that this host's programs ask.
    pub fn of_this_host() -> Self {
        let read = |file| fs::read_to_string(file).unwrap_or_default();
        let exists = |path| Path::new(path).exists();
        let mut servers = name_servers(&read(resolv_conf::FILE));
        servers.retain(|server| *server != resolv_conf::ADDRESS);
        let asks_resolved = servers.iter().any(|server| server.ip() == RESOLVED_STUB)
            || names_resolved(&read("/etc/nsswitch.conf"));
        let asks_loopback = servers.iter().any(|server| server.ip().is_loopback());
        if cfg!(target_os = "macos") {
            Self::Macos
        } else if asks_resolved && exists("/run/systemd/resolve/io.systemd.Resolve") {
            Self::SystemdResolved
        } else if asks_loopback && exists("/run/NetworkManager/dnsmasq.pid") {
            Self::NetworkManager
        } else if asks_loopback
            && exists("/etc/dnsmasq.d")
            && run("systemctl is-active dnsmasq").is_ok()
        {
            Self::Dnsmasq
        } else {
            Self::ResolvConf
        }
    }

    /// Says why routes cannot be set here. It changes nothing, and needs no root.
    #[cfg_attr(not(feature = "kubernetes"), allow(dead_code, reason = "only install checks"))]
    pub fn check(self) -> anyhow::Result<()> {
        match self {
            Self::SystemdResolved => run("ip -Version").and(run("resolvectl --version")),
            Self::NetworkManager => run("nmcli --version"),
            Self::ResolvConf => resolv_conf::check(),
            Self::Dnsmasq | Self::Macos => Ok(()),
        }
    }

    /// Whether anything that [`Self::route`] has made is there.
    pub fn has_routes(self) -> bool {
        match self {
            Self::SystemdResolved => {
                let links = links().unwrap_or_default();
                HostServer::all().any(|server| links.contains(&server.name()))
            }
            Self::Dnsmasq => is_own(Path::new(DNSMASQ_FILE)),
            Self::NetworkManager => is_own(Path::new(NETWORK_MANAGER_FILE)),
            Self::Macos => fs::read_dir(MACOS_FOLDER)
                .into_iter()
                .flatten()
                .flatten()
                .any(|it| is_own(&it.path())),
            Self::ResolvConf => resolv_conf::names_forwarder(),
        }
    }

    /// Whether a route has been taken away. resolved's are not in a file, and a network manager may
    /// reset any link.
    pub fn has_lost(self, route: &Route) -> bool {
        let domains =
            || output_of(Command::new("resolvectl").args(["domain", &route.server.name()]), "");
        self == Self::SystemdResolved && !domains().is_ok_and(|domains| domains.contains('~'))
    }

    /// Sets just these routes. With none, nothing of zonelet's is left.
    pub fn route(self, routes: &[Route]) -> anyhow::Result<()> {
        let dnsmasq = |file: &str, restart| {
            let lines = routes.iter().map(|route| dnsmasq_lines(&route.zones, route.dns));
            let text = (!routes.is_empty()).then(|| lines.collect());
            if keep_file(Path::new(file), text)? { run(restart) } else { Ok(()) }
        };
        match self {
            Self::SystemdResolved => keep_links(routes),
            // Waiting for the restart would hang while the system shuts down.
            Self::Dnsmasq => dnsmasq(DNSMASQ_FILE, "systemctl --no-block try-restart dnsmasq"),
            Self::NetworkManager => dnsmasq(NETWORK_MANAGER_FILE, "nmcli general reload dns-full"),
            Self::Macos => keep_resolver_files(Path::new(MACOS_FOLDER), routes),
            Self::ResolvConf => resolv_conf::keep(Path::new(resolv_conf::FILE), !routes.is_empty())
                .context(resolv_conf::FILE),
        }
    }
}

fn links() -> anyhow::Result<Vec<String>> {
    let listed = output_of(Command::new("ip").args(["-brief", "link"]), "")?;
    Ok(listed.lines().filter_map(|line| line.split(['@', ' ']).next()).map(Into::into).collect())
}

fn keep_links(routes: &[Route]) -> anyhow::Result<()> {
    let links = links()?;
    for server in HostServer::all() {
        let (link, route) = (server.name(), routes.iter().find(|route| route.server == server));
        let keeps_link = route.is_some() && links.contains(&format!("{link}-peer"));
        if !keeps_link && links.contains(&link) {
            run(&format!("ip link delete {link}"))?;
        }
        let commands = route.map(resolved_commands).unwrap_or_default();
        commands.iter().skip(keeps_link.into()).try_for_each(|line| run(line))?;
    }
    Ok(())
}

/// resolved routes by link: a global `DNS=` would get other names too, or share these with other
/// global servers. The first command makes the link. It is a veth pair, which any container host
/// has: a bridge without ports loses its carrier under udev, and resolved then ignores it.
pub fn resolved_commands(Route { server, dns, zones }: &Route) -> Vec<String> {
    let link = server.name();
    let domains = Vec::from_iter(zones.iter().map(|zone| format!("~{}", zone.host()))).join(" ");
    vec![
        format!("ip link add {link} type veth peer name {link}-peer"),
        format!("ip link set {link}-peer up"),
        format!("ip address replace {LINK_ADDRESS} dev {link}"),
        format!("ip link set {link} up"),
        format!("resolvectl default-route {link} no"),
        format!("resolvectl llmnr {link} no"),
        format!("resolvectl llmnr {link}-peer no"),
        format!("resolvectl dnssec {link} no"),
        format!("resolvectl dnsovertls {link} no"),
        format!("resolvectl dns {link} {dns}"),
        format!("resolvectl domain {link} {domains}"),
    ]
}

pub fn dnsmasq_lines(zones: &[Name], server: SocketAddr) -> String {
    let (ip, port) = (server.ip(), server.port());
    let lines = |zone| format!("server=/{zone}/{ip}#{port}\nrebind-domain-ok=/{zone}/\n");
    zones.iter().map(Name::host).map(lines).collect()
}

pub fn macos_lines(server: SocketAddr) -> String {
    format!("nameserver {}\nport {}\n", server.ip(), server.port())
}

/// macOS takes a file for each zone, and notices changes by itself.
fn keep_resolver_files(folder: &Path, routes: &[Route]) -> anyhow::Result<()> {
    let zones = routes.iter().flat_map(|it| it.zones.iter().map(|zone| (zone.host(), it.dns)));
    let files = Vec::from_iter(zones.map(|(zone, dns)| (folder.join(zone), macos_lines(dns))));
    fs::create_dir_all(folder)?;
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if files.iter().all(|(wanted, _)| *wanted != path) {
            keep_file(&path, None)?;
        }
    }
    for (path, text) in files {
        keep_file(&path, Some(text))?;
    }
    // This takes only an empty folder.
    _ = fs::remove_dir(folder);
    Ok(())
}

fn is_own(path: &Path) -> bool {
    fs::read(path).is_ok_and(|text| text.starts_with(MARK.as_bytes()))
}

/// Writes or removes a file, unless it is someone else's. Returns whether it changed.
fn keep_file(path: &Path, text: Option<String>) -> std::io::Result<bool> {
    let (old, new) = (fs::read(path).ok(), text.map(|text| (MARK.to_owned() + &text).into_bytes()));
    if path.exists() && !is_own(path) {
        if new.is_some() {
            tracing::warn!("{} is not zonelet's, and is left as it is", path.display());
        }
        return Ok(false);
    }
    match &new {
        _ if old == new => return Ok(false),
        Some(new) => fs::write(path, new)?,
        None => fs::remove_file(path)?,
    }
    Ok(true)
}

fn run(line: &str) -> anyhow::Result<()> {
    let mut words = line.split(' ');
    output_of(Command::new(words.next().unwrap_or_default()).args(words), "").map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn macos_gets_a_file_for_each_zone_and_keeps_its_own() {
        let folder = tempfile::tempdir().unwrap();
        let read = |zone| fs::read_to_string(folder.path().join(zone)).ok();
        let route = |zones: &[&str]| {
            let zones = Vec::from_iter(zones.iter().map(|zone| zone.parse().unwrap()));
            let route = Route { server: HostServer(0), dns: "[::1]:1053".parse().unwrap(), zones };
            keep_resolver_files(folder.path(), &[route]).unwrap();
        };
        fs::write(folder.path().join("test"), "mine").unwrap();
        route(&["nip.io", "test"]);
        assert_eq!(read("nip.io").unwrap(), format!("{MARK}nameserver ::1\nport 1053\n"));
        route(&[]);
        assert_eq!([read("nip.io"), read("test")], [None, Some("mine".into())]);
    }
}

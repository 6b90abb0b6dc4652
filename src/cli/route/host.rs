//! The resolvers that can send single zones to another server.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::Command;

use crate::cli::program::output_of;
use crate::forward::{RESOLV_CONF, name_servers};

const RESOLVED_STUB: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 53);
const LINK: &str = "zonelet";
/// The other end of the veth pair.
const PEER: &str = "zonelet-peer";
/// resolved ignores a link without an address. This one is set aside for that use (RFC 7600).
const LINK_ADDRESS: &str = "192.0.0.8/32";
const MACOS_FOLDER: &str = "/etc/resolver";
const MARK: &str = "# Kept by zonelet route.\n";

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Resolver {
    SystemdResolved,
    Dnsmasq,
    /// With dns=dnsmasq
    NetworkManager,
    Macos,
}

fn names_resolved(nsswitch: &str) -> bool {
    let mut sources =
        nsswitch.lines().filter_map(|it| it.strip_prefix("hosts:")?.split('#').next());
    sources.any(|line| line.split_whitespace().any(|source| source == "resolve"))
}

impl Resolver {
    /// The one that this host's programs ask.
    pub fn of_this_host() -> Option<Self> {
        let read = |file| fs::read_to_string(file).unwrap_or_default();
        let exists = |path| Path::new(path).exists();
        let servers = name_servers(&read(RESOLV_CONF));
        let asks_resolved = servers.iter().any(|server| server.ip() == RESOLVED_STUB)
            || names_resolved(&read("/etc/nsswitch.conf"))
                && exists("/run/systemd/resolve/io.systemd.Resolve");
        let asks_loopback = servers.iter().any(|server| server.ip().is_loopback());
        [
            (cfg!(target_os = "macos"), Self::Macos),
            (asks_resolved, Self::SystemdResolved),
            (asks_loopback && exists("/run/NetworkManager/dnsmasq.pid"), Self::NetworkManager),
            (asks_loopback && exists("/etc/dnsmasq.d"), Self::Dnsmasq),
        ]
        .into_iter()
        .find_map(|(is_it, resolver)| is_it.then_some(resolver))
    }

    /// Whether its routes have been taken away. resolved's are not in a file, and a network manager
    /// may reset any link.
    pub fn has_lost_routes(self) -> bool {
        let domains = || output_of(Command::new("resolvectl").args(["domain", LINK]), "");
        self == Self::SystemdResolved && !domains().is_ok_and(|domains| domains.contains('~'))
    }

    /// Sends just these zones to `server`. With none, nothing of zonelet's is left.
    pub fn route(self, zones: &[String], server: SocketAddr) -> anyhow::Result<()> {
        let dnsmasq = |file: &str, restart| {
            let text = (!zones.is_empty()).then(|| dnsmasq_lines(zones, server));
            if keep_file(Path::new(file), text)? { run(restart) } else { Ok(()) }
        };
        match self {
            Self::SystemdResolved => {
                let exists = |link| run(&format!("ip link show {link}")).is_ok();
                let keeps_link = !zones.is_empty() && exists(PEER);
                if !keeps_link && exists(LINK) {
                    run(&format!("ip link delete {LINK}"))?;
                }
                let commands = resolved_commands(zones, server);
                let mut commands = commands.iter().skip(keeps_link.into());
                if zones.is_empty() { Ok(()) } else { commands.try_for_each(|line| run(line)) }
            }
            // Waiting for the restart would hang while the system shuts down.
            Self::Dnsmasq => {
                dnsmasq("/etc/dnsmasq.d/zonelet.conf", "systemctl --no-block try-restart dnsmasq")
            }
            Self::NetworkManager => dnsmasq(
                "/etc/NetworkManager/dnsmasq.d/zonelet.conf",
                "nmcli general reload dns-full",
            ),
            Self::Macos => keep_resolver_files(Path::new(MACOS_FOLDER), zones, server),
        }
    }
}

/// resolved routes by link: a global `DNS=` would get other names too, or share these with other
/// global servers. The first command makes the link. It is a veth pair, which any container host
/// has: a bridge without ports loses its carrier under udev, and resolved then ignores it.
pub fn resolved_commands(zones: &[String], server: SocketAddr) -> Vec<String> {
    let domains = Vec::from_iter(zones.iter().map(|zone| format!("~{zone}"))).join(" ");
    vec![
        format!("ip link add {LINK} type veth peer name {PEER}"),
        format!("ip link set {PEER} up"),
        format!("ip address replace {LINK_ADDRESS} dev {LINK}"),
        format!("ip link set {LINK} up"),
        format!("resolvectl default-route {LINK} no"),
        format!("resolvectl llmnr {LINK} no"),
        format!("resolvectl llmnr {PEER} no"),
        format!("resolvectl dnssec {LINK} no"),
        format!("resolvectl dnsovertls {LINK} no"),
        format!("resolvectl dns {LINK} {server}"),
        format!("resolvectl domain {LINK} {domains}"),
    ]
}

pub fn dnsmasq_lines(zones: &[String], server: SocketAddr) -> String {
    let (ip, port) = (server.ip(), server.port());
    let lines = |zone| format!("server=/{zone}/{ip}#{port}\nrebind-domain-ok=/{zone}/\n");
    zones.iter().map(lines).collect()
}

pub fn macos_lines(server: SocketAddr) -> String {
    format!("nameserver {}\nport {}\n", server.ip(), server.port())
}

/// macOS takes a file for each zone, and notices changes by itself.
fn keep_resolver_files(folder: &Path, zones: &[String], server: SocketAddr) -> anyhow::Result<()> {
    fs::create_dir_all(folder)?;
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if !zones.iter().any(|zone| path.ends_with(zone)) {
            keep_file(&path, None)?;
        }
    }
    for zone in zones {
        keep_file(&folder.join(zone), Some(macos_lines(server)))?;
    }
    // This takes only an empty folder.
    _ = fs::remove_dir(folder);
    Ok(())
}

/// Writes or removes a file, unless it is someone else's. Returns whether it changed.
fn keep_file(path: &Path, text: Option<String>) -> std::io::Result<bool> {
    let (old, new) = (fs::read(path).ok(), text.map(|text| (MARK.to_owned() + &text).into_bytes()));
    if path.exists() && !old.as_ref().is_some_and(|old| old.starts_with(MARK.as_bytes())) {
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
            let zones = Vec::from_iter(zones.iter().map(ToString::to_string));
            keep_resolver_files(folder.path(), &zones, "[::1]:1053".parse().unwrap()).unwrap();
        };
        fs::write(folder.path().join("test"), "mine").unwrap();
        route(&["nip.io", "test"]);
        assert_eq!(read("nip.io").unwrap(), format!("{MARK}nameserver ::1\nport 1053\n"));
        route(&[]);
        assert_eq!([read("nip.io"), read("test")], [None, Some("mine".into())]);
    }
}

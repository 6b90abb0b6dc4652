//! A plain `resolv.conf` cannot send single zones elsewhere. So a forwarder goes first in it, which
//! sends the zones to their servers and all else to the old ones. Those stay behind it in the file,
//! and the C library turns to them at once if the forwarder's port is closed.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, TcpStream};
use std::path::Path;
use std::process::Command;

use anyhow::{Context as _, ensure};
use zonelet::Server;

use super::zones::Route;
use crate::program::output_of;

pub const FILE: &str = "/etc/resolv.conf";
/// Clear of resolved's, Docker's and dnsmasq's addresses.
pub const ADDRESS: SocketAddr =
    SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::new(127, 0, 0, 153), 53));
const COMMENT: &str = "# zonelet keeps the next line, and forwards to the servers below it.";

pub fn start_forwarder(routes: &[Route]) -> anyhow::Result<Server> {
    // Without a cache, other names change as soon as they did before.
    let mut builder = Server::builder().listen(ADDRESS).synthesize(&[]).cache_size(0);
    for Route { dns, zones, .. } in routes {
        builder = zones.iter().try_fold(builder, |it, zone| it.forward_zone(&zone.host(), *dns))?;
    }
    Ok(builder.forward_to_system().start()?)
}

/// Says why this cannot work here, without root.
#[cfg_attr(not(feature = "kubernetes"), allow(dead_code, reason = "only install checks"))]
pub fn check() -> anyhow::Result<()> {
    let text = std::fs::read_to_string(FILE).with_context(|| format!("cannot read {FILE}"))?;
    let mut options = text.lines().filter_map(|line| line.strip_prefix("options"));
    ensure!(
        !options.any(|line| line.split_whitespace().any(|option| option == "rotate")),
        "{FILE} has the option rotate, so programs would ask zonelet only now and then; take it out"
    );
    let mount = output_of(Command::new("findmnt").args(["-no", "OPTIONS", "-T", FILE]), "");
    let is_read_only =
        mount.is_ok_and(|it| it.lines().last().is_some_and(|it| it.starts_with("ro,")));
    ensure!(!is_read_only, "{FILE} is mounted read-only; make it writable");
    ensure!(
        names_forwarder() || TcpStream::connect(ADDRESS).is_err(),
        "another program holds {ADDRESS}; have it listen on its own addresses alone"
    );
    Ok(())
}

pub fn names_forwarder() -> bool {
    std::fs::read_to_string(FILE).is_ok_and(|text| text.lines().any(is_own))
}

/// Puts the forwarder first, or takes it out again.
pub fn keep(path: &Path, is_first: bool) -> std::io::Result<()> {
    let wanted = |old: &str| {
        let own = format!("{COMMENT}\nnameserver {}\n", ADDRESS.ip());
        let others = old.split_inclusive('\n').filter(|line| !is_own(line));
        String::from_iter(is_first.then_some(&*own).into_iter().chain(others))
    };
    let mut old = std::fs::read_to_string(path)?;
    if wanted(&old) == old {
        return Ok(());
    }
    // In place, since the file may be a mount or a link, and never empty. It is read again through
    // this handle, so that a file which has just replaced it does not get its old lines.
    let mut file = File::options().read(true).write(true).open(path)?;
    old.clear();
    file.read_to_string(&mut old)?;
    let new = wanted(&old);
    file.rewind()?;
    file.write_all(new.as_bytes())?;
    file.set_len(new.len() as u64)
}

fn is_own(line: &str) -> bool {
    let address = ADDRESS.ip().to_string();
    line.trim_end() == COMMENT || line.split_whitespace().eq(["nameserver", &address])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_runs_is_undone_to_the_byte() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = || std::fs::read_to_string(&file).unwrap();
        for own in ["", "nameserver 192.0.2.1", "# DHCP\r\nsearch a\r\nnameserver\tfc00::1\r\n"] {
            std::fs::write(&file, own).unwrap();
            for _ in 0..2 {
                keep(file.path(), true).unwrap();
                assert_eq!(read(), format!("{COMMENT}\nnameserver 127.0.0.153\n{own}"));
            }
            // A VPN client puts its own server first.
            std::fs::write(&file, format!("nameserver 10.8.0.1\n{}", read())).unwrap();
            keep(file.path(), true).unwrap();
            assert!(read().starts_with(COMMENT));
            keep(file.path(), false).unwrap();
            assert_eq!(read(), format!("nameserver 10.8.0.1\n{own}"));
        }
    }
}

//! A Knot that follows both replicas.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::Command;

use crate::support::{Process, free_port, program, run};

pub const ZONES: [&str; 2] = ["soak.test", "file.test"];

pub struct Secondary {
    pub dns: SocketAddr,
    _process: Process,
}

impl Secondary {
    pub fn start(folder: &Path, primaries: [SocketAddr; 2]) -> Self {
        let (dns, home) = (SocketAddr::from((Ipv4Addr::LOCALHOST, free_port())), folder.display());
        let ([one, other], [soak, file]) = (primaries.map(|it| it.port()), ZONES);
        let config = format!(
            "server:\n  listen: 127.0.0.1@{}\n  rundir: {home}\n  udp-workers: 1\n  tcp-workers: 1\n\
             database:\n  storage: {home}\n\
             remote:\n  - id: one\n    address: 127.0.0.1@{one}\n\
             \x20 - id: other\n    address: 127.0.0.1@{other}\n\
             acl:\n  - id: local\n    address: 127.0.0.1\n    action: [notify, transfer]\n\
             template:\n  - id: default\n    storage: {home}\n    master: [one, other]\n    acl: local\n\
             \x20   zonefile-sync: -1\n    journal-content: none\n    refresh-max-interval: 10\n\
             zone:\n  - domain: {soak}\n  - domain: {file}\n",
            dns.port(),
        );
        std::fs::write(folder.join("knot.conf"), config).unwrap();
        let mut command = Command::new(program("knotd"));
        Self { dns, _process: Process::spawn(command.arg("-c").arg(folder.join("knot.conf"))) }
    }

    /// How many zones it has in another form than this primary.
    pub fn differences(&self, primary: SocketAddr) -> usize {
        let differs = |zone: &&&str| {
            let own = transfer(self.dns, zone);
            own.is_none() || own != transfer(primary, zone)
        };
        ZONES.iter().filter(differs).count()
    }
}

fn transfer(server: SocketAddr, zone: &str) -> Option<Vec<String>> {
    let port = server.port().to_string();
    let words = ["-r", "@127.0.0.1", "-p", &port, "+noall", "+answer", zone, "AXFR"];
    let said = run(Command::new(program("dig")).args(words)).stdout;
    let mut lines = Vec::from_iter(said.lines().map(str::to_owned));
    lines.sort();
    said.contains("SOA").then_some(lines)
}

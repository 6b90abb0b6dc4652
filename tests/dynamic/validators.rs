//! Real validators in front of a server.

use std::net::SocketAddr;
use std::process::Command;

use hickory_proto::op::ResponseCode;

use super::lab::Folder;
use crate::support::{
    Process, Ran, ask, eventually, free_port, program, recursive, run, succeed, summary, zonelet,
};

/// What `zonelet trust-anchor` prints.
pub fn anchor(server: SocketAddr, zone: &str, format: &str) -> String {
    let server = server.to_string();
    succeed(zonelet().args(["trust-anchor", zone, "--format", format, "--server", &server]))
}

/// With strict query name minimisation, and aggressive use of NSEC.
pub struct Unbound {
    _process: Process,
    _folder: Folder,
    address: SocketAddr,
}

impl Unbound {
    /// Trusts the keys that the server has for these zones now.
    pub fn trusting(server: SocketAddr, zones: &[&str]) -> Self {
        let anchors: String = zones.iter().map(|zone| anchor(server, zone, "unbound")).collect();
        Self::start(server, zones, &anchors)
    }

    pub fn start(server: SocketAddr, zones: &[&str], anchors: &str) -> Self {
        let (folder, port) = (Folder::new(), free_port());
        // The root goes to the server too, which refuses it, so that nothing leaves this host.
        let stub =
            |zone| format!("stub-zone:\n name: {zone}\n stub-addr: 127.0.0.1@{}\n", server.port());
        let config = format!(
            "server:\n interface: 127.0.0.1@{port}\n outgoing-interface: 127.0.0.1\n do-ip6: no\n \
             username: \"\"\n chroot: \"\"\n directory: \"\"\n pidfile: \"\"\n use-syslog: no\n \
             do-not-query-localhost: no\n local-zone: test. nodefault\n unblock-lan-zones: yes\n \
             qname-minimisation: yes\n qname-minimisation-strict: yes\n aggressive-nsec: yes\n \
             harden-below-nxdomain: yes\n harden-algo-downgrade: yes\n use-caps-for-id: yes\n \
             val-log-level: 2\n trust-anchor-signaling: no\n{anchors}{}",
            zones.iter().chain(&["."]).map(stub).collect::<String>()
        );
        let mut command = Command::new(program("unbound"));
        let _process = Process::spawn(command.arg("-dc").arg(folder.write("unbound.conf", config)));
        let address = ([127, 0, 0, 1], port).into();
        eventually("unbound", || ask(address, &recursive("localhost", "A")));
        Self { _process, _folder: folder, address }
    }

    /// The answer in a few words, behind `insecure` if it is.
    pub fn resolve(&self, name: &str, rtype: &str) -> String {
        let mut query = recursive(name, rtype);
        query.metadata.authentic_data = true;
        let reply = eventually("a reply", || ask(self.address, &query));
        match reply.metadata.authentic_data
            || reply.metadata.response_code == ResponseCode::ServFail
        {
            true => summary(&reply),
            false => format!("insecure {}", summary(&reply)),
        }
    }

    /// Each row is `name type summary`.
    #[track_caller]
    pub fn expect(&self, rows: &[&str]) {
        for row in rows {
            let [name, rtype, wanted] = row.splitn(3, ' ').collect::<Vec<_>>()[..] else {
                panic!()
            };
            assert_eq!(self.resolve(name, rtype), wanted, "{name} {rtype}");
        }
    }
}

/// Fails unless `delv` finds an answer or denial secure under an anchor for `zone`.
#[track_caller]
pub fn delv_validates(server: SocketAddr, (zone, anchor): (&str, &str), name: &str, rtype: &str) {
    let (delv, folder) = (program("delv"), Folder::new());
    let mut command = Command::new(delv);
    command.args(["@127.0.0.1", "-p", &server.port().to_string(), &format!("+root={zone}"), "-a"]);
    let Ran { stdout, stderr, .. } =
        run(command.arg(folder.write("anchor", anchor)).args(["-q", name, "-t", rtype]));
    let verdicts =
        Vec::from_iter(stdout.lines().filter(|it| it.starts_with("; ") && !it.contains('.')));
    let is_secure =
        !verdicts.is_empty() && verdicts.iter().all(|it| it.ends_with("fully validated"));
    assert!(is_secure, "{name} {rtype}:\n{stdout}{stderr}");
}

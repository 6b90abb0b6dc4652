//! Starts each server with one UDP worker on loopback, and reads what it uses.

use std::net::{TcpListener, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::workload::{self, ZONE_HEAD};

const START_PATIENCE: Duration = Duration::from_secs(120);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Reflector,
    Zonelet,
    ZoneletSpinning,
    /// The binary in `ZONELET_OTHER_BINARY`.
    OtherBuild,
    /// It has the zone's names from Ingresses instead.
    Ingresses,
    /// The library, with this many changes a second.
    Churning(u32),
    Knot,
    Nsd,
    CoreDns,
    PowerDns,
    /// One of the above, which signs on line with an ECDSA P-256 key.
    Signing(&'static Kind),
    /// A caching forwarder, with its upstream's port.
    Forwarding(Forwarder, u16),
    /// zonelet or dnsmasq, with a hosts file in place of the zone.
    Blocking(Forwarder),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Forwarder {
    Zonelet,
    Unbound,
    Dnsmasq,
    CoreDns,
}

impl Forwarder {
    pub const ALL: [Self; 4] = [Self::Zonelet, Self::Unbound, Self::Dnsmasq, Self::CoreDns];
}

impl Kind {
    pub fn label(self) -> &'static str {
        match self {
            Self::Reflector => "reflector",
            Self::Zonelet => "zonelet",
            Self::ZoneletSpinning => "zonelet --spin 200us",
            Self::Ingresses => "zonelet, Ingresses",
            Self::OtherBuild => "other build",
            Self::CoreDns => "CoreDNS",
            Self::Churning(0) => "at rest",
            Self::Churning(_) => "changing",
            Self::Knot => "Knot",
            Self::Nsd => "NSD",
            Self::PowerDns => "PowerDNS",
            Self::Signing(kind) => kind.label(),
            Self::Forwarding(which, _) | Self::Blocking(which) => {
                ["zonelet", "unbound", "dnsmasq", "CoreDNS"][which as usize]
            }
        }
    }
}

pub struct Server {
    pub kind: Kind,
    pub port: u16,
    /// From the start of the process to its first right answer.
    pub ready_after: Duration,
    child: Child,
    _folder: tempfile::TempDir,
}

/// Finds a program, looking in the system folders too.
pub fn program(name: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut found =
        std::env::split_paths(&path).chain(["/usr/sbin".into()]).map(|folder| folder.join(name));
    let install = "apt-get install knot nsd pdns-server pdns-backend-bind valgrind unbound dnsmasq-base, and coredns from conda-forge";
    found.find(|path| path.is_file()).unwrap_or_else(|| panic!("{name} is missing: {install}"))
}

fn free_port() -> u16 {
    loop {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        if UdpSocket::bind(address).is_ok() {
            return address.port();
        }
    }
}

fn command(kind: Kind, port: u16, zone: Option<&Path>, folder: &Path) -> Command {
    let write = |name: &str, text: String| {
        std::fs::write(folder.join(name), text).unwrap();
        folder.join(name).display().to_string()
    };
    let with = |program: PathBuf, arguments: &[&str]| {
        let mut command = Command::new(program);
        command.args(arguments);
        command
    };
    let (dir, file) = (folder.display(), zone.unwrap_or(Path::new("")).display());
    let this = std::env::current_exe().unwrap();
    let edit =
        |name: &str, change: &dyn Fn(String) -> String| write(name, change(read(folder, name)));
    match kind {
        Kind::Signing(&plain) => {
            let mut command = command(plain, port, zone, folder);
            match plain {
                Kind::Knot => drop(edit("knot.conf", &|config| {
                    config
                        .replace("mod-synthrecord/spell", "[mod-synthrecord/spell, mod-onlinesign]")
                        .replace(
                            "domain: bench.test\n",
                            "domain: bench.test\n    module: mod-onlinesign\n",
                        )
                })),
                Kind::PowerDns => {
                    let pdnsutil = |arguments: &[&str]| {
                        let mut command =
                            with(program("pdnsutil"), &[&format!("--config-dir={dir}")]);
                        assert!(command.args(arguments).output().unwrap().status.success());
                    };
                    pdnsutil(&["create-bind-db", &format!("{dir}/keys.db")]);
                    edit("pdns.conf", &|config| format!("{config}bind-dnssec-db={dir}/keys.db\n"));
                    pdnsutil(&["secure-zone", "bench.test", "spell.test"]);
                }
                _ => _ = command.args(["--ephemeral", "--sign", "bench.test,spell.test"]),
            }
            command
        }
        Kind::Reflector => with(this, &["child", "reflect", &port.to_string()]),
        Kind::Churning(rate) => {
            with(this, &["child", "churn", &port.to_string(), &rate.to_string()])
        }
        Kind::Zonelet | Kind::ZoneletSpinning => {
            let binary = std::env::var_os("ZONELET_TEST_BINARY")
                .unwrap_or(env!("CARGO_BIN_EXE_zonelet").into());
            let spin = if kind == Kind::Zonelet { "0s" } else { "200us" };
            let mut command = with(binary.into(), &["serve", "--workers", "1", "--spin", spin]);
            command.args(["--listen", &format!("127.0.0.1:{port}"), "--http", "127.0.0.1:0"]);
            command
                .args(["--synthesize", "spell.test"])
                .args(zone.map(|_| format!("--zone-file={file}")));
            command
        }
        Kind::OtherBuild => {
            let mut other = Command::new(std::env::var_os("ZONELET_OTHER_BINARY").unwrap());
            other.args(command(Kind::Zonelet, port, zone, folder).get_args());
            other
        }
        Kind::Ingresses => {
            let mut command = command(Kind::Zonelet, port, None, folder);
            for (index, ingresses) in workload::ingresses().chunks(1000).enumerate() {
                write(&format!("{index}.json"), ingresses.join("\n"));
            }
            command.args(["--zone", "bench.test", "--manifests"]).arg(folder);
            command
        }
        Kind::CoreDns => {
            let spell = "template IN A {\n match ^ip-([0-9]+)-([0-9]+)-([0-9]+)-([0-9]+)[.]\n answer \
                         \"{{.Name}} 60 IN A {{index .Match 1}}.{{index .Match 2}}.{{index .Match 3}}.{{index .Match 4}}\"\n}";
            let config = format!(
                "bench.test:{port} {{\n bind 127.0.0.1\n file {file}\n}}\n\
                 spell.test:{port} {{\n bind 127.0.0.1\n {spell}\n}}\n"
            );
            with(program("coredns"), &["-conf", &write("Corefile", config)])
        }
        Kind::Forwarding(Forwarder::Zonelet, upstream) => {
            let mut command = command(Kind::Zonelet, port, None, folder);
            command.arg(format!("--forward=127.0.0.1:{upstream}"));
            command
        }
        Kind::Forwarding(Forwarder::Unbound, upstream) => {
            let config = format!(
                "server:\n interface: 127.0.0.1@{port}\n num-threads: 1\n username: \"\"\n chroot: \"\"\n \
                 directory: {dir}\n pidfile: \"\"\n use-syslog: no\n module-config: iterator\n \
                 do-not-query-localhost: no\n local-zone: test. nodefault\n so-rcvbuf: 4m\n\
                 forward-zone:\n name: .\n forward-addr: 127.0.0.1@{upstream}\n"
            );
            with(program("unbound"), &["-d", "-c", &write("unbound.conf", config)])
        }
        Kind::Forwarding(Forwarder::Dnsmasq, upstream) => {
            let config = format!(
                "port={port}\nlisten-address=127.0.0.1\nbind-interfaces\nno-resolv\nno-hosts\n\
                 pid-file=\ncache-size=10000\ndns-forward-max=256\nserver=127.0.0.1#{upstream}\n"
            );
            with(program("dnsmasq"), &["-d", "-C", &write("dnsmasq.conf", config)])
        }
        Kind::Forwarding(Forwarder::CoreDns, upstream) => {
            let config = format!(
                ".:{port} {{\n bind 127.0.0.1\n cache\n forward . 127.0.0.1:{upstream}\n}}\n"
            );
            with(program("coredns"), &["-conf", &write("Corefile", config)])
        }
        Kind::Blocking(which) => {
            let mut command = command(Kind::Forwarding(which, free_port()), port, None, folder);
            let flag = if which == Forwarder::Dnsmasq { "--addn-hosts" } else { "--hosts-file" };
            command.arg(format!("{flag}={file}"));
            command
        }
        Kind::Knot => {
            let spell = write("spell.zone", ZONE_HEAD.into());
            let config = format!(
                "server:\n  listen: 127.0.0.1@{port}\n  rundir: {dir}\n  udp-workers: 1\n  tcp-workers: 1\n  \
                 background-workers: 1\ndatabase:\n  storage: {dir}\n\
                 mod-synthrecord:\n  - id: spell\n    type: forward\n    prefix: ip-\n    network: 10.0.0.0/8\n\
                 template:\n  - id: default\n    zonefile-sync: -1\n    journal-content: none\n\
                 zone:\n  - domain: bench.test\n    file: {file}\n  \
                 - domain: spell.test\n    file: {spell}\n    module: mod-synthrecord/spell\n"
            );
            with(program("knotd"), &["-c", &write("knot.conf", config)])
        }
        Kind::Nsd => {
            let config = format!(
                "server:\n ip-address: 127.0.0.1@{port}\n server-count: 1\n username: \"\"\n database: \"\"\n \
                 pidfile: \"\"\n zonelistfile: {dir}/list\n xfrdfile: {dir}/xfrd\n xfrdir: {dir}\n \
                 rrl-ratelimit: 0\n rrl-whitelist-ratelimit: 0\n minimal-responses: yes\n\
                 remote-control:\n control-enable: no\nzone:\n name: bench.test\n zonefile: {file}\n"
            );
            with(program("nsd"), &["-d", "-c", &write("nsd.conf", config)])
        }
        Kind::PowerDns => {
            let spell = write("spell.zone", format!("{ZONE_HEAD}* LUA A \"createForward()\"\n"));
            let zone = |name, file: &dyn std::fmt::Display| {
                format!("zone \"{name}\" {{ type native; file \"{file}\"; }};\n")
            };
            let zones =
                write("named.conf", zone("bench.test", &file) + &zone("spell.test", &spell));
            let config = format!(
                "launch=bind\nbind-config={zones}\nlocal-address=127.0.0.1\nlocal-port={port}\nsocket-dir={dir}\n\
                 security-poll-suffix=\nenable-lua-records=shared\nreceiver-threads=1\ndistributor-threads=1\n"
            );
            write("pdns.conf", config);
            with(program("pdns_server"), &[&format!("--config-dir={dir}")])
        }
    }
}

impl Server {
    /// Starts it on the cores of this thread, and waits until it answers `probe`.
    pub fn start(kind: Kind, zone: Option<&Path>, probe: &str) -> Self {
        Self::start_on(free_port(), kind, zone, probe)
    }

    pub fn start_on(port: u16, kind: Kind, zone: Option<&Path>, probe: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut command = command(kind, port, zone, folder.path());
        let (socket, query) = (UdpSocket::bind("127.0.0.1:0").unwrap(), workload::query(probe));
        socket.set_nonblocking(true).unwrap();
        let started = Instant::now();
        let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let mut server = Self { kind, port, ready_after: Duration::ZERO, child, _folder: folder };
        let mut reply = [0; 512];
        loop {
            socket.send_to(&query, ("127.0.0.1", port)).unwrap();
            // A pause of 2 % of the time so far keeps both the error and the load small.
            std::thread::sleep((started.elapsed() / 50).max(Duration::from_micros(200)));
            while socket.recv(&mut reply).is_ok() {
                if reply[7] == 1 || kind == Kind::Reflector {
                    server.ready_after = started.elapsed();
                    return server;
                }
            }
            let has_ended = server.child.try_wait().unwrap().is_some();
            assert!(
                !has_ended && started.elapsed() < START_PATIENCE,
                "{command:?} did not come up"
            );
        }
    }

    /// The `/proc` folder of each thread of each process of the server.
    fn threads(&self) -> Vec<Vec<PathBuf>> {
        let (mut found, mut ids) = (Vec::new(), vec![self.child.id().to_string()]);
        while let Some(id) = ids.pop() {
            let tasks = std::fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten();
            let tasks: Vec<_> = tasks.flatten().map(|task| task.path()).collect();
            for task in &tasks {
                ids.extend(read(task, "children").split_whitespace().map(String::from));
            }
            found.push(tasks);
        }
        found
    }

    /// User and kernel time of all threads.
    pub fn cpu_time(&self) -> Duration {
        let nanos = |task: &PathBuf| read(task, "schedstat").split(' ').next()?.parse::<u64>().ok();
        Duration::from_nanos(self.threads().iter().flatten().filter_map(nanos).sum())
    }

    /// Resident MiB now, with pages that its processes share counted once, and at the peak.
    pub fn memory(&self) -> (f64, f64) {
        let field = |task: &PathBuf, file, key| {
            let text = read(task, file);
            let kibibytes =
                text.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next());
            kibibytes.map_or(0.0, |kibibytes: &str| kibibytes.parse::<f64>().unwrap() / 1024.0)
        };
        let processes: Vec<_> =
            self.threads().into_iter().filter_map(|tasks| tasks.into_iter().next()).collect();
        let now = processes.iter().map(|task| field(task, "smaps_rollup", "Pss:")).sum();
        (now, processes.iter().map(|task| field(task, "status", "VmHWM:")).fold(now, f64::max))
    }
}

fn read(task: &Path, file: &str) -> String {
    std::fs::read_to_string(task.join(file)).unwrap_or_default()
}

impl Drop for Server {
    fn drop(&mut self) {
        // NSD's children outlive a SIGKILL.
        _ = kill(Pid::from_raw(self.child.id() as i32), Signal::SIGTERM);
        _ = self.child.wait();
    }
}

//! zonelet on port 53 in a network namespace, as a pod's sidecar or a host's resolver.

use std::process::Command;

use super::Files;
use crate::support::*;

const LOOKUP: &str = r#"
#include <netdb.h>
#include <stdio.h>
int main(int argc, char **argv) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
    char text[64];
    if (argc != 2 || getaddrinfo(argv[1], 0, &hints, &found)) return printf("none") < 0;
    getnameinfo(found->ai_addr, found->ai_addrlen, text, sizeof text, 0, 0, NI_NUMERICHOST);
    return printf("%s", text) < 0;
}
"#;

/// A network with only loopback, and a file system view with its own `/etc/resolv.conf`.
struct Namespace {
    holder: Process,
    files: Files,
}

impl Namespace {
    fn new(resolv_conf: &str) -> Self {
        let (unshare, ip) = (program("unshare"), program("ip"));
        let files = Files::new();
        let script = r#""$1" link set lo up; "$1" address add 203.0.113.1/32 dev lo
            mount --bind "$2" /etc/resolv.conf; echo entered; exec sleep 600"#;
        let mut command = Command::new(unshare);
        command
            .args(["-rnm", "sh", "-ec", script, "sh"])
            .arg(ip)
            .arg(files.write("resolv.conf", resolv_conf));
        let holder = Process::spawn(&mut command);
        holder.wait_for_log("entered");
        Self { holder, files }
    }

    fn command(&self, inner: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program("nsenter"));
        let target = self.holder.id().to_string();
        command
            .env_clear()
            .args(["-t", &target, "-U", "-n", "-m", "--preserve-credentials"])
            .arg(inner);
        command
    }

    fn serve(&self, flags: &[&str]) -> Process {
        let process = Process::spawn(self.command(binary()).arg("serve").args(flags));
        process.wait_for_log(" ready\n");
        process
    }
}

#[test]
#[ignore = "needs namespaces"]
fn glibc_and_musl_resolve_through_a_sidecar() {
    let resolv_conf = "nameserver 127.0.0.1\nsearch team.svc.cluster.local svc.cluster.local lab nip.io\noptions ndots:5\n";
    let pod = Namespace::new(resolv_conf);
    let cluster = pod.files.zone("cluster.local", "db.team.svc A 10.96.0.7");
    let real = pod.files.zone("example", "www A 192.0.2.1");
    let lab = pod.files.zone("lab", "out CNAME www.example.\nsix AAAA ::1");
    let _upstream = pod.serve(&[
        "--listen",
        "127.0.0.10",
        "--http",
        "off",
        "--zone-file",
        &cluster,
        "--zone-file",
        &real,
    ]);
    let _sidecar =
        pod.serve(&["--listen", "127.0.0.1", "--forward", "127.0.0.10", "--zone-file", &lab]);

    let source = pod.files.write("lookup.c", LOOKUP);
    for compiler in ["gcc", "musl-gcc"] {
        let compiler_path = program(compiler);
        let lookup = pod.files.path(compiler);
        succeed(Command::new(compiler_path).args([&source, "-o"]).arg(&lookup));
        for (name, address) in [
            ("app.10.0.0.1.nip.io", "10.0.0.1"),
            ("db", "10.96.0.7"),
            ("www.example", "192.0.2.1"),
            ("out.lab", "192.0.2.1"),
            ("six", "::1"),
            ("no.lab", "none"),
        ] {
            assert_eq!(succeed(pod.command(&lookup).arg(name)), address, "{compiler}: {name}");
        }
    }
}

#[test]
#[ignore = "needs namespaces"]
fn doctor_sees_whether_the_hosts_resolver_reaches_zonelet() {
    // resolvconf writes this comment whatever the server is.
    let resolv_conf = "# 127.0.0.53 is the systemd-resolved stub resolver.\nnameserver 127.0.0.1\n";
    let host = Namespace::new(resolv_conf);
    succeed(host.command("/bin/sh").args(["-c", "mount -t tmpfs tmpfs /run"]));
    let doctor = || succeed(host.command(binary()).arg("doctor"));
    let server = host.serve(&[]);
    assert!(!doctor().contains("resolvectl"));
    assert_contains(&doctor(), "resolver does not reach zonelet for nip.io, sslip.io");
    drop(server);
    let _server = host.serve(&["--listen", "127.0.0.1:53"]);
    assert_contains(&doctor(), "resolver reaches zonelet for nip.io, sslip.io");
}

#[test]
#[cfg(feature = "kubernetes")]
#[ignore = "needs namespaces"]
fn doctor_lists_the_hosts_that_are_not_served() {
    let host = Namespace::new("nameserver 127.0.0.1\n");
    let manifest = host
        .files
        .write("a.yaml", super::tools::ingress("team", "shop", "shop.team.example", "10.0.0.1"));
    let _server = host.serve(&["--manifests", &manifest, "--http=127.0.0.1:9000"]);
    let report = succeed(host.command(binary()).args(["doctor", "--http=127.0.0.1:9000"]));
    assert_contains(&report, "zonelet explain shop.team.example --http 127.0.0.1:9000\n");
    assert_contains(
        &report,
        &format!(
            "shop.team.example A of Ingress team/shop ({manifest}:2) is outside every zone; --zone team.example"
        ),
    );
}

#[test]
#[ignore = "needs namespaces"]
fn forward_system_reads_resolv_conf_and_leaves_itself_out() {
    let host = Namespace::new("# ours\r\nnameserver 127.0.0.1\r\nnameserver 127.0.0.10\r\n");
    let server = host.serve(&["--listen", "127.0.0.1:53", "--forward", "system"]);
    assert_contains(&server.log(), "forwarded to 127.0.0.10:53\n");
}

fn dig(host: &Namespace, name: &str) -> String {
    let mut dig = host.command(program("dig"));
    succeed(dig.args(["@127.0.0.1", "+short", "+time=30", name])).trim().into()
}

fn serve_at(host: &Namespace, address: &str, flags: &[&str]) -> Process {
    host.serve(&[&["--listen", address, "--http=off", "--workers=1"], flags].concat())
}

#[test]
#[ignore = "needs namespaces"]
fn forward_system_follows_resolv_conf_and_forgets_the_last_network() {
    let host = Namespace::new("# no network yet\n");
    let files = Files::new();
    let _networks = [10, 11].map(|last| {
        let zone = files.zone(&format!("n{last}"), &format!("wiki 3600 A 10.0.0.{last}"));
        serve_at(&host, &format!("127.0.0.{last}:53"), &[&format!("--zone-file=corp={zone}")])
    });
    let _server = serve_at(&host, "127.0.0.1:53", &["--forward=system"]);
    assert_eq!(dig(&host, "wiki.corp"), "");
    for last in [10, 11] {
        let script = format!("echo nameserver 127.0.0.{last} >/etc/resolv.conf");
        succeed(host.command("/bin/sh").args(["-c", &script]));
        eventually_eq(format!("10.0.0.{last}"), || dig(&host, "wiki.corp"));
    }
}

#[test]
#[ignore = "needs namespaces"]
fn private_reverse_names_go_only_to_a_private_upstream() {
    let host = Namespace::new("");
    let _upstreams = ["203.0.113.1", "127.0.0.10"].map(|address| {
        serve_at(&host, &format!("{address}:53"), &[&format!("--record=*.arpa {address}")])
    });
    for (upstreams, private) in [
        ("203.0.113.1", ""),
        ("203.0.113.1,127.0.0.10", "127.0.0.10"),
        ("203.0.113.1,192.168.0.0/16=203.0.113.1", "203.0.113.1"),
    ] {
        let _server = serve_at(&host, "127.0.0.1:53", &["--forward", upstreams]);
        assert_eq!(dig(&host, "7.1.168.192.in-addr.arpa"), private, "{upstreams}");
        assert_eq!(dig(&host, "7.1.169.192.in-addr.arpa"), "203.0.113.1");
    }
}

#[test]
#[ignore = "needs namespaces"]
fn forward_system_asks_a_link_local_server() {
    let host = Namespace::new("nameserver fe80::1%lo\n");
    succeed(host.command(program("ip")).args(["address", "add", "fe80::1/64", "dev", "lo"]));
    let _router = serve_at(&host, "[fe80::1%1]:53", &["--record=wiki.corp 10.0.0.7"]);
    let _server = serve_at(&host, "127.0.0.1:53", &["--forward=system"]);
    assert_eq!(dig(&host, "wiki.corp"), "10.0.0.7");
}

#[test]
#[ignore = "needs namespaces"]
fn a_recursive_query_below_a_delegation_is_asked_of_its_server() {
    let host = Namespace::new("");
    let files = Files::new();
    let lines = "registry NS ns.registry\nns.registry A 127.0.0.10\nmirror CNAME a.registry\n\
                 bare NS ns.example.";
    let _child = serve_at(&host, "127.0.0.10:53", &["--record=*.registry.lab 10.0.0.1"]);
    let flags = ["--forward=127.0.0.99", "--zone-file", &files.zone("lab", lines)];
    let _server = serve_at(&host, "127.0.0.1:53", &flags);
    assert_eq!(dig(&host, "a.registry.lab"), "10.0.0.1");
    assert_eq!(dig(&host, "mirror.lab"), "a.registry.lab.\n10.0.0.1");
    for query in [["+norecurse", "a.registry.lab"], ["+recurse", "a.bare.lab"]] {
        let referral = succeed(host.command(program("dig")).arg("@127.0.0.1").args(query));
        assert_contains(&referral, "ANSWER: 0, AUTHORITY: 1");
    }
}

/// The config is the manual's, and a second zonelet plays Docker's resolver.
#[test]
#[ignore = "needs namespaces"]
fn it_stands_in_for_bind_in_gardeners_local_set_up() {
    let (host, nsupdate) = (Namespace::new(""), program("nsupdate"));
    let manual = std::fs::read_to_string(repository("docs/gardener.md")).unwrap();
    let config = manual.split("```toml\n").find(|block| block.contains("writable")).unwrap();
    let config = host.files.write("zonelet.toml", config.split("```").next().unwrap());
    let zone = "$TTL 30\n@ SOA ns admin 2026021101 30 30 30 1\n@ NS ns\nns A 172.18.255.53\n\
                registry NS docker\ndocker A 127.0.0.11\napi.root A 10.0.0.1\n";
    host.files.write("db.local.gardener.cloud", zone);
    let _docker =
        serve_at(&host, "127.0.0.11:53", &["--record=registry.local.gardener.cloud 172.18.0.9"]);
    let _server = serve_at(&host, "127.0.0.1:53", &["--config", &config]);
    for name in ["*.ingress", "api.root"].map(|name| format!("{name}.local.gardener.cloud")) {
        let script =
            format!("server 127.0.0.1\ndel {name} A\nadd {name} 30 A 172.18.255.1\nsend\n");
        succeed(host.command(&nsupdate).arg(host.files.write("script", script)));
        assert_eq!(dig(&host, &name.replace('*', "a")), "172.18.255.1");
    }
    assert_eq!(dig(&host, "registry.local.gardener.cloud"), "172.18.0.9");
}

#[test]
#[ignore = "needs namespaces"]
fn a_public_address_gets_neither_recursion_nor_the_page() {
    let (host, dig, curl) = (Namespace::new(""), program("dig"), program("curl"));
    let real = host.files.zone("example", "www A 192.0.2.1");
    let _upstream =
        host.serve(&["--listen", "127.0.0.1:5300", "--http", "off", "--zone-file", &real]);
    let server =
        host.serve(&["--listen", "[::]:53", "--http", ":8053", "--forward", "127.0.0.1:5300"]);
    let ask =
        |from: &str, to: &str| succeed(host.command(&dig).args(["-b", from, to, "www.example"]));
    assert_contains(&ask("127.0.0.1", "@203.0.113.1"), "192.0.2.1");
    assert_contains(&ask("::1", "@::1"), "192.0.2.1");
    assert_contains(&ask("203.0.113.1", "@203.0.113.1"), "status: REFUSED");

    let status = |path: &str| {
        let url = format!("http://203.0.113.1:8053{path}");
        succeed(host.command(&curl).args(["-s", "-o", "/dev/null", "-w", "%{http_code}", &url]))
    };
    let paths =
        ["/", "/admin/status", "/admin/records", "/admin/explain?name=a", "/readyz", "/metrics"];
    assert_eq!(paths.map(status), ["403", "403", "403", "403", "200", "200"]);
    drop(server);
    let _open = host.serve(&[
        "--http",
        ":8053",
        "--config",
        &host.files.write("z.toml", "admin.remote = true"),
    ]);
    assert_eq!(paths.map(status), ["200"; 6]);
}

#[test]
#[ignore = "needs namespaces"]
fn a_mounted_file_is_followed_and_a_wildcard_listener_names_its_address() {
    let pod = Namespace::new("");
    let enter = |words: &[&str]| succeed(pod.command(program(words[0])).args(&words[1..]));
    let (outside, inside) = (Files::new(), pod.files.write("hosts", ""));
    let hosts = outside.write("hosts", "10.0.0.1 db.lab\n");
    enter(&["mount", "--bind", &hosts, &inside]);
    let _server = pod.serve(&["--listen", "0.0.0.0", "--zone", "lab", "--hosts-file", &inside]);
    let address = |name| enter(&["dig", "-r", "+short", "@127.0.0.1", name]);
    std::fs::write(&hosts, "10.0.0.2 db.lab\n").unwrap();
    eventually_eq("10.0.0.2\n", || address("db.lab"));

    assert_eq!(address("ns.lab"), "127.0.0.1\n");
    enter(&["ip", "route", "add", "default", "dev", "lo", "src", "203.0.113.1"]);
    eventually_eq("203.0.113.1\n", || address("ns.lab"));
}

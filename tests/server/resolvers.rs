//! Real resolvers in front of zonelet.

use std::net::SocketAddr;
use std::process::Command;

use super::Files;
use crate::support::*;

fn resolve(resolver: SocketAddr, name: &str, rtype: &str) -> String {
    let mut query = question(name, rtype);
    query.metadata.recursion_desired = true;
    ask(resolver, &query).map_or_else(|error| error.to_string(), |reply| summary(&reply))
}

#[test]
#[ignore = "needs unbound"]
fn unbound_with_strict_query_name_minimisation() {
    let unbound = program("unbound");
    let files = Files::new();
    let zone = files.zone(
        "lab",
        "a.b.c.d TXT deep\n*.apps A 10.0.0.2\nwww CNAME app.10.0.0.3.nip.io.\nold DNAME apps",
    );
    let server = Zonelet::serve(["--zone-file", &zone, "--log-queries"]);
    let (port, stub) = (free_port(), format!("127.0.0.1@{}", server.dns.port()));
    // The root goes to zonelet too, which refuses it, so that nothing leaves this host.
    let stubs = [".", "nip.io", "lab"]
        .map(|zone| format!("stub-zone:\n name: {zone}\n stub-addr: {stub}\n"));
    let config = format!(
        "server:\n interface: 127.0.0.1@{port}\n outgoing-interface: 127.0.0.1\n do-ip6: no\n username: \"\"\n \
         chroot: \"\"\n directory: \"\"\n pidfile: \"\"\n use-syslog: no\n do-not-query-localhost: no\n \
         module-config: iterator\n qname-minimisation: yes\n qname-minimisation-strict: yes\n \
         harden-below-nxdomain: yes\n use-caps-for-id: yes\n{}",
        stubs.concat()
    );
    let _unbound = Process::spawn(Command::new(unbound).args([
        "-d",
        "-c",
        &files.write("unbound.conf", config),
    ]));
    let resolver = ([127, 0, 0, 1], port).into();
    eventually_eq("172.17.0.1", || resolve(resolver, "x.gardener.172.17.0.1.nip.io", "A"));
    server.process.wait_for_log("name=0.1.nip.io ");
    for (name, rtype, answer) in [
        ("a.b.2001-db8--1.nip.io", "AAAA", "2001:db8::1"),
        ("10.0.0.1.nip.io", "AAAA", "NODATA"),
        ("www.nip.io", "A", "NXDOMAIN"),
        ("a.b.c.d.lab", "TXT", "deep"),
        ("x.y.apps.lab", "A", "10.0.0.2"),
        ("www.lab", "A", "10.0.0.3 app.10.0.0.3.nip.io."),
        ("no.c.d.lab", "A", "NXDOMAIN"),
    ] {
        assert_eq!(resolve(resolver, name, rtype), answer, "{name}");
    }
    assert_contains(&resolve(resolver, "x.old.lab", "A"), "10.0.0.2");
}

fn snippet(server: &Zonelet, resolver: &str) -> String {
    succeed(zonelet().args(["doctor", "--http", &server.http.to_string(), "--snippet", resolver]))
}

#[test]
fn coredns_takes_doctors_snippet() {
    let coredns = program("coredns");
    let (files, port) = (Files::new(), free_port());
    let server = Zonelet::serve(["--zone", "domain.com"]);
    let corefile =
        files.write("Corefile", snippet(&server, "coredns").replace('{', "{\n bind 127.0.0.1"));
    let _coredns = Process::spawn(Command::new(coredns).args([
        "-conf",
        &corefile,
        "-dns.port",
        &port.to_string(),
    ]));
    let resolver = ([127, 0, 0, 1], port).into();
    eventually_eq("10.0.0.1", || resolve(resolver, "app.10.0.0.1.nip.io", "A"));
    assert_eq!(resolve(resolver, "ns.domain.com", "A"), "127.0.0.1");
}

#[test]
#[ignore = "needs dnsmasq"]
fn dnsmasq_takes_doctors_snippet_despite_rebind_protection() {
    let dnsmasq = program("dnsmasq");
    let (files, port) = (Files::new(), free_port());
    let server = Zonelet::serve([""; 0]);
    let config = files.write("dnsmasq.conf", snippet(&server, "dnsmasq"));
    let mut command = Command::new(dnsmasq);
    command.args([
        "-d",
        "--no-resolv",
        "--no-hosts",
        "--stop-dns-rebind",
        "--bind-interfaces",
        "-a",
        "127.0.0.1",
    ]);
    let _dnsmasq = Process::spawn(command.args(["-C", &config, "-p", &port.to_string()]));
    eventually_eq("10.0.0.1", || {
        resolve(([127, 0, 0, 1], port).into(), "app.10.0.0.1.nip.io", "A")
    });
}

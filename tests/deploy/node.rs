//! `zonelet route node` as the chart runs it, in a network that stands for a node.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::chart::{Release, each, text};
use super::network::Network;
use crate::support::*;

const SERVICE: &str = "10.96.0.53";
const UPSTREAM: &str = "192.0.2.1";

/// Runs the pod's program behind `wrapper`, which may be empty.
fn route(network: &Network, values: &Value, wrapper: &[&str]) -> Process {
    let mut values = values.clone();
    values["nodeResolver"] = true.into();
    let release = Release::render("zonelet", "zonelet", &values);
    let pod = &release.named("DaemonSet", "zonelet-node")["spec"]["template"]["spec"];
    let arguments = each(&pod["containers"][0]["args"]).map(text);
    let mut command = network.command("env");
    command.args(wrapper).arg(binary());
    Process::spawn(command.args(arguments.map(|it| it.replace("$(ZONELET_SERVICE_HOST)", SERVICE))))
}

/// The node's own server, which gives 192.0.2.9 for every name.
fn upstream(network: &Network) -> Process {
    network.name_server(UPSTREAM, &["--no-synthesize", "--zone=.", "--record=* A 192.0.2.9"])
}

fn ask(network: &Network, question: &str) -> String {
    network.dig(&format!("+tries=1 +time=3 @{UPSTREAM} {question}"))
}

#[test]
#[ignore = "needs root and dig"]
fn only_admitted_zones_reach_zonelet_however_the_node_asks() {
    let network = Network::new(false);
    let _upstream = upstream(&network);
    let config = temporary_config();
    let mut flags = vec![format!("--config={}", config.path().display())];
    let records = [
        "db.corp A 10.0.0.2",
        "db.lab.test A 10.0.0.3",
        "out.lab.test CNAME example.net.",
        "own.example.org A 10.0.0.4",
        "six.example.org AAAA ::1",
    ];
    flags.extend(records.map(|record| format!("--record={record}")));
    flags.extend((1..=90).map(|last| format!("--record=many.lab.test A 10.0.0.{last}")));
    let zonelet = network.name_server(SERVICE, &Vec::from_iter(flags.iter().map(String::as_str)));
    let values = json!({
        "zones": [".", "corp"], "config": {"zone": [{"name": "example.org", "fall-through": true}]},
    });
    let route = route(&network, &values, &[]);
    route.wait_for_log(r#"{"routes":["corp","nip.io","sslip.io","example.org","test"]}"#);

    // Docker's resolver is reached through NAT, and one socket asks for names of both kinds.
    network.add_address("192.0.2.11");
    let nat = format!("-t nat -A OUTPUT -d 192.0.2.11 -p udp --dport 53 -j DNAT --to {UPSTREAM}");
    succeed(network.command(program("iptables")).args(nat.split(' ')));
    let longest = format!("{0}.{0}.{0}.{1}.10.0.0.1.nip.io", "a".repeat(63), "a".repeat(26));
    for server in [UPSTREAM, "192.0.2.11 -b 192.0.2.1#4000"] {
        for (question, answer) in [
            ("private.example.com", "192.0.2.9"),
            ("App.10.0.0.1.NIP.io", "10.0.0.1"),
            ("private.nip.io.example.com", "192.0.2.9"),
            (&longest, "10.0.0.1"),
            ("private.xnip.io", "192.0.2.9"),
            ("private.localhost", "192.0.2.9"),
            ("db.corp", "10.0.0.2"),
            ("lacking.corp", ""),
            ("db.lab.test", "10.0.0.3"),
            ("out.lab.test", "example.net.\n192.0.2.9"),
            ("registry.test", "192.0.2.9"),
            ("own.example.org", "10.0.0.4"),
            ("six.example.org", ""),
            ("real.example.org", "192.0.2.9"),
        ] {
            assert_eq!(network.dig(&format!("@{server} {question}")), answer, "{question}");
        }
    }
    assert_eq!(ask(&network, "+noedns many.lab.test").lines().count(), 90);
    // Nothing listens at these, as if they were a stub or a server of the other family.
    for server in ["127.0.0.53", "::1"] {
        assert_eq!(network.dig(&format!("@{server} db.corp")), "10.0.0.2");
        assert_contains(
            &network.dig(&format!("+noshort +comments @{server} registry.test")),
            "SERVFAIL",
        );
    }
    zonelet.wait_for_log("many.lab.test");
    assert!(!zonelet.log().contains("private"), "{}", zonelet.log());
}

/// It forwards through the node, as behind Docker's resolver or Colima's. Someone has added the
/// zones `com` and `lab.test` past the chart.
fn temporary_config() -> tempfile::NamedTempFile {
    super::chart::temporary(format!(
        r#"zones = [".", "corp", "com", "lab.test"]
        forward = ["{UPSTREAM}", "net={UPSTREAM}"]
        forward-for = ["0.0.0.0/0"]
        zone = [{{ name = "example.org", fall-through = true }}]"#
    ))
}

#[test]
#[ignore = "needs root and dig"]
fn names_resolve_as_before_while_zonelet_or_the_route_is_frozen_or_gone() {
    let network = Network::new(false);
    let _upstream = upstream(&network);
    let mut zonelet = network.name_server(SERVICE, &[]);
    let gives = |address: &str| eventually_eq(address, || ask(&network, "10.0.0.1.nip.io"));
    let old = route(&network, &json!({}), &[]);
    gives("10.0.0.1");
    let mut route = route(&network, &json!({}), &[]);
    route.wait_for_log("routes");
    assert_eq!(ask(&network, "registry.test"), "192.0.2.9");
    drop(old);

    for process in [&zonelet, &route] {
        process.signal(Signal::SIGSTOP);
        assert_eq!(ask(&network, "example.com"), "192.0.2.9");
        gives("192.0.2.9");
        process.signal(Signal::SIGCONT);
        gives("10.0.0.1");
    }
    zonelet.terminate();
    assert_eq!(ask(&network, "10.0.0.1.nip.io"), "192.0.2.9");
    let _zonelet = network.name_server(SERVICE, &[]);
    gives("10.0.0.1");
    route.signal(Signal::SIGKILL);
    route.wait();
    assert_eq!(ask(&network, "10.0.0.1.nip.io"), "192.0.2.9");
}

#[test]
#[ignore = "needs root and dig"]
fn a_node_that_cannot_be_routed_says_why_and_stays_as_it_was() {
    let network = Network::new(false);
    let (_upstream, _zonelet) = (upstream(&network), network.name_server(SERVICE, &[]));
    let powerless = route(&network, &json!({}), &["setpriv", "--bounding-set=-all"]);
    powerless.wait_for_log(r#"{"leftOut":"its kernel refuses the redirect"#);

    let firewall = |verb| {
        let rule = [verb, "INPUT", "-m", "conntrack", "--ctstate", "UNTRACKED", "-j", "DROP"];
        succeed(network.command(program("iptables")).args(rule))
    };
    firewall("-A");
    let walled = route(&network, &json!({}), &[]);
    walled.wait_for_log(r#"{"leftOut":"a redirected query gets lost"#);
    eventually_eq("192.0.2.9", || ask(&network, "10.0.0.1.nip.io"));
    firewall("-D");
    eventually_eq("10.0.0.1", || ask(&network, "10.0.0.1.nip.io"));
}

#[test]
#[ignore = "needs root and dig"]
fn in_both_families_zonelet_takes_all_queries_for_the_clusters_dns_but_its_own() {
    for prefix in ["10.96.0.", "fd00:96::"] {
        let network = Network::new(false);
        let [cluster_dns, local, any] = [10, 11, 12].map(|last| format!("{prefix}{last}"));
        let _coredns = network.name_server(
            &cluster_dns,
            &[
                "--no-synthesize",
                "--zone=.",
                "--record=*.example A 192.0.2.9",
                "--record=*.io A 192.0.2.9",
            ],
        );
        network.add_address(&local);
        let mut command = network.command(binary());
        command.args([
            "route",
            "pods",
            &cluster_dns,
            &local,
            &any,
            "--cluster-domain=cluster.local",
        ]);
        let route = Process::spawn(&mut command);
        route.wait_for_log("no zonelet answers");
        let ask =
            |question: &str| network.dig(&format!("+tries=1 +time=1 @{cluster_dns} {question}"));
        assert_eq!(ask("10.0.0.1.nip.io"), "192.0.2.9");

        let manifests = tempfile::tempdir().unwrap();
        let socket = std::net::SocketAddr::new(cluster_dns.parse().unwrap(), 53);
        let flags = format!(
            "--cluster-domain=cluster.local --service=zonelet --manifests={} --forward={socket} \
             --forward=tcp.example=tcp://{socket}",
            manifests.path().display()
        );
        let zonelet = network.name_server(&any, &Vec::from_iter(flags.split(' ')));
        eventually_eq("10.0.0.1", || ask("10.0.0.1.nip.io"));
        assert_eq!(ask("+tcp 10.0.0.1.nip.io"), "10.0.0.1");
        for name in ["udp.example", "tcp.example"] {
            assert_eq!(ask(name), "192.0.2.9");
            zonelet.wait_for_log(name);
        }
        zonelet.signal(Signal::SIGSTOP);
        eventually_eq("192.0.2.9", || ask("10.0.0.1.nip.io"));
    }
}

//! zonelet's block in Corefiles of many shapes, each then run by a real CoreDNS.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::Value;
use tempfile::TempDir;

use super::lab::{With, service};
use crate::support::cluster::Cluster;
use crate::support::*;

const SHOP: &str = "10.96.0.80";

/// A CoreDNS that runs what some ConfigMaps hold, moved to loopback and to free ports.
struct CoreDns {
    address: SocketAddr,
    _process: Process,
    _folder: TempDir,
}

impl CoreDns {
    fn start(cluster: &Cluster, maps: &[String], zonelet: &Zonelet, upstream: &Zonelet) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        fs::create_dir(folder.path().join("custom")).unwrap();
        for map in maps {
            for (key, text) in cluster.get(map).unwrap()["data"].as_object().unwrap() {
                let text = text.as_str().unwrap();
                // Where the case is about either, zonelet's block must get it right by itself.
                let (binds, has_variable) = (text.contains("bind"), text.contains("DNS_PORT"));
                let moved = |line: &str| {
                    let opens_block = line.split(' ').next().unwrap().contains(':');
                    let port = if has_variable { ":53".into() } else { format!(":{port}") };
                    let bind = if binds { "" } else { "bind 127.0.0.1\n" };
                    match opens_block {
                        true => format!("{}\n{bind}", line.replace(":53", &port)),
                        false => format!("{line}\n"),
                    }
                };
                let text = String::from_iter(text.lines().map(moved))
                    .replace("127.0.0.53:53", &zonelet.dns.to_string())
                    .replace("127.0.0.1:5301", &upstream.dns.to_string());
                let within = if map.ends_with("custom") { "custom" } else { "" };
                fs::write(folder.path().join(within).join(key), text).unwrap();
            }
        }
        let mut command = Command::new(program("coredns"));
        command.current_dir(&folder).env("KUBECONFIG", cluster.kubeconfig());
        command.env("CONTEXT", "test").env("DNS_PORT", port.to_string());
        let _process = Process::spawn(&mut command);
        _process.wait_for_log("CoreDNS-");
        Self { address: ([127, 0, 0, 1], port).into(), _process, _folder: folder }
    }

    #[track_caller]
    fn gives(&self, name: &str, rtype: &str, wanted: &str) {
        eventually_eq(wanted, || resolve(self.address, name, rtype));
    }
}

#[test]
fn coredns_keeps_its_names_and_sends_the_zone_or_the_log_says_why_not() {
    let cluster = Cluster::start();
    let shop = service("shop", "ClusterIP", 80).with("spec.clusterIP", SHOP.into());
    cluster.apply(&shop.with("metadata.namespace", "default".into()));
    let upstream = Zonelet::serve([
        "--zone=com,test",
        "--record=example.com A 192.0.2.1",
        "--record=www.example.test A 192.0.2.2",
    ]);
    let sent = ("www.example.test", "A", "192.0.2.9");
    let reverse = ("9.0.0.10.in-addr.arpa", "PTR", "www.example.test.");
    let not_sent = ("www.example.test", "A", "192.0.2.2");
    for (file, zone, warning, (name, rtype, value)) in [
        ("plain", "", "", sent),
        ("bind", "", "", sent),
        ("port-variable", "", "", sent),
        ("rke2", "", "", sent),
        ("hosts-entry", "", "", ("registry.example.test", "A", "10.0.0.7")),
        ("plain", "10.in-addr.arpa", "", reverse),
        ("plain", "svc.cluster.local", "svc.cluster.local to zonelet: that would hide", sent),
        ("network-key", "20.10.in-addr.arpa", "20.10.in-addr.arpa to zonelet: another", sent),
        ("imported", "", "example.test to zonelet: another block", not_sent),
        ("no-braces", "", "example.test to zonelet: the Corefile is left alone", not_sent),
        ("rewrite", "", "hide login.example.test", ("login.example.test", "A", SHOP)),
    ] {
        println!("{file} {zone}");
        let yaml =
            fs::read_to_string(repository(&format!("tests/data/reports/corefiles/{file}.yaml")));
        let maps = cluster.apply_yaml(&yaml.unwrap());
        let corefile = || cluster.get(&maps[0]).unwrap()["data"]["Corefile"].take();
        let (before, config_map) = (corefile(), maps[0].rsplit('/').next().unwrap());
        let mut command = Zonelet::command();
        command.env("KUBECONFIG", cluster.kubeconfig()).env("ZONELET_SERVICE_HOST", "127.0.0.53");
        command.args(["--kubernetes", "--source=ingress", "--no-synthesize", "--service=zonelet"]);
        command.args([
            "--coredns",
            config_map,
            "--zone",
            format!("example.test,{zone}").trim_end_matches(','),
        ]);
        command.args(
            [sent, reverse].map(|(name, rtype, value)| format!("--record={name} {rtype} {value}")),
        );
        let mut zonelet = Zonelet::spawn(&mut command).ready();
        if warning.is_empty() {
            eventually_eq(true, || corefile() != before);
        } else {
            zonelet.process.wait_for_log(warning);
        }

        let coredns = CoreDns::start(&cluster, &maps, &zonelet, &upstream);
        coredns.gives(name, rtype, value);
        coredns.gives("example.com", "A", "192.0.2.1");
        coredns.gives("shop.default.svc.cluster.local", "A", SHOP);
        coredns.gives("80.0.96.10.in-addr.arpa", "PTR", "shop.default.svc.cluster.local.");
        if warning.is_empty() {
            coredns.gives(sent.0, sent.1, sent.2);
        }
        if file == "bind" {
            // A Service that is gone swallows queries, as a frozen server does.
            zonelet.process.signal(Signal::SIGSTOP);
            coredns.gives(not_sent.0, not_sent.1, not_sent.2);
            zonelet.process.signal(Signal::SIGCONT);
            coredns.gives(sent.0, sent.1, sent.2);
        }

        assert_eq!(zonelet.process.terminate(), Some(0));
        let mut cleanup = self::zonelet();
        succeed(cleanup.env("KUBECONFIG", cluster.kubeconfig()).args([
            "cleanup",
            "--coredns",
            config_map,
        ]));
        assert_eq!(corefile(), before);
        maps.iter().for_each(|map| cluster.delete(map));
    }
}

#[test]
fn install_knows_beforehand_what_pods_will_lack() {
    let cluster = Cluster::start();
    let dry_run = || {
        let mut install = zonelet();
        install.env("KUBECONFIG", cluster.kubeconfig()).env("HOME", env!("CARGO_TARGET_TMPDIR"));
        install.env("PATH", program("helm").parent().unwrap());
        succeed(install.args([
            "install",
            "--only=cluster",
            "--dry-run",
            "--image=a:1",
            "--zone=example.test",
        ]))
    };
    let apply = |file: &str| {
        let path = repository(&format!("tests/data/reports/corefiles/{file}.yaml"));
        cluster.apply_yaml(&fs::read_to_string(path).unwrap())
    };
    assert_contains(&dry_run(), "the cluster has no Corefile");
    apply("rke2");
    assert_contains(&dry_run(), r#""coredns":"rke2-coredns-rke2-coredns""#);
    apply("no-braces");
    assert_contains(&dry_run(), "the block .:53 has no braces");
    apply("rewrite");
    assert_contains(&dry_run(), "would hide login.example.test");

    apply("plain");
    let cache = ".:53 {\n bind __PILLAR__LOCAL__DNS__\n forward . __PILLAR__UPSTREAM__SERVERS__ {\n force_tcp\n }\n}";
    let map =
        serde_json::json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"Corefile": cache}});
    let map = map.with("metadata.name", Value::from("node-local-dns"));
    cluster.apply(&map.with("metadata.namespace", "kube-system".into()));
    assert_contains(&dry_run(), "node-local-dns asks its upstream over TCP");

    // Release 0.2.0 wrote `node` where it found no controller. Anyone else means it.
    let mut helm = Command::new(program("helm"));
    helm.env("KUBECONFIG", cluster.kubeconfig()).env("HOME", env!("CARGO_TARGET_TMPDIR"));
    helm.args(["install", "zonelet", "--namespace=zonelet", "--create-namespace"]);
    succeed(helm.arg(repository("deploy/chart")).arg("--set=kubernetes.fallbackAddresses={node}"));
    assert_contains(&dry_run(), r#""fallbackAddresses":["node"]"#);
    let old = ".:53 {\n}\n# BEGIN zonelet: changes up to END are undone\n\
               nip.io:53 {\n forward . 10.96.0.53:53\n}\n# END zonelet\n";
    cluster.patch(&apply("plain")[0], &serde_json::json!({"data": {"Corefile": old}}));
    assert_contains(&dry_run(), r#""fallbackAddresses":["ingress-controller"]"#);
}

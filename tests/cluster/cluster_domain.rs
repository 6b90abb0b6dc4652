//! `--cluster-domain`: beside the real CoreDNS, and the search list's short cut.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::process::Command;

use fastrand::Rng;
use hickory_proto::op::Message;
use hickory_proto::rr::Name;
use serde_json::{Value, json};

use super::lab::{Lab, With, explain, ingress, object, service, slice};
use super::manifests::{folder, serve};
use crate::support::cluster::Cluster;
use crate::support::*;

const NAMESPACES: [&str; 2] = ["default", "team"];
const PORTS: [(&str, &str, u16); 3] =
    [("http", "TCP", 80), ("dns", "UDP", 53), ("dns-tcp", "TCP", 53)];
const HOSTS: [&str; 3] = ["pod-0", "pod-1", "pod-2"];

/// Few, so that Services share some.
fn pod_addresses(is_ipv6: bool) -> Vec<String> {
    let address =
        |last| if is_ipv6 { format!("fd00:244::{last}") } else { format!("10.244.0.{last}") };
    (1..=8).map(address).collect()
}

/// A Service, and its slices as their controller would write them.
fn random_service(random: &mut Rng, name: &str) -> Vec<Value> {
    let mut ports =
        Vec::from_iter(PORTS[..random.usize(1..=3)].iter().map(
            |(name, protocol, port)| json!({"name": name, "protocol": protocol, "port": port}),
        ));
    if ports.len() == 1 && random.bool() {
        ports[0]["name"] = "".into();
    }
    let families = [&["IPv4"][..], &["IPv6"], &["IPv4", "IPv6"]][random.usize(..3)];
    let policy = if families.len() == 2 { "RequireDualStack" } else { "SingleStack" };
    let publishes = random.u8(..4) == 0;
    let spec = json!({
        "ports": ports, "ipFamilies": families, "ipFamilyPolicy": policy,
        "publishNotReadyAddresses": publishes,
    });
    let mut objects = vec![match random.u8(..7) {
        0 => {
            let spec = json!({"type": "ExternalName", "externalName": "db.example"});
            return vec![object("v1", "Service", name, spec)];
        }
        1..=3 => object("v1", "Service", name, spec),
        _ => object("v1", "Service", name, spec).with("spec.clusterIP", json!("None")),
    }];
    for family in families {
        let mut addresses = pod_addresses(*family == "IPv6");
        random.shuffle(&mut addresses);
        for (number, addresses) in addresses[..random.usize(..6)].chunks(3).enumerate() {
            let endpoints = Value::from_iter(addresses.iter().map(|address| {
                let ready = [json!(true), Value::Null, json!(publishes)][random.usize(..3)].take();
                let hostname = HOSTS.get(random.usize(..6));
                json!({"addresses": [address], "hostname": hostname, "conditions": {"ready": ready}})
            }));
            let targets =
                ports.iter().map(|it| it.clone().with("port", random.u16(8000..8002).into()));
            let slice = slice(&format!("{name}-{family}-{number}").to_lowercase(), name, endpoints);
            objects.push(slice.with("ports", targets.collect()));
        }
    }
    objects
}

fn questions(cluster: &Cluster, services: &[String]) -> Vec<(String, &'static str)> {
    let pods = [false, true].map(pod_addresses).concat();
    let dashed = Vec::from_iter(pods.iter().map(|it| it.replace(['.', ':'], "-")));
    let mut all = vec![("dns-version".to_owned(), "TXT")];
    let mut hosts = Vec::from(["svc", "pod", "other", "a.b.other"].map(String::from));
    for namespace in NAMESPACES.into_iter().chain(["absent"]) {
        hosts.extend(["svc", "pod"].map(|kind| format!("{namespace}.{kind}")));
        let labels = ["10-1-2-3", "fd00--5", "10-1-2", "10-1-2-300", "web"];
        hosts.extend(labels.map(|label| format!("{label}.{namespace}.pod")));
    }
    let listed = cluster.list("/api/v1/services");
    let aliases = listed.iter().filter(|it| it["spec"]["type"] == "ExternalName");
    let aliases = Vec::from_iter(aliases.map(|it| {
        let [name, namespace] =
            ["name", "namespace"].map(|key| it["metadata"][key].as_str().unwrap());
        format!("{name}.{namespace}.svc")
    }));
    for service in services.iter().map(|it| format!("{it}.svc")) {
        // CoreDNS hides the CNAME from some types, and old releases repeat it for any name below.
        if aliases.contains(&service) {
            all.extend(["A", "AAAA", "CNAME"].map(|rtype| (service.clone(), rtype)));
            continue;
        }
        let labels = HOSTS.into_iter().chain(dashed.iter().map(String::as_str));
        hosts.extend(labels.map(|label| format!("{label}.{service}")));
        let ports = ["_http._tcp", "_http._udp", "_dns._udp", "_dns-tcp._tcp"];
        all.extend(ports.map(|port| (format!("{port}.{service}"), "SRV")));
        all.extend(["A", "AAAA", "SRV", "MX"].map(|rtype| (service.clone(), rtype)));
    }
    all.extend(hosts.iter().flat_map(|host| ["A", "AAAA"].map(|rtype| (host.clone(), rtype))));
    all.iter_mut().for_each(|(name, _)| name.push_str(".cluster.local"));

    let cluster_ips = listed.iter().flat_map(|it| it["spec"]["clusterIPs"].as_array()).flatten();
    let addresses = cluster_ips.flat_map(Value::as_str).chain(pods.iter().map(String::as_str));
    let addresses = addresses.chain(["10.244.9.9"]).flat_map(str::parse::<IpAddr>);
    all.extend(addresses.map(|address| (Name::from(address).to_string(), "PTR")));
    all
}

/// The code, and all that the answers hold.
fn said(server: SocketAddr, name: &str, rtype: &str) -> String {
    let reply = ask(server, &recursive(name, rtype)).unwrap();
    let records = BTreeSet::from_iter(reply.answers.iter().map(|it| match rtype {
        "TXT" => it.data.to_string(),
        _ => it.to_string(),
    }));
    format!("{:?} {records:?}", reply.metadata.response_code)
}

#[test]
fn answers_agree_with_coredns_as_random_services_come_and_go() {
    let (cluster, port) = (Cluster::start(), free_port());
    cluster.create_namespace("team");
    let upstream = Zonelet::serve([
        "--zone=.",
        "--record=db.example A 192.0.2.1",
        "--record=db.example AAAA ::1",
        "--record=9.9.244.10.in-addr.arpa PTR outside.test.",
    ]);
    let corefile = format!(
        ".:{port} {{
            bind 127.0.0.1
            kubernetes cluster.local in-addr.arpa ip6.arpa {{
                kubeconfig {} test
                pods insecure
                fallthrough in-addr.arpa ip6.arpa
            }}
            forward . {}
        }}",
        cluster.kubeconfig().display(),
        upstream.dns
    );
    let files = folder(&[("Corefile", corefile.as_bytes())]);
    let coredns = Process::spawn(Command::new(program("coredns")).current_dir(&files));
    coredns.wait_for_log("CoreDNS-");
    let mut command = Zonelet::command();
    command.args(["--kubernetes", "--cluster-domain=cluster.local", "--source=ingress"]);
    // Forwarded TTLs are then the same.
    command.arg("--cache-size=0");
    command.arg(format!("--forward={}", upstream.dns)).env("KUBECONFIG", cluster.kubeconfig());
    let server = Zonelet::spawn(&mut command).ready();

    let mut random = Rng::with_seed(29);
    let services = Vec::from_iter((0..24).map(|it| format!("s{}.{}", it / 2, NAMESPACES[it % 2])));
    let mut paths = vec![Vec::<String>::new(); services.len()];
    for round in 0..3 {
        for (service, paths) in services.iter().zip(&mut paths) {
            let (name, namespace) = service.split_once('.').unwrap();
            if round == 0 || random.bool() {
                paths.drain(..).for_each(|path| cluster.delete(&path));
                let mut objects = random_service(&mut random, name);
                objects.truncate(if random.u8(..6) == 0 { 0 } else { usize::MAX });
                random.shuffle(&mut objects);
                let placed =
                    objects.into_iter().map(|it| it.with("metadata.namespace", namespace.into()));
                paths.extend(placed.map(|object| cluster.apply(&object)));
            }
        }
        let (questions, mut answered) = (questions(&cluster, &services), 0);
        eventually("the same answers", || {
            let mut differences = Vec::new();
            answered = 0;
            for (name, rtype) in &questions {
                let [ours, theirs] =
                    [server.dns, ([127, 0, 0, 1], port).into()].map(|it| said(it, name, rtype));
                answered += usize::from(!ours.ends_with("{}"));
                if ours != theirs {
                    differences.push(format!("{name} {rtype}: {ours}, but CoreDNS has {theirs}"));
                }
            }
            if differences.is_empty() { Ok(()) } else { Err(differences) }
        });
        assert!(answered > 100, "{answered}");
    }
    assert_eq!(resolve(server.dns, "9.9.244.10.in-addr.arpa", "PTR"), "outside.test.");
}

#[test]
fn nothing_is_denied_without_the_right_to_read_all_services() {
    let lab = Lab::shared();
    let ran = run(&mut lab.command("--cluster-domain cluster.local"));
    assert_contains(
        &ran.stderr,
        "would deny the Services of other namespaces; leave out --namespace",
    );
    let mut command = Zonelet::command();
    command.args([
        "--kubernetes",
        "--cluster-domain=cluster.local",
        "--source=ingress",
        "--write=off",
    ]);
    let server = Zonelet::spawn(command.env("KUBECONFIG", &lab.kubeconfig)).ready();
    assert_eq!(server.short("kubernetes.default.svc.cluster.local", "A"), "SERVFAIL");
}

fn manifests() -> tempfile::TempDir {
    let at =
        |name, address: &str| service(name, "ClusterIP", 80).with("spec.clusterIP", json!(address));
    let unready = json!([{"addresses": ["10.244.0.1"], "conditions": {"ready": false}}]);
    let many =
        (0..5000).map(|it| json!({"addresses": [format!("10.245.{}.{}", it / 250, it % 250)]}));
    let objects = [
        at("web", "127.0.0.2"),
        at("io", "10.96.0.3"),
        at("db", "10.96.0.4").with("metadata.namespace", json!("corp")),
        at("early", "None").with("spec.publishNotReadyAddresses", json!(true)),
        slice("early", "early", unready),
        at("many", "None"),
        slice("many", "many", many.collect()),
        ingress(
            "shop",
            &["shop.lab.test", "db.corp", "api.corp", "*.cluster.local"],
            &["127.0.0.1"],
        ),
    ];
    folder(&[("all.json", json!(objects).to_string().as_bytes())])
}

#[test]
fn the_search_list_is_cut_short_only_where_it_would_end_the_same() {
    let (files, upstream) =
        (manifests(), Zonelet::serve(["--zone=.", "--record=example.com A 192.0.2.9"]));
    let flags = format!("--cluster-domain cluster.local --zone corp --forward {}", upstream.dns);
    let server = serve(files.path(), &flags);
    assert_eq!(resolve(server.dns, "example.com", "A"), "192.0.2.9");
    for (name, rtype, answer) in [
        ("shop.lab.test.default.svc", "A", "127.0.0.1 shop.lab.test."),
        ("shop.lab.test.default.svc", "AAAA", "shop.lab.test."),
        ("shop.lab.test.default.svc", "TXT", "NXDOMAIN"),
        ("10.0.0.1.nip.io.corp.svc", "A", "10.0.0.1 10.0.0.1.nip.io."),
        (
            "web.default.svc.cluster.local.default.svc",
            "A",
            "127.0.0.2 web.default.svc.cluster.local.",
        ),
        ("api.corp.default.svc", "A", "127.0.0.1 api.corp."),
        // The next search domain has the Service db in corp.
        ("db.corp.default.svc", "A", "NXDOMAIN"),
        // This could be an endpoint of the Service io.
        ("10.0.0.1.nip.io.default.svc", "A", "NXDOMAIN"),
        ("example.com.default.svc", "A", "NXDOMAIN"),
        ("missing.lab.test.default.svc", "A", "NXDOMAIN"),
        ("lab.test.default.svc", "A", "NXDOMAIN"),
        ("shop.lab.test.absent.svc", "A", "NXDOMAIN"),
        ("shop.lab.test.default.pod", "A", "NXDOMAIN"),
        // Neither the Ingress's wildcard nor the zone's name server catches a pod's last try.
        ("example.com", "A", "NXDOMAIN"),
        ("ns", "A", "NXDOMAIN"),
        ("early.default.svc", "A", "10.244.0.1"),
    ] {
        assert_eq!(
            resolve(server.dns, &format!("{name}.cluster.local"), rtype),
            answer,
            "{name} {rtype}"
        );
    }
    let said = explain(&server, "shop.lab.test.default.svc.cluster.local");
    assert_contains(&said, "search list would end at shop.lab.test");
    assert_contains(&said, "Ingress default/shop");

    let query = question("many.default.svc.cluster.local", "A");
    assert_eq!(ask(server.dns, &query).unwrap().answers.len(), 4000);
    let part =
        Message::from_vec(&exchange_udp(server.dns, &query.to_vec().unwrap()).unwrap()).unwrap();
    assert!(part.metadata.truncation && part.answers.len() > 60, "{part}");
}

#[test]
#[ignore = "needs namespaces and musl-gcc"]
fn glibc_musl_and_go_stop_at_the_first_try() {
    let (files, work) = (manifests(), folder(&[(
        "resolv.conf",
        b"nameserver 127.0.0.1\nsearch default.svc.cluster.local svc.cluster.local cluster.local\noptions ndots:5\n",
    )]));
    let source = repository("benches/pods/lookups.c");
    for (compiler, output) in [("gcc", "glibc"), ("musl-gcc", "musl")] {
        succeed(
            Command::new(program(compiler))
                .args(["-static", "-o", output])
                .arg(&source)
                .current_dir(&work),
        );
    }
    // kubectl is written in Go, and names the address that refuses it.
    let script = r#"ip link set lo up; mount --bind resolv.conf /etc/resolv.conf
        "$1" serve --listen 127.0.0.1:53 --http off --log-queries --zone lab.test \
            --cluster-domain cluster.local --manifests "$2" 2>log &
        timeout 60 sh -c 'until grep -q " ready$" log; do sleep 0.1; done'
        for name in shop.lab.test web.default.svc.cluster.local; do
            ./glibc show $name; ./musl show $name
            GODEBUG=netdns=go "$3" --server http://$name:1 -v8 get --raw / 2>&1 | grep -o 'tcp 127[.0-9]*' | sed -n '1s/tcp //p'
        done
        kill $!; wait; cat log >&2"#;
    let mut command = Command::new(program("unshare"));
    command
        .args(["-rmn", "sh", "-c", script, "sh"])
        .arg(binary())
        .arg(files.path())
        .arg(program("kubectl"));
    command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").env("HOME", work.path());
    let ran = run(command.current_dir(&work));
    assert_eq!(ran.stdout, "127.0.0.1\n".repeat(3) + &"127.0.0.2\n".repeat(3), "{}", ran.stderr);
    let queries = Vec::from_iter(ran.stderr.lines().filter(|it| it.contains(" query ")));
    assert!(queries.len() >= 12, "{}", ran.stderr);
    for query in queries {
        let first_tries =
            ["shop.lab.test", "cluster.local"].map(|it| format!("{it}.default.svc.cluster.local"));
        assert!(first_tries.iter().any(|it| query.contains(it)), "{query}");
    }
}

//! The public API.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use zonelet::{Builder, Effect, Error, Fault, Rcode, Server, Transport};

use crate::support::*;

#[test]
fn records_are_set_replaced_and_removed_while_it_runs() {
    let dns = Server::builder().zone("test").start().unwrap();
    let ask = |name, rtype| short(dns.address(), name, rtype);
    dns.set("db.test", "A", [Ipv4Addr::new(10, 0, 0, 7)]).unwrap();
    assert_eq!(ask("db.test", "A"), "10.0.0.7");
    dns.set("DB.test.", "a", ["10.0.0.8", "10.0.0.9"]).unwrap();
    assert_eq!(ask("db.test", "A"), "10.0.0.8 10.0.0.9");
    dns.set_with_ttl("db.test", "TXT", 77, ["v=1; two words"]).unwrap();
    assert_eq!(
        dns.lookup("db.test", "TXT").unwrap().records[0].to_string(),
        "db.test. 77 IN TXT \"v=1; two words\""
    );
    dns.remove("db.test", "A").unwrap();
    assert_eq!(ask("db.test", "A"), "NODATA");
    dns.remove("db.test", "TXT").unwrap();
    assert_eq!(dns.lookup("db.test", "A").unwrap().code, Rcode::NXDOMAIN);
    assert_eq!(
        dns.lookup("x.10.0.0.1.nip.io", "A").unwrap().addresses(),
        [IpAddr::from([10, 0, 0, 1])]
    );
}

#[test]
fn a_refused_change_says_why_and_changes_nothing() {
    let zones = Builder::new().zone("test").synthesize(&[]).build().unwrap();
    zones.set("www.test", "CNAME", ["db.test"]).unwrap();
    for (name, rtype, value, cause) in [
        ("a b.test", "A", "10.0.0.1", "is not a domain name"),
        ("a.test", "AA", "10.0.0.1", "is not a record type"),
        ("a.test", "A", "::1", "a.test. A: "),
        ("a.test", "CAA", "0 issue ca.example;validationmethods=dns-01", "use quotes"),
        ("a.example.com", "A", "10.0.0.1", "Builder::zone with a.example.com would serve it"),
        ("www.test", "A", "10.0.0.1", "a CNAME cannot stand beside"),
        ("www.test", "TXT", "t", "a CNAME cannot stand beside"),
        ("test", "CNAME", "a.example", "apex"),
    ] {
        assert_contains(&zones.set(name, rtype, [value]).unwrap_err().to_string(), cause);
    }
    assert_eq!(zones.lookup("www.test", "TXT").unwrap().values(), ["db.test."]);
    assert_eq!(zones.lookup("10.0.0.1.nip.io", "A").unwrap().code, Rcode::REFUSED);
    assert_contains(
        &zones.load_zone("lab", "@ 60 SOA a b 1 2 3 4 5\nx 60 A 1.2.3").unwrap_err().to_string(),
        "lab:2",
    );
}

#[test]
fn a_delegation_takes_a_ds_record_but_no_address_on_its_name() {
    let zones = Builder::new().zone("test").build().unwrap();
    zones.set("sub.test", "A", ["10.0.0.1"]).unwrap();
    let delegate = || zones.set("sub.test", "NS", ["ns.example"]);
    assert_contains(&delegate().unwrap_err().to_string(), "sub.test A is hidden by the delegation");
    assert_eq!(zones.lookup("sub.test", "A").unwrap().values(), ["10.0.0.1"]);
    zones.remove("sub.test", "A").unwrap();
    delegate().unwrap();
    let ds = format!("1 13 2 {}", "ab".repeat(32));
    zones.set("sub.test", "DS", [&ds]).unwrap();
    assert_eq!(zones.lookup("sub.test", "DS").unwrap().values(), [ds]);
}

#[test]
fn a_zone_file_is_loaded_by_its_path() {
    let zones = Builder::new().build().unwrap();
    zones.load_zone_file(repository("zones/lab.test.zone")).unwrap();
    assert_eq!(zones.lookup("lab.test", "SOA").unwrap().records[0].name, "lab.test");
    assert_contains(&zones.load_zone_file("missing.zone").unwrap_err().to_string(), "missing.zone");
}

#[test]
fn queries_are_observed_before_they_are_answered() {
    let (sender, queries) = std::sync::mpsc::channel();
    let dns = Builder::new().on_query(move |query| sender.send(query).unwrap()).start().unwrap();
    short(dns.address(), "App.10.0.0.1.nip.io", "A");
    exchange_tcp(dns.address(), &question("no.nip.io", "TXT").to_vec().unwrap()).unwrap();
    let seen: Vec<_> =
        queries.try_iter().map(|q| (q.name, q.record_type, q.transport, q.answer.code)).collect();
    assert_eq!(
        seen,
        [
            ("app.10.0.0.1.nip.io".into(), "A".into(), Transport::Udp, Rcode::NOERROR),
            ("no.nip.io".into(), "TXT".into(), Transport::Tcp, Rcode::NXDOMAIN),
        ]
    );
}

#[tokio::test]
async fn it_starts_and_stops_in_async_code_and_frees_its_port() {
    let address = (Ipv4Addr::LOCALHOST, free_port());
    for _ in 0..3 {
        let dns = Builder::new().listen(address).start().unwrap();
        assert_eq!(short(dns.address(), "10.0.0.1.nip.io", "A"), "10.0.0.1");
        let mut open = connect(dns.address()).unwrap();
        assert!(matches!(Builder::new().listen(address).start(), Err(Error::Io(_))));
        drop(dns);
        assert!(read_frame(&mut open).is_err());
    }
}

#[test]
fn a_name_changes_atomically_under_queries() {
    let dns = Builder::new().zone("test").start().unwrap();
    dns.set("a.b.test", "A", ["10.0.0.1", "10.0.0.2"]).unwrap();
    let done = AtomicBool::new(false);
    let answers: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            for values in [["10.0.0.3", "10.0.0.4"], ["10.0.0.1", "10.0.0.2"]]
                .iter()
                .cycle()
                .take_while(|_| !done.load(Relaxed))
            {
                dns.set("a.b.test", "A", values).unwrap();
            }
        });
        let answers = (0..500).map(|_| short(dns.address(), "a.b.test", "A")).collect();
        done.store(true, Relaxed);
        answers
    });
    assert!(
        answers
            .iter()
            .all(|answer| ["10.0.0.1 10.0.0.2", "10.0.0.3 10.0.0.4"].contains(&answer.as_str()))
    );
}

#[test]
fn without_default_features_there_is_no_kubernetes_http_or_tls_crate() {
    for features in ["", "hickory"] {
        let mut cargo = std::process::Command::new(env!("CARGO"));
        cargo.args(
            "tree --frozen --no-default-features -e normal --prefix none --features".split(' '),
        );
        let tree = succeed(cargo.arg(features).current_dir(repository("")));
        assert_contains(&tree, "tokio");
        for line in tree.lines().skip(1) {
            let name = line.split(' ').next().unwrap();
            let banned = ["kube", "k8s", "http", "hyper", "axum", "ureq", "tls", "ssl"];
            assert!(name != "ring" && !banned.iter().any(|part| name.contains(part)), "{line}");
        }
    }
}

#[test]
fn lookup_ip_gives_both_families_behind_any_alias() {
    let zones = zonelet::Builder::new().zone("test").build().unwrap();
    zones.set("test", "ALIAS", ["www.test"]).unwrap();
    zones.set("www.test", "CNAME", ["db.test"]).unwrap();
    zones.set("db.test", "AAAA", ["::7"]).unwrap();
    zones.set("db.test", "A", ["10.0.0.7"]).unwrap();
    let wanted = ["10.0.0.7", "::7"].map(|it| it.parse::<std::net::IpAddr>().unwrap());
    for name in ["test", "WWW.test.", "db.test"] {
        assert_eq!(zones.lookup_ip(name).unwrap(), wanted, "{name}");
    }
    assert!(zones.lookup_ip("no.test").unwrap().is_empty());
    assert_eq!(
        zones.lookup_ip("example.com").unwrap_err().to_string(),
        "example.com gives REFUSED"
    );
}

#[test]
fn faults_are_replaced_limited_and_cleared() {
    let dns = Builder::new().faults(true).start().unwrap();
    let inject =
        |number, effect| dns.inject(Fault::new(format!("{number}.10.0.0.1.nip.io"), effect));
    (0..1000).for_each(|number| inject(number, Effect::ServFail).unwrap());
    assert_contains(&inject(1000, Effect::ServFail).unwrap_err().to_string(), "1000 faults");
    inject(7, Effect::Refused).unwrap();
    let ask = |name| short(dns.address(), name, "A");
    assert_eq!(["7.10.0.0.1.nip.io", "8.10.0.0.1.nip.io"].map(ask), ["REFUSED", "SERVFAIL"]);
    dns.clear_faults();
    assert_eq!(ask("7.10.0.0.1.nip.io"), "10.0.0.1");
}

#[test]
fn the_upstream_of_the_closest_zone_is_asked() {
    let [outer, inner] = ["192.0.2.1", "192.0.2.2"].map(|address| {
        let upstream = Builder::new().zone("corp").start().unwrap();
        upstream.set("*.corp", "A", [address]).unwrap();
        upstream
    });
    let dns = Builder::new().forward(outer.address()).forward_zone("VPN.corp.", inner.address());
    let dns = dns.unwrap().start().unwrap();
    let ask = |name| resolve(dns.address(), name, "A");
    assert_eq!(["wiki.corp", "wiki.vpn.corp"].map(ask), ["192.0.2.1", "192.0.2.2"]);
    assert!(Builder::new().forward_zone("a b", inner.address()).is_err());
}

#[test]
fn a_wildcard_is_no_zone() {
    for builder in [Builder::new().zone("*.lab"), Builder::new().synthesize(&["*.lab"])] {
        assert_contains(&builder.build().unwrap_err().to_string(), "use lab");
    }
}

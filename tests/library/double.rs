//! The library as a test double: what was asked, faults, typed records, and errors by cause.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use zonelet::QueryState::{Answered, Dropped, Pending};
use zonelet::{
    Builder, Effect, ErrorKind, Fault, Feed, Rcode, RecordType, Server, Source, SourceError,
};

use crate::support::*;

fn start() -> Server {
    let dns = Builder::new().zone("test").start().unwrap();
    dns.set("*.test", RecordType::A, [Ipv4Addr::new(10, 0, 0, 1)]).unwrap();
    dns
}

/// Asks, and waits for no reply.
fn send(dns: &Server, name: &str) {
    let packet = question(name, "A").to_vec().unwrap();
    UdpSocket::bind("127.0.0.1:0").unwrap().send_to(&packet, dns.address()).unwrap();
}

#[test]
fn queries_come_in_the_order_of_arrival_with_or_without_a_reply() {
    let (sender, observed) = std::sync::mpsc::channel();
    let observer = move |query: zonelet::Query| sender.send((query.name, query.state)).unwrap();
    let dns = Builder::new().zone("test").on_query(observer).start().unwrap();
    dns.inject(Fault::new("held.test", Effect::Delay(Duration::from_secs(60)))).unwrap();
    dns.inject(Fault::new("slow.test", Effect::Delay(Duration::from_millis(50)))).unwrap();
    dns.inject(Fault::new("lost.test", Effect::Drop)).unwrap();
    for name in ["held.test", "slow.test", "lost.test"] {
        send(&dns, name);
    }
    assert_eq!(short(dns.address(), "10.0.0.1.nip.io", "A"), "10.0.0.1");
    let names = Vec::from_iter(dns.queries().into_iter().map(|query| query.name));
    assert_eq!(names, ["held.test", "slow.test", "lost.test", "10.0.0.1.nip.io"]);
    let states = || Vec::from_iter(dns.queries().iter().map(|query| query.state));
    eventually_eq([Pending, Answered, Dropped, Answered], states);
    let queries = dns.queries();
    assert_eq!((queries[1].rtype, queries[1].answer.code), (RecordType::A, Rcode::NXDOMAIN));
    assert_eq!(queries[3].answer.addresses(), [Ipv4Addr::new(10, 0, 0, 1)]);

    dns.clear_queries();
    short(dns.address(), "next.test", "A");
    assert_eq!(Vec::from_iter(dns.queries().into_iter().map(|query| query.name)), ["next.test"]);
    dns.shutdown_blocking().unwrap();
    let dropped = observed.try_iter().filter(|(_, state)| *state == Dropped);
    assert_eq!(Vec::from_iter(dropped.map(|(name, _)| name)), ["lost.test", "held.test"]);
}

#[test]
fn the_kept_queries_are_limited_in_number_and_size() {
    let (dns, client) = (start(), UdpSocket::bind("127.0.0.1:0").unwrap());
    client.set_read_timeout(Some(PATIENCE)).unwrap();
    short(dns.address(), "first.test", "A");
    let packet = question("a.test", "A").to_vec().unwrap();
    for _ in 0..4096 / 32 {
        (0..32).for_each(|_| _ = client.send_to(&packet, dns.address()).unwrap());
        (0..32).for_each(|_| _ = client.recv(&mut [0; 512]).unwrap());
    }
    let queries = dns.queries();
    assert_eq!((queries.len(), &*queries[0].name), (4096, "a.test"));

    dns.set("big.test", "TYPE65280", [format!("\\# 60000 {}", "00".repeat(60_000))]).unwrap();
    let packet = question("big.test", "TYPE65280").to_vec().unwrap();
    let size = (0..290).map(|_| exchange_tcp(dns.address(), &packet).unwrap().len()).max();
    assert_eq!(dns.queries().len(), (16 << 20) / size.unwrap());
}

#[test]
fn faults_queue_up_or_replace_each_other() {
    let dns = start();
    let fault = |effect| Fault::new("db.test", effect);
    let ask = || short(dns.address(), "db.test", "A");
    dns.inject(fault(Effect::Drop).times(9)).unwrap();
    dns.inject(fault(Effect::ServFail).times(2)).unwrap();
    dns.inject(fault(Effect::NxDomain).times(1).queued()).unwrap();
    dns.inject(fault(Effect::Truncate).times(1).queued()).unwrap();
    dns.inject(fault(Effect::NoData).times(1).queued()).unwrap();
    assert_eq!(ask(), "SERVFAIL");
    assert_eq!(dns.faults()[0], fault(Effect::ServFail).times(1));
    assert_eq!([ask(), ask(), ask(), ask()], ["SERVFAIL", "NXDOMAIN", "NODATA", "10.0.0.1"]);
    assert_eq!(dns.faults(), []);

    dns.inject(fault(Effect::Refused).for_type(RecordType::A)).unwrap();
    let endless = dns.inject(fault(Effect::Drop).for_type("a").queued()).unwrap_err();
    assert_eq!(endless.kind(), ErrorKind::Conflict);
    assert_eq!([ask(), short(dns.address(), "db.test", "TXT")], ["REFUSED", "NODATA"]);
    assert_eq!(dns.lookup("db.test", "A").unwrap().code, Rcode::NOERROR);
    dns.inject(Fault::new("other.test", Effect::Refused)).unwrap();
    dns.clear_faults_for("DB.test.").unwrap();
    assert_eq!([ask(), short(dns.address(), "other.test", "A")], ["10.0.0.1", "REFUSED"]);
}

#[test]
fn a_fault_hits_a_name_behind_a_cname() {
    let dns = start();
    dns.set("www.test", "CNAME", ["web.test"]).unwrap();
    dns.set("web.test", "CNAME", ["db.test"]).unwrap();
    dns.inject(Fault::new("db.test", Effect::ServFail).times(1)).unwrap();
    dns.inject(Fault::new("db.test", Effect::NxDomain).times(1).queued()).unwrap();
    assert_contains(
        &dns.explain("www.test", "A").unwrap().to_string(),
        "db.test will get SERVFAIL",
    );
    assert_eq!(short(dns.address(), "www.test", "CNAME"), "web.test.");
    assert_eq!(short(dns.address(), "www.test", "A"), "SERVFAIL");
    let denial = ask(dns.address(), &question("www.test", "A")).unwrap();
    assert_eq!(summary(&denial), "NXDOMAIN");
    let targets = Vec::from_iter(denial.answers.iter().map(|record| record.data.to_string()));
    assert_eq!(targets, ["web.test.", "db.test."]);
    let soa = &denial.authorities[0];
    assert_eq!((soa.name.to_string(), soa.ttl), ("test.".into(), 0));
    assert_eq!(short(dns.address(), "www.test", "A"), "10.0.0.1 db.test. web.test.");
}

#[tokio::test]
async fn the_resolver_meets_each_fault_once() {
    let dns = start();
    let both = [IpAddr::from([10, 0, 0, 7]), Ipv6Addr::LOCALHOST.into()];
    dns.set_addresses("db.test", both).unwrap();
    for (effect, kind) in
        [(Effect::ServFail, io::ErrorKind::Other), (Effect::NxDomain, io::ErrorKind::NotFound)]
    {
        dns.inject(Fault::new("db.test", effect).times(1)).unwrap();
        assert_eq!(dns.resolver().lookup_ip("db.test").await.unwrap_err().kind(), kind);
        assert_eq!(dns.resolver().lookup_ip("db.test").await.unwrap(), both);
    }
}

#[test]
fn addresses_are_set_together_and_read_as_values() {
    let zones = Builder::new().zone("test").build().unwrap();
    zones.set_addresses("db.test", [IpAddr::from([10, 0, 0, 7]), "::7".parse().unwrap()]).unwrap();
    zones.set_addresses("db.test", [Ipv6Addr::LOCALHOST]).unwrap();
    assert_eq!(zones.lookup_ip("db.test").unwrap(), [Ipv6Addr::LOCALHOST]);
    zones.set("www.test", RecordType::CNAME, ["db.test"]).unwrap();
    assert!(zones.set_addresses("www.test", [Ipv6Addr::LOCALHOST]).is_err());
    let records = zones.lookup("www.test", RecordType::AAAA).unwrap().records;
    assert_eq!(
        Vec::from_iter(records.iter().map(|record| (record.rtype, record.address()))),
        [(RecordType::CNAME, None), (RecordType::AAAA, Some(Ipv6Addr::LOCALHOST.into()))]
    );
}

#[test]
fn an_error_tells_its_cause() {
    let zones = Builder::new().zone("test").build().unwrap();
    zones.set("www.test", "CNAME", ["db.test"]).unwrap();
    let late = Fault::new("a.test", Effect::Delay(Duration::MAX));
    for (result, kind) in [
        (zones.set("a b.test", "A", ["10.0.0.1"]), ErrorKind::Name),
        (zones.set("a.test", "AA", ["10.0.0.1"]), ErrorKind::RecordType),
        (zones.set("a.test", "A", ["::1"]), ErrorKind::Value),
        (zones.set("a.example", "A", ["10.0.0.1"]), ErrorKind::OutsideZones),
        (zones.lookup_ip("a.example").map(drop), ErrorKind::OutsideZones),
        (zones.set("www.test", "TXT", ["t"]), ErrorKind::Conflict),
        (zones.set("a.test", "SOA", ["a b 1 2 3 4 5"]), ErrorKind::Forbidden),
        (zones.load_zone("lab", "x A"), ErrorKind::ZoneFile),
        (zones.inject(late), ErrorKind::Limit),
    ] {
        assert_eq!(result.unwrap_err().kind(), kind);
    }
}

#[test]
fn a_failed_assertion_in_the_observer_fails_the_test() {
    let observer = |query: zonelet::Query| assert_ne!(query.name, "bad.nip.io", "not expected");
    let dns = Builder::new().on_query(observer).start().unwrap();
    assert_eq!(short(dns.address(), "bad.nip.io", "A"), "NXDOMAIN");
    assert_eq!(short(dns.address(), "10.0.0.1.nip.io", "A"), "10.0.0.1");
    assert!(catch_unwind(AssertUnwindSafe(|| dns.queries())).is_err());
    let panic = catch_unwind(AssertUnwindSafe(|| drop(dns))).unwrap_err();
    assert_contains(panic.downcast_ref::<String>().unwrap(), "not expected");
}

/// Loads once it is told to.
struct Late(tokio::sync::watch::Receiver<()>);

impl Source for Late {
    fn name(&self) -> &str {
        "late"
    }

    async fn run(&mut self, feed: &Feed) -> Result<(), SourceError> {
        self.0.changed().await?;
        feed.loaded();
        std::future::pending().await
    }
}

#[test]
fn it_gets_ready_and_shuts_down_without_a_runtime() {
    let (go, wait) = tokio::sync::watch::channel(());
    let address = (Ipv4Addr::LOCALHOST, free_port());
    let dns = Builder::new().listen(address).source(Late(wait)).start().unwrap();
    let error = dns.ready_blocking(Duration::from_millis(1)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotReady);
    assert_contains(&error.to_string(), "late is loading");
    go.send(()).unwrap();
    dns.ready_blocking(PATIENCE).unwrap();
    dns.shutdown_blocking().unwrap();
    UdpSocket::bind(address).unwrap();
}

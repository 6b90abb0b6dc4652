//! The cache and the choice of upstream, against an upstream that the test scripts.

use std::net::{SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex};

use hickory_proto::op::{Message, MessageType, ResponseCode};
use hickory_proto::rr::rdata::{A, CNAME, NS, SOA};
use hickory_proto::rr::{Name, RData, Record};

use super::Files;
use crate::support::*;

type Script = Box<dyn Fn(&str, &mut Message) -> bool + Send>;

/// Fills in each reply by its script, which returns whether to send it.
struct Upstream {
    address: SocketAddr,
    shared: Arc<Mutex<(Script, Vec<String>)>>,
}

impl Upstream {
    fn start(script: impl Fn(&str, &mut Message) -> bool + Send + 'static) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let shared = Arc::new(Mutex::new((Box::new(script) as Script, Vec::new())));
        let this = Self { address: socket.local_addr().unwrap(), shared: shared.clone() };
        std::thread::spawn(move || {
            let mut packet = [0; 1500];
            while let Ok((length, from)) = socket.recv_from(&mut packet) {
                let mut message = Message::from_vec(&packet[..length]).unwrap();
                message.metadata.message_type = MessageType::Response;
                let name = message.queries[0].name.to_string().trim_end_matches('.').to_owned();
                let (script, asked) = &mut *shared.lock().unwrap();
                asked.push(name.clone());
                if script(&name, &mut message) {
                    socket.send_to(&message.to_vec().unwrap(), from).unwrap();
                }
            }
        });
        this
    }

    fn times_asked(&self, name: &str) -> usize {
        self.shared.lock().unwrap().1.iter().filter(|asked| *asked == name).count()
    }

    fn switch_to(&self, script: impl Fn(&str, &mut Message) -> bool + Send + 'static) {
        self.shared.lock().unwrap().0 = Box::new(script);
    }

    fn serve(&self, flags: &[&str]) -> Zonelet {
        let mut command = Zonelet::command();
        command.args(["--ephemeral", "--forward", &self.address.to_string()]).args(flags);
        Zonelet::spawn(command.env("ZONELET_API_KEY", "key")).ready()
    }
}

fn name(text: &str) -> Name {
    format!("{text}.").parse().unwrap()
}

fn a(owner: &str, ttl: u32, last: u8) -> Record {
    Record::from_rdata(name(owner), ttl, RData::A(A::new(192, 0, 2, last)))
}

/// Gives every name this address.
fn address(ttl: u32, last: u8) -> impl Fn(&str, &mut Message) -> bool {
    move |asked, reply| {
        reply.add_answer(a(asked, ttl, last));
        true
    }
}

fn reply(server: &Zonelet, host: &str) -> Message {
    ask(server.dns, &recursive(host, "A")).unwrap()
}

fn explain(server: &Zonelet, host: &str) -> String {
    server.get(&format!("/admin/explain?name={host}")).1
}

#[test]
fn an_answer_is_asked_for_once_counts_down_and_can_be_flushed() {
    let upstream = Upstream::start(address(300, 1));
    let server = upstream.serve(&[]);
    assert_contains(&explain(&server, "a.example"), "the cache has no answer");
    assert_eq!(reply(&server, "a.example").answers[0].ttl, 300);
    eventually_eq(true, || reply(&server, "A.Example").answers[0].ttl < 300);
    assert_eq!(upstream.times_asked("a.example"), 1);
    assert_contains(&explain(&server, "a.example"), "the cache has 192.0.2.1, for 2");
    assert_contains(&server.get("/metrics").1, "zonelet_cache_lookups_total{result=\"miss\"} 1\n");

    let (mut signed, mut unchecked) = (recursive("a.example", "A"), recursive("a.example", "A"));
    signed.edns.as_mut().unwrap().set_dnssec_ok(true);
    unchecked.metadata.checking_disabled = true;
    for query in [&signed, &unchecked, &signed, &unchecked] {
        assert_eq!(summary(&ask(server.dns, query).unwrap()), "192.0.2.1");
    }
    assert_eq!(upstream.times_asked("a.example"), 3);

    upstream.switch_to(address(300, 2));
    let url =
        format!("http://{}/api/v1/servers/localhost/cache/flush?domain=example.", server.http);
    let flushed = http_agent().put(url).header("X-API-Key", "key").send_empty().unwrap();
    assert_contains(&flushed.into_body().read_to_string().unwrap(), "\"count\":3");
    assert_eq!(resolve(server.dns, "a.example", "A"), "192.0.2.2");

    let uncached = upstream.serve(&["--cache-size", "0"]);
    assert_eq!([(); 2].map(|()| resolve(uncached.dns, "b.example", "A")), ["192.0.2.2"; 2]);
    assert_eq!(upstream.times_asked("b.example"), 2);
}

#[test]
fn a_denial_is_kept_only_for_as_long_as_its_soa_says() {
    let upstream = Upstream::start(|asked, reply| {
        let soa = RData::SOA(SOA::new(name("ns.example"), name("a.example"), 1, 2, 3, 4, 60));
        if asked != "bare.example" {
            reply.add_authority(Record::from_rdata(name("example"), 900, soa));
        }
        if asked != "empty.example" {
            reply.metadata.response_code = ResponseCode::NXDomain;
        }
        true
    });
    let server = upstream.serve(&[]);
    assert_eq!(reply(&server, "no.example").authorities[0].ttl, 60);
    for (host, answer, times) in [
        ("no.example", "NXDOMAIN", 1),
        ("empty.example", "NODATA", 1),
        ("bare.example", "NXDOMAIN", 2),
    ] {
        assert_eq!([(); 2].map(|()| resolve(server.dns, host, "A")), [answer; 2]);
        assert_eq!(upstream.times_asked(host), times, "{host}");
    }
}

#[test]
fn only_what_belongs_to_the_question_is_kept_and_own_names_beat_it() {
    let upstream = Upstream::start(|asked, reply| {
        let alias = RData::CNAME(CNAME(name("cdn.example")));
        reply.add_answers([Record::from_rdata(name(asked), 300, alias), a("cdn.example", 300, 1)]);
        reply.add_answer(a("bank.example", 300, 66)).add_additional(a("bank.example", 300, 66));
        reply.add_authority(Record::from_rdata(name("example"), 300, RData::NS(NS(name("evil")))));
        true
    });
    let files = Files::new();
    let server = upstream.serve(&["--hosts-file", &files.write("hosts", "")]);
    for _ in 0..2 {
        let reply = reply(&server, "www.example");
        assert_eq!(summary(&reply), "192.0.2.1 cdn.example.");
        assert!(reply.authorities.is_empty() && reply.additionals.is_empty());
    }
    files.write("hosts", "10.0.0.1 cdn.example\n");
    eventually_eq("10.0.0.1 cdn.example.", || resolve(server.dns, "www.example", "A"));
    files.write("hosts", "10.0.0.1 cdn.example\n10.0.0.2 www.example\n");
    eventually_eq("10.0.0.2", || resolve(server.dns, "www.example", "A"));
    assert_eq!(upstream.times_asked("www.example"), 1);
}

#[test]
fn a_popular_name_is_fetched_anew_before_it_expires() {
    let upstream = Upstream::start(address(15, 1));
    let server = upstream.serve(&[]);
    assert_eq!(resolve(server.dns, "a.example", "A"), "192.0.2.1");
    // Were the entry to expire first, a query would count as a second miss.
    upstream.switch_to(address(300, 2));
    eventually_eq("192.0.2.2", || resolve(server.dns, "a.example", "A"));
    assert_contains(&server.get("/metrics").1, "zonelet_cache_lookups_total{result=\"miss\"} 1\n");
}

#[test]
fn an_expired_answer_is_served_while_upstreams_fail() {
    let silent: Script = Box::new(|_, _| false);
    let failing: Script = Box::new(|_, reply| {
        reply.metadata.response_code = ResponseCode::ServFail;
        true
    });
    for outage in [silent, failing] {
        let upstream = Upstream::start(address(1, 1));
        let server = upstream.serve(&[]);
        assert_eq!(resolve(server.dns, "a.example", "A"), "192.0.2.1");
        upstream.switch_to(outage);
        eventually_eq(30, || reply(&server, "a.example").answers[0].ttl);
        let stale = exchange_udp(server.dns, &recursive("a.example", "A").to_vec().unwrap());
        assert_contains(&String::from_utf8_lossy(&stale.unwrap()), "this is from the cache");
        assert_contains(&explain(&server, "a.example"), "expired 192.0.2.1 is served");
        upstream.switch_to(address(300, 2));
        eventually_eq("192.0.2.2", || resolve(server.dns, "a.example", "A"));
    }
}

#[test]
fn names_that_get_no_answer_shut_no_other_out() {
    let upstream =
        Upstream::start(|asked, reply| !asked.contains("dead") && address(0, 1)(asked, reply));
    let address = upstream.address.to_string();
    let server = upstream.serve(&["--forward", &address, "--forward", &address]);
    let client = UdpSocket::bind("127.0.0.1:0").unwrap();
    let flood = |host: fn(u32) -> String| {
        for number in 0..300 {
            client.send_to(&recursive(&host(number), "A").to_vec().unwrap(), server.dns).unwrap();
            // The server has read all that came before, so none is lost.
            assert_eq!(server.short("10.0.0.1.nip.io", "A"), "10.0.0.1");
        }
    };
    flood(|_| "dead.example".into());
    assert_eq!(resolve(server.dns, "live.example", "A"), "192.0.2.1");
    flood(|number| format!("dead{number}.example"));
    eventually_eq("192.0.2.1", || resolve(server.dns, "live.example", "A"));
    let mut first = [0; 512];
    client.set_read_timeout(Some(PATIENCE)).unwrap();
    client.recv(&mut first).unwrap();
    assert_contains(&String::from_utf8_lossy(&first), "too many requests");
}

#[test]
fn the_closest_zone_picks_the_upstream_and_localhost_needs_none() {
    let [general, corp, team] = [1, 2, 3].map(|last| Upstream::start(address(300, last)));
    let for_zone =
        |zone: &str, upstream: &Upstream| format!("--forward={zone}={}", upstream.address);
    let own = ["--zone=test", "--record=*.test 10.0.0.1", "--record=db.vpn.test 10.0.0.2"];
    let routes =
        [for_zone("corp", &corp), for_zone("team.corp", &team), for_zone("vpn.test", &team)];
    let server = general.serve(&[own, routes.each_ref().map(String::as_str)].concat());
    for (host, rtype, answer) in [
        ("a.example", "A", "192.0.2.1"),
        ("corp", "A", "192.0.2.2"),
        ("a.team.corp", "A", "192.0.2.3"),
        ("a.vpn.test", "A", "192.0.2.3"),
        ("db.vpn.test", "A", "10.0.0.2"),
        ("a.test", "A", "10.0.0.1"),
        ("localhost", "A", "127.0.0.1"),
        ("App.LocalHost", "AAAA", "::1"),
        ("localhost", "MX", "NODATA"),
    ] {
        assert_eq!(resolve(server.dns, host, rtype), answer, "{host}");
    }
    assert_eq!(general.shared.lock().unwrap().1, ["a.example"]);
    assert_contains(&explain(&server, "a.team.corp"), &format!("go upstream, to {}", team.address));

    let only_corp = Zonelet::serve([for_zone("corp", &corp)]);
    assert_eq!(
        ["a.corp", "a.example"].map(|it| resolve(only_corp.dns, it, "A")),
        ["192.0.2.2", "REFUSED"]
    );
}

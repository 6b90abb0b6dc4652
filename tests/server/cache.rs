//! The cache and the choice of upstream, against an upstream that the test scripts.

use std::net::UdpSocket;

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::rdata::NS;
use hickory_proto::rr::{RData, Record};
use nix::sys::signal::Signal;

use super::Files;
use super::upstream::*;
use crate::support::*;

#[test]
fn an_answer_is_asked_for_once_counts_down_and_can_be_flushed() {
    let upstream = Upstream::start(address(300, 1));
    let server = upstream.serve(&[]);
    assert_contains(&explain(&server, "a.example"), "the cache has no answer");
    assert_eq!(reply(&server, "a.example").answers[0].ttl, 300);
    eventually_eq(true, || reply(&server, "A.Example").answers[0].ttl < 300);
    assert_contains(&explain(&server, "a.example"), "the cache has 192.0.2.1, for 2");
    // The explanation has fetched it, and is no client.
    assert_eq!(misses(&server), 0);

    let (mut signed, mut unchecked) = (recursive("a.example", "A"), recursive("a.example", "A"));
    signed.edns.as_mut().unwrap().set_dnssec_ok(true);
    unchecked.metadata.checking_disabled = true;
    for query in [&signed, &unchecked, &signed, &unchecked] {
        assert_eq!(summary(&ask(server.dns, query).unwrap()), "192.0.2.1");
    }
    assert_eq!(misses(&server), 2);

    upstream.switch_to(address(300, 2));
    let url =
        format!("http://{}/api/v1/servers/localhost/cache/flush?domain=example.", server.http);
    let flushed = http_agent().put(url).header("X-API-Key", "key").send_empty().unwrap();
    assert_contains(&flushed.into_body().read_to_string().unwrap(), "\"count\":3");
    assert_eq!(resolve(server.dns, "a.example", "A"), "192.0.2.2");

    let flush = |name: &[&str]| {
        let mut command = zonelet();
        command.args(["flush", "--http", &server.http.to_string()]).args(name);
        succeed(command.env("ZONELET_API_KEY", "key"))
    };
    assert_eq!([flush(&["b.example"]), flush(&[])], ["forgot 0 answers\n", "forgot 1 answer\n"]);
    assert_eq!(resolve(server.dns, "a.example", "A"), "192.0.2.2");
    upstream.switch_to(address(300, 3));
    server.process.signal(Signal::SIGHUP);
    server.process.wait_for_log("SIGHUP");
    assert_eq!(resolve(server.dns, "a.example", "A"), "192.0.2.3");

    let uncached = upstream.serve(&["--cache-size", "0"]);
    assert_eq!([(); 2].map(|()| resolve(uncached.dns, "b.example", "A")), ["192.0.2.3"; 2]);
    assert_eq!(misses(&uncached), 2);
}

#[test]
fn a_denial_is_kept_only_for_as_long_as_its_soa_says() {
    let upstream = Upstream::start(|asked, reply| {
        if asked != "bare.example" {
            reply.add_authority(soa("example"));
        }
        if asked != "empty.example" {
            reply.metadata.response_code = ResponseCode::NXDomain;
        }
        true
    });
    let server = upstream.serve(&[]);
    assert_eq!(reply(&server, "no.example").authorities[0].ttl, 60);
    for (host, answer, times) in [
        ("no.example", "NXDOMAIN", 0),
        ("empty.example", "NODATA", 1),
        ("bare.example", "NXDOMAIN", 2),
    ] {
        let before = misses(&server);
        assert_eq!([(); 2].map(|()| resolve(server.dns, host, "A")), [answer; 2]);
        assert_eq!(misses(&server) - before, times, "{host}");
    }
}

#[test]
fn only_what_belongs_to_the_question_is_kept_and_own_names_beat_it() {
    let upstream = Upstream::start(|asked, reply| {
        reply.add_answers([cname(asked, "cdn.example"), a("cdn.example", 300, 1)]);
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
    assert_eq!(misses(&server), 1);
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
    for outage in [silent, Box::new(failing(ResponseCode::ServFail))] {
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
    let server = upstream.serve(&[]);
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
    let own = ["--zone=test", "--record=*.test 10.0.0.1", "--record=db.vpn.test 10.0.0.2"];
    let routes = [corp.flag("corp="), team.flag("team.corp="), team.flag("vpn.test=")];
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
    assert_eq!(misses(&server), 4);
    assert_contains(&explain(&server, "a.team.corp"), &format!("go upstream, to {}", team.address));

    let only_corp = Zonelet::serve([corp.flag("corp=")]);
    assert_eq!(
        ["a.corp", "a.example"].map(|it| resolve(only_corp.dns, it, "A")),
        ["192.0.2.2", "REFUSED"]
    );
}

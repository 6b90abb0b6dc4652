//! Upstreams that misbehave, over real sockets. The policy's own tests have the timing.

use std::collections::HashSet;
use std::sync::Mutex;

use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::rdata::opt::{EdnsCode, EdnsOption};
use hickory_proto::rr::rdata::{NS, SRV};
use hickory_proto::rr::{RData, Record};

use super::Files;
use super::upstream::*;
use crate::support::*;

fn many(count: u8) -> impl Fn(&str, &mut Message) -> bool {
    giving(move |asked| (1..=count).map(|last| a(asked, 300, last)).collect())
}

#[test]
fn an_answer_is_got_in_spite_of_the_upstream_or_its_network() {
    let seen = Mutex::new(HashSet::new());
    let lossy = move |asked: &str, reply: &mut Message| {
        !seen.lock().unwrap().insert(asked.to_owned()) && address(300, 1)(asked, reply)
    };
    let no_edns = |asked: &str, reply: &mut Message| match reply.edns.take() {
        Some(_) => {
            reply.queries.clear();
            failing(ResponseCode::FormErr)(asked, reply)
        }
        None => address(300, 1)(asked, reply),
    };
    let cut = |mut datagram: Vec<u8>| {
        datagram.truncate(512);
        Some(datagram)
    };
    for (what, upstream, count) in [
        ("lossy", Upstream::start(lossy), 1),
        ("no EDNS", Upstream::start(no_edns), 1),
        ("only TCP", Upstream::start(many(1)).behind(|_| None), 1),
        ("cut", Upstream::start(many(60)).behind(cut), 60),
    ] {
        assert_eq!(reply(&upstream.serve(&[]), "www.example").answers.len(), count, "{what}");
    }
}

#[test]
fn errors_and_referrals_pass_to_the_next_upstream_for_that_name_only() {
    let first = Upstream::start(|asked, reply| match asked {
        "broken.example" => failing(ResponseCode::ServFail)(asked, reply),
        "lame.example" => {
            reply.add_authority(Record::from_rdata(name(""), 300, RData::NS(NS(name("root")))));
            true
        }
        _ => address(300, 1)(asked, reply),
    });
    let refusing = [(); 3].map(|()| Upstream::start(failing(ResponseCode::Refused)));
    let last = Upstream::start(|asked, reply| match asked {
        "git.corp" => failing(ResponseCode::NXDomain)(asked, reply),
        _ => address(300, 2)(asked, reply),
    });
    let flags = Vec::from_iter(refusing.iter().chain([&last]).map(|it| it.flag("")));
    let server = first.serve(&Vec::from_iter(flags.iter().map(String::as_str)));
    for host in ["broken.example", "lame.example"] {
        assert_eq!(reply(&server, host).answers[0].to_string(), a(host, 10, 2).to_string());
    }
    assert_eq!(resolve(server.dns, "git.corp", "A"), "192.0.2.1");
}

#[test]
fn a_failure_keeps_the_upstreams_reason_and_is_not_asked_for_at_once_again() {
    let upstream = Upstream::start(|asked, reply| {
        reply.edns.as_mut().unwrap().options_mut().insert(EdnsOption::Unknown(15, vec![0, 6]));
        failing(ResponseCode::ServFail)(asked, reply)
    });
    let server = upstream.serve(&[]);
    for _ in 0..30 {
        let reply = reply(&server, "bogus.example");
        let error = reply.edns.as_ref().unwrap().option(EdnsCode::from(15)).unwrap();
        assert_eq!(Vec::try_from(error).unwrap()[..2], [0, 6]);
        assert_eq!(summary(&reply), "SERVFAIL");
    }
    assert!(misses(&server) < 10);
}

#[test]
fn a_client_without_tcp_gets_the_records_that_fit_and_they_may_rotate() {
    let (upstream, files) = (Upstream::start(many(60)), Files::new());
    let server = upstream.serve(&["--config", &files.write("z.toml", "rotate = true")]);
    let mut query = recursive("www.example", "A");
    query.edns = None;
    let cut =
        Message::from_vec(&exchange_udp(server.dns, &query.to_vec().unwrap()).unwrap()).unwrap();
    assert_eq!((cut.metadata.truncation, cut.answers.len()), (true, 30));

    let replies = [(); 20].map(|()| reply(&server, "www.example"));
    assert_eq!(HashSet::<_>::from_iter(replies.iter().map(summary)).len(), 1);
    assert!(replies.iter().any(|it| it.answers[0].data != replies[0].answers[0].data));
}

#[test]
fn each_link_of_a_chain_is_asked_of_the_upstream_in_charge_of_it() {
    let general = Upstream::start(|asked, reply| {
        let target = asked.strip_suffix(".via.example");
        match (asked, target) {
            ("last.example", _) => {
                reply.add_answers([a("edge.example", 300, 1), cname(asked, "edge.example")])
            }
            ("db.example", _) => {
                reply.metadata.response_code = ResponseCode::NXDomain;
                reply.add_answer(cname(asked, "db.corp")).add_authority(soa(""))
            }
            ("round.example", _) => reply.add_answer(cname(asked, "round.corp")),
            (_, Some(target)) => reply.add_answers([cname(asked, target), a(target, 300, 66)]),
            _ => reply.add_answer(a(asked, 300, 1)),
        };
        true
    });
    let corp = Upstream::start(giving(|asked| match asked {
        "wiki.corp" => vec![cname(asked, "www.example")],
        "inner.corp" => vec![cname(asked, "db.corp")],
        "bank.corp" => vec![cname(asked, "bank.example"), a("bank.example", 300, 66)],
        "round.corp" => vec![cname(asked, "round.example")],
        _ if asked.starts_with("endless") => vec![cname(asked, &asked.replacen("ss", "sss", 1))],
        _ => vec![a(asked, 300, 2)],
    }));
    let server = general.serve(&[&corp.flag("corp=")]);
    // The second time, from the cache.
    for (host, chain) in [
        ("last.example", "edge.example. 192.0.2.1"),
        ("wiki.corp", "www.example. 192.0.2.1"),
        ("inner.corp", "db.corp. 192.0.2.2"),
        ("db.example", "db.corp. 192.0.2.2"),
        ("bank.corp", "bank.example. 192.0.2.1"),
        ("wiki.corp.via.example", "wiki.corp. www.example. 192.0.2.1"),
        ("localhost.via.example", "localhost. 127.0.0.1"),
        ("round.example", "round.corp. round.example."),
    ]
    .repeat(2)
    {
        let reply = reply(&server, host);
        let data = Vec::from_iter(reply.answers.iter().map(|record| record.data.to_string()));
        assert_eq!(
            (&*data.join(" "), reply.metadata.response_code),
            (chain, ResponseCode::NoError)
        );
    }
    assert_eq!(resolve(server.dns, "x.onion.via.example", "A"), "NXDOMAIN");
    assert_eq!(resolve(server.dns, "endless.corp", "A"), "SERVFAIL");
    assert!(!general.was_asked("db.corp") && !corp.was_asked("www.example"));
}

#[test]
fn a_services_hosts_keep_their_addresses_if_the_upstream_is_in_charge_of_them() {
    let corp = Upstream::start(|asked, reply| {
        for host in ["node.corp", "own.corp", "bank.example"] {
            reply.add_answer(Record::from_rdata(
                name(asked),
                300,
                RData::SRV(SRV::new(1, 1, 80, name(host))),
            ));
            reply.add_additional(a(host, 300, 2));
        }
        reply.add_additional(a("other.corp", 300, 66));
        true
    });
    let general = Upstream::start(address(300, 1));
    let server = general.serve(&[&corp.flag("corp="), "--record=own.corp 10.0.0.1"]);
    let reply = ask(server.dns, &recursive("_web._tcp.corp", "SRV")).unwrap();
    assert_eq!((reply.answers.len(), reply.additionals), (3, vec![a("node.corp", 300, 2)]));
}

#[test]
fn special_names_stay_here_and_a_network_has_its_own_upstream() {
    let [general, lan] = [1, 2].map(|last| Upstream::start(address(300, last)));
    let server = general.serve(&[&lan.flag("172.16.0.0/12=")]);
    for (host, rtype, answer) in [
        ("hidden.onion", "A", "NXDOMAIN"),
        ("a.b.Invalid", "A", "NXDOMAIN"),
        ("_dns.resolver.arpa", "SVCB", "NODATA"),
        ("3.2.31.172.in-addr.arpa", "A", "192.0.2.2"),
        ("3.2.32.172.in-addr.arpa", "A", "192.0.2.1"),
        ("7.1.168.192.in-addr.arpa", "A", "192.0.2.1"),
    ] {
        assert_eq!(resolve(server.dns, host, rtype), answer, "{host}");
    }
    assert_eq!(misses(&server), 3);
    assert_contains(&explain(&server, "hidden.onion"), "its names never go upstream");
}

#[test]
fn an_address_after_a_zones_upstream_gets_a_warning() {
    let check = |list| run(zonelet().args(["check", "--forward", list])).stderr;
    assert_contains(&check("corp=127.0.0.8,127.0.0.9"), "write corp=127.0.0.9:53, or put it first");
    assert_eq!(check("127.0.0.9,corp=127.0.0.8"), "");
}

#[test]
fn a_connection_is_used_again_and_replaced_when_the_upstream_closes_it() {
    let upstream = Upstream::start(address(0, 1)).behind(|_| panic!("it was asked over UDP"));
    let server = Zonelet::serve([upstream.flag("tcp://")]);
    for _ in 0..2 {
        (0..20).for_each(|_| assert_eq!(resolve(server.dns, "a.example", "A"), "192.0.2.1"));
        // A reply that takes a second costs a further one.
        assert!((1..5).contains(&upstream.close_connections()));
    }
}

#[test]
fn an_upstreams_state_is_that_of_now_wherever_it_is_shown() {
    let upstream = Upstream::start(failing(ResponseCode::Refused));
    let (server, at) = (upstream.serve(&["--no-synthesize"]), upstream.address);
    let state = || status(&server)["upstreams"][0]["state"].as_str().unwrap().to_owned();
    assert_eq!(state(), "untried");
    assert_contains(&explain(&server, "a.example"), &format!("{at} answers REFUSED, since 20"));
    assert_contains(&doctor(&server), &format!("PROBLEM upstreams {at} answers REFUSED"));
    assert_contains(
        &server.get("/metrics").1,
        &format!("zonelet_upstream_state{{upstream=\"{at}\",zone=\".\",state=\"failing\"}} 1\n"),
    );
    upstream.switch_to(address(300, 1));
    eventually_eq(true, || ["working", "slow"].contains(&&*state()));
    server.process.wait_for_log(&format!("the upstream {at} works again"));
    assert!(!doctor(&server).contains("PROBLEM upstreams"));
}

#[test]
fn a_loop_for_one_domain_is_found_and_leaves_the_others_alone() {
    let resolver = Upstream::start(address(300, 1));
    let server = resolver.serve(&["--no-synthesize"]);
    let (back, socket) = (server.dns, std::net::UdpSocket::bind("127.0.0.1:0").unwrap());
    // Like systemd-resolved, it does not pass on a question that it is working on already.
    resolver.switch_to(move |asked, reply| {
        if asked.ends_with(".lab.test") && asked != "a.b.lab.test" {
            socket.send_to(&recursive(asked, "A").to_vec().unwrap(), back).unwrap();
        }
        !asked.ends_with(".lab.test") && address(300, 1)(asked, reply)
    });
    assert_eq!(resolve(server.dns, "a.b.lab.test", "A"), "SERVFAIL");
    eventually_eq("sends queries back here for lab.test", || {
        status(&server)["upstreams"][0]["fault"].clone()
    });
    assert_eq!(resolve(server.dns, "c.lab.test", "A"), "SERVFAIL");
    assert!(!resolver.was_asked("c.lab.test"));
    assert_eq!(resolve(server.dns, "other.test", "A"), "192.0.2.1");
}

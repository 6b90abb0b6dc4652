//! Aliases, delegations and the other corners of RFC 1034.

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::Record;
use zonelet::internals::answer::{Asker, Transport};
use zonelet::internals::store::MAX_CHAIN;
use zonelet::internals::store::Rank;

use super::lab::Lab;
use crate::support::question;

fn lines(records: &[Record]) -> Vec<String> {
    records.iter().map(|r| format!("{} {} {}", r.name, r.record_type(), r.data)).collect()
}

#[test]
fn rfc_4592_section_2_2_1() {
    let zone = "* TXT wild\n* MX 10 host1\nsub.* TXT sub\nhost1 A 192.0.2.1\n\
                _ssh._tcp.host1 SRV 0 0 22 host1\n_ssh._tcp.host2 SRV 0 0 22 host1\nsubdel NS ns.example.com.\n\
                a.*.empty A 192.0.2.2";
    Lab::new().file("example", zone).expect(&[
        "host3.example MX 10 host1.example.",
        "host3.example A NODATA",
        "foo.bar.example TXT wild",
        "host1.example MX NODATA",
        "sub.*.example MX NODATA",
        "_telnet._tcp.host1.example SRV NXDOMAIN",
        "host2.example TXT NODATA",
        "ghost.*.example MX NXDOMAIN",
        "x.empty.example A NODATA",
    ]);
}

#[test]
fn aliases_cross_zones_and_reach_spelled_names() {
    let lab = Lab::new();
    lab.file("one", "www CNAME Web.Lab.\ngone CNAME no.lab.\nout CNAME example.com.");
    lab.set("x", Rank::Direct, &["web.lab 5 CNAME app.10.0.0.1.nip.io"]);
    assert_eq!(lab.ask("www.one", "A").answers.len(), 3);
    lab.expect(&["www.one CNAME Web.Lab.", "out.one A example.com."]);
    assert_eq!(lines(&lab.ask("www.one", "A").answers)[2], "app.10.0.0.1.nip.io. A 10.0.0.1");
    let dangling = lab.ask("gone.one", "A");
    assert_eq!(dangling.metadata.response_code, ResponseCode::NXDomain);
    assert_eq!(
        (dangling.answers.len(), dangling.authorities[0].name.to_string()),
        (1, "lab.".into())
    );
}

#[test]
fn loops_and_long_chains_end() {
    let long: String = (0..40).map(|n| format!("c{n} CNAME c{}\n", n + 1)).collect();
    let lab = Lab::new();
    lab.file(
        "one",
        &format!(
            "a CNAME b\nb CNAME a\n*.w CNAME x.w\nd DNAME e\ne DNAME d\ns DNAME X.S.one.\n{long}"
        ),
    );
    for (name, records) in
        [("a.one", 2), ("y.w.one", 2), ("x.d.one", 4), ("a.s.one", 2), ("c0.one", MAX_CHAIN)]
    {
        let reply = lab.ask(name, "A");
        assert_eq!(
            (reply.metadata.response_code, reply.answers.len()),
            (ResponseCode::NoError, records),
            "{name}"
        );
    }
}

#[test]
fn a_dname_that_overflows_gives_yxdomain() {
    let label = "x".repeat(63);
    let lab = Lab::new();
    lab.file("one", &format!("d DNAME {label}.{label}.example."));
    lab.expect(&[&format!("{label}.{label}.d.one A YXDOMAIN")]);
}

#[test]
fn a_delegation_has_glue_and_its_ds_stays_with_the_parent() {
    let lab = Lab::new();
    let ds = format!("sub DS 1 13 2 {}", "ab".repeat(32));
    lab.file("one", &format!("sub NS ns.sub\nsub NS side\nns.sub A 10.0.0.1\nside AAAA ::1\n{ds}"));
    for name in ["sub.one", "ns.sub.one", "a.b.sub.one"] {
        let referral = lab.ask(name, "A");
        assert!(!referral.metadata.authoritative && referral.answers.is_empty());
        assert_eq!(referral.authorities.len(), 2);
        assert_eq!(lines(&referral.additionals), ["ns.sub.one. A 10.0.0.1", "side.one. AAAA ::1"]);
    }
    let has_ds = || {
        let reply = lab.ask("sub.one", "DS");
        reply.metadata.authoritative && reply.answers.len() == 1
    };
    assert!(has_ds());
    lab.file("sub.one", "ns A 10.0.0.2").expect(&["ns.sub.one A 10.0.0.2"]);
    assert!(has_ds());
}

#[test]
fn negative_ttl_any_and_unknown_types() {
    let lab = Lab::new();
    lab.file("one", "x A 10.0.0.1\nx TXT t\nx TYPE65280 \\# 2 c00c\nx MX 1 x");
    assert_eq!(lab.ask("no.one", "A").authorities[0].ttl, 30);
    lab.expect(&[
        "x.one ANY 10.0.0.1",
        "10.0.0.1.nip.io ANY 10.0.0.1",
        "x.one TYPE65280 wAw=",
        "x.one TYPE65281 NODATA",
    ]);
    assert_eq!(lines(&lab.ask("x.one", "MX").additionals), ["x.one. A 10.0.0.1"]);
}

#[test]
fn a_referral_whose_glue_does_not_fit_is_truncated() {
    let servers: String =
        (0..13).map(|n| format!("sub NS n{n}.sub\nn{n}.sub AAAA ::{n}\n")).collect();
    let lab = Lab::new();
    lab.file("one", &servers);
    let mut query = question("sub.one", "A");
    query.edns = None;
    let udp = Asker { transport: Transport::Udp, ..Asker::LOCAL };
    let reply = lab.exchange(&query.to_vec().unwrap(), udp).unwrap();
    assert!(hickory_proto::op::Message::from_vec(&reply).unwrap().metadata.truncation);
    assert_eq!(lab.ask("sub.one", "A").additionals.len(), 13);
}

#[test]
fn targets_that_differ_only_in_case_are_one_record() {
    let lab = Lab::new();
    lab.file("one", "www CNAME b.example.\nwww CNAME B.example.\nm MX 65 x\nm MX 97 x\nm MX 65 X");
    lab.expect(&["www.one CNAME b.example.", "m.one MX 65 x.one. 97 x.one."]);
}

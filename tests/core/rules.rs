//! The answer rules of `docs/answers.md`, one test for each sentence that could break.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use zonelet::internals::answer::{Asker, Responder, Response};
use zonelet::internals::store::Rank::*;
use zonelet::internals::store::{OwnerKind, Reach, Store, ZoneSettings};

use super::lab::{Lab, name, owner, settings};
use crate::support::{assert_contains, question};

#[test]
fn the_best_rank_wins_and_the_next_takes_over() {
    let lab = Lab::new();
    let ranks = [Direct, Record, Annotation, Observed, Fallback];
    for (index, rank) in ranks.into_iter().enumerate() {
        lab.set(&format!("a/{index}"), rank, &[&format!("app.lab 5 A 10.0.0.{index}")]);
    }
    assert_contains(&lab.verdicts("a/3"), "lost to Object a/0, which ranks higher");
    for index in 0..ranks.len() {
        lab.expect(&[&format!("app.lab A 10.0.0.{index}")]).remove(&format!("a/{index}"));
    }
    lab.expect(&["app.lab A NXDOMAIN"]);
}

#[test]
fn addresses_are_decided_together_and_other_types_alone() {
    let lab = Lab::new();
    lab.set("a/r", Record, &["app.lab 5 AAAA ::1"]);
    lab.set("a/i", Observed, &["app.lab 5 A 10.0.0.1", "app.lab 5 TXT kept"]);
    lab.expect(&["app.lab AAAA ::1", "app.lab A NODATA", "app.lab TXT kept"]);
}

#[test]
fn equal_ranks_unite_with_the_lowest_ttl() {
    let lab = Lab::new();
    lab.set("a/1", Record, &["app.lab 60 A 10.0.0.1,10.0.0.2", "app.lab 5 TXT one"]);
    lab.set("a/2", Record, &["app.lab 7 A 10.0.0.2,10.0.0.3"]);
    lab.set("b/3", Record, &["app.lab 5 TXT two"]);
    lab.expect(&["app.lab A 10.0.0.1 10.0.0.2 10.0.0.3", "app.lab TXT one two"]);
    assert!(lab.ask("app.lab", "A").answers.iter().all(|record| record.ttl == 7));
}

#[test]
fn between_namespaces_the_oldest_wins_then_namespace_and_name() {
    let lab = Lab::new();
    lab.set("a/none", Observed, &["app.lab 5 A 10.0.0.1"]);
    lab.set_at("c/old", Some(100), Observed, &["app.lab 5 A 10.0.0.3"]);
    lab.set_at("b/young", Some(200), Observed, &["app.lab 5 AAAA ::2"]);
    lab.expect(&["app.lab A 10.0.0.3", "app.lab AAAA NODATA"]);
    assert_contains(&lab.verdicts("b/young"), "lost to Object c/old");
    lab.set_at("b/young", Some(100), Observed, &["app.lab 5 AAAA ::2"])
        .expect(&["app.lab A NODATA"]);
    lab.set_at("z/same", Some(300), Observed, &["app.lab 5 AAAA ::2"]);
    assert_eq!(lab.verdicts("z/same"), "is served");
}

#[test]
fn a_cname_and_its_rivals() {
    let lab = Lab::new();
    lab.set_at(
        "a/alias",
        Some(1),
        Record,
        &["app.lab 5 CNAME one.example", "lab 5 CNAME one.example"],
    );
    lab.set_at("a/other", Some(2), Record, &["app.lab 5 CNAME two.example"]);
    lab.set_at("a/address", Some(3), Record, &["app.lab 5 A 10.0.0.1"]);
    lab.set("a/worse", Observed, &["app.lab 5 TXT hidden"]);
    lab.expect(&["app.lab A one.example.", "app.lab TXT one.example.", "lab CNAME NODATA"]);
    assert_contains(&lab.verdicts("a/worse"), "whose CNAME hides");

    lab.set("a/equal", Record, &["app.lab 5 MX 1 mail.example"]);
    lab.expect(&["app.lab MX 1 mail.example.", "app.lab TXT hidden", "app.lab CNAME NODATA"]);

    lab.set("file", Direct, &["lab 5 CNAME a.example", "b.lab 5 CNAME a.example", "b.lab 5 TXT t"]);
    assert_contains(&lab.verdicts("file"), "cannot stand at a zone's apex");
    assert_contains(&lab.verdicts("file"), "cannot stand beside its TXT");
}

#[test]
fn a_cluster_wildcard_reaches_any_depth() {
    let lab = Lab::new();
    lab.set(
        "a/i",
        Observed,
        &["*.lab 5 A 10.0.0.1", "*.ws.lab 5 A 10.0.0.2", "x.app.lab 5 AAAA ::3"],
    );
    lab.set("acme", Direct, &["_acme-challenge.web.lab 5 TXT token"]);
    lab.expect(&[
        "app.lab A 10.0.0.1",
        "y.app.lab A 10.0.0.1",
        "y.app.lab TXT NODATA",
        "web.lab A 10.0.0.1",
        "_acme-challenge.web.lab A 10.0.0.1",
        "ws.lab A 10.0.0.1",
        "a.b.ws.lab A 10.0.0.2",
        "x.app.lab A NODATA",
        "lab A NODATA",
        "ns.lab A 127.0.0.1",
    ]);
}

#[test]
fn a_first_rank_wildcard_follows_rfc_4592() {
    let lab = Lab::new();
    lab.set("api", Direct, &["*.lab 5 A 10.0.0.1", "x.app.lab 5 TXT t"]);
    lab.expect(&[
        "a.b.lab A 10.0.0.1",
        "app.lab A NODATA",
        "y.app.lab A NXDOMAIN",
        "x.app.lab A NODATA",
    ]);
}

#[test]
fn a_name_with_records_inherits_no_cname() {
    let lab = Lab::new();
    lab.set("a/i", Observed, &["*.lab 5 CNAME lb.example"]).set(
        "acme",
        Direct,
        &["x.app.lab 5 TXT t"],
    );
    lab.expect(&["app.lab A lb.example.", "app.lab TXT lb.example.", "x.app.lab A NODATA"]);
}

#[test]
fn a_fallback_is_the_last_resort_and_blocks_nothing() {
    let lab = Lab::new();
    lab.set(
        "a/f",
        Fallback,
        &["x.app.lab 5 A 9.9.9.9", "*.ws.lab 5 A 9.9.9.9", "a.10.0.0.1.nip.io 5 A 9.9.9.9"],
    );
    lab.expect(&[
        "x.app.lab A 9.9.9.9",
        "app.lab A NODATA",
        "a.b.ws.lab A 9.9.9.9",
        "a.10.0.0.1.nip.io A 10.0.0.1",
    ]);
    for rank in [Direct, Observed] {
        lab.set("a/w", rank, &["*.lab 5 A 10.0.0.1"]);
        lab.expect(&["x.app.lab A 10.0.0.1", "app.lab A 10.0.0.1", "a.ws.lab A 10.0.0.1"]);
        assert!(!lab.0.decisions_of(&owner("a/f")).iter().any(|decision| decision.is_problem()));
    }
}

#[test]
fn zones_nest_and_claims_move_with_them() {
    let lab = Lab::new();
    lab.set("a/i", Observed, &["app.deep.sub.lab 5 A 10.0.0.1"]).file("deep.sub.lab", "");
    lab.expect(&["app.deep.sub.lab A 10.0.0.1"]);
    assert_eq!(lab.ask("no.deep.sub.lab", "A").authorities[0].name.to_string(), "deep.sub.lab.");
    lab.0.change(|writer| writer.remove_file("", &name("deep.sub.lab")));
    lab.expect(&["app.deep.sub.lab A 10.0.0.1"]).file("deep.sub.lab", "").remove("a/i");
    lab.expect(&["sub.lab A NODATA", "x.sub.lab A NXDOMAIN"]);
    lab.0.change(|writer| writer.remove_file("", &name("deep.sub.lab")));
    lab.expect(&["sub.lab A NXDOMAIN"]);
}

#[test]
fn a_file_outranks_the_cluster_and_shares_its_zone() {
    let lab = Lab::new();
    lab.set("a/r", Record, &["db.lab 5 A 9.9.9.9", "db.lab 5 TXT t", "new.lab 5 A 10.0.0.2"]);
    lab.file("lab", "db A 10.0.0.1").expect(&[
        "db.lab A 10.0.0.1",
        "db.lab TXT t",
        "new.lab A 10.0.0.2",
        "ns.lab A NXDOMAIN",
    ]);
    assert_contains(&lab.verdicts("a/r"), "lost to zone file lab");
    lab.file("lab", "").expect(&["db.lab A 9.9.9.9"]);
}

#[test]
fn owners_learn_why_they_are_not_served() {
    let lab = Lab::with(|settings| {
        let guarded = ZoneSettings {
            namespaces: Some(vec!["ok".into()]),
            allow_delegation: true,
            ..Default::default()
        };
        settings.zones.insert(name("guarded"), guarded);
    });
    lab.set("ok/cut", Record, &["sub.guarded 5 NS ns.example"]);
    let huge: Vec<_> = (0..4001).map(|n| format!("10.0.{}.{}", n / 256, n % 256)).collect();
    for (by, line, why) in [
        (
            "a/x",
            "shop.team.example.com 5 A 10.0.0.1",
            "Builder::zone with shop.team.example.com would serve it",
        ),
        ("a/x", "example.com 5 A 10.0.0.1", "Builder::zone with example.com would serve it"),
        ("a/x", "lab 5 NS ns.example", "cannot set SOA, DNAME or a zone's own NS"),
        ("a/x", "x.lab 5 DNAME example", "cannot set SOA, DNAME"),
        ("a/x", "x.lab 5 NS ns.example", "set allow-delegation"),
        ("a/x", "x.guarded 5 A 10.0.0.1", "namespace is not among"),
        (
            "ok/x",
            "x.sub.guarded 5 A 10.0.0.1",
            "hidden by the delegation, DNAME or zone at sub.guarded",
        ),
        ("a/x", &format!("x.lab 5 A {}", huge.join(",")), "would pass 64,000 bytes"),
    ] {
        assert_contains(&lab.set(by, Record, &[line]).verdicts(by), why);
    }
    lab.expect(&["x.lab A NXDOMAIN", "x.guarded A NXDOMAIN", "example.com A REFUSED"]);
    assert_eq!(lab.verdicts("ok/cut"), "is served");
    lab.set("a/x", Record, &[&format!("x.lab 5 A {}", huge[1..].join(","))]);
    assert_eq!(lab.ask("x.lab", "A").answers.len(), 4000);
}

#[test]
fn while_loading_only_sure_answers_are_given() {
    let lab = Lab::new();
    lab.set("a/i", Observed, &["app.lab 5 A 10.0.0.1"]);
    lab.set("file", Direct, &["db.lab 5 A 10.0.0.2"]);
    lab.0.change(|writer| writer.set_unread([("a".into(), Reach::ServedZones)]));
    lab.expect(&[
        "app.lab A 10.0.0.1",
        "app.lab AAAA NODATA",
        "app.lab TXT SERVFAIL",
        "no.lab A SERVFAIL",
        "www.nip.io A SERVFAIL",
        "10.0.0.1.nip.io A 10.0.0.1",
        "10.0.0.1.nip.io AAAA NODATA",
        "0.1.nip.io A NODATA",
        "db.lab AAAA NODATA",
        "db.lab TXT SERVFAIL",
        "example.com A REFUSED",
    ]);
    lab.0.change(|writer| {
        writer.set_unread([("a".into(), Reach::Within(vec![name("a.team.lab")]))])
    });
    lab.expect(&["x.a.team.lab A SERVFAIL", "team.lab A SERVFAIL", "no.lab A NXDOMAIN"]);
    lab.0.change(|writer| writer.set_unread([]));
    lab.expect(&["x.a.team.lab A NXDOMAIN"]);
}

#[test]
fn generated_zones_have_soa_and_ns_at_the_apex_only() {
    let lab = Lab::new();
    lab.expect(&[
        "lab NS ns.lab.",
        "ns.lab A 127.0.0.1",
        "ns.lab NS NODATA",
        "10.0.0.1.nip.io SOA NODATA",
    ]);
    assert_eq!(lab.ask("no.lab", "A").authorities[0].ttl, 5);
}

#[test]
fn a_change_moves_its_zones_serial_but_never_ahead_of_the_clock() {
    static NOW: AtomicU32 = AtomicU32::new(1000);
    let lab = Lab(Store::new(settings(), || NOW.load(Ordering::Relaxed)));
    let serial = |apex| lab.0.snapshot().zone(name(apex).wire()).unwrap().serial().unwrap();
    let at = |second| {
        NOW.store(second, Ordering::Relaxed);
        lab.0.change(|_| {});
        serial("lab")
    };
    assert_eq!((at(1001), at(1005)), (1001, 1001));
    for round in 0..50 {
        lab.set("a/i", Observed, &[&format!("app.lab 5 A 10.0.0.{round}")]);
        assert_eq!(serial("lab"), 1005);
    }
    // The changes within the serial's own second are made up for by the first batch after it.
    assert_eq!((at(1006), at(1007), serial("nip.io")), (1006, 1006, 1001));
}

#[test]
fn subscribers_hear_of_the_owners_that_a_change_reaches() {
    let lab = Lab::new();
    lab.set("a/rival", Observed, &["*.app.lab 5 A 10.0.0.1"]).set(
        "a/below",
        Fallback,
        &["x.app.lab 5 A 10.0.0.2"],
    );
    lab.set("a/apart", Observed, &["other.lab 5 A 10.0.0.3"]);
    let heard = Arc::new(Mutex::new(Vec::new()));
    let sink = heard.clone();
    let _subscription = lab.0.subscribe(move |change| {
        let objects = change.owners.iter().filter(|owner| owner.kind == OwnerKind::Custom);
        sink.lock().unwrap().extend(objects.map(|owner| owner.name.clone()));
    });
    lab.set("a/new", Record, &["*.app.lab 5 A 10.0.0.4"]);
    heard.lock().unwrap().sort();
    assert_eq!(*heard.lock().unwrap(), ["below", "new", "rival"]);
}

#[test]
fn no_name_is_outside_while_stored_zones_may_yet_load() {
    let lab = Lab::new();
    lab.0.change(|writer| writer.set_unread([("a".into(), Reach::ServedZones)]));
    lab.expect(&["example.com A REFUSED"])
        .0
        .change(|writer| writer.set_unread([("a".into(), Reach::Anywhere)]));
    lab.expect(&["example.com A SERVFAIL"]).0.change(|writer| writer.set_unread([]));
    lab.expect(&["example.com A REFUSED"]);
}

#[test]
fn an_alias_is_forwarded_even_while_stored_zones_may_yet_load() {
    let lab = Lab::new();
    lab.set("alias", Direct, &["www.lab 5 CNAME app.example"]);
    let responder =
        Responder { forward_for: vec!["127.0.0.0/8".parse().unwrap()], ..Default::default() };
    let mut query = question("www.lab", "A");
    query.metadata.recursion_desired = true;
    let packet = query.to_vec().unwrap();
    let respond = || responder.respond(&lab.0.snapshot(), &packet, Asker::LOCAL, &mut [0; 512]);
    assert!(matches!(respond(), Response::Forward(_)));
    lab.0.change(|writer| writer.set_unread([("a".into(), Reach::Anywhere)]));
    assert!(matches!(respond(), Response::Forward(_)));
}

#[test]
fn values_that_differ_in_the_case_of_a_name_are_one_record() {
    let lab = Lab::new();
    lab.set(
        "a/1",
        Record,
        &["m.lab 5 MX 10 Mail.lab,10 MAIL.lab", "w.lab 5 CNAME Host.example", "m.lab 5 TXT a"],
    );
    lab.set(
        "a/2",
        Record,
        &["m.lab 5 MX 10 mail.lab", "w.lab 5 CNAME host.example", "m.lab 5 TXT A"],
    );
    assert_eq!(lab.ask("m.lab", "MX").answers.len(), 1);
    assert_eq!(lab.verdicts("a/2"), "is served | is served | is served");
    lab.expect(&["m.lab TXT A a"]);
}

#[test]
fn glue_counts_as_served() {
    let lab = Lab::new();
    lab.set("cut", Direct, &["sub.lab 5 NS ns.sub.lab"]).set(
        "glue",
        Direct,
        &["ns.sub.lab 5 A 10.0.0.1"],
    );
    assert_eq!(lab.verdicts("glue"), "is served");
}

#[test]
fn a_zone_inside_a_guarded_one_is_guarded() {
    let lab = Lab::with(|settings| {
        settings.zones.get_mut(&name("lab")).unwrap().namespaces = Some(vec!["ok".into()])
    });
    lab.file("in.lab", "").set("a/x", Record, &["a.in.lab 5 A 10.0.0.1"]).set(
        "ok/x",
        Record,
        &["b.in.lab 5 A 10.0.0.2"],
    );
    lab.expect(&["a.in.lab A NXDOMAIN", "b.in.lab A 10.0.0.2"]);
}

/// Digests are stored, so another value would step every serial at an upgrade.
#[test]
fn a_zones_digest_is_the_same_in_every_release() {
    let lab = Lab::new();
    lab.file("z", "w A 10.0.0.1");
    assert_eq!(lab.0.snapshot().zone(name("z").wire()).unwrap().digest(), 0x48d9_3782_1766_ff5c);
}

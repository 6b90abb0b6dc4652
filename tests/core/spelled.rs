//! The grammar, and how claims and spelled addresses meet.

use zonelet::internals::store::Rank::*;
use zonelet::internals::store::ZoneSettings;
use zonelet::internals::synthesis::{Reverse, Synthesis};

use super::lab::{Lab, name, owner};
use crate::support::assert_contains;

#[test]
fn every_row_of_the_table_holds_in_any_zone() {
    for zone in ["nip.io", "apps.lab", "x"] {
        let lab = Lab::with(|settings| {
            let synthesis = Some(Synthesis::new(name(zone)));
            settings.zones.insert(name(zone), ZoneSettings { synthesis, ..Default::default() });
        });
        let rows: Vec<_> = include_str!("../data/synthesis.tsv").lines().skip(1).collect();
        assert_eq!(rows.len(), 60);
        for row in rows {
            let [host, a, aaaa, _] = row.split('\t').collect::<Vec<_>>()[..] else {
                panic!("{row}")
            };
            let host = host.replace("nip.io", zone);
            let other = if a == "NXDOMAIN" { a } else { "NODATA" };
            lab.expect(&[
                &format!("{host} A {a}"),
                &format!("{host} AAAA {aaaa}"),
                &format!("{host} MX {other}"),
            ]);
        }
    }
}

#[test]
fn a_declared_address_beats_the_spelled_one_and_decides_both_families() {
    Lab::new().set("a/r", Record, &["app.10.0.0.1.nip.io 9 AAAA ::9"]).expect(&[
        "app.10.0.0.1.nip.io AAAA ::9",
        "app.10.0.0.1.nip.io A NODATA",
        "x.app.10.0.0.1.nip.io A 10.0.0.1",
        "10.0.0.1.nip.io A 10.0.0.1",
    ]);
}

#[test]
fn only_a_wildcard_that_spells_overrides_spelled_names() {
    for rank in [Direct, Record, Annotation] {
        let lab = Lab::new();
        lab.set("a/all", rank, &["*.nip.io 9 A 9.9.9.9", "*.0.0.1.nip.io 9 A 8.8.8.8"]);
        lab.set("a/lab", rank, &["*.g.10.0.0.1.nip.io 9 A 7.7.7.7"]);
        lab.set("acme", Direct, &["_acme-challenge.app.g.10.0.0.1.nip.io 9 TXT x"]);
        lab.expect(&[
            "www.nip.io A 9.9.9.9",
            "app.10.0.0.1.nip.io A 10.0.0.1",
            "app-10-0-0-1.nip.io A 10.0.0.1",
            "g.10.0.0.1.nip.io A 10.0.0.1",
            "x.y.g.10.0.0.1.nip.io A 7.7.7.7",
            "app.g.10.0.0.1.nip.io A 7.7.7.7",
            "_acme-challenge.app.g.10.0.0.1.nip.io TXT x",
        ]);
    }
}

#[test]
fn a_status_counts_only_when_preferred() {
    let hosts = ["app.10.0.0.1.nip.io 5 A 10.96.0.9", "*.ws.10.0.0.1.nip.io 5 A 10.96.0.9"];
    let lab = Lab::new();
    lab.set("a/i", Observed, &hosts)
        .expect(&["app.10.0.0.1.nip.io A 10.0.0.1", "x.ws.10.0.0.1.nip.io A 10.0.0.1"]);
    assert_contains(&lab.verdicts("a/i"), "the name spells 10.0.0.1");
    assert!(lab.0.decisions_of(&owner("a/i"))[0].is_problem());
    lab.set("a/i", Observed, &["app.10.0.0.1.nip.io 5 A 10.0.0.1"]);
    assert!(!lab.0.decisions_of(&owner("a/i"))[0].is_problem());

    let lab = Lab::with(|settings| settings.prefer_status = true);
    lab.set("a/i", Observed, &hosts)
        .expect(&["app.10.0.0.1.nip.io A 10.96.0.9", "x.ws.10.0.0.1.nip.io A 10.96.0.9"]);
}

#[test]
fn the_hex_form_yields_to_every_claim_that_covers_the_name() {
    let lab = Lab::new();
    lab.set("a/f", Fallback, &["pr-deadbeef.nip.io 5 A 3.3.3.3"])
        .expect(&["pr-deadbeef.nip.io A 222.173.190.239"]);
    lab.set("a/w", Observed, &["*.nip.io 5 A 2.2.2.2"]).expect(&["pr-deadbeef.nip.io A 2.2.2.2"]);
    lab.set("a/i", Observed, &["pr-deadbeef.nip.io 5 A 1.1.1.1"])
        .expect(&["pr-deadbeef.nip.io A 1.1.1.1"]);
}

#[test]
fn zones_inside_keep_synthesizing_until_a_cut() {
    let lab = Lab::new();
    lab.file("g.10.0.0.1.nip.io", "api A 9.9.9.9\nsub NS ns.example.\nold DNAME lab.");
    lab.expect(&[
        "api.g.10.0.0.1.nip.io A 9.9.9.9",
        "x.g.10.0.0.1.nip.io A 10.0.0.1",
        "g.10.0.0.1.nip.io A 10.0.0.1",
    ]);
    assert_eq!(
        lab.ask("x.g.10.0.0.1.nip.io", "MX").authorities[0].name.to_string(),
        "g.10.0.0.1.nip.io."
    );
    let referral = lab.ask("x.sub.g.10.0.0.1.nip.io", "A");
    assert!(referral.answers.is_empty() && !referral.metadata.authoritative);
    lab.expect(&["x.old.g.10.0.0.1.nip.io A NXDOMAIN"]);
}

#[test]
fn an_address_is_read_against_the_closest_synthesizing_zone() {
    let lab = Lab::with(|settings| {
        let synthesis = Some(Synthesis { ttl: 7, ..Synthesis::new(name("apps.nip.io")) });
        settings
            .zones
            .insert(name("apps.nip.io"), ZoneSettings { synthesis, ..Default::default() });
    });
    lab.expect(&["10-0-0-1.apps.nip.io A 10.0.0.1", "10-0-0-1.other.nip.io A NXDOMAIN"]);
    assert_eq!(lab.ask("10-0-0-1.apps.nip.io", "A").answers[0].ttl, 7);
    assert_eq!(lab.ask("10-0-0-1.nip.io", "A").answers[0].ttl, 60);
}

#[test]
fn ip_gives_the_askers_address() {
    Lab::new().expect(&["ip.nip.io TXT 127.0.0.1", "ip.nip.io A NODATA", "ip.lab TXT NXDOMAIN"]);
}

#[test]
fn reverse_zones_answer_for_their_network_only() {
    let lab = Lab::with(|settings| {
        for network in ["10.1.2.0/25", "2001:db8::/32"] {
            let reverse = Reverse {
                network: network.parse().unwrap(),
                target: Synthesis::new(name("nip.io")),
            };
            for apex in reverse.zones() {
                settings.zones.entry(apex).or_default().reverse.push(reverse.clone());
            }
        }
    });
    let v6 = format!("{}8.b.d.0.1.0.0.2.ip6.arpa", "0.".repeat(24));
    lab.set("x", Direct, &["9.2.1.10.in-addr.arpa 9 PTR db.lab"]).expect(&[
        "3.2.1.10.in-addr.arpa PTR 10-1-2-3.nip.io.",
        "9.2.1.10.in-addr.arpa PTR db.lab.",
        "3.2.1.10.in-addr.arpa A NODATA",
        "03.2.1.10.in-addr.arpa PTR NXDOMAIN",
        "200.2.1.10.in-addr.arpa PTR NXDOMAIN",
        "1.3.2.1.10.in-addr.arpa PTR NXDOMAIN",
        "3.3.1.10.in-addr.arpa PTR REFUSED",
        &format!("{v6} PTR 2001-db8--0.nip.io."),
        &format!("0.{v6} PTR NXDOMAIN"),
        "f.8.b.d.0.1.0.0.2.ip6.arpa PTR NODATA",
        "2001-db8--0.nip.io AAAA 2001:db8::",
    ]);
}

//! ALIAS records, and the CNAMEs of cluster objects that act as one.

use fastrand::Rng;
use zonelet::internals::record_type::RecordType;
use zonelet::internals::store::Rank::{Direct, Observed, Record};
use zonelet::internals::store::{Addresses, NoAddress, Reach};

use super::lab::{Lab, name};
use crate::support::{assert_contains, summary};

#[test]
fn a_cname_at_an_apex_gives_its_targets_addresses_as_they_change() {
    let lab = Lab::new();
    lab.set("a/i", Observed, &["lab 5 CNAME 10.0.0.5.nip.io"]);
    lab.expect(&["lab A 10.0.0.5", "lab AAAA NODATA", "lab CNAME NODATA", "lab NS ns.lab."]);
    assert_eq!(lab.verdicts("a/i"), "is served");

    lab.set("a/i", Observed, &["lab 5 CNAME lb.apps.lab"]).expect(&["lab A NODATA"]);
    assert_contains(&lab.verdicts("a/i"), "the addresses of lb.apps.lab, which has none");
    lab.set("a/wild", Observed, &["*.apps.lab 3 A 10.0.0.1", "*.apps.lab 9 AAAA ::1"]);
    lab.expect(&["lab A 10.0.0.1", "lab AAAA ::1"]);
    assert_eq!(["A", "AAAA"].map(|rtype| lab.ask("lab", rtype).answers[0].ttl), [3, 5]);
    lab.set("a/lb", Observed, &["lb.apps.lab 5 CNAME www.other"]).expect(&["lab A SERVFAIL"]);
    assert_contains(&lab.verdicts("a/i"), "Builder::forward would resolve it");
    lab.file("other", "www A 10.0.0.2").expect(&["lab A 10.0.0.2", "lab AAAA NODATA"]);
    lab.file("other", "www A 10.0.0.3").expect(&["lab A 10.0.0.3"]);
    lab.remove("a/i").expect(&["lab A NODATA"]);
}

#[test]
fn a_cname_beside_other_data_stays_on_the_air() {
    let lab = Lab::new();
    lab.set("a/i", Observed, &["app.lab 5 CNAME 10.0.0.5.nip.io"]);
    lab.set("a/txt", Record, &["app.lab 5 TXT owner"]);
    lab.expect(&["app.lab A 10.0.0.5", "app.lab TXT owner", "app.lab CNAME NODATA"]);
    lab.remove("a/txt").expect(&["app.lab A 10.0.0.5 10.0.0.5.nip.io."]);
}

#[test]
fn an_alias_in_a_file_fills_the_families_that_the_name_lacks() {
    let lab = Lab::new();
    let target = "www A 10.0.0.1\nwww AAAA ::1";
    lab.file(
        "z",
        &format!("@ ALIAS www\n@ MX 1 @\nv4 A 10.0.0.4\nv4 ALIAS @\n*.w ALIAS v4\n{target}"),
    );
    lab.expect(&["z A 10.0.0.1", "v4.z A 10.0.0.4", "v4.z AAAA ::1", "x.w.z A 10.0.0.4"]);
    assert_eq!(lab.ask("z", "MX").additionals.len(), 2);
    lab.file("z", target).expect(&["z A NODATA", "v4.z A NXDOMAIN"]);
}

#[test]
fn a_loop_keeps_no_address_alive() {
    let lab = Lab::new();
    lab.set("a", Direct, &["a.lab 5 ALIAS b.lab"]).set("b", Direct, &["b.lab 5 A 10.0.0.1"]);
    lab.expect(&["a.lab A 10.0.0.1"]).set("b", Direct, &["b.lab 5 ALIAS a.lab"]);
    lab.expect(&["a.lab A SERVFAIL", "b.lab AAAA SERVFAIL", "a.lab TXT NODATA"]);
    assert_contains(&lab.verdicts("a"), "a loop");
}

#[test]
fn a_target_that_may_yet_load_is_not_denied() {
    let lab = Lab::new();
    lab.file("z", "@ ALIAS app.lab.");
    lab.0.change(|writer| writer.set_unread([("a".into(), Reach::Within(vec![name("lab")]))]));
    lab.expect(&["z A SERVFAIL"]).0.change(|writer| writer.set_unread([]));
    lab.expect(&["z A NODATA"]);
}

#[test]
fn only_what_is_not_answered_here_is_asked_upstream() {
    let lab = Lab::with(|settings| {
        settings.forwards = true;
        settings.zones.get_mut(&name("lab")).unwrap().fall_through = true;
    });
    lab.set("a/i", Observed, &["here.lab 5 A 10.0.0.1"]);
    lab.file(
        "z",
        "a ALIAS lb.example.\nb ALIAS here.lab.\nc ALIAS no.lab.\nd ALIAS x.sub\nsub NS a.",
    );
    let asked = lab.0.upstream_questions().into_iter().filter(|it| it.1 == RecordType::AAAA);
    assert_eq!(Vec::from_iter(asked.map(|it| it.0.host())), ["lb.example", "no.lab", "x.sub.z"]);

    let answer = |answer| {
        lab.0.change(|it| it.set_upstream_answer((name("lb.example"), RecordType::A), answer));
    };
    answer(Err(NoAddress::Unreachable));
    lab.expect(&["a.z A SERVFAIL"]);
    answer(Ok(Addresses { ttl: 7, values: vec![vec![192, 0, 2, 1]] }));
    lab.expect(&["a.z A 192.0.2.1"]).0.change(|writer| writer.remove_file("", &name("z")));
    assert!(lab.0.upstream_questions().is_empty());
}

/// A store that has been through many changes must answer as one that was given the result.
#[test]
fn no_change_leaves_stale_addresses() {
    const NAMES: [&str; 8] =
        ["lab", "a.lab", "b.lab", "*.lab", "x.a.lab", "*.a.lab", "y.x.a.lab", "x.b.lab"];
    let mut flattened = 0;
    for seed in 0..150 {
        let (mut random, lab) = (Rng::with_seed(seed), Lab::new());
        let mut held = std::collections::BTreeMap::new();
        for round in 0..20 {
            let [owner, target] = [(); 2].map(|()| random.choice(NAMES).unwrap());
            let data = match random.u8(..10) {
                0..4 => format!("ALIAS {target}"),
                4 => format!("CNAME {target}"),
                5 => random.choice(["TXT t", "NS ns.example", "DNAME b.lab"]).unwrap().into(),
                _ => format!("A 10.0.0.{round}"),
            };
            let (by, rank) =
                (random.u8(..7).to_string(), random.choice([Direct, Observed]).unwrap());
            lab.set(&by, rank, &[&format!("{owner} 5 {data}")]);
            held.insert(by, (rank, format!("{owner} 5 {data}")));

            // Aliases come last, so that none depends on being told of a change.
            let (fresh, mut claims) = (Lab::new(), Vec::from_iter(&held));
            claims.sort_by_key(|(_, (_, line))| line.contains("ALIAS") || line.contains("CNAME"));
            claims.iter().for_each(|(by, (rank, line))| _ = fresh.set(by, *rank, &[line]));
            for name in NAMES {
                let answer = summary(&lab.ask(name, "A"));
                assert_eq!(answer, summary(&fresh.ask(name, "A")), "seed {seed}: {name} {held:?}");
                flattened += usize::from(
                    name == owner && data.contains("ALIAS") && answer.starts_with("10"),
                );
            }
        }
    }
    assert!(flattened > 200, "only {flattened} aliases gave an address");
}

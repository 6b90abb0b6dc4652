//! The cases of dns-groot's Ferret data set, with the answers of BIND, NSD, Knot and PowerDNS.

use std::collections::BTreeSet;

use zonelet::internals::answer::Asker;
use zonelet::internals::name::Name;
use zonelet::internals::store::{Settings, Store};
use zonelet::internals::wire::{Message, WireRecord, flag};
use zonelet::internals::{rdata, zonefile};

use super::lab::Lab;
use crate::support::{question, test_data};

/// What must agree: the code, the flags less RA, the answers, and without those the authorities.
#[derive(Debug, Default, PartialEq)]
struct Gist {
    code: String,
    flags: BTreeSet<String>,
    answers: BTreeSet<String>,
    authorities: BTreeSet<String>,
}

impl Gist {
    fn recorded(lines: &[serde_json::Value]) -> Self {
        let (mut gist, mut section) = (Self::default(), "");
        for line in lines.iter().filter_map(|line| line.as_str()) {
            match (line.split_once(' '), section) {
                (None, _) => section = line,
                (Some(("rcode", code)), "") => gist.code = code.into(),
                (Some(("flags", flags)), "") => {
                    gist.flags =
                        flags.split(' ').filter(|&flag| flag != "RA").map(Into::into).collect();
                }
                (_, ";ANSWER") => _ = gist.answers.insert(line.into()),
                (_, ";AUTHORITY") if gist.answers.is_empty() => {
                    _ = gist.authorities.insert(line.into())
                }
                _ => {}
            }
        }
        gist
    }

    fn of(reply: &Message) -> Self {
        let lines = |records: &[WireRecord]| {
            let line = |r: &WireRecord| {
                format!("{} {} IN {} {}", r.name, r.ttl, r.rtype, rdata::to_text(r.rtype, &r.value))
            };
            records.iter().map(line).collect()
        };
        let flags = [(flag::QR, "QR"), (flag::AA, "AA"), (flag::TC, "TC"), (flag::RD, "RD")];
        Self {
            code: reply.rcode().to_string(),
            flags: flags
                .iter()
                .filter(|(bit, _)| reply.flags & bit != 0)
                .map(|&(_, name)| name.into())
                .collect(),
            answers: lines(&reply.answers),
            authorities: lines(if reply.answers.is_empty() { &reply.authorities } else { &[] }),
        }
    }
}

#[test]
#[ignore = "needs other projects' files"]
fn every_case_agrees_with_an_established_server() {
    let path = test_data("ferret/cases.jsonl");
    let (mut cases, mut failures) = (0, Vec::new());
    for line in std::fs::read_to_string(path).unwrap().lines() {
        let case: serde_json::Value = serde_json::from_str(line).unwrap();
        let [zone, name, rtype] = ["zone", "name", "type"].map(|key| case[key].as_str().unwrap());
        let loaded = zonefile::load_text(zone.as_bytes(), "case", &Name::root());
        let lab = Lab(Store::new(Settings::default(), || 1));
        let table = loaded.table.unwrap_or_else(|| panic!("{zone}{:?}", loaded.problems));
        lab.0.change(|writer| writer.set_file("", table));

        let reply = lab.exchange(&question(name, rtype).to_vec().unwrap(), Asker::LOCAL).unwrap();
        let ours = Gist::of(&Message::parse(&reply).unwrap());
        let responses = case["responses"].as_array().unwrap().iter();
        let theirs: Vec<_> =
            responses.filter_map(|r| Some(Gist::recorded(r["lines"].as_array()?))).collect();
        if !theirs.contains(&ours) {
            failures.push(format!("{zone}{name} {rtype}\nours: {ours:?}\ntheirs: {theirs:?}\n"));
        }
        cases += 1;
    }
    assert!(
        failures.is_empty(),
        "{} failed:\n{}",
        failures.len(),
        failures[..failures.len().min(5)].join("\n")
    );
    assert!(cases >= 6337, "only {cases} cases");
}

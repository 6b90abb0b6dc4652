//! Seeded property tests. A failure prints its seed.

use fastrand::Rng;
use hickory_proto::op::Message as Hickory;
use hickory_proto::serialize::binary::{BinEncodable, BinEncoder, NameEncoding};
use zonelet::internals::answer::{Asker, Transport};
use zonelet::internals::rdata;
use zonelet::internals::store::{Claims, MAX_CHAIN, Rank};
use zonelet::internals::wire::{Message, WireRecord, flag};

use super::lab::{Lab, claim, name, owner, table};
use super::model;
use crate::support::question;

pub fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

/// Few labels, so that names often meet.
pub fn some_name(random: &mut Rng, zone: &str, depth: usize) -> String {
    let labels =
        (0..random.usize(..=depth)).map(|_| pick(random, &["a.", "b.", "a.", "b.", "c.", "*."]));
    labels.collect::<String>() + zone
}

pub fn some_value(random: &mut Rng, rtype: &str, zone: &str) -> String {
    match rtype {
        "A" => format!("10.0.0.{}", random.u8(..3)),
        "AAAA" => format!("fd00::{}", random.u8(1..3)),
        "TXT" => format!("\"t{}\"", random.u8(..3)),
        "MX" => format!("1 {}", some_name(random, zone, 2)),
        _ if random.u8(..8) == 0 => "out.example.".into(),
        _ => some_name(random, zone, 2),
    }
}

/// The records of a valid zone `z.`, besides its SOA and NS.
pub fn some_zone(random: &mut Rng) -> Vec<model::Record> {
    let mut zone: Vec<model::Record> = Vec::new();
    for _ in 0..random.usize(1..12) {
        let name = some_name(random, "z.", 3);
        let rtype = pick(random, &["A", "A", "AAAA", "TXT", "MX", "CNAME", "CNAME", "NS", "DNAME"]);
        let clashes = |other: &model::Record| {
            other.0 == name
                && (rtype == "CNAME"
                    || other.1 == "CNAME"
                    || (rtype, other.1) == ("DNAME", "DNAME"))
        };
        let breaks_apex = name == "z." && matches!(rtype, "CNAME" | "NS");
        if !breaks_apex && !zone.iter().any(clashes) {
            zone.push((name, rtype, some_value(random, rtype, "z.")));
        }
    }
    zone
}

pub fn zone_text(zone: &[model::Record]) -> String {
    zone.iter().map(|(name, rtype, value)| format!("{name} {rtype} {value}\n")).collect()
}

#[test]
fn the_lookup_agrees_with_a_naive_model() {
    const TYPES: [&str; 7] = ["A", "AAAA", "TXT", "MX", "CNAME", "DNAME", "NS"];
    let mnemonic = |r: &WireRecord| {
        *TYPES.iter().chain(&["SOA"]).find(|t| **t == r.rtype.to_string()).unwrap()
    };
    for seed in 0..600 {
        let random = &mut Rng::with_seed(seed);
        let mut zone = some_zone(random);
        // Each record comes by file or as a claim, and it must make no difference which.
        let (in_file, claimed): (Vec<_>, Vec<_>) =
            zone.iter().cloned().partition(|_| seed % 3 == 0 || random.bool());
        let lab = Lab::new();
        for (index, (name, rtype, value)) in claimed.iter().enumerate() {
            lab.set(&index.to_string(), Rank::Direct, &[&format!("{name} 300 {rtype} {value}")]);
        }
        lab.file("z", &zone_text(&in_file));
        zone.push(("z.".into(), "NS", "ns.example.".into()));

        for _ in 0..30 {
            let (name, rtype) = (some_name(random, "z.", 4), pick(random, &TYPES));
            let packet =
                lab.exchange(&question(&name, rtype).to_vec().unwrap(), Asker::LOCAL).unwrap();
            let reply = Message::parse(&packet).unwrap();
            // The model has no limit on chains.
            if reply.answers.len() >= MAX_CHAIN {
                continue;
            }
            let text = |r: &WireRecord| {
                (r.name.to_string(), mnemonic(r), rdata::to_text(r.rtype, &r.value))
            };
            let ours = model::Reply {
                code: reply.rcode().to_string(),
                authoritative: reply.flags & flag::AA != 0,
                answers: reply.answers.iter().map(text).collect(),
                authorities: reply
                    .authorities
                    .iter()
                    .map(|r| (r.name.to_string(), mnemonic(r)))
                    .collect(),
            };
            let context = format!("seed {seed}: {name} {rtype}\n{}", zone_text(&zone));
            assert_eq!(ours.answers.len(), reply.answers.len(), "a record is repeated; {context}");
            assert_eq!(ours, model::resolve(&zone, "z.", &name, rtype), "{context}");
        }
    }
}

#[test]
fn hickory_reads_back_what_was_stored() {
    let mut truncated = 0;
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let mut zone = some_zone(random);
        zone.retain(|record| record.0 != "a.z.");
        // Enough names to overflow the compression table, and often the packet.
        let hosts = (0..random.usize(..80)).map(|n| {
            format!("{n} h{}.{}", n % 50, some_name(&mut Rng::with_seed(seed + n as u64), "z.", 3))
        });
        zone.extend(hosts.map(|value| ("a.z.".into(), "MX", value)));
        let lab = Lab::new();
        lab.file("z", &zone_text(&zone));

        for round in 0..20 {
            let name = if round == 0 { "a.z.".into() } else { some_name(random, "z.", 3) };
            let name: String = name
                .chars()
                .map(|c| if random.bool() { c.to_ascii_uppercase() } else { c })
                .collect();
            let mut query = question(
                &name,
                if round == 0 { "MX" } else { pick(random, &["A", "MX", "NS", "SOA", "ANY"]) },
            );
            let mut limit = 1232;
            if random.bool() {
                (query.edns, limit) = (None, 512);
            }
            let transport = pick(random, &[Transport::Udp, Transport::Tcp]);
            let request = query.to_vec().unwrap();
            let packet = lab.exchange(&request, Asker { transport, ..Asker::LOCAL }).unwrap();
            assert!(transport == Transport::Tcp || packet.len() <= limit, "seed {seed}");
            let question_end = 12 + name.len() + 1 + 4;
            assert_eq!(packet[12..question_end], request[12..question_end], "seed {seed}");

            let (theirs, ours) =
                (Hickory::from_vec(&packet).unwrap(), Message::parse(&packet).unwrap());
            truncated += usize::from(theirs.metadata.truncation);
            let their_records =
                theirs.answers.iter().chain(&theirs.authorities).chain(&theirs.additionals);
            let our_records = ours.answers.iter().chain(&ours.authorities).chain(&ours.additionals);
            let uncompressed = |record: &hickory_proto::rr::Record| {
                let mut value = Vec::new();
                let mut encoder = BinEncoder::new(&mut value);
                record
                    .data
                    .emit(&mut encoder.with_name_encoding(NameEncoding::Uncompressed))
                    .unwrap();
                (
                    record.name.to_lowercase().to_string(),
                    u16::from(record.record_type()),
                    record.ttl,
                    value,
                )
            };
            let plain = |r: &WireRecord| (r.name.to_string(), r.rtype.0, r.ttl, r.value.clone());
            let read_by_us: Vec<_> =
                our_records.filter(|r| !r.rtype.is_meta()).map(plain).collect();
            assert_eq!(
                their_records.map(uncompressed).collect::<Vec<_>>(),
                read_by_us,
                "seed {seed}"
            );
            for record in
                theirs.answers.iter().filter(|record| u16::from(record.record_type()) == 15)
            {
                let value = record.data.to_string().to_lowercase();
                assert!(
                    zone.iter().any(|stored| stored.2 == value),
                    "seed {seed}: {value} was never stored"
                );
            }
        }
    }
    assert!(truncated > 20, "only {truncated} replies were truncated");
}

fn some_claims(random: &mut Rng) -> Claims {
    let rank = pick(
        random,
        &[
            Rank::Direct,
            Rank::Record,
            Rank::Annotation,
            Rank::Observed,
            Rank::Observed,
            Rank::Fallback,
        ],
    );
    let some_claim = |random: &mut Rng| {
        let zone = pick(random, &["lab.", "lab.", "10.0.0.1.nip.io.", "c0a80001.nip.io."]);
        let rtype = if rank == Rank::Fallback {
            "A"
        } else {
            pick(random, &["A", "A", "A", "AAAA", "CNAME", "TXT", "NS"])
        };
        let (name, value) = (some_name(random, zone, 2), some_value(random, rtype, "lab."));
        claim(rank, &format!("{name} {} {rtype} {value}", random.u8(..3)))
    };
    let sets = (0..random.usize(1..4)).map(|_| some_claim(random)).collect();
    Claims { created: pick(random, &[None, Some(1), Some(2)]), sets, ..Default::default() }
}

#[test]
fn any_order_and_history_of_the_same_claims_gives_the_same_answers() {
    for seed in 0..150 {
        let random = &mut Rng::with_seed(seed);
        let owners: Vec<_> =
            (0..12).map(|n| format!("{}/{n}", pick(random, &["x", "y"]))).collect();
        let mut claims: Vec<_> = owners.iter().map(|by| (owner(by), some_claims(random))).collect();
        let inner = || table("a.lab", "b A 10.9.9.9\n*.c TXT w");

        let at_once = Lab::new();
        at_once.0.change(|writer| {
            writer.set_file("", inner());
            claims.iter().for_each(|(by, claims)| writer.set(by.clone(), claims.clone()));
        });

        let in_turn = Lab::new();
        in_turn.file("b.a.lab", "").file("lab", "a.a A 10.8.8.8");
        for by in owners.iter().map(String::as_str).chain(["x/gone"]) {
            in_turn.0.change(|writer| writer.set(owner(by), some_claims(random)));
        }
        random.shuffle(&mut claims);
        let file_at = random.usize(..claims.len());
        for (index, (by, claims)) in claims.iter_mut().enumerate() {
            random.shuffle(&mut claims.sets);
            in_turn.0.change(|writer| writer.set(by.clone(), claims.clone()));
            if index == file_at {
                in_turn.0.change(|writer| writer.set_file("", inner()));
            }
        }
        for gone in ["b.a.lab", "lab"] {
            in_turn.remove("x/gone").0.change(|writer| writer.remove_file("", &name(gone)));
        }

        for _ in 0..100 {
            let zone = pick(random, &["lab.", "lab.", "10.0.0.1.nip.io.", "c0a80001.nip.io."]);
            let (name, rtype) =
                (some_name(random, zone, 3), pick(random, &["A", "AAAA", "TXT", "ANY"]));
            let [one, other] = [&at_once, &in_turn].map(|lab| {
                let reply = lab.ask(&name, rtype);
                let authorities: Vec<_> =
                    reply.authorities.iter().map(|r| r.name.to_string()).collect();
                (reply.metadata.response_code, format!("{:?}", reply.answers), authorities)
            });
            assert_eq!(one, other, "seed {seed}: {name} {rtype}");
        }
        for by in &owners {
            let [one, other] = [&at_once, &in_turn].map(|lab| {
                let mut verdicts: Vec<_> =
                    lab.verdicts(by).split(" | ").map(String::from).collect();
                verdicts.sort();
                verdicts
            });
            assert_eq!(one, other, "seed {seed}: {by}");
        }
        let records =
            |lab: &Lab| lab.0.snapshot().zones().map(|zone| zone.records()).sum::<usize>();
        assert_eq!(records(&at_once), records(&in_turn), "seed {seed}");
    }
}

#[test]
fn damaged_packets_get_a_sound_reply_or_none() {
    let lab = Lab::new();
    let random = &mut Rng::with_seed(0);
    lab.file("z", &zone_text(&some_zone(random)));
    for _ in 0..20_000 {
        let zone = pick(random, &["z.", "1.2.3.4.nip.io."]);
        let mut packet = question(&some_name(random, zone, 3), "A").to_vec().unwrap();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..packet.len());
            let any = random.u8(..);
            packet[at] = pick(random, &[0, 1, 0xc0, 0xff, any]);
        }
        if random.u8(..4) == 0 {
            packet.resize(random.usize(..60), 0);
        }
        match lab.exchange(&packet, Asker { transport: Transport::Udp, ..Asker::LOCAL }) {
            Some(reply) => assert!(
                Message::parse(&reply).is_some() && reply[..2] == packet[..2],
                "{packet:x?}"
            ),
            None => assert!(packet.len() < 12 || packet[2] & 0x80 != 0, "{packet:x?}"),
        }
    }
}

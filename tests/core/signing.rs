//! The shape of signed answers. `tests/dynamic/dnssec.rs` has real keys and validators.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use fastrand::Rng;
use zonelet::internals::answer::{Asker, Responder, Response};
use zonelet::internals::dnssec::denial::Nsec3;
use zonelet::internals::dnssec::{Dnskey, Sign};
use zonelet::internals::rdata;
use zonelet::internals::record_type::RecordType;
use zonelet::internals::signing::{Key, Keys};
use zonelet::internals::store::{Rank, Store};
use zonelet::internals::wire::{Message, Rcode, WireRecord, flag, query_packet};

use super::lab::{Lab, name, settings};
use super::properties::{pick, some_name, some_value, some_zone, zone_text};

const DO: u8 = 0x80;
const CO: u8 = 0x40;

/// Its signature is the signed data, so a stale one shows.
struct Echo;

impl Sign for Echo {
    fn sign(&self, data: &[u8]) -> Option<Vec<u8>> {
        Some(data.to_vec())
    }
}

fn sign(lab: &Lab, zone: &str, nsec3: bool) {
    let (public, private) = (Dnskey(vec![1, 1, 3, 13, 7]), Arc::new(Echo));
    let key = Key { public, private, is_published: true, signs_keys: true, signs_data: true };
    let nsec3 = Nsec3::read(&[1, 0, 0, 0, 0]).filter(|_| nsec3);
    let keys = Keys::new(name(zone), vec![key], nsec3, vec![2]);
    lab.0.change(|writer| writer.set_keys(&name(zone), Some(keys)));
}

fn packet(owner: &str, rtype: &str, bits: u8) -> Vec<u8> {
    let mut packet = query_packet(1, 0, name(owner).wire(), rtype.parse().unwrap());
    let at = packet.len() - 4;
    packet[at] = bits;
    packet
}

fn ask(lab: &Lab, owner: &str, rtype: &str, bits: u8) -> Message {
    Message::parse(&lab.exchange(&packet(owner, rtype, bits), Asker::LOCAL).unwrap()).unwrap()
}

fn text(record: &WireRecord) -> String {
    format!("{} {}", record.name, rdata::to_text(record.rtype, &record.value))
}

/// The code, and the NSEC and DS records.
fn proof(reply: &Message) -> String {
    let records = reply.answers.iter().chain(&reply.authorities);
    let records = records.filter(|it| matches!(it.rtype, RecordType::NSEC | RecordType::DS));
    records.fold(reply.rcode().to_string(), |all, it| format!("{all} {}", text(it)))
}

#[test]
fn a_denial_covers_just_its_name() {
    let lab = Lab::new();
    lab.file("lab", "a.b TXT x\nc CNAME a.b\nsub NS ns.example.\n*.w MX 1 a.b").file("in.lab", "");
    ["lab", "nip.io"].iter().for_each(|zone| sign(&lab, zone, false));
    let covers = |before: &str, filled: usize, name: &str| {
        let (label, parent) = name.split_once('.').unwrap();
        format!(r"{before}{}.{parent}. {label}\000.{parent}. RRSIG NSEC", r"\255".repeat(filled))
    };
    let (no, star) = (covers("nn", 61, "no.lab"), covers(r"\)", 62, "*.lab"));
    let below = [covers(r"\@", 62, "[.b.lab"), covers(r"\)", 62, "*.b.lab")].join(" ");
    for (question, bits, wanted) in [
        ("no.lab A", DO, &*format!("NXDOMAIN {no} {star}")),
        ("x.y.no.lab NSEC", DO, &format!("NXDOMAIN {no} {star}")),
        ("*.lab A", DO, &format!("NXDOMAIN {star}")),
        (r"\[.b.lab A", DO, &format!("NXDOMAIN {below}")),
        (r"no\000.lab A", DO, &format!(r"NXDOMAIN no.lab. no\000\000.lab. RRSIG NSEC {star}")),
        // A record that began at b.lab would deny a.b.lab.
        (r"b\000.lab A", DO, r"NOERROR b\000.lab. \000.b\000.lab. RRSIG NSEC NXNAME"),
        ("no.lab A", DO | CO, r"NXDOMAIN no.lab. \000.no.lab. RRSIG NSEC NXNAME"),
        ("no.lab A", CO, "NXDOMAIN"),
        ("b.lab A", DO | CO, r"NOERROR b.lab. \000.b.lab. RRSIG NSEC"),
        ("c.lab A", DO, r"NOERROR a.b.lab. \000.a.b.lab. TXT RRSIG NSEC"),
        ("c.lab NSEC", DO, r"NOERROR c.lab. \000.c.lab. CNAME RRSIG NSEC"),
        ("x.w.lab A", DO, r"NOERROR x.w.lab. \000.x.w.lab. MX RRSIG NSEC"),
        ("lab A", DO, r"NOERROR lab. \000.lab. NS SOA RRSIG NSEC DNSKEY CDS CDNSKEY"),
        ("x.sub.lab A", DO, r"NOERROR sub.lab. sub\000.lab. NS RRSIG NSEC"),
        ("in.lab DS", DO, r"NOERROR in.lab. in\000.lab. NS RRSIG NSEC"),
        ("no.in.lab A", DO, "NXDOMAIN"),
        ("1.1.1.1.nip.io TXT", DO, r"NOERROR 1.1.1.1.nip.io. \000.1.1.1.1.nip.io. A RRSIG NSEC"),
        ("ip.nip.io A", DO, r"NOERROR ip.nip.io. \000.ip.nip.io. TXT RRSIG NSEC"),
        ("lab NXNAME", DO, "FORMERR"),
        ("lab RRSIG", DO, "REFUSED"),
    ] {
        let (owner, rtype) = question.split_once(' ').unwrap();
        let reply = ask(&lab, owner, rtype, bits);
        assert_eq!(proof(&reply), wanted, "{question}");
        let echoed = (reply.additionals.last().unwrap().ttl >> 8) as u8;
        assert_eq!(echoed, if bits == CO { 0 } else { bits }, "{question}");
    }
}

#[test]
fn a_further_missing_name_costs_one_signature() {
    for nsec3 in [false, true] {
        let lab = Lab::new();
        sign(&lab, "lab", nsec3);
        let [first, second] = ["one.lab", "x.two.lab"].map(|name| {
            assert_eq!(ask(&lab, name, "A", DO).rcode(), Rcode::NXDOMAIN);
            lab.0.snapshot().signatures().made()
        });
        assert_eq!(second - first, 1);
    }
}

#[test]
fn a_zone_s_ds_follows_the_closest_signed_zone_around_it() {
    let lab = Lab::new();
    let signer = || {
        let reply = ask(&lab, "a.b.lab", "DS", DO);
        let signature = reply.answers.iter().find(|it| it.rtype == RecordType::RRSIG);
        signature.map(|it| text(it).split(' ').nth(8).unwrap().to_owned())
    };
    lab.file("a.b.lab", "");
    sign(&lab, "a.b.lab", false);
    assert_eq!(signer(), None);
    sign(&lab, "lab", false);
    assert_eq!(signer().unwrap(), "lab.");
    lab.file("b.lab", "");
    assert_eq!(signer(), None);
    sign(&lab, "b.lab", false);
    assert_eq!(signer().unwrap(), "b.lab.");
    lab.0.change(|writer| writer.remove_file("", &name("b.lab")));
    assert_eq!(signer().unwrap(), "lab.");
    lab.0.change(|writer| writer.set_keys(&name("a.b.lab"), None));
    assert_eq!(
        proof(&ask(&lab, "a.b.lab", "DS", DO)),
        r"NOERROR a.b.lab. a\000.b.lab. NS RRSIG NSEC"
    );
}

#[test]
fn a_zone_without_its_keys_fails_only_validators() {
    let (lab, zone) = (Lab::new(), name("lab"));
    lab.0.change(|writer| {
        writer.set_keys(&zone, Some(Keys::new(zone.clone(), vec![], None, vec![])))
    });
    assert_eq!(ask(&lab, "ns.lab", "A", DO).rcode(), Rcode::SERVFAIL);
    lab.expect(&["ns.lab A 127.0.0.1"]);
}

#[test]
fn a_signature_is_kept_until_its_set_or_the_week_changes() {
    const WEEK: u32 = 7 * 86_400;
    static NOW: AtomicU32 = AtomicU32::new(3000 * WEEK);
    let lab = Lab(Store::new(settings(), || NOW.load(Relaxed)));
    sign(&lab, "lab", false);
    let is_kept = || {
        let (query, snapshot) = (packet("a.lab", "A", DO), lab.0.snapshot());
        let mut out = [0; 512];
        let response =
            Responder::default().respond_with(&snapshot, &query, Asker::LOCAL, false, &mut out);
        let is_truncated = Message::parse(&out).unwrap().flags & flag::TC != 0;
        assert_eq!(matches!(response, Response::Unsigned(_)), is_truncated);
        let signature = ask(&lab, "a.lab", "A", DO).answers.pop().unwrap().value;
        let time = |at: usize| u32::from_be_bytes(signature[at..at + 4].try_into().unwrap());
        assert!(time(12) + 3600 < NOW.load(Relaxed) && NOW.load(Relaxed) + 2 * WEEK <= time(8));
        !is_truncated
    };
    for line in ["a.lab 5 A 10.0.0.1", "a.lab 6 A 10.0.0.1", "a.lab 6 A 10.0.0.1,10.0.0.2"] {
        lab.set("one", Rank::Direct, &[line]);
        assert_eq!([is_kept(), is_kept()], [false, true], "{line}");
    }
    lab.set("other", Rank::Direct, &["b.lab 5 A 10.0.0.1"]);
    lab.file("file", "");
    sign(&lab, "file", false);
    // A serial steps with its zone's digest.
    let digest = || {
        lab.0.change(|_| {});
        lab.0.snapshot().zone(name("file").wire()).unwrap().digest()
    };
    let before = digest();
    NOW.fetch_add(WEEK - 1, Relaxed);
    assert!(is_kept() && digest() == before);
    NOW.fetch_add(1, Relaxed);
    assert!(!is_kept() && digest() != before);
}

#[test]
fn signed_answers_are_the_unsigned_ones_with_their_proofs() {
    const TYPES: [&str; 7] = ["A", "AAAA", "TXT", "MX", "CNAME", "DNAME", "NS"];
    const RANKS: [Rank; 4] = [Rank::Direct, Rank::Record, Rank::Observed, Rank::Fallback];
    let mut denials = 0;
    for seed in 0..150 {
        let random = &mut Rng::with_seed(seed);
        let (apex, top) = if seed % 2 == 0 { ("z", "z.") } else { ("nip.io", "10.0.0.1.nip.io.") };
        let (plain, signed) = (Lab::new(), Lab::new());
        let file = if apex == "z" { zone_text(&some_zone(random)) } else { String::new() };
        let claims = (0..random.usize(..8)).map(|_| {
            let rtype = pick(random, &["A", "AAAA", "TXT", "CNAME", "ALIAS"]);
            let (owner, value) = (some_name(random, top, 3), some_value(random, rtype, top));
            (pick(random, &RANKS), format!("{owner} 9 {rtype} {value}"))
        });
        let claims: Vec<_> = claims.collect();
        for lab in [&plain, &signed] {
            lab.file(apex, &file);
            claims.iter().for_each(|(rank, line)| _ = lab.set(line, *rank, &[line]));
        }
        sign(&signed, apex, seed % 3 == 0);

        for _ in 0..30 {
            let (owner, rtype) = (some_name(random, top, 4), pick(random, &TYPES));
            let context = format!("seed {seed}: {owner} {rtype}\n{file}{claims:?}");
            let bytes = |lab: &Lab| lab.exchange(&packet(&owner, rtype, 0), Asker::LOCAL);
            assert_eq!(bytes(&plain), bytes(&signed), "{context}");

            let [before, after] = [&plain, &signed].map(|lab| ask(lab, &owner, rtype, DO | CO));
            assert_eq!(before.flags, after.flags, "{context}");
            let data = |reply: &Message| {
                let all = [&reply.answers, &reply.authorities, &reply.additionals].into_iter();
                let is_data =
                    |it: &&WireRecord| !it.rtype.is_made_by_signer() && !it.rtype.is_meta();
                Vec::from_iter(all.flatten().filter(is_data).cloned())
            };
            assert_eq!(data(&before), data(&after), "{context}");
            let covered = ask(&signed, &owner, rtype, DO);
            assert_eq!((before.flags, data(&before)), (covered.flags, data(&covered)), "{context}");
            let has_dname = after.answers.iter().any(|it| it.rtype == RecordType::DNAME);
            let must_be_signed = (after.answers.iter())
                .filter(|it| !(has_dname && it.rtype == RecordType::CNAME))
                .chain(after.authorities.iter().filter(|it| it.rtype != RecordType::NS));
            for record in must_be_signed.filter(|it| it.rtype != RecordType::RRSIG) {
                let covers = |it: &WireRecord| {
                    (it.rtype, &it.name, it.ttl) == (RecordType::RRSIG, &record.name, record.ttl)
                        && it.value.starts_with(&record.rtype.0.to_be_bytes())
                        && it.value.windows(record.value.len()).any(|part| part == record.value)
                };
                assert!(after.answers.iter().chain(&after.authorities).any(covers), "{context}");
            }

            // A resolver may deny every type that the proof leaves out (RFC 8198).
            let is_denial = after.authorities.iter().any(|it| it.rtype == RecordType::SOA);
            if is_denial && after.answers.is_empty() {
                let is_proof =
                    |it: &&WireRecord| matches!(it.rtype, RecordType::NSEC | RecordType::NSEC3);
                let listed = text(after.authorities.iter().find(is_proof).unwrap());
                let lists = |rtype| listed.split(' ').any(|word| word == rtype);
                assert_eq!(lists("NXNAME"), before.rcode() == Rcode::NXDOMAIN, "{context}");
                for other in TYPES {
                    let reply = ask(&plain, &owner, other, 0);
                    let is_denied = reply.answers.is_empty() && reply.rcode() != Rcode::SERVFAIL;
                    assert_eq!(lists(other), !is_denied, "{other} in {listed}; {context}");
                }
                denials += 1;
            }
        }
    }
    assert!(denials > 500, "{denials}");
}

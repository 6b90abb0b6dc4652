//! Seeded random input: round trips, agreement with hickory-proto, and no panics.

use fastrand::Rng;
use hickory_proto::rr::{self, RData};
use hickory_proto::serialize::binary::{BinDecoder, Restrict};
use zonelet::internals::name::Name;
use zonelet::internals::record_type::RecordType;
use zonelet::internals::{rdata, zonefile};

use super::{HEAD, load, records, sample};

/// A few small changes, often with bytes that mean something in a zone file.
pub fn mutate(original: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..random.usize(1..=3) {
        let telling = *random.choice(b" \t\n\"\\();.@$*{},=-#0129aZ\0\x01\x02").unwrap();
        let byte = if random.bool() { telling } else { random.u8(..) };
        let at = random.usize(..=bytes.len());
        match random.u8(..8) {
            0 => bytes.truncate(at),
            1..3 if at < bytes.len() => _ = bytes.remove(at),
            3..6 if at < bytes.len() => bytes[at] = byte,
            _ => bytes.insert(at, byte),
        }
    }
    bytes
}

fn sample_values() -> Vec<(RecordType, Vec<u8>)> {
    let mut text = std::fs::read(sample("types.test.zone")).unwrap();
    text.extend(b"new IPN 1.2\n DELEG server-name=a,b.\n DELEG mandatory=key1 server-ipv4=1.2.3.4");
    let records = zonefile::parse_records(&text, "types", &super::name("types.test"), 0).unwrap();
    records.into_iter().map(|record| (record.rtype, record.value)).collect()
}

#[test]
fn valid_data_and_no_other_survives_its_text_form() {
    let (mut random, mut valid) = (Rng::with_seed(1), 0);
    for (rtype, original) in sample_values() {
        assert_eq!(rdata::validate(rtype, &original), Ok(()));
        for _ in 0..500 {
            let value = mutate(&original, &mut random);
            let text = rdata::to_text(rtype, &value);
            assert!(text.bytes().all(|byte| (b' '..=b'~').contains(&byte)), "{text:?}");
            let wanted = rdata::validate(rtype, &value).ok().map(|()| value);
            valid += usize::from(wanted.is_some());
            assert_eq!(rdata::parse(rtype, &text, &Name::root()).ok(), wanted, "{rtype} {text}");
        }
    }
    assert!(valid > 5000, "only {valid} valid cases");
}

#[test]
fn hickory_reads_the_same_from_our_text_and_our_bytes() {
    let mut random = Rng::with_seed(2);
    for _ in 0..300 {
        let mut word = || (0..random.usize(1..20)).map(|_| random.lowercase()).collect::<String>();
        let (host, word) = (format!("{}.{}.", word(), word()), word());
        let [a, b, c] = [(); 3].map(|()| random.u16(1..));
        let (v4, v6) = (random.u32(..), random.u128(..));
        let (v4, v6) = (std::net::Ipv4Addr::from(v4), std::net::Ipv6Addr::from(v6));
        let hex = format!("{:032x}{:032x}", random.u128(..), random.u128(..));
        for (rtype, text) in [
            ("A", v4.to_string()),
            ("AAAA", v6.to_string()),
            ("CNAME", host.clone()),
            ("MX", format!("{a} {host}")),
            ("SRV", format!("{a} {b} {c} {host}")),
            ("SOA", format!("{host} {word}. {a} {b}m {c}s 1w {a}")),
            ("TXT", format!("\"{word} {a}\" {word}")),
            ("CAA", format!("0 issue \"{word}.example\"")),
            ("NAPTR", format!("{a} {b} \"U\" \"{word}\" \"\" {host}")),
            ("SSHFP", format!("4 2 {hex}")),
            ("TLSA", format!("3 1 1 {hex}")),
            ("HTTPS", format!("{a} {host} alpn={word},h2 port={b} ipv4hint={v4} ipv6hint={v6}")),
        ] {
            let (ours, theirs): (RecordType, rr::RecordType) =
                (rtype.parse().unwrap(), rtype.parse().unwrap());
            let value = rdata::parse(ours, &text, &Name::root()).unwrap();
            let length = Restrict::new(value.len() as u16);
            let from_bytes = RData::read(&mut BinDecoder::new(&value), theirs, length).unwrap();
            for text in [text, rdata::to_text(ours, &value)] {
                assert_eq!(RData::try_from_str(theirs, &text).unwrap(), from_bytes, "{text}");
            }
        }
    }
}

#[test]
fn a_damaged_zone_is_refused_with_an_error_or_reads_back_the_same() {
    let text = ["types.test.zone", "syntax.test.zone"].map(|f| std::fs::read(sample(f)).unwrap());
    let lines: Vec<_> = text.iter().flat_map(|text| rdata::lines(text)).collect();
    let (mut random, mut accepted) = (Rng::with_seed(4), 0);
    for _ in 0..20_000 {
        let start = random.usize(..lines.len() - 1);
        let damaged = mutate(&lines[start..start + 2].join(&b'\n'), &mut random);
        let loaded = load([HEAD.as_bytes(), &damaged].concat());
        assert_eq!(loaded.table.is_none(), loaded.problems.iter().any(|d| d.is_error()));
        if loaded.table.is_some() {
            let records = records(&loaded);
            let again = super::records(&load(records.join("\n")));
            assert_eq!(again, records, "{}", damaged.escape_ascii());
            accepted += 1;
        }
    }
    assert!(accepted > 2000, "only {accepted} zones were accepted");
}

//! Agreement with BIND, so that nothing is silently misread.

use std::path::Path;
use std::process::Command;

use zonelet::internals::name::{self, Name};
use zonelet::internals::record_type::RecordType;
use zonelet::internals::zonefile::{self, Loaded};

use super::{HEAD, messages, records, sample};
use crate::support::{program, repository, run, succeed, test_data};

type Wire = Vec<(Name, RecordType, u32, Vec<u8>)>;

fn ours(loaded: &Loaded) -> Wire {
    let table = loaded.table.as_ref().unwrap_or_else(|| panic!("{}", messages(loaded)));
    let mut all = Wire::new();
    for (owner, node) in table.iter() {
        for set in node.sets() {
            let record = |v: &[u8]| (Name::from_wire(owner), set.rtype(), set.ttl(), v.to_vec());
            all.extend(set.values().map(record));
        }
    }
    all.sort();
    all
}

/// `named-compilezone` with its checks of meaning off, writing to `output` as `flag` says.
fn compile(bind: &Path, zone: &Path, flag: &str, output: &Path) -> Command {
    let mut command = Command::new(bind);
    command.current_dir(zone.parent().unwrap());
    command.args(["-i", "none", "-k", "ignore", "-n", "ignore", "-r", "ignore", flag]);
    command.arg("-o").arg(output).arg(zone.file_stem().unwrap()).arg(zone);
    command
}

/// What BIND reads, taken from its binary format, so that none of our parsing is involved.
fn theirs(bind: &Path, zone: &Path) -> Wire {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("raw");
    succeed(&mut compile(bind, zone, "-Fraw=0", &output));
    let raw = std::fs::read(output).unwrap();
    let take = |rest: &mut &[u8], length: usize| rest.split_off(..length).unwrap().to_vec();
    let number = |rest: &mut &[u8], length| {
        take(rest, length).iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte))
    };
    let (rest, mut all) = (&mut &raw[12..], Wire::new());
    while !rest.is_empty() {
        let [_size, _class, rtype, _covers, ttl, count, length] =
            [4, 2, 2, 2, 4, 4, 2].map(|length| number(rest, length));
        let owner = Name::from_wire(name::split_off(&take(rest, length)).unwrap().0);
        for _ in 0..count {
            let length = number(rest, 2);
            all.push((owner.clone(), RecordType(rtype as u16), ttl as u32, take(rest, length)));
        }
    }
    all.sort();
    all
}

#[track_caller]
fn assert_same(ours: &Wire, theirs: &Wire) {
    let only = |a: &Wire, b: &Wire| a.iter().filter(|r| !b.contains(r)).cloned().collect::<Wire>();
    assert_eq!(
        (only(ours, theirs), only(theirs, ours)),
        (vec![], vec![]),
        "only ours, only BIND's"
    );
}

#[test]
#[ignore = "needs named-compilezone"]
fn samples_and_examples_are_read_as_bind_reads_them() {
    let bind = program("named-compilezone");
    let examples = repository("zones").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut zones: Vec<_> = examples.filter(|path| zonefile::has_zone_extension(path)).collect();
    assert!(zones.len() >= 3);
    for example in &zones {
        assert_eq!(messages(&zonefile::load(example, None)), "");
    }
    zones.extend([sample("types.test.zone"), sample("syntax.test.zone")]);
    for zone in zones {
        assert_same(&ours(&zonefile::load(&zone, None)), &theirs(&bind, &zone));
    }
}

#[test]
#[ignore = "needs named-compilezone"]
fn bind_and_zonelet_read_each_others_output() {
    let bind = program("named-compilezone");
    let folder = tempfile::tempdir().unwrap();
    for file in ["types.test.zone", "syntax.test.zone"] {
        let (original, copy) = (zonefile::load(&sample(file), None), folder.path().join(file));
        std::fs::write(&copy, records(&original).join("\n") + "\n").unwrap();
        assert_same(&ours(&original), &theirs(&bind, &copy));
        for style in ["-sfull", "-srelative"] {
            succeed(&mut compile(&bind, &sample(file), style, &copy));
            assert_same(&ours(&zonefile::load(&copy, None)), &ours(&original));
        }
    }
}

/// BIND prints a bitmap's types by their mnemonics, which lists all that it knows.
#[test]
#[ignore = "needs named-compilezone"]
fn every_type_that_bind_knows_has_its_name_and_a_sample() {
    let bind = program("named-compilezone");
    let folder = tempfile::tempdir().unwrap();
    let (zone, output) = (folder.path().join("lab.test.zone"), folder.path().join("output"));
    let numbers = || (1..1024).chain(32_768..32_800);
    let types: String = numbers().map(|number| format!(" TYPE{number}")).collect();
    std::fs::write(&zone, format!("{HEAD}all NSEC .{types}\n")).unwrap();
    succeed(&mut compile(&bind, &zone, "-sfull", &output));
    let output = std::fs::read_to_string(output).unwrap();
    let line = output.lines().find(|line| line.starts_with("all.")).unwrap();
    let sampled = ours(&zonefile::load(&sample("types.test.zone"), None));
    let named = numbers().map(RecordType).zip(line.split_whitespace().skip(5));
    let named: Vec<_> = named.filter(|(_, name)| !name.starts_with("TYPE")).collect();
    assert!(named.len() > 80, "{line}");
    for (rtype, name) in named {
        assert_eq!(rtype.to_string(), name);
        let is_refused_by_bind = rtype.is_meta() || matches!(name, "MD" | "MF");
        assert!(is_refused_by_bind || sampled.iter().any(|record| record.1 == rtype), "{name}");
    }
}

#[test]
#[ignore = "needs named-compilezone"]
fn without_a_default_the_last_ttl_carries_on_as_in_bind() {
    let bind = program("named-compilezone");
    let folder = tempfile::tempdir().unwrap();
    let zone = folder.path().join("lab.test.zone");
    let text =
        "a 9 TXT a\n@ SOA a. b. 1 2 3 4 5\n 8 NS a.\nb TXT b\n$GENERATE 1-1 c 7 TXT c\nd TXT d\n";
    std::fs::write(&zone, text).unwrap();
    assert_same(&ours(&zonefile::load(&zone, None)), &theirs(&bind, &zone));
}

/// Where both accept a damaged line, they must agree on what it says.
#[test]
#[ignore = "needs named-compilezone"]
fn damaged_lines_are_refused_or_read_as_bind_reads_them() {
    let bind = program("named-compilezone");
    let folder = tempfile::tempdir().unwrap();
    let zone = folder.path().join("lab.test.zone");
    let text = ["types.test.zone", "syntax.test.zone"].map(|f| std::fs::read_to_string(sample(f)));
    let lines: Vec<_> = text.iter().flatten().flat_map(|text| text.lines()).collect();
    let (mut random, mut compared) = (fastrand::Rng::with_seed(3), 0);
    while compared < 100 {
        let line =
            super::properties::mutate(random.choice(&lines).unwrap().as_bytes(), &mut random);
        std::fs::write(&zone, [HEAD.as_bytes(), &line, b"\n"].concat()).unwrap();
        let loaded = zonefile::load(&zone, None);
        if loaded.table.as_ref().is_some_and(|table| table.records() > 2)
            && run(&mut compile(&bind, &zone, "-q", Path::new("-"))).code == Some(0)
        {
            assert_eq!(ours(&loaded), theirs(&bind, &zone), "{}", line.escape_ascii());
            compared += 1;
        }
    }
}

#[test]
#[ignore = "needs other projects' files"]
fn the_ferret_zones_load_though_they_are_odd() {
    let path = test_data("ferret/cases.jsonl");
    let cases = std::fs::read_to_string(path).unwrap();
    assert!(cases.lines().count() > 6000);
    for case in cases.lines() {
        let case: serde_json::Value = serde_json::from_str(case).unwrap();
        let text = case["zone"].as_str().unwrap();
        let loaded = zonefile::load_text(text.as_bytes(), "case", &Name::root());
        let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
        let lines = text.lines().map(|line| words(line).replace(" IN ", " "));
        let wanted: std::collections::BTreeSet<_> = lines.collect();
        assert_eq!(records(&loaded), Vec::from_iter(wanted), "{text}");
    }
}

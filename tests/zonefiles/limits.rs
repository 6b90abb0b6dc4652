//! Each limit refuses with a message that states it.

use std::fs::{self, File};
use std::path::Path;

use zonelet::internals::zonefile::{self, Loaded, MAX_ZONE_TEXT};

use super::{HEAD, assert_refused, load, records};

fn load_in(folder: &Path, body: &str) -> Loaded {
    fs::write(folder.join("lab.test.zone"), format!("{HEAD}{body}")).unwrap();
    zonefile::load(&folder.join("lab.test.zone"), None)
}

#[test]
fn file_size() {
    let folder = tempfile::tempdir().unwrap();
    let large = folder.path().join("large");
    File::create(&large).unwrap().set_len(MAX_ZONE_TEXT + 1).unwrap();
    assert_refused(&zonefile::load(&large, None), "larger than the limit");
    File::create(&large).unwrap().set_len(MAX_ZONE_TEXT - 1).unwrap();
    assert_refused(&load_in(folder.path(), "$INCLUDE large\n"), "pass the limit of 256 MiB");
    assert_refused(&load_in(folder.path(), "$INCLUDE /dev/zero\n"), "not a regular file");
}

#[test]
fn include_depth_cycles_and_count() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let chain = |copies| {
        for n in 1..11 {
            let text = format!("$INCLUDE {}\n", n + 1).repeat(copies);
            fs::write(folder.join(n.to_string()), text).unwrap();
        }
    };
    fs::write(folder.join("11"), "a TXT a\n").unwrap();
    chain(1);
    assert_eq!(records(&load_in(folder, "$INCLUDE 2\n")).len(), 3);
    assert_refused(&load_in(folder, "$INCLUDE 1\n"), "deeper than the limit of 10");
    chain(10);
    assert_refused(&load_in(folder, "$INCLUDE 2\n"), "the limit of 1000 includes");
    fs::write(folder.join("11"), "$INCLUDE ./lab.test.zone\n").unwrap();
    assert_refused(&load_in(folder, "$INCLUDE 11\n"), "form a cycle");
}

#[test]
fn generated_records() {
    let with = |body: &str| load(format!("{HEAD}{body}\n"));
    assert_eq!(with("$GENERATE 0-65535 a$ TXT x").table.unwrap().records(), 65_538);
    for (body, cause) in [
        ("$GENERATE 0-4294967295 a$ TXT x", "the limit of 1048576"),
        ("$GENERATE 1-2 a$ TXT x\n$GENERATE 1-1048575 b$ TXT x", "z:5: error: these 1048575"),
        ("$GENERATE 1-1000000 a$ TXT ${0,255}", "the limit of 128 MiB"),
        ("$GENERATE 1-2 a$ TXT ${0,256}", "a width up to 255"),
        (&format!("$GENERATE 1-2 a$ TXT {}", "$-".repeat(51)), "the limit of 100 parts"),
    ] {
        assert_refused(&with(body), cause);
    }
}

#[test]
fn sets_and_records() {
    let addresses = |count: u32| {
        let lines = (0..count).map(|n| format!("a A {}\n", std::net::Ipv4Addr::from(n)));
        load(format!("{HEAD}{}", lines.collect::<String>()))
    };
    assert_eq!(records(&addresses(4000)).len(), 4002);
    assert_refused(&addresses(4001), "z:4004: error: the A records of a.lab.test. pass the limit");
    assert_refused(&load(format!("{HEAD}a TXT {}", "x".repeat(70_000))), "the limit of 65535");
    assert_refused(&load(format!("{HEAD}a TXT ( {}", "x\n".repeat(100_000))), "100000 words");
    assert_refused(&load("$GENERATE 0-100000 a$ 5 TXT x"), "the first 100000 records hold no SOA");
}

#[test]
fn problems() {
    let errors = load(format!("{HEAD}{}", "a A x\n".repeat(1000)));
    assert_refused(&errors, "gave up after 20 errors");
    assert_eq!(errors.problems.len(), 21);
    let late_error = load(format!("{HEAD}{}a A x\n", "outside. TXT x\n".repeat(1000)));
    assert_refused(&late_error, "z:1004: error");
    assert_eq!(late_error.problems.len(), 22);
}

//! Files as people save them, and the text form of record data.

use std::fs;

use zonelet::internals::rdata;
use zonelet::internals::record_type::RecordType;
use zonelet::internals::zonefile;

use super::{HEAD, assert_refused, load, messages, name, records};

#[test]
fn every_way_of_saving_gives_the_same_zone() {
    let text = format!("{HEAD}a TXT ( \"grüße\" ; für\n \"€\" )\nb A 192.0.2.1\n");
    let wanted = records(&load(&text));
    assert!(wanted.contains(&r#"a.lab.test. 60 TXT "gr\195\188\195\159e" "\226\130\172""#.into()));
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("Lab.Test.ZONE");
    for bytes in [
        windows.clone().into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        text.replace('\n', "\r").into(),
        text.replace('\n', " \t\n\n").into(),
        text.replace(' ', "\t").into(),
        text.trim_end().into(),
        format!("{text}\x1a").into(),
        [b"; Latin-1: f\xfcr\n", text.as_bytes()].concat(),
    ] {
        fs::write(&path, &bytes).unwrap();
        for loaded in [zonefile::load(&path, None), load(&bytes)] {
            assert_eq!(messages(&loaded), "", "{}", bytes.escape_ascii());
            assert_eq!(records(&loaded), wanted);
        }
    }
}

#[test]
fn bytes_that_are_not_utf8_stay_as_they_are() {
    for mark in ["", "\u{feff}"] {
        let loaded = load([mark.as_bytes(), HEAD.as_bytes(), b"a TXT f\xfcr\n"].concat());
        assert_eq!(records(&loaded)[0], r#"a.lab.test. 60 TXT "f\252r""#);
    }
}

#[test]
fn utf16_without_a_byte_order_mark_is_refused_by_name() {
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        let text: Vec<u8> = format!("; a\n{HEAD}").encode_utf16().flat_map(unit).collect();
        assert_refused(&load(text), "UTF-16 without a byte order mark");
    }
}

#[test]
fn a_transfer_printed_by_dig_is_a_zone() {
    let soa = "other.test.\t\t60\tIN\tSOA\ta. b. 1 2 3 4 5\n";
    let loaded = load(format!(
        "\n; <<>> DiG 9.18 <<>> axfr other.test\n;; global options: +cmd\n{soa}\
         other.test.\t\t60\tIN\tNS\ta.\n{soa}\
         key.\t\t\t0\tANY\tTSIG\thmac-sha256. 1700000000 300 4 AAECAw== 1 NOERROR 0 \n\
         ;; XFR size: 3 records (messages 1, bytes 200)\n\n"
    ));
    assert_eq!(messages(&loaded), "");
    assert_eq!(records(&loaded), ["other.test. 60 NS a.", "other.test. 60 SOA a. b. 1 2 3 4 5"]);
}

#[test]
fn the_origin_is_the_given_one_or_else_the_files_name() {
    let folder = tempfile::tempdir().unwrap();
    let load_as = |file: &str, text: &str, origin: Option<&str>| {
        fs::write(folder.path().join(file), text).unwrap();
        zonefile::load(&folder.path().join(file), origin.map(name).as_ref())
    };
    let with_origin = format!("$ORIGIN c.test.\n{HEAD}");
    for (file, text, origin, apex, warns) in [
        ("a.test.zone", HEAD, None, "a.test", false),
        ("a.test", HEAD, None, "a.test", false),
        ("a.test.zone", HEAD, Some("b.test"), "b.test", false),
        ("my zone (1).txt", &with_origin, None, "c.test", false),
        ("db.a.test", HEAD, None, "db.a.test", true),
        ("a.test.zone.txt", HEAD, None, "a.test.zone.txt", true),
    ] {
        let loaded = load_as(file, text, origin);
        assert_eq!(messages(&loaded).contains("like the file"), warns, "{file}");
        assert_eq!(loaded.table.unwrap().apex(), &name(apex));
    }
    assert_refused(&load_as("my zone.txt", HEAD, None), "there is no origin; add an $ORIGIN");
}

#[test]
fn a_misspelt_soa_owner_is_taken_for_the_zone_that_was_named() {
    let soa = "60 IN SOA a. b. 1 2 3 4 5";
    let wanted =
        ["lab.test. 60 NS a.", "lab.test. 60 SOA a. b. 1 2 3 4 5", "www.lab.test. 60 TXT \"x\""];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("lab.test.zone");
    for (text, warning) in [
        (format!("lab.test {soa}\nlab.test. NS a.\nwww.lab.test. TXT x"), "lacks its final dot"),
        (format!("Lab.Test {soa}\n NS a.\nwww TXT x"), "lacks its final dot"),
        (
            format!("lab.test {soa}\nlab.test NS a.\nwww.lab.test TXT x\nlab.test {soa}"),
            "final dot",
        ),
        (format!("$ORIGIN lab.test\n@ {soa}\n@ NS a.\nwww TXT x"), "lacks its final dot"),
        (format!("$ORIGIN .\n@ {soa}\nlab.test. NS a.\nwww.lab.test TXT x"), "is the root"),
        (format!("www 60 TXT x\n. {soa}\n NS a."), "is the root"),
    ] {
        fs::write(&path, &text).unwrap();
        for loaded in [zonefile::load(&path, None), load(&text)] {
            assert_eq!(records(&loaded), wanted, "{text}");
            assert!(loaded.problems.len() == 1 && messages(&loaded).contains(warning), "{text}");
        }
    }
}

#[test]
fn a_zone_that_would_serve_none_of_its_records_is_refused() {
    let soa = "60 SOA a. b. 1 2 3 4 5";
    for text in [
        format!("lab.tset. {soa}\n NS a.\nwww.lab.test. TXT x"),
        format!("other.test {soa}\nother.test. NS a."),
        format!("@ {soa}\nother.test. NS a.\nwww.other.test. TXT x"),
        format!(". {soa}\n NS a.\nwww.other.test. TXT x"),
    ] {
        assert_refused(&load(text), "z:1: error: the SOA makes this the zone");
    }
}

#[test]
fn the_root_zone_is_served_only_when_asked_for_by_name() {
    let folder = tempfile::tempdir().unwrap();
    for file in ["root.zone", "the root (1).txt"] {
        let path = folder.path().join(file);
        fs::write(&path, ". 60 SOA a. b. 1 2 3 4 5\n NS a.\na. A 192.0.2.1\n").unwrap();
        assert_refused(&zonefile::load(&path, None), "the root zone with .=FILE");
        let asked_for = zonefile::load(&path, Some(&name(".")));
        assert_eq!((messages(&asked_for).as_str(), records(&asked_for).len()), ("", 3));
    }
}

#[test]
fn an_export_from_windows_is_a_zone() {
    let loaded = load(
        ";\r\n;  Database file lab.test.dns for Default zone scope in zone lab.test.\r\n;\r\n\
         @  IN  SOA dc. hostmaster. (\r\n\t7 ; serial number\r\n\t900 600 86400 3600 ) ; default TTL\r\n\
         @  NS\tdc.\r\n\
         @  0\tWINS\tL2 C900 (\r\n\t192.0.2.9 )\r\n\
         pc  [AGE:3600000]\t1200\tA\t192.0.2.3\r\n    [AGE:3600001]\t1200\tAAAA\t::3\r\n\
         printer [Aging:0] TXT ( \"a\" )\r\n",
    );
    assert_eq!(
        records(&loaded)[2..],
        [
            "pc.lab.test. 1200 A 192.0.2.3",
            "pc.lab.test. 1200 AAAA ::3",
            "printer.lab.test. 3600 TXT \"a\""
        ]
    );
    assert!(messages(&loaded).contains("z:8: warning: only Windows"), "{}", messages(&loaded));
}

#[test]
fn includes_are_found_beside_the_including_file_or_the_main_one() {
    let folder = tempfile::tempdir().unwrap();
    let write = |file: &str, text: &str| fs::write(folder.path().join(file), text).unwrap();
    fs::create_dir(folder.path().join("parts")).unwrap();
    write("lab.test.zone", &format!("{HEAD}$INCLUDE parts/a\n"));
    write("parts/a", "$INCLUDE b\n$INCLUDE parts/c\n");
    write("parts/b", "b TXT b");
    write("parts/c", "c TXT c");
    let load = || zonefile::load(&folder.path().join("lab.test.zone"), None);
    assert_eq!(records(&load())[..2], ["b.lab.test. 60 TXT \"b\"", "c.lab.test. 60 TXT \"c\""]);
    write("parts/c", "\nc A nowhere");
    assert_refused(&load(), "parts/c:2: error: the A address");
    write("parts/a", "$INCLUDE d\n");
    assert_refused(&load(), "parts/a:1: error: cannot include \"d\": there is no file");
}

#[test]
fn loose_records_need_no_soa() {
    let parse = |text: &str| zonefile::parse_records(text.as_bytes(), "z", &name("lab.test"), 9);
    let parsed = parse("A A 192.0.2.1\nb.example. 5 TXT x\n").unwrap();
    let seen: Vec<_> = parsed.iter().map(|r| (r.name.host(), r.ttl, &r.value[..])).collect();
    assert_eq!(
        seen,
        [("a.lab.test".into(), 9, &[192, 0, 2, 1][..]), ("b.example".into(), 5, b"\x01x")]
    );
    assert_eq!(parse("a TXT a\nb A b\n").unwrap_err().line, Some(2));
}

#[test]
fn data_is_shown_in_its_usual_form() {
    let long = format!("\"{}\" \"a\"", "a".repeat(255));
    for (rtype, text, shown) in [
        ("MX", "010 Mail", "10 Mail.lab.test."),
        ("AAAA", "2001:DB8:0:0::1\n", "2001:db8::1"),
        ("SOA", "@ a\\.b ( 1 1h\n1m 1w 1 )", "lab.test. a\\.b.lab.test. 1 3600 60 604800 1"),
        ("TXT", r#"a "b\"\\\n" é"#, r#""a" "b\"\\n" "\195\169""#),
        ("TXT", &"a".repeat(256), &long),
        ("CAA", "0 issue ca.example", "0 issue \"ca.example\""),
        ("TLSA", "3 1 0 AB CD", "3 1 0 abcd"),
        ("HTTPS", "1 . port=\"1\" alpn=h2,h3", "1 . alpn=h2,h3 port=1"),
        ("LOC", "1 N 2 3 W 4", "1 0 0.000 N 2 3 0.000 W 4.00m 1.00m 10000.00m 10.00m"),
        ("A", r"\# 4 7f000001", "127.0.0.1"),
        ("TYPE999", r"\# 2 AB cd", r"\# 2 abcd"),
        ("TYPE999", r"\# 0", r"\# 0"),
        ("WKS", "192.0.2.1 TCP smtp domain 8", "192.0.2.1 6 8 25 53"),
        ("DSYNC", "59 1 53 @", "CDS NOTIFY 53 lab.test."),
        ("A6", "128 a", "128 a.lab.test."),
        ("MD", "a", "a.lab.test."),
        ("CLA", "TCP-v4-v7 LTP-v6-v7", r#""TCP-v4-v7" "LTP-v6-v7""#),
        ("IPN", "1.2", "4294967298"),
        ("IPN", r"\# 8 0000000100000002", "4294967298"),
        ("DELEG", r"\# 8 00010004c0000201", "server-ipv4=192.0.2.1"),
        ("DELEGPARAM", "server-name=a,b.", "server-name=a.lab.test.,b."),
    ] {
        let rtype = rtype.parse().unwrap();
        let value = rdata::parse(rtype, text, &name("lab.test")).unwrap();
        assert_eq!(rdata::to_text(rtype, &value), shown);
    }
    assert!(rdata::parse(RecordType::TXT, "a\nb", &name("lab.test")).is_err());
}

#[test]
fn malformed_wire_data_is_refused() {
    for (rtype, value) in [
        (RecordType::A, &[1, 2, 3][..]),
        (RecordType::A, &[1, 2, 3, 4, 5]),
        (RecordType::CNAME, &[0xc0, 12]),
        (RecordType::TXT, &[]),
        (RecordType::TXT, &[2, b'a']),
        (RecordType::CAA, &[0, 0]),
        (RecordType::DS, &[0, 1, 13, 2, 0xff]),
        (RecordType::HTTPS, &[0, 1, 0, 0, 3, 0, 2, 0, 1, 0, 1, 0, 2, 1, b'h']),
        (RecordType::OPT, &[]),
    ] {
        assert!(rdata::validate(rtype, value).is_err(), "{rtype} {value:?}");
    }
}

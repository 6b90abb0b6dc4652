//! Each error and warning names its line, shows it, and gives the cause.

use super::{HEAD, assert_refused, load, messages, records};

/// Loads `text` below [`HEAD`], and checks that its last line earns the only problem.
#[track_caller]
fn assert_reported(text: &str, severity: &str, cause: &str) {
    let loaded = load(format!("{HEAD}{text}\n"));
    let (shown, line) = (messages(&loaded), 3 + text.lines().count());
    assert_eq!(loaded.problems.len(), 1, "{text}\n{shown}");
    assert!(shown.starts_with(&format!("z:{line}: {severity}: ")), "{text}\n{shown}");
    assert!(loaded.problems[0].message.contains(cause), "{text}\n{shown}");
    let excerpt = text.lines().last().map(|line| line.trim().chars().take(200).collect());
    assert_eq!(loaded.problems[0].excerpt, excerpt);
    assert_eq!(loaded.table.is_none(), severity == "error");
}

#[test]
fn errors() {
    for (text, cause) in [
        ("a A 192.0.2.256", "such as 192.0.2.1, not \"192.0.2.256\""),
        ("a A 192.0.2.01", "without leading zeros"),
        ("a AAAA 192.0.2.1", "must be an IPv6 address"),
        ("a A", "the A address is missing"),
        ("a 60 IN", "has no type"),
        ("a 192.0.2.1", "\"192.0.2.1\" is not a record type"),
        ("a AA 192.0.2.1", "\"AA\" is not a record type"),
        (" www A 192.0.2.1", "remove the space before it"),
        ("AAAA ::1", "must start with a space"),
        ("a A 192.0.2.1 # web", "comments start with ';'"),
        ("# web servers", "comments start with ';'"),
        ("#a A 192.0.2.1", "comments start with ';'"),
        ("a TXT \"x\" # web", "comments start with ';'"),
        ("a MX mail", "the form is: MX preference host"),
        ("a MX 65536 mail", "from 0 to 65535"),
        ("a SRV ( 1\n 2\n x a. )", "the SRV port must be a number"),
        ("a 1x A 192.0.2.1", "\"1x\" is not a TTL"),
        ("a -1 A 192.0.2.1", "is not a TTL"),
        ("a 4294967296 A 192.0.2.1", "is not a TTL"),
        ("a CH TXT x", "only IN is served"),
        ("a ANY x", "only in messages"),
        ("a TXT \"open", "quote is not closed"),
        ("a TXT ( x", "never closed"),
        ("a TXT x )", "has no '('"),
        ("a TXT x \\", "does not continue a line"),
        ("a TXT \"\\256\"", "bad escape"),
        ("a..b A 192.0.2.1", "empty label"),
        ("a\u{a0}IN A 192.0.2.1", "invisible character"),
        ("\u{feff}a A 192.0.2.1", "invisible character"),
        ("a\0 A 192.0.2.1", "control character"),
        ("a TYPE999 x", "\\# LENGTH HEX"),
        ("a TYPE999 \\# 2 00", "has 1 bytes, but its length says 2"),
        ("a A \\# 1 00", "this is not A data"),
        ("a DS 1 13 2 abcd", "has 4 hex digits, but its type needs 64"),
        ("a TLSA 3 1 1 abc", "pairs of hex digits"),
        ("a [AGE:x] A 192.0.2.1", "is not a record type"),
        ("a NID 1 1:2:3", "must be like 2001:db8:0:1"),
        ("a A6 129 ::1 b", "prefix-length from 0 to 128"),
        ("a WKS 192.0.2.1 tcp nonesuch", "must be port numbers"),
        ("a HTTPS 1 . port=1 port=2", "port only once"),
        ("a HTTPS 1 . mandatory=port", "lack port"),
        ("a HTTPS 1 . alpn=", "a list such as h2,h3"),
        ("a SVCB 1 . alpn=h2 dohpath=/dns-query", "a path such as /dns-query{?dns}"),
        ("a HTTPS 1 . colour=red", "not \"colour=red\""),
        ("a A 192.0.2.1\nb TXT b\na CNAME b", "a.lab.test. has a CNAME and other records"),
        ("@ CNAME b", "has a CNAME and other records"),
        ("a CNAME b\na CNAME c", "second CNAME"),
        ("@ SOA a. b. 2 2 3 4 5", "second SOA"),
        ("sub SOA a. b. 2 2 3 4 5", "a file of its own"),
        ("$TTL", "$TTL time"),
        (" $TTL 5", "remove the space"),
        ("$ORIGN a.", "is not $ORIGIN"),
        ("$INCLUDE other", "not from a file"),
        ("$GENERATE 5-1 a$ TXT x", "is not a range"),
        ("$GENERATE 1-5/0 a$ TXT x", "is not a range"),
        ("$GENERATE 1-5 a${1,2,z} TXT x", "${offset,width,base}"),
        ("$GENERATE 1-5 a${-2} TXT x", "below 0"),
        ("$GENERATE 250-260 a$ A 192.0.2.$", "not \"192.0.2.256\""),
    ] {
        assert_reported(text, "error", cause);
    }
}

#[test]
fn warnings() {
    for (text, cause) in [
        ("a CNAME web.example.hu", "web.example.hu.lab.test.; if you mean web.example.hu. add"),
        ("a MX 1 mail.lab.test", "mail.lab.test.lab.test."),
        ("sub NS ns.lab.test", "ns.lab.test.lab.test."),
        ("www.Lab.Test A 192.0.2.1", "www.lab.test.lab.test."),
        ("lab.test TXT x", "lab.test.lab.test."),
        ("$ORIGIN sub.lab.test", "sub.lab.test.lab.test."),
        ("a CNAME 192.0.2.1", "an address stands where a name belongs"),
        ("www. A 192.0.2.1", "www. is outside the zone"),
        ("IN A 192.0.2.1", "start with a space"),
        ("bücher A 192.0.2.1", "xn-- form"),
        ("a TXT v=spf1 -all", "put the text in quotes"),
        ("a TXT v=DMARC1; p=none", "put the text in quotes"),
        ("a TXT “x”", "these quotes become part of it"),
        ("a 1 TXT x\na 2 TXT y", "all get the first one's, 1"),
        ("a 2147483648 TXT x", "counts as 0"),
        ("sub NS ns.sub", "ns.sub.lab.test."),
        ("sub NS ns", "gives the server ns.lab.test. no address"),
    ] {
        assert_reported(text, "warning", cause);
    }
    assert_reported(&format!("a TXT {}", "x".repeat(256)), "warning", "served in pieces");
}

#[test]
fn sound_relative_names_earn_no_warning() {
    let text = "a CNAME b.Sub\nb.sub A 192.0.2.1\nc CNAME x.apps\n*.apps A 192.0.2.1\n\
                d TXT word ; comment\n";
    assert_eq!(messages(&load(format!("{HEAD}{text}"))), "");
}

#[test]
fn a_zone_needs_an_soa_and_a_ttl() {
    assert_refused(&load(""), "z: error: there is no SOA record");
    assert_refused(&load("\na 5 TXT x\n"), "z:2: error: there is no SOA record");
    assert_refused(&load("a TXT x\n"), "z:1: error: this record has no TTL");
    assert_refused(&load(" TXT x\n"), "z:1: error: this record has no name");
    let bare = load("@ SOA a. b. 1 2 3 4 5\n");
    assert_eq!(records(&bare), ["lab.test. 5 SOA a. b. 1 2 3 4 5"]);
    assert!(messages(&bare).contains("no $TTL line") && messages(&bare).contains("no NS record"));
}

#[test]
fn each_bad_line_is_reported_whatever_ends_the_lines() {
    for end in ["\n", "\r\n", "\r"] {
        let text = format!("{HEAD}a A x\nb MX ( 1\n b )\n\nc TXT \"\nd A y").replace('\n', end);
        let seen = load(text).problems.into_iter().map(|d| (d.line.unwrap(), d.excerpt.unwrap()));
        let wanted = [(4, "a A x"), (8, "c TXT \""), (9, "d A y")];
        assert_eq!(Vec::from_iter(seen), wanted.map(|(line, text)| (line, text.to_owned())));
    }
}

#[test]
fn control_characters_do_not_reach_the_terminal() {
    let shown = messages(&load(format!("{HEAD}a A \"\x1b[2J\"\n")));
    assert!(shown.contains("[2J") && !shown.contains('\x1b'), "{shown:?}");
}

//! Zones that are signed on line, as unbound and delv see them.

use std::net::UdpSocket;
use std::os::unix::fs::PermissionsExt;

use hickory_proto::op::Message;

#[cfg(feature = "kubernetes")]
use super::lab::Api;
use super::lab::{Folder, replace, start};
use super::validators::{Unbound, anchor, delv_validates};
use crate::support::{
    PATIENCE, Zonelet, ask, assert_contains, eventually_eq, question, run, zonelet,
};

#[cfg(feature = "kubernetes")]
const ZONES: &str = r#"
zones = ["signed.lab.test", "plain.lab.test"]
sign = ["lab.test", "signed.lab.test", "file.test", "nip.io", "10.in-addr.arpa"]
[kubernetes]
manifests = ["objects.yaml"]
fallback-addresses = ["10.0.0.99"]
[[zone]]
name = "file.test"
rotate = true
[[zone]]
name = "nip.io"
reverse = ["10.0.0.0/8"]
"#;

/// Records for each rule of `docs/answers.md` that a file can show.
pub const RECORDS: &str = r#"$TTL 60
@ SOA ns hostmaster 7 60 60 600 30
@ NS ns
@ MX 1 Mail
@ MX 2 a.b.c
ns A 127.0.0.1
mail A 10.0.0.2
mail A 10.0.0.1
a.b.c TXT deep
a.b.c CAA 0 issue "ca"
sip NAPTR 1 1 "S" "SIP+D2U" "" _Sip._udp
www CNAME Mail
gone CNAME nothing
*.wild A 10.0.0.3
*.wild TXT wild
own.wild TXT own
*.far CNAME x.wild
old DNAME wild
sub NS ns.sub
ns.sub A 127.0.0.1
safe NS ns.sub
safe DS 1 13 2 0000000000000000000000000000000000000000000000000000000000000000
"#;

/// What [`RECORDS`] answer in `file.test`. A denial comes before the answers that it could hide.
pub const ANSWERS: [&str; 19] = [
    "mai.file.test A NXDOMAIN",
    "x.y.mail.file.test A NXDOMAIN",
    "0.b.c.file.test A NXDOMAIN",
    "x.www.file.test A NXDOMAIN",
    "mail.file.test AAAA NODATA",
    "mail.file.test A 10.0.0.1 10.0.0.2",
    "b.c.file.test TXT NODATA",
    "a.b.c.file.test A NODATA",
    "a.b.c.file.test TXT deep",
    "a.b.c.file.test CAA 0 issue \"ca\"",
    "file.test TXT NODATA",
    "x.y.wild.file.test MX NODATA",
    "x.y.wild.file.test A 10.0.0.3",
    "x.y.wild.file.test TXT wild",
    "*.wild.file.test A 10.0.0.3",
    "own.wild.file.test A NODATA",
    "a.far.file.test A 10.0.0.3 x.wild.file.test.",
    "sub.file.test DS NODATA",
    "sub0.wild.file.test A 10.0.0.3",
];

/// Questions about [`RECORDS`] whose answers are too long for a row.
pub const FURTHER: [(&str, &str); 8] = [
    ("file.test", "MX"),
    ("sip.file.test", "NAPTR"),
    ("www.file.test", "A"),
    ("gone.file.test", "A"),
    ("no.no.file.test", "A"),
    ("x.own.wild.file.test", "A"),
    ("x.old.file.test", "A"),
    ("safe.file.test", "DS"),
];

#[cfg(feature = "kubernetes")]
const OBJECTS: &str = "
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: a}
spec: {rules: [{host: '*.apps.lab.test'}, {host: shop.10.0.0.7.nip.io}]}
status: {loadBalancer: {ingress: [{ip: 10.0.0.4}]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: b}
spec: {rules: [{host: waiting.lab.test}]}
";

pub fn signed_question(name: &str, rtype: &str) -> Message {
    let mut query = question(name, rtype);
    query.edns.as_mut().unwrap().set_dnssec_ok(true);
    query
}

/// Has both validators check all of `file.test`.
pub fn check_records(server: &Zonelet, unbound: &Unbound) {
    unbound.expect(&ANSWERS);
    for (name, rtype) in FURTHER {
        let answer = unbound.resolve(name, rtype);
        assert!(answer != "SERVFAIL" && !answer.starts_with("insecure"), "{name}: {answer}");
    }
    let anchor = anchor(server.dns, "file.test", "bind");
    let rows =
        ANSWERS.iter().map(|row| row.split(' ')).map(|mut it| it.next().zip(it.next()).unwrap());
    for (name, rtype) in rows.chain(FURTHER) {
        delv_validates(server.dns, ("file.test", &anchor), name, rtype);
    }
}

#[test]
#[cfg(feature = "kubernetes")]
#[ignore = "needs unbound"]
fn every_kind_of_answer_validates() {
    let folder = Folder::with_config(ZONES);
    folder.write("file.test.zone", RECORDS);
    folder.write("objects.yaml", OBJECTS);
    let server = folder.serve();
    Api(server.http).patch(
        "lab.test",
        &[
            replace("lab.test.", "ALIAS", &["app.10.0.0.5.nip.io."]),
            replace("loop.lab.test.", "ALIAS", &["loop.lab.test."]),
            replace("note.apps.lab.test.", "TXT", &["\"note\""]),
            replace("out.lab.test.", "CNAME", &["10.0.0.6.nip.io."]),
        ],
    );
    Api(server.http).patch("nip.io", &[replace("*.g.10.0.0.8.nip.io.", "A", &["10.0.0.9"])]);
    let zones = ["lab.test", "file.test", "nip.io", "10.in-addr.arpa"];
    let unbound = Unbound::trusting(server.dns, &zones);
    // unbound needs this signature. When it minimises names, it makes the CNAME itself, and 1.17 then fails.
    let below_dname = ask(server.dns, &signed_question("x.old.file.test", "CNAME")).unwrap();
    let types = Vec::from_iter(below_dname.answers.iter().map(|it| u16::from(it.record_type())));
    assert_eq!(types, [39, 46, 5, 46]);
    check_records(&server, &unbound);
    let longest = format!("{0}.{0}.{0}.{1}.lab.test A NXDOMAIN", "x".repeat(63), "y".repeat(52));
    unbound.expect(&[
        "no.lab.test A NXDOMAIN",
        "no.nip.io A NXDOMAIN",
        &longest,
        "lab.test TXT NODATA",
        "lab.test A 10.0.0.5",
        "loop.lab.test TXT NODATA",
        "loop.lab.test A SERVFAIL",
        "note.apps.lab.test MX NODATA",
        "note.apps.lab.test A 10.0.0.4",
        "x.note.apps.lab.test A 10.0.0.4",
        "waiting.lab.test AAAA NODATA",
        "waiting.lab.test A 10.0.0.99",
        "out.lab.test A 10.0.0.6 10.0.0.6.nip.io.",
        "ns.signed.lab.test A 127.0.0.1",
        "ns.plain.lab.test A insecure 127.0.0.1",
        "no.plain.lab.test A insecure NXDOMAIN",
        "shop.10.0.0.7.nip.io AAAA NODATA",
        "shop.10.0.0.7.nip.io A 10.0.0.7",
        "a.b.g.10.0.0.8.nip.io A 10.0.0.9",
        "a.2001-db8--1.nip.io A NODATA",
        "a.2001-db8--1.nip.io AAAA 2001:db8::1",
        "0a000001.nip.io A 10.0.0.1",
        "ip.nip.io A NODATA",
        "ip.nip.io TXT 127.0.0.1",
        "1.0.0.10.in-addr.arpa A NODATA",
        "1.0.0.10.in-addr.arpa PTR 10-0-0-1.nip.io.",
    ]);
    let trusted = anchor(server.dns, "lab.test", "bind");
    for (name, rtype) in [("ns.signed.lab.test", "A"), ("lab.test", "CDS"), ("lab.test", "NSEC")] {
        delv_validates(server.dns, ("lab.test", &trusted), name, rtype);
    }

    // The same validator rejects answers under another key.
    let other = Zonelet::serve(["--sign", "nip.io", "--ephemeral"]);
    let misled = Unbound::start(server.dns, &["nip.io"], &anchor(other.dns, "nip.io", "unbound"));
    misled.expect(&["10.0.0.1.nip.io A SERVFAIL"]);
}

#[test]
#[ignore = "needs unbound"]
fn every_kind_of_denial_validates_under_nsec3() {
    let folder =
        Folder::with_config("sign = ['file.test']\n[[zone]]\nname = 'file.test'\nwritable = true");
    folder.write("file.test.zone", RECORDS);
    let (server, nsec3) = (folder.serve(), serde_json::json!({ "nsec3param": "1 0 1 ab" }));
    super::lab::Api(server.http).expect(204, "PUT", "zones/file.test", &nsec3);
    assert_contains(&super::lab::dig(server.dns, "+dnssec no.file.test"), " NSEC3 1 0 1 AB ");
    check_records(&server, &Unbound::trusting(server.dns, &["file.test"]));
}

#[test]
#[ignore = "needs unbound"]
fn a_name_that_was_denied_validates_once_it_appears() {
    let (server, api, _folder) = start("sign = ['lab.test']");
    let unbound = Unbound::trusting(server.dns, &["lab.test"]);
    unbound.expect(&["a.new.lab.test A NXDOMAIN"]);
    api.patch("lab.test", &[replace("a.new.lab.test.", "A", &["10.0.0.1"])]);
    eventually_eq("10.0.0.1", || {
        let answer = unbound.resolve("a.new.lab.test", "A");
        assert_ne!(answer, "SERVFAIL");
        answer
    });
}

#[test]
#[ignore = "needs dig"]
fn the_flag_is_all_it_takes_and_the_key_outlives_a_restart() {
    let folder = Folder::new();
    let serve = || {
        let mut command = Zonelet::command();
        command.args(["--sign", "nip.io,nowhere.test", "--log-level", "debug"]);
        Zonelet::spawn(command.env("HOME", folder.path(""))).ready()
    };
    let mut first = serve();
    first.process.wait_for_log("nowhere.test is to be signed, but is no zone");
    let [ds, trusted] = ["ds", "bind"].map(|format| anchor(first.dns, "nip.io", format));
    let cds = super::lab::dig(first.dns, "+short +nosplit nip.io CDS");
    assert_eq!(ds, format!("nip.io. IN DS {}", cds.to_lowercase()));
    let server = first.dns.to_string();
    let unsigned = run(zonelet().args(["trust-anchor", "sslip.io", "--server", &server]));
    assert_contains(&unsigned.stderr, "start it with --sign sslip.io");
    first.process.terminate();

    let file = folder.path(".local/state/zonelet/records.redb");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0);
    let second = serve();
    assert_eq!(anchor(second.dns, "nip.io", "ds"), ds);
    delv_validates(second.dns, ("nip.io", &trusted), "10.0.0.1.nip.io", "A");
}

#[test]
fn queries_that_wait_for_signatures_hold_up_no_other() {
    let server = Zonelet::serve(["--sign", "nip.io", "--ephemeral"]);
    let known = signed_question("known.10.0.0.1.nip.io", "A");
    assert_eq!(ask(server.dns, &known).unwrap().answers.len(), 2);
    let [flood, other] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    other.set_read_timeout(Some(PATIENCE)).unwrap();
    // The kernel drops the replies that nobody reads. Each round fits in the server's buffer.
    let mut names = (0..).map(|n| signed_question(&format!("n{n}.nip.io"), "A").to_vec().unwrap());
    let has_overflowed = || !server.get("/metrics").1.contains("zonelet_signing_overflows_total 0");
    for round in 0.. {
        names.by_ref().take(64).for_each(|query| _ = flood.send_to(&query, server.dns).unwrap());
        other.send_to(&known.to_vec().unwrap(), server.dns).unwrap();
        let mut reply = [0; 1232];
        let length = other.recv(&mut reply).unwrap();
        assert_eq!(Message::from_vec(&reply[..length]).unwrap().answers.len(), 2);
        // So the known name overtook a full queue.
        if round % 16 == 15 && has_overflowed() {
            break;
        }
        assert!(round < 5000, "the queue never filled");
    }
    assert_eq!(
        ask(server.dns, &signed_question("new.10.0.0.1.nip.io", "A")).unwrap().answers.len(),
        2
    );
}

#[test]
#[cfg(feature = "kubernetes")]
#[ignore = "needs delv"]
fn replicas_agree_on_one_key_in_the_secret() {
    use super::install::Install;

    let cluster = crate::support::cluster::Cluster::shared();
    let install = Install::without_rights(cluster, "signing");
    let replicas = [(); 2].map(|()| install.spawn(&["--sign", "lab.test"]));
    for replica in &replicas {
        replica.process.wait_for_log("zones cannot be signed yet");
        let reply = ask(replica.dns, &signed_question("ns.lab.test", "A")).unwrap();
        assert_eq!(crate::support::summary(&reply), "SERVFAIL");
        assert_eq!(
            (replica.get("/readyz").0, &*replica.short("ns.lab.test", "A")),
            (503, "127.0.0.1")
        );
    }
    install.grant_rights();
    let [one, two] = replicas.map(Zonelet::ready);
    let trusted = anchor(one.dns, "lab.test", "bind");
    assert_eq!((trusted.lines().count(), &anchor(two.dns, "lab.test", "bind")), (1, &trusted));
    Api(one.http).create_key("beside");
    Api(one.http).patch("lab.test", &[replace("w.lab.test.", "A", &["10.0.0.1"])]);
    let reader = install.spawn(&["--sign", "lab.test", "--write", "off"]).ready();
    for replica in [&one, &two, &reader] {
        replica.wait_for("w.lab.test", "A", "10.0.0.1");
        delv_validates(replica.dns, ("lab.test", &trusted), "w.lab.test", "A");
    }

    let secret = cluster.get("/api/v1/namespaces/signing/secrets/zonelet-tsig-keys").unwrap();
    let stored =
        data_encoding::BASE64.decode(secret["data"]["keys.json"].as_str().unwrap().as_bytes());
    let stored = String::from_utf8(stored.unwrap()).unwrap();
    let private = &stored.split_once("PrivateKey: ").unwrap().1[..40];
    let config_maps = serde_json::json!(install.config_maps()).to_string();
    for shown in [config_maps, one.process.log(), two.process.log(), one.get("/admin/status").1] {
        assert!(!shown.contains(private), "{shown}");
    }
}

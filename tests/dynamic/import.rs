//! `zonelet import`, from real PowerDNS installations.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::process::Command;

use serde_json::json;

use super::comparison::{answer, normalized};
use super::lab::{API_KEY, Api, Folder, SECRET, ZONE_FILE, dig, key_flag, nsupdate, replace};
use super::powerdns::{PowerDns, SCHEMA, create_database};
use crate::support::{Zonelet, assert_contains, run, short, succeed, zonelet};

pub fn import(source: impl AsRef<OsStr>, folder: &Folder) -> Command {
    let mut command = zonelet();
    command.arg("import").arg(source).arg("--output").arg(folder.path("out"));
    command
}

pub fn serve_imported(folder: &Folder) -> Zonelet {
    Zonelet::serve(["--config".into(), folder.path("out/zonelet.toml")])
}

/// Rows as other tools leave them, which PowerDNS's API would not have written.
const OLD_ROWS: &str = "
    INSERT INTO domains (id, name, type) VALUES (50, 'old.test', 'NATIVE'), (51, 'bare.test', 'NATIVE');
    INSERT INTO records (domain_id, name, type, content, ttl, prio) VALUES
      (50, 'old.test', 'SOA', 'ns.old.test first.last@old.test 3 10800 3600 604800 60', 60, 0),
      (51, 'bare.test', 'SOA', 'a b 1 2 3 4 5', 60, NULL),
      (51, 'bare.test', 'TXT', 'no quotes here', 60, NULL),
      (51, 'bare.test', 'TXT', 'v=DKIM1\\; k=rsa', 60, NULL),
      (50, 'old.test', 'MX', 'mail.old.test', 60, 20),
      (50, 'empty.old.test', NULL, NULL, NULL, NULL),
      (50, 'x.empty.old.test', 'CNAME', 'old.test', 60, 0);";

#[test]
#[ignore = "needs sqlite3"]
fn a_database_and_the_api_both_give_the_same_server() {
    let powerdns = PowerDns::start(OLD_ROWS);
    let theirs = powerdns.api;
    theirs.create_zone("a.test.");
    let mut www = replace("www.a.test.", "A", &["10.0.0.1", "10.0.0.2"]);
    www["records"][1]["disabled"] = true.into();
    www["comments"] = json!([{ "content": "why", "account": "who" }]);
    theirs.patch(
        "a.test",
        &[
            www,
            replace("a.test.", "MX", &["10 www.a.test."]),
            replace("null.a.test.", "MX", &["0 ."]),
            replace("_s._tcp.a.test.", "SRV", &["1 2 443 www.a.test."]),
            replace("_n._tcp.a.test.", "SRV", &["0 0 0 ."]),
            replace("*.a.test.", "TXT", &[r#""a\; b" "c""#]),
            replace("alias.a.test.", "ALIAS", &["www.a.test."]),
        ],
    );
    theirs.create_key("acme");
    theirs.set_metadata("a.test", "TSIG-ALLOW-DNSUPDATE", &["acme"]);
    theirs.set_metadata("a.test", "SLAVE-RENOTIFY", &["1"]);
    theirs.expect(204, "PUT", "zones/a.test", &json!({ "soa_edit": "INCEPTION-INCREMENT" }));
    // It never asks this primary, since `secondary` is off.
    let secondary = json!({ "name": "copy.test.", "kind": "Slave", "masters": ["127.0.0.1:1"] });
    theirs.expect(201, "POST", "zones", &secondary);

    for source in [powerdns.folder.path("").display().to_string(), format!("http://{}/", theirs.0)]
    {
        let folder = Folder::new();
        let mut command = import(&source, &folder);
        let report = succeed(
            command.envs(source.starts_with("http").then_some(("PDNS_AUTH_API_KEY", API_KEY))),
        );
        assert_contains(&report, "it was off, but zonelet follows every secondary zone");
        assert!(!report.contains(API_KEY) && !report.contains(SECRET));
        let config = fs::read_to_string(folder.path("out/zonelet.toml")).unwrap();
        assert_contains(
            &config,
            &format!("listen = [\"{}\"]\nhttp = \"{}\"", powerdns.dns, theirs.0),
        );

        let server = serve_imported(&folder);
        let ours = Api(server.http);
        // PowerDNS serves unquoted text, but its API cannot show it.
        if source.starts_with("http") {
            assert_contains(&report, "the zone bare.test.: PowerDNS fails to show it");
        } else {
            assert_eq!(
                answer(server.dns, "bare.test", "TXT"),
                answer(powerdns.dns, "bare.test", "TXT")
            );
        }
        let zone = |api: Api| normalized(&api.get("zones/a.test"));
        assert_eq!(zone(ours), zone(theirs));
        assert_eq!(ours.get("zones/copy.test"), theirs.get("zones/copy.test"));
        assert_eq!(server.short("alias.a.test", "A"), "10.0.0.1");
        for question in [
            "www.a.test A",
            "x.a.test TXT",
            "a.test SOA",
            "old.test SOA",
            "old.test MX",
            "empty.old.test A",
            "x.empty.old.test CNAME",
        ] {
            let (name, rtype) = question.split_once(' ').unwrap();
            assert_eq!(answer(server.dns, name, rtype), answer(powerdns.dns, name, rtype));
        }
        let said = nsupdate(server.dns, &[&key_flag("acme")], "add u.a.test 1 A 10.0.0.3");
        assert_eq!(said, "NOERROR");
        let unsigned = |zone| nsupdate(server.dns, &[], &format!("add v.{zone} 1 A 10.0.0.3"));
        assert_eq!([unsigned("old.test"), unsigned("a.test")], ["NOERROR", "REFUSED"]);
        assert_contains(&dig(server.dns, "a.test AXFR"), "u.a.test. 1 IN A 10.0.0.3");
    }
    let folder = Folder::new();
    let refused =
        run(import(format!("http://{}", theirs.0), &folder).env("ZONELET_API_KEY", "wrong"));
    assert_contains(&refused.stderr, "does not take the API key");
    assert!(refused.code == Some(1) && !folder.path("out").exists());
}

#[test]
#[ignore = "needs sqlite3"]
fn the_bind_backend_becomes_zone_files() {
    let folder = Folder::new();
    let home = folder.path("").display().to_string();
    folder.write(
        "zones/db.a",
        format!("; kept\n{ZONE_FILE}pool LUA A \"pickrandom({{'10.0.0.1'}})\"\n"),
    );
    folder.write("zones/db.b", format!("{ZONE_FILE}$INCLUDE {home}zones/hosts\n"));
    folder.write("zones/hosts", "www 30 TXT \"a;b\"\n");
    folder.write("zones/db.c", format!("{ZONE_FILE}w CNAME a\nw CNAME b\n"));
    folder.write("more.conf", "zone \"b.test\" IN { type native; file \"db.b\"; };\n");
    let named = folder.write(
        "named.conf",
        format!(
            "options {{ directory \"{home}zones\"; }};\ninclude \"{home}more.conf\"; // b.test\n\
         zone \"a.test\" {{ type master; file \"db.a\"; also-notify {{ 127.0.0.1:1; }}; }};\n\
         zone \"c.test\" {{ type master; file \"db.c\"; }};\n\
         zone \"d.test\" {{ type slave; file \"db.d\"; masters {{ 127.0.0.1:1; }}; }};\n"
        ),
    );
    let rows = format!(
        "INSERT INTO tsigkeys VALUES (1, 'xfr', 'hmac-sha256', '{SECRET}');
         INSERT INTO domainmetadata VALUES (1, 'a.test', 'TSIG-ALLOW-AXFR', 'xfr'),
           (2, 'd.test', 'AXFR-MASTER-TSIG', 'xfr');"
    );
    let schema = "/usr/share/pdns-backend-bind/schema/bind-dnssec.schema.sqlite3.sql";
    create_database(&folder.path("bind.db"), schema, &rows);
    let settings =
        format!("launch=bind\nbind-config={}\nbind-dnssec-db={home}bind.db", named.display());
    let powerdns = PowerDns::with(folder, &settings);

    let folder = Folder::new();
    let report = succeed(&mut import(powerdns.folder.path("pdns.conf"), &folder));
    for line in [
        "zone files: 2",
        "db.c:6: error",
        "db.a:6: warning: only PowerDNS runs LUA",
        "the zone c.test.: its file has errors",
    ] {
        assert_contains(&report, line);
    }
    assert_contains(&fs::read_to_string(folder.path("out/zones/a.test.zone")).unwrap(), "; kept");
    let questions =
        [("a.test", "SOA"), ("ns.a.test", "A"), ("www.b.test", "TXT"), ("x.b.test", "A")];
    let expected = questions.map(|(name, rtype)| answer(powerdns.dns, name, rtype));
    drop(powerdns);
    let server = serve_imported(&folder);
    assert_eq!(questions.map(|(name, rtype)| answer(server.dns, name, rtype)), expected);
    assert_eq!(Api(server.http).get("zones/d.test")["masters"][0], "127.0.0.1:1");
    assert_eq!(Api(server.http).get("zones/d.test")["slave_tsig_key_ids"][0], "xfr.");
    assert_eq!(
        Api(server.http).get("zones/a.test/metadata/ALSO-NOTIFY")["metadata"][0],
        "127.0.0.1:1"
    );
    let said = dig(server.dns, &format!("{} a.test AXFR", key_flag("xfr")));
    assert_contains(&said, "XFR size: 4 records");
}

#[test]
#[ignore = "needs pdns_server"]
fn a_server_that_keeps_no_metadata_or_keys_is_read_through_its_api() {
    let (theirs, folder) = (Folder::new(), Folder::new());
    let zone = theirs.write("db.a", ZONE_FILE);
    let named =
        theirs.write("named.conf", format!("zone \"a.test\" {{ type master; file {zone:?}; }};"));
    let settings = format!("launch=bind\nbind-config={}", named.display());
    let powerdns = PowerDns::with(theirs, &settings);
    let mut command = import(format!("http://{}", powerdns.api.0), &folder);
    let report = succeed(command.env("PDNS_AUTH_API_KEY", API_KEY));
    assert_contains(&report, "the TSIG keys: the API does not show any");
    assert_eq!(serve_imported(&folder).short("ns.a.test", "A"), "10.9.9.9");
}

#[test]
#[ignore = "needs sqlite3"]
fn settings_are_translated_or_listed() {
    let folder = Folder::new();
    let rows = "PRAGMA foreign_keys = 0;
        INSERT INTO domains (id, name, type) VALUES (1, 'g.10.0.0.1.nip.io', 'MASTER');
        INSERT INTO domainmetadata VALUES (1, 1, 'TSIG-ALLOW-DNSUPDATE', 'acme');
        INSERT INTO cryptokeys VALUES (1, 1, 257, 1, 1, 'private');
        INSERT INTO records (domain_id, name, type, content, ttl) VALUES
          (1, 'g.10.0.0.1.nip.io', 'SOA', 'ns.test h.test 9', 60),
          (1, 'a.g.10.0.0.1.nip.io', 'A', 'not an address', 60), (1, 'b.other', 'A', '10.0.0.1', 60),
          (1, 'c.g.10.0.0.1.nip.io', 'A', '10.0.0.1', 60), (1, 'c.g.10.0.0.1.nip.io', 'A', '10.0.0.2', 90),
          (7, 'orphan.test', 'A', '10.0.0.1', 60);";
    create_database(&folder.path("copy.db"), SCHEMA, rows);
    let settings = "\u{feff}# a comment\nlaunch=\nlaunch+=gsqlite3\nlaunch+=gmysql\ngsqlite3-database=/elsewhere\n\
        gmysql-password=hunter2\nLocal-Port = 53\napi\napi-key=a#b # the key\nprimary=yes\n\
        also-notify=127.0.0.1:1,\\\n  127.0.0.2:1\nallow-axfr-ips=10.0.0.0/8\ninclude-dir=pdns.d\n\
        webserver-address=0.0.0.0\nlog-dns-details=yes\n";
    let source = folder.write("pdns.conf", settings.replace('\n', "\r\n"));
    folder.write("pdns.d/a.conf", "local-port=5053\nallow-axfr-ips+=::1\n");
    folder.write("pdns.d/b.conf.bak", "local-port=1\n");

    assert_contains(&run(&mut import(&source, &folder)).stderr, "name a copy with --database");
    let report = succeed(import(&source, &folder).arg("--database").arg(folder.path("copy.db")));
    for line in [
        "the backend gmysql",
        "the setting gmysql-password (",
        "pdns.conf:16): it is not translated",
        "NOTIFY to each zone's name servers",
        "a DNSSEC key of g.10.0.0.1.nip.io.: the private key lacks",
        "the metadata TSIG-ALLOW-DNSUPDATE",
        "a.g.10.0.0.1.nip.io A not an address",
        "b.other. A: the name is outside the zone",
        "the TTL 90 in c.g",
        "orphan.test",
    ] {
        assert_contains(&report, line);
    }
    assert!(!report.contains("hunter2"));
    let read = |name: &str| fs::read_to_string(folder.path(name)).unwrap();
    assert_eq!([read("out/report.txt"), read("out/api-key")], [report, "a#b\n".into()]);
    for line in [
        r#"listen = ["0.0.0.0:5053", "[::]:5053"]"#,
        r#"http = "0.0.0.0:8081""#,
        r#"api-allow-from = ["127.0.0.0/8", "::1/128"]"#,
        r#"synthesize = ["nip.io"]"#,
        r#"allow-transfer = ["10.0.0.0/8", "::1/128"]"#,
        r#"notify = ["127.0.0.1:1", "127.0.0.2:1"]"#,
    ] {
        assert_contains(&read("out/zonelet.toml"), line);
    }
    let server = serve_imported(&folder);
    assert_eq!(
        server.short("g.10.0.0.1.nip.io", "SOA"),
        "ns.test. h.test. 9 10800 3600 604800 3600"
    );
    assert_contains(&run(&mut import(&source, &folder)).stderr, "is not empty");
}

#[test]
#[ignore = "needs sqlite3"]
fn lua_wildcards_aliases_shuffling_and_the_default_soa_edit_carry_over() {
    let rows = r#"
        INSERT INTO domains (id, name, type) VALUES (1, 'a.test', 'NATIVE'), (2, '10.in-addr.arpa', 'NATIVE');
        INSERT INTO records (domain_id, name, type, content, ttl) VALUES
          (1, 'a.test', 'SOA', 'ns.test h.test 0 1 2 3 4', 60), (2, '10.in-addr.arpa', 'SOA', 'ns.test h.test 0 1 2 3 4', 60),
          (1, '*.ip.a.test', 'LUA', 'A "createForward()"', 30), (1, 'fixed.ip.a.test', 'A', '10.9.9.9', 60),
          (2, '*.0.10.in-addr.arpa', 'LUA', 'PTR "createReverse(''%5%.ip.a.test'')"', 60),
          (2, '1.0.0.10.in-addr.arpa', 'PTR', 'gateway.a.test', 60), (1, 'up.a.test', 'LUA', 'A "ifportup(1, {})"', 60),
          (1, 'a.test', 'ALIAS', 'outside.example', 60), (1, 'w.a.test', 'A', '10.0.0.1', 60), (1, 'w.a.test', 'A', '10.0.0.2', 60);"#;
    let (folder, resolver) =
        (Folder::new(), Zonelet::serve(["--record", "outside.example 192.0.2.1"]));
    create_database(&folder.path("db"), SCHEMA, rows);
    let settings = format!(
        "launch=gsqlite3\ngsqlite3-database={}\nenable-lua-records=yes\nexpand-alias=yes\nresolver={}\n\
         default-soa-edit=INCEPTION-INCREMENT",
        folder.path("db").display(),
        resolver.dns
    );
    let powerdns = PowerDns::with(folder, &settings);
    let folder = Folder::new();
    let report = succeed(&mut import(powerdns.folder.path("pdns.conf"), &folder));
    assert_contains(&report, "up.a.test LUA A");
    let server = serve_imported(&folder);
    server.wait_for("a.test", "A", "192.0.2.1");
    for (name, rtype) in [
        ("a.test", "SOA"),
        ("10.1.2.3.ip.a.test", "A"),
        ("10-1-2-3.ip.a.test", "A"),
        ("fixed.ip.a.test", "A"),
        ("1.0.0.10.in-addr.arpa", "PTR"),
        ("3.2.0.10.in-addr.arpa", "PTR"),
    ] {
        assert_eq!(server.short(name, rtype), short(powerdns.dns, name, rtype), "{name}");
    }
    let firsts: BTreeSet<_> =
        (0..60).map(|_| server.ask("w.a.test", "A").answers[0].to_string()).collect();
    assert_eq!(firsts.len(), 2);
}

#[test]
fn a_wrong_source_is_named_and_nothing_is_written() {
    let folder = Folder::new();
    folder.write("loop.conf", "include \"loop.conf\";");
    for (settings, expected) in [
        ("launch=gmysql", "give the URL of the running server's API"),
        ("", "launches no backend"),
        ("launch=\"bind\"", "pdns.conf:1) has quotes"),
        ("launch=bind\nSQLite format 3", "pdns.conf:2: error: this is not a PowerDNS setting"),
        ("SQLite format 3\0", "give this file with --database"),
        ("launch=bind\nlocal-port=dns", "pdns.conf:2) must be a port number"),
        ("launch=bind\nbind-config=loop.conf", "does a file include itself"),
        ("launch=gsqlite3\ngsqlite3-database=loop.conf", "cannot be read as PowerDNS's database"),
    ] {
        let ran = run(&mut import(folder.write("pdns.conf", settings), &folder));
        assert_contains(&ran.stderr, expected);
        assert!(ran.code == Some(1) && !folder.path("out").exists());
    }
    assert_contains(&run(&mut import("127.0.0.1:1", &folder)).stderr, "as http://HOST:PORT");
}

#[test]
#[ignore = "needs sqlite3"]
fn a_server_without_an_api_gets_a_private_one() {
    let folder = Folder::new();
    let rows = "INSERT INTO domains (id, name, type) VALUES (1, 'a.test', 'NATIVE');";
    create_database(&folder.path("db"), SCHEMA, rows);
    let settings =
        "launch=gsqlite3\ngsqlite3-database=db\nwebserver-address=0.0.0.0\napi-key=unused";
    let report = succeed(&mut import(folder.write("pdns.conf", settings), &folder));
    assert_contains(&report, "a random one is in the file api-key");
    assert_contains(&report, "serving a.test.: it has no SOA");
    let read = |name: &str| fs::read_to_string(folder.path(name)).unwrap();
    assert_contains(&read("out/zonelet.toml"), "http = \"127.0.0.1:8081\"");
    assert_eq!(read("out/api-key").trim().len(), 48);
}

/// Imports two databases, of which `--database` names the first.
fn import_two_databases(folder: &Folder, settings: &str) -> String {
    let first = format!(
        r#"INSERT INTO domains (id, name, type) VALUES (1, 'a.test', 'NATIVE');
        INSERT INTO tsigkeys VALUES (1, 'acme', 'hmac-sha256', '{SECRET}');
        INSERT INTO domainmetadata VALUES (1, 1, 'TSIG-ALLOW-DNSUPDATE', 'acme');
        INSERT INTO records (domain_id, name, type, content, ttl, disabled) VALUES
          (1, 'a.test', 'SOA', 'ns.test h.test 1', 60, 0), (1, '*.ip.a.test', 'LUA', 'A "createForward()"', 60, 0),
          (1, 'w.a.test', 'A', '10.0.0.1', 60, 1), (1, 'w.a.test', 'CNAME', 'old.test', 60, 1),
          (1, 'w.a.test', 'CNAME', 'new.test', 60, 0);"#
    );
    let second = "INSERT INTO domains (id, name, type) VALUES (1, 'b.test', 'NATIVE');
        INSERT INTO records (domain_id, name, type, content, ttl) VALUES (1, 'b.test', 'SOA', 'ns.test h.test 1', 60);";
    create_database(&folder.path("first.db"), SCHEMA, &first);
    create_database(&folder.path("second.db"), SCHEMA, second);
    let settings = format!(
        "launch=gsqlite3,gsqlite3:second\ngsqlite3-second-database=second.db\ndnsupdate=yes\n{settings}"
    );
    let mut command = import(folder.write("pdns.conf", settings), folder);
    succeed(command.arg("--database").arg(folder.path("first.db")))
}

#[test]
#[ignore = "needs sqlite3"]
fn a_disabled_record_gives_way_to_one_that_is_served() {
    let folder = Folder::new();
    let report = import_two_databases(&folder, "");
    assert_contains(&report, "the disabled w.a.test. CNAME old.test");
    assert_contains(&report, "w.a.test. A: a CNAME cannot stand beside");
    assert_eq!(serve_imported(&folder).short("w.a.test", "CNAME"), "new.test.");
}

#[test]
#[ignore = "needs sqlite3"]
fn nobody_may_update_more_than_before() {
    for (settings, in_zone_without_keys) in
        [("", "NOERROR"), ("dnsupdate-require-tsig=yes", "REFUSED")]
    {
        let folder = Folder::new();
        import_two_databases(&folder, settings);
        let server = serve_imported(&folder);
        let update = |flags: &[&str], zone| {
            nsupdate(server.dns, flags, &format!("zone {zone}\nadd u.{zone} 1 TXT x"))
        };
        let signed = update(&[&key_flag("acme")], "ip.a.test");
        assert_eq!(signed, "NOERROR");
        assert_eq!(update(&[], "ip.a.test"), "REFUSED");
        assert_eq!(update(&[], "b.test"), in_zone_without_keys);
    }
}

/// Zones of each kind, with each way to allow an update or a transfer.
const VARIED_ROWS: &str = r#"
    INSERT INTO domains (id, name, type) VALUES (1, 'open.test', 'NATIVE'), (2, 'keyed.test', 'MASTER'),
      (3, 'listed.test', 'NATIVE'), (4, 'in.open.test', 'NATIVE');
    INSERT INTO records (domain_id, name, type, content, ttl)
      SELECT id, name, 'SOA', 'ns.test h.test 5 60 60 600 30', 60 FROM domains
      UNION SELECT id, name, 'NS', 'ns.test', NULL FROM domains;
    INSERT INTO records (domain_id, name, type, content, ttl, prio, disabled) VALUES
      (1, 'w.open.test', 'A', '10.0.0.1', NULL, 0, 0), (1, 'w.open.test', 'A', '10.0.0.2', NULL, 0, 1),
      (1, 'w.open.test', 'AAAA', '2001:DB8::0:1', 7, 0, 0), (1, 'off.open.test', 'A', '10.0.0.3', 7, 0, 1),
      (1, 'open.test', 'MX', 'w.open.test', 7, 10, 0), (1, 'open.test', 'CAA', '0 issue "ca.test"', 7, 0, 0),
      (1, 'c.open.test', 'CNAME', 'w.open.test', 7, 0, 0), (1, '*.any.open.test', 'TXT', '"a" "b\; c"', 7, 0, 0),
      (1, '_s._tcp.open.test', 'SRV', '1 443 w.open.test', 7, 2, 0), (1, 'any.open.test', NULL, NULL, NULL, NULL, 0),
      (1, '_tcp.open.test', NULL, NULL, NULL, NULL, 0), (1, 'sub.open.test', 'NS', 'ns.sub.open.test', 7, 0, 0),
      (1, 'ns.sub.open.test', 'A', '10.0.0.53', 7, 0, 0), (1, 'in.open.test', 'NS', 'ns.test', 900, 0, 0),
      (2, 'w.keyed.test', 'TXT', 'bare', 0, 0, 0), (4, 'w.in.open.test', 'PTR', 'w.open.test', 7, 0, 0);
    INSERT INTO domainmetadata (domain_id, kind, content) VALUES (2, 'TSIG-ALLOW-AXFR', 'xfr'),
      (2, 'TSIG-ALLOW-DNSUPDATE', 'acme'), (3, 'ALLOW-AXFR-FROM', '127.0.0.2/32'),
      (3, 'ALLOW-DNSUPDATE-FROM', '127.0.0.2/32');
    INSERT INTO tsigkeys (name, algorithm, secret) VALUES ('xfr', 'hmac-sha256', 'SECRET'), ('acme', 'hmac-sha256', 'SECRET');"#;

/// The answers for all names in [`VARIED_ROWS`], and what each client may transfer and update.
fn behaviour(server: std::net::SocketAddr) -> Vec<String> {
    let mut seen = Vec::new();
    let names = VARIED_ROWS.split('\'').filter(|it| it.ends_with(".test") && !it.contains(' '));
    for name in BTreeSet::from_iter(names.filter(|it| *it != "ns.test")) {
        for name in [name.replace('*', "x"), format!("no.{name}")] {
            for rtype in ["A", "AAAA", "CAA", "CNAME", "MX", "NS", "PTR", "SOA", "SRV", "TXT"] {
                seen.push(format!("{name} {rtype}: {}", answer(server, &name, rtype)));
            }
        }
    }
    let clients = [(1, None), (2, None), (1, Some("acme")), (1, Some("xfr")), (2, Some("xfr"))];
    let zones = ["open.test", "keyed.test", "listed.test"];
    let pairs = || zones.into_iter().flat_map(|zone| clients.map(|client| (zone, client)));
    for (zone, (host, key)) in pairs() {
        let flag = key.map(key_flag).unwrap_or_default();
        let said = dig(server, &format!("-b127.0.0.{host} {flag} {zone} AXFR"));
        let records = said.contains("XFR size").then(|| super::transfers::transferred(&said));
        seen.push(format!("AXFR of {zone} by {host} {key:?}: {records:?}"));
    }
    for (zone, (host, key)) in pairs() {
        let script = format!("local 127.0.0.{host}\nzone {zone}\nadd u.{zone} 1 A 10.0.0.1");
        let flag = key.map(key_flag);
        let said = nsupdate(server, &Vec::from_iter(flag.as_deref()), &script);
        seen.push(format!("UPDATE of {zone} by {host} {key:?}: {}", said == "NOERROR"));
    }
    seen
}

#[test]
#[ignore = "needs sqlite3"]
fn answers_transfers_and_permissions_stay_the_same() {
    for settings in ["dnsupdate=yes\nallow-dnsupdate-from=127.0.0.1", "disable-axfr=yes"] {
        let (theirs, folder) = (Folder::new(), Folder::new());
        create_database(&theirs.path("db"), SCHEMA, &VARIED_ROWS.replace("SECRET", SECRET));
        let settings = format!(
            "launch=gsqlite3\ngsqlite3-database={}\ngsqlite3-dnssec=yes\ndefault-ttl=900\n\
             allow-axfr-ips=127.0.0.1\n{settings}",
            theirs.path("db").display()
        );
        let powerdns = PowerDns::with(theirs, &settings);
        let report = succeed(&mut import(powerdns.folder.path("pdns.conf"), &folder));
        for harmless in ["gsqlite3-dnssec", "default-ttl", "cache-ttl", "socket-dir"] {
            assert!(!report.contains(harmless), "{report}");
        }
        let server = serve_imported(&folder);
        let both = behaviour(powerdns.dns).into_iter().zip(behaviour(server.dns));
        let differences = Vec::from_iter(both.filter(|(theirs, ours)| theirs != ours));
        assert!(differences.is_empty(), "{differences:#?}");
    }
}

#[test]
#[ignore = "needs sqlite3"]
fn a_copy_is_read_with_its_log_or_says_that_it_lacks_one() {
    let folder = Folder::new();
    let source = folder.write("pdns.conf", "launch=gsqlite3");
    let copy = |name: &str, files: &[&str]| {
        let copies = files.iter().map(|end| format!(".shell cp db{end} {name}{end}"));
        Vec::from_iter(copies)
    };
    let add = |zone| vec![format!("INSERT INTO domains (name, type) VALUES ('{zone}', 'NATIVE');")];
    create_database(&folder.path("db"), SCHEMA, "PRAGMA journal_mode = WAL;");
    let steps = [
        add("a.test"),
        copy("none", &[""]),
        vec!["PRAGMA wal_checkpoint;".into()],
        add("b.test"),
        copy("behind", &[""]),
        copy("whole", &["", "-wal"]),
    ];
    let mut sqlite = Command::new(crate::support::program("sqlite3"));
    succeed(sqlite.current_dir(folder.path("")).arg("db").args(steps.concat()));
    let import =
        |name| run(import(&source, &Folder::new()).arg("--database").arg(folder.path(name)));
    assert_contains(&import("none").stderr, "keeps its latest changes in");
    for _ in 0..2 {
        assert_contains(&import("behind").stdout, "behind-wal is missing");
    }
    let report = import("whole").stdout;
    assert!(report.contains("stored zones: 2") && !report.contains("-wal"), "{report}");
}

#[test]
#[ignore = "needs sqlite3"]
fn a_trial_has_nobody_to_notify() {
    let folder = Folder::new();
    let rows = "INSERT INTO domains (id, name, type) VALUES (1, 'a.test', 'MASTER');
        INSERT INTO domainmetadata VALUES (1, 1, 'ALSO-NOTIFY', '127.0.0.1:1');";
    create_database(&folder.path("db"), SCHEMA, rows);
    let settings = format!(
        "launch=gsqlite3\ngsqlite3-database=db\nprimary=yes\nalso-notify=127.0.0.1:1\napi\napi-key={API_KEY}"
    );
    succeed(import(folder.write("pdns.conf", settings), &folder).arg("--trial"));
    let config = fs::read_to_string(folder.path("out/zonelet.toml")).unwrap();
    assert_contains(&config, "notify = []");
    assert_contains(&config, r#"listen = ["127.0.0.1:1053"]"#);
    assert_eq!(Api(serve_imported(&folder).http).get("zones/a.test/metadata"), json!([]));
}

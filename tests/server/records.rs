//! Records without a zone file: `--record`, `--hosts-file`, `set`, `unset` and `list`.

use super::Files;
use crate::support::*;

#[test]
fn a_record_outside_every_zone_overrides_only_its_own_name() {
    let upstream = Zonelet::serve(["--record=*.example 192.0.2.1", "--record=*.example TXT real"]);
    let flags = [
        "--zone=lab",
        "--record=*.test 127.0.0.1 ::1",
        "--record=a.b.test 10.0.0.1",
        "--record=db.example 10.0.0.2",
        "--record=www.example cname db.example",
        "--record=mail.lab MX 10 db.example",
        "--record=mail.lab TXT v=spf1, and  more",
    ];
    let alone = Zonelet::serve(flags);
    let server = Zonelet::serve([&flags[..], &["--forward", &upstream.dns.to_string()]].concat());
    for (name, rtype, without_upstream, with_it) in [
        ("x.y.test", "A", "127.0.0.1", None),
        ("x.b.test", "AAAA", "::1", None),
        ("a.b.test", "A", "10.0.0.1", None),
        ("www.example", "A", "10.0.0.2 db.example.", None),
        ("mail.lab", "MX", "10 db.example.", None),
        ("mail.lab", "TXT", "v=spf1, and  more", None),
        ("db.example", "AAAA", "NODATA", None),
        ("db.example", "TXT", "NODATA", Some("real")),
        ("x.db.example", "A", "REFUSED", Some("192.0.2.1")),
        ("other.example", "A", "REFUSED", Some("192.0.2.1")),
    ] {
        assert_eq!(resolve(alone.dns, name, rtype), without_upstream, "{name} {rtype}");
        assert_eq!(
            resolve(server.dns, name, rtype),
            with_it.unwrap_or(without_upstream),
            "{name} {rtype}"
        );
    }
    assert_contains(&server.get("/admin/explain?name=x.test").1, "record '*.test 127.0.0.1 ::1'");
    assert_contains(&server.get("/admin/status").1, "\"conflict_count\":0");

    for (records, cause) in [
        (&["a.test"][..], "write NAME [TYPE] VALUE"),
        (&["a.test 10.0.0.256"], "is neither addresses nor a type"),
        (&["a.test MX mail"], "a.test. MX:"),
        (&["a.test 10.0.0.1", "a.test CNAME b"], "a.test has a CNAME beside other records"),
    ] {
        let ran =
            run(zonelet().arg("check").args(records.iter().map(|it| format!("--record={it}"))));
        assert_eq!(ran.code, Some(1));
        assert_contains(&ran.stderr, cause);
    }
}

#[test]
fn a_hosts_file_gives_names_and_pointers_and_is_followed() {
    let files = Files::new();
    let text = "\u{feff}# lab\r\n10.0.0.1\tDB.lab db  # first\r\n10.0.0.1 later.lab\r\n\
                fe80::1%lo0 link\r\n0.0.0.0 ads.example\r\n10.0.0.3 a,b\r\nweb 10.0.0.2\r\n";
    let hosts = files.write("hosts", text);
    let server = Zonelet::serve(["--zone=lab", "--hosts-file", &hosts]);
    let link = format!("1.{}8.e.f.ip6.arpa", "0.".repeat(28));
    for (name, rtype, answer) in [
        ("db.lab", "A", "10.0.0.1"),
        ("db", "A", "10.0.0.1"),
        ("1.0.0.10.in-addr.arpa", "PTR", "db.lab."),
        (&link, "PTR", "link."),
        ("link", "AAAA", "REFUSED"),
        ("ads.example", "A", "0.0.0.0"),
        ("0.0.0.0.in-addr.arpa", "PTR", "REFUSED"),
    ] {
        assert_eq!(server.short(name, rtype), answer, "{name}");
    }
    assert_contains(&server.get("/admin/explain?name=later.lab").1, "hosts:3");
    assert_contains(&server.process.wait_for_log("hosts:6: error"), "separate names by spaces");
    assert_contains(&server.process.wait_for_log("hosts:7: error"), "write ADDRESS NAME");

    files.write("hosts", "10.0.0.2 web\n");
    server.wait_for("web", "A", "10.0.0.2");
    assert_eq!(["db.lab", "db"].map(|name| server.short(name, "A")), ["NXDOMAIN", "REFUSED"]);
}

#[test]
fn a_hosts_file_loses_only_its_bad_words() {
    let files = Files::new();
    let joined = "\u{feff}0.0.0.0 0.0.0.0\n\u{feff}# a second list\n\u{feff}0.0.0.0 ads.example\n\
                  ::1 localhost\nfe80::1%lo0 localhost\n";
    let check =
        |text: &str| run(zonelet().args(["check", "--hosts-file", &files.write("hosts", text)]));
    assert_eq!(check(joined).stderr, "");
    let crowded: String =
        (0..4001).map(|it| format!("10.1.{}.{} big\n", it / 256, it % 256)).collect();
    assert_contains(
        &check(&crowded).stderr,
        "hosts:1: error: a name here has more addresses than fit",
    );
    let errors = check(&format!("{joined}10.0.0.7 files(old) nas\n")).stderr;
    assert!(
        errors.contains("hosts:6: error: \"files(old)\" is skipped") && errors.lines().count() == 2,
        "{errors}"
    );

    let server = Zonelet::serve(["--hosts-file", &files.path("hosts").display().to_string()]);
    let asked = [
        ("ads.example", "A"),
        ("localhost", "AAAA"),
        ("nas", "A"),
        ("7.0.0.10.in-addr.arpa", "PTR"),
    ];
    assert_eq!(
        asked.map(|(name, rtype)| server.short(name, rtype)),
        ["0.0.0.0", "::1", "10.0.0.7", "nas."]
    );
}

#[test]
fn a_folder_of_hosts_files_is_united_whatever_their_size_and_zones() {
    let (files, settings) = (Files::new(), Files::new());
    let list = |address: &str, more: &str| {
        (0..5000).map(|it| format!("{address} ad{it}.example\n")).collect::<String>() + more
    };
    files
        .write("a", list("0.0.0.0", "0.0.0.0 only.example db.lab *.wild.example parent.example\n"));
    files.write("b", list("0.0.0.0", ":: ad1.example\n"));
    files.write("small", "10.0.0.1 ad2.example x.parent.example\n10.0.0.1 db.lab\n");
    files.write("small~", "10.0.0.66 ad2.example\n");
    let (config, folder) = (settings.write("z.toml", ""), files.path("").display().to_string());
    let server = Zonelet::serve([
        "--config",
        &config,
        "--hosts-file",
        &folder,
        "--record=ad3.example TXT t",
    ]);
    let rows = [
        ("ad0.example", "A", "0.0.0.0"),
        ("ad0.example", "AAAA", "NODATA"),
        ("ad1.example", "A", "0.0.0.0"),
        ("ad1.example", "AAAA", "::"),
        ("ad2.example", "A", "0.0.0.0 10.0.0.1"),
        ("ad3.example", "A", "0.0.0.0"),
        ("ad3.example", "TXT", "t"),
        ("parent.example", "A", "0.0.0.0"),
        ("x.wild.example", "A", "0.0.0.0"),
        ("db.lab", "A", "0.0.0.0 10.0.0.1"),
    ];
    for (zones, absent) in [("", "REFUSED"), ("'lab', 'example'", "NXDOMAIN"), ("", "REFUSED")] {
        settings.write("z.toml", format!("zones = [{zones}]"));
        server.wait_for("no.example", "A", absent);
        for (name, rtype, answer) in rows {
            assert_eq!(server.short(name, rtype), answer, "{name} {rtype} with {zones}");
        }
        assert_contains(
            &server.get("/admin/explain?name=only.example").1,
            &format!("hosts file {folder}a:5001"),
        );
        assert_contains(&server.get("/admin/records?search=/small").1, "\"total\":4,");
        let listed: Vec<serde_json::Value> =
            serde_json::from_str(&server.get("/admin/list?zone=ad0.example").1).unwrap();
        assert_eq!(listed.len(), 1);
    }
    files.write("new", "10.0.0.2 new.example\n");
    std::fs::remove_file(files.path("a")).unwrap();
    server.wait_for("new.example", "A", "10.0.0.2");
    server.wait_for("only.example", "A", "REFUSED");
}

#[test]
#[cfg(target_os = "linux")]
fn a_block_list_takes_less_than_80_bytes_a_name() {
    const NAMES: usize = 200_000;
    let files = Files::new();
    let [small, large] = [1, NAMES].map(|count| {
        let list: String =
            (0..count).map(|it| format!("0.0.0.0 ad{it}.site{it}.example\n")).collect();
        let server = Zonelet::serve(["--hosts-file", &files.write("list", list)]);
        assert_eq!(server.short(&format!("ad{0}.site{0}.example", count - 1), "A"), "0.0.0.0");
        server.process.mebibytes("VmHWM:") * f64::from(1 << 20)
    });
    assert!(large - small < 80.0 * NAMES as f64, "{small} bytes and {large}");
}

#[test]
fn a_file_of_another_kind_is_told_where_it_goes() {
    let files = Files::new();
    for (text, advice) in [
        ("# hosts\n127.0.0.1 localhost\n", "give it with --hosts-file"),
        ("# PowerDNS\napi=yes\nlaunch=gsqlite3\n", "convert it with zonelet import"),
    ] {
        for flag in ["--zone-file", "--config"] {
            let ran = run(zonelet().args(["check", flag, &files.write("file", text)]));
            assert_eq!(ran.code, Some(1));
            assert_contains(&ran.stderr, advice);
        }
    }
}

#[test]
fn set_unset_and_list_change_a_running_server() {
    let mut command = Zonelet::command();
    command.args(["--ephemeral", "--zone=lab", "--record=fixed.lab 10.0.0.9"]);
    let server = Zonelet::spawn(command.env("ZONELET_API_KEY", "key")).ready();
    let files = Files::new();
    let call = |line: &str| {
        let mut command = zonelet();
        command.args(line.split(' ')).args(["--http", &server.http.to_string()]);
        let ran = run(command.env("XDG_CONFIG_HOME", files.path("")));
        assert_eq!(ran.code, Some(i32::from(!ran.stderr.is_empty())));
        ran.stdout + &ran.stderr
    };
    assert_contains(&call("list"), "fixed.lab. 5 IN A 10.0.0.9");
    assert_contains(&call("set db.lab 10.0.0.1"), "API key is needed");
    std::fs::create_dir(files.path("zonelet")).unwrap();
    files.write("zonelet/api-key", "wrong\n");
    assert_contains(&call("set db.lab 10.0.0.1"), "has another API key");
    files.write("zonelet/api-key", "key\n");

    assert_eq!(
        call("set db.lab 10.0.0.1 fd00::1 --ttl 30"),
        "db.lab. 30 IN A 10.0.0.1\ndb.lab. 30 IN AAAA fd00::1\n"
    );
    assert_eq!(call("set db.lab mx 10 mail.lab"), "db.lab. 5 IN MX 10 mail.lab.\n");
    assert_eq!(call("set *.apps.lab CNAME db.lab"), "*.apps.lab. 5 IN CNAME db.lab.\n");
    assert_eq!(server.short("x.apps.lab", "A"), "10.0.0.1 db.lab.");
    assert_contains(&call("set db.lab CNAME other.lab"), "a CNAME cannot stand beside");
    assert_eq!(call("set db.example.com 10.0.0.1"), "db.example.com. 5 IN A 10.0.0.1\n");
    assert_eq!(call("unset db.example.com"), "removed db.example.com. A\n");

    assert_eq!(call("unset db.lab AAAA"), "removed db.lab. AAAA\n");
    assert_eq!(call("list db.lab"), "db.lab. 30 IN A 10.0.0.1\ndb.lab. 5 IN MX 10 mail.lab.\n");
    let listed: serde_json::Value = serde_json::from_str(&call("list fixed.lab --json")).unwrap();
    assert_eq!(
        listed,
        serde_json::json!([{ "name": "fixed.lab.", "type": "A", "ttl": 5, "value": "10.0.0.9" }])
    );
    assert_eq!(call("unset db.lab"), "removed db.lab. A\nremoved db.lab. MX\n");
    assert_eq!(server.short("db.lab", "A"), "NXDOMAIN");
    assert_contains(&call("unset fixed.lab"), "has no such written record");
    assert_contains(&call("list example.com"), "outside every zone");
}

#[test]
fn a_variable_holds_a_record_on_each_line() {
    let lines = "a.test 10.0.0.1\r\n\nb.test 10.0.0.2\n";
    let server = Zonelet::spawn(Zonelet::command().env("ZONELET_RECORD", lines)).ready();
    assert_eq!(["a.test", "b.test"].map(|name| server.short(name, "A")), ["10.0.0.1", "10.0.0.2"]);
}

//! `explain`, `wait` and `doctor`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use super::Files;
use crate::support::*;

/// An Ingress with one host, and an address unless that is empty.
pub fn ingress(namespace: &str, name: &str, host: &str, address: &str) -> String {
    let status = if address.is_empty() { String::new() } else { format!("{{ip: {address}}}") };
    format!(
        "---\napiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata: {{namespace: {namespace}, name: {name}}}\n\
         spec: {{rules: [{{host: '{host}'}}]}}\nstatus: {{loadBalancer: {{ingress: [{status}]}}}}\n"
    )
}

fn lab(files: &Files) -> Zonelet {
    let manifests = [
        ingress("team", "web", "web.lab", "10.0.0.1"),
        ingress("zoo", "late", "web.lab", "10.0.0.2"),
        ingress("team", "db", "db.lab", "10.0.0.3"),
        ingress("team", "apps", "*.apps.lab", "10.0.0.4"),
        ingress("team", "shop", "shop.lab", ""),
        ingress("team", "spelled", "a.10.0.0.5.nip.io", "10.96.0.1"),
        ingress("team", "typo", "typo.lab", "10.0.0.999"),
        ingress("team", "away", "app.team.example", "10.0.0.6"),
    ];
    let zone = files.zone("lab", "db A 10.0.0.7\nwww CNAME x.apps\nsub NS ns.example.");
    let spelled = files.zone("g.10.0.0.1.nip.io", "* CNAME db.lab.\napp TXT t");
    let config = "[[zone]]\nname = 'dotted.test'\nsynthesize = true\nforms = ['dotted']";
    Zonelet::serve([
        "--config",
        &files.write("z.toml", config),
        "--zone-file",
        &format!("{zone},{spelled}"),
        "--manifests",
        &files.write("all.yaml", manifests.concat()),
    ])
}

#[test]
fn explain_names_the_rule_the_source_and_the_losers() {
    let files = Files::new();
    let server = lab(&files);
    let explain = |arguments: &str| {
        succeed(
            zonelet()
                .args(["explain", "--http", &server.http.to_string()])
                .args(arguments.split(' ')),
        )
    };
    for (arguments, parts) in [
        (
            "web.lab",
            &[
                "web.lab. 5 IN A 10.0.0.1",
                "from    Ingress team/web (",
                "all.yaml:",
                "10.0.0.2 of Ingress zoo/late",
            ][..],
        ),
        (
            "web.lab",
            &["all.yaml:2), which ranks the same and is no older", "alphabet", "remove one"],
        ),
        ("https://web.lab:8443/cart", &["web.lab. 5 IN A 10.0.0.1"]),
        ("web.lab/cart", &["web.lab. 5 IN A 10.0.0.1"]),
        ("192.0.2.80", &["80.2.0.192.in-addr.arpa. PTR"]),
        ("typo.lab", &["its target \"10.0.0.999\" is invalid"]),
        ("wwww.lab", &["did you mean www.lab?"]),
        ("www.lba", &["did you mean www.lab?"]),
        ("db.lab", &["lab.zone:5, which ranks", "lost    db.lab. A 10.0.0.3", "ranks higher"]),
        (
            "www.lab",
            &["lab.zone:6", "the wildcard *.apps.lab covers it", "from    Ingress team/apps"],
        ),
        (
            "shop.lab",
            &[
                "NXDOMAIN",
                "Ingress team/shop has this host, but no address yet",
                "--fallback-address",
            ],
        ),
        ("a.10.0.0.5.nip.io", &["it spells 10.0.0.5 in the dotted form", "--prefer status"]),
        (
            "app.team.example",
            &["REFUSED", "--zone team.example would serve it", "Ingress team/away"],
        ),
        ("web.lab aaaa", &["NOERROR, no records", "hint    it has A"]),
        ("wbe.lab", &["did you mean web.lab?"]),
        ("x.sub.lab", &["sub.lab is delegated", "lab.zone:7"]),
        ("app.g.10.0.0.1.nip.io", &["it spells 10.0.0.1", "holds records inherits no CNAME"]),
        ("a\\!b.lab", &["a\\!b.lab. A: NXDOMAIN"]),
        ("192.0.2.10 ptr", &["10.2.0.192.in-addr.arpa"]),
        (
            "0a000001.dotted.test",
            &["it spells 10.0.0.1, but in a form that the zone's forms leave"],
        ),
        ("app10.0.0.1.nip.io", &["put it directly left of nip.io"]),
    ] {
        let output = explain(arguments);
        parts.iter().for_each(|part| assert_contains(&output, part));
    }
    let json: Value = serde_json::from_str(&explain("www.lab --json")).unwrap();
    assert_eq!(
        [&json["code"], &json["steps"][0]["rule"], &json["steps"][1]["rule"]],
        ["NOERROR", "own", "wildcard"]
    );

    let ran =
        run(zonelet().args(["explain", "a", "--http", &format!("127.0.0.1:{}", free_port())]));
    assert_eq!(ran.code, Some(1));
    assert_contains(&ran.stderr, "start `zonelet serve`");
}

fn ask(server: &Zonelet, arguments: &str) -> Ran {
    run(zonelet().args(arguments.split(' ')).args(["--http", &server.http.to_string()]))
}

#[test]
fn explain_points_at_a_file_that_has_an_error() {
    let files = Files::new();
    files.zone("lab", "db A 10.0.0.7");
    let manifest =
        |tail: &str| files.write("a.yaml", ingress("team", "web", "web.lab", "10.0.0.1") + tail);
    let server = Zonelet::serve([
        "--zone-file",
        files.path("").to_str().unwrap(),
        "--manifests",
        &manifest(""),
    ]);
    let explains = |name: &str, part: &str| {
        eventually(part, || {
            let said = ask(&server, &format!("explain {name}")).stdout;
            if said.contains(part) { Ok(said) } else { Err(said) }
        })
    };
    files.zone("new.test", "db A 10.0.0.999");
    assert!(!explains("db.new.test", "new.test.zone:5: error").contains("--zone"));
    assert!(!explains("db.lab", "10.0.0.7").contains("hint"));
    files.zone("lab", "db A 10.0.0.888");
    assert_contains(&explains("db.lab", "the file's last good version"), "lab.zone:5: error");
    manifest("broken: [");
    assert_contains(&explains("web.lab", "the file's last good version"), "10.0.0.1");
}

#[test]
fn a_forwarded_name_shows_what_clients_get() {
    let upstream = Zonelet::serve(["--zone", "example", "--record", "www.example 192.0.2.1"]);
    let flags = ["--zone", "lab", "--record", "out.lab CNAME www.example", "--forward"];
    let server = Zonelet::serve(flags.into_iter().chain([&*upstream.dns.to_string()]));
    for (name, part) in [
        ("www.example", "FORWARDED, NOERROR\n  www.example. 5 IN A 192.0.2.1"),
        ("out.lab", "IN A 192.0.2.1"),
        ("no.example", "FORWARDED, NXDOMAIN"),
    ] {
        assert_contains(&ask(&server, &format!("explain {name}")).stdout, part);
    }
    assert_contains(&ask(&server, "wait http://out.lab/ --value 192.0.2.1").stdout, "192.0.2.1");
}

#[test]
fn commands_find_the_server_by_its_config() {
    let (files, http) = (Files::new(), format!("127.0.0.1:{}", free_port()));
    let config =
        files.write("z.toml", format!("listen = ['127.0.0.1:{}']\nhttp = '{http}'", free_port()));
    let command = |arguments: &str| {
        let mut command = zonelet();
        command.args(arguments.split(' ')).env("ZONELET_CONFIG", &config);
        command
    };
    let _server = Process::spawn(command("serve --record").arg("db.lab 10.0.0.7"));
    for arguments in ["wait db.lab:5432", "explain db.lab", "list"] {
        assert_contains(&succeed(&mut command(arguments)), "db.lab. 5 IN A 10.0.0.7");
    }
    assert_eq!(succeed(&mut command("page --no-browser")), format!("http://{http}/\n"));
}

#[test]
fn under_helm_a_fix_is_a_chart_value() {
    let files = Files::new();
    let mut command = Zonelet::command();
    command.args([
        "--zone",
        "lab",
        "--manifests",
        &files.write("a.yaml", ingress("team", "shop", "shop.lab", "")),
    ]);
    let server = Zonelet::spawn(command.env("ZONELET_HELM_RELEASE", "dns")).ready();
    assert_contains(
        &ask(&server, "explain a.b.test").stdout,
        "b.test in the chart value zones would",
    );
    for said in [ask(&server, "explain shop.lab").stdout, server.get("/admin/status").1] {
        assert_contains(&said, "set the chart value kubernetes.fallbackAddresses");
    }
}

#[test]
fn help_lists_only_the_flags_that_matter() {
    for command in ["doctor", "cleanup"] {
        let help = succeed(zonelet().args([command, "--help"]));
        assert!(help.contains("--context") && !help.contains("--workers"), "{help}");
    }
    succeed(zonelet().args("doctor --workers 1 --http off --snippet dnsmasq".split(' ')));
}

#[test]
fn wait_outlasts_a_missing_server_and_a_wrong_value() {
    let (files, address) = (Files::new(), format!("127.0.0.1:{}", free_port()));
    let wait = |arguments: &str| {
        let mut command = zonelet();
        command.args(["wait", "--server", &address]).args(arguments.split(' '));
        command
    };
    assert_contains(&run(&mut wait("db.lab --timeout 0")).stderr, "start zonelet, or set --server");
    let mut waiting = Process::spawn(&mut wait("db.lab --value 10.0.0.8"));
    let zone = files.zone("lab", "db A 10.0.0.7\ndb TXT \"two words\"\nwww CNAME DB");
    let _server = Zonelet::serve(["--listen", &address, "--zone-file", &zone]);
    for arguments in ["db.lab", "www.lab --value 10.0.0.7", "www.lab cname --value db.lab"] {
        succeed(&mut wait(arguments));
    }
    // On a stalled machine, the one reply that decides may come too late.
    let briefly = |arguments: &str, timeout| {
        eventually("a reply in time", || {
            let ran = run(wait(arguments).args(["--timeout", timeout]));
            if ran.stderr.contains("no reply from") { Err(ran) } else { Ok(ran) }
        })
    };
    assert_eq!(briefly("db.lab", "0").code, Some(0));
    succeed(wait("db.lab TXT --value").arg("two words"));
    for (arguments, seen) in [
        ("db.lab --value 10.0.0.8", "was: 10.0.0.7"),
        ("no.lab", "was: NXDOMAIN"),
        ("www.lab AAAA", "gave up"),
    ] {
        let ran = briefly(arguments, "100ms");
        assert_eq!(ran.code, Some(1));
        assert_contains(&ran.stderr, seen);
    }
    assert!(!waiting.has_ended());
    files.zone("lab", "db A 10.0.0.8");
    assert_eq!(waiting.wait(), Some(0));
}

#[test]
fn doctor_without_a_server_checks_the_ports() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    let free = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
    let ran = run(zonelet().args(["doctor", "--json", "--listen", &taken, "--http", &free[0]]));
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!((ran.code, &report["ok"]), (Some(1), &Value::from(false)));
    let problem = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|finding| finding["level"] == "problem")
        .unwrap();
    assert_contains(problem["message"].as_str().unwrap(), &taken);
    assert_contains(
        &succeed(zonelet().args(["doctor", "--listen", &free[1], "--http", &free[0]])),
        "is free",
    );
}

#[test]
fn doctor_knows_a_zonelet_of_another_version() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let http = format!("--http={}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let stream = listener.accept().unwrap().0;
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        write!(&stream, "HTTP/1.0 200 OK\r\n\r\n{}", json!({"version": "0.2.0"})).unwrap();
    });
    let ran = run(zonelet().args(["doctor", &http]));
    assert_eq!(ran.code, Some(1));
    assert_contains(&ran.stderr, "runs zonelet 0.2.0, whose status this zonelet");
}

#[test]
fn doctor_prints_each_resolvers_lines() {
    let snippet = |resolver| {
        succeed(
            zonelet()
                .args(
                    "doctor --http off --synthesize nip.io --zone lab,g.1.2.3.4.nip.io --snippet"
                        .split(' '),
                )
                .arg(resolver),
        )
    };
    assert_contains(
        &snippet("systemd-resolved"),
        "sudo resolvectl dns zonelet 127.0.0.1:1053\nsudo resolvectl domain zonelet '~nip.io' '~lab'\n",
    );
    assert_contains(
        &snippet("macos"),
        r"printf 'nameserver 127.0.0.1\nport 1053\n' | sudo tee /etc/resolver/nip.io",
    );
}

#[test]
fn check_names_a_second_inferred_cname() {
    let files = Files::new();
    let endpoint = "apiVersion: externaldns.k8s.io/v1alpha1\nkind: DNSEndpoint\nmetadata: {name: two}\n\
                    spec: {endpoints: [{dnsName: two.lab, targets: [a.example, b.example]}]}";
    let ran = run(zonelet().args([
        "check",
        "--zone",
        "lab",
        "--manifests",
        &files.write("a.yaml", endpoint),
    ]));
    assert_contains(&ran.stderr, "\"b.example\" is skipped: a CNAME takes one target");
}

//! Metrics and the API behind the status page.

use std::io::{Read, Write};

use serde_json::Value;

use super::Files;
use crate::support::*;

#[test]
fn metrics_count_with_bounded_labels() {
    let files = Files::new();
    let server =
        Zonelet::serve(["--zone-file", &files.zone("lab", "db A 10.0.0.7"), "--workers", "2"]);
    for number in 1000..1050 {
        server.short("db.lab", &format!("TYPE{number}"));
    }
    server.short("no.lab", "AAAA");
    exchange_tcp(server.dns, &question("db.lab", "A").to_vec().unwrap()).unwrap();
    let metrics = server.get("/metrics").1;
    for line in [
        r#"zonelet_queries_total{transport="udp",type="other",code="NOERROR"} 50"#,
        r#"zonelet_queries_total{transport="udp",type="AAAA",code="NXDOMAIN"} 1"#,
        r#"zonelet_queries_total{transport="tcp",type="A",code="NOERROR"} 1"#,
        "zonelet_zones 3",
        "zonelet_records 10",
        "zonelet_ready 1",
    ] {
        assert_contains(&metrics, &format!("\n{line}\n"));
    }
    assert_contains(&metrics, r#"state="synced"} 1"#);
    assert_contains(&metrics, r#"zonelet_query_duration_seconds_bucket{le="+Inf"} "#);
    assert!(!metrics.contains("zonelet_query_duration_seconds_count 0"));
    assert!(metrics.lines().all(|line| line.starts_with("zonelet_") || line.starts_with("# ")));
}

#[test]
fn the_host_header_is_checked_except_for_probes() {
    let files = Files::new();
    let server = Zonelet::serve(["--config", &files.write("z.toml", "admin.hosts = ['dns.lab']")]);
    let status = |host: &str, path: &str| {
        let (mut stream, mut reply) = (connect(server.http).unwrap(), String::new());
        write!(stream, "GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply[9..12].to_owned()
    };
    for host in ["localhost:8053", "127.0.0.1", "[::1]:80", "DNS.lab:8053"] {
        assert_eq!(status(host, "/admin/status"), "200", "{host}");
    }
    for path in ["/", "/admin/status", "/admin/records", "/admin/explain?name=a"] {
        assert_eq!(status("127.0.0.1.nip.io:8053", path), "403", "{path}");
    }
    assert_eq!(
        ["/healthz", "/readyz", "/metrics"].map(|path| status("other.example", path)),
        ["200"; 3]
    );
}

#[test]
fn idle_connections_do_not_shut_probes_out() {
    let server = Zonelet::serve([""; 0]);
    let _idle: Vec<_> = (0..200).map(|_| connect(server.http).unwrap()).collect();
    assert_eq!(server.get("/readyz").0, 200);
}

#[test]
fn records_are_paged_and_searched() {
    let files = Files::new();
    let zone = files.zone("lab", "$GENERATE 100-219 h$ A 10.0.0.$\nmail MX 1 h100\nm+x TXT t");
    let server = Zonelet::serve(["--no-synthesize", "--zone-file", &zone]);
    let page = |query: &str| {
        serde_json::from_str::<Value>(&server.get(&format!("/admin/records?{query}")).1).unwrap()
    };
    let last = page("page=99");
    assert_eq!([&last["total"], &last["page"], &last["pages"]], [125, 2, 3]);
    assert_eq!(last["sets"][0]["name"], "h198.lab.");
    let found = page("search=H100");
    assert_eq!([&found["sets"][0]["name"], &found["sets"][1]["name"]], ["h100.lab.", "mail.lab."]);
    assert_eq!(found["sets"][1]["sources"][0], format!("zone file {zone}:6"));
    assert_eq!(page("search=m%5C%2Bx")["sets"][0]["name"], r"m\+x.lab.");
    assert_eq!(page("search=ns.lab")["sets"][0]["name"], "ns.lab.");
    assert_eq!(page("search=lab.zone")["total"], 125);
    assert_eq!(server.get("/admin/explain?name=a..b").0, 400);
}

#[test]
fn records_are_found_by_type_line_and_zone() {
    let files = Files::new();
    let zone = files.zone("lab", "db A 10.0.0.1\ndb AAAA ::1\n@ TXT \"v=spf1 mx\"");
    let inner = files.zone("in.lab", "db A 10.0.0.2");
    let hosts = files.write("hosts", format!("10.0.0.3 h1.lab{}10.0.0.4 h10.lab", "\n".repeat(9)));
    let server =
        Zonelet::serve(["--zone-file", &zone, "--zone-file", &inner, "--hosts-file", &hosts]);
    for (search, wanted) in [
        ("db.lab+AAAA", "db.lab. AAAA"),
        ("db+a", "db.lab. A, db.in.lab. A"),
        ("v%3Dspf1+mx", "lab. TXT"),
        ("/lab.zone:6", "db.lab. AAAA"),
        ("hosts:1", "3.0.0.10.in-addr.arpa. PTR, h1.lab. A"),
        ("zone:lab+db", "db.lab. A, db.lab. AAAA"),
        ("zone:in.lab+A", "db.in.lab. A, ns.in.lab. A"),
        ("zone:a..b", ""),
    ] {
        let page = server.get(&format!("/admin/records?search={search}")).1;
        let page: Value = serde_json::from_str(&page).unwrap();
        let row = |set: &Value| format!("{} {}", set["name"], set["type"]).replace('"', "");
        let found = Vec::from_iter(page["sets"].as_array().unwrap().iter().map(row));
        assert_eq!(found.join(", "), wanted, "{search}");
    }
}

#[test]
fn two_ingresses_on_one_host_are_one_problem() {
    let files = Files::new();
    let both = |namespace, last| {
        let addresses = format!("10.0.0.{last}}}, {{ip: 'fd00::{last}'");
        super::tools::ingress(namespace, "web", "web.lab", &addresses)
    };
    let manifests = files.write("a.yaml", both("team", 1) + &both("zoo", 2));
    let server = Zonelet::serve(["--zone", "lab", "--manifests", &manifests]);
    server.process.wait_for_log("lost to");
    let status: Value = serde_json::from_str(&server.get("/admin/status").1).unwrap();
    let [problem] = &status["problems"].as_array().unwrap()[..] else { panic!("{status}") };
    let lost =
        format!("web.lab A/AAAA of Ingress zoo/web ({manifests}:8) lost to Ingress team/web");
    assert_contains(problem["message"].as_str().unwrap(), &lost);
}

#[test]
fn a_written_record_that_is_hidden_is_logged() {
    let files = Files::new();
    let mut command = Zonelet::command();
    command
        .args(["--zone", "lab", "--data-dir"])
        .arg(files.path("data"))
        .env("ZONELET_API_KEY", "k");
    let server = Zonelet::spawn(&mut command).ready();
    let set = |name, rtype, content| serde_json::json!({"name": name, "type": rtype, "ttl": 5, "changetype": "REPLACE", "records": [{"content": content}]});
    let sets = [set("sub.lab.", "NS", "ns.example."), set("x.sub.lab.", "A", "10.0.0.1")];
    let patch =
        http_agent().patch(format!("http://{}/api/v1/servers/localhost/zones/lab.", server.http));
    assert_eq!(
        patch
            .header("X-API-Key", "k")
            .send_json(serde_json::json!({"rrsets": sets}))
            .unwrap()
            .status(),
        204
    );
    server.process.wait_for_log("the written x.sub.lab A is kept, but is hidden by the delegation");
}

//! zonelet as a test double: its ready file, its faults and the queries that it has seen.

use std::process::Command;
use std::time::{Duration, Instant};

use hickory_proto::op::Message;
use serde_json::{Value, json};

use super::Files;
use crate::support::*;

fn serve(flags: &[&str]) -> Zonelet {
    let mut command = Zonelet::command();
    Zonelet::spawn(command.arg("--ephemeral").args(flags).env("ZONELET_API_KEY", "key")).ready()
}

fn inject(server: &Zonelet, key: &str, fault: Value) -> (u16, String) {
    let request = http_agent().post(format!("http://{}/api/zonelet/faults", server.http));
    let response = request.header("X-API-Key", key).send_json(fault).unwrap();
    (response.status().as_u16(), response.into_body().read_to_string().unwrap())
}

#[test]
#[ignore = "needs pytest-3"]
fn the_manuals_pytest_fixture_works() {
    let pytest = program("pytest-3");
    let manual = std::fs::read_to_string(repository("docs/testing.md")).unwrap();
    let blocks = manual.split("```python\n").skip(1).filter_map(|rest| rest.split("```").next());
    let files = Files::new();
    let mut command = Command::new(pytest);
    command.args(["-q", &files.write("test_dns.py", blocks.collect::<String>())]);
    command.env_clear().env("PATH", binary().parent().unwrap()).env("HOME", files.path(""));
    assert_contains(&succeed(command.current_dir(files.path(""))), "2 passed");
    assert!(!files.path(".local").exists());
}

#[test]
#[ignore = "needs node"]
fn the_example_for_node_works() {
    let mut node = Command::new(program("node"));
    node.args(["--test", "--test-reporter=tap"]).arg(repository("examples/node/dns.test.mjs"));
    assert_contains(&succeed(node.env_clear().env("PATH", binary().parent().unwrap())), "# pass 1");
}

#[test]
fn the_ready_file_is_there_only_while_the_server_is_ready() {
    let files = Files::new();
    let path = files.write("ready.json", "stale");
    let mut server = serve(&["--ready-file", &path]);
    server.process.wait_for_log(" ready\n");
    let ready: Value = serde_json::from_str(&std::fs::read_to_string(&path).unwrap()).unwrap();
    assert_eq!(ready, json!({ "dns": [server.dns], "http": server.http }));
    assert_eq!(server.process.terminate(), Some(0));
    assert!(!files.path("ready.json").exists());
}

#[test]
fn each_fault_does_what_it_says_for_as_long_as_it_says() {
    let server = serve(&["--faults", "--recent-queries", "--record=*.test 10.0.0.1"]);
    let set = |fault| assert_eq!(inject(&server, "key", fault), (204, String::new()));
    set(json!({ "name": "*.a.test", "effect": "servfail" }));
    set(json!({ "name": "x.a.test", "type": "A", "effect": "refused", "count": 2 }));
    assert_contains(
        &server.get("/admin/explain?name=x.a.test").1,
        "the next 2 queries for x.a.test A will get REFUSED",
    );
    let asked = [
        ("x.a.test", "AAAA"),
        ("X.a.test", "A"),
        ("x.a.test", "A"),
        ("x.a.test", "A"),
        ("a.test", "A"),
    ];
    let answers = asked.map(|(name, rtype)| server.short(name, rtype));
    assert_eq!(answers, ["SERVFAIL", "REFUSED", "REFUSED", "SERVFAIL", "10.0.0.1"]);

    set(json!({ "name": "cut.test", "effect": "truncate" }));
    let packet = |name| question(name, "A").to_vec().unwrap();
    let cut = Message::from_vec(&exchange_udp(server.dns, &packet("cut.test")).unwrap()).unwrap();
    assert!(cut.metadata.truncation && cut.answers.is_empty());
    assert_eq!(server.short("cut.test", "A"), "10.0.0.1");

    // On one connection, the replies show which query was dropped and which was held back.
    set(json!({ "name": "slow.test", "effect": "delay", "delay_ms": 300 }));
    set(json!({ "name": "lost.test", "effect": "drop" }));
    let (mut stream, began) = (connect(server.dns).unwrap(), Instant::now());
    let queries = ["lost.test", "slow.test", "quick.test"].map(|name| framed(&packet(name)));
    std::io::Write::write_all(&mut stream, &queries.concat()).unwrap();
    let mut next = || {
        Message::from_vec(&read_frame(&mut stream).unwrap()).unwrap().answers[0].name.to_string()
    };
    assert_eq!([next(), next()], ["quick.test.", "slow.test."]);
    assert!(began.elapsed() >= Duration::from_millis(300));
    let seen: Vec<Value> = serde_json::from_str(&server.get("/admin/queries?after=8").1).unwrap();
    let seen: Vec<_> =
        seen.iter().map(|it| format!("{} {} {}", it["id"], it["name"], it["code"])).collect();
    assert_eq!(
        seen,
        [
            r#"9 "lost.test" "DROPPED""#,
            r#"10 "slow.test" "NOERROR""#,
            r#"11 "quick.test" "NOERROR""#
        ]
    );

    let delete = |query: &str| {
        let request =
            http_agent().delete(format!("http://{}/api/zonelet/faults{query}", server.http));
        request.header("X-API-Key", "key").call().unwrap().status().as_u16()
    };
    assert_eq!(["?nmae=slow.test", "?name=a..b", "?name=Lost.test."].map(delete), [422, 422, 204]);
    assert_eq!(server.short("lost.test", "A"), "10.0.0.1");
    assert_eq!(server.short("x.a.test", "A"), "SERVFAIL");
    assert_eq!(delete(""), 204);
    assert_eq!(server.short("x.a.test", "A"), "10.0.0.1");

    set(json!({ "name": "a.test", "effect": "nxdomain", "count": 1 }));
    set(json!({ "name": "a.test", "effect": "nodata", "count": 1, "queued": true }));
    set(json!({ "name": "a.test", "effect": "delay", "delay_ms": 60_000, "queued": true }));
    assert_eq!([(); 2].map(|()| server.short("a.test", "A")), ["NXDOMAIN", "NODATA"]);
    std::io::Write::write_all(&mut stream, &framed(&packet("a.test"))).unwrap();
    eventually_eq(true, || server.get("/admin/queries").1.contains(r#""code":"PENDING""#));
}

#[test]
fn each_query_says_where_its_reply_came_from_and_explanations_count_for_nothing() {
    let upstream = zonelet::Builder::new().zone("example").start().unwrap();
    upstream.set_with_ttl("long.example", "A", 3600, ["192.0.2.1"]).unwrap();
    upstream.set_with_ttl("brief.example", "A", 1, ["192.0.2.2"]).unwrap();
    let server = serve(&["--recent-queries", "--forward", &upstream.address().to_string()]);
    let get = |path| serde_json::from_str::<Value>(&server.get(path).1).unwrap();
    let origin = |name| {
        // Without EDNS, the reply itself does not say that it is stale.
        let mut query = recursive(name, "A");
        query.edns = None;
        assert_eq!(ask(server.dns, &query).unwrap().answers.len(), 1);
        get("/admin/queries").as_array().unwrap().last().unwrap()["origin"].clone()
    };
    let names = ["10.0.0.1.nip.io", "long.example", "long.example", "brief.example"];
    assert_eq!(names.map(origin), ["own", "forwarded", "cached", "forwarded"]);
    let counts = get("/admin/status")["cache"].clone();
    assert_eq!([&counts["hits"], &counts["misses"]], [1, 2]);
    assert_eq!(get("/admin/explain?name=long.example")["upstream_code"], "NOERROR");
    assert_eq!(get("/admin/status")["cache"], counts);
    upstream.inject(zonelet::Fault::new("brief.example", zonelet::Effect::ServFail)).unwrap();
    eventually_eq("stale", || origin("brief.example"));
}

#[test]
fn a_fault_takes_the_switch_the_key_and_a_sound_form() {
    let fault = json!({ "name": "a.test", "effect": "drop" });
    assert_contains(&inject(&serve(&[]), "key", fault.clone()).1, "start with --faults");
    let server = serve(&["--faults"]);
    assert_eq!(inject(&server, "other", fault).0, 401);
    for (fault, cause) in [
        (json!({ "name": "a.test", "effect": "explode" }), "expected one of `servfail`"),
        (json!({ "name": "a.test", "effect": "delay" }), "delay_ms go together"),
        (json!({ "name": "a.test", "effect": "delay", "delay_ms": 60_001 }), "at most 60s"),
        (json!({ "name": "a..test", "effect": "drop" }), "is not a domain name"),
    ] {
        let (status, body) = inject(&server, "key", fault);
        assert_eq!(status, 422);
        assert_contains(&body, cause);
    }
}

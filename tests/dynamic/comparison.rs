//! The same requests go to PowerDNS and to zonelet, and must come out the same.

use std::net::SocketAddr;

use serde_json::{Value, json};

use super::lab::{API_KEY, Api, Folder, Response, SECRET, delete, key_flag, nsupdate, replace};
use super::powerdns::PowerDns;
use crate::support::{Zonelet, ask, http_agent, question};

struct Pair {
    powerdns: PowerDns,
    zonelet: Zonelet,
    differences: Vec<String>,
    /// A field of replies in which the two differ on purpose.
    apart: &'static str,
    _folder: Folder,
}

/// Sorts lists, and blanks what tells the time or words an error.
pub fn normalized(value: &Value) -> Value {
    match value {
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().map(normalized).collect();
            items.sort_by_key(Value::to_string);
            items.into()
        }
        Value::Object(fields) => {
            let field = |(key, value): (&String, &Value)| match (key.as_str(), value.as_str()) {
                ("error", Some(text)) => (key.clone(), json!(!text.is_empty())),
                ("version", Some(text)) => (key.clone(), json!(text.starts_with("4."))),
                ("modified_at", _) => (key.clone(), json!(value.is_u64())),
                ("zone", Some(text)) => (key.clone(), normalized(&text.lines().collect())),
                _ => (key.clone(), normalized(value)),
            };
            Value::Object(fields.iter().map(field).collect())
        }
        other => other.clone(),
    }
}

/// The code, the AA flag, the answers, and the authority of a reply without answers.
pub fn answer(server: SocketAddr, name: &str, rtype: &str) -> String {
    let reply = ask(server, &question(name, rtype)).unwrap();
    let section = if reply.answers.is_empty() { &reply.authorities } else { &reply.answers };
    let mut records: Vec<_> = section.iter().map(|r| r.to_string().to_lowercase()).collect();
    records.sort();
    let (code, count) = (reply.metadata.response_code, reply.answers.len());
    format!("{code:?} aa={} answers={count} {records:?}", reply.metadata.authoritative)
}

impl Pair {
    fn start() -> Self {
        let (powerdns, folder) = (PowerDns::start(""), Folder::new());
        let mut command = Zonelet::command();
        command.env("PDNS_AUTH_API_KEY", API_KEY).arg("--no-synthesize");
        let zonelet = Zonelet::spawn(command.arg("--data-dir").arg(folder.path("data"))).ready();
        Self { powerdns, zonelet, differences: Vec::new(), apart: "", _folder: folder }
    }

    fn compare(&mut self, what: &str, observe: impl Fn(Api, SocketAddr) -> String) -> String {
        let theirs = observe(self.powerdns.api, self.powerdns.dns);
        let ours = observe(Api(self.zonelet.http), self.zonelet.dns);
        if theirs != ours {
            self.differences.push(format!("{what}\n  PowerDNS: {theirs}\n  zonelet:  {ours}"));
        }
        ours
    }

    fn exchange(&mut self, status: u16, what: &str, send: impl Fn(Api) -> Response) {
        let apart = self.apart;
        let seen = self.compare(what, |api, _| {
            let response = send(api);
            let is_json = response.content_type == "application/json";
            let is_worded = response.status == 400;
            let body = if is_worded {
                Value::Null
            } else {
                let mut body = normalized(&response.json());
                body.as_object_mut().map(|fields| fields.remove(apart));
                json!([is_json, body])
            };
            format!("{} {body}", response.status)
        });
        if !seen.starts_with(&status.to_string()) {
            self.differences.push(format!("{what}\n  expected {status}, but got {seen}"));
        }
    }

    fn call(&mut self, status: u16, method: &str, path: &str, body: Value) {
        self.exchange(status, &format!("{method} {path} {body}"), |api| {
            api.call(method, path, &body)
        });
    }

    fn get(&mut self, status: u16, path: &str) {
        self.call(status, "GET", path, Value::Null);
    }

    /// Patches `a.test`, and compares what it then holds.
    fn patch(&mut self, status: u16, rrsets: &[Value]) {
        self.call(status, "PATCH", "zones/a.test.", json!({ "rrsets": rrsets }));
        if self.differences.is_empty() {
            self.get(200, "zones/a.test.");
        }
    }

    /// Asks each `NAME TYPE` of a comma-separated list.
    fn ask(&mut self, questions: &str) {
        for question in questions.split(',') {
            let (name, rtype) = question.trim().split_once(' ').unwrap();
            self.compare(question, |_, dns| answer(dns, name, rtype));
        }
    }

    fn finish(self) {
        assert!(self.differences.is_empty(), "{}", self.differences.join("\n"));
    }
}

fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

fn zone(name: &str, more: Value) -> Value {
    with(json!({ "name": name, "kind": "Native", "soa_edit_api": "INCREASE" }), more)
}

#[test]
#[ignore = "needs sqlite3"]
fn routes_zones_keys_and_metadata() {
    let mut pair = Pair::start();
    for path in ["/api", "zones"] {
        pair.exchange(401, path, |api| api.send("GET", path, &[], ""));
        let headers = [("X-API-Key", "wrong"), ("Accept", "application/json")];
        pair.exchange(401, path, |api| api.send("GET", path, &headers, ""));
    }
    let key = [("X-API-Key", API_KEY)];
    pair.exchange(404, "plain 404", |api| api.send("GET", "zones/none.test.", &key, ""));
    pair.exchange(400, "broken JSON", |api| api.send("POST", "zones", &key, "{"));
    for path in ["/api", "/api/v1/servers", "/api/v1/servers/localhost", "zones", "tsigkeys"] {
        pair.get(200, path);
    }
    for path in ["/api/v1/servers/other", "nothing", "zones/none.test.", "zones/none.test./export"]
    {
        pair.get(404, path);
    }
    pair.get(422, "zones?zone=a.test");
    pair.call(405, "DELETE", "zones", Value::Null);
    pair.call(404, "PATCH", "zones/none.test.", json!({ "rrsets": [] }));

    let soa =
        |name, serial: u32| replace(name, "SOA", &[&format!("ns.test. h.test. {serial} 1 2 3 4")]);
    let servers = json!({ "nameservers": ["ns1.a.test.", "ns2.a.test."] });
    for (status, body) in [
        (201, zone("A.test.", servers.clone())),
        (409, zone("a.test.", servers.clone())),
        (201, json!({ "name": "dated.test.", "kind": "primary", "account": "me" })),
        (201, zone("odd.test.", json!({ "kind": "whatever", "soa_edit_api": "" }))),
        (201, zone("_a.0/25.test.", json!({ "soa_edit_api": "off", "api_rectify": true }))),
        (
            201,
            zone(
                "low.test.",
                json!({ "soa_edit_api": "default", "rrsets": [soa("low.test.", 5)] }),
            ),
        ),
        (
            201,
            zone(
                "high.test.",
                json!({ "soa_edit_api": "DEFAULT", "rrsets": [soa("high.test.", 3_000_000_000)] }),
            ),
        ),
        (
            201,
            zone(
                "text.test.",
                json!({ "zone": "$ORIGIN text.test.\n@ 60 IN SOA ns h 9 1 2 3 4\nw 60 IN MX 5 m\n" }),
            ),
        ),
        (422, zone("b.test", json!({}))),
        (422, json!({ "name": "b.test." })),
        (422, json!({ "kind": "Native" })),
        (422, zone("b b.test.", json!({}))),
        (422, zone("b.test.", json!({ "nameservers": ["ns.b.test"] }))),
        (422, zone("b.test.", json!({ "zone": "x.other. 60 IN A 10.0.0.1\n" }))),
        (
            422,
            zone(
                "b.test.",
                json!({ "zone": "b.test. 60 IN A 10.0.0.1\n", "rrsets": [soa("b.test.", 1)] }),
            ),
        ),
        (
            422,
            zone(
                "b.test.",
                with(servers, json!({ "rrsets": [replace("b.test.", "NS", &["n.test."])] })),
            ),
        ),
    ] {
        pair.call(status, "POST", "zones", body);
    }
    for path in [
        "zones",
        "zones?zone=A.test.",
        "zones?zone=none.test.",
        "zones/A.TEST",
        "zones/=5Fa.0=2F25.test.",
        "zones/_a.0=2F25.test",
        "zones/a.test.?rrsets=false",
        "zones/a.test.?rrset_name=a.test.&rrset_type=NS",
        "zones/a.test.?rrset_name=a.test.",
        "zones/text.test./export",
        "zones/a.test./cryptokeys",
    ] {
        pair.get(200, path);
    }
    for name in ["dated.test.", "odd.test.", "high.test."] {
        pair.call(204, "PATCH", &format!("zones/{name}"), json!({ "rrsets": [] }));
        pair.ask(&format!("{name} SOA"));
    }
    pair.call(200, "PUT", "zones/a.test./rectify", Value::Null);
    pair.call(200, "PUT", "zones/a.test./notify", Value::Null);

    let key = json!({ "name": "acme", "algorithm": "hmac-sha256", "key": SECRET });
    pair.call(201, "POST", "tsigkeys", key.clone());
    pair.call(409, "POST", "tsigkeys", key);
    pair.call(200, "PUT", "tsigkeys/acme.", json!({ "key": "c2VjcmV0" }));
    pair.get(200, "tsigkeys");
    pair.get(200, "tsigkeys/acme.");
    pair.get(404, "tsigkeys/none.");
    let settings = json!({ "kind": "Master", "account": "team", "master_tsig_key_ids": ["acme."] });
    pair.call(204, "PUT", "zones/a.test.", settings);
    pair.call(422, "PUT", "zones/a.test.", json!({ "master_tsig_key_ids": ["none."] }));
    pair.get(200, "zones/a.test.");
    let kind = "zones/a.test./metadata/TSIG-ALLOW-DNSUPDATE";
    pair.call(200, "PUT", kind, json!({ "metadata": ["acme"] }));
    pair.call(
        201,
        "POST",
        "zones/a.test./metadata",
        json!({ "kind": "X-NOTE", "metadata": ["a"] }),
    );
    pair.call(422, "PUT", "zones/a.test./metadata/NO-SUCH-KIND", json!({ "metadata": ["a"] }));
    pair.get(200, kind);
    pair.get(200, "zones/a.test./metadata");
    // PowerDNS says 204 from 4.8 on, and the tests' may be older.
    assert!([200, 204].contains(&pair.powerdns.api.call("DELETE", kind, &Value::Null).status));
    Api(pair.zonelet.http).expect(204, "DELETE", kind, &Value::Null);
    pair.get(200, kind);
    pair.call(204, "DELETE", "tsigkeys/acme.", Value::Null);

    pair.call(204, "DELETE", "zones/text.test.", Value::Null);
    pair.call(404, "DELETE", "zones/text.test.", Value::Null);
    pair.ask("w.text.test MX, a.test NS, a.test SOA");
    pair.finish();
}

#[test]
#[ignore = "needs sqlite3"]
fn patches_and_the_answers_they_lead_to() {
    let mut pair = Pair::start();
    pair.call(201, "POST", "zones", zone("a.test.", json!({ "nameservers": ["ns.a.test."] })));
    let www = |more| with(replace("www.a.test.", "A", &["10.0.0.1", "10.0.0.2"]), more);
    let long = format!("\"{}\"", "x".repeat(300));
    pair.patch(
        204,
        &[
            www(
                json!({ "name": "WWW.a.test.", "type": "a", "changetype": "replace", "kind": "x" }),
            ),
            replace("www.a.test.", "AAAA", &["2001:DB8:0:0::1"]),
            replace("*.w.a.test.", "CNAME", &["WWW.A.test."]),
            replace("_s._tcp.a.test.", "SRV", &["0 5 443 www.a.test."]),
            replace("a.test.", "MX", &["10 www.a.test.", "0 ."]),
            replace("a.test.", "CAA", &["0 issue \"ca.test\""]),
            replace("t.a.test.", "TXT", &[r#""a" "b""#, r#""v=1\; \"q\"""#, &long]),
            replace("sub.a.test.", "NS", &["ns.sub.a.test."]),
            replace("ns.sub.a.test.", "A", &["10.0.0.53"]),
            with(replace("zero.a.test.", "A", &["10.0.0.3"]), json!({ "ttl": 0 })),
        ],
    );
    pair.ask(
        "www.a.test A, www.a.test AAAA, www.a.test TXT, x.y.w.a.test A, w.a.test A, a.test MX,
         _s._tcp.a.test SRV, _tcp.a.test A, a.test CAA, t.a.test TXT, x.sub.a.test A, no.a.test A,
         zero.a.test A",
    );
    for bad in [
        replace("x.a.test", "A", &["10.0.0.1"]),
        replace("x y.a.test.", "A", &["10.0.0.1"]),
        replace("x!.a.test.", "A", &["10.0.0.1"]),
        replace("x.other.test.", "A", &["10.0.0.1"]),
        replace("x.a.test.", "NOPE", &["10.0.0.1"]),
        replace("x.a.test.", "A", &["10.0.0"]),
        replace("x.a.test.", "A", &["10.0.0.1", "10.0.0.1"]),
        replace("x.a.test.", "CNAME", &["www.a.test"]),
        replace("x.a.test.", "CNAME", &["a.test.", "b.test."]),
        replace("x.a.test.", "MX", &["10  www.a.test."]),
        replace("x.a.test.", "TXT", &["unquoted"]),
        replace("x.a.test.", "SOA", &["a. b. 1 2 3 4 5"]),
        replace("a.test.", "CNAME", &["b.test."]),
        replace("www.a.test.", "CNAME", &["b.test."]),
        replace("*.w.a.test.", "TXT", &["\"x\""]),
        replace("first.a.test.", "A", &["10.0.0.2"]),
        www(json!({ "changetype": "MERGE" })),
        www(json!({ "ttl": null })),
        www(json!({ "records": null })),
        www(json!({ "comments": [{ "content": "no account" }] })),
    ] {
        pair.patch(422, &[replace("first.a.test.", "A", &["10.0.0.1"]), bad]);
    }
    pair.call(422, "PATCH", "zones/a.test.", json!({}));

    let alias = replace("zero.a.test.", "CNAME", &["www.a.test."]);
    pair.patch(422, &[alias.clone(), delete("zero.a.test.", "A")]);
    pair.patch(204, &[delete("zero.a.test.", "A"), alias]);
    let nothing = with(delete("comment-a.test.", "TXT"), json!({ "records": null }));
    pair.patch(204, &[delete("absent.a.test.", "A"), nothing]);
    let comments = json!([{ "content": "ours", "account": "me" }]);
    pair.patch(204, &[www(json!({ "records": null, "comments": comments }))]);
    let records = json!([
        { "content": "10.0.0.7", "disabled": true },
        { "content": "10.0.0.8", "set-ptr": false, "name": "x", "type": "TXT", "ttl": 1 },
    ]);
    let off = json!({ "name": "off.a.test.", "records": [records[0]] });
    pair.patch(204, &[www(json!({ "records": records })), www(off)]);
    pair.ask("first.a.test A, zero.a.test A, www.a.test A, off.a.test A");
    pair.get(200, "zones/a.test./export");
    pair.patch(204, &[www(json!({ "records": [] }))]);

    pair.call(201, "POST", "zones", zone("child.a.test.", json!({})));
    pair.patch(204, &[replace("x.child.a.test.", "A", &["10.0.0.9"])]);
    pair.ask("www.a.test A, x.child.a.test A");
    pair.patch(204, &[replace("a.test.", "SOA", &["ns.a.test. h.a.test. 100 1 2 3 4"])]);
    pair.ask("a.test SOA, no.a.test A");
    pair.patch(204, &[delete("a.test.", "SOA")]);
    pair.call(422, "PUT", "zones/a.test./rectify", Value::Null);
    pair.ask("t.a.test TXT");
    pair.finish();
}

#[test]
#[ignore = "needs sqlite3"]
fn serials_and_their_rules() {
    let mut pair = Pair::start();
    let edits = ["INCEPTION-INCREMENT", "INCREMENT-WEEKS", "INCEPTION-EPOCH", "NONE"];
    let rules = ["DEFAULT", "SOA-EDIT", "SOA-EDIT-INCREASE", "NONE", "INCEPTION-INCREMENT"];
    let pairs = edits.into_iter().flat_map(|edit| rules.map(|rule| (edit, rule)));
    // This one gives the time, which may move between the two servers' replies.
    let pairs = pairs.filter(|pair| *pair != ("INCEPTION-EPOCH", "SOA-EDIT-INCREASE"));
    for (n, (edit, rule)) in pairs.enumerate() {
        let (name, settings) = (
            format!("z{n}.test."),
            json!({ "soa_edit": edit, "soa_edit_api": rule, "serial": 10 }),
        );
        pair.call(201, "POST", "zones", zone(&name, settings));
        pair.call(204, "PATCH", &format!("zones/{name}"), json!({ "rrsets": [] }));
        pair.get(200, &format!("zones/{name}"));
        pair.ask(&format!("{name} SOA, none.{name} A"));
    }
    pair.call(204, "PUT", "zones/z0.test.", json!({ "soa_edit": "" }));
    pair.ask("z0.test SOA");
    pair.call(201, "POST", "zones", zone("a.test.", json!({})));
    let mut soa = replace("a.test.", "SOA", &["ns.a.test. first@a.test. 7 1 2 3 4"]);
    pair.patch(204, &[soa.clone()]);
    soa["records"][0]["disabled"] = true.into();
    for api in [pair.powerdns.api, Api(pair.zonelet.http)] {
        api.patch("a.test", &[soa.clone()]);
        assert_eq!(api.records("a.test"), ["a.test. SOA ns.a.test. first@a.test. 8 1 2 3 4"]);
    }
    pair.finish();
}

#[test]
#[ignore = "needs sqlite3"]
fn checks_search_and_the_lesser_routes() {
    let mut pair = Pair::start();
    let transfer = "; <<>> DiG <<>> axfr\na.test.\t60\tIN\tSOA\tn.test. h.test. 4 1 2 3 4\n\
                    a.test.\t60\tIN\tNS\tns.a.test.\na.test.\t60\tIN\tSOA\tn.test. h.test. 4 1 2 3 4\n;; XFR size: 3\n";
    pair.call(201, "POST", "zones", zone("a.test.", json!({ "zone": transfer })));
    let commented = json!({ "comments": [{ "content": "Hello", "account": "me" }] });
    pair.patch(
        204,
        &[
            with(replace("w.a.test.", "A", &["10.0.0.1"]), commented),
            replace("d.a.test.", "DNAME", &["b.test."]),
            replace("h.a.test.", "HTTPS", &["1 . alpn=h2 ipv4hint=auto"]),
        ],
    );
    pair.ask("h.a.test HTTPS");
    let digest = format!("1 13 2 {}", "ab".repeat(32));
    for bad in [
        replace("d.a.test.", "NS", &["ns.test."]),
        replace("a.test.", "DS", &[&digest]),
        replace("k.a.test.", "DNSKEY", &["257 3 13 AAAA"]),
        replace("m.a.test.", "MX", &["5 user@mail.test."]),
    ] {
        pair.patch(422, &[bad]);
    }
    for search in [
        "*a.test",
        "A.TEST",
        "ns.a.test",
        "10.0.0.?",
        "hel*",
        "*&object_type=zone",
        "w*&object_type=record",
        "none",
    ] {
        pair.get(200, &format!("search-data?q={search}"));
    }
    for path in [
        "search-data",
        "search-data?q=a&object_type=x",
        "statistics?statistic=none",
        "zones/a.test./metadata/NOPE",
    ] {
        pair.get(422, path);
    }
    for path in ["/api/v1", "zones?dnssec=false"] {
        pair.get(200, path);
    }
    for (status, kind) in
        [(200, "IXFR"), (200, "SLAVE-RENOTIFY"), (200, "AXFR-SOURCE"), (422, "PRESIGNED")]
    {
        pair.call(
            status,
            "PUT",
            &format!("zones/a.test./metadata/{kind}"),
            json!({ "metadata": ["1"] }),
        );
    }
    pair.call(200, "PUT", "cache/flush?domain=none.test.", Value::Null);
    pair.call(422, "PUT", "cache/flush?domain=a.test", Value::Null);
    pair.call(422, "PUT", "cache/flush", Value::Null);
    pair.call(400, "POST", "tsigkeys", json!({ "name": "k", "algorithm": "foo" }));

    let masters = json!({ "kind": "Secondary", "masters": ["127.0.0.1:1", "[::1]:1"] });
    pair.call(201, "POST", "zones", zone("copy.test.", masters));
    pair.call(422, "PUT", "zones/a.test./axfr-retrieve", Value::Null);
    pair.call(204, "PUT", "zones/a.test.", json!({ "masters": ["127.0.0.2:53"] }));
    pair.get(200, "zones");
    pair.call(204, "DELETE", "zones/copy.test.", Value::Null);
    pair.compare("a preflight", |api, _| {
        let url = format!("http://{}/api/v1/servers/localhost", api.0);
        let reply = http_agent().options(url).call().unwrap();
        let header = |name| reply.headers()[format!("access-control-allow-{name}")].clone();
        format!("{} {:?}", reply.status(), ["origin", "headers", "methods"].map(header))
    });
    pair.finish();
}

#[test]
#[ignore = "needs sqlite3"]
fn updates_by_nsupdate() {
    let mut pair = Pair::start();
    crate::support::program("nsupdate");
    let new_zone = json!({ "name": "a.test.", "kind": "Native", "nameservers": ["ns.a.test."] });
    pair.call(201, "POST", "zones", new_zone);
    for name in ["acme", "other"] {
        let key = json!({ "name": name, "algorithm": "hmac-sha256", "key": SECRET });
        pair.call(201, "POST", "tsigkeys", key);
    }
    let kind = "zones/a.test./metadata/TSIG-ALLOW-DNSUPDATE";
    pair.call(200, "PUT", kind, json!({ "metadata": ["acme"] }));
    for (key, commands, expected) in [
        ("acme", "add w.a.test 60 A 10.0.0.1; add w.a.test 60 TXT hi", "NOERROR"),
        ("acme", "add w.a.test 60 A 10.0.0.1; del none.a.test; del w.a.test A 10.0.0.9", "NOERROR"),
        ("acme", "add w.a.test 30 A 10.0.0.2", "NOERROR"),
        ("acme", "del a.test SOA; del a.test NS", "NOERROR"),
        ("acme", "del a.test NS ns.a.test.", "NOERROR"),
        ("acme", "prereq nxdomain w.a.test; del w.a.test", "YXDOMAIN"),
        ("acme", "prereq yxdomain x.a.test; del w.a.test", "NXDOMAIN"),
        ("acme", "prereq nxrrset w.a.test A; del w.a.test", "YXRRSET"),
        ("acme", "prereq yxrrset w.a.test MX; del w.a.test", "NXRRSET"),
        ("acme", "prereq yxrrset w.a.test A 10.0.0.1; del w.a.test", "NXRRSET"),
        ("acme", "prereq yxrrset w.a.test TXT hi; del w.a.test A 10.0.0.1", "NOERROR"),
        ("acme", "add x.a.test 60 A 10.0.0.1; add x.other.test 60 A 10.0.0.1", "NOTZONE"),
        ("acme", "add c.a.test 60 CNAME one.test.", "NOERROR"),
        ("acme", "add c.a.test 60 CNAME two.test.", "NOERROR"),
        ("acme", "add m.a.test 60 MX 5 w.a.test.; del w.a.test TXT", "NOERROR"),
        ("acme", "zone w.a.test; add w.a.test 60 A 10.0.0.5", "NOTAUTH"),
        ("other", "add x.a.test 60 A 10.0.0.1", "REFUSED"),
        ("acme", "del w.a.test", "NOERROR"),
    ] {
        let script = format!("zone a.test\n{}", commands.replace("; ", "\n"));
        let seen = pair.compare(commands, |_, dns| {
            let said = nsupdate(dns, &[&key_flag(key)], &script);
            // PowerDNS leaves some refusals unsigned, which nsupdate remarks on first.
            said.lines().last().unwrap().to_owned()
        });
        assert_eq!(seen, expected, "{commands}");
        if pair.differences.is_empty() {
            pair.get(200, "zones/a.test.");
        }
    }
    pair.ask("w.a.test A, c.a.test CNAME, m.a.test MX, a.test NS, a.test SOA");
    pair.finish();
}

#[test]
#[ignore = "needs sqlite3"]
fn signing_keys_and_nsec3() {
    // PowerDNS keeps its serial when the keys change, which leaves secondaries behind.
    let mut pair = Pair { apart: "edited_serial", ..Pair::start() };
    // Both get the same keys, so that they show the same records.
    let key = |keytype: &str, algorithm: u8, active: bool| {
        let secret = data_encoding::BASE64.encode(&[algorithm + keytype.as_bytes()[0]; 32]);
        let text =
            format!("Private-key-format: v1.2\nAlgorithm: {algorithm}\nPrivateKey: {secret}\n");
        json!({ "keytype": keytype, "privatekey": text, "active": active })
    };
    let (path, keys) = ("zones/a.test.", "zones/a.test./cryptokeys");
    let one = |id: u32| format!("{keys}/{id}");
    let null = || Value::Null;
    pair.call(201, "POST", "zones", zone("a.test.", json!({ "soa_edit_api": "SOA-EDIT" })));
    pair.call(422, "PUT", path, json!({ "nsec3param": "1 0 0 -" }));
    let unpublished = with(key("csk", 15, true), json!({ "published": false }));
    for key in [key("ksk", 13, false), key("zsk", 13, true), unpublished] {
        pair.call(201, "POST", keys, key);
        pair.get(200, keys);
    }
    pair.compare("DNSKEY", |_, dns| crate::support::short(dns, "a.test", "DNSKEY"));
    pair.call(204, "PUT", &one(1), json!({ "active": true }));
    pair.call(200, "PUT", &format!("{path}/metadata/PUBLISH-CDS"), json!({ "metadata": ["2,4"] }));
    pair.compare("CDS", |_, dns| crate::support::short(dns, "a.test", "CDS"));
    for read in [keys, &one(1), &one(2), path] {
        pair.get(200, read);
    }
    for wrong in [
        json!({}),
        json!({ "keytype": "KSK" }),
        json!({ "keytype": "ksk", "algorithm": "none" }),
        json!({ "keytype": "ksk", "algorithm": 8 }),
        json!({ "keytype": "ksk", "algorithm": 13, "bits": 100 }),
        json!({ "keytype": "ksk", "bits": -1 }),
        json!({ "keytype": "ksk", "content": "trash" }),
        with(key("ksk", 13, true), json!({ "bits": 256 })),
    ] {
        pair.call(422, "POST", keys, wrong);
    }
    pair.call(422, "PUT", &one(1), json!({ "published": false }));
    pair.get(404, "zones/no.test./cryptokeys");
    for (status, method, path) in [
        (404, "GET", &*one(9)),
        (404, "DELETE", &one(9)),
        (400, "DELETE", keys),
        (405, "PATCH", keys),
        (204, "DELETE", &one(3)),
    ] {
        pair.call(status, method, path, null());
    }
    pair.call(
        422,
        "PUT",
        &format!("{path}/metadata/NSEC3PARAM"),
        json!({ "metadata": ["1 0 0 -"] }),
    );
    for (status, change) in [
        (422, json!({ "nsec3param": "1 0 1000 ab" })),
        (204, json!({ "nsec3param": "1 0 1 ab", "nsec3narrow": true })),
        (204, json!({ "nsec3param": "" })),
        (204, json!({ "nsec3param": "1 1 0 -", "api_rectify": true })),
        (204, json!({ "dnssec": false })),
        (204, json!({ "dnssec": true, "nsec3param": "1 0 0 -" })),
    ] {
        pair.call(status, "PUT", path, change);
        pair.get(200, path);
        pair.get(200, &format!("{path}/metadata"));
    }
    pair.call(200, "PUT", &format!("{path}/rectify"), null());
    pair.call(204, "DELETE", path, null());
    pair.call(201, "POST", "zones", zone("a.test.", json!({})));
    pair.get(200, keys);
    pair.call(
        201,
        "POST",
        "zones",
        zone("b.test.", json!({ "dnssec": true, "nsec3param": "1 0 0 -" })),
    );
    pair.finish();
}

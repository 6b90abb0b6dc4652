//! The status page in a browser.

use std::process::Command;

use hickory_proto::op::ResponseCode;
use nix::sys::signal::Signal;
use serde_json::json;

use super::Files;
use super::tools::ingress;
use super::upstream::{Upstream, address, failing};
use crate::support::browser::Browser;
use crate::support::*;

#[test]
#[ignore = "needs chromium"]
fn the_page_shows_searches_and_explains_and_keeps_markup_as_text() {
    let files = Files::new();
    let markup = "<img src=x  onerror=alert(1)>";
    let lines =
        format!("$GENERATE 100-160 h$ A 10.0.0.$\na<b>c TXT \"{markup}\"\n*.apps A 10.0.1.1");
    let zone = files.zone("lab", &lines);
    let manifests = files.write("a.yaml", ingress("team", "shop", "shop.lab", ""));
    let server =
        Zonelet::serve(["--zone-file", &zone, "--manifests", &manifests, "--recent-queries"]);
    let browser = Browser::open(&server, "");

    // One is on the Ingress, and one on the odd name in the zone file.
    browser.wait_for("state", "2 warnings");
    browser.wait_for("problems", "Ingress team/shop has this host, but no address yet");
    server.short("<i>.lab", "A");
    browser.wait_for("rate", ", 1 in all");
    browser.wait_for("zone-names", "lab\twarning\nnip.io\tcomplete");
    browser.wait_for("source-names", "manifests\tsynced");
    for (view, rows, part) in [
        ("zones", "zone-rows", "nip.io"),
        ("sources", "source-rows", &format!("reads {zone}")),
        ("queries", "query-rows", r"\<i\>.lab"),
        ("records", "record-rows", markup),
        ("records", "record-rows", r"a\<b\>c.lab"),
    ] {
        browser.show(view);
        browser.wait_for(rows, part);
    }
    assert_eq!(browser.evaluate("document.querySelectorAll('img, b, i').length"), 0);

    browser.show("zones");
    browser.click("#zone-rows a[href$=sslip\\.io]");
    eventually_eq("3 sets", || browser.text("record-count"));
    browser.show("records");
    browser.wait_for("page", "1 of 2");
    browser.click("#next");
    browser.wait_for("page", "2 of 2");
    browser.type_into("#search", "x.apps.lab");
    browser.wait_for("unstored", "is not stored, but gives 10.0.1.1");
    browser.type_into("#search", "10.0.0.123");
    eventually_eq("1 set", || browser.text("record-count"));
    browser.click("#record-rows a");
    browser.wait_for("explanation", "lab.zone:5");
    browser.type_into("#explain-name", "https://app.10.0.0.1.nip.io/cart\u{e007}");
    browser.wait_for("explanation", "it spells 10.0.0.1");

    // Each step is in the URL.
    browser.post("/refresh", json!({}));
    browser.wait_for("explanation", "it spells 10.0.0.1");
    browser.post("/back", json!({}));
    browser.wait_for("explanation", "lab.zone:5");
    browser.post("/back", json!({}));
    eventually_eq("1 set", || browser.text("record-count"));
    assert_eq!(browser.evaluate("document.getElementById('search').value"), "10.0.0.123");

    let foreign = "performance.getEntriesByType('resource').filter(r => !r.name.startsWith(location.origin)).length";
    assert_eq!(browser.evaluate(foreign), 0);
}

#[test]
#[ignore = "needs chromium"]
fn the_page_follows_changes_faults_and_a_server_that_hangs() {
    let files = Files::new();
    let zone = files.zone("lab", "db A 10.0.0.1");
    let mut server = Zonelet::serve(["--zone-file", &zone]);
    let browser = Browser::open(&server, "#records?search=db.lab");
    browser.wait_for("record-rows", "10.0.0.1");
    browser.wait_for("about", "version");
    assert_eq!(browser.text("state"), "ready");
    // The serial and the count of records stay the same.
    files.zone("lab", "db A 10.0.0.2");
    browser.wait_for("record-rows", "10.0.0.2");
    browser.click("#record-rows a");
    browser.wait_for("explanation", "10.0.0.2");
    files.zone("lab", "db A 10.0.0.3\nmail MX 1 nowhere\nx.example. A 10.0.0.1");
    browser.wait_for("explanation", "10.0.0.3");
    browser.wait_for("state", "warning");

    files.zone("lab", "db A 10.0.0.999\nweb A 10.0.0.998");
    browser.wait_for("explanation", "last good version");
    browser.wait_for("state", "2 errors");
    browser.click("#state");
    browser.wait_for("problems", "lab.zone:5");
    browser.wait_for("problems", "lab.zone:6");

    browser.wait_for("zone-names", "lab\tfailing");

    let lines = || {
        let path = browser.evaluate("document.getElementById('plot-line').getAttribute('d')");
        path.as_str().unwrap().matches('M').count()
    };
    browser.wait_for("rate", "0 now");
    server.process.signal(Signal::SIGSTOP);
    browser.wait_for("state", "unreachable");
    browser.wait_for("stale", "What you see is from");
    let before = lines();
    assert!(before > 0);
    server.process.signal(Signal::SIGCONT);
    eventually_eq(before + 1, lines);
    browser.wait_for("state", "2 errors");
    assert_eq!(browser.text("stale"), "");
    server.process.terminate();
    browser.wait_for("state", "unreachable");
}

#[test]
#[ignore = "needs chromium"]
fn a_slow_explanation_does_not_replace_a_newer_one() {
    let silent = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let server = Zonelet::serve(["--forward", &silent.local_addr().unwrap().to_string()]);
    let browser = Browser::open(&server, "#explain?name=slow.example");
    silent.recv(&mut [0; 512]).unwrap();
    browser.type_into("#explain-name", "10.0.0.1.nip.io\u{e007}");
    browser.wait_for("explanation", "it spells 10.0.0.1");
    let slow =
        "performance.getEntriesByType('resource').some(r => r.name.includes('slow.example'))";
    eventually_eq(true, || browser.evaluate(slow) == true);
    assert_contains(&browser.text("explanation"), "it spells 10.0.0.1");
    browser.show("overview");
    browser.wait_for("problems", "does not reply");
    browser.wait_for("upstream-rows", "failing");
    browser.wait_for("facts", "0 hits, 0 missed");
}

#[test]
#[ignore = "needs dig"]
fn recent_queries_hold_still_and_say_what_each_was() {
    let server = Zonelet::serve(["--zone", "lab", "--recent-queries"]);
    let (dig, browser) = (program("dig"), Browser::open(&server, "#queries"));
    for arguments in ["lab TXT", "version.bind TXT CH", "lab AXFR", "+opcode=status lab"] {
        let at = [format!("@{}", server.dns.ip()), format!("-p{}", server.dns.port())];
        run(Command::new(&dig).args(at).args(arguments.split(' ')));
    }
    for part in ["NODATA", "CH TXT", "AXFR", "NOTIMP"] {
        browser.wait_for("query-rows", part);
    }
    assert_eq!(browser.evaluate("document.querySelectorAll('#query-rows a').length"), 1);
    assert_eq!(
        browser.evaluate("document.querySelector('#query-rows .badge').className"),
        "badge bad"
    );

    // The plot is kept up in every view, so it shows that the page has heard of a query.
    let ask = |name: &str, in_all: u32| {
        server.short(name, "A");
        let heard =
            format!("document.getElementById('rate').textContent.endsWith(', {in_all} in all')");
        eventually_eq(true, || browser.evaluate(&heard) == true);
    };
    browser.evaluate("document.querySelector('#query-rows a').focus()");
    ask("first.lab", 5);
    browser.wait_for("newer", "1 newer");
    assert_eq!(browser.evaluate("document.activeElement.innerText"), "lab");
    assert!(!browser.text("query-rows").contains("first.lab"));
    browser.click("#pause");
    assert_eq!([browser.text("pause"), browser.text("held")], ["Resume", "paused"]);
    ask("second.lab", 6);
    browser.wait_for("newer", "2 newer");
    assert!(!browser.text("query-rows").contains("second.lab"));
    browser.click("#pause");
    browser.wait_for("query-rows", "second.lab");
    browser.type_into("#filter", "nxdomain first");
    eventually_eq(1, || browser.evaluate("document.getElementById('query-rows').rows.length"));
    assert_contains(&browser.text("query-rows"), "first.lab");
}

#[test]
#[ignore = "needs chromium"]
fn a_query_is_found_among_many_and_stays_under_a_finger() {
    let server = Zonelet::serve(["--zone", "lab", "--recent-queries"]);
    assert_eq!(
        [server.short("gone.lab", "A"), server.short("a.example", "A")],
        ["NXDOMAIN", "REFUSED"]
    );
    (0..150).for_each(|_| _ = server.short("10.0.0.1.nip.io", "A"));
    let browser = Browser::open(&server, "#queries?filter=gone");
    let names = || {
        let links = "[...document.querySelectorAll('#query-rows a')]";
        browser.evaluate(&format!("{links}.map(it => it.textContent).join(' ')"))
    };
    eventually_eq("gone.lab", names);
    browser.type_into("#filter", "error");
    eventually_eq("a.example gone.lab", names);
    browser.show("queries");
    browser.wait_for("query-count", "last 100 of 152");
    browser.click("#failed");
    eventually_eq("a.example gone.lab", names);

    // A pointer that rests lets them go on.
    browser.point_at("#query-rows a", "mouse");
    server.short("one.lab", "A");
    eventually_eq("one.lab a.example gone.lab", names);

    browser.point_at("#held", "touch");
    server.short("two.lab", "A");
    browser.wait_for("newer", "1 newer");
    assert_eq!(names(), "one.lab a.example gone.lab");
    browser.point_at("#newer", "touch");
    eventually_eq("two.lab one.lab a.example gone.lab", names);
}

#[test]
#[ignore = "needs chromium"]
fn a_link_keeps_the_focus_and_its_type_stays_with_its_name() {
    let files = Files::new();
    let zone = files.zone("lab", "note TXT t\nsub NS ns.example.");
    let server = Zonelet::serve(["--zone-file", &zone]);
    let browser = Browser::open(&server, "#records?search=note");
    browser.wait_for("about", "version");
    browser.wait_for("record-rows", "note.lab");
    let focus = || browser.evaluate("document.activeElement.textContent");
    browser.act("#record-rows a", "value", json!({"text": "\u{e007}"}));
    browser.wait_for("explanation", "note.lab TXT NOERROR");
    assert_eq!(focus(), "Explain a name");
    browser.post("/back", json!({}));
    eventually_eq("note.lab", focus);

    browser.post("/forward", json!({}));
    browser.wait_for("explanation", "note.lab TXT NOERROR");
    browser.type_into("#explain-name", "x.sub.lab\u{e007}");
    browser.wait_for("explanation", "x.sub.lab A REFERRAL");
    browser.type_into("#explain-type", "DS");
    browser.type_into("#explain-name", "sub.lab\u{e007}");
    browser.wait_for("explanation", "sub.lab DS NODATA");
}

#[test]
#[ignore = "needs chromium"]
fn the_page_follows_an_upstream_a_setting_that_waits_and_a_drain() {
    let upstream = Upstream::start(address(300, 1));
    let files = Files::new();
    let config = files.write("z.toml", "drain = '60s'");
    let server = upstream.serve(&["--config", &config, "--recent-queries"]);
    let browser = Browser::open(&server, "");
    browser.wait_for("upstream-rows", "working\tfor ");
    // Nobody asks meanwhile.
    upstream.switch_to(failing(ResponseCode::Refused));
    browser.wait_for("upstream-rows", "REFUSED");
    assert_eq!(browser.text("state"), "1 error");
    upstream.switch_to(address(300, 1));
    browser.wait_for("upstream-rows", "working");
    assert_eq!(browser.text("state"), "ready");

    assert_eq!([(); 2].map(|()| resolve(server.dns, "a.example", "A")), ["192.0.2.1"; 2]);
    browser.show("queries");
    browser.wait_for("query-rows", "forwarded");
    browser.wait_for("query-rows", "cached");

    files.write("z.toml", "drain = '60s'\nspin = '1ms'");
    browser.show("sources");
    browser.wait_for("source-rows", "config\twarning");
    assert_contains(&browser.text("source-rows"), "the changes to spin need a restart");
    server.process.signal(Signal::SIGTERM);
    browser.wait_for("state", "draining, 1 warning");
}

#[test]
#[ignore = "needs chromium"]
fn names_stay_whole_beside_a_long_record_at_any_width() {
    let files = Files::new();
    let key = "MIGfMA0GCSqGSIb3DQEBAQUAA4GN".repeat(8);
    let zone = files.zone("lab", &format!("mail._domainkey TXT \"v=DKIM1; p={key}\""));
    let server = Zonelet::serve(["--zone-file", &zone]);
    let browser = Browser::open(&server, "");
    for width in [390, 1024] {
        let screen =
            json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        browser.post(
            "/goog/cdp/execute",
            json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": screen}),
        );
        for (view, rows) in [("records", "record-rows"), ("zones", "zone-rows")] {
            browser.show(view);
            browser.wait_for(rows, "nip.io");
            let lines = format!(
                "Math.max(...[...document.querySelectorAll('#{rows} .name')].map(it => it.offsetHeight))"
            );
            assert!(browser.evaluate(&lines).as_u64() < Some(25), "{view} at {width}");
            assert_eq!(
                browser.evaluate("document.documentElement.scrollWidth <= innerWidth"),
                true
            );
        }
    }
}

#[test]
#[ignore = "needs chromium"]
fn a_secondary_zone_says_when_it_is_behind_or_has_no_copy() {
    let files = Files::new();
    let config = files.write("primary.toml", "dynamic.allow-transfer = ['127.0.0.1']");
    let zone = |name: &str, expire: &str| {
        let text = format!("$TTL 5\n@ SOA ns h 1 1 1 {expire} 5\n@ NS ns\nns A 10.0.0.1\n");
        files.write(&format!("{name}.zone"), text)
    };
    let serve = |flags: &[&str]| Zonelet::serve([&["--ephemeral"], flags].concat());
    let (behind, brief, well) = (zone("behind", "1h"), zone("brief", "5"), zone("well", "1h"));
    let mut failing = serve(&["--config", &config, "--zone-file", &behind, "--zone-file", &brief]);
    let steady = serve(&["--config", &config, "--zone-file", &well]);
    let primaries =
        [("behind", &failing), ("brief", &failing), ("well", &steady), ("never", &steady)];
    let flags = primaries.map(|(zone, primary)| format!("--secondary={zone}={}", primary.dns));
    let server = serve(&flags.each_ref().map(String::as_str));
    let browser = Browser::open(&server, "#zones");
    let copy = |state: &str, primary: &Zonelet| format!("{state}\t\na copy from {}\n", primary.dns);
    for (zone, primary) in &primaries[..3] {
        browser.wait_for(
            "zone-rows",
            &format!("{zone}\t{}last found current", copy("complete", primary)),
        );
    }
    browser.wait_for("zone-rows", &format!("never\t{}not yet", copy("incomplete", &steady)));
    browser.wait_for("zone-rows", "NOTAUTH");

    failing.process.terminate();
    browser
        .wait_for("zone-rows", &format!("behind\t{}last found current", copy("failing", &failing)));
    browser.wait_for("zone-rows", &format!("brief\t{}", copy("incomplete", &failing)));
    assert_contains(&browser.text("zone-rows"), "well\tcomplete");
    let explain = |name| server.get(&format!("/admin/explain?name={name}")).1;
    assert_contains(&explain("ns.behind"), &failing.dns.to_string());
    for name in ["ns.well", "missing.well"] {
        assert_contains(&explain(name), r#""hints":[]"#);
    }
}

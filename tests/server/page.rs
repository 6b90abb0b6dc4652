//! The status page in a browser.

use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::json;

use super::Files;
use super::tools::ingress;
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

    // One is on the name, and one on the manifest's line.
    browser.wait_for("state", "2 warnings");
    browser.wait_for("problems", "Ingress team/shop has this host, but no address yet");
    server.short("<i>.lab", "A");
    browser.wait_for("rate", ", 1 in all");
    assert!(
        browser.evaluate("document.getElementById('plot-line').points.length").as_u64() > Some(0)
    );
    for (view, rows, part) in [
        ("zones", "zone-rows", "nip.io"),
        ("sources", "source-rows", "synced"),
        ("queries", "query-rows", r"\<i\>.lab"),
        ("records", "record-rows", markup),
        ("records", "record-rows", r"a\<b\>c.lab"),
    ] {
        browser.show(view);
        browser.wait_for(rows, part);
    }
    assert_eq!(browser.evaluate("document.querySelectorAll('img, b, i').length"), 0);

    browser.click("#next");
    browser.wait_for("page", "2 of 2");
    browser.type_into("#search", "x.apps.lab");
    browser.wait_for("unstored", "is not stored, but gives 10.0.1.1");
    browser.type_into("#search", "10.0.0.123");
    eventually_eq("1 set", || browser.text("record-count"));
    browser.click("#record-rows a");
    browser.wait_for("explanation", "lab.zone:5");
    browser.type_into("#explain-name", "https://app.10.0.0.1.nip.io/cart\n");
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

    server.process.signal(Signal::SIGSTOP);
    browser.wait_for("state", "unreachable");
    browser.wait_for("stale", "What you see is from");
    server.process.signal(Signal::SIGCONT);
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
    browser.type_into("#explain-name", "10.0.0.1.nip.io\n");
    browser.wait_for("explanation", "it spells 10.0.0.1");
    let slow =
        "performance.getEntriesByType('resource').some(r => r.name.includes('slow.example'))";
    eventually_eq(true, || browser.evaluate(slow) == true);
    assert_contains(&browser.text("explanation"), "it spells 10.0.0.1");
    browser.show("overview");
    browser.wait_for("problems", "does not reply");
    browser.wait_for("facts", "1 missed");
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
    assert_eq!(browser.evaluate("document.activeElement.innerText"), "lab");
    assert!(!browser.text("query-rows").contains("first.lab"));
    browser.click("#pause");
    ask("second.lab", 6);
    assert!(!browser.text("query-rows").contains("second.lab"));
    browser.click("#pause");
    browser.wait_for("query-rows", "second.lab");
    browser.type_into("#filter", "nxdomain first");
    eventually_eq(1, || browser.evaluate("document.getElementById('query-rows').rows.length"));
    assert_contains(&browser.text("query-rows"), "first.lab");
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

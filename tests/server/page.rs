//! The status page in headless Chromium, driven over WebDriver.

use std::process::Command;

use serde_json::{Value, json};

use crate::Files;
use crate::support::*;
use crate::tools::ingress;

struct Browser {
    session: String,
    _driver: Process,
}

impl Browser {
    fn open(url: &str, files: &Files) -> Option<Self> {
        let (driver, chromium, port) =
            (program("chromedriver")?, program("chromium")?, free_port());
        let driver = Process::spawn(Command::new(driver).arg(format!("--port={port}")));
        driver.wait_for_log("started successfully");
        let mut arguments: Vec<String> = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
             --disable-background-networking --disable-component-update --no-proxy-server --window-size=1240,1100"
            .split_whitespace()
            .map(Into::into)
            .collect();
        arguments.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".into());
        arguments.push(format!("--user-data-dir={}", files.path("profile").display()));
        if succeed(Command::new("id").arg("-u")).trim() == "0" {
            arguments.push("--no-sandbox".into());
        }
        let options = json!({"goog:chromeOptions": {"binary": chromium, "args": arguments}});
        let mut browser =
            Self { session: format!("http://127.0.0.1:{port}/session"), _driver: driver };
        let session = browser.post("", json!({"capabilities": {"alwaysMatch": options}}));
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser.post("/url", json!({"url": url}));
        Some(browser)
    }

    fn post(&self, path: &str, body: Value) -> Value {
        let mut response =
            http_agent().post(format!("{}{path}", self.session)).send_json(body).unwrap();
        let mut reply: Value = response.body_mut().read_json().unwrap();
        assert!(response.status().is_success(), "{path}: {reply}");
        reply["value"].take()
    }

    fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    fn act(&self, selector: &str, action: &str, body: Value) {
        let element = self.post("/element", json!({"using": "css selector", "value": selector}));
        let id = element.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.post(&format!("/element/{id}/{action}"), body);
    }

    #[track_caller]
    fn wait_for(&self, id: &str, part: &str) {
        eventually(part, || {
            let text = self.evaluate(&format!("document.getElementById('{id}').innerText"));
            if text.as_str().unwrap().contains(part) { Ok(()) } else { Err(text) }
        });
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = http_agent().delete(&self.session).call();
    }
}

#[test]
fn the_page_shows_searches_and_explains_and_keeps_markup_as_text() {
    let files = Files::new();
    let markup = "<img src=x onerror=alert(1)>";
    let zone =
        files.zone("lab", &format!("$GENERATE 100-160 h$ A 10.0.0.$\na<b>c TXT \"{markup}\""));
    let manifests = files.write("a.yaml", ingress("team", "shop", "shop.lab", ""));
    let config = files.write("z.toml", "admin.recent-queries = true");
    let mut server =
        Zonelet::serve(["--zone-file", &zone, "--manifests", &manifests, "--config", &config]);
    let Some(browser) = Browser::open(&format!("http://{}/", server.http), &files) else { return };

    browser.wait_for("state", "ready");
    browser.wait_for("zones", "nip.io");
    browser.wait_for("sources", "synced");
    browser.wait_for("conflicts", "Ingress team/shop has this host, but no address yet");
    browser.wait_for("records", markup);
    browser.wait_for("records", r"a\<b\>c.lab");
    server.short("<i>.lab", "A");
    browser.wait_for("queries", r"\<i\>.lab");
    assert_eq!(browser.evaluate("document.querySelectorAll('img, b, i').length"), 0);
    browser.wait_for("rate", ", 1 in all");
    assert!(
        browser.evaluate("document.getElementById('plot-line').points.length").as_u64() > Some(0)
    );

    browser.act("#next", "click", json!({}));
    browser.wait_for("page", "2 of 2");
    browser.act("#search", "value", json!({"text": "10.0.0.123"}));
    eventually_eq("1 set", || {
        browser.evaluate("document.getElementById('record-count').innerText")
    });
    browser.act("#records button", "click", json!({}));
    browser.wait_for("explanation", "lab.zone:5");
    browser.act("#explain-name", "clear", json!({}));
    browser.act("#explain-name", "value", json!({"text": "app.10.0.0.1.nip.io\n"}));
    browser.wait_for("explanation", "it spells 10.0.0.1");

    let foreign = "performance.getEntriesByType('resource').filter(r => !r.name.startsWith(location.origin)).length";
    assert_eq!(browser.evaluate(foreign), 0);
    server.process.terminate();
    browser.wait_for("state", "unreachable");
}

//! Headless Chromium, driven over WebDriver, or Firefox if `ZONELET_TEST_FIREFOX` is set.

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

pub struct Browser {
    session: String,
    _driver: Process,
    _profile: TempDir,
}

/// Starts the driver, and returns the capabilities for it.
fn chromium(port: u16, profile: &TempDir) -> (Process, Value) {
    let driver =
        Process::spawn(Command::new(program("chromedriver")).arg(format!("--port={port}")));
    driver.wait_for_log("started successfully");
    let mut arguments: Vec<String> = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
         --disable-background-networking --disable-component-update --no-proxy-server --window-size=1240,1100"
        .split_whitespace()
        .map(Into::into)
        .collect();
    arguments.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".into());
    arguments.push(format!("--user-data-dir={}", profile.path().display()));
    if succeed(Command::new("id").arg("-u")).trim() == "0" {
        arguments.push("--no-sandbox".into());
    }
    (driver, json!({"goog:chromeOptions": {"binary": program("chromium"), "args": arguments}}))
}

fn firefox(port: u16, profile: &TempDir) -> (Process, Value) {
    let mut command = Command::new(program("geckodriver"));
    command.args([format!("--port={port}"), format!("--websocket-port={}", free_port())]);
    let driver = Process::spawn(command.arg("--profile-root").arg(profile.path()));
    driver.wait_for_log("Listening on");
    let prefs = json!({
        "network.captive-portal-service.enabled": false,
        "network.connectivity-service.enabled": false,
        "network.dns.disabled": true,
        "network.trr.mode": 5,
    });
    // All but loopback goes to a proxy that is not there.
    let nowhere = format!("127.0.0.1:{}", free_port());
    let proxy = json!({"proxyType": "manual", "httpProxy": nowhere, "sslProxy": nowhere});
    (driver, json!({"proxy": proxy, "moz:firefoxOptions": {"args": ["-headless"], "prefs": prefs}}))
}

impl Browser {
    /// Opens a view, such as `#zones`, of a server's page.
    pub fn open(server: &Zonelet, view: &str) -> Self {
        let (port, profile) = (free_port(), TempDir::new().unwrap());
        let start =
            if std::env::var_os("ZONELET_TEST_FIREFOX").is_some() { firefox } else { chromium };
        let (driver, options) = start(port, &profile);
        let mut browser = Self {
            session: format!("http://127.0.0.1:{port}/session"),
            _driver: driver,
            _profile: profile,
        };
        let session = browser.post("", json!({"capabilities": {"alwaysMatch": options}}));
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser.post("/url", json!({"url": format!("http://{}/{view}", server.http)}));
        browser
    }

    pub fn post(&self, path: &str, body: Value) -> Value {
        let mut response =
            http_agent().post(format!("{}{path}", self.session)).send_json(body).unwrap();
        let mut reply: Value = response.body_mut().read_json().unwrap();
        assert!(response.status().is_success(), "{path}: {reply}");
        reply["value"].take()
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    pub fn act(&self, selector: &str, action: &str, body: Value) {
        let element = self.post("/element", json!({"using": "css selector", "value": selector}));
        let id = element.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.post(&format!("/element/{id}/{action}"), body);
    }

    pub fn click(&self, selector: &str) {
        self.act(selector, "click", json!({}));
    }

    pub fn type_into(&self, selector: &str, text: &str) {
        self.act(selector, "clear", json!({}));
        self.act(selector, "value", json!({"text": text}));
    }

    /// Moves a `mouse` onto an element, or taps it with a `touch`.
    pub fn point_at(&self, selector: &str, pointer: &str) {
        let origin = self.post("/element", json!({"using": "css selector", "value": selector}));
        let mut actions = vec![json!({"type": "pointerMove", "origin": origin, "x": 0, "y": 0})];
        if pointer == "touch" {
            actions.extend(["pointerDown", "pointerUp"].map(|it| json!({"type": it, "button": 0})));
        }
        let parameters = json!({"pointerType": pointer});
        let source =
            json!({"type": "pointer", "id": pointer, "parameters": parameters, "actions": actions});
        self.post("/actions", json!({"actions": [source]}));
    }

    pub fn show(&self, view: &str) {
        self.click(&format!("nav [href='#{view}']"));
    }

    /// The text that can be seen in an element.
    pub fn text(&self, id: &str) -> String {
        let element = format!("document.getElementById('{id}')");
        let text =
            self.evaluate(&format!("{element}.checkVisibility() ? {element}.innerText : ''"));
        text.as_str().unwrap().into()
    }

    #[track_caller]
    pub fn wait_for(&self, id: &str, part: &str) {
        eventually(part, || {
            let text = self.text(id);
            if text.contains(part) { Ok(()) } else { Err(text) }
        });
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = http_agent().delete(&self.session).call();
    }
}

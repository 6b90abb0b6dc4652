//! Headless Chromium, driven over WebDriver.

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

pub struct Browser {
    session: String,
    _driver: Process,
    _profile: TempDir,
}

impl Browser {
    /// Opens a view, such as `#zones`, of a server's page.
    pub fn open(server: &Zonelet, view: &str) -> Self {
        let (driver, chromium, port) = (program("chromedriver"), program("chromium"), free_port());
        let driver = Process::spawn(Command::new(driver).arg(format!("--port={port}")));
        driver.wait_for_log("started successfully");
        let mut arguments: Vec<String> = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
             --disable-background-networking --disable-component-update --no-proxy-server --window-size=1240,1100"
            .split_whitespace()
            .map(Into::into)
            .collect();
        arguments.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".into());
        let profile = TempDir::new().unwrap();
        arguments.push(format!("--user-data-dir={}", profile.path().display()));
        if succeed(Command::new("id").arg("-u")).trim() == "0" {
            arguments.push("--no-sandbox".into());
        }
        let options = json!({"goog:chromeOptions": {"binary": chromium, "args": arguments}});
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

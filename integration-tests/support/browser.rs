//! Chromium, driven through chromedriver's HTTP protocol.

use super::{
    helpers::{KillOnDrop, json},
    kafka::eventually,
    process::agent,
};
use serde_json::{Value, json};
use std::{
    io::{BufRead, BufReader},
    os::unix::fs::MetadataExt,
    path::Path,
    process::{Child, Command, Stdio},
};

pub struct Browser {
    _driver: KillOnDrop,
    /// The URL of the driver's session.
    session: String,
}

/// Reads the driver's output up to the line that names its port.
fn port_of(driver: &mut Child) -> String {
    for line in BufReader::new(driver.stdout.as_mut().unwrap()).lines() {
        if let Some((_, port)) = line.unwrap().split_once("successfully on port ") {
            return port.trim_matches('.').to_owned();
        }
    }
    panic!("chromedriver ended before it named its port");
}

impl Browser {
    pub fn start() -> Self {
        let driver = Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).spawn();
        let mut driver = driver.expect("chromedriver is missing. `make test` installs it");
        let session = format!("http://127.0.0.1:{}/session", port_of(&mut driver));
        let mut browser = Self { session, _driver: KillOnDrop(driver) };
        let flags = "--headless --disable-gpu --disable-quic --disable-dev-shm-usage --no-first-run --no-proxy-server \
                     --disable-background-networking --disable-component-update --disable-sync";
        let mut flags = Vec::from_iter(flags.split_whitespace());
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        // Chromium's sandbox does not start as root.
        if std::fs::metadata("/proc/self").unwrap().uid() == 0 {
            flags.push("--no-sandbox");
        }
        let wanted = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}});
        let id = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}}))["sessionId"].take();
        browser.session += &format!("/{}", id.as_str().unwrap());
        browser
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let mut response = agent().post(format!("{}{path}", self.session)).send(body.to_string()).unwrap();
        let answer = json(response.body_mut().read_to_string().unwrap())["value"].take();
        assert!(response.status().is_success(), "{path}: {answer}");
        answer
    }

    pub fn open(&self, address: &str) {
        self.post("/url", json!({"url": format!("http://{address}/")}));
    }

    pub fn set_width(&self, width: u32) {
        let screen = json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", screen);
    }

    fn devtools(&self, command: &str, parameters: Value) {
        self.post("/goog/cdp/execute", json!({"cmd": command, "params": parameters}));
    }

    pub fn download_to(&self, folder: &Path) {
        self.devtools("Browser.setDownloadBehavior", json!({"behavior": "allow", "downloadPath": folder}));
    }

    pub fn minimize(&self) {
        self.post("/window/minimize", json!({}));
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// The text of all that the selector finds and the user can see.
    pub fn text(&self, selector: &str) -> String {
        let all = format!("[...document.querySelectorAll('{selector}')]");
        let shown = self.evaluate(&format!("{all}.filter(e => e.checkVisibility()).map(e => e.innerText).join()"));
        shown.as_str().unwrap().to_owned()
    }

    /// Waits until an element shows some text, and gives all that it shows.
    #[track_caller]
    pub fn wait_for(&self, selector: &str, text: &str) -> String {
        eventually(&format!("{text:?} in {selector}"), || {
            Some(self.text(selector)).filter(|shown| shown.contains(text))
        })
    }

    /// The path of the first element that the selector finds.
    fn element(&self, selector: &str) -> String {
        let found = self.post("/element", json!({"using": "css selector", "value": selector}));
        format!("/element/{}", found.as_object().unwrap().values().next().unwrap().as_str().unwrap())
    }

    pub fn click(&self, selector: &str) {
        self.post(&format!("{}/click", self.element(selector)), json!({}));
    }

    /// Selects an element's text, as if to copy it.
    pub fn select(&self, selector: &str) {
        self.evaluate(&format!("getSelection().selectAllChildren(document.querySelector('{selector}'))"));
    }

    /// Types into a field, in place of what it has.
    pub fn fill(&self, selector: &str, text: &str) {
        let element = self.element(selector);
        self.post(&format!("{element}/clear"), json!({}));
        self.post(&format!("{element}/value"), json!({"text": text}));
    }

    /// Types into a field, and presses Enter.
    pub fn enter(&self, selector: &str, text: &str) {
        self.fill(selector, &format!("{text}\u{E007}"));
    }

    /// What the console has had since the last call: errors of scripts, of requests and of the content policy.
    pub fn complaints(&self) -> Value {
        self.post("/se/log", json!({"type": "browser"}))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        agent().delete(&self.session).call().ok();
    }
}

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
        self.post("/goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": screen}));
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// Waits until an element shows some text, and gives all that it shows.
    #[track_caller]
    pub fn wait_for(&self, selector: &str, text: &str) -> String {
        let shown = format!(
            "[...document.querySelectorAll('{selector}')].filter(e => e.checkVisibility()).map(e => e.innerText).join()"
        );
        let probe = || self.evaluate(&shown).as_str().filter(|shown| shown.contains(text)).map(str::to_owned);
        eventually(&format!("{text:?} in {selector}"), probe)
    }

    /// Types into a field, and presses Enter.
    pub fn enter(&self, selector: &str, text: &str) {
        let found = self.post("/element", json!({"using": "css selector", "value": selector}));
        let element = format!("/element/{}", found.as_object().unwrap().values().next().unwrap().as_str().unwrap());
        self.post(&format!("{element}/clear"), json!({}));
        self.post(&format!("{element}/value"), json!({"text": format!("{text}\u{E007}")}));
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

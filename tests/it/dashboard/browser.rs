//! Headless Chromium, driven over WebDriver.

use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";

pub struct Browser {
    driver: Child,
    session: String,
    site: String,
    _profile: TempDir,
}

impl Browser {
    pub fn start(site: &str) -> Self {
        let (port, profile) = (free_port(), TempDir::new().unwrap());
        let mut driver = Command::new(tool("chromedriver"));
        let driver = driver.arg(format!("--port={port}")).stdout(Stdio::null()).spawn().unwrap();
        let mut arguments = vec![
            "--headless".into(),
            "--disable-gpu".into(),
            "--disable-dev-shm-usage".into(),
            "--disable-component-update".into(),
            "--no-proxy-server".into(),
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".into(),
            "--window-size=1366,900".into(),
            format!("--user-data-dir={}", profile.path().display()),
        ];
        // Chromium does not start as root with its sandbox.
        let is_root = profile.path().metadata().unwrap().uid() == 0;
        arguments.extend(is_root.then(|| "--no-sandbox".into()));
        let options = json!({
            "goog:chromeOptions": { "binary": tool("chromium"), "args": arguments },
            "goog:loggingPrefs": { "browser": "SEVERE" },
        });
        let mut browser = Self {
            driver,
            session: format!("http://127.0.0.1:{port}"),
            site: site.into(),
            _profile: profile,
        };
        until("the driver listens", || {
            request("GET", &format!("{}/status", browser.session), &[], []).status == 200
        });
        let session = browser
            .call("/session", json!({ "capabilities": { "alwaysMatch": options } }))
            .unwrap();
        browser.session += &format!("/session/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    fn call(&self, path: &str, body: Value) -> Result<Value, String> {
        let answer = request("POST", &format!("{}{path}", self.session), &[], body.to_string());
        if answer.status == 200 { Ok(answer.json()["value"].take()) } else { Err(answer.text()) }
    }

    pub fn open(&self, path: &str) {
        self.call("/url", json!({ "url": format!("{}{path}", self.site) })).unwrap();
    }

    /// The value of an expression in the page.
    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        self.try_eval(expression).unwrap()
    }

    fn try_eval(&self, expression: &str) -> Result<Value, String> {
        self.call("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    /// Of each element that matches, on one line.
    #[track_caller]
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let texts = format!(
            "[...document.querySelectorAll({selector:?})].map(e => e.innerText.replace(/\\s+/g, ' ').trim())"
        );
        serde_json::from_value(self.eval(&texts)).unwrap()
    }

    /// Waits until the page says this, without loading it again.
    #[track_caller]
    pub fn sees(&self, text: &str) {
        until(&format!("the page says {text:?}"), || {
            let page = self.try_eval(
                "document.readyState == 'complete' && document.body.innerText.replace(/\\s+/g, ' ')",
            );
            page.is_ok_and(|page| page.as_str().is_some_and(|page| page.contains(text)))
        });
    }

    /// The same, loading this page again and again.
    #[track_caller]
    pub fn finds(&self, path: &str, text: &str) {
        until(&format!("{path} says {text:?}"), || {
            self.open(path);
            self.texts("body").concat().contains(text)
        });
    }

    /// Clicks the page's first link or button with this text, and waits for the next page.
    #[track_caller]
    pub fn click(&self, text: &str) {
        self.eval("window.isOld = true");
        self.on(
            &format!("//main//*[self::a or self::button][normalize-space() = {text:?}]"),
            "click",
            json!({}),
        );
        until("the next page has loaded", || {
            self.try_eval("!window.isOld && document.readyState == 'complete'") == Ok(json!(true))
        });
    }

    #[track_caller]
    pub fn fill(&self, name: &str, text: &str) {
        self.on(&format!("//main//*[@name = {name:?}]"), "value", json!({ "text": text }));
    }

    /// A page that refreshes itself may replace an element between finding and using it.
    #[track_caller]
    pub fn on(&self, xpath: &str, command: &str, body: Value) {
        until_some(&format!("{xpath} takes a {command}"), || {
            let found = self.call("/element", json!({ "using": "xpath", "value": xpath })).ok()?;
            let id = found.as_object()?.values().next()?.as_str()?;
            self.call(&format!("/element/{id}/{command}"), body.clone()).ok()
        });
    }

    /// Types at whatever has the focus.
    pub fn press(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|way| json!({ "type": way, "value": key })));
        let keyboard =
            json!({ "type": "key", "id": "keyboard", "actions": Vec::from_iter(strokes) });
        self.call("/actions", json!({ "actions": [keyboard] })).unwrap();
    }

    pub fn emulate(&self, width: u32, scheme: &str) {
        let command = |name, params| {
            self.call("/goog/cdp/execute", json!({ "cmd": name, "params": params })).unwrap()
        };
        let screen =
            json!({ "width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false });
        command("Emulation.setDeviceMetricsOverride", screen);
        command(
            "Emulation.setEmulatedMedia",
            json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] }),
        );
    }

    /// Script errors, failed requests and breaches of the content security policy, since the last
    /// call.
    pub fn complaints(&self) -> Value {
        self.call("/se/log", json!({ "type": "browser" })).unwrap()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "--- the page\n{:?}",
                self.try_eval("location.href + ' ' + document.body.innerText")
            );
        }
        request("DELETE", &self.session, &[], []);
        let _ = self.driver.kill();
        let _ = self.driver.wait();
    }
}

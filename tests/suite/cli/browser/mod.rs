//! The dashboard in headless Chromium.

mod pages;

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use fantoccini::actions::{InputSource, MouseActions, PointerAction};
use fantoccini::{Client, ClientBuilder, Locator};
use harness::{Dashboard, Port, WAIT_TIMEOUT, wait_until};
use hyper_util::client::legacy::connect::HttpConnector;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;

use super::*;

struct Browser {
    page: Client,
    driver: Child,
    _port: Port,
    _profile: tempfile::TempDir,
}

impl Browser {
    async fn open(dashboard: &Dashboard, width: u32) -> Self {
        let (port, profile) = (Port::reserve(), tempfile::tempdir().unwrap());
        let mut driver = Command::new("chromedriver");
        driver.arg(format!("--port={}", port.number)).env("TMPDIR", profile.path());
        let driver = driver.process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let driver = driver.expect("no chromedriver: `make test` installs it");
        let address = format!("127.0.0.1:{}", port.number);
        wait_until("the driver listens", || std::net::TcpStream::connect(&address).is_ok());
        let options = json!({
            "args": [
                "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--no-proxy-server",
                "--host-resolver-rules=MAP dq.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            ],
            "mobileEmulation": { "deviceMetrics": { "width": width, "height": 800, "touch": false, "mobile": false } },
        });
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities([("goog:chromeOptions".into(), options)].into_iter().collect());
        let page = builder.connect(&format!("http://{address}")).await.unwrap();
        page.goto(&format!("{}/?token={}", dashboard.origin, dashboard.token)).await.unwrap();
        Self { page, driver, _port: port, _profile: profile }
    }

    async fn evaluate(&self, expression: &str) -> Value {
        self.page.execute(&format!("return {expression}"), vec![]).await.unwrap()
    }

    /// The page refreshes itself, which can take an element away at any moment.
    async fn retry<T>(&self, what: &str, attempt: impl AsyncFn() -> Option<T>) -> T {
        let start = Instant::now();
        loop {
            if let Some(result) = attempt().await {
                return result;
            }
            assert!(
                start.elapsed() < WAIT_TIMEOUT,
                "{what}:\n{}",
                self.evaluate("document.body.innerText").await
            );
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// Clicks the first link or button whose text starts so, and waits for the next page.
    async fn click(&self, text: &str) {
        let path =
            format!("(//main//a | //main//button)[starts-with(normalize-space(), \"{text}\")]");
        self.evaluate("window.isOld = true").await;
        self.retry(text, async || {
            self.page.find(Locator::XPath(&path)).await.ok()?.click().await.ok()
        })
        .await;
        self.wait_for("!window.isOld && document.readyState == 'complete'").await;
    }

    /// Clicks twice at the same point, as a user's double click or double tap does.
    async fn double_click(&self, text: &str, interval: Duration) {
        self.wait_for("!document.getAnimations().length").await;
        let script = format!(
            "(box => [box.x + box.width / 2, box.y + box.height / 2].map(Math.round))([...document.querySelectorAll('main a, main button')]\
             .find(it => it.textContent == {}).getBoundingClientRect())",
            json!(text)
        );
        let [x, y]: [f64; 2] = serde_json::from_value(self.evaluate(&script).await).unwrap();
        let (down, up) = (|| PointerAction::Down { button: 0 }, || PointerAction::Up { button: 0 });
        let mouse =
            MouseActions::new("mouse".into()).then(PointerAction::MoveTo { duration: None, x, y });
        self.page
            .perform_actions(mouse.then(down()).then(up()).pause(interval).then(down()).then(up()))
            .await
            .unwrap();
    }

    async fn goto(&self, url: String) {
        self.page.goto(&url).await.unwrap();
    }

    async fn wait_for(&self, expression: &str) {
        let script = format!("return {expression}");
        self.retry(expression, async || {
            (self.page.execute(&script, vec![]).await.ok()? == true).then_some(())
        })
        .await;
    }

    async fn wait_for_text(&self, text: &str) {
        self.wait_for(&format!("document.body.innerText.includes({})", json!(text))).await;
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        kill_process_group(Pid::from_child(&self.driver), Signal::KILL).unwrap();
        self.driver.wait().unwrap();
    }
}

use std::time::{Duration, Instant, SystemTime};

/// How late a test lets anything be. Early is never allowed.
pub const SLACK_MS: i64 = 1000;

/// How long a test waits for anything before it fails.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

/// Returns once `condition` holds, and fails the test if it never does.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + WAIT_TIMEOUT;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// The wall clock, which the servers share, in Unix milliseconds rounded down.
pub fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

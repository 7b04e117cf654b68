use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use harness::{Server, workspace_root};
use serde_json::{Value, json};

use super::{CONCURRENCY, Contender, Service};
use crate::load::{Handler, Load};

/// A peer's driver in a process of its own, from `node/` or `rust/`. It makes its own ids and payloads.
pub struct ExternalQueue {
    driver: Child,
    answers: BufReader<ChildStdout>,
    pid: u32,
}

fn delays(load: &Load) -> Vec<u64> {
    load.jobs.iter().map(|job| job.delay).collect()
}

impl ExternalQueue {
    /// Its worker fails if 8,000 jobs are due at once.
    pub const MAX_APALIS_JOBS: usize = 7000;

    pub fn bullmq(server: &Server) -> Self {
        Self::bullmq_through(server, server.port())
    }

    /// `port` leads to the server.
    pub fn bullmq_through(server: &Server, port: u16) -> Self {
        Self::start_node(server, port, "bullmq.js")
    }

    pub fn groupmq(server: &Server) -> Self {
        Self::start_node(server, server.port(), "groupmq.js")
    }

    pub fn chasquimq(server: &Server) -> Self {
        Self::start_rust(server, "chasquimq")
    }

    pub fn apalis(server: &Server) -> Self {
        Self::start_rust(server, "apalis")
    }

    fn start_node(server: &Server, port: u16, script: &str) -> Self {
        let script = workspace_root().join("tests/bench/peers/node").join(script);
        Self::start(server, port, Command::new("node").arg(script))
    }

    fn start_rust(server: &Server, peer: &str) -> Self {
        let program = workspace_root().join("target/rust-peers/release/rust-peers");
        Self::start(server, server.port(), Command::new(program).arg(peer))
    }

    fn start(server: &Server, port: u16, command: &mut Command) -> Self {
        let mut driver = command
            .args([port.to_string(), CONCURRENCY.to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("the peer's driver is missing: `make bench` sets it up");
        let answers = BufReader::new(driver.stdout.take().unwrap());
        let mut ready = Self { driver, answers, pid: server.pid() };
        ready.answer();
        ready
    }

    fn answer(&mut self) -> Vec<f64> {
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        serde_json::from_str(&line).expect("the driver failed")
    }

    fn ask(&mut self, request: Value) -> Vec<f64> {
        self.driver.stdin.as_ref().unwrap().write_all(format!("{request}\n").as_bytes()).unwrap();
        self.answer()
    }

    /// Pushes at an even rate to a waiting worker. Returns each job's lateness in microseconds.
    pub fn flow(&mut self, load: &Load, per_second: f64) -> Vec<f64> {
        self.ask(json!(["flow", delays(load), per_second]))
    }
}

impl Contender for ExternalQueue {
    fn pid(&self) -> u32 {
        self.pid
    }

    fn push(&mut self, load: &Load) {
        let groups: Vec<_> = load.jobs.iter().filter_map(|job| job.group.as_ref()).collect();
        self.ask(json!(["push", delays(load), groups]));
    }

    fn drain(&mut self, jobs: usize) {
        self.ask(json!(["drain", jobs]));
    }

    fn wait_until_stopped(&mut self) {
        self.ask(json!(["settle"]));
    }
}

impl Service for ExternalQueue {
    fn push_each(&mut self, jobs: usize, tasks: usize, delay: u64) {
        self.ask(json!(["pushEach", jobs, tasks, delay]));
    }

    fn drain_with(&mut self, jobs: usize, slots: usize, handler: Handler) {
        self.ask(json!(["drain", jobs, slots, handler]));
    }
}

impl Drop for ExternalQueue {
    fn drop(&mut self) {
        self.driver.kill().unwrap();
        self.driver.wait().unwrap();
    }
}

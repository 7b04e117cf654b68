//! The Python and Node workers that users copy. Each test runs both.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use harness::{Cluster, Conn, Server, WAIT_TIMEOUT, now_ms, wait_until, workspace_root};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

const LEASE_MS: i64 = 2000;

/// A handler that says what it does, and runs until a file has its job's name or the job is lost.
const PYTHON: &str = r#"
import os, sys
from worker import Worker
def handle(job):
    print("started", job.id.decode(), job.attempt, flush=True)
    while not os.path.exists(sys.argv[2] + "/" + job.id.decode()):
        if job.lost.wait(0.01):
            return print("lost", flush=True)
Worker(sys.argv[1], "q", handle, int(sys.argv[3])).run()
"#;
const NODE: &str = r#"
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Worker } from "./worker.js";
const [url, folder, lease] = process.argv.slice(1);
await new Worker(url, "q", async (job) => {
  console.log(`started ${job.id} ${job.attempt}`);
  for (; !existsSync(`${folder}/${job.id}`); await sleep(10)) {
    if (job.lost.aborted) return console.log("lost");
  }
}, Number(lease)).run();
"#;

struct Worker {
    process: Child,
    server: Server,
    conn: Conn,
}

/// The directory, the interpreter and its arguments of each.
fn list_languages() -> [(&'static str, PathBuf, [&'static str; 2]); 2] {
    let python = workspace_root().join("target/tools/python/bin/python");
    [("python", python, ["-Bc", PYTHON]), ("node", "node".into(), ["--eval", NODE])]
}

/// Each on a server of its own, and waiting for a job.
fn workers(lease_ms: i64) -> impl Iterator<Item = Worker> {
    list_languages().into_iter().map(move |(folder, interpreter, script)| {
        let (server, conn) = start_with(&["appendonly yes", "appendfsync always"]);
        let output = fs::File::create(server.dir().join("output")).unwrap();
        let mut command = Command::new(interpreter);
        command.current_dir(workspace_root().join("docs/examples").join(folder));
        command.args(script).arg(server.url()).arg(server.dir()).arg(lease_ms.to_string());
        let process = command.stderr(output.try_clone().unwrap()).stdout(output).spawn().unwrap();
        let worker = Worker { process, server, conn };
        worker.server.wait_for_blocked(1);
        worker
    })
}

impl Worker {
    fn output(&self) -> String {
        fs::read_to_string(self.server.dir().join("output")).unwrap()
    }

    fn wait_for(&self, text: &str) {
        wait_until(&format!("the worker prints {text:?}"), || self.output().contains(text));
    }

    fn start_job(&mut self, id: &str) {
        push(&mut self.conn, format!("q x ID {id}"));
        self.wait_for(&format!("started {id} 1"));
    }

    fn let_finish(&self, id: &str) {
        fs::write(self.server.dir().join(id), "").unwrap();
    }

    fn wait_for_acks(&mut self, count: u64) {
        wait_until("the job is acked", || self.conn.field::<u64>("DQ.STATS q", "acked") == count);
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    fn wait_for_clean_exit(&mut self) {
        wait_until("the worker exits", || self.process.try_wait().unwrap().is_some());
        assert!(self.process.wait().unwrap().success(), "{}", self.output());
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

#[test]
fn a_job_that_outlasts_its_lease_is_renewed_under_the_workers_name() {
    for mut worker in workers(LEASE_MS) {
        worker.start_job("slow");
        let holder: String = worker.conn.field("DQ.GET q slow", "holder");
        assert_eq!(holder.split(':').nth(1), Some(&*worker.process.id().to_string()));
        assert!(worker.conn.pop(format!("q BLOCK {}", LEASE_MS * 3 / 2)).is_empty());
        worker.let_finish("slow");
        worker.wait_for_acks(1);
        assert_eq!(worker.output(), "started slow 1\n");
    }
}

#[test]
fn sigterm_lets_the_running_job_finish_and_takes_no_other() {
    for mut worker in workers(LEASE_MS) {
        worker.start_job("first");
        push(&mut worker.conn, "q x ID second");
        worker.signal(Signal::TERM);
        wait_until("it is stopping", || calls(&mut worker.conn, "dq.unblock") > 0);
        worker.let_finish("first");
        worker.wait_for_clean_exit();
        worker.wait_for_acks(1);
        assert_eq!(worker.conn.field::<u64>("DQ.GET q second", "attempts"), 0);
    }
}

#[test]
fn an_idle_worker_stops_without_waiting_out_its_pop() {
    for signal in [Signal::TERM, Signal::INT] {
        for mut worker in workers(LEASE_MS) {
            let signalled = now_ms();
            worker.signal(signal);
            worker.server.wait_for_blocked(0);
            assert_on_time(signalled);
            worker.wait_for_clean_exit();
        }
    }
}

#[test]
fn a_handler_is_told_that_its_job_is_lost_and_nothing_is_acked() {
    for mut worker in workers(LEASE_MS) {
        worker.start_job("paid");
        worker.conn.expect("DQ.CANCEL q paid", "leased");
        worker.wait_for("lost");
        worker.wait_for("was no longer ours");
        assert_eq!(calls(&mut worker.conn, "dq.ack"), 0);
    }
}

#[test]
fn a_stale_ack_is_reported() {
    // So long that no renewal finds it out first.
    for mut worker in workers(600_000) {
        worker.start_job("taken");
        worker.conn.expect("DQ.RESCHEDULE q taken DELAY 1h FORCE", "leased");
        worker.let_finish("taken");
        worker.wait_for("was no longer ours");
        assert_eq!(calls(&mut worker.conn, "dq.ack"), 1);
    }
}

#[test]
fn a_worker_outlives_a_restart_of_the_server() {
    for mut worker in workers(LEASE_MS) {
        worker.server.restart();
        worker.conn = worker.server.conn();
        worker.let_finish("after");
        worker.start_job("after");
        worker.wait_for_acks(1);
    }
}

#[test]
fn an_ack_waits_out_an_outage() {
    for mut worker in workers(600_000) {
        worker.start_job("finished");
        worker.server.kill();
        worker.let_finish("finished");
        worker.wait_for("is not settled yet");
        worker.server.restart();
        worker.conn = worker.server.conn();
        wait_until("the job is acked", || worker.conn.field::<u64>("DQ.STATS q", "leased") == 0);
    }
}

#[test]
fn a_handler_is_told_when_an_outage_outlasts_its_lease() {
    for mut worker in workers(LEASE_MS) {
        worker.start_job("slow");
        worker.server.freeze();
        let frozen = now_ms();
        worker.wait_for("lost");
        assert!(now_ms() - frozen <= LEASE_MS + harness::SLACK_MS);
    }
}

#[test]
fn a_worker_ends_with_an_error_for_what_cannot_succeed() {
    for cause in ["SET q text", "ACL SETUSER default -dq.pop", "ACL SETUSER default resetpass >new"]
    {
        for mut worker in workers(LEASE_MS) {
            worker.conn.run(cause);
            worker.conn.run("CLIENT KILL TYPE normal");
            wait_until("the worker exits", || worker.process.try_wait().unwrap().is_some());
            assert_eq!(worker.process.wait().unwrap().code(), Some(1), "{}", worker.output());
        }
    }
}

#[test]
fn python_ends_and_releases_the_job_if_its_handlers_body_would_never_run() {
    let (server, mut c) = start();
    push(&mut c, "q x ID a");
    for handler in ["handle", "lambda job: handle(job)", "lambda job: (yield)"] {
        let script = format!(
            "from worker import Worker\nasync def handle(job): pass\nWorker('{}', 'q', {handler}).run()",
            server.url()
        );
        let (_, python, [flags, _]) = list_languages().into_iter().next().unwrap();
        let mut command = Command::new(python);
        command.current_dir(workspace_root().join("docs/examples/python")).args([flags, &script]);
        assert!(read_final_error(command).contains("TypeError"), "{handler}");
        assert_eq!(c.field::<u64>("DQ.GET q a", "attempts"), 0);
    }
}

#[test]
fn on_a_cluster_or_a_partitioned_queue_a_worker_ends_and_names_dq_work() {
    let (cluster, (server, mut c)) = (Cluster::start(2), start());
    c.run("DQ.CONFIG q partitions 2");
    for url in [cluster.nodes[1 - cluster.owner("q")].url(), server.url()] {
        for (directory, interpreter, script) in list_languages() {
            let mut command = Command::new(interpreter);
            command.current_dir(workspace_root().join("docs/examples").join(directory));
            command.args(script).args([&url, ".", "1000"]);
            assert!(read_final_error(command).contains("use dq work"), "{directory}");
        }
    }
}

/// The standard error of a process that must exit with the code 1.
fn read_final_error(mut command: Command) -> String {
    let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
    let deadline = Instant::now() + WAIT_TIMEOUT;
    while process.try_wait().unwrap().is_none() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(10));
    }
    process.kill().unwrap();
    let output = process.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

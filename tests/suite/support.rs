use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use harness::{Conn, Job, SLACK_MS, Server, now_ms, wait_until};

/// A time far ahead, in milliseconds: 2100-01-01.
pub const FAR: i64 = 4_102_444_800_000;

pub fn start() -> (Server, Conn) {
    start_with(&[])
}

pub fn start_with(config: &[&str]) -> (Server, Conn) {
    let server = config.iter().fold(Server::builder(), |server, line| server.config(*line)).start();
    let conn = server.conn();
    (server, conn)
}

/// Where [`start_with_clock`] stops the server's clock, in seconds.
pub const START: i64 = 1_800_000_000;

pub fn start_with_clock() -> (Server, Conn) {
    let server = Server::builder().fake_clock().start();
    server.stop_clock(START);
    let conn = server.conn();
    (server, conn)
}

/// Tests that keep the processors busy take turns, so that the others stay on time.
pub fn heavy() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Now is `due` or a little after.
#[track_caller]
pub fn assert_on_time(due: i64) {
    let late = now_ms() - due;
    assert!((0..=SLACK_MS).contains(&late), "{late} ms late");
}

pub fn wait_for_time(time: i64) {
    wait_until("the time has come", || now_ms() >= time);
}

/// The due time of `DQ.PUSH <arguments>`.
#[track_caller]
pub fn push(conn: &mut Conn, arguments: impl AsRef<str>) -> i64 {
    conn.get::<(String, String, i64)>(format!("DQ.PUSH {}", arguments.as_ref())).2
}

/// Pushes a job to a queue that has nothing else due, and pops it.
#[track_caller]
pub fn lease(conn: &mut Conn, key: &str, id: &str, options: &str) -> Job {
    push(conn, format!("{key} payload ID {id} {options}"));
    conn.pop_one(key)
}

/// Pushes a job to a queue that has nothing else due, and sends it dead.
#[track_caller]
pub fn bury(conn: &mut Conn, key: &str, id: &str) {
    let receipt = lease(conn, key, id, "").receipt;
    conn.expect(format!("DQ.NACK {key} {receipt} DEAD ERROR boom"), "dead");
}

/// Returns once the job's lease has ended, and says when that was.
pub fn outlive_lease(conn: &mut Conn, job: &Job) -> i64 {
    let end = conn.field(format!("DQ.GET {} {}", job.key, job.id), "due");
    wait_for_time(end);
    end
}

/// Waits until the module has no pending maintenance task.
#[track_caller]
pub fn wait_for_maintenance(server: &Server) {
    let mut conn = server.conn();
    wait_until("no maintenance is pending", || conn.info::<u64>("dq_pending_maintenance") == 0);
}

/// Runs the lines as one MULTI block, and returns their replies.
#[track_caller]
pub fn run_transaction(conn: &mut Conn, lines: &[impl AsRef<str>]) -> Vec<redis::Value> {
    let mut transaction = redis::pipe();
    for line in lines {
        transaction.add_command(harness::command(line.as_ref()));
    }
    transaction.atomic().query(&mut conn.0).unwrap()
}

/// Sends the lines as one pipeline.
pub fn pipeline(c: &mut Conn, lines: &[&str]) {
    let mut pipe = redis::pipe();
    for line in lines {
        pipe.add_command(harness::command(line));
    }
    pipe.exec(&mut c.0).unwrap();
}

/// Pops and acks one job at a time, until none is due.
pub fn drain(conn: &mut Conn, key: &str) -> Vec<String> {
    let mut order = Vec::new();
    while let Some(job) = conn.pop(key).pop() {
        conn.expect(format!("DQ.ACK {key} {}", job.receipt), "1");
        order.push(job.id);
    }
    order
}

pub fn ids(jobs: &[Job]) -> Vec<&str> {
    jobs.iter().map(|job| job.id.as_str()).collect()
}

pub fn receipts(jobs: &[Job]) -> String {
    jobs.iter().map(|job| job.receipt.as_str()).collect::<Vec<_>>().join(" ")
}

/// How often the server has run a command.
pub fn calls(conn: &mut Conn, command: &str) -> u64 {
    let stats: String = conn.get("INFO commandstats");
    let calls = stats.split_once(&format!("cmdstat_{command}:calls="));
    calls.map_or(0, |(_, rest)| rest.split(',').next().unwrap().parse().unwrap())
}

/// All that a server has appended to its first AOF.
pub fn aof(server: &Server) -> String {
    let aof = std::fs::read(server.dir().join("appendonlydir/appendonly.aof.1.incr.aof")).unwrap();
    String::from_utf8_lossy(&aof).into()
}

pub fn is_redis_7_0(conn: &mut Conn) -> bool {
    conn.info::<String>("redis_version").starts_with("7.0.")
}

/// What a program that must succeed prints.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [printed, errors] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(output.status.success(), "{command:?}\n{printed}\n{errors}");
    printed
}

/// A certificate and its key, in PEM. It is its own authority, and both ends present it.
pub static TLS_IDENTITY: std::sync::LazyLock<(String, String)> = std::sync::LazyLock::new(|| {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    (identity.cert.pem(), identity.signing_key.serialize_pem())
});

/// Adds TLS at `port`, with the files `cert.pem` and `key.pem`. The plain port stays open.
pub fn with_tls(server: harness::Builder, port: &harness::Port) -> harness::Builder {
    server
        .file("cert.pem", &*TLS_IDENTITY.0)
        .file("key.pem", &*TLS_IDENTITY.1)
        .config("tls-cert-file cert.pem\ntls-key-file key.pem\ntls-ca-cert-file cert.pem")
        .config(format!("tls-port {}\ntls-replication yes\ntls-cluster yes", port.number))
}

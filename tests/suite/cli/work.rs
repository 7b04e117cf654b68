//! `dq work`, with a command and with an HTTP endpoint.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use harness::{Port, Server, WAIT_TIMEOUT, now_ms, wait_until};
use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::support::*;

/// `dq work`, in the server's directory and with its output in the file `work.log` there.
struct Worker(Child);

impl Worker {
    fn start(server: &Server, line: &str) -> Self {
        Self::start_with(server, line, &[("REDIS_URL", &server.url())])
    }

    fn start_with(server: &Server, line: &str, variables: &[(&str, &str)]) -> Self {
        let log = fs::File::create(server.dir().join("work.log")).unwrap();
        // The tests may themselves run under nohup.
        let mut dq = Command::new("env");
        dq.arg("--default-signal=HUP").arg(harness::dq().get_program());
        dq.arg("work")
            .args(shlex::split(line).unwrap())
            .envs(variables.iter().copied())
            .current_dir(server.dir());
        Self(dq.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
    }

    fn send_signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    fn stop(self) {
        self.send_signal(Signal::TERM);
        self.wait_for_success();
    }

    fn wait_for_success(mut self) {
        wait_until("it has stopped", || self.0.try_wait().unwrap().is_some());
        assert!(self.0.wait().unwrap().success());
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.0.kill();
        self.0.wait().unwrap();
    }
}

fn read_file(server: &Server, name: &str) -> String {
    String::from_utf8_lossy(&fs::read(server.dir().join(name)).unwrap_or_default()).into()
}

fn wait_for_error(c: &mut Conn, id: &str) -> (String, u64, String) {
    let line = format!("DQ.GET q {id}");
    wait_until("the job has failed", || c.field::<Option<String>>(&line, "error").is_some());
    (c.field(&line, "state"), c.field(&line, "attempts"), c.field(&line, "error"))
}

fn assert_due_after(c: &mut Conn, id: &str, start: i64, seconds: i64) {
    let due: i64 = c.field(format!("DQ.GET q {id}"), "due");
    assert!((start..=now_ms() + 1).contains(&(due - seconds * 1000)), "{id}");
}

/// Zombies count as ended, as a container may have no process that reaps them.
fn is_running(pid: &str) -> bool {
    fs::read_to_string(Path::new("/proc").join(pid).join("stat"))
        .is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn a_commands_exit_code_settles_its_job() {
    let (server, mut c) = start();
    c.run("DQ.CONFIG q backoff 1h");
    c.run("DQ.MPUSH q JOBS 0 0 x 75 0 x 65 0 x 3 0 x");
    let start_time = now_ms();
    let worker =
        Worker::start(&server, "q --probe 127.0.0.1:0 -- sh -c 'seq 500 >&2; exit $DQ_JOB_ID'");
    for (id, state, attempts) in [("75", "delayed", 0), ("65", "dead", 1), ("3", "delayed", 1)] {
        let found = wait_for_error(&mut c, id);
        assert_eq!((&*found.0, found.1), (state, attempts));
        assert!(
            found.2.starts_with(&format!("exit {id}: "))
                && found.2.ends_with("499\n500")
                && found.2.len() < 512,
            "{found:?}"
        );
    }
    assert_due_after(&mut c, "75", start_time, 30);
    let log = read_file(&server, "work.log");
    let probe = log.lines().find_map(|line| line.split_once("the probe is at ")).unwrap().1;
    let agent = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
    assert_eq!(agent.get(probe).call().unwrap().status(), 200);
    worker.stop();
    c.expect("DQ.GET q 0", "nil");
    assert_eq!(read_file(&server, "work.log").matches("the job failed").count(), 2);
}

#[test]
fn a_command_gets_any_bytes_as_data_and_no_password() {
    let (server, mut c) = start();
    let payload = "x".repeat(1 << 20);
    let headers = ("HEADERS", 3, "PATH", "/none", "trace-id", "a\0b", "trace_id", "second");
    redis::cmd("DQ.PUSH")
        .arg(("q", &payload, "ID", "$(touch owned)\n", "GROUP", "g h"))
        .arg(headers)
        .exec(&mut c.0)
        .unwrap();
    c.run("CONFIG SET requirepass 'se cret'");
    let url = format!("redis://:se%20cret@{}", server.address());
    let variables = [
        ("REDIS_URL", &*url),
        ("CACHE_URL", &url),
        ("PASSWORD", "se cret"),
        ("CONFIG", r#"{"password":"se cret"}"#),
        ("DQ_HEADER_OLD", "1"),
        ("KEPT", "1"),
    ];
    let _worker =
        Worker::start_with(&server, "q -- sh -c 'env >environment; cat >input'", &variables);
    wait_until("it is acked", || c.info::<u64>("dq_acked") == 1);
    let environment = read_file(&server, "environment");
    for expected in [
        "DQ_JOB_ID=$(touch owned)\n\n",
        "DQ_QUEUE=q\n",
        "DQ_ATTEMPT=1\n",
        "DQ_GROUP=g h\n",
        "DQ_HEADER_PATH=/none\n",
        "DQ_HEADER_TRACE_ID=a%00b\n",
        "KEPT=1\n",
    ] {
        assert!(environment.contains(expected), "{expected}");
    }
    assert!(
        ["se cret", "se%20cret", "DQ_HEADER_OLD"].iter().all(|text| !environment.contains(text))
    );
    assert!(read_file(&server, "input") == payload && !server.dir().join("owned").exists());
}

#[test]
fn a_process_group_ends_at_a_timeout_a_cancel_and_after_the_grace_period() {
    let (server, mut c) = start();
    c.run("DQ.CONFIG q lease 3s backoff 1h");
    // The child ignores SIGTERM, and its parent records it.
    let command = r#"sh -c '(trap "" TERM; exec sleep 600) & trap "touch $DQ_JOB_ID.term; exit" TERM; echo $! >$DQ_JOB_ID; wait'"#;
    for (id, options) in [("timeout", "--timeout 1s"), ("cancel", ""), ("grace", "--grace 100ms")] {
        let worker = Worker::start(&server, &format!("q {options} -- {command}"));
        push(&mut c, format!("q x ID {id}"));
        wait_until("it runs", || read_file(&server, id).ends_with('\n'));
        let pid = read_file(&server, id);
        match id {
            "timeout" => assert_eq!(wait_for_error(&mut c, id).2, "timed out after 1s"),
            "cancel" => c.expect("DQ.CANCEL q cancel", "leased"),
            _ => {
                worker.stop();
                c.expect(
                    "DQ.GET q grace",
                    "id grace state due payload x due * attempts 0 error nil ...",
                );
            }
        }
        wait_until("the child has ended", || !is_running(pid.trim()));
        assert!(server.dir().join(format!("{id}.term")).exists());
    }
}

#[test]
fn what_cannot_work_is_an_error_at_the_start() {
    let (server, _c) = start();
    let script = server.dir().join("windows.sh");
    fs::write(&script, "#!/bin/sh\r\ntrue\r\n").unwrap();
    fs::set_permissions(&script, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let text_file = server.dir().join("text");
    fs::copy(&script, &text_file).unwrap();
    fs::write(&text_file, "true\n").unwrap();
    for (line, expected) in [
        (format!("-- {}", text_file.display()), "no #! line"),
        ("--header a:b -- true".into(), "cannot be used with"),
        ("-- no-such-program".to_owned(), "cannot run no-such-program"),
        (format!("-- {}", script.display()), r#""/bin/sh\r" does not exist"#),
        ("--post 127.0.0.1:1".into(), "http://"),
        ("--post http://name:secret@127.0.0.1:1".into(), "no login"),
        ("--post http://127.0.0.1:1 --header secret".into(), "NAME: VALUE"),
        ("--timeout 5 -- true".into(), "unit"),
        (String::new(), "--post"),
    ] {
        let ran = dq(&server.url(), &format!("work q {line}"));
        assert!(
            ran.code == 2 && ran.notes.contains(expected) && !ran.notes.contains("secret"),
            "{line}: {}",
            ran.notes
        );
    }
}

/// Reports the head of each request, and responds with its body, which is a status line and headers.
/// For the body `hang`, it reports when the connection has been closed.
fn serve_requests(port: &Port, tls: Option<Arc<rustls::ServerConfig>>) -> mpsc::Receiver<String> {
    let (listener, (sender, receiver)) =
        (TcpListener::bind(("127.0.0.1", port.number)).unwrap(), mpsc::channel());
    fn respond(stream: impl Read + Write, sender: &mpsc::Sender<String>) -> std::io::Result<()> {
        let (mut stream, mut head) = (BufReader::new(stream), String::new());
        while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head)? > 0 {}
        let length =
            head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = String::new();
        stream.by_ref().take(length.unwrap_or(0)).read_to_string(&mut body)?;
        if body == "hang" {
            head = format!("closed after {} bytes", stream.read(&mut [0])?);
        } else {
            write!(
                stream.get_mut(),
                "HTTP/1.1 {body}\r\nconnection: close\r\ncontent-length: 6\r\n\r\nreason"
            )?;
        }
        _ = sender.send(head);
        Ok(())
    }
    std::thread::spawn(move || {
        for stream in listener.incoming().take(20).flatten() {
            _ = match &tls {
                Some(config) => respond(
                    rustls::StreamOwned::new(
                        rustls::ServerConnection::new(config.clone()).unwrap(),
                        stream,
                    ),
                    &sender,
                ),
                None => respond(stream, &sender),
            };
        }
    });
    receiver
}

#[test]
fn a_responses_status_settles_its_job_and_no_attempt_is_spent_while_the_endpoint_is_down() {
    let ((server, mut c), port) = (start(), Port::reserve());
    c.run("DQ.CONFIG q backoff 1h");
    let _worker = Worker::start(
        &server,
        &format!("q --timeout 1s --post http://127.0.0.1:{}/hook", port.number),
    );
    push(&mut c, "q '200 OK' ID ok ATTEMPTS 1");
    wait_until("it has backed off", || c.info::<u64>("dq_delivered") >= 3);
    std::thread::sleep(Duration::from_secs(1));
    assert!(c.info::<u64>("dq_delivered") < 12);
    assert!(c.field::<String>("DQ.GET q ok", "error").contains("refused"));
    let requests = serve_requests(&port, None);
    assert!(requests.recv_timeout(WAIT_TIMEOUT).unwrap().contains("dq-attempt: 1\r\n"));
    assert_eq!(read_file(&server, "work.log").matches("the application is unavailable").count(), 1);

    for (response, state, attempts, delay) in [
        ("429 Slow\r\nRetry-After: 120", "delayed", 0, Some(120)),
        ("429 Slow", "delayed", 0, Some(30)),
        ("429 Slow\r\nRetry-After: 1800000000", "delayed", 0, Some(86_400)),
        ("503 Busy\r\nRetry-After: 120", "delayed", 1, Some(120)),
        ("422 Bad", "dead", 1, None),
        ("307 Moved\r\nLocation: /other", "delayed", 1, None),
    ] {
        let start_time = now_ms();
        redis::cmd("DQ.PUSH").arg(("q", response, "ID", "a")).exec(&mut c.0).unwrap();
        assert_eq!(
            wait_for_error(&mut c, "a"),
            (state.into(), attempts, format!("HTTP {}: reason", &response[..3]))
        );
        delay.into_iter().for_each(|seconds| assert_due_after(&mut c, "a", start_time, seconds));
        assert!(requests.recv_timeout(WAIT_TIMEOUT).unwrap().starts_with("POST /hook "));
    }
    push(&mut c, "q hang ID slow");
    assert_eq!(wait_for_error(&mut c, "slow").2, "timed out after 1s");
    assert_eq!(requests.recv_timeout(WAIT_TIMEOUT).unwrap(), "closed after 0 bytes");
    c.expect("DQ.GET q ok", "nil");
}

#[test]
fn over_https_a_jobs_bytes_cannot_override_a_header_and_partitions_are_served() {
    use rustls::pki_types::pem::PemObject;
    use rustls::pki_types::{CertificateDer, PrivateKeyDer};
    let ((server, _c), port) = (start(), Port::reserve());
    let certificate = CertificateDer::from_pem_slice(TLS_IDENTITY.0.as_bytes()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(TLS_IDENTITY.1.as_bytes()).unwrap();
    #[allow(deprecated)]
    let config = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::ring::default_provider().into(),
    );
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let requests = serve_requests(
        &port,
        Some(config.with_single_cert(vec![certificate], key).unwrap().into()),
    );
    fs::write(server.dir().join("ca.pem"), &TLS_IDENTITY.0).unwrap();

    dq(&server.url(), "config q partitions 3").ok();
    dq(
        &server.url(),
        "push q '204 OK' --id 'a\r\nHost: é' --group g --header Authorization=forged",
    )
    .ok();
    let variables = [
        ("REDIS_URL", &*server.url()),
        ("SSL_CERT_FILE", "ca.pem"),
        ("DQ_POST_HEADER", "Authorization: Bearer 7"),
    ];
    let _worker = Worker::start_with(
        &server,
        &format!("other q --header Accept:x --post https://127.0.0.1:{}", port.number),
        &variables,
    );
    let head = requests.recv_timeout(WAIT_TIMEOUT).unwrap();
    for expected in [
        "dq-job-id: a%0D%0AHost:%20%C3%A9",
        "dq-queue: q",
        "accept: x",
        "dq-group: g",
        "authorization: Bearer 7",
        "dq-header-authorization: forged",
    ] {
        assert!(head.lines().any(|line| line == expected), "{expected}\n{head}");
    }
}

#[test]
fn a_broken_connection_spends_an_attempt_only_the_second_time() {
    let ((server, mut c), port) = (start(), Port::reserve());
    let listener = TcpListener::bind(("127.0.0.1", port.number)).unwrap();
    let _worker = Worker::start(&server, &format!("q --post http://127.0.0.1:{}", port.number));
    push(&mut c, "q x ID a ATTEMPTS 1");
    std::thread::spawn(move || {
        listener.incoming().take(20).flatten().for_each(|mut stream| _ = stream.read(&mut [0]));
    });
    wait_until("it is dead", || c.field::<String>("DQ.GET q a", "state") == "dead");
    assert_eq!(c.info::<u64>("dq_delivered"), 2);
}

#[test]
fn a_status_settles_its_job_even_if_the_body_outlasts_the_timeout() {
    let ((server, mut c), port) = (start(), Port::reserve());
    let listener = TcpListener::bind(("127.0.0.1", port.number)).unwrap();
    let _worker = Worker::start(
        &server,
        &format!("q --timeout 900ms --post http://127.0.0.1:{}", port.number),
    );
    push(&mut c, "q x ID a");
    let mut stream = listener.accept().unwrap().0;
    assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
    stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 6\r\n\r\n").unwrap();
    wait_until("it is settled", || c.info::<u64>("dq_acked") + c.info::<u64>("dq_retried") > 0);
    assert_eq!(c.info::<u64>("dq_acked"), 1);
}

#[test]
fn a_blocked_or_closed_log_stops_no_timeout_or_shutdown() {
    let (server, mut c) = start();
    c.run("DQ.CONFIG q backoff 1h");
    for id in ["blocked", "closed"] {
        let mut command = harness::dq();
        command.args(["--url", &server.url(), "work", "q", "--timeout", "1s", "--"]);
        command.args(["sh", "-c", "seq 3000000 >&2; sleep 600"]).stderr(Stdio::piped());
        let mut worker = Worker(command.spawn().unwrap());
        worker.0.stderr.take_if(|_| id == "closed");
        push(&mut c, format!("q x ID {id}"));
        assert!(wait_for_error(&mut c, id).2.starts_with("timed out after 1s"));
        worker.stop();
    }
}

#[test]
fn a_hangup_a_second_signal_and_a_signal_to_the_command_too_all_release_the_job() {
    for case in ["hangup", "second", "both"] {
        let (server, mut c) = start();
        let grace = if case == "hangup" { "0s" } else { "1h" };
        let worker = Worker::start(
            &server,
            &format!("q --grace {grace} -- sh -c 'echo $$ >pid; exec sleep 600'"),
        );
        push(&mut c, "q x ID a ATTEMPTS 1");
        wait_until("it runs", || read_file(&server, "pid").ends_with('\n'));
        let pid = read_file(&server, "pid").trim().to_owned();
        worker.send_signal(if case == "hangup" { Signal::HUP } else { Signal::TERM });
        match case {
            "second" => wait_until("the command has ended", || {
                worker.send_signal(Signal::INT);
                !is_running(&pid)
            }),
            "both" => {
                kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap(), Signal::TERM).unwrap()
            }
            _ => {}
        }
        worker.wait_for_success();
        assert!(!is_running(&pid) && c.field::<u64>("DQ.GET q a", "attempts") == 0, "{case}");
    }
}

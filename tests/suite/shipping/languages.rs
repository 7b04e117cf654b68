use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use harness::{Cluster, Conn, Port, Server, cli_program, wait_until, workspace_root};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::support::*;

/// Ends with the test, with the processes that it has started.
struct Consumer(Child);

impl Drop for Consumer {
    fn drop(&mut self) {
        kill_process_group(Pid::from_child(&self.0), Signal::KILL).unwrap();
        self.0.wait().unwrap();
    }
}

fn create_command(url: &str, interpreter: &str, script: &str) -> Command {
    let mut command = Command::new(interpreter);
    command.current_dir(workspace_root().join("docs/examples")).arg(script).env("REDIS_URL", url);
    let path = std::env::var("PATH").unwrap();
    command.env("PATH", format!("{path}:{}", cli_program().parent().unwrap().display()));
    command
}

fn get_python() -> String {
    workspace_root().join("target/tools/python/bin/python").display().to_string()
}

/// Returns a URL with a password and no user name.
fn require_password(server: &Server, c: &mut Conn) -> String {
    c.run("CONFIG SET requirepass secret");
    format!("redis://:secret@{}", server.address())
}

fn start_consumer(mut command: Command) -> Consumer {
    Consumer(command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap())
}

fn start_dq_work(url: &str, arguments: &[&str]) -> Consumer {
    let mut command = create_command(url, harness::dq().get_program().to_str().unwrap(), "work");
    command.arg("orders").args(arguments);
    start_consumer(command)
}

/// `consumer` prints each order that it closes.
fn assert_order_is_closed(
    c: &mut Conn,
    mut producer: Command,
    delay: &str,
    mut consumer: Consumer,
) {
    wait_until("a consumer waits", || c.info::<u64>("blocked_clients") == 1);
    push(c, "orders garbage ID bad ATTEMPTS 1");
    assert!(output_of(producer.args(["42", delay])).contains("created"));

    wait_until("the order is acked", || c.info::<u64>("dq_acked") == 1);
    let closed = BufReader::new(consumer.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(closed.starts_with("closed") && closed.contains("42"), "{closed}");
    wait_until("the bad job is dead", || c.field::<String>("DQ.GET orders bad", "state") == "dead");
    assert_ne!(c.field::<String>("DQ.GET orders bad", "error"), "lease expired");
}

fn assert_worker_example_works(interpreter: &str, directory: &str, extension: &str) {
    let (server, mut c) = start();
    let url = require_password(&server, &mut c);
    let [producer, consumer] = ["produce", "consume"]
        .map(|name| create_command(&url, interpreter, &format!("{directory}/{name}.{extension}")));
    // Longer than one BLOCK.
    assert_order_is_closed(&mut c, producer, "5.5s", start_consumer(consumer));
    assert!(calls(&mut c, "dq.pop") >= 3);
}

#[test]
fn the_python_example_works() {
    assert_worker_example_works(&get_python(), "python", "py");
}

#[test]
fn the_node_example_works() {
    assert_worker_example_works("node", "node", "js");
}

#[test]
fn the_node_example_applies_the_key_prefix() {
    let (server, mut c) = start();
    let url = format!("{}?keyPrefix=app:", server.url());
    output_of(create_command(&url, "node", "node/produce.js").args(["42", "0"]));
    c.expect("ZCARD app:orders", "1");
    let _consumer = start_consumer(create_command(&url, "node", "node/consume.js"));
    wait_until("the order is acked", || c.info::<u64>("dq_acked") == 1);
}

#[test]
fn the_shell_example_works() {
    let (server, mut c) = start();
    let url = require_password(&server, &mut c);
    let worker = start_dq_work(&url, &["--", "shell/close-order.sh"]);
    assert_order_is_closed(&mut c, create_command(&url, "sh", "shell/produce.sh"), "100ms", worker);
}

#[test]
fn the_java_example_works() {
    let ((server, mut c), port) = (start(), Port::reserve());
    let url = require_password(&server, &mut c);
    let mut handler = create_command(&url, "java", "java/OrderTimeout.java");
    handler.arg(port.number.to_string());
    let endpoint = format!("http://127.0.0.1:{}/close", port.number);
    let _worker = start_dq_work(&url, &["--post", &endpoint]);
    let producer = create_command(&url, "java", "java/Produce.java");
    assert_order_is_closed(&mut c, producer, "100ms", start_consumer(handler));
}

#[test]
fn python_pushes_to_the_partition_that_the_client_computes_on_a_cluster() {
    let cluster = Cluster::start(3);
    let run_dq =
        |line: &str| output_of(harness::dq().args(["--url", &cluster.url()]).args(line.split(' ')));
    run_dq("config orders partitions 16");
    for order in ["1", "2", "3"] {
        let mut producer =
            create_command(&cluster.url(), &get_python(), "python/produce_partitioned.py");
        output_of(producer.args([order, "1h"]));
        assert!(run_dq(&format!("push orders x --id order:{order} --nx")).starts_with("Kept"));
    }
}

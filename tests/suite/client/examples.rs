use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use harness::{Cluster, Server, wait_until, workspace_root};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::{heavy, output_of};

fn example(name: &str, url: &str) -> Command {
    let _turn = heavy();
    // With the same packages as `cargo test`, so that their dependencies are not built again.
    output_of(harness::cargo().args(["build", "--quiet", "--workspace", "--examples"]));
    let mut example = Command::new(workspace_root().join("target/debug/examples").join(name));
    example.arg(url);
    example
}

fn run(name: &str, url: &str) -> String {
    output_of(&mut example(name, url))
}

#[test]
fn long_job_drains_on_sigterm_or_ctrl_c_and_goes_on_where_it_stopped() {
    let server = Server::start();
    let mut next_page = "1".to_owned();
    for signal in [Signal::TERM, Signal::INT] {
        let mut process =
            example("long_job", &server.url()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert_eq!(lines.next().unwrap(), format!("exporting page {next_page}"));
        kill_process(Pid::from_child(&process), signal).unwrap();
        wait_until("it has stopped", || process.try_wait().unwrap().is_some());
        assert!(process.wait().unwrap().success());
        next_page = lines.last().unwrap().strip_prefix("stopping before page ").unwrap().into();
        assert_eq!(
            server.conn().field::<String>("DQ.GET example:exports export:1", "state"),
            "due"
        );
    }
}

#[test]
fn order_timeout_closes_all_but_the_paid_order() {
    let server = Server::start();
    let output = run("order_timeout", &server.url());
    let closed: Vec<_> = output.lines().filter(|line| line.contains("is closed")).collect();
    assert_eq!(closed.len(), 3, "{output}");
    for (order, attempt) in [(1, 2), (2, 1), (4, 1)] {
        assert!(
            output.contains(&format!("order {order} is closed on attempt {attempt}")),
            "{output}"
        );
    }
    server.conn().expect("DBSIZE", "0");
}

#[test]
fn chat_followup_asks_once_about_the_last_message() {
    let server = Server::start();
    let output = run("chat_followup", &server.url());
    assert!(output.ends_with("following up with user:1 about \"it is number 42\"\n"), "{output}");
    server.conn().expect("DBSIZE", "0");
}

#[test]
fn webhook_retries_keeps_order_and_is_fair_to_each_tenant() {
    let server = Server::start();
    let output = run("webhook_retries", &server.url());
    let (calls, last) = output.trim_end().rsplit_once('\n').unwrap();
    assert_eq!(last, "tenant:0:event:1 came again, and was refused");
    // The tenant, the event, the attempt, the status and the millisecond.
    let numbers = |line: &str| -> [u32; 5] {
        let numbers = line.split([':', ' ']).filter_map(|word| word.parse().ok());
        numbers.collect::<Vec<_>>().try_into().unwrap()
    };
    let timed_calls: Vec<_> = calls.lines().map(numbers).collect();
    for (tenant, spacing, burst) in [(0, 40, 1), (1, 20, 5), (2, 10, 20)] {
        let times = timed_calls.iter().filter(|call| call[0] == tenant).map(|call| call[4]);
        assert!(
            times.zip(1..).all(|(time, count)| count <= burst + (time + 11) / spacing),
            "tenant {tenant}"
        );
    }
    let calls = Vec::from_iter(timed_calls.iter().map(|call| *call.first_chunk::<4>().unwrap()));
    assert!(calls.ends_with(&[[200, 1, 1, 200], [200, 2, 1, 200]]), "the paused tenant waits");
    for tenant in 0..500 {
        let own = calls.iter().filter(|call| call[0] == tenant);
        let mut expected: Vec<_> =
            (1..=if tenant < 40 { 50 } else { 2 }).map(|event| [tenant, event, 1, 200]).collect();
        match tenant {
            7 => expected.insert(1, [7, 2, 1, 429]),
            123 => {
                expected =
                    vec![[123, 1, 1, 503], [123, 1, 2, 200], [123, 2, 1, 503], [123, 2, 2, 200]]
            }
            _ => {}
        }
        assert_eq!(own.copied().collect::<Vec<_>>(), expected);
    }

    let last_of = |is: fn(&[u32; 4]) -> bool| calls.iter().rposition(is).unwrap();
    assert!(last_of(|call| call[0] >= 490) < 100, "VIPs go first");
    let quiet_are_done = last_of(|call| call[0] >= 40 && ![123, 200].contains(&call[0]));
    assert!(
        calls[..quiet_are_done].iter().all(|call| call[1] <= 4 || [1, 2].contains(&call[0])),
        "the noisy wait their turn"
    );
    let throttled = last_of(|call| call[3] == 429);
    assert!(last_of(|call| call[..2] == [7, 2]) > throttled + 500, "others go on during a 429");
}

#[test]
fn partitioned_uses_every_node_and_keeps_each_customers_order() {
    let cluster = Cluster::start(3);
    let output = run("partitioned", &cluster.url());
    let find = |kind, customer| {
        output.lines().position(|line| line == format!("sent {kind}:{customer}")).unwrap()
    };
    assert_eq!(output.lines().count(), 400);
    assert!((0..200).all(|customer| find("welcome", customer) < find("receipt", customer)));
    assert!(cluster.nodes.iter().all(|node| node.conn().info::<u64>("dq_acked") > 0));
}

#[test]
fn traced_service_takes_an_order_and_stops_on_sigterm() {
    let server = Server::start();
    let mut process = example("traced_service", &server.url())
        .arg("127.0.0.1:0")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(process.stdout.take().unwrap()).lines().map(Result::unwrap);
    let url = lines.next().unwrap().replace("listening on ", "http://") + "/orders/42";
    let agent = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
    assert_eq!(agent.post(url).send_empty().unwrap().status(), 201);
    kill_process(Pid::from_child(&process), Signal::TERM).unwrap();
    assert_eq!(lines.filter(|line| line.contains("place_order")).count(), 1);
    assert!(process.wait().unwrap().success());
}
